//! Tests of runs whose process is killed or whose answers are lost, with effects counted at the provider.

use rustix::process::Signal;

use super::*;
use crate::support::{provider::ResponseMode, pty::PtySession};

/// Builds a POST that is reconciled by asking the provider whether its path was created.
fn post_with_reconciliation(provider: &MockProvider, path: &str) -> Value {
    let url = provider.url(path);
    merge(http_post(&url), json!({"reconciliation": [merge(created_evidence(&url), json!({"settleMs": 0}))]}))
}

/// Kills a process with SIGKILL and waits until it has gone.
fn kill(mut process: Process) {
    process.signal(Signal::KILL);
    process.finish();
}

#[test]
fn a_killed_run_or_unwind_is_taken_over_and_repeats_no_effect() {
    for (stalled, code) in [("/b", 0), ("/b", 2), ("/undo-b", 2), ("/undo-a", 2)] {
        let fixture = auto_approving_fixture(json!({}));
        let quick = MockProvider::start();
        let slow = MockProvider::start_stalling();
        let send = |path| post_with_reconciliation(if path == stalled { &slow } else { &quick }, path);
        let last = operation_node("c", &["b"], if code == 0 { system_info() } else { failing_read() });
        let a = operation_node("a", &[], send("/a"));
        let b = operation_node("b", &["a"], send("/b"));
        let workflow = TestRun::plan(
            &fixture,
            [a, b, last, compensation_node("a", send("/undo-a")), compensation_node("b", send("/undo-b"))],
        );

        let running = workflow.start("run", &[]);
        slow.await_effect_count(1);
        kill(running);
        slow.release();

        let expected_statuses =
            if code == 0 { "done done done skipped skipped" } else { "done done failed compensated compensated" };
        assert_eq!(node_statuses(&workflow.run(&[], code)), expected_statuses, "{stalled}");
        let mut expected = if code == 0 { vec!["/a", "/b"] } else { vec!["/a", "/b", "/undo-b", "/undo-a"] };
        expected.retain(|path| *path != stalled);
        assert_eq!((json!(effect_paths(&quick)), slow.effect_count()), (json!(expected), 1));
    }
}

#[test]
fn inspect_says_when_a_rollback_was_cut_short() {
    let fixture = auto_approving_fixture(json!({}));
    let provider = MockProvider::start_stalling();

    let a = operation_node("a", &[], system_info());
    let b = operation_node("b", &["a"], system_info());
    let c = operation_node("c", &["b"], failing_read());
    let workflow = TestRun::plan(
        &fixture,
        [a, b, c, compensation_node("a", system_info()), compensation_node("b", http_post(&provider.url("/")))],
    );

    let mut running = workflow.start("run", &[]);
    provider.await_effect_count(1);
    running.signal(Signal::TERM);
    wait_until("it is stopping", || running.stderr().contains("Stopping"));
    provider.release();
    running.finish();
    assert_eq!(node_statuses(&workflow.inspect()), "done done failed pending compensated");

    let report = || PtySession::open(&fixture, &["workflow", "inspect", &workflow.id]).finish(0);
    assert_contains(&report(), "Next: melra workflow run");
    workflow.run(&[], 2);
    assert!(!report().contains("Next:"));
}

#[test]
fn a_signal_lets_the_step_in_flight_end_and_leaves_a_run_that_carries_on() {
    for (signal, code) in [(Signal::INT, 130), (Signal::TERM, 143)] {
        let fixture = auto_approving_fixture(json!({}));
        let provider = MockProvider::start_stalling();
        let workflow = TestRun::plan(
            &fixture,
            [operation_node("a", &[], http_post(&provider.url("/a"))), operation_node("b", &["a"], system_info())],
        );
        let mut running = workflow.start("run", &[]);
        provider.await_effect_count(1);

        running.signal(signal);
        wait_until("it is stopping", || running.stderr().contains("Stopping"));
        provider.release();
        assert_eq!((running.finish().code, node_statuses(&workflow.inspect()).as_str()), (Some(code), "done pending"));
        workflow.run(&[], 0);
        assert_eq!(provider.effect_count(), 1);
    }
}

#[test]
fn an_unknown_outcome_blocks_the_run_until_it_is_resolved() {
    for (outcome, code, expected_statuses) in
        [("applied", 0, "done done skipped"), ("not-applied", 2, "done failed compensated")]
    {
        let fixture = auto_approving_fixture(json!({}));
        let provider = MockProvider::start();
        provider.set_change_mode(ResponseMode::HangUp);
        let lost = operation_node("b", &["a"], http_post(&provider.url("/")));
        let workflow = TestRun::plan(
            &fixture,
            [operation_node("a", &[], system_info()), lost, compensation_node("a", file_write("undone", "a"))],
        );

        let blocked = workflow.run(&[], 2);
        assert_eq!(blocked["error"], "workflow_contains_unreconciled_mutation");
        assert_eq!((&workflow.run(&[], 2), fixture.read_file("undone")), (&blocked, None));
        fixture
            .run_melra(&["resolve", as_str(&blocked["nodes"]["b"]["taskIds"][0]), "--outcome", outcome])
            .expect_json(0);
        assert_eq!((node_statuses(&workflow.run(&[], code)).as_str(), provider.effect_count()), (expected_statuses, 1));
    }
}

#[test]
fn a_failed_compensation_stops_the_unwind() {
    let fixture = Fixture::new();
    let a = operation_node("a", &[], system_info());
    let b = operation_node("b", &["a"], system_info());
    let c = operation_node("c", &["b"], failing_read());
    let workflow = TestRun::plan(
        &fixture,
        [a, b, c, compensation_node("a", system_info()), compensation_node("b", failing_read())],
    );

    let run = workflow.run(&[], 2);
    assert_eq!(run["error"], "workflow_compensation_incomplete:undo-b");
    assert_eq!((node_statuses(&run).as_str(), &run), ("done done failed pending failed", &workflow.run(&[], 2)));
}

#[test]
fn a_restart_does_not_extend_a_wait() {
    let fixture = Fixture::new();
    let workflow = TestRun::plan(&fixture, [node("wait", "wait", &[], json!({"durationMs": 3000}))]);
    let running = workflow.start("run", &[]);
    let deadline = wait_for("the wait begins", || workflow.inspect()["nodes"]["wait"].get("until").cloned());
    kill(running);
    let run = workflow.run(&[], 0);
    assert_eq!(run["nodes"]["wait"]["until"], deadline);
    assert!(as_str(&run["updatedAt"]) >= as_str(&deadline));
}
