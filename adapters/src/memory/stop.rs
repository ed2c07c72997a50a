//! Lets a cancel or a timeout interrupt the parts of a memory operation that change nothing.

use melra_core::adapter::{DispatchHandle, Fault};

/// Runs `work`, or drops it as soon as `handle` says stop. So `work` must be safe to drop at any `await`.
pub(super) async fn unless_stopped<T>(handle: &DispatchHandle, work: impl Future<Output = T>) -> Result<T, Fault> {
    tokio::select! {
        biased;
        () = handle.stopped() => Err(Fault::Stopped),
        output = work => Ok(output),
    }
}
