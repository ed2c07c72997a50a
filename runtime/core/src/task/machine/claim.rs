//! The transitions from `execute` to the dispatch: policy again, the approval, the circuit breaker, and the claim.
//!
//! A claim is the record that one process, the task's owner, has won the right to dispatch the task. A survey is an
//! adapter's inspection of an operation's targets, which changes nothing. An allowance is a standing approval that an
//! operator gave.

use std::{borrow::Cow, sync::Arc, time::Duration};

use super::{
    builder::TransitionBuilder,
    input::PreClaimObservation,
    output::{Command, Record},
};
use crate::{
    adapter::{ClaimSurvey, Fault, Permit, Survey},
    policy::{
        AdvanceApproval, Evaluation, EvaluationContext, ExplainedEvaluation, Mode, Outcome, Reason,
        circuit::{Circuit, CircuitState},
        findings::SurveyFacts,
        grants::{Charge, Usage, Usages},
    },
    redact::scrub,
    refusal::Refusal,
    task::{
        Claim, Ending, FileStates, Phase, Task, TaskError,
        app_call::APP_OWNER,
        approval::{Answer, Approval},
        receipt::Proof,
    },
};

/// How a task that needs an approval may come to have one.
#[derive(Clone, Copy)]
pub(super) enum Consent<'a> {
    /// By an operator's earlier approval, or by this answer to its challenge.
    Answer(Option<&'a Answer>),
    /// By the prompt that an agent app shows before it carries the task out.
    AppPrompt,
}

/// How a task ends, and with what error, if a survey finds that it cannot run.
pub(in crate::task) fn ending_of_obstacle(fault: &Fault) -> (Ending, String) {
    match fault {
        // Nothing but the task's budget stops a survey.
        Fault::Stopped => (Ending::OutOfTime, TaskError::BudgetExhausted.to_string()),
        fault => (Ending::Failed, fault.to_string()),
    }
}

impl<'a> TransitionBuilder<'a> {
    /// Asks policy again, and claims and dispatches the task if it may run.
    ///
    /// Policy or the world may have changed since planning, so the task can also end up blocked, awaiting approval or
    /// failed.
    pub(super) fn execute(&mut self, consent: Consent<'_>, observation: PreClaimObservation) -> Result<(), Refusal> {
        let control = &self.context.shared.control;
        if let Some(halt) = control.halt {
            return Err(Refusal::WorkflowHalted(halt));
        }
        let mode = self.context.policy.rules.mode;
        if mode == Mode::Enforced && !matches!(consent, Consent::Answer(None)) {
            return Err(Refusal::ApprovalInBandRefused);
        }
        // This never weakens the task's mode, because the context's policy is at least as strict as the task.
        self.task.mode = mode;

        let survey = observation.survey.as_ref().ok();
        let caution = survey.and_then(|survey| survey.caution.as_deref());
        let has_warning = caution.is_some() || self.task.may_repeat_a_change();
        let advance_approval = control.advance_approval(self.task.step, has_warning, mode);
        let ExplainedEvaluation { evaluation, explanation } =
            self.evaluate_policy(&observation.survey, advance_approval);
        let Evaluation { decision, charge, allowance: allowance_index } = evaluation;

        let may_run = match decision.outcome {
            Outcome::Allow => true,
            Outcome::Deny => false,
            Outcome::Confirm => match (consent, self.task.challenge().cloned()) {
                (Consent::AppPrompt, _) => true,
                (Consent::Answer(answer), Some(challenge)) => {
                    // The approval is bound to the decision that the person saw, which is replaced only below.
                    self.require_approval(&challenge, answer)?;
                    true
                }
                // Policy did not ask for an approval before, so nobody has been asked yet.
                (Consent::Answer(_), None) => false,
            },
        };
        self.task.decision = decision;
        self.task.set_explanation(explanation);
        self.task.notes.error = None;
        if !may_run {
            self.block_or_await_approval(caution);
            return Ok(());
        }

        if let Reason::StandingApproval(_) = self.task.decision.typed_reason() {
            self.credit_standing_approval(advance_approval, allowance_index);
        }
        self.refuse_retry_while_circuit_is_open()?;
        self.claim_unless_obstructed(observation, charge, allowance_index);
        Ok(())
    }

    /// The circuit breaker's record of the task's target, if the breaker applies to the task.
    fn applicable_circuit(&self) -> Option<Circuit> {
        // A rollback must get through to a target that has just been failing. An app's calls never count.
        let is_compensation = self.task.step.is_some_and(|step| step.compensates);
        self.context.shared.circuit.filter(|_| !is_compensation && self.task.app_call().is_none())
    }

    /// A step with a `retry` is left as it is, so that its run can wait and use up no attempt.
    fn refuse_retry_while_circuit_is_open(&self) -> Result<(), Refusal> {
        let breaker = self.context.policy.rules.circuit_breaker();
        if let Some(circuit) = self.applicable_circuit()
            && breaker.state(Some(circuit), self.context.now) == CircuitState::Open
            && self.task.has_retry()
        {
            return Err(Refusal::CircuitOpenUntil(circuit.since.plus_ms(breaker.cooldown_ms)));
        }
        Ok(())
    }

    fn evaluate_policy(
        &self,
        survey: &Result<Survey, Fault>,
        advance_approval: AdvanceApproval,
    ) -> ExplainedEvaluation {
        let usages = self.usages_without_own_charge();
        let evaluation_context = EvaluationContext {
            targets: survey.as_ref().map_or(&[], |survey| &survey.targets),
            usages: &usages,
            now: self.context.now,
            prior: advance_approval,
            allowances: &self.context.shared.allowances,
        };
        let plan = self.context.plan;
        self.context.policy.evaluate_surveyed(&plan.request, evaluation_context, SurveyFacts::at_claim(survey, plan))
    }

    /// The grants' usages, less what this task has drawn.
    ///
    /// A read that is tried again after a crash has paid already, and must not be refused because of its own charge.
    fn usages_without_own_charge(&self) -> Cow<'a, Usages> {
        let mut usages = Cow::Borrowed(&self.context.shared.usages);
        if let Some(paid) = &self.task.paid
            && let Some(usage) = usages.to_mut().get_mut(&paid.grant)
        {
            *usage = usage.clone().without_charge(paid);
        }
        usages
    }

    /// Stores a task that policy has just denied, or for which it has just begun to want an approval.
    fn block_or_await_approval(&mut self, caution: Option<&str>) {
        // The warning that the change may be a repeat outranks the survey's.
        if let Some(caution) = caution
            && !self.task.may_repeat_a_change()
        {
            self.task.notes.warning = Some(scrub(caution));
        }
        self.enter_decided_phase();
        self.issue_certificate(Proof::default());
    }

    /// Records, for the receipt, the operator whose approval of a run or whose allowance the task runs on.
    ///
    /// An approval of this very task takes precedence. A rule of the policy's `autoApprove` has no operator to name.
    fn credit_standing_approval(&mut self, advance_approval: AdvanceApproval, allowance_index: Option<usize>) {
        let shared = self.context.shared;
        let task_id = self.task.id;
        let standing_approval = if let AdvanceApproval::Run(_) = advance_approval {
            let run_approval = shared.control.approval.as_ref();
            run_approval.map(|run| Approval {
                approval_id: run.approval_id,
                task_id,
                provenance: run.provenance.clone(),
            })
        } else {
            let allowance = allowance_index.and_then(|index| shared.allowances.get(index));
            allowance.map(|allowance| Approval {
                approval_id: allowance.approval_id(),
                task_id,
                provenance: allowance.provenance.clone(),
            })
        };
        let own_approval = self.task.usable_approval(self.task.mode).cloned();
        self.task.notes.approved_by = own_approval.or(standing_approval);
    }

    /// Claims a task that policy allows, unless the circuit breaker or the survey shows that it cannot run.
    fn claim_unless_obstructed(
        &mut self,
        observation: PreClaimObservation,
        charge: Option<Charge>,
        allowance_index: Option<usize>,
    ) {
        let now = self.context.now;
        let circuit_state = self.context.policy.rules.circuit_breaker().state(self.applicable_circuit(), now);
        if circuit_state == CircuitState::Open {
            let error = TaskError::CircuitOpen(&self.task.target).to_string();
            return self.end_undispatched(Ending::Failed, &error, now);
        }

        let survey = match observation.survey {
            Err(fault) | Ok(Survey { obstacle: Some(fault), .. }) => {
                let (ending, error) = ending_of_obstacle(&fault);
                return self.end_undispatched(ending, &error, now);
            }
            Ok(survey) => survey,
        };

        // Storing a trial's record restarts the cooldown, which keeps other tasks out meanwhile.
        if let CircuitState::Trial(circuit) = circuit_state {
            self.records.push(Record::Circuit(Some(circuit)));
        }
        if let Some(index) = allowance_index {
            self.draw_on_allowance(index);
        }
        // A read that is tried again after a crash is not charged twice.
        let charge = if self.task.paid.is_some() { None } else { charge };
        self.claim(charge, survey, observation.already_held);
    }

    /// Makes the claim depend on the allowance not having been revoked, and counts the use if there is a limit.
    fn draw_on_allowance(&mut self, index: usize) {
        let mut allowances = self.context.shared.allowances.clone();
        let updated = match allowances.get_mut(index) {
            Some(allowance) if allowance.max.is_some() => {
                allowance.used += 1;
                Some(allowances)
            }
            _ => None,
        };
        self.records.push(Record::Allowances(updated));
    }

    /// Makes this process the task's owner, charges the grant, dispatches the operation and starts the budget's timer.
    fn claim(&mut self, charge: Option<Charge>, survey: Survey, already_held: Vec<usize>) {
        if let Some(charge) = &charge {
            self.update_usage(charge, Usage::with_charge);
        }
        let files = self.file_states(&survey);
        if let Some(undo_record) = &survey.keepsake {
            self.records.push(Record::UndoSnapshot(undo_record.clone()));
        }

        let budget_ms = self.context.plan.request.budget.max_duration_ms;
        let started_at = self.context.now;
        // Only a machine of a fleet, which is several machines that share one store, has a `host`.
        let fleet_host = self.context.policy.host.as_ref();
        let surveyed = ClaimSurvey { targets: survey.targets, state: survey.state };
        let is_app_call = self.task.app_call().is_some();
        let has_deadline = fleet_host.is_some() && !is_app_call;
        self.task.phase = Phase::Running(Claim {
            owner: if is_app_call { APP_OWNER } else { self.context.this_process },
            started_at,
            host: fleet_host.map(|host| host.name.clone()),
            deadline: has_deadline.then(|| started_at.plus_ms(budget_ms)),
            surveyed: surveyed.clone(),
            reached: false,
            charge,
            files,
            already_held,
        });
        // The app dispatches its own call, once its hook has answered.
        if is_app_call {
            return self.save_task();
        }

        self.dispatch(surveyed, survey.keepsake, Duration::ZERO);

        if self.must_store_claim() {
            self.save_task();
            if let Some(step) = self.task.step {
                self.records.push(Record::RunControlUnchanged(step.run));
            }
        }
        self.commands.push(Command::StartBudget(Duration::from_millis(budget_ms)));
    }

    /// The digests by which reconciliation can later recognise a file change. `None` for any other operation.
    fn file_states(&self, survey: &Survey) -> Option<FileStates> {
        if !self.context.plan.request.operation.as_kind().touches_files() {
            return None;
        }
        Some(FileStates {
            before: self.digest_files(survey.state.as_ref()?),
            intended: survey.intended.as_ref().map(|intended| self.digest_files(intended)),
        })
    }

    /// Whether the claim needs a commit of its own.
    ///
    /// Doing a plain read twice is harmless, so such a read saves that commit, and its outcome decides any race.
    fn must_store_claim(&self) -> bool {
        let uses_approval_or_grant = self.task.notes.approved_by.is_some() || self.task.paid.is_some();
        let starts_job = self.context.plan.request.operation.as_kind().starts_job();
        self.task.is_change() || uses_approval_or_grant || starts_job || !self.records.is_empty()
    }

    /// Makes the permit for the next attempt, and asks for it to be dispatched `after` a pause.
    pub(super) fn dispatch(&mut self, surveyed: ClaimSurvey, undo_record: Option<Arc<[u8]>>, after: Duration) {
        let attempt = self.task.notes.attempts.unwrap_or(0) + 1;
        self.task.notes.attempts = Some(attempt);
        let permit = Permit::new(&self.task, self.context.plan.clone(), surveyed, undo_record);
        self.commands.push(Command::Dispatch { permit, attempt, after });
    }

    /// Takes back a claim under which nothing was dispatched, restoring the task as it was `before`.
    pub(super) fn withdraw_claim(&mut self, claim: &Claim, before: Task) {
        self.refund(claim);
        self.task = before;
        // The run may have ended or rolled back without ever seeing this step, so nobody must be able to execute it
        // later. A run that goes on replaces an interrupted step, and counts no attempt for it.
        if self.task.step.is_some() && self.task.phase == Phase::Planned {
            return self.withdraw(Ending::Interrupted, Fault::Stopped);
        }
        self.save_task();
    }

    /// Gives back what `claim` drew from a metered grant.
    pub(super) fn refund(&mut self, claim: &Claim) {
        if let Some(charge) = &claim.charge {
            self.update_usage(charge, Usage::without_charge);
        }
    }

    /// Stores the usage of the charged grant with `apply` done to it.
    fn update_usage(&mut self, charge: &Charge, apply: fn(Usage, &Charge) -> Usage) {
        if let Some(usage) = self.context.shared.usages.get(&charge.grant) {
            self.records.push(Record::Usage { grant: charge.grant.clone(), usage: apply(usage.clone(), charge) });
        }
    }
}
