//! Loads what one task changed, from whichever kind of undo record it has.

use std::path::Path;

use melra_core::{
    adapter::DispatchHandle,
    operation::Kind,
    policy::Reason,
    store::Version,
    task::{Ending, Phase, Task},
};

use crate::file::{
    error::Result,
    snapshot::{
        command::{CommandRecord, CommandSpan},
        contents::ContentSource,
        context::SnapshotContext,
        outline::NotUndoneReason,
        record::{FileChanges, StoredRecord, UndoRecord},
        state::Changes,
    },
};

pub(crate) enum TaskChanges {
    /// The task was not dispatched, or is of a kind that changes no files.
    None,
    /// It may have changed files, but it has no undo record, or only one that has expired.
    NothingKept,
    StillRunning,
    Files {
        version: Version,
        files: FileChanges,
    },
    Command(CommandSpan),
    /// Its record is of the first release, which can be read only while these paths are as the task left them.
    ChangedSinceRelease {
        targets: Vec<String>,
    },
}

impl TaskChanges {
    /// Any content that is in the record itself goes to `contents`.
    pub(crate) fn load(
        context: &SnapshotContext,
        task: &Task,
        contents: &mut ContentSource<'_>,
        handle: &DispatchHandle,
    ) -> Result<Self> {
        if !was_dispatched(task) || !(task.is_file_change() || task.runs_changing_command()) {
            return Ok(Self::None);
        }
        if task.is_with_app() {
            return Ok(Self::StillRunning);
        }
        let store = &context.store;
        let Some(StoredRecord { claimed_at, version, record }) = UndoRecord::load(store, task.id)? else {
            // A file change that recovery found not to have happened has dropped its record.
            let has_failed = matches!(task.phase, Phase::Ended { ending: Ending::Failed, .. });
            return Ok(if has_failed && task.is_file_change() { Self::None } else { Self::NothingKept });
        };

        Ok(match record {
            UndoRecord::Files(mut files) => {
                files.detach_into(contents);
                Self::Files { version, files }
            }
            UndoRecord::Released(released) => {
                let targets = released.targets();
                match released.convert(context.workspace(), contents, handle)? {
                    Some(files) => Self::Files { version, files },
                    None => Self::ChangedSinceRelease { targets },
                }
            }
            // Its end could not be recorded, and what is there now may be anybody's.
            UndoRecord::NamedPaths(_) => Self::NothingKept,
            UndoRecord::Command(start) => {
                let noticed_at = match task.owner() {
                    Some(owner) if store.is_alive(owner)? => return Ok(Self::StillRunning),
                    Some(_) => None,
                    None => Some(task.updated_at),
                };
                let record = CommandRecord { task, start, claimed_at, version, later_changes: None };
                record.span(context, noticed_at, handle)?.map_or(Self::NothingKept, Self::Command)
            }
        })
    }

    /// The difference that the task made, if that is known.
    pub(crate) fn into_net_changes(self) -> Option<Changes> {
        match self {
            Self::Files { files, .. } => Some(files.changes),
            Self::Command(span) => Some(span.net_changes()),
            Self::None | Self::NothingKept | Self::StillRunning | Self::ChangedSinceRelease { .. } => None,
        }
    }
}

pub(crate) fn was_dispatched(task: &Task) -> bool {
    !matches!(task.phase, Phase::Planned | Phase::Held { .. }) && !task.ended_undispatched()
}

/// Whether a file operation may have made only some of its changes.
pub(crate) fn is_unfinished(task: &Task) -> bool {
    // A task that ended only by recovery has an earlier receipt, and may have done so on an operator's word.
    !matches!(task.phase, Phase::Ended { ending: Ending::Verified | Ending::Partial, .. }) || task.receipt_ids.len() > 1
}

/// Says why an undo of the task's changes to files would not take back all that it did, if it would not.
pub(crate) fn effect_beyond_files(context: &SnapshotContext, task: &Task) -> Option<NotUndoneReason> {
    if !task.is_change() || !was_dispatched(task) {
        None
    } else if task.app_call().is_some() && task.decision.typed_reason() == Reason::ChangeOutsideWorkspace {
        Some(NotUndoneReason::OutsideWorkspace)
    } else if task.kind() == Some(Kind::File) {
        None
    } else if task.runs_job() || task.may_have_run_on() {
        Some(NotUndoneReason::BackgroundJob)
    } else if !task.runs_changing_command() {
        Some(NotUndoneReason::OutsideWorkspace)
    } else if task.command_may_send() {
        Some(NotUndoneReason::UsesNetwork)
    } else if unseen_path(context, task).is_some() {
        Some(NotUndoneReason::RepositoryOutsideWorkspace)
    } else {
        None
    }
}

/// Names the repository of a git command, if that is outside the workspace.
pub(super) fn unseen_path(context: &SnapshotContext, task: &Task) -> Option<&'static str> {
    (runs_git(task) && is_in_outer_repository(context.workspace().root())).then_some(".git")
}

/// Whether the process that ran a command died before it recorded the command's end.
pub(crate) fn was_cut_off(task: &Task) -> bool {
    task.owner().is_some() || matches!(task.phase, Phase::Parked { .. }) || task.receipt_ids.len() > 1
}

pub(crate) fn runs_git(task: &Task) -> bool {
    task.runs_program("git")
}

/// Whether the nearest `.git` is above the workspace, or only points to a repository elsewhere.
fn is_in_outer_repository(workspace: &Path) -> bool {
    let nearest = workspace.ancestors().map(|folder| folder.join(".git")).find(|git| git.exists());
    nearest.is_some_and(|git| !git.starts_with(workspace) || git.is_symlink() || !git.is_dir())
}
