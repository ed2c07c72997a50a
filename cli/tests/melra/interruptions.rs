//! Tests of calls, connections and processes that end while work is under way.

use std::{
    io::Read,
    net::{TcpListener, TcpStream},
    time::Duration,
};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{process::Process, requests::*, *};

#[test]
fn a_slow_call_is_answered_after_stdin_has_ended() {
    let fixture = Fixture::with_policy(json!({"allowedCommands": ["sleep"]}));
    let mut agent = fixture.serve();

    // The command takes longer than the five seconds that the MCP library would wait.
    let call = agent.start_execute(&agent.plan(&terminal_run("sleep", &["6"])));
    agent.close_stdin();
    assert_eq!(agent.await_reply(call).unwrap()["task"]["status"], "verified_success");
    agent.close();
}

#[test]
fn a_change_whose_call_was_cancelled_still_gets_its_receipt() {
    let fixture = Fixture::new();
    let provider = MockProvider::start_stalling();
    let mut agent = fixture.serve();

    let task = agent.plan(&http_post(&provider.url("/order")));
    let call = agent.start_execute(&task);
    provider.await_effect_count(1);

    agent.notify("notifications/cancelled", json!({"requestId": call}));
    assert_eq!(agent.status(&task)["status"], "running");
    agent.close_stdin();
    provider.release();
    agent.close();
    assert_eq!(fixture.inspect(&task)["certificate"]["result"], "VERIFIED_SUCCESS");
    assert_eq!(provider.effect_count(), 1);
}

#[test]
fn a_signal_ends_the_server_cleanly_and_what_it_interrupts_requires_recovery() {
    for signal in [Signal::INT, Signal::TERM, Signal::HUP] {
        let fixture = Fixture::new();
        let provider = MockProvider::start_stalling();
        let mut idle = fixture.serve();
        let mut busy = fixture.serve();
        let task = busy.plan(&http_post(&provider.url("/order")));
        busy.start_execute(&task);
        provider.await_effect_count(1);

        for agent in [&mut idle, &mut busy] {
            agent.process.signal(signal);
            assert_eq!(agent.process.finish().code, Some(0));
        }

        let stored = fixture.inspect(&task);
        assert_eq!(stored["task"]["status"], "recovery_required");
        assert_starts_with(as_str(&stored["receipts"][0]["error"]), "effect_outcome_unknown:");
        assert_eq!(provider.effect_count(), 1);
    }
}

#[test]
fn ctrl_c_on_execute_still_prints_the_outcome() {
    let fixture = Fixture::new();
    let provider = MockProvider::start_stalling();

    let task = fixture.run_request(&http_post(&provider.url("/order"))).expect_json(3)["task"].take();
    let arguments = ["execute", as_str(&task["id"]), "--phrase", as_str(&task["approval"]["phrase"])];
    let mut execute = Process::start(&mut fixture.melra_command(&arguments));
    provider.await_effect_count(1);

    execute.signal(Signal::INT);
    let report = execute.finish().expect_json(2);
    assert_eq!(report["task"]["status"], "recovery_required");
    assert_contains(as_str(&report["next"]), "melra resolve");
}

#[test]
fn cancel_reaches_a_task_in_another_process() {
    let fixture = Fixture::new();
    let provider = MockProvider::start_stalling();
    let holder = fixture.serve();
    let guest = fixture.serve();

    for (round, (executor, canceller)) in [(&holder, &guest), (&guest, &holder)].into_iter().enumerate() {
        let [unstarted, running] =
            ["a", "b"].map(|name| executor.plan(&http_post(&provider.url(&format!("/{name}{round}")))));
        assert_eq!(canceller.call("melra_task_cancel", json!({"taskId": unstarted["id"]}))["status"], "cancelled");
        assert_eq!(
            executor.expect_refusal("melra_execute", execute_arguments(&unstarted)),
            "task_not_executable:cancelled"
        );

        let call = executor.start_execute(&running);
        provider.await_effect_count(round + 1);
        canceller.call("melra_task_cancel", json!({"taskId": running["id"]}));
        assert_eq!(executor.await_reply(call).unwrap()["task"]["error"], "effect_outcome_unknown:task_cancelled");
    }
    assert_eq!(provider.effect_count(), 2);
}

/// A Node program that starts a detached child. Each of the two keeps a connection to the test open for as long as it
/// lives.
const PROCESS_TREE_SCRIPT: &str = "
    const [port, child] = process.argv.slice(2);
    process.on('SIGTERM', () => {});
    require('net').connect(port, '127.0.0.1').resume();
    const apart = { detached: true, stdio: 'ignore' };
    if (!child) require('child_process').spawn(process.execPath, [__filename, port, 'child'], apart);
";

/// Starts [`PROCESS_TREE_SCRIPT`] with a terminal action, and returns the task and the connections of both processes.
fn start_process_tree(fixture: &Fixture, agent: &McpClient, action: &str) -> (Value, [TcpStream; 2]) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();

    fixture.write_file("family.cjs", PROCESS_TREE_SCRIPT);
    let run = terminal_run("node", &["family.cjs", &listener.local_addr().unwrap().port().to_string()]);
    let started = json!([{"type": "result_equals", "path": "success", "value": true}]);
    let task = agent.plan(&merge(run, json!({"operation": {"action": action}, "requiredEvidence": started})));
    agent.start_execute(&task);

    let accept = || {
        let (connection, _) = wait_for("the program connects", || listener.accept().ok());
        connection
    };
    (task, [accept(), accept()])
}

/// Asserts that both connections close, which shows that their processes have ended.
fn assert_processes_ended(connections: [TcpStream; 2]) {
    for mut connection in connections {
        connection.set_nonblocking(false).unwrap();
        connection.set_read_timeout(Some(Duration::from_secs(20))).unwrap();
        assert_eq!(connection.read(&mut [0]).expect("a process has outlived MELRA"), 0);
    }
}

#[test]
fn commands_and_jobs_die_with_a_killed_server() {
    let fixture = Fixture::new();
    let agent = fixture.serve();

    let (_, job) = start_process_tree(&fixture, &agent, "start");
    let (task, run) = start_process_tree(&fixture, &agent, "run");

    agent.kill();
    assert_processes_ended(job);
    assert_processes_ended(run);
    let interrupted = fixture.serve().await_status(&task, "recovery_required");
    assert_eq!(interrupted["error"], "interrupted_mutation_requires_reconciliation");
}

#[test]
fn a_job_ends_when_its_agent_leaves() {
    let fixture = Fixture::new();
    let agent = fixture.serve();

    let (task, job) = start_process_tree(&fixture, &agent, "start");
    agent.await_status(&task, "verified_success");
    agent.close();
    assert_processes_ended(job);
}
