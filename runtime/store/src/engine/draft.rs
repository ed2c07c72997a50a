//! Builds a sled database under a temporary name: the first database of a new home, or a compacted copy.

use std::{
    fs::{self, File},
    io,
    path::Path,
    time::Duration,
};

use melra_core::store::{StoreError, Version};

use super::{
    edits::{Edits, edit_bytes, total_bytes},
    record::{COMMIT_KEY_PREFIX, DatabaseState, STATE_KEY, encode},
    sled_tree::{SledTree, log_path, wait_for_log_unlock},
    space::{RESERVE_BYTES, require_free_space},
};
use crate::{
    error::{IoResultExt, if_present},
    home::FORMAT_VERSION,
    layout::Layout,
    os,
};

/// The cache is small because a draft is written in key order, and hardly read.
const CACHE_BYTES: u64 = 1 << 20;
/// A draft is flushed after this many bytes, because sled uses a part of its log again only after a flush.
const FLUSH_INTERVAL_BYTES: usize = 256 << 10;

/// Creates the empty database of a new home.
///
/// It is built as a draft and then renamed, so a live database that lacks its state record is always a damaged one.
pub(super) fn create_empty_database(layout: &Layout, lock_timeout: Duration) -> Result<(), StoreError> {
    let mut draft = DraftDatabase::create(layout, lock_timeout)?;
    let state = DatabaseState { format: FORMAT_VERSION, version: Version(0), prune_from: COMMIT_KEY_PREFIX.to_vec() };
    draft.apply(&Edits::from([(STATE_KEY.to_vec(), Some(encode(&state)?))]))?;
    draft.close()?;

    let live_folder = layout.sled_folder();
    fs::rename(layout.draft_sled_folder(), &live_folder).at_path(&live_folder)?;
    os::sync_path(&layout.store_folder()).at_path(&live_folder)
}

/// A database in the draft folder. Nothing relies on it until it is closed, so only then is it synced.
pub(super) struct DraftDatabase {
    tree: SledTree,
    /// How long closing waits for sled to release its lock.
    lock_timeout: Duration,
    unflushed_bytes: usize,
}

impl DraftDatabase {
    /// Starts an empty draft, in place of any that was left unfinished.
    pub(super) fn create(layout: &Layout, lock_timeout: Duration) -> Result<Self, StoreError> {
        let folder = layout.draft_sled_folder();
        require_free_space(&layout.store_folder(), 0)?;
        if_present(fs::remove_dir_all(&folder)).at_path(&folder)?;
        os::create_private_folder(&folder).at_path(&folder)?;
        Self::open(&folder, lock_timeout)
    }

    fn open(folder: &Path, lock_timeout: Duration) -> Result<Self, StoreError> {
        Ok(Self { tree: SledTree::open(folder, CACHE_BYTES)?, lock_timeout, unflushed_bytes: 0 })
    }

    /// Writes `edits` if that leaves twice [`RESERVE_BYTES`] free, so that copying never makes a commit fail.
    /// `require_free_space` adds the second reserve.
    pub(super) fn write(&mut self, edits: &Edits) -> Result<(), StoreError> {
        require_free_space(&self.tree.folder, RESERVE_BYTES as usize + total_bytes(edits))?;
        self.apply(edits)
    }

    fn apply(&mut self, edits: &Edits) -> Result<(), StoreError> {
        for edit in edits {
            self.tree.apply_one(edit)?;
            self.unflushed_bytes += edit_bytes(edit);
            if self.unflushed_bytes >= FLUSH_INTERVAL_BYTES {
                self.unflushed_bytes = 0;
                self.tree.flush()?;
            }
        }
        Ok(())
    }

    /// Closes, syncs and opens the draft again.
    pub(super) fn reopen(self) -> Result<Self, StoreError> {
        let folder = self.tree.folder.clone();
        let lock_timeout = self.lock_timeout;
        self.close()?;
        Self::open(&folder, lock_timeout)
    }

    /// Closes the draft and syncs all its files.
    pub(super) fn close(self) -> Result<(), StoreError> {
        let folder = self.tree.folder.clone();
        self.tree.flush()?;
        self.tree.close()?;
        sync_closed_database(&folder, self.lock_timeout).at_path(&folder)
    }
}

fn sync_closed_database(folder: &Path, lock_timeout: Duration) -> io::Result<()> {
    wait_for_log_unlock(&File::open(log_path(folder))?, lock_timeout)?;
    for entry in fs::read_dir(folder)? {
        os::sync_path(&entry?.path())?;
    }
    os::sync_path(folder)
}
