//! Works out what an undo puts at each path, given what is there now. Nothing is changed.

use std::collections::{BTreeMap, BTreeSet};

use melra_core::adapter::DispatchHandle;

use super::{
    change_sets::SelectedChanges,
    disk_states::DiskStates,
    git::GitPlanner,
    revert::{MergeRule, PathRevisions, RevertOutcome},
    structure,
};
use crate::file::{
    error::{Result, check_not_stopped},
    paths::workspace::Workspace,
    snapshot::{
        contents::ContentSource,
        git_layout::GitPath,
        path::SnapshotPath,
        state::{Changes, PathState, StateChange},
    },
};

/// What an undo does, and what it leaves.
#[derive(Default)]
pub(super) struct UndoPlan {
    /// From what is on disk to what is to be there.
    pub(super) changes: Changes,
    /// The paths at which the undo would destroy somebody's later work.
    pub(super) conflicts: BTreeSet<SnapshotPath>,
    /// The paths that cannot be put back, because their content was not kept.
    pub(super) not_covered: BTreeSet<SnapshotPath>,
    /// The git directories that are left whole because of a conflict in them.
    pub(super) left_repositories: BTreeSet<SnapshotPath>,
    /// What each ref that the changes move is to point to. One that is to go has `None`.
    pub(super) ref_targets: BTreeMap<SnapshotPath, Option<Vec<u8>>>,
}

impl UndoPlan {
    /// Plans that `path` goes from `current` to `target`, unless those are the same.
    pub(super) fn put(&mut self, path: SnapshotPath, current: Option<PathState>, target: Option<PathState>) {
        let change = StateChange { before: current, after: target };
        if !change.is_void() {
            self.changes.insert(path, change);
        }
    }
}

/// Whose changes an undo spares.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum SparedChanges {
    /// Everybody's but the selected tasks'.
    Others,
    Nobody,
}

pub(super) struct UndoPlanner<'a, 's> {
    pub(super) disk: DiskStates<'a>,
    pub(super) contents: &'a mut ContentSource<'s>,
    pub(super) sparing: SparedChanges,
    pub(super) plan: UndoPlan,
}

pub(super) fn plan_undo(
    workspace: &Workspace,
    selected: &SelectedChanges,
    sparing: SparedChanges,
    contents: &mut ContentSource<'_>,
    handle: &DispatchHandle,
) -> Result<UndoPlan> {
    let revisions = selected.revisions();
    let plan = UndoPlan { conflicts: selected.conflicts.clone(), ..UndoPlan::default() };
    let mut planner = UndoPlanner { disk: DiskStates::new(workspace, revisions.keys()), contents, sparing, plan };
    let mut git = GitPlanner::new(&revisions);
    for (path, revisions) in &revisions {
        check_not_stopped(handle)?;
        match GitPath::of(path) {
            Some(git_path) => git.plan_path(&mut planner, path, git_path, revisions)?,
            None => planner.plan_or_conflict(path, revisions, selected.merging)?,
        }
    }
    git.finish(&mut planner, &selected.change_sets)?;
    structure::make_possible(&mut planner, selected)?;
    Ok(planner.plan)
}

impl UndoPlanner<'_, '_> {
    pub(super) fn plan_or_conflict(
        &mut self,
        path: &SnapshotPath,
        revisions: &PathRevisions,
        merging: MergeRule,
    ) -> Result<()> {
        if !self.try_plan(path, revisions, merging)? {
            self.plan.conflicts.insert(path.clone());
        }
        Ok(())
    }

    /// Plans to take back the changes of one path. Returns false, and plans nothing, if that is a conflict.
    pub(super) fn try_plan(
        &mut self,
        path: &SnapshotPath,
        revisions: &PathRevisions,
        merging: MergeRule,
    ) -> Result<bool> {
        if revisions.is_void() {
            if revisions.changes().any(StateChange::is_noticeable) {
                self.plan.not_covered.insert(path.clone());
            }
            return Ok(true);
        }

        if revisions.last_state().is_some_and(PathState::hides_its_entries) {
            self.plan.not_covered.insert(path.clone());
        }

        let first = revisions.first_state();
        let expected = revisions.last_state().filter(|last| last.uncovered().is_some());
        let expected = expected.or(first.filter(|first| first.uncovered().is_some())).or(revisions.last_state());
        let current = self.disk.read(self.contents, path, expected)?;
        let reverted = match self.sparing {
            SparedChanges::Others => revisions.revert(current.clone(), merging, self.contents)?,
            SparedChanges::Nobody => RevertOutcome::To(first.cloned()),
        };

        let is_uncovered = |state: Option<&PathState>| state.is_some_and(|state| state.uncovered().is_some());
        match reverted {
            RevertOutcome::To(target) => self.plan.put(path.clone(), current, target),
            // There is nothing that could be put back, so nothing is in its way.
            RevertOutcome::Conflict if is_uncovered(first.or(revisions.last_state())) => {
                self.plan.not_covered.insert(path.clone());
            }
            RevertOutcome::Conflict => return Ok(false),
        }
        Ok(true)
    }
}
