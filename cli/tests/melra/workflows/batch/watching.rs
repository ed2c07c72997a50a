//! Tests of what a person sees of a run, and of waiting for decisions that are made elsewhere.

use rustix::process::Signal;

use super::*;
use crate::support::pty::PtySession;

#[test]
fn a_node_is_running_only_while_a_live_process_runs_its_step() {
    let (fixture, provider) = (auto_approving_fixture(json!({})), MockProvider::start_stalling());
    provider.script("/1", &[Status(200)]);
    provider.script("/2", &[Status(422)]);
    let nodes = [
        work_node(json!([1, 2, 3, 4]), [post_item(&provider, "")]),
        operation_node("b", &[], http_post(&provider.url("/b"))),
    ];
    let workflow = TestRun::plan(&fixture, nodes);
    let mut running = workflow.start("run", &[]);
    provider.await_effect_count(4);
    assert_eq!(node_statuses(&workflow.inspect()), "running running");
    let expected = json!({"total": 4, "succeeded": 1, "failed": 1, "running": 1});
    wait_for_value("the counts are stored", || workflow.inspect(), |run| run["nodes"]["work"]["progress"] == expected);

    running.signal(Signal::KILL);
    running.finish();
    let run = workflow.inspect();
    assert_eq!(
        (node_statuses(&run), &run["nodes"]["work"]["progress"]["running"]),
        ("pending pending".into(), &json!(0))
    );
}

#[test]
fn a_terminal_shows_live_counts_and_ends_with_the_failed_items() {
    let (fixture, provider) = (auto_approving_fixture(json!({})), MockProvider::start_stalling());
    provider.script("/1", &[Status(503), Status(200)]);
    provider.script("/2", &[Status(422)]);
    let items = json!([{"id": 1}, {"id": 2, "name": "\u{1b}[2J"}, {"id": 3}]);
    let request = with_retry(http_post(&provider.url("/${{ item.id }}")), 2);
    let workflow = plan_batch(&fixture, [tolerant(work_node(items, [request]))]);
    let terminal = PtySession::open(&fixture, &["workflow", "run", &workflow.id]);
    terminal.await_text("work  1 of 3 succeeded, 1 failed, 1 running, 1 retry");
    provider.release();

    for shown in [terminal.finish(2), PtySession::open(&fixture, &["workflow", "inspect", &workflow.id]).finish(0)] {
        for part in ["2 of 3 succeeded, 1 failed, 1 retry", "{\"id\":2", "http_status:422", "melra workflow retry"] {
            assert_contains(&shown, part);
        }
        assert!(!shown.contains("taskIds") && !shown.contains("\u{1b}[2J"), "{shown}");
    }
}

#[test]
fn brief_output_stays_small() {
    let fixture = Fixture::new();
    let items: Vec<_> = (0..40).map(|item| item.to_string().repeat(400)).collect();
    let mut nodes = vec![tolerant(work_node(json!(items), [failing_read()]))];
    nodes.extend((0..40).map(|index| tolerant(operation_node(&format!("n{index}"), &[], failing_read()))));
    let output = plan_batch(&fixture, nodes).run_verb("run", &["--brief"]);
    let run = output.expect_json(2)["run"].take();
    assert_eq!((&run["nodeCounts"], &run["nodes"]["work"]["progress"]["failed"]), (&json!({"failed": 41}), &json!(40)));
    assert!(output.stdout.len() < 6000, "{}", output.stdout);
}

/// Builds a run that needs one approval, then another, and then an answer.
fn plan_three_decisions(fixture: &Fixture) -> TestRun<'_> {
    let nodes = [
        operation_node("a", &[], file_write("first", "a")),
        operation_node("b", &["a"], file_write("second", "b")),
        node("ask", "human_input", &["b"], json!({"prompt": "Go on?"})),
    ];
    TestRun::plan(fixture, nodes)
}

#[test]
fn a_run_that_waits_goes_on_after_each_decision() {
    let fixture = Fixture::new();
    let workflow = plan_three_decisions(&fixture);
    let mut waiting = workflow.start("run", &["--wait"]);
    let await_notice = |count| wait_until("the run waits", || waiting.stderr().matches("Waiting: ").count() >= count);

    await_notice(1);
    fixture.run_melra(&["approve", waiting_task(&workflow.inspect(), "a"), "--yes"]).expect_json(0);
    await_notice(2);
    workflow.run_verb("pause", &[]).expect_json(0);
    workflow.run_verb("approve", &["--yes"]).expect_json(0);
    workflow.run_verb("resume", &[]).expect_json(3);
    workflow.await_node("ask", "awaiting_input");
    wait_until("the answer is taken", || workflow.run_verb("advance", &["--input", "ask=yes"]).code == Some(0));
    assert_eq!(waiting.finish().expect_json(0)["run"]["status"], "verified_complete");
}

#[test]
fn a_run_that_waits_ends_at_a_denial_or_a_signal() {
    let fixture = Fixture::new();
    let workflow = plan_three_decisions(&fixture);
    let start_waiting = || {
        let waiting = workflow.start("run", &["--wait"]);
        wait_until("the run waits", || waiting.stderr().contains("Waiting: melra approve "));
        waiting
    };
    let mut interrupted = start_waiting();
    interrupted.signal(Signal::TERM);
    assert!(matches!(interrupted.finish().code, Some(143)));

    let mut denied = start_waiting();
    fixture.run_melra(&["approve", waiting_task(&workflow.inspect(), "a"), "--deny"]).expect_json(0);
    assert_eq!(denied.finish().expect_json(2)["run"]["status"], "failed");
}

#[test]
fn a_question_ends_when_it_is_decided_elsewhere_and_what_was_typed_answers_no_other() {
    let fixture = Fixture::new();
    let workflow = plan_three_decisions(&fixture);
    let mut terminal = PtySession::open(&fixture, &["workflow", "run", &workflow.id]);
    terminal.await_text("Approve? [y/N] ");
    terminal.type_keys("half typed");
    terminal.await_text("half typed");
    fixture.run_melra(&["approve", waiting_task(&workflow.inspect(), "a"), "--yes"]).expect_json(0);

    wait_until("the second question", || {
        terminal.await_text("decided elsewhere").matches("Approve? [y/N] ").count() == 2
    });
    terminal.type_keys("y\n");
    terminal.await_text("Go on?");
    workflow.run_verb("advance", &["--input", "ask=yes"]).expect_json(0);
    assert_contains(&terminal.finish(0), "The run is verified_complete.");
}
