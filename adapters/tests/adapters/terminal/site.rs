//! A workspace with MELRA's home inside it, and an adapter for it.

#![expect(clippy::unwrap_used, reason = "test support")]

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use melra_adapters::{AdapterContext, Guard, TerminalAdapter};
use melra_core::{
    adapter::{Adapter, Confinement, DispatchHandle, Fault, Output, Permit, Survey, SurveyPurpose},
    operation::{Operation, OperationFields},
    policy::{Mode, Policy, Rules},
};
use rustix::process::{Pid, test_kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

/// Starts a detached child, records its own pid, the child's and its guard's, and runs until it is killed.
pub(super) const FAMILY: &str = "
    const fs = require('fs');
    const child = require('child_process').spawn('sleep', ['600'], {detached: true, stdio: 'inherit'});
    fs.writeFileSync('pids.new', [process.pid, child.pid, process.ppid].join(' '));
    fs.renameSync('pids.new', 'pids');";

pub(super) struct Site {
    pub(super) adapter: TerminalAdapter,
    pub(super) workspace: PathBuf,
    pub(super) outside: PathBuf,
    _root: TempDir,
}

impl Site {
    pub(super) fn new() -> Self {
        Self::with_policy(json!({}))
    }

    pub(super) fn with_policy(policy: Value) -> Self {
        Self::with(guard(), policy)
    }

    /// For a test whose commands look at their guard, or leave marks outside the workspace.
    pub(super) fn unconfined(guard: Guard) -> Self {
        Self::with(guard, json!({"sandbox": {"use": "off"}}))
    }

    fn with(guard: Guard, policy: Value) -> Self {
        let root = TempDir::new().unwrap();
        let [workspace, outside] = ["workspace", "outside"].map(|name| root.path().canonicalize().unwrap().join(name));
        fs::create_dir_all(workspace.join(".melra")).unwrap();
        fs::create_dir(&outside).unwrap();
        Self { adapter: adapter_under(policy, &workspace, guard), workspace, outside, _root: root }
    }

    pub(super) async fn dispatch(&self, fields: Value) -> Result<Output, Fault> {
        Task::default().dispatch(&self.adapter, fields).await
    }

    pub(super) async fn result(&self, fields: Value) -> Value {
        self.dispatch(fields).await.unwrap().result
    }

    /// How the dispatch ended, and what it put on the receipt.
    pub(super) async fn receipted(&self, fields: Value) -> (Result<Output, Fault>, Confinement) {
        let leash = DispatchHandle::new(CancellationToken::new(), TaskTracker::new().token());
        let recorded = leash.recorded();
        let outcome = self.adapter.dispatch(Permit::unclaimed(operation(fields), Survey::default()), leash).await;
        (outcome, recorded.get().cloned().unwrap_or_default())
    }

    /// Runs a shell script in the workspace, as its owner would.
    pub(super) fn arrange(&self, script: &str) {
        let mut shell = std::process::Command::new("sh");
        shell.args(["-ec", script]).current_dir(&self.workspace).env("GIT_CONFIG_GLOBAL", "/dev/null");
        shell.envs(["GIT_AUTHOR_NAME", "GIT_COMMITTER_NAME", "EMAIL"].map(|name| (name, "a@example.com")));
        let ran = shell.output().unwrap();
        assert!(ran.status.success(), "{script}: {ran:?}");
    }

    /// The text of a refusal, less any prose.
    pub(super) async fn refusal(&self, fields: Value) -> String {
        let outcome = self.dispatch(fields.clone()).await;
        assert!(matches!(outcome, Err(Fault::Refused(_))), "{fields} gave {outcome:?}");
        outcome.unwrap_err().to_string().split(": ").next().unwrap().to_owned()
    }

    /// The obstacle that planning finds, less any prose.
    pub(super) async fn obstacle(&self, fields: Value) -> Option<String> {
        let survey = self.adapter.survey(&operation(fields), SurveyPurpose::Planning).await.unwrap();
        survey.obstacle.map(|fault| fault.to_string().split(": ").next().unwrap().to_owned())
    }

    /// What [`FAMILY`] recorded, once it has.
    pub(super) async fn family(&self) -> [Pid; 3] {
        let file = self.workspace.join("pids");
        eventually("the command starts", async || file.exists()).await;
        let pids = fs::read_to_string(file).unwrap();
        let pids: Vec<_> = pids.split(' ').map(|pid| Pid::from_raw(pid.parse().unwrap()).unwrap()).collect();
        pids.try_into().unwrap()
    }
}

pub(super) fn guard() -> Guard {
    Guard { program: env!("CARGO_BIN_EXE_melra-guard").into(), liveness: None }
}

pub(super) fn adapter(workspace: &Path, guard: Guard) -> TerminalAdapter {
    adapter_under(json!({}), workspace, guard)
}

fn adapter_under(policy: Value, workspace: &Path, guard: Guard) -> TerminalAdapter {
    let policy = with(json!({"commandEnv": ["PATH", "LISTED"]}), policy).to_string();
    let rules = Rules::parse(policy.as_bytes(), workspace).unwrap();
    let policy = Policy { rules, ..Policy::built_in(workspace.into()) };
    // Enforced mode runs only reads while the policy file is in the workspace.
    let policy_file = (policy.rules.mode != Mode::Enforced).then(|| workspace.join("policy.json"));
    let home = workspace.join(".melra");
    TerminalAdapter::new(AdapterContext { policy: Arc::new(policy), home, policy_file, private: Vec::new() }, guard)
}

/// The kernel's end of a leash.
#[derive(Default)]
pub(super) struct Task {
    pub(super) stop: CancellationToken,
    pub(super) leashes: TaskTracker,
}

impl Task {
    pub(super) async fn dispatch(&self, adapter: &TerminalAdapter, fields: Value) -> Result<Output, Fault> {
        let leash = DispatchHandle::new(self.stop.clone(), self.leashes.token());
        adapter.dispatch(Permit::unclaimed(operation(fields), Survey::default()), leash).await
    }

    pub(super) async fn leash_returned(&self) {
        eventually("every leash is dropped", async || self.leashes.is_empty()).await;
    }
}

pub(super) fn operation(fields: Value) -> Operation {
    let fields: OperationFields = serde_json::from_value(with(fields, json!({"kind": "terminal"}))).unwrap();
    fields.try_into().unwrap()
}

pub(super) fn run(command: &str, args: &[&str]) -> Value {
    json!({"action": "run", "command": command, "args": args})
}

pub(super) fn on(job: &Value, action: &str) -> Value {
    json!({"action": action, "jobId": job["jobId"]})
}

pub(super) fn send(job: &Value, input: &str) -> Value {
    with(on(job, "send"), json!({"input": input}))
}

pub(super) fn sh(script: &str) -> Value {
    run("sh", &["-c", script])
}

pub(super) fn node(script: &str) -> Value {
    run("node", &["-e", script])
}

pub(super) fn with(mut fields: Value, more: Value) -> Value {
    fields.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    fields
}

/// Written by another process: a child forked by a parallel test could hold our descriptor, and exec fails on that.
pub(super) fn write_program(path: &Path, text: &str) {
    let mut writer = std::process::Command::new("sh");
    assert!(writer.args(["-c", r#"printf %s "$0" > "$1""#, text]).arg(path).status().unwrap().success());
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

pub(super) fn is_gone(pid: Pid) -> bool {
    test_kill_process(pid).is_err()
}

/// The limit only keeps a broken build from hanging.
pub(super) async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let polling = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    assert!(tokio::time::timeout(Duration::from_secs(60), polling).await.is_ok(), "never happened: {what}");
}
