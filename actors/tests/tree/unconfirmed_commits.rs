//! Tests commits that fail, before or after they land, so that their sender cannot tell which.

use melra_core::{adapter::Fault, refusal::Refusal, task::Status};
use serde_json::json;

use crate::{
    doubles::Failing,
    rig::{PausedClock, Rig, change, checked, http_request, read_request, rules_granting_one_change, soon, until},
};

const COMMIT_FAILURES: [Failing; 2] = [Failing::BeforeLanding, Failing::AfterLanding];

#[tokio::test]
async fn an_unconfirmed_claim_dispatches_nothing_and_is_withdrawn_with_its_charge() {
    for failure in COMMIT_FAILURES {
        let mut kernel = Rig::new(rules_granting_one_change()).await;
        let task = kernel.plan_task(change()).await;
        kernel.store.fail(Some(failure));
        assert!(matches!(kernel.spawn_execute(&task).join().await, Err(Refusal::Store(_))), "{failure:?}");
        kernel.store.fail(None);
        // Orders are refused for as long as the claim is unconfirmed.
        until(async || kernel.execute(task.id, None).await == Err(Refusal::ApprovalRequired)).await;
        assert_eq!((kernel.world.dispatches.get(), kernel.pending_approvals().await), (0, Ok(1)));
        let execution = kernel.spawn_execute(&task);
        kernel.call().await.succeed();
        assert_eq!(execution.outcome().await, "verified_success");
    }
}

#[tokio::test]
async fn an_unconfirmed_outcome_is_recorded_once_the_store_works() {
    let with_each_request = |failure| [(failure, change()), (failure, checked("requiredEvidence"))];
    for (failure, request) in COMMIT_FAILURES.into_iter().flat_map(with_each_request) {
        let mut kernel = Rig::new(json!({})).await;
        let (execution, dispatch) = kernel.run_until_dispatch(request).await;
        let id = execution.id;
        kernel.store.fail(Some(failure));
        dispatch.succeed();
        assert!(matches!(execution.join().await, Err(Refusal::Unrecorded(_))), "{failure:?}");
        kernel.store.fail(None);
        soon(kernel.shutdown()).await;
        let task = kernel.stored(id).await;
        assert_eq!((task.status(), task.receipt_ids.len()), (Status::VerifiedSuccess, 1));
        assert_eq!((kernel.world.dispatches.get(), kernel.ledger().count(Status::VerifiedSuccess).await), (1, Ok(1)));
    }
}

#[tokio::test]
async fn a_store_that_stays_broken_does_not_hold_up_a_shutdown() {
    let mut kernel = Rig::new(json!({})).await;
    let (execution, dispatch) = kernel.run_until_dispatch(change()).await;
    let id = execution.id;
    kernel.store.fail(Some(Failing::BeforeLanding));
    dispatch.succeed();
    execution.join().await.unwrap_err();
    soon(kernel.shutdown()).await;
    assert_eq!(kernel.stored(id).await.status(), Status::Running, "it is left for recovery");
}

#[tokio::test]
async fn a_read_that_loses_a_version_conflict_frees_its_slot_even_if_the_winner_cannot_be_read_at_first() {
    let mut kernel = Rig::new(json!({"maxConcurrentTasks": 1})).await;
    let other = kernel.neighbour(json!({})).await;
    let clock = PausedClock::new();
    let (execution, dispatch) = kernel.run_until_dispatch(read_request()).await;
    let id = execution.id;
    other.cancel(id).await.unwrap();
    kernel.store.fail(Some(Failing::Reads));
    // Both its claim and its outcome meet the conflict, so no later event is left to set things right.
    clock.advance(100).await;
    execution.join().await.unwrap_err();
    dispatch.succeed();
    other.let_others_run().await;
    kernel.store.fail(None);
    drop(clock);
    // There is one slot, so this runs only once the read has let go of it.
    let (next, dispatch) = kernel.run_until_dispatch(read_request()).await;
    dispatch.succeed();
    assert_eq!(
        (next.outcome().await.as_str(), kernel.stored(id).await.status()),
        ("verified_success", Status::Cancelled)
    );
}

#[tokio::test]
async fn a_read_whose_claim_is_unconfirmed_is_still_stopped() {
    for (budget_ms, is_cancelled, expected) in
        [(200, false, Status::BudgetExhausted), (900_000, true, Status::Cancelled)]
    {
        let mut kernel = Rig::new(json!({})).await;
        let clock = PausedClock::new();
        let (execution, dispatch) =
            kernel.run_until_dispatch(http_request("GET", json!({"budget": {"maxDurationMs": budget_ms}}))).await;
        let id = execution.id;
        kernel.store.fail(Some(Failing::BeforeLanding));
        clock.advance(100).await;
        execution.join().await.unwrap_err();
        drop(clock);
        if is_cancelled {
            kernel.cancel(id).await.unwrap_err();
        }
        soon(dispatch.handle.stopped()).await;
        dispatch.fail(Fault::Stopped);
        kernel.store.fail(None);
        until(async || kernel.stored(id).await.status() == expected).await;
    }
}
