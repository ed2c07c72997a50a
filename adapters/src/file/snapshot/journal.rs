//! The journal of a workspace, which says what each scan found to have changed, and the head that says where it ends.

use melra_core::{
    snapshot::key,
    store::{Scan, Version},
};
use serde::{Deserialize, Serialize};

use super::{
    path::SnapshotPath,
    state::StateChange,
    store::{SnapshotStore, damaged},
};
use crate::file::error::Result;

const ENTRIES_PER_READ: usize = 32;

/// A place between two entries of a journal.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct JournalPosition {
    pub(crate) listing_id: u64,
    /// The number of the next entry.
    pub(crate) number: u64,
}

/// The state of a workspace's listing. Each commit of a scan replaces it, and lands only if it is as it was read.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ListingHead {
    /// The end of the journal.
    pub(crate) position: JournalPosition,
    pub(crate) stage: ListingStage,
    /// When the last scan that got to its end began.
    pub(crate) checked_at_ns: i64,
    /// When the first such scan began. Nothing is known of changes before that.
    pub(crate) first_checked_at_ns: i64,
    /// The time under which the listing is in the age index.
    pub(crate) dated_at_ms: i64,
    /// The sum of [`stored_bytes`](super::walk::stored_bytes) over the listing's entries.
    pub(crate) listed_bytes: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum ListingStage {
    /// No scan has got to its end yet, so an entry that is added is no change.
    Building,
    /// A scan has committed some of what it found.
    Updating,
    Whole,
}

/// What one commit of a scan found to have changed.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct JournalEntry {
    /// The changes came after this time, at which the scan before began.
    pub(crate) previous_scan_at_ms: i64,
    /// When this scan began, which is the same in all of its entries.
    pub(crate) scan_at_ns: i64,
    pub(crate) changes: Vec<JournalChange>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct JournalChange {
    pub(crate) path: SnapshotPath,
    pub(crate) change: StateChange,
    /// The time of the path's last change. For a path that is gone, that of its folder's.
    pub(crate) changed_at_ms: i64,
}

/// An entry as it was read from the store.
pub(crate) struct StoredJournalEntry {
    pub(crate) number: u64,
    pub(crate) version: Version,
    pub(crate) entry: JournalEntry,
}

pub(crate) fn read_head(store: &SnapshotStore) -> Result<Option<(ListingHead, Version)>> {
    store.get_sealed(&key::head(&store.workspace_name))
}

/// How many bytes the listings of other workspaces have, of those that were scanned at or after `since_ms`.
pub(super) fn bytes_listed_elsewhere(store: &SnapshotStore, since_ms: i64) -> Result<u64> {
    let mut total = 0;
    for stored in store.scan(Scan::first(key::HEADS, ENTRIES_PER_READ)) {
        let (key, stored) = stored?;
        let head: ListingHead = store.open(&key, &stored.value)?;
        if key != key::head(&store.workspace_name) && head.dated_at_ms >= since_ms {
            total += head.listed_bytes;
        }
    }
    Ok(total)
}

/// Yields the entries from `start` on, oldest first. Any that have expired are missing.
pub(crate) fn entries_from(
    store: &SnapshotStore,
    start: JournalPosition,
    page_size: usize,
) -> impl Iterator<Item = Result<StoredJournalEntry>> {
    let after = start.number.checked_sub(1).map(|number| key::journal_entry(start.listing_id, number));
    decode_entries(
        store,
        Scan { after, ..Scan::first(key::journal(start.listing_id), page_size.clamp(1, ENTRIES_PER_READ)) },
    )
}

/// Yields all the entries of a journal, newest first.
pub(crate) fn latest_entries(
    store: &SnapshotStore,
    listing_id: u64,
) -> impl Iterator<Item = Result<StoredJournalEntry>> {
    decode_entries(store, Scan::last(key::journal(listing_id), ENTRIES_PER_READ))
}

fn decode_entries(store: &SnapshotStore, scan: Scan) -> impl Iterator<Item = Result<StoredJournalEntry>> {
    store.scan(scan).map(|stored| {
        let (key, stored) = stored?;
        let number = key.rsplit('/').next().and_then(|number| u64::from_str_radix(number, 16).ok());
        let number = number.ok_or_else(|| damaged(&key))?;
        Ok(StoredJournalEntry { number, version: stored.version, entry: store.open(&key, &stored.value)? })
    })
}
