//! Settling a parked change by looking.

use melra_core::{
    evidence::Finding::*,
    task::{
        Phase,
        machine::{Command, Event},
        reconcile::{Applied, Inquiry, Resolution, checkable_evidence},
    },
};
use serde_json::{Value, json};

use crate::bench::{Bench, START, file, inquiry, item, post, remote_check, with};

const NOT_APPLIED: &str = "failed reconciliation_confirms_effect_not_applied";
const INTERRUPTED: &str = "recovery_required interrupted_mutation_requires_reconciliation";

fn parked(request: Value, already_held: &[usize]) -> Bench {
    let mut bench = Bench::new(request);
    bench.look.already_held = already_held.into();
    bench.execute();
    bench.crash();
    bench
}

fn declared() -> Value {
    with(post(), json!({"reconciliation": [remote_check(), {"type": "file_exists", "path": "done"}]}))
}

#[test]
fn declared_predicates_settle_a_task_only_by_a_definite_answer() {
    let cases = [
        (0, [item(Holds), item(Holds)], item(Holds), "verified_success"),
        (0, [item(Holds), item(Holds)], item(Misses), "recovery_required reconciliation_kernel_check_failed"),
        (29_999, [item(Misses), item(Misses)], item(Holds), "recovery_required reconciliation_settling"),
        (30_000, [item(Misses), item(Holds)], item(Holds), NOT_APPLIED),
        (0, [item(Holds), item(Misses)], item(Holds), NOT_APPLIED),
        (30_000, [item(Inconclusive), item(Holds)], item(Holds), "recovery_required reconciliation_inconclusive"),
        (0, [item(Unanswerable), item(Holds)], item(Holds), "recovery_required reconciliation_unanswerable:why"),
    ];
    for (asked_after, answers, kernel, wanted) in cases {
        let mut bench = parked(declared(), &[]);
        // The time of asking counts, however late the answer comes.
        bench.wait(60_000);
        let found = Inquiry { kernel: vec![kernel], ..inquiry(START.plus_ms(asked_after), None, answers.into()) };
        bench.send(Event::Inquired(found)).unwrap();
        assert_eq!((bench.outcome().as_str(), bench.dispatches), (wanted, 1));
    }
}

#[test]
fn a_predicate_that_held_at_the_claim_proves_nothing() {
    for answer in [item(Holds), item(Misses)] {
        let mut bench = parked(with(post(), json!({"reconciliation": [{"type": "file_exists", "path": "a"}]})), &[0]);
        bench.send(Event::Inquired(inquiry(START, None, vec![answer]))).unwrap();
        assert_eq!(bench.outcome(), "recovery_required reconciliation_inconclusive");
    }
}

#[test]
fn a_file_change_is_settled_by_the_state_of_its_files() {
    for (state, wanted) in [("after", "verified_success"), ("before", NOT_APPLIED), ("neither", INTERRUPTED)] {
        let mut bench = parked(file("write", "a"), &[]);
        bench.send(Event::Inquired(inquiry(START, Some(state), vec![]))).unwrap();
        assert_eq!(bench.outcome(), wanted);
        assert!(!matches!(bench.task.phase, Phase::Parked { ask_again: true, .. }));
    }
}

#[test]
fn files_that_could_not_be_seen_are_looked_at_again() {
    let mut bench = parked(file("write", "a"), &[]);
    bench.send(Event::Inquired(inquiry(START, None, vec![]))).unwrap();
    let step = bench.send(Event::ReconcileAsked { by_caller: false }).unwrap();
    assert!(matches!(step.commands[..], [Command::Inquire]));
}

#[test]
fn hearing_the_same_again_costs_no_commit() {
    let mut bench = parked(declared(), &[]);
    let silence = Event::Inquired(inquiry(START, None, vec![item(Inconclusive); 2]));
    assert!(!bench.send(silence.clone()).unwrap().records.is_empty());
    assert!(bench.send(silence).unwrap().records.is_empty());
}

#[test]
fn with_nothing_to_ask_only_an_operator_settles_it() {
    let cases = [(Applied::Yes, "verified_success"), (Applied::No, "failed operator_confirms_effect_not_applied")];
    for (outcome, wanted) in cases {
        let mut bench = parked(post(), &[]);
        assert!(bench.execute().commands.is_empty());
        assert_eq!(bench.outcome(), "recovery_required reconciliation_not_declared");
        let word = Event::Resolved(Resolution { outcome, note: None, operator: "cli:ana".into() });
        bench.send(word.clone()).unwrap();
        assert_eq!((bench.outcome().as_str(), bench.task.receipt_ids.len()), (wanted, 2));
        assert!(bench.send(word).unwrap_err().to_string().starts_with("task_not_resolvable:"));
    }
}

#[test]
fn a_file_change_that_is_found_done_still_waits_for_its_judge() {
    let request = with(file("write", "a"), json!({"requiredEvidence": [{"type": "semantic", "question": "Right?"}]}));
    let mut bench = Bench::new(request);
    bench.execute();
    bench.crash();
    let request = bench.world.plan.request.clone();
    let required = checkable_evidence(&request, &json!({})).map(|it| it.item(Inconclusive("?".into()))).collect();
    bench.send(Event::Inquired(Inquiry { required, ..inquiry(START, Some("after"), Vec::new()) })).unwrap();
    assert_eq!((bench.outcome().as_str(), bench.task.notes.judgements.len()), ("waiting_user", 1));
}
