//! A child process whose output can be read while it runs, and which does not outlive its test.

use std::{
    fs,
    process::{Child, ChildStdin, Command},
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::NamedTempFile;

use super::wait::wait_for;

/// A child process whose stdout and stderr go to temporary files. Dropping the value kills the process.
pub(crate) struct Process {
    pub child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

/// The exit code and the output of a process that has ended.
#[derive(Debug)]
pub(crate) struct ProcessOutput {
    /// The exit code, or `None` if a signal ended the process.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Process {
    /// Starts the command and captures both of its output streams.
    pub(crate) fn start(command: &mut Command) -> Self {
        Self::start_redirected(command, |_| {})
    }

    /// Starts the command after `redirect` has had the chance to send its streams elsewhere.
    pub(crate) fn start_redirected(command: &mut Command, redirect: impl FnOnce(&mut Command)) -> Self {
        let stdout = NamedTempFile::new().unwrap();
        let stderr = NamedTempFile::new().unwrap();
        command.stdout(stdout.reopen().unwrap());
        command.stderr(stderr.reopen().unwrap());
        redirect(command);
        Self { child: command.spawn().unwrap(), stdout, stderr }
    }

    /// Takes the write end of the process's stdin, which must be a pipe.
    pub(crate) fn take_stdin(&mut self) -> ChildStdin {
        self.child.stdin.take().unwrap()
    }

    /// Returns what the process has written to stdout so far.
    pub(crate) fn stdout(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stdout).unwrap()).into()
    }

    /// Returns what the process has written to stderr so far.
    pub(crate) fn stderr(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stderr).unwrap()).into()
    }

    /// Sends a signal to the process.
    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Waits for the process to end.
    #[track_caller]
    pub(crate) fn finish(&mut self) -> ProcessOutput {
        let status = wait_for("the process ends", || self.child.try_wait().unwrap());
        ProcessOutput { code: status.code(), stdout: self.stdout(), stderr: self.stderr() }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("stderr of process {}: {:.4000}", self.child.id(), self.stderr());
        }
    }
}

impl ProcessOutput {
    /// Asserts that the process exited with `code`, and parses its stdout as JSON.
    #[track_caller]
    pub(crate) fn expect_json(&self, code: i32) -> Value {
        assert_eq!(self.code, Some(code), "{self:#?}");
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:#?}"))
    }

    /// Asserts that the command failed in the standard way, with exit code 1 and nothing on stdout, and returns its
    /// error message.
    #[track_caller]
    pub(crate) fn expect_error(&self) -> &str {
        assert_eq!((self.code, self.stdout.as_str()), (Some(1), ""), "{self:#?}");
        self.stderr.strip_prefix("melra: ").unwrap_or_else(|| panic!("{self:#?}"))
    }
}
