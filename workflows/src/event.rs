//! The events of a run, and the fold that turns them into it.

use melra_core::{id::RunId, task::approval::Channel, time::Timestamp};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{NodeState, NodeStatus, Run, RunStatus, WorkflowError};

pub(crate) const SCHEMA_VERSION: &str = "1.0.0";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Event {
    pub schema_version: String,
    pub id: Uuid,
    pub aggregate_id: RunId,
    /// From 1, with no gaps.
    pub sequence: u64,
    pub trace_id: Uuid,
    #[serde(flatten)]
    pub fact: Fact,
    pub occurred_at: Timestamp,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", content = "data", rename_all_fields = "camelCase")]
pub enum Fact {
    #[serde(rename = "workflow.created")]
    Created(Box<Origin>),
    #[serde(rename = "workflow.node_changed")]
    NodeChanged {
        node_id: String,
        from: NodeStatus,
        state: NodeState,
        #[serde(flatten)]
        answer: Option<Answered>,
    },
    #[serde(rename = "workflow.status_changed")]
    StatusChanged(Move),
    #[serde(rename = "workflow.recovered")]
    Recovered(Move),
    #[serde(rename = "workflow.recovery_required")]
    RecoveryRequired(Move),
    #[serde(rename = "workflow.checkpoint_saved")]
    CheckpointSaved { sequence: u64 },
    #[serde(rename = "workflow.paused")]
    Paused(Commanded),
    #[serde(rename = "workflow.suspended")]
    Suspended(Commanded),
    #[serde(rename = "workflow.resumed")]
    Resumed(Commanded),
    #[serde(rename = "workflow.cancelled")]
    Cancelled(Move),
}

/// Where a replay starts: the draft of a run, or a snapshot of it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    pub run: Run,
    /// The authenticated client that planned it.
    pub client: Option<String>,
    /// The positions of the compensation nodes, so that a status can be derived without the sealed definition.
    pub compensations: Vec<usize>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Move {
    pub from: RunStatus,
    pub to: RunStatus,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Commanded {
    #[serde(flatten)]
    pub moved: Move,
    pub actor: String,
    pub channel: Channel,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub operator: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Answered {
    pub answered_by: String,
    pub channel: Channel,
    pub answered_at: Timestamp,
}

impl Run {
    /// Folds in the next event. One that does not follow from this state means that the log is damaged.
    pub fn apply(&mut self, event: &Event) -> Result<(), WorkflowError> {
        let follows = |holds: bool| holds.then_some(()).ok_or(WorkflowError::HistoryInvalid);
        follows(event.aggregate_id == self.id && event.sequence == self.state_version + 1)?;
        match &event.fact {
            Fact::Created(_) => follows(event.sequence == 1)?,
            Fact::CheckpointSaved { sequence } => follows(*sequence == event.sequence)?,
            Fact::NodeChanged { node_id, from, state, .. } => {
                let node = self.nodes.get_mut(node_id).ok_or(WorkflowError::HistoryInvalid)?;
                follows(node.status == *from)?;
                *node = state.clone();
            }
            Fact::StatusChanged(moved)
            | Fact::Recovered(moved)
            | Fact::RecoveryRequired(moved)
            | Fact::Cancelled(moved)
            | Fact::Paused(Commanded { moved, .. })
            | Fact::Suspended(Commanded { moved, .. })
            | Fact::Resumed(Commanded { moved, .. }) => {
                follows(self.status == moved.from)?;
                (self.status, self.error) = (moved.to, moved.error.clone());
            }
        }
        (self.state_version, self.updated_at) = (event.sequence, event.occurred_at);
        Ok(())
    }
}
