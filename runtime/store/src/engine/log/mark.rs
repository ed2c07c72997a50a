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

/// The open file of the mark. It holds a segment's number, an offset and their CRC-32.
pub(crate) struct SyncMark(File);

impl SyncMark {
    /// Returns `None` if the file is missing or fails its checksum.
    pub(super) fn read(path: &Path) -> Result<Option<Position>, StoreError> {
        let bytes = if_present(fs::read(path)).at_path(path)?.unwrap_or_default();
        let ([segment, offset, _crc], _) = bytes.as_chunks() else { return Ok(None) };
        let position = Position { segment: u32::from_be_bytes(*segment), offset: u32::from_be_bytes(*offset) };
        Ok((encode(position) == bytes).then_some(position))
    }

    /// Makes the file appear, whole and synced.
    pub(crate) fn create(path: &Path, synced: Position) -> Result<(), StoreError> {
        os::replace_file(path, &encode(synced)).at_path(path)
    }

    pub(super) fn open(path: &Path) -> Result<Self, StoreError> {
        File::options().write(true).open(path).map(Self).at_path(path)
    }

    /// Overwrites the mark. It is not synced and may fail to be written, since a mark that lags is still true.
    pub(super) fn advance(&self, synced: Position) {
        let _ = os::write_at(&self.0, &encode(synced), 0);
    }
}

fn encode(position: Position) -> Vec<u8> {
    let mut bytes = [position.segment, position.offset].map(u32::to_be_bytes).concat();
    bytes.extend(crc32fast::hash(&bytes).to_be_bytes());
    bytes
}
