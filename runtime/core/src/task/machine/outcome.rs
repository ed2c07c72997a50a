//! The transitions from the end of a dispatch to the task's outcome: retry, verification, or recovery.

use std::{sync::Arc, time::Duration};

use super::{
    builder::TransitionBuilder,
    input::StopReason,
    output::{Command, Record},
};
use crate::{
    adapter::{Confinement, Fault, Output, Verdict},
    evidence::{Finding, Item, KernelCheck, Predicate, Strength},
    policy::circuit::TargetHealth,
    redact::{Redactor, scrub},
    snapshot::summary::ChangeSummary,
    task::{
        Claim, Ending, Phase, TaskError,
        receipt::{OutcomeReport, Proof},
        state::TIMED_OUT_FIELD,
    },
    time::Timestamp,
};

/// The pause before a read's first retry. The second waits twice as long, the third three times, and so on.
const RETRY_PAUSE: Duration = Duration::from_millis(25);

/// What a dispatch that gave no usable result means for its task and for the circuit breaker.
struct Failure {
    ending: Ending,
    health: TargetHealth,
    error: String,
}

impl Failure {
    /// Classifies `fault`. `stopped` is why the dispatch was told to stop, if it was.
    fn of(fault: &Fault, stopped: Option<StopReason>) -> Self {
        let stopped_as = |ending| Self { ending, health: TargetHealth::Untested, error: Fault::Stopped.to_string() };
        // A refusal outranks a stop, because the task would have failed anyway.
        if let Fault::Refused(_) = fault {
            return Self { ending: Ending::Failed, health: TargetHealth::Untested, error: fault.to_string() };
        }
        match stopped {
            Some(StopReason::OutOfTime) => Self {
                ending: Ending::OutOfTime,
                health: TargetHealth::Silent,
                error: TaskError::BudgetExhausted.to_string(),
            },
            Some(StopReason::Interrupted) => stopped_as(Ending::Interrupted),
            Some(StopReason::Cancelled) => stopped_as(Ending::Cancelled),
            None if *fault == Fault::Stopped => stopped_as(Ending::Cancelled),
            None => Self { ending: Ending::Failed, health: TargetHealth::Silent, error: fault.to_string() },
        }
    }
}

impl TransitionBuilder<'_> {
    /// Notes how a command was sandboxed. It is stored with the task's outcome.
    pub(super) fn note_confinement(&mut self, mut confinement: Confinement) {
        for path in &mut confinement.protected_files_changed {
            *path = scrub(path);
        }
        self.task.notes.confinement = confinement;
    }

    /// Makes what a command changed its result, because it has no other. It is stored with the task's outcome.
    pub(super) fn note_changes(&mut self, changes: &ChangeSummary) {
        let result = serde_json::to_value(changes).unwrap_or_default();
        self.task.notes.result = Some(Redactor::default().redact_document(&result));
    }

    /// Takes what a dispatch returned. `stopped` is why it was told to stop, if it was.
    pub(super) fn handle_return(
        &mut self,
        claim: &Claim,
        outcome: Result<Arc<Output>, Fault>,
        stopped: Option<StopReason>,
    ) {
        let output = match outcome {
            Ok(output) => output,
            Err(fault) => return self.retry_or_fail(claim, &fault, stopped, None),
        };
        // A command that was cut short ends like one that never reported, but keeps what it printed.
        if let Verdict::Unknown(reason) = &output.verdict
            && (stopped.is_some() || self.context.plan.request.operation.as_kind().has_timed_out(&output.result))
        {
            let fault = Fault::Unknown(reason.clone());
            let partial_output = with_budget_as_timeout(output, stopped);
            return self.retry_or_fail(claim, &fault, stopped, Some(partial_output));
        }
        self.handle_output(claim, output);
    }

    /// Starts verifying a result, unless it leaves open whether a change happened.
    fn handle_output(&mut self, claim: &Claim, output: Arc<Output>) {
        if self.task.is_change()
            && let Verdict::Unknown(reason) = &output.verdict
        {
            let error = Fault::Unknown(reason.clone()).to_string();
            let report = self.record_output(claim.started_at, output, Proof::of_error(&error));
            self.update_circuit(TargetHealth::Silent);
            return self.require_recovery(claim, &error, report);
        }

        self.task.phase = Phase::Verifying(claim.clone());
        // Asking another party takes long enough to be interrupted, and then the result of a change must not be lost.
        let evidence = &self.context.plan.request.required_evidence;
        if self.task.is_change() && evidence.iter().any(Predicate::is_remote) {
            self.records.push(Record::Result(output.clone()));
            self.save_task();
        }
        self.commands.push(Command::Verify(Some(output)));
    }

    /// Dispatches a read again if its target did not answer and its budget allows. A change is never retried.
    fn retry_or_fail(
        &mut self,
        claim: &Claim,
        fault: &Fault,
        stopped: Option<StopReason>,
        partial_output: Option<Arc<Output>>,
    ) {
        let attempts = self.task.notes.attempts.unwrap_or(1);
        let has_retries_left = !self.task.is_change() && attempts <= self.context.plan.request.budget.max_retries;
        let is_transient = stopped.is_none() && matches!(fault, Fault::Unreachable(_) | Fault::Unknown(_));
        if !(has_retries_left && is_transient) {
            return self.fail(claim, fault, stopped, partial_output);
        }

        // If this attempt may have reached the target, the task counts as dispatched however the retries end.
        let reached = claim.reached || matches!(fault, Fault::Unknown(_));
        self.task.phase = Phase::Running(Claim { reached, ..claim.clone() });
        self.dispatch(claim.surveyed.clone(), None, RETRY_PAUSE * attempts);
    }

    /// Ends a task whose dispatch gave no usable result. A change that may have happened requires recovery instead.
    ///
    /// `partial_output` is what a command printed before it was cut short.
    fn fail(&mut self, claim: &Claim, fault: &Fault, stopped: Option<StopReason>, partial_output: Option<Arc<Output>>) {
        let Failure { ending, health, error } = Failure::of(fault, stopped);
        self.update_circuit(health);

        let may_have_happened = matches!(fault, Fault::Unknown(_));
        if may_have_happened && self.task.is_change() {
            // The error of a stop does not yet say that the outcome is unknown.
            let error = if stopped.is_some() { Fault::Unknown(error).to_string() } else { error };
            let report = self.record_failure(claim, &error, partial_output);
            self.require_recovery(claim, &error, report);
        } else if may_have_happened || claim.reached {
            self.set_error(&error);
            let report = self.record_failure(claim, &error, partial_output);
            self.end_dispatched(ending, report);
        } else {
            self.refund(claim);
            self.end_undispatched(ending, &error, claim.started_at);
        }
    }

    /// Takes the checked evidence for a result, and ends the task or puts its open questions to a judge.
    pub(super) fn handle_proof(&mut self, claim: &Claim, output: Arc<Output>, mut proof: Proof) {
        if proof.evidence.is_empty() {
            proof.evidence.push(completion_item(&output.verdict));
        }
        let result_checks = KernelCheck::for_result(&self.context.plan.request.operation, &output.result);
        self.task.notes.kernel_checks.extend(result_checks.into_iter().map(KernelCheck::into_redacted));
        self.update_circuit(match output.verdict {
            Verdict::Succeeded | Verdict::Declined(_) => TargetHealth::Answered,
            Verdict::Faltered(_) | Verdict::Unknown(_) => TargetHealth::Silent,
        });

        let report = self.record_output(claim.started_at, output.clone(), proof);
        match &output.verdict {
            Verdict::Succeeded => self.end_or_ask_judge(claim, report),
            Verdict::Declined(error) | Verdict::Faltered(error) | Verdict::Unknown(error) => {
                self.set_error(error);
                self.end_dispatched(Ending::Failed, report);
            }
        }

        // This must follow the task's own record, whose write deletes a result that was stored only for verification.
        // The answer to an attempt that failed may say when to try again.
        let may_be_retried = output.verdict != Verdict::Succeeded && self.task.has_retry();
        if self.task.step.is_some_and(|step| step.keeps_result) || may_be_retried {
            self.records.push(Record::Result(output));
        }
    }

    /// Sends a read that a crash interrupted back to `planned`. It is not charged again, but needs a new approval.
    pub(super) fn reset_interrupted_read(&mut self, claim: &Claim) {
        if self.task.paid.is_none() {
            self.task.paid = claim.charge.clone();
        }
        self.task.notes.approved_by = None;
        self.task.notes.attempts = None;
        self.set_error(TaskError::ReadInterrupted);
        self.enter(Phase::Planned);
    }

    /// Marks a change that a crash interrupted as requiring recovery. It has not failed: its effect may have landed.
    pub(super) fn recover_interrupted_change(&mut self, claim: &Claim) {
        let error = TaskError::ChangeInterrupted.to_string();
        self.require_recovery(claim, &error, OutcomeReport::without_result(claim.started_at, &error));
    }

    /// Takes over the verification that a crash interrupted, from the stored result.
    pub(super) fn resume_verification(&mut self, claim: &Claim) {
        self.enter(Phase::Verifying(Claim { owner: self.context.this_process, ..claim.clone() }));
        self.commands.push(Command::Verify(None));
    }

    /// Keeps `output` for the caller, and its redacted form on the task. Returns the report for the receipt.
    pub(super) fn record_output(&mut self, started_at: Timestamp, output: Arc<Output>, proof: Proof) -> OutcomeReport {
        let mut redactor = Redactor::default();
        let observed = Some(redactor.redact_result(&self.context.plan.request.operation, &output.result));
        let success = output.verdict == Verdict::Succeeded;
        self.task.notes.result = observed.clone();
        self.output = Some(output);
        OutcomeReport { started_at, success, observed, redactions: redactor.into_used_markers(), proof }
    }

    /// Keeps the `partial_output` of a failed dispatch, if there is any. Returns the report for the receipt.
    fn record_failure(&mut self, claim: &Claim, error: &str, partial_output: Option<Arc<Output>>) -> OutcomeReport {
        match partial_output {
            Some(output) => self.record_output(claim.started_at, output, Proof::of_error(error)),
            None => OutcomeReport::without_result(claim.started_at, error),
        }
    }

    /// Tells the circuit breaker how the task's target behaved.
    fn update_circuit(&mut self, health: TargetHealth) {
        if health == TargetHealth::Silent && self.task.has_retry() {
            return;
        }
        let before = self.context.shared.circuit;
        let after = self.context.policy.rules.circuit_breaker().updated_circuit(before, health, self.context.now);
        if after != before {
            self.records.push(Record::Circuit(after));
        }
    }
}

/// Marks a command's result as timed out if the task's budget stopped it. An adapter cannot tell that from a cancel.
fn with_budget_as_timeout(mut output: Arc<Output>, stopped: Option<StopReason>) -> Arc<Output> {
    if stopped == Some(StopReason::OutOfTime)
        && let Some(timed_out) = Arc::make_mut(&mut output).result.get_mut(TIMED_OUT_FIELD)
    {
        *timed_out = true.into();
    }
    output
}

/// The only evidence item of a request that asked for none: whether the adapter itself reported success.
fn completion_item(verdict: &Verdict) -> Item {
    let finding = match verdict {
        Verdict::Succeeded => Finding::Holds("the operation completed".into()),
        _ => Finding::Misses("the operation reported a failure".into()),
    };
    Item::new("operation_completed", Strength::Execution, finding)
}
