//! A program of MELRA's own choosing, such as a browser: guarded like a command, but in no sandbox.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    fs::File,
    io,
    os::{
        fd::{AsFd, OwnedFd},
        unix::net::UnixStream,
    },
    path::PathBuf,
    process::Stdio,
    time::Duration,
};

use tokio::process::{Child, Command};

use super::{
    GUARD_SUBCOMMAND, Guard,
    protocol::{Channel, Descriptors, Order, Report},
};
use crate::terminal::sandbox::Layers;

pub(crate) struct ChildProgram {
    pub(crate) executable: PathBuf,
    pub(crate) args: Vec<String>,
    pub(crate) cwd: PathBuf,
    /// All of its environment.
    pub(crate) env: BTreeMap<String, OsString>,
    /// A folder that the guard removes once the program is gone.
    pub(crate) scratch: Option<PathBuf>,
    pub(crate) stdin: OwnedFd,
    /// The guard holds this and `stderr` open too, until the whole tree is gone.
    pub(crate) stdout: Stdio,
    pub(crate) stderr: Stdio,
}

/// Dropping it ends the program and all that it started. So does the death of MELRA.
pub(crate) struct Guarded {
    guard: Child,
    channel: Channel,
}

impl Guard {
    pub(crate) async fn start(&self, program: ChildProgram) -> io::Result<Guarded> {
        let ChildProgram { executable, args, cwd, env, scratch, stdin, stdout, stderr } = program;
        let (ours, theirs) = UnixStream::pair()?;
        let liveness = self.liveness.as_deref().map(File::as_fd);
        Descriptors { stdin: stdin.as_fd(), liveness, ruleset: None }.send(&ours)?;
        let mut command = Command::new(&self.program);
        command.arg0("melra").arg(GUARD_SUBCOMMAND).env_clear();
        let guard = command.stdin(OwnedFd::from(theirs)).stdout(stdout).stderr(stderr).spawn()?;
        // With our copy of the guard's end open, its death would go unheard.
        drop(command);
        let mut channel = Channel::new(ours)?;
        let lost = || io::Error::other("its guard exited without answering");
        let Some(Report::Ready) = channel.receive().await else { return Err(lost()) };
        let order = Order {
            command: executable.to_string_lossy().into_owned(),
            executable: executable.into(),
            args,
            cwd: cwd.into(),
            env,
            pty: false,
            sandbox: Layers::default(),
            scratch: scratch.map(Into::into),
        };
        channel.send(&order).await?;
        match channel.receive().await {
            Some(Report::Started { .. }) => Ok(Guarded { guard, channel }),
            Some(Report::NotStarted { errno }) => Err(io::Error::from_raw_os_error(errno)),
            _ => Err(lost()),
        }
    }
}

impl Guarded {
    /// Gives the program `grace` to exit by itself, and returns once its whole tree is gone.
    pub(crate) async fn end(mut self, grace: Duration) {
        let _ = tokio::time::timeout(grace, self.guard.wait()).await;
        self.channel.hang_up().await;
        let _ = self.guard.wait().await;
    }
}
