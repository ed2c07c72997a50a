//! The entry point of a runner: read the node's references, then walk the node according to its kind.

use std::slice;

use super::{
    host::StepHost,
    lanes::Lane,
    node_runner::{NodeRunner, NodeWalk, RunnerMode},
    outcome::NodeOutcome,
};
use crate::{NodeKind, NodeState, NodeStatus, WorkflowError, workflow::StepPosition};

impl NodeRunner {
    /// Takes the node as far as it can go. If the walk itself fails, the node keeps its state and the outcome has the
    /// error.
    pub async fn run(&self, host: &dyn StepHost) -> NodeOutcome {
        let mut walk = NodeWalk::new(self, host);
        let outcome = match walk.read_references_and_walk().await {
            Ok(outcome) => outcome,
            Err(error) => NodeOutcome { error: Some(error), ..walk.unchanged_outcome() },
        };
        walk.progress.stop();
        outcome
    }
}

impl NodeWalk<'_> {
    async fn read_references_and_walk(&mut self) -> Result<NodeOutcome, WorkflowError> {
        // Even an inspection needs the items of a for_each, to know what steps it has.
        if self.runner.mode == RunnerMode::Execute || self.fan_out_position().is_some() {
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
        let kind = &self.runner.workflow.nodes[first_step.node].kind;
        let has_retry = kind.requests().iter().any(|request| request.retry().is_some());
        let is_fan_out = self.fan_out_position().is_some() || matches!(kind, NodeKind::Parallel(_));
        if self.may_start_work() && (has_retry || is_fan_out) {
            self.host.follow_progress(self.runner.position, &self.node().id, self.progress.clone());
        }

        match kind {
            NodeKind::Operation(request) => {
                Ok(self.walk_lane(Lane::new(first_step, slice::from_ref(request))).await.into_outcome())
            }
            NodeKind::Compensation { request, .. } => self.walk_compensation(request).await,
            NodeKind::Parallel(branches) => {
                let branch_at = |lane| Lane::new(StepPosition { lane, ..first_step }, &branches[lane]);
                self.walk_fan_out(branches.len(), branches.len(), branch_at).await
            }
            NodeKind::ForEach { body, max_parallel, .. } => self.walk_for_each(body, *max_parallel).await,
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
