//! Steps: adopting or starting each one's task, in order within a lane and side by side across lanes.

use futures::{StreamExt, stream};
use melra_core::{
    id::TaskId,
    input::Size,
    redact::scrub,
    refusal::Refusal,
    submission::Submission,
    task::{Ending, Phase, Status, Task, step::StepOf, view::Disclosure},
    time::Timestamp,
};
use serde_json::Value;

use super::{Driving, Gate, MemoryUse, NewStep, Rested, failed};
use crate::{NodeKind, NodeState, NodeStatus, Template, WorkflowError, workflow::Place};

/// How far some steps got.
#[derive(Debug, Default)]
pub(super) struct Progress {
    pub task_ids: Vec<TaskId>,
    /// The state of the step at which they stopped. `None` if all are verified.
    pub stop: Option<NodeState>,
    pub error: Option<WorkflowError>,
    /// When the last one ended. An earlier one may have a later time, if the clock stepped back.
    pub ended_at: Option<Timestamp>,
}

impl Progress {
    /// Adds steps that ran beside or after these. The more serious stop stands.
    pub(super) fn join(&mut self, other: Self) {
        use NodeStatus::*;
        let gravity = |stop: &Option<NodeState>| {
            [Pending, AwaitingApproval, Cancelled, Failed, RecoveryRequired]
                .iter()
                .position(|it| stop.as_ref().is_some_and(|stop| stop.status == *it))
        };
        if gravity(&other.stop) > gravity(&self.stop) {
            self.stop = other.stop;
        }
        self.task_ids.extend(other.task_ids);
        self.error = self.error.take().or(other.error);
        self.ended_at = other.ended_at.or(self.ended_at);
    }

    pub(super) fn rested(self) -> Rested {
        let state = self.stop.unwrap_or(NodeState::of(NodeStatus::VerifiedComplete));
        Rested { state: NodeState { task_ids: self.task_ids, ..state }, answer: None, error: self.error }
    }

    fn at(task: &Task) -> Self {
        let stop = |status, error| Some(NodeState { error, ..NodeState::of(status) });
        let note = task.notes.denial.as_ref().and_then(|denial| denial.note.as_ref());
        let error = match (&task.notes.error, note) {
            (Some(error), Some(note)) => Some(format!("{error}: {note}")),
            (error, _) => error.clone(),
        };
        let stop = match task.status() {
            Status::VerifiedSuccess => None,
            _ if is_void(task) => stop(NodeStatus::Pending, None),
            Status::Planned => stop(NodeStatus::Pending, None),
            Status::AwaitingApproval => {
                let approval = task.challenge_view(Disclosure::WithPhrase).map(Box::new);
                Some(NodeState { approval, ..NodeState::of(NodeStatus::AwaitingApproval) })
            }
            Status::PolicyBlocked => stop(NodeStatus::Failed, Some(format!("policy_blocked:{}", task.decision.reason))),
            Status::Failed | Status::Partial | Status::BudgetExhausted => stop(NodeStatus::Failed, error),
            Status::Cancelled => stop(NodeStatus::Cancelled, error),
            Status::RecoveryRequired => stop(NodeStatus::RecoveryRequired, error),
            Status::Running | Status::Verifying | Status::WaitingUser => {
                stop(NodeStatus::RecoveryRequired, Some("task_still_in_flight".into()))
            }
        };
        Self { task_ids: vec![task.id], stop, error: None, ended_at: Some(task.updated_at) }
    }

    pub(super) fn stopped(state: NodeState) -> Self {
        Self { stop: Some(state), ..Self::default() }
    }
}

/// Whether a task ended though nobody said no and nothing changed, so that its step is tried anew.
fn is_void(task: &Task) -> bool {
    matches!(task.phase, Phase::Ended { ending: Ending::Lapsed | Ending::Interrupted, .. })
}

impl Driving<'_> {
    /// `count` lanes, at most `at_once` of them side by side.
    pub(super) async fn lanes<'l>(
        &self,
        count: usize,
        at_once: usize,
        lane_at: impl Fn(usize) -> (&'l [Template], Option<&'l Value>),
    ) -> Progress {
        let walks = stream::iter(0..count).map(|lane| {
            let (requests, item) = lane_at(lane);
            async move { (lane, self.lane(Place { lane, ..Place::first(self.drive.node) }, requests, item).await) }
        });
        let mut walked: Vec<_> = walks.buffer_unordered(at_once).collect().await;
        walked.sort_unstable_by_key(|(lane, _)| *lane);
        let mut all = Progress::default();
        walked.into_iter().for_each(|(_, progress)| all.join(progress));
        all
    }

    /// Stops at the first step that is not verified.
    pub(super) async fn lane(&self, start: Place, requests: &[Template], item: Option<&Value>) -> Progress {
        let mut progress = Progress::default();
        for (position, request) in requests.iter().enumerate() {
            progress.join(Box::pin(self.step(Place { position, ..start }, request, item)).await);
            if progress.stop.is_some() {
                break;
            }
        }
        progress
    }

    pub(super) async fn task_at(&self, place: Place) -> Result<Option<Task>, Refusal> {
        self.host.find(&self.drive.workflow.step_key(self.drive.run, place)).await
    }

    async fn step(&self, place: Place, request: &Template, item: Option<&Value>) -> Progress {
        let only_asks = matches!(self.this().kind, NodeKind::Approval { .. });
        let compensates = matches!(self.this().kind, NodeKind::Compensation { .. });
        // Where there is no approval to wait for, an approval node leaves the running to its target.
        let report = |task: &Task| match task.status() {
            Status::Planned if only_asks => Progress { stop: None, ..Progress::at(task) },
            _ => Progress::at(task),
        };
        loop {
            let found = match self.task_at(place).await {
                Ok(found) => found,
                // Not knowing a step's task, the node cannot say more than it did.
                Err(refusal) => return self.interrupted(refusal, None),
            };
            let as_found = || found.as_ref().map_or_else(|| Progress::stopped(NodeState::default()), report);
            let waits =
                found.as_ref().filter(|task| task.challenge().is_some() || task.phase == Phase::Planned && !only_asks);
            if !self.may_go() || waits.is_none() && !found.as_ref().is_none_or(is_void) {
                return as_found();
            }
            if self.host.gate() == Gate::OutOfTime && !compensates {
                return Progress { stop: Some(failed(&WorkflowError::BudgetExhausted)), ..as_found() };
            }
            if let Some(task) = waits {
                let asked = task.challenge().map(|challenge| challenge.approval_id);
                let answer = self.drive.supplied.approvals.iter().find(|answer| Some(answer.approval_id) == asked);
                match self.host.execute(task, answer.cloned()).await {
                    Ok(task) if is_void(&task) => continue,
                    Ok(task) => return report(&task),
                    Err(refusal) => return self.interrupted(refusal, Some(task)),
                }
            }
            let node = &self.drive.workflow.nodes[place.node];
            let of = StepOf {
                run: self.drive.run,
                compensates,
                keeps_result: self.drive.workflow.graph.is_read[place.node],
                uses_references: self.drive.workflow.uses_references(node, request),
            };
            let mut reservation = None;
            if !request.references().is_empty() {
                reservation = Some(self.host.reserve(MemoryUse::Request).await);
            }
            let filled = self.fill(request, item);
            if let (Some(reservation), Ok(filled)) = (&mut reservation, &filled) {
                reservation.shrink_to(Size::of_value(filled).memory_bytes());
            }
            // Planning refuses a field that a read ignores, but a run that is already stored may have one.
            let request = match filled.and_then(|value| Ok(Submission::read(value)?.request)) {
                Ok(request) => request,
                Err(error) => return Progress::stopped(failed(&error)),
            };
            let key = self.drive.workflow.step_key(self.drive.run, place);
            let replaces = found.as_ref().map(|task| task.id);
            match self.host.start(NewStep { key, request, of, replaces, runs: !only_asks }).await {
                Ok(Some(task)) => return report(&task),
                Ok(None) => {}
                Err(refusal) if refusal.is_about_the_request() => {
                    return Progress::stopped(NodeState {
                        error: Some(scrub(&refusal.to_string())),
                        ..NodeState::of(NodeStatus::Failed)
                    });
                }
                Err(refusal) => return self.interrupted(refusal, None),
            }
        }
    }

    /// A step that could not be taken further for a reason that may pass. That is no failure of it.
    fn interrupted(&self, refusal: Refusal, task: Option<&Task>) -> Progress {
        let unknown =
            self.drive.before.status == NodeStatus::RecoveryRequired || matches!(refusal, Refusal::Unrecorded(_));
        let status = if unknown { NodeStatus::RecoveryRequired } else { NodeStatus::Pending };
        let progress = task.filter(|_| !unknown).map_or_else(|| Progress::stopped(NodeState::of(status)), Progress::at);
        let is_only_a_halt = matches!(refusal, Refusal::WorkflowHalted(_) | Refusal::ShuttingDown);
        Progress { error: (!is_only_a_halt).then(|| refusal.into()), ..progress }
    }
}
