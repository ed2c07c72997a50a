//! The promises that every schedule must keep.
//!
//! A claim is the commit that marks a task as running, and gives one process the right to dispatch it.

use std::fmt;

/// One thing that must hold however processes crash and messages go astray. [`PROMISES`] words each.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Promise {
    AtMostOnce,
    ClaimBeforeDispatch,
    ApprovalBeforeDispatch,
    NoFalseSuccess,
    NoFalseFailure,
    Durable,
    FinalNeverChanges,
    WithinGrant,
    ReconcilesUnaided,
    IndexesAgree,
    NoClaimAfterHalt,
    KnownBeforeRollback,
    RollbackNewestFirst,
    RollbackExact,
    NoAttemptBesideAnother,
    AttemptsExact,
    RetryAfterDelay,
    ApprovalOfSameRound,
    AncestorsFirst,
    StepsFollowData,
    WithinMaxFailures,
    ToleratedFailureGoesOn,
    PartialMeansEnded,
    LogReplays,
    Terminates,
    CrashPointReached,
}

/// Each promise with its name in the report.
pub(crate) const PROMISES: [(Promise, &str); 26] = [
    (Promise::AtMostOnce, "no effect twice"),
    (Promise::ClaimBeforeDispatch, "no change without a durable claim"),
    (Promise::ApprovalBeforeDispatch, "no change without an approval"),
    (Promise::NoFalseSuccess, "no false success"),
    (Promise::NoFalseFailure, "no false \"not applied\""),
    (Promise::Durable, "nothing acknowledged is lost"),
    (Promise::FinalNeverChanges, "final statuses, receipts and events never change"),
    (Promise::WithinGrant, "no grant is overspent"),
    (Promise::ReconcilesUnaided, "what can be reconciled settles unaided"),
    (Promise::IndexesAgree, "indexes and tallies agree with the tasks"),
    (Promise::NoClaimAfterHalt, "no change is claimed after a halt"),
    (Promise::KnownBeforeRollback, "no rollback while an outcome is unknown"),
    (Promise::RollbackNewestFirst, "rollback goes newest first"),
    (Promise::RollbackExact, "a failed run undoes what it applied, and only that"),
    (Promise::NoAttemptBesideAnother, "no attempt after an unknown or verified one"),
    (Promise::AttemptsExact, "no attempt is lost or added"),
    (Promise::RetryAfterDelay, "no attempt comes before its delay"),
    (Promise::ApprovalOfSameRound, "an attempt has its step's approval of this round"),
    (Promise::AncestorsFirst, "no step starts before its ancestors have ended"),
    (Promise::StepsFollowData, "steps follow the stored items and answers"),
    (Promise::WithinMaxFailures, "no item starts past maxFailures"),
    (Promise::ToleratedFailureGoesOn, "a tolerated failure starts no rollback"),
    (Promise::PartialMeansEnded, "partially_complete means every node has ended"),
    (Promise::LogReplays, "the log replays to the run"),
    (Promise::Terminates, "everything comes to rest"),
    (Promise::CrashPointReached, "each swept crash point is reached"),
];

impl fmt::Display for Promise {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let entry = PROMISES.iter().find(|(promise, _)| promise == self);
        out.write_str(entry.map_or("", |(_, name)| name))
    }
}
