//! Keeps each value that is too large for sled in a synced file of its own.
//!
//! Before a commit adds or drops a reference to such a file, an empty marker in `unsettled/` names the file. After the
//! commit, or at the next open if the process died, the file is settled: it is kept or removed as the database says.
//! An open therefore has to list only the markers, and never all the files.

use std::{
    collections::HashMap,
    fs,
    io::{self, Write as _},
    path::PathBuf,
};

use melra_core::store::{Commit, StoreError, Write};
use uuid::Uuid;

use super::{
    record::{BulkFile, bulk_file_key},
    space::require_free_space,
    view::View,
};
use crate::{
    error::{IoResultExt, damaged, if_present},
    os,
};

/// The length of the longest value that is kept in sled.
const MAX_INLINE_BYTES: usize = 32 << 10;

/// The bulk files of one commit, by the position of their write in that commit.
pub(super) type BulkFilesByWrite = HashMap<usize, BulkFile>;

pub(super) fn has_large_values(commit: &Commit) -> bool {
    large_values(commit).next().is_some()
}

/// Returns each value of `commit` that needs a bulk file, with the position of its write.
fn large_values(commit: &Commit) -> impl Iterator<Item = (usize, &[u8])> {
    commit.writes.iter().enumerate().filter_map(|(position, write)| match write {
        Write::Put { value, .. } if value.len() > MAX_INLINE_BYTES => Some((position, value.as_slice())),
        _ => None,
    })
}

/// The folder of bulk files and their markers. Every method blocks.
pub(super) struct BulkStore {
    folder: PathBuf,
    markers_folder: PathBuf,
}

impl BulkStore {
    pub(super) fn new(folder: PathBuf) -> Self {
        Self { markers_folder: folder.join("unsettled"), folder }
    }

    /// Settles the files that the last process to have the database open left unsettled.
    pub(super) fn recover(&self, view: &View) -> Result<(), StoreError> {
        os::create_private_folder(&self.markers_folder).at_path(&self.markers_folder)?;
        for marker in fs::read_dir(&self.markers_folder).at_path(&self.markers_folder)?.flatten() {
            if let Some(name) = marker.file_name().to_str().and_then(|name| name.parse().ok()) {
                self.settle(name, view);
            }
        }
        Ok(())
    }

    /// Writes and syncs a file for each large value of `commit`. After an error none of the files is left.
    pub(super) fn write_large_values(&self, commit: &Commit) -> Result<BulkFilesByWrite, StoreError> {
        let total_bytes = large_values(commit).map(|(_, value)| value.len()).sum();
        require_free_space(&self.folder, total_bytes)?;

        let mut files = BulkFilesByWrite::new();
        if let Err(error) = self.write_files(commit, &mut files).at_path(&self.folder) {
            for file in files.values() {
                self.remove(file.name);
            }
            return Err(error);
        }
        Ok(files)
    }

    /// Adds each file to `files` before creating it, so that the caller can clean up after an error.
    fn write_files(&self, commit: &Commit, files: &mut BulkFilesByWrite) -> io::Result<()> {
        for (position, value) in large_values(commit) {
            let name = Uuid::new_v4();
            files.insert(position, BulkFile { name, length: value.len(), crc: crc32fast::hash(value) });
            self.mark_unsettled(name)?;
            let mut file = os::open_private(&self.file_path(name))?;
            file.write_all(value)?;
            file.sync_all()?;
        }
        os::sync_path(&self.folder)
    }

    /// Reads a value, and checks its length and checksum.
    pub(super) fn read(&self, file: BulkFile) -> Result<Vec<u8>, StoreError> {
        let path = self.file_path(file.name);
        match if_present(fs::read(&path)).at_path(&path)? {
            Some(value) if value.len() == file.length && crc32fast::hash(&value) == file.crc => Ok(value),
            Some(_) => Err(damaged(&path, "this file has changed")),
            None => Err(damaged(&path, "this file is missing")),
        }
    }

    /// Creates the marker of a file. Markers are not synced, since losing one can only leave an unused file behind.
    pub(super) fn mark_unsettled(&self, name: Uuid) -> io::Result<()> {
        os::open_private(&self.marker_path(name))?;
        Ok(())
    }

    /// Removes a file's marker, and the file too unless a record refers to it.
    pub(super) fn settle(&self, name: Uuid, view: &View) {
        // If the database cannot be read, the marker stays for the next open.
        let Ok(reference) = view.get(&bulk_file_key(name)) else { return };
        if reference.is_some() {
            let _ = fs::remove_file(self.marker_path(name));
        } else {
            self.remove(name);
        }
    }

    /// Removes a file and, once the file is gone, its marker.
    fn remove(&self, name: Uuid) {
        if if_present(fs::remove_file(self.file_path(name))).is_ok() {
            let _ = fs::remove_file(self.marker_path(name));
        }
    }

    fn file_path(&self, name: Uuid) -> PathBuf {
        self.folder.join(name.to_string())
    }

    fn marker_path(&self, name: Uuid) -> PathBuf {
        self.markers_folder.join(name.to_string())
    }
}
