//! Asking a person, and what their answer is bound to.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;

use super::{Phase, Task};
use crate::{
    id::{ApprovalId, TaskId},
    names::named,
    policy::Mode,
    refusal::Refusal,
    store::Vault,
    time::Timestamp,
};

named!(
    /// The more trusted is the greater.
    Channel { InBand = "in_band", OutOfBand = "out_of_band" }
);
named!(DenialReason { WrongTarget = "wrong_target", TooBroad = "too_broad", NotNow = "not_now", Never = "never", Other = "other" });

/// The channel of what an operator decides in a process of this mode, and the least that counts in it.
impl From<Mode> for Channel {
    fn from(mode: Mode) -> Self {
        if mode == Mode::Enforced { Self::OutOfBand } else { Self::InBand }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Challenge {
    pub approval_id: ApprovalId,
    pub task_id: TaskId,
    pub action_digest: String,
    pub expires_at: Timestamp,
}

/// A challenge, echoed by the agent.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Answer {
    pub approval_id: ApprovalId,
    #[schemars(length(min = 1, max = 256))]
    pub phrase: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Approval {
    pub approval_id: ApprovalId,
    pub task_id: TaskId,
    #[serde(flatten)]
    pub provenance: Provenance,
}

/// Who approved, how, and what they were shown.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Provenance {
    pub render_digest: String,
    pub channel: Channel,
    pub approver: String,
    pub decided_at: Timestamp,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Denial {
    pub reason: DenialReason,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    pub channel: Channel,
    pub approver: String,
    pub decided_at: Timestamp,
}

impl std::fmt::Display for Denial {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "the person denied it ({})", self.reason)?;
        match &self.note {
            Some(note) => write!(out, " and wrote: {note}"),
            None => Ok(()),
        }
    }
}

impl Challenge {
    /// The phase of a task that starts to wait for a person.
    pub(super) fn hold(task: &Task, approval_id: ApprovalId, expires_at: Timestamp, vault: &dyn Vault) -> Phase {
        let action_digest = vault.digest("action", format!("{}:{}", task.id, task.effect_digest).as_bytes());
        Phase::Held { challenge: Self { approval_id, task_id: task.id, action_digest, expires_at }, until: expires_at }
    }

    pub fn phrase(&self) -> String {
        format!("APPROVE {:.12}", self.action_digest)
    }

    pub(super) fn check(&self, answer: &Answer) -> Result<(), Refusal> {
        if answer.approval_id != self.approval_id {
            return Err(Refusal::ApprovalIdMismatch);
        }
        let matches = bool::from(answer.phrase.as_bytes().ct_eq(self.phrase().as_bytes()));
        matches.then_some(()).ok_or(Refusal::ApprovalPhraseMismatch)
    }

    /// Identifies all that an approval screen shows of `task`.
    pub fn render_digest(&self, task: &Task, vault: &dyn Vault) -> String {
        let shown = (self, &task.input_digest, task.place().to_string(), &task.decision, &task.notes.warning);
        vault.digest("render", &crate::to_json(&shown))
    }

    pub(super) fn approval(
        &self,
        task: &Task,
        approver: String,
        channel: Channel,
        now: Timestamp,
        vault: &dyn Vault,
    ) -> Approval {
        let render_digest = self.render_digest(task, vault);
        let provenance = Provenance { render_digest, channel, approver, decided_at: now };
        Approval { approval_id: self.approval_id, task_id: task.id, provenance }
    }
}
