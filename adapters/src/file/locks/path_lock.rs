//! Keeps one change in this process from slipping between another's last check and its effect.

use std::{
    path::PathBuf,
    sync::{Condvar, Mutex, PoisonError},
};

use crate::file::{disk::checked_path::CheckedPath, paths::normalize::fold_case};

/// The case-folded paths of all the locks that are held.
static LOCKED_PATHS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());
static LOCK_RELEASED: Condvar = Condvar::new();

/// The sole right in this process to change some paths, until it is dropped.
pub(crate) struct PathLock {
    paths: Vec<PathBuf>,
}

impl PathLock {
    /// Blocks until all of `paths` are free, and takes them at once, so that two moves cannot wait for each other.
    pub(crate) fn acquire(paths: &[&CheckedPath]) -> Self {
        let paths: Vec<_> = paths.iter().map(|path| fold_case(&path.absolute())).collect();
        let mut locked = LOCKED_PATHS.lock().unwrap_or_else(PoisonError::into_inner);
        while paths.iter().any(|path| locked.contains(path)) {
            locked = LOCK_RELEASED.wait(locked).unwrap_or_else(PoisonError::into_inner);
        }
        locked.extend_from_slice(&paths);
        Self { paths }
    }
}

impl Drop for PathLock {
    fn drop(&mut self) {
        LOCKED_PATHS.lock().unwrap_or_else(PoisonError::into_inner).retain(|path| !self.paths.contains(path));
        LOCK_RELEASED.notify_all();
    }
}
