//! The errors of browser actions. No text here quotes a URL or what was typed, either of which may be secret.

use std::io;

use melra_core::{adapter::Fault, operation::browser::Target, policy::network::ForbiddenDestination};
use rustix::io::Errno;

use super::proxy::ConnectFailure;
use crate::errno::describe;

pub(super) type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a browser action has no result. Each variant prints as a stable code, sometimes followed by detail.
#[derive(Debug, thiserror::Error)]
pub(super) enum Error {
    #[error("browser_not_found: {0}")]
    ExecutableNotFound(String),
    #[error("browser_launch_failed: {0}")]
    LaunchFailed(String),
    #[error("browser_profile_in_use: another MELRA process has it open; give each its own MELRA_BROWSER_PROFILE")]
    ProfileInUse,
    #[error("browser_cdp_unreachable: {0}")]
    AttachFailed(String),
    /// Holds the number of contexts that the attached browser has.
    #[error("browser_cdp_context_not_found: the browser has {0} contexts, counted from 0")]
    ContextNotFound(usize),
    #[error("browser_har_unusable: {0}")]
    ArchiveUnusable(String),
    #[error("session_lost: this process has no page open, and a page ends with its browser; navigate first")]
    SessionLost,
    #[error("browser_exited: the next navigate starts a new one")]
    BrowserExited,
    #[error("browser_page_crashed: navigate again")]
    PageCrashed,
    /// Holds the name of the DevTools method that got no answer.
    #[error("browser_call_timeout:{0}")]
    CallTimeout(String),
    /// The browser refused a call, which mostly means that the page's document has been replaced.
    #[error("browser_call_failed: {0}")]
    CallFailed(String),
    /// A function of page.js threw an exception, or returned something unreadable.
    #[error("browser_script_failed: {0}")]
    ScriptFailed(String),
    /// The MELRA task was cancelled or ran out of time. Both have this one code.
    #[error("task_cancelled")]
    Stopped,

    #[error(transparent)]
    DestinationForbidden(#[from] ForbiddenDestination),
    /// The proxy did not connect to the page's server.
    #[error(transparent)]
    ConnectionFailed(ConnectFailure),
    #[error("browser_navigation_failed:{0}")]
    NavigationFailed(String),
    #[error("browser_target_not_found:{}", serde_json::to_string(.0).unwrap_or_default())]
    TargetNotFound(Box<Target>),
    #[error("browser_selector_invalid: it must be a CSS selector")]
    SelectorInvalid,
    #[error("browser_wait_timeout:{0}")]
    WaitTimeout(String),
    /// The tab is not at the URL that the operation requires.
    #[error("browser_page_not_at_url")]
    NotAtUrl,
    /// The page's document was replaced during the action.
    #[error("browser_page_changed")]
    PageChanged,
    /// A password field holds a value, which a selector could give away.
    #[error("browser_secret_field_filled")]
    SecretFilled,
    /// A frame did not say whether it has a filled password field, so the action is refused as if it had.
    #[error("browser_secret_check_unavailable")]
    SecretCheckUnavailable,
    /// The page is one on which MELRA's tasks can be approved.
    #[error("browser_refuses_approval_surface")]
    ApprovalSurface,
    /// A frame did not say whether it is such a page, so the action is refused as if it were.
    #[error("browser_approval_surface_check_unavailable")]
    SurfaceCheckUnavailable,
    #[error("browser_tab_not_found")]
    TabNotFound,
    #[error("browser_too_many_tabs: close one first")]
    TooManyTabs,
    #[error(
        "browser_key_unknown: use a character or a name such as Enter or ArrowDown, after Control+, Shift+, Alt+ or Meta+"
    )]
    KeyUnknown,
    #[error("browser_upload_outside_workspace")]
    UploadOutsideWorkspace,
    #[error("browser_upload_requires_regular_file")]
    UploadNotRegularFile,
    /// The file to upload is one of MELRA's own, such as a file in its home.
    #[error("path_reserved")]
    UploadReserved,
    #[error("file_size_limit_exceeded: an upload is over the policy's maxFileBytes of {0}")]
    UploadTooLarge(u64),
    #[error("browser_download_failed: {0}")]
    DownloadFailed(&'static str),
    #[error("{}", describe_os_error(.0))]
    Os(#[from] io::Error),
}

pub(super) fn describe_os_error(error: &io::Error) -> String {
    Errno::from_io_error(error).map_or_else(|| error.to_string(), describe)
}

impl Error {
    /// Returns whether the same call may succeed on the tab's present document.
    pub(super) fn may_be_stale_document(&self) -> bool {
        matches!(self, Self::CallFailed(_) | Self::PageChanged)
    }

    /// Turns any error that a replaced document may have caused into [`Error::PageChanged`].
    pub(super) fn stale_as_page_changed(self) -> Self {
        if self.may_be_stale_document() { Self::PageChanged } else { self }
    }

    /// Returns the fault of an action that has given the page no input, so that nothing has happened.
    pub(super) fn into_fault_before_input(self) -> Fault {
        match self {
            Self::Stopped => Fault::Stopped,
            Self::ConnectionFailed(failure) if failure.is_forbidden_by_policy() => Fault::Refused(failure.to_string()),
            Self::AttachFailed(_)
            | Self::BrowserExited
            | Self::PageCrashed
            | Self::CallTimeout(_)
            | Self::CallFailed(_)
            | Self::ConnectionFailed(_)
            | Self::NavigationFailed(_) => Fault::Unreachable(self.to_string()),
            _ => Fault::Refused(self.to_string()),
        }
    }

    /// Returns the fault of an action that has given the page input. Nothing says what the page made of that.
    pub(super) fn into_fault_after_input(self) -> Fault {
        Fault::Unknown(self.to_string())
    }
}
