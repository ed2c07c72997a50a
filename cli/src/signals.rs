//! Handles the signals that ask a command to end: SIGINT, SIGTERM and SIGHUP.

use std::path::Path;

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

/// Makes these signals end the process at once for as long as the store of `home` needs its upgrade.
///
/// An orderly shutdown would wait for the upgrade. None is needed, since nothing can be dispatched without the store,
/// and an upgrade may be killed at any point.
pub(crate) fn exit_on_termination_until_upgraded(home: &Path) -> Result<(), Failure> {
    if !melra_store::needs_upgrade(home) {
        return Ok(());
    }
    let termination = listen_for_termination()?;
    let home = home.to_owned();
    tokio::spawn(async move {
        let code = termination.await;
        if melra_store::needs_upgrade(&home) {
            std::process::exit(code.into());
        }
    });
    Ok(())
}
