//! Lets the changes of one path go one after another, in all processes of a home, each from its claim to its outcome.
//!
//! Paths are spread over a fixed number of lanes, each a lock file, so that none ever has to be removed. The system
//! frees the lanes of a process that dies.

use std::{
    collections::BTreeSet,
    fs::{self, File, TryLockError},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use melra_core::adapter::Hold;
use sha2::{Digest, Sha256};
use tokio::sync::{Mutex, MutexGuard};

use super::{
    error::{FileError, Result},
    place::Place,
    workspace::folded,
};

const LANES: usize = 1024;
const PATIENCE: Duration = Duration::from_secs(60);
const RETRY: Duration = Duration::from_millis(2);

/// Within a process, changes queue here in order, and only the first polls the lock file.
static QUEUES: [Mutex<()>; LANES] = [const { Mutex::const_new(()) }; LANES];

#[derive(Debug)]
pub(super) struct Lanes(PathBuf);

struct Lane {
    lock: Option<File>,
    _first_in_queue: MutexGuard<'static, ()>,
}

impl Drop for Lane {
    /// Closing would not be enough while a child, between fork and exec, has the file too.
    fn drop(&mut self) {
        let _ = self.lock.as_ref().map(File::unlock);
    }
}

impl Lanes {
    pub(super) fn in_home(home: &Path) -> Self {
        Self(home.join("run/lanes"))
    }

    pub(super) async fn enter(&self, places: &[&Place]) -> Result<Hold> {
        // In order, so that two moves cannot wait for each other.
        let numbers: BTreeSet<_> = places.iter().map(|place| lane_of(place)).collect();
        let enter_all = async {
            let mut lanes = Vec::new();
            for number in numbers {
                let lane = Lane { _first_in_queue: QUEUES[number].lock().await, lock: self.lock_file(number) };
                while lane.lock.as_ref().is_some_and(|lock| matches!(lock.try_lock(), Err(TryLockError::WouldBlock))) {
                    tokio::time::sleep(RETRY).await;
                }
                lanes.push(lane);
            }
            Hold(Arc::new(lanes))
        };
        tokio::time::timeout(PATIENCE, enter_all).await.map_err(|_| FileError::Busy)
    }

    /// `None` in a home that no other process shares, or that is full. A change that is then overtaken fails, as each
    /// checks its file again just before it lands.
    fn lock_file(&self, number: usize) -> Option<File> {
        let open = || File::options().append(true).create(true).open(self.0.join(format!("{number:03x}"))).ok();
        open().or_else(|| {
            let _ = fs::create_dir(&self.0);
            open()
        })
    }
}

fn lane_of(place: &Place) -> usize {
    let hash = Sha256::digest(folded(&place.absolute()).as_os_str().as_encoded_bytes());
    usize::from(u16::from_be_bytes([hash[0], hash[1]])) % LANES
}
