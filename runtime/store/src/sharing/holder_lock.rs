//! The file lock that makes one process the holder of a home's database. Every function here blocks.

use std::{fs::File, path::Path};

use melra_core::store::StoreError;

use crate::{
    error::IoResultExt,
    os::{self, FileId, was_lock_granted},
};

/// The right to open the database, which lasts until this value is dropped.
pub(super) struct HolderLock(File);

impl HolderLock {
    /// Takes the lock, or returns `None` if another process has it.
    pub(super) fn try_acquire(path: &Path) -> Result<Option<Self>, StoreError> {
        let file = os::open_private(path).at_path(path)?;
        if !was_lock_granted(file.try_lock()).at_path(path)? {
            return Ok(None);
        }
        Ok(Some(Self(file)))
    }

    /// Returns whether `path` still leads to this lock, and not to the lock of a new home.
    pub(super) fn is_at(&self, path: &Path) -> bool {
        FileId::of_file(&self.0).and_then(|file| os::path_leads_to(path, file)).unwrap_or(false)
    }
}

impl Drop for HolderLock {
    fn drop(&mut self) {
        // Closing is not enough while a child process between fork and exec has the descriptor.
        let _ = self.0.unlock();
    }
}
