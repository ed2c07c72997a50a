//! Tests of when a step is tried again, and on whose approval.

use rustix::process::Signal;

use super::*;

#[test]
fn a_change_is_sent_again_only_for_an_error_that_is_named() {
    let cases: [(&[ResponseMode], usize, &str); 6] = [
        (&[Status(503), Status(503)], 3, "verified_complete"),
        (&[Status(503); 5], 3, "failed"),
        (&[Status(500)], 1, "failed"),
        (&[Status(503), Status(422)], 2, "failed"),
        (&[Status(503), HangUp], 2, "recovery_required"),
        (&[Status(502)], 1, "recovery_required"),
    ];
    for (responses, requests, status) in cases {
        let (fixture, provider) = (auto_approving_fixture(json!({})), MockProvider::start());
        provider.script("/a", responses);
        let mut request = with_retry(http_post(&provider.url("/a")), 3);
        if status == "recovery_required" {
            request["retry"]["on"] = json!(["*"]);
        }
        let workflow = plan_batch(&fixture, [operation_node("a", &[], request)]);
        for _ in 0..2 {
            assert_eq!(workflow.run(&[], if status == "verified_complete" { 0 } else { 2 })["status"], status);
            assert_eq!(provider.effect_count(), requests, "{responses:?}");
        }
    }
}

#[test]
fn a_read_and_a_change_that_was_never_sent_need_no_pattern() {
    let (fixture, provider) = (auto_approving_fixture(json!({})), MockProvider::start());
    provider.script("/a", &[Status(500), Status(404), Status(200)]);
    let retry = json!({"retry": {"maxAttempts": 3, "delayMs": 0}});
    let read = task_request(json!({"kind": "http", "action": "request", "url": provider.url("/a")}));
    plan_batch(&fixture, [operation_node("a", &[], merge(read, retry.clone()))]).run(&[], 0);
    assert_eq!(provider.take_lookups().len(), 3);

    let delete = task_request(json!({"kind": "file", "action": "delete", "path": "absent"}));
    let run = plan_batch(&fixture, [operation_node("a", &[], merge(delete, retry))]).run(&[], 2);
    assert_eq!(fixture.inspect(&json!({"id": run["nodes"]["a"]["taskIds"][0]}))["task"]["attempt"], 3);
}

#[test]
fn a_change_that_was_not_applied_is_tried_again_once_that_is_known() {
    let (fixture, provider) = (auto_approving_fixture(json!({})), MockProvider::start());
    for path in ["/1", "/3"] {
        provider.script(path, &[HangUp]);
    }
    let workflow = plan_batch(&fixture, [work_node(json!([1, 2, 3]), [with_retry(post_item(&provider, ""), 2)])]);
    workflow.run(&[], 2);

    let listed = fixture.run_melra(&["resolve", "--run", &workflow.id]).expect_json(3);
    assert_eq!([0, 1].map(|step| listed["unresolved"][step]["index"].clone()), [0, 2]);
    let mut terminal = crate::support::pty::PtySession::open(&fixture, &["resolve", "--run", &workflow.id]);
    assert_contains(&terminal.await_text("Did it take effect?"), &provider.url("/1"));
    terminal.type_keys("applied\n");
    terminal.await_text("2 of 2");
    terminal.type_keys("\n");
    assert_contains(&terminal.finish(3), "1 resolved, 1 still unknown");
    fixture.run_melra(&["resolve", "--run", &workflow.id, "--outcome", "not-applied"]).expect_json(0);

    workflow.run(&[], 0);
    assert_eq!(sent(&provider), "/1 /2 /3 /3");
}

#[test]
fn a_retry_after_outlasts_a_kill() {
    let (fixture, provider) = (auto_approving_fixture(json!({})), MockProvider::start());
    provider.script("/a", &[ResponseMode::RetryAfter(3600)]);
    let nodes = [operation_node("a", &[], with_retry(http_post(&provider.url("/a")), 2))];
    let workflow = plan_batch(&fixture, nodes);
    let mut first = workflow.start("run", &[]);
    let failed_tasks = || fixture.run_melra(&["tasks", "--status", "failed"]).expect_json(0)["tasks"].take();
    wait_for_value("the attempt fails", failed_tasks, |tasks| tasks[0].is_object());
    first.signal(Signal::KILL);
    first.finish();

    let terminal = crate::support::pty::PtySession::open(&fixture, &["workflow", "run", &workflow.id]);
    terminal.await_text("next attempt in 59m");
    workflow.run_verb("cancel", &[]).expect_json(0);
    terminal.finish(2);
    assert_eq!(provider.effect_count(), 1);
}

#[test]
fn one_approval_covers_the_attempts_of_its_step_and_no_other() {
    let (fixture, provider) = (Fixture::new(), MockProvider::start());
    provider.script("/1", &[Status(503); 2]);
    let workflow = plan_batch(&fixture, [work_node(json!([1, 2]), [with_retry(post_item(&provider, ""), 3)])]);
    let waiting = workflow.run(&[], 3);
    let run = workflow.run(&["--approval", &approval_argument(&waiting, "work")], 3);
    assert_eq!(sent(&provider), "/1 /1 /1");
    let receipts = fixture.inspect(&json!({"id": run["nodes"]["work"]["taskIds"][0]}))["receipts"].to_string();
    assert_contains(&receipts, as_str(&waiting["nodes"]["work"]["approval"]["approvalId"]));

    fixture.run_melra(&["approve", waiting_task(&run, "work"), "--deny"]).expect_json(0);
    assert_eq!(workflow.run(&[], 2)["status"], "failed");
    assert_eq!(sent(&provider), "/1 /1 /1");
    fixture.run_melra(&["audit", "verify"]).expect_json(0);
}

#[test]
fn an_approval_is_not_carried_to_another_diff() {
    let fixture = Fixture::new();
    fixture.write_file("a", "as approved");
    let workflow = plan_batch(&fixture, [operation_node("a", &[], with_retry(file_write("a", "new"), 3))]);
    let waiting = workflow.run(&[], 3);
    fixture.write_file("a", "somebody's work");
    let asked_again = workflow.run(&["--approval", &approval_argument(&waiting, "a")], 3);
    assert_ne!(waiting_task(&asked_again, "a"), waiting_task(&waiting, "a"));
    assert_eq!(fixture.read_file("a").unwrap(), "somebody's work");
}

#[test]
fn each_attempt_draws_on_a_standing_approval() {
    let (fixture, provider) = (Fixture::new(), MockProvider::start());
    provider.set_change_mode(Status(503));
    fixture.run_melra(&["allow", "http.post", "--max", "2"]).expect_json(0);
    plan_batch(&fixture, [operation_node("a", &[], with_retry(http_post(&provider.url("/")), 5))]).run(&[], 3);
    assert_eq!(provider.effect_count(), 2);
}

#[test]
fn retried_failures_leave_the_circuit_closed_and_an_open_one_is_waited_out() {
    let breaker = |cooldown_ms: u64| json!({"circuitBreaker": {"threshold": 1, "cooldownMs": cooldown_ms}});
    let provider = MockProvider::start();
    let post = || http_post(&provider.url("/"));

    let fixture = auto_approving_fixture(breaker(3_600_000));
    provider.script("/", &[Status(503); 3]);
    let nodes = [tolerant(operation_node("a", &[], with_retry(post(), 3))), operation_node("b", &["a"], post())];
    assert_eq!(node_statuses(&plan_batch(&fixture, nodes).run(&[], 2)), "failed done");

    let fixture = auto_approving_fixture(breaker(500));
    provider.script("/", &[Status(503)]);
    let nodes = [tolerant(operation_node("a", &[], post())), operation_node("b", &["a"], with_retry(post(), 1))];
    assert_eq!(node_statuses(&plan_batch(&fixture, nodes).run(&[], 2)), "failed done");
    assert_eq!(fixture.run_melra(&["tasks"]).expect_json(0)["tasks"].as_array().unwrap().len(), 2);
    assert_eq!(provider.effect_count(), 6);
}

#[test]
fn a_rollback_ends_a_delay_and_waits_out_its_own() {
    let (fixture, provider) = (auto_approving_fixture(json!({})), MockProvider::start());
    provider.script("/slow", &[ResponseMode::RetryAfter(3600)]);
    provider.script("/undo", &[Status(503)]);
    let undo = merge(with_retry(http_post(&provider.url("/undo")), 2), json!({"retry": {"delayMs": 50}}));
    let nodes = [
        operation_node("a", &[], system_info()),
        operation_node("slow", &[], with_retry(http_post(&provider.url("/slow")), 2)),
        operation_node("fails", &["a"], failing_read()),
        compensation_node("a", undo),
    ];
    assert_eq!(node_statuses(&plan_batch(&fixture, nodes).run(&[], 2)), "done pending failed compensated");
    assert_eq!(sent(&provider), "/slow /undo /undo");
}

#[test]
fn a_run_waits_until_reconciliation_can_tell_that_a_change_was_not_applied() {
    let (fixture, provider) = (auto_approving_fixture(json!({})), MockProvider::start());
    provider.script("/a", &[HangUp]);
    let check = merge(created_evidence(&provider.url("/never")), json!({"settleMs": 700}));
    let request = merge(with_retry(http_post(&provider.url("/a")), 2), json!({"reconciliation": [check]}));
    plan_batch(&fixture, [operation_node("a", &[], request)]).run(&[], 0);
    assert_eq!(sent(&provider), "/a /a");
}
