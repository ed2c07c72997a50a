//! sled 0.34.7, with the steps that make it durable. Every call into sled is in this file.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io,
    ops::Bound,
    panic::{AssertUnwindSafe, catch_unwind},
    path::Path,
    sync::{Arc, OnceLock},
    thread,
    time::Duration,
};

use melra_core::store::{Order, StoreError, Version};
use serde::{Deserialize, Serialize};
use sled::IVec;

use super::{
    inspection::inspect,
    record::{COMMIT_PREFIX, STATE_KEY, State},
    witness::Note,
};
use crate::{
    error::{At, damaged, from_io, if_present, unavailable},
    home::FORMAT,
    layout::Layout,
    liveness::was_granted,
    os::{self, FileId},
    presence::removed,
};

/// sled counts pages as they are on disk. In memory they take some three times as much.
const CACHE_BYTES: u64 = 8 << 20;
/// A copy is written in order, and hardly read.
const COPY_CACHE_BYTES: u64 = 1 << 20;
const COPY_FLUSH_BYTES: usize = 256 << 10;

/// Room for the pages that sled rewrites beside a commit, and for what it writes when it next opens.
const SPARE_BYTES: u64 = 4 << 20;

/// The most that sled is given between two syncs. Readers wait while it takes a batch.
const BATCH_BYTES: usize = 32 << 10;

/// Raw keys with their values, or `None` for absent.
pub(super) type Edits = BTreeMap<Vec<u8>, Option<IVec>>;
/// Whether the disk had room. A lack of it refuses work, and harms nothing.
pub(super) type Room = Result<(), StoreError>;
pub(super) type Span<'a> = (Bound<&'a [u8]>, Bound<&'a [u8]>);

/// sled's keys and values, synced or not.
#[derive(Clone)]
pub(super) struct Records {
    db: sled::Db,
    folder: Arc<Path>,
    failure: Arc<OnceLock<StoreError>>,
}

impl Records {
    fn open(folder: &Path, cache_bytes: u64) -> Result<Self, StoreError> {
        let config = sled::Config::new().path(folder).cache_capacity(cache_bytes).flush_every_ms(None);
        Ok(Self { db: guarded(folder, || config.open())?, folder: folder.into(), failure: Arc::default() })
    }

    pub(super) fn get(&self, key: &[u8]) -> Result<Option<IVec>, StoreError> {
        self.read(|| self.db.get(key))
    }

    /// sled also writes while it reads, to finish a split or evict a page. Once that has failed, so does every call.
    fn read<T>(&self, call: impl FnOnce() -> sled::Result<T>) -> Result<T, StoreError> {
        guarded(&self.folder, call).inspect_err(|error| {
            if !matches!(error, StoreError::Damaged { .. }) {
                self.failure.get_or_init(|| error.clone());
            }
        })
    }

    /// An error means that a read has failed on the disk, and the database must be opened anew.
    pub(super) fn health(&self) -> Result<(), StoreError> {
        self.failure.get().cloned().map_or(Ok(()), Err)
    }

    /// sled evicts from one of its 256 cache shards only at every 64th access to it. So a reader that passes over many
    /// pages once leaves up to 16,000 of them in memory, whatever the cache's size. Further accesses bring that forward.
    pub(super) fn hasten_eviction(&self, key: &[u8], accesses: usize) {
        (0..accesses).for_each(|_| drop(self.get(key)));
    }

    pub(super) fn range(&self, span: Span, order: Order) -> impl Iterator<Item = Result<(IVec, IVec), StoreError>> {
        let mut rows = self.db.range::<&[u8], _>(span);
        let mut next = move || if order == Order::Ascending { rows.next() } else { rows.next_back() };
        std::iter::from_fn(move || self.read(|| next().transpose()).transpose())
    }

    fn apply<'a>(&self, edits: impl IntoIterator<Item = (&'a Vec<u8>, &'a Option<IVec>)>) -> Result<(), StoreError> {
        let mut batch = sled::Batch::default();
        for (key, value) in edits {
            match value {
                Some(value) => batch.insert(key.as_slice(), value.clone()),
                None => batch.remove(key.as_slice()),
            }
        }
        guarded(&self.folder, || self.db.apply_batch(batch))
    }

    /// Unlike a batch, this makes no reader of any database wait.
    fn set(&self, (key, value): (&Vec<u8>, &Option<IVec>)) -> Result<(), StoreError> {
        let set = || value.as_ref().map_or_else(|| self.db.remove(key), |value| self.db.insert(key, value.clone()));
        guarded(&self.folder, set).map(drop)
    }

    fn flush(&self) -> Result<(), StoreError> {
        guarded(&self.folder, || self.db.flush()).map(drop)
    }

    /// sled panics if the sync that it does when dropped fails.
    fn close(self) -> Result<(), StoreError> {
        let Self { db, folder, .. } = self;
        guarded(&folder, move || {
            drop(db);
            Ok(())
        })
    }

    pub(super) fn decode<'a, T: Deserialize<'a>>(&self, bytes: &'a [u8]) -> Result<T, StoreError> {
        postcard::from_bytes(bytes).map_err(|_| self.damaged("a record cannot be understood"))
    }

    pub(super) fn damaged(&self, symptom: &str) -> StoreError {
        damaged(&self.folder, symptom)
    }
}

pub(super) fn encode(record: &impl Serialize) -> Result<IVec, StoreError> {
    postcard::to_stdvec(record).map(IVec::from).map_err(unavailable)
}

pub(super) struct Database {
    pub(super) records: Records,
    /// The last commit that it was known to have acknowledged when it was opened.
    acknowledged: Version,
    /// A second descriptor of sled's log, since sled gives no way to sync its own.
    log: File,
    log_id: FileId,
    witness: File,
}

impl Database {
    /// The caller holds the home's lock.
    pub(super) fn open(layout: &Layout, patience: Duration) -> Result<Self, StoreError> {
        let folder = layout.sled();
        let note_path = layout.witness();
        let note = Note::read(&note_path).at(&note_path)?;
        if note.is_none() && !folder.try_exists().at(&folder)? {
            create(layout, patience)?;
        }
        let path = folder.join("db");
        let log = if_present(File::options().read(true).write(true).open(&path)).at(&path)?;
        let log = log.ok_or_else(|| damaged(&path, "this file is missing"))?;
        await_release(&log, patience).at(&path)?;
        inspect(&log, &path, note.unwrap_or(Note::BLANK))?;

        // From here on sled may shorten its log, so the note must stop vouching for the length.
        let acknowledged = note.unwrap_or(Note::BLANK).acknowledged;
        let witness = os::open_private(&note_path).at(&note_path)?;
        Note::open_at(acknowledged).write(&witness).and_then(|()| witness.sync_data()).at(&note_path)?;
        if note.is_none() {
            os::sync_path(&layout.store()).at(&note_path)?;
        }

        remove_unfinished_snapshots(&folder).at(&folder)?;
        // A killed holder may have written more than it synced, and sled is about to build on all of it.
        log.sync_data().at(&path)?;
        let records = Records::open(&folder, CACHE_BYTES)?;
        let log_id = FileId::of(&log).at(&path)?;
        let database = Self { records, acknowledged, log, log_id, witness };
        database.sync()?;
        os::sync_path(&folder).at(&folder)?;
        Ok(database)
    }

    /// Fails if the database is no longer where the next holder would look for it.
    pub(super) fn require_in_place(&self) -> Result<(), StoreError> {
        let path = self.records.folder.join("db");
        if os::is_named(self.log_id, &path).at(&path)? { Ok(()) } else { Err(removed(&path)) }
    }

    /// On Linux `flush` only calls `sync_file_range`, which writes neither the file's length nor the disk's cache.
    fn sync(&self) -> Result<(), StoreError> {
        self.records.flush()?;
        os::sync_or_forget(&self.log).at(&self.records.folder)
    }

    /// Puts commits from the journal into sled, and on disk. The state record goes last: until it is there, the next
    /// open replays them all, which is harmless to those that had already arrived.
    ///
    /// The inner error is a lack of room, seen in time. After the outer one, sled must be opened anew.
    pub(super) fn absorb(&self, edits: &Edits) -> Result<Room, StoreError> {
        let mut batch = Vec::new();
        let mut bytes = 0;
        let (state, others): (Vec<_>, Vec<_>) = edits.iter().partition(|(key, _)| *key == STATE_KEY);
        for (left, edit) in (0..edits.len()).rev().zip(others.into_iter().chain(state)) {
            bytes += size(edit);
            batch.push(edit);
            if bytes >= BATCH_BYTES || left == 0 {
                if let Err(full) = self.require_room(std::mem::take(&mut bytes)) {
                    return Ok(Err(full));
                }
                self.records.apply(batch.drain(..))?;
                self.sync()?;
            }
        }
        Ok(Ok(()))
    }

    /// Refuses a store that has fewer commits than it once acknowledged.
    pub(super) fn require_no_loss(&self, reached: Version, note: &Path) -> Result<(), StoreError> {
        if reached >= self.acknowledged {
            return Ok(());
        }
        let folder = self.records.folder.display();
        let note = note.display();
        Err(StoreError::Damaged {
            detail: format!(
                "{folder} ends at commit {} but {} were acknowledged; restore the store from a backup, or accept the \
                 loss by deleting {note}",
                reached.0, self.acknowledged.0,
            ),
        })
    }

    /// Left for the system to write out: a note that lags is still true.
    pub(super) fn note_progress(&self, version: Version) {
        let _ = Note::open_at(version).write(&self.witness);
    }

    pub(super) fn require_room(&self, bytes: usize) -> Result<(), StoreError> {
        require_room(&self.records.folder, bytes)
    }

    /// Every other handle on the records must be gone. `reached` is the last commit, if all went well.
    pub(super) fn close(self, reached: Option<Version>) {
        let Self { records, log, witness, .. } = self;
        if records.close().is_ok()
            && let Some(acknowledged) = reached
            && await_release(&log, Duration::from_millis(100)).is_ok()
            && let Ok(file) = log.metadata()
        {
            let _ = Note { acknowledged, closed_length: file.len() }.write(&witness);
        }
    }
}

/// Refusing early keeps reads working on a full disk, and keeps sled off an error path on which `flush` can hang.
pub(super) fn require_room(folder: &Path, bytes: usize) -> Result<(), StoreError> {
    let needed = SPARE_BYTES + bytes as u64;
    match os::free_bytes(folder) {
        Some(free) if free < needed => Err(StoreError::Full {
            detail: format!("{} needs {} KB free and has {} KB", folder.display(), needed >> 10, free >> 10),
        }),
        _ => Ok(()),
    }
}

/// Builds the database under another name, so that one under the real name that lacks its state is always damaged.
fn create(layout: &Layout, patience: Duration) -> Result<(), StoreError> {
    let mut draft = Replacement::create(layout, patience)?;
    let state = State { format: FORMAT, version: Version(0), prune_from: COMMIT_PREFIX.to_vec() };
    draft.apply(&Edits::from([(STATE_KEY.to_vec(), Some(encode(&state)?))]))?;
    draft.close()?;
    fs::rename(layout.sled_draft(), layout.sled()).and_then(|()| os::sync_path(&layout.store())).at(&layout.sled())
}

/// A database under the draft's name. Nothing relies on it until it is closed, so only then is it synced.
pub(super) struct Replacement {
    records: Records,
    patience: Duration,
    unflushed_bytes: usize,
}

impl Replacement {
    pub(super) fn create(layout: &Layout, patience: Duration) -> Result<Self, StoreError> {
        let folder = layout.sled_draft();
        require_room(&layout.store(), 0)?;
        if_present(fs::remove_dir_all(&folder)).and_then(|_| os::create_private_folder(&folder)).at(&folder)?;
        Ok(Self { records: Records::open(&folder, COPY_CACHE_BYTES)?, patience, unflushed_bytes: 0 })
    }

    /// Gives up while commits still have room, so that copying never makes one fail.
    pub(super) fn write(&mut self, edits: &Edits) -> Result<(), StoreError> {
        require_room(&self.records.folder, SPARE_BYTES as usize + edits.iter().map(size).sum::<usize>())?;
        self.apply(edits)
    }

    /// sled uses a part of its log again only after a flush.
    fn apply(&mut self, edits: &Edits) -> Result<(), StoreError> {
        for edit in edits {
            self.records.set(edit)?;
            self.unflushed_bytes += size(edit);
            if self.unflushed_bytes >= COPY_FLUSH_BYTES {
                self.unflushed_bytes = 0;
                self.records.flush()?;
            }
        }
        Ok(())
    }

    pub(super) fn reopen(self) -> Result<Self, StoreError> {
        let folder = self.records.folder.clone();
        let patience = self.patience;
        self.close()?;
        Ok(Self { records: Records::open(&folder, COPY_CACHE_BYTES)?, patience, unflushed_bytes: 0 })
    }

    pub(super) fn close(self) -> Result<(), StoreError> {
        let folder = self.records.folder.clone();
        self.records.flush()?;
        self.records.close()?;
        let sync = || {
            await_release(&File::open(folder.join("db"))?, self.patience)?;
            fs::read_dir(&folder)?.try_for_each(|entry| os::sync_path(&entry?.path()))?;
            os::sync_path(&folder)
        };
        sync().at(&folder)
    }
}

pub(super) fn size((key, value): (&Vec<u8>, &Option<IVec>)) -> usize {
    key.len() + value.as_ref().map_or(0, |value| value.len())
}

/// sled's own lock outlives its last handle: its I/O threads, or a child between fork and exec, keep the file open.
fn await_release(log: &File, patience: Duration) -> io::Result<()> {
    const RETRY: Duration = Duration::from_micros(250);
    let mut waited = Duration::ZERO;
    while !was_granted(log.try_lock())? {
        if waited > patience {
            return Err(io::Error::other("another program has this file locked"));
        }
        thread::sleep(RETRY);
        waited += RETRY;
    }
    log.unlock()
}

/// A kill during open leaves one, and sled would take it for its newest snapshot and report corruption for ever.
fn remove_unfinished_snapshots(folder: &Path) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_name().to_str().is_some_and(|name| name.starts_with("snap.") && name.ends_with(".generating")) {
            fs::remove_file(entry.path())?;
        }
    }
    Ok(())
}

/// sled asserts on what it reads from disk, so a panic in it means damage.
fn guarded<T>(folder: &Path, call: impl FnOnce() -> sled::Result<T>) -> Result<T, StoreError> {
    match catch_unwind(AssertUnwindSafe(call)) {
        Ok(Ok(value)) => Ok(value),
        Ok(Err(sled::Error::Io(error))) if error.kind() != io::ErrorKind::UnexpectedEof => Err(from_io(folder, &error)),
        Ok(Err(error)) => Err(damaged(folder, error)),
        Err(_) => Err(damaged(folder, "sled cannot make sense of its files")),
    }
}
