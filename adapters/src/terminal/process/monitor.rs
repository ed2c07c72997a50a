//! The monitor: a Tokio task that talks to the guard of one command, and cleans up after the command.
//!
//! A guard is the helper process that starts a command, confines it, and kills its whole process tree. The monitor runs
//! on even if the dispatch that started it is dropped.

use std::{
    ffi::OsString,
    io,
    pin::{Pin, pin},
    sync::Arc,
    thread,
    time::Duration,
};

use rustix::{
    io::Errno,
    process::{Pid, Signal, kill_process, kill_process_group},
};
use tokio::{process::Child, task::spawn_blocking, time::sleep};
use tokio_util::sync::CancellationToken;

use super::{
    guard_connection::GuardConnection,
    state::{Process, ProcessOutcome},
};
use crate::terminal::{
    error::TerminalError,
    guard::{
        process_table,
        protocol::{CommandSpec, ControlChannel, GuardReport},
    },
    protected_files::ProtectedFilesSnapshot,
    restoration::{Restoration, RestoredFiles},
    sandbox::{Sandbox, scratch},
};

/// How many times the processes that a dead guard left behind are listed and killed, and the pause after each time.
const MAX_KILL_ROUNDS: usize = 100;
const KILL_ROUND_PAUSE: Duration = Duration::from_millis(20);

/// Follows one command from before its guard is ready until that guard has exited.
pub(super) struct Monitor {
    pub(super) process: Arc<Process>,
    pub(super) spec: CommandSpec,
    /// This tells a stop that comes from the adapter's shutdown from one that a MELRA task asked for.
    pub(super) launcher_closing: CancellationToken,
    pub(super) timeout_ms: u64,
    pub(super) sandbox: Option<Arc<Sandbox>>,
    /// The protected files, such as git hooks, as they were before the command, if it may change any.
    pub(super) protected_files: Option<ProtectedFilesSnapshot>,
    pub(super) restoration: Option<Restoration>,
}

/// Why MELRA ends a command.
#[derive(Clone, Copy)]
enum StopReason {
    TimedOut { timeout_ms: u64 },
    Cancelled,
    AdapterClosing,
}

impl Monitor {
    /// Runs the command under the guard that `connecting` yields, cleans up, and then publishes the command's end.
    pub(super) async fn run(self, connecting: impl Future<Output = io::Result<GuardConnection>> + Send + 'static) {
        let Self { process, spec, launcher_closing, timeout_ms, sandbox, protected_files, restoration } = self;
        let scratch_folder = spec.scratch.clone();
        let mut stop_reason = pin!(wait_for_stop_reason(&process, &launcher_closing, timeout_ms));

        let outcome = match wait_for_guard(connecting, stop_reason.as_mut()).await {
            Ok(connection) => run_command(connection, spec, &process, sandbox.as_deref(), stop_reason).await,
            Err(reason) => ProcessOutcome::NotStarted(reason),
        };

        if let Some(folder) = scratch_folder {
            clean_up_scratch(folder, &outcome, sandbox.as_deref()).await;
        }
        let mut restored = RestoredFiles::default();
        let mut changed = Vec::new();
        if let Some(before) = protected_files {
            let restoration = restoration.filter(|_| !matches!(outcome, ProcessOutcome::NotStarted(_)));
            // The files are put back first, so that only the changes that remain are reported.
            let finish = move || (restoration.map(Restoration::put_back).unwrap_or_default(), before.changed_paths());
            (restored, changed) = spawn_blocking(finish).await.unwrap_or_default();
        }
        for path in &restored.failed {
            if !changed.contains(path) {
                changed.push(path.clone());
            }
        }
        process.mark_ended(outcome, changed, restored);
    }
}

/// Waits until the command is out of time, or somebody asks for it to be ended.
async fn wait_for_stop_reason(process: &Process, launcher_closing: &CancellationToken, timeout_ms: u64) -> StopReason {
    tokio::select! {
        () = sleep(Duration::from_millis(timeout_ms)) => StopReason::TimedOut { timeout_ms },
        () = process.wait_for_stop_request() => {
            if launcher_closing.is_cancelled() { StopReason::AdapterClosing } else { StopReason::Cancelled }
        }
    }
}

/// Waits until the guard has been spawned. A stop ends the wait, since spawning can hang on the file system.
async fn wait_for_guard(
    connecting: impl Future<Output = io::Result<GuardConnection>> + Send + 'static,
    stop_reason: Pin<&mut impl Future<Output = StopReason>>,
) -> Result<GuardConnection, TerminalError> {
    let mut connecting = Box::pin(connecting);
    let reason = tokio::select! {
        biased;
        connection = &mut connecting => {
            return connection.map_err(|error| TerminalError::GuardUnavailable(error.to_string()));
        }
        reason = stop_reason => reason,
    };

    // This guard will never be told a command, so nobody has to wait for it to be gone.
    tokio::spawn(async move {
        if let Ok(mut connection) = connecting.await {
            let _ = connection.guard.kill().await;
        }
    });
    Err(reason.into_error_before_start())
}

/// Has the guard run the command, and captures its output. Returns once the guard has exited.
async fn run_command(
    connection: GuardConnection,
    spec: CommandSpec,
    process: &Process,
    sandbox: Option<&Sandbox>,
    mut stop_reason: Pin<&mut impl Future<Output = StopReason>>,
) -> ProcessOutcome {
    let GuardConnection { mut guard, mut channel, output } = connection;
    let guard_exited = CancellationToken::new();

    let follow_guard = async {
        let ready = tokio::select! {
            biased;
            reason = stop_reason.as_mut() => Err(reason.into_error_before_start()),
            ready = wait_until_ready(&mut channel, spec, sandbox) => ready,
        };
        let outcome = match ready {
            Ok(spec) => start_and_follow(&mut channel, spec, process, stop_reason).await,
            Err(reason) => ProcessOutcome::NotStarted(reason),
        };

        match outcome {
            ProcessOutcome::NotStarted(_) => {
                // The guard has nothing to guard, and may be a wrong program that would never exit.
                let _ = guard.start_kill();
            }
            ProcessOutcome::GuardLost => kill_unguarded_processes(&guard, process.pid()).await,
            ProcessOutcome::Exited(_) | ProcessOutcome::Interrupted(..) => {}
        }
        drop(channel);
        let _ = guard.wait().await;
        guard_exited.cancel();
        outcome
    };

    let (outcome, ()) = tokio::join!(follow_guard, output.capture(process, &guard_exited));
    outcome
}

/// Waits until the guard is ready and the sandbox's rules are complete. Returns `spec` as it must be sent.
async fn wait_until_ready(
    channel: &mut ControlChannel,
    mut spec: CommandSpec,
    sandbox: Option<&Sandbox>,
) -> Result<CommandSpec, TerminalError> {
    let Some(GuardReport::Ready) = channel.receive().await else {
        return Err(TerminalError::GuardUnavailable("it exited without answering".into()));
    };
    if let Some(sandbox) = sandbox {
        sandbox.wait_for_rules().await?.apply_to(&mut spec);
    }
    Ok(spec)
}

/// Tells the guard its command, and reads its reports up to the last one. A stop is passed on to the guard.
async fn start_and_follow(
    channel: &mut ControlChannel,
    spec: CommandSpec,
    process: &Process,
    mut stop_reason: Pin<&mut impl Future<Output = StopReason>>,
) -> ProcessOutcome {
    // From here on the command may have started, unless the guard says that it did not.
    if channel.send(&spec).await.is_err() {
        return ProcessOutcome::GuardLost;
    }

    let mut stopped_for: Option<StopReason> = None;
    loop {
        let report = tokio::select! {
            report = channel.receive() => report,
            reason = &mut stop_reason, if stopped_for.is_none() => {
                stopped_for = Some(reason);
                channel.close_outgoing().await;
                continue;
            }
        };
        match report {
            Some(GuardReport::Started { pid }) => process.mark_started(pid),
            Some(GuardReport::NotStarted { errno }) => {
                return ProcessOutcome::NotStarted(start_error(errno, spec.command));
            }
            Some(GuardReport::NotConfined { errno }) => {
                let cause = crate::errno::describe(Errno::from_raw_os_error(errno));
                return ProcessOutcome::NotStarted(TerminalError::SandboxFailed(cause));
            }
            Some(GuardReport::Ended { exit, interrupted: false }) => return ProcessOutcome::Exited(exit),
            Some(GuardReport::Ended { exit, interrupted: true }) => {
                // If MELRA did not ask for this, the guard itself was sent a signal.
                let reason = stopped_for.map_or(TerminalError::Interrupted, StopReason::into_error_after_start);
                return ProcessOutcome::Interrupted(exit, reason);
            }
            Some(GuardReport::Ready) | None => return ProcessOutcome::GuardLost,
        }
    }
}

impl StopReason {
    /// Returns the error for a command that was stopped before its guard was told to start it.
    fn into_error_before_start(self) -> TerminalError {
        match self {
            Self::TimedOut { .. } => TerminalError::GuardUnavailable("timeoutMs passed first".into()),
            Self::Cancelled => TerminalError::CancelledBeforeStart,
            Self::AdapterClosing => TerminalError::Closed,
        }
    }

    /// Returns the error for a command that was stopped while it ran.
    fn into_error_after_start(self) -> TerminalError {
        match self {
            Self::TimedOut { timeout_ms } => TerminalError::TimedOut(timeout_ms),
            Self::Cancelled => TerminalError::Cancelled,
            Self::AdapterClosing => TerminalError::Interrupted,
        }
    }
}

/// Explains the `errno` with which the system refused to start `command`.
fn start_error(errno: i32, command: String) -> TerminalError {
    match Errno::from_raw_os_error(errno) {
        // The file was there a moment ago, so if something is missing, it is the file's interpreter.
        Errno::NOENT | Errno::ACCESS | Errno::NOEXEC => TerminalError::CommandNotExecutable(command),
        errno => TerminalError::Os { summary: "the command could not start", errno },
    }
}

/// Removes the command's scratch folder, unless its guard got far enough to do that.
async fn clean_up_scratch(folder: OsString, outcome: &ProcessOutcome, sandbox: Option<&Sandbox>) {
    match outcome {
        ProcessOutcome::GuardLost | ProcessOutcome::NotStarted(_) => {
            let _ = spawn_blocking(move || scratch::remove(folder.as_ref())).await;
        }
        ProcessOutcome::Exited(_) | ProcessOutcome::Interrupted(..) => {
            if let Some(sandbox) = sandbox {
                sandbox.mark_scratch_removed();
            }
        }
    }
}

/// Kills what can be found of a command whose guard has died.
///
/// The guard must not have been reaped yet, so that its pid still names its session.
async fn kill_unguarded_processes(guard: &Child, command_pid: Option<i32>) {
    let command_pid = command_pid.and_then(Pid::from_raw);
    if let Some(group) = command_pid {
        let _ = kill_process_group(group, Signal::KILL);
    }

    let guard_pid = guard.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
    // A command on a terminal leads a session of its own.
    let session_leaders: Vec<_> = guard_pid.into_iter().chain(command_pid).collect();
    let _ = spawn_blocking(move || kill_sessions(&session_leaders)).await;
}

/// Kills the members of the sessions that `leaders` began, until none is left or the rounds run out. Blocks.
fn kill_sessions(leaders: &[Pid]) {
    for _ in 0..MAX_KILL_ROUNDS {
        let members: Vec<_> = leaders.iter().copied().flat_map(process_table::living_members_of_session).collect();
        if members.is_empty() {
            return;
        }
        for member in members {
            let _ = kill_process(member, Signal::KILL);
        }
        thread::sleep(KILL_ROUND_PAUSE);
    }
}
