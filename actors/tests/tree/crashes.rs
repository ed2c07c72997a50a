//! Tests what happens when an actor panics or a process dies in the middle of an effect.

use std::sync::{Arc, atomic::Ordering::SeqCst};

use melra_core::{adapter::Fault, task::Status};
use serde_json::json;

use crate::{
    doubles::World,
    fixture::{
        PausedClock, TestKernel, change_request, change_with_check, http_request, read_request, status_and_error,
        wait_until, with_timeout,
    },
};

/// The status and error of a change whose actor or process died during its dispatch.
const INTERRUPTED: &str = "recovery_required interrupted_mutation_requires_reconciliation";

#[tokio::test]
async fn a_panicked_task_is_reconciled_once_its_last_dispatch_handle_is_gone() {
    let mut kernel = TestKernel::new(json!({})).await;
    let clock = PausedClock::new();
    let (execution, dispatch) = kernel.run_until_dispatch(change_with_check("reconciliation")).await;
    let id = execution.id;
    let handle_clone = dispatch.handle.clone();
    let meanwhile = async {
        dispatch.handle.stopped().await;
        dispatch.fail(Fault::Unknown("cut".into()));
        kernel.let_others_run().await;
        // The pause before a restart is long over, so only the live handle holds the restart back.
        clock.advance(1000).await;
        kernel.let_others_run().await;
        assert_eq!((kernel.stored_task(id).await.status(), kernel.world.observations.get()), (Status::Running, 0));
        drop(handle_clone);
        drop(clock);
    };
    let (restarted, ()) = tokio::join!(with_timeout(kernel.panic_task(id)), meanwhile);
    // One receipt records the unknown outcome, and the other what reconciliation found.
    assert_eq!(restarted.unwrap().task.receipt_ids.len(), 2);
    assert_eq!((execution.outcome().await.as_str(), kernel.world.dispatches.get()), ("verified_success", 1));
}

#[tokio::test]
async fn the_caller_of_a_panicked_task_still_gets_its_receipt() {
    let mut kernel = TestKernel::new(json!({})).await;
    let (execution, dispatch) = kernel.run_until_dispatch(change_request()).await;
    let finish_once_stopped = async {
        dispatch.handle.stopped().await;
        dispatch.succeed();
    };
    let (restarted, ()) = tokio::join!(with_timeout(kernel.panic_task(execution.id)), finish_once_stopped);
    restarted.unwrap();
    let report = execution.join().await.unwrap();
    assert_eq!((status_and_error(&report.task).as_str(), kernel.world.dispatches.get()), (INTERRUPTED, 1));
    assert!(report.receipt.is_some() && report.certificate.is_some());
}

#[tokio::test]
async fn a_panicked_adapter_is_replaced_and_all_its_changes_become_unknown() {
    let mut kernel = TestKernel::new(json!({})).await;
    let clock = PausedClock::new();
    let (culprit, dispatch) = kernel.run_until_dispatch(change_with_check("reconciliation")).await;
    let (bystander, bystander_dispatch) = kernel.run_until_dispatch(change_request()).await;
    let handle_clone = dispatch.handle.clone();
    // Dropping a dispatch unanswered makes the adapter panic. Its first restart comes after 5 ms.
    drop(dispatch);
    wait_until(async || {
        clock.advance(5).await;
        kernel.world.instances.get() == 2
    })
    .await;
    // This comes too late: the adapter instance that would have received it is gone.
    bystander_dispatch.succeed();
    assert_eq!(bystander.outcome().await, "recovery_required effect_outcome_unknown:adapter_crashed:http");
    assert_eq!((kernel.stored_task(culprit.id).await.status(), kernel.world.observations.get()), (Status::Running, 0));
    drop(handle_clone);
    assert_eq!((culprit.outcome().await.as_str(), kernel.world.dispatches.get()), ("verified_success", 2));
    let warning = kernel.plan_task(change_request()).await.notes.warning.unwrap();
    assert!(warning.starts_with("same_effect_unresolved:"), "{warning}");
}

#[tokio::test]
async fn an_adapter_that_keeps_panicking_is_left_down() {
    let mut kernel = TestKernel::new(json!({"circuitBreaker": {"threshold": 0}})).await;
    let read_without_retries = || http_request("GET", json!({"budget": {"maxRetries": 0}}));
    // An adapter is restarted five times in a row, so the sixth crash leaves it down.
    for _ in 0..6 {
        let (execution, dispatch) = kernel.run_until_dispatch(read_without_retries()).await;
        drop(dispatch);
        assert_eq!(execution.outcome().await, "failed effect_outcome_unknown:adapter_crashed:http");
    }
    let task = kernel.plan_task(change_request()).await;
    assert_eq!(kernel.spawn_execute(&task).outcome().await, "failed adapter_unavailable:http");
    assert_eq!((kernel.world.instances.get(), kernel.world.dispatches.get()), (6, 6));
}

#[tokio::test]
async fn a_task_that_keeps_panicking_is_set_aside_and_others_go_on() {
    let mut kernel = TestKernel::new(json!({})).await;
    let task = kernel.plan_task(change_request()).await;
    kernel.store.panics_on_plan_reads.store(true, SeqCst);
    let refusal = with_timeout(kernel.panic_task(task.id)).await.unwrap_err().to_string();
    assert!(refusal.contains("keeps crashing"), "{refusal}");
    kernel.store.panics_on_plan_reads.store(false, SeqCst);
    let (execution, dispatch) = kernel.run_until_dispatch(read_request()).await;
    dispatch.succeed();
    assert_eq!(execution.outcome().await, "verified_success");
    with_timeout(kernel.shutdown()).await;
}

#[tokio::test]
async fn a_stored_result_is_verified_again_after_a_panic() {
    let mut kernel = TestKernel::new(json!({})).await;
    let (execution, dispatch) = kernel.run_until_dispatch(change_with_check("requiredEvidence")).await;
    let held_inspections = kernel.world.inspection_lock.write().await;
    dispatch.succeed();
    wait_until(async || kernel.world.observations.get() == 1).await;
    let release_inspections = async {
        wait_until(async || kernel.world.observations.get() == 2).await;
        drop(held_inspections);
    };
    let (restarted, ()) = tokio::join!(with_timeout(kernel.panic_task(execution.id)), release_inspections);
    restarted.unwrap();
    let report = execution.join().await.unwrap();
    assert_eq!((report.task.status(), kernel.world.dispatches.get()), (Status::VerifiedSuccess, 1));
    // This is the `RESULT_ID` that the adapter returned before the panic.
    assert_eq!(report.receipt.unwrap().observed_effect["id"], 7);
}

#[test]
fn recovery_adopts_the_work_of_a_process_only_once_it_is_dead() {
    let new_runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let home = Arc::new(tempfile::tempdir().unwrap());
    let world = Arc::<World>::default();
    let start_kernel = || TestKernel::build(home.clone(), world.clone(), json!({}), |builder| builder);

    let first_runtime = new_runtime();
    let (change_id, read_id, leftovers) = first_runtime.block_on(async {
        let mut kernel = start_kernel().await;
        let (change, change_dispatch) = kernel.run_until_dispatch(change_with_check("reconciliation")).await;
        let (read, read_dispatch) = kernel.run_until_dispatch(read_request()).await;
        kernel.wait_for_status(read.id, Status::Running).await;
        let other = start_kernel().await;
        other.start_recovery();
        // A shutdown waits for the first sweep, which must leave the tasks of a living process alone.
        with_timeout(other.shutdown()).await;
        assert_eq!(kernel.ledger().count(Status::Running).await, Ok(2));
        (change.id, read.id, (change_dispatch, read_dispatch, kernel))
    });

    // Dropping the runtime first ends the process without letting its actors record anything.
    drop(first_runtime);
    drop(leftovers);

    new_runtime().block_on(async {
        let kernel = start_kernel().await;
        kernel.start_recovery();
        kernel.wait_for_status(change_id, Status::VerifiedSuccess).await;
        assert_eq!(
            status_and_error(&kernel.wait_for_status(read_id, Status::Planned).await),
            "planned interrupted_read_ready_for_retry"
        );
    });
    assert_eq!(world.dispatches.get(), 2);
}
