//! The errors of desktop actions. No message quotes the text that was to be typed.

use std::{fmt::Display, io};

use melra_core::adapter::Fault;
use rustix::io::Errno;

/// Why a desktop action gave no result.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub(super) enum ComputerError {
    #[error("computer_use_unavailable: {0}")]
    NoDesktop(String),
    /// The desktop works, but lacks one capability, such as `screenshot` or `ocr`.
    #[error("computer_{capability}_unavailable: {advice}")]
    CapabilityUnavailable { capability: &'static str, advice: String },
    #[error("computer_display_geometry_unavailable: the display did not tell its size; check that a screen is on")]
    GeometryUnavailable,
    #[error("computer_coordinates_outside_display: the display is {width} by {height} pixels, counted from 0")]
    OutsideDisplay { width: i32, height: i32 },
    #[error("computer_target_not_found: {0}")]
    TargetNotFound(&'static str),
    #[error("computer_target_ambiguous: {count} elements match; give a role, a fuller name or x and y: {candidates}")]
    TargetAmbiguous { count: usize, candidates: String },
    #[error("computer_target_confidence_too_low: OCR is only {0} sure of it; check a screenshot and give x and y")]
    ConfidenceTooLow(f64),
    #[error("computer_secure_input_active: a password field has the focus; let the person type there, or click away")]
    SecureInputActive,
    #[error("computer_modifier_active: {0}, which would change the keys; ask the person to release it")]
    ModifierActive(&'static str),
    #[error(
        "computer_text_not_typeable: the keyboard layout lacks some of its characters, and this window can take only \
         {spare_keys} different ones of those at a time; type it in shorter parts, or switch to a layout that has them"
    )]
    TextNotTypeable { spare_keys: usize },
    /// A system call failed during `activity`.
    #[error("{}: {activity}: {errno}", crate::errno::name(*.errno))]
    Os { activity: &'static str, errno: Errno },

    #[error("computer_display_failed: {0}; check that the display is still running")]
    DisplayFailed(String),
    #[error("computer_timeout:{0}ms")]
    TimedOut(u64),
    #[error("task_cancelled")]
    Cancelled,
}

impl ComputerError {
    pub(super) fn unavailable(capability: &'static str, advice: impl Into<String>) -> Self {
        Self::CapabilityUnavailable { capability, advice: advice.into() }
    }

    pub(super) fn display_failed(cause: impl Display) -> Self {
        Self::DisplayFailed(cause.to_string())
    }

    pub(super) fn os(activity: &'static str, error: &io::Error) -> Self {
        Self::Os { activity, errno: Errno::from_io_error(error).unwrap_or(Errno::IO) }
    }

    /// Says what is missing, for a list of the desktop's limitations.
    pub(super) fn into_limitation(self) -> String {
        match self {
            Self::NoDesktop(advice) | Self::CapabilityUnavailable { advice, .. } => advice,
            other => other.to_string(),
        }
    }

    /// Converts the error for the kernel. Once any input was sent, the outcome is unknown whatever the error is.
    pub(super) fn into_fault(self, input_was_sent: bool) -> Fault {
        if input_was_sent {
            return Fault::Unknown(self.to_string());
        }
        match self {
            Self::Cancelled => Fault::Stopped,
            Self::DisplayFailed(_) | Self::TimedOut(_) => Fault::Unreachable(self.to_string()),
            _ => Fault::Refused(self.to_string()),
        }
    }
}

impl From<enigo::InputError> for ComputerError {
    /// Leaves out enigo's own message, because it may name the key.
    fn from(_: enigo::InputError) -> Self {
        Self::display_failed("an event was not accepted")
    }
}
