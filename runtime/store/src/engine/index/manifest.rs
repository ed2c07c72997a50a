//! The file that lists the index's tables, and says how much of the log they cover. Every function here blocks.

use std::{
    fs,
    path::{Path, PathBuf},
};

use melra_core::store::StoreError;
use serde::{Deserialize, Serialize};

use super::table::{TableSummary, table_path};
use crate::{
    engine::log::LogCheckpoint,
    error::{IoResultExt, if_present, index_damaged, unavailable},
    os,
};

/// The content of the file, which follows its own CRC-32 and is encoded with postcard.
#[derive(Serialize, Deserialize)]
pub(super) struct Manifest {
    pub(super) log_id: u32,
    /// The oldest segment that the log had when it was last opened.
    pub(super) first_segment: u32,
    /// The tables hold the effect of every group from that segment up to this.
    pub(super) covers: LogCheckpoint,
    /// The newest table comes first.
    pub(super) tables: Vec<TableSummary>,
}

pub(super) fn manifest_path(folder: &Path) -> PathBuf {
    folder.join("manifest")
}

impl Manifest {
    pub(super) fn read(folder: &Path) -> Result<Option<Self>, StoreError> {
        let path = manifest_path(folder);
        let Some(bytes) = if_present(fs::read(&path)).at_path(&path)? else { return Ok(None) };
        let manifest = match bytes.split_first_chunk() {
            Some((crc, content)) if *crc == crc32fast::hash(content).to_be_bytes() => {
                postcard::from_bytes(content).ok()
            }
            _ => None,
        };
        manifest.map(Some).ok_or_else(|| index_damaged(&path))
    }

    /// Replaces the manifest, and then deletes every file of the index that it does not list.
    pub(super) fn write(&self, folder: &Path) -> Result<(), StoreError> {
        let content = postcard::to_stdvec(self).map_err(unavailable)?;
        let bytes = [&crc32fast::hash(&content).to_be_bytes()[..], &content].concat();
        let path = manifest_path(folder);
        os::replace_file(&path, &bytes).at_path(&path)?;

        let mut listed: Vec<_> = self.tables.iter().map(|table| table_path(folder, table.number)).collect();
        listed.push(path);
        for entry in fs::read_dir(folder).at_path(folder)?.flatten() {
            if !listed.contains(&entry.path()) {
                // A file that stays is tried again at the next save.
                let _ = fs::remove_file(entry.path());
            }
        }
        Ok(())
    }
}
