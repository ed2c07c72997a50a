//! From `execute` to the dispatch: policy again, the approval, the circuit breaker, and the claim.

use std::{borrow::Cow, time::Duration};

use super::{
    Claim, Ending, FileStates, Phase, Task,
    approval::{Answer, Approval, Challenge, Channel},
    machine::{Command, Look, Record, Turn},
    receipt::Proof,
    settle::ending_of_obstacle,
};
use crate::{
    adapter::{ClaimSurvey, Fingerprint, Permit, Survey},
    id::ApprovalId,
    operation::{Operation, TerminalOp},
    policy::{
        Circumstances, Mode, Outcome, Prior, Ruling,
        circuit::Gate,
        grants::{Charge, Usage, Usages},
        standing::STANDING,
    },
    redact::scrub,
    refusal::Refusal,
};

impl<'a> Turn<'a> {
    pub(super) fn claim(&mut self, answer: Option<&Answer>, look: Look) -> Result<(), Refusal> {
        let super::machine::Setting { policy, plan, meters, now, .. } = self.setting;
        let step = self.step.task.step;
        if let Some(halt) = meters.control.halt {
            return Err(Refusal::WorkflowHalted(halt));
        }
        let mode = policy.rules.mode;
        if mode == Mode::Enforced && answer.is_some() {
            return Err(Refusal::ApprovalInBandRefused);
        }
        self.step.task.mode = mode;
        let (targets, caution) =
            look.survey.as_ref().map_or((&[][..], None), |it| (&it.targets, it.caution.as_deref()));
        let prior = meters.control.prior(step, caution.is_some() || self.step.task.may_repeat_a_change(), mode);
        let usages = self.usages_but_own();
        let allowances = &meters.allowances;
        let Ruling { decision, charge, allowance } =
            policy.evaluate(&plan.request, Circumstances { targets, usages: &usages, now, prior, allowances });
        let held = self.step.task.challenge().cloned();
        if let (Outcome::Confirm, Some(challenge)) = (decision.outcome, &held) {
            self.spend_approval(challenge, answer)?;
        }
        let waits = decision.outcome == Outcome::Deny || decision.outcome == Outcome::Confirm && held.is_none();
        self.step.task.decision = decision;
        self.step.task.notes.error = None;
        if waits {
            if let Some(caution) = caution.filter(|_| !self.step.task.may_repeat_a_change()) {
                self.step.task.notes.warning = Some(scrub(caution));
            }
            self.rest_by_decision();
            self.certify(Proof::default());
            return Ok(());
        }
        if self.step.task.decision.reason.starts_with(STANDING) {
            self.credit_standing_approval(prior, allowance);
        }
        let circuit = meters.circuit.filter(|_| !step.is_some_and(|step| step.compensates));
        match (policy.rules.circuit_breaker().gate(circuit, now), look.survey) {
            (Gate::Open, _) => self.unsent(Ending::Failed, &self.step.task.circuit_error(), now),
            (_, Err(fault) | Ok(Survey { obstacle: Some(fault), .. })) => {
                let (ending, error) = ending_of_obstacle(&fault);
                self.unsent(ending, &error, now)
            }
            (gate, Ok(survey)) => {
                if let Gate::Trial(circuit) = gate {
                    self.step.records.push(Record::Circuit(Some(circuit)));
                }
                allowance.into_iter().for_each(|at| self.draw_on_allowance(at));
                self.start(charge.filter(|_| self.step.task.paid.is_none()), survey, look.already_held);
            }
        }
        Ok(())
    }

    /// A read that is tried again after a crash has paid already, and must not be refused for its own charge.
    fn usages_but_own(&self) -> Cow<'a, Usages> {
        let mut usages = Cow::Borrowed(&self.setting.meters.usages);
        if let Some(paid) = &self.step.task.paid
            && let Some(usage) = usages.to_mut().get_mut(&paid.grant)
        {
            *usage = usage.clone().without(paid);
        }
        usages
    }

    /// Names, on the receipt, the operator whose approval of a run or allowance it runs on.
    fn credit_standing_approval(&mut self, prior: Prior, allowance: Option<usize>) {
        let meters = self.setting.meters;
        let task = &mut self.step.task;
        let given = match (prior, allowance.and_then(|at| meters.allowances.get(at))) {
            (Prior::Run(_), _) => meters.control.approval.as_ref().map(|run| (run.approval_id, &run.provenance)),
            (_, allowance) => allowance.map(|allowance| (allowance.approval_id(), &allowance.provenance)),
        };
        let standing =
            given.map(|(approval_id, it)| Approval { approval_id, task_id: task.id, provenance: it.clone() });
        task.notes.approved_by = task.usable_approval(task.mode).cloned().or(standing);
    }

    fn draw_on_allowance(&mut self, at: usize) {
        let mut allowances = self.setting.meters.allowances.clone();
        let counted = allowances.get_mut(at).filter(|allowance| allowance.max.is_some()).map(|it| it.used += 1);
        self.step.records.push(Record::Allowances(counted.map(|()| allowances)));
    }

    /// Puts a task that has not started where its decision says.
    pub(super) fn rest_by_decision(&mut self) {
        self.step.task.notes.approved_by = None;
        let task = &self.step.task;
        let setting = self.setting;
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
        if task.needs_approval(task.mode) {
            let waiting =
                if task.mode == Mode::Enforced { Refusal::ApprovalAwaitingOperator } else { Refusal::ApprovalRequired };
            answer.ok_or(waiting)?;
            task.notes.approved_by =
                Some(challenge.approval(task, "phrase".into(), Channel::InBand, self.setting.now, self.setting.vault));
        }
        Ok(())
    }

    fn start(&mut self, charge: Option<Charge>, survey: Survey, already_held: Vec<usize>) {
        let request = &self.setting.plan.request;
        if let Some(charge) = &charge {
            self.meter(charge, Usage::with);
        }
        let is_file = matches!(request.operation, Operation::File(_));
        let files = survey.state.as_ref().filter(|_| is_file).map(|before| FileStates {
            before: self.digest(before),
            intended: survey.intended.as_ref().map(|intended| self.digest(intended)),
        });
        self.step.records.extend(survey.keepsake.map(Record::Keepsake));
        let owner = self.setting.me;
        let started_at = self.setting.now;
        let host = self.setting.policy.host.as_ref().map(|host| host.name.clone());
        let deadline = host.is_some().then(|| started_at.plus_ms(request.budget.max_duration_ms));
        let surveyed = ClaimSurvey { targets: survey.targets, state: survey.state };
        let claim = Claim {
            owner,
            started_at,
            host,
            deadline,
            surveyed: surveyed.clone(),
            reached: false,
            charge,
            files,
            already_held,
        };
        self.step.task.phase = Phase::Running(claim);
        // Doing a plain read twice is harmless, so it saves a commit and lets its outcome decide any race.
        let leaves_a_job = matches!(request.operation, Operation::Terminal(TerminalOp::Start { .. }));
        self.dispatch(surveyed, Duration::ZERO);
        let spends = self.step.task.notes.approved_by.is_some() || self.step.task.paid.is_some();
        if self.step.task.is_change() || spends || leaves_a_job || !self.step.records.is_empty() {
            self.save();
            self.step.records.extend(self.step.task.step.map(|step| Record::UnderControl(step.run)));
        }
        self.command(Command::StartBudget(Duration::from_millis(request.budget.max_duration_ms)));
    }

    pub(super) fn dispatch(&mut self, surveyed: ClaimSurvey, after: Duration) {
        let attempt = self.step.task.notes.attempts.unwrap_or(0) + 1;
        self.step.task.notes.attempts = Some(attempt);
        self.command(Command::Dispatch {
            permit: Permit::new(&self.step.task, self.setting.plan.clone(), surveyed),
            attempt,
            after,
        });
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
