//! The JSON shapes in which clients see a task: in full, in brief, and as the contract that a person approves.
//!
//! A challenge is an open request that a person approve the task. In developer mode, echoing its phrase approves it.

use serde::{Deserialize, Serialize};

pub use super::advice::{ASK_THE_OPERATOR, SPLIT_THE_LINE};
use super::{
    app_call::AppCall,
    approval::Challenge,
    phase::Phase,
    session::Session,
    state::{Notes, Task},
    status::{Guarantee, Status},
    stored_request::serialize_as_sent,
};
use crate::{
    evidence::Predicate,
    id::{ReceiptId, RunId, TaskId},
    identity::Identity,
    operation::{Effect, Operation, Risk, Trait},
    policy::{Decision, Mode, Reason},
    redact::Redacted,
    request::{Budget, Request},
    time::Timestamp,
};

/// How much of an open challenge a reader is shown.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Disclosure {
    /// The challenge and the phrase that answers it, so that the reader could approve the task.
    WithPhrase,
    /// The challenge alone.
    WithoutPhrase,
    /// Not even the challenge.
    Nothing,
}

/// A challenge as a client sees it, with its phrase if the client may know that.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChallengeView {
    #[serde(flatten)]
    pub challenge: Challenge,
    #[serde(skip_serializing_if = "Option::is_none")]
    phrase: Option<String>,
}

/// Why policy decided as it did, as a client sees it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ExplanationView {
    why: String,
    /// The command with which a person can stop such requests from asking.
    #[serde(skip_serializing_if = "Option::is_none")]
    to_stop_asking: Option<String>,
}

/// The request in a [`TaskView`].
#[derive(Debug, Serialize)]
#[serde(untagged)]
enum ShownRequest<'a> {
    #[serde(serialize_with = "serialize_as_sent")]
    Redacted(&'a Redacted),
    Exact(&'a Request),
}

/// The whole of a task, as a client sees it.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TaskView<'a> {
    id: TaskId,
    status: Status,
    request: ShownRequest<'a>,
    policy_decision: &'a Decision,
    #[serde(flatten)]
    explanation: Option<ExplanationView>,
    #[serde(skip_serializing_if = "Option::is_none")]
    approval: Option<ChallengeView>,
    receipt_ids: &'a [ReceiptId],
    #[serde(flatten)]
    notes: &'a Notes,
    /// When the outcome became unknown, if the task requires recovery.
    #[serde(rename = "parkedAt", skip_serializing_if = "Option::is_none")]
    recovery_required_since: Option<Timestamp>,
    mode: Mode,
    #[serde(skip_serializing_if = "Option::is_none")]
    host: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    workflow_id: Option<RunId>,
    #[serde(flatten)]
    session: Option<Session>,
    #[serde(skip_serializing_if = "Option::is_none")]
    app_call: Option<AppCall>,
    created_at: Timestamp,
    updated_at: Timestamp,
}

/// The few fields of a task that an agent needs for its next call.
#[derive(Debug, Clone, Serialize)]
pub struct TaskBrief {
    id: TaskId,
    status: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    approval: Option<ChallengeView>,
    /// Why policy denied the task, if it did.
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
    #[serde(flatten)]
    explanation: Option<ExplanationView>,
    #[serde(flatten)]
    notes: Notes,
}

/// All that a task would do and on what terms: the thing that a person approves.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Contract<'a> {
    contract_version: &'static str,
    task_id: TaskId,
    identity: Identity,
    capability: &'a str,
    operation: &'a Operation,
    effect: Effect,
    risk: Risk,
    target: &'a str,
    traits: &'a [Trait],
    execution_guarantee: Guarantee,
    forbidden_effects: &'a [Effect],
    postconditions: &'a [Predicate],
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    reconciliation: &'a [Predicate],
    budget: Budget,
    #[serde(skip_serializing_if = "Option::is_none")]
    idempotency_key: Option<&'a str>,
    policy: &'a Decision,
    #[serde(skip_serializing_if = "Option::is_none")]
    authorization: Option<ChallengeView>,
    metadata: ContractMetadata<'a>,
}

/// The part of a contract that is only the caller's word, which MELRA neither checks nor enforces.
#[derive(Debug, Serialize)]
struct ContractMetadata<'a> {
    goal: &'a str,
}

impl ChallengeView {
    pub fn hide_phrase(&mut self) {
        self.phrase = None;
    }
}

impl<'a> TaskView<'a> {
    /// Shows the request unredacted, to the caller who has just sent it.
    pub fn with_request(self, request: &'a Request) -> Self {
        Self { request: ShownRequest::Exact(request), ..self }
    }
}

impl Task {
    /// As much of the task's open challenge as `disclosure` allows. An enforced task shows no phrase to anyone.
    pub fn challenge_view(&self, disclosure: Disclosure) -> Option<ChallengeView> {
        let challenge = self.challenge()?;
        let phrase = match disclosure {
            Disclosure::Nothing => return None,
            Disclosure::WithPhrase if self.mode == Mode::Developer => Some(challenge.phrase()),
            Disclosure::WithPhrase | Disclosure::WithoutPhrase => None,
        };
        Some(ChallengeView { challenge: challenge.clone(), phrase })
    }

    /// Why policy decided as it did. A rule is offered only while the task awaits approval.
    pub fn explanation_view(&self) -> Option<ExplanationView> {
        let explanation = self.explanation()?;
        let to_stop_asking = self.challenge().and_then(|_| explanation.command_to_stop_asking());
        Some(ExplanationView { why: explanation.why, to_stop_asking })
    }

    /// The explanation for a short reply, which has one only while the task awaits approval or is denied.
    pub fn brief_explanation(&self) -> Option<ExplanationView> {
        matches!(self.phase, Phase::Held { .. } | Phase::Blocked).then(|| self.explanation_view())?
    }

    /// The whole task, with its request redacted.
    pub fn view(&self, disclosure: Disclosure) -> TaskView<'_> {
        let recovery_required_since = match self.phase {
            Phase::Parked { since, .. } => Some(since),
            _ => None,
        };
        TaskView {
            id: self.id,
            status: self.status(),
            request: ShownRequest::Redacted(&self.request),
            policy_decision: &self.decision,
            explanation: self.explanation_view(),
            approval: self.challenge_view(disclosure),
            receipt_ids: &self.receipt_ids,
            notes: &self.notes,
            recovery_required_since,
            mode: self.mode,
            host: self.host.as_ref().map(|host| host.name.as_str()),
            workflow_id: self.step.map(|step| step.run),
            session: self.session(),
            app_call: self.app_call(),
            created_at: self.created_at,
            updated_at: self.updated_at,
        }
    }

    /// The short form of the task, for the agent that planned it. It includes the challenge's phrase.
    pub fn brief(&self) -> TaskBrief {
        let Notes { error, warning, denial, judgements, .. } = self.notes.clone();
        let reason = if self.phase == Phase::Blocked { Some(self.decision.reason.clone()) } else { None };
        TaskBrief {
            id: self.id,
            status: self.status(),
            approval: self.challenge_view(Disclosure::WithPhrase),
            reason,
            // That a change asks under `confirm` is no news to an agent.
            explanation: self.brief_explanation().filter(|_| self.decision.typed_reason() != Reason::ApprovalRequired),
            notes: Notes { error, warning, denial, judgements, ..Notes::default() },
        }
    }

    /// The task's contract. `request` is its exact request, which the contract shows unredacted.
    pub fn contract<'a>(&'a self, request: &'a Request, disclosure: Disclosure) -> Contract<'a> {
        Contract {
            contract_version: crate::CONTRACT_VERSION,
            task_id: self.id,
            identity: request.identity(),
            capability: &self.capability,
            operation: &request.operation,
            effect: self.decision.effect,
            risk: self.decision.risk,
            target: &self.target,
            traits: &self.decision.traits,
            execution_guarantee: self.guarantee,
            forbidden_effects: &request.forbidden_effects,
            postconditions: &request.required_evidence,
            reconciliation: &request.reconciliation,
            budget: request.budget,
            idempotency_key: self.notes.idempotency_key.as_deref(),
            policy: &self.decision,
            authorization: self.challenge_view(disclosure),
            metadata: ContractMetadata { goal: &request.goal },
        }
    }
}
