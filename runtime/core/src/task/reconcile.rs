//! Finding out whether a change of unknown outcome happened, by observing and never by sending it again.
//!
//! This file says what is asked, and what the answers to a request's `reconciliation` predicates prove. The state
//! machine turns that into a transition.

use serde_json::Value;

use super::{error::TaskError, phase::Claim};
use crate::{
    adapter::Fingerprint,
    evidence::{Finding, Item, Predicate, PredicateCheck, Strength},
    id::TaskId,
    names::named,
    operation::Operation,
    refusal::Refusal,
    request::Request,
    time::Timestamp,
};

pub use crate::compat::task_reconcile::*;

/// How long a remote party may take to show an effect, where its predicate has no `settleMs`.
const DEFAULT_SETTLE_MS: u64 = 30_000;

/// The type of the evidence item that records an operator's [`Resolution`].
const OPERATOR_RESOLUTION: &str = "operator_resolution";

named!(
    /// Whether a change happened.
    Applied { Yes = "applied", No = "not-applied" }
);

/// An operator's statement of what became of a task that requires recovery.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Resolution {
    pub outcome: Applied,
    pub note: Option<String>,
    /// The operator's recorded name, like `cli:ana`.
    pub operator: String,
}

impl Resolution {
    /// The evidence item that records this resolution on a receipt.
    pub(super) fn into_item(self) -> Item {
        let Self { outcome, note, operator } = self;
        let summary = match note {
            Some(note) => format!("{operator} says {outcome}: {note}"),
            None => format!("{operator} says {outcome}"),
        };
        let finding = match outcome {
            Applied::Yes => Finding::Holds(summary),
            Applied::No => Finding::Misses(summary),
        };
        Item { source: Some(operator), ..Item::new(OPERATOR_RESOLUTION, Strength::Semantic, finding) }
    }

    /// Whether `item` is the record of a resolution.
    pub(crate) fn is_recorded_by(item: &Item) -> bool {
        item.r#type == OPERATOR_RESOLUTION
    }
}

/// All that one round of reconciliation saw.
#[derive(Debug, Clone, PartialEq)]
pub struct ReconciliationObservation {
    /// The time before the first question, so that a slow answer does not pass for one that was asked late.
    pub asked_at: Timestamp,
    /// The present state of a file change's files, if they could be seen.
    pub files: Option<Fingerprint>,
    /// The results of a file change's [`checkable_evidence`].
    pub required: Vec<Item>,
    /// The result of each of the request's `reconciliation` predicates, in order.
    pub declared: Vec<Item>,
    /// The results of MELRA's own checks.
    pub kernel: Vec<Item>,
}

/// The values that reconciliation predicates can refer to, in place of the result that never came.
pub fn known_facts(task: TaskId, operation: &Operation) -> Value {
    operation.as_kind().reconciliation_facts(task)
}

/// The request's required evidence that can be checked without its result. `facts` are its [`known_facts`].
pub fn checkable_evidence<'a>(request: &'a Request, facts: &'a Value) -> impl Iterator<Item = &'a Predicate> {
    request.required_evidence.iter().filter(|predicate| {
        predicate.strength() == Strength::Semantic || matches!(predicate.plan_check(facts), PredicateCheck::Observe(_))
    })
}

/// Refuses a reconciliation predicate that could never be asked, given only the [`known_facts`].
pub(super) fn check_answerable(predicate: &Predicate, facts: &Value) -> Result<(), Refusal> {
    let reason = match predicate.plan_check(facts) {
        PredicateCheck::Observe(_) | PredicateCheck::Custom { .. } => return Ok(()),
        PredicateCheck::Answered(Finding::Unanswerable(reason)) => reason,
        PredicateCheck::Answered(_) => format!("{}_needs_a_result", predicate.item_type()),
    };
    Err(Refusal::ReconciliationUnanswerable(reason))
}

/// How long after a dispatch the effect may take to become visible to `predicate`. `None` if it is visible at once.
pub(super) fn settle_ms_of(predicate: &Predicate) -> Option<u64> {
    match predicate {
        Predicate::HttpResourceMatches { settle_ms, .. } => Some(settle_ms.unwrap_or(DEFAULT_SETTLE_MS)),
        _ => None,
    }
}

/// What the answers to a request's `reconciliation` predicates prove.
pub(super) enum Conclusion<'a> {
    Applied,
    NotApplied,
    /// The outcome is still unknown, for this reason.
    Undecided(TaskError<'a>),
}

/// Weighs the answers to `predicates`, for a change whose outcome has been unknown since `unknown_since`.
pub(super) fn conclude<'a>(
    predicates: &[Predicate],
    claim: &Claim,
    unknown_since: Timestamp,
    observation: &'a ReconciliationObservation,
) -> Conclusion<'a> {
    let mut has_informative_answer = false;
    let mut has_miss = false;
    let mut has_early_miss = false;
    for (position, (predicate, answer)) in predicates.iter().zip(&observation.declared).enumerate() {
        // A predicate that may have held before the dispatch tells nothing about the dispatch.
        if claim.already_held.contains(&position) {
            continue;
        }
        has_informative_answer = true;
        if answer.missed() {
            // A miss is early if the effect might not have become visible yet.
            let visible_by = settle_ms_of(predicate).map(|settle_ms| unknown_since.plus_ms(settle_ms));
            has_miss = true;
            has_early_miss |= visible_by.is_some_and(|visible_by| observation.asked_at < visible_by);
        }
    }

    let answers = || observation.declared.iter().take(predicates.len());
    if has_informative_answer && answers().all(|answer| answer.passed) {
        if observation.kernel.iter().all(|check| check.passed) {
            return Conclusion::Applied;
        }
        return Conclusion::Undecided(TaskError::ReconciliationKernelCheckFailed);
    }
    if has_early_miss {
        return Conclusion::Undecided(TaskError::ReconciliationSettling);
    }
    if has_miss {
        return Conclusion::NotApplied;
    }
    match answers().find(|answer| answer.unanswerable) {
        Some(answer) => Conclusion::Undecided(TaskError::ReconciliationUnanswerable(&answer.summary)),
        None => Conclusion::Undecided(TaskError::ReconciliationInconclusive),
    }
}
