//! How records lie in sled. A change here is a new format.
//!
//! A caller's key is stored as it is, and holds a [`Head`]. The store's own keys start with a byte that no text has.

use melra_core::{id::CommitId, store::Version};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

/// Never part of UTF-8, so it sorts after every caller's key.
pub(super) const RESERVED: u8 = 0xFF;

/// sled moves a page above 128 KB into `blobs/`, which it never syncs. A page has some 17 values; with its head, each
/// stays within 4 KB.
pub(super) const CHUNK_BYTES: usize = 4064;

pub(super) const STATE_KEY: &[u8] = &[RESERVED, b's'];
pub(super) const COMMIT_PREFIX: &[u8] = &[RESERVED, b'i'];

/// Holds the chunks of a value after the first.
pub(super) fn chunk_key(key: &str, index: u8) -> Vec<u8> {
    [&[RESERVED, b'c'], key.as_bytes(), &[index]].concat()
}

/// Holds the [`Version`] that a commit was given.
pub(super) fn commit_key(id: CommitId) -> Vec<u8> {
    [COMMIT_PREFIX, id.0.as_bytes()].concat()
}

/// Present while a record refers to that bulk file.
pub(super) fn file_key(name: Uuid) -> Vec<u8> {
    [&[RESERVED, b'f'][..], name.as_bytes()].concat()
}

/// Rewritten by every group of commits.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct State {
    /// First, so that it can be read whatever a later format puts after it.
    pub(super) format: u32,
    pub(super) version: Version,
    /// The key at which the search for old commit ids resumes.
    pub(super) prune_from: Vec<u8>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Head<'a> {
    pub(super) version: Version,
    #[serde(borrow)]
    pub(super) body: Body<'a>,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Body<'a> {
    Chunks {
        #[serde(with = "serde_bytes")]
        first: &'a [u8],
        more: u8,
    },
    File(BulkFile),
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct BulkFile {
    pub(super) name: Uuid,
    pub(super) bytes: usize,
    pub(super) crc: u32,
}
