//! A property test: the state machine's invariants hold under any order of events and crashes.

use melra_core::{
    adapter::{Fault, Verdict},
    evidence::{Finding, Strength},
    id::ProcessId,
    task::{
        Phase, Status,
        approval::DenialReason,
        judgement::{self, Judge, Opinion},
        machine::{Event, Record, StopReason},
        reconcile::{Applied, Resolution},
        records::key,
    },
};
use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::fixture::{
    TaskFixture, evidence_item, faulted, file_request, merge, observed, post_request, remote_check, returned, verified,
};

/// Reads and changes, with and without remote evidence and questions for a judge.
fn sample_requests() -> Vec<Value> {
    let checked = json!({"requiredEvidence": [remote_check()], "reconciliation": [remote_check()]});
    let judged = |request| merge(request, json!({"requiredEvidence": [{"type": "semantic", "question": "Right?"}]}));
    vec![
        file_request("read", "a"),
        file_request("write", "a"),
        post_request(),
        merge(post_request(), checked),
        judged(post_request()),
        judged(file_request("read", "a")),
    ]
}

/// Turns two random numbers into an event, or into `None` for a crash.
///
/// `choice` picks the sort of event, and common sorts have wider ranges. `detail` holds three digits in base 4, which
/// pick what the event says. Choosing `Ticked` also moves the clock, and hands the task to another process.
fn choose_event(fixture: &mut TaskFixture, choice: u8, detail: usize) -> Option<Event> {
    let why = || "why".to_owned();
    let finding = |digit: usize| {
        evidence_item([Finding::Holds, Finding::Holds, Finding::Misses, Finding::Inconclusive][digit % 4])
    };
    let verdicts = [Verdict::Succeeded, Verdict::Succeeded, Verdict::Declined(why()), Verdict::Unknown(why())];
    let faults = [Fault::Refused(why()), Fault::Unreachable(why()), Fault::Stopped, Fault::Unknown(why())];
    let first = detail % 4;
    let second = detail / 4 % 4;
    let third = detail / 16;
    let evidence = &fixture.world.plan.request.required_evidence;
    let semantic = evidence.first().filter(|predicate| predicate.strength() == Strength::Semantic);
    let open_question = semantic.map(|predicate| predicate.to_item(Finding::Inconclusive(why())));

    Some(match choice {
        12..17 if fixture.task.status() == Status::WaitingUser => Event::Judged(Opinion {
            judgement_id: fixture.task.notes.judgements[0].judgement_id,
            verdict: judgement::Verdict::ALL[first % 3],
            rationale: None,
            judge: Judge::Operator(why()),
        }),
        0..4 => fixture.execute_event(),
        4 => fixture.approve_event(),
        5..8 => returned(verdicts[first].clone()),
        8 => faulted(
            faults[first].clone(),
            [None, None, Some(StopReason::Cancelled), Some(StopReason::OutOfTime)][second],
        ),
        9..12 => {
            verified(verdicts[first].clone(), vec![open_question.unwrap_or(finding(second))], vec![finding(third)])
        }
        12..14 => {
            let files = [None, Some("before"), Some("after"), Some("neither")][first];
            Event::ReconciliationObserved(observed(fixture.world.now, files, vec![finding(second)]))
        }
        14 => Event::Resolved(Resolution { outcome: Applied::ALL[first % 2], note: None, operator: why() }),
        15 if first == 0 => Event::Denied { reason: DenialReason::Never, note: None, approver: why() },
        15 => Event::CancelAsked,
        16 if !fixture.task.is_change() => Event::ReadRanLong,
        16 => Event::ReconcileAsked { by_caller: first == 0 },
        17 => Event::BudgetExpired,
        18 => {
            fixture.advance_clock(100_000 * first as u64);
            // Another process knows only what was committed.
            fixture.task = fixture.stored_task();
            fixture.world.process = ProcessId(Uuid::from_u128(second as u128));
            Event::Ticked
        }
        _ => return None,
    })
}

/// Checks that the store holds exactly the records and index entries that the stored task calls for.
fn assert_keys_agree_with_task(fixture: &TaskFixture) {
    let task = fixture.stored_task();
    let id = task.id;
    let mut wanted = vec![key::task(id), key::plan(id)];
    wanted.push(format!("{}{}/{id}", key::by_status(task.status()), task.updated_at.sortable()));
    wanted.extend(task.receipt_ids.iter().map(|receipt| key::receipt(*receipt)));
    match task.phase {
        Phase::Held { until, .. } => {
            wanted.push(format!("{}{}/{id}", key::APPROVALS_DUE, until.sortable()));
            if task.notes.approved_by.is_some() {
                wanted.push(format!("{}{}/{id}", key::APPROVED, until.sortable()));
            }
        }
        Phase::Judging { until, .. } => wanted.push(format!("{}{}/{id}", key::JUDGEMENTS_DUE, until.sortable())),
        Phase::Parked { .. } => wanted.push(format!("{}{id}", key::recovery_required(&task.effect_digest))),
        Phase::Running(_) if task.is_with_app() => {
            wanted.push(format!("{}{id}", key::open_app_calls(&task.location())))
        }
        Phase::Verifying(_) if task.is_change() => wanted.push(key::result(id)),
        _ => {}
    }
    wanted.extend(melra_core::task::timeline::entry_key(&task));
    wanted.sort();

    // The keys under these prefixes are checked one by one below, or are not derived from the task alone.
    let exempt = ["usage/", "circuit/", "cancel/", "open/", "undo-age/-/", "certificate/", "chain", "fact/"];
    let compared = fixture.store.keys().filter(|key| !exempt.iter().any(|prefix| key.starts_with(prefix)));
    assert_eq!(compared.cloned().collect::<Vec<_>>(), wanted);

    let open_reason = match task.phase {
        Phase::Parked { ask_again: true, .. } => Some(json!("parked")),
        _ => task.owner().map(|owner| json!({"owned_by": owner})),
    };
    assert_eq!(fixture.read::<Value>(&format!("{}{id}", key::open(&task.location()))), open_reason);
    assert!(task.status() == Status::Running || !fixture.store.contains_key(&key::cancel(id)));
    assert!(key::current_certificate(&task).is_none_or(|key| fixture.store.contains_key(&key)));
}

/// Checks that the stored task is counted once in each tally that it belongs in, and in no other.
fn assert_tallies_agree_with_task(fixture: &TaskFixture) {
    let task = fixture.stored_task();
    let mut wanted = Vec::new();
    if task.status() == Status::AwaitingApproval && task.notes.approved_by.is_none() {
        wanted.push((key::pending(None), 1));
    }
    wanted.push((key::tally(task.status()), 1));
    assert_eq!(fixture.tallies.clone().into_iter().filter(|(_, count)| *count != 0).collect::<Vec<_>>(), wanted);
}

proptest! {
    #![proptest_config(Config { cases: 800, rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..Config::default() })]

    #[test]
    fn the_invariants_hold_through_any_events_and_crashes(
        request in prop::sample::select(sample_requests()),
        metered in any::<bool>(),
        choices in prop::collection::vec((0..21_u8, 0..64_usize), 1..24),
    ) {
        let grant = json!({"id": "g", "capability": "*", "effects": ["read", "mutate"], "maxOperations": 99});
        let grants = if metered { vec![grant] } else { Vec::new() };
        let mut fixture = TaskFixture::with_rules(json!({"capabilities": grants}), request).unwrap();
        for (choice, detail) in choices {
            let before = fixture.stored_task();
            let dispatches_before = fixture.dispatches;
            let transition = match choose_event(&mut fixture, choice, detail) {
                Some(event) => fixture.send(event),
                None => Ok(fixture.crash()),
            };
            let Ok(transition) = transition else { continue };
            let after = fixture.stored_task();

            // A change is dispatched at most once, after a stored claim, and is charged only if it was sent.
            if after.is_change() {
                prop_assert!(fixture.dispatches <= 1);
                if fixture.dispatches > dispatches_before {
                    prop_assert!(transition.records.contains(&Record::Task) && after.status() == Status::Running);
                    prop_assert!(after.notes.approved_by.is_some());
                }
                let charged = fixture.world.shared.usages.get("g").map_or(0, |usage| usage.operations);
                let was_sent = fixture.dispatches == 1 && !after.ended_undispatched();
                prop_assert_eq!(charged, u64::from(metered && was_sent));
            } else {
                prop_assert_ne!(after.status(), Status::RecoveryRequired);
            }

            // A task that has ended never moves again.
            if before.status().is_final() {
                prop_assert!(fixture.task == before);
                prop_assert!(transition.records.is_empty() && transition.commands.is_empty());
            }

            // There is no success without evidence.
            if after.status() == Status::VerifiedSuccess {
                let certificate = fixture.certificate();
                let lists = [&certificate["evidence"], &certificate["kernelEvidence"]];
                let items: Vec<_> = lists.into_iter().filter_map(Value::as_array).flatten().collect();
                prop_assert!(fixture.dispatches > 0 && !items.is_empty());
                prop_assert!(items.iter().all(|item| item["passed"] == true));
            }

            assert_keys_agree_with_task(&fixture);
            assert_tallies_agree_with_task(&fixture);
            crate::audit::assert_all_is_chained(&fixture);
        }
    }
}
