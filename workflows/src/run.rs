//! A run: the state of each node, and the status that follows from them.

use std::collections::BTreeSet;

use indexmap::IndexMap;
use melra_core::{
    id::{RunId, TaskId},
    named,
    redact::scrub,
    task::{view::ChallengeView, workflow_step::Halt},
    time::Timestamp,
};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::error::{ErrorScope, WorkflowError};

// Where a run stands as a whole. Unless the run is halted, this follows from the statuses of its nodes.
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
    // Every node has ended, and those that failed have `continueOnError`.
    PartiallyComplete = "partially_complete",
});

// Where one node stands. Only a wait node is ever stored as running, and only a compensation as compensated or skipped.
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

/// One execution of a workflow. It is the result of applying the run's events in order.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Run {
    pub schema_version: String,
    pub id: RunId,
    pub name: String,
    pub definition_id: Uuid,
    pub definition_version: u64,
    pub status: RunStatus,
    /// The sequence number of the run's last event.
    pub state_version: u64,
    /// The state of each node, by id, in the definition's order.
    pub nodes: IndexMap<String, NodeState>,
    pub trace_id: Uuid,
    /// Why the run has failed or requires recovery.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
}

/// The state of one node in a run.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeState {
    pub status: NodeStatus,
    /// The newest task of each step that the node has begun, in the order of the steps.
    pub task_ids: Vec<TaskId>,
    /// What a person must confirm, if one of the node's steps awaits approval.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval: Option<Box<ChallengeView>>,
    /// How many iterations a loop has finished.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub iterations: Option<u32>,
    /// What a person is asked, with secrets redacted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prompt: Option<String>,
    /// What the person answered, with secrets redacted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input: Option<String>,
    /// The deadline of a wait that has begun.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<Timestamp>,
    /// Why the node has failed or cannot go on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

impl RunStatus {
    /// Returns the halt that this status stands for, if the run is paused, suspended or cancelled.
    pub fn halt(self) -> Option<Halt> {
        match self {
            Self::Paused => Some(Halt::Paused),
            Self::Suspended => Some(Halt::Suspended),
            Self::Cancelled => Some(Halt::Cancelled),
            _ => None,
        }
    }

    /// Tells whether no advance has anything left to do. A run that has failed may still have to roll back.
    pub fn has_ended(self) -> bool {
        matches!(self, Self::VerifiedComplete | Self::PartiallyComplete | Self::Cancelled)
    }
}

impl NodeStatus {
    /// Tells whether the node's dependents may start.
    pub fn is_done(self) -> bool {
        matches!(self, Self::VerifiedComplete | Self::Skipped | Self::Compensated)
    }

    /// Tells whether the node waits for a person.
    pub fn is_waiting(self) -> bool {
        matches!(self, Self::AwaitingApproval | Self::AwaitingInput)
    }

    /// Tells whether a node in this status starts a rollback, unless that node is itself a compensation.
    pub fn is_failure(self) -> bool {
        matches!(self, Self::Failed | Self::Cancelled)
    }

    /// Tells whether the node has failed or has an unknown outcome, so that no further node starts.
    pub fn blocks_run(self) -> bool {
        self.is_failure() || self == Self::RecoveryRequired
    }
}

impl NodeState {
    /// Returns a state that has this status and nothing else.
    pub(crate) fn with_status(status: NodeStatus) -> Self {
        Self { status, ..Self::default() }
    }

    /// Returns the state of a node that `error` has failed. Secrets in the error's text are redacted.
    pub(crate) fn failed(error: &WorkflowError) -> Self {
        Self { error: Some(scrub(&error.to_string())), ..Self::with_status(NodeStatus::Failed) }
    }

    /// Tells whether the node failed because the run's budget is spent, which no `continueOnError` excuses.
    pub(crate) fn is_out_of_time(&self) -> bool {
        self.error.as_ref().is_some_and(|error| *error == WorkflowError::BudgetExhausted.to_string())
    }

    /// Returns the node's error if the run is to report that error as its own. A task's error stays on its node.
    fn error_for_run(&self) -> Option<String> {
        let error = self.error.as_ref()?;
        match ErrorScope::of_stored(error) {
            ErrorScope::Workflow => Some(error.clone()),
            ErrorScope::Task => None,
        }
    }
}

impl Run {
    /// Returns the status and the error that follow from the nodes. `compensations` holds the positions of the
    /// compensation nodes, sorted, and `tolerated` those of the failed nodes that the run goes on after.
    pub(crate) fn derive_status(
        &self,
        compensations: &[usize],
        tolerated: &BTreeSet<usize>,
    ) -> (RunStatus, Option<String>) {
        let stuck_compensation = compensations
            .iter()
            .filter_map(|position| self.nodes.get_index(*position))
            .find(|(_, state)| state.status.blocks_run());
        if let Some((id, _)) = stuck_compensation {
            return (RunStatus::RecoveryRequired, Some(format!("workflow_compensation_incomplete:{id}")));
        }

        // A forward node is any node that is not a compensation. A tolerated failure holds nothing up.
        let forward_nodes = || {
            let is_forward =
                |position: &usize| compensations.binary_search(position).is_err() && !tolerated.contains(position);
            self.nodes.iter().enumerate().filter(move |(position, _)| is_forward(position)).map(|(_, node)| node)
        };
        let first_with = |status| forward_nodes().find(|(_, state)| state.status == status);

        if let Some((_, state)) = first_with(NodeStatus::RecoveryRequired) {
            let error = state.error_for_run().unwrap_or_else(|| "workflow_contains_unreconciled_mutation".into());
            (RunStatus::RecoveryRequired, Some(error))
        } else if let Some((id, state)) = first_with(NodeStatus::Failed).or_else(|| first_with(NodeStatus::Cancelled)) {
            let error = state.error_for_run().unwrap_or_else(|| format!("workflow_node_failed:{id}"));
            (RunStatus::Failed, Some(error))
        } else if first_with(NodeStatus::AwaitingApproval).is_some() {
            (RunStatus::AwaitingApproval, None)
        } else if first_with(NodeStatus::AwaitingInput).is_some() {
            (RunStatus::AwaitingInput, None)
        } else if forward_nodes().all(|(_, state)| state.status.is_done()) {
            match tolerated.first().and_then(|position| self.nodes.get_index(*position)) {
                Some((id, _)) => (RunStatus::PartiallyComplete, Some(format!("workflow_node_failed:{id}"))),
                None => (RunStatus::VerifiedComplete, None),
            }
        } else {
            (RunStatus::Running, None)
        }
    }
}
