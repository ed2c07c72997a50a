//! The net change of a selection, without what others changed between its tasks.

use melra_core::{adapter::DispatchHandle, operation::file::UndoSelection};

use super::{
    patch::FileDiff,
    selection::{Selection, changing_tasks},
};
use crate::file::{
    error::{Result, check_not_stopped},
    snapshot::{
        contents::ContentSource,
        context::SnapshotContext,
        state::{Changes, StateChange},
        summary::{named_changes, uncovered_changes},
    },
    undo::{
        change_sets::{LoadPurpose, SelectedChanges},
        revert::{MergeRule, RevertOutcome},
    },
};

/// What a selection changed.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct SelectionDiff {
    /// In the order of their paths.
    pub files: Vec<FileDiff>,
    /// The changed paths whose content is not kept.
    pub not_covered: Vec<String>,
    /// A sentence for each task with an effect that the diff does not show.
    pub not_shown: Vec<String>,
}

/// Without `with_patches`, only the lines are counted.
pub(super) fn diff(
    context: &SnapshotContext,
    selection: &Selection,
    with_patches: bool,
    handle: &DispatchHandle,
) -> Result<SelectionDiff> {
    let tasks = changing_tasks(context, &selection.tasks, handle)?;
    let mut undo_selection = UndoSelection::of_tasks(tasks.iter().map(|task| task.id).collect());
    undo_selection.paths.clone_from(&selection.paths);
    let mut contents = ContentSource::new(&context.store);
    let selected = SelectedChanges::load(context, &undo_selection, &tasks, LoadPurpose::Diff, &mut contents, handle)?;

    let mut changes = Changes::new();
    for (path, revisions) in selected.revisions() {
        let after = revisions.last_state().cloned();
        let before = match revisions.revert(after.clone(), MergeRule::ByLine, &mut contents)? {
            RevertOutcome::To(before) if !revisions.is_void() => before,
            // Somebody changed the same lines between two tasks, so their change is shown too.
            _ => revisions.first_state().cloned(),
        };
        changes.insert(path, StateChange { before, after });
    }

    let mut diff = SelectionDiff::default();
    for (path, change) in named_changes(&changes) {
        check_not_stopped(handle)?;
        let file = FileDiff::new(path, change, &contents)?;
        diff.files.push(if with_patches { file } else { FileDiff { patch: Vec::new(), ..file } });
    }
    diff.not_covered = uncovered_changes(&changes).map(|(path, _)| path.to_string()).collect();
    for left in &selected.outline.not_undone {
        diff.not_shown.push(format!("{}: {}", left.summary, left.reason.describe()));
    }
    for path in &selected.conflicts {
        diff.not_shown
            .push(format!("{path}: an earlier version of MELRA changed it, and it has been changed again since"));
    }
    Ok(diff)
}
