//! Commits that fail, before or after they land.

use melra_core::{adapter::Fault, refusal::Refusal, task::Status};
use serde_json::json;

use crate::{
    doubles::Failing,
    rig::{Frozen, Rig, change, checked, one_grant, read, request, soon, until},
};

const EITHER_WAY: [Failing; 2] = [Failing::BeforeLanding, Failing::AfterLanding];

#[tokio::test]
async fn a_claim_in_doubt_dispatches_nothing_and_is_withdrawn_with_its_charge() {
    for failing in EITHER_WAY {
        let mut rig = Rig::new(one_grant()).await;
        let task = rig.planned(change()).await;
        rig.store.fail(Some(failing));
        assert!(matches!(rig.launch(&task).end().await, Err(Refusal::Store(_))), "{failing:?}");
        rig.store.fail(None);
        // Orders are refused for as long as the doubt lasts.
        until(async || rig.execute(task.id, None).await == Err(Refusal::ApprovalRequired)).await;
        assert_eq!((rig.world.dispatches.get(), rig.pending_approvals().await), (0, Ok(1)));
        let execution = rig.launch(&task);
        rig.call().await.succeed();
        assert_eq!(execution.outcome().await, "verified_success");
    }
}

#[tokio::test]
async fn an_outcome_in_doubt_is_recorded_once_the_store_works() {
    for (failing, request) in EITHER_WAY.into_iter().flat_map(|it| [(it, change()), (it, checked("requiredEvidence"))])
    {
        let mut rig = Rig::new(json!({})).await;
        let (execution, call) = rig.start(request).await;
        let id = execution.id;
        rig.store.fail(Some(failing));
        call.succeed();
        assert!(matches!(execution.end().await, Err(Refusal::Unrecorded(_))), "{failing:?}");
        rig.store.fail(None);
        soon(rig.shutdown()).await;
        let task = rig.stored(id).await;
        assert_eq!((task.status(), task.receipt_ids.len()), (Status::VerifiedSuccess, 1));
        assert_eq!((rig.world.dispatches.get(), rig.ledger().count(Status::VerifiedSuccess).await), (1, Ok(1)));
    }
}

#[tokio::test]
async fn a_store_that_stays_broken_does_not_hold_up_a_shutdown() {
    let mut rig = Rig::new(json!({})).await;
    let (execution, call) = rig.start(change()).await;
    let id = execution.id;
    rig.store.fail(Some(Failing::BeforeLanding));
    call.succeed();
    execution.end().await.unwrap_err();
    soon(rig.shutdown()).await;
    assert_eq!(rig.stored(id).await.status(), Status::Running, "it is left for recovery");
}

#[tokio::test]
async fn an_overtaken_read_comes_to_rest_even_if_the_winner_cannot_be_read_at_first() {
    let mut rig = Rig::new(json!({"maxConcurrentTasks": 1})).await;
    let other = rig.neighbour(json!({})).await;
    let clock = Frozen::new();
    let (execution, call) = rig.start(read()).await;
    let id = execution.id;
    other.cancel(id).await.unwrap();
    rig.store.fail(Some(Failing::Reads));
    // Both its claim and its outcome meet the conflict, so no later event is left to set things right.
    clock.advance(100).await;
    execution.end().await.unwrap_err();
    call.succeed();
    other.let_others_run().await;
    rig.store.fail(None);
    drop(clock);
    // There is one slot, so this runs only once the read has let go of it.
    let (next, call) = rig.start(read()).await;
    call.succeed();
    assert_eq!((next.outcome().await.as_str(), rig.stored(id).await.status()), ("verified_success", Status::Cancelled));
}

#[tokio::test]
async fn a_read_whose_claim_is_in_doubt_is_still_stopped() {
    for (budget_ms, cancels, ending) in [(200, false, Status::BudgetExhausted), (900_000, true, Status::Cancelled)] {
        let mut rig = Rig::new(json!({})).await;
        let clock = Frozen::new();
        let (execution, call) = rig.start(request("GET", json!({"budget": {"maxDurationMs": budget_ms}}))).await;
        let id = execution.id;
        rig.store.fail(Some(Failing::BeforeLanding));
        clock.advance(100).await;
        execution.end().await.unwrap_err();
        drop(clock);
        if cancels {
            rig.cancel(id).await.unwrap_err();
        }
        soon(call.leash.stopped()).await;
        call.fail(Fault::Stopped);
        rig.store.fail(None);
        until(async || rig.stored(id).await.status() == ending).await;
    }
}
