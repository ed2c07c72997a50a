//! Tests of a process that is stopped by a signal while others use its home.

use std::{fs::File, os::unix::process::CommandExt, process::Stdio};

use rustix::process::{Pid, Signal, WaitOptions, kill_process_group, waitpid};
use serde_json::Value;

use crate::support::{process::Process, requests::*, *};

/// Starts a server in a process group of its own, as a shell starts a job. It has the store open when this returns.
fn serve_as_job(fixture: &Fixture) -> McpClient {
    let server = McpClient::start_command(fixture.melra_command(&["serve"]).process_group(0));
    server.initialize("2025-11-25");
    server.run(&system_info());
    server
}

/// Sends `signal` to a job, as a terminal does, and waits until that very signal has stopped it.
#[track_caller]
fn stop_job(job: &Process, signal: Signal) {
    let pid = Pid::from_child(&job.child);
    kill_process_group(pid, signal).unwrap();
    let options = WaitOptions::UNTRACED | WaitOptions::NOHANG;
    let (_, status) = wait_for("the job stops", || waitpid(Some(pid), options).unwrap());
    assert_eq!(status.stopping_signal(), Some(signal.as_raw()));
}

fn is_store_held(fixture: &Fixture) -> bool {
    File::open(fixture.home.join("run/holder.lock")).unwrap().try_lock().is_err()
}

fn store_check(fixture: &Fixture, code: i32) -> Value {
    let report = fixture.run_melra(&["doctor"]).expect_json(code);
    report["checks"].as_array().unwrap().iter().find(|check| check["name"] == "store").unwrap().clone()
}

#[test]
fn a_holder_hands_over_before_a_terminal_stops_it_and_its_work_carries_on() {
    let fixture = Fixture::new();
    let holder = serve_as_job(&fixture);

    for signal in [Signal::TSTP, Signal::TTIN, Signal::TTOU, Signal::TSTP] {
        let provider = MockProvider::start_stalling();
        let task = holder.plan(&http_post(&provider.url("/order")));
        let call = holder.start_execute(&task);
        provider.await_effect_count(1);
        assert!(is_store_held(&fixture));

        stop_job(&holder.process, signal);
        assert!(!is_store_held(&fixture));
        fixture.run_request(&system_info()).expect_json(0);
        assert_eq!(fixture.inspect(&task)["task"]["status"], "running", "a stopped process keeps its work");

        provider.release();
        holder.process.signal(Signal::CONT);
        assert_eq!(holder.await_reply(call).unwrap()["task"]["status"], "verified_success");
        assert_eq!(provider.effect_count(), 1);
    }
    assert_eq!(holder.close(), "");
}

#[test]
fn processes_that_are_stopped_together_under_load_leave_the_store_free() {
    let fixture = Fixture::with_policy(serde_json::json!({"maxCallsPerMinute": 1_000_000}));
    let holder = serve_as_job(&fixture);
    let group = Pid::from_child(&holder.process.child).as_raw_nonzero().get();
    let guest = McpClient::start_command(fixture.melra_command(&["serve"]).process_group(group));
    guest.initialize("2025-11-25");

    let rounds = 10;
    let calls_per_server = 5;
    for _ in 0..rounds {
        let mut calls = Vec::new();
        for server in [&holder, &guest] {
            calls.extend((0..calls_per_server).map(|_| (server, server.start_call("melra_plan", system_info()))));
        }
        stop_job(&holder.process, Signal::TSTP);
        waitpid(Some(Pid::from_child(&guest.process.child)), WaitOptions::UNTRACED).unwrap();
        assert!(!is_store_held(&fixture));

        kill_process_group(Pid::from_child(&holder.process.child), Signal::CONT).unwrap();
        for (server, call) in calls {
            server.await_reply(call).unwrap();
        }
    }
    assert_eq!(fixture.run_melra(&["status"]).expect_json(0)["tasks"]["planned"], rounds * 2 * calls_per_server);
}

#[test]
fn a_command_that_is_stopped_while_it_waits_for_a_reply_hands_over_too() {
    let fixture = Fixture::auto_approving_with_harness_tools();
    let provider = MockProvider::start_stalling();
    let mut command = Process::start(fixture.melra_command(&["run"]).process_group(0).stdin(Stdio::piped()));
    serde_json::to_writer(command.take_stdin(), &http_post(&provider.url("/order"))).unwrap();
    provider.await_effect_count(1);

    stop_job(&command, Signal::TSTP);
    fixture.run_request(&system_info()).expect_json(0);
    provider.release();
    command.signal(Signal::CONT);
    command.finish().expect_json(0);
    assert_eq!(provider.effect_count(), 1);
}

#[cfg(target_os = "linux")]
#[test]
fn a_holder_that_sigstop_froze_is_named_until_it_resumes() {
    let fixture = Fixture::new();
    let holder = serve_as_job(&fixture);
    let guest = serve_as_job(&fixture);
    let pid = holder.process.child.id();

    stop_job(&holder.process, Signal::STOP);
    let error = format!("store_unresponsive: process {pid} ");
    assert_contains(&guest.expect_refusal("melra_plan", system_info()), &error);
    assert_starts_with(fixture.run_melra(&["tasks"]).expect_error(), &error);
    assert_starts_with(as_str(&store_check(&fixture, 1)["next"]), &format!("kill -CONT {pid} "));

    holder.process.signal(Signal::CONT);
    assert_eq!(guest.run(&system_info())["task"]["status"], "verified_success");
    assert_eq!(store_check(&fixture, 0)["status"], "pass");
}

#[test]
fn the_doctor_reports_a_store_that_is_too_damaged_to_open() {
    let fixture = Fixture::new();
    fixture.run_request(&system_info()).expect_json(0);
    let segment = std::fs::read_dir(fixture.home.join("store/log")).unwrap().next().unwrap().unwrap().path();
    File::options().write(true).open(segment).unwrap().set_len(100).unwrap();

    let check = store_check(&fixture, 1);
    assert_starts_with(as_str(&check["detail"]), "store_damaged");
    assert_starts_with(as_str(&check["next"]), "melra store check");
}
