//! The `mkdir` action. With `recursive`, it also creates missing parents, and accepts a folder that already exists.

use melra_core::adapter::{Survey, SurveyPurpose};
use rustix::io::Errno;
use serde::Serialize;

use super::{
    context::ActionContext,
    tree_change::{self, ChangeStates},
};
use crate::file::{
    disk::{
        checked_path::CheckedPath,
        folder::{Folder, file_type},
    },
    error::{FileError, Result},
    survey::{
        fingerprint::{ABSENT, fingerprint, inode_identity},
        prediction::{NewContent, PredictedChange},
    },
};

/// The state in a fingerprint of a path at which there is a folder, no matter which.
const ANY_FOLDER: &str = "directory";

#[derive(Serialize)]
pub(super) struct MkdirResult {
    created: bool,
    path: String,
}

pub(super) fn perform(context: &ActionContext<'_>, recursive: bool) -> Result<MkdirResult> {
    let path = context.path();
    let create_in = |parent: &Folder| {
        match parent.create_child(path.name()) {
            Err(FileError::Os(Errno::EXIST)) if recursive && file_type(&parent.stat(path.name())?).is_dir() => {}
            created => created?,
        }
        parent.sync()
    };
    if recursive {
        path.with_parents_created(create_in)?;
    } else {
        create_in(&path.open_parent()?)?;
    }
    Ok(MkdirResult { created: true, path: path.display() })
}

/// Predicts what the mkdir would do, and changes nothing.
pub(super) fn survey(context: &ActionContext<'_>, recursive: bool, purpose: SurveyPurpose) -> Result<Survey> {
    let path = context.path();
    tree_change::survey(
        context,
        purpose,
        read_states(path, recursive)?,
        PredictedChange { path, new: NewContent::EmptyFolder },
    )
}

/// Returns the state of `path` now, and the state that the mkdir would leave or the reason that it must fail.
fn read_states(path: &CheckedPath, recursive: bool) -> Result<ChangeStates> {
    let can_succeed = |state: &str| ChangeStates {
        current: fingerprint(&[(path, state)]),
        intended: Ok(fingerprint(&[(path, ANY_FOLDER)])),
    };
    let must_fail = |state: &str, errno: Errno| ChangeStates {
        current: fingerprint(&[(path, state)]),
        intended: Err(errno.into()),
    };

    if let Some(entry) = path.entry_if_present()? {
        if !entry.kind().is_dir() {
            return Ok(must_fail(&inode_identity(&entry.stat), Errno::EXIST));
        }
        return Ok(if recursive { can_succeed(ANY_FOLDER) } else { must_fail(ANY_FOLDER, Errno::EXIST) });
    }

    let Some(missing) = path.count_missing_parents()? else { return Ok(must_fail(ABSENT, Errno::NOTDIR)) };
    // The count is part of the state, so that a mkdir which made only some of the parents is noticed.
    let state = format!("{ABSENT} with {missing} parents");
    Ok(if recursive || missing == 0 { can_succeed(&state) } else { must_fail(&state, Errno::NOENT) })
}
