//! A small file beside the log that says how far the log is synced.
//!
//! By itself, damage at the end of the log looks like a write that a crash interrupted, and a cut looks like nothing.
//! The mark is written only after a sync, so it can lag the log but never lead it. A log that ends before its mark has
//! lost commits.

use std::{
    fs::{self, File},
    path::Path,
};

use melra_core::store::StoreError;

use super::Position;
use crate::{
    error::{IoResultExt, if_present},
    os,
};

/// How far one log is synced. The file holds the segment's number, the offset, the log's id and their CRC-32.
#[derive(Debug, Clone, Copy)]
pub(crate) struct SyncMark {
    pub(crate) synced: Position,
    pub(crate) log_id: u32,
}

impl SyncMark {
    /// Returns `None` if the file is missing or fails its checksum.
    pub(super) fn read(path: &Path) -> Result<Option<Self>, StoreError> {
        let bytes = if_present(fs::read(path)).at_path(path)?.unwrap_or_default();
        let ([segment, offset, log_id, _crc], _) = bytes.as_chunks() else { return Ok(None) };
        let [segment, offset, log_id] = [*segment, *offset, *log_id].map(u32::from_be_bytes);
        let mark = Self { synced: Position { segment, offset }, log_id };
        Ok((mark.encode() == bytes).then_some(mark))
    }

    /// Makes the file appear, whole and synced.
    pub(crate) fn create(self, path: &Path) -> Result<(), StoreError> {
        os::replace_file(path, &self.encode()).at_path(path)
    }

    /// Overwrites the mark in `file`. It is not synced and may fail to be written, since a mark that lags is still true.
    pub(super) fn overwrite(self, file: &File) {
        let _ = os::write_at(file, &self.encode(), 0);
    }

    fn encode(self) -> Vec<u8> {
        let mut bytes = [self.synced.segment, self.synced.offset, self.log_id].map(u32::to_be_bytes).concat();
        bytes.extend(crc32fast::hash(&bytes).to_be_bytes());
        bytes
    }
}
