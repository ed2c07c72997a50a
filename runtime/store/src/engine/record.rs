//! What the log holds, and what the index says about it. Both are encoded with postcard, so the order of fields and
//! variants is part of the format.

use melra_core::{id::CommitId, store::Version};
use serde::{Deserialize, Serialize};

use super::log::Position;

/// The first byte of the key of a commit's id. It is never part of UTF-8, so it sorts after every caller's key.
pub(super) const COMMIT_KEY_BYTE: u8 = 0xFE;

/// The index holds a copy of each value up to this size, so that counters and the audit chain's tip need no log read.
const MAX_SMALL_VALUE_BYTES: usize = 64;

/// Returns the key whose version is the one that the commit `id` was given.
pub(super) fn commit_key(id: CommitId) -> Vec<u8> {
    [&[COMMIT_KEY_BYTE][..], id.0.as_bytes()].concat()
}

/// The state in which one commit left one key.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Record {
    #[serde(with = "serde_bytes")]
    pub(crate) key: Vec<u8>,
    pub(crate) version: Version,
    /// `None` if the commit deleted the key.
    #[serde(with = "serde_bytes")]
    pub(crate) value: Option<Vec<u8>>,
}

impl Record {
    pub(super) fn size(&self) -> usize {
        self.key.len() + self.value.as_ref().map_or(0, Vec::len)
    }

    /// Returns what the index says about this record if its frame is at `frame`. A deletion has no entry.
    pub(super) fn index_entry(&self, frame: Position) -> Option<IndexEntry> {
        let value = self.value.as_ref()?;
        let value = match value.len() {
            ..=MAX_SMALL_VALUE_BYTES => IndexedValue::Small(value.clone()),
            length => IndexedValue::InLog { frame, length },
        };
        Some(IndexEntry { version: self.version, value })
    }
}

/// What the index holds for one key.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct IndexEntry {
    pub(super) version: Version,
    pub(super) value: IndexedValue,
}

/// A value itself, or the frame of the log that holds it.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum IndexedValue {
    Small(#[serde(with = "serde_bytes")] Vec<u8>),
    InLog { frame: Position, length: usize },
}

impl IndexedValue {
    pub(super) fn length(&self) -> usize {
        match self {
            Self::Small(value) => value.len(),
            Self::InLog { length, .. } => *length,
        }
    }
}
