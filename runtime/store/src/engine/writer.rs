//! The one thread that writes. Whatever queued during a sync goes into the next one.

use std::sync::Arc;

use melra_core::store::{Commit, StoreError, Version};
use tokio::sync::{mpsc, oneshot};
use uuid::Uuid;

use super::{
    Engine,
    bulk::Files,
    database::{Database, Edits},
    group::{Batch, Group},
    view::View,
};
use crate::request::{put_value, weight, written_key};

/// A group takes no more commits past this size, so that readers are never locked out for long.
const GROUP_BYTES: usize = 128 << 10;

pub(super) enum Message {
    Commit(Job),
    Stop,
}

pub(super) struct Job {
    pub(super) commit: Arc<Commit>,
    pub(super) files: Files,
    pub(super) reply: oneshot::Sender<Result<Version, StoreError>>,
}

pub(crate) struct Writer {
    pub(super) engine: Arc<Engine>,
    pub(super) queue: mpsc::Receiver<Message>,
}

impl Writer {
    /// Opens the database and blocks until told to stop, or until a write fails.
    pub(crate) fn run(mut self) -> Result<(), StoreError> {
        let engine = self.engine.clone();
        let mut database = Database::open(&engine.layout, engine.tuning.patience)?;
        engine.bulk.recover(&database.records)?;
        *engine.lock_view() = Some(View { records: database.records.clone(), before: Edits::new() });
        let _ = engine.opened.set(Ok(()));

        let mut outcome = Ok(());
        while outcome.is_ok()
            && let Some(jobs) = self.next_group()
        {
            outcome = self.commit(&mut database, jobs);
        }
        // Callers whose commits are still queued see them dropped, and send them to the next holder.
        drop(self);
        database.close(outcome.is_ok());
        outcome.inspect_err(|error| tracing::warn!(%error, "a write failed, so the store will be reopened"))
    }

    fn next_group(&mut self) -> Option<Vec<Job>> {
        let mut message = self.queue.blocking_recv()?;
        let (mut jobs, mut bytes) = (Vec::new(), 0);
        loop {
            match message {
                Message::Stop => self.queue.close(),
                Message::Commit(job) => {
                    let writes = job.commit.writes.iter();
                    bytes += writes.map(|write| weight(written_key(write), put_value(write).len())).sum::<usize>();
                    jobs.push(job);
                }
            }
            match (bytes < GROUP_BYTES).then(|| self.queue.try_recv()) {
                Some(Ok(next)) => message = next,
                _ => return Some(jobs),
            }
        }
    }

    /// Refusals wait for the sync too, since they may rest on an earlier commit of the group.
    ///
    /// An error means that sled may now hold what is not on disk.
    fn commit(&self, database: &mut Database, jobs: Vec<Job>) -> Result<(), StoreError> {
        let mut group = Group::new(&database.records, database.state.clone());
        let mut verdicts: Vec<_> = jobs.iter().map(|job| group.admit(&job.commit, &job.files)).collect();
        let batch = group
            .finish(self.engine.tuning.remembered_commits)
            .and_then(|batch| batch.map(|batch| database.require_room(size(&batch.after)).map(|()| batch)).transpose());

        let mut unsettled: Vec<Uuid> = jobs.iter().flat_map(|job| job.files.values().map(|file| file.name)).collect();
        let mut written = Ok(());
        match batch {
            Ok(None) => {}
            Ok(Some(batch)) => {
                unsettled.extend(&batch.released);
                written = self.write(database, batch);
                if let Err(error) = &written {
                    *self.engine.lock_view() = None;
                    verdicts.fill(Err(error.clone()));
                }
            }
            Err(error) => verdicts.fill(Err(error)),
        }

        for (job, verdict) in jobs.into_iter().zip(verdicts) {
            let accepted = verdict.is_ok();
            let _ = job.reply.send(verdict);
            if accepted {
                self.engine.watchers.wake(job.commit.writes.iter().map(written_key));
            }
        }
        written?;
        unsettled.into_iter().for_each(|name| self.engine.bulk.settle(name, &database.records));
        Ok(())
    }

    /// Readers wait while sled takes the batch in memory, as sled would make them anyway, but not for the disk.
    fn write(&self, database: &mut Database, batch: Batch) -> Result<(), StoreError> {
        for &name in &batch.released {
            // Without its marker the file is still removed, unless this process dies first.
            let _ = self.engine.bulk.mark(name);
        }
        if let Some(view) = &mut *self.engine.lock_view() {
            view.before = batch.before;
            view.records.apply(batch.after)?;
        }
        database.sync()?;
        database.state = batch.state;
        database.note_progress();
        if let Some(view) = &mut *self.engine.lock_view() {
            view.before.clear();
        }
        Ok(())
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        *self.engine.lock_view() = None;
        self.engine.stopped.cancel();
    }
}

fn size(edits: &Edits) -> usize {
    edits.iter().map(|(key, value)| key.len() + value.as_ref().map_or(0, |value| value.len())).sum()
}
