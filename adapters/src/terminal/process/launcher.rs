//! Starts each command under a guard of its own, and ends all of them when the adapter closes.
//!
//! A guard is the helper process that starts a command, confines it, and kills its whole process tree.

use std::{future::ready, io, sync::Arc};

use tokio::task::spawn_blocking;
use tokio_util::{
    sync::CancellationToken,
    task::{TaskTracker, task_tracker::TaskTrackerToken},
};

use super::{guard_connection::GuardConnection, monitor::Monitor, state::Process};
use crate::terminal::{
    error::TerminalError,
    guard::GuardConfig,
    prepared_command::{PreparedCommand, StreamSetup},
};

/// Starts commands, and ends them all when it is closed or dropped.
pub(crate) struct Launcher {
    guard: GuardConfig,
    /// This is cancelled when the launcher closes. The stop token of each command is a child of it.
    closing: CancellationToken,
    /// The Tokio tasks that follow the commands which are not gone yet, one for each.
    monitors: TaskTracker,
}

impl Launcher {
    pub(crate) fn new(guard: GuardConfig) -> Self {
        Self { guard, closing: CancellationToken::new(), monitors: TaskTracker::new() }
    }

    /// Begins to start `command`, and returns at once. If its guard cannot start, the process ends as not started.
    pub(crate) fn launch(&self, command: PreparedCommand) -> Result<Arc<Process>, TerminalError> {
        let _launching = self.begin_launch()?;
        let (monitor, streams) = self.create_monitor(command);

        let guard = self.guard.clone();
        let sandbox = monitor.sandbox.clone();
        // The guard does not depend on the thread that spawned it, so any thread of the pool will do.
        let spawning = spawn_blocking(move || GuardConnection::spawn(&guard, streams, sandbox.as_deref()));
        let connection = async { spawning.await.map_err(io::Error::from)? };

        let process = monitor.process.clone();
        self.monitors.spawn(monitor.run(connection));
        Ok(process)
    }

    /// Like [`Self::launch`], but blocks until the guard is spawned, and fails if it cannot be.
    pub(crate) fn launch_blocking(&self, command: PreparedCommand) -> Result<Arc<Process>, TerminalError> {
        let _launching = self.begin_launch()?;
        let (monitor, streams) = self.create_monitor(command);
        let connection = GuardConnection::spawn(&self.guard, streams, monitor.sandbox.as_deref())
            .map_err(|error| TerminalError::GuardUnavailable(error.to_string()))?;

        let process = monitor.process.clone();
        self.monitors.spawn(monitor.run(ready(Ok(connection))));
        Ok(process)
    }

    /// Ends every command, refuses new ones, and waits until all are gone.
    pub(crate) async fn close(&self) {
        self.closing.cancel();
        self.monitors.close();
        self.monitors.wait().await;
    }

    /// Fails if the launcher is closed. Otherwise [`Self::close`] waits for as long as the token is kept.
    fn begin_launch(&self) -> Result<TaskTrackerToken, TerminalError> {
        // The token is taken before the check, so that `close` either waits for this command or prevents it.
        let token = self.monitors.token();
        if self.closing.is_cancelled() {
            return Err(TerminalError::Closed);
        }
        Ok(token)
    }

    /// Splits `command` into the monitor that will follow it and the streams that its guard is spawned with.
    fn create_monitor(&self, command: PreparedCommand) -> (Monitor, StreamSetup) {
        let monitor = Monitor {
            process: Arc::new(Process::new(&command, self.closing.child_token())),
            spec: command.spec,
            launcher_closing: self.closing.clone(),
            timeout_ms: command.limits.timeout_ms,
            sandbox: command.sandbox,
            protected_files: command.protected_files,
            restoration: command.restoration,
        };
        (monitor, command.streams)
    }
}

impl Drop for Launcher {
    fn drop(&mut self) {
        self.closing.cancel();
    }
}
