//! Why a desktop action gave no result. No message quotes the text that was to be typed.

use std::{fmt::Display, io};

use melra_core::adapter::Fault;
use rustix::io::Errno;

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub(super) enum Error {
    #[error("computer_use_unavailable: {0}")]
    NoDesktop(String),
    #[error("computer_{0}_unavailable: {1}")]
    Lacks(&'static str, String),
    #[error("computer_display_geometry_unavailable: the display did not tell its size; check that a screen is on")]
    NoGeometry,
    #[error("computer_coordinates_outside_display: the display is {0} by {1} pixels, counted from 0")]
    OffScreen(i32, i32),
    #[error("computer_target_not_found: {0}")]
    TargetNotFound(&'static str),
    #[error("computer_target_ambiguous: {count} elements match; give a role, a fuller name or x and y: {candidates}")]
    TargetAmbiguous { count: usize, candidates: String },
    #[error("computer_target_confidence_too_low: OCR is only {0} sure of it; check a screenshot and give x and y")]
    Unsure(f64),
    #[error("computer_secure_input_active: a password field has the focus; let the person type there, or click away")]
    SecureInput,
    #[error("computer_modifier_active: {0}, which would change the keys; ask the person to release it")]
    ModifierActive(&'static str),
    #[error(
        "computer_text_not_typeable: the keyboard layout lacks some of its characters, and this window can take only \
         {0} different ones of those at a time; type it in shorter parts, or switch to a layout that has them"
    )]
    NotTypeable(usize),
    #[error("{}: {what}: {errno}", crate::errno::name(*.errno))]
    Os { what: &'static str, errno: Errno },

    #[error("computer_display_failed: {0}; check that the display is still running")]
    Failed(String),
    #[error("computer_timeout:{0}ms")]
    TimedOut(u64),
    #[error("task_cancelled")]
    Cancelled,
}

impl Error {
    pub(super) fn failed(cause: impl Display) -> Self {
        Self::Failed(cause.to_string())
    }

    pub(super) fn os(what: &'static str, error: &io::Error) -> Self {
        Self::Os { what, errno: Errno::from_io_error(error).unwrap_or(Errno::IO) }
    }

    /// What is missing, for a list of limitations.
    pub(super) fn reason(self) -> String {
        match self {
            Self::NoDesktop(reason) | Self::Lacks(_, reason) => reason,
            other => other.to_string(),
        }
    }

    /// Once input was `sent`, no error means that nothing happened.
    pub(super) fn into_fault(self, sent: bool) -> Fault {
        match self {
            _ if sent => Fault::Unknown(self.to_string()),
            Self::Cancelled => Fault::Stopped,
            Self::Failed(_) | Self::TimedOut(_) => Fault::Unreachable(self.to_string()),
            _ => Fault::Refused(self.to_string()),
        }
    }
}

impl From<enigo::InputError> for Error {
    /// enigo's messages may name the key.
    fn from(_: enigo::InputError) -> Self {
        Self::failed("an event was not accepted")
    }
}
