//! The live sled database, with the checks and syncs that make it durable. sled alone does not survive power loss.

use std::{
    fs::{self, File},
    io,
    path::Path,
    time::Duration,
};

use melra_core::store::{StoreError, Version};

use super::{
    draft::create_empty_database,
    edits::{Edits, edit_bytes},
    high_water_mark::HighWaterMark,
    log_check::check_log,
    record::STATE_KEY,
    sled_tree::{SledTree, log_path, wait_for_log_unlock},
    space::{DiskSpace, require_free_space},
};
use crate::{
    error::{IoResultExt, damaged, if_present, removed_while_in_use},
    layout::Layout,
    os::{self, FileId},
};

/// The size of sled's cache. sled counts pages as they are on disk; in memory they take some three times as much.
const CACHE_BYTES: u64 = 8 << 20;

/// The most that sled is given between two syncs. The limit is low because readers wait while sled takes a batch.
const MAX_BATCH_BYTES: usize = 32 << 10;

/// How long closing waits for sled to release its lock, before it gives up recording the length of the log.
const CLOSE_TIMEOUT: Duration = Duration::from_millis(100);

/// The open sled database of a home, with its high-water mark: the file that records the last acknowledged commit.
pub(super) struct Database {
    pub(super) tree: SledTree,
    /// The last acknowledged commit according to the high-water mark, as it was when the database was opened.
    acknowledged_at_open: Version,
    /// A second descriptor of sled's log, since sled gives no way to sync its own.
    log: File,
    log_id: FileId,
    mark_file: File,
}

impl Database {
    /// Opens the database, after creating it in a new home. The caller must hold the home's lock.
    pub(super) fn open(layout: &Layout, lock_timeout: Duration) -> Result<Self, StoreError> {
        let folder = layout.sled_folder();
        let mark_path = layout.high_water_mark_file();
        let stored_mark = HighWaterMark::read(&mark_path).at_path(&mark_path)?;
        if stored_mark.is_none() && !folder.try_exists().at_path(&folder)? {
            create_empty_database(layout, lock_timeout)?;
        }
        let mark = stored_mark.unwrap_or(HighWaterMark::ZERO);

        let log_path = log_path(&folder);
        let log = if_present(File::options().read(true).write(true).open(&log_path)).at_path(&log_path)?;
        let log = log.ok_or_else(|| damaged(&log_path, "this file is missing"))?;
        wait_for_log_unlock(&log, lock_timeout).at_path(&log_path)?;
        check_log(&log, &log_path, mark)?;

        // From here on sled may shorten its log, so the mark must no longer state the log's length.
        let mark_file = os::open_private(&mark_path).at_path(&mark_path)?;
        HighWaterMark::while_open(mark.acknowledged).write(&mark_file).at_path(&mark_path)?;
        mark_file.sync_data().at_path(&mark_path)?;
        if stored_mark.is_none() {
            os::sync_path(&layout.store_folder()).at_path(&mark_path)?;
        }

        remove_unfinished_snapshots(&folder).at_path(&folder)?;
        // A process that was killed may have written more than it synced, and sled is about to build on all of it.
        log.sync_data().at_path(&log_path)?;
        let tree = SledTree::open(&folder, CACHE_BYTES)?;
        let log_id = FileId::of_file(&log).at_path(&log_path)?;
        let database = Self { tree, acknowledged_at_open: mark.acknowledged, log, log_id, mark_file };
        database.sync()?;
        os::sync_path(&folder).at_path(&folder)?;
        Ok(database)
    }

    /// Fails if the database is no longer where the next process to open it would look for it.
    pub(super) fn require_in_place(&self) -> Result<(), StoreError> {
        let path = log_path(&self.tree.folder);
        if !os::path_leads_to(&path, self.log_id).at_path(&path)? {
            return Err(removed_while_in_use(&path));
        }
        Ok(())
    }

    fn sync(&self) -> Result<(), StoreError> {
        // On Linux `flush` only calls `sync_file_range`, which writes neither the file's length nor the disk's cache.
        self.tree.flush()?;
        os::sync_or_drop_cache(&self.log).at_path(&self.tree.folder)
    }

    /// Writes journaled edits into sled and syncs them, a batch at a time.
    ///
    /// A lack of disk space is noticed before a batch is written, and does no harm. After an error, sled must be
    /// reopened.
    pub(super) fn absorb(&self, edits: &Edits) -> Result<DiskSpace, StoreError> {
        // The state record goes last. Until it is in sled, the next open replays all these edits, which is harmless to
        // those that had already arrived.
        let other_edits = edits.iter().filter(|(key, _)| *key != STATE_KEY);
        let mut remaining = other_edits.chain(edits.get_key_value(STATE_KEY)).peekable();

        let mut batch = Vec::new();
        let mut batch_bytes = 0;
        while let Some(edit) = remaining.next() {
            batch_bytes += edit_bytes(edit);
            batch.push(edit);
            if batch_bytes >= MAX_BATCH_BYTES || remaining.peek().is_none() {
                if let Err(error) = self.require_free_space(batch_bytes) {
                    return Ok(DiskSpace::Lacking(error));
                }
                self.tree.apply_batch(batch.drain(..))?;
                self.sync()?;
                batch_bytes = 0;
            }
        }
        Ok(DiskSpace::Enough)
    }

    /// Refuses a store whose `last_commit` is earlier than one that it once acknowledged.
    pub(super) fn require_no_lost_commits(&self, last_commit: Version, mark_path: &Path) -> Result<(), StoreError> {
        if last_commit >= self.acknowledged_at_open {
            return Ok(());
        }
        let folder = self.tree.folder.display();
        let mark_path = mark_path.display();
        Err(StoreError::Damaged {
            detail: format!(
                "{folder} ends at commit {} but {} were acknowledged; restore the store from a backup, or accept the \
                 loss by deleting {mark_path}",
                last_commit.0, self.acknowledged_at_open.0,
            ),
        })
    }

    /// Records that `version` is on disk. The mark is not synced and may fail to be written, since a mark that lags is
    /// still true.
    pub(super) fn advance_high_water_mark(&self, version: Version) {
        let _ = HighWaterMark::while_open(version).write(&self.mark_file);
    }

    pub(super) fn require_free_space(&self, bytes: usize) -> Result<(), StoreError> {
        require_free_space(&self.tree.folder, bytes)
    }

    /// Closes sled. Every other clone of the tree must have been dropped.
    ///
    /// `last_commit` is given if sled has absorbed every commit. The mark then records a clean close.
    pub(super) fn close(self, last_commit: Option<Version>) {
        let Self { tree, log, mark_file, .. } = self;
        if tree.close().is_ok()
            && let Some(acknowledged) = last_commit
            && wait_for_log_unlock(&log, CLOSE_TIMEOUT).is_ok()
            && let Ok(metadata) = log.metadata()
        {
            let _ = HighWaterMark { acknowledged, closed_log_length: metadata.len() }.write(&mark_file);
        }
    }
}

/// Removes the partial snapshots that a kill during an open leaves. sled would take one for its newest snapshot, and
/// report corruption for ever.
fn remove_unfinished_snapshots(folder: &Path) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_name().to_str().is_some_and(|name| name.starts_with("snap.") && name.ends_with(".generating")) {
            fs::remove_file(entry.path())?;
        }
    }
    Ok(())
}
