//! Gathers all that one command needs before its guard is started.
//!
//! A guard is the helper process that starts a command, confines it, and kills its whole process tree.

use std::{os::fd::OwnedFd, path::Path, sync::Arc};

use melra_core::{operation::terminal::Invocation, policy::CommandAccess};
use tokio::net::unix::pipe;

use super::{
    approved_executable::ApprovedExecutable,
    denied_changes::DeniedFiles,
    error::TerminalError,
    guard::protocol::CommandSpec,
    protected_files::ProtectedFilesSnapshot,
    pty::Pty,
    repository::{OuterRepository, SearchLimit},
    resolve::resolve_command,
    restoration::Restoration,
    sandbox::{ExtraPaths, Sandbox, can_mask},
};
use crate::AdapterContext;

/// How long a command may run, and how much of its output is kept.
#[derive(Debug, Clone, Copy)]
pub(crate) struct CommandLimits {
    pub(super) timeout_ms: u64,
    /// The limit for stdout, and separately for stderr.
    pub(super) max_output_chars: usize,
}

/// What a command's standard streams are connected to. Output is captured unless a variant says otherwise.
pub(crate) enum StreamSetup {
    /// The command reads the end of file at once.
    NoInput,
    /// The command reads from this end of a pipe.
    PipedInput(OwnedFd),
    /// The command reads from one pipe and writes to another. Only its stderr is captured.
    Duplex { stdin: OwnedFd, stdout: OwnedFd },
    /// All three streams are a terminal. Unless it is `interactive`, each read from it meets the end of input.
    Terminal { pty: Pty, interactive: bool },
}

/// A command that has passed every check and can be launched.
pub(crate) struct PreparedCommand {
    pub(super) spec: CommandSpec,
    pub(super) streams: StreamSetup,
    pub(super) limits: CommandLimits,
    pub(super) sandbox: Option<Arc<Sandbox>>,
    /// The protected files, such as git hooks, as they are before the command runs. A command that only reads needs no
    /// snapshot.
    pub(super) protected_files: Option<ProtectedFilesSnapshot>,
    /// The protected files that are put back when the command ends. Only a sandboxed change has them.
    pub(super) restoration: Option<Restoration>,
    /// The files that rules keep the command from changing. A read and a background job have none.
    pub(super) denied_files: Option<DeniedFiles>,
    /// Whether MELRA runs the command for its own purposes, in which case it is on no receipt.
    pub(super) is_internal: bool,
}

impl PreparedCommand {
    /// Checks and prepares the command that a request asks for. Blocks on the file system.
    pub(super) fn new(
        context: &AdapterContext,
        invocation: &Invocation,
        access: &CommandAccess,
        approved: &ApprovedExecutable,
        search_limit: SearchLimit,
        is_job: bool,
    ) -> Result<Self, TerminalError> {
        let mut spec = resolve_command(context, invocation, access)?;
        let is_change = !access.only_reads;
        if is_change {
            approved.enforce(&mut spec, &context.policy.workspace)?;
        }

        let mut outer_repository = None;
        if access.opens_outer_repository {
            outer_repository = OuterRepository::find(&context.policy, Path::new(&spec.cwd), search_limit);
        }
        let mut pty = None;
        if invocation.pty {
            pty = Some(Pty::open().map_err(|error| TerminalError::PtyUnavailable(error.to_string()))?);
        }

        let mut sandbox = None;
        let mut restoration = None;
        if let Some(layers) = Sandbox::choose_layers(context, access)? {
            let mut extra = ExtraPaths {
                terminal: pty.as_ref().map(|pty| pty.path.clone()),
                outer_git_dir: outer_repository.as_ref().map(|repository| repository.common_dir.clone()),
                read_only: Vec::new(),
            };
            if is_change {
                let recorded = Restoration::record(context, access.relies_on_sandbox);
                // A job may run for hours, and what a person edits meanwhile must not be put back.
                if is_job && !recorded.is_empty() && can_mask(layers) {
                    extra.read_only = recorded.leave_existing_to_masks(Path::new(&spec.cwd));
                }
                restoration = Some(recorded);
            }

            let building = Sandbox::start_building(context, access, layers, extra)?;
            spec.env.insert("TMPDIR".into(), building.scratch.clone().into());
            spec.sandbox = layers;
            spec.scratch = Some(building.scratch.clone().into());
            sandbox = Some(building);
        }

        let mut protected_files = None;
        if is_change {
            let cwd = Path::new(&spec.cwd);
            protected_files = Some(ProtectedFilesSnapshot::take(context, cwd, outer_repository.as_ref()));
        }

        let mut denied_files = None;
        if is_change && !is_job {
            denied_files = DeniedFiles::record(&context.policy, access, || can_mask(spec.sandbox));
        }

        let streams = match pty {
            Some(pty) => StreamSetup::Terminal { pty, interactive: false },
            None => StreamSetup::NoInput,
        };
        let max_output_chars = invocation.max_output_chars.try_into().unwrap_or(usize::MAX);
        let limits = CommandLimits { timeout_ms: invocation.timeout_ms, max_output_chars };
        Ok(Self { spec, streams, limits, sandbox, protected_files, restoration, denied_files, is_internal: false })
    }

    /// Prepares a command of MELRA's own, which has no sandbox and is on no receipt.
    pub(super) fn unconfined(spec: CommandSpec, streams: StreamSetup, limits: CommandLimits) -> Self {
        Self {
            spec,
            streams,
            limits,
            sandbox: None,
            protected_files: None,
            restoration: None,
            denied_files: None,
            is_internal: true,
        }
    }

    /// Prepares a query that MELRA puts to this command's program first: in the same sandbox, and with no terminal.
    pub(super) fn internal_query(&self, args: &[&str], max_output_chars: usize) -> Self {
        let args = args.iter().map(|arg| (*arg).to_owned()).collect();
        let layers = self.spec.sandbox.for_internal_query();
        Self {
            // The query's guard must not remove the scratch folder, which the command itself still needs.
            spec: CommandSpec { args, pty: false, sandbox: layers, scratch: None, ..self.spec.clone() },
            streams: StreamSetup::NoInput,
            limits: CommandLimits { max_output_chars, ..self.limits },
            sandbox: self.sandbox.clone(),
            protected_files: None,
            restoration: None,
            denied_files: None,
            is_internal: true,
        }
    }

    /// Makes the command interactive, and returns the end of its stdin that MELRA writes to.
    pub(super) fn open_stdin(&mut self) -> Result<pipe::Sender, TerminalError> {
        let pipe_error = |error| TerminalError::os("no pipe for stdin", &error);
        if let StreamSetup::Terminal { pty, interactive } = &mut self.streams {
            *interactive = true;
            return pty.open_input().map_err(pipe_error);
        }
        let (writer, reader) = pipe::pipe().map_err(pipe_error)?;
        self.streams = StreamSetup::PipedInput(reader.into_blocking_fd().map_err(pipe_error)?);
        Ok(writer)
    }
}
