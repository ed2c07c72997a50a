//! Timeouts that do not count the time for which this process was itself suspended.

use std::{pin::pin, time::Duration};

const SLICES_PER_TIMEOUT: u32 = 10;

/// Returns the output of `work`, or `None` if `timeout` passes first.
///
/// The timeout is waited out in slices, so that a suspension (Ctrl-Z) of any length uses up only one slice.
pub(crate) async fn with_timeout<T>(timeout: Duration, work: impl Future<Output = T>) -> Option<T> {
    let mut work = pin!(work);
    for _ in 0..SLICES_PER_TIMEOUT {
        if let Ok(output) = tokio::time::timeout(timeout / SLICES_PER_TIMEOUT, &mut work).await {
            return Some(output);
        }
    }
    None
}
