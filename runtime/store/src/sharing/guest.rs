//! A connection to the holder, on which any number of requests are in flight at once.

use std::{
    collections::HashMap,
    pin::pin,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use futures::{SinkExt, StreamExt};
use melra_core::store::StoreError;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};
use tokio_util::{bytes::Bytes, sync::CancellationToken};

use super::wire::{self, FromGuest, FromHolder};
use crate::{
    os::Stream,
    patience::within,
    request::{Fault, Reply, Request},
};

const UNSENT_REQUESTS: usize = 256;

/// A request keeps its permit until it is written, which bounds the queue. A `Forget` needs none: it cannot wait.
type Outgoing = (Bytes, Option<OwnedSemaphorePermit>);

type Answers = HashMap<u64, oneshot::Sender<Result<Reply, Fault>>>;

#[derive(Clone, Default)]
struct Awaited(Arc<Mutex<Answers>>);

impl Awaited {
    fn lock(&self) -> MutexGuard<'_, Answers> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(crate) struct Guest {
    pub(super) disconnected: CancellationToken,
    holder: u32,
    patience: Duration,
    outbox: mpsc::UnboundedSender<Outgoing>,
    room: Arc<Semaphore>,
    awaited: Awaited,
    next_ticket: AtomicU64,
}

impl Guest {
    pub(super) fn start(stream: Stream, holder: u32, patience: Duration) -> Self {
        let (outbox, outgoing) = mpsc::unbounded_channel();
        let awaited = Awaited::default();
        let disconnected = CancellationToken::new();
        tokio::spawn(carry(stream, outgoing, awaited.clone(), disconnected.clone()));
        let room = Arc::new(Semaphore::new(UNSENT_REQUESTS));
        Self { disconnected, holder, patience, outbox, room, awaited, next_ticket: AtomicU64::new(0) }
    }

    /// A slow answer is no fault, since a watch may take hours. A holder that ignores a ping as well is frozen.
    pub(super) async fn call(&self, request: &Request) -> Result<Reply, Fault> {
        let frozen = async {
            loop {
                tokio::time::sleep(self.patience / 5).await;
                if within(self.patience - self.patience / 5, self.ask(&Request::Ping)).await.is_none() {
                    return StoreError::Unresponsive { pid: self.holder };
                }
            }
        };
        tokio::select! {
            biased;
            answer = self.ask(request) => answer.inspect_err(|fault| {
                if matches!(fault, Fault::HolderGone) {
                    self.disconnected.cancel();
                }
            }),
            () = self.disconnected.cancelled() => Err(Fault::HolderGone),
            error = frozen => Err(error.into()),
        }
    }

    async fn ask(&self, request: &Request) -> Result<Reply, Fault> {
        let permit = self.room.clone().acquire_owned().await.ok();
        let ticket = self.next_ticket.fetch_add(1, Ordering::Relaxed);
        let frame = wire::encode(&FromGuest::Ask { ticket, request })?;
        let (answerer, answer) = oneshot::channel();
        self.awaited.lock().insert(ticket, answerer);
        let _forget = ForgetOnDrop { guest: self, ticket };
        self.outbox.send((frame, permit)).map_err(|_| Fault::HolderGone)?;
        answer.await.unwrap_or(Err(Fault::HolderGone))
    }
}

struct ForgetOnDrop<'a> {
    guest: &'a Guest,
    ticket: u64,
}

impl Drop for ForgetOnDrop<'_> {
    fn drop(&mut self) {
        let unanswered = self.guest.awaited.lock().remove(&self.ticket).is_some();
        if unanswered && let Ok(frame) = wire::encode(&FromGuest::<()>::Forget { ticket: self.ticket }) {
            let _ = self.guest.outbox.send((frame, None));
        }
    }
}

/// Reads while it writes, or two large frames in opposite directions would wait for each other.
async fn carry(
    mut stream: Stream,
    mut outgoing: mpsc::UnboundedReceiver<Outgoing>,
    awaited: Awaited,
    disconnected: CancellationToken,
) {
    let _on_exit = disconnected.drop_guard_ref();
    let (mut incoming, mut sink) = wire::frames(stream.split());
    let send = pin!(async {
        while let Some((frame, _permit)) = outgoing.recv().await
            && sink.send(frame).await.is_ok()
        {}
    });
    let receive = pin!(async {
        while let Some(Ok(frame)) = incoming.next().await
            && let Some(FromHolder { ticket, answer }) = wire::decode(&frame)
        {
            if let Some(answerer) = awaited.lock().remove(&ticket) {
                let _ = answerer.send(answer);
            }
        }
    });
    disconnected.run_until_cancelled(futures::future::select(receive, send)).await;
}
