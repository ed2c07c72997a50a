//! Tests of `melra workflow retry`.

use super::*;

#[test]
fn only_what_was_not_verified_runs_again_and_under_new_approvals() {
    let (fixture, provider) = (Fixture::new(), MockProvider::start());
    provider.script("/b2", &[Status(503); 3]);
    let body = [post_item(&provider, "a"), with_retry(post_item(&provider, "b"), 2)];
    let nodes = [tolerant(work_node(json!([1, 2]), body)), report_node("work", "nodes.work.failed | pluck(\"item\")")];
    let workflow = plan_batch(&fixture, nodes);
    assert_starts_with(workflow.run_verb("retry", &[]).expect_error(), "workflow_not_retryable:planned");
    workflow.run_verb("approve", &["--yes", "--with-references"]).expect_json(0);
    workflow.run(&[], 2);

    let output = workflow.run_verb("retry", &[]);
    let retried = output.expect_json(0);
    assert_eq!((&retried["reopened"], &retried["stale"]), (&json!(["work"]), &json!(["report"])));
    assert_contains(&output.stderr, "report");
    let waiting = workflow.run(&[], 3);
    assert_eq!(sent(&provider), "/a1 /b1 /a2 /b2 /b2");

    let run = workflow.run(&["--approval", &approval_argument(&waiting, "work")], 0);
    assert_eq!(sent(&provider), "/a1 /b1 /a2 /b2 /b2 /b2 /b2");
    assert_eq!((read_report(&fixture), run["nodes"]["work"].get("failedItems")), (json!([2]), None));
    assert_starts_with(workflow.run_verb("retry", &[]).expect_error(), "workflow_not_retryable:verified_complete");
}

#[test]
fn a_node_waits_for_a_reopened_one_behind_a_finished_one() {
    let (fixture, provider) = (auto_approving_fixture(json!({})), MockProvider::start());
    provider.script("/1", &[Status(422)]);
    let nodes = [
        tolerant(work_node(json!([1]), [post_item(&provider, "")])),
        operation_node("between", &["work"], system_info()),
        node(
            "ask",
            "human_input",
            &["between"],
            json!({"prompt": "${{ nodes.work.failed | length }} failed", "choices": ["yes", "no"], "continueOn": ["yes"]}),
        ),
    ];
    let workflow = plan_batch(&fixture, nodes);
    assert_eq!(workflow.run(&["--input", "ask=no"], 2)["nodes"]["ask"]["prompt"], "1 failed");

    let agent = fixture.serve();
    agent.call("melra_workflow_control", json!({"workflowId": workflow.id, "action": "retry"}));
    assert_eq!(node_statuses(&workflow.run_verb("advance", &[]).expect_json(0)["run"]), "done done pending");
    assert_eq!(workflow.run(&[], 4)["nodes"]["ask"]["prompt"], "0 failed");
}

#[test]
fn a_fan_out_keeps_its_items_when_their_source_changes() {
    let (fixture, provider) = (auto_approving_fixture(json!({})), MockProvider::start());
    provider.script("/a1", &[Status(422)]);
    provider.script("/b3", &[Status(422)]);
    let second = json!({"id": "second", "dependsOn": ["work"]});
    let second =
        merge(work_node(json!("${{ nodes.work.succeeded | pluck(\"item\") }}"), [post_item(&provider, "b")]), second);
    let workflow = plan_batch(&fixture, [tolerant(work_node(json!([1, 2, 3]), [post_item(&provider, "a")])), second]);
    workflow.run(&[], 2);
    assert_eq!(workflow.run_verb("retry", &[]).expect_json(0)["stale"], json!(["second"]));
    workflow.run(&[], 0);
    assert_eq!(sent(&provider), "/a1 /a2 /a3 /b2 /b3 /a1 /b3");
}

#[test]
fn a_rollback_that_only_awaits_approval_is_withdrawn_and_can_still_happen_later() {
    let fixture = Fixture::new();
    let nodes = [
        operation_node("a", &[], system_info()),
        operation_node("fails", &["a"], failing_read()),
        compensation_node("a", file_write("undone", "a")),
    ];
    let workflow = plan_batch(&fixture, nodes);
    let mut withdrawn = workflow.run(&[], 2);
    for _ in 0..2 {
        workflow.run_verb("retry", &[]).expect_json(0);
        assert_eq!(fixture.inspect(&json!({"id": waiting_task(&withdrawn, "undo-a")}))["task"]["status"], "cancelled");
        withdrawn = workflow.run(&["--approval", &approval_argument(&withdrawn, "undo-a")], 2);
        assert_eq!(node_statuses(&withdrawn), "done failed awaiting_approval");
    }

    let approval = &withdrawn["nodes"]["undo-a"]["approval"];
    fixture
        .run_melra(&["execute", as_str(&approval["taskId"]), "--phrase", as_str(&approval["phrase"])])
        .expect_json(0);
    assert_starts_with(workflow.run_verb("retry", &[]).expect_error(), "workflow_rolled_back:undo-a");
}

#[test]
fn a_run_with_an_unknown_outcome_or_an_older_schema_is_refused() {
    let (fixture, provider) = (auto_approving_fixture(json!({})), MockProvider::start());
    provider.set_change_mode(HangUp);
    let unknown = plan_batch(&fixture, [tolerant(operation_node("a", &[], http_post(&provider.url("/"))))]);
    unknown.run(&[], 2);
    assert_contains(unknown.run_verb("retry", &[]).expect_error(), "melra resolve --run");

    let older = TestRun::plan(&fixture, [operation_node("a", &[], failing_read())]);
    older.run(&[], 2);
    assert_starts_with(older.run_verb("retry", &[]).expect_error(), "workflow_retry_needs_newer_schema");
}
