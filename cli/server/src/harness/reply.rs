//! The JSON reply of a harness tool, such as `write_file`. It says that the task awaits approval, that it is blocked,
//! or how it ended.

use std::borrow::Cow;

use melra_actors::{PlannedTask, Report};
use melra_core::{
    id::TaskId,
    policy::Mode,
    task::{Phase, Status, Task, approval::Denial, view::ExplanationView},
    time::Timestamp,
};
use serde::Serialize;
use serde_json::Value;

use crate::{
    elicitation::NotApproved,
    reply::{DECLINED_ADVICE, compact_result, fill_in_task_id},
};

/// The advice to an agent after an approval form was closed without an answer.
const UNANSWERED_ADVICE: &str = "The app's form was closed with no answer, which is no refusal, and nothing ran. Show the person \
                          what will happen and ask; if they agree, call approve with this taskId and phrase.";

/// The advice to an agent whose wait for an operator has run out.
const UNDECIDED_ADVICE: &str = "Nobody has decided yet, and nothing ran. Remind the person of `melra approve <taskId> \
                                --mode enforced`; approve with wait: true waits again.";

/// The reply of every harness tool. Fields that do not apply are left out.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct HarnessReply<'a> {
    /// `approval_required`, `blocked`, or else the task's status.
    status: &'static str,
    task_id: Option<TaskId>,
    /// Why the call is blocked.
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<&'a str>,
    /// Why policy asks or denies, and how to make it stop asking.
    #[serde(flatten)]
    explanation: Option<ExplanationView>,
    #[serde(flatten)]
    approval: Option<PendingApproval>,
    #[serde(skip_serializing_if = "Option::is_none")]
    result: Option<Cow<'a, Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    warning: Option<&'a str>,
    /// Why a person denied the task, if one did.
    #[serde(skip_serializing_if = "Option::is_none")]
    denial: Option<&'a Denial>,
    /// What the agent should do next.
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<&'static str>,
}

/// The fields that a reply has while its task awaits approval.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct PendingApproval {
    /// The phrase that approves the task. It is withheld in enforced mode, and after the person has declined.
    #[serde(skip_serializing_if = "Option::is_none")]
    phrase: Option<String>,
    expires_at: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    undoable: Option<bool>,
    /// The program that a command would run.
    #[serde(skip_serializing_if = "Option::is_none")]
    executable: Option<String>,
    /// How to get the approval.
    next: String,
}

impl<'a> HarnessReply<'a> {
    fn new(status: &'static str, task: &'a Task) -> Self {
        // A task that could not run at planning has a warning that says why. Once the task has failed for that reason,
        // its error says the same.
        let error_repeats_warning = task.obstacle().is_some() && task.challenge().is_none();
        let warning = if error_repeats_warning { None } else { task.notes.warning.as_deref() };
        Self {
            status,
            task_id: Some(task.id),
            explanation: task.brief_explanation(),
            warning,
            denial: task.notes.denial.as_ref(),
            ..Self::default()
        }
    }

    /// Replaces the reply's result with `result`, if there is one.
    pub(super) fn with_result(mut self, result: Option<Value>) -> Self {
        if let Some(result) = result {
            self.result = Some(Cow::Owned(result));
        }
        self
    }

    /// Builds the reply for a task in any phase.
    pub(super) fn from_report(report: &'a Report) -> Self {
        let task = &report.task;
        let note = task.advice();
        match task.phase {
            Phase::Held { .. } => Self::approval_required(task, None),
            Phase::Blocked => Self { reason: Some(&task.decision.reason), note, ..Self::new("blocked", task) },
            _ => {
                let stored_result = task.notes.result.as_deref().map(Cow::Borrowed);
                Self {
                    result: compact_result(report).or(stored_result),
                    error: task.notes.error.as_deref(),
                    note,
                    ..Self::new(task.status().name(), task)
                }
            }
        }
    }

    /// Builds the reply for a task that awaits approval. `planned` adds details if this call planned the task.
    pub(super) fn approval_required(task: &'a Task, planned: Option<&PlannedTask>) -> Self {
        let next = match task.mode {
            Mode::Developer => {
                "Show the person what will happen and ask; if they agree, call approve with this taskId and phrase."
            }
            Mode::Enforced => {
                "Ask the person to approve it with `melra approve <taskId> --mode enforced` or \
                 `melra console --mode enforced`, and at once call approve with this taskId and wait: true, which \
                 waits for their decision."
            }
        };
        let approval = task.challenge().map(|challenge| PendingApproval {
            phrase: match task.mode {
                Mode::Developer => Some(challenge.phrase()),
                Mode::Enforced => None,
            },
            expires_at: challenge.expires_at,
            undoable: planned.and_then(|planned| planned.change_preview().undoable),
            executable: planned.and_then(PlannedTask::executable),
            next: fill_in_task_id(next, task),
        });
        Self { approval, ..Self::new("approval_required", task) }
    }

    /// Builds the reply for a task whose approval form brought no approval.
    pub(super) fn not_approved(task: &'a Task, reason: NotApproved) -> Self {
        if task.status() != Status::AwaitingApproval {
            return Self {
                error: task.notes.error.as_deref(),
                note: task.advice(),
                ..Self::new(task.status().name(), task)
            };
        }

        let mut reply = Self::approval_required(task, None);
        if let Some(approval) = &mut reply.approval {
            match reason {
                NotApproved::Declined => {
                    approval.phrase = None;
                    approval.next = DECLINED_ADVICE.into();
                }
                NotApproved::Unanswered => approval.next = UNANSWERED_ADVICE.into(),
            }
        }
        reply
    }

    /// Builds the reply for a task on which no operator decided while the call waited.
    pub(super) fn undecided(task: &'a Task) -> Self {
        let mut reply = Self::approval_required(task, None);
        if let Some(approval) = &mut reply.approval {
            approval.next = fill_in_task_id(UNDECIDED_ADVICE, task);
        }
        reply
    }

    /// Builds the reply of `approve` for a task that awaits no approval.
    pub(super) fn no_approval_pending(task: &'a Task) -> Self {
        let note = match task.notes.denial {
            Some(_) => task.advice(),
            None => {
                Some("It awaits no approval; melra_task_status, with output: true for a command, says how it went.")
            }
        };
        let error = task.notes.error.as_deref();
        Self { reason: Some("no_approval_pending"), error, note, ..Self::new("blocked", task) }
    }
}
