//! The three replies of a harness tool.

use std::borrow::Cow;

use melra_actors::{Planned, Report};
use melra_core::{
    id::TaskId,
    policy::Mode,
    task::{Phase, Status, Task, approval::Denial},
    time::Timestamp,
};
use serde::Serialize;
use serde_json::Value;

use crate::{
    brief::output_of,
    call::{DECLINED, naming_task},
    elicitation::NotApproved,
};

const UNANSWERED: &str = "The app's form was closed with no answer, which is no refusal, and nothing ran. Show the person \
                          what will happen and ask; if they agree, call approve with this taskId and phrase.";

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Brief<'a> {
    status: &'static str,
    task_id: Option<TaskId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<&'a str>,
    #[serde(flatten)]
    held: Option<Held>,
    #[serde(skip_serializing_if = "Option::is_none")]
    result: Option<Cow<'a, Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    warning: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    denial: Option<&'a Denial>,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<&'static str>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Held {
    #[serde(skip_serializing_if = "Option::is_none")]
    phrase: Option<String>,
    expires_at: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    undoable: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    executable: Option<String>,
    next: String,
}

impl<'a> Brief<'a> {
    fn new(status: &'static str, task: &'a Task) -> Self {
        // Once a task has failed for its obstacle, the error says the same.
        let is_repeated = task.obstacle().is_some() && task.challenge().is_none();
        let warning = if is_repeated { None } else { task.notes.warning.as_deref() };
        Self { status, task_id: Some(task.id), warning, denial: task.notes.denial.as_ref(), ..Self::default() }
    }

    pub(super) fn with_result(self, result: Option<Value>) -> Self {
        Self { result: result.map(Cow::Owned).or(self.result), ..self }
    }

    pub(super) fn of(report: &'a Report) -> Self {
        let task = &report.task;
        let note = report.task.next();
        match task.phase {
            Phase::Held { .. } => Self::held(task, None),
            Phase::Blocked => Self { reason: Some(&task.decision.reason), note, ..Self::new("blocked", task) },
            _ => Self {
                result: output_of(report).or(task.notes.result.as_deref().map(Cow::Borrowed)),
                error: task.notes.error.as_deref(),
                note,
                ..Self::new(task.status().name(), task)
            },
        }
    }

    pub(super) fn held(task: &'a Task, planned: Option<&Planned>) -> Self {
        let next = match task.mode {
            Mode::Developer => {
                "Show the person what will happen and ask; if they agree, call approve with this taskId and phrase."
            }
            Mode::Enforced => {
                "Ask the person to approve it with `melra approve <taskId> --mode enforced` or \
                 `melra console --mode enforced`, then call approve with this taskId."
            }
        };
        let held = task.challenge().map(|challenge| Held {
            phrase: (task.mode == Mode::Developer).then(|| challenge.phrase()),
            expires_at: challenge.expires_at,
            undoable: planned.and_then(|planned| planned.outlook().undoable),
            executable: planned.and_then(Planned::executable),
            next: naming_task(next, task),
        });
        Self { held, ..Self::new("approval_required", task) }
    }

    pub(super) fn not_approved(task: &'a Task, why: NotApproved) -> Self {
        if task.status() != Status::AwaitingApproval {
            return Self {
                error: task.notes.error.as_deref(),
                note: task.next(),
                ..Self::new(task.status().name(), task)
            };
        }
        let brief = Self::held(task, None);
        let held = brief.held.map(|held| match why {
            NotApproved::Declined => Held { phrase: None, next: DECLINED.into(), ..held },
            NotApproved::Unanswered => Held { next: UNANSWERED.into(), ..held },
        });
        Self { held, ..brief }
    }

    pub(super) fn nothing_pending(task: &'a Task) -> Self {
        let note = match task.notes.denial {
            Some(_) => task.next(),
            None => {
                Some("It awaits no approval; melra_task_status, with output: true for a command, says how it went.")
            }
        };
        let error = task.notes.error.as_deref();
        Self { reason: Some("no_approval_pending"), error, note, ..Self::new("blocked", task) }
    }
}
