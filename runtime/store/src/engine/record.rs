//! The layout of keys and values in sled. Any change here is a new format; postcard depends on the order of fields.
//!
//! A caller's key is stored as it is, and holds a [`RecordHead`]. The store's own keys start with a byte that no text
//! has.

use melra_core::{
    id::CommitId,
    store::{StoreError, Version},
};
use serde::{Deserialize, Serialize};
use sled::IVec;
use uuid::Uuid;

use crate::error::unavailable;

/// The first byte of the store's own keys. It is never part of UTF-8, so it sorts after every caller's key.
pub(super) const RESERVED_BYTE: u8 = 0xFF;

/// The size of the pieces into which a value is split.
///
/// sled moves a page above 128 KB into `blobs/`, which it never syncs. A page has some 17 values, and at this size each
/// value stays within 4 KB together with its head.
pub(super) const CHUNK_BYTES: usize = 4064;

/// The key of the [`DatabaseState`].
pub(super) const STATE_KEY: &[u8] = &[RESERVED_BYTE, b's'];
/// The start of every [`commit_key`].
pub(super) const COMMIT_KEY_PREFIX: &[u8] = &[RESERVED_BYTE, b'i'];

/// Returns the key of one chunk of the value of `key`. Index 0 is the second chunk, since the head holds the first.
pub(super) fn chunk_key(key: &str, index: u8) -> Vec<u8> {
    [&[RESERVED_BYTE, b'c'], key.as_bytes(), &[index]].concat()
}

/// Returns the key that holds the [`Version`] which the commit `id` was given.
pub(super) fn commit_key(id: CommitId) -> Vec<u8> {
    [COMMIT_KEY_PREFIX, id.0.as_bytes()].concat()
}

/// Returns the key that exists for as long as a record refers to the bulk file `name`.
pub(super) fn bulk_file_key(name: Uuid) -> Vec<u8> {
    [&[RESERVED_BYTE, b'f'][..], name.as_bytes()].concat()
}

pub(super) fn encode(record: &impl Serialize) -> Result<IVec, StoreError> {
    postcard::to_stdvec(record).map(IVec::from).map_err(unavailable)
}

/// The record that describes the database as a whole. Every group of commits rewrites it.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct DatabaseState {
    /// The format version comes first, so that it can be read whatever a later format puts after it.
    pub(super) format: u32,
    /// The version of the last commit.
    pub(super) version: Version,
    /// The key at which the search for old commit ids resumes.
    pub(super) prune_from: Vec<u8>,
}

/// What is stored under a caller's key.
#[derive(Serialize, Deserialize)]
pub(super) struct RecordHead<'a> {
    /// The version of the commit that last wrote the key.
    pub(super) version: Version,
    #[serde(borrow)]
    pub(super) body: RecordBody<'a>,
}

/// Where the value of a caller's key is kept.
#[derive(Serialize, Deserialize)]
pub(super) enum RecordBody<'a> {
    /// The value is in sled: its first chunk is here, and each further chunk is under a [`chunk_key`].
    Chunks {
        #[serde(with = "serde_bytes")]
        first: &'a [u8],
        extra_chunks: u8,
    },
    File(BulkFile),
}

/// A reference to the file that holds one large value, with the length and checksum that its content must have.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct BulkFile {
    pub(super) name: Uuid,
    pub(super) length: usize,
    pub(super) crc: u32,
}
