//! A scratch home and workspace, and the `melra` commands that run there.

use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
    fs,
    io::Write,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use serde_json::Value;
use tempfile::TempDir;

use super::{
    Client,
    process::{Process, Ran},
};

pub(crate) const MELRA: &str = env!("CARGO_BIN_EXE_melra");

pub(crate) struct Site {
    pub root: PathBuf,
    pub home: PathBuf,
    pub workspace: PathBuf,
    /// All of the environment: nothing is inherited but `PATH`.
    variables: BTreeMap<String, OsString>,
    _scratch: TempDir,
}

impl Site {
    pub(crate) fn new() -> Self {
        let scratch = TempDir::new().unwrap();
        let root = scratch.path().canonicalize().unwrap();
        let home = root.join("home");
        let workspace = root.join("workspace");
        fs::create_dir(&workspace).unwrap();
        let variables = [
            ("PATH", std::env::var_os("PATH").unwrap()),
            ("HOME", root.clone().into()),
            ("MELRA_HOME", home.clone().into()),
            ("MELRA_WORKSPACE", workspace.clone().into()),
            // So that `melra status` probes no port that the test does not own.
            ("MELRA_HTTP_PORT", "0".into()),
        ];
        let variables = variables.map(|(name, value)| (name.to_owned(), value)).into();
        Self { root, home, workspace, variables, _scratch: scratch }
    }

    pub(crate) fn with_policy(policy: Value) -> Self {
        let mut site = Self::new();
        site.set_policy(policy.to_string());
        site
    }

    /// For the processes started from now on.
    pub(crate) fn set(&mut self, name: &str, value: impl AsRef<OsStr>) {
        self.variables.insert(name.into(), value.as_ref().into());
    }

    pub(crate) fn set_policy(&mut self, bytes: impl AsRef<[u8]>) {
        let file = self.root.join("policy.json");
        fs::write(&file, bytes).unwrap();
        self.set("MELRA_POLICY", file);
    }

    pub(crate) fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        fs::write(self.workspace.join(path), content).unwrap();
    }

    pub(crate) fn read(&self, path: &str) -> Option<String> {
        fs::read_to_string(self.workspace.join(path)).ok()
    }

    /// Any program, in this site's environment.
    pub(crate) fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&self.variables).current_dir(&self.workspace).stdin(Stdio::null());
        command
    }

    pub(crate) fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.program(MELRA);
        command.args(arguments);
        command
    }

    pub(crate) fn melra(&self, arguments: &[&str]) -> Ran {
        Process::start(&mut self.command(arguments)).finish()
    }

    /// Starts a command with `input` piped to it.
    pub(crate) fn start_with(&self, arguments: &[&str], input: impl AsRef<[u8]>) -> Process {
        let mut process = Process::start(self.command(arguments).stdin(Stdio::piped()));
        // A command may refuse to start before it reads.
        let _ = process.take_stdin().write_all(input.as_ref());
        process
    }

    /// `melra run`
    pub(crate) fn run(&self, request: &Value) -> Ran {
        self.start_with(&["run"], request.to_string()).finish()
    }

    /// The task as stored. Looking starts no recovery.
    #[track_caller]
    pub(crate) fn inspect(&self, task: &Value) -> Value {
        self.melra(&["inspect", super::text(&task["id"])]).json(0)
    }

    /// `melra serve`, past its handshake.
    pub(crate) fn serve(&self) -> Client {
        let client = Client::start(self);
        client.initialize("2025-11-25");
        client
    }
}

/// A path from the root of the repository.
pub(crate) fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap().join(path)
}
