//! The log, which is the store's only truth: every record, in the order of writing.
//!
//! The log is a row of numbered files, its segments. A segment is a header and then frames, each of which holds some
//! records. A group is the frames of one append. It counts only if it is whole, and it never spans two segments.
//! While a process appends to the last segment, that file ends in zeros, over which the next groups are written.
//!
//! | Part | Bytes, with numbers in big-endian order |
//! |---|---|
//! | Segment header | `MELRALOG`, the log's id (4), the segment's number (4), the length of the segment before (4), CRC-32 (4) |
//! | Frame header | The body's length (4), the offset of the group (4), 1 if the frame ends its group (1), the body's CRC-32 (4), the header's CRC-32 (4) |
//! | Frame body | A compressed [`LogState`] and list of records, encoded with postcard |

mod appender;
mod damage;
mod frame;
#[cfg(feature = "fuzzing")]
pub(crate) mod fuzzing;
mod mark;
mod recovery;
mod segment;

use melra_core::store::Version;
use serde::{Deserialize, Serialize};

pub use self::damage::{Damage, Problem};
pub(super) use self::{appender::Appender, frame::Frame, recovery::ClosedLog};
pub(crate) use self::{
    damage::LogError,
    mark::SyncMark,
    recovery::read_closed_log,
    segment::{Group, LogFolder, Segment},
};

/// A place in the log.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Position {
    pub(crate) segment: u32,
    pub(crate) offset: u32,
}

/// What is true of the whole store after a group.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct LogState {
    /// The version of the last commit.
    pub(super) version: Version,
    /// The oldest segment that is still needed. It tells a segment that was reclaimed from one that was lost.
    pub(super) first_segment: u32,
    /// About how many bytes of values have been deleted or replaced, and still take space in the log.
    pub(super) unused_bytes: u64,
}

/// The position between two groups, with the store's state there.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct LogCheckpoint {
    pub(super) position: Position,
    pub(super) state: LogState,
}

/// The synced part of a log at one moment. It stays as it is, until a reclaim deletes its segments.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct LogExtent {
    pub(crate) log_id: u32,
    /// The end of each segment, oldest first.
    pub(crate) segment_ends: Vec<Position>,
}
