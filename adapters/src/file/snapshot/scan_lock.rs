//! Makes the processes of a home take turns at scanning a workspace, so that they do not all read the same new files.
//!
//! Only speed depends on this. A scan's commit fails if another got in between, with or without the lock.

use std::{
    fs::{File, TryLockError},
    path::Path,
    time::{Duration, Instant},
};

use melra_core::adapter::DispatchHandle;

use super::{journal::read_head, store::SnapshotStore};
use crate::file::error::{Result, check_not_stopped};

const POLL_INTERVAL: Duration = Duration::from_millis(1);
/// A holder that commits nothing for this long may be suspended, and is not waited for.
const MAX_SILENCE: Duration = Duration::from_secs(3);

/// The lock, if it could be had, until this is dropped.
pub(super) struct ScanLock(Option<File>);

impl ScanLock {
    pub(super) fn acquire(home: &Path, store: &SnapshotStore, handle: &DispatchHandle) -> Result<Self> {
        // Workspaces share 256 lock files, so that none ever has to be removed.
        let path = home.join(format!("run/scan-{:.2}.lock", store.workspace_name));
        let Ok(file) = File::options().append(true).create(true).open(path) else { return Ok(Self(None)) };

        let mut last_seen = None;
        let mut silent_since = Instant::now();
        while let Err(TryLockError::WouldBlock) = file.try_lock() {
            check_not_stopped(handle)?;
            std::thread::sleep(POLL_INTERVAL);
            if silent_since.elapsed() > MAX_SILENCE {
                let seen = Some(read_head(store)?);
                if seen == last_seen {
                    return Ok(Self(None));
                }
                last_seen = seen;
                silent_since = Instant::now();
            }
        }
        Ok(Self(Some(file)))
    }
}

impl Drop for ScanLock {
    fn drop(&mut self) {
        if let Some(file) = &self.0 {
            // Closing would not be enough while a child, between fork and exec, has the file too.
            let _ = file.unlock();
        }
    }
}
