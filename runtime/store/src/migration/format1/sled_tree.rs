//! Reads sled 0.34.7, and turns its errors and panics into the store's.

use std::{
    io,
    panic::{AssertUnwindSafe, catch_unwind},
    path::{Path, PathBuf},
};

use melra_core::store::StoreError;
use serde::Deserialize;
use sled::IVec;

use crate::{
    error::{IoResultExt, damaged, from_io},
    os,
};

/// The cache is small because each page is needed only while the keys in it are read.
const CACHE_BYTES: u64 = 1 << 20;
/// sled evicts from one of its 256 cache shards only at every 64th access to that shard. With one access for each key,
/// thousands of pages would stay in memory, whatever the cache's size.
const ACCESSES_PER_READ: usize = 4;

/// An open sled database.
pub(super) struct SledTree {
    db: sled::Db,
    folder: PathBuf,
}

impl SledTree {
    pub(super) fn open(folder: &Path) -> Result<Self, StoreError> {
        let config = sled::Config::new().path(folder).cache_capacity(CACHE_BYTES).flush_every_ms(None);
        let db = call_sled(folder, || config.open())?;
        // sled has written while it opened, and its own flush does not survive power loss.
        call_sled(folder, || db.flush())?;
        for path in [&folder.join("db"), folder] {
            os::sync_path(path).at_path(path)?;
        }
        Ok(Self { db, folder: folder.into() })
    }

    pub(super) fn get(&self, key: &[u8]) -> Result<Option<IVec>, StoreError> {
        call_sled(&self.folder, || {
            for _ in 1..ACCESSES_PER_READ {
                self.db.get(key)?;
            }
            self.db.get(key)
        })
    }

    /// Returns the lowest key that is greater than `key`.
    pub(super) fn key_after(&self, key: &[u8]) -> Result<Option<IVec>, StoreError> {
        let row = call_sled(&self.folder, || self.db.get_gt(key))?;
        Ok(row.map(|(key, _value)| key))
    }

    /// Decodes a value of this database. A value that cannot be decoded is reported as damage.
    pub(super) fn decode<'a, T: Deserialize<'a>>(&self, bytes: &'a [u8]) -> Result<T, StoreError> {
        postcard::from_bytes(bytes).map_err(|_| self.damaged("a record cannot be understood"))
    }

    pub(super) fn damaged(&self, symptom: &str) -> StoreError {
        damaged(&self.folder, symptom)
    }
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
