//! Calls, connections and processes that end while work is under way.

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
    let site = Site::with_policy(json!({"allowedCommands": ["sleep"]}));
    let mut agent = site.serve();
    // Longer than the five seconds that the MCP library would wait.
    let call = agent.begin_execute(&agent.plan(&command("sleep", &["6"])));
    agent.end_stdin();
    assert_eq!(agent.reply(call).unwrap()["task"]["status"], "verified_success");
    agent.close();
}

#[test]
fn a_change_whose_call_was_cancelled_still_gets_its_receipt() {
    let site = Site::new();
    let provider = Provider::stalling();
    let mut agent = site.serve();
    let task = agent.plan(&post(&provider.url("/order")));
    let call = agent.begin_execute(&task);
    provider.await_count(1);
    agent.notify("notifications/cancelled", json!({"requestId": call}));
    assert_eq!(agent.status(&task)["status"], "running");
    agent.end_stdin();
    provider.release();
    agent.close();
    assert_eq!(site.inspect(&task)["certificate"]["result"], "VERIFIED_SUCCESS");
    assert_eq!(provider.count(), 1);
}

#[test]
fn a_signal_ends_the_server_cleanly_and_parks_what_it_interrupts() {
    for signal in [Signal::INT, Signal::TERM, Signal::HUP] {
        let site = Site::new();
        let provider = Provider::stalling();
        let mut idle = site.serve();
        let mut busy = site.serve();
        let task = busy.plan(&post(&provider.url("/order")));
        busy.begin_execute(&task);
        provider.await_count(1);
        for agent in [&mut idle, &mut busy] {
            agent.process.signal(signal);
            assert_eq!(agent.process.finish().code, Some(0));
        }
        let kept = site.inspect(&task);
        assert_eq!(kept["task"]["status"], "recovery_required");
        assert_starts(text(&kept["receipts"][0]["error"]), "effect_outcome_unknown:");
        assert_eq!(provider.count(), 1);
    }
}

#[test]
fn ctrl_c_on_execute_still_prints_the_outcome() {
    let site = Site::new();
    let provider = Provider::stalling();
    let task = site.run(&post(&provider.url("/order"))).json(3)["task"].take();
    let arguments = ["execute", text(&task["id"]), "--phrase", text(&task["approval"]["phrase"])];
    let mut execute = Process::start(&mut site.command(&arguments));
    provider.await_count(1);
    execute.signal(Signal::INT);
    let report = execute.finish().json(2);
    assert_eq!(report["task"]["status"], "recovery_required");
    assert_has(text(&report["next"]), "melra resolve");
}

#[test]
fn cancel_reaches_a_task_in_another_process() {
    let site = Site::new();
    let provider = Provider::stalling();
    let holder = site.serve();
    let guest = site.serve();
    for (round, (runs, cancels)) in [(&holder, &guest), (&guest, &holder)].into_iter().enumerate() {
        let [unstarted, running] = ["a", "b"].map(|name| runs.plan(&post(&provider.url(&format!("/{name}{round}")))));
        assert_eq!(cancels.call("melra_task_cancel", json!({"taskId": unstarted["id"]}))["status"], "cancelled");
        assert_eq!(runs.refusal("melra_execute", approved(&unstarted)), "task_not_executable:cancelled");

        let call = runs.begin_execute(&running);
        provider.await_count(round + 1);
        cancels.call("melra_task_cancel", json!({"taskId": running["id"]}));
        assert_eq!(runs.reply(call).unwrap()["task"]["error"], "effect_outcome_unknown:task_cancelled");
    }
    assert_eq!(provider.count(), 2);
}

/// A program and its detached child. Each holds a connection to the test for as long as it lives.
const FAMILY: &str = "
    const [port, child] = process.argv.slice(2);
    process.on('SIGTERM', () => {});
    require('net').connect(port, '127.0.0.1').resume();
    const apart = { detached: true, stdio: 'ignore' };
    if (!child) require('child_process').spawn(process.execPath, [__filename, port, 'child'], apart);
";

fn start_family(site: &Site, agent: &Client, action: &str) -> (Value, [TcpStream; 2]) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    site.write("family.cjs", FAMILY);
    let run = command("node", &["family.cjs", &listener.local_addr().unwrap().port().to_string()]);
    let started = json!([{"type": "result_equals", "path": "success", "value": true}]);
    let task = agent.plan(&with(run, json!({"operation": {"action": action}, "requiredEvidence": started})));
    agent.begin_execute(&task);
    (task, [(); 2].map(|()| wait_for("the program connects", || listener.accept().ok()).0))
}

fn assert_gone(family: [TcpStream; 2]) {
    for mut member in family {
        member.set_nonblocking(false).unwrap();
        member.set_read_timeout(Some(Duration::from_secs(20))).unwrap();
        assert_eq!(member.read(&mut [0]).expect("a process has outlived MELRA"), 0);
    }
}

#[test]
fn commands_and_jobs_die_with_a_killed_server() {
    let site = Site::new();
    let agent = site.serve();
    let (_, job) = start_family(&site, &agent, "start");
    let (task, run) = start_family(&site, &agent, "run");
    agent.kill();
    assert_gone(job);
    assert_gone(run);
    let parked = site.serve().await_status(&task, "recovery_required");
    assert_eq!(parked["error"], "interrupted_mutation_requires_reconciliation");
}

#[test]
fn a_job_ends_when_its_agent_leaves() {
    let site = Site::new();
    let agent = site.serve();
    let (task, job) = start_family(&site, &agent, "start");
    agent.await_status(&task, "verified_success");
    agent.close();
    assert_gone(job);
}
