//! The shared state of one guarded command, and the ways to wait for the command and to stop it.
//!
//! A guard is the helper process that starts a command, confines it, and kills its whole process tree. "Task" means a
//! MELRA task here, unless it is called a Tokio task.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::SystemTime,
};

use melra_core::{
    adapter::{Confinement, DispatchHandle},
    time::Timestamp,
};
use tokio::{sync::SetOnce, task::JoinHandle};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::terminal::{
    capture::{Excerpt, OutputCapture},
    error::TerminalError,
    guard::protocol::CommandExit,
    prepared_command::PreparedCommand,
    restoration::RestoredFiles,
    sandbox::SandboxLayers,
    screen::Screen,
};

/// How a guarded command ended.
#[derive(Debug, Clone)]
pub(crate) enum ProcessOutcome {
    /// The command never ran, for this reason.
    NotStarted(TerminalError),
    /// The command ended without a signal from its guard.
    Exited(CommandExit),
    /// The guard signalled the command, for this reason. Its exit says nothing about how far it got.
    Interrupted(CommandExit, TerminalError),
    /// The guard died without a last report, at a point when the command may have started.
    GuardLost,
}

/// How and when a guarded command ended.
#[derive(Clone)]
pub(crate) struct ProcessEnd {
    pub(crate) outcome: ProcessOutcome,
    pub(crate) ended_at: Timestamp,
    protected_files_changed: Vec<String>,
    pub(crate) restored: RestoredFiles,
}

/// One command that has been handed to a guard. Its monitor, a Tokio task, fills this in as the guard reports.
pub(crate) struct Process {
    started_at: Timestamp,
    sandbox: SandboxLayers,
    /// Whether MELRA runs the command for its own purposes, in which case it is on no receipt.
    is_internal: bool,
    /// The command's pid, which is set once it has started.
    pid: SetOnce<i32>,
    /// This is set once the process tree is gone and all its output is captured.
    end: SetOnce<ProcessEnd>,
    stdout: Mutex<OutputCapture>,
    stderr: Mutex<OutputCapture>,
    /// What the command's terminal displays, if it has one.
    screen: Option<Mutex<Screen>>,
    /// Cancelling this makes the monitor end the command.
    stop: CancellationToken,
}

/// The state of a [`Process`] at one moment.
pub(crate) struct ProcessSnapshot {
    pub(crate) pid: Option<i32>,
    pub(crate) started_at: Timestamp,
    pub(crate) sandbox: SandboxLayers,
    /// This is `None` while the command is running.
    pub(crate) end: Option<ProcessEnd>,
    pub(crate) stdout: Excerpt,
    pub(crate) stderr: Excerpt,
    /// The text that the command's terminal displays, if it has one.
    pub(crate) screen: Option<String>,
}

/// Makes a command part of a task. Dropping this ends the command. The task's handle is kept until the command is gone,
/// because the kernel takes a dispatch to be at work for as long as its handle exists.
struct TaskAttachment {
    /// The Tokio task that keeps the handle.
    handle_keeper: JoinHandle<()>,
    stop_on_drop: DropGuard,
}

/// What the rest of the adapter does with a process.
impl Process {
    pub(crate) fn pid(&self) -> Option<i32> {
        self.pid.get().copied()
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.end.initialized()
    }

    pub(crate) fn has_terminal(&self) -> bool {
        self.screen.is_some()
    }

    /// Returns what has been captured of stdout so far. On a terminal, that includes stderr.
    pub(crate) fn stdout(&self) -> Excerpt {
        lock(&self.stdout).excerpt()
    }

    /// Returns what has been captured of stderr so far.
    pub(crate) fn stderr(&self) -> Excerpt {
        lock(&self.stderr).excerpt()
    }

    pub(crate) fn snapshot(&self) -> ProcessSnapshot {
        // The end is read before the streams, so that a command that is shown as ended is shown with all its output.
        let end = self.end.get().cloned();
        ProcessSnapshot {
            end,
            stdout: self.stdout(),
            stderr: self.stderr(),
            screen: self.screen.as_ref().map(|screen| lock(screen).text()),
            pid: self.pid(),
            started_at: self.started_at,
            sandbox: self.sandbox,
        }
    }

    /// Tells the task's receipt how the command was confined and, if it has ended, which protected files changed.
    pub(crate) fn record_confinement(&self, handle: &DispatchHandle) {
        if self.is_internal || self.pid().is_none() {
            return;
        }
        let protected_files_changed = self.end.get().map(|end| end.protected_files_changed.clone()).unwrap_or_default();
        handle.record(Confinement { sandbox: Some(self.sandbox.receipt_name()), protected_files_changed });
    }

    /// Waits until the whole process tree is gone.
    pub(crate) async fn wait_for_end(&self) -> &ProcessOutcome {
        &self.end.wait().await.outcome
    }

    /// Ends the command, and waits until its whole process tree is gone.
    pub(crate) async fn stop(&self) -> &ProcessOutcome {
        self.stop.cancel();
        self.wait_for_end().await
    }

    /// Returns a value whose drop ends the command.
    pub(crate) fn stop_on_drop(&self) -> DropGuard {
        self.stop.clone().drop_guard()
    }

    /// Waits for the command to end. It is ended if the task is stopped, or if this future is dropped.
    pub(crate) async fn run_to_end(self: &Arc<Self>, handle: &DispatchHandle) -> &ProcessOutcome {
        let _attachment = self.attach_to_task(handle);
        tokio::select! {
            outcome = self.wait_for_end() => outcome,
            () = handle.stopped() => self.stop().await,
        }
    }

    /// Waits for the command to start, and then lets it outlive the task.
    ///
    /// Before that, the command is ended if the task is stopped, or if this future is dropped.
    pub(crate) async fn detach_once_started(self: &Arc<Self>, handle: &DispatchHandle) -> Result<(), TerminalError> {
        let attachment = self.attach_to_task(handle);
        let outcome = tokio::select! {
            biased;
            _ = self.pid.wait() => {
                attachment.detach();
                return Ok(());
            }
            outcome = self.wait_for_end() => outcome,
            () = handle.stopped() => self.stop().await,
        };
        // A command that got to its own end has started too.
        outcome.own_exit()?;
        Ok(())
    }

    fn attach_to_task(self: &Arc<Self>, handle: &DispatchHandle) -> TaskAttachment {
        let process = self.clone();
        let handle = handle.clone();
        let handle_keeper = tokio::spawn(async move {
            process.wait_for_end().await;
            process.record_confinement(&handle);
        });
        TaskAttachment { handle_keeper, stop_on_drop: self.stop_on_drop() }
    }
}

/// What the launcher and the monitor do with a process.
impl Process {
    /// Creates the state of a command that is about to start. Cancelling `stop` will end that command.
    pub(super) fn new(command: &PreparedCommand, stop: CancellationToken) -> Self {
        let max_output_chars = command.limits.max_output_chars;
        Self {
            started_at: now(),
            sandbox: command.spec.sandbox,
            is_internal: command.is_internal,
            pid: SetOnce::new(),
            end: SetOnce::new(),
            stdout: Mutex::new(OutputCapture::new(max_output_chars)),
            stderr: Mutex::new(OutputCapture::new(max_output_chars)),
            screen: if command.spec.pty { Some(Mutex::new(Screen::new())) } else { None },
            stop,
        }
    }

    /// Waits until somebody asks for the command to be ended.
    pub(super) async fn wait_for_stop_request(&self) {
        self.stop.cancelled().await;
    }

    /// Publishes the command's pid. Only the first call counts.
    pub(super) fn mark_started(&self, pid: i32) {
        let _ = self.pid.set(pid);
    }

    /// Publishes the command's end, which wakes all who wait for it. Only the first call counts.
    pub(super) fn mark_ended(
        &self,
        outcome: ProcessOutcome,
        protected_files_changed: Vec<String>,
        restored: RestoredFiles,
    ) {
        let _ = self.end.set(ProcessEnd { outcome, ended_at: now(), protected_files_changed, restored });
    }

    pub(super) fn append_stdout(&self, bytes: &[u8]) {
        lock(&self.stdout).push(bytes);
    }

    pub(super) fn append_stderr(&self, bytes: &[u8]) {
        lock(&self.stderr).push(bytes);
    }

    /// Draws `bytes` on the command's screen, and returns what a terminal would type in reply.
    pub(super) fn draw_on_screen(&self, bytes: &[u8]) -> String {
        self.screen.as_ref().map(|screen| lock(screen).draw(bytes)).unwrap_or_default()
    }
}

impl TaskAttachment {
    /// Lets the command run on, and releases the task's handle.
    fn detach(self) {
        self.stop_on_drop.disarm();
        self.handle_keeper.abort();
    }
}

impl ProcessOutcome {
    /// Returns how the command exited, if it ran and was not interrupted. Otherwise returns what went wrong.
    pub(crate) fn own_exit(&self) -> Result<CommandExit, TerminalError> {
        match self {
            Self::Exited(exit) => Ok(*exit),
            Self::NotStarted(reason) | Self::Interrupted(_, reason) => Err(reason.clone()),
            Self::GuardLost => Err(TerminalError::GuardLost),
        }
    }
}

fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

fn now() -> Timestamp {
    let elapsed = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    Timestamp(elapsed.as_millis().try_into().unwrap_or(i64::MAX))
}
