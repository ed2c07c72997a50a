//! Runs a program of MELRA's own choosing, such as a browser, under a guard and in no sandbox.
//!
//! A guard is the helper process that starts a command, confines it, and kills its whole process tree.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    io,
    os::{
        fd::{AsFd, OwnedFd},
        unix::net::UnixStream,
    },
    path::PathBuf,
    process::Stdio,
    time::Duration,
};

use tokio::{process::Child, task::spawn_blocking};

use super::{
    config::GuardConfig,
    protocol::{CommandSpec, ControlChannel, Descriptors, GuardReport},
};
use crate::terminal::sandbox::SandboxLayers;

/// A program to run under a guard, with the streams that it gets.
pub(crate) struct GuardedProgram {
    pub(crate) executable: PathBuf,
    pub(crate) args: Vec<String>,
    pub(crate) cwd: PathBuf,
    /// The program's whole environment. It inherits nothing.
    pub(crate) env: BTreeMap<String, OsString>,
    /// A folder that the guard removes once the program is gone.
    pub(crate) scratch: Option<PathBuf>,
    pub(crate) stdin: OwnedFd,
    /// The guard holds this and `stderr` open too, until the whole process tree is gone.
    pub(crate) stdout: Stdio,
    pub(crate) stderr: Stdio,
}

/// A program that is running under a guard.
///
/// Dropping this ends the program and all that it started. So does the death of MELRA.
pub(crate) struct GuardedProcess {
    guard: Child,
    channel: ControlChannel,
}

impl GuardConfig {
    /// Starts a guard, and returns once that guard has started `program`.
    pub(crate) async fn start_program(&self, program: GuardedProgram) -> io::Result<GuardedProcess> {
        let GuardedProgram { executable, args, cwd, env, scratch, stdin, stdout, stderr } = program;
        let (our_socket, guard_socket) = UnixStream::pair()?;
        Descriptors { stdin: stdin.as_fd(), liveness: self.liveness_descriptor(), ruleset: None }.send(&our_socket)?;

        let mut command = self.command(guard_socket);
        command.stdout(stdout).stderr(stderr);
        // Spawning reads the guard's executable, so it can block. The closure also drops `command`, and with it our
        // copy of the guard's socket, which would otherwise hide the guard's death.
        let guard = spawn_blocking(move || command.spawn()).await??;

        let mut channel = ControlChannel::new(our_socket)?;
        let guard_lost = || io::Error::other("its guard exited without answering");
        let Some(GuardReport::Ready) = channel.receive().await else { return Err(guard_lost()) };

        let spec = CommandSpec {
            command: executable.to_string_lossy().into_owned(),
            executable: executable.into(),
            args,
            cwd: cwd.into(),
            env,
            pty: false,
            sandbox: SandboxLayers::default(),
            mounts: None,
            scratch: scratch.map(Into::into),
        };
        channel.send(&spec).await?;
        match channel.receive().await {
            Some(GuardReport::Started { .. }) => Ok(GuardedProcess { guard, channel }),
            Some(GuardReport::NotStarted { errno }) => Err(io::Error::from_raw_os_error(errno)),
            _ => Err(guard_lost()),
        }
    }
}

impl GuardedProcess {
    /// Gives the program `grace` to exit by itself, then ends it. Returns once its whole process tree is gone.
    pub(crate) async fn shut_down(mut self, grace: Duration) {
        let _ = tokio::time::timeout(grace, self.guard.wait()).await;
        self.channel.close_outgoing().await;
        let _ = self.guard.wait().await;
    }
}
