//! A scratch home and workspace, and the `melra` commands that run there.

use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
    fs,
    io::Write,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use melra_core::store::{Scan, Store};
use melra_store::LocalStore;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{
    json::id_of,
    process::{Process, ProcessOutput},
};

/// The path of the binary under test.
pub(crate) const MELRA_BINARY: &str = env!("CARGO_BIN_EXE_melra");

/// The isolated folders and environment of one test. Dropping the fixture deletes the folders.
pub(crate) struct Fixture {
    /// The temporary folder that holds the others, and which serves as the user's `HOME`.
    pub root: PathBuf,
    /// MELRA's data folder, which MELRA creates when it first needs it.
    pub home: PathBuf,
    /// The folder that the agent works in.
    pub workspace: PathBuf,
    /// The whole environment of each process that the fixture starts. Only `PATH` is inherited from the test.
    variables: BTreeMap<String, OsString>,
    _scratch: TempDir,
}

impl Fixture {
    /// Creates a fixture with an empty workspace and the default policy.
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
            // Port 0 keeps `melra status` from probing a port that the test does not own.
            ("MELRA_HTTP_PORT", "0".into()),
        ];
        let variables = variables.map(|(name, value)| (name.to_owned(), value)).into();
        Self { root, home, workspace, variables, _scratch: scratch }
    }

    /// Creates a fixture with this policy.
    pub(crate) fn with_policy(policy: Value) -> Self {
        let mut fixture = Self::new();
        fixture.set_policy(policy.to_string());
        fixture
    }

    /// Creates a fixture with the harness tools, in which a change needs approval only if it carries a warning.
    pub(crate) fn auto_approving_with_harness_tools() -> Self {
        let rule = json!({"id": "all", "capability": "*", "effects": ["mutate", "destructive"]});
        let mut fixture = Self::with_policy(json!({"autoApprove": [rule]}));
        fixture.set_env("MELRA_HARNESS_TOOLS", "1");
        fixture
    }

    /// Sets an environment variable for the processes that start after this call.
    pub(crate) fn set_env(&mut self, name: &str, value: impl AsRef<OsStr>) {
        self.variables.insert(name.into(), value.as_ref().into());
    }

    /// Writes the policy file for the processes that start after this call. The bytes need not be a valid policy.
    pub(crate) fn set_policy(&mut self, bytes: impl AsRef<[u8]>) {
        let file = self.root.join("policy.json");
        fs::write(&file, bytes).unwrap();
        self.set_env("MELRA_POLICY", file);
    }

    /// Writes a file in the workspace.
    pub(crate) fn write_file(&self, path: &str, content: impl AsRef<[u8]>) {
        fs::write(self.workspace.join(path), content).unwrap();
    }

    /// Reads a file in the workspace, or returns `None` if it cannot be read as text.
    pub(crate) fn read_file(&self, path: &str) -> Option<String> {
        fs::read_to_string(self.workspace.join(path)).ok()
    }

    /// Prepares any program to run in the workspace with the fixture's environment.
    pub(crate) fn command_for(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&self.variables).current_dir(&self.workspace).stdin(Stdio::null());
        command
    }

    /// Prepares `melra` to run with these arguments.
    pub(crate) fn melra_command(&self, arguments: &[&str]) -> Command {
        let mut command = self.command_for(MELRA_BINARY);
        command.args(arguments);
        command
    }

    /// Runs `melra` with these arguments until it ends.
    pub(crate) fn run_melra(&self, arguments: &[&str]) -> ProcessOutput {
        Process::start(&mut self.melra_command(arguments)).finish()
    }

    /// Starts `melra` with `input` piped to its stdin.
    pub(crate) fn start_with_stdin(&self, arguments: &[&str], input: impl AsRef<[u8]>) -> Process {
        let mut process = Process::start(self.melra_command(arguments).stdin(Stdio::piped()));
        // A command may refuse to start before it reads.
        let _ = process.take_stdin().write_all(input.as_ref());
        process
    }

    /// Pipes a request to `melra run`, and waits for the command to end.
    pub(crate) fn run_request(&self, request: &Value) -> ProcessOutput {
        self.start_with_stdin(&["run"], request.to_string()).finish()
    }

    /// Opens the home's store directly and passes it to `work`.
    pub(crate) fn with_store<T>(&self, work: impl AsyncFnOnce(&LocalStore) -> T) -> T {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(async {
            let store = LocalStore::open(&self.home, None).unwrap();
            let result = work(&store).await;
            store.close().await;
            result
        })
    }

    /// Returns what `melra inspect` prints for a task. Inspecting starts no recovery.
    #[track_caller]
    pub(crate) fn inspect(&self, task: &Value) -> Value {
        self.run_melra(&["inspect", id_of(task)]).expect_json(0)
    }

    /// Returns all that the home holds as one text, so that a test can search it for a secret.
    ///
    /// The store compresses its records, so the text has them as the store returns them, as well as every file's bytes.
    pub(crate) fn read_everything_stored(&self) -> String {
        let mut content = read_all_files_under(&self.home);
        tokio::runtime::Runtime::new().unwrap().block_on(async {
            let store = LocalStore::open_existing(&self.home, None).unwrap().unwrap();
            for (key, entry) in store.scan(Scan::first("", usize::MAX)).await.unwrap() {
                content += &key;
                content += &String::from_utf8_lossy(&entry.value);
            }
            store.close().await;
        });
        content
    }
}

/// Concatenates the content of every file below `folder`.
pub(crate) fn read_all_files_under(folder: &Path) -> String {
    let mut content = String::new();
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            content += &read_all_files_under(&path);
        } else if let Ok(bytes) = fs::read(&path) {
            content += &String::from_utf8_lossy(&bytes);
        }
    }
    content
}

/// Resolves a path against the root of the repository.
pub(crate) fn repository_path(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap().join(path)
}
