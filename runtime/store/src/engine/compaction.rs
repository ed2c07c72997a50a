//! Giving disk space back. sled never shortens its log by much, so what is live is copied into a new database.
//!
//! A thread copies while commits go on, and the keys that they touch are copied again. Only for the last few does the
//! writer wait. It then swaps the folders and ends its term, and the next holder opens the copy.

use std::{
    collections::BTreeSet,
    fs,
    ops::Bound::{Excluded, Unbounded},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    thread::{self, JoinHandle},
};

use melra_core::{
    id::CommitId,
    store::{Order, StoreError, Version},
};
use tokio::sync::oneshot;

use super::{
    Engine,
    database::{Edits, Replacement, encode},
    record::commit_key,
    view::View,
    writer::Message,
};
use crate::{
    error::{At, if_present, unavailable},
    layout::Layout,
    os,
    request::Fault,
};

/// How many keys are read under one lock of the view.
const KEYS_A_LOOK: usize = 256;
/// If commits outrun the copying for this many rounds, the writer waits for the rest anyway.
const CATCH_UP_ROUNDS: usize = 8;

/// A request to reclaim. Success is told by the next holder, who finds its id in the copy.
pub(super) struct Asker {
    pub(super) id: CommitId,
    pub(super) refusal: oneshot::Sender<StoreError>,
}

/// The keys that were written since the copy last had them.
#[derive(Clone, Default)]
struct Stale(Arc<Mutex<BTreeSet<Vec<u8>>>>);

impl Stale {
    fn lock(&self) -> MutexGuard<'_, BTreeSet<Vec<u8>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(super) struct Compaction {
    askers: Vec<Asker>,
    stale: Stale,
    copying: JoinHandle<Result<Replacement, StoreError>>,
}

impl Compaction {
    /// The writer is sent [`Message::Copied`] when it should call [`Self::finish`].
    pub(super) fn start(engine: Arc<Engine>, askers: Vec<Asker>) -> Option<Self> {
        let stale = Stale::default();
        let shared = stale.clone();
        let copy = move || {
            let copied = copy_all(&engine, &shared);
            let _ = engine.to_writer.blocking_send(Message::Copied);
            copied
        };
        match thread::Builder::new().name("store-compact".into()).spawn(copy) {
            Ok(copying) => Some(Self { askers, stale, copying }),
            Err(error) => {
                refuse(askers, &unavailable(error));
                None
            }
        }
    }

    /// To be called once the view shows these keys as written.
    pub(super) fn note(&self, keys: Vec<Vec<u8>>) {
        self.stale.lock().extend(keys);
    }

    /// Completes the copy as of `version`, the last commit, and swaps it in. If that fails, the askers are told why,
    /// and the old database serves on.
    pub(super) fn finish(self, engine: &Engine, version: Version) -> Result<(), StoreError> {
        let Self { askers, stale, copying } = self;
        let swapped = copying.join().map_err(|_| unavailable("a write panicked")).flatten().and_then(|mut copy| {
            copy_stale(engine, &stale, &mut copy)?;
            let version = encode(&version)?;
            copy.write(&askers.iter().map(|asker| (commit_key(asker.id), Some(version.clone()))).collect())?;
            copy.close()?;
            swap(&engine.layout)
        });
        if let Err(error) = &swapped {
            let _ = fs::remove_dir_all(engine.layout.sled_draft());
            refuse(askers, error);
        }
        swapped
    }

    /// The view and the writer's queue must be gone, which is what stops the thread.
    pub(super) fn abandon(self, layout: &Layout) {
        drop(self.copying.join());
        let _ = fs::remove_dir_all(layout.sled_draft());
    }
}

fn refuse(askers: Vec<Asker>, error: &StoreError) {
    askers.into_iter().for_each(|asker| drop(asker.refusal.send(error.clone())));
}

fn copy_all(engine: &Engine, stale: &Stale) -> Result<Replacement, StoreError> {
    let mut copy = Replacement::create(&engine.layout, engine.tuning.patience)?;
    let mut after = None::<Vec<u8>>;
    loop {
        let page = look(engine, |view| {
            let rows = view.range((after.as_deref().map_or(Unbounded, Excluded), Unbounded), Order::Ascending);
            let rows = rows.inspect(|row| row.iter().for_each(|(key, _)| view.records.hasten_eviction(key, 1)));
            rows.take(KEYS_A_LOOK).map(|row| row.map(|(key, value)| (key.to_vec(), Some(value)))).collect()
        })?;
        let Some((last, _)) = page.last_key_value() else { break };
        after = Some(last.clone());
        copy.write(&page)?;
    }
    // The first opening reads the whole log. Now, nobody waits for that.
    let mut copy = copy.reopen()?;
    for _ in 0..CATCH_UP_ROUNDS {
        if copy_stale(engine, stale, &mut copy)? < KEYS_A_LOOK {
            break;
        }
    }
    Ok(copy)
}

/// Returns how many there were.
fn copy_stale(engine: &Engine, stale: &Stale, copy: &mut Replacement) -> Result<usize, StoreError> {
    let keys = Vec::from_iter(std::mem::take(&mut *stale.lock()));
    for keys in keys.chunks(KEYS_A_LOOK) {
        copy.write(&look(engine, |view| keys.iter().map(|key| Ok((key.clone(), view.get(key)?))).collect())?)?;
    }
    Ok(keys.len())
}

fn look(engine: &Engine, read: impl FnOnce(&View) -> Result<Edits, StoreError>) -> Result<Edits, StoreError> {
    engine.look(read).map_err(|fault| match fault {
        Fault::Failed(error) => error,
        Fault::HolderGone => unavailable("the store was closed while it was being copied"),
    })
}

/// Either folder, with the journal, has every commit. So a crash here loses nothing, whichever renames survive it.
fn swap(layout: &Layout) -> Result<(), StoreError> {
    let live = layout.sled();
    let retired = layout.sled_retired();
    fs::rename(&live, &retired).at(&live)?;
    fs::rename(layout.sled_draft(), &live).at(&live).inspect_err(|_| drop(fs::rename(&retired, &live)))
}

/// Before opening: takes back a swap that stopped halfway, or makes one that was completed durable.
pub(super) fn settle_swap(layout: &Layout) -> Result<(), StoreError> {
    let live = layout.sled();
    let retired = layout.sled_retired();
    if !retired.try_exists().at(&retired)? {
        return Ok(());
    }
    if !live.try_exists().at(&live)? {
        fs::rename(&retired, &live).at(&retired)?;
    }
    os::sync_path(&layout.store()).at(&layout.store())
}

/// Once the database has opened and has been found whole: removes the one that it replaced, or a copy left unfinished.
pub(super) fn remove_leftovers(layout: &Layout) {
    for folder in [layout.sled_retired(), layout.sled_draft()] {
        if let Err(error) = if_present(fs::remove_dir_all(&folder)) {
            tracing::warn!(%error, "cannot remove {}, which is no longer used", folder.display());
        }
    }
}
