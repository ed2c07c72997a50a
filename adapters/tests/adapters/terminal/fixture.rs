//! What the terminal tests share: a temporary workspace with an adapter for it, and builders for operations.

#![expect(clippy::unwrap_used, reason = "test support")]

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use melra_adapters::{AdapterContext, GuardConfig, TerminalAdapter};
use melra_core::{
    adapter::{Adapter, Confinement, DispatchHandle, Fault, Output, Permit, Survey, SurveyPurpose},
    operation::{Operation, OperationFields},
    policy::{Mode, Policy, Rules},
};
use rustix::process::{Pid, test_kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

/// A Node script that starts a detached child, and then runs until it is killed.
///
/// It writes its own pid, the child's and its guard's to a file, which [`Fixture::wait_for_pids`] reads.
pub(super) const PROCESS_TREE_SCRIPT: &str = "
    const fs = require('fs');
    const child = require('child_process').spawn('sleep', ['600'], {detached: true, stdio: 'inherit'});
    fs.writeFileSync('pids.new', [process.pid, child.pid, process.ppid].join(' '));
    fs.renameSync('pids.new', 'pids');";

/// A temporary workspace that has MELRA's home inside it, and a terminal adapter for that workspace.
pub(super) struct Fixture {
    pub(super) adapter: TerminalAdapter,
    pub(super) workspace: PathBuf,
    /// An empty folder beside the workspace.
    pub(super) outside: PathBuf,
    /// The folder that holds both, which is removed on drop.
    _root: TempDir,
}

impl Fixture {
    pub(super) fn new() -> Self {
        Self::with_policy(json!({}))
    }

    pub(super) fn with_policy(policy: Value) -> Self {
        Self::with_guard_and_policy(guard_config(), policy)
    }

    /// Turns the sandbox off, for a test whose commands look at their guard or leave marks outside the workspace.
    pub(super) fn unconfined(guard: GuardConfig) -> Self {
        Self::with_guard_and_policy(guard, json!({"sandbox": {"use": "off"}}))
    }

    fn with_guard_and_policy(guard: GuardConfig, policy: Value) -> Self {
        let root = TempDir::new().unwrap();
        let resolved_root = root.path().canonicalize().unwrap();
        let workspace = resolved_root.join("workspace");
        let outside = resolved_root.join("outside");
        fs::create_dir_all(workspace.join(".melra")).unwrap();
        fs::create_dir(&outside).unwrap();
        Self { adapter: adapter_with_policy(policy, &workspace, guard), workspace, outside, _root: root }
    }

    /// Dispatches the operation with these `fields`, as a task that is never stopped.
    pub(super) async fn dispatch(&self, fields: Value) -> Result<Output, Fault> {
        TestTask::default().dispatch(&self.adapter, fields).await
    }

    /// Dispatches an operation that must give a result, and returns that result.
    pub(super) async fn result(&self, fields: Value) -> Value {
        self.dispatch(fields).await.unwrap().result
    }

    /// Dispatches an operation, and returns its outcome with what it put on the receipt.
    pub(super) async fn dispatch_with_receipt(&self, fields: Value) -> (Result<Output, Fault>, Confinement) {
        let handle = TestTask::default().handle();
        let recorded = handle.recorded();
        let outcome = self.adapter.dispatch(permit(fields), handle).await;
        (outcome, recorded.get().cloned().unwrap_or_default())
    }

    /// Runs a shell script in the workspace as its owner would, without MELRA.
    pub(super) fn set_up(&self, script: &str) {
        let mut shell = std::process::Command::new("sh");
        shell.args(["-ec", script]).current_dir(&self.workspace).env("GIT_CONFIG_GLOBAL", "/dev/null");
        shell.envs(["GIT_AUTHOR_NAME", "GIT_COMMITTER_NAME", "EMAIL"].map(|name| (name, "a@example.com")));
        let output = shell.output().unwrap();
        assert!(output.status.success(), "{script}: {output:?}");
    }

    /// Dispatches an operation that must be refused, and returns the error's code.
    pub(super) async fn refusal_code(&self, fields: Value) -> String {
        let outcome = self.dispatch(fields.clone()).await;
        assert!(matches!(outcome, Err(Fault::Refused(_))), "{fields} gave {outcome:?}");
        error_code(&outcome.unwrap_err())
    }

    /// Surveys an operation as planning does, and returns the code of the obstacle, if there is one.
    pub(super) async fn obstacle_code(&self, fields: Value) -> Option<String> {
        let survey = self.adapter.survey(&operation(fields), SurveyPurpose::Planning).await.unwrap();
        survey.obstacle.as_ref().map(error_code)
    }

    /// Waits until [`PROCESS_TREE_SCRIPT`] has run, and returns the pids of the command, its child and its guard.
    pub(super) async fn wait_for_pids(&self) -> [Pid; 3] {
        let file = self.workspace.join("pids");
        eventually("the command starts", async || file.exists()).await;
        let pids = fs::read_to_string(file).unwrap();
        let pids: Vec<_> = pids.split(' ').map(|pid| Pid::from_raw(pid.parse().unwrap()).unwrap()).collect();
        pids.try_into().unwrap()
    }
}

/// Returns the text of `fault` without the prose that follows its code and detail.
fn error_code(fault: &Fault) -> String {
    fault.to_string().split(": ").next().unwrap().to_owned()
}

/// Returns a configuration that starts the real guard, with no liveness lock.
pub(super) fn guard_config() -> GuardConfig {
    GuardConfig { program: env!("CARGO_BIN_EXE_melra-guard").into(), liveness: None }
}

/// Creates an adapter for a workspace that exists already.
pub(super) fn new_adapter(workspace: &Path, guard: GuardConfig) -> TerminalAdapter {
    adapter_with_policy(json!({}), workspace, guard)
}

fn adapter_with_policy(policy: Value, workspace: &Path, guard: GuardConfig) -> TerminalAdapter {
    let policy = with_fields(json!({"commandEnv": ["PATH", "LISTED"]}), policy).to_string();
    let rules = Rules::parse(policy.as_bytes(), workspace).unwrap();
    let policy = Policy { rules, ..Policy::built_in(workspace.into()) };
    // Enforced mode runs only reads while the policy file is in the workspace.
    let policy_file = if policy.rules.mode == Mode::Enforced { None } else { Some(workspace.join("policy.json")) };
    let home = workspace.join(".melra");
    TerminalAdapter::new(AdapterContext { policy: Arc::new(policy), home, policy_file, private: Vec::new() }, guard)
}

/// The kernel's side of a task: it can stop a dispatch, and see when every `DispatchHandle` has been dropped.
#[derive(Default)]
pub(super) struct TestTask {
    pub(super) stop: CancellationToken,
    handles: TaskTracker,
}

impl TestTask {
    pub(super) fn handle(&self) -> DispatchHandle {
        DispatchHandle::new(self.stop.clone(), self.handles.token())
    }

    pub(super) async fn dispatch(&self, adapter: &TerminalAdapter, fields: Value) -> Result<Output, Fault> {
        adapter.dispatch(permit(fields), self.handle()).await
    }

    pub(super) async fn wait_until_handles_are_dropped(&self) {
        eventually("every handle is dropped", async || self.handles.is_empty()).await;
    }
}

/// Parses `fields` as a terminal operation.
fn operation(fields: Value) -> Operation {
    let fields: OperationFields = serde_json::from_value(with_fields(fields, json!({"kind": "terminal"}))).unwrap();
    fields.try_into().unwrap()
}

/// Returns a permit for the operation with these `fields`, which has not been surveyed.
pub(super) fn permit(fields: Value) -> Permit {
    Permit::unclaimed(operation(fields), Survey::default())
}

/// Returns the fields of a `run` of `command`.
pub(super) fn run(command: &str, args: &[&str]) -> Value {
    json!({"action": "run", "command": command, "args": args})
}

/// Returns the fields of a `run` of a shell script.
pub(super) fn sh(script: &str) -> Value {
    run("sh", &["-c", script])
}

/// Returns the fields of a `run` of a Node script.
pub(super) fn node(script: &str) -> Value {
    run("node", &["-e", script])
}

/// Returns the fields of `action` on `job`, which is the result of a `start`.
pub(super) fn job_action(job: &Value, action: &str) -> Value {
    json!({"action": action, "jobId": job["jobId"]})
}

/// Returns the fields of a `send` of `input` to `job`.
pub(super) fn send(job: &Value, input: &str) -> Value {
    with_fields(job_action(job, "send"), json!({"input": input}))
}

/// Returns the JSON object `base` with the fields of `overrides` added or replaced.
pub(super) fn with_fields(mut base: Value, overrides: Value) -> Value {
    base.as_object_mut().unwrap().extend(overrides.as_object().unwrap().clone());
    base
}

/// Creates an executable file.
///
/// Another process writes it: a child forked by a parallel test could hold our descriptor, and exec fails on that.
pub(super) fn write_program(path: &Path, text: &str) {
    let mut writer = std::process::Command::new("sh");
    assert!(writer.args(["-c", r#"printf %s "$0" > "$1""#, text]).arg(path).status().unwrap().success());
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

/// Whether the process has exited and been reaped.
pub(super) fn is_gone(pid: Pid) -> bool {
    test_kill_process(pid).is_err()
}

/// Waits until `condition` holds. The time limit only keeps a broken build from hanging.
pub(super) async fn eventually(description: &str, mut condition: impl AsyncFnMut() -> bool) {
    let polling = async {
        while !condition().await {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    assert!(tokio::time::timeout(Duration::from_secs(60), polling).await.is_ok(), "never happened: {description}");
}
