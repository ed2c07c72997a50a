//! The state machine, story by story.

use melra_core::{
    adapter::{Fault, Verdict::*},
    evidence::Finding::*,
    id::{ApprovalId, ProcessId},
    policy::circuit::Circuit,
    refusal::Refusal,
    task::{
        approval::{Answer, DenialReason},
        machine::{Command, Event, Event::*, Record, Stop},
        records::key,
    },
};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::bench::{Bench, START, faulted, file, item, policy, post, remote_check, returned, verified, with};

fn play(request: Value, events: &[Event]) -> Bench {
    let mut bench = Bench::new(request);
    bench.execute();
    events.iter().for_each(|event| drop(bench.send(event.clone()).unwrap()));
    bench
}

fn lost(stopped: Option<Stop>) -> Event {
    faulted(Fault::Unknown("lost".into()), stopped)
}

#[test]
fn a_change_is_never_stored_as_verifying_without_its_result() {
    let bench = play(post(), &[returned(Succeeded), Lingered]);
    assert_eq!((bench.task.status().name(), bench.stored().status().name()), ("verifying", "running"));
}

#[test]
fn a_change_ends_by_what_came_back_and_is_never_sent_again() {
    let checked = |evidence, kernel| vec![returned(Succeeded), verified(Succeeded, vec![evidence], vec![kernel])];
    let declined = vec![returned(Declined("no".into())), verified(Declined("no".into()), vec![item(Holds)], vec![])];
    let cases = [
        (checked(item(Holds), item(Holds)), "verified_success"),
        (checked(item(Misses), item(Holds)), "partial evidence_not_met:check: why"),
        (checked(item(Inconclusive), item(Holds)), "partial evidence_not_met:check: why"),
        (checked(item(Holds), item(Misses)), "partial evidence_not_met:check: why"),
        (declined, "failed no"),
        (vec![faulted(Fault::Refused("ENOENT".into()), None)], "failed ENOENT"),
        (vec![faulted(Fault::Unreachable("down".into()), None)], "failed down"),
        (vec![faulted(Fault::Stopped, Some(Stop::Cancelled))], "cancelled task_cancelled"),
        (vec![faulted(Fault::Stopped, Some(Stop::OutOfTime))], "budget_exhausted task_budget_exhausted"),
        (vec![returned(Unknown("502".into()))], "recovery_required effect_outcome_unknown:502"),
        (vec![lost(None), CancelAsked, returned(Succeeded)], "recovery_required effect_outcome_unknown:lost"),
        (vec![lost(Some(Stop::Cancelled))], "recovery_required effect_outcome_unknown:task_cancelled"),
        (vec![lost(Some(Stop::OutOfTime))], "recovery_required effect_outcome_unknown:task_budget_exhausted"),
        (vec![Restarted, Restarted], "recovery_required interrupted_mutation_requires_reconciliation"),
    ];
    for (events, wanted) in cases {
        let bench = play(post(), &events);
        assert_eq!((bench.outcome().as_str(), bench.dispatches, bench.task.receipt_ids.len()), (wanted, 1, 1));
    }
}

#[test]
fn a_read_is_retried_within_its_budget_and_never_parks() {
    let cases = [
        (vec![lost(None), returned(Succeeded), verified(Succeeded, vec![], vec![])], "verified_success", 2),
        (vec![lost(None); 3], "failed effect_outcome_unknown:lost", 3),
        (vec![faulted(Fault::Refused("ENOENT".into()), None)], "failed ENOENT", 1),
        (vec![lost(Some(Stop::OutOfTime))], "budget_exhausted task_budget_exhausted", 1),
        (vec![lost(Some(Stop::Cancelled))], "cancelled task_cancelled", 1),
        (vec![Lingered, Restarted], "planned interrupted_read_ready_for_retry", 1),
    ];
    for (events, wanted, dispatches) in cases {
        let bench = play(file("read", "a"), &events);
        assert_eq!((bench.outcome().as_str(), bench.dispatches), (wanted, dispatches));
    }
}

#[test]
fn only_the_exact_answer_in_time_approves() {
    let mut bench = Bench::new(post());
    let challenge = bench.task.challenge().unwrap().clone();
    let right = Answer { approval_id: challenge.approval_id, phrase: challenge.phrase() };
    let cases = [
        (0, None, Refusal::ApprovalRequired),
        (0, Some(Answer { approval_id: ApprovalId(Uuid::max()), ..right.clone() }), Refusal::ApprovalIdMismatch),
        (0, Some(Answer { phrase: right.phrase.to_lowercase(), ..right.clone() }), Refusal::ApprovalPhraseMismatch),
        (300_000, Some(right), Refusal::ApprovalExpired),
    ];
    for (wait, answer, wanted) in cases {
        bench.wait(wait);
        assert_eq!(bench.send(ExecuteAsked { answer, look: bench.look.clone() }).err(), Some(wanted));
    }
    bench.send(Ticked).unwrap();
    assert_eq!((bench.outcome().as_str(), bench.dispatches), ("cancelled approval_expired", 0));
    assert_eq!(bench.send(bench.execution()).err(), Some(Refusal::ApprovalExpired));
}

#[test]
fn an_operators_approval_binds_what_was_shown_and_lasts_one_more_ttl() {
    for (wait, wanted) in [(299_999, None), (300_000, Some(Refusal::ApprovalExpired))] {
        let mut bench = Bench::new(post());
        let other = Bench::new(with(post(), json!({"goal": "another"}))).approval();
        assert_eq!(bench.send(other).err(), Some(Refusal::ApprovalRenderMismatch));
        bench.wait(299_999);
        assert!(bench.send(bench.approval()).unwrap().commands.is_empty());
        bench.wait(wait);
        assert_eq!(bench.send(ExecuteAsked { answer: None, look: bench.look.clone() }).err(), wanted);
    }
}

#[test]
fn a_denial_cancels_even_an_approved_task() {
    let mut bench = Bench::new(post());
    bench.send(bench.approval()).unwrap();
    bench.send(Denied { reason: DenialReason::NotNow, note: None, approver: "cli:ana".into() }).unwrap();
    assert_eq!(bench.outcome(), "cancelled approval_denied:not_now");
    assert_eq!(bench.send(bench.execution()).unwrap_err().to_string(), "task_not_executable:cancelled");
}

#[test]
fn execute_looks_again_at_policy_the_breaker_and_the_world() {
    type Change = fn(&mut Bench);
    let cases: [(Change, &str); _] = [
        (|it| it.world.policy = policy(json!({"mutations": "deny"})), "policy_blocked"),
        (|it| it.world.meters.circuit = Some(Circuit { failures: 3, since: START }), "failed circuit_open:a"),
        (|it| it.look.survey = Err(Fault::Refused("path_reserved".into())), "failed path_reserved"),
    ];
    for (change, wanted) in cases {
        let mut bench = Bench::new(file("write", "a"));
        change(&mut bench);
        bench.execute();
        assert_eq!((bench.outcome().as_str(), bench.dispatches, bench.task.ended_undispatched()), (wanted, 0, true));
    }
    let mut bench = Bench::new(post());
    bench.world.policy.workspace = "/elsewhere".into();
    assert_eq!(bench.send(bench.execution()).err(), Some(Refusal::WorkspaceMismatch(bench.task.workspace.clone())));
}

#[test]
fn only_a_target_that_did_not_answer_counts_against_the_breaker() {
    let cases = [
        (vec![faulted(Fault::Unreachable("down".into()), None)], true),
        (vec![lost(Some(Stop::OutOfTime))], true),
        (vec![returned(Faltered("500".into())), verified(Faltered("500".into()), vec![], vec![])], true),
        (vec![returned(Declined("404".into())), verified(Declined("404".into()), vec![], vec![])], false),
        (vec![faulted(Fault::Refused("ENOENT".into()), None)], false),
        (vec![lost(Some(Stop::Cancelled))], false),
    ];
    for (events, counts) in cases {
        assert_eq!(play(post(), &events).world.meters.circuit.is_some(), counts, "{events:?}");
    }
}

#[test]
fn a_cancel_from_another_process_leaves_only_a_mark() {
    let mut bench = play(post(), &[]);
    bench.world.me = ProcessId(Uuid::max());
    let step = bench.send(CancelAsked).unwrap();
    assert_eq!((step.records, step.commands.len()), (vec![Record::CancelMark], 0));
}

#[test]
fn a_result_is_kept_while_a_remote_party_is_asked() {
    let mut bench = play(with(post(), json!({"requiredEvidence": [remote_check()]})), &[returned(Succeeded)]);
    assert!(matches!(bench.crash().commands[..], [Command::Verify(None)]));
    assert!(bench.store.contains_key(&key::result(bench.task.id)));
    bench.send(verified(Succeeded, vec![item(Holds)], vec![])).unwrap();
    assert_eq!((bench.outcome().as_str(), bench.dispatches), ("verified_success", 1));
}
