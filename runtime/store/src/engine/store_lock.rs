//! A lock on the store's own folder, which the holder has for as long as the database is open.
//!
//! The holder's lock in `run/` already admits one process. But if that folder is deleted, a second process gets a new
//! lock there while the first can still write.

use std::{
    fs::File,
    path::Path,
    thread,
    time::{Duration, Instant},
};

use melra_core::store::StoreError;

use crate::{
    error::{IoResultExt, unavailable},
    os::was_lock_granted,
};

const RETRY_DELAY: Duration = Duration::from_millis(2);

/// The right to change the files of a store, which lasts until this value is dropped.
pub(super) struct StoreLock(File);

impl StoreLock {
    /// Blocks for up to `timeout`, which gives an earlier holder time to notice the deletion and close the database.
    pub(super) fn acquire(store_folder: &Path, timeout: Duration) -> Result<Self, StoreError> {
        let folder = File::open(store_folder).at_path(store_folder)?;
        let started = Instant::now();
        while !was_lock_granted(folder.try_lock()).at_path(store_folder)? {
            if started.elapsed() >= timeout {
                let path = store_folder.display();
                return Err(unavailable(format!(
                    "another process still has {path} open, although the home's `run` folder was replaced; end it"
                )));
            }
            thread::sleep(RETRY_DELAY);
        }
        Ok(Self(folder))
    }
}

impl Drop for StoreLock {
    fn drop(&mut self) {
        // Closing is not enough while a child process between fork and exec has the descriptor.
        let _ = self.0.unlock();
    }
}
