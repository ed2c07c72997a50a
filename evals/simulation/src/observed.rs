//! What the checks remember for themselves, so that they need not take the product's word for it.

use melra_core::{id::TaskId, time::Timestamp};

use crate::run::graph::RandomWorkflow;

/// The facts that the checks have gathered during one schedule.
#[derive(Default)]
pub(crate) struct Observed {
    /// The tasks that a person has agreed to.
    pub approved_tasks: Vec<TaskId>,
    /// The workflow that is being run, if the scenario has one.
    pub graph: Option<&'static RandomWorkflow>,
    /// How many task records and run events have been written.
    pub writes: u64,
    /// When each task's final status was committed.
    pub task_end_times: Vec<(TaskId, Timestamp)>,
    /// Whether a compensation has been claimed.
    pub rolling_back: bool,
}
