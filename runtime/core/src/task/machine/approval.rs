//! The transitions of a task that has not started: waiting for approval, being approved or denied, and being withdrawn.
//!
//! A challenge is the request that a person approve the task. An operator answers it directly, or, in developer mode,
//! the agent echoes its phrase.

use std::fmt::Display;

use super::builder::TransitionBuilder;
use crate::{
    id::ApprovalId,
    policy::{Mode, Outcome},
    redact::scrub,
    refusal::Refusal,
    task::{
        Ending, Phase, Status, TaskError,
        approval::{Answer, Challenge, Channel, Denial, DenialReason},
        receipt::Proof,
    },
};

/// The approver that is recorded when the agent echoes a challenge's phrase.
const PHRASE_APPROVER: &str = "phrase";

impl TransitionBuilder<'_> {
    /// Puts a task that has not started into the phase that its decision calls for. Any earlier approval is dropped.
    pub(in crate::task) fn enter_decided_phase(&mut self) {
        self.task.notes.approved_by = None;
        let phase = match self.task.decision.outcome {
            Outcome::Allow => Phase::Planned,
            Outcome::Deny => Phase::Blocked,
            Outcome::Confirm => {
                let until = self.approval_deadline();
                let approval_id = ApprovalId((self.context.new_uuid)());
                Phase::Held { challenge: Challenge::new(&self.task, approval_id, until, self.context.vault), until }
            }
        };
        self.enter(phase);
    }

    /// Records an operator's approval, taken by a process in `process_mode`. The task still waits to be executed.
    pub(super) fn approve(
        &mut self,
        challenge: &Challenge,
        render_digest: &str,
        approver: String,
        process_mode: Mode,
    ) -> Result<(), Refusal> {
        let now = self.context.now;
        if now >= challenge.expires_at {
            return Err(Refusal::ApprovalExpired);
        }
        // Modes are ordered by strictness.
        if process_mode < self.task.mode {
            return Err(Refusal::ApprovalNeedsEnforcedMode);
        }
        let approval = challenge.to_approval(&self.task, approver, process_mode.into(), now, self.context.vault);
        // The digests differ if the task is no longer what the operator was shown.
        if approval.provenance.render_digest != render_digest {
            return Err(Refusal::ApprovalRenderMismatch);
        }

        self.task.notes.approved_by = Some(approval);
        self.enter(Phase::Held { challenge: challenge.clone(), until: self.approval_deadline() });
        Ok(())
    }

    /// Records an operator's denial, taken by a process in `process_mode`, and cancels the task.
    pub(super) fn deny(&mut self, reason: DenialReason, note: Option<&str>, approver: String, process_mode: Mode) {
        let note = note.map(scrub);
        let denial = Denial { reason, note, channel: process_mode.into(), approver, decided_at: self.context.now };
        self.task.notes.denial = Some(denial);
        self.withdraw(Ending::Cancelled, TaskError::ApprovalDenied(reason));
    }

    /// Refuses to go on unless an operator has approved the task, or `answer` approves it now.
    ///
    /// A wrong answer is refused even if none was needed.
    pub(super) fn require_approval(&mut self, challenge: &Challenge, answer: Option<&Answer>) -> Result<(), Refusal> {
        if let Some(answer) = answer {
            challenge.check_answer(answer)?;
        }
        if !self.task.needs_approval(self.task.mode) {
            return Ok(());
        }
        if answer.is_none() {
            return Err(match self.task.mode {
                Mode::Enforced => Refusal::ApprovalAwaitingOperator,
                Mode::Developer => Refusal::ApprovalRequired,
            });
        }

        let approver = PHRASE_APPROVER.into();
        let approval =
            challenge.to_approval(&self.task, approver, Channel::InBand, self.context.now, self.context.vault);
        self.task.notes.approved_by = Some(approval);
        Ok(())
    }

    /// Ends a task that was never executed. It gets a certificate, but no receipt.
    pub(super) fn withdraw(&mut self, ending: Ending, error: impl Display) {
        debug_assert!(matches!(self.task.status(), Status::Planned | Status::AwaitingApproval));
        self.task.notes.approved_by = None;
        self.set_error(error);
        self.enter(Phase::Ended { ending, dispatched: false });
        self.issue_certificate(Proof::default());
    }
}
