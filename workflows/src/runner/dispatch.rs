//! The entry point of a runner: read the node's references, then walk the node according to its kind.

use std::{collections::HashMap, slice};

use super::{
    host::StepHost,
    node_runner::{NodeRunner, NodeWalk, RunnerMode},
    outcome::NodeOutcome,
};
use crate::{NodeKind, NodeState, NodeStatus, WorkflowError, workflow::StepPosition};

impl NodeRunner {
    /// Takes the node as far as it can go. If the walk itself fails, the node keeps its state and the outcome has the
    /// error.
    pub async fn run(&self, host: &dyn StepHost) -> NodeOutcome {
        let mut walk = NodeWalk { runner: self, host, reference_values: HashMap::new(), reservation: None };
        match walk.read_references_and_walk().await {
            Ok(outcome) => outcome,
            Err(error) => NodeOutcome { error: Some(error), ..walk.unchanged_outcome() },
        }
    }
}

impl NodeWalk<'_> {
    async fn read_references_and_walk(&mut self) -> Result<NodeOutcome, WorkflowError> {
        // Even an inspection needs the items of a for_each, to know what steps it has.
        let needs_references =
            self.runner.mode == RunnerMode::Execute || matches!(self.node().kind, NodeKind::ForEach { .. });
        if needs_references {
            match self.read_references().await {
                Ok(()) => {}
                // References that cannot be used fail the node, but only a runner that may act records that.
                Err(error @ WorkflowError::ReferenceInvalid { .. }) if self.may_start_work() => {
                    let task_ids = self.runner.previous_state.task_ids.clone();
                    return Ok(NodeState { task_ids, ..NodeState::failed(&error) }.into());
                }
                Err(WorkflowError::ReferenceInvalid { .. }) => return Ok(self.unchanged_outcome()),
                Err(error) => return Err(error),
            }
        }
        self.walk_by_kind().await
    }

    async fn walk_by_kind(&self) -> Result<NodeOutcome, WorkflowError> {
        // An approval node is walked as its target, so it takes the `Operation` arm.
        let first_step = StepPosition::first_of(self.runner.step_owner());
        match &self.runner.workflow.nodes[first_step.node].kind {
            NodeKind::Operation(request) => {
                Ok(self.walk_lane(first_step, slice::from_ref(request), None).await.into_outcome())
            }
            NodeKind::Compensation { request, .. } => {
                let mut outcome = self.walk_lane(first_step, slice::from_ref(request), None).await.into_outcome();
                if outcome.state.status == NodeStatus::VerifiedComplete {
                    outcome.state.status = NodeStatus::Compensated;
                }
                Ok(outcome)
            }
            NodeKind::Parallel(branches) => {
                let progress = self.walk_lanes(branches.len(), branches.len(), |lane| (&branches[lane], None)).await;
                Ok(progress.into_outcome())
            }
            NodeKind::ForEach { items, body, max_parallel } => Ok(self.walk_for_each(items, body, *max_parallel).await),
            NodeKind::Condition { source, predicate, branches } => {
                self.walk_condition(source, predicate, branches).await
            }
            NodeKind::Loop(bounded_loop) => self.walk_loop(bounded_loop).await,

            // The remaining kinds have no tasks, so there is nothing to find out about them without acting.
            _ if !self.may_start_work() => Ok(self.unchanged_outcome()),
            NodeKind::Checkpoint | NodeKind::Approval { .. } => {
                Ok(NodeState::with_status(NodeStatus::VerifiedComplete).into())
            }
            NodeKind::Wait { duration_ms } => Ok(self.walk_wait(*duration_ms).await.into()),
            NodeKind::HumanInput { prompt, choices, max_length, continue_on, operator_only } => {
                self.walk_human_input(prompt, choices, *max_length, continue_on.as_deref(), *operator_only)
            }
            NodeKind::Delegation { prompt, evidence } => self.walk_delegation(prompt, evidence).await,
        }
    }
}
