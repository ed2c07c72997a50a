//! Background jobs.

#![expect(clippy::unwrap_used, reason = "test support")]

use melra_core::adapter::{Adapter, Fault};
use rustix::process::Pid;
use serde_json::{Value, json};

use super::site::*;

async fn start(site: &Site, command: Value, interactive: bool) -> Value {
    site.result(with(command, json!({"action": "start", "interactive": interactive}))).await
}

fn keys(result: &Value) -> String {
    result.as_object().unwrap().keys().map(String::as_str).collect::<Vec<_>>().join(" ")
}

async fn until(site: &Site, job: &Value, key: &str, value: Value) -> Value {
    eventually(key, async || site.result(on(job, "output")).await[key] == value).await;
    site.result(on(job, "output")).await
}

#[tokio::test]
async fn a_job_outlives_its_task_takes_input_and_stops() {
    let site = Site::new();
    let task = Task::default();
    let cat = json!({"action": "start", "command": "cat", "interactive": true});
    let job = task.dispatch(&site.adapter, cat).await.unwrap().result;
    assert_eq!(keys(&job), "success started jobId pid command executable cwd interactive");
    task.leash_returned().await;
    task.stop.cancel();

    let mut sizes = Vec::new();
    for (input, newline) in [("é", true), ("b\n", true), ("c", false)] {
        let sent = site.result(with(send(&job, input), json!({"appendNewline": newline}))).await;
        assert_eq!(keys(&sent), "success sent bytes jobId running pid command args cwd startedAt truncated");
        sizes.push(sent["bytes"].clone());
    }
    assert_eq!(sizes, [3, 2, 1]);
    assert_eq!(until(&site, &job, "stdout", json!("é\nb\nc")).await["running"], true);

    let stopped = site.result(on(&job, "stop")).await;
    let expected =
        "stopped jobId running pid command args cwd startedAt endedAt exitCode signal truncated stdout stderr";
    assert_eq!(keys(&stopped), expected);
    assert_eq!(json!([stopped["running"], stopped["exitCode"], stopped["signal"]]), json!([false, null, "SIGTERM"]));
    assert!(is_gone(Pid::from_raw(job["pid"].as_i64().unwrap().try_into().unwrap()).unwrap()));
    assert_eq!(site.result(on(&job, "stop")).await, stopped);
    assert_eq!(site.refusal(send(&job, "late")).await, "terminal_job_not_running");
}

#[tokio::test]
async fn a_job_reports_how_it_ended() {
    let site = Site::new();
    let failing = start(&site, sh("cat; echo done; exit 4"), false).await;
    let ended = until(&site, &failing, "running", json!(false)).await;
    assert_eq!(json!([ended["exitCode"], ended["stdout"], ended.get("error")]), json!([4, "done\n", null]));

    let slow = start(&site, with(run("sleep", &["600"]), json!({"timeoutMs": 2000})), false).await;
    until(&site, &slow, "running", json!(false)).await;
    assert_eq!(site.result(on(&slow, "status")).await["error"], "terminal_timeout:2000ms");
}

#[tokio::test]
async fn input_that_cannot_be_delivered_is_refused() {
    let site = Site::new();
    let plain = start(&site, run("sleep", &["600"]), false).await;
    assert_eq!(site.refusal(send(&plain, "a")).await, "terminal_job_not_interactive");

    let deaf = start(&site, sh("exec <&-; echo closed; sleep 600"), true).await;
    until(&site, &deaf, "stdout", json!("closed\n")).await;
    // A child that a parallel test has just forked can hold the pipe open for a moment.
    eventually("the pipe breaks", async || site.dispatch(send(&deaf, "a")).await.is_err()).await;
    assert_eq!(site.refusal(send(&deaf, "a")).await, "terminal_job_stdin_closed");
    site.adapter.close().await;
}

#[tokio::test]
async fn a_full_pipe_is_unknown_only_if_some_input_went_in() {
    let site = Site::new();
    let job = start(&site, run("sleep", &["600"]), true).await;
    let partly = site.dispatch(send(&job, &"x".repeat(2_000_000))).await;
    assert!(matches!(&partly, Err(Fault::Unknown(why)) if why.starts_with("terminal_input_incomplete")), "{partly:?}");

    let task = Task::default();
    let (cancelled, ()) =
        tokio::join!(biased; task.dispatch(&site.adapter, send(&job, "x")), async { task.stop.cancel() });
    assert_eq!(cancelled, Err(Fault::Stopped));
    assert!(matches!(site.dispatch(send(&job, "x")).await, Err(Fault::Unreachable(_))));
    site.adapter.close().await;
}

#[tokio::test]
async fn another_adapter_tells_a_lost_job_from_an_unknown_one() {
    let first = Site::new();
    let second = Site::new();
    let job = start(&first, run("true", &[]), false).await;
    let made_up = json!({"jobId": uuid::Uuid::new_v4()});
    for action in ["status", "output", "stop", "send"] {
        let input = json!({"input": "a"});
        assert_eq!(second.refusal(with(on(&job, action), input.clone())).await, "session_lost");
        assert_eq!(second.refusal(with(on(&made_up, action), input)).await, "terminal_job_not_found");
    }
}

#[tokio::test]
async fn the_oldest_finished_job_makes_room_and_running_ones_never_do() {
    let site = Site::new();
    let mut jobs = Vec::new();
    for _ in 0..64 {
        jobs.push(start(&site, run("cat", &[]), true).await);
    }
    assert_eq!(site.refusal(json!({"action": "start", "command": "cat"})).await, "terminal_too_many_jobs");
    site.result(on(&jobs[9], "stop")).await;
    site.result(on(&jobs[5], "stop")).await;
    start(&site, run("cat", &[]), true).await;
    assert_eq!(site.refusal(on(&jobs[5], "status")).await, "terminal_job_not_found");
    assert_eq!(site.result(on(&jobs[9], "status")).await["running"], false);
    site.adapter.close().await;
}
