//! The one thread that commits. All commits that were queued during a sync share the next sync.
//!
//! A commit is acknowledged once it is in the journal. The journal fills its two files in turn, and filling one is a
//! round. On another thread, sled absorbs (takes in and syncs) each round that has ended.

use std::{
    sync::Arc,
    thread::{self, JoinHandle},
};

use melra_core::store::{StoreError, Version, Write};
use tokio::sync::mpsc;
use uuid::Uuid;

use super::{
    compaction::{self, Compaction},
    database::Database,
    edits::{Edits, total_bytes},
    group::{Batch, CommitGroup},
    journal::Journal,
    messages::{CommitJob, ReclaimJob, WriterMessage},
    record::DatabaseState,
    requests::Engine,
    space::DiskSpace,
    view::View,
};
use crate::{
    error::unavailable,
    layout::Layout,
    os,
    request::{RequestError, writes_size},
    tuning::Tuning,
};

const MAX_QUEUED_MESSAGES: usize = 1024;
/// A group takes no more commits past this size, so that readers are never locked out for long.
const MAX_GROUP_BYTES: usize = 128 << 10;

/// The receiving end of an [`Engine`]'s queue. Dropping the writer stops the engine.
pub(crate) struct Writer {
    engine: Arc<Engine>,
    queue: mpsc::Receiver<WriterMessage>,
}

/// The messages that the writer takes from its queue at one time.
#[derive(Default)]
struct QueuedWork {
    commits: Vec<CommitJob>,
    reclaims: Vec<ReclaimJob>,
    copy_finished: bool,
}

/// The writer's open files, and the background work on them.
struct Storage {
    database: Arc<Database>,
    journal: Journal,
    /// The database's state after the last commit in the journal.
    state: DatabaseState,
    /// The journal's previous round, until sled is known to have it on disk.
    unabsorbed_round: Option<Arc<Edits>>,
    /// The thread that is writing `unabsorbed_round` into sled.
    absorb_thread: Option<JoinHandle<Result<DiskSpace, StoreError>>>,
    compaction: Option<Compaction>,
    /// The requests for the next compaction. A compaction that is already running may have copied what their callers
    /// deleted.
    waiting_reclaims: Vec<ReclaimJob>,
    /// Whether a compacted copy has taken the place of this database, which must then take no more commits.
    is_replaced: bool,
}

impl Storage {
    /// Waits for the absorbing thread. If that thread lacked disk space, its round stays unabsorbed for a later try.
    fn join_absorb_thread(&mut self) -> Result<(), StoreError> {
        let Some(thread) = self.absorb_thread.take() else { return Ok(()) };
        let space = thread.join().map_err(|_| unavailable("a write panicked"))??;
        if let DiskSpace::Enough = space {
            self.unabsorbed_round = None;
        }
        Ok(())
    }

    /// Makes sure that sled has the previous round on disk, and absorbs the round on this thread if need be.
    fn absorb_previous_round(&mut self) -> Result<DiskSpace, StoreError> {
        self.join_absorb_thread()?;
        let Some(round) = &self.unabsorbed_round else { return Ok(DiskSpace::Enough) };
        let space = self.database.absorb(round)?;
        if let DiskSpace::Enough = space {
            self.unabsorbed_round = None;
        }
        Ok(space)
    }

    /// Absorbs both rounds, and returns whether sled has every commit. What sled lacks stays in the journal, for the
    /// next holder: the next process to open the database.
    fn absorb_both_rounds(&mut self, current_round: &Edits) -> bool {
        matches!(self.absorb_previous_round(), Ok(DiskSpace::Enough))
            && matches!(self.database.absorb(current_round), Ok(DiskSpace::Enough))
    }

    /// Ends the background work and closes the files. `result` is how the writer's loop ended, and is passed on unless
    /// the absorbing thread failed.
    fn close(
        mut self,
        layout: &Layout,
        current_round: &Edits,
        result: Result<(), StoreError>,
    ) -> Result<(), StoreError> {
        if let Some(compaction) = self.compaction.take() {
            compaction.abandon(layout);
        }
        let result = self.join_absorb_thread().and(result);

        let mut last_absorbed_commit = None;
        if self.is_replaced {
            // The copy has every commit, so the journal is not needed once the swap is on disk.
            if os::sync_path(&layout.store_folder()).is_ok() {
                self.journal.discard();
            }
        } else if result.is_ok() && self.absorb_both_rounds(current_round) {
            last_absorbed_commit = Some(self.state.version);
        }

        if let Some(database) = Arc::into_inner(self.database) {
            database.close(last_absorbed_commit);
        }
        result
    }
}

impl Writer {
    /// Creates a writer and the engine that feeds it. Requests wait until [`Writer::run`] has opened the database.
    pub(crate) fn with_engine(layout: &Layout, tuning: Tuning) -> (Self, Arc<Engine>) {
        let (sender, queue) = mpsc::channel(MAX_QUEUED_MESSAGES);
        let engine = Arc::new(Engine::new(layout, tuning, sender));
        (Self { engine: engine.clone(), queue }, engine)
    }

    /// Opens the database and blocks until told to stop, until a write fails, or until the database is replaced.
    pub(crate) fn run(mut self) -> Result<(), StoreError> {
        let mut storage = self.open_storage()?;
        let result = self.process_queue(&mut storage);

        let engine = self.engine.clone();
        // Taking the view stops all reads. It may already be gone, if a write has failed.
        let view = engine.lock_view_for_writing().take();
        let current_round = view.map(|view| view.current_round).unwrap_or_default();
        // Callers whose commits are still queued see them dropped, and send them to the next holder.
        drop(self);

        let result = storage.close(&engine.layout, &current_round, result);
        if let Err(error) = &result {
            tracing::warn!(%error, "a write failed, so the store will be reopened");
        }
        result
    }

    /// Opens the database, replays the journal, and lets the engine start serving.
    fn open_storage(&self) -> Result<Storage, StoreError> {
        let engine = &self.engine;
        let layout = &engine.layout;
        compaction::recover_interrupted_swap(layout)?;
        let database = Arc::new(Database::open(layout, engine.tuning.patience)?);

        let tree = database.tree.clone();
        let mut view = View { tree, previous_round: Arc::default(), current_round: Edits::new() };
        let (journal, replayed_edits) = Journal::open(layout, view.read_state()?.version)?;
        view.previous_round = Arc::new(replayed_edits);
        let storage = Storage {
            database,
            journal,
            state: view.read_state()?,
            unabsorbed_round: Some(view.previous_round.clone()),
            absorb_thread: None,
            compaction: None,
            waiting_reclaims: Vec::new(),
            is_replaced: false,
        };

        storage.database.require_no_lost_commits(storage.state.version, &layout.high_water_mark_file())?;
        engine.bulk.recover(&view)?;
        compaction::remove_leftovers(layout);
        *engine.lock_view_for_writing() = Some(view);
        let _ = engine.opened.set(Ok(()));
        Ok(storage)
    }

    fn process_queue(&mut self, storage: &mut Storage) -> Result<(), StoreError> {
        while !storage.is_replaced
            && let Some(work) = self.receive_work()
        {
            self.commit_group(storage, work.commits)?;
            storage.database.tree.check_health()?;
            self.advance_compaction(storage, work.reclaims, work.copy_finished)?;
        }
        Ok(())
    }

    /// Waits for a message, and takes with it those that are queued, up to the size of a group.
    ///
    /// Returns `None` once a stop has been requested and the queue is empty.
    fn receive_work(&mut self) -> Option<QueuedWork> {
        let mut message = self.queue.blocking_recv()?;
        let mut work = QueuedWork::default();
        let mut group_bytes = 0;
        loop {
            match message {
                WriterMessage::Stop => self.queue.close(),
                WriterMessage::Commit(job) => {
                    group_bytes += writes_size(&job.commit);
                    work.commits.push(job);
                }
                WriterMessage::Reclaim(job) => work.reclaims.push(job),
                WriterMessage::CopyFinished => work.copy_finished = true,
            }
            if group_bytes >= MAX_GROUP_BYTES {
                return Some(work);
            }
            let Ok(next_message) = self.queue.try_recv() else { return Some(work) };
            message = next_message;
        }
    }

    /// Finishes the compaction whose copy is made, and starts a new one if any request waits for that.
    fn advance_compaction(
        &self,
        storage: &mut Storage,
        new_reclaims: Vec<ReclaimJob>,
        copy_finished: bool,
    ) -> Result<(), StoreError> {
        storage.waiting_reclaims.extend(new_reclaims);
        if copy_finished || !storage.waiting_reclaims.is_empty() {
            // A compaction works on folders by name, and if the home was replaced those belong to another store.
            storage.database.require_in_place()?;
        }

        if copy_finished {
            // Nothing may write to the old database once its folder has another name.
            storage.join_absorb_thread()?;
            if let Some(compaction) = storage.compaction.take() {
                storage.is_replaced = compaction.finish(&self.engine, storage.state.version).is_ok();
            }
        }

        if storage.compaction.is_none() && !storage.is_replaced && !storage.waiting_reclaims.is_empty() {
            let jobs = std::mem::take(&mut storage.waiting_reclaims);
            storage.compaction = Compaction::start(self.engine.clone(), jobs);
        }
        Ok(())
    }

    /// Writes the acceptable commits among `jobs` with one sync, and then replies to all of them.
    ///
    /// Refusals wait for the sync too, since they may rest on an earlier commit of the group. An error means that the
    /// files may hold what was not synced, so the database must be reopened.
    fn commit_group(&self, storage: &mut Storage, jobs: Vec<CommitJob>) -> Result<(), StoreError> {
        let mut results = Vec::with_capacity(jobs.len());
        let batch = self.engine.with_view(|view| {
            let mut group = CommitGroup::new(view, storage.state.clone());
            for job in &jobs {
                results.push(group.add(&job.commit, &job.bulk_files));
            }
            group.finish(self.engine.tuning.remembered_commits)
        });
        // Whatever becomes of the group, the files that were written for its large values must afterwards be kept or
        // removed.
        let new_files = jobs.iter().flat_map(|job| job.bulk_files.values());
        let mut unsettled_files: Vec<Uuid> = new_files.map(|file| file.name).collect();

        match batch {
            Ok(None) => {}
            Ok(Some(batch)) => match self.write_if_space_allows(storage, batch, &mut unsettled_files) {
                Ok(DiskSpace::Enough) => {}
                Ok(DiskSpace::Lacking(error)) => results.fill(Err(error)),
                Err(error) => {
                    self.engine.stop_serving_reads();
                    results.fill(Err(error.clone()));
                    self.reply_and_wake_watchers(jobs, results);
                    return Err(error);
                }
            },
            Err(RequestError::Failed(error)) => results.fill(Err(error)),
            // The absorbing thread removed the view because it failed, and joining it gives its error.
            Err(RequestError::HolderGone) => return storage.join_absorb_thread(),
        }

        self.reply_and_wake_watchers(jobs, results);
        self.settle_bulk_files(unsettled_files);
        Ok(())
    }

    fn reply_and_wake_watchers(&self, jobs: Vec<CommitJob>, results: Vec<Result<Version, StoreError>>) {
        for (job, result) in jobs.into_iter().zip(results) {
            let is_accepted = result.is_ok();
            // A caller that has gone needs no reply.
            let _ = job.reply.send(result);
            if is_accepted {
                self.engine.watchers.wake(job.commit.writes.iter().map(Write::key));
            }
        }
    }

    /// Keeps each of these files of large values if a record refers to it, and otherwise removes it.
    fn settle_bulk_files(&self, names: Vec<Uuid>) {
        // Without a view the files stay marked as undecided, and the next open keeps or removes them.
        let _ = self.engine.with_view(|view| {
            for name in names {
                self.engine.bulk.settle(name, view);
            }
            Ok(())
        });
    }

    /// Writes `batch` unless the disk lacks space, and adds the bulk files that it releases to `unsettled_files`.
    fn write_if_space_allows(
        &self,
        storage: &mut Storage,
        batch: Batch,
        unsettled_files: &mut Vec<Uuid>,
    ) -> Result<DiskSpace, StoreError> {
        storage.database.require_in_place()?;
        if let Err(error) = storage.database.require_free_space(total_bytes(&batch.edits)) {
            return Ok(DiskSpace::Lacking(error));
        }
        if storage.journal.is_round_full() {
            // The next round writes over the previous one, which sled must therefore have first.
            if let DiskSpace::Lacking(error) = storage.absorb_previous_round()? {
                return Ok(DiskSpace::Lacking(error));
            }
            self.start_next_round(storage)?;
        }

        unsettled_files.extend(&batch.released_files);
        self.write_batch(storage, batch)?;
        Ok(DiskSpace::Enough)
    }

    /// Switches the journal to its other file, and starts a thread on which sled absorbs the round that has ended.
    fn start_next_round(&self, storage: &mut Storage) -> Result<(), StoreError> {
        storage.journal.start_next_round()?;
        if let Some(view) = &mut *self.engine.lock_view_for_writing() {
            view.previous_round = Arc::new(std::mem::take(&mut view.current_round));
            storage.unabsorbed_round = Some(view.previous_round.clone());
        }

        let database = storage.database.clone();
        let round = storage.unabsorbed_round.clone().unwrap_or_default();
        let engine = self.engine.clone();
        let absorb = move || {
            let result = database.absorb(&round);
            if result.is_err() {
                // After a failed write sled fails reads too, so nothing is served until it has been reopened.
                engine.stop_serving_reads();
                // If the queue is full, the writer is about to find the view gone.
                let _ = engine.writer_queue.try_send(WriterMessage::Stop);
            }
            result
        };
        // If no thread can be started, the round is absorbed when the next one is full.
        storage.absorb_thread = thread::Builder::new().name("store-absorb".into()).spawn(absorb).ok();
        Ok(())
    }

    /// Syncs `batch` to the journal, and only then shows it to readers.
    fn write_batch(&self, storage: &mut Storage, batch: Batch) -> Result<(), StoreError> {
        for &name in &batch.released_files {
            // The marker has the next open remove the file if this process dies first. If marking fails, the file is
            // still removed after the commit.
            let _ = self.engine.bulk.mark_unsettled(name);
        }
        storage.journal.append(storage.state.version, batch.state.version, &batch.edits)?;
        storage.state = batch.state;
        storage.database.advance_high_water_mark(storage.state.version);

        match &storage.compaction {
            None => self.add_to_view(batch.edits),
            Some(compaction) => {
                // The keys are marked only once the view has their new values, or the old ones could be copied again.
                let written_keys = batch.edits.keys().cloned().collect();
                self.add_to_view(batch.edits);
                compaction.mark_stale(written_keys);
            }
        }
        Ok(())
    }

    fn add_to_view(&self, edits: Edits) {
        if let Some(view) = &mut *self.engine.lock_view_for_writing() {
            view.current_round.extend(edits);
        }
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.engine.stop_serving_reads();
        self.engine.stopped.cancel();
    }
}
