//! The records of asking a person about a task: the challenge, and the approval or denial that answers it.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;

use crate::{
    id::{ApprovalId, TaskId},
    names::named,
    policy::Mode,
    refusal::Refusal,
    time::Timestamp,
};

named!(
    /// How a person's decision reached MELRA. The more trusted channel compares as the greater.
    Channel {
        // By a route that the agent could have used itself, such as echoing a phrase.
        InBand = "in_band",
        // From an operator's process in enforced mode, which the agent cannot reach.
        OutOfBand = "out_of_band",
    }
);

named!(
    /// Why an operator said no. The agent is told, so that it can plan something better.
    DenialReason {
        WrongTarget = "wrong_target",
        TooBroad = "too_broad",
        NotNow = "not_now",
        Never = "never",
        Other = "other",
    }
);

/// Gives the channel of an operator's decisions in a process of this mode. It is also the least trusted channel that
/// such a process accepts.
impl From<Mode> for Channel {
    fn from(mode: Mode) -> Self {
        match mode {
            Mode::Developer => Self::InBand,
            Mode::Enforced => Self::OutOfBand,
        }
    }
}

/// A request that a person approve one task.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Challenge {
    pub approval_id: ApprovalId,
    pub task_id: TaskId,
    /// A keyed digest of the task's id and effect, from which the phrase is taken.
    pub action_digest: String,
    pub expires_at: Timestamp,
}

/// A challenge, echoed by the agent.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Answer {
    pub approval_id: ApprovalId,
    // This must equal `Challenge::phrase`.
    #[schemars(length(min = 1, max = 256))]
    pub phrase: String,
}

/// A person's yes to one task.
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
    // A keyed digest of what the approver was shown. See `Challenge::render_digest`.
    pub render_digest: String,
    pub channel: Channel,
    // An operator's recorded name, like `cli:ana`, or `phrase` if the agent echoed the challenge.
    pub approver: String,
    pub decided_at: Timestamp,
}

/// A person's no to one task.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Denial {
    pub reason: DenialReason,
    /// What the person wrote for the agent, redacted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    pub channel: Channel,
    /// The recorded name of the operator who was asked, like `cli:ana`.
    pub approver: String,
    pub decided_at: Timestamp,
}

impl fmt::Display for Denial {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "the person denied it ({})", self.reason)?;
        match &self.note {
            Some(note) => write!(out, " and wrote: {note}"),
            None => Ok(()),
        }
    }
}

impl Challenge {
    /// The words that an agent sends back in developer mode to say that the person agreed.
    pub fn phrase(&self) -> String {
        format!("APPROVE {:.12}", self.action_digest)
    }

    /// Refuses an answer that is not to this challenge. The phrase is compared in constant time.
    pub(super) fn check_answer(&self, answer: &Answer) -> Result<(), Refusal> {
        if answer.approval_id != self.approval_id {
            return Err(Refusal::ApprovalIdMismatch);
        }
        let is_same_phrase = bool::from(answer.phrase.as_bytes().ct_eq(self.phrase().as_bytes()));
        if !is_same_phrase {
            return Err(Refusal::ApprovalPhraseMismatch);
        }
        Ok(())
    }
}
