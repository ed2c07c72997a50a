//! The description of a command that results repeat.

use std::path::Path;

use melra_core::operation::terminal::Invocation;
use serde::Serialize;

/// A command as the request gave it, without the arguments that MELRA adds.
#[derive(Serialize)]
pub(crate) struct CommandLine {
    pub(super) command: String,
    pub(super) args: Vec<String>,
    /// The folder in which the command runs, relative to the workspace if it lies inside it.
    pub(super) cwd: String,
}

impl CommandLine {
    /// `cwd` is the command's folder with its links resolved.
    pub(super) fn new(invocation: &Invocation, cwd: &Path, workspace: &Path) -> Self {
        let cwd = cwd.strip_prefix(workspace).unwrap_or(cwd).to_string_lossy();
        let cwd = if cwd.is_empty() { ".".into() } else { cwd.into_owned() };
        Self { command: invocation.command.clone(), args: invocation.args.clone(), cwd }
    }
}
