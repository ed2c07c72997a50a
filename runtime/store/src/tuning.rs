//! The adjustable limits of a local store.

use std::time::Duration;

/// The limits that [`LocalStore::open_with`](crate::LocalStore::open_with) takes.
#[derive(Debug, Clone, Copy)]
pub struct Tuning {
    /// The timeout after which the process that has the database open is reported as unresponsive, if it does not
    /// answer.
    pub patience: Duration,
    /// A commit that is sent again is recognised at least until this many others have followed it.
    pub remembered_commits: u64,
}

impl Default for Tuning {
    fn default() -> Self {
        Self { patience: Duration::from_secs(10), remembered_commits: 100_000 }
    }
}
