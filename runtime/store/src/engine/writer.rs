//! The one thread that writes. All commits that were queued during a sync share the next sync.

use std::sync::Arc;

use melra_core::store::{Commit, StoreError, Version, Write};
use tokio::sync::{mpsc, oneshot};

use super::{database::Database, group::CommitGroup, reclaim, requests::Engine, store_lock::StoreLock};
use crate::{layout::Layout, request::writes_size, tuning::Tuning};

const MAX_QUEUED_MESSAGES: usize = 1024;
/// A group takes no more commits past this size, so that the first of them never waits long.
const MAX_GROUP_BYTES: usize = 256 << 10;

/// A request to the writer thread.
pub(super) enum WriterMessage {
    Commit(CommitJob),
    /// Other work on the database, which runs between two groups of commits.
    Run(Box<dyn FnOnce(&mut Database) + Send>),
    /// The writer should finish what is already queued, and then close the database.
    Stop,
}

/// A commit that waits for the writer.
pub(super) struct CommitJob {
    pub(super) commit: Arc<Commit>,
    pub(super) reply: oneshot::Sender<Result<Version, StoreError>>,
}

/// The receiving end of an [`Engine`]'s queue. Dropping the writer stops the engine.
pub(crate) struct Writer {
    engine: Arc<Engine>,
    queue: mpsc::Receiver<WriterMessage>,
    layout: Layout,
}

impl Writer {
    /// Creates a writer and the engine that feeds it. Requests wait until [`Writer::run`] has opened the database.
    pub(crate) fn with_engine(layout: &Layout, tuning: Tuning) -> (Self, Arc<Engine>) {
        let (sender, queue) = mpsc::channel(MAX_QUEUED_MESSAGES);
        let engine = Arc::new(Engine::new(tuning, sender));
        (Self { engine: engine.clone(), queue, layout: layout.clone() }, engine)
    }

    /// Opens the database, and blocks until it is told to stop or the database must be opened again.
    ///
    /// `upgrade` runs first, once no other process can write to the store.
    pub(crate) fn run(mut self, upgrade: impl FnOnce() -> Result<(), StoreError>) -> Result<(), StoreError> {
        let _store_lock = StoreLock::acquire(&self.layout.store_folder(), self.engine.tuning.patience)?;
        upgrade()?;
        let mut database = Database::open(&self.layout)?;
        self.engine.start_serving(database.view.clone());

        while !database.needs_reopening()
            && let Some(message) = self.queue.blocking_recv()
        {
            self.handle_queued_messages(message, &mut database);
        }

        // Callers whose commits are still queued see them dropped, and send them to the next holder.
        drop(self);
        database.close();
        Ok(())
    }

    /// Handles `first`, and with it the commits that are queued behind it, up to the size of a group.
    fn handle_queued_messages(&mut self, first: WriterMessage, database: &mut Database) {
        let mut jobs = Vec::new();
        let mut group_bytes = 0;
        let mut other_work = None;
        let mut next = Some(first);
        while let Some(message) = next.take() {
            match message {
                WriterMessage::Commit(job) => {
                    group_bytes += writes_size(&job.commit);
                    jobs.push(job);
                }
                WriterMessage::Run(work) => other_work = Some(work),
                WriterMessage::Stop => self.queue.close(),
            }
            if group_bytes < MAX_GROUP_BYTES && other_work.is_none() {
                next = self.queue.try_recv().ok();
            }
        }

        self.commit_group(database, jobs);
        if let Some(work) = other_work
            && !database.needs_reopening()
        {
            work(database);
        }
        if reclaim::is_due(database) {
            self.engine.reclaim_is_due.notify_one();
        }
    }

    /// Writes the acceptable commits among `jobs` with one sync, and then replies to all of them.
    ///
    /// Refusals wait for the sync too, since they may rest on an earlier commit of the group.
    fn commit_group(&self, database: &mut Database, jobs: Vec<CommitJob>) {
        let mut group = CommitGroup::new(&database.view, database.log.state());
        let mut results: Vec<_> = jobs.iter().map(|job| group.add(&job.commit)).collect();
        let (records, state) = group.finish();

        if !records.is_empty()
            && let Err(error) = database.append_with_state(records, state)
        {
            if database.log.has_failed() {
                tracing::warn!(%error, "a write failed, so the store will be reopened");
                // The group may be in the log although the index lacks it.
                self.engine.stop_serving();
            }
            results.fill(Err(error));
        }

        for (job, result) in jobs.into_iter().zip(results) {
            let is_accepted = result.is_ok();
            // A caller that has gone needs no reply.
            let _ = job.reply.send(result);
            if is_accepted {
                self.engine.watchers.wake(job.commit.writes.iter().map(Write::key));
            }
        }
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.engine.stop_serving();
        self.engine.stopped.cancel();
    }
}
