//! Builds the result of each terminal action. The names and the order of the fields here are what clients see.

use melra_core::{
    adapter::{Fault, Output, Verdict},
    id::JobId,
    time::Timestamp,
};
use rustix::process::Signal;
use serde::Serialize;

use super::{
    command_line::CommandLine,
    error::TerminalError,
    guard::protocol::CommandExit,
    jobs::{Job, JobSnapshot},
    process::{ProcessEnd, ProcessOutcome, ProcessSnapshot},
    sandbox::hint,
};

/// The result of `run`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct RunResult<'a> {
    #[serde(flatten)]
    command_line: &'a CommandLine,
    #[serde(flatten)]
    exit: ExitFields,
    timed_out: bool,
    #[serde(flatten)]
    output: OutputFields<'a>,
    truncated: bool,
    success: bool,
    #[serde(flatten)]
    sandbox: SandboxFields,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    denied_paths_changed: &'a [String],
}

/// The result of `start`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct StartResult<'a> {
    success: bool,
    started: bool,
    job_id: JobId,
    pid: Option<i32>,
    command: &'a str,
    executable: &'a str,
    cwd: &'a str,
    interactive: bool,
}

/// The result of `status`, which is also part of the results of `output`, `send` and `stop`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct JobStatus<'a> {
    job_id: JobId,
    running: bool,
    pid: Option<i32>,
    #[serde(flatten)]
    command_line: &'a CommandLine,
    started_at: Timestamp,
    #[serde(flatten)]
    end: Option<JobEndFields>,
    truncated: bool,
}

/// The result of `output` and of `stop`.
#[derive(Serialize)]
struct JobOutputResult<'a> {
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    stopped: bool,
    #[serde(flatten)]
    status: JobStatus<'a>,
    #[serde(flatten)]
    output: OutputFields<'a>,
}

/// The result of `send`.
#[derive(Serialize)]
struct SendResult<'a> {
    success: bool,
    sent: bool,
    bytes: usize,
    #[serde(flatten)]
    status: JobStatus<'a>,
}

/// The fields that say how a command exited. At most one of them is set.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct ExitFields {
    exit_code: Option<i32>,
    signal: Option<String>,
}

/// The fields that show what a command printed.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct OutputFields<'a> {
    stdout: &'a str,
    stderr: &'a str,
    /// The names of the streams in which bytes that are not UTF-8 were replaced by U+FFFD.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    invalid_utf8: Vec<&'static str>,
    /// What the command's terminal displays, if it has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    screen: Option<&'a str>,
}

/// The fields that a job's status gains when the job has ended.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct JobEndFields {
    ended_at: Timestamp,
    #[serde(flatten)]
    exit: ExitFields,
    /// What went wrong, unless the job ended by itself or by `stop`.
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    #[serde(flatten)]
    sandbox: SandboxFields,
}

/// The fields that say what the sandbox did to a command that has ended.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct SandboxFields {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    protected_files_restored: Vec<String>,
    /// Advice for a failure that the sandbox may have caused, and on the files that were put back.
    #[serde(skip_serializing_if = "Option::is_none")]
    hint: Option<String>,
}

/// Builds the result of a command that was run to its `outcome`.
pub(super) fn run_result(
    command_line: &CommandLine,
    outcome: &ProcessOutcome,
    process: &ProcessSnapshot,
    denied_paths_changed: &[String],
) -> Result<Output, Fault> {
    if let ProcessOutcome::Interrupted(exit, reason @ (TerminalError::TimedOut(_) | TerminalError::Cancelled)) = outcome
    {
        return interrupted_run_result(command_line, process, *exit, reason, denied_paths_changed);
    }
    let exit = outcome.own_exit()?;
    let is_unfinished = [&process.stdout, &process.stderr]
        .iter()
        .any(|stream| hint::left_checkout_unfinished(process.sandbox, &stream.text));
    let success = match exit {
        CommandExit::Code(code) => command_line.is_success(code) && !is_unfinished,
        CommandExit::Signal(_) => false,
    };
    let hint = if success { None } else { sandbox_hint(process, exit) };

    // The verdict tells the kernel how the command went. After a signal, nobody knows how much of its work was done.
    let verdict = match exit {
        CommandExit::Code(_) if success => Verdict::Succeeded,
        CommandExit::Code(_) if is_unfinished => Verdict::Declined(hint::CHECKOUT_UNFINISHED.into()),
        CommandExit::Code(code) => {
            let advice = hint.as_ref().map(|hint| format!(": {hint}")).unwrap_or_default();
            Verdict::Declined(format!("terminal_exit_code:{code}{advice}"))
        }
        CommandExit::Signal(signal) => Verdict::Unknown(format!("terminal_signal:{}", signal_name(signal))),
    };
    let result = RunResult {
        command_line,
        exit: exit.into(),
        timed_out: false,
        output: OutputFields::new(process),
        truncated: is_truncated(process),
        success,
        sandbox: SandboxFields::new(process, hint),
        denied_paths_changed,
    };
    Output::new(&result, verdict)
}

/// Builds the result of a command that MELRA ended for `reason`. It shows what the command had printed by then.
fn interrupted_run_result(
    command_line: &CommandLine,
    process: &ProcessSnapshot,
    exit: CommandExit,
    reason: &TerminalError,
    denied_paths_changed: &[String],
) -> Result<Output, Fault> {
    let result = RunResult {
        denied_paths_changed,
        command_line,
        // A program may answer SIGTERM by exiting with 0, which must not pass for having finished.
        exit: ExitFields { exit_code: None, ..exit.into() },
        timed_out: matches!(reason, TerminalError::TimedOut(_)),
        output: OutputFields::new(process),
        truncated: is_truncated(process),
        success: false,
        sandbox: SandboxFields::new(process, None),
    };
    Output::new(&result, Verdict::Unknown(reason.to_string()))
}

pub(super) fn start_result(job: &Job, executable: &str, interactive: bool) -> Result<Output, Fault> {
    let CommandLine { command, cwd, .. } = &job.command_line;
    let pid = job.process.pid();
    let result =
        StartResult { success: true, started: true, job_id: job.id, pid, command, executable, cwd, interactive };
    Output::new(&result, Verdict::Succeeded)
}

pub(super) fn status_result(snapshot: &JobSnapshot) -> Result<Output, Fault> {
    Output::new(&JobStatus::new(snapshot), Verdict::Succeeded)
}

pub(super) fn output_result(snapshot: &JobSnapshot) -> Result<Output, Fault> {
    let output = OutputFields::new(&snapshot.process);
    Output::new(&JobOutputResult { stopped: false, status: JobStatus::new(snapshot), output }, Verdict::Succeeded)
}

/// Builds the result of `stop`. If the job's guard was lost, it is unknown whether the whole job has stopped.
pub(super) fn stop_result(snapshot: &JobSnapshot) -> Result<Output, Fault> {
    if let Some(ProcessEnd { outcome: ProcessOutcome::GuardLost, .. }) = snapshot.process.end {
        return Err(TerminalError::GuardLost.into());
    }
    let output = OutputFields::new(&snapshot.process);
    Output::new(&JobOutputResult { stopped: true, status: JobStatus::new(snapshot), output }, Verdict::Succeeded)
}

pub(super) fn send_result(snapshot: &JobSnapshot, bytes: usize) -> Result<Output, Fault> {
    Output::new(&SendResult { success: true, sent: true, bytes, status: JobStatus::new(snapshot) }, Verdict::Succeeded)
}

impl<'a> JobStatus<'a> {
    fn new(JobSnapshot { job, process }: &'a JobSnapshot) -> Self {
        Self {
            job_id: job.id,
            running: process.end.is_none(),
            pid: process.pid,
            command_line: &job.command_line,
            started_at: process.started_at,
            end: process.end.as_ref().map(|end| JobEndFields::new(end, process)),
            truncated: is_truncated(process),
        }
    }
}

impl JobEndFields {
    fn new(end: &ProcessEnd, process: &ProcessSnapshot) -> Self {
        let sandbox = SandboxFields::new(process, None);
        let mut fields = Self { ended_at: end.ended_at, exit: ExitFields::default(), error: None, sandbox };
        match &end.outcome {
            ProcessOutcome::Exited(exit) => {
                fields.exit = (*exit).into();
                fields.sandbox = SandboxFields::new(process, sandbox_hint(process, *exit));
            }
            // A job that was asked to stop has not failed.
            ProcessOutcome::Interrupted(exit, TerminalError::Cancelled) => fields.exit = (*exit).into(),
            ProcessOutcome::Interrupted(exit, reason) => {
                fields.exit = (*exit).into();
                fields.error = Some(reason.to_string());
            }
            ProcessOutcome::NotStarted(reason) => fields.error = Some(reason.to_string()),
            ProcessOutcome::GuardLost => fields.error = Some(TerminalError::GuardLost.to_string()),
        }
        fields
    }
}

impl SandboxFields {
    fn new(process: &ProcessSnapshot, failure_hint: Option<String>) -> Self {
        let restored = process.end.as_ref().map(|end| end.restored.clone()).unwrap_or_default();
        let hints: Vec<_> = failure_hint.into_iter().chain(restored.hints()).collect();
        let hint = if hints.is_empty() { None } else { Some(hints.join(". Also, ")) };
        Self { protected_files_restored: restored.restored, hint }
    }
}

impl<'a> OutputFields<'a> {
    fn new(process: &'a ProcessSnapshot) -> Self {
        let ProcessSnapshot { stdout, stderr, screen, .. } = process;
        let mut invalid_utf8 = Vec::new();
        if stdout.invalid_utf8 {
            invalid_utf8.push("stdout");
        }
        if stderr.invalid_utf8 {
            invalid_utf8.push("stderr");
        }
        Self { stdout: &stdout.text, stderr: &stderr.text, invalid_utf8, screen: screen.as_deref() }
    }
}

impl From<CommandExit> for ExitFields {
    fn from(exit: CommandExit) -> Self {
        match exit {
            CommandExit::Code(code) => Self { exit_code: Some(code), signal: None },
            CommandExit::Signal(signal) => Self { exit_code: None, signal: Some(signal_name(signal)) },
        }
    }
}

/// Whether the middle of either stream was left out.
fn is_truncated(process: &ProcessSnapshot) -> bool {
    process.stdout.truncated || process.stderr.truncated
}

/// Returns advice for a command that failed in a way that looks like the sandbox's doing.
fn sandbox_hint(process: &ProcessSnapshot, exit: CommandExit) -> Option<String> {
    if exit == CommandExit::Code(0) {
        return None;
    }
    hint::for_failure(process.sandbox, &format!("{}\n{}", process.stdout.text, process.stderr.text))
}

/// Names a signal. Those that can end a process on every Unix have names, and the rest are given by number.
fn signal_name(number: i32) -> String {
    let name = match Signal::from_named_raw(number) {
        Some(Signal::HUP) => "HUP",
        Some(Signal::INT) => "INT",
        Some(Signal::QUIT) => "QUIT",
        Some(Signal::ILL) => "ILL",
        Some(Signal::TRAP) => "TRAP",
        Some(Signal::ABORT) => "ABRT",
        Some(Signal::BUS) => "BUS",
        Some(Signal::FPE) => "FPE",
        Some(Signal::KILL) => "KILL",
        Some(Signal::USR1) => "USR1",
        Some(Signal::SEGV) => "SEGV",
        Some(Signal::USR2) => "USR2",
        Some(Signal::PIPE) => "PIPE",
        Some(Signal::ALARM) => "ALRM",
        Some(Signal::TERM) => "TERM",
        Some(Signal::XCPU) => "XCPU",
        Some(Signal::XFSZ) => "XFSZ",
        Some(Signal::VTALARM) => "VTALRM",
        Some(Signal::PROF) => "PROF",
        Some(Signal::SYS) => "SYS",
        _ => return format!("SIG{number}"),
    };
    format!("SIG{name}")
}
