//! Questions about an outcome that only a judge can answer.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Claim, Ending, Phase,
    approval::Channel,
    machine::Turn,
    receipt::{Account, Proof},
};
use crate::{
    evidence::{Item, Strength},
    id::JudgementId,
    identity::Identity,
    names::named,
    policy::Mode,
    redact::scrub,
    refusal::Refusal,
    time::Timestamp,
};

const EXPIRED: &str = "semantic_judgement_expired";

named!(Verdict { Yes = "yes", No = "no", CannotTell = "cannot_tell" });

/// One `semantic` predicate, put to a judge.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Judgement {
    pub judgement_id: JudgementId,
    pub predicate_index: usize,
    pub expires_at: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub judged_by: Option<JudgedBy>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct JudgedBy {
    pub verdict: Verdict,
    pub judge: String,
    pub channel: Channel,
    pub judged_at: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rationale: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Judge {
    /// Whoever a caller of the MCP tool says that it is.
    Declared(Identity),
    /// By recorded name, like `cli:ana`.
    Operator(String),
}

/// A judge's answer to one question.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Opinion {
    pub judgement_id: JudgementId,
    pub verdict: Verdict,
    pub rationale: Option<String>,
    pub judge: Judge,
}

pub(super) fn needs_a_judge(item: &Item) -> bool {
    item.strength == Strength::Semantic && item.inconclusive
}

impl Turn<'_> {
    /// Ends a task whose effect happened, unless all that is left of its evidence is up to a judge.
    pub(super) fn end_or_ask(&mut self, claim: &Claim, account: Account) {
        let ending = self.weigh(&account.proof);
        if ending != Ending::Verified || !account.proof.items().any(needs_a_judge) {
            return self.end(ending, true, account);
        }
        let until = self.setting.now.plus_ms(self.setting.policy.rules.approval_ttl_ms());
        let predicates = self.setting.plan.request.required_evidence.iter().enumerate();
        let questions = predicates.filter(|(_, predicate)| predicate.strength() == Strength::Semantic);
        let open = |(predicate_index, _)| Judgement {
            judgement_id: JudgementId((self.setting.mint)()),
            predicate_index,
            expires_at: until,
            judged_by: None,
        };
        self.step.task.notes.judgements = questions.map(open).collect();
        // That the effect happened is known, so no later look at its files may settle it.
        let claim = Claim { files: None, ..claim.clone() };
        self.enter(Phase::Judging { claim, until, proof: account.proof.clone() });
        self.issue(account);
    }

    /// `process` is the mode of the process that took the opinion.
    pub(super) fn judged(&mut self, opinion: Opinion, process: Mode) -> Result<(), Refusal> {
        let task = &self.step.task;
        let now = self.setting.now;
        let is_open = matches!(task.phase, Phase::Judging { .. });
        if !is_open && task.notes.error.as_deref() != Some(EXPIRED) {
            return Err(Refusal::NotAwaitingJudgement(task.status()));
        }
        let at = task.notes.judgements.iter().position(|it| it.judgement_id == opinion.judgement_id);
        let at = at.ok_or(Refusal::JudgementNotFound)?;
        match &task.notes.judgements[at] {
            Judgement { judged_by: Some(_), .. } => return Err(Refusal::JudgementAlreadyAnswered),
            Judgement { expires_at, .. } if !is_open || now >= *expires_at => return Err(Refusal::JudgementExpired),
            _ => {}
        }
        let judge = match opinion.judge {
            Judge::Operator(name) if process >= task.mode => name,
            Judge::Declared(judge) if process.max(task.mode) == Mode::Developer => {
                if judge.is_party_to(&self.setting.plan.request.identity()) {
                    return Err(Refusal::JudgeIsActor);
                }
                scrub(&judge.to_string())
            }
            _ => return Err(Refusal::JudgementInBandRefused),
        };
        let verdict = opinion.verdict;
        let rationale = opinion.rationale.as_deref().map(scrub);
        let judgements = &mut self.step.task.notes.judgements;
        judgements[at].judged_by =
            Some(JudgedBy { verdict, judge, channel: process.into(), judged_at: now, rationale });
        match verdict {
            Verdict::Yes if judgements.iter().any(|it| it.judged_by.is_none()) => self.save(),
            Verdict::Yes => self.close_questions(Some(Ending::Verified), None),
            Verdict::No => self.close_questions(Some(Ending::Partial), Some("semantic_judgement_no")),
            Verdict::CannotTell => self.close_questions(None, Some("semantic_judgement_cannot_tell")),
        }
        Ok(())
    }

    pub(super) fn questions_expired(&mut self) {
        self.close_questions(None, Some(EXPIRED));
    }

    /// With no `ending`, nobody could tell: a change is left to an operator, and a read is partial.
    fn close_questions(&mut self, ending: Option<Ending>, error: Option<&str>) {
        let task = &self.step.task;
        let Phase::Judging { claim, proof, .. } = task.phase.clone() else { return };
        let proof = with_verdicts(proof, &task.notes.judgements, &task.principal);
        self.enter(match ending {
            None if task.is_change() => Phase::Parked { claim, since: self.setting.now, ask_again: false },
            ending => Phase::Ended { ending: ending.unwrap_or(Ending::Partial), dispatched: true },
        });
        self.step.task.notes.error = error.map(str::to_owned);
        self.certify(proof);
    }
}

fn with_verdicts(mut proof: Proof, judgements: &[Judgement], principal: &str) -> Proof {
    for (item, judgement) in proof.evidence.iter_mut().filter(|item| needs_a_judge(item)).zip(judgements) {
        let Some(judged) = &judgement.judged_by else { continue };
        (item.passed, item.inconclusive) = (judged.verdict == Verdict::Yes, judged.verdict == Verdict::CannotTell);
        item.summary = format!("{} says {}", judged.judge, judged.verdict);
        (item.judged_by, item.executed_by) = (Some(Box::new(judged.clone())), Some(principal.into()));
    }
    proof
}
