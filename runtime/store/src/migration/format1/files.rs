//! The files of a format-1 store, and the checks that must come before sled opens them.
//!
//! Opening is destructive: sled overwrites with zeros whatever it cannot place, which after damage can be every record.
//! Damage that can be seen from outside is therefore refused here, while the files are still untouched.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

use melra_core::store::{StoreError, Version};

use crate::{
    error::{IoResultExt, damaged, if_present},
    os::{self, was_lock_granted},
    space::require_free_space,
};

/// sled's log is a row of segments of this size, each of which starts with a header.
const SEGMENT_BYTES: usize = 512 << 10;
const SEGMENT_HEADER_BYTES: usize = 20;

/// The paths of format 1 inside a home's `store` folder.
pub(crate) struct Files {
    pub(crate) sled: PathBuf,
    /// The database that a compaction was replacing.
    retired_sled: PathBuf,
    /// The copy that a compaction was making.
    draft_sled: PathBuf,
    pub(super) journals: [PathBuf; 2],
    pub(super) bulk: PathBuf,
    /// The high-water mark: the last acknowledged commit, the length of sled's log if it was closed, and a checksum.
    pub(super) mark: PathBuf,
    store_folder: PathBuf,
}

impl Files {
    pub(crate) fn new(store_folder: PathBuf) -> Self {
        Self {
            sled: store_folder.join("sled"),
            retired_sled: store_folder.join("sled.old"),
            draft_sled: store_folder.join("sled.new"),
            journals: ["journal.0", "journal.1"].map(|name| store_folder.join(name)),
            bulk: store_folder.join("bulk"),
            mark: store_folder.join("acknowledged"),
            store_folder,
        }
    }

    /// Takes back a compaction that stopped between its two renames, and returns whether a database was ever created.
    pub(crate) fn find_database(&self) -> Result<bool, StoreError> {
        let exists = |path: &Path| path.try_exists().at_path(path);
        if exists(&self.sled)? {
            return Ok(true);
        }
        if exists(&self.retired_sled)? {
            fs::rename(&self.retired_sled, &self.sled).at_path(&self.retired_sled)?;
            os::sync_path(&self.store_folder).at_path(&self.store_folder)?;
            return Ok(true);
        }
        if exists(&self.mark)? {
            return Err(damaged(&self.sled, "this folder is missing"));
        }
        Ok(false)
    }

    /// Checks sled's log and makes it safe to open. Returns the last commit that is known to have been acknowledged.
    pub(super) fn prepare_for_sled(&self, lock_timeout: Duration) -> Result<Version, StoreError> {
        let mark = if_present(fs::read(&self.mark)).at_path(&self.mark)?;
        let (acknowledged, closed_log_length) = mark.as_deref().and_then(decode_mark).unwrap_or_default();

        let log_path = self.sled.join("db");
        let log = if_present(File::options().read(true).write(true).open(&log_path)).at_path(&log_path)?;
        let log = log.ok_or_else(|| damaged(&log_path, "this file is missing"))?;
        wait_for_unlock(&log, lock_timeout).at_path(&log_path)?;
        check_log(&log, &log_path, closed_log_length)?;
        // sled writes when it opens, and can hang if the disk is full.
        require_free_space(&self.store_folder, 0)?;

        // sled may now shorten its log. If the mark still stated the length, the next open would report damage.
        let mark_file = os::open_private(&self.mark).at_path(&self.mark)?;
        os::write_at(&mark_file, encode_mark(acknowledged, 0).as_flattened(), 0).at_path(&self.mark)?;
        mark_file.sync_data().at_path(&self.mark)?;

        remove_unfinished_snapshots(&self.sled).at_path(&self.sled)?;
        // A process that was killed may have written more than it synced, and sled is about to build on all of it.
        log.sync_data().at_path(&log_path)?;
        Ok(Version(acknowledged))
    }

    /// Deletes the data. `sled` goes last, so it exists for as long as anything is left to delete.
    ///
    /// The mark stays. An older process that read the format file just before it changed then refuses the home, where
    /// it would otherwise take the home for a new one and create an empty database.
    pub(crate) fn remove(&self) -> Result<(), StoreError> {
        for journal in &self.journals {
            if_present(fs::remove_file(journal)).at_path(journal)?;
        }
        for folder in [&self.bulk, &self.draft_sled, &self.retired_sled, &self.sled] {
            if_present(fs::remove_dir_all(folder)).at_path(folder)?;
        }
        Ok(())
    }
}

fn encode_mark(acknowledged: u64, closed_log_length: u64) -> [[u8; 8]; 3] {
    let fields = [acknowledged, closed_log_length].map(u64::to_be_bytes);
    let checksum = u64::from(crc32fast::hash(fields.as_flattened()));
    [fields[0], fields[1], checksum.to_be_bytes()]
}

/// Returns `None` for a mark that cannot be understood. A power cut can leave one, since marks were rarely synced.
fn decode_mark(bytes: &[u8]) -> Option<(u64, u64)> {
    let ([acknowledged, length, _checksum], _) = bytes.as_chunks::<8>() else { return None };
    let acknowledged = u64::from_be_bytes(*acknowledged);
    let length = u64::from_be_bytes(*length);
    bytes.starts_with(encode_mark(acknowledged, length).as_flattened()).then_some((acknowledged, length))
}

/// Blocks until sled's own lock on `log` is free. sled's threads keep that lock for a moment after it is closed.
fn wait_for_unlock(log: &File, timeout: Duration) -> io::Result<()> {
    let started = Instant::now();
    while !was_lock_granted(log.try_lock())? {
        if started.elapsed() > timeout {
            return Err(io::Error::other("another program has this file locked"));
        }
        thread::sleep(Duration::from_millis(1));
    }
    log.unlock()
}

/// Fails if the log is shorter than when it was closed, has a corrupt segment header, or has no segment in use.
fn check_log(log: &File, path: &Path, closed_length: u64) -> Result<(), StoreError> {
    let length = log.metadata().at_path(path)?.len();
    if length < closed_length {
        return Err(damaged(path, format!("this file had {closed_length} bytes and now has {length}")));
    }

    let mut has_used_segment = false;
    for offset in (0..length.saturating_sub(SEGMENT_HEADER_BYTES as u64)).step_by(SEGMENT_BYTES) {
        let mut header = [0; SEGMENT_HEADER_BYTES];
        os::read_at(log, &mut header, offset).at_path(path)?;
        // A header starts with the inverted CRC of the rest. A crash leaves it whole or blank.
        let [a, b, c, d, rest @ ..] = header;
        if !u32::from_le_bytes([a, b, c, d]) == crc32fast::hash(&rest) {
            has_used_segment = true;
        } else if header != [0; SEGMENT_HEADER_BYTES] {
            return Err(damaged(path, format!("this file was overwritten at byte {offset}")));
        }
    }
    if !has_used_segment {
        return Err(damaged(path, "this file is empty or blank"));
    }
    Ok(())
}

/// Removes the partial snapshots that a kill during an open leaves. sled would report them as corruption for ever.
fn remove_unfinished_snapshots(folder: &Path) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_name().to_str().is_some_and(|name| name.starts_with("snap.") && name.ends_with(".generating")) {
            fs::remove_file(entry.path())?;
        }
    }
    Ok(())
}
