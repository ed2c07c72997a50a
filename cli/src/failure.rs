//! Why a command fails.

use std::{io, path::PathBuf};

use melra_core::{
    input::Problems,
    refusal::Refusal,
    store::StoreError,
    task::{Status, approval::Denial},
};
use melra_workflows::WorkflowError;

/// A command's exit code, or its failure.
pub(crate) type Outcome = Result<u8, Failure>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error("{0}")]
    Usage(String),
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error(transparent)]
    Workflow(WorkflowError),
    #[error("{}: {}", Refusal::NotExecutable(Status::Cancelled), .0)]
    Denied(Denial),
    #[error("interrupted; {advice}")]
    Interrupted { code: u8, advice: String },
    #[error("{what}: {error}")]
    Io { what: String, error: io::Error },
    #[error("input_too_large: {0} is over 32 MiB")]
    TooLarge(String),
    #[error("policy_invalid: {}: {problems}", file.display())]
    PolicyInvalid { file: PathBuf, problems: Problems },

    #[error("deployment_mode_unknown: {0} must be developer or enforced")]
    ModeUnknown(&'static str),
    #[error("enforced_mode_refuses_unsafe_local: ask for one or the other")]
    EnforcedAndUnsafe,
    #[error("enforced_mode_refuses_data_inside_workspace: set MELRA_HOME to a folder outside the workspace, not {}", .0.display())]
    HomeInsideWorkspace(PathBuf),
    #[error("enforced_mode_refuses_secret_inside_workspace: move the file of the credential {0} out of the workspace")]
    SecretInsideWorkspace(String),
    #[error(
        "sandbox_unavailable: a command sandbox is required and this system offers none; \
         enable Landlock, or set the policy's sandbox.use to auto or off"
    )]
    SandboxUnavailable,
    #[error(
        "render_digest_required: in enforced mode --yes needs --render <digest>, which `melra approve {0} --json` shows"
    )]
    RenderDigestRequired(String),
    #[error(transparent)]
    Web(#[from] melra_server::web::WebError),
    #[cfg(feature = "browser")]
    #[error(transparent)]
    Browser(#[from] melra_adapters::browser::BrowserSettingsError),
    #[error(transparent)]
    Setup(#[from] crate::commands::setup::SetupError),
    #[error("home_unknown: set MELRA_HOME to the folder that MELRA should keep its records in")]
    HomeUnknown,
    #[error("workspace_invalid: {}: {error}; set MELRA_WORKSPACE to a folder that exists", path.display())]
    WorkspaceInvalid { path: PathBuf, error: io::Error },
    #[error("workspace_inside_data_directory: move the workspace out of {}", .0.display())]
    WorkspaceInsideHome(PathBuf),
    #[error("environment_invalid: {name} must be {expected}")]
    VariableInvalid { name: &'static str, expected: &'static str },

    #[error(
        "store_unavailable: this process lost its session with the database, so it stopped its work; start it again"
    )]
    SessionLost,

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
        if let WorkflowError::Refused(refusal) = error { Self::Refused(refusal) } else { Self::Workflow(error) }
    }
}

impl Failure {
    pub(crate) fn exit_code(&self) -> u8 {
        if let Self::Interrupted { code, .. } = self { *code } else { 1 }
    }

    pub(crate) fn io(what: impl ToString, error: io::Error) -> Self {
        Self::Io { what: what.to_string(), error }
    }

    /// The message, then on further lines what to do about it.
    pub(crate) fn report(&self) -> String {
        let advice = match self {
            Self::Refused(Refusal::InvalidArguments(problems)) => {
                return format!("invalid_arguments:\n{}", problems.joined("\n"));
            }
            Self::Refused(refusal) => refusal.advice(),
            Self::Workflow(error) => error.advice(),
            Self::NoSuchTask { other_status: Some(status), .. } => {
                Some(format!("That task awaits no approval; it is {status}."))
            }
            Self::NoSuchTask { .. } => Some("`melra tasks` lists the tasks in this MELRA_HOME.".into()),
            Self::AmbiguousId(_) => Some("Give more of the id.".into()),
            _ => None,
        };
        advice.map_or_else(|| self.to_string(), |advice| format!("{self}\n{advice}"))
    }
}
