//! A program that the policy names and MELRA talks to on its stdin and stdout. It is guarded, and not sandboxed.

use std::{collections::BTreeMap, env, ffi::OsString, io, path::Path, sync::Arc};

use tokio::net::unix::pipe;

use super::{
    Guard,
    error::Error,
    guard::protocol::{Exit, Order},
    launch::{Launch, Limits, Stdin},
    lookup,
    process::{End, Launcher, Process},
    sandbox::Layers,
};

const STDERR_KEPT: usize = 4096;

/// Dropping it ends the program and all that it started.
pub(crate) struct Attendant {
    process: Arc<Process>,
    _launcher: Launcher,
}

pub(crate) struct Program {
    /// An absolute path, or a name to look for in the `PATH` of `env`.
    pub(crate) command: String,
    pub(crate) args: Vec<String>,
    pub(crate) env: BTreeMap<String, OsString>,
}

impl Attendant {
    /// Blocks on the file system. Also returns the program's stdout and stdin. The error is for a person.
    pub(crate) fn start(
        guard: Guard,
        Program { command, args, env }: Program,
        cwd: &Path,
    ) -> Result<(Self, (pipe::Receiver, pipe::Sender)), String> {
        let folders = env::split_paths(env.get("PATH").map_or("".as_ref(), OsString::as_os_str));
        let executable =
            lookup::find(&command, folders.map(|folder| cwd.join(folder).join(&command))).map_err(explain)?;
        let cwd = cwd.into();
        let sandbox = Layers::default();
        let order =
            Order { executable: executable.into(), command, args, cwd, env, pty: false, sandbox, scratch: None };
        let pipes = || {
            let (input, stdin) = pipe::pipe()?;
            let (stdout, output) = pipe::pipe()?;
            let theirs = Stdin::Duplex { stdin: stdin.into_blocking_fd()?, stdout: stdout.into_blocking_fd()? };
            io::Result::Ok((theirs, (output, input)))
        };
        let (stdin, ours) = pipes().map_err(|error| explain(Error::os("no pipes for it", &error)))?;
        let limits = Limits { timeout_ms: u64::MAX, max_output_chars: STDERR_KEPT };
        let launcher = Launcher::new(guard);
        let process = launcher.launch(Launch { order, stdin, limits, cage: None, protected: None, is_helper: true });
        Ok((Self { process: process.map_err(explain)?, _launcher: launcher }, ours))
    }

    /// Blocks on the file system. MELRA's `PATH`, less the folders where an agent could plant a program.
    pub(crate) fn trusted_path(workspace: &Path) -> OsString {
        let all = env::var_os("PATH").unwrap_or_default();
        let trusted = env::join_paths(env::split_paths(&all).filter(|folder| lookup::is_trusted(folder, workspace)));
        // An empty list would stand for the current folder.
        trusted.ok().filter(|path| !path.is_empty()).unwrap_or_else(|| "/usr/bin:/bin".into())
    }

    /// Returns once its whole tree is gone, saying how it ended.
    pub(crate) async fn ended(&self) -> String {
        match self.process.ended().await {
            End::Exited(Exit::Code(code)) => format!("it exited with {code}"),
            End::Exited(Exit::Signal(signal)) => format!("signal {signal} ended it"),
            End::NotStarted(why) => explain(why.clone()),
            End::Interrupted(..) | End::GuardLost => "it was stopped".into(),
        }
    }

    pub(crate) async fn stop(&self) {
        self.process.stop().await;
    }

    /// The start and the end of what it has written there.
    pub(crate) fn stderr(&self) -> String {
        let [_, stderr] = self.process.output();
        stderr.text
    }
}

fn explain(error: Error) -> String {
    match error {
        Error::CommandNotFound(command) => format!("its command {command} was not found"),
        Error::CommandNotExecutable(command) => format!("its command {command} is not executable"),
        error => error.to_string(),
    }
}
