//! A thin wrapper of sled 0.34.7 that turns its errors and panics into the store's. Every call into sled is here.

use std::{
    fs::File,
    io,
    ops::Bound,
    panic::{AssertUnwindSafe, catch_unwind},
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
    thread,
    time::Duration,
};

use melra_core::store::{Order, StoreError};
use serde::Deserialize;
use sled::IVec;

use super::edits::Edit;
use crate::{
    error::{damaged, from_io},
    os::was_lock_granted,
};

/// The lower and upper bound of a range of raw keys.
pub(super) type KeyRange<'a> = (Bound<&'a [u8]>, Bound<&'a [u8]>);

/// A handle on the raw keys and values of one sled database. It shows writes whether or not they are synced.
#[derive(Clone)]
pub(super) struct SledTree {
    db: sled::Db,
    pub(super) folder: Arc<Path>,
    /// The first error, other than damage, that a read has met.
    read_failure: Arc<OnceLock<StoreError>>,
}

impl SledTree {
    pub(super) fn open(folder: &Path, cache_bytes: u64) -> Result<Self, StoreError> {
        let config = sled::Config::new().path(folder).cache_capacity(cache_bytes).flush_every_ms(None);
        let db = call_sled(folder, || config.open())?;
        Ok(Self { db, folder: folder.into(), read_failure: Arc::default() })
    }

    pub(super) fn get(&self, key: &[u8]) -> Result<Option<IVec>, StoreError> {
        self.run_read(|| self.db.get(key))
    }

    pub(super) fn range(&self, keys: KeyRange, order: Order) -> impl Iterator<Item = Result<(IVec, IVec), StoreError>> {
        let mut rows = self.db.range::<&[u8], _>(keys);
        let mut next_row = move || match order {
            Order::Ascending => rows.next(),
            Order::Descending => rows.next_back(),
        };
        std::iter::from_fn(move || self.run_read(|| next_row().transpose()).transpose())
    }

    /// Runs a read, and remembers a failure for [`Self::check_health`].
    ///
    /// sled also writes while it reads, to finish a split or evict a page. Once such a write has failed, so does every
    /// later call.
    fn run_read<T>(&self, read: impl FnOnce() -> sled::Result<T>) -> Result<T, StoreError> {
        let result = call_sled(&self.folder, read);
        if let Err(error) = &result
            && !matches!(error, StoreError::Damaged { .. })
        {
            self.read_failure.get_or_init(|| error.clone());
        }
        result
    }

    /// Fails if a read has failed on the disk, after which the database must be reopened.
    pub(super) fn check_health(&self) -> Result<(), StoreError> {
        match self.read_failure.get() {
            Some(error) => Err(error.clone()),
            None => Ok(()),
        }
    }

    /// Reads `key` another `accesses` times, so that sled evicts pages from its cache sooner.
    ///
    /// sled evicts from one of its 256 cache shards only at every 64th access to that shard. Without the extra reads, a
    /// reader that passes over many pages once leaves up to 16,000 of them in memory, whatever the cache's size.
    pub(super) fn speed_up_eviction(&self, key: &[u8], accesses: usize) {
        for _ in 0..accesses {
            let _ = self.get(key);
        }
    }

    /// Applies `edits` atomically. Readers wait meanwhile.
    pub(super) fn apply_batch<'a>(&self, edits: impl IntoIterator<Item = Edit<'a>>) -> Result<(), StoreError> {
        let mut batch = sled::Batch::default();
        for (key, value) in edits {
            match value {
                Some(value) => batch.insert(key.as_slice(), value.clone()),
                None => batch.remove(key.as_slice()),
            }
        }
        call_sled(&self.folder, || self.db.apply_batch(batch))
    }

    /// Applies one edit. Unlike a batch, this makes no reader of any sled database in the process wait.
    pub(super) fn apply_one(&self, (key, value): Edit) -> Result<(), StoreError> {
        call_sled(&self.folder, || match value {
            Some(value) => self.db.insert(key, value.clone()),
            None => self.db.remove(key),
        })?;
        Ok(())
    }

    /// Writes sled's buffers to its log. This alone does not make them survive power loss.
    pub(super) fn flush(&self) -> Result<(), StoreError> {
        call_sled(&self.folder, || self.db.flush())?;
        Ok(())
    }

    /// Drops this handle, and catches the panic that sled raises if its final sync fails.
    pub(super) fn close(self) -> Result<(), StoreError> {
        let Self { db, folder, .. } = self;
        call_sled(&folder, move || {
            drop(db);
            Ok(())
        })
    }

    /// Decodes a value of this database. A value that cannot be decoded is reported as damage.
    pub(super) fn decode<'a, T: Deserialize<'a>>(&self, bytes: &'a [u8]) -> Result<T, StoreError> {
        postcard::from_bytes(bytes).map_err(|_| self.damaged("a record cannot be understood"))
    }

    pub(super) fn damaged(&self, symptom: &str) -> StoreError {
        damaged(&self.folder, symptom)
    }
}

/// Returns the path of the log file of the sled database in `folder`.
pub(super) fn log_path(folder: &Path) -> PathBuf {
    folder.join("db")
}

/// Blocks until sled's own lock on `log` is free.
///
/// That lock outlives the last handle, because sled's I/O threads, or a child process between fork and exec, keep the
/// file open.
pub(super) fn wait_for_log_unlock(log: &File, timeout: Duration) -> io::Result<()> {
    const RETRY_DELAY: Duration = Duration::from_micros(250);
    let mut waited = Duration::ZERO;
    while !was_lock_granted(log.try_lock())? {
        if waited > timeout {
            return Err(io::Error::other("another program has this file locked"));
        }
        thread::sleep(RETRY_DELAY);
        waited += RETRY_DELAY;
    }
    log.unlock()
}

/// Runs `call` and converts its error. sled asserts on what it reads from disk, so a panic in it means damage.
fn call_sled<T>(folder: &Path, call: impl FnOnce() -> sled::Result<T>) -> Result<T, StoreError> {
    let Ok(result) = catch_unwind(AssertUnwindSafe(call)) else {
        return Err(damaged(folder, "sled cannot make sense of its files"));
    };
    result.map_err(|error| match error {
        sled::Error::Io(error) if error.kind() != io::ErrorKind::UnexpectedEof => from_io(folder, &error),
        error => damaged(folder, error),
    })
}
