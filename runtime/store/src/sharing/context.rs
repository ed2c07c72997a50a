//! The state that all parts of one open local store share.

use std::{sync::Arc, time::Duration};

use crate::{key::HomeKey, layout::Layout, migration::UpgradeRetries, removal::RemovalDetector, tuning::Tuning};

/// What a process knows of the home that it has opened. It stays the same when the holder, the process that has the
/// database open, changes.
pub(crate) struct HomeContext {
    pub(crate) layout: Layout,
    pub(crate) key: Arc<HomeKey>,
    pub(crate) tuning: Tuning,
    pub(crate) removal: RemovalDetector,
    pub(crate) upgrade_retries: UpgradeRetries,
}

impl HomeContext {
    /// Returns how long to wait for a holder that does not answer.
    pub(crate) fn timeout(&self) -> Duration {
        self.tuning.patience
    }
}
