//! The guard: a small process between MELRA and each command, which outlives neither.
//!
//! It exits only after the command's whole tree is gone, and until then it holds MELRA's liveness lock. So whoever
//! sees MELRA as dead knows that none of its commands can still have an effect.

#[cfg(feature = "browser")]
pub(super) mod child;
pub(super) mod lineage;
pub(super) mod protocol;
mod spawn;
mod tree;

use std::{
    fs::File,
    io,
    os::{fd::AsFd, unix::net::UnixStream},
    path::PathBuf,
    process::ExitCode,
    sync::Arc,
};

use tokio::signal::unix::{SignalKind, signal};

use super::sandbox::scratch;
use protocol::{Channel, Descriptors, Order, Report};
use tree::Tree;

/// The first argument with which [`Guard::program`] is started.
pub const GUARD_SUBCOMMAND: &str = "__guard";

/// How to start guards.
#[derive(Debug, Clone)]
pub struct Guard {
    /// A program that calls [`guard_main`] when its first argument is [`GUARD_SUBCOMMAND`].
    pub program: PathBuf,
    /// The locked file by which other processes judge this one alive.
    pub liveness: Option<Arc<File>>,
}

/// Runs this process as a guard. Call it before starting any thread or async runtime, or opening any file.
pub fn guard_main() -> ExitCode {
    // Whatever MELRA was left holding, such as a terminal or a socket, would be a way around the sandbox.
    portable_pty::unix::close_random_fds();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    match runtime.and_then(|runtime| runtime.block_on(guard())) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("melra: {GUARD_SUBCOMMAND} is for MELRA's own use, and could not start: {error}");
            ExitCode::FAILURE
        }
    }
}

/// Fails only before the command starts. After that, nothing may keep it from cleaning up.
async fn guard() -> io::Result<()> {
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let Descriptors { stdin, liveness: _held_to_the_end, ruleset } = Descriptors::receive(&socket)?;
    // A new session has no terminal to prompt on, and signals to MELRA's process group do not reach it.
    rustix::process::setsid()?;
    lineage::adopt_orphans()?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut hangup = signal(SignalKind::hangup())?;
    let child_exits = signal(SignalKind::child())?;
    let mut channel = Channel::new(socket)?;

    channel.send(&Report::Ready).await?;
    let Some(order) = channel.receive::<Order>().await else { return Ok(()) };
    let last_report = match spawn::spawn(&order, stdin, ruleset) {
        Ok(leader) => {
            let mut tree = Tree::new(leader, child_exits);
            // If MELRA is gone, the end of its stream says so below.
            let _ = channel.send(&Report::Started { pid: leader.as_raw_pid() }).await;
            tokio::select! {
                () = tree.command_exited() => {}
                _ = channel.receive::<()>() => {}
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
                _ = hangup.recv() => {}
            }
            let (exit, interrupted) = tree.end().await;
            Report::Ended { exit, interrupted }
        }
        Err(refusal) => refusal,
    };
    let _ = channel.send(&last_report).await;
    if let Some(folder) = order.scratch {
        scratch::remove(folder.as_ref());
    }
    Ok(())
}
