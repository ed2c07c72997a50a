//! Answers requests in the holder, the process that has the database open. They come from that process itself and from
//! the others, its guests.

use std::sync::{Arc, PoisonError, RwLock, RwLockWriteGuard};

use melra_core::{
    id::CommitId,
    store::{Commit, Entry, StoreError, Version},
};
use tokio::sync::{SetOnce, mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::{
    bulk::{self, BulkFilesByWrite, BulkStore},
    messages::{CommitJob, ReclaimJob, WriterMessage},
    record::commit_key,
    view::{Query, StoredRow, StoredValue, View},
};
use crate::{
    error::unavailable,
    layout::Layout,
    request::{Reply, Request, RequestError},
    timeouts::with_timeout,
    tuning::Tuning,
    watchers::Watchers,
};

/// The front of an open database. It serves reads and watches from the view, and queues commits for the writer.
pub(crate) struct Engine {
    /// The result of opening the database. Requests wait until it is set.
    pub(crate) opened: SetOnce<Result<(), StoreError>>,
    /// This token is cancelled once nothing more will be served.
    pub(crate) stopped: CancellationToken,
    /// The synced state. It is `None` before the database opens, after it closes, and after a write has failed.
    view: RwLock<Option<View>>,
    pub(super) writer_queue: mpsc::Sender<WriterMessage>,
    pub(super) watchers: Watchers,
    pub(super) bulk: BulkStore,
    pub(super) layout: Layout,
    pub(super) tuning: Tuning,
}

impl Engine {
    pub(super) fn new(layout: &Layout, tuning: Tuning, writer_queue: mpsc::Sender<WriterMessage>) -> Self {
        Self {
            opened: SetOnce::new(),
            stopped: CancellationToken::new(),
            view: RwLock::new(None),
            writer_queue,
            watchers: Watchers::default(),
            bulk: BulkStore::new(layout.bulk_folder()),
            layout: layout.clone(),
            tuning,
        }
    }

    /// Tells the writer to finish the commits that are queued, and close the database.
    pub(crate) async fn stop(&self) {
        let _ = self.writer_queue.send(WriterMessage::Stop).await;
    }

    /// Answers one request. A ping is answered at once, and any other request waits until the database is open.
    pub(crate) async fn handle_request(self: &Arc<Self>, request: &Request) -> Result<Reply, RequestError> {
        if !matches!(request, Request::Ping) && self.opened.wait().await.is_err() {
            return Err(RequestError::HolderGone);
        }
        match request {
            Request::Commit(commit) => match with_timeout(self.tuning.patience, self.commit(commit.clone())).await {
                Some(result) => result.map(Reply::Committed),
                None => Err(StoreError::Unresponsive { pid: std::process::id() }.into()),
            },
            Request::Get { key } => self.read(Query::Key(key.clone())).await.map(Reply::Rows),
            Request::Scan(scan) => self.read(Query::Range(scan.clone())).await.map(Reply::Rows),
            Request::Watch { key, seen } => self.watch(key, *seen).await.map(|()| Reply::Done),
            Request::Ping => Ok(Reply::Done),
            Request::Reclaim(id) => self.reclaim(*id).await.map(|()| Reply::Done),
        }
    }

    /// Asks for a compaction, unless the one with this id is done.
    ///
    /// A compaction that succeeds stops this engine. The request then goes to the next holder, which finds the id.
    async fn reclaim(&self, id: CommitId) -> Result<(), RequestError> {
        let is_done = self.with_view(|view| view.get(&commit_key(id)))?.is_some();
        if is_done {
            return Ok(());
        }

        let (failure_sender, failure) = oneshot::channel();
        let job = ReclaimJob { id, failure: failure_sender };
        self.writer_queue.send(WriterMessage::Reclaim(job)).await.map_err(|_| RequestError::HolderGone)?;
        tokio::select! {
            biased;
            Ok(error) = failure => Err(error.into()),
            () = self.stopped.cancelled() => Err(RequestError::HolderGone),
        }
    }

    async fn commit(self: &Arc<Self>, commit: Arc<Commit>) -> Result<Version, RequestError> {
        let queue_slot = self.writer_queue.clone().reserve_owned().await.map_err(|_| RequestError::HolderGone)?;
        let (reply, reply_receiver) = oneshot::channel();
        if bulk::has_large_values(&commit) {
            // The Tokio task is detached so that the files reach the writer, which keeps or removes them, even if this
            // future is dropped.
            let engine = self.clone();
            tokio::task::spawn_blocking(move || match engine.bulk.write_large_values(&commit) {
                Ok(bulk_files) => {
                    queue_slot.send(WriterMessage::Commit(CommitJob { commit, bulk_files, reply }));
                }
                Err(error) => {
                    let _ = reply.send(Err(error));
                }
            });
        } else {
            queue_slot.send(WriterMessage::Commit(CommitJob { commit, bulk_files: BulkFilesByWrite::new(), reply }));
        }

        // A job that is queued after the writer has gone is neither answered nor dropped, so `stopped` is awaited too.
        tokio::select! {
            biased;
            Ok(result) = reply_receiver => Ok(result?),
            () = self.stopped.cancelled() => Err(RequestError::HolderGone),
        }
    }

    /// Answers a get or a scan. Only one that needs bulk files, which hold the large values, moves to a blocking
    /// thread.
    async fn read(self: &Arc<Self>, query: Query) -> Result<Vec<(String, Entry)>, RequestError> {
        let rows = self.with_view(|view| view.find(&query))?;
        if rows.iter().all(|row| matches!(row.value, StoredValue::Inline(_))) {
            return Ok(self.load_values(rows)?);
        }
        let engine = self.clone();
        tokio::task::spawn_blocking(move || engine.load_values_or_requery(&query, rows)).await.map_err(unavailable)?
    }

    /// Loads the values of `rows`, which `query` found.
    ///
    /// Bulk files are read with no lock held, so a commit may remove one first. The query then has a newer answer,
    /// which is loaded instead.
    fn load_values_or_requery(
        &self,
        query: &Query,
        mut rows: Vec<StoredRow>,
    ) -> Result<Vec<(String, Entry)>, RequestError> {
        loop {
            let error = match self.load_values(rows.clone()) {
                Ok(entries) => return Ok(entries),
                Err(error) => error,
            };
            let newer_rows = self.with_view(|view| view.find(query))?;
            if newer_rows == rows {
                return Err(error.into());
            }
            rows = newer_rows;
        }
    }

    fn load_values(&self, rows: Vec<StoredRow>) -> Result<Vec<(String, Entry)>, StoreError> {
        rows.into_iter().map(|row| self.load_value(row)).collect()
    }

    fn load_value(&self, row: StoredRow) -> Result<(String, Entry), StoreError> {
        let value = match row.value {
            StoredValue::Inline(bytes) => bytes,
            StoredValue::File(file) => self.bulk.read(file)?,
        };
        Ok((row.key, Entry { version: row.version, value }))
    }

    async fn watch(&self, key: &str, seen: Option<Version>) -> Result<(), RequestError> {
        // Subscribing comes first, so that no change falls between reading the version and waiting.
        let mut subscription = self.watchers.subscribe(key);
        while self.with_view(|view| view.version_of(key))? == seen {
            // If the engine stops, the next read of the view fails, which ends the loop.
            self.stopped.run_until_cancelled(subscription.changed()).await;
        }
        Ok(())
    }

    /// Calls `read` under the view's read lock. If sled has failed on the disk, the writer is told to stop, so that the
    /// database is reopened.
    pub(super) fn with_view<T>(&self, read: impl FnOnce(&View) -> Result<T, StoreError>) -> Result<T, RequestError> {
        let view = self.view.read().unwrap_or_else(PoisonError::into_inner);
        let view = view.as_ref().ok_or(RequestError::HolderGone)?;
        let result = read(view);
        if view.tree.check_health().is_err() {
            // If the queue is full, the writer is about to find the failure for itself.
            let _ = self.writer_queue.try_send(WriterMessage::Stop);
        }
        Ok(result?)
    }

    pub(super) fn lock_view_for_writing(&self) -> RwLockWriteGuard<'_, Option<View>> {
        self.view.write().unwrap_or_else(PoisonError::into_inner)
    }

    /// Removes the view, after which every read gets [`RequestError::HolderGone`].
    pub(super) fn stop_serving_reads(&self) {
        *self.lock_view_for_writing() = None;
    }

    #[cfg(test)]
    pub(crate) fn watched_key_count(&self) -> usize {
        self.watchers.key_count()
    }
}
