//! The errors of terminal operations, and what each says about whether anything happened.
//!
//! A guard is the helper process that starts a command, confines it, and kills its whole process tree.

use std::io;

use melra_core::adapter::Fault;
use rustix::io::Errno;

/// The text of both errors for a job whose actor has crashed.
const JOB_LOST: &str = "terminal_job_lost: a failure inside MELRA ended the job; start it again";

/// Why a terminal operation gave no result. The variants are grouped by the [`Fault`] that they become.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub(crate) enum TerminalError {
    // Nothing happened, and trying again would not help.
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
    SearchPathEmpty,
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
    GitRepositoryOutsideWorkspace,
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
    #[error("terminal_input_line_too_long: the terminal would cut a line at {max_bytes} bytes; send shorter lines")]
    InputLineTooLong { max_bytes: usize },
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
    /// The job's actor has crashed, which ended the job.
    #[error("{JOB_LOST}")]
    JobLost,
    /// A system call failed. `summary` says what that means for the command.
    #[error("{}: {summary}: {errno}", crate::errno::name(*.errno))]
    Os { summary: &'static str, errno: Errno },

    // Nothing happened, and trying again may help.
    #[error("terminal_job_stdin_full: the job is not reading its input; send again once it is")]
    StdinFull,
    #[error("terminal_guard_unavailable: the process that guards a command did not start: {0}")]
    GuardUnavailable(String),
    #[error("terminal_pty_unavailable: the system gave no terminal: {0}")]
    PtyUnavailable(String),
    #[error("terminal_closed: MELRA is shutting down")]
    Closed,

    // Nothing happened, because the task was stopped first.
    #[error("task_cancelled")]
    CancelledBeforeStart,

    // Something may have happened.
    #[error("task_cancelled")]
    Cancelled,
    #[error("terminal_timeout:{0}ms")]
    TimedOut(u64),
    #[error("terminal_interrupted: the command was ended because MELRA or its guard was told to exit")]
    Interrupted,
    #[error("terminal_guard_lost: the command's guard was killed, so processes that it detached may remain")]
    GuardLost,
    #[error("terminal_input_incomplete: the job took only the first {bytes_sent} bytes")]
    InputIncomplete { bytes_sent: usize },
    /// The job's actor crashed after a `send` or a `stop` may have reached the job.
    #[error("{JOB_LOST}")]
    JobLostDuringAction,
}

impl TerminalError {
    pub(super) fn os(summary: &'static str, error: &io::Error) -> Self {
        Self::Os { summary, errno: Errno::from_io_error(error).unwrap_or(Errno::IO) }
    }
}

impl From<TerminalError> for Fault {
    fn from(error: TerminalError) -> Self {
        use TerminalError::*;
        let text = error.to_string();
        match error {
            CwdOutsideWorkspace
            | VariableNotAllowed(_)
            | CommandNotFound(_)
            | CommandNotExecutable(_)
            | CommandChanged(_)
            | HomeNotExpanded(_)
            | HomeUnknown
            | ContainsNull
            | SearchPathEmpty
            | PathReserved
            | PathTooComplex
            | PathOutsideWorkspace
            | GitRepositoryOutsideWorkspace
            | PolicyInsideWorkspace
            | GitVariableNotAllowed(_)
            | SandboxUnavailable
            | SandboxFailed(_)
            | InputLineTooLong { .. }
            | GitConfigUnusable(_)
            | TooManyJobs
            | JobNotFound
            | SessionLost
            | JobNotRunning
            | JobNotInteractive
            | StdinClosed
            | JobLost
            | Os { .. } => Self::Refused(text),
            StdinFull | GuardUnavailable(_) | PtyUnavailable(_) | Closed => Self::Unreachable(text),
            CancelledBeforeStart => Self::Stopped,
            Cancelled | TimedOut(_) | Interrupted | GuardLost | InputIncomplete { .. } | JobLostDuringAction => {
                Self::Unknown(text)
            }
        }
    }
}
