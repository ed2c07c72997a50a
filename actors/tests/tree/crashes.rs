//! Actors that panic, and a process that dies, in the middle of an effect.

use std::sync::{Arc, atomic::Ordering::SeqCst};

use melra_core::{adapter::Fault, task::Status};
use serde_json::json;

use crate::{
    doubles::World,
    rig::{Frozen, Rig, change, checked, outcome, read, request, soon, until},
};

const INTERRUPTED: &str = "recovery_required interrupted_mutation_requires_reconciliation";

#[tokio::test]
async fn a_panicked_task_is_reconciled_once_its_last_leash_is_gone() {
    let mut rig = Rig::new(json!({})).await;
    let clock = Frozen::new();
    let (execution, call) = rig.start(checked("reconciliation")).await;
    let id = execution.id;
    let straggler = call.leash.clone();
    let meanwhile = async {
        call.leash.stopped().await;
        call.fail(Fault::Unknown("cut".into()));
        rig.let_others_run().await;
        clock.advance(1000).await;
        rig.let_others_run().await;
        assert_eq!((rig.stored(id).await.status(), rig.world.observations.get()), (Status::Running, 0));
        drop((straggler, clock));
    };
    let (restarted, ()) = tokio::join!(soon(rig.panic_task(id)), meanwhile);
    assert_eq!(restarted.unwrap().task.receipt_ids.len(), 2);
    assert_eq!((execution.outcome().await.as_str(), rig.world.dispatches.get()), ("verified_success", 1));
}

#[tokio::test]
async fn the_caller_of_a_panicked_task_still_gets_its_receipt() {
    let mut rig = Rig::new(json!({})).await;
    let (execution, call) = rig.start(change()).await;
    let stop = async {
        call.leash.stopped().await;
        call.succeed();
    };
    tokio::join!(soon(rig.panic_task(execution.id)), stop).0.unwrap();
    let report = execution.end().await.unwrap();
    assert_eq!((outcome(&report.task).as_str(), rig.world.dispatches.get()), (INTERRUPTED, 1));
    assert!(report.receipt.is_some() && report.certificate.is_some());
}

#[tokio::test]
async fn a_panicked_adapter_is_replaced_and_all_its_changes_become_unknown() {
    let mut rig = Rig::new(json!({})).await;
    let clock = Frozen::new();
    let (culprit, call) = rig.start(checked("reconciliation")).await;
    let (bystander, other_call) = rig.start(change()).await;
    let straggler = call.leash.clone();
    drop(call);
    until(async || {
        clock.advance(5).await;
        rig.world.instances.get() == 2
    })
    .await;
    // Too late: the instance that would have heard this is gone.
    other_call.succeed();
    assert_eq!(bystander.outcome().await, "recovery_required effect_outcome_unknown:adapter_crashed:http");
    assert_eq!((rig.stored(culprit.id).await.status(), rig.world.observations.get()), (Status::Running, 0));
    drop(straggler);
    assert_eq!((culprit.outcome().await.as_str(), rig.world.dispatches.get()), ("verified_success", 2));
    let warning = rig.planned(change()).await.notes.warning.unwrap();
    assert!(warning.starts_with("same_effect_unresolved:"), "{warning}");
}

#[tokio::test]
async fn an_adapter_that_keeps_panicking_is_left_down() {
    let mut rig = Rig::new(json!({"circuitBreaker": {"threshold": 0}})).await;
    let once = || request("GET", json!({"budget": {"maxRetries": 0}}));
    for _ in 0..6 {
        let (execution, call) = rig.start(once()).await;
        drop(call);
        assert_eq!(execution.outcome().await, "failed effect_outcome_unknown:adapter_crashed:http");
    }
    assert_eq!(rig.launch(&rig.planned(change()).await).outcome().await, "failed adapter_unavailable:http");
    assert_eq!((rig.world.instances.get(), rig.world.dispatches.get()), (6, 6));
}

#[tokio::test]
async fn a_task_that_keeps_panicking_is_set_aside_and_others_go_on() {
    let mut rig = Rig::new(json!({})).await;
    let task = rig.planned(change()).await;
    rig.store.panics_on_plans.store(true, SeqCst);
    let refusal = soon(rig.panic_task(task.id)).await.unwrap_err().to_string();
    assert!(refusal.contains("keeps crashing"), "{refusal}");
    rig.store.panics_on_plans.store(false, SeqCst);
    let (execution, call) = rig.start(read()).await;
    call.succeed();
    assert_eq!(execution.outcome().await, "verified_success");
    soon(rig.shutdown()).await;
}

#[tokio::test]
async fn a_stored_result_is_verified_again_after_a_panic() {
    let mut rig = Rig::new(json!({})).await;
    let (execution, call) = rig.start(checked("requiredEvidence")).await;
    let gate = rig.world.gate.write().await;
    call.succeed();
    until(async || rig.world.observations.get() == 1).await;
    let reopen = async {
        until(async || rig.world.observations.get() == 2).await;
        drop(gate);
    };
    tokio::join!(soon(rig.panic_task(execution.id)), reopen).0.unwrap();
    let report = execution.end().await.unwrap();
    assert_eq!((report.task.status(), rig.world.dispatches.get()), (Status::VerifiedSuccess, 1));
    assert_eq!(report.receipt.unwrap().observed_effect["id"], 7);
}

#[test]
fn recovery_adopts_the_work_of_a_process_only_once_it_is_dead() {
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let home = Arc::new(tempfile::tempdir().unwrap());
    let world = Arc::<World>::default();
    let open = || Rig::build(home.clone(), world.clone(), json!({}), |builder| builder);
    let doomed = runtime();
    let (change, read, calls) = doomed.block_on(async {
        let mut rig = open().await;
        let (change, first) = rig.start(checked("reconciliation")).await;
        let (read, second) = rig.start(read()).await;
        rig.reaches(read.id, Status::Running).await;
        let neighbour = open().await;
        neighbour.start_recovery();
        // This waits for the first sweep.
        soon(neighbour.shutdown()).await;
        assert_eq!(rig.ledger().count(Status::Running).await, Ok(2));
        (change.id, read.id, (first, second, rig))
    });
    drop(doomed);
    drop(calls);
    runtime().block_on(async {
        let rig = open().await;
        rig.start_recovery();
        rig.reaches(change, Status::VerifiedSuccess).await;
        assert_eq!(outcome(&rig.reaches(read, Status::Planned).await), "planned interrupted_read_ready_for_retry");
    });
    assert_eq!(world.dispatches.get(), 2);
}
