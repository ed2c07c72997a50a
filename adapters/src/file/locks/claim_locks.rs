//! Makes the changes of one path run one after another, in all processes of a home, each from its claim to its outcome.
//!
//! The claim is the commit that marks a task as running. The home is the folder that holds MELRA's records.
//!
//! Paths are hashed to a fixed number of slots. Each slot has a lock file, so that no lock file ever has to be removed.
//! The system frees the locks of a process that dies.

use std::{
    collections::BTreeSet,
    fs::{self, File, TryLockError},
    path::Path,
    sync::Arc,
    time::Duration,
};

use melra_core::adapter::Hold;
use sha2::{Digest, Sha256};
use tokio::{
    runtime::Handle,
    sync::{Mutex, MutexGuard},
};

use crate::file::{
    disk::checked_path::CheckedPath,
    error::{FileError, Result},
    paths::normalize::fold_case,
};

const SLOT_COUNT: usize = 1024;
/// A claim that has waited this long for its locks fails as busy.
const LOCK_TIMEOUT: Duration = Duration::from_secs(60);
/// How often a lock file that another process holds is tried again.
const POLL_INTERVAL: Duration = Duration::from_millis(2);

/// Within a process, the changes of each slot queue here in order, and only the first polls the lock file.
static QUEUES: [Mutex<()>; SLOT_COUNT] = [const { Mutex::const_new(()) }; SLOT_COUNT];

/// The slots that one change must lock. They are taken in ascending order, so two moves cannot wait for each other.
pub(crate) struct LockSlots(BTreeSet<usize>);

impl LockSlots {
    pub(crate) fn for_paths(paths: &[&CheckedPath]) -> Self {
        Self(paths.iter().map(|path| slot_of(path)).collect())
    }
}

fn slot_of(path: &CheckedPath) -> usize {
    let hash = Sha256::digest(fold_case(&path.absolute()).as_os_str().as_encoded_bytes());
    usize::from(u16::from_be_bytes([hash[0], hash[1]])) % SLOT_COUNT
}

/// The lock files of one home.
#[derive(Debug, Clone)]
pub(crate) struct ClaimLocks {
    folder: Arc<Path>,
}

impl ClaimLocks {
    pub(crate) fn in_home(home: &Path) -> Self {
        Self { folder: home.join("run/lanes").into() }
    }

    /// Locks all of `slots` if they are all free now, and otherwise none. This blocks on the disk.
    pub(crate) fn try_acquire(&self, slots: &LockSlots) -> Option<Hold> {
        let mut held = Vec::new();
        for &slot in &slots.0 {
            let queue_guard = QUEUES[slot].try_lock().ok()?;
            held.push(self.try_lock_file(slot, queue_guard).ok()?);
        }
        Some(Hold(Arc::new(held)))
    }

    /// Waits until all of `slots` are locked. No thread is kept waiting meanwhile.
    pub(crate) async fn acquire(&self, slots: &LockSlots) -> Result<Hold> {
        let acquire_all = async {
            let mut held = Vec::new();
            for &slot in &slots.0 {
                held.push(self.acquire_slot(slot).await?);
            }
            Ok(Hold(Arc::new(held)))
        };
        tokio::time::timeout(LOCK_TIMEOUT, acquire_all).await.unwrap_or(Err(FileError::Busy))
    }

    async fn acquire_slot(&self, slot: usize) -> Result<HeldSlot> {
        let mut queue_guard = QUEUES[slot].lock().await;
        loop {
            let locks = self.clone();
            let attempt = tokio::task::spawn_blocking(move || locks.try_lock_file(slot, queue_guard));
            match attempt.await.map_err(|_| FileError::WorkerLost)? {
                Ok(held) => return Ok(held),
                Err(returned_guard) => queue_guard = returned_guard,
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    /// Locks a slot's file, for the change that is first in its queue. If another process holds the file, the change
    /// gets its place in the queue back as the error.
    fn try_lock_file(&self, slot: usize, queue_guard: QueueGuard) -> Result<HeldSlot, QueueGuard> {
        let file = self.open_lock_file(slot);
        if let Some(file) = &file
            && let Err(TryLockError::WouldBlock) = file.try_lock()
        {
            return Err(queue_guard);
        }
        Ok(HeldSlot(Some(SlotLock { file, _queue_guard: queue_guard })))
    }

    /// Returns `None` in a home that no other process shares, or whose disk is full.
    ///
    /// The change then goes ahead without a lock file. That is safe, because each change checks its file again just
    /// before it lands, and fails if another got there first.
    fn open_lock_file(&self, slot: usize) -> Option<File> {
        let path = self.folder.join(format!("{slot:03x}"));
        let open = || File::options().append(true).create(true).open(&path).ok();
        if let Some(file) = open() {
            return Some(file);
        }
        // If the folder cannot be made either, the second attempt fails too.
        let _ = fs::create_dir(&self.folder);
        open()
    }
}

/// The first place in a slot's queue.
type QueueGuard = MutexGuard<'static, ()>;

/// A locked slot. Dropping this touches the disk: it unlocks the file, and then lets the queue move on.
struct SlotLock {
    file: Option<File>,
    _queue_guard: QueueGuard,
}

impl Drop for SlotLock {
    fn drop(&mut self) {
        if let Some(file) = &self.file {
            // Closing would not be enough while a child, between fork and exec, has the file too.
            let _ = file.unlock();
        }
    }
}

/// A [`SlotLock`] that may be dropped on the runtime's thread, because it sends the unlocking to the blocking pool.
struct HeldSlot(Option<SlotLock>);

impl Drop for HeldSlot {
    fn drop(&mut self) {
        if let Some(lock) = self.0.take()
            && lock.file.is_some()
            && let Ok(runtime) = Handle::try_current()
        {
            runtime.spawn_blocking(move || drop(lock));
        }
    }
}
