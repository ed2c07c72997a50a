//! The one thread that commits. Whatever queued during a sync goes into the next one.
//!
//! A commit is acknowledged from the journal. sled absorbs the journal a round at a time, on a thread of its own.

use std::{
    sync::Arc,
    thread::{self, JoinHandle},
};

use melra_core::store::{Commit, StoreError, Version, Write};
use tokio::sync::{mpsc, oneshot};
use uuid::Uuid;

use super::{
    Engine,
    bulk::Files,
    compaction::{self, Asker, Compaction},
    database::{Database, Edits, Room, size},
    group::{Batch, Group},
    journal::Journal,
    record::State,
    view::View,
};
use crate::{
    error::unavailable,
    os,
    request::{Fault, weight_of},
};

/// A group takes no more commits past this size, so that readers are never locked out for long.
const GROUP_BYTES: usize = 128 << 10;

pub(super) enum Message {
    Commit(Job),
    Reclaim(Asker),
    /// A compaction's thread has ended.
    Copied,
    Stop,
}

/// What queued while the writer was busy.
#[derive(Default)]
struct Work {
    jobs: Vec<Job>,
    askers: Vec<Asker>,
    copied: bool,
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

/// All that the writer keeps on disk.
struct Disk {
    database: Arc<Database>,
    journal: Journal,
    state: State,
    /// The journal's last round, until sled is known to have it on disk.
    unabsorbed: Option<Arc<Edits>>,
    absorbing: Option<JoinHandle<Result<Room, StoreError>>>,
    compaction: Option<Compaction>,
    /// Those who asked once the compaction had begun. It may have copied what they deleted, so they need another.
    waiting: Vec<Asker>,
    /// A compact copy has taken the place of this database, which must take no more commits.
    replaced: bool,
}

impl Disk {
    /// Waits for the absorbing thread. If it ran out of room, its round is tried again later.
    fn join(&mut self) -> Result<(), StoreError> {
        if let Some(thread) = self.absorbing.take()
            && thread.join().map_err(|_| unavailable("a write panicked"))??.is_ok()
        {
            self.unabsorbed = None;
        }
        Ok(())
    }

    fn catch_up(&mut self) -> Result<Room, StoreError> {
        self.join()?;
        let room = self.unabsorbed.as_ref().map_or(Ok(Ok(())), |round| self.database.absorb(round))?;
        Ok(room.inspect(|()| self.unabsorbed = None))
    }

    /// Whether sled now has every commit. What it lacks stays in the journal, for the next holder.
    fn absorb_all(&mut self, recent: &Edits) -> bool {
        self.catch_up() == Ok(Ok(())) && self.database.absorb(recent) == Ok(Ok(()))
    }
}

impl Writer {
    /// Opens the database and blocks until told to stop, until a write fails, or until the database is replaced.
    pub(crate) fn run(mut self) -> Result<(), StoreError> {
        let engine = self.engine.clone();
        let layout = &engine.layout;
        compaction::settle_swap(layout)?;
        let database = Arc::new(Database::open(layout, engine.tuning.patience)?);
        let mut view = View { records: database.records.clone(), earlier: Arc::default(), recent: Edits::new() };
        let (journal, replayed) = Journal::open(layout, view.state()?.version)?;
        view.earlier = Arc::new(replayed);
        let mut disk = Disk {
            database,
            journal,
            state: view.state()?,
            unabsorbed: Some(view.earlier.clone()),
            absorbing: None,
            compaction: None,
            waiting: Vec::new(),
            replaced: false,
        };
        disk.database.require_no_loss(disk.state.version, &layout.witness())?;
        engine.bulk.recover(&view)?;
        compaction::remove_leftovers(layout);
        *engine.lock_view() = Some(view);
        let _ = engine.opened.set(Ok(()));

        let mut outcome = Ok(());
        while outcome.is_ok()
            && !disk.replaced
            && let Some(Work { jobs, askers, copied }) = self.next_work()
        {
            outcome = self
                .commit(&mut disk, jobs)
                .and_then(|()| disk.database.records.health())
                .and_then(|()| self.compact(&mut disk, askers, copied));
        }
        let recent = engine.lock_view().take().map(|view| view.recent).unwrap_or_default();
        // Callers whose commits are still queued see them dropped, and send them to the next holder.
        drop(self);
        disk.compaction.take().into_iter().for_each(|compaction| compaction.abandon(layout));
        let outcome = disk.join().and(outcome);
        let absorbed = outcome.is_ok() && !disk.replaced && disk.absorb_all(&recent);
        if disk.replaced && os::sync_path(&layout.store()).is_ok() {
            disk.journal.discard();
        }
        if let Some(database) = Arc::into_inner(disk.database) {
            database.close(absorbed.then_some(disk.state.version));
        }
        outcome.inspect_err(|error| tracing::warn!(%error, "a write failed, so the store will be reopened"))
    }

    fn next_work(&mut self) -> Option<Work> {
        let mut message = self.queue.blocking_recv()?;
        let mut work = Work::default();
        let mut bytes = 0;
        loop {
            match message {
                Message::Stop => self.queue.close(),
                Message::Commit(job) => {
                    bytes += job.commit.writes.iter().map(weight_of).sum::<usize>();
                    work.jobs.push(job);
                }
                Message::Reclaim(asker) => work.askers.push(asker),
                Message::Copied => work.copied = true,
            }
            match (bytes < GROUP_BYTES).then(|| self.queue.try_recv()) {
                Some(Ok(next)) => message = next,
                _ => return Some(work),
            }
        }
    }

    /// Ends the compaction whose copy is made, and starts one if anybody waits for that.
    fn compact(&self, disk: &mut Disk, askers: Vec<Asker>, copied: bool) -> Result<(), StoreError> {
        disk.waiting.extend(askers);
        if copied || !disk.waiting.is_empty() {
            // A compaction works on folders by name, and those may now be another store's.
            disk.database.require_in_place()?;
        }
        if copied {
            // Nothing may write to the old database once its folder has another name.
            disk.join()?;
            let finished = disk.compaction.take().map(|it| it.finish(&self.engine, disk.state.version));
            disk.replaced = finished == Some(Ok(()));
        }
        if disk.compaction.is_none() && !disk.replaced && !disk.waiting.is_empty() {
            let askers = std::mem::take(&mut disk.waiting);
            disk.compaction = Compaction::start(self.engine.clone(), askers);
        }
        Ok(())
    }

    /// Refusals wait for the sync too, since they may rest on an earlier commit of the group.
    ///
    /// An error means that the files may hold what was not synced.
    fn commit(&self, disk: &mut Disk, jobs: Vec<Job>) -> Result<(), StoreError> {
        let mut verdicts = Vec::new();
        let batch = self.engine.look(|view| {
            let mut group = Group::new(view, disk.state.clone());
            verdicts.extend(jobs.iter().map(|job| group.admit(&job.commit, &job.files)));
            group.finish(self.engine.tuning.remembered_commits)
        });
        let mut unsettled: Vec<Uuid> = jobs.iter().flat_map(|job| job.files.values().map(|file| file.name)).collect();
        let mut written = Ok(());
        let mut refusal = None;
        match batch {
            Ok(None) => {}
            Ok(Some(batch)) => match self.make_room(disk, batch.edits.iter().map(size).sum()) {
                Ok(Err(full)) => refusal = Some(full),
                room => {
                    unsettled.extend(&batch.released);
                    written = room.and_then(|_| self.write(disk, batch));
                }
            },
            Err(Fault::Failed(error)) => refusal = Some(error),
            Err(Fault::HolderGone) => return disk.join(),
        }
        if written.is_err() {
            *self.engine.lock_view() = None;
        }
        if let Some(error) = refusal.or(written.clone().err()) {
            verdicts.fill(Err(error));
        }

        for (job, verdict) in jobs.into_iter().zip(verdicts) {
            let accepted = verdict.is_ok();
            let _ = job.reply.send(verdict);
            if accepted {
                self.engine.watchers.wake(job.commit.writes.iter().map(Write::key));
            }
        }
        written?;
        let _ = self.engine.look(|view| {
            unsettled.into_iter().for_each(|name| self.engine.bulk.settle(name, view));
            Ok(())
        });
        Ok(())
    }

    /// Once a round of the journal is full, hands it to sled and starts the next.
    fn make_room(&self, disk: &mut Disk, bytes: usize) -> Result<Room, StoreError> {
        disk.database.require_in_place()?;
        let room = disk.database.require_room(bytes);
        if room.is_err() || !disk.journal.is_full() {
            return Ok(room);
        }
        if let Err(full) = disk.catch_up()? {
            return Ok(Err(full));
        }
        disk.journal.turn()?;
        if let Some(view) = &mut *self.engine.lock_view() {
            view.earlier = Arc::new(std::mem::take(&mut view.recent));
            disk.unabsorbed = Some(view.earlier.clone());
        }
        let database = disk.database.clone();
        let round = disk.unabsorbed.clone().unwrap_or_default();
        let engine = self.engine.clone();
        let absorb = move || {
            // After a failed write sled fails reads too, so nothing is served until it has been reopened.
            database.absorb(&round).inspect_err(|_| {
                *engine.lock_view() = None;
                // If the queue is full, the writer is about to find the view gone.
                let _ = engine.to_writer.try_send(Message::Stop);
            })
        };
        // Without a thread, the round is absorbed when the next one is full.
        disk.absorbing = thread::Builder::new().name("store-absorb".into()).spawn(absorb).ok();
        Ok(Ok(()))
    }

    fn write(&self, disk: &mut Disk, batch: Batch) -> Result<(), StoreError> {
        for &name in &batch.released {
            // Without its marker the file is still removed, unless this process dies first.
            let _ = self.engine.bulk.mark(name);
        }
        disk.journal.append(disk.state.version, batch.state.version, &batch.edits)?;
        disk.state = batch.state;
        disk.database.note_progress(disk.state.version);
        let stale = disk.compaction.as_ref().map(|compaction| (compaction, batch.edits.keys().cloned().collect()));
        if let Some(view) = &mut *self.engine.lock_view() {
            view.recent.extend(batch.edits);
        }
        stale.into_iter().for_each(|(compaction, keys)| compaction.note(keys));
        Ok(())
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        *self.engine.lock_view() = None;
        self.engine.stopped.cancel();
    }
}
