//! Plans the undo of changes inside `.git`, so that the repository stays sound and loses no object.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    change_sets::{ChangeSet, of_others},
    git_index::{RevertedIndex, revert_index},
    git_refs::plan_refs,
    plan::{SparedChanges, UndoPlanner},
    revert::{MergeRule, PathRevisions},
};
use crate::file::{
    error::Result,
    snapshot::{
        git_layout::{GitPath, GitRole},
        path::SnapshotPath,
        state::{PathContent, PathState, is_same},
    },
};

/// What the selected tasks did to a repository as a whole.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum RepositoryChange {
    Created,
    Deleted,
    Modified,
}

pub(super) struct GitPlanner<'a> {
    revisions: &'a BTreeMap<SnapshotPath, PathRevisions>,
    /// The git directories in which refs may have moved.
    with_ref_changes: BTreeSet<SnapshotPath>,
}

impl<'a> GitPlanner<'a> {
    pub(super) fn new(revisions: &'a BTreeMap<SnapshotPath, PathRevisions>) -> Self {
        Self { revisions, with_ref_changes: BTreeSet::new() }
    }

    fn repository_change(&self, git_dir: &SnapshotPath) -> RepositoryChange {
        let Some(head) = self.revisions.get(&git_dir.join(b"HEAD")) else { return RepositoryChange::Modified };
        match (head.first_state(), head.last_state()) {
            (None, Some(_)) => RepositoryChange::Created,
            (Some(_), None) => RepositoryChange::Deleted,
            _ => RepositoryChange::Modified,
        }
    }

    pub(super) fn plan_path(
        &mut self,
        planner: &mut UndoPlanner<'_, '_>,
        path: &SnapshotPath,
        git: GitPath<'_>,
        revisions: &PathRevisions,
    ) -> Result<()> {
        use RepositoryChange::{Created, Modified};
        let repository = self.repository_change(&git.git_dir());
        let was_made = revisions.first_state().is_none();
        // Where this is used, a later change by git itself is no reason to stop the undo.
        let mut plan_unless_changed = || planner.try_plan(path, revisions, MergeRule::ByLine).map(drop);

        if revisions.is_of_folder() {
            let must_stay = was_made && git.is_in_objects() && repository != Created;
            return if must_stay { Ok(()) } else { plan_unless_changed() };
        }
        match git.role() {
            // The objects of a repository that the tasks made go with it, and the undo's own record keeps them.
            GitRole::Object if repository == Created => plan_unless_changed(),
            GitRole::Object => plan_object(planner, path, revisions),
            GitRole::Derived if repository == Modified => Ok(()),
            GitRole::Lock if !was_made => Ok(()),
            GitRole::Derived | GitRole::Lock | GitRole::Scratch | GitRole::Reflog => plan_unless_changed(),
            GitRole::Ref | GitRole::RemoteRef | GitRole::PackedRefs
                if repository == Modified && planner.sparing == SparedChanges::Others =>
            {
                self.with_ref_changes.insert(git.git_dir());
                Ok(())
            }
            GitRole::Ref | GitRole::RemoteRef | GitRole::PackedRefs | GitRole::Head => {
                planner.plan_or_conflict(path, revisions, MergeRule::Never)
            }
            GitRole::Index if planner.sparing == SparedChanges::Others => plan_index(planner, path, revisions),
            GitRole::Index | GitRole::Other => planner.plan_or_conflict(path, revisions, MergeRule::ByLine),
        }
    }

    /// Plans the refs, and then brings back the objects that they and the index may need.
    pub(super) fn finish(self, planner: &mut UndoPlanner<'_, '_>, change_sets: &[ChangeSet]) -> Result<()> {
        for git_dir in &self.with_ref_changes {
            plan_refs(git_dir, change_sets, &planner.disk, planner.contents, &mut planner.plan)?;
        }

        // Git may have pruned what only the old refs led to. Which objects those are is not known, so all come back.
        let names_objects = |git: &GitPath<'_>| {
            matches!(
                git.role(),
                GitRole::Ref | GitRole::RemoteRef | GitRole::Head | GitRole::Index | GitRole::Reflog | GitRole::Other
            )
        };
        let restored = planner.plan.changes.iter().filter(|(_, change)| !change.is_of_folder());
        let git_dirs: BTreeSet<_> =
            restored.filter_map(|(path, _)| GitPath::of(path)).filter(names_objects).map(GitPath::git_dir).collect();
        for (path, change) in of_others(change_sets).flat_map(|change_set| &change_set.changes) {
            if let Some(git) = GitPath::of(path)
                && git.role() == GitRole::Object
                && git_dirs.contains(&git.git_dir())
                && self.repository_change(&git.git_dir()) != RepositoryChange::Created
            {
                restore_object(planner, path, change.before.as_ref())?;
            }
        }

        // A lock that the tasks did not leave means that somebody's git is at work.
        for lock in git_dirs.iter().map(|git_dir| git_dir.join(b"index.lock")) {
            if !planner.plan.changes.contains_key(&lock) && planner.disk.exists(&lock)? {
                planner.plan.conflicts.insert(lock);
            }
        }
        if planner.sparing == SparedChanges::Others { refuse_half_repositories(planner, change_sets) } else { Ok(()) }
    }
}

/// Plans to bring back an object that the tasks deleted or rewrote, even one that they made, since others may need it.
fn plan_object(planner: &mut UndoPlanner<'_, '_>, path: &SnapshotPath, revisions: &PathRevisions) -> Result<()> {
    let object = revisions.first_state().or(revisions.first_deleted());
    // An object's name fixes its content, so one that has been rewritten is damaged.
    if object.is_some_and(|object| object.file().is_some()) && revisions.last_state().is_some() {
        let current = planner.disk.read(planner.contents, path, revisions.last_state())?;
        planner.plan.put(path.clone(), current, object.cloned());
        return Ok(());
    }
    restore_object(planner, path, object)
}

/// Nothing may be put into a repository that has lost its `HEAD`, or would lose it, because git could not open that.
fn refuse_half_repositories(planner: &mut UndoPlanner<'_, '_>, change_sets: &[ChangeSet]) -> Result<()> {
    let is_head = |path: &&SnapshotPath| GitPath::of(path).is_some_and(|git| git.name == b"HEAD");
    let heads: BTreeSet<_> =
        change_sets.iter().flat_map(|change_set| change_set.changes.keys()).filter(is_head).collect();
    for head in heads {
        let plan = &mut planner.plan;
        let will_exist = match plan.changes.get(head) {
            Some(change) => change.after.is_some(),
            None => planner.disk.exists(head)?,
        };
        if will_exist {
            continue;
        }
        let git_dir = head.parent();
        plan.changes.retain(|path, change| {
            let Some(git) = GitPath::of(path).filter(|git| git.git_dir == git_dir.as_bytes()) else { return true };
            // Objects and empty folders are of no use by themselves, so to leave them out loses nothing.
            if change.after.is_some() && !git.name.is_empty() && !change.is_of_folder() && !git.is_in_objects() {
                plan.conflicts.insert(git_dir.clone());
            }
            change.after.is_none() || (git.name.is_empty() && !change.is_of_folder())
        });
    }
    Ok(())
}

/// Plans to bring back an object that was there, if it is missing.
fn restore_object(planner: &mut UndoPlanner<'_, '_>, path: &SnapshotPath, object: Option<&PathState>) -> Result<()> {
    if let Some(object) = object.filter(|object| !object.is_folder())
        && !planner.disk.exists(path)?
    {
        planner.plan.put(path.clone(), None, Some(object.clone()));
    }
    Ok(())
}

fn plan_index(planner: &mut UndoPlanner<'_, '_>, path: &SnapshotPath, revisions: &PathRevisions) -> Result<()> {
    let current = planner.disk.read(planner.contents, path, revisions.last_state())?;
    let mut target = current.clone();
    for change in revisions.changes().rev() {
        if is_same(target.as_ref(), change.after.as_ref()) {
            target.clone_from(&change.before);
            continue;
        }
        let states = [change.before.as_ref(), change.after.as_ref(), target.as_ref()];
        let mut reverted = RevertedIndex::Unknown;
        if states.iter().flatten().all(|state| state.file().is_some()) {
            let read = |state: Option<&PathState>| {
                state.and_then(PathState::file).map(|file| planner.contents.read(file)).transpose()
            };
            let [before, after, current] = states.map(read);
            reverted = revert_index(before?.as_deref(), after?.as_deref(), current?.as_deref());
        }
        match reverted {
            RevertedIndex::Current => {}
            RevertedIndex::Before => target.clone_from(&change.before),
            RevertedIndex::Merged(bytes) => {
                let content = PathContent::File(planner.contents.add_bytes(&bytes)?);
                target = Some(PathState { content, attributes: target.and_then(|state| state.attributes) });
            }
            RevertedIndex::Unknown => {
                planner.plan.not_covered.insert(path.clone());
                return Ok(());
            }
        }
    }
    planner.plan.put(path.clone(), current, target);
    Ok(())
}
