//! A task: its record, and the one state machine that moves it, live and in recovery alike.

#[doc(hidden)]
pub mod access;
mod advice;
pub mod approval;
mod claim;
#[doc(hidden)]
pub mod draft;
#[doc(hidden)]
pub mod driver;
#[doc(hidden)]
pub mod execution;
mod fleet;
pub mod judgement;
pub mod machine;
#[doc(hidden)]
pub mod observation;
pub mod planning;
pub mod receipt;
pub mod reconcile;
pub mod records;
pub mod report;
pub mod screen;
mod settle;
pub mod step;
pub mod undo;
pub mod view;
mod warning;

use serde::{Deserialize, Serialize};

use crate::{
    adapter::{ClaimSurvey, Confinement},
    evidence::KernelCheck,
    id::{CertificateId, ProcessId, ReceiptId, TaskId},
    names::named,
    operation::Kind,
    place::Host,
    policy::{Decision, Mode, grants::Charge},
    redact::{Redacted, scrub},
    time::Timestamp,
};
use approval::{Approval, Challenge, Denial};
pub use warning::{SAME_EFFECT, Warning};

const CANNOT_RUN: &str = "cannot_run_now:";
const CIRCUIT_ADVICE: &str = "it kept not answering, and is tried again after the policy's circuitBreaker.cooldownMs";

named!(Status {
    Planned = "planned",
    AwaitingApproval = "awaiting_approval",
    PolicyBlocked = "policy_blocked",
    Running = "running",
    Verifying = "verifying",
    VerifiedSuccess = "verified_success",
    Partial = "partial",
    Failed = "failed",
    BudgetExhausted = "budget_exhausted",
    Cancelled = "cancelled",
    WaitingUser = "waiting_user",
    RecoveryRequired = "recovery_required",
});

named!(Guarantee {
    ReadOnly = "read-only",
    AtMostOnce = "at-most-once",
    ReconciliationRequired = "reconciliation-required",
});

impl Status {
    /// Whether a task in this status stays in it for good.
    pub fn is_final(self) -> bool {
        use Status::*;
        matches!(self, PolicyBlocked | VerifiedSuccess | Partial | Failed | BudgetExhausted | Cancelled)
    }
}

/// The readable record of a task. All of it is redacted; the exact request is sealed beside it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Task {
    pub id: TaskId,
    pub phase: Phase,
    pub workspace: String,
    /// In a fleet, the machine that it was planned on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<Host>,
    pub mode: Mode,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<step::StepOf>,
    pub request: Redacted,
    pub capability: String,
    pub target: String,
    pub principal: String,
    pub guarantee: Guarantee,
    /// Identifies the whole request.
    pub input_digest: String,
    /// Identifies the operation in its workspace, whoever asks and why.
    pub effect_digest: String,
    pub decision: Decision,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub receipt_ids: Vec<ReceiptId>,
    /// What a read had been charged when a crash sent it back to be tried again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub paid: Option<Charge>,
    #[serde(flatten)]
    pub notes: Notes,
}

/// What a task gathers on its way. Each part is shown under the same name once it is set.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Notes {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approved_by: Option<Approval>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub denial: Option<Denial>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<Redacted>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warning: Option<String>,
    /// Dispatches so far. Only a read has more than one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attempts: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub certificate_id: Option<CertificateId>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub kernel_checks: Vec<KernelCheck>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idempotency_key: Option<String>,
    /// Which task this is, from 1, of those planned under its idempotency key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attempt: Option<u32>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub judgements: Vec<judgement::Judgement>,
    /// The authenticated client that planned it. No other client can reach it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client: Option<String>,
    #[serde(flatten)]
    pub confinement: Confinement,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum Phase {
    Planned,
    /// `until` is the challenge's expiry, or once an operator has approved, that decision's.
    Held {
        challenge: Challenge,
        until: Timestamp,
    },
    Blocked,
    Running(Claim),
    Verifying(Claim),
    /// It ran, and the rest of `proof` is up to judges.
    Judging {
        claim: Claim,
        until: Timestamp,
        proof: receipt::Proof,
    },
    /// `ask_again` while recovery may still learn something unaided.
    Parked {
        claim: Claim,
        since: Timestamp,
        ask_again: bool,
    },
    /// `dispatched` unless it is certain that nothing was sent.
    Ended {
        ending: Ending,
        dispatched: bool,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Verified,
    Partial,
    Failed,
    OutOfTime,
    Cancelled,
    /// Its approval expired.
    Lapsed,
    /// Its process was told to exit, which says nothing about whether it is still wanted.
    Interrupted,
}

/// What was true at the dispatch.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Claim {
    pub owner: ProcessId,
    pub started_at: Timestamp,
    /// In a fleet, the owner's machine.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    /// In a fleet, when the owner's budget ends. A parked task keeps it only while its owner has not been heard from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deadline: Option<Timestamp>,
    /// For the retries of a read. A restart begins with a new claim.
    #[serde(skip)]
    pub surveyed: ClaimSurvey,
    /// Whether an earlier attempt of this read may have reached its target.
    #[serde(skip)]
    pub reached: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub charge: Option<Charge>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub files: Option<FileStates>,
    /// The reconciliation predicates, by position, that were not known to be false. They prove nothing later.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub already_held: Vec<usize>,
}

/// Keyed digests of the files that a change touches, as they were and as it means to leave them.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileStates {
    pub before: String,
    pub intended: Option<String>,
}

impl Task {
    pub fn status(&self) -> Status {
        match &self.phase {
            Phase::Planned => Status::Planned,
            Phase::Held { .. } => Status::AwaitingApproval,
            Phase::Blocked => Status::PolicyBlocked,
            Phase::Running(_) => Status::Running,
            Phase::Verifying(_) => Status::Verifying,
            Phase::Judging { .. } => Status::WaitingUser,
            Phase::Parked { .. } => Status::RecoveryRequired,
            Phase::Ended { ending: Ending::Verified, .. } => Status::VerifiedSuccess,
            Phase::Ended { ending: Ending::Partial, .. } => Status::Partial,
            Phase::Ended { ending: Ending::Failed, .. } => Status::Failed,
            Phase::Ended { ending: Ending::OutOfTime, .. } => Status::BudgetExhausted,
            Phase::Ended { ending: Ending::Cancelled | Ending::Lapsed | Ending::Interrupted, .. } => Status::Cancelled,
        }
    }

    /// The process that is working on it.
    pub fn owner(&self) -> Option<ProcessId> {
        if let Phase::Running(claim) | Phase::Verifying(claim) = &self.phase { Some(claim.owner) } else { None }
    }

    pub fn challenge(&self) -> Option<&Challenge> {
        if let Phase::Held { challenge, .. } = &self.phase { Some(challenge) } else { None }
    }

    /// The operator's approval that lets it run in a process of this mode, while it waits to be executed.
    pub fn usable_approval(&self, process: Mode) -> Option<&Approval> {
        let counts = |approval: &&Approval| approval.provenance.channel >= self.mode.max(process).into();
        self.challenge().and(self.notes.approved_by.as_ref()).filter(counts)
    }

    /// Whether it waits for a person, as a process of this mode sees it.
    pub fn needs_approval(&self, process: Mode) -> bool {
        self.challenge().is_some() && self.usable_approval(process).is_none()
    }

    pub fn is_change(&self) -> bool {
        self.decision.effect.is_change()
    }

    /// The kind of the task's operation. `None` if a version of MELRA with more kinds stored the task.
    pub fn kind(&self) -> Option<Kind> {
        self.kind_and_action().map(|(kind, _)| kind)
    }

    /// Whether the task's operation is this action of this kind, as in `is_action(Kind::Mcp, McpAction::Call)`.
    pub fn is_action<Action: std::str::FromStr + PartialEq>(&self, kind: Kind, action: Action) -> bool {
        match self.kind_and_action() {
            Some((own_kind, own_action)) if own_kind == kind => own_action.parse().ok() == Some(action),
            _ => false,
        }
    }

    /// Splits the capability, which is stored as `<kind>.<action>`.
    fn kind_and_action(&self) -> Option<(Kind, &str)> {
        let (kind, action) = self.capability.split_once('.')?;
        Some((kind.parse().ok()?, action))
    }

    /// The task's warning as a type, for code that acts on it.
    pub fn typed_warning(&self) -> Option<Warning<'_>> {
        self.notes.warning.as_deref().map(Warning::parse)
    }

    /// Whether its exact result is stored, for a caller whose call timed out or was lost.
    fn keeps_output(&self) -> bool {
        matches!(self.capability.as_str(), "terminal.run" | "terminal.stop")
    }

    pub fn is_overdue(&self, now: Timestamp) -> bool {
        matches!(self.phase, Phase::Held { until, .. } | Phase::Judging { until, .. } if now >= until)
    }

    /// Whether it is over and sent nothing, so that its idempotency key may be used again.
    pub fn ended_undispatched(&self) -> bool {
        matches!(self.phase, Phase::Blocked | Phase::Ended { dispatched: false, .. })
    }

    /// Whether it was planned while the same change was parked, and so may be a repeat.
    pub fn may_repeat_a_change(&self) -> bool {
        self.notes.warning.as_ref().is_some_and(|warning| warning.starts_with(SAME_EFFECT))
    }

    /// Why it could not have run when it was planned.
    pub fn obstacle(&self) -> Option<&str> {
        self.notes.warning.as_ref()?.strip_prefix(CANNOT_RUN)
    }

    /// Warns, on a task that is being planned and has no other warning, that its target's circuit is open.
    pub fn note_open_circuit(&mut self) {
        let warning = format!("{CANNOT_RUN}{}; {CIRCUIT_ADVICE}", self.circuit_error());
        self.notes.warning.get_or_insert(warning);
    }

    fn circuit_error(&self) -> String {
        format!("circuit_open:{}", self.target)
    }

    /// Warns, on a read that is being planned, that these fields of its request have no effect.
    pub fn note_ignored_fields(&mut self, names: &[String]) {
        if names.is_empty() {
            return;
        }
        let ignored = scrub(&format!("fields_ignored: {} made no use of {}", self.capability, names.join(", ")));
        self.notes.warning = Some(match self.notes.warning.take() {
            Some(warning) => format!("{warning}; {ignored}"),
            None => ignored,
        });
    }

    pub fn goal(&self) -> &str {
        self.request["goal"].as_str().unwrap_or_default()
    }
}
