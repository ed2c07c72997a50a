//! A guest's connection to the holder, on which any number of requests are in flight at once.
//!
//! The holder is the one process that has the database open. Every other process is its guest.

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

use super::wire::{self, GuestMessage, HolderMessage};
use crate::{
    os::Stream,
    request::{Reply, Request, RequestError},
    timeouts::with_timeout,
};

const MAX_UNSENT_REQUESTS: usize = 256;
const PING_INTERVALS_PER_TIMEOUT: u32 = 5;

/// A frame that waits to be written to the socket.
struct OutgoingFrame {
    bytes: Bytes,
    /// A request keeps its slot until it is written, which bounds the queue. A cancellation takes no slot, because it
    /// is sent from `drop` and cannot wait for one.
    _queue_slot: Option<OwnedSemaphorePermit>,
}

type ReplySender = oneshot::Sender<Result<Reply, RequestError>>;

/// The reply channels of the requests that the holder has not answered yet, by request id.
#[derive(Clone, Default)]
struct PendingReplies(Arc<Mutex<HashMap<u64, ReplySender>>>);

impl PendingReplies {
    fn lock(&self) -> MutexGuard<'_, HashMap<u64, ReplySender>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The client end of one connection to the holder.
pub(crate) struct Guest {
    /// This token is cancelled when the connection ends, and cancelling it ends the connection.
    pub(super) disconnected: CancellationToken,
    holder_pid: u32,
    timeout: Duration,
    send_queue: mpsc::UnboundedSender<OutgoingFrame>,
    queue_slots: Arc<Semaphore>,
    pending: PendingReplies,
    next_request_id: AtomicU64,
}

impl Guest {
    /// Takes over a connection whose handshake is complete.
    pub(super) fn start(stream: Stream, holder_pid: u32, timeout: Duration) -> Self {
        let (send_queue, queued_frames) = mpsc::unbounded_channel();
        let pending = PendingReplies::default();
        let disconnected = CancellationToken::new();
        tokio::spawn(run_connection(stream, queued_frames, pending.clone(), disconnected.clone()));

        let queue_slots = Arc::new(Semaphore::new(MAX_UNSENT_REQUESTS));
        Self { disconnected, holder_pid, timeout, send_queue, queue_slots, pending, next_request_id: AtomicU64::new(0) }
    }

    /// Sends `request`, and waits for its answer for as long as the holder answers pings. A slow answer alone is no
    /// error, since a watch may take hours.
    pub(super) async fn call(&self, request: &Request) -> Result<Reply, RequestError> {
        tokio::select! {
            biased;
            result = self.send_and_receive(request) => {
                if matches!(result, Err(RequestError::HolderGone)) {
                    self.disconnected.cancel();
                }
                result
            }
            () = self.disconnected.cancelled() => Err(RequestError::HolderGone),
            () = self.ping_until_unanswered() => Err(StoreError::Unresponsive { pid: self.holder_pid }.into()),
        }
    }

    /// Returns once the holder has been silent for a whole timeout, which means that it is frozen.
    async fn ping_until_unanswered(&self) {
        // The pause and the wait for the ping's answer add up to one timeout.
        let ping_interval = self.timeout / PING_INTERVALS_PER_TIMEOUT;
        loop {
            tokio::time::sleep(ping_interval).await;
            let ping = self.send_and_receive(&Request::Ping);
            if with_timeout(self.timeout - ping_interval, ping).await.is_none() {
                return;
            }
        }
    }

    async fn send_and_receive(&self, request: &Request) -> Result<Reply, RequestError> {
        // The semaphore is never closed, so this always gives a slot.
        let queue_slot = self.queue_slots.clone().acquire_owned().await.ok();
        let request_id = self.next_request_id.fetch_add(1, Ordering::Relaxed);
        let bytes = wire::encode(&GuestMessage::Request { request_id, request })?;

        let (reply_sender, reply) = oneshot::channel();
        self.pending.lock().insert(request_id, reply_sender);
        let _cancel_on_drop = CancelOnDrop { guest: self, request_id };
        self.send_queue.send(OutgoingFrame { bytes, _queue_slot: queue_slot }).map_err(|_| RequestError::HolderGone)?;
        reply.await.unwrap_or(Err(RequestError::HolderGone))
    }
}

/// A guard that tells the holder to drop a request whose caller stops waiting before the answer comes.
struct CancelOnDrop<'a> {
    guest: &'a Guest,
    request_id: u64,
}

impl Drop for CancelOnDrop<'_> {
    fn drop(&mut self) {
        let request_id = self.request_id;
        let is_unanswered = self.guest.pending.lock().remove(&request_id).is_some();
        if is_unanswered && let Ok(bytes) = wire::encode(&GuestMessage::<()>::Cancel { request_id }) {
            let _ = self.guest.send_queue.send(OutgoingFrame { bytes, _queue_slot: None });
        }
    }
}

/// Writes queued frames to the socket and hands answers to their callers, until the connection ends.
///
/// Reading and writing run concurrently, or two large frames in opposite directions would wait for each other.
async fn run_connection(
    mut stream: Stream,
    mut queued_frames: mpsc::UnboundedReceiver<OutgoingFrame>,
    pending: PendingReplies,
    disconnected: CancellationToken,
) {
    let _disconnect_on_exit = disconnected.drop_guard_ref();
    let (mut incoming, mut outgoing) = wire::framed(&mut stream);
    let send = pin!(async {
        while let Some(frame) = queued_frames.recv().await {
            if outgoing.send(frame.bytes).await.is_err() {
                break;
            }
        }
    });
    let receive = pin!(async {
        while let Some(Ok(frame)) = incoming.next().await
            && let Some(HolderMessage { request_id, result }) = wire::decode(&frame)
        {
            if let Some(reply_sender) = pending.lock().remove(&request_id) {
                let _ = reply_sender.send(result);
            }
        }
    });
    disconnected.run_until_cancelled(futures::future::select(receive, send)).await;
}
