//! The `move` action, which renames a file, link or folder atomically.
//!
//! A survey predicts what a change would do, and changes nothing. The claim is the commit that marks a task as running,
//! just before its change is made.

use melra_core::adapter::{DispatchHandle, Permit, Survey, SurveyPurpose};
use rustix::{fs::RenameFlags, io::Errno};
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
        fingerprint::{ABSENT, fingerprint, inode_identity},
        prediction::{NewContent, PredictedChange},
    },
};

#[derive(Serialize)]
pub(super) struct MoveResult {
    moved: bool,
    path: String,
    destination: String,
}

pub(super) fn perform(context: &ActionContext<'_>, overwrite: bool, permit: &Permit) -> Result<MoveResult> {
    let from = context.path();
    let to = context.paths.destination()?;
    // What is about to be overwritten must be what the claim saved for an undo.
    if overwrite
        && let Some(state_at_claim) = permit.state_at_claim()
        && read_states(from, to, overwrite)?.current != *state_at_claim
    {
        return Err(FileError::ChangedSincePlan);
    }

    let _lock = PathLock::acquire(&[from, to]);
    rename_while_locked(from, to, overwrite, context.handle)?;
    Ok(MoveResult { moved: true, path: from.display(), destination: to.display() })
}

pub(super) fn survey(context: &ActionContext<'_>, overwrite: bool, purpose: SurveyPurpose) -> Result<Survey> {
    let from = context.path();
    let to = context.paths.destination()?;
    tree_change::survey(
        context,
        purpose,
        read_states(from, to, overwrite)?,
        PredictedChange { path: to, new: NewContent::MovedFrom(from) },
    )
}

/// Renames durably, creating the destination's parents. The caller must hold the [`PathLock`] of both paths.
fn rename_while_locked(from: &CheckedPath, to: &CheckedPath, overwrite: bool, handle: &DispatchHandle) -> Result<()> {
    let source = from.entry()?;
    check_move(from, &source, to, to.entry_if_present()?.as_ref(), overwrite)?;
    to.with_parents_created(|new_parent| {
        check_not_stopped(handle)?;
        let flags = if overwrite { RenameFlags::empty() } else { RenameFlags::NOREPLACE };
        match rustix::fs::renameat_with(&source.parent, source.name, new_parent, to.name(), flags) {
            Err(Errno::EXIST) if !overwrite => return Err(FileError::DestinationExists),
            renamed => renamed.map_err(FileError::from_folder_change)?,
        }

        // The new name is synced first: a power cut in between may then leave two names, but never none.
        new_parent.sync()?;
        if !from.has_same_parent(to) {
            source.parent.sync()?;
        }
        Ok(())
    })
}

/// Returns the state of both paths now, and the state that the move would leave or the reason that it must fail.
fn read_states(from: &CheckedPath, to: &CheckedPath, overwrite: bool) -> Result<ChangeStates> {
    let source = from.entry_if_present()?;
    let replaced = to.entry_if_present()?;
    let source_state = entry_state(source.as_ref());
    let current = fingerprint(&[(from, &source_state), (to, &entry_state(replaced.as_ref()))]);

    let predict_intended = || {
        check_move(from, &from.entry()?, to, replaced.as_ref(), overwrite)?;
        to.check_parents_can_be_created()?;
        Ok(fingerprint(&[(from, ABSENT), (to, &source_state)]))
    };
    Ok(ChangeStates { current, intended: predict_intended() })
}

fn entry_state(entry: Option<&Entry<'_>>) -> String {
    match entry {
        Some(entry) => inode_identity(&entry.stat),
        None => ABSENT.into(),
    }
}

/// Fails if it can be seen beforehand that `source`, at `from`, cannot take the place of `replaced`, at `to`.
fn check_move(
    from: &CheckedPath,
    source: &Entry<'_>,
    to: &CheckedPath,
    replaced: Option<&Entry<'_>>,
    overwrite: bool,
) -> Result<()> {
    let moves_folder = source.kind().is_dir();
    if let Some(replaced) = replaced {
        if !overwrite {
            let meant_into_folder = replaced.kind().is_dir() && !moves_folder;
            return Err(if meant_into_folder { FileError::DestinationIsFolder } else { FileError::DestinationExists });
        }
        // For two hard links of one file, the system would report success and leave both names in place.
        if replaced.stat.st_dev == source.stat.st_dev && replaced.stat.st_ino == source.stat.st_ino {
            return Err(FileError::SameFile);
        }
    }
    if from.contains(to) {
        let errno = if moves_folder { Errno::INVAL } else { Errno::NOTDIR };
        return Err(errno.into());
    }

    let Some(replaced) = replaced else { return Ok(()) };
    let replaces_folder = replaced.kind().is_dir();
    if moves_folder && !replaces_folder {
        return Err(Errno::NOTDIR.into());
    }
    if replaces_folder && !moves_folder {
        return Err(Errno::ISDIR.into());
    }
    if replaces_folder && replaced.parent.open_child(replaced.name)?.entries()?.next().is_some() {
        return Err(Errno::NOTEMPTY.into());
    }
    Ok(())
}
