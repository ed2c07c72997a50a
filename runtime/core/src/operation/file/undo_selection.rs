//! The undo of several tasks at once, or of a part of one.

use serde::{Deserialize, Serialize};

use crate::{id::TaskId, time::Timestamp};

/// What an undo takes back. No request's schema has these fields, so only the operator's `melra undo` gives them.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct UndoSelection {
    pub task_ids: Vec<TaskId>,
    /// Only changes at, below or above these paths are taken back. Without any, all are.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub paths: Vec<String>,
    /// Whether a conflict leaves its own path alone, rather than stopping the whole undo.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub skip_conflicts: bool,
    /// Takes back every change since this time, whoever made it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub everything_since: Option<Timestamp>,
}

impl UndoSelection {
    /// Selects all that these tasks changed.
    pub fn of_tasks(task_ids: Vec<TaskId>) -> Self {
        Self { task_ids, ..Self::default() }
    }

    /// The task, if just one is selected.
    pub fn only_task(&self) -> Option<TaskId> {
        match (self.task_ids.as_slice(), self.everything_since) {
            (&[task], None) => Some(task),
            _ => None,
        }
    }

    /// The target of the undo's task, unless it takes over that of the only task.
    pub fn describe(&self) -> String {
        match (self.everything_since, self.task_ids.as_slice()) {
            (Some(since), _) => format!("everything since {since}"),
            (None, [task]) => format!("task:{task}"),
            (None, tasks) => format!("{} tasks", tasks.len()),
        }
    }
}
