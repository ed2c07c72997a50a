//! How MELRA starts a guard process.

use std::{
    fs::File,
    os::{
        fd::{AsFd, BorrowedFd, OwnedFd},
        unix::net::UnixStream,
    },
    path::PathBuf,
    sync::Arc,
};

use tokio::process::Command;

/// The first argument with which [`GuardConfig::program`] is started.
pub const GUARD_SUBCOMMAND: &str = "__guard";

/// What an adapter needs to start guards, the helper processes that confine a command and kill its process tree.
#[derive(Debug, Clone)]
pub struct GuardConfig {
    /// A program that calls [`guard_main`](crate::guard_main) when its first argument is [`GUARD_SUBCOMMAND`].
    pub program: PathBuf,
    /// The locked file by which other MELRA processes tell that this one is alive. Each guard keeps it open until it
    /// exits.
    pub liveness: Option<Arc<File>>,
}

impl GuardConfig {
    /// Returns the command that starts a guard, with an empty environment and `control_socket` as its stdin.
    pub(crate) fn command(&self, control_socket: UnixStream) -> Command {
        let mut command = Command::new(&self.program);
        command.arg0("melra").arg(GUARD_SUBCOMMAND).env_clear().stdin(OwnedFd::from(control_socket));
        command
    }

    pub(crate) fn liveness_descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.liveness.as_deref().map(File::as_fd)
    }
}
