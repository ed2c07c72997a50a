//! From `execute` to the dispatch: policy again, the approval, the circuit breaker, and the claim.

use std::time::Duration;

use super::{
    Claim, Ending, FileStates, Phase, Task,
    approval::{Answer, Approval, Challenge},
    machine::{Command, Look, Record, Turn},
    receipt::Proof,
    step::RunApproval,
};
use crate::{
    adapter::{Fingerprint, Permit, Survey},
    id::ApprovalId,
    operation::{Operation, TerminalOp},
    policy::{
        Circumstances, Outcome, Prior, Ruling,
        circuit::Gate,
        grants::{Charge, Usage},
    },
    refusal::Refusal,
};

impl Turn<'_> {
    pub(super) fn claim(&mut self, answer: Option<&Answer>, look: Look) -> Result<(), Refusal> {
        let super::machine::Setting { policy, plan, meters, now, .. } = self.setting;
        let step = self.step.task.step;
        if let Some(halt) = meters.control.halt {
            return Err(Refusal::WorkflowHalted(halt));
        }
        let prior = meters.control.prior(step, self.step.task.may_repeat_a_change());
        let targets = look.survey.as_ref().map_or(&[][..], |survey| &survey.targets);
        let Ruling { decision, charge } =
            policy.evaluate(&plan.request, Circumstances { targets, usages: &meters.usages, now, prior });
        let held = self.step.task.challenge().cloned();
        if let (Outcome::Confirm, Some(challenge)) = (decision.outcome, &held) {
            self.spend_approval(challenge, answer)?;
        }
        let waits = decision.outcome == Outcome::Deny || decision.outcome == Outcome::Confirm && held.is_none();
        self.step.task.decision = decision;
        self.step.task.notes.error = None;
        if waits {
            self.rest_by_decision();
            self.certify(Proof::default());
            return Ok(());
        }
        if let (Prior::Run(_), Some(run), true) = (prior, &meters.control.approval, self.step.task.is_change()) {
            let RunApproval { approval_id, provenance, .. } = run.clone();
            self.step.task.notes.approved_by.get_or_insert(Approval {
                approval_id,
                task_id: self.step.task.id,
                provenance,
            });
        }
        let circuit = meters.circuit.filter(|_| !step.is_some_and(|step| step.compensates));
        match (policy.rules.circuit_breaker.gate(circuit, now), look.survey) {
            (Gate::Open, _) => self.unsent(Ending::Failed, &format!("circuit_open:{}", self.step.task.target), now),
            (_, Err(fault)) => self.unsent(Ending::Failed, &fault.to_string(), now),
            (gate, Ok(survey)) => {
                if let Gate::Trial(circuit) = gate {
                    self.step.records.push(Record::Circuit(Some(circuit)));
                }
                self.start(charge, survey, look.already_held);
            }
        }
        Ok(())
    }

    /// Puts a task that has not started where its decision says.
    pub(super) fn rest_by_decision(&mut self) {
        let (task, setting) = (&self.step.task, self.setting);
        self.enter(match task.decision.outcome {
            Outcome::Allow => Phase::Planned,
            Outcome::Deny => Phase::Blocked,
            Outcome::Confirm => {
                let expires_at = setting.now.plus_ms(setting.policy.rules.approval_ttl_ms());
                Challenge::hold(task, ApprovalId((setting.mint)()), expires_at, setting.vault)
            }
        });
    }

    fn spend_approval(&mut self, challenge: &Challenge, answer: Option<&Answer>) -> Result<(), Refusal> {
        let task = &mut self.step.task;
        answer.map(|answer| challenge.check(answer)).transpose()?;
        if task.notes.approved_by.is_none() {
            answer.ok_or(Refusal::ApprovalRequired)?;
            task.notes.approved_by =
                Some(challenge.approval(task, "phrase".into(), self.setting.now, self.setting.vault));
        }
        Ok(())
    }

    fn start(&mut self, charge: Option<Charge>, survey: Survey, already_held: Vec<usize>) {
        let request = &self.setting.plan.request;
        if let Some(charge) = &charge {
            self.meter(charge, Usage::with);
        }
        let files = survey.state.as_ref().map(|before| FileStates {
            before: self.digest(before),
            intended: survey.intended.as_ref().map(|intended| self.digest(intended)),
        });
        let (owner, started_at, targets) = (self.setting.me, self.setting.now, survey.targets.clone());
        let claim = Claim { owner, started_at, targets, reached: false, charge, files, already_held };
        self.step.task.phase = Phase::Running(claim);
        // Doing a plain read twice is harmless, so it saves a commit and lets its outcome decide any race.
        let leaves_a_job = matches!(request.operation, Operation::Terminal(TerminalOp::Start { .. }));
        self.dispatch(survey.targets, Duration::ZERO);
        if self.step.task.is_change() || leaves_a_job || !self.step.records.is_empty() {
            self.save();
            self.step.records.extend(self.step.task.step.map(|step| Record::UnderControl(step.run)));
        }
        self.command(Command::StartBudget(Duration::from_millis(request.budget.max_duration_ms)));
    }

    pub(super) fn dispatch(&mut self, targets: Vec<String>, after: Duration) {
        let attempt = self.step.task.notes.attempts.unwrap_or(0) + 1;
        self.step.task.notes.attempts = Some(attempt);
        self.command(Command::Dispatch { permit: Permit::new(self.setting.plan.clone(), targets), attempt, after });
    }

    pub(super) fn unclaim(&mut self, claim: &Claim, before: Task) {
        self.refund(claim);
        self.step.task = before;
        self.save();
    }

    pub(super) fn refund(&mut self, claim: &Claim) {
        if let Some(charge) = &claim.charge {
            self.meter(charge, Usage::without);
        }
    }

    fn meter(&mut self, charge: &Charge, change: fn(Usage, &Charge) -> Usage) {
        if let Some(usage) = self.setting.meters.usages.get(&charge.grant) {
            self.step.records.push(Record::Usage { grant: charge.grant.clone(), usage: change(usage.clone(), charge) });
        }
    }

    pub(super) fn digest(&self, state: &Fingerprint) -> String {
        self.setting.vault.digest("files", state.0.as_bytes())
    }
}
