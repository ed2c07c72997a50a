//! Machines that share a store: where a task may run, and how an owner that only looks dead is treated.

use melra_core::{
    adapter::{Fault, Verdict},
    evidence::Finding::*,
    id::ProcessId,
    location::Host,
    policy::Policy,
    task::{
        machine::{Command, Event, StopReason},
        records::key,
    },
};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::fixture::*;

/// A process other than the one that claims the task.
const OTHER: ProcessId = ProcessId(Uuid::max());
const SETTLING: &str = "recovery_required reconciliation_settling";
const NOT_APPLIED: &str = "failed reconciliation_confirms_effect_not_applied";

/// The policy of a process in `workspace` on the machine `host`.
///
/// A name that ends in `*` is that of the fleet's founder, and an empty name means that there is no fleet.
fn policy_at(host: &str, workspace: &str) -> Policy {
    let host = match host {
        "" => None,
        name => Some(Host { name: name.replace('*', ""), founder: name.ends_with('*') }),
    };
    Policy {
        host,
        workspace: workspace.into(),
        ..policy_from(json!({"allowedDomains": ["shop.example", "localhost"]}))
    }
}

/// Plans `request` in `/ws` on `host`, with a budget of one second.
fn planned_on(host: &str, request: Value) -> TaskFixture {
    TaskFixture::with_policy(policy_at(host, "/ws"), merge(request, json!({"budget": {"maxDurationMs": 1000}})))
        .unwrap()
}

/// A POST to `url` whose effect is visible to reconciliation within 200 ms.
fn reconcilable_post(url: &str) -> Value {
    merge(http_request("POST", url), json!({"reconciliation": [merge(remote_check(), json!({"settleMs": 200}))]}))
}

fn reconcilable_order() -> Value {
    reconcilable_post("https://shop.example/orders")
}

/// Executes the task, and has the process [`OTHER`] adopt it as if its owner had died. Returns that owner.
fn execute_and_adopt(fixture: &mut TaskFixture) -> ProcessId {
    fixture.execute();
    let owner = std::mem::replace(&mut fixture.world.process, OTHER);
    fixture.crash();
    owner
}

#[test]
fn only_an_http_request_runs_elsewhere_than_it_was_planned() {
    let with_files = merge(post_request(), json!({"reconciliation": [{"type": "file_exists", "path": "done"}]}));
    for (request, planned, (host, workspace), runs) in [
        (file_request("write", "a"), "a", ("a", "/ws"), true),
        (file_request("write", "a"), "a", ("b", "/ws"), false),
        (file_request("read", "a"), "a", ("a", "/other"), false),
        (file_request("write", "a"), "", ("a*", "/ws"), true),
        (file_request("write", "a"), "", ("b", "/ws"), false),
        (file_request("write", "a"), "a*", ("b", "/ws"), false),
        (post_request(), "a", ("b", "/other"), true),
        (post_request(), "", ("b", "/other"), true),
        (post_request(), "", ("", "/other"), false),
        (with_files, "a", ("b", "/ws"), false),
    ] {
        let mut fixture = planned_on(planned, request);
        fixture.world.policy = policy_at(host, workspace);
        let refusal = fixture.send(fixture.execute_event()).err();
        let wanted = if runs { (None, 1) } else { (Some(fixture.task.workspace_mismatch()), 0) };
        assert_eq!((refusal, fixture.dispatches), wanted, "{} from {planned} on {host}", fixture.task.capability);
    }
}

#[test]
fn evidence_keeps_an_http_request_on_its_machine_exactly_if_it_reads_a_file() {
    for (predicate, runs) in [
        (json!({"type": "result_equals", "path": "status", "value": 200}), true),
        (json!({"type": "result_contains", "path": "content", "value": "a"}), true),
        (json!({"type": "exit_code"}), true),
        (json!({"type": "url_matches", "pattern": "*"}), true),
        (json!({"type": "page_contains", "text": "a"}), true),
        (json!({"type": "semantic", "question": "Right?"}), true),
        (remote_check(), true),
        (json!({"type": "file_exists", "path": "a"}), false),
        (json!({"type": "file_absent", "path": "a"}), false),
        (json!({"type": "file_hash", "path": "a", "sha256": "0".repeat(64)}), false),
        (json!({"type": "file_contains", "path": "a", "text": "a"}), false),
    ] {
        let task = planned_on("a", merge(post_request(), json!({"requiredEvidence": [predicate]}))).task;
        assert_eq!(task.may_run_under(&policy_at("b", "/ws")), runs, "{predicate}");
    }
}

#[test]
fn machines_keep_their_own_allowances_and_circuits_and_the_founder_keeps_those_from_before_the_fleet() {
    let names = |host| {
        let task = planned_on(host, file_request("write", "a")).task;
        [key::allowances(&task.location()), key::circuit(&task), key::open(&task.location()), task.effect_digest]
    };
    assert_eq!(names("a*"), names(""));
    assert!(names("a").iter().zip(names("b")).all(|(here, there)| *here != there));
    assert_eq!(planned_on("a", post_request()).task.effect_digest, planned_on("b", post_request()).task.effect_digest);
}

#[test]
fn nothing_is_called_not_applied_while_a_silent_owner_could_still_do_it() {
    for (request, files, settled_at) in
        [(reconcilable_order(), None, 1200), (file_request("write", "a"), Some("before"), 6000)]
    {
        let mut fixture = planned_on("a", request);
        execute_and_adopt(&mut fixture);
        for (asked_after, wanted) in [(settled_at - 1, SETTLING), (settled_at, NOT_APPLIED)] {
            fixture
                .send(Event::ReconciliationObserved(observed(
                    START.plus_ms(asked_after),
                    files,
                    vec![evidence_item(Misses)],
                )))
                .unwrap();
            assert_eq!(fixture.outcome(), wanted);
        }
    }
}

#[test]
fn an_effect_that_is_there_or_an_owner_that_has_stopped_is_not_waited_for() {
    let mut fixture = planned_on("a", reconcilable_order());
    execute_and_adopt(&mut fixture);
    fixture.send(Event::ReconciliationObserved(observed(START, None, vec![evidence_item(Holds)]))).unwrap();
    assert_eq!(fixture.outcome(), "verified_success");

    let mut fixture = planned_on("a", reconcilable_order());
    fixture.execute();
    fixture.send(faulted(Fault::Unknown("reset".into()), None)).unwrap();
    fixture
        .send(Event::ReconciliationObserved(observed(START.plus_ms(200), None, vec![evidence_item(Misses)])))
        .unwrap();
    assert_eq!(fixture.outcome(), NOT_APPLIED);
}

#[test]
fn a_late_result_settles_a_task_that_requires_recovery_only_if_it_comes_from_the_owner() {
    let proved = || verified(Verdict::Succeeded, vec![evidence_item(Holds)], Vec::new());
    for (events, wanted) in [
        (vec![returned(Verdict::Succeeded), proved()], "verified_success"),
        (vec![proved()], "verified_success"),
        (vec![faulted(Fault::Stopped, Some(StopReason::Interrupted))], "cancelled"),
    ] {
        for (host, by_owner) in [("a", true), ("a", false), ("", true)] {
            let mut fixture = planned_on(host, post_request());
            let owner = execute_and_adopt(&mut fixture);
            fixture.world.process = if by_owner { owner } else { OTHER };
            fixture.send_all(&events);
            let wanted = if by_owner && host == "a" { wanted } else { "recovery_required" };
            assert_eq!((fixture.stored_task().status().name(), fixture.dispatches), (wanted, 1));
        }
    }
}

#[test]
fn a_process_that_is_cut_off_stops_all_but_the_wait_for_an_answer() {
    for (request, stops) in [
        (post_request(), false),
        (http_request("GET", "https://shop.example"), true),
        (file_request("write", "a"), true),
    ] {
        let mut fixture = planned_on("a", request);
        fixture.execute();
        let commands = fixture.send(Event::SessionLost).unwrap().commands;
        assert_eq!(matches!(commands[..], [Command::Stop(StopReason::Interrupted)]), stops);
        assert_eq!(fixture.task.time_left(START.plus_ms(400)).unwrap().as_millis(), 600);
    }
}

#[test]
fn a_request_is_reconciled_unasked_only_where_the_answer_would_be_the_same() {
    let local = reconcilable_post("http://localhost:1/x");
    let other_rules = Policy { digest: "other".into(), ..policy_at("b", "/ws") };
    for (request, adopter, asks) in [
        (reconcilable_order(), policy_at("b", "/other"), true),
        (reconcilable_order(), other_rules, false),
        (local.clone(), policy_at("a", "/other"), true),
        (local, policy_at("b", "/ws"), false),
        (file_request("write", "a"), policy_at("b", "/ws"), false),
    ] {
        let mut fixture = planned_on("a", request);
        fixture.execute();
        fixture.world.process = OTHER;
        fixture.world.policy = adopter;
        assert_eq!(matches!(fixture.crash().commands[..], [Command::Reconcile]), asks, "{}", fixture.task.target);
    }
}
