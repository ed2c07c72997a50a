//! The builder in which a transition is put together, with the basic moves that all transitions are made of.
//!
//! The other files of this folder add the builder's larger moves, one file for each stage of a task's life.

use std::{fmt::Display, sync::Arc};

use super::{
    input::TransitionContext,
    output::{Command, Record, Transition},
};
use crate::{
    adapter::{Fingerprint, Output},
    id::{CertificateId, ReceiptId},
    redact::scrub,
    task::{
        Ending, Phase, Task,
        receipt::{Certificate, OutcomeReport, Proof, Receipt},
    },
    time::Timestamp,
};

const MAX_ERROR_CHARS: usize = 10_000;

/// A transition that is being put together. The fields other than `context` are those of the finished transition.
pub(in crate::task) struct TransitionBuilder<'a> {
    pub task: Task,
    pub records: Vec<Record>,
    pub commands: Vec<Command>,
    pub output: Option<Arc<Output>>,
    pub context: TransitionContext<'a>,
}

impl<'a> TransitionBuilder<'a> {
    /// Starts a transition that so far leaves `task` as it is.
    pub(in crate::task) fn new(task: Task, context: TransitionContext<'a>) -> Self {
        Self { task, records: Vec::new(), commands: Vec::new(), output: None, context }
    }

    pub(in crate::task) fn finish(self) -> Transition {
        Transition { task: self.task, records: self.records, commands: self.commands, output: self.output }
    }

    /// Has the commit store the task. Without this, a change to the task stays in memory.
    pub(super) fn save_task(&mut self) {
        self.task.updated_at = self.context.now.max(self.task.updated_at);
        if !self.records.iter().any(|record| matches!(record, Record::Task)) {
            self.records.push(Record::Task);
        }
    }

    /// Moves the task to `phase`, and saves it.
    pub(super) fn enter(&mut self, phase: Phase) {
        self.task.phase = phase;
        self.save_task();
    }

    /// Sets the task's error, redacted and bounded in length.
    pub(super) fn set_error(&mut self, error: impl Display) {
        let redacted = scrub(&error.to_string());
        self.task.notes.error = Some(redacted.chars().take(MAX_ERROR_CHARS).collect());
    }

    /// Ends a task whose operation was dispatched, or may have been, and issues its receipt.
    pub(super) fn end_dispatched(&mut self, ending: Ending, report: OutcomeReport) {
        self.enter(Phase::Ended { ending, dispatched: true });
        self.issue_receipt(report);
    }

    /// Ends a task that was executed but certainly sent nothing, and issues its receipt.
    pub(super) fn end_undispatched(&mut self, ending: Ending, error: &str, started_at: Timestamp) {
        self.set_error(error);
        self.enter(Phase::Ended { ending, dispatched: false });
        self.issue_receipt(OutcomeReport::without_result(started_at, error));
    }

    /// Issues a receipt for the task as it is now, and a certificate that names the receipt.
    pub(super) fn issue_receipt(&mut self, report: OutcomeReport) {
        let id = ReceiptId((self.context.new_uuid)());
        let proof = report.proof.clone();
        self.task.receipt_ids.push(id);
        self.records.push(Record::Receipt(Box::new(Receipt::new(id, &self.task, report))));
        self.issue_certificate(proof);
    }

    /// Issues a certificate for the task as it is now, which supersedes any earlier one.
    pub(in crate::task) fn issue_certificate(&mut self, proof: Proof) {
        let id = CertificateId((self.context.new_uuid)());
        self.task.notes.certificate_id = Some(id);
        self.records.push(Record::Certificate(Box::new(Certificate::new(id, &self.task, proof))));
    }

    /// When an approval or a question to a judge expires, if it is given or asked now.
    pub(super) fn approval_deadline(&self) -> Timestamp {
        self.context.now.plus_ms(self.context.policy.rules.approval_ttl_ms())
    }

    /// The keyed digest under which a state of some files is stored. The state itself could reveal their content.
    pub(super) fn digest_files(&self, state: &Fingerprint) -> String {
        self.context.vault.digest("files", state.0.as_bytes())
    }
}
