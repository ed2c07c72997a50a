//! Which attempt of which workflow step a task is, and what an attempt takes over from the one before it.

use serde::{Deserialize, Serialize};

use super::{Task, approval::Approval, draft::Draft};
use crate::{id::TaskId, policy::Outcome, request::Plan};

/// A task's place in its run. Each attempt of a step is a task of its own.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct StepAttempt {
    /// The position of the step's node in the definition.
    pub node: usize,
    /// The index of the step's item or branch.
    #[serde(skip_serializing_if = "is_default")]
    pub lane: usize,
    /// How many times the whole run had been retried when this attempt was planned.
    #[serde(skip_serializing_if = "is_default")]
    pub round: u32,
    /// How many attempts of the step have failed before this one, in the same round.
    #[serde(skip_serializing_if = "is_default")]
    pub retries: u32,
    /// Whether the step has a `retry`. Such a step slows down by itself, so the circuit breaker does not count its
    /// failures, and it waits for an open circuit instead of failing.
    #[serde(skip_serializing_if = "is_default")]
    pub has_retry: bool,
    /// The latest earlier attempt that took effect although its evidence did not hold. A rollback must undo that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub applied_earlier: Option<TaskId>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Task {
    /// Whether the task is an attempt of a workflow step that has a `retry`.
    pub(super) fn has_retry(&self) -> bool {
        self.step.is_some() && self.step_attempt().is_some_and(|attempt| attempt.has_retry)
    }
}

impl Draft {
    /// Lets this attempt of a step run on the approval that a person gave to the attempt before it, provided that they
    /// would be shown the same thing now.
    ///
    /// A standing approval is not carried over. It may have been revoked or used up, so policy decides about it anew.
    pub fn carry_approval_from(&mut self, previous: &Task, previous_plan: &Plan) {
        let task = &mut self.creation.task;
        let Some(approval) = &previous.notes.approved_by else { return };
        let was_asked = previous.decision.outcome == Outcome::Confirm;
        let is_same_change = task.input_digest == previous.input_digest && self.plan.surveyed == previous_plan.surveyed;
        let has_new_warning =
            task.notes.warning.is_some() && task.obstacle().is_none() && task.notes.warning != previous.notes.warning;
        let is_same_question = task.decision.reason == previous.decision.reason && !has_new_warning;
        if task.challenge().is_some() && was_asked && is_same_change && is_same_question {
            task.notes.approved_by = Some(Approval { task_id: task.id, ..approval.clone() });
        }
    }
}
