//! Walking a node's steps. Each step is one request, whose task is adopted if it exists and is otherwise started.
//!
//! A lane is one branch of a node, or the body of a for_each for one item. The steps of a lane run in order, and the
//! lanes of a node run side by side.

use futures::{StreamExt, stream};
use melra_core::{
    input::JsonSize,
    refusal::Refusal,
    submission::Submission,
    task::{Phase, Status, Task, workflow_step::WorkflowStep},
};
use serde_json::Value;

use super::{
    host::{MemoryUse, NewStep, StepAdmission},
    node_runner::{NodeWalk, RunnerMode},
    outcome::{StepProgress, needs_new_attempt},
};
use crate::{NodeKind, NodeState, NodeStatus, Template, WorkflowError, workflow::StepPosition};

impl NodeWalk<'_> {
    /// Walks `count` lanes, at most `max_parallel` at a time. `lane_at` gives each lane's requests and its item.
    pub(super) async fn walk_lanes<'lane>(
        &self,
        count: usize,
        max_parallel: usize,
        lane_at: impl Fn(usize) -> (&'lane [Template], Option<&'lane Value>),
    ) -> StepProgress {
        let walks = stream::iter(0..count).map(|lane| {
            let (requests, item) = lane_at(lane);
            let start = StepPosition { lane, ..StepPosition::first_of(self.runner.position) };
            async move { (lane, self.walk_lane(start, requests, item).await) }
        });
        let mut walked_lanes: Vec<_> = walks.buffer_unordered(max_parallel).collect().await;
        // Lanes finish in any order, but a node lists its tasks in the order of its lanes.
        walked_lanes.sort_unstable_by_key(|(lane, _)| *lane);

        let mut total = StepProgress::default();
        for (_, progress) in walked_lanes {
            total.merge(progress);
        }
        total
    }

    /// Walks the steps of one lane in order, and stops at the first that is not verified.
    pub(super) async fn walk_lane(
        &self,
        start: StepPosition,
        requests: &[Template],
        item: Option<&Value>,
    ) -> StepProgress {
        let mut progress = StepProgress::default();
        for (index, request) in requests.iter().enumerate() {
            let position = StepPosition { index, ..start };
            let step_progress = Box::pin(self.walk_step(position, request, item)).await;
            progress.merge(step_progress);
            if progress.stop_state.is_some() {
                break;
            }
        }
        progress
    }

    /// Returns the newest task of the step at `position`.
    pub(super) async fn find_task(&self, position: StepPosition) -> Result<Option<Task>, Refusal> {
        self.host.find_step(&self.runner.workflow.step_key(self.runner.run_id, position)).await
    }

    /// Takes one step as far as it can go. Whenever an attempt leaves nothing to report, the step is looked up again.
    async fn walk_step(&self, position: StepPosition, request: &Template, item: Option<&Value>) -> StepProgress {
        // The commit that stores a task expects its key to be free, so a step that should be new needs no lookup. A
        // failure that stored nothing has had no such check, so it counts only after the lookup below.
        if self.should_be_new(position)
            && let Some(progress) = self.start_new_task(position, request, item, None).await
            && !progress.has_failed_without_task()
        {
            return progress;
        }

        loop {
            let existing = match self.find_task(position).await {
                Ok(existing) => existing,
                // Without the step's task, the node cannot say more than it did before.
                Err(refusal) => return self.progress_after_refusal(refusal, None),
            };
            let has_work = existing.as_ref().is_none_or(|task| self.is_executable(task) || needs_new_attempt(task));
            if !self.may_start_work() || !has_work {
                return self.progress_of(existing.as_ref());
            }
            if self.host.admission() == StepAdmission::OutOfTime && !self.node().is_compensation() {
                let stop_state = Some(NodeState::failed(&WorkflowError::BudgetExhausted));
                return StepProgress { stop_state, ..self.progress_of(existing.as_ref()) };
            }

            let attempt = match &existing {
                Some(task) if self.is_executable(task) => self.execute_existing_task(task).await,
                replaced => self.start_new_task(position, request, item, replaced.as_ref()).await,
            };
            if let Some(progress) = attempt {
                return progress;
            }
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

    /// Executes a stored task with the caller's approval, if the caller brought one for it. Returns `None` if the task
    /// ends in a way that calls for a new one.
    async fn execute_existing_task(&self, task: &Task) -> Option<StepProgress> {
        let approval_id = task.challenge().map(|challenge| challenge.approval_id);
        let answer = self.runner.inputs.approvals.iter().find(|answer| Some(answer.approval_id) == approval_id);
        match self.host.execute_step(task, answer.cloned()).await {
            Ok(task) if needs_new_attempt(&task) => None,
            Ok(task) => Some(self.progress_of(Some(&task))),
            Err(refusal) => Some(self.progress_after_refusal(refusal, Some(task))),
        }
    }

    /// Fills in a step's request and starts a task for it. Returns `None` if no task was stored.
    async fn start_new_task(
        &self,
        position: StepPosition,
        template: &Template,
        item: Option<&Value>,
        replaced: Option<&Task>,
    ) -> Option<StepProgress> {
        // The reservation lasts until this function returns, which is as long as the request is in memory.
        let mut reservation = None;
        if !template.references().is_empty() {
            reservation = Some(self.host.reserve(MemoryUse::Request).await);
        }
        let filled = self.fill(template, item);
        if let (Some(reservation), Ok(filled)) = (&mut reservation, &filled) {
            reservation.shrink_to(JsonSize::of_value(filled).memory_bytes());
        }
        // Planning refuses a read that has a field which it would ignore. A run that is already stored may have such a
        // field, so `Submission::read`, which allows it, is used here.
        let request = match filled.and_then(|value| Ok(Submission::read(value)?.request)) {
            Ok(request) => request,
            Err(error) => return Some(StepProgress::stopped_in(NodeState::failed(&error))),
        };

        let workflow = &self.runner.workflow;
        let step = NewStep {
            key: workflow.step_key(self.runner.run_id, position),
            request,
            membership: WorkflowStep {
                run: self.runner.run_id,
                compensates: self.node().is_compensation(),
                keeps_result: workflow.graph.is_result_read[position.node],
                uses_references: workflow.uses_references(&workflow.nodes[position.node], template),
            },
            replaces: replaced.map(|task| task.id),
            should_execute: !self.is_approval_node(),
        };
        match self.host.start_step(step).await {
            Ok(Some(task)) => Some(self.progress_of(Some(&task))),
            Ok(None) => None,
            Err(refusal) if refusal.is_about_the_request() => {
                Some(StepProgress::stopped_in(NodeState::failed(&refusal.into())))
            }
            Err(refusal) => Some(self.progress_after_refusal(refusal, None)),
        }
    }

    /// Returns the progress of a step whose newest task is `task`. A step that has no task is pending.
    fn progress_of(&self, task: Option<&Task>) -> StepProgress {
        let Some(task) = task else { return StepProgress::stopped_in(NodeState::default()) };
        let mut progress = StepProgress::of_task(task);
        // An approval node is done once its target's request is planned and needs no approval.
        if self.is_approval_node() && task.status() == Status::Planned {
            progress.stop_state = None;
        }
        progress
    }

    /// Returns the progress of a step that was refused for a reason that may be temporary. That does not fail the step.
    fn progress_after_refusal(&self, refusal: Refusal, task: Option<&Task>) -> StepProgress {
        let is_outcome_unknown = self.runner.previous_state.status == NodeStatus::RecoveryRequired
            || matches!(refusal, Refusal::Unrecorded(_));
        let mut progress = if is_outcome_unknown {
            StepProgress::stopped_in(NodeState::with_status(NodeStatus::RecoveryRequired))
        } else if let Some(task) = task {
            StepProgress::of_task(task)
        } else {
            StepProgress::stopped_in(NodeState::with_status(NodeStatus::Pending))
        };

        // A halt or a shutdown was asked for, so it is not an error of the advance.
        if !matches!(refusal, Refusal::WorkflowHalted(_) | Refusal::ShuttingDown) {
            progress.error = Some(refusal.into());
        }
        progress
    }
}
