//! The store keys of snapshots.
//!
//! | Key | Value |
//! |---|---|
//! | `undo/<task>` | The claim's time as a big-endian `i64`, then the task's sealed undo record |
//! | `undo-end/<task>` | Where a command's changes end in the journal |
//! | `content/<id>` | One sealed chunk of a file |
//! | `content-use/<id>` | That chunk's size, and what uses it |
//! | `snapshot/<workspace>` | The head of a workspace's listing, which is its state at the last scan |
//! | `snapshot-page/<listing>/<page>` | Some entries of a listing |
//! | `snapshot-change/<listing>/<number>` | The journal: what one scan found to have changed |
//! | `undo-age/<time>/<item>` | The age index, which names all that can expire. The value is the item's size |
//! | `undo-age/-/<claim time>/<task>` | Empty. Marks a dropped undo record whose size is still in the tally |
//! | `tally/undo-bytes` | The sum of the sizes |

use super::content::ContentId;
use crate::{id::TaskId, location::WorkspaceLocation, task::records::key::short_hash, time::Timestamp};

/// The prefix of the age index, in which the oldest item comes first.
pub const AGE_INDEX: &str = "undo-age/";
/// The prefix of the markers of dropped records. It sorts before every time, so one scan finds all that is due.
pub const DROPPED_MARKERS: &str = "undo-age/-/";
/// The key of the total size of all that is kept for undo.
pub const SIZE_TALLY: &str = "tally/undo-bytes";
/// The prefix of the heads of all workspaces' listings.
pub const HEADS: &str = "snapshot/";

pub fn undo_record(task: TaskId) -> String {
    format!("undo/{task}")
}

pub fn command_end(task: TaskId) -> String {
    format!("undo-end/{task}")
}

pub fn content(id: ContentId) -> String {
    format!("content/{id}")
}

pub fn content_use(id: ContentId) -> String {
    format!("content-use/{id}")
}

/// The name that stands for a workspace in these keys.
pub fn workspace_name(location: &WorkspaceLocation<'_>) -> String {
    short_hash(&location.storage_name())
}

pub fn head(workspace: &str) -> String {
    format!("{HEADS}{workspace}")
}

/// The prefix of a listing's pages. A workspace gets a new listing, with a new id, when its last one has expired.
pub fn pages(listing: u64) -> String {
    format!("snapshot-page/{listing:x}/")
}

/// The prefix of a listing's journal.
pub fn journal(listing: u64) -> String {
    format!("snapshot-change/{listing:x}/")
}

pub fn journal_entry(listing: u64, number: u64) -> String {
    format!("{}{number:010x}", journal(listing))
}

/// The marker that a task leaves when it drops its undo record.
pub fn dropped_marker(claimed_at: Timestamp, task: TaskId) -> String {
    format!("{DROPPED_MARKERS}{}/{task}", claimed_at.sortable())
}

/// The key in the age index that the marker of a dropped record refers to.
pub fn index_key_of_marker(marker_key: &str) -> String {
    marker_key.replacen(DROPPED_MARKERS, AGE_INDEX, 1)
}

/// Something that the age index names.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AgedItem<'a> {
    UndoRecord(TaskId),
    /// Content that is in no listing.
    Content(ContentId),
    JournalEntry {
        listing: u64,
        number: u64,
    },
    /// A workspace's listing, dated by its last scan.
    Listing {
        workspace: &'a str,
        listing: u64,
    },
    /// The pages of a listing that has expired.
    ExpiredPages {
        listing: u64,
    },
}

impl<'a> AgedItem<'a> {
    /// The item's key in the age index, if it was last used at `time`.
    pub fn index_key(self, time: Timestamp) -> String {
        let name = match self {
            Self::UndoRecord(task) => task.to_string(),
            Self::Content(id) => format!("used/{id}"),
            Self::JournalEntry { listing, number } => format!("journal/{listing:x}/{number:x}"),
            Self::Listing { workspace, listing } => format!("workspace/{workspace}/{listing:x}"),
            Self::ExpiredPages { listing } => format!("pages/{listing:x}"),
        };
        format!("{AGE_INDEX}{}/{name}", time.sortable())
    }

    /// Reads what [`Self::index_key`] wrote.
    pub fn parse(index_key: &'a str) -> Option<(Timestamp, Self)> {
        let number = |text| u64::from_str_radix(text, 16).ok();
        let parts: Vec<_> = index_key.strip_prefix(AGE_INDEX)?.split('/').collect();
        let item = match *parts.get(1..)? {
            [task] => Self::UndoRecord(task.parse().ok()?),
            ["used", id] => Self::Content(ContentId::from_hex(id)?),
            ["journal", listing, entry] => Self::JournalEntry { listing: number(listing)?, number: number(entry)? },
            ["workspace", workspace, listing] => Self::Listing { workspace, listing: number(listing)? },
            ["pages", listing] => Self::ExpiredPages { listing: number(listing)? },
            _ => return None,
        };
        Some((Timestamp::from_sortable(parts.first()?)?, item))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_item_is_read_back_from_its_index_key() {
        for item in [
            AgedItem::UndoRecord(TaskId(uuid::Uuid::from_u128(7))),
            AgedItem::Content(ContentId([0xab; 16])),
            AgedItem::JournalEntry { listing: u64::MAX, number: 17 },
            AgedItem::Listing { workspace: "0f", listing: 3 },
            AgedItem::ExpiredPages { listing: 3 },
        ] {
            assert_eq!(AgedItem::parse(&item.index_key(Timestamp(99))), Some((Timestamp(99), item)));
        }
    }
}
