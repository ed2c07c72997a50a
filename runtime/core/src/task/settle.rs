//! From an adapter's return to an outcome, with its receipt and certificate.

use std::{sync::Arc, time::Duration};

use super::{
    Claim, Ending, Phase,
    judgement::needs_a_judge,
    machine::{Command, Record, Stop, Turn},
    receipt::{Account, Proof, Receipt},
};
use crate::{
    adapter::{Fault, Output, Verdict},
    evidence::{Finding, Item, KernelCheck, Strength},
    id::ReceiptId,
    operation::Operation,
    policy::circuit::Health,
    redact::Redactor,
    time::Timestamp,
};

const OUT_OF_TIME: &str = "task_budget_exhausted";
const RETRY_PAUSE: Duration = Duration::from_millis(25);

/// How a task ends that a survey found unable to run, and with what error. A survey is stopped only by the budget.
pub(super) fn ending_of_obstacle(fault: &Fault) -> (Ending, String) {
    match fault {
        Fault::Stopped => (Ending::OutOfTime, OUT_OF_TIME.into()),
        fault => (Ending::Failed, fault.to_string()),
    }
}

impl Turn<'_> {
    pub(super) fn returned(&mut self, claim: &Claim, outcome: Result<Arc<Output>, Fault>, stopped: Option<Stop>) {
        let (fault, partial) = match outcome {
            Ok(output) => match &output.verdict {
                // A command that was cut short ends as one that never reported, but keeps what it printed.
                Verdict::Unknown(why) if stopped.is_some() || self.timed_out(&output) => {
                    (Fault::Unknown(why.clone()), Some(with_budget_as_timeout(output, stopped)))
                }
                _ => return self.reported(claim, output),
            },
            Err(fault) => (fault, None),
        };
        let attempts = self.step.task.notes.attempts.unwrap_or(1);
        let may_retry = !self.step.task.is_change() && attempts <= self.setting.plan.request.budget.max_retries;
        if may_retry && stopped.is_none() && matches!(fault, Fault::Unreachable(_) | Fault::Unknown(_)) {
            let reached = claim.reached || matches!(fault, Fault::Unknown(_));
            self.step.task.phase = Phase::Running(Claim { reached, ..claim.clone() });
            return self.dispatch(claim.surveyed.clone(), RETRY_PAUSE * attempts);
        }
        self.faulted(claim, &fault, stopped, partial);
    }

    fn timed_out(&self, output: &Output) -> bool {
        matches!(self.setting.plan.request.operation, Operation::Terminal(_)) && output.result["timedOut"] == true
    }

    fn reported(&mut self, claim: &Claim, output: Arc<Output>) {
        if let (Verdict::Unknown(why), true) = (&output.verdict, self.step.task.is_change()) {
            let error = Fault::Unknown(why.clone()).to_string();
            let account = self.account(claim, output, error_proof(&error));
            self.observe(Health::Silent);
            return self.park(claim, &error, account);
        }
        self.step.task.phase = Phase::Verifying(claim.clone());
        // Asking another party takes long enough to be interrupted, and then the result should not be lost.
        let evidence = &self.setting.plan.request.required_evidence;
        if self.step.task.is_change() && evidence.iter().any(|predicate| predicate.is_remote()) {
            self.step.records.push(Record::Result(output.clone()));
            self.save();
        }
        self.command(Command::Verify(Some(output)));
    }

    fn faulted(&mut self, claim: &Claim, fault: &Fault, stopped: Option<Stop>, partial: Option<Arc<Output>>) {
        let (ending, health, error) = match (fault, stopped) {
            (Fault::Refused(_), _) => (Ending::Failed, Health::Untested, fault.to_string()),
            (_, Some(Stop::OutOfTime)) => (Ending::OutOfTime, Health::Silent, OUT_OF_TIME.into()),
            (_, Some(Stop::Interrupted)) => (Ending::Interrupted, Health::Untested, Fault::Stopped.to_string()),
            (Fault::Stopped, _) | (_, Some(Stop::Cancelled)) => {
                (Ending::Cancelled, Health::Untested, Fault::Stopped.to_string())
            }
            (Fault::Unreachable(_) | Fault::Unknown(_), None) => (Ending::Failed, Health::Silent, fault.to_string()),
        };
        self.observe(health);
        let may_have_happened = matches!(fault, Fault::Unknown(_));
        if may_have_happened && self.step.task.is_change() {
            let error = if stopped.is_some() { Fault::Unknown(error).to_string() } else { error };
            let account = self.account_of_fault(claim, &error, partial);
            return self.park(claim, &error, account);
        }
        if may_have_happened || claim.reached {
            self.note_error(&error);
            let account = self.account_of_fault(claim, &error, partial);
            return self.end(ending, true, account);
        }
        self.refund(claim);
        self.unsent(ending, &error, claim.started_at);
    }

    pub(super) fn verified(&mut self, claim: &Claim, output: Arc<Output>, mut proof: Proof) {
        let succeeded = output.verdict == Verdict::Succeeded;
        if proof.evidence.is_empty() {
            let finding = match succeeded {
                true => Finding::Holds("the operation completed".into()),
                false => Finding::Misses("the operation reported a failure".into()),
            };
            proof.evidence.push(Item::new("operation_completed", Strength::Execution, finding));
        }
        let operation = &self.setting.plan.request.operation;
        let checked = KernelCheck::of_result(operation, &output.result).into_iter().map(KernelCheck::redacted);
        self.step.task.notes.kernel_checks.extend(checked);
        let answered = matches!(output.verdict, Verdict::Succeeded | Verdict::Declined(_));
        self.observe(if answered { Health::Answered } else { Health::Silent });
        let account = self.account(claim, output.clone(), proof);
        match &output.verdict {
            Verdict::Succeeded => self.end_or_ask(claim, account),
            Verdict::Declined(error) | Verdict::Faltered(error) | Verdict::Unknown(error) => {
                self.note_error(error);
                self.end(Ending::Failed, true, account);
            }
        }
        // After the task's own record, whose write clears a result that was stored only for verification.
        if self.step.task.step.is_some_and(|step| step.keeps_result) {
            self.step.records.push(Record::Result(output));
        }
    }

    /// The ending of a change that happened: verified only if every item passed that is not up to a judge.
    pub(super) fn weigh(&mut self, proof: &Proof) -> Ending {
        self.step.task.notes.error = None;
        let Some(unmet) = proof.items().find(|item| !item.passed && !needs_a_judge(item)) else {
            return Ending::Verified;
        };
        self.note_error(&format!("evidence_not_met:{}: {}", unmet.r#type, unmet.summary));
        Ending::Partial
    }

    pub(super) fn interrupted(&mut self, claim: &Claim) {
        let error = "interrupted_mutation_requires_reconciliation";
        self.park(claim, error, unreported(claim.started_at, error));
    }

    pub(super) fn unsent(&mut self, ending: Ending, error: &str, started_at: Timestamp) {
        self.note_error(error);
        self.end(ending, false, unreported(started_at, error));
    }

    pub(super) fn end(&mut self, ending: Ending, dispatched: bool, account: Account) {
        self.enter(Phase::Ended { ending, dispatched });
        self.issue(account);
    }

    fn park(&mut self, claim: &Claim, error: &str, account: Account) {
        let ask_again = claim.files.is_some() || !self.setting.plan.request.reconciliation.is_empty();
        self.note_error(error);
        // An owner parks its own task only once its worker is gone.
        let claim = Claim { deadline: claim.deadline.filter(|_| claim.owner != self.setting.me), ..claim.clone() };
        self.enter(Phase::Parked { claim, since: self.setting.now, ask_again });
        self.issue(account);
        self.inquire(false);
    }

    pub(super) fn issue(&mut self, account: Account) {
        let id = ReceiptId((self.setting.mint)());
        let proof = account.proof.clone();
        self.step.task.receipt_ids.push(id);
        self.step.records.push(Record::Receipt(Box::new(Receipt::new(id, &self.step.task, account))));
        self.certify(proof);
    }

    fn account(&mut self, claim: &Claim, output: Arc<Output>, proof: Proof) -> Account {
        let mut redactor = Redactor::default();
        let observed = Some(redactor.result(&self.setting.plan.request.operation, &output.result));
        let success = output.verdict == Verdict::Succeeded;
        self.step.task.notes.result = observed.clone();
        self.step.output = Some(output);
        Account { started_at: claim.started_at, success, observed, redactions: redactor.markers(), proof }
    }

    fn account_of_fault(&mut self, claim: &Claim, error: &str, partial: Option<Arc<Output>>) -> Account {
        match partial {
            Some(output) => self.account(claim, output, error_proof(error)),
            None => unreported(claim.started_at, error),
        }
    }

    fn observe(&mut self, health: Health) {
        let before = self.setting.meters.circuit;
        let after = self.setting.policy.rules.circuit_breaker().after(before, health, self.setting.now);
        if after != before {
            self.step.records.push(Record::Circuit(after));
        }
    }
}

/// An adapter cannot tell the end of the budget from a cancel.
fn with_budget_as_timeout(mut output: Arc<Output>, stopped: Option<Stop>) -> Arc<Output> {
    if stopped == Some(Stop::OutOfTime)
        && let Some(timed_out) = Arc::make_mut(&mut output).result.get_mut("timedOut")
    {
        *timed_out = true.into();
    }
    output
}

fn error_proof(error: &str) -> Proof {
    let item = Item::new("execution_error", Strength::Execution, Finding::Misses(error.into()));
    Proof { evidence: vec![item], kernel_evidence: Vec::new() }
}

fn unreported(started_at: Timestamp, error: &str) -> Account {
    Account { started_at, success: false, observed: None, redactions: Vec::new(), proof: error_proof(error) }
}
