//! The description of a command that results repeat.

use std::path::Path;

use melra_core::operation::{TerminalOp, terminal::Invocation};
use serde::Serialize;

/// A command as the request gave it, without the arguments that MELRA adds.
#[derive(Serialize)]
pub(crate) struct CommandLine {
    pub(super) command: String,
    /// A script has none. It may be long, so it is not repeated either.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) args: Option<Vec<String>>,
    /// The folder in which the command runs, relative to the workspace if it lies inside it.
    pub(super) cwd: String,
    /// Whether the exit code 1 only says that a search found nothing.
    #[serde(skip)]
    pub(super) succeeds_with_one: bool,
}

impl CommandLine {
    /// `cwd` is the command's folder with its links resolved.
    pub(super) fn new(operation: &TerminalOp, invocation: &Invocation, cwd: &Path, workspace: &Path) -> Self {
        let cwd = cwd.strip_prefix(workspace).unwrap_or(cwd).to_string_lossy();
        let cwd = if cwd.is_empty() { ".".into() } else { cwd.into_owned() };
        let args = operation.script().is_none().then(|| invocation.args.clone());
        Self { command: invocation.command.clone(), args, cwd, succeeds_with_one: operation.is_success(1) }
    }

    pub(super) fn is_success(&self, exit_code: i32) -> bool {
        exit_code == 0 || exit_code == 1 && self.succeeds_with_one
    }
}
