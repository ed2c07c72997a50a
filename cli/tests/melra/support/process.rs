//! A child process whose output can be read while it runs, and which does not outlive its test.

use std::{
    fs,
    process::{Child, ChildStdin, Command},
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::NamedTempFile;

use super::wait_for;

pub(crate) struct Process {
    pub child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

#[derive(Debug)]
pub(crate) struct Ran {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Process {
    pub(crate) fn start(command: &mut Command) -> Self {
        Self::start_then(command, |_| {})
    }

    /// `redirect` may send stdout or stderr elsewhere.
    pub(crate) fn start_then(command: &mut Command, redirect: impl FnOnce(&mut Command)) -> Self {
        let stdout = NamedTempFile::new().unwrap();
        let stderr = NamedTempFile::new().unwrap();
        redirect(command.stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap()));
        Self { child: command.spawn().unwrap(), stdout, stderr }
    }

    pub(crate) fn take_stdin(&mut self) -> ChildStdin {
        self.child.stdin.take().unwrap()
    }

    pub(crate) fn stdout(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stdout).unwrap()).into()
    }

    pub(crate) fn stderr(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stderr).unwrap()).into()
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    #[track_caller]
    pub(crate) fn finish(&mut self) -> Ran {
        let status = wait_for("the process ends", || self.child.try_wait().unwrap());
        Ran { code: status.code(), stdout: self.stdout(), stderr: self.stderr() }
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

impl Ran {
    /// What it printed, given that it exited with `code`.
    #[track_caller]
    pub(crate) fn json(&self, code: i32) -> Value {
        assert_eq!(self.code, Some(code), "{self:#?}");
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:#?}"))
    }

    /// Its message, given that it failed as commands should.
    #[track_caller]
    pub(crate) fn error(&self) -> &str {
        assert_eq!((self.code, self.stdout.as_str()), (Some(1), ""), "{self:#?}");
        self.stderr.strip_prefix("melra: ").unwrap_or_else(|| panic!("{self:#?}"))
    }
}
