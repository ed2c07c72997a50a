//! How a change of unknown outcome is settled: by its files, by its declared predicates, or by an operator.

use melra_core::{
    evidence::Finding::*,
    task::{
        Phase,
        machine::{Command, Event},
        reconcile::{Applied, ReconciliationObservation, Resolution, checkable_evidence},
    },
};
use serde_json::{Value, json};

use crate::fixture::{START, TaskFixture, evidence_item, file_request, merge, observed, post_request, remote_check};

const NOT_APPLIED: &str = "failed reconciliation_confirms_effect_not_applied";
const INTERRUPTED: &str = "recovery_required interrupted_mutation_requires_reconciliation";

/// Executes `request` and crashes. `already_held` are the positions of the predicates that held before the claim.
fn crash_while_running(request: Value, already_held: &[usize]) -> TaskFixture {
    let mut fixture = TaskFixture::new(request);
    fixture.observation.already_held = already_held.into();
    fixture.execute();
    fixture.crash();
    fixture
}

/// A POST that declares two reconciliation predicates: a remote one, and one on a file.
fn post_with_reconciliation() -> Value {
    merge(post_request(), json!({"reconciliation": [remote_check(), {"type": "file_exists", "path": "done"}]}))
}

#[test]
fn declared_predicates_settle_a_task_only_by_a_definite_answer() {
    let cases = [
        (0, [evidence_item(Holds), evidence_item(Holds)], evidence_item(Holds), "verified_success"),
        (
            0,
            [evidence_item(Holds), evidence_item(Holds)],
            evidence_item(Misses),
            "recovery_required reconciliation_kernel_check_failed",
        ),
        (
            29_999,
            [evidence_item(Misses), evidence_item(Misses)],
            evidence_item(Holds),
            "recovery_required reconciliation_settling",
        ),
        (30_000, [evidence_item(Misses), evidence_item(Holds)], evidence_item(Holds), NOT_APPLIED),
        (0, [evidence_item(Holds), evidence_item(Misses)], evidence_item(Holds), NOT_APPLIED),
        (
            30_000,
            [evidence_item(Inconclusive), evidence_item(Holds)],
            evidence_item(Holds),
            "recovery_required reconciliation_inconclusive",
        ),
        (
            0,
            [evidence_item(Unanswerable), evidence_item(Holds)],
            evidence_item(Holds),
            "recovery_required reconciliation_unanswerable:why",
        ),
    ];
    for (asked_after, answers, kernel, wanted) in cases {
        let mut fixture = crash_while_running(post_with_reconciliation(), &[]);
        // The time of asking counts, however late the answer comes.
        fixture.advance_clock(60_000);
        let found = ReconciliationObservation {
            kernel: vec![kernel],
            ..observed(START.plus_ms(asked_after), None, answers.into())
        };
        fixture.send(Event::ReconciliationObserved(found)).unwrap();
        assert_eq!((fixture.outcome().as_str(), fixture.dispatches), (wanted, 1));
    }
}

#[test]
fn a_predicate_that_held_at_the_claim_proves_nothing() {
    for answer in [evidence_item(Holds), evidence_item(Misses)] {
        let mut fixture = crash_while_running(
            merge(post_request(), json!({"reconciliation": [{"type": "file_exists", "path": "a"}]})),
            &[0],
        );
        fixture.send(Event::ReconciliationObserved(observed(START, None, vec![answer]))).unwrap();
        assert_eq!(fixture.outcome(), "recovery_required reconciliation_inconclusive");
    }
}

#[test]
fn a_file_change_is_settled_by_the_state_of_its_files() {
    for (state, wanted) in [("after", "verified_success"), ("before", NOT_APPLIED), ("neither", INTERRUPTED)] {
        let mut fixture = crash_while_running(file_request("write", "a"), &[]);
        fixture.send(Event::ReconciliationObserved(observed(START, Some(state), vec![]))).unwrap();
        assert_eq!(fixture.outcome(), wanted);
        assert!(!matches!(fixture.task.phase, Phase::Parked { ask_again: true, .. }));
    }
}

#[test]
fn files_that_could_not_be_seen_are_looked_at_again() {
    let mut fixture = crash_while_running(file_request("write", "a"), &[]);
    fixture.send(Event::ReconciliationObserved(observed(START, None, vec![]))).unwrap();
    let transition = fixture.send(Event::ReconcileAsked { by_caller: false }).unwrap();
    assert!(matches!(transition.commands[..], [Command::Reconcile]));
}

#[test]
fn getting_the_same_answers_again_costs_no_commit() {
    let mut fixture = crash_while_running(post_with_reconciliation(), &[]);
    let silence = Event::ReconciliationObserved(observed(START, None, vec![evidence_item(Inconclusive); 2]));
    assert!(!fixture.send(silence.clone()).unwrap().records.is_empty());
    assert!(fixture.send(silence).unwrap().records.is_empty());
}

#[test]
fn with_nothing_to_ask_only_an_operator_settles_it() {
    let cases = [(Applied::Yes, "verified_success"), (Applied::No, "failed operator_confirms_effect_not_applied")];
    for (outcome, wanted) in cases {
        let mut fixture = crash_while_running(post_request(), &[]);
        assert!(fixture.execute().commands.is_empty());
        assert_eq!(fixture.outcome(), "recovery_required reconciliation_not_declared");
        let resolution = Event::Resolved(Resolution { outcome, note: None, operator: "cli:ana".into() });
        fixture.send(resolution.clone()).unwrap();
        assert_eq!((fixture.outcome().as_str(), fixture.task.receipt_ids.len()), (wanted, 2));
        assert!(fixture.send(resolution).unwrap_err().to_string().starts_with("task_not_resolvable:"));
    }
}

#[test]
fn a_file_change_that_is_found_done_still_waits_for_its_judge() {
    let request =
        merge(file_request("write", "a"), json!({"requiredEvidence": [{"type": "semantic", "question": "Right?"}]}));
    let mut fixture = TaskFixture::new(request);
    fixture.execute();
    fixture.crash();
    let request = fixture.world.plan.request.clone();
    let required =
        checkable_evidence(&request, &json!({})).map(|predicate| predicate.to_item(Inconclusive("?".into()))).collect();
    fixture
        .send(Event::ReconciliationObserved(ReconciliationObservation {
            required,
            ..observed(START, Some("after"), Vec::new())
        }))
        .unwrap();
    assert_eq!((fixture.outcome().as_str(), fixture.task.notes.judgements.len()), ("waiting_user", 1));
}
