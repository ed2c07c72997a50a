//! The three replies of a harness tool.

use melra_actors::Report;
use melra_core::{
    id::TaskId,
    policy::Mode,
    task::{Phase, Status, Task},
    time::Timestamp,
};
use serde::Serialize;
use serde_json::Value;

use crate::call::NOT_APPROVED;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Brief<'a> {
    status: &'static str,
    task_id: Option<TaskId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<&'a str>,
    #[serde(flatten)]
    held: Option<Held<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    result: Option<&'a Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<&'static str>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Held<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    phrase: Option<String>,
    expires_at: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    warning: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    undoable: Option<bool>,
    next: &'static str,
}

impl<'a> Brief<'a> {
    fn new(status: &'static str, task: &Task) -> Self {
        Self { status, task_id: Some(task.id), ..Self::default() }
    }

    pub(super) fn of(Report { task, output, .. }: &'a Report) -> Self {
        let note = task.next();
        match task.phase {
            Phase::Held { .. } => Self::held(task, None),
            Phase::Blocked => Self { reason: Some(&task.decision.reason), note, ..Self::new("blocked", task) },
            _ => Self {
                result: output.as_ref().map(|output| &output.result).or(task.notes.result.as_deref()),
                error: task.notes.error.as_deref(),
                note,
                ..Self::new(task.status().name(), task)
            },
        }
    }

    pub(super) fn held(task: &'a Task, undoable: Option<bool>) -> Self {
        let next = match task.mode {
            Mode::Developer => {
                "Show the person what will happen and ask; if they agree, call approve with this taskId and phrase."
            }
            Mode::Enforced => {
                "Ask the person to approve it with `melra approve` or `melra console`, then call approve with this taskId."
            }
        };
        let held = task.challenge().map(|challenge| Held {
            phrase: (task.mode == Mode::Developer).then(|| challenge.phrase()),
            expires_at: challenge.expires_at,
            warning: task.notes.warning.as_deref(),
            undoable,
            next,
        });
        Self { held, ..Self::new("approval_required", task) }
    }

    pub(super) fn not_approved(task: &'a Task) -> Self {
        if task.status() != Status::AwaitingApproval {
            return Self {
                error: task.notes.error.as_deref(),
                note: task.next(),
                ..Self::new(task.status().name(), task)
            };
        }
        let brief = Self::held(task, None);
        Self { held: brief.held.map(|held| Held { phrase: None, next: NOT_APPROVED, ..held }), ..brief }
    }

    pub(super) fn nothing_pending(task: &'a Task) -> Self {
        Self { reason: Some("no_approval_pending"), error: task.notes.error.as_deref(), ..Self::new("blocked", task) }
    }
}
