//! Tests commits that fail, before or after they land, so that their sender cannot tell which.
//!
//! A claim is the commit that marks a task as running, and gives one process the right to dispatch it.

use melra_core::{adapter::Fault, refusal::Refusal, task::Status};
use serde_json::json;

use crate::{
    doubles::StoreFailure,
    fixture::{
        PausedClock, TestKernel, change_request, change_with_check, http_request, read_request,
        rules_granting_one_change, wait_until, with_timeout,
    },
};

const COMMIT_FAILURES: [StoreFailure; 2] = [StoreFailure::BeforeLanding, StoreFailure::AfterLanding];
/// A read is claimed once it has run for 50 ms.
const LONG_ENOUGH_TO_CLAIM_A_READ_MS: u64 = 100;

#[tokio::test]
async fn an_unconfirmed_claim_dispatches_nothing_and_is_withdrawn_with_its_charge() {
    for failure in COMMIT_FAILURES {
        let mut kernel = TestKernel::new(rules_granting_one_change()).await;
        let task = kernel.plan_task(change_request()).await;
        kernel.store.set_failure(Some(failure));
        assert!(matches!(kernel.spawn_execute(&task).join().await, Err(Refusal::Store(_))), "{failure:?}");
        kernel.store.set_failure(None);
        // The task refuses every call for as long as the claim is unconfirmed.
        wait_until(async || kernel.execute(task.id, None).await == Err(Refusal::ApprovalRequired)).await;
        assert_eq!((kernel.world.dispatches.get(), kernel.pending_approvals().await), (0, Ok(1)));
        let execution = kernel.spawn_execute(&task);
        kernel.next_dispatch().await.succeed();
        assert_eq!(execution.outcome().await, "verified_success");
    }
}

#[tokio::test]
async fn an_unconfirmed_outcome_is_recorded_once_the_store_works() {
    let with_each_request = |failure| [(failure, change_request()), (failure, change_with_check("requiredEvidence"))];
    for (failure, request) in COMMIT_FAILURES.into_iter().flat_map(with_each_request) {
        let mut kernel = TestKernel::new(json!({})).await;
        let (execution, dispatch) = kernel.run_until_dispatch(request).await;
        let id = execution.id;
        kernel.store.set_failure(Some(failure));
        dispatch.succeed();
        assert!(matches!(execution.join().await, Err(Refusal::Unrecorded(_))), "{failure:?}");
        kernel.store.set_failure(None);
        with_timeout(kernel.shutdown()).await;
        let task = kernel.stored_task(id).await;
        assert_eq!((task.status(), task.receipt_ids.len()), (Status::VerifiedSuccess, 1));
        assert_eq!((kernel.world.dispatches.get(), kernel.ledger().count(Status::VerifiedSuccess).await), (1, Ok(1)));
    }
}

#[tokio::test]
async fn a_store_that_stays_broken_does_not_hold_up_a_shutdown() {
    let mut kernel = TestKernel::new(json!({})).await;
    let (execution, dispatch) = kernel.run_until_dispatch(change_request()).await;
    let id = execution.id;
    kernel.store.set_failure(Some(StoreFailure::BeforeLanding));
    dispatch.succeed();
    execution.join().await.unwrap_err();
    with_timeout(kernel.shutdown()).await;
    assert_eq!(kernel.stored_task(id).await.status(), Status::Running, "it is left for recovery");
}

#[tokio::test]
async fn a_read_that_loses_a_version_conflict_frees_its_slot_even_if_the_winner_cannot_be_read_at_first() {
    let mut kernel = TestKernel::new(json!({"maxConcurrentTasks": 1})).await;
    let other = kernel.another_process(json!({})).await;
    let clock = PausedClock::new();
    let (execution, dispatch) = kernel.run_until_dispatch(read_request()).await;
    let id = execution.id;
    other.cancel(id).await.unwrap();
    kernel.store.set_failure(Some(StoreFailure::Reads));
    // Both its claim and its outcome meet the conflict, so no later event is left to set things right.
    clock.advance(LONG_ENOUGH_TO_CLAIM_A_READ_MS).await;
    execution.join().await.unwrap_err();
    dispatch.succeed();
    other.let_others_run().await;
    kernel.store.set_failure(None);
    drop(clock);
    // There is one slot, so this runs only once the read has let go of it.
    let (next, dispatch) = kernel.run_until_dispatch(read_request()).await;
    dispatch.succeed();
    assert_eq!(
        (next.outcome().await.as_str(), kernel.stored_task(id).await.status()),
        ("verified_success", Status::Cancelled)
    );
}

#[tokio::test]
async fn a_read_whose_claim_is_unconfirmed_is_still_stopped() {
    // The first read is stopped by its budget. The second has ample budget, and is stopped by a cancel.
    for (budget_ms, is_cancelled, expected) in
        [(200, false, Status::BudgetExhausted), (900_000, true, Status::Cancelled)]
    {
        let mut kernel = TestKernel::new(json!({})).await;
        let clock = PausedClock::new();
        let request = http_request("GET", json!({"budget": {"maxDurationMs": budget_ms}}));
        let (execution, dispatch) = kernel.run_until_dispatch(request).await;
        let id = execution.id;
        kernel.store.set_failure(Some(StoreFailure::BeforeLanding));
        clock.advance(LONG_ENOUGH_TO_CLAIM_A_READ_MS).await;
        execution.join().await.unwrap_err();
        drop(clock);
        if is_cancelled {
            kernel.cancel(id).await.unwrap_err();
        }
        with_timeout(dispatch.handle.stopped()).await;
        dispatch.fail(Fault::Stopped);
        kernel.store.set_failure(None);
        wait_until(async || kernel.stored_task(id).await.status() == expected).await;
    }
}
