//! The signals that ask a command to end.

use tokio::signal::unix::{SignalKind, signal};

use crate::failure::Failure;

/// Takes over SIGINT, SIGTERM and SIGHUP for the rest of the process. The future gives the exit code by which
/// shells report the first that arrives.
pub(crate) fn ending() -> Result<impl Future<Output = u8> + Send + 'static, Failure> {
    let listen = |kind| signal(kind).map_err(|error| Failure::io("listening for signals", error));
    let mut interrupt = listen(SignalKind::interrupt())?;
    let mut terminate = listen(SignalKind::terminate())?;
    let mut hangup = listen(SignalKind::hangup())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => 130,
            _ = terminate.recv() => 143,
            _ = hangup.recv() => 129,
        }
    })
}

/// From now on, such a signal cancels whatever `kernel` is running.
pub(crate) fn interrupt_on_ending(kernel: &melra_actors::Kernel) -> Result<(), Failure> {
    let ending = ending()?;
    let kernel = kernel.clone();
    tokio::spawn(async move {
        ending.await;
        kernel.interrupt();
    });
    Ok(())
}
