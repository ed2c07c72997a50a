//! Tests of background jobs: starting, reading, feeding and stopping them.

#![expect(clippy::unwrap_used, reason = "test support")]

use std::{fs, pin::pin};

use melra_core::adapter::{Adapter, Fault};
use rustix::process::Pid;
use serde_json::{Value, json};

use super::fixture::*;

/// Starts `command` as a job, and returns the result of `start`.
async fn start_job(fixture: &Fixture, command: Value, interactive: bool) -> Value {
    fixture.result(with_fields(command, json!({"action": "start", "interactive": interactive}))).await
}

/// Returns the names of the fields of `result`, in order and separated by spaces.
fn field_names(result: &Value) -> String {
    result.as_object().unwrap().keys().map(String::as_str).collect::<Vec<_>>().join(" ")
}

/// Waits until the field `key` of the job's `output` is `value`, and returns that result.
async fn wait_for_field(fixture: &Fixture, job: &Value, key: &str, value: Value) -> Value {
    eventually(key, async || fixture.result(job_action(job, "output")).await[key] == value).await;
    fixture.result(job_action(job, "output")).await
}

#[tokio::test]
async fn a_job_outlives_its_task_takes_input_and_stops() {
    let fixture = Fixture::new();
    let task = TestTask::default();
    let cat = json!({"action": "start", "command": "cat", "interactive": true});
    let job = task.dispatch(&fixture.adapter, cat).await.unwrap().result;
    assert_eq!(field_names(&job), "success started jobId pid command executable cwd interactive");
    task.wait_until_handles_are_dropped().await;
    task.stop.cancel();

    let mut sizes = Vec::new();
    for (input, newline) in [("é", true), ("b\n", true), ("c", false)] {
        let sent = fixture.result(with_fields(send(&job, input), json!({"appendNewline": newline}))).await;
        assert_eq!(field_names(&sent), "success sent bytes jobId running pid command args cwd startedAt truncated");
        sizes.push(sent["bytes"].clone());
    }
    assert_eq!(sizes, [3, 2, 1]);
    assert_eq!(wait_for_field(&fixture, &job, "stdout", json!("é\nb\nc")).await["running"], true);

    let stopped = fixture.result(job_action(&job, "stop")).await;
    let expected =
        "stopped jobId running pid command args cwd startedAt endedAt exitCode signal truncated stdout stderr";
    assert_eq!(field_names(&stopped), expected);
    assert_eq!(json!([stopped["running"], stopped["exitCode"], stopped["signal"]]), json!([false, null, "SIGTERM"]));
    assert!(is_gone(Pid::from_raw(job["pid"].as_i64().unwrap().try_into().unwrap()).unwrap()));
    assert_eq!(fixture.result(job_action(&job, "stop")).await, stopped);
    assert_eq!(fixture.refusal_code(send(&job, "late")).await, "terminal_job_not_running");
}

#[tokio::test]
async fn a_job_reports_how_it_ended() {
    let fixture = Fixture::new();
    let failing = start_job(&fixture, sh("cat; echo done; exit 4"), false).await;
    let ended = wait_for_field(&fixture, &failing, "running", json!(false)).await;
    assert_eq!(json!([ended["exitCode"], ended["stdout"], ended.get("error")]), json!([4, "done\n", null]));

    let slow = start_job(&fixture, with_fields(run("sleep", &["600"]), json!({"timeoutMs": 2000})), false).await;
    wait_for_field(&fixture, &slow, "running", json!(false)).await;
    assert_eq!(fixture.result(job_action(&slow, "status")).await["error"], "terminal_timeout:2000ms");
}

#[tokio::test]
async fn input_that_cannot_be_delivered_is_refused() {
    let fixture = Fixture::new();
    let not_interactive = start_job(&fixture, run("sleep", &["600"]), false).await;
    assert_eq!(fixture.refusal_code(send(&not_interactive, "a")).await, "terminal_job_not_interactive");

    let closed_stdin = start_job(&fixture, sh("exec <&-; echo closed; sleep 600"), true).await;
    wait_for_field(&fixture, &closed_stdin, "stdout", json!("closed\n")).await;
    // A child that a parallel test has just forked can hold the pipe open for a moment.
    eventually("the pipe breaks", async || fixture.dispatch(send(&closed_stdin, "a")).await.is_err()).await;
    assert_eq!(fixture.refusal_code(send(&closed_stdin, "a")).await, "terminal_job_stdin_closed");
    fixture.adapter.close().await;
}

#[tokio::test]
async fn a_full_pipe_is_unknown_only_if_some_input_went_in() {
    let fixture = Fixture::new();
    let job = start_job(&fixture, run("sleep", &["600"]), true).await;
    let partial_send = fixture.dispatch(send(&job, &"x".repeat(2_000_000))).await;
    assert!(
        matches!(&partial_send, Err(Fault::Unknown(reason)) if reason.starts_with("terminal_input_incomplete")),
        "{partial_send:?}"
    );

    let task = TestTask::default();
    let (cancelled, ()) =
        tokio::join!(biased; task.dispatch(&fixture.adapter, send(&job, "x")), async { task.stop.cancel() });
    assert_eq!(cancelled, Err(Fault::Stopped));
    assert!(matches!(fixture.dispatch(send(&job, "x")).await, Err(Fault::Unreachable(_))));
    fixture.adapter.close().await;
}

#[tokio::test]
async fn a_job_answers_and_stops_while_a_send_is_blocked() {
    let fixture = Fixture::new();
    let job = start_job(&fixture, sh("head -c 1; exec sleep 600"), true).await;
    let mut blocked_send = pin!(fixture.dispatch(send(&job, &"x".repeat(2_000_000))));

    let read_the_job = async {
        // Once the job has echoed one byte, the send is under way, and the job reads no more.
        wait_for_field(&fixture, &job, "stdout", json!("x")).await;
        fixture.result(job_action(&job, "status")).await
    };
    let status = tokio::select! {
        outcome = &mut blocked_send => panic!("{outcome:?}"),
        status = read_the_job => status,
    };
    assert_eq!(status["running"], true);

    // The send is not polled during the stop, so it still has the job's stdin.
    assert_eq!(fixture.result(job_action(&job, "stop")).await["signal"], "SIGTERM");
    assert!(matches!(blocked_send.await, Err(Fault::Unknown(_))));
}

#[tokio::test]
async fn inputs_never_interleave_and_a_cancelled_one_holds_up_no_other() {
    let fixture = Fixture::new();
    // The job reads nothing until the file `go` exists, and prints each run of one letter as a single letter.
    let script = "until [ -e go ]; do sleep 0.01; done; head -n 2 | tr -s abc";
    let job = start_job(&fixture, sh(script), true).await;
    let large_input = |letter: &str| send(&job, &letter.repeat(500_000));

    let cancelled_task = TestTask::default();
    let cancel_then_let_the_job_read = async {
        // The actor takes its messages in order, so after two answers all three sends have asked for stdin.
        for _ in 0..2 {
            fixture.result(job_action(&job, "status")).await;
        }
        cancelled_task.stop.cancel();
        fs::write(fixture.workspace.join("go"), "").unwrap();
    };
    let (first, cancelled, last, ()) = tokio::join!(
        biased;
        fixture.result(large_input("a")),
        cancelled_task.dispatch(&fixture.adapter, large_input("b")),
        fixture.result(large_input("c")),
        cancel_then_let_the_job_read,
    );

    assert_eq!(json!([first["bytes"], last["bytes"]]), json!([500_001, 500_001]));
    assert_eq!(cancelled, Err(Fault::Stopped));
    assert_eq!(wait_for_field(&fixture, &job, "running", json!(false)).await["stdout"], "a\nc\n");
}

#[tokio::test]
async fn another_adapter_tells_a_lost_job_from_an_unknown_one() {
    let first = Fixture::new();
    let second = Fixture::new();
    let job = start_job(&first, run("true", &[]), false).await;
    let made_up = json!({"jobId": uuid::Uuid::new_v4()});
    for action in ["status", "output", "stop", "send"] {
        let input = json!({"input": "a"});
        assert_eq!(second.refusal_code(with_fields(job_action(&job, action), input.clone())).await, "session_lost");
        assert_eq!(
            second.refusal_code(with_fields(job_action(&made_up, action), input)).await,
            "terminal_job_not_found"
        );
    }
}

#[tokio::test]
async fn the_oldest_finished_job_makes_room_and_running_ones_never_do() {
    let fixture = Fixture::new();
    let mut jobs = Vec::new();
    for _ in 0..64 {
        jobs.push(start_job(&fixture, run("cat", &[]), true).await);
    }
    assert_eq!(fixture.refusal_code(json!({"action": "start", "command": "cat"})).await, "terminal_too_many_jobs");
    fixture.result(job_action(&jobs[9], "stop")).await;
    fixture.result(job_action(&jobs[5], "stop")).await;
    start_job(&fixture, run("cat", &[]), true).await;
    assert_eq!(fixture.refusal_code(job_action(&jobs[5], "status")).await, "terminal_job_not_found");
    assert_eq!(fixture.result(job_action(&jobs[9], "status")).await["running"], false);
    fixture.adapter.close().await;
}
