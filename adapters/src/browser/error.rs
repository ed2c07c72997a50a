//! Why a browser action has no result. No text here quotes a URL or what was typed, which may be secret.

use std::io;

use melra_core::{adapter::Fault, operation::browser::Target, policy::network::Forbidden};
use rustix::io::Errno;

use super::proxy::Failure;
use crate::errno::describe;

pub(super) type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub(super) enum Error {
    #[error("browser_not_found: {0}")]
    NotFound(String),
    #[error("browser_launch_failed: {0}")]
    Launch(String),
    #[error("browser_profile_in_use: another MELRA process has it open; give each its own MELRA_BROWSER_PROFILE")]
    ProfileInUse,
    #[error("browser_cdp_unreachable: {0}")]
    Attach(String),
    #[error("browser_cdp_context_not_found: the browser has {0} contexts, counted from 0")]
    ContextNotFound(usize),
    #[error("browser_har_unusable: {0}")]
    Archive(String),
    #[error("session_lost: this process has no page open, and a page ends with its browser; navigate first")]
    SessionLost,
    #[error("browser_exited: the next navigate starts a new one")]
    Exited,
    #[error("browser_page_crashed: navigate again")]
    Crashed,
    #[error("browser_call_timeout:{0}")]
    CallTimeout(String),
    /// The browser's own refusal, which mostly means that the document has been replaced.
    #[error("browser_call_failed: {0}")]
    Call(String),
    #[error("browser_script_failed: {0}")]
    Script(String),
    #[error("task_cancelled")]
    Stopped,

    #[error(transparent)]
    Destination(#[from] Forbidden),
    #[error(transparent)]
    Connection(Failure),
    #[error("browser_navigation_failed:{0}")]
    Navigation(String),
    #[error("browser_target_not_found:{}", serde_json::to_string(.0).unwrap_or_default())]
    TargetNotFound(Box<Target>),
    #[error("browser_selector_invalid: it must be a CSS selector")]
    SelectorInvalid,
    #[error("browser_wait_timeout:{0}")]
    WaitTimeout(String),
    #[error("browser_page_not_at_url")]
    NotAtUrl,
    #[error("browser_page_changed")]
    PageChanged,
    #[error("browser_secret_field_filled")]
    SecretFilled,
    #[error("browser_secret_check_unavailable")]
    SecretUnchecked,
    #[error("browser_refuses_approval_surface")]
    ApprovalSurface,
    #[error("browser_approval_surface_check_unavailable")]
    SurfaceUnchecked,
    #[error("browser_tab_not_found")]
    TabNotFound,
    #[error("browser_too_many_tabs: close one first")]
    TooManyTabs,
    #[error(
        "browser_key_unknown: use a character or a name such as Enter or ArrowDown, after Control+, Shift+, Alt+ or Meta+"
    )]
    KeyUnknown,
    #[error("browser_upload_outside_workspace")]
    UploadOutside,
    #[error("browser_upload_requires_regular_file")]
    UploadNotRegular,
    #[error("path_reserved")]
    UploadReserved,
    #[error("file_size_limit_exceeded: an upload is over the policy's maxFileBytes of {0}")]
    UploadTooLarge(u64),
    #[error("browser_download_failed: {0}")]
    Download(&'static str),
    #[error("{}", os_failure(.0))]
    Os(#[from] io::Error),
}

pub(super) fn os_failure(error: &io::Error) -> String {
    Errno::from_io_error(error).map_or_else(|| error.to_string(), describe)
}

impl Error {
    /// Once input has been sent, nothing says what the page made of it.
    pub(super) fn fault(self, input_sent: bool) -> Fault {
        use Error::*;
        match self {
            _ if input_sent => Fault::Unknown(self.to_string()),
            Stopped => Fault::Stopped,
            Connection(failure) if failure.is_refusal() => Fault::Refused(failure.to_string()),
            Attach(_) | Exited | Crashed | CallTimeout(_) | Call(_) | Connection(_) | Navigation(_) => {
                Fault::Unreachable(self.to_string())
            }
            _ => Fault::Refused(self.to_string()),
        }
    }
}
