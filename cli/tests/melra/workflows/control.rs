//! Tests of pausing, resuming and cancelling a run from another process, and of who may advance a run.

use super::*;

/// Plans a run that posts to `/a` and then to `/b`, with a compensation for the first post.
fn plan_two_posts<'a>(fixture: &'a Fixture, provider: &MockProvider) -> TestRun<'a> {
    let post_to = |path| http_post(&provider.url(path));
    TestRun::plan(
        fixture,
        [
            operation_node("a", &[], post_to("/a")),
            operation_node("b", &["a"], post_to("/b")),
            compensation_node("a", post_to("/undo")),
        ],
    )
}

#[test]
fn each_command_exits_as_the_status_says() {
    let fixture = Fixture::new();
    let workflow = TestRun::plan(&fixture, [operation_node("a", &[], file_write("a", "a"))]);
    let waiting = workflow.run(&[], 3);
    assert_starts_with(workflow.run_verb("resume", &[]).expect_error(), "workflow_not_paused");
    for (verb, status) in [("pause", "paused"), ("suspend", "suspended")] {
        let halted = workflow.run_verb(verb, &[]).expect_json(0);
        assert_eq!((&halted["status"], &halted), (&json!(status), &workflow.run_verb(verb, &[]).expect_json(0)));
        assert_starts_with(workflow.run_verb("advance", &[]).expect_error(), &format!("workflow_halted:{status}"));
        let approval = &waiting["nodes"]["a"]["approval"];
        let executed =
            fixture.run_melra(&["execute", as_str(&approval["taskId"]), "--phrase", as_str(&approval["phrase"])]);
        assert_starts_with(executed.expect_error(), "workflow_halted");
        assert_eq!(workflow.run_verb("resume", &[]).expect_json(3)["nodes"], waiting["nodes"]);
    }

    assert_eq!(node_statuses(&workflow.run_verb("cancel", &[]).expect_json(0)), "cancelled");
    assert_eq!(fixture.inspect(&json!({"id": waiting["nodes"]["a"]["taskIds"][0]}))["task"]["status"], "cancelled");
    workflow.run(&["--approval", &approval_argument(&waiting, "a")], 2);
    assert_eq!(fixture.read_file("a"), None);

    for (request, run_code, cancel_code) in [(system_info(), 0, 1), (failing_read(), 2, 0)] {
        let workflow = TestRun::plan(&fixture, [operation_node("a", &[], request)]);
        workflow.run(&[], run_code);
        assert_starts_with(workflow.run_verb("pause", &[]).expect_error(), "workflow_not_haltable");
        workflow.run_verb("cancel", &[]).expect_json(cancel_code);
    }

    assert_eq!(fixture.run_melra(&["workflow", "list"]).expect_json(0)["workflows"].as_array().unwrap().len(), 3);
    let unknown = TestRun { fixture: &fixture, id: "7d1c0f52-8b3e-4a61-9c47-5e2f6a0b9d13".into() };
    for verb in ["advance", "run", "approve", "pause", "suspend", "resume", "cancel", "inspect", "graph"] {
        assert_starts_with(unknown.run_verb(verb, &[]).expect_error(), "workflow_not_found");
    }
}

#[test]
fn a_pause_lets_the_step_in_flight_end_and_starts_no_other() {
    let fixture = auto_approving_fixture(json!({}));
    let provider = MockProvider::start_stalling();

    let workflow = plan_two_posts(&fixture, &provider);
    let mut running = workflow.start("run", &[]);
    provider.await_effect_count(1);

    assert_starts_with(workflow.run_verb("advance", &[]).expect_error(), "workflow_lease_held");
    workflow.run_verb("pause", &[]).expect_json(0);
    provider.release();
    let run = running.finish().expect_json(0)["run"].take();
    assert_eq!((as_str(&run["status"]), node_statuses(&run).as_str()), ("paused", "done pending pending"));

    workflow.run_verb("resume", &[]).expect_json(0);
    assert_eq!(effect_paths(&provider), ["/a"]);
    workflow.run(&[], 0);
    assert_eq!(effect_paths(&provider), ["/a", "/b"]);
}

#[test]
fn a_cancel_stops_the_step_in_flight_and_rolls_nothing_back() {
    let fixture = auto_approving_fixture(json!({}));
    let provider = MockProvider::start_stalling();

    let workflow = plan_two_posts(&fixture, &provider);
    let mut running = workflow.start("run", &[]);
    provider.await_effect_count(1);

    workflow.run_verb("cancel", &[]).expect_json(0);
    let run = running.finish().expect_json(2)["run"].take();
    assert_eq!(
        (as_str(&run["status"]), node_statuses(&run).as_str()),
        ("cancelled", "recovery_required cancelled cancelled")
    );
    assert_eq!(effect_paths(&provider), ["/a"]);
}

#[test]
fn a_halt_gets_in_while_a_run_commits_without_a_break() {
    const CHAIN_LENGTH: usize = 3000;
    let link = |index: usize| node(&format!("n{index}"), "checkpoint", &[&format!("n{}", index - 1)], json!({}));
    let hold = node("hold", "wait", &[], json!({"durationMs": 600_000}));
    let nodes: Vec<_> = [operation_node("n0", &[], file_write("begun", "a")), hold]
        .into_iter()
        .chain((1..CHAIN_LENGTH).map(link))
        .collect();

    for (verb, status, code) in [("pause", "paused", 0), ("cancel", "cancelled", 2)] {
        let fixture = auto_approving_fixture(json!({}));
        let workflow = TestRun::plan(&fixture, nodes.clone());
        let mut running = workflow.start("run", &[]);
        wait_for("the chain begins", || fixture.read_file("begun"));
        assert_eq!(workflow.run_verb(verb, &[]).expect_json(0)["status"], status);
        let run = running.finish().expect_json(code)["run"].take();
        assert_eq!((&run["status"], &run), (&json!(status), &workflow.inspect()));
    }
}

#[test]
fn a_run_moves_only_in_its_own_workspace() {
    let mut fixture = Fixture::new();
    let id = TestRun::plan(&fixture, [operation_node("a", &[], system_info())]).id;
    let elsewhere = fixture.root.join("elsewhere");
    std::fs::create_dir(&elsewhere).unwrap();
    fixture.set_env("MELRA_WORKSPACE", elsewhere);
    assert_starts_with(fixture.run_melra(&["workflow", "run", &id]).expect_error(), "workflow_workspace_mismatch");
}
