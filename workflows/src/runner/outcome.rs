//! What a walk of a node comes to, and how that follows from the node's tasks.

use melra_core::{
    id::TaskId,
    task::{Status, Task, view::Disclosure},
    time::Timestamp,
};

use crate::{Caller, NodeState, NodeStatus, WorkflowError, retry::Renewal};

/// Where a runner left its node.
#[derive(Debug, Clone, PartialEq)]
pub struct NodeOutcome {
    pub state: NodeState,
    /// A person's exact answer and who gave it. The answer is stored, encrypted, in the commit of the node's event.
    pub answer: Option<(String, Caller)>,
    /// An error for the caller of the advance. It does not by itself mean that the node failed.
    pub error: Option<WorkflowError>,
}

impl From<NodeState> for NodeOutcome {
    fn from(state: NodeState) -> Self {
        Self { state, answer: None, error: None }
    }
}

/// How far some of a node's steps got.
#[derive(Debug, Default)]
pub(super) struct StepProgress {
    pub task_ids: Vec<TaskId>,
    /// The state in which the steps leave their node, or `None` if they are all verified.
    pub stop_state: Option<NodeState>,
    /// An error for the caller of the advance.
    pub error: Option<WorkflowError>,
    /// When the last step ended. An earlier step may have a later time, if the clock stepped back.
    pub ended_at: Option<Timestamp>,
}

impl StepProgress {
    /// Returns the progress of steps that have no task to show, and leave their node in `state`.
    pub(super) fn stopped_in(state: NodeState) -> Self {
        Self { stop_state: Some(state), ..Self::default() }
    }

    /// Returns the progress of the single step whose newest task is `task`. A step that gets another task is pending.
    pub(super) fn of_task(task: &Task, renewal: Option<Renewal>) -> Self {
        let stop_state = if renewal.is_some() { Some(NodeState::default()) } else { stop_state_of(task) };
        Self { task_ids: vec![task.id], stop_state, error: None, ended_at: Some(task.updated_at) }
    }

    pub(super) fn has_failed_without_task(&self) -> bool {
        self.task_ids.is_empty() && self.stop_state.as_ref().is_some_and(|state| state.status.is_failure())
    }

    /// Adds steps that ran after these, all of which are verified.
    pub(super) fn merge(&mut self, other: Self) {
        self.stop_state = other.stop_state;
        self.task_ids.extend(other.task_ids);
        self.error = self.error.take().or(other.error);
        self.ended_at = other.ended_at.or(self.ended_at);
    }

    pub(super) fn into_outcome(self) -> NodeOutcome {
        let state = self.stop_state.unwrap_or(NodeState::with_status(NodeStatus::VerifiedComplete));
        NodeOutcome { state: NodeState { task_ids: self.task_ids, ..state }, answer: None, error: self.error }
    }
}

/// Returns the state in which a step's task leaves its node, or `None` if the next step may follow it.
pub(super) fn stop_state_of(task: &Task) -> Option<NodeState> {
    let (status, error) = match task.status() {
        Status::VerifiedSuccess => return None,
        Status::Planned => (NodeStatus::Pending, None),
        Status::AwaitingApproval => {
            let approval = task.challenge_view(Disclosure::WithPhrase).map(Box::new);
            return Some(NodeState { approval, ..NodeState::with_status(NodeStatus::AwaitingApproval) });
        }
        Status::PolicyBlocked => (NodeStatus::Failed, Some(format!("policy_blocked:{}", task.decision.reason))),
        Status::Failed | Status::Partial | Status::BudgetExhausted => (NodeStatus::Failed, error_of(task)),
        Status::Cancelled => (NodeStatus::Cancelled, error_of(task)),
        Status::RecoveryRequired => (NodeStatus::RecoveryRequired, error_of(task)),
        Status::Running | Status::Verifying | Status::WaitingUser => {
            (NodeStatus::RecoveryRequired, Some("task_still_in_flight".into()))
        }
    };
    Some(NodeState { error, ..NodeState::with_status(status) })
}

/// Returns a task's error, followed by the note of the operator who denied it, if there is one.
fn error_of(task: &Task) -> Option<String> {
    let error = task.notes.error.as_ref()?;
    match task.notes.denial.as_ref().and_then(|denial| denial.note.as_ref()) {
        Some(note) => Some(format!("{error}: {note}")),
        None => Some(error.clone()),
    }
}
