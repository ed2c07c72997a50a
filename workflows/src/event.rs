//! The events of a run, and the fold that turns them into the run's state.

use std::collections::BTreeSet;

use melra_core::{id::RunId, task::approval::Channel, time::Timestamp};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{NodeState, NodeStatus, Run, RunStatus, WorkflowError};

/// The version of the format of runs and events.
pub(crate) const SCHEMA_VERSION: &str = "1.0.0";

/// One entry in a run's log.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Event {
    pub schema_version: String,
    pub id: Uuid,
    /// The run that the event belongs to.
    pub aggregate_id: RunId,
    /// The event's number in its run's log. Numbers start at 1 and have no gaps.
    pub sequence: u64,
    pub trace_id: Uuid,
    /// What happened.
    #[serde(flatten)]
    pub fact: EventKind,
    pub occurred_at: Timestamp,
}

/// What an event says happened. On the wire this is the event's `type` and `data`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", content = "data", rename_all_fields = "camelCase")]
pub enum EventKind {
    /// The run was created. This is its first event, and holds the state that a replay starts from.
    #[serde(rename = "workflow.created")]
    Created(Box<RunSnapshot>),
    /// A node whose status was `from` has the new `state`.
    #[serde(rename = "workflow.node_changed")]
    NodeChanged {
        node_id: String,
        from: NodeStatus,
        state: NodeState,
        /// Who answered the node, if an answer is what changed it.
        #[serde(flatten)]
        answer: Option<AnswerProvenance>,
    },
    /// Planning or an advance changed the run's status.
    #[serde(rename = "workflow.status_changed")]
    StatusChanged(StatusChange),
    /// Nodes were rebuilt from their tasks, and the run needs no recovery.
    #[serde(rename = "workflow.recovered")]
    Recovered(StatusChange),
    /// Nodes were rebuilt from their tasks, and an outcome is unknown or a rollback is incomplete.
    #[serde(rename = "workflow.recovery_required")]
    RecoveryRequired(StatusChange),
    /// A snapshot of the run was stored with this event, whose number is `sequence`.
    #[serde(rename = "workflow.checkpoint_saved")]
    CheckpointSaved { sequence: u64 },
    #[serde(rename = "workflow.paused")]
    Paused(CommandedChange),
    #[serde(rename = "workflow.suspended")]
    Suspended(CommandedChange),
    #[serde(rename = "workflow.resumed")]
    Resumed(CommandedChange),
    #[serde(rename = "workflow.cancelled")]
    Cancelled(StatusChange),
    /// The node has failed, and the run goes on because of its `continueOnError`.
    #[serde(rename = "workflow.failure_tolerated")]
    FailureTolerated { node_id: String },
    /// The nodes that had not succeeded have been set back to pending, for another try.
    #[serde(rename = "workflow.retried")]
    Retried(CommandedChange),
}

/// All the state that a replay can start from: that of a new run, or that at a checkpoint.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RunSnapshot {
    pub run: Run,
    /// The authenticated client that planned the run.
    pub client: Option<String>,
    /// The positions of the compensation nodes, so that a status can be derived without the encrypted definition.
    pub compensations: Vec<usize>,
}

/// A [`RunSnapshot`] with the rest of what the events say. Other programs build that type, so it cannot gain fields.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct RunState {
    #[serde(flatten)]
    pub snapshot: RunSnapshot,
    /// The positions of the failed nodes that the run goes on after.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub tolerated: BTreeSet<usize>,
    /// How many times the run has been retried.
    #[serde(default)]
    pub round: u32,
}

impl From<RunSnapshot> for RunState {
    fn from(snapshot: RunSnapshot) -> Self {
        Self { snapshot, tolerated: BTreeSet::new(), round: 0 }
    }
}

impl RunState {
    pub(crate) fn apply(&mut self, event: &Event) -> Result<(), WorkflowError> {
        self.snapshot.run.apply(event)?;
        match &event.fact {
            EventKind::FailureTolerated { node_id } => {
                self.tolerated.extend(self.snapshot.run.nodes.get_index_of(node_id));
            }
            EventKind::Retried(_) => {
                self.tolerated.clear();
                self.round += 1;
            }
            _ => {}
        }
        Ok(())
    }
}

/// A change of a run's status.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct StatusChange {
    pub from: RunStatus,
    pub to: RunStatus,
    /// The run's error from this event on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

/// A change of a run's status that somebody asked for, and who that was.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct CommandedChange {
    /// The change of status.
    #[serde(flatten)]
    pub moved: StatusChange,
    /// The name of whoever gave the command.
    pub actor: String,
    /// The way by which the command arrived, which says how far it is trusted.
    pub channel: Channel,
    /// Whether an operator gave the command, rather than an agent or a client.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub operator: bool,
}

/// Who answered a node, through which channel, and when.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AnswerProvenance {
    pub answered_by: String,
    pub channel: Channel,
    pub answered_at: Timestamp,
}

impl Run {
    /// Applies the next event. An event that does not follow from this state means that the log is damaged.
    pub fn apply(&mut self, event: &Event) -> Result<(), WorkflowError> {
        check_history(event.aggregate_id == self.id && event.sequence == self.state_version + 1)?;
        match &event.fact {
            EventKind::Created(_) => check_history(event.sequence == 1)?,
            EventKind::CheckpointSaved { sequence } => check_history(*sequence == event.sequence)?,
            EventKind::NodeChanged { node_id, from, state, .. } => {
                let node = self.nodes.get_mut(node_id).ok_or(WorkflowError::HistoryInvalid)?;
                check_history(node.status == *from)?;
                *node = state.clone();
            }
            EventKind::FailureTolerated { node_id } => {
                check_history(self.nodes.get(node_id).is_some_and(|node| node.status.is_failure()))?;
            }
            EventKind::StatusChanged(change)
            | EventKind::Retried(CommandedChange { moved: change, .. })
            | EventKind::Recovered(change)
            | EventKind::RecoveryRequired(change)
            | EventKind::Cancelled(change)
            | EventKind::Paused(CommandedChange { moved: change, .. })
            | EventKind::Suspended(CommandedChange { moved: change, .. })
            | EventKind::Resumed(CommandedChange { moved: change, .. }) => {
                check_history(self.status == change.from)?;
                self.status = change.to;
                self.error = change.error.clone();
            }
        }
        self.state_version = event.sequence;
        self.updated_at = event.occurred_at;
        Ok(())
    }
}

fn check_history(is_consistent: bool) -> Result<(), WorkflowError> {
    if is_consistent { Ok(()) } else { Err(WorkflowError::HistoryInvalid) }
}
