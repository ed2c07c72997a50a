//! The `delete` action, which removes a file, a link, or a folder with all that is in it.
//!
//! A survey predicts what a change would do, and changes nothing. The claim is the commit that marks a task as running,
//! just before its change is made.

use melra_core::adapter::{DispatchHandle, Permit, Survey, SurveyPurpose};
use serde::Serialize;

use super::{
    context::ActionContext,
    tree_change::{self, ChangeStates},
};
use crate::file::{
    disk::checked_path::{CheckedPath, Entry},
    error::{FileError, Result, check_not_stopped},
    locks::path_lock::PathLock,
    survey::{
        fingerprint::{ABSENT, fingerprint, inode_identity, tree_state},
        prediction::{NewContent, PredictedChange},
    },
};

#[derive(Serialize)]
pub(super) struct DeleteResult {
    deleted: bool,
    path: String,
}

pub(super) fn perform(context: &ActionContext<'_>, recursive: bool, permit: &Permit) -> Result<DeleteResult> {
    let path = context.path();
    // What is about to be lost must be what the claim saved for an undo.
    if let Some(state_at_claim) = permit.state_at_claim()
        && read_states(path, recursive)?.current != *state_at_claim
    {
        return Err(FileError::ChangedSincePlan);
    }

    let _lock = PathLock::acquire(&[path]);
    let entry = path.entry()?;
    if entry.kind().is_dir() && !recursive {
        return Err(FileError::NeedsRecursive);
    }
    remove_tree(&entry, context.handle)?;
    Ok(DeleteResult { deleted: true, path: path.display() })
}

pub(super) fn survey(context: &ActionContext<'_>, recursive: bool, purpose: SurveyPurpose) -> Result<Survey> {
    let path = context.path();
    tree_change::survey(
        context,
        purpose,
        read_states(path, recursive)?,
        PredictedChange { path, new: NewContent::Absent },
    )
}

/// Durably removes `entry` and all that is below it. A failure after the first removal leaves the outcome unknown.
fn remove_tree(entry: &Entry<'_>, handle: &DispatchHandle) -> Result<()> {
    let mut has_removed_any = false;
    let removed = entry.parent.walk_bottom_up(entry.name, entry.kind(), &mut |folder, name, kind| {
        check_not_stopped(handle)?;
        folder.remove(name, kind)?;
        has_removed_any = true;
        Ok(())
    });
    match removed {
        Ok(()) => entry.parent.sync(),
        Err(error) if has_removed_any => Err(error.after_change_began()),
        Err(error) => Err(error),
    }
}

/// Returns the state of `path` now, and the state that the delete would leave or the reason that it must fail.
fn read_states(path: &CheckedPath, recursive: bool) -> Result<ChangeStates> {
    let absent = fingerprint(&[(path, ABSENT)]);
    let entry = match path.entry() {
        Ok(entry) => entry,
        Err(error) if error.is_not_found() => return Ok(ChangeStates { current: absent, intended: Err(error) }),
        Err(error) => return Err(error),
    };
    let is_folder = entry.kind().is_dir();
    let state = if is_folder && recursive { tree_state(&entry)? } else { inode_identity(&entry.stat) };
    let intended = if is_folder && !recursive { Err(FileError::NeedsRecursive) } else { Ok(absent) };
    Ok(ChangeStates { current: fingerprint(&[(path, &state)]), intended })
}
