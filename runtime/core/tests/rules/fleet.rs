//! Where a task of a fleet may run, and what is made of an owner that only looks dead.

use melra_core::{
    adapter::{Fault, Verdict},
    evidence::Finding::*,
    id::ProcessId,
    place::Host,
    policy::Policy,
    task::{
        machine::{Command, Event, Step, Stop},
        records::key,
    },
};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::bench::*;

const OTHER: ProcessId = ProcessId(Uuid::max());
const SETTLING: &str = "recovery_required reconciliation_settling";
const NOT_APPLIED: &str = "failed reconciliation_confirms_effect_not_applied";

/// A name that ends in `*` is the founder's, and an empty one is no fleet's.
fn at(host: &str, workspace: &str) -> Policy {
    let host = (!host.is_empty()).then(|| Host { name: host.replace('*', ""), founder: host.ends_with('*') });
    Policy { host, workspace: workspace.into(), ..policy(json!({"allowedDomains": ["shop.example", "localhost"]})) }
}

fn planned_on(host: &str, request: Value) -> Bench {
    Bench::with_policy(at(host, "/ws"), with(request, json!({"budget": {"maxDurationMs": 1000}}))).unwrap()
}

fn reconciled(url: &str) -> Value {
    with(http("POST", url), json!({"reconciliation": [with(remote_check(), json!({"settleMs": 200}))]}))
}

fn order() -> Value {
    reconciled("https://shop.example/orders")
}

/// Returns the owner, and the adopter's step.
fn adopt(bench: &mut Bench) -> (ProcessId, Step) {
    bench.execute();
    (std::mem::replace(&mut bench.world.me, OTHER), bench.crash())
}

#[test]
fn only_a_request_runs_elsewhere_than_it_was_planned() {
    let with_files = with(post(), json!({"reconciliation": [{"type": "file_exists", "path": "done"}]}));
    for (request, planned, (host, workspace), runs) in [
        (file("write", "a"), "a", ("a", "/ws"), true),
        (file("write", "a"), "a", ("b", "/ws"), false),
        (file("read", "a"), "a", ("a", "/other"), false),
        (file("write", "a"), "", ("a*", "/ws"), true),
        (file("write", "a"), "", ("b", "/ws"), false),
        (file("write", "a"), "a*", ("b", "/ws"), false),
        (post(), "a", ("b", "/other"), true),
        (post(), "", ("b", "/other"), true),
        (post(), "", ("", "/other"), false),
        (with_files, "a", ("b", "/ws"), false),
    ] {
        let mut bench = planned_on(planned, request);
        bench.world.policy = at(host, workspace);
        let refusal = bench.send(bench.execution()).err();
        let wanted = ((!runs).then(|| bench.task.belongs_elsewhere()), usize::from(runs));
        assert_eq!((refusal, bench.dispatches), wanted, "{} from {planned} on {host}", bench.task.capability);
    }
}

#[test]
fn machines_keep_their_own_allowances_and_circuits_and_the_founder_keeps_its_homes() {
    let names = |host| {
        let task = planned_on(host, file("write", "a")).task;
        [key::allowances(&task.place()), key::circuit(&task), key::open(&task.place()), task.effect_digest]
    };
    assert_eq!(names("a*"), names(""));
    assert!(names("a").iter().zip(names("b")).all(|(here, there)| *here != there));
    assert_eq!(planned_on("a", post()).task.effect_digest, planned_on("b", post()).task.effect_digest);
}

#[test]
fn nothing_is_called_not_applied_while_a_silent_owner_could_still_do_it() {
    for (request, files, settled_at) in [(order(), None, 1200), (file("write", "a"), Some("before"), 6000)] {
        let mut bench = planned_on("a", request);
        adopt(&mut bench);
        for (asked_after, wanted) in [(settled_at - 1, SETTLING), (settled_at, NOT_APPLIED)] {
            bench.send(Event::Inquired(inquiry(START.plus_ms(asked_after), files, vec![item(Misses)]))).unwrap();
            assert_eq!(bench.outcome(), wanted);
        }
    }
}

#[test]
fn an_effect_that_is_there_or_an_owner_that_has_stopped_is_not_waited_for() {
    let mut bench = planned_on("a", order());
    adopt(&mut bench);
    bench.send(Event::Inquired(inquiry(START, None, vec![item(Holds)]))).unwrap();
    assert_eq!(bench.outcome(), "verified_success");

    let mut bench = planned_on("a", order());
    bench.execute();
    bench.send(faulted(Fault::Unknown("reset".into()), None)).unwrap();
    bench.send(Event::Inquired(inquiry(START.plus_ms(200), None, vec![item(Misses)]))).unwrap();
    assert_eq!(bench.outcome(), NOT_APPLIED);
}

#[test]
fn a_late_result_settles_a_parked_task_if_it_is_its_owners() {
    let proved = || verified(Verdict::Succeeded, vec![item(Holds)], Vec::new());
    for (events, wanted) in [
        (vec![returned(Verdict::Succeeded), proved()], "verified_success"),
        (vec![proved()], "verified_success"),
        (vec![faulted(Fault::Stopped, Some(Stop::Interrupted))], "cancelled"),
    ] {
        for (host, by_owner) in [("a", true), ("a", false), ("", true)] {
            let mut bench = planned_on(host, post());
            let (owner, _) = adopt(&mut bench);
            bench.world.me = if by_owner { owner } else { OTHER };
            events.iter().for_each(|event| drop(bench.send(event.clone()).unwrap()));
            let wanted = if by_owner && host == "a" { wanted } else { "recovery_required" };
            assert_eq!((bench.stored().status().name(), bench.dispatches), (wanted, 1));
        }
    }
}

#[test]
fn a_process_that_is_cut_off_stops_all_but_the_wait_for_an_answer() {
    for (request, stops) in [(post(), false), (http("GET", "https://shop.example"), true), (file("write", "a"), true)] {
        let mut bench = planned_on("a", request);
        bench.execute();
        let commands = bench.send(Event::CutOff).unwrap().commands;
        assert_eq!(matches!(commands[..], [Command::Stop(Stop::Interrupted)]), stops);
        assert_eq!(bench.task.time_left(START.plus_ms(400)).unwrap().as_millis(), 600);
    }
}

#[test]
fn a_request_is_reconciled_unasked_only_where_the_answer_would_be_the_same() {
    let local = reconciled("http://localhost:1/x");
    let other_rules = Policy { digest: "other".into(), ..at("b", "/ws") };
    for (request, adopter, asks) in [
        (order(), at("b", "/other"), true),
        (order(), other_rules, false),
        (local.clone(), at("a", "/other"), true),
        (local, at("b", "/ws"), false),
        (file("write", "a"), at("b", "/ws"), false),
    ] {
        let mut bench = planned_on("a", request);
        bench.execute();
        (bench.world.me, bench.world.policy) = (OTHER, adopter);
        assert_eq!(matches!(bench.crash().commands[..], [Command::Inquire]), asks, "{}", bench.task.target);
    }
}
