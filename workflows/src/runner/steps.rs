//! Walking one step. A step is one request, whose task is adopted if it exists and is otherwise started. Each attempt
//! of a step is a task of its own, and takes over the step's key from the one before.

use melra_core::{
    input::JsonSize,
    refusal::Refusal,
    submission::Submission,
    task::{Phase, Status, Task, step_attempt::StepAttempt, workflow_step::WorkflowStep},
    time::Timestamp,
};

use super::{
    host::{MemoryUse, NewStep, StepAdmission},
    node_runner::{NodeWalk, RunnerMode},
    outcome::StepProgress,
    references::Scope,
};
use crate::{
    NodeKind, NodeState, NodeStatus, Template, WorkflowError,
    retry::{Renewal, attempt_of},
    workflow::StepPosition,
};

/// A step that waits for an open circuit asks again this often, since another task's answer may close it.
const CIRCUIT_POLL_MS: u64 = 1000;

#[derive(Clone, Copy)]
pub(super) struct Step<'a> {
    pub position: StepPosition,
    pub request: &'a Template,
    pub scope: Scope<'a>,
}

/// What came of trying to start or execute a step's task.
#[expect(clippy::large_enum_variant, reason = "it is returned and matched at once, and never kept")]
enum Tried {
    /// The task has gone as far as it can.
    Task(Box<Task>),
    /// There is nothing to report, so the step must be looked up again.
    LookAgain,
    Stopped(StepProgress),
}

impl NodeWalk<'_> {
    /// Takes one step as far as it can go.
    pub(super) async fn walk_step(&self, step: Step<'_>) -> StepProgress {
        // The commit that stores a task expects its key to be free, so a step that should be new needs no lookup. A
        // failure that stored nothing has had no such check, so it counts only after a lookup.
        let mut tried = Tried::LookAgain;
        if self.should_be_new(step.position) {
            tried = match self.start_new_task(step, None).await {
                Tried::Stopped(progress) if progress.has_failed_without_task() => Tried::LookAgain,
                tried => tried,
            };
        }

        let mut counted_retries = 0;
        loop {
            let (newest, was_just_tried) = match tried {
                Tried::Stopped(progress) => return progress,
                Tried::Task(task) => (Some(*task), true),
                Tried::LookAgain => match self.reader().find(step.position).await {
                    Ok(newest) => (newest, false),
                    // Without the step's task, the node cannot say more than it did before.
                    Err(refusal) => return self.progress_after_refusal(step, refusal, None),
                },
            };
            let newest = newest.as_ref();
            if let Some(task) = newest {
                self.count_retries(step, task, &mut counted_retries);
            }

            let renewal = newest.and_then(|task| self.renewal_of(step.request, task));
            let has_work = match newest {
                Some(_) if was_just_tried => renewal == Some(Renewal::Retry),
                Some(task) => renewal.is_some() || self.is_executable(task) || self.is_left_from_earlier_round(task),
                None => true,
            };
            if !self.may_start_work() || !has_work {
                return self.progress_of(step, newest);
            }
            if self.is_out_of_time() {
                return self.progress_when_interrupted(step, newest);
            }
            tried = match (newest, renewal) {
                (Some(task), Some(Renewal::Retry)) if !self.wait_for_retry(step, task).await => {
                    return self.progress_when_interrupted(step, newest);
                }
                (Some(task), None) if self.is_left_from_earlier_round(task) => self.withdraw_task(step, task).await,
                (Some(task), None) => self.execute_existing_task(step, task).await,
                (replaced, renewal) => self.start_new_task(step, replaced.zip(renewal)).await,
            };
        }
    }

    pub(super) fn renewal_of(&self, request: &Template, task: &Task) -> Option<Renewal> {
        Renewal::of(task, request.retry(), self.runner.round)
    }

    /// Adds to the node's progress the retries that `task` shows beyond those `counted` for its step.
    fn count_retries(&self, step: Step<'_>, task: &Task, counted: &mut u32) {
        if step.request.retry().is_some()
            && let attempt = attempt_of(task)
            && attempt.round == self.runner.round
        {
            self.progress.update(|progress| progress.retries += u64::from(attempt.retries.saturating_sub(*counted)));
            *counted = attempt.retries;
        }
    }

    /// Tells whether a step may start now, and the run knows of no task that it could have. The nodes of an advance that
    /// was cut short are rebuilt before any of them is executed.
    fn should_be_new(&self, position: StepPosition) -> bool {
        self.runner.mode == RunnerMode::Execute
            && self.host.admission() == StepAdmission::Open
            && self.runner.previous_state == NodeState::default()
            && !self.runner.workflow.graph.is_approval_target[position.node]
    }

    /// Tells whether this node is an approval node. Such a node plans its target's request, and executes that request
    /// only with a person's approval. If the request needs none, executing it is left to the target.
    fn is_approval_node(&self) -> bool {
        matches!(self.node().kind, NodeKind::Approval { .. })
    }

    /// Tells whether a stored task has yet to start, and is this node's to execute. A task has a challenge while it
    /// awaits approval.
    fn is_executable(&self, task: &Task) -> bool {
        task.challenge().is_some() || (task.phase == Phase::Planned && !self.is_approval_node())
    }

    /// Tells whether a task was planned before the run was retried, and has not started. A new try needs new approvals.
    fn is_left_from_earlier_round(&self, task: &Task) -> bool {
        matches!(task.phase, Phase::Planned | Phase::Held { .. }) && attempt_of(task).round < self.runner.round
    }

    async fn withdraw_task(&self, step: Step<'_>, task: &Task) -> Tried {
        match self.host.cancel_step(task.id).await {
            Ok(()) => Tried::LookAgain,
            Err(refusal) => Tried::Stopped(self.progress_after_refusal(step, refusal, Some(task))),
        }
    }

    /// Sleeps until the attempt after `failed` is due. Returns false if the sleep was interrupted.
    async fn wait_for_retry(&self, step: Step<'_>, failed: &Task) -> bool {
        let Some(retry) = step.request.retry() else { return true };
        // The result may ask for a longer delay, so the step stays pending while that cannot be read.
        let Ok(result) = self.host.result(failed.id).await else { return false };
        let due_at = retry.due_at(failed, result.as_ref(), self.host.now());
        drop(result);
        self.progress.update(|progress| progress.retry_at = Some(due_at));
        self.sleep_until(due_at).await
    }

    async fn sleep_until(&self, deadline: Timestamp) -> bool {
        if self.node().is_compensation() {
            self.host.sleep_in_rollback(deadline).await
        } else {
            self.host.sleep_until(deadline).await
        }
    }

    /// Executes a stored task with the caller's approval, if the caller brought one for it.
    async fn execute_existing_task(&self, step: Step<'_>, task: &Task) -> Tried {
        let approval_id = task.challenge().map(|challenge| challenge.approval_id);
        let answer = self.runner.inputs.approvals.iter().find(|answer| Some(answer.approval_id) == approval_id);
        match self.host.execute_step(task, answer.cloned()).await {
            Ok(task) if self.renewal_of(step.request, &task).is_some() => Tried::LookAgain,
            Ok(task) => Tried::Task(Box::new(task)),
            Err(refusal) => self.handle_refusal(step, refusal, Some(task)).await,
        }
    }

    /// Fills in a step's request and starts a task for it, which follows the `replaced` one if there is one.
    async fn start_new_task(&self, step: Step<'_>, replaced: Option<(&Task, Renewal)>) -> Tried {
        let replaced_task = replaced.map(|(task, _)| task);
        let failed = |error: WorkflowError| {
            let task_ids = replaced_task.iter().map(|task| task.id).collect();
            Tried::Stopped(StepProgress { task_ids, ..StepProgress::stopped_in(NodeState::failed(&error)) })
        };

        // The reservation lasts for as long as the request is in memory.
        let mut reservation = None;
        if !step.request.expressions().is_empty() {
            reservation = Some(self.host.reserve(MemoryUse::Request).await);
        }
        let filled = match self.fill(step.request, step.scope).await {
            Ok(filled) => filled,
            Err(refusal) => return Tried::Stopped(self.progress_after_refusal(step, refusal, replaced_task)),
        };
        if let (Some(reservation), Ok(filled)) = (&mut reservation, &filled) {
            reservation.shrink_to(JsonSize::of_value(filled).memory_bytes());
        }
        // Planning refuses a read that has a field which it would ignore. A run that is already stored may have such a
        // field, so `Submission::read`, which allows it, is used here.
        let request = match filled.and_then(|value| Ok(Submission::read(value)?.request)) {
            Ok(request) => request,
            Err(error) => return failed(error),
        };

        let workflow = &self.runner.workflow;
        let StepPosition { node, lane, .. } = step.position;
        let new_step = NewStep {
            key: workflow.step_key(self.runner.run_id, step.position),
            request,
            membership: WorkflowStep {
                run: self.runner.run_id,
                compensates: self.node().is_compensation(),
                keeps_result: workflow.graph.is_result_read[node],
                uses_references: workflow.uses_references(&workflow.nodes[node], step.request),
            },
            replaces: replaced_task.map(|task| task.id),
            should_execute: !self.is_approval_node(),
        };
        let has_retry = step.request.retry().is_some();
        let first = StepAttempt { node, lane, round: self.runner.round, has_retry, ..StepAttempt::default() };
        let attempt = replaced.map_or(first, |(task, renewal)| renewal.attempt_after(task, first));
        let started = self.host.start_attempt(new_step, attempt).await;
        drop(reservation);
        match started {
            Ok(Some(task)) => Tried::Task(Box::new(task)),
            Ok(None) => Tried::LookAgain,
            Err(refusal) if refusal.is_about_the_request() => failed(refusal.into()),
            Err(refusal) => self.handle_refusal(step, refusal, replaced_task).await,
        }
    }

    /// Waits if the refusal is that of an open circuit. Any other stops the step for this advance.
    async fn handle_refusal(&self, step: Step<'_>, refusal: Refusal, newest: Option<&Task>) -> Tried {
        let Refusal::CircuitOpenUntil(until) = refusal else {
            return Tried::Stopped(self.progress_after_refusal(step, refusal, newest));
        };
        self.progress.update(|progress| progress.retry_at = Some(until));
        if self.sleep_until(until.min(self.host.now().plus_ms(CIRCUIT_POLL_MS))).await {
            Tried::LookAgain
        } else {
            Tried::Stopped(self.progress_when_interrupted(step, newest))
        }
    }

    /// Returns the progress of a step whose newest task is `task`. A step that has no task is pending.
    fn progress_of(&self, step: Step<'_>, task: Option<&Task>) -> StepProgress {
        let Some(task) = task else { return StepProgress::stopped_in(NodeState::default()) };
        let mut progress = StepProgress::of_task(task, self.renewal_of(step.request, task));
        if self.is_left_from_earlier_round(task) {
            progress.stop_state = Some(NodeState::default());
        } else if self.is_approval_node() && task.status() == Status::Planned {
            // An approval node is done once its target's request is planned and needs no approval.
            progress.stop_state = None;
        }
        progress
    }

    /// Returns the progress of a step that has work left, and may not do it.
    fn progress_when_interrupted(&self, step: Step<'_>, task: Option<&Task>) -> StepProgress {
        let mut progress = self.progress_of(step, task);
        if self.is_out_of_time() {
            progress.stop_state = Some(self.state_when_interrupted());
        }
        progress
    }

    /// Returns the progress of a step that was refused for a reason that may be temporary. That does not fail the step.
    fn progress_after_refusal(&self, step: Step<'_>, refusal: Refusal, task: Option<&Task>) -> StepProgress {
        let is_outcome_unknown = self.runner.previous_state.status == NodeStatus::RecoveryRequired
            || matches!(refusal, Refusal::Unrecorded(_));
        let mut progress = if is_outcome_unknown {
            StepProgress::stopped_in(NodeState::with_status(NodeStatus::RecoveryRequired))
        } else {
            self.progress_of(step, task)
        };
        // A halt or a shutdown was asked for, so it is not an error of the advance.
        if !matches!(refusal, Refusal::WorkflowHalted(_) | Refusal::ShuttingDown) {
            progress.error = Some(refusal.into());
        }
        progress
    }
}
