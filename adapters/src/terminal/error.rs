//! Why a terminal operation gave no result, and whether anything may have happened.

use std::io;

use melra_core::adapter::Fault;
use rustix::io::Errno;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub(super) enum Error {
    #[error("cwd_outside_workspace: cwd must be the workspace or a folder inside it, with links resolved")]
    CwdOutsideWorkspace,
    #[error("environment_variable_not_allowed:{0}")]
    VariableNotAllowed(String),
    #[error("terminal_command_not_found:{0}")]
    CommandNotFound(String),
    #[error("terminal_command_not_executable:{0}")]
    CommandNotExecutable(String),
    #[error("terminal_command_changed: the command is now {0}, which its plan did not show; plan it again")]
    CommandChanged(String),
    #[error(
        "terminal_home_not_expanded: there is no shell, so {0:?} is not expanded and would be made as it is written; give the full path"
    )]
    HomeNotExpanded(String),
    #[error("terminal_home_unknown: MELRA's HOME is not set, so ~ names nothing; give the full path")]
    HomeUnknown,
    #[error("terminal_input_contains_null: remove the NUL character from command, args, cwd and env")]
    ContainsNull,
    #[error("terminal_path_empty_after_filter: MELRA's PATH needs an absolute folder outside the workspace")]
    PathEmpty,
    #[error("terminal_path_reserved: an argument or cwd reaches MELRA's data, policy or secrets; name another path")]
    PathReserved,
    #[error("terminal_path_too_complex: an argument or cwd has too many links or parts to check; name it directly")]
    PathTooComplex,
    #[error(
        "terminal_path_outside_workspace: an argument looks inside the workspace and links out; name the real path"
    )]
    PathOutsideWorkspace,
    #[error(
        "terminal_git_repository_outside_workspace: part of this repository lies outside the workspace; use a full clone"
    )]
    GitRepositoryOutside,
    #[error(
        "terminal_policy_inside_workspace: in enforced mode no command may run that could rewrite the policy file; move that file out of the workspace"
    )]
    PolicyInsideWorkspace,
    #[error("terminal_git_environment_not_allowed:{0}")]
    GitVariableNotAllowed(String),
    #[error(
        "sandbox_unavailable: this task requires a sandbox and the system offers none; see the policy's sandbox.use"
    )]
    SandboxUnavailable,
    #[error("terminal_sandbox_failed: nothing ran, as the sandbox that the policy's sandbox.use asks for failed: {0}")]
    SandboxFailed(String),
    #[error("terminal_input_line_too_long: the terminal would cut a line at {0} bytes; send shorter lines")]
    LineTooLong(usize),
    #[error("terminal_git_config_unusable: {0}; check `git config --list`")]
    GitConfigUnusable(&'static str),
    #[error("terminal_too_many_jobs: every job slot holds a running job; stop one first")]
    TooManyJobs,
    #[error("terminal_job_not_found: no such job is kept; use the jobId that start returned")]
    JobNotFound,
    #[error("session_lost: the job belongs to a MELRA process other than this one; start it again")]
    SessionLost,
    #[error("terminal_job_not_running: the job has ended; read its output or start it again")]
    JobNotRunning,
    #[error("terminal_job_not_interactive: start the job with interactive: true to send it input")]
    JobNotInteractive,
    #[error("terminal_job_stdin_closed: the job closed its stdin and takes no more input")]
    StdinClosed,
    #[error("{}: {what}: {errno}", crate::errno::name(*.errno))]
    Os { what: &'static str, errno: Errno },

    #[error("terminal_job_stdin_full: the job is not reading its input; send again once it is")]
    StdinFull,
    #[error("terminal_guard_unavailable: the process that guards a command did not start: {0}")]
    GuardUnavailable(String),
    #[error("terminal_pty_unavailable: the system gave no terminal: {0}")]
    NoTerminal(String),
    #[error("terminal_closed: MELRA is shutting down")]
    Closed,

    #[error("task_cancelled")]
    CancelledBeforeStart,

    #[error("task_cancelled")]
    Cancelled,
    #[error("terminal_timeout:{0}ms")]
    TimedOut(u64),
    #[error("terminal_interrupted: the command was ended because MELRA or its guard was told to exit")]
    Interrupted,
    #[error("terminal_guard_lost: the command's guard was killed, so processes that it detached may remain")]
    GuardLost,
    #[error("terminal_input_incomplete: the job took only the first {0} bytes")]
    InputIncomplete(usize),
}

impl Error {
    pub(super) fn os(what: &'static str, error: &io::Error) -> Self {
        Self::Os { what, errno: Errno::from_io_error(error).unwrap_or(Errno::IO) }
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        use Error::*;
        let text = error.to_string();
        match error {
            CwdOutsideWorkspace | VariableNotAllowed(_) | ContainsNull | PathEmpty | PathReserved | PathTooComplex => {
                Self::Refused(text)
            }
            CommandNotFound(_) | CommandNotExecutable(_) | GitConfigUnusable(_) | Os { .. } => Self::Refused(text),
            TooManyJobs | JobNotFound | SessionLost | JobNotRunning | JobNotInteractive | StdinClosed => {
                Self::Refused(text)
            }
            PathOutsideWorkspace | GitRepositoryOutside | PolicyInsideWorkspace | GitVariableNotAllowed(_) => {
                Self::Refused(text)
            }
            CommandChanged(_) | HomeNotExpanded(_) | HomeUnknown => Self::Refused(text),
            SandboxUnavailable | SandboxFailed(_) | LineTooLong(_) => Self::Refused(text),
            StdinFull | GuardUnavailable(_) | NoTerminal(_) | Closed => Self::Unreachable(text),
            CancelledBeforeStart => Self::Stopped,
            Cancelled | TimedOut(_) | Interrupted | GuardLost | InputIncomplete(_) => Self::Unknown(text),
        }
    }
}
