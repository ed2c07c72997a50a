//! Tests that nothing a command started remains, however it ends. Only Linux can find detached processes.

#![cfg(target_os = "linux")]

use std::{
    fs::{self, File},
    os::unix::process::CommandExt,
    path::Path,
    process::{Command, Stdio},
    sync::Arc,
};

use melra_adapters::GuardConfig;
use melra_core::adapter::{Adapter, Fault, Verdict};
use rustix::process::{Pid, Signal, getsid, kill_process, kill_process_group};
use serde_json::{Value, json};

use super::fixture::*;

/// Returns a command that lives on after SIGTERM, so that it is gone only if someone waited to kill it.
///
/// The command starts a detached child, and creates the file `asked` when it gets SIGTERM.
fn tree_that_ignores_sigterm() -> Value {
    let ignore_sigterm = "process.on('SIGTERM', () => fs.writeFileSync('asked', '')); setInterval(() => {}, 1e3)";
    node(&format!("console.log('begun'); {ignore_sigterm}; {PROCESS_TREE_SCRIPT}"))
}

/// Whether `outcome` is an unknown one whose error begins with `code`.
fn is_unknown(outcome: &Result<impl Sized, Fault>, code: &str) -> bool {
    matches!(outcome, Err(Fault::Unknown(text)) if text.starts_with(code))
}

#[tokio::test]
async fn a_finished_run_leaves_nothing_behind() {
    let fixture = Fixture::new();
    assert_eq!(fixture.result(node(&format!("{PROCESS_TREE_SCRIPT} process.exit(0)"))).await["success"], true);
    assert_eq!(fixture.wait_for_pids().await.map(is_gone), [true; 3]);
}

#[tokio::test]
async fn a_command_on_a_terminal_leaves_nothing_behind_however_it_ends() {
    let finished = Fixture::new();
    let cancelled = Fixture::new();
    let orphaned = Fixture::new();
    let task = TestTask::default();
    let on_a_terminal = |command| with_fields(command, json!({"pty": true}));
    finished.result(on_a_terminal(node(&format!("{PROCESS_TREE_SCRIPT} process.exit(0)")))).await;
    assert_eq!(finished.wait_for_pids().await.map(is_gone), [true; 3]);

    let (_, pids) =
        tokio::join!(task.dispatch(&cancelled.adapter, on_a_terminal(tree_that_ignores_sigterm())), async {
            let pids = cancelled.wait_for_pids().await;
            task.stop.cancel();
            pids
        });
    assert_eq!(pids.map(is_gone), [true; 3]);

    orphaned.result(with_fields(on_a_terminal(tree_that_ignores_sigterm()), json!({"action": "start"}))).await;
    let pids = orphaned.wait_for_pids().await;
    drop(orphaned.adapter);
    eventually("the job is gone", async || pids.into_iter().all(is_gone)).await;
}

#[tokio::test]
async fn a_timeout_returns_what_was_printed_and_is_unknown_even_if_the_command_then_exits_well() {
    let script =
        with_fields(sh("trap 'exit 0' TERM; echo out; echo err >&2; sleep 600 & wait"), json!({"timeoutMs": 2000}));
    let output = Fixture::new().dispatch(script).await.unwrap();
    assert_eq!(output.verdict, Verdict::Unknown("terminal_timeout:2000ms".into()));
    let fields = ["stdout", "stderr", "timedOut", "exitCode", "success"].map(|name| &output.result[name]);
    assert_eq!(json!(fields), json!(["out\n", "err\n", true, null, false]));
}

#[tokio::test]
async fn a_cancel_asks_then_kills_and_returns_when_the_tree_is_gone() {
    let fixture = Fixture::new();
    let task = TestTask::default();
    let (outcome, pids) = tokio::join!(task.dispatch(&fixture.adapter, tree_that_ignores_sigterm()), async {
        let pids = fixture.wait_for_pids().await;
        task.stop.cancel();
        pids
    });
    let output = outcome.unwrap();
    assert_eq!((output.verdict, pids.map(is_gone)), (Verdict::Unknown("task_cancelled".into()), [true; 3]));
    assert_eq!(json!([output.result["stdout"], output.result["timedOut"]]), json!(["begun\n", false]));
    assert!(fixture.workspace.join("asked").exists());
}

#[tokio::test]
async fn a_dropped_dispatch_lists_the_locks_handle_until_the_tree_is_gone() {
    let fixture = Fixture::new();
    let task = TestTask::default();
    let pids = tokio::select! {
        outcome = task.dispatch(&fixture.adapter, tree_that_ignores_sigterm()) => panic!("{outcome:?}"),
        pids = fixture.wait_for_pids() => pids,
    };
    task.wait_until_handles_are_dropped().await;
    assert_eq!(pids.map(is_gone), [true; 3]);
}

#[tokio::test]
async fn closing_or_dropping_the_adapter_ends_its_jobs() {
    let job = with_fields(tree_that_ignores_sigterm(), json!({"action": "start"}));
    let closed = Fixture::new();
    let dropped = Fixture::new();
    closed.result(job.clone()).await;
    let pids = closed.wait_for_pids().await;
    closed.adapter.close().await;
    assert_eq!(pids.map(is_gone), [true; 3]);

    dropped.result(job).await;
    let pids = dropped.wait_for_pids().await;
    drop(dropped.adapter);
    eventually("the job is gone", async || pids.into_iter().all(is_gone)).await;
}

#[tokio::test]
async fn a_guard_that_is_told_to_exit_cleans_up_first() {
    for signal in [Signal::TERM, Signal::INT, Signal::HUP] {
        let fixture = Fixture::new();
        let (outcome, pids) = tokio::join!(fixture.dispatch(node(PROCESS_TREE_SCRIPT)), async {
            let pids @ [command, _, guard] = fixture.wait_for_pids().await;
            assert_eq!(getsid(Some(command)), Ok(guard), "a session of its own has no terminal");
            kill_process(guard, signal).unwrap();
            pids
        });
        assert!(is_unknown(&outcome, "terminal_interrupted"), "{outcome:?}");
        assert_eq!(pids.map(is_gone), [true; 3]);
    }
}

#[tokio::test]
async fn a_killed_guard_is_an_unknown_outcome_and_no_hang() {
    let fixture = Fixture::new();
    let (outcome, [command, detached, _]) = tokio::join!(fixture.dispatch(node(PROCESS_TREE_SCRIPT)), async {
        let pids @ [_, _, guard] = fixture.wait_for_pids().await;
        kill_process(guard, Signal::KILL).unwrap();
        pids
    });
    // The detached child escaped, and still holds the output pipes.
    kill_process(detached, Signal::KILL).unwrap();
    assert!(is_unknown(&outcome, "terminal_guard_lost"), "{outcome:?}");
    let is_running = fs::read_to_string(format!("/proc/{command}/stat")).is_ok_and(|stat| !stat.contains(") Z "));
    assert!(!is_running);
}

#[tokio::test]
async fn the_command_inherits_no_descriptor_of_the_guard() {
    let liveness = tempfile::NamedTempFile::new().unwrap();
    let fixture =
        Fixture::unconfined(GuardConfig { liveness: Some(Arc::new(liveness.reopen().unwrap())), ..guard_config() });
    let result = fixture.result(sh("ls -l /proc/$PPID/fd >&2; ls -l /proc/$$/fd")).await;
    let lists_the_lock = |stream: &str| result[stream].as_str().unwrap().contains(liveness.path().to_str().unwrap());
    assert_eq!((lists_the_lock("stderr"), lists_the_lock("stdout")), (true, false), "{result}");
}

/// The test binary runs this test again as the MELRA that gets killed.
#[tokio::test]
async fn a_killed_melra_counts_as_alive_until_its_commands_are_gone() {
    const HOSTED_WORKSPACE: &str = "HOSTED_WORKSPACE";
    let open_lock_file = |workspace: &Path| File::create(workspace.join("alive")).unwrap();
    if let Some(workspace) = std::env::var_os(HOSTED_WORKSPACE) {
        let lock = open_lock_file(workspace.as_ref());
        lock.lock().unwrap();
        let adapter = new_adapter(workspace.as_ref(), GuardConfig { liveness: Some(Arc::new(lock)), ..guard_config() });
        panic!("{:?}", TestTask::default().dispatch(&adapter, tree_that_ignores_sigterm()).await);
    }
    for signal in [Signal::KILL, Signal::TERM] {
        let fixture = Fixture::new();
        let mut melra = Command::new(std::env::current_exe().unwrap())
            .arg("a_killed_melra_counts_as_alive")
            .env(HOSTED_WORKSPACE, &fixture.workspace)
            .stdout(Stdio::null())
            .process_group(0)
            .spawn()
            .unwrap();
        let [command, detached, _] = fixture.wait_for_pids().await;
        kill_process_group(Pid::from_child(&melra), signal).unwrap();
        melra.wait().unwrap();
        let lock = open_lock_file(&fixture.workspace);
        eventually("the lock is released", async || lock.try_lock().is_ok()).await;
        assert_eq!([command, detached].map(is_gone), [true; 2]);
    }
}
