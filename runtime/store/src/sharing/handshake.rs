//! The handshake on the store's socket, in which each end shows that it speaks this protocol and has the home's key.
//!
//! Both ends send a greeting, then a proof that covers both greetings. A greeting is the protocol version, the pid and
//! 32 random bytes. That layout must stay the same in every version of the protocol.

use melra_core::store::StoreError;
use subtle::ConstantTimeEq;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::{
    error::unavailable,
    key::{HomeKey, random_bytes},
    os::Stream,
    request::RequestError,
};

/// Raise this version when the encoding of any request, reply or error changes.
const PROTOCOL_VERSION: u32 = 2;
const GREETING_BYTES: usize = 40;

/// The end of the socket that a process plays: the holder has the database open, and a guest connects to it.
#[derive(Clone, Copy)]
pub(super) enum Role {
    Holder,
    Guest,
}

impl Role {
    fn name(self) -> &'static str {
        match self {
            Self::Holder => "holder",
            Self::Guest => "guest",
        }
    }

    fn opposite(self) -> Self {
        match self {
            Self::Holder => Self::Guest,
            Self::Guest => Self::Holder,
        }
    }
}

/// Performs the handshake as `role`, and returns the pid of the process at the other end.
pub(super) async fn perform(stream: &mut Stream, key: &HomeKey, role: Role) -> Result<u32, RequestError> {
    let mut our_greeting = random_bytes::<GREETING_BYTES>()?;
    our_greeting[..4].copy_from_slice(&PROTOCOL_VERSION.to_be_bytes());
    our_greeting[4..8].copy_from_slice(&std::process::id().to_be_bytes());
    let their_greeting = exchange(stream, &our_greeting).await?;

    let (fields, _) = their_greeting.as_chunks::<4>();
    let protocol = u32::from_be_bytes(fields[0]);
    let pid = u32::from_be_bytes(fields[1]);
    if protocol != PROTOCOL_VERSION {
        return Err(RequestError::Failed(unavailable(format!(
            "process {pid} speaks store protocol {protocol} and this melra speaks {PROTOCOL_VERSION}; restart the older one"
        ))));
    }

    let greetings = match role {
        Role::Holder => [our_greeting, their_greeting],
        Role::Guest => [their_greeting, our_greeting],
    };
    // The role is part of a proof, so that the other end cannot pass by echoing ours.
    let proof_of = |prover: Role| key.handshake_proof(prover.name(), greetings.as_flattened());
    let their_proof = exchange(stream, &proof_of(role)).await?;
    if !bool::from(their_proof.ct_eq(&proof_of(role.opposite()))) {
        let detail = format!("process {pid} uses this home with another key; end that process");
        return Err(StoreError::KeyMismatch { detail }.into());
    }
    Ok(pid)
}

/// Sends `ours`, and reads as many bytes from the other end. A broken connection is reported as `HolderGone`, so that a
/// guest tries again; the holder drops the connection on any error.
async fn exchange<const N: usize>(stream: &mut Stream, ours: &[u8; N]) -> Result<[u8; N], RequestError> {
    let mut theirs = [0; N];
    stream.write_all(ours).await.map_err(|_| RequestError::HolderGone)?;
    stream.read_exact(&mut theirs).await.map_err(|_| RequestError::HolderGone)?;
    Ok(theirs)
}
