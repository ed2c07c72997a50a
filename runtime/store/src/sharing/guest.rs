//! A guest's connection to the holder, on which any number of requests are in flight at once.
//!
//! The holder is the one process that has the database open. Every other process is its guest.

use std::{
    collections::HashMap,
    pin::pin,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    time::Duration,
};

use futures::{SinkExt, StreamExt};
use melra_core::store::StoreError;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};
use tokio_util::{bytes::Bytes, sync::CancellationToken};

use super::{
    unresponsive::{NoAnswer, SHORT_TIMEOUT, StopDetector},
    wire::{self, GuestMessage, HolderMessage},
};
use crate::{
    os::Stream,
    request::{Reply, Request, RequestError},
};

const MAX_UNSENT_REQUESTS: usize = 256;
const PING_INTERVALS_PER_TIMEOUT: u32 = 5;
/// A call that is answered sooner than this costs no ping.
const FIRST_PING_DELAY: Duration = Duration::from_millis(100);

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
    /// The holder's pid in this process's pid namespace, if it has one there.
    visible_pid: Option<u32>,
    /// The pid that the holder gave in the handshake.
    stated_pid: u32,
    timeout: Duration,
    stop_detector: StopDetector,
    /// Whether a ping has timed out, and the holder has sent nothing since.
    has_timed_out: Arc<AtomicBool>,
    send_queue: mpsc::UnboundedSender<OutgoingFrame>,
    queue_slots: Arc<Semaphore>,
    pending: PendingReplies,
    next_request_id: AtomicU64,
}

impl Guest {
    /// Takes over a connection whose handshake is complete.
    pub(super) fn start(stream: Stream, visible_pid: Option<u32>, stated_pid: u32, timeout: Duration) -> Self {
        let (send_queue, queued_frames) = mpsc::unbounded_channel();
        let pending = PendingReplies::default();
        let disconnected = CancellationToken::new();
        let has_timed_out = Arc::<AtomicBool>::default();
        tokio::spawn(run_connection(
            stream,
            queued_frames,
            pending.clone(),
            has_timed_out.clone(),
            disconnected.clone(),
        ));

        let queue_slots = Arc::new(Semaphore::new(MAX_UNSENT_REQUESTS));
        Self {
            disconnected,
            visible_pid,
            stated_pid,
            timeout,
            stop_detector: StopDetector::default(),
            has_timed_out,
            send_queue,
            queue_slots,
            pending,
            next_request_id: AtomicU64::new(0),
        }
    }

    /// Sends `request`, and waits for its answer for as long as the holder answers pings. A slow answer alone is no
    /// error, since a watch may take hours.
    pub(super) async fn call(&self, request: &Request) -> Result<Reply, RequestError> {
        if self.stop_detector.is_still_stopped(self.visible_pid) {
            return Err(self.unresponsive());
        }
        tokio::select! {
            biased;
            result = self.send_and_receive(request) => {
                if matches!(result, Err(RequestError::HolderGone)) {
                    self.disconnected.cancel();
                }
                result
            }
            () = self.disconnected.cancelled() => Err(RequestError::HolderGone),
            () = self.ping_until_unanswered() => Err(self.unresponsive()),
        }
    }

    fn unresponsive(&self) -> RequestError {
        StoreError::Unresponsive { pid: self.visible_pid.unwrap_or(self.stated_pid) }.into()
    }

    /// Returns once the holder is found to be stopped, or has been silent for a whole timeout.
    async fn ping_until_unanswered(&self) {
        if !self.has_timed_out.load(Ordering::Relaxed) {
            tokio::time::sleep(FIRST_PING_DELAY).await;
        }
        loop {
            let timeout = if self.has_timed_out.load(Ordering::Relaxed) { SHORT_TIMEOUT } else { self.timeout };
            let ping = self.send_and_receive(&Request::Ping);
            match self.stop_detector.wait_for_answer(self.visible_pid, timeout, ping).await {
                Ok(_) => tokio::time::sleep(self.timeout / PING_INTERVALS_PER_TIMEOUT).await,
                Err(NoAnswer::Stopped) => return,
                Err(NoAnswer::TimedOut) => return self.has_timed_out.store(true, Ordering::Relaxed),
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
        // The answer to an abandoned ping is still wanted, because it shows that the holder runs again.
        let tells_holder = !matches!(request, Request::Ping);
        let _cancel_on_drop = CancelOnDrop { guest: self, request_id, tells_holder };
        self.send_queue.send(OutgoingFrame { bytes, _queue_slot: queue_slot }).map_err(|_| RequestError::HolderGone)?;
        reply.await.unwrap_or(Err(RequestError::HolderGone))
    }
}

/// A guard that tells the holder to drop a request whose caller stops waiting before the answer comes.
struct CancelOnDrop<'a> {
    guest: &'a Guest,
    request_id: u64,
    tells_holder: bool,
}

impl Drop for CancelOnDrop<'_> {
    fn drop(&mut self) {
        let request_id = self.request_id;
        let is_unanswered = self.guest.pending.lock().remove(&request_id).is_some();
        if is_unanswered
            && self.tells_holder
            && let Ok(bytes) = wire::encode(&GuestMessage::<()>::Cancel { request_id })
        {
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
    has_timed_out: Arc<AtomicBool>,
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
            has_timed_out.store(false, Ordering::Relaxed);
            if let Some(reply_sender) = pending.lock().remove(&request_id) {
                let _ = reply_sender.send(result);
            }
        }
    });
    disconnected.run_until_cancelled(futures::future::select(receive, send)).await;
}
