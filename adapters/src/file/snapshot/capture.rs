//! Reads the states of single paths, and of the trees below them, for changes that need no scan of the workspace.

use melra_core::adapter::DispatchHandle;
use rustix::{fs::FileType, io::Errno};

use super::{
    contents::ContentSource,
    coverage::uncovered_state,
    listing::Listing,
    path::SnapshotPath,
    scan::MAX_ENTRIES,
    state::{PathContent, PathState, UncoveredReason},
    walk::{FoundEntry, ListingWalk, WalkRules},
};
use crate::file::{
    disk::{
        checked_path::{CheckedPath, Entry},
        folder::file_size,
    },
    error::{FileError, Result, check_not_stopped},
    paths::workspace::Workspace,
};

/// A tree within these limits is cheap to keep whole, even if it is only moved or a tool could rebuild it.
const SMALL_TREE_BYTES: u64 = 64 << 20;
const SMALL_TREE_ENTRIES: usize = 20_000;

/// Reads what is at `path` now, without following a link on the way.
///
/// If the path was `expected` to hold something that is not covered, and still does, that is not read.
pub(crate) fn read_state(
    workspace: &Workspace,
    contents: &mut ContentSource<'_>,
    path: &SnapshotPath,
    expected: Option<&PathState>,
) -> Result<Option<PathState>> {
    let checked = workspace.locate(path)?;
    let entry = match checked.entry() {
        Ok(entry) => entry,
        Err(error) if error.is_gone() => return Ok(None),
        Err(error) => return Err(error),
    };
    let Entry { parent, name, stat } = &entry;
    let uncovered = |reason| Ok(Some(uncovered_state(parent, name, stat, reason)));
    if let Some(expected) = expected.and_then(PathState::uncovered)
        && expected.inode == stat.st_ino
    {
        return uncovered(expected.reason);
    }

    let content = match entry.kind() {
        FileType::Directory => PathContent::Folder,
        FileType::Symlink => PathContent::Link(parent.read_link(name)?),
        FileType::RegularFile => {
            // The limit may have been higher when the expected content was stored.
            let expected_size = expected.and_then(PathState::file).map_or(0, |file| file.size);
            let max_bytes = workspace.coverage().max_bytes_at(path).max(expected_size);
            let file = match parent.open_file(name) {
                Ok(_) if file_size(stat) > max_bytes => return uncovered(UncoveredReason::TooLarge),
                Err(FileError::Os(Errno::ACCESS | Errno::PERM)) => return uncovered(UncoveredReason::Unreadable),
                file => file?,
            };
            match contents.add_file(checked.clone(), file, file_size(stat), max_bytes)? {
                Some(file) => PathContent::File(file),
                None => return uncovered(UncoveredReason::TooLarge),
            }
        }
        _ => return uncovered(UncoveredReason::Special),
    };
    Ok(Some(PathState::new(content, stat)))
}

/// What a file operation does to a tree.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum TreeUse {
    /// Its content is lost unless it is kept.
    Replaced,
    /// It can be moved back without its content being kept.
    Moved,
}

/// All that is at and below one path. No file has been read yet.
#[derive(Default)]
pub(crate) struct TreeOutline {
    /// The top comes first. There are none if nothing is at the path.
    findings: Vec<FoundEntry>,
}

impl TreeOutline {
    pub(crate) fn read(
        workspace: &Workspace,
        path: &CheckedPath,
        tree_use: TreeUse,
        handle: &DispatchHandle,
    ) -> Result<Self> {
        let Some(Entry { parent, name, stat }) = path.entry_if_present()? else { return Ok(Self::default()) };
        let top = path.snapshot_path();
        let coverage = workspace.coverage();
        let as_one_entry = |reason| {
            let state = Some(Box::new(uncovered_state(&parent, name, &stat, reason)));
            Ok(Self { findings: vec![FoundEntry { path: top.clone(), stamp: Default::default(), state }] })
        };
        if coverage.is_within_excluded(&top, false) {
            return as_one_entry(UncoveredReason::Excluded);
        }

        let max_bytes = workspace.undo_retention.max_bytes;
        let small = WalkRules {
            coverage,
            checked_at_ns: 0,
            has_whole_folders: false,
            covers_rebuilt_folders: true,
            max_bytes: SMALL_TREE_BYTES.min(max_bytes),
            max_entries: SMALL_TREE_ENTRIES,
            must_be_whole: true,
        };
        let large = WalkRules { covers_rebuilt_folders: false, max_bytes, max_entries: MAX_ENTRIES, ..small };
        let attempts = if tree_use == TreeUse::Moved { &[small][..] } else { &[small, large] };
        for rules in attempts {
            match ListingWalk::new(&Listing::default(), *rules, handle).compare_entry(path.open_parent()?, &top, stat) {
                Ok(differences) => return Ok(Self { findings: differences.found }),
                Err(FileError::Snapshot(_)) => {}
                Err(error) => return Err(error),
            }
        }
        as_one_entry(UncoveredReason::TooLarge)
    }

    /// Whether the content of all of it can be kept.
    pub(crate) fn is_covered(&self) -> bool {
        self.findings.iter().all(|finding| finding.state.as_ref().is_none_or(|state| state.uncovered().is_none()))
    }

    pub(crate) fn content_bytes(&self) -> u64 {
        self.findings.iter().filter(|finding| finding.state.is_none()).map(|finding| finding.stamp.size).sum()
    }

    /// The state of the top, unless that is a regular file or absent.
    pub(crate) fn top_state(&self) -> Option<&PathState> {
        self.findings.first()?.state.as_deref()
    }

    /// The paths below the top, relative to it and in order.
    pub(crate) fn paths_below(&self) -> Vec<String> {
        let Some((top, below)) = self.findings.split_first() else { return Vec::new() };
        let relative = |finding: &FoundEntry| String::from_utf8_lossy(below_top(&top.path, &finding.path)).into_owned();
        let mut paths: Vec<_> = below.iter().map(relative).collect();
        paths.sort_unstable();
        paths
    }

    /// Reads the files, and returns the state of each path.
    pub(crate) fn into_states(
        self,
        workspace: &Workspace,
        contents: &mut ContentSource<'_>,
        handle: &DispatchHandle,
    ) -> Result<Vec<(SnapshotPath, PathState)>> {
        let mut states = Vec::with_capacity(self.findings.len());
        for FoundEntry { path, state, .. } in self.findings {
            check_not_stopped(handle)?;
            let state = match state {
                Some(state) => Some(*state),
                None => read_state(workspace, contents, &path, None)?,
            };
            states.extend(state.map(|state| (path, state)));
        }
        Ok(states)
    }
}

/// The part of `path` that is below `top`. It is empty for `top` itself.
pub(crate) fn below_top<'a>(top: &SnapshotPath, path: &'a SnapshotPath) -> &'a [u8] {
    path.as_bytes().get(top.as_bytes().len() + 1..).unwrap_or_default()
}
