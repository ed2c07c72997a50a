//! The transitions of a task whose operation has happened: weighing its evidence, and asking judges about the rest.
//!
//! A judge is a person or another agent who answers a `semantic` predicate, which is a question in prose.

use super::builder::TransitionBuilder;
use crate::{
    evidence::{Item, Strength},
    id::JudgementId,
    policy::Mode,
    redact::scrub,
    refusal::Refusal,
    task::{
        Claim, Ending, Phase, TaskError,
        judgement::{Judge, JudgedBy, Judgement, Opinion, Verdict},
        receipt::{OutcomeReport, Proof},
    },
    time::Timestamp,
};

impl TransitionBuilder<'_> {
    /// Ends a task whose operation happened, or asks judges if their questions are all that is left of its evidence.
    pub(super) fn end_or_ask_judge(&mut self, claim: &Claim, mut report: OutcomeReport) {
        self.task.notes.error = None;
        report.proof.kernel_evidence.extend(self.task.denied_paths_item());
        let unmet = report.proof.items().find(|item| !item.passed && !needs_judge(item));
        if let Some(unmet) = unmet {
            self.set_error(TaskError::EvidenceNotMet { item_type: &unmet.r#type, summary: &unmet.summary });
            return self.end_dispatched(Ending::Partial, report);
        }
        if !report.proof.items().any(needs_judge) {
            return self.end_dispatched(Ending::Verified, report);
        }

        // A judge has as long to answer as an approver does.
        let until = self.approval_deadline();
        self.task.notes.judgements = self.new_questions(until);
        // That the effect happened is known, so no later comparison of its files may decide the task.
        let claim = Claim { files: None, ..claim.clone() };
        self.enter(Phase::Judging { claim, until, proof: report.proof.clone() });
        self.issue_receipt(report);
    }

    /// Makes an open question of each of the request's `semantic` predicates.
    fn new_questions(&self, expires_at: Timestamp) -> Vec<Judgement> {
        let mut questions = Vec::new();
        for (predicate_index, predicate) in self.context.plan.request.required_evidence.iter().enumerate() {
            if predicate.strength() == Strength::Semantic {
                let judgement_id = JudgementId((self.context.new_uuid)());
                questions.push(Judgement { judgement_id, predicate_index, expires_at, judged_by: None });
            }
        }
        questions
    }

    /// Records a judge's answer, taken by a process in `process_mode`.
    ///
    /// The task is verified once every question has a yes. Any other answer closes all of its questions at once.
    pub(super) fn judge(&mut self, opinion: Opinion, process_mode: Mode) -> Result<(), Refusal> {
        let index = self.find_open_question(opinion.judgement_id)?;
        let judge = self.admit_judge(opinion.judge, process_mode)?;

        let judgements = &mut self.task.notes.judgements;
        judgements[index].judged_by = Some(JudgedBy {
            verdict: opinion.verdict,
            judge,
            channel: process_mode.into(),
            judged_at: self.context.now,
            rationale: opinion.rationale.as_deref().map(scrub),
        });
        let has_open_question = judgements.iter().any(|judgement| judgement.judged_by.is_none());
        match opinion.verdict {
            Verdict::Yes if has_open_question => self.save_task(),
            Verdict::Yes => self.close_questions(Some(Ending::Verified), None),
            Verdict::No => self.close_questions(Some(Ending::Partial), Some(TaskError::JudgeSaidNo)),
            Verdict::CannotTell => self.close_questions(None, Some(TaskError::JudgeCannotTell)),
        }
        Ok(())
    }

    /// The position of the question `id` among the task's judgements, if it can still be answered.
    fn find_open_question(&self, id: JudgementId) -> Result<usize, Refusal> {
        let is_judging = matches!(self.task.phase, Phase::Judging { .. });
        // A judge who is merely late gets one of the more exact refusals below.
        if !is_judging && self.task.typed_error() != Some(TaskError::JudgementExpired) {
            return Err(Refusal::NotAwaitingJudgement(self.task.status()));
        }

        let judgements = &self.task.notes.judgements;
        let Some(index) = judgements.iter().position(|judgement| judgement.judgement_id == id) else {
            return Err(Refusal::JudgementNotFound);
        };
        if judgements[index].judged_by.is_some() {
            return Err(Refusal::JudgementAlreadyAnswered);
        }
        if !is_judging || self.context.now >= judgements[index].expires_at {
            return Err(Refusal::JudgementExpired);
        }
        Ok(index)
    }

    /// The name to record for `judge`, if that judge may answer through a process in `process_mode`.
    fn admit_judge(&self, judge: Judge, process_mode: Mode) -> Result<String, Refusal> {
        match judge {
            Judge::Operator(name) if process_mode >= self.task.mode => Ok(name),
            // An agent could declare any identity, so enforced mode accepts none.
            Judge::Declared(identity) if process_mode.max(self.task.mode) == Mode::Developer => {
                if identity.is_party_to(&self.context.plan.request.identity()) {
                    return Err(Refusal::JudgeIsActor);
                }
                Ok(scrub(&identity.to_string()))
            }
            Judge::Operator(_) | Judge::Declared(_) => Err(Refusal::JudgementInBandRefused),
        }
    }

    /// Closes the questions that no judge answered in time.
    pub(super) fn expire_questions(&mut self) {
        self.close_questions(None, Some(TaskError::JudgementExpired));
    }

    /// Stops waiting for judges, and certifies the evidence with the answers that there are.
    ///
    /// With no `ending`, nobody could tell: a change is then left to an operator, and a read ends as partial.
    fn close_questions(&mut self, ending: Option<Ending>, error: Option<TaskError<'_>>) {
        let Phase::Judging { claim, proof, .. } = self.task.phase.clone() else { return };
        let proof = with_verdicts(proof, &self.task.notes.judgements, &self.task.principal);
        let phase = match ending {
            Some(ending) => Phase::Ended { ending, dispatched: true },
            None if self.task.is_change() => Phase::Parked { claim, since: self.context.now, ask_again: false },
            None => Phase::Ended { ending: Ending::Partial, dispatched: true },
        };
        self.enter(phase);
        self.task.notes.error = error.map(|error| error.to_string());
        self.issue_certificate(proof);
    }
}

/// Whether `item` is a `semantic` predicate that no judge has decided.
fn needs_judge(item: &Item) -> bool {
    item.strength == Strength::Semantic && item.inconclusive
}

/// Fills in each open item of `proof` from the matching answer. `principal` is who asked for the judged operation.
fn with_verdicts(mut proof: Proof, judgements: &[Judgement], principal: &str) -> Proof {
    // The open items and the questions both follow the order of the request's predicates.
    let open_items = proof.evidence.iter_mut().filter(|item| needs_judge(item));
    for (item, judgement) in open_items.zip(judgements) {
        let Some(answer) = &judgement.judged_by else { continue };
        item.passed = answer.verdict == Verdict::Yes;
        item.inconclusive = answer.verdict == Verdict::CannotTell;
        item.summary = format!("{} says {}", answer.judge, answer.verdict);
        item.judged_by = Some(Box::new(answer.clone()));
        item.executed_by = Some(principal.into());
    }
    proof
}
