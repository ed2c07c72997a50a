//! Killed processes and lost answers, with effects counted where they land.

use rustix::process::Signal;

use super::*;
use crate::support::{provider::Manner, screen::Screen};

fn reconciled(provider: &Provider, path: &str) -> Value {
    let url = provider.url(path);
    with(post(&url), json!({"reconciliation": [with(created(&url), json!({"settleMs": 0}))]}))
}

fn kill(mut process: Process) {
    process.signal(Signal::KILL);
    process.finish();
}

#[test]
fn a_killed_run_or_unwind_is_taken_over_and_repeats_no_effect() {
    for (stalled, code) in [("/b", 0), ("/b", 2), ("/undo-b", 2), ("/undo-a", 2)] {
        let site = trusting(json!({}));
        let quick = Provider::start();
        let slow = Provider::stalling();
        let send = |path| reconciled(if path == stalled { &slow } else { &quick }, path);
        let last = op("c", &["b"], if code == 0 { info() } else { doomed() });
        let (a, b) = (op("a", &[], send("/a")), op("b", &["a"], send("/b")));
        let flow = Flow::plan(&site, [a, b, last, undo("a", send("/undo-a")), undo("b", send("/undo-b"))]);
        let running = flow.start("run", &[]);
        slow.await_count(1);
        kill(running);
        slow.release();
        let ends =
            if code == 0 { "done done done skipped skipped" } else { "done done failed compensated compensated" };
        assert_eq!(statuses(&flow.run(&[], code)), ends, "{stalled}");
        let mut expected = ["/a", "/b", "/undo-b", "/undo-a"][..if code == 0 { 2 } else { 4 }].to_vec();
        expected.retain(|path| *path != stalled);
        assert_eq!((json!(paths(&quick)), slow.count()), (json!(expected), 1));
    }
}

#[test]
fn inspect_says_when_a_rollback_was_cut_short() {
    let site = trusting(json!({}));
    let provider = Provider::stalling();
    let (a, b, c) = (op("a", &[], info()), op("b", &["a"], info()), op("c", &["b"], doomed()));
    let flow = Flow::plan(&site, [a, b, c, undo("a", info()), undo("b", post(&provider.url("/")))]);
    let mut running = flow.start("run", &[]);
    provider.await_count(1);
    running.signal(Signal::TERM);
    eventually("it is stopping", || running.stderr().contains("Stopping"));
    provider.release();
    running.finish();
    assert_eq!(statuses(&flow.inspect()), "done done failed pending compensated");
    let report = || Screen::open(&site, &["workflow", "inspect", &flow.id]).finish(0);
    assert_has(&report(), "Next: melra workflow run");
    flow.run(&[], 2);
    assert!(!report().contains("Next:"));
}

#[test]
fn a_signal_lets_the_step_in_flight_end_and_leaves_a_run_that_carries_on() {
    for (signal, code) in [(Signal::INT, 130), (Signal::TERM, 143)] {
        let site = trusting(json!({}));
        let provider = Provider::stalling();
        let flow = Flow::plan(&site, [op("a", &[], post(&provider.url("/a"))), op("b", &["a"], info())]);
        let mut running = flow.start("run", &[]);
        provider.await_count(1);
        running.signal(signal);
        eventually("it is stopping", || running.stderr().contains("Stopping"));
        provider.release();
        assert_eq!((running.finish().code, statuses(&flow.inspect()).as_str()), (Some(code), "done pending"));
        flow.run(&[], 0);
        assert_eq!(provider.count(), 1);
    }
}

#[test]
fn an_unknown_outcome_parks_the_run_until_it_is_resolved() {
    for (outcome, code, ends) in [("applied", 0, "done done skipped"), ("not-applied", 2, "done failed compensated")] {
        let site = trusting(json!({}));
        let provider = Provider::start();
        provider.on_change(Manner::HangUp);
        let lost = op("b", &["a"], post(&provider.url("/")));
        let flow = Flow::plan(&site, [op("a", &[], info()), lost, undo("a", write("undone", "a"))]);
        let parked = flow.run(&[], 2);
        assert_eq!(parked["error"], "workflow_contains_unreconciled_mutation");
        assert_eq!((&flow.run(&[], 2), site.read("undone")), (&parked, None));
        site.melra(&["resolve", text(&parked["nodes"]["b"]["taskIds"][0]), "--outcome", outcome]).json(0);
        assert_eq!((statuses(&flow.run(&[], code)).as_str(), provider.count()), (ends, 1));
    }
}

#[test]
fn a_failed_compensation_stops_the_unwind() {
    let site = Site::new();
    let (a, b, c) = (op("a", &[], info()), op("b", &["a"], info()), op("c", &["b"], doomed()));
    let flow = Flow::plan(&site, [a, b, c, undo("a", info()), undo("b", doomed())]);
    let run = flow.run(&[], 2);
    assert_eq!(run["error"], "workflow_compensation_incomplete:undo-b");
    assert_eq!((statuses(&run).as_str(), &run), ("done done failed pending failed", &flow.run(&[], 2)));
}

#[test]
fn a_restart_does_not_extend_a_wait() {
    let site = Site::new();
    let flow = Flow::plan(&site, [node("wait", "wait", &[], json!({"durationMs": 3000}))]);
    let running = flow.start("run", &[]);
    let deadline = wait_for("the wait begins", || flow.inspect()["nodes"]["wait"].get("until").cloned());
    kill(running);
    let run = flow.run(&[], 0);
    assert_eq!(run["nodes"]["wait"]["until"], deadline);
    assert!(text(&run["updatedAt"]) >= text(&deadline));
}
