//! Sums changes up for a task's result and for a person.

use std::collections::BTreeSet;

use melra_core::snapshot::summary::{ChangeKind, ChangeSummary, ChangedFile};

use super::{
    git_layout::{GitPath, GitRole},
    path::SnapshotPath,
    state::{Changes, PathState, StateChange, UncoveredEntry},
};

impl StateChange {
    pub(crate) fn kind(&self) -> ChangeKind {
        match (&self.before, &self.after) {
            (None, _) => ChangeKind::Added,
            (_, None) => ChangeKind::Deleted,
            _ => ChangeKind::Modified,
        }
    }

    /// Whether the path only ever held a folder.
    pub(crate) fn is_of_folder(&self) -> bool {
        self.states().all(PathState::is_folder)
    }
}

/// `unseen` is a path that may have changed too, though no snapshot can tell.
pub(crate) fn summarise(changes: &Changes, unseen: Option<&str>) -> ChangeSummary {
    let hiding = changes.iter().filter(|(_, change)| change.after.as_ref().is_some_and(PathState::hides_its_entries));
    let paths = uncovered_changes(changes).map(|(path, _)| path).chain(hiding.map(|(path, _)| path));
    let not_covered = paths.map(SnapshotPath::to_string).chain(unseen.map(str::to_owned)).collect();
    ChangeSummary::new(changed_files(changes), not_covered, changes.iter().any(changes_git_state))
}

pub(crate) fn changed_files(changes: &Changes) -> Vec<ChangedFile> {
    named_changes(changes).map(|(path, change)| ChangedFile { path: path.to_string(), change: change.kind() }).collect()
}

/// The changes that a person is told of. They leave out git's own files, a folder that came or went with its content,
/// and what happened to a folder that is not covered.
pub(crate) fn named_changes(changes: &Changes) -> impl Iterator<Item = (&SnapshotPath, &StateChange)> {
    let parents: BTreeSet<_> = changes.keys().map(|path| path.split().0).collect();
    let moved = moved_entries(changes);
    changes.iter().filter(move |(path, change)| {
        let is_implied =
            change.is_of_folder() && change.kind() != ChangeKind::Modified && parents.contains(path.as_bytes());
        let is_uncovered =
            change.states().all(|state| state.uncovered().is_some_and(|entry| !moved.contains(&entry.inode)));
        !change.is_void() && !is_implied && !is_uncovered && !is_git_internal(path, change)
    })
}

/// The changed paths whose old or new content is not kept, each with what is known of it.
pub(crate) fn uncovered_changes(changes: &Changes) -> impl Iterator<Item = (&SnapshotPath, &UncoveredEntry)> {
    let moved = moved_entries(changes);
    changes.iter().filter(|(_, change)| change.is_noticeable()).filter_map(move |(path, change)| {
        // What replaced something that is covered does not keep that from being put back.
        let uncovered = change.before.as_ref().or(change.after.as_ref())?.uncovered()?;
        (!moved.contains(&uncovered.inode)).then_some((path, uncovered))
    })
}

/// The inodes of what is not covered and went from one path to another, so that an undo can move it back.
pub(crate) fn moved_entries(changes: &Changes) -> BTreeSet<u64> {
    let identities = |side: fn(&StateChange) -> &Option<PathState>| -> BTreeSet<_> {
        let entries =
            changes.values().filter(|change| !change.is_void()).filter_map(|change| side(change).as_ref()?.uncovered());
        // The system gives the inode of what was deleted to the next new entry, so the digest must match too.
        entries.map(|entry| (entry.inode, entry.digest)).collect()
    };
    let departed = identities(|change| &change.before);
    let arrived = identities(|change| &change.after);
    departed.intersection(&arrived).map(|(inode, _)| *inode).collect()
}

/// A `.git` that is a file, as in a linked work tree, is an ordinary file.
pub(crate) fn is_git_internal(path: &SnapshotPath, change: &StateChange) -> bool {
    GitPath::of(path).is_some_and(|git| !git.name.is_empty() || change.is_of_folder())
}

/// Whether a change is to more than the files that git rewrites when it only looks.
pub(crate) fn changes_git_state((path, change): (&SnapshotPath, &StateChange)) -> bool {
    use GitRole::{Derived, Index, Lock, Scratch};
    let is_meaningful =
        |git: GitPath<'_>| !git.name.is_empty() && !matches!(git.role(), Derived | Index | Lock | Scratch);
    !change.is_void() && !change.is_of_folder() && GitPath::of(path).is_some_and(is_meaningful)
}
