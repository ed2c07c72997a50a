//! Mistakes that the simulation plants in the driver, to prove that its checks would catch them.

use crate::store::StoreError;

/// A deliberate mistake in how the driver treats a failed commit.
///
/// Only an override of [`TaskHost::planted_flaw`](super::TaskHost::planted_flaw) can turn one on. The task actor has
/// none, so no feature, setting or input activates a flaw in the `melra` binary.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DriverFlaw {
    /// The driver goes on after a version conflict as if its commit had won.
    IgnoresVersionConflict,
    /// The driver acts on an unconfirmed commit as if it had landed, and does not resend it.
    TrustsUnconfirmedCommit,
}

impl DriverFlaw {
    /// Whether a driver with this flaw takes a commit that failed with `error` for one that landed.
    pub(super) fn ignores(self, error: &StoreError) -> bool {
        let is_conflict = matches!(error, StoreError::Conflict { .. });
        match self {
            Self::IgnoresVersionConflict => is_conflict,
            Self::TrustsUnconfirmedCommit => !is_conflict,
        }
    }
}
