//! Fuzzes the socket of a scratch store that this process holds: its framing, its handshake and the engine behind them.

use std::{error::Error, io, time::Duration};

use melra_core::store::Store;
use melra_store::{LocalStore, MAX_TRANSFER_BYTES, fuzzing::greet};
use tempfile::TempDir;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::UnixStream,
    runtime::{Builder, Runtime},
    time::timeout,
};

use crate::{
    allocations::largest_allocation_during,
    frames,
    trial::{Trial, TrialResult, ensure},
};

const TIMEOUT: Duration = Duration::from_secs(30);
const PROTOCOL_VERSION: u32 = 2;
const GREETING_BYTES: usize = 40;
const PROOF_BYTES: usize = 32;
/// A guest's ping with the ticket 77, which `PONG` repeats.
const PING: &[u8] = &[0, 77, 4];
const PONG: &[u8] = &[77, 0, 2];

/// A store in a temporary folder, which serves its socket for all trials.
pub(crate) struct SocketFixture {
    store: LocalStore,
    runtime: Runtime,
    scratch: TempDir,
}

impl SocketFixture {
    pub(crate) fn open() -> Result<Self, Box<dyn Error>> {
        let scratch = TempDir::new()?;
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let store = runtime.block_on(async {
            let store = LocalStore::open(&scratch.path().join("home"), None)?;
            store.is_holder().await.map(|_| store)
        })?;
        Ok(Self { store, runtime, scratch })
    }

    /// Checks that a guest that has the key and sends nonsense loses its own connection at worst.
    pub(crate) fn check_frames(&self, trial: &mut Trial) -> TrialResult {
        let rng = &mut trial.rng;
        let mut sent = rng
            .list_of_up_to(3, |rng| {
                let mut frame = frames::from_guest(rng);
                if rng.one_in(4) {
                    rng.mutate_bytes(&mut frame);
                }
                framed(&frame)
            })
            .concat();
        let is_framed = !rng.one_in(4);
        if is_framed {
            sent.extend(framed(PING));
        } else {
            rng.mutate_bytes(&mut sent);
        }
        trial.input = hex::encode(&sent);

        let (answered, largest) =
            largest_allocation_during(|| self.block_on_with_timeout(self.send_as_guest(&sent, is_framed)));
        // Room for a frame is reserved as soon as its length is read, so the bound is the largest frame.
        ensure(largest <= 2 * MAX_TRANSFER_BYTES, "a length beyond the limit was believed")?;
        ensure(self.block_on_with_timeout(self.send_as_guest(&framed(PING), true))?, "the next guest was not served")?;
        self.block_on_with_timeout(async { Ok(self.store.get("a").await?) })?;
        answered
    }

    /// Checks that a peer without the key learns only the holder's greeting and proof, and writes nothing.
    pub(crate) fn check_handshake(&self, trial: &mut Trial) -> TrialResult {
        let rng = &mut trial.rng;
        let mut greeting = PROTOCOL_VERSION.to_be_bytes().to_vec();
        greeting.resize_with(GREETING_BYTES, || rng.next_u64() as u8);
        match rng.below(3) {
            0 => rng.mutate_bytes(&mut greeting),
            1 => greeting[..4].fill_with(|| rng.next_u64() as u8),
            _ => {}
        }
        // A peer that mirrors sends the holder's own greeting and proof back to it.
        let mirrors = rng.one_in(2);
        let commit = framed(&frames::put(rng, "written-without-the-key"));
        let guess: Vec<_> = (0..PROOF_BYTES).map(|_| rng.next_u64() as u8).collect();
        trial.input = format!("mirrors: {mirrors}, greeting: {}", hex::encode(&greeting));

        self.block_on_with_timeout(async {
            let mut stream = self.connect().await?;
            let mut received = vec![0; GREETING_BYTES];
            stream.read_exact(&mut received).await?;
            let opening = if mirrors {
                stream.write_all(&received).await?;
                received.resize(GREETING_BYTES + PROOF_BYTES, 0);
                stream.read_exact(&mut received[GREETING_BYTES..]).await?;
                received[GREETING_BYTES..].to_vec()
            } else {
                [greeting, guess].concat()
            };
            // This side never closes, so only a holder that hangs up ends the read. An error here is that hang-up.
            let _ = stream.write_all(&[opening, commit, framed(PING)].concat()).await;
            let _ = stream.read_to_end(&mut received).await;
            ensure(received.len() <= GREETING_BYTES + PROOF_BYTES, "a peer without the key was answered")?;
            ensure(self.store.get("written-without-the-key").await?.is_none(), "a peer without the key wrote")?;
            Ok(received.len() > GREETING_BYTES)
        })
    }

    /// Completes the handshake, sends `sent`, and returns whether a ping was answered before the holder hung up.
    async fn send_as_guest(&self, sent: &[u8], ends_in_ping: bool) -> TrialResult {
        let mut stream = self.connect().await?;
        ensure(greet(&mut stream, &self.store.vault()).await, "a guest with the key was refused")?;
        stream.write_all(sent).await?;
        if !ends_in_ping {
            stream.shutdown().await?;
        }
        while let Ok(length) = stream.read_u32().await {
            let mut frame = vec![0; length as usize];
            stream.read_exact(&mut frame).await?;
            ensure(melra_store::fuzzing::recode_from_holder(&frame).is_some(), "the holder sent a bad frame")?;
            if frame == PONG {
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn connect(&self) -> io::Result<UnixStream> {
        UnixStream::connect(self.scratch.path().join("home/run/store.sock")).await
    }

    fn block_on_with_timeout<T>(
        &self,
        work: impl Future<Output = Result<T, Box<dyn Error>>>,
    ) -> Result<T, Box<dyn Error>> {
        self.runtime.block_on(async { timeout(TIMEOUT, work).await? })
    }
}

impl Drop for SocketFixture {
    fn drop(&mut self) {
        self.runtime.block_on(self.store.close());
    }
}

/// Puts the length in front of a frame, as it is sent on the socket.
fn framed(frame: &[u8]) -> Vec<u8> {
    [&(frame.len() as u32).to_be_bytes(), frame].concat()
}
