//! Gives disk space back. sled never shortens its log by much, so the live records are copied into a new database.
//!
//! A thread copies while commits go on, and the keys that those commits touch are copied again. The writer waits only
//! for the last few. It then swaps the folders and stops. The next holder, which is whichever process then takes the
//! home's lock, opens the copy.

use std::{
    collections::BTreeSet,
    fs,
    ops::Bound::{Excluded, Unbounded},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    thread::{self, JoinHandle},
};

use melra_core::store::{Order, StoreError, Version};

use super::{
    draft::DraftDatabase,
    edits::Edits,
    messages::{ReclaimJob, WriterMessage},
    record::{commit_key, encode},
    requests::Engine,
    view::View,
};
use crate::{
    error::{IoResultExt, if_present, unavailable},
    layout::Layout,
    os,
    request::RequestError,
};

/// The number of keys that are read under one lock of the view. Such a page has nothing to do with sled's pages.
const KEYS_PER_PAGE: usize = 256;
/// If commits outrun the copying for this many passes, the writer waits for the rest anyway.
const MAX_CATCH_UP_PASSES: usize = 8;

/// The raw keys that commits have written since they were last copied.
#[derive(Clone, Default)]
struct StaleKeys(Arc<Mutex<BTreeSet<Vec<u8>>>>);

impl StaleKeys {
    fn lock(&self) -> MutexGuard<'_, BTreeSet<Vec<u8>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A compaction in progress.
pub(super) struct Compaction {
    /// The requests that this compaction serves.
    jobs: Vec<ReclaimJob>,
    stale_keys: StaleKeys,
    copy_thread: JoinHandle<Result<DraftDatabase, StoreError>>,
}

impl Compaction {
    /// Starts the copying thread, or fails `jobs` and returns `None` if no thread can be started.
    ///
    /// The writer is sent [`WriterMessage::CopyFinished`] when it should call [`Self::finish`].
    pub(super) fn start(engine: Arc<Engine>, jobs: Vec<ReclaimJob>) -> Option<Self> {
        let stale_keys = StaleKeys::default();
        let stale_keys_for_thread = stale_keys.clone();
        let copy = move || {
            let result = copy_database(&engine, &stale_keys_for_thread);
            let _ = engine.writer_queue.blocking_send(WriterMessage::CopyFinished);
            result
        };
        match thread::Builder::new().name("store-compact".into()).spawn(copy) {
            Ok(copy_thread) => Some(Self { jobs, stale_keys, copy_thread }),
            Err(error) => {
                fail_jobs(jobs, &unavailable(error));
                None
            }
        }
    }

    /// Has `keys` copied again. The view must already show their new values.
    pub(super) fn mark_stale(&self, keys: Vec<Vec<u8>>) {
        self.stale_keys.lock().extend(keys);
    }

    /// Completes the copy as of `last_commit`, and makes it the live database.
    ///
    /// If that fails, the jobs are sent the error, and the old database stays in use.
    pub(super) fn finish(self, engine: &Engine, last_commit: Version) -> Result<(), StoreError> {
        let Self { jobs, stale_keys, copy_thread } = self;
        let complete_and_swap = || {
            let mut copy = copy_thread.join().map_err(|_| unavailable("a write panicked"))??;
            copy_stale_keys(engine, &stale_keys, &mut copy)?;

            // These ids tell the next holder that the jobs are done.
            let version = encode(&last_commit)?;
            let job_ids = jobs.iter().map(|job| (commit_key(job.id), Some(version.clone()))).collect();
            copy.write(&job_ids)?;
            copy.close()?;
            swap_folders(&engine.layout)
        };

        let result = complete_and_swap();
        if let Err(error) = &result {
            let _ = fs::remove_dir_all(engine.layout.draft_sled_folder());
            fail_jobs(jobs, error);
        }
        result
    }

    /// Waits for the copying thread and removes its copy.
    ///
    /// The view and the writer's queue must have been dropped, since that is what stops the thread.
    pub(super) fn abandon(self, layout: &Layout) {
        let _ = self.copy_thread.join();
        let _ = fs::remove_dir_all(layout.draft_sled_folder());
    }
}

fn fail_jobs(jobs: Vec<ReclaimJob>, error: &StoreError) {
    for job in jobs {
        // A caller that has gone needs no reply.
        let _ = job.failure.send(error.clone());
    }
}

/// Copies every key into a draft, and then the keys that changed meanwhile, until few stale keys are left.
fn copy_database(engine: &Engine, stale_keys: &StaleKeys) -> Result<DraftDatabase, StoreError> {
    let mut copy = DraftDatabase::create(&engine.layout, engine.tuning.patience)?;
    let mut last_copied_key: Option<Vec<u8>> = None;
    loop {
        let page = read_from_view(engine, |view| read_page(view, last_copied_key.as_deref()))?;
        let Some((last_key, _)) = page.last_key_value() else { break };
        last_copied_key = Some(last_key.clone());
        copy.write(&page)?;
    }

    // The first reopening of a database reads its whole log. Doing that here spares the next holder's callers the wait.
    let mut copy = copy.reopen()?;
    for _ in 0..MAX_CATCH_UP_PASSES {
        if copy_stale_keys(engine, stale_keys, &mut copy)? < KEYS_PER_PAGE {
            break;
        }
    }
    Ok(copy)
}

/// Reads the next [`KEYS_PER_PAGE`] raw keys that follow `after`, with their values.
fn read_page(view: &View, after: Option<&[u8]>) -> Result<Edits, StoreError> {
    let start = after.map_or(Unbounded, Excluded);
    let mut page = Edits::new();
    for row in view.range((start, Unbounded), Order::Ascending).take(KEYS_PER_PAGE) {
        let (key, value) = row?;
        view.tree.speed_up_eviction(&key, 1);
        page.insert(key.to_vec(), Some(value));
    }
    Ok(page)
}

/// Copies the keys that are stale at this moment, and returns how many there were.
fn copy_stale_keys(engine: &Engine, stale_keys: &StaleKeys, copy: &mut DraftDatabase) -> Result<usize, StoreError> {
    let keys = Vec::from_iter(std::mem::take(&mut *stale_keys.lock()));
    for page_keys in keys.chunks(KEYS_PER_PAGE) {
        let read_values = |view: &View| page_keys.iter().map(|key| Ok((key.clone(), view.get(key)?))).collect();
        let page = read_from_view(engine, read_values)?;
        copy.write(&page)?;
    }
    Ok(keys.len())
}

/// Calls `read` with the engine's view, and fails if the engine has stopped.
fn read_from_view(engine: &Engine, read: impl FnOnce(&View) -> Result<Edits, StoreError>) -> Result<Edits, StoreError> {
    engine.with_view(read).map_err(|error| match error {
        RequestError::Failed(error) => error,
        RequestError::HolderGone => unavailable("the store was closed while it was being copied"),
    })
}

/// Retires the live database and gives its name to the draft.
///
/// Either folder, with the journal, has every commit. So a crash here loses nothing, whichever renames survive it.
fn swap_folders(layout: &Layout) -> Result<(), StoreError> {
    let live = layout.sled_folder();
    let retired = layout.retired_sled_folder();
    fs::rename(&live, &retired).at_path(&live)?;
    let promoted = fs::rename(layout.draft_sled_folder(), &live).at_path(&live);
    if promoted.is_err() {
        let _ = fs::rename(&retired, &live);
    }
    promoted
}

/// Takes back a swap that stopped halfway, or makes a completed one durable. Call this before opening the database.
pub(super) fn recover_interrupted_swap(layout: &Layout) -> Result<(), StoreError> {
    let live = layout.sled_folder();
    let retired = layout.retired_sled_folder();
    if !retired.try_exists().at_path(&retired)? {
        return Ok(());
    }
    if !live.try_exists().at_path(&live)? {
        fs::rename(&retired, &live).at_path(&retired)?;
    }
    let store_folder = layout.store_folder();
    os::sync_path(&store_folder).at_path(&store_folder)
}

/// Removes a retired database or an unfinished copy. Call this only once the live database has opened undamaged.
pub(super) fn remove_leftovers(layout: &Layout) {
    for folder in [layout.retired_sled_folder(), layout.draft_sled_folder()] {
        if let Err(error) = if_present(fs::remove_dir_all(&folder)) {
            tracing::warn!(%error, "cannot remove {}, which is no longer used", folder.display());
        }
    }
}
