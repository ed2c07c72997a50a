//! The stored record of a task, and the questions that can be answered from that record alone.
//!
//! A fleet is several machines that share one store. A claim is the record that one process, the task's owner, has won
//! the right to dispatch the task.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::{
    approval::{Approval, Challenge, Channel, Denial},
    error::TaskError,
    judgement::Judgement,
    phase::Phase,
    status::{Guarantee, Status},
    warning::Warning,
    workflow_step::WorkflowStep,
};
use crate::{
    adapter::Confinement,
    evidence::KernelCheck,
    id::{CertificateId, ProcessId, ReceiptId, TaskId},
    location::{Host, WorkspaceLocation},
    operation::Kind,
    policy::{Decision, Mode, grants::Charge},
    redact::{Redacted, scrub},
    snapshot::recorder::NotUndoable,
    time::Timestamp,
};

const CIRCUIT_ADVICE: &str = "it kept not answering, and is tried again after the policy's circuitBreaker.cooldownMs";

/// The field of a command's result that says whether the command was killed for taking too long.
pub(super) const TIMED_OUT_FIELD: &str = "timedOut";

/// The readable record of a task. All of it is redacted; the exact request is stored beside it, encrypted.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Task {
    pub id: TaskId,
    pub phase: Phase,
    /// The absolute path of the workspace that the task was planned in.
    pub workspace: String,
    /// The machine that the task was planned on, in a fleet.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<Host>,
    /// The stricter of the modes that the task was planned and claimed in.
    pub mode: Mode,
    /// The task's part in a workflow run, if it is a step of one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<WorkflowStep>,
    pub request: Redacted,
    /// What grants call the operation, like `file.write`. Code should ask [`Self::kind`] or [`Self::is_action`].
    pub capability: String,
    /// What the operation acts on, such as a path or a URL.
    pub target: String,
    /// Who asked and for whom, like `human:ana/agent:bot`.
    pub principal: String,
    pub guarantee: Guarantee,
    /// A keyed digest that identifies the whole request.
    pub input_digest: String,
    /// A keyed digest that identifies the operation in its workspace, whoever asks for it and why.
    pub effect_digest: String,
    /// What policy last said, at planning or at the claim.
    pub decision: Decision,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
    /// The task's receipts, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub receipt_ids: Vec<ReceiptId>,
    /// What a read had been charged when a crash sent it back to be tried again. The next claim charges nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub paid: Option<Charge>,
    #[serde(flatten)]
    pub notes: Notes,
}

/// The optional parts of a task's record. Once a part is set, clients see it under the same name.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Notes {
    /// The approval that the task runs on, whether it was given for this task or in advance.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approved_by: Option<Approval>,
    /// An operator's refusal to approve the task.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub denial: Option<Denial>,
    /// What the adapter returned.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<Redacted>,
    /// The text of a [`TaskError`]. Code should ask [`Task::typed_error`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// The text of a [`Warning`]. Code should ask [`Task::typed_warning`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warning: Option<String>,
    /// How often this task has been dispatched. Only a read is dispatched more than once.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attempts: Option<u32>,
    /// The newest certificate, which supersedes any earlier one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub certificate_id: Option<CertificateId>,
    /// The checks that MELRA makes of the outcome, beyond the evidence that the request asks for.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub kernel_checks: Vec<KernelCheck>,
    /// A keyed digest of the idempotency key that the task was planned under.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idempotency_key: Option<String>,
    /// This task's number, counting from 1, among the tasks that were planned under its idempotency key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attempt: Option<u32>,
    /// The questions that were put to judges, with the answers so far.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub judgements: Vec<Judgement>,
    /// The authenticated client that planned the task. No other client can reach the task.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client: Option<String>,
    #[serde(flatten)]
    pub confinement: Confinement,
}

impl Task {
    pub fn status(&self) -> Status {
        self.phase.status()
    }

    /// The workspace that the task was planned in, and on which machine.
    pub fn location(&self) -> WorkspaceLocation<'_> {
        WorkspaceLocation { host: self.host.as_ref(), workspace: self.workspace.as_str().into() }
    }

    /// The process that is running or verifying the task, if one is. An agent app is not one.
    pub fn owner(&self) -> Option<ProcessId> {
        match &self.phase {
            _ if self.is_with_app() => None,
            Phase::Running(claim) | Phase::Verifying(claim) => Some(claim.owner),
            _ => None,
        }
    }

    /// The request for approval, while the task is `awaiting_approval`.
    pub fn challenge(&self) -> Option<&Challenge> {
        match &self.phase {
            Phase::Held { challenge, .. } => Some(challenge),
            _ => None,
        }
    }

    /// The operator's approval that lets a process in `process_mode` run the task, while it waits to be executed.
    pub fn usable_approval(&self, process_mode: Mode) -> Option<&Approval> {
        let (Phase::Held { .. }, Some(approval)) = (&self.phase, &self.notes.approved_by) else { return None };
        let least_trusted = Channel::from(self.mode.max(process_mode));
        // Channels are ordered by trust.
        if approval.provenance.channel >= least_trusted { Some(approval) } else { None }
    }

    /// Whether a person must still approve the task before a process in `process_mode` can run it.
    pub fn needs_approval(&self, process_mode: Mode) -> bool {
        self.challenge().is_some() && self.usable_approval(process_mode).is_none()
    }

    /// Whether the operation is anything but a read.
    pub fn is_change(&self) -> bool {
        self.decision.effect.is_change()
    }

    /// Whether the task waits for an approval or a judge, and the time for that is up.
    pub fn is_overdue(&self, now: Timestamp) -> bool {
        matches!(self.phase, Phase::Held { until, .. } | Phase::Judging { until, .. } if now >= until)
    }

    /// Whether the task is over and sent nothing, so that its idempotency key may be used again.
    pub fn ended_undispatched(&self) -> bool {
        matches!(self.phase, Phase::Blocked | Phase::Ended { dispatched: false, .. })
    }

    /// The kind of the task's operation. `None` if a version of MELRA with more kinds stored the task.
    pub fn kind(&self) -> Option<Kind> {
        self.kind_and_action().map(|(kind, _)| kind)
    }

    /// Whether the task's operation is this action of this kind, as in `is_action(Kind::Mcp, McpAction::Call)`.
    pub fn is_action<Action: FromStr + PartialEq>(&self, kind: Kind, action: Action) -> bool {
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

    /// The task's error as a type, for code that acts on it.
    pub fn typed_error(&self) -> Option<TaskError<'_>> {
        self.notes.error.as_deref().map(TaskError::parse)
    }

    /// The task's warning as a type, for code that acts on it.
    pub fn typed_warning(&self) -> Option<Warning<'_>> {
        self.notes.warning.as_deref().map(Warning::parse)
    }

    /// Whether the task was planned while the outcome of an identical change was unknown.
    pub fn may_repeat_a_change(&self) -> bool {
        matches!(self.typed_warning(), Some(Warning::SameEffectUnresolved(_)))
    }

    /// The error that the task would have failed with, had it run when it was planned.
    pub fn obstacle(&self) -> Option<&str> {
        match self.typed_warning()? {
            Warning::CannotRunNow(error) => Some(error),
            _ => None,
        }
    }

    /// Whether the task's result says that a command was killed for taking too long.
    pub(super) fn command_timed_out(&self) -> bool {
        self.notes.result.as_ref().is_some_and(|result| result[TIMED_OUT_FIELD] == true)
    }

    /// Warns, on a task that is being planned and has no other warning, that its target's circuit breaker is open.
    pub fn note_open_circuit(&mut self) {
        let obstacle = format!("{}; {CIRCUIT_ADVICE}", TaskError::CircuitOpen(&self.target));
        self.notes.warning.get_or_insert(Warning::CannotRunNow(&obstacle).to_string());
    }

    /// Warns, on a read that is being planned, that these fields of its request have no effect.
    pub fn note_ignored_fields(&mut self, names: &[String]) {
        if names.is_empty() {
            return;
        }
        let sentence = format!("{} made no use of {}", self.capability, names.join(", "));
        self.add_warning(Warning::FieldsIgnored(&sentence));
    }

    /// Warns, on a command that is being planned, that it could not be undone. The operator who turned snapshots off
    /// knows that already.
    #[doc(hidden)]
    pub fn note_not_undoable(&mut self, reason: &NotUndoable) {
        if *reason != NotUndoable::TurnedOff {
            self.add_warning(Warning::NotUndoable(&reason.to_string()));
        }
    }

    fn add_warning(&mut self, warning: Warning<'_>) {
        let warning = scrub(&warning.to_string());
        self.notes.warning = Some(match self.notes.warning.take() {
            Some(earlier) => format!("{earlier}; {warning}"),
            None => warning,
        });
    }
}
