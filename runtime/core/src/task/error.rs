//! The errors that the state machine gives a task, as a type.
//!
//! [`Notes::error`](super::Notes::error) stores an error as text. The state machine builds a [`TaskError`] and prints
//! it, and code that acts on a stored error matches on the result of [`TaskError::parse`].

use std::fmt;

use super::approval::DenialReason;

const CIRCUIT_OPEN_CODE: &str = "circuit_open";
const APPROVAL_DENIED_CODE: &str = "approval_denied";
const UNDO_CONFLICT_CODE: &str = "undo_conflict";
const EVIDENCE_NOT_MET_CODE: &str = "evidence_not_met";
const UNANSWERABLE_CODE: &str = "reconciliation_unanswerable";

/// Why a task did not succeed, or has not yet. It prints as `code` or `code:detail`, and the codes are stable.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TaskError<'a> {
    /// Nobody approved and executed the task in time.
    ApprovalExpired,
    /// An operator said no.
    ApprovalDenied(DenialReason),
    /// The circuit breaker is open for this target, so nothing was sent.
    CircuitOpen(&'a str),
    /// The task ran for longer than its `budget.maxDurationMs`.
    BudgetExhausted,
    /// The operation ran, and this item of its evidence did not hold.
    EvidenceNotMet {
        item_type: &'a str,
        summary: &'a str,
    },
    /// Somebody has changed this path since the tasks that an undo would take back.
    UndoConflict(&'a str),

    /// A crash interrupted a read, which can be executed again.
    ReadInterrupted,
    /// A crash interrupted a change, so its outcome is unknown.
    ChangeInterrupted,

    /// No judge answered in time.
    JudgementExpired,
    JudgeSaidNo,
    JudgeCannotTell,

    /// The request has no `reconciliation` predicates by which to find out what happened.
    ReconciliationNotDeclared,
    /// The effect cannot be seen yet, but it is too early to conclude that it did not happen.
    ReconciliationSettling,
    /// The request's predicates hold, and one of MELRA's own checks does not.
    ReconciliationKernelCheckFailed,
    /// The answers show neither that the change happened nor that it did not.
    ReconciliationInconclusive,
    /// A predicate could not be asked, for this reason.
    ReconciliationUnanswerable(&'a str),
    /// Reconciliation showed that the change did not happen.
    ReconciledAsNotApplied,
    /// An operator said that the change did not happen.
    ResolvedAsNotApplied,

    /// An agent app reported that its call failed.
    AppCallFailed,
    /// An agent app reported that its call was cut short.
    AppCallInterrupted,
    /// An agent app did not start its call, as when the person declined it.
    AppCallNotRun,
    /// An agent app never reported the end of its call.
    AppCallUnreported,
    /// An agent app's call ran to its end, and the app did not say whether it worked.
    AppOutcomeNotGiven,
    /// The whole text of any other error, such as an adapter's [`Fault`](crate::adapter::Fault).
    Other(&'a str),
}

impl<'a> TaskError<'a> {
    /// The errors that print as a bare code.
    const WITHOUT_DETAIL: [Self; 18] = [
        Self::AppCallFailed,
        Self::AppCallInterrupted,
        Self::AppCallNotRun,
        Self::AppCallUnreported,
        Self::AppOutcomeNotGiven,
        Self::ApprovalExpired,
        Self::BudgetExhausted,
        Self::ReadInterrupted,
        Self::ChangeInterrupted,
        Self::JudgementExpired,
        Self::JudgeSaidNo,
        Self::JudgeCannotTell,
        Self::ReconciliationNotDeclared,
        Self::ReconciliationSettling,
        Self::ReconciliationKernelCheckFailed,
        Self::ReconciliationInconclusive,
        Self::ReconciledAsNotApplied,
        Self::ResolvedAsNotApplied,
    ];

    /// Reads a stored error. Printing the result gives `text` back, whatever it is.
    pub fn parse(text: &'a str) -> Self {
        let known = match text.split_once(':') {
            None => Self::WITHOUT_DETAIL.into_iter().find(|error| error.code() == text),
            Some((APPROVAL_DENIED_CODE, reason)) => reason.parse().ok().map(Self::ApprovalDenied),
            Some((CIRCUIT_OPEN_CODE, target)) => Some(Self::CircuitOpen(target)),
            Some((UNDO_CONFLICT_CODE, path)) => Some(Self::UndoConflict(path)),
            Some((EVIDENCE_NOT_MET_CODE, item)) => {
                item.split_once(": ").map(|(item_type, summary)| Self::EvidenceNotMet { item_type, summary })
            }
            Some((UNANSWERABLE_CODE, reason)) => Some(Self::ReconciliationUnanswerable(reason)),
            Some(_) => None,
        };
        known.unwrap_or(Self::Other(text))
    }

    fn code(self) -> &'a str {
        match self {
            Self::ApprovalExpired => "approval_expired",
            Self::ApprovalDenied(_) => APPROVAL_DENIED_CODE,
            Self::CircuitOpen(_) => CIRCUIT_OPEN_CODE,
            Self::BudgetExhausted => "task_budget_exhausted",
            Self::EvidenceNotMet { .. } => EVIDENCE_NOT_MET_CODE,
            Self::UndoConflict(_) => UNDO_CONFLICT_CODE,
            Self::ReadInterrupted => "interrupted_read_ready_for_retry",
            Self::ChangeInterrupted => "interrupted_mutation_requires_reconciliation",
            Self::JudgementExpired => "semantic_judgement_expired",
            Self::JudgeSaidNo => "semantic_judgement_no",
            Self::JudgeCannotTell => "semantic_judgement_cannot_tell",
            Self::ReconciliationNotDeclared => "reconciliation_not_declared",
            Self::ReconciliationSettling => "reconciliation_settling",
            Self::ReconciliationKernelCheckFailed => "reconciliation_kernel_check_failed",
            Self::ReconciliationInconclusive => "reconciliation_inconclusive",
            Self::ReconciliationUnanswerable(_) => UNANSWERABLE_CODE,
            Self::ReconciledAsNotApplied => "reconciliation_confirms_effect_not_applied",
            Self::ResolvedAsNotApplied => "operator_confirms_effect_not_applied",
            Self::AppCallFailed => "app_call_failed",
            Self::AppCallInterrupted => "app_call_interrupted",
            Self::AppCallNotRun => "app_call_not_run",
            Self::AppCallUnreported => "app_call_unreported",
            Self::AppOutcomeNotGiven => "app_outcome_not_given",
            Self::Other(text) => text,
        }
    }
}

impl fmt::Display for TaskError<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.code())?;
        match self {
            Self::ApprovalDenied(reason) => write!(out, ":{reason}"),
            Self::CircuitOpen(detail) | Self::UndoConflict(detail) | Self::ReconciliationUnanswerable(detail) => {
                write!(out, ":{detail}")
            }
            Self::EvidenceNotMet { item_type, summary } => write!(out, ":{item_type}: {summary}"),
            _ => Ok(()),
        }
    }
}
