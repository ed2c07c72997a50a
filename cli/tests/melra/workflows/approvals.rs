//! Tests of approving one step of a workflow, or a whole run.

use super::*;
use crate::support::provider::ResponseMode;

/// Builds two writes, of which the second takes its content from a reference to the first.
fn literal_and_referencing_writes() -> [Value; 2] {
    [
        operation_node("a", &[], file_write("a", "a")),
        operation_node("b", &["a"], file_write("b", "${{ nodes.a.result.path }}")),
    ]
}

#[test]
fn a_run_approval_covers_references_only_if_asked_to_and_no_other_run() {
    let fixture = Fixture::new();
    let workflow = TestRun::plan(&fixture, literal_and_referencing_writes());
    let other = TestRun::plan(&fixture, literal_and_referencing_writes());
    let shown = workflow.run_verb("approve", &[]).expect_json(3);
    assert_eq!([0, 1].map(|index| shown["changes"][index]["covered"] == true), [true, false]);
    assert_eq!(node_statuses(&workflow.run(&[], 3)), "awaiting_approval pending");

    workflow.run_verb("approve", &["--yes"]).expect_json(0);
    assert_eq!(node_statuses(&workflow.run(&[], 3)), "done awaiting_approval");

    workflow.run_verb("approve", &["--yes", "--with-references"]).expect_json(0);
    let step = workflow.run(&[], 0)["nodes"]["b"]["taskIds"][0].take();
    let receipts = fixture.inspect(&json!({"id": step}))["receipts"].to_string();
    assert_contains(&receipts, &format!("standing_approval:workflow:{}", workflow.id));
    assert_starts_with(workflow.run_verb("approve", &["--yes"]).expect_error(), "workflow_not_approvable");
    other.run(&[], 3);
}

#[test]
fn a_run_approval_does_not_cover_the_repeat_of_a_change_that_requires_recovery() {
    let fixture = Fixture::new();
    let provider = MockProvider::start();

    provider.set_change_mode(ResponseMode::HangUp);
    for code in [2, 3] {
        let workflow = TestRun::plan(&fixture, [operation_node("a", &[], http_post(&provider.url("/")))]);
        workflow.run_verb("approve", &["--yes"]).expect_json(0);
        workflow.run(&[], code);
    }
    assert_eq!(provider.effect_count(), 1);
}

#[test]
fn a_denial_withdraws_waiting_steps_and_unwinds_under_approval() {
    let fixture = Fixture::new();
    let b = operation_node("b", &["a"], file_write("b", "b"));
    let c = operation_node("c", &["a"], file_write("c", "c"));
    let workflow = TestRun::plan(
        &fixture,
        [operation_node("a", &[], system_info()), b, c, compensation_node("a", file_write("undone", "a"))],
    );
    let waiting = workflow.run(&[], 3);

    fixture.run_melra(&["approve", as_str(&waiting["nodes"]["b"]["taskIds"][0]), "--deny"]).expect_json(0);
    let unwinding = workflow.run(&[], 2);
    assert_eq!(node_statuses(&unwinding), "done cancelled cancelled awaiting_approval");

    fixture.run_melra(&["approve", as_str(&unwinding["nodes"]["undo-a"]["taskIds"][0]), "--yes"]).expect_json(0);
    assert_eq!(
        node_statuses(&workflow.run(&["--approval", &approval_argument(&waiting, "c")], 2)),
        "done cancelled cancelled compensated"
    );
    assert_eq!(["b", "c", "undone"].map(|path| fixture.read_file(path).is_some()), [false, false, true]);
}

#[test]
fn an_expired_challenge_is_reissued_and_its_phrase_is_worthless() {
    let fixture = Fixture::with_policy(json!({"approvalTtlMs": 1000}));
    let workflow = TestRun::plan(&fixture, [operation_node("a", &[], file_write("a", "a"))]);
    let first = workflow.run(&[], 3);
    let has_new_task = |run: &Value| run["nodes"]["a"]["taskIds"] != first["nodes"]["a"]["taskIds"];
    let reissued = wait_for_value("a new challenge", || workflow.run(&[], 3), has_new_task);
    let task = |run: &Value| fixture.inspect(&json!({"id": run["nodes"]["a"]["taskIds"][0]}))["task"].take();
    assert_eq!((as_str(&task(&first)["status"]), &task(&reissued)["attempt"]), ("cancelled", &json!(2)));
    workflow.run(&["--approval", &approval_argument(&first, "a")], 3);
    assert_eq!(fixture.read_file("a"), None);
}

#[test]
fn a_requests_own_idempotency_key_holds_across_runs() {
    let fixture = auto_approving_fixture(json!({}));
    let provider = MockProvider::start();

    let nodes = [operation_node("a", &[], merge(http_post(&provider.url("/")), json!({"idempotencyKey": "order-7"})))];
    TestRun::plan(&fixture, nodes.clone()).run(&[], 0);
    assert_starts_with(
        as_str(&TestRun::plan(&fixture, nodes).run(&[], 2)["nodes"]["a"]["error"]),
        "idempotency_key_conflict",
    );
    assert_eq!(provider.effect_count(), 1);
}
