//! The part of an undo's record that says which tasks it takes back and what it leaves.

use melra_core::{id::TaskId, task::Task, time::Timestamp};
use serde::{Deserialize, Serialize};

/// What an undo takes back, and what it leaves.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct UndoOutline {
    pub(crate) tasks: Vec<TaskId>,
    /// The interrupted undos that some of those tasks finished, and that are taken back with them.
    pub(crate) finished_by_tasks: Vec<TaskId>,
    /// The earlier undos of those tasks that were cut off, and that this one finishes.
    pub(crate) finishes: Vec<TaskId>,
    /// Whether the undo was narrowed to some paths.
    pub(crate) is_narrowed: bool,
    /// The paths that are left because of a conflict.
    pub(crate) skipped: Vec<String>,
    /// The paths that are left because their content was not kept.
    pub(crate) not_covered: Vec<String>,
    pub(crate) not_undone: Vec<TaskRemark<NotUndoneReason>>,
    /// The commands whose changes may include somebody else's.
    pub(crate) may_include_others: Vec<TaskRemark<OthersIncludedReason>>,
    /// For an undo of everything since an earlier time, the time from which changes that no task owns are known.
    pub(crate) recorded_since: Option<Timestamp>,
    /// For such an undo, the time of the last snapshot before its own time, if some path goes back to that.
    pub(crate) goes_back_to: Option<Timestamp>,
}

/// A selected task of which the person should be told something.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct TaskRemark<Reason> {
    pub(crate) task_id: TaskId,
    pub(crate) summary: String,
    pub(crate) reason: Reason,
}

impl<Reason> TaskRemark<Reason> {
    pub(crate) fn new(task: &Task, reason: Reason) -> Self {
        Self { task_id: task.id, summary: task.summary(), reason }
    }
}

/// Why a task has an effect that the undo does not take back.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum NotUndoneReason {
    OutsideWorkspace,
    UsesNetwork,
    RepositoryOutsideWorkspace,
    BackgroundJob,
    NothingKept,
    StillRunning,
}

impl NotUndoneReason {
    pub(crate) fn describe(self) -> &'static str {
        match self {
            Self::OutsideWorkspace => "its effect is not in the workspace",
            Self::UsesNetwork => "whatever it sent stays sent",
            Self::RepositoryOutsideWorkspace => "the repository is outside the workspace",
            Self::BackgroundJob => "a background job owns no change; use --since with --everything",
            Self::NothingKept => "no snapshot of it is kept",
            Self::StillRunning => "it is still running",
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum OthersIncludedReason {
    Overlapped,
    CutOff,
    Uncertain,
}

impl OthersIncludedReason {
    pub(crate) fn describe(self) -> &'static str {
        match self {
            Self::Overlapped => "a command that is not selected ran at the same time",
            Self::CutOff => "it was cut off, and the workspace was recorded only later",
            Self::Uncertain => "its app never reported its end, so its changes are uncertain and may be yours",
        }
    }
}
