//! The states of the task state machine, with the data that belongs to each.
//!
//! A fleet is several machines that share one store.

use serde::{Deserialize, Serialize};

use super::{approval::Challenge, proof::Proof, status::Status};
use crate::{adapter::ClaimSurvey, id::ProcessId, policy::grants::Charge, time::Timestamp};

/// The state that a task is in. Clients see the simpler [`Status`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum Phase {
    /// Policy allows the task, and nobody has executed it yet.
    Planned,
    /// The task awaits approval, or an operator has approved it and it awaits execution.
    Held {
        challenge: Challenge,
        /// When the challenge expires or, once an operator has approved, when that approval does.
        until: Timestamp,
    },
    /// Policy denied the task.
    Blocked,
    /// A process has a [`Claim`] on the task, and the operation is with an adapter.
    Running(Claim),
    /// The adapter has returned a result, and the evidence is being checked.
    Verifying(Claim),
    /// The operation ran, and judges must decide the items of `proof` that are still open.
    Judging {
        claim: Claim,
        /// When the open questions expire.
        until: Timestamp,
        proof: Proof,
    },
    /// Recovery is required: a change was dispatched, and its outcome is unknown.
    Parked {
        claim: Claim,
        /// When the outcome became unknown.
        since: Timestamp,
        /// Whether recovery may still learn the outcome without a person's help.
        ask_again: bool,
    },
    /// The task is over.
    Ended {
        ending: Ending,
        /// False only if it is certain that nothing was sent.
        dispatched: bool,
    },
}

/// How a task ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    /// The operation ran, and all of its evidence held.
    Verified,
    /// The operation ran, and some of its evidence did not hold.
    Partial,
    Failed,
    /// The task's time budget ran out.
    OutOfTime,
    /// A caller cancelled the task, or an operator denied it.
    Cancelled,
    /// The task's approval expired.
    Lapsed,
    /// The task's process was told to exit, which says nothing about whether the task is still wanted.
    Interrupted,
}

/// The record that one process won the right to dispatch a task, with all that was true at that moment.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Claim {
    /// The process that works on the task.
    pub owner: ProcessId,
    pub started_at: Timestamp,
    /// The name of the owner's machine, in a fleet.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    /// When the owner's budget ends, in a fleet. A task that requires recovery keeps this only while its owner has not
    /// reported, since that owner may still be working.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deadline: Option<Timestamp>,
    /// What the adapter saw of the targets before the claim, for the retries of a read. It is not stored, because a
    /// restarted read begins with a new claim.
    #[serde(skip)]
    pub surveyed: ClaimSurvey,
    /// Whether an earlier attempt of this read may have reached its target.
    #[serde(skip)]
    pub reached: bool,
    /// What the claim drew from a metered grant. It is refunded if nothing is sent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub charge: Option<Charge>,
    /// The states by which reconciliation recognises whether a file change happened.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub files: Option<FileStates>,
    /// The positions of the reconciliation predicates that were not known to be false before the dispatch. If one of
    /// these holds later, that proves nothing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub already_held: Vec<usize>,
}

/// Keyed digests of the files that a change touches.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileStates {
    /// The digest of the files as they were at the claim.
    pub before: String,
    /// The digest of the files as the change means to leave them, if that could be predicted.
    pub intended: Option<String>,
}

impl Phase {
    pub(super) fn status(&self) -> Status {
        match self {
            Self::Planned => Status::Planned,
            Self::Held { .. } => Status::AwaitingApproval,
            Self::Blocked => Status::PolicyBlocked,
            Self::Running(_) => Status::Running,
            Self::Verifying(_) => Status::Verifying,
            Self::Judging { .. } => Status::WaitingUser,
            Self::Parked { .. } => Status::RecoveryRequired,
            Self::Ended { ending, .. } => match ending {
                Ending::Verified => Status::VerifiedSuccess,
                Ending::Partial => Status::Partial,
                Ending::Failed => Status::Failed,
                Ending::OutOfTime => Status::BudgetExhausted,
                Ending::Cancelled | Ending::Lapsed | Ending::Interrupted => Status::Cancelled,
            },
        }
    }
}
