//! The task state machine: how each sequence of events ends.

use melra_core::{
    adapter::{Fault, Verdict::*},
    evidence::Finding::*,
    id::{ApprovalId, ProcessId},
    policy::circuit::Circuit,
    refusal::Refusal,
    task::{
        approval::{Answer, DenialReason},
        machine::{Command, Event, Record, StopReason},
        records::key,
    },
};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::fixture::{
    START, TaskFixture, evidence_item, faulted, file_request, merge, policy_from, post_request, remote_check, returned,
    verified,
};

/// Plans and executes `request`, and then sends it `events`.
fn execute_then(request: Value, events: &[Event]) -> TaskFixture {
    let mut fixture = TaskFixture::new(request);
    fixture.execute();
    fixture.send_all(events);
    fixture
}

/// The event of a dispatch whose outcome is unknown.
fn outcome_lost(stopped: Option<StopReason>) -> Event {
    faulted(Fault::Unknown("lost".into()), stopped)
}

#[test]
fn a_change_is_never_stored_as_verifying_without_its_result() {
    let fixture = execute_then(post_request(), &[returned(Succeeded), Event::ReadRanLong]);
    assert_eq!((fixture.task.status().name(), fixture.stored_task().status().name()), ("verifying", "running"));
}

#[test]
fn a_change_ends_by_what_came_back_and_is_never_sent_again() {
    let checked = |evidence, kernel| vec![returned(Succeeded), verified(Succeeded, vec![evidence], vec![kernel])];
    let declined =
        vec![returned(Declined("no".into())), verified(Declined("no".into()), vec![evidence_item(Holds)], vec![])];
    let cases = [
        (checked(evidence_item(Holds), evidence_item(Holds)), "verified_success"),
        (checked(evidence_item(Misses), evidence_item(Holds)), "partial evidence_not_met:check: why"),
        (checked(evidence_item(Inconclusive), evidence_item(Holds)), "partial evidence_not_met:check: why"),
        (checked(evidence_item(Holds), evidence_item(Misses)), "partial evidence_not_met:check: why"),
        (declined, "failed no"),
        (vec![faulted(Fault::Refused("ENOENT".into()), None)], "failed ENOENT"),
        (vec![faulted(Fault::Unreachable("down".into()), None)], "failed down"),
        (vec![faulted(Fault::Stopped, Some(StopReason::Cancelled))], "cancelled task_cancelled"),
        (vec![faulted(Fault::Stopped, Some(StopReason::OutOfTime))], "budget_exhausted task_budget_exhausted"),
        (vec![returned(Unknown("502".into()))], "recovery_required effect_outcome_unknown:502"),
        (
            vec![outcome_lost(None), Event::CancelAsked, returned(Succeeded)],
            "recovery_required effect_outcome_unknown:lost",
        ),
        (vec![outcome_lost(Some(StopReason::Cancelled))], "recovery_required effect_outcome_unknown:task_cancelled"),
        (
            vec![outcome_lost(Some(StopReason::OutOfTime))],
            "recovery_required effect_outcome_unknown:task_budget_exhausted",
        ),
        (vec![Event::Restarted, Event::Restarted], "recovery_required interrupted_mutation_requires_reconciliation"),
    ];
    for (events, wanted) in cases {
        let fixture = execute_then(post_request(), &events);
        assert_eq!((fixture.outcome().as_str(), fixture.dispatches, fixture.task.receipt_ids.len()), (wanted, 1, 1));
    }
}

#[test]
fn a_read_is_retried_within_its_budget_and_never_requires_recovery() {
    let cases = [
        (vec![outcome_lost(None), returned(Succeeded), verified(Succeeded, vec![], vec![])], "verified_success", 2),
        (vec![outcome_lost(None); 3], "failed effect_outcome_unknown:lost", 3),
        (vec![faulted(Fault::Refused("ENOENT".into()), None)], "failed ENOENT", 1),
        (vec![outcome_lost(Some(StopReason::OutOfTime))], "budget_exhausted task_budget_exhausted", 1),
        (vec![outcome_lost(Some(StopReason::Cancelled))], "cancelled task_cancelled", 1),
        (vec![Event::ReadRanLong, Event::Restarted], "planned interrupted_read_ready_for_retry", 1),
    ];
    for (events, wanted, dispatches) in cases {
        let fixture = execute_then(file_request("read", "a"), &events);
        assert_eq!((fixture.outcome().as_str(), fixture.dispatches), (wanted, dispatches));
    }
}

#[test]
fn only_the_exact_answer_in_time_approves() {
    let mut fixture = TaskFixture::new(post_request());
    let challenge = fixture.task.challenge().unwrap().clone();
    let right = Answer { approval_id: challenge.approval_id, phrase: challenge.phrase() };
    let cases = [
        (0, None, Refusal::ApprovalRequired),
        (0, Some(Answer { approval_id: ApprovalId(Uuid::max()), ..right.clone() }), Refusal::ApprovalIdMismatch),
        (0, Some(Answer { phrase: right.phrase.to_lowercase(), ..right.clone() }), Refusal::ApprovalPhraseMismatch),
        (300_000, Some(right), Refusal::ApprovalExpired),
    ];
    for (wait, answer, wanted) in cases {
        fixture.advance_clock(wait);
        assert_eq!(
            fixture.send(Event::ExecuteAsked { answer, observation: fixture.observation.clone() }).err(),
            Some(wanted)
        );
    }
    fixture.send(Event::Ticked).unwrap();
    assert_eq!((fixture.outcome().as_str(), fixture.dispatches), ("cancelled approval_expired", 0));
    assert_eq!(fixture.send(fixture.execute_event()).err(), Some(Refusal::ApprovalExpired));
}

#[test]
fn an_operators_approval_binds_what_was_shown_and_lasts_one_more_ttl() {
    for (wait, wanted) in [(299_999, None), (300_000, Some(Refusal::ApprovalExpired))] {
        let mut fixture = TaskFixture::new(post_request());
        let other = TaskFixture::new(merge(post_request(), json!({"goal": "another"}))).approve_event();
        assert_eq!(fixture.send(other).err(), Some(Refusal::ApprovalRenderMismatch));
        fixture.advance_clock(299_999);
        assert!(fixture.send(fixture.approve_event()).unwrap().commands.is_empty());
        fixture.advance_clock(wait);
        assert_eq!(
            fixture.send(Event::ExecuteAsked { answer: None, observation: fixture.observation.clone() }).err(),
            wanted
        );
    }
}

#[test]
fn a_denial_cancels_even_an_approved_task() {
    let mut fixture = TaskFixture::new(post_request());
    fixture.send(fixture.approve_event()).unwrap();
    fixture.send(Event::Denied { reason: DenialReason::NotNow, note: None, approver: "cli:ana".into() }).unwrap();
    assert_eq!(fixture.outcome(), "cancelled approval_denied:not_now");
    assert_eq!(fixture.send(fixture.execute_event()).unwrap_err().to_string(), "task_not_executable:cancelled");
}

#[test]
fn execute_looks_again_at_policy_the_breaker_and_the_world() {
    type Change = fn(&mut TaskFixture);
    let cases: [(Change, &str); _] = [
        (|fixture| fixture.world.policy = policy_from(json!({"mutations": "deny"})), "policy_blocked"),
        (|fixture| fixture.world.shared.circuit = Some(Circuit { failures: 3, since: START }), "failed circuit_open:a"),
        (|fixture| fixture.observation.survey = Err(Fault::Refused("path_reserved".into())), "failed path_reserved"),
    ];
    for (change, wanted) in cases {
        let mut fixture = TaskFixture::new(file_request("write", "a"));
        change(&mut fixture);
        fixture.execute();
        assert_eq!(
            (fixture.outcome().as_str(), fixture.dispatches, fixture.task.ended_undispatched()),
            (wanted, 0, true)
        );
    }
    let mut fixture = TaskFixture::new(post_request());
    fixture.world.policy.workspace = "/elsewhere".into();
    assert_eq!(
        fixture.send(fixture.execute_event()).err(),
        Some(Refusal::WorkspaceMismatch(fixture.task.workspace.clone()))
    );
}

#[test]
fn only_a_target_that_did_not_answer_counts_against_the_breaker() {
    let cases = [
        (vec![faulted(Fault::Unreachable("down".into()), None)], true),
        (vec![outcome_lost(Some(StopReason::OutOfTime))], true),
        (vec![returned(Faltered("500".into())), verified(Faltered("500".into()), vec![], vec![])], true),
        (vec![returned(Declined("404".into())), verified(Declined("404".into()), vec![], vec![])], false),
        (vec![faulted(Fault::Refused("ENOENT".into()), None)], false),
        (vec![outcome_lost(Some(StopReason::Cancelled))], false),
    ];
    for (events, counts) in cases {
        assert_eq!(execute_then(post_request(), &events).world.shared.circuit.is_some(), counts, "{events:?}");
    }
}

#[test]
fn a_cancel_from_another_process_only_stores_a_request_to_stop() {
    let mut fixture = execute_then(post_request(), &[]);
    fixture.world.process = ProcessId(Uuid::max());
    let transition = fixture.send(Event::CancelAsked).unwrap();
    assert_eq!((transition.records, transition.commands.len()), (vec![Record::CancelRequest], 0));
}

#[test]
fn a_result_is_kept_while_a_remote_party_is_asked() {
    let mut fixture =
        execute_then(merge(post_request(), json!({"requiredEvidence": [remote_check()]})), &[returned(Succeeded)]);
    assert!(matches!(fixture.crash().commands[..], [Command::Verify(None)]));
    assert!(fixture.store.contains_key(&key::result(fixture.task.id)));
    fixture.send(verified(Succeeded, vec![evidence_item(Holds)], vec![])).unwrap();
    assert_eq!((fixture.outcome().as_str(), fixture.dispatches), ("verified_success", 1));
}
