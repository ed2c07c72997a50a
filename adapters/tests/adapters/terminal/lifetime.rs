//! However a command ends, nothing that it started remains. Only Linux can find detached processes.

#![cfg(target_os = "linux")]

use std::{
    fs::{self, File},
    os::unix::process::CommandExt,
    path::Path,
    process::{Command, Stdio},
    sync::Arc,
};

use melra_adapters::Guard;
use melra_core::adapter::{Adapter, Fault, Verdict};
use rustix::process::{Pid, Signal, getsid, kill_process, kill_process_group};
use serde_json::{Value, json};

use super::site::*;

/// A family whose head lives on after SIGTERM, so that it is gone only if someone waited to kill it.
fn stubborn_family() -> Value {
    let stays = "process.on('SIGTERM', () => fs.writeFileSync('asked', '')); setInterval(() => {}, 1e3)";
    node(&format!("console.log('begun'); {stays}; {FAMILY}"))
}

fn is_unknown(outcome: &Result<impl Sized, Fault>, code: &str) -> bool {
    matches!(outcome, Err(Fault::Unknown(text)) if text.starts_with(code))
}

#[tokio::test]
async fn a_finished_run_leaves_nothing_behind() {
    let site = Site::new();
    assert_eq!(site.result(node(&format!("{FAMILY} process.exit(0)"))).await["success"], true);
    assert_eq!(site.family().await.map(is_gone), [true; 3]);
}

#[tokio::test]
async fn a_command_on_a_terminal_leaves_nothing_behind_however_it_ends() {
    let finished = Site::new();
    let cancelled = Site::new();
    let orphaned = Site::new();
    let task = Task::default();
    let on_a_terminal = |command| with(command, json!({"pty": true}));
    finished.result(on_a_terminal(node(&format!("{FAMILY} process.exit(0)")))).await;
    assert_eq!(finished.family().await.map(is_gone), [true; 3]);

    let (_, family) = tokio::join!(task.dispatch(&cancelled.adapter, on_a_terminal(stubborn_family())), async {
        let family = cancelled.family().await;
        task.stop.cancel();
        family
    });
    assert_eq!(family.map(is_gone), [true; 3]);

    orphaned.result(with(on_a_terminal(stubborn_family()), json!({"action": "start"}))).await;
    let family = orphaned.family().await;
    drop(orphaned.adapter);
    eventually("the job is gone", async || family.into_iter().all(is_gone)).await;
}

#[tokio::test]
async fn a_timeout_returns_what_was_printed_and_is_unknown_even_if_the_command_then_exits_well() {
    let script = with(sh("trap 'exit 0' TERM; echo out; echo err >&2; sleep 600 & wait"), json!({"timeoutMs": 2000}));
    let output = Site::new().dispatch(script).await.unwrap();
    assert_eq!(output.verdict, Verdict::Unknown("terminal_timeout:2000ms".into()));
    let fields = ["stdout", "stderr", "timedOut", "exitCode", "success"].map(|name| &output.result[name]);
    assert_eq!(json!(fields), json!(["out\n", "err\n", true, null, false]));
}

#[tokio::test]
async fn a_cancel_asks_then_kills_and_returns_when_the_tree_is_gone() {
    let site = Site::new();
    let task = Task::default();
    let (outcome, family) = tokio::join!(task.dispatch(&site.adapter, stubborn_family()), async {
        let family = site.family().await;
        task.stop.cancel();
        family
    });
    let output = outcome.unwrap();
    assert_eq!((output.verdict, family.map(is_gone)), (Verdict::Unknown("task_cancelled".into()), [true; 3]));
    assert_eq!(json!([output.result["stdout"], output.result["timedOut"]]), json!(["begun\n", false]));
    assert!(site.workspace.join("asked").exists());
}

#[tokio::test]
async fn a_dropped_dispatch_holds_its_leash_until_the_tree_is_gone() {
    let site = Site::new();
    let task = Task::default();
    let family = tokio::select! {
        outcome = task.dispatch(&site.adapter, stubborn_family()) => panic!("{outcome:?}"),
        family = site.family() => family,
    };
    task.leash_returned().await;
    assert_eq!(family.map(is_gone), [true; 3]);
}

#[tokio::test]
async fn closing_or_dropping_the_adapter_ends_its_jobs() {
    let job = with(stubborn_family(), json!({"action": "start"}));
    let closed = Site::new();
    let dropped = Site::new();
    closed.result(job.clone()).await;
    let family = closed.family().await;
    closed.adapter.close().await;
    assert_eq!(family.map(is_gone), [true; 3]);

    dropped.result(job).await;
    let family = dropped.family().await;
    drop(dropped.adapter);
    eventually("the job is gone", async || family.into_iter().all(is_gone)).await;
}

#[tokio::test]
async fn a_guard_that_is_told_to_exit_cleans_up_first() {
    for signal in [Signal::TERM, Signal::INT, Signal::HUP] {
        let site = Site::new();
        let (outcome, family) = tokio::join!(site.dispatch(node(FAMILY)), async {
            let family @ [command, _, guard] = site.family().await;
            assert_eq!(getsid(Some(command)), Ok(guard), "a session of its own has no terminal");
            kill_process(guard, signal).unwrap();
            family
        });
        assert!(is_unknown(&outcome, "terminal_interrupted"), "{outcome:?}");
        assert_eq!(family.map(is_gone), [true; 3]);
    }
}

#[tokio::test]
async fn a_killed_guard_is_an_unknown_outcome_and_no_hang() {
    let site = Site::new();
    let (outcome, [command, detached, _]) = tokio::join!(site.dispatch(node(FAMILY)), async {
        let family @ [_, _, guard] = site.family().await;
        kill_process(guard, Signal::KILL).unwrap();
        family
    });
    // It escaped, and still holds the output pipes.
    kill_process(detached, Signal::KILL).unwrap();
    assert!(is_unknown(&outcome, "terminal_guard_lost"), "{outcome:?}");
    let is_running = fs::read_to_string(format!("/proc/{command}/stat")).is_ok_and(|stat| !stat.contains(") Z "));
    assert!(!is_running);
}

#[tokio::test]
async fn the_command_inherits_no_descriptor_of_the_guard() {
    let liveness = tempfile::NamedTempFile::new().unwrap();
    let site = Site::unconfined(Guard { liveness: Some(Arc::new(liveness.reopen().unwrap())), ..guard() });
    let result = site.result(sh("ls -l /proc/$PPID/fd >&2; ls -l /proc/$$/fd")).await;
    let holds_it = |stream: &str| result[stream].as_str().unwrap().contains(liveness.path().to_str().unwrap());
    assert_eq!((holds_it("stderr"), holds_it("stdout")), (true, false), "{result}");
}

/// The test binary runs this test again as the MELRA that gets killed.
#[tokio::test]
async fn a_killed_melra_counts_as_alive_until_its_commands_are_gone() {
    const HOSTED_WORKSPACE: &str = "HOSTED_WORKSPACE";
    let lock_in = |workspace: &Path| File::create(workspace.join("alive")).unwrap();
    if let Some(workspace) = std::env::var_os(HOSTED_WORKSPACE) {
        let lock = lock_in(workspace.as_ref());
        lock.lock().unwrap();
        let adapter = adapter(workspace.as_ref(), Guard { liveness: Some(Arc::new(lock)), ..guard() });
        panic!("{:?}", Task::default().dispatch(&adapter, stubborn_family()).await);
    }
    for signal in [Signal::KILL, Signal::TERM] {
        let site = Site::new();
        let mut melra = Command::new(std::env::current_exe().unwrap())
            .arg("a_killed_melra_counts_as_alive")
            .env(HOSTED_WORKSPACE, &site.workspace)
            .stdout(Stdio::null())
            .process_group(0)
            .spawn()
            .unwrap();
        let [command, detached, _] = site.family().await;
        kill_process_group(Pid::from_child(&melra), signal).unwrap();
        melra.wait().unwrap();
        let lock = lock_in(&site.workspace);
        eventually("the lock is released", async || lock.try_lock().is_ok()).await;
        assert_eq!([command, detached].map(is_gone), [true; 2]);
    }
}
