//! Walking the nodes that choose, repeat or wait: condition, bounded_loop and wait.

use melra_core::{
    evidence::{Finding, Item, PredicateCheck, Strength},
    id::TaskId,
    input::JsonSize,
};
use serde_json::{Value, json};

use super::{
    host::MemoryUse,
    lanes::Lane,
    node_runner::NodeWalk,
    outcome::{NodeOutcome, StepProgress},
    references::Scope,
};
use crate::{
    Loop, NodeState, NodeStatus, Requests, Template, WorkflowError, definition::PREDICATE_READER,
    workflow::StepPosition,
};

/// The indexes of a condition's two branches. Each is also the `lane` in the positions of that branch's steps.
const TRUE_BRANCH: usize = 0;
const FALSE_BRANCH: usize = 1;

impl NodeWalk<'_> {
    /// Tests one of the node's own predicates against `result`. With no result, only a predicate that inspects
    /// something else, such as a file, can be answered. Any request that the test needs is sent on behalf of `task`.
    pub(super) async fn test_predicate(
        &self,
        template: &Template,
        scope: Scope<'_>,
        result: Option<&Value>,
        task: Option<TaskId>,
    ) -> Result<Item, WorkflowError> {
        let filled = self.fill(template, scope).await?;
        let predicate = match filled.and_then(|value| Ok(PREDICATE_READER.read(value)?)) {
            Ok(predicate) => predicate,
            Err(error) => {
                return Ok(Item::new("reference", Strength::Execution, Finding::Unanswerable(error.to_string())));
            }
        };

        let empty_result = json!({});
        // A predicate that is answered without asking the world can only be about the step's result. A step has none
        // if its success was established after a crash.
        let needs_step_result = || matches!(predicate.plan_check(&empty_result), PredicateCheck::Answered(_));
        if result.is_none() && needs_step_result() {
            return Ok(predicate.to_item(Finding::Unanswerable("the step was reconciled, so it has no result".into())));
        }
        Ok(self.host.check(&predicate, result.unwrap_or(&empty_result), task).await?)
    }

    /// Returns the progress after a check that got no answer. If the check can never get one, the node fails. Otherwise
    /// the node waits in `waiting_status`, and each advance checks again.
    pub(super) fn progress_after_unanswered_check(&self, check: &Item, waiting_status: NodeStatus) -> StepProgress {
        let id = self.node().id.clone();
        let (status, error) = if check.unanswerable {
            (NodeStatus::Failed, WorkflowError::CheckUnresolvable(id))
        } else {
            (waiting_status, WorkflowError::CheckInconclusive(id))
        };
        let state = NodeState { error: Some(format!("{error}: {}", check.summary)), ..NodeState::with_status(status) };
        StepProgress { error: Some(error), ..StepProgress::stopped_in(state) }
    }

    pub(super) async fn walk_condition(
        &self,
        source: &str,
        predicate: &Template,
        branches: &[Requests; 2],
    ) -> Result<NodeOutcome, WorkflowError> {
        let start_of = |lane| StepPosition { lane, ..StepPosition::first_of(self.runner.position) };
        let true_task = self.reader().find(start_of(TRUE_BRANCH)).await?;
        let false_task = self.reader().find(start_of(FALSE_BRANCH)).await?;

        // A branch that has a task was chosen, whatever the predicate would say now.
        let branch = match (true_task, false_task) {
            (Some(true_task), Some(false_task)) => {
                let mut state = NodeState::failed(&WorkflowError::BranchConflict(self.node().id.clone()));
                state.status = NodeStatus::RecoveryRequired;
                state.task_ids = vec![true_task.id, false_task.id];
                return Ok(state.into());
            }
            (Some(_), None) => TRUE_BRANCH,
            (None, Some(_)) => FALSE_BRANCH,
            (None, None) => {
                if !self.may_start_work() {
                    return Ok(self.state_without_tasks().into());
                }
                let check = self.test_result_of(source, predicate).await?;
                if check.inconclusive {
                    return Ok(self.progress_after_unanswered_check(&check, NodeStatus::Pending).into_outcome());
                }
                if check.passed { TRUE_BRANCH } else { FALSE_BRANCH }
            }
        };
        Ok(self.walk_lane(Lane::new(start_of(branch), &branches[branch])).await.into_outcome())
    }

    /// Tests `predicate` against the result of the node `source`.
    async fn test_result_of(&self, source: &str, predicate: &Template) -> Result<Item, WorkflowError> {
        let source_position = self.runner.workflow.position(source);
        let source_task = source_position.and_then(|position| self.runner.sources.get(&position)?.last_task);
        let mut reservation = self.host.reserve(MemoryUse::Request).await;
        let result = self.result_of(source).await?;
        reservation.shrink_to(result.as_ref().map_or(0, |result| JsonSize::of_value(result).memory_bytes()));
        self.test_predicate(predicate, Scope::default(), result.as_ref(), source_task).await
    }

    pub(super) async fn walk_loop(&self, bounded_loop: &Loop) -> Result<NodeOutcome, WorkflowError> {
        let start_of = |iteration| StepPosition { iteration, ..StepPosition::first_of(self.runner.position) };
        let mut progress = StepProgress::default();
        let mut finished_iterations = 0;
        loop {
            let previous_iteration = progress.task_ids.last().copied();
            let scope = Scope { iteration: finished_iterations, previous_iteration, ..Scope::default() };
            let lane = Lane { scope, ..Lane::new(start_of(finished_iterations), &bounded_loop.body) };
            progress.merge(self.walk_lane(lane).await);
            if progress.stop_state.is_some() {
                break;
            }
            finished_iterations += 1;

            // If the next iteration has a task, `until` has already been tested for this one.
            let is_last = finished_iterations == bounded_loop.max_iterations;
            if !is_last && self.reader().find(start_of(finished_iterations)).await?.is_some() {
                continue;
            }
            if let Some(end) = self.test_loop_end(bounded_loop, scope, &progress, is_last).await? {
                progress.merge(end);
                break;
            }
            if !self.wait_between_iterations(bounded_loop, &progress).await {
                progress.merge(StepProgress::stopped_in(self.state_when_interrupted()));
                break;
            }
        }

        let mut outcome = progress.into_outcome();
        let has_not_begun = outcome.state.task_ids.is_empty() && outcome.state.status == NodeStatus::Pending;
        if has_not_begun {
            outcome.state = self.state_without_tasks();
        } else {
            outcome.state.iterations = Some(finished_iterations);
        }
        Ok(outcome)
    }

    /// Returns whether the loop completes, fails or waits after an iteration, or `None` if it goes round again.
    async fn test_loop_end(
        &self,
        bounded_loop: &Loop,
        scope: Scope<'_>,
        progress: &StepProgress,
        is_last: bool,
    ) -> Result<Option<StepProgress>, WorkflowError> {
        // Progress with no stop state completes the node.
        let completed = StepProgress::default();
        if is_last && bounded_loop.until.is_none() {
            return Ok(Some(completed));
        }
        if !self.may_start_work() {
            return Ok(Some(StepProgress::stopped_in(self.state_when_interrupted())));
        }
        let Some(until) = &bounded_loop.until else { return Ok(None) };

        let last_task = progress.task_ids.last().copied();
        let result = match last_task {
            Some(task) => self.host.result(task).await?,
            None => None,
        };
        let check = self.test_predicate(until, scope, result.as_ref(), last_task).await?;
        // Unlike a condition's, a loop's check that can never be answered counts as not met: the next iteration may give
        // it a result to read.
        Ok(if check.passed {
            Some(completed)
        } else if check.inconclusive && !check.unanswerable {
            Some(self.progress_after_unanswered_check(&check, NodeStatus::Pending))
        } else if !is_last {
            None
        } else if bounded_loop.fails_if_exhausted {
            Some(StepProgress::stopped_in(NodeState::failed(&WorkflowError::LoopExhausted(self.node().id.clone()))))
        } else {
            Some(completed)
        })
    }

    /// Sleeps for the loop's delay. Returns false if the sleep was interrupted.
    async fn wait_between_iterations(&self, bounded_loop: &Loop, progress: &StepProgress) -> bool {
        match progress.ended_at {
            Some(ended_at) if bounded_loop.delay_ms > 0 => {
                // The delay counts from the last step's stored end, so that a restart does not extend it. That end is
                // capped at the present, so that a clock that stepped back does not extend it either.
                let resume_at = ended_at.min(self.host.now()).plus_ms(bounded_loop.delay_ms);
                self.host.sleep_until(resume_at).await
            }
            _ => true,
        }
    }

    /// Returns the state of a condition or a loop that has no task. That is normally its previous state.
    ///
    /// If the node required recovery but stored no task, it was running a read-only step, since a change is always
    /// stored first. That step is safe to repeat, so the node returns to pending.
    fn state_without_tasks(&self) -> NodeState {
        let previous_state = &self.runner.previous_state;
        if previous_state.status == NodeStatus::RecoveryRequired && previous_state.task_ids.is_empty() {
            return NodeState::default();
        }
        previous_state.clone()
    }

    /// Returns the state of a node that may not go on: failed if the run's budget is spent, and otherwise pending.
    pub(super) fn state_when_interrupted(&self) -> NodeState {
        if self.is_out_of_time() { NodeState::failed(&WorkflowError::BudgetExhausted) } else { NodeState::default() }
    }

    /// Walks a wait node. The first walk only sets the deadline, which is on disk before the second walk sleeps.
    pub(super) async fn walk_wait(&self, duration_ms: u64) -> NodeState {
        let previous_state = &self.runner.previous_state;
        let full_wait_ends_at = self.host.now().plus_ms(duration_ms);
        let Some(deadline) = previous_state.until else {
            return NodeState { until: Some(full_wait_ends_at), ..NodeState::with_status(NodeStatus::Running) };
        };

        // If the clock has stepped back, the stored deadline may be further off than the whole wait.
        if self.host.sleep_until(deadline.min(full_wait_ends_at)).await {
            return NodeState { status: NodeStatus::VerifiedComplete, ..previous_state.clone() };
        }
        let interrupted = self.state_when_interrupted();
        if interrupted.status.is_failure() { interrupted } else { previous_state.clone() }
    }
}
