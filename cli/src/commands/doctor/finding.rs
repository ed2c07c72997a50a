//! The result of one of the doctor's checks.

use std::path::Path;

use melra_core::policy::{Mode, Policy};
use serde::Serialize;

use crate::terminal::report::shell_quote;

/// What a check found, and how to fix it if it is a problem.
#[derive(Serialize)]
pub(super) struct Finding {
    pub status: CheckStatus,
    pub detail: String,
    /// The shell command that fixes the problem.
    #[serde(rename = "next", skip_serializing_if = "Option::is_none")]
    pub fix: Option<String>,
}

/// How a check ended. Only a failure makes the installation count as not ready.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum CheckStatus {
    Pass,
    Warn,
    Fail,
}

impl Finding {
    pub(super) fn pass(detail: impl ToString) -> Self {
        Self { status: CheckStatus::Pass, detail: detail.to_string(), fix: None }
    }

    pub(super) fn warn(detail: impl ToString, fix: impl ToString) -> Self {
        Self { status: CheckStatus::Warn, detail: detail.to_string(), fix: Some(fix.to_string()) }
    }

    pub(super) fn fail(detail: impl ToString, fix: impl ToString) -> Self {
        Self { status: CheckStatus::Fail, ..Self::warn(detail, fix) }
    }

    /// Reports a problem with which enforced mode refuses to start, and of which developer mode only warns.
    pub(super) fn fail_if_enforced(policy: &Policy, detail: impl ToString, fix: impl ToString) -> Self {
        if policy.rules.mode == Mode::Enforced { Self::fail(detail, fix) } else { Self::warn(detail, fix) }
    }
}

/// Returns a shell command that opens `file` in the person's editor, with a comment that says what to `change`.
pub(super) fn edit_command(file: &Path, change: &str) -> String {
    format!("${{EDITOR:-vi}} {}  # {change}", shell_quote(file))
}
