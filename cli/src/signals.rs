//! Handles the signals that ask a command to end: SIGINT, SIGTERM and SIGHUP.

use melra_actors::Kernel;
use tokio::signal::unix::{SignalKind, signal};

use crate::{exit_code, failure::Failure};

/// Takes over the three signals for the rest of the process, so that they no longer end it.
///
/// The returned future waits for the first to arrive, and gives the exit code by which shells report that signal.
pub(crate) fn listen_for_termination() -> Result<impl Future<Output = u8> + Send + 'static, Failure> {
    let listen = |kind| signal(kind).map_err(|error| Failure::io("listening for signals", error));
    let mut interrupt = listen(SignalKind::interrupt())?;
    let mut terminate = listen(SignalKind::terminate())?;
    let mut hangup = listen(SignalKind::hangup())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => exit_code::SIGINT,
            _ = terminate.recv() => exit_code::SIGTERM,
            _ = hangup.recv() => exit_code::SIGHUP,
        }
    })
}

/// Makes the next of these signals cancel whatever `kernel` is running.
pub(crate) fn interrupt_kernel_on_termination(kernel: &Kernel) -> Result<(), Failure> {
    let termination = listen_for_termination()?;
    let kernel = kernel.clone();
    tokio::spawn(async move {
        termination.await;
        kernel.interrupt();
    });
    Ok(())
}
