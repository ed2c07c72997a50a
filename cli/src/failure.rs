//! The errors with which a command fails, and the advice that is printed with them.

use std::{io, path::PathBuf};

use melra_core::{
    enforced_mode::EnforcedModeError,
    input::Problems,
    refusal::Refusal,
    store::StoreError,
    task::{Status, approval::Denial},
};
use melra_workflows::WorkflowError;

use crate::{
    exit_code,
    setup_error::{ConfigFileError, SetupError},
};

/// The exit code of a command that ran to its end, or the error that stopped it.
pub(crate) type CommandResult = Result<u8, Failure>;

/// An error that ends a command. `main` prints it to stderr, and exits with [`Failure::exit_code`].
#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    /// The command line is wrong.
    #[error("{0}")]
    Usage(String),
    /// The kernel or the store refused the call.
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error(transparent)]
    History(#[from] melra_adapters::HistoryError),
    #[error(transparent)]
    Workflow(WorkflowError),
    /// A file is refused, and `place` names the line at fault.
    #[error("{failure}")]
    InFile { failure: Box<Failure>, place: String },
    /// The task cannot run, because an operator denied it.
    #[error("{}: {}", Refusal::NotExecutable(Status::Cancelled), .0)]
    Denied(Denial),
    /// A signal stopped the command. `code` is the exit code for that signal.
    #[error("interrupted; {advice}")]
    Interrupted { code: u8, advice: String },
    /// A system call failed. `what` names the file or the activity.
    #[error("{what}: {error}")]
    Io { what: String, error: io::Error },
    /// The input of this name is larger than a request may be.
    #[error("input_too_large: {0} is over 32 MiB")]
    TooLarge(String),
    #[error("policy_invalid: {}: {problems}", file.display())]
    PolicyInvalid { file: PathBuf, problems: Problems },
    #[error("policy_edit_refused: {} was left as it is: {problem}", file.display())]
    PolicyNotEdited { file: PathBuf, problem: ConfigFileError },
    #[error("rule_not_found:{0}")]
    NoSuchRule(String),

    #[error("deployment_mode_unknown: {0} must be developer or enforced")]
    ModeUnknown(&'static str),
    #[error(transparent)]
    EnforcedMode(#[from] EnforcedModeError),
    #[error(
        "sandbox_unavailable: a command sandbox is required and this system offers none; \
         enable Landlock, or set the policy's sandbox.use to auto or off"
    )]
    SandboxUnavailable,
    #[error(
        "render_digest_required: in enforced mode --yes needs --render <digest>, which `melra approve {0} --json` shows"
    )]
    /// In enforced mode `--yes` was given without `--render`. The text is the task's short id with its mode flag.
    RenderDigestRequired(String),
    #[error(transparent)]
    Web(#[from] melra_server::web::WebError),
    #[cfg(feature = "browser")]
    #[error(transparent)]
    Browser(#[from] melra_adapters::browser::BrowserSettingsError),
    #[error(transparent)]
    HookEvent(#[from] crate::hooks::apps::WireError),
    #[error(transparent)]
    Setup(#[from] SetupError),
    #[error("home_unknown: set MELRA_HOME to the folder that MELRA should keep its records in")]
    HomeUnknown,
    #[error("workspace_invalid: {}: {error}; set MELRA_WORKSPACE to a folder that exists", path.display())]
    WorkspaceInvalid { path: PathBuf, error: io::Error },
    #[error("workspace_inside_data_directory: move the workspace out of {}", .0.display())]
    WorkspaceInsideHome(PathBuf),
    #[error("path_outside_workspace: {} is not in the workspace {}", path.display(), workspace.display())]
    PathOutsideWorkspace { path: PathBuf, workspace: PathBuf },
    #[error("environment_invalid: {name} must be {expected}")]
    VariableInvalid { name: &'static str, expected: &'static str },

    #[error(
        "store_unavailable: this process lost its session with the database, so it stopped its work; start it again"
    )]
    /// The connection to the shared PostgreSQL store was cut, so other processes may have taken this one for dead.
    SessionLost,
    /// The command works on the files of a home's store. `instead` says how to do the same in PostgreSQL.
    #[error("store_in_postgres: this command is for the store in a home, and MELRA_STORE is set; {instead}")]
    StoreInPostgres { instead: &'static str },
    #[error("backup_exists: {} is there already; name a folder that does not exist yet", .0.display())]
    BackupExists(PathBuf),

    /// No suitable task has an id that starts with `prefix`. `other_status` is set if one does, but awaits no approval.
    #[error("task_not_found:{prefix}")]
    NoSuchTask { prefix: String, other_status: Option<Status> },
    #[error("task_id_ambiguous:{0}")]
    AmbiguousId(String),
    #[error("task_id_too_short: a command that changes a task or a run needs at least 8 characters of its id")]
    IdTooShort,
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        Self::Refused(error.into())
    }
}

impl From<WorkflowError> for Failure {
    fn from(error: WorkflowError) -> Self {
        match error {
            WorkflowError::Refused(refusal) => Self::Refused(refusal),
            other => Self::Workflow(other),
        }
    }
}

impl Failure {
    pub(crate) fn exit_code(&self) -> u8 {
        match self {
            Self::Interrupted { code, .. } => *code,
            _ => exit_code::FAILURE,
        }
    }

    pub(crate) fn io(what: impl ToString, error: io::Error) -> Self {
        Self::Io { what: what.to_string(), error }
    }

    /// Returns the error's message and, on further lines, what to do about it.
    pub(crate) fn message_with_advice(&self) -> String {
        let advice = match self {
            Self::Refused(Refusal::InvalidArguments(problems)) => {
                return format!("invalid_arguments:\n{}", problems.joined("\n"));
            }
            Self::InFile { failure, place } => return format!("{}\n{place}", failure.message_with_advice()),
            Self::Refused(refusal) => refusal.advice(),
            Self::Workflow(error) => error.advice(),
            Self::NoSuchTask { other_status: Some(status), .. } => {
                Some(format!("That task awaits no approval; it is {status}."))
            }
            Self::NoSuchTask { .. } => Some("`melra tasks` lists the tasks in this MELRA_HOME.".into()),
            Self::WorkspaceInvalid { error, .. } if error.kind() == io::ErrorKind::NotFound => {
                Some("If an agent deleted it, create the folder again and run `melra undo --turn` in it.".into())
            }
            Self::NoSuchRule(_) => Some("`melra policy list` shows the rules with their names.".into()),
            Self::AmbiguousId(_) => Some("Give more of the id.".into()),
            _ => None,
        };
        match advice {
            Some(advice) => format!("{self}\n{advice}"),
            None => self.to_string(),
        }
    }
}
