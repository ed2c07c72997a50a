//! Tests of going on after a failure, of the limit on failures, and of rolling a fan-out back.

use super::*;

#[test]
fn a_tolerated_failure_rolls_nothing_back_and_survives_a_checkpoint_and_a_pause() {
    let fixture = auto_approving_fixture(json!({}));
    let nodes = [
        operation_node("a", &[], system_info()),
        tolerant(operation_node("fails", &["a"], failing_read())),
        node("saved", "checkpoint", &["fails"], json!({})),
        node("ask", "human_input", &["saved"], json!({"prompt": "?"})),
        report_node("ask", "nodes.fails.result.content | default(\"none\")"),
        compensation_node("a", file_write("undone", "a")),
    ];
    let workflow = plan_batch(&fixture, nodes);
    workflow.run(&[], 4);
    workflow.run_verb("pause", &[]).expect_json(0);
    assert_eq!(workflow.run_verb("resume", &[]).expect_json(4)["status"], "awaiting_input");

    let run = workflow.run(&["--input", "ask=yes"], 2);
    assert_eq!((as_str(&run["status"]), as_str(&run["error"])), ("partially_complete", "workflow_node_failed:fails"));
    assert_eq!(node_statuses(&run), "done failed done done done skipped");
    assert_eq!((read_report(&fixture), fixture.read_file("undone")), (json!("none"), None));
    assert_eq!(workflow.run(&[], 2), run);
    assert_eq!(workflow.run_verb("cancel", &[]).expect_json(1), run);
}

#[test]
fn a_tolerant_fan_out_ends_only_once_no_item_waits() {
    let (fixture, provider) = (Fixture::new(), MockProvider::start());
    let nodes = [
        tolerant(work_node(json!([1, 2]), [post_item(&provider, "")])),
        operation_node("after", &["work"], system_info()),
    ];
    let workflow = plan_batch(&fixture, nodes);
    fixture.run_melra(&["approve", waiting_task(&workflow.run(&[], 3), "work"), "--deny"]).expect_json(0);
    let waiting = workflow.run(&[], 3);
    assert_eq!(node_statuses(&waiting), "awaiting_approval pending");
    let run = workflow.run(&["--approval", &approval_argument(&waiting, "work")], 2);
    assert_eq!((node_statuses(&run), sent(&provider)), ("cancelled done".into(), "/2".into()));
    assert_starts_with(as_str(&run["nodes"]["work"]["failedItems"][0]["error"]), "approval_denied");
}

#[test]
fn the_end_of_the_budget_is_not_tolerated() {
    let fixture = Fixture::new();
    let wait = tolerant(node("wait", "wait", &[], json!({"durationMs": 3_600_000})));
    let definition = merge(batch_definition([wait]), json!({"budget": {"maxDurationMs": 100}}));
    assert_eq!(TestRun::from_definition(&fixture, &definition, &[]).run(&[], 2)["status"], "failed");
}

#[test]
fn past_the_limit_no_item_starts_and_those_that_wait_are_withdrawn() {
    for is_approved_first in [true, false] {
        let (fixture, provider) = (Fixture::new(), MockProvider::start());
        for path in ["/1", "/3"] {
            provider.script(path, &[Status(422)]);
        }
        let work = merge(work_node(json!([1, 2, 3, 4, 5]), [post_item(&provider, "")]), json!({"maxFailures": 1}));
        let workflow =
            plan_batch(&fixture, [tolerant(work), report_node("work", "nodes.work.results | pluck(\"status\")")]);
        if !is_approved_first {
            workflow.run(&[], 3);
        }
        workflow.run_verb("approve", &["--yes", "--with-references"]).expect_json(0);

        let run = workflow.run(&[], 2);
        assert_eq!(sent(&provider), "/1 /2 /3");
        assert_eq!(read_report(&fixture), json!(["failed", "verified_success", "failed", "skipped", "skipped"]));
        assert_eq!(run["nodes"]["work"]["progress"], json!({"total": 5, "succeeded": 1, "failed": 2, "running": 0}));
        assert_eq!(fixture.run_melra(&["tasks", "--status", "awaiting_approval"]).expect_json(0)["tasks"], json!([]));
    }
}

#[test]
fn a_rollback_undoes_each_applied_item_once_and_newest_first() {
    let (fixture, provider) = (auto_approving_fixture(json!({})), MockProvider::start());
    // The item 1 is applied last. The item 2 was only read, and the item 4 made the first of its two changes.
    provider.script("/a1", &[HangUp]);
    provider.script("/a2", &[Status(422)]);
    provider.script("/b4", &[Status(422)]);
    let body = [system_info(), with_retry(post_item(&provider, "a"), 2), post_item(&provider, "b")];
    let undo = http_post(&provider.url("/undo${{ item }}?${{ target.result.json.path | length }}"));
    let undo = merge(undo, json!({"operation": {"content": "${{ target.result.json.path }}"}}));
    let workflow = plan_batch(
        &fixture,
        [
            tolerant(work_node(json!([1, 2, 3, 4]), body)),
            operation_node("fails", &["work"], failing_read()),
            compensation_node("work", undo),
        ],
    );
    workflow.run(&[], 2);
    fixture.run_melra(&["resolve", "--run", &workflow.id, "--outcome", "not-applied"]).expect_json(0);

    for _ in 0..2 {
        let run = workflow.run(&[], 2);
        assert_eq!(node_statuses(&run), "failed failed compensated");
        assert_eq!(run["nodes"]["undo-work"]["progress"]["succeeded"], 3);
        let undone = provider.effects().into_iter().filter(|effect| effect.path.starts_with("/undo"));
        let undone: Vec<_> = undone.map(|effect| format!("{} {}", effect.path, effect.body)).collect();
        assert_eq!(undone, ["/undo1?3 /b1", "/undo4?3 /a4", "/undo3?3 /b3"]);
    }
    assert_starts_with(workflow.run_verb("retry", &[]).expect_error(), "workflow_rolled_back:undo-work");
}

#[test]
fn a_rollback_stops_at_an_item_of_unknown_outcome_and_goes_on_once_it_is_settled() {
    let (fixture, provider) = (auto_approving_fixture(json!({})), MockProvider::start());
    provider.script("/4", &[Status(422)]);
    provider.script("/undo2", &[HangUp]);
    let work = work_node(json!([1, 2, 3, 4]), [post_item(&provider, "")]);
    let workflow = plan_batch(&fixture, [work, compensation_node("work", with_retry(post_item(&provider, "undo"), 3))]);
    assert_eq!(workflow.run(&[], 2)["error"], "workflow_compensation_incomplete:undo-work");
    fixture.run_melra(&["resolve", "--run", &workflow.id, "--outcome", "applied"]).expect_json(0);
    assert_eq!(node_statuses(&workflow.run(&[], 2)), "failed compensated");
    assert_eq!(sent(&provider), "/1 /2 /3 /4 /undo3 /undo2 /undo1");
}

#[test]
fn an_attempt_that_took_effect_is_undone_although_a_later_one_failed() {
    let (fixture, provider) = (auto_approving_fixture(json!({})), MockProvider::start());
    provider.script("/a", &[Status(200), Status(422)]);
    let checks = json!({
        "requiredEvidence": [{"type": "result_equals", "path": "status", "value": 201}],
        "retry": {"maxAttempts": 2, "delayMs": 0, "on": ["evidence_not_met"]},
    });
    let undo = http_post(&provider.url("/undo${{ target.result.status }}"));
    plan_batch(
        &fixture,
        [operation_node("a", &[], merge(http_post(&provider.url("/a")), checks)), compensation_node("a", undo)],
    )
    .run(&[], 2);
    assert_eq!(sent(&provider), "/a /a /undo200");
}
