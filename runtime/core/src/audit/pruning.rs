//! The record by which the audit chain accounts for history that was deleted on purpose.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{
    id::{RunId, TaskId},
    time::Timestamp,
};

/// What one commit of a prune removed. A prune is an operator's deletion of old tasks and runs.
///
/// A record that the chain names may be absent only if a `Pruning` lists the record's task or run.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pruning {
    /// The recorded name of the operator who pruned, like `cli:ana`.
    pub operator: String,
    /// Every task and run that was removed had finished before this time.
    pub before: Timestamp,
    pub tasks: Vec<TaskId>,
    pub runs: Vec<RunId>,
}

impl Pruning {
    /// The ids of the removed tasks and runs, as the `subject` of their entries gives them.
    pub(super) fn subjects(&self) -> impl Iterator<Item = Uuid> {
        let tasks = self.tasks.iter().map(|task| task.0);
        let runs = self.runs.iter().map(|run| run.0);
        tasks.chain(runs)
    }
}
