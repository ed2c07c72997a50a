//! The invariants, under any order of events and crashes.

use melra_core::{
    adapter::{Fault, Verdict},
    evidence::{Finding, Strength},
    id::ProcessId,
    task::{
        Phase, Status,
        approval::DenialReason,
        judgement::{self, Judge, Opinion},
        machine::{Event, Record, Stop},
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

use crate::bench::{Bench, faulted, file, inquiry, item, post, remote_check, returned, verified, with};

fn requests() -> Vec<Value> {
    let checked = json!({"requiredEvidence": [remote_check()], "reconciliation": [remote_check()]});
    let judged = |request| with(request, json!({"requiredEvidence": [{"type": "semantic", "question": "Right?"}]}));
    vec![
        file("read", "a"),
        file("write", "a"),
        post(),
        with(post(), checked),
        judged(post()),
        judged(file("read", "a")),
    ]
}

/// `None` is a crash.
fn event(bench: &mut Bench, choice: u8, detail: usize) -> Option<Event> {
    let why = || "why".to_owned();
    let finding = |at: usize| item([Finding::Holds, Finding::Holds, Finding::Misses, Finding::Inconclusive][at % 4]);
    let verdicts = [Verdict::Succeeded, Verdict::Succeeded, Verdict::Declined(why()), Verdict::Unknown(why())];
    let faults = [Fault::Refused(why()), Fault::Unreachable(why()), Fault::Stopped, Fault::Unknown(why())];
    let first = detail % 4;
    let second = detail / 4 % 4;
    let third = detail / 16;
    let evidence = &bench.world.plan.request.required_evidence;
    let open = evidence
        .first()
        .filter(|it| it.strength() == Strength::Semantic)
        .map(|it| it.item(Finding::Inconclusive(why())));
    Some(match choice {
        12..17 if bench.task.status() == Status::WaitingUser => Event::Judged(Opinion {
            judgement_id: bench.task.notes.judgements[0].judgement_id,
            verdict: judgement::Verdict::ALL[first % 3],
            rationale: None,
            judge: Judge::Operator(why()),
        }),
        0..4 => bench.execution(),
        4 => bench.approval(),
        5..8 => returned(verdicts[first].clone()),
        8 => faulted(faults[first].clone(), [None, None, Some(Stop::Cancelled), Some(Stop::OutOfTime)][second]),
        9..12 => verified(verdicts[first].clone(), vec![open.unwrap_or(finding(second))], vec![finding(third)]),
        12..14 => {
            let files = [None, Some("before"), Some("after"), Some("neither")][first];
            Event::Inquired(inquiry(bench.world.now, files, vec![finding(second)]))
        }
        14 => Event::Resolved(Resolution { outcome: Applied::ALL[first % 2], note: None, operator: why() }),
        15 if first == 0 => Event::Denied { reason: DenialReason::Never, note: None, approver: why() },
        15 => Event::CancelAsked,
        16 if !bench.task.is_change() => Event::Lingered,
        16 => Event::ReconcileAsked { by_caller: first == 0 },
        17 => Event::BudgetExpired,
        18 => {
            bench.wait(100_000 * first as u64);
            // Another process knows only what was committed.
            bench.task = bench.stored();
            bench.world.me = ProcessId(Uuid::from_u128(second as u128));
            Event::Ticked
        }
        _ => return None,
    })
}

fn assert_derived_records_agree(bench: &Bench) {
    let task = bench.stored();
    let id = bench.task.id;
    let mut keys = vec![key::task(id), key::plan(id)];
    keys.push(format!("{}{}/{id}", key::by_status(task.status()), task.updated_at.sortable()));
    keys.extend(task.receipt_ids.iter().map(|receipt| key::receipt(*receipt)));
    assert!(key::current_certificate(&task).is_none_or(|key| bench.store.contains_key(&key)));
    crate::audit::assert_all_is_chained(bench);
    if let Phase::Held { until, .. } = task.phase {
        keys.push(format!("{}{}/{id}", key::DUE, until.sortable()));
        keys.extend(task.notes.approved_by.as_ref().map(|_| format!("{}{}/{id}", key::APPROVED, until.sortable())));
    }
    if let Phase::Judging { until, .. } = task.phase {
        keys.push(format!("{}{}/{id}", key::JUDGEMENTS_DUE, until.sortable()));
    }
    if task.status() == Status::RecoveryRequired {
        keys.push(format!("{}{id}", key::parked(&task.effect_digest)));
    }
    keys.extend((task.status() == Status::Verifying && task.is_change()).then(|| key::result(id)));
    let open = match task.phase {
        Phase::Parked { ask_again: true, .. } => Some(json!("parked")),
        _ => task.owner().map(|owner| json!({"owned_by": owner})),
    };
    assert_eq!(bench.read::<Value>(&format!("{}{id}", key::open(&task.place()))), open);
    assert!(task.status() == Status::Running || !bench.store.contains_key(&key::cancel(id)));
    keys.sort();
    let apart = |key: &&String| {
        ["usage/", "circuit/", "cancel/", "open/", "undo-age/-/", "certificate/", "chain", "fact/"]
            .iter()
            .any(|prefix| key.starts_with(prefix))
    };
    assert_eq!(bench.store.keys().filter(|key| !apart(key)).cloned().collect::<Vec<_>>(), keys);

    let undecided = task.status() == Status::AwaitingApproval && task.notes.approved_by.is_none();
    let mut tallies: Vec<_> = undecided.then(|| (key::pending(None), 1)).into_iter().collect();
    tallies.push((key::tally(task.status()), 1));
    assert_eq!(bench.tallies.clone().into_iter().filter(|(_, count)| *count != 0).collect::<Vec<_>>(), tallies);
}

proptest! {
    #![proptest_config(Config { cases: 800, rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..Config::default() })]

    #[test]
    fn the_invariants_hold_through_any_events_and_crashes(
        request in prop::sample::select(requests()),
        metered in any::<bool>(),
        choices in prop::collection::vec((0..21_u8, 0..64_usize), 1..24),
    ) {
        let grant = json!({"id": "g", "capability": "*", "effects": ["read", "mutate"], "maxOperations": 99});
        let mut bench = Bench::under(json!({"capabilities": Vec::from_iter(metered.then_some(grant))}), request).unwrap();
        for (choice, detail) in choices {
            let before = bench.stored();
            let dispatches = bench.dispatches;
            let step = match event(&mut bench, choice, detail) {
                Some(event) => bench.send(event),
                None => Ok(bench.crash()),
            };
            let (Ok(step), after) = (step, bench.stored()) else { continue };
            if after.is_change() {
                prop_assert!(bench.dispatches <= 1);
                if bench.dispatches > dispatches {
                    prop_assert!(step.records.contains(&Record::Task) && after.status() == Status::Running);
                    prop_assert!(after.notes.approved_by.is_some());
                }
                let charged = bench.world.meters.usages.get("g").map_or(0, |usage| usage.operations);
                prop_assert_eq!(charged, u64::from(metered && bench.dispatches == 1 && !after.ended_undispatched()));
            } else {
                prop_assert_ne!(after.status(), Status::RecoveryRequired);
            }
            if before.status().is_final() {
                prop_assert!(bench.task == before && step.records.is_empty() && step.commands.is_empty());
            }
            if after.status() == Status::VerifiedSuccess {
                let certificate = bench.certificate();
                let lists = [&certificate["evidence"], &certificate["kernelEvidence"]];
                let items: Vec<_> = lists.into_iter().filter_map(Value::as_array).flatten().collect();
                prop_assert!(bench.dispatches > 0 && !items.is_empty() && items.iter().all(|it| it["passed"] == true));
            }
            assert_derived_records_agree(&bench);
        }
    }
}
