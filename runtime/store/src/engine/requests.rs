//! Answers requests in the holder, the process that has the database open. They come from that process itself and from
//! the others, its guests.

use std::sync::{Arc, PoisonError, RwLock};

use melra_core::store::{Commit, Entry, StoreError, Version};
use tokio::sync::{Mutex, Notify, SetOnce, mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::{
    database::Database,
    log::LogExtent,
    reclaim::reclaim,
    view::{FoundRows, View},
    writer::{CommitJob, WriterMessage},
};
use crate::{
    error::unavailable,
    request::{Reply, Request, RequestError},
    timeouts::with_timeout,
    tuning::Tuning,
    watchers::Watchers,
};

/// A read of more bytes than this moves to a blocking thread.
const MAX_INLINE_READ_BYTES: usize = 256 << 10;

/// The front of an open database. It serves reads and watches from the view, and queues commits for the writer.
pub(crate) struct Engine {
    /// The result of opening the database. Requests wait until it is set.
    pub(crate) opened: SetOnce<Result<(), StoreError>>,
    /// This token is cancelled once nothing more will be served.
    pub(crate) stopped: CancellationToken,
    /// The synced state. It is `None` before the database opens, after it closes, and after a write has failed.
    view: RwLock<Option<Arc<View>>>,
    writer_queue: mpsc::Sender<WriterMessage>,
    /// This lock is held for the whole of a reclaim.
    pub(super) reclaiming: Mutex<()>,
    /// The writer signals this when much of the log is unused.
    pub(super) reclaim_is_due: Notify,
    pub(super) watchers: Watchers,
    pub(super) tuning: Tuning,
}

impl Engine {
    pub(super) fn new(tuning: Tuning, writer_queue: mpsc::Sender<WriterMessage>) -> Self {
        Self {
            opened: SetOnce::new(),
            stopped: CancellationToken::new(),
            view: RwLock::new(None),
            writer_queue,
            reclaiming: Mutex::new(()),
            reclaim_is_due: Notify::new(),
            watchers: Watchers::default(),
            tuning,
        }
    }

    /// Tells the writer to finish the commits that are queued, and close the database.
    pub(crate) async fn stop(&self) {
        let _ = self.writer_queue.send(WriterMessage::Stop).await;
    }

    /// Answers one request. A ping is answered at once, and any other request waits until the database is open.
    pub(crate) async fn handle_request(&self, request: &Request) -> Result<Reply, RequestError> {
        if !matches!(request, Request::Ping) && self.opened.wait().await.is_err() {
            return Err(RequestError::HolderGone);
        }
        match request {
            Request::Commit(commit) => match with_timeout(self.tuning.patience, self.commit(commit.clone())).await {
                Some(result) => result.map(Reply::Committed),
                None => Err(StoreError::Unresponsive { pid: std::process::id() }.into()),
            },
            Request::Get { key } => self.read(|view| view.find_key(key)).await.map(Reply::Rows),
            Request::Scan(scan) => self.read(|view| view.find_range(scan)).await.map(Reply::Rows),
            Request::Watch { key, seen } => self.watch(key, *seen).await.map(|()| Reply::Done),
            Request::Ping => Ok(Reply::Done),
            Request::Reclaim => reclaim(self).await.map(|()| Reply::Done),
            Request::VerifyIndex => self.verify_index().await.map(|()| Reply::Done),
            Request::LogExtent => self.log_extent().await.map(Reply::LogExtent),
        }
    }

    async fn commit(&self, commit: Arc<Commit>) -> Result<Version, RequestError> {
        let (reply, result) = oneshot::channel();
        self.ask_writer(WriterMessage::Commit(CommitJob { commit, reply }), result).await
    }

    async fn log_extent(&self) -> Result<LogExtent, RequestError> {
        self.run_on_writer(|database| Ok(database.log.extent())).await
    }

    /// Runs `work` on the writer's thread, between two groups of commits.
    pub(super) async fn run_on_writer<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Database) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, RequestError> {
        let (reply, result) = oneshot::channel();
        let work_and_reply = move |database: &mut Database| {
            // A caller that has gone needs no reply.
            let _ = reply.send(work(database));
        };
        self.ask_writer(WriterMessage::Run(Box::new(work_and_reply)), result).await
    }

    async fn ask_writer<T>(
        &self,
        message: WriterMessage,
        result: oneshot::Receiver<Result<T, StoreError>>,
    ) -> Result<T, RequestError> {
        let view = self.with_view(|view| Ok(view.clone()))?;
        self.writer_queue.send(message).await.map_err(|_| RequestError::HolderGone)?;
        // A message that is queued after the writer has gone is neither answered nor dropped, so `stopped` is awaited
        // too.
        tokio::select! {
            biased;
            Ok(result) = result => result.map_err(|error| self.to_request_error(&view, error)),
            () = self.stopped.cancelled() => Err(RequestError::HolderGone),
        }
    }

    async fn read(
        &self,
        find: impl FnOnce(&View) -> Result<FoundRows, StoreError>,
    ) -> Result<Vec<(String, Entry)>, RequestError> {
        let (view, found) = self.with_view(|view| Ok((view.clone(), find(view)?)))?;
        if found.bytes <= MAX_INLINE_READ_BYTES {
            return view.load(found).map_err(|error| self.to_request_error(&view, error));
        }
        self.read_on_blocking_thread(view, |view| view.load(found)).await
    }

    async fn verify_index(&self) -> Result<(), RequestError> {
        let view = self.with_view(|view| Ok(view.clone()))?;
        self.read_on_blocking_thread(view, |view| view.index.verify()).await
    }

    async fn read_on_blocking_thread<T: Send + 'static>(
        &self,
        view: Arc<View>,
        read: impl FnOnce(&View) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, RequestError> {
        let moved_view = view.clone();
        let result = tokio::task::spawn_blocking(move || read(&moved_view)).await.map_err(unavailable)?;
        result.map_err(|error| self.to_request_error(&view, error))
    }

    async fn watch(&self, key: &str, seen: Option<Version>) -> Result<(), RequestError> {
        // Subscribing comes first, so that no change falls between reading the version and waiting.
        let mut subscription = self.watchers.subscribe(key);
        while self.with_view(|view| view.version_of(key.as_bytes()))? == seen {
            // If the engine stops, the next read of the view fails, which ends the loop.
            self.stopped.run_until_cancelled(subscription.changed()).await;
        }
        Ok(())
    }

    /// Calls `read` while the database is open. The home's lock is not released before `read` has returned.
    pub(super) fn with_view<T>(
        &self,
        read: impl FnOnce(&Arc<View>) -> Result<T, StoreError>,
    ) -> Result<T, RequestError> {
        let view = self.view.read().unwrap_or_else(PoisonError::into_inner);
        let view = view.as_ref().ok_or(RequestError::HolderGone)?;
        read(view).map_err(|error| self.to_request_error(view, error))
    }

    /// If the index has turned out to be damaged, stops the writer, so that the next holder rebuilds it.
    fn to_request_error(&self, view: &View, error: StoreError) -> RequestError {
        let Some(damage) = view.index.damage() else { return RequestError::Failed(error) };
        // If the queue is full, the writer is about to find the damage for itself.
        let _ = self.writer_queue.try_send(WriterMessage::Stop);
        RequestError::IndexDamaged(damage.clone())
    }

    pub(super) fn start_serving(&self, view: Arc<View>) {
        *self.view.write().unwrap_or_else(PoisonError::into_inner) = Some(view);
        let _ = self.opened.set(Ok(()));
    }

    /// Removes the view, after which every request gets [`RequestError::HolderGone`].
    pub(super) fn stop_serving(&self) {
        *self.view.write().unwrap_or_else(PoisonError::into_inner) = None;
    }

    #[cfg(test)]
    pub(crate) fn watched_key_count(&self) -> usize {
        self.watchers.key_count()
    }
}
