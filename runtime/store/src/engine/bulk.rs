//! Large values, each in a synced file of its own.
//!
//! Before a commit gains or loses a file, an empty marker in `unsettled/` names that file. Afterwards, or at the next
//! open if the process died, the file is kept or removed as the database says. So no open lists more than the markers.

use std::{
    collections::HashMap,
    fs,
    io::{self, Write},
    path::PathBuf,
};

use melra_core::store::{Commit, StoreError};
use uuid::Uuid;

use super::{
    database::require_room,
    record::{BulkFile, file_key},
    view::View,
};
use crate::{
    error::{At, damaged, if_present},
    os,
    request::put_value,
};

const LARGEST_IN_SLED: usize = 32 << 10;

/// The files of one commit, by the position of their write.
pub(super) type Files = HashMap<usize, BulkFile>;

pub(super) fn is_needed(commit: &Commit) -> bool {
    large_values(commit).next().is_some()
}

fn large_values(commit: &Commit) -> impl Iterator<Item = (usize, &[u8])> {
    commit.writes.iter().map(put_value).enumerate().filter(|(_, value)| value.len() > LARGEST_IN_SLED)
}

pub(super) struct Bulk {
    folder: PathBuf,
    markers: PathBuf,
}

impl Bulk {
    pub(super) fn new(folder: PathBuf) -> Self {
        Self { markers: folder.join("unsettled"), folder }
    }

    /// Settles what the last holder left.
    pub(super) fn recover(&self, view: &View) -> Result<(), StoreError> {
        os::create_private_folder(&self.markers).at(&self.markers)?;
        for marker in fs::read_dir(&self.markers).at(&self.markers)?.flatten() {
            if let Some(name) = marker.file_name().to_str().and_then(|name| name.parse().ok()) {
                self.settle(name, view);
            }
        }
        Ok(())
    }

    pub(super) fn write_all(&self, commit: &Commit) -> Result<Files, StoreError> {
        require_room(&self.folder, large_values(commit).map(|(_, value)| value.len()).sum())?;
        let mut files = Files::new();
        let written = large_values(commit).try_for_each(|(position, value)| {
            let name = Uuid::new_v4();
            files.insert(position, BulkFile { name, bytes: value.len(), crc: crc32fast::hash(value) });
            self.mark(name)?;
            let mut file = os::open_private(&self.path(name))?;
            file.write_all(value)?;
            file.sync_all()
        });
        let synced = written.and_then(|()| os::sync_path(&self.folder)).at(&self.folder);
        if synced.is_err() {
            files.values().for_each(|file| self.remove(file.name));
        }
        synced.map(|()| files)
    }

    pub(super) fn read(&self, file: BulkFile) -> Result<Vec<u8>, StoreError> {
        let path = self.path(file.name);
        match if_present(fs::read(&path)).at(&path)? {
            Some(value) if value.len() == file.bytes && crc32fast::hash(&value) == file.crc => Ok(value),
            Some(_) => Err(damaged(&path, "this file has changed")),
            None => Err(damaged(&path, "this file is missing")),
        }
    }

    /// Markers are not synced: losing one can only leave an unused file behind.
    pub(super) fn mark(&self, name: Uuid) -> io::Result<()> {
        os::open_private(&self.marker(name)).map(drop)
    }

    /// If the records cannot be read the marker stays, for the next open.
    pub(super) fn settle(&self, name: Uuid, view: &View) {
        match view.get(&file_key(name)) {
            Ok(Some(_)) => drop(fs::remove_file(self.marker(name))),
            Ok(None) => self.remove(name),
            Err(_) => {}
        }
    }

    fn remove(&self, name: Uuid) {
        if if_present(fs::remove_file(self.path(name))).is_ok() {
            let _ = fs::remove_file(self.marker(name));
        }
    }

    fn path(&self, name: Uuid) -> PathBuf {
        self.folder.join(name.to_string())
    }

    fn marker(&self, name: Uuid) -> PathBuf {
        self.markers.join(name.to_string())
    }
}
