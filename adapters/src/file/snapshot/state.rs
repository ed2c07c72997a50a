//! What can be at a path, and a change from one such state to another.

use std::collections::BTreeMap;

use melra_core::snapshot::content::ContentId;
use rustix::fs::Stat;
use serde::{Deserialize, Serialize};

use super::path::SnapshotPath;
use crate::file::disk::{attributes::OwnerAndMode, folder::file_size};

/// What is at a path. Where nothing is, there is no state.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct PathState {
    pub(crate) content: PathContent,
    /// `None` for something that is yet to be made, whose mode is up to the system.
    pub(crate) attributes: Option<OwnerAndMode>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum PathContent {
    File(FileContent),
    /// A symbolic link, with its target.
    Link(#[serde(with = "serde_bytes")] Box<[u8]>),
    /// What is in a folder has states of its own.
    Folder,
    /// Something whose content is not kept.
    Uncovered(UncoveredEntry),
}

/// The bytes of a regular file, as the ids of its chunks.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct FileContent {
    pub(crate) size: u64,
    pub(crate) chunks: Box<[ContentId]>,
}

/// Enough about a file or a whole folder to notice that it has changed, or has been moved.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct UncoveredEntry {
    pub(crate) reason: UncoveredReason,
    pub(crate) is_folder: bool,
    pub(crate) inode: u64,
    /// Made from sizes and times of modification, which a rename leaves as they are.
    pub(crate) digest: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum UncoveredReason {
    /// A folder that a tool rebuilds.
    Rebuilt,
    Excluded,
    TooLarge,
    /// There was no room or no time to store it.
    NoRoom,
    Unreadable,
    /// A pipe, socket or device.
    Special,
}

impl UncoveredReason {
    pub(crate) fn describe(self) -> &'static str {
        match self {
            Self::Rebuilt => "a folder that a tool rebuilds",
            Self::Excluded => "named in undo.exclude",
            Self::TooLarge => "too large to keep",
            Self::NoRoom => "there was no room to keep it",
            Self::Unreadable => "cannot be read",
            Self::Special => "a pipe, socket or device",
        }
    }
}

impl UncoveredEntry {
    /// Whether the two are one file with one content, or one folder whatever is in it.
    pub(crate) fn is_same_entry(&self, other: &Self) -> bool {
        self.inode == other.inode
            && self.is_folder == other.is_folder
            && (self.is_folder || self.digest == other.digest)
    }
}

impl PathState {
    pub(crate) fn new(content: PathContent, stat: &Stat) -> Self {
        Self { content, attributes: Some(OwnerAndMode::from_stat(stat)) }
    }

    /// Something that gets the mode of any new file or folder.
    pub(crate) fn with_usual_mode(content: PathContent) -> Self {
        Self { content, attributes: None }
    }

    pub(crate) fn file(&self) -> Option<&FileContent> {
        if let PathContent::File(file) = &self.content { Some(file) } else { None }
    }

    pub(crate) fn uncovered(&self) -> Option<&UncoveredEntry> {
        if let PathContent::Uncovered(uncovered) = &self.content { Some(uncovered) } else { None }
    }

    /// Whether this is a folder whose entries have states of their own.
    pub(crate) fn is_folder(&self) -> bool {
        self.content == PathContent::Folder
    }

    /// Whether this is a folder whose mode keeps this process from seeing what has changed in it.
    pub(crate) fn hides_its_entries(&self) -> bool {
        const READ_AND_SEARCH: u32 = 0o500;
        self.is_folder()
            && self.mode().is_some_and(|mode| mode & READ_AND_SEARCH != READ_AND_SEARCH)
            && !rustix::process::geteuid().is_root()
    }

    /// The mode, where it is known and can be restored.
    pub(crate) fn mode(&self) -> Option<u32> {
        match self.content {
            PathContent::File(_) | PathContent::Folder => self.attributes.map(OwnerAndMode::mode),
            PathContent::Link(_) | PathContent::Uncovered(_) => None,
        }
    }

    pub(crate) fn has_same_content(&self, other: &Self) -> bool {
        match (&self.content, &other.content) {
            (PathContent::Uncovered(one), PathContent::Uncovered(other)) => one.is_same_entry(other),
            (one, other) => one == other,
        }
    }

    pub(crate) fn has_same_mode(&self, other: &Self) -> bool {
        self.mode().zip(other.mode()).is_none_or(|(one, other)| one == other)
    }
}

/// Whether a path in one state needs no change to be in the other. Owners do not count, since few users can set them.
pub(crate) fn is_same(one: Option<&PathState>, other: Option<&PathState>) -> bool {
    match (one, other) {
        (Some(one), Some(other)) => one.has_same_content(other) && one.has_same_mode(other),
        (one, other) => one.is_none() && other.is_none(),
    }
}

/// The states of one path before and after something happened to it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct StateChange {
    pub(crate) before: Option<PathState>,
    pub(crate) after: Option<PathState>,
}

/// Changes by path.
pub(crate) type Changes = BTreeMap<SnapshotPath, StateChange>;

impl StateChange {
    pub(crate) fn states(&self) -> impl Iterator<Item = &PathState> {
        self.before.iter().chain(&self.after)
    }

    /// Whether an undo would have nothing to do. That includes a change inside a folder that is not covered.
    pub(crate) fn is_void(&self) -> bool {
        is_same(self.before.as_ref(), self.after.as_ref())
    }

    /// Whether the two states differ in any way that a person should be told of.
    pub(crate) fn is_noticeable(&self) -> bool {
        let digest = |state: &Option<PathState>| Some(state.as_ref()?.uncovered()?.digest);
        !self.is_void() || digest(&self.before) != digest(&self.after)
    }

    pub(crate) fn chunks(&self) -> impl Iterator<Item = ContentId> {
        self.states().flat_map(chunks_of)
    }
}

pub(crate) fn chunks_of(state: &PathState) -> impl Iterator<Item = ContentId> {
    state.file().into_iter().flat_map(|file| file.chunks.iter().copied())
}

/// Adds to `changes` a change that came after all of them.
pub(crate) fn append_change(changes: &mut Changes, path: SnapshotPath, later: StateChange) {
    match changes.get_mut(&path) {
        Some(earlier) => earlier.after = later.after,
        None => {
            changes.insert(path, later);
        }
    }
}

/// What the system says of an entry without reading it. If this is unchanged, so is the entry, unless it changed again
/// within the same tick of the file system's clock.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct FileStamp {
    pub(crate) inode: u64,
    pub(crate) size: u64,
    pub(crate) modified_ns: i64,
    /// When the inode last changed. No program can set this time.
    pub(crate) changed_ns: i64,
}

pub(crate) const NS_PER_MS: i64 = 1_000_000;
const NS_PER_SECOND: i64 = 1_000 * NS_PER_MS;
/// The kernel stamps files from a clock that lags by up to 10 ms.
pub(crate) const FINE_TICK_NS: i64 = 20 * NS_PER_MS;
/// FAT counts in steps of two seconds.
const COARSE_TICK_NS: i64 = 2 * NS_PER_SECOND + FINE_TICK_NS;

impl FileStamp {
    pub(crate) fn of(stat: &Stat) -> Self {
        Self {
            inode: stat.st_ino,
            size: file_size(stat),
            modified_ns: to_nanoseconds(stat.st_mtime, stat.st_mtime_nsec),
            changed_ns: to_nanoseconds(stat.st_ctime, stat.st_ctime_nsec),
        }
    }

    /// Whether any change at or after `time_ns` is sure to give the entry another stamp.
    pub(crate) fn is_settled_by(&self, time_ns: i64) -> bool {
        let tick = if self.changed_ns % NS_PER_SECOND == 0 { COARSE_TICK_NS } else { FINE_TICK_NS };
        self.changed_ns.saturating_add(tick) < time_ns
    }
}

/// This is generic because the fields' types differ between systems.
fn to_nanoseconds(seconds: impl Into<i64>, nanoseconds: impl TryInto<i64>) -> i64 {
    seconds.into().saturating_mul(NS_PER_SECOND).saturating_add(nanoseconds.try_into().unwrap_or(0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stamp_is_trusted_only_once_its_clock_tick_is_over() {
        let changed_at = |changed_ns| FileStamp { changed_ns, ..FileStamp::default() };
        let fine = changed_at(5 * NS_PER_SECOND + 1);
        assert!(!fine.is_settled_by(5 * NS_PER_SECOND + 10 * NS_PER_MS));
        assert!(fine.is_settled_by(5 * NS_PER_SECOND + 30 * NS_PER_MS));

        let coarse = changed_at(4 * NS_PER_SECOND);
        assert!(!coarse.is_settled_by(6 * NS_PER_SECOND));
        assert!(coarse.is_settled_by(7 * NS_PER_SECOND));
    }
}
