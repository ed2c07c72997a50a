//! Stores each chunk of content once, under its keyed hash, and decides how long it stays.
//!
//! A chunk stays for as long as some workspace's listing has it. After that it is in the age index, dated by its last
//! use, so it expires along with the last undo record that needs it.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{
    key::{self, AgedItem},
    writes::SnapshotWrites,
};
use crate::{
    store::{Entry, Vault},
    time::Timestamp,
};

const ID_BYTES: usize = 16;

/// Identifies a chunk. Nobody without the home's key can test a guess at the chunk, or find two with one id.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ContentId(pub [u8; ID_BYTES]);

impl ContentId {
    /// Returns `None` only if the vault breaks its promise to give hex digits.
    pub fn of(chunk: &[u8], vault: &dyn Vault) -> Option<Self> {
        Self::from_hex(vault.digest("content", chunk).get(..2 * ID_BYTES)?)
    }

    pub(super) fn from_hex(text: &str) -> Option<Self> {
        hex::FromHex::from_hex(text).ok().map(Self)
    }
}

impl fmt::Display for ContentId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:032x}", u128::from_be_bytes(self.0))
    }
}

/// What is stored about a chunk, apart from the chunk itself, which is too large to read just for this.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct ContentUse {
    stored_bytes: i64,
    /// How many entries of listings have the chunk.
    listed: i64,
    last_used: Timestamp,
}

impl ContentUse {
    fn decode(entry: &Entry) -> Option<Self> {
        let (&[stored_bytes, listed, last_used], []) = entry.value.as_chunks::<8>() else { return None };
        Some(Self {
            stored_bytes: i64::from_be_bytes(stored_bytes),
            listed: i64::from_be_bytes(listed),
            last_used: Timestamp(i64::from_be_bytes(last_used)),
        })
    }

    fn write(self, id: ContentId, writes: &mut SnapshotWrites) {
        let fields = [self.stored_bytes, self.listed, self.last_used.0];
        writes.put(key::content_use(id), fields.map(i64::to_be_bytes).concat());
        if self.listed == 0 {
            writes.index(AgedItem::Content(id), self.last_used, self.stored_bytes);
        }
    }
}

/// Stores a chunk that is not stored yet, and that `listed` entries of listings have.
pub fn add(id: ContentId, sealed: Vec<u8>, listed: i64, now: Timestamp, writes: &mut SnapshotWrites) {
    let stored_bytes = sealed.len() as i64;
    writes.expect(key::content_use(id), None);
    writes.put(key::content(id), sealed);
    writes.count_bytes(stored_bytes);
    ContentUse { stored_bytes, listed: listed.max(0), last_used: now }.write(id, writes);
}

/// Updates a stored chunk, given the entry at its [`key::content_use`].
///
/// `listed_change` is by how many the entries of listings that have it change. `used_at` is the time of a new use.
pub fn update(
    id: ContentId,
    entry: &Entry,
    listed_change: i64,
    used_at: Option<Timestamp>,
    writes: &mut SnapshotWrites,
) {
    let Some(before) = ContentUse::decode(entry) else { return };
    writes.expect(key::content_use(id), Some(entry.version));
    if before.listed == 0 {
        writes.delete(AgedItem::Content(id).index_key(before.last_used));
    }
    let listed = before.listed.saturating_add(listed_change).max(0);
    let last_used = used_at.map_or(before.last_used, |time| time.max(before.last_used));
    ContentUse { listed, last_used, ..before }.write(id, writes);
}

/// Joins the parts of a listing's page. The ids of its chunks are not sealed, so that eviction can release them.
pub fn join_page(ids: &[ContentId], sealed_entries: &[u8]) -> Vec<u8> {
    let mut value = Vec::from((ids.len() as u32).to_be_bytes());
    value.extend(ids.iter().flat_map(|id| id.0));
    value.extend_from_slice(sealed_entries);
    value
}

/// Splits what [`join_page`] joined.
pub fn split_page(value: &[u8]) -> Option<(impl Iterator<Item = ContentId>, &[u8])> {
    let (count, rest) = value.split_first_chunk()?;
    let (ids, sealed_entries) = rest.split_at_checked((u32::from_be_bytes(*count) as usize).checked_mul(ID_BYTES)?)?;
    Some((ids.as_chunks().0.iter().copied().map(ContentId), sealed_entries))
}
