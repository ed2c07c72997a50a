//! Tasks as clients see them.

use serde::{Deserialize, Serialize};

use super::{Ending, Guarantee, Notes, Phase, Status, Task, approval::Challenge};
use crate::{
    evidence::Predicate,
    id::{ReceiptId, RunId, TaskId},
    identity::Identity,
    operation::{Effect, Operation, Risk, Trait},
    policy::{Decision, Mode},
    redact::Redacted,
    request::{Budget, Request},
    time::Timestamp,
};

pub const ASK_THE_OPERATOR: &str = "Ask the person to approve it with `melra approve` or `melra console`, then call melra_execute with only the taskId.";

/// How much of an open challenge a reader is shown.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Disclosure {
    WithPhrase,
    WithoutPhrase,
    Nothing,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChallengeView {
    #[serde(flatten)]
    pub challenge: Challenge,
    #[serde(skip_serializing_if = "Option::is_none")]
    phrase: Option<String>,
}

#[derive(Debug, Serialize)]
#[serde(untagged)]
enum ShownRequest<'a> {
    Redacted(&'a Redacted),
    Exact(&'a Request),
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TaskView<'a> {
    id: TaskId,
    status: Status,
    request: ShownRequest<'a>,
    policy_decision: &'a Decision,
    #[serde(skip_serializing_if = "Option::is_none")]
    approval: Option<ChallengeView>,
    receipt_ids: &'a [ReceiptId],
    #[serde(flatten)]
    notes: &'a Notes,
    #[serde(skip_serializing_if = "Option::is_none")]
    parked_at: Option<Timestamp>,
    mode: Mode,
    #[serde(skip_serializing_if = "Option::is_none")]
    host: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    workflow_id: Option<RunId>,
    created_at: Timestamp,
    updated_at: Timestamp,
}

/// What an agent needs of a task for its next call.
#[derive(Debug, Clone, Serialize)]
pub struct TaskBrief {
    id: TaskId,
    status: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    approval: Option<ChallengeView>,
    /// Why policy denied it.
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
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
    metadata: Metadata<'a>,
}

#[derive(Debug, Serialize)]
struct Metadata<'a> {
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
    /// An enforced task has no phrase, whoever looks.
    pub fn challenge_view(&self, disclosure: Disclosure) -> Option<ChallengeView> {
        let challenge = self.challenge().filter(|_| disclosure != Disclosure::Nothing)?.clone();
        let phrase = (disclosure == Disclosure::WithPhrase && self.mode == Mode::Developer).then(|| challenge.phrase());
        Some(ChallengeView { challenge, phrase })
    }

    pub fn view(&self, disclosure: Disclosure) -> TaskView<'_> {
        TaskView {
            id: self.id,
            status: self.status(),
            request: ShownRequest::Redacted(&self.request),
            policy_decision: &self.decision,
            approval: self.challenge_view(disclosure),
            receipt_ids: &self.receipt_ids,
            notes: &self.notes,
            parked_at: if let Phase::Parked { since, .. } = self.phase { Some(since) } else { None },
            mode: self.mode,
            host: self.host.as_ref().map(|host| host.name.as_str()),
            workflow_id: self.step.map(|step| step.run),
            created_at: self.created_at,
            updated_at: self.updated_at,
        }
    }

    pub fn brief(&self) -> TaskBrief {
        let Notes { error, warning, denial, judgements, .. } = self.notes.clone();
        TaskBrief {
            id: self.id,
            status: self.status(),
            approval: self.challenge_view(Disclosure::WithPhrase),
            reason: (self.phase == Phase::Blocked).then(|| self.decision.reason.clone()),
            notes: Notes { error, warning, denial, judgements, ..Notes::default() },
        }
    }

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
            metadata: Metadata { goal: &request.goal },
        }
    }

    /// One sentence that tells an agent what to do with a task that is not verified.
    pub fn next(&self) -> Option<&'static str> {
        Some(match &self.phase {
            Phase::Planned => "Call melra_execute with this taskId.",
            Phase::Held { .. } if self.notes.approved_by.is_some() => {
                "An operator has approved this; call melra_execute with this taskId."
            }
            Phase::Held { .. } if self.mode == Mode::Enforced => ASK_THE_OPERATOR,
            Phase::Held { .. } if self.notes.warning.is_some() => {
                "Read the warning first, and only if it is still wanted ask the person and call melra_execute with the approval."
            }
            Phase::Held { .. } => {
                "Ask the person, and if they agree call melra_execute with approval {approvalId, phrase}."
            }
            Phase::Blocked => self.way_past_denial(),
            Phase::Running(_) | Phase::Verifying(_) => "It is in progress; poll melra_task_status.",
            Phase::Judging { .. } if self.mode == Mode::Enforced => {
                "It ran; ask the person to answer its judgements with `melra judge`."
            }
            Phase::Judging { .. } => "It ran; have someone other than you answer its judgements with melra_task_judge.",
            Phase::Parked { ask_again: true, .. } => {
                "The change may have happened, so never repeat it; call melra_execute with this taskId to check again."
            }
            Phase::Parked { .. } => {
                "The change may have happened, so never repeat it; ask the person to check and settle it with `melra resolve`."
            }
            Phase::Ended { ending, dispatched } => match ending {
                Ending::Verified => return None,
                Ending::Partial => {
                    "It ran but a check failed; read the evidence, and fix what is wrong with a new plan."
                }
                Ending::Failed if *dispatched => {
                    "It ran and failed; read the error and the output before planning again."
                }
                Ending::Failed => "Nothing was changed; read the error, and plan again once its cause is gone.",
                Ending::OutOfTime => "Plan again with a larger budget.maxDurationMs.",
                Ending::Cancelled if self.notes.denial.is_some() => {
                    "The person said no; read the denial before planning again."
                }
                Ending::Cancelled | Ending::Lapsed | Ending::Interrupted => "Plan again if it is still wanted.",
            },
        })
    }

    /// What would get a request past the rule that denied it.
    pub fn way_past_denial(&self) -> &'static str {
        match self.decision.reason.split(':').next().unwrap_or_default() {
            "freeform_constraints_not_enforceable" => {
                "Plan again without constraints; use forbiddenEffects and requiredEvidence."
            }
            "effect_forbidden_by_request" => {
                "The request's own forbiddenEffects bar this operation; change one or the other."
            }
            "mutation_requires_evidence" => {
                r#"Plan again with requiredEvidence, such as [{"type":"exit_code","value":0}]."#
            }
            "command_not_allowlisted" => {
                "Use a program in the policy's allowedCommands, or have it added; shells never run."
            }
            "destination_domain_not_allowed" => {
                "Use an http(s) URL that the policy's allowedDomains and allowLocalhost admit."
            }
            _ => {
                "Policy denies this for policyDecision.reason; change the request, or ask the person to change the policy."
            }
        }
    }
}
