//! Picks what must go for snapshots to stay within the policy's limits of age and size. The oldest goes first.

use super::{
    key::{self, AgedItem},
    writes::SnapshotWrites,
};
use crate::{policy::UndoRetention, store::Entry, time::Timestamp};

const DAY_MS: i64 = 24 * 60 * 60 * 1000;

/// Whatever was last used at or before this time has expired.
pub fn expiry_cutoff(limits: UndoRetention, now: Timestamp) -> Timestamp {
    let max_age_ms = i64::try_from(limits.max_age_days).unwrap_or(i64::MAX).saturating_mul(DAY_MS);
    Timestamp(now.0.saturating_sub(max_age_ms))
}

/// The limits that one round of eviction works towards.
#[derive(Debug, Clone, Copy)]
pub struct Eviction {
    cutoff: Timestamp,
    /// By how many bytes the snapshots exceed the size limit. It is zero or less if they fit.
    excess_bytes: i64,
}

impl Eviction {
    /// `tally` is the entry at [`key::SIZE_TALLY`].
    pub fn within(limits: UndoRetention, tally: Option<Entry>, now: Timestamp) -> Self {
        let total_bytes = tally.and_then(|tally| tally.count()).unwrap_or(0);
        Self { cutoff: expiry_cutoff(limits, now), excess_bytes: total_bytes.saturating_sub_unsigned(limits.max_bytes) }
    }

    /// Evicts all that was last used at or before `cutoff`, whatever its size.
    pub fn up_to(cutoff: Timestamp) -> Self {
        Self { cutoff, excess_bytes: 0 }
    }

    /// Whether the oldest item, which has this key in the age index, must go. One whose key cannot be read must.
    pub fn is_due(&self, index_key: &str) -> bool {
        self.excess_bytes > 0 || AgedItem::parse(index_key).is_none_or(|(time, _)| time <= self.cutoff)
    }

    /// Takes the first entries of the age index, and removes items from the oldest on until the limits hold.
    pub fn select(mut self, oldest_first: Vec<(String, Entry)>) -> SnapshotWrites {
        let mut writes = SnapshotWrites::default();
        for (index_key, entry) in oldest_first {
            if index_key.starts_with(key::DROPPED_MARKERS) || !self.is_due(&index_key) {
                break;
            }
            let item = AgedItem::parse(&index_key).map(|(_, item)| item);
            match item {
                Some(AgedItem::UndoRecord(task)) => {
                    writes.delete(key::undo_record(task));
                    writes.delete(key::command_end(task));
                }
                Some(AgedItem::Content(id)) => {
                    writes.delete(key::content(id));
                    writes.delete(key::content_use(id));
                }
                Some(AgedItem::JournalEntry { listing, number }) => writes.delete(key::journal_entry(listing, number)),
                // A listing has too many pages for one commit. Without its head nothing uses them, so they can wait.
                Some(AgedItem::Listing { workspace, listing }) => {
                    writes.delete(key::head(workspace));
                    writes.index(AgedItem::ExpiredPages { listing }, Timestamp(0), 0);
                }
                Some(AgedItem::ExpiredPages { .. }) => break,
                None => {}
            }

            // How much a listing frees is known only once its pages are gone.
            let is_listing = matches!(item, Some(AgedItem::Listing { .. }));
            self.excess_bytes = self.excess_bytes.saturating_sub(entry.count().unwrap_or(0));
            writes.remove_from_index(index_key, &entry);
            if is_listing {
                break;
            }
        }
        writes
    }
}
