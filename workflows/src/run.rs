//! A run: the state of each node, and the status that follows from them.

use indexmap::IndexMap;
use melra_core::{
    id::{RunId, TaskId},
    named,
    task::{step::Halt, view::ChallengeView},
    time::Timestamp,
};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

named!(RunStatus {
    Draft = "draft",
    Planned = "planned",
    Running = "running",
    AwaitingApproval = "awaiting_approval",
    AwaitingInput = "awaiting_input",
    Paused = "paused",
    Suspended = "suspended",
    VerifiedComplete = "verified_complete",
    Failed = "failed",
    Cancelled = "cancelled",
    RecoveryRequired = "recovery_required",
});

named!(
    #[derive(Default)]
    NodeStatus {
        #[default]
        Pending = "pending",
        Running = "running",
        AwaitingApproval = "awaiting_approval",
        AwaitingInput = "awaiting_input",
        VerifiedComplete = "verified_complete",
        Failed = "failed",
        Cancelled = "cancelled",
        RecoveryRequired = "recovery_required",
        Compensated = "compensated",
        Skipped = "skipped",
    }
);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Run {
    pub schema_version: String,
    pub id: RunId,
    pub name: String,
    pub definition_id: Uuid,
    pub definition_version: u64,
    pub status: RunStatus,
    /// The sequence number of its last event.
    pub state_version: u64,
    /// In the definition's order.
    pub nodes: IndexMap<String, NodeState>,
    pub trace_id: Uuid,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeState {
    pub status: NodeStatus,
    pub task_ids: Vec<TaskId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval: Option<Box<ChallengeView>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub iterations: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prompt: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input: Option<String>,
    /// The deadline of a wait that has begun.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

impl RunStatus {
    pub fn halt(self) -> Option<Halt> {
        match self {
            Self::Paused => Some(Halt::Paused),
            Self::Suspended => Some(Halt::Suspended),
            Self::Cancelled => Some(Halt::Cancelled),
            _ => None,
        }
    }
}

impl NodeStatus {
    /// Whether its dependents may start.
    pub fn is_done(self) -> bool {
        matches!(self, Self::VerifiedComplete | Self::Skipped | Self::Compensated)
    }

    pub fn is_waiting(self) -> bool {
        matches!(self, Self::AwaitingApproval | Self::AwaitingInput)
    }

    /// Whether it starts an unwind.
    pub fn is_failure(self) -> bool {
        matches!(self, Self::Failed | Self::Cancelled)
    }

    pub fn is_trouble(self) -> bool {
        self.is_failure() || self == Self::RecoveryRequired
    }
}

impl NodeState {
    pub(crate) fn of(status: NodeStatus) -> Self {
        Self { status, ..Self::default() }
    }
}

impl Run {
    /// The status and error that the nodes add up to. `compensations` are positions, in order.
    pub(crate) fn derive(&self, compensations: &[usize]) -> (RunStatus, Option<String>) {
        let is_compensation = |position: usize| compensations.binary_search(&position).is_ok();
        let first = |compensation: bool, wanted: fn(NodeStatus) -> bool| {
            let mut nodes = self.nodes.iter().enumerate();
            nodes
                .find(|(at, (_, state))| is_compensation(*at) == compensation && wanted(state.status))
                .map(|(_, node)| node)
        };
        // The run repeats an error that is about the run. A task's own error stays on its node.
        let own = |state: &NodeState| state.error.clone().filter(|error| error.starts_with("workflow_"));
        if let Some((id, _)) = first(true, NodeStatus::is_trouble) {
            (RunStatus::RecoveryRequired, Some(format!("workflow_compensation_incomplete:{id}")))
        } else if let Some((_, state)) = first(false, |status| status == NodeStatus::RecoveryRequired) {
            (RunStatus::RecoveryRequired, own(state).or_else(|| Some("workflow_contains_unreconciled_mutation".into())))
        } else if let Some((id, state)) =
            first(false, |it| it == NodeStatus::Failed).or(first(false, NodeStatus::is_failure))
        {
            (RunStatus::Failed, own(state).or_else(|| Some(format!("workflow_node_failed:{id}"))))
        } else if first(false, |status| status == NodeStatus::AwaitingApproval).is_some() {
            (RunStatus::AwaitingApproval, None)
        } else if first(false, |status| status == NodeStatus::AwaitingInput).is_some() {
            (RunStatus::AwaitingInput, None)
        } else if first(false, |status| !status.is_done()).is_none() {
            (RunStatus::VerifiedComplete, None)
        } else {
            (RunStatus::Running, None)
        }
    }
}
