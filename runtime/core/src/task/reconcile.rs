//! Settling a change of unknown outcome by looking, never by sending it again.

use serde_json::{Value, json};

use super::{
    Claim, Ending, Phase,
    machine::{Command, Turn},
    receipt::{Account, Proof},
};
use crate::{
    adapter::Fingerprint,
    evidence::{Finding, Item, Predicate, Question, Strength},
    id::TaskId,
    names::named,
    operation::Operation,
    refusal::Refusal,
    request::Request,
    time::Timestamp,
};

pub(super) const DEFAULT_SETTLE_MS: u64 = 30_000;
const NOT_APPLIED: &str = "reconciliation_confirms_effect_not_applied";

named!(Applied { Yes = "applied", No = "not-applied" });

/// An operator's word on a parked task.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Resolution {
    pub outcome: Applied,
    pub note: Option<String>,
    pub operator: String,
}

/// One round of looking.
#[derive(Debug, Clone, PartialEq)]
pub struct Inquiry {
    /// Taken before the first question, so that a slow answer does not pass for a late one.
    pub asked_at: Timestamp,
    /// For a file change, the state of its files now.
    pub files: Option<Fingerprint>,
    /// For a file change, the items of [`checkable_evidence`].
    pub required: Vec<Item>,
    /// An item for each reconciliation predicate.
    pub declared: Vec<Item>,
    pub kernel: Vec<Item>,
}

/// What reconciliation sees in place of the result that never came.
pub fn known_facts(task: TaskId, operation: &Operation) -> Value {
    match operation {
        Operation::Http(http) => {
            json!({"taskId": task, "url": http.url, "method": http.method, "idempotencyKey": http.idempotency_key})
        }
        _ => json!({"taskId": task}),
    }
}

/// The request's evidence that can be checked without its result.
pub fn checkable_evidence<'a>(request: &'a Request, facts: &'a Value) -> impl Iterator<Item = &'a Predicate> {
    request.required_evidence.iter().filter(|predicate| {
        predicate.strength() == Strength::Semantic || matches!(predicate.question(facts), Question::Observe(_))
    })
}

/// Why a reconciliation predicate could never be asked.
pub(super) fn check_answerable(predicate: &Predicate, facts: &Value) -> Result<(), Refusal> {
    match predicate.question(facts) {
        Question::Observe(_) | Question::Custom { .. } => Ok(()),
        Question::Answered(Finding::Unanswerable(why)) => Err(why),
        Question::Answered(_) => Err(format!("{}_needs_a_result", predicate.item_type())),
    }
    .map_err(Refusal::ReconciliationUnanswerable)
}

enum Conclusion {
    Applied,
    NotApplied,
    Open(String),
}

fn conclude(predicates: &[Predicate], claim: &Claim, since: Timestamp, inquiry: &Inquiry) -> Conclusion {
    let answers = || predicates.iter().zip(&inquiry.declared);
    let telling = || answers().enumerate().filter(|(at, _)| !claim.already_held.contains(at)).map(|(_, answer)| answer);
    let may_yet_land = |predicate: &Predicate| match predicate {
        Predicate::HttpResourceMatches { settle_ms, .. } => {
            inquiry.asked_at < since.plus_ms(settle_ms.unwrap_or(DEFAULT_SETTLE_MS))
        }
        _ => false,
    };
    let open = |why: &str| Conclusion::Open(format!("reconciliation_{why}"));
    if telling().next().is_some() && answers().all(|(_, item)| item.passed) {
        return if inquiry.kernel.iter().all(|item| item.passed) {
            Conclusion::Applied
        } else {
            open("kernel_check_failed")
        };
    }
    if telling().any(|(predicate, item)| item.missed() && may_yet_land(predicate)) {
        return open("settling");
    }
    if telling().any(|(_, item)| item.missed()) {
        return Conclusion::NotApplied;
    }
    match answers().find(|(_, item)| item.unanswerable) {
        Some((_, item)) => open(&format!("unanswerable:{}", item.summary)),
        None => open("inconclusive"),
    }
}

impl Turn<'_> {
    pub(super) fn inquire(&mut self, by_caller: bool) {
        let Phase::Parked { claim, .. } = &self.step.task.phase else { return };
        let has_files = claim.files.is_some();
        let declared = !self.setting.plan.request.reconciliation.is_empty();
        let task = &self.step.task;
        let policy = self.setting.policy;
        let may_look = if by_caller { task.may_run_under(policy) } else { task.may_be_checked_under(claim, policy) };
        if by_caller && !declared {
            self.stay("reconciliation_not_declared");
        }
        if (has_files || declared) && may_look {
            self.command(Command::Inquire);
        }
    }

    pub(super) fn inquired(&mut self, claim: &Claim, since: Timestamp, inquiry: Inquiry) {
        let predicates = &self.setting.plan.request.reconciliation;
        let conclusion = (!predicates.is_empty()).then(|| conclude(predicates, claim, since, &inquiry));
        let now = inquiry.files.as_ref().map(|state| self.digest(state));
        let (intended, untouched) = claim
            .files
            .as_ref()
            .zip(now)
            .map_or((false, false), |(files, now)| (files.intended.as_ref() == Some(&now), files.before == now));
        let Inquiry { asked_at, mut required, declared, kernel, .. } = inquiry;
        let may_yet_land = claim.may_land_after(asked_at, predicates);
        let compared = |finding| Item::new("file_state", Strength::State, finding);
        let (applied, evidence) = match conclusion {
            _ if intended => {
                required.push(compared(Finding::Holds("the files are as the change meant to leave them".into())));
                (true, required)
            }
            _ if may_yet_land && (untouched || matches!(conclusion, Some(Conclusion::NotApplied) | None)) => {
                return self.stay("reconciliation_settling");
            }
            _ if untouched => (false, vec![compared(Finding::Misses("the files are as they were before".into()))]),
            Some(Conclusion::Applied) => (true, declared),
            Some(Conclusion::NotApplied) => (false, declared),
            Some(Conclusion::Open(why)) => return self.stay(&why),
            // Files that could not be seen this time may be seen the next.
            None if claim.files.is_some() && inquiry.files.is_none() => return,
            // The files match neither state and nothing else can be asked, so it is now up to a person.
            None => {
                let phase = Phase::Parked { claim: claim.clone(), since, ask_again: false };
                return if self.step.task.phase != phase {
                    self.enter(phase)
                };
            }
        };
        self.conclude_as(claim, applied, asked_at, Proof { evidence, kernel_evidence: kernel }, NOT_APPLIED);
    }

    pub(super) fn resolved(&mut self, claim: &Claim, Resolution { outcome, note, operator }: Resolution) {
        let summary = format!("{operator} says {outcome}{}", note.map(|note| format!(": {note}")).unwrap_or_default());
        let finding = if outcome == Applied::Yes { Finding::Holds(summary) } else { Finding::Misses(summary) };
        let item = Item { source: Some(operator), ..Item::new("operator_resolution", Strength::Semantic, finding) };
        let proof = Proof { evidence: vec![item], kernel_evidence: Vec::new() };
        self.conclude_as(
            claim,
            outcome == Applied::Yes,
            self.setting.now,
            proof,
            "operator_confirms_effect_not_applied",
        );
    }

    fn conclude_as(&mut self, claim: &Claim, applied: bool, started_at: Timestamp, proof: Proof, error_if_not: &str) {
        let account = Account { started_at, success: applied, observed: None, redactions: Vec::new(), proof };
        if applied {
            return self.end_or_ask(claim, account);
        }
        self.note_error(error_if_not);
        self.end(Ending::Failed, true, account);
    }

    /// Asking again and hearing the same costs no commit.
    fn stay(&mut self, why: &str) {
        let before = self.step.task.notes.error.clone();
        self.note_error(why);
        if self.step.task.notes.error != before {
            self.save();
        }
    }
}
