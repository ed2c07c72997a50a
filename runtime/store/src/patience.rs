//! Time limits that do not count the time for which this process was itself suspended.

use std::{pin::pin, time::Duration};

const TICKS: u32 = 10;

/// Waits in ticks, so that a Ctrl-Z of any length uses up only one of them.
pub(crate) async fn within<T>(patience: Duration, work: impl Future<Output = T>) -> Option<T> {
    let mut work = pin!(work);
    for _ in 0..TICKS {
        if let Ok(done) = tokio::time::timeout(patience / TICKS, &mut work).await {
            return Some(done);
        }
    }
    None
}
