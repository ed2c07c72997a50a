//! The trait through which the kernel has the workspace recorded before and after a command.

use std::{path::PathBuf, sync::Arc};

use async_trait::async_trait;

use super::summary::ChangeSummary;
use crate::{
    id::TaskId,
    operation::{Operation, TerminalOp},
    policy::Policy,
};

/// Records the workspace around commands. Its methods may be called concurrently.
#[async_trait]
pub trait CommandRecorder: Send + Sync {
    /// Stores the workspace as it is now, durably, and returns the undo record of a command that starts from there.
    ///
    /// Dropping the future stops the work. What was stored by then is not read again.
    async fn record_before(&self) -> Result<Arc<[u8]>, NotUndoable>;

    /// Stores the workspace as the command of `task` left it, unless that is done already, and says what it changed.
    ///
    /// Returns `None` if the task has no undo record.
    async fn record_after(&self, task: TaskId) -> Option<ChangeSummary>;

    /// As [`Self::record_before`], for an agent app's file tool that changes only the absolute `paths`.
    async fn record_paths_before(&self, _paths: Vec<PathBuf>) -> Result<Arc<[u8]>, NotUndoable> {
        Err(NotUndoable::TurnedOff)
    }

    /// As [`Self::record_after`], for a call whose end its app never reported. What later tasks are known to have
    /// changed is left out.
    async fn record_after_unreported(&self, task: TaskId) -> Option<ChangeSummary> {
        self.record_after(task).await
    }

    /// How far a snapshot has got, while one has been reading files for long enough that a person should be told.
    fn progress(&self) -> Option<SnapshotProgress>;

    /// See [`Adapter::set_policy`](crate::adapter::Adapter::set_policy).
    fn set_policy(&self, _policy: &Arc<Policy>) {}
}

/// How many of the files that a snapshot must read it has read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct SnapshotProgress {
    pub files_read: usize,
    pub files_to_read: usize,
}

impl std::fmt::Display for SnapshotProgress {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "Taking a snapshot of the workspace: {} of {} files", self.files_read, self.files_to_read)
    }
}

/// Why no whole snapshot could be made before a command.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum NotUndoable {
    #[error("snapshots_off: the policy's undo.commands is false, or its undo.maxAgeDays is 0")]
    TurnedOff,
    /// The number is the policy's limit.
    #[error(
        "snapshot_too_large: the workspace holds more than the policy's undo.maxBytes of {0}; raise that, or name \
         large folders in undo.exclude"
    )]
    TooLarge(u64),
    /// The number is the policy's limit.
    #[error(
        "snapshot_too_large: this workspace and the others that are in use hold more than the policy's undo.maxBytes \
         of {0}; raise that"
    )]
    TooLargeBesideOthers(u64),
    /// The number is the limit.
    #[error("snapshot_too_large: the workspace has over {0} files and folders; name large folders in undo.exclude")]
    TooManyEntries(usize),
    /// The number is the limit, in seconds.
    #[error("snapshot_too_slow: the snapshot took over {0} s; the next command goes on from where it stopped")]
    OutOfTime(u64),
    #[error("snapshot_disk_full: the disk of MELRA's home has no room for the snapshot; free some space")]
    DiskFull,
    #[error(
        "snapshot_too_broad: the session began in a folder that holds the user's whole home; start the app in a \
         project's folder"
    )]
    TooBroad,
    /// The text is the error of the file system or the store.
    #[error("snapshot_failed: {0}")]
    Failed(String),
}

/// What a snapshot before an operation is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[doc(hidden)]
pub enum SnapshotUse {
    /// All that changes until the command ends belongs to its task.
    Command,
    /// What a background job changes cannot be told from a person's own work, so it belongs to no task.
    Job,
}

impl SnapshotUse {
    /// Returns `None` for an operation that needs no snapshot of the workspace.
    pub fn of(operation: &Operation, policy: &Policy) -> Option<Self> {
        let Operation::Terminal(terminal) = operation else { return None };
        let snapshot_use = match terminal.without_options() {
            TerminalOp::Run(_) => Self::Command,
            TerminalOp::Start { .. } => Self::Job,
            _ => return None,
        };
        operation.classify(policy).effect.is_change().then_some(snapshot_use)
    }
}
