//! Spawns the guard of one command, connected to MELRA by a control socket and by the command's streams.
//!
//! A guard is the helper process that starts a command, confines it, and kills its whole process tree.

use std::{
    fs::File,
    io,
    os::{
        fd::{AsFd, BorrowedFd},
        unix::net::UnixStream,
    },
    process::Stdio,
};

use tokio::{
    net::unix::pipe,
    process::{Child, Command},
};

use super::streams::OutputStreams;
use crate::terminal::{
    guard::{
        GuardConfig,
        protocol::{ControlChannel, Descriptors},
    },
    prepared_command::StreamSetup,
    sandbox::Sandbox,
};

/// A guard process, with MELRA's ends of its control socket and of its command's output.
pub(super) struct GuardConnection {
    pub(super) guard: Child,
    pub(super) channel: ControlChannel,
    pub(super) output: OutputStreams,
}

impl GuardConnection {
    /// Spawns a guard and hands it its descriptors. The guard then waits to be told its command.
    ///
    /// Blocks until the system has loaded the guard's executable, and must be called inside the runtime.
    pub(super) fn spawn(config: &GuardConfig, streams: StreamSetup, sandbox: Option<&Sandbox>) -> io::Result<Self> {
        let (our_socket, guard_socket) = UnixStream::pair()?;
        let mut command = config.command(guard_socket);
        let liveness = config.liveness_descriptor();
        let ruleset = sandbox.and_then(Sandbox::ruleset);
        let send_descriptors = |stdin: BorrowedFd<'_>| Descriptors { stdin, liveness, ruleset }.send(&our_socket);

        // The command inherits the guard's stdout and stderr, unless it has a terminal.
        let output = match streams {
            StreamSetup::NoInput => {
                send_descriptors(File::open("/dev/null")?.as_fd())?;
                pipe_output(&mut command)?
            }
            StreamSetup::PipedInput(stdin) => {
                send_descriptors(stdin.as_fd())?;
                pipe_output(&mut command)?
            }
            StreamSetup::Duplex { stdin, stdout } => {
                send_descriptors(stdin.as_fd())?;
                let output = pipe_output(&mut command)?;
                // This closes the pipe that was just made for stdout, so that stream is captured as empty.
                command.stdout(stdout);
                output
            }
            StreamSetup::Terminal { pty, interactive } => {
                send_descriptors(pty.slave.as_fd())?;
                command.stdout(Stdio::null()).stderr(Stdio::null());
                OutputStreams::Terminal { output: pty.open_output()?, pty, interactive }
            }
        };
        Ok(Self { channel: ControlChannel::new(our_socket)?, guard: command.spawn()?, output })
    }
}

/// Gives `command` a pipe each for stdout and stderr, and returns their reading ends.
fn pipe_output(command: &mut Command) -> io::Result<OutputStreams> {
    let (stdout_writer, stdout) = pipe::pipe()?;
    let (stderr_writer, stderr) = pipe::pipe()?;
    command.stdout(stdout_writer.into_blocking_fd()?).stderr(stderr_writer.into_blocking_fd()?);
    Ok(OutputStreams::Pipes { stdout, stderr })
}
