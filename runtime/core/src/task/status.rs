//! The words in which clients are told a task's progress and its delivery guarantee.

use crate::names::named;

named!(
    /// How far a task has come, as clients see it. It is derived from the task's [`Phase`](super::Phase).
    Status {
        Planned = "planned",
        AwaitingApproval = "awaiting_approval",
        PolicyBlocked = "policy_blocked",
        Running = "running",
        Verifying = "verifying",
        VerifiedSuccess = "verified_success",
        // The operation ran, and some of its evidence did not hold.
        Partial = "partial",
        Failed = "failed",
        BudgetExhausted = "budget_exhausted",
        Cancelled = "cancelled",
        // The operation ran, and a judge must answer a question about its outcome.
        WaitingUser = "waiting_user",
        // A change was dispatched, and nobody knows yet whether it happened.
        RecoveryRequired = "recovery_required",
    }
);

named!(
    /// What MELRA promises about how often a task's operation is dispatched.
    Guarantee {
        // The operation changes nothing, so it may be retried.
        ReadOnly = "read-only",
        // The operation is a change, and is never dispatched twice.
        AtMostOnce = "at-most-once",
        // The same as `AtMostOnce`, and the request says how to find out an outcome that was lost.
        ReconciliationRequired = "reconciliation-required",
        // An agent app dispatches the change with a tool of its own, so MELRA cannot promise how often.
        NotPromised = "not-promised",
    }
);

impl Status {
    /// Whether a task in this status stays in it for good.
    pub fn is_final(self) -> bool {
        use Status::*;
        matches!(self, PolicyBlocked | VerifiedSuccess | Partial | Failed | BudgetExhausted | Cancelled)
    }
}
