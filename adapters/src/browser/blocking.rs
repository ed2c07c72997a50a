//! Runs file system calls away from the runtime's thread, where a hung mount would freeze every timer and cancel.

use super::error::Result;

/// Runs `work` on a blocking thread. If this future is dropped, the work still runs to its end.
pub(super) async fn run_blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(std::io::Error::other)?
}
