//! What a scheduler is told, and what it asks for.

use melra_core::time::Timestamp;
use serde::Deserialize;

use crate::{NodeOutcome, RunnerMode};

// How far an advance goes before it returns. This type is part of a tool's schema, where doc comments would show.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Until {
    // The advance runs the nodes that are ready now, and not those that they make ready.
    #[default]
    Wave,
    // The advance runs each node as soon as its own dependencies are done, until no node can go on.
    Blocked,
}

/// What one advance is to do.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct AdvanceScope {
    /// Whether the nodes are first rebuilt from their tasks, because an earlier advance may have been cut short.
    pub rebuilds: bool,
    /// How far to go. With `None`, nothing is started.
    pub until: Option<Until>,
}

/// Something that the scheduler asks the coordinator to do. Actions are carried out in order.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum SchedulerAction {
    /// Put the log on disk before going on. Otherwise saving may wait, as nodes can be rebuilt from their tasks.
    Save,
    /// Take the node at this position as far as it can go. The answer is [`WorkResult::NodeStopped`].
    RunNode(usize, RunnerMode),
    /// End every wait and delay, so that none holds up a rollback.
    WakeSleepers,
    /// Cancel the steps that have not started, except compensations. The answer is [`WorkResult::StepsWithdrawn`].
    WithdrawSteps,
    /// Find out whether, and in what order, the nodes at these positions were applied. The answer is
    /// [`WorkResult::TargetsOrdered`].
    OrderTargets(Vec<usize>),
    /// Save the log and end the advance.
    Finish,
}

/// The result of work that a [`SchedulerAction`] asked for.
#[derive(Debug, Clone, PartialEq)]
pub enum WorkResult {
    /// The node at this position has gone as far as it can.
    NodeStopped(usize, Box<NodeOutcome>),
    StepsWithdrawn,
    /// This holds what [`crate::NodeRunner::application_times`] returned for the targets, in the order asked.
    TargetsOrdered(Option<Vec<Option<Timestamp>>>),
}
