//! What each terminal action returns.

use std::path::Path;

use melra_core::{
    adapter::{Fault, Output, Verdict},
    id::JobId,
    operation::terminal::Invocation,
    policy::commands,
    time::Timestamp,
};
use rustix::process::Signal;
use serde::Serialize;

use super::{
    error::Error,
    guard::protocol::Exit,
    jobs::Job,
    process::{End, Ending, Process},
    sandbox::hint,
};

/// A command as it was asked for.
#[derive(Serialize)]
pub(super) struct CommandLine {
    command: String,
    args: Vec<String>,
    /// Relative to the workspace.
    cwd: String,
}

impl CommandLine {
    pub(super) fn new(invocation: &Invocation, cwd: &Path, workspace: &Path) -> Self {
        let cwd = cwd.strip_prefix(workspace).unwrap_or(cwd).to_string_lossy();
        let cwd = if cwd.is_empty() { ".".into() } else { cwd.into_owned() };
        Self { command: invocation.command.clone(), args: invocation.args.clone(), cwd }
    }
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct ExitFields {
    exit_code: Option<i32>,
    signal: Option<String>,
}

impl From<Exit> for ExitFields {
    fn from(exit: Exit) -> Self {
        match exit {
            Exit::Code(code) => Self { exit_code: Some(code), signal: None },
            Exit::Signal(signal) => Self { exit_code: None, signal: Some(signal_name(signal)) },
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Streams {
    stdout: String,
    stderr: String,
    /// The names of the streams in which bytes that are not UTF-8 were replaced by U+FFFD.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    invalid_utf8: Vec<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    screen: Option<String>,
}

/// Both streams, and whether either was cut.
fn streams(process: &Process) -> (Streams, bool) {
    let [stdout, stderr] = process.output();
    let screen = process.screen();
    let named = [("stdout", &stdout), ("stderr", &stderr)];
    let invalid_utf8 = named.iter().filter(|(_, stream)| stream.invalid_utf8).map(|(name, _)| *name).collect();
    (Streams { stdout: stdout.text, stderr: stderr.text, invalid_utf8, screen }, stdout.truncated || stderr.truncated)
}

/// For a command that failed in a way that looks like the sandbox's doing.
fn sandbox_hint(process: &Process, exit: Exit, Streams { stdout, stderr, .. }: &Streams) -> Option<String> {
    (exit != Exit::Code(0)).then(|| hint::for_failure(process.sandbox, &format!("{stdout}\n{stderr}"))).flatten()
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Ran<'a> {
    #[serde(flatten)]
    line: &'a CommandLine,
    #[serde(flatten)]
    exit: ExitFields,
    timed_out: bool,
    #[serde(flatten)]
    streams: Streams,
    truncated: bool,
    success: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    hint: Option<String>,
}

pub(super) fn ran(line: &CommandLine, process: &Process, end: &End) -> Result<Output, Fault> {
    if let End::Interrupted(exit, why @ (Error::TimedOut(_) | Error::Cancelled)) = end {
        return cut_short(line, process, *exit, why);
    }
    let exit = end.exit()?;
    let (streams, truncated) = streams(process);
    let success = matches!(exit, Exit::Code(code) if commands::is_success(&line.command, &line.args, code));
    let hint = if success { None } else { sandbox_hint(process, exit, &streams) };
    let advice = hint.as_ref().map(|hint| format!(": {hint}")).unwrap_or_default();
    let verdict = match exit {
        _ if success => Verdict::Succeeded,
        Exit::Code(code) => Verdict::Declined(format!("terminal_exit_code:{code}{advice}")),
        Exit::Signal(signal) => Verdict::Unknown(format!("terminal_signal:{}", signal_name(signal))),
    };
    Output::new(&Ran { line, exit: exit.into(), timed_out: false, streams, truncated, success, hint }, verdict)
}

/// What a command had printed when MELRA ended it.
fn cut_short(line: &CommandLine, process: &Process, exit: Exit, why: &Error) -> Result<Output, Fault> {
    let (streams, truncated) = streams(process);
    // A program may answer SIGTERM by exiting with 0, which must not pass for having finished.
    let exit = ExitFields { exit_code: None, ..exit.into() };
    let timed_out = matches!(why, Error::TimedOut(_));
    let result = Ran { line, exit, timed_out, streams, truncated, success: false, hint: None };
    Output::new(&result, Verdict::Unknown(why.to_string()))
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Started<'a> {
    success: bool,
    started: bool,
    job_id: JobId,
    pid: Option<i32>,
    command: &'a str,
    executable: &'a str,
    cwd: &'a str,
    interactive: bool,
}

pub(super) fn started(job: &Job, executable: &str) -> Result<Output, Fault> {
    let CommandLine { command, cwd, .. } = &job.line;
    let pid = job.process.pid();
    let interactive = job.stdin.is_some();
    let result = Started { success: true, started: true, job_id: job.id, pid, command, executable, cwd, interactive };
    Output::new(&result, Verdict::Succeeded)
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct JobFields<'a> {
    job_id: JobId,
    running: bool,
    pid: Option<i32>,
    #[serde(flatten)]
    line: &'a CommandLine,
    started_at: Timestamp,
    #[serde(flatten)]
    end: Option<EndFields>,
    truncated: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct EndFields {
    ended_at: Timestamp,
    #[serde(flatten)]
    exit: ExitFields,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    hint: Option<String>,
}

fn describe(job: &Job) -> (JobFields<'_>, Streams) {
    let Job { id, line, process, .. } = job;
    // The end is read before the streams, so that a job shown as ended is shown with all its output.
    let ending = process.end();
    let (streams, truncated) = streams(process);
    let end = ending.map(|Ending { end, at, .. }| {
        let hint = if let End::Exited(exit) = end { sandbox_hint(process, *exit, &streams) } else { None };
        let (exit, error) = match end {
            End::Exited(exit) | End::Interrupted(exit, Error::Cancelled) => ((*exit).into(), None),
            End::Interrupted(exit, why) => ((*exit).into(), Some(why.to_string())),
            End::NotStarted(why) => (ExitFields::default(), Some(why.to_string())),
            End::GuardLost => (ExitFields::default(), Some(Error::GuardLost.to_string())),
        };
        EndFields { ended_at: *at, exit, error, hint }
    });
    let running = end.is_none();
    let pid = process.pid();
    let started_at = process.started_at;
    (JobFields { job_id: *id, running, pid, line, started_at, end, truncated }, streams)
}

pub(super) fn status(job: &Job) -> Result<Output, Fault> {
    Output::new(&describe(job).0, Verdict::Succeeded)
}

#[derive(Serialize)]
struct WithOutput<'a> {
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    stopped: bool,
    #[serde(flatten)]
    job: JobFields<'a>,
    #[serde(flatten)]
    streams: Streams,
}

pub(super) fn output(job: &Job) -> Result<Output, Fault> {
    let (job, streams) = describe(job);
    Output::new(&WithOutput { stopped: false, job, streams }, Verdict::Succeeded)
}

pub(super) fn stopped(job: &Job) -> Result<Output, Fault> {
    let (job, streams) = describe(job);
    Output::new(&WithOutput { stopped: true, job, streams }, Verdict::Succeeded)
}

#[derive(Serialize)]
struct Sent<'a> {
    success: bool,
    sent: bool,
    bytes: usize,
    #[serde(flatten)]
    job: JobFields<'a>,
}

pub(super) fn sent(job: &Job, bytes: usize) -> Result<Output, Fault> {
    Output::new(&Sent { success: true, sent: true, bytes, job: describe(job).0 }, Verdict::Succeeded)
}

/// The signals that can end a process on every Unix have names; the rest are given by number.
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
