//! Runs a program that the policy names, such as an upstream server, so that MELRA can talk to it on stdin and stdout.
//!
//! The program runs in no sandbox, but under a guard: a helper process that kills its whole process tree. Errors here
//! are phrases for a person, in which "it" is the server that the program runs.

use std::{collections::BTreeMap, env, ffi::OsString, io, path::Path, sync::Arc};

use tokio::net::unix::pipe;

use super::{
    error::TerminalError,
    guard::{
        GuardConfig,
        protocol::{CommandExit, CommandSpec},
    },
    lookup,
    prepared_command::{CommandLimits, PreparedCommand, StreamSetup},
    process::{Launcher, Process, ProcessOutcome},
    sandbox::SandboxLayers,
};

/// How much of the program's stderr is kept.
const MAX_STDERR_CHARS: usize = 4096;

/// A running program that MELRA talks to on its stdin and stdout. Dropping this ends it and all that it started.
pub(crate) struct StdioProcess {
    process: Arc<Process>,
    /// The launcher ends the process when it is dropped.
    _launcher: Launcher,
}

/// A program to start as a `StdioProcess`.
pub(crate) struct StdioProgram {
    /// An absolute path, or a name to look for in the `PATH` of `env`.
    pub(crate) command: String,
    pub(crate) args: Vec<String>,
    /// The program's whole environment. It inherits nothing.
    pub(crate) env: BTreeMap<String, OsString>,
}

/// MELRA's ends of a program's stdout and stdin, in that order.
type StdioPipes = (pipe::Receiver, pipe::Sender);

impl StdioProcess {
    /// Starts `program` in `cwd`, with no time limit. Blocks on the file system, and must be called inside the runtime.
    pub(crate) fn start(guard: GuardConfig, program: StdioProgram, cwd: &Path) -> Result<(Self, StdioPipes), String> {
        let StdioProgram { command, args, env } = program;
        let search_path = env.get("PATH").map(OsString::as_os_str).unwrap_or_default();
        let candidates = env::split_paths(search_path).map(|folder| cwd.join(folder).join(&command));
        let executable = lookup::first_executable(&command, candidates).map_err(explain)?;
        let spec = CommandSpec {
            executable: executable.into(),
            command,
            args,
            cwd: cwd.into(),
            env,
            pty: false,
            sandbox: SandboxLayers::default(),
            mounts: None,
            scratch: None,
        };

        let (streams, pipes) = open_pipes().map_err(|error| explain(TerminalError::os("no pipes for it", &error)))?;
        let limits = CommandLimits { timeout_ms: u64::MAX, max_output_chars: MAX_STDERR_CHARS };
        let launcher = Launcher::new(guard);
        let process = launcher.launch_blocking(PreparedCommand::unconfined(spec, streams, limits)).map_err(explain)?;
        Ok((Self { process, _launcher: launcher }, pipes))
    }

    /// Returns MELRA's `PATH`, less the folders where an agent could plant a program. Blocks on the file system.
    pub(crate) fn trusted_path(workspace: &Path) -> OsString {
        let own_path = env::var_os("PATH").unwrap_or_default();
        let trusted_folders = env::split_paths(&own_path).filter(|folder| lookup::is_trusted(folder, workspace));
        match env::join_paths(trusted_folders) {
            Ok(path) if !path.is_empty() => path,
            // An empty list would stand for the current folder.
            _ => "/usr/bin:/bin".into(),
        }
    }

    /// Waits until the program's whole process tree is gone, and says how the program ended.
    pub(crate) async fn wait_for_end(&self) -> String {
        match self.process.wait_for_end().await {
            ProcessOutcome::Exited(CommandExit::Code(code)) => format!("it exited with {code}"),
            ProcessOutcome::Exited(CommandExit::Signal(signal)) => format!("signal {signal} ended it"),
            ProcessOutcome::NotStarted(reason) => explain(reason.clone()),
            ProcessOutcome::Interrupted(..) | ProcessOutcome::GuardLost => "it was stopped".into(),
        }
    }

    /// Ends the program, and waits until its whole process tree is gone.
    pub(crate) async fn stop(&self) {
        self.process.stop().await;
    }

    /// Returns the start and the end of what the program has written to stderr.
    pub(crate) fn stderr(&self) -> String {
        self.process.stderr().text
    }
}

/// Makes the pipes for a program's stdin and stdout. Returns the program's ends, and then MELRA's.
fn open_pipes() -> io::Result<(StreamSetup, StdioPipes)> {
    let (stdin_writer, stdin_reader) = pipe::pipe()?;
    let (stdout_writer, stdout_reader) = pipe::pipe()?;
    let stdin = stdin_reader.into_blocking_fd()?;
    let stdout = stdout_writer.into_blocking_fd()?;
    Ok((StreamSetup::Duplex { stdin, stdout }, (stdout_reader, stdin_writer)))
}

/// Words `error` for the operator who configured the program.
fn explain(error: TerminalError) -> String {
    match error {
        TerminalError::CommandNotFound(command) => format!("its command {command} was not found"),
        TerminalError::CommandNotExecutable(command) => format!("its command {command} is not executable"),
        error => error.to_string(),
    }
}
