//! The life of a guard process: it receives one command, runs it, ends its process tree, and reports to MELRA.
//!
//! A guard works on a single thread until it has forked, so that the fork is safe. Its file calls therefore block,
//! which holds up no other command.

use std::{
    io,
    os::{fd::AsFd, unix::net::UnixStream},
    process::ExitCode,
};

use tokio::signal::unix::{SignalKind, signal};

use super::{
    config::GUARD_SUBCOMMAND,
    process_table,
    process_tree::ProcessTree,
    protocol::{CommandSpec, ControlChannel, Descriptors, GuardReport},
    spawn::spawn_command,
};
use crate::terminal::sandbox::scratch;

/// Runs this process as a guard. Call it before starting any thread or async runtime, or opening any file.
pub fn guard_main() -> ExitCode {
    // Any descriptor that MELRA was left holding, such as a terminal or a socket, would be a way around the sandbox.
    portable_pty::unix::close_random_fds();

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    match runtime.and_then(|runtime| runtime.block_on(guard_one_command())) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("melra: {GUARD_SUBCOMMAND} is for MELRA's own use, and could not start: {error}");
            ExitCode::FAILURE
        }
    }
}

/// Plays the guard's side of the protocol.
///
/// This function fails only before the command starts. After that, nothing may keep it from cleaning up.
async fn guard_one_command() -> io::Result<()> {
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    // The liveness lock stays open until this function returns.
    let Descriptors { stdin, liveness: _liveness, ruleset } = Descriptors::receive(&socket)?;

    // A new session has no terminal to prompt on, and signals to MELRA's process group do not reach it.
    rustix::process::setsid()?;
    process_table::adopt_orphans()?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut hangup = signal(SignalKind::hangup())?;
    let child_exits = signal(SignalKind::child())?;

    let mut channel = ControlChannel::new(socket)?;
    channel.send(&GuardReport::Ready).await?;
    let Some(spec) = channel.receive::<CommandSpec>().await else { return Ok(()) };

    let last_report = match spawn_command(&spec, stdin, ruleset) {
        Ok(leader) => {
            let mut tree = ProcessTree::new(leader, child_exits);
            // If MELRA is gone, the end of its stream says so below.
            let _ = channel.send(&GuardReport::Started { pid: leader.as_raw_pid() }).await;
            tokio::select! {
                () = tree.wait_for_command_exit() => {}
                // MELRA sends nothing more, so this returns when its stream ends.
                _ = channel.receive::<()>() => {}
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
                _ = hangup.recv() => {}
            }
            tree.terminate().await
        }
        Err(failure_report) => failure_report,
    };

    let _ = channel.send(&last_report).await;
    if let Some(folder) = spec.scratch {
        scratch::remove(folder.as_ref());
    }
    Ok(())
}
