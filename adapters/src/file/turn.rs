//! Keeps one change in this process from slipping between another's last check and its effect.

use std::{
    path::PathBuf,
    sync::{Condvar, Mutex, PoisonError},
};

use super::{place::Place, workspace::folded};

static TAKEN: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());
static RETURNED: Condvar = Condvar::new();

/// The sole right to change some paths, until it is dropped.
pub(super) struct Turn(Vec<PathBuf>);

impl Turn {
    /// Takes all of the places at once, so that two moves cannot wait for each other.
    pub(super) fn wait_for(places: &[&Place]) -> Self {
        let paths: Vec<_> = places.iter().map(|place| folded(&place.absolute())).collect();
        let taken = TAKEN.lock().unwrap_or_else(PoisonError::into_inner);
        let taken = RETURNED.wait_while(taken, |taken| paths.iter().any(|path| taken.contains(path)));
        taken.unwrap_or_else(PoisonError::into_inner).extend_from_slice(&paths);
        Self(paths)
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        TAKEN.lock().unwrap_or_else(PoisonError::into_inner).retain(|path| !self.0.contains(path));
        RETURNED.notify_all();
    }
}
