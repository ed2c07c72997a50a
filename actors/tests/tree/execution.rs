//! Tasks that meet no crash.

use std::{collections::BTreeMap, sync::Arc};

use async_trait::async_trait;
use melra_core::{
    adapter::Fault,
    evidence::{Finding, Scalar, Verifier},
    refusal::Refusal,
    task::{
        Status,
        reconcile::{Applied, Resolution},
    },
};
use serde_json::{Value, json};

use crate::rig::{Frozen, Rig, change, checked, one_grant, read, request, until};

#[tokio::test]
async fn each_kind_of_task_costs_its_number_of_commits() {
    let mut rig = Rig::new(json!({})).await;
    let _clock = Frozen::new();
    for (request, wanted) in [(read(), 1), (change(), 2), (checked("requiredEvidence"), 3)] {
        let before = rig.store.commits.get();
        let task = rig.planned(request).await;
        assert_eq!(rig.store.commits.get() - before, 1);
        let execution = rig.launch(&task);
        rig.call().await.succeed();
        assert_eq!(execution.outcome().await, "verified_success");
        assert_eq!(rig.store.commits.get() - before - 1, wanted);
    }
}

#[tokio::test]
async fn of_many_executes_in_two_processes_one_dispatches() {
    let rig = Rig::new(json!({})).await;
    let other = rig.neighbour(json!({})).await;
    let task = rig.planned(change()).await;
    let executions: Vec<_> = [&rig, &other].repeat(4).iter().map(|rig| rig.launch(&task)).collect();
    until(async || executions.iter().filter(|it| it.call.is_finished()).count() == 7).await;
    for loser in executions.into_iter().filter(|it| it.call.is_finished()) {
        assert_eq!(loser.outcome().await, "task_not_executable:running");
    }
    until(async || rig.world.dispatches.get() == 1).await;
}

#[tokio::test]
async fn a_task_that_another_process_settles_is_reported_with_that_processes_records() {
    let mut rig = Rig::new(json!({})).await;
    let other = rig.neighbour(json!({})).await;
    let (execution, call) = rig.start(checked("reconciliation")).await;
    let gate = rig.world.gate.write().await;
    let looks = rig.world.observations.get();
    drop(call);
    until(async || rig.world.observations.get() > looks).await;
    let resolution = Resolution { outcome: Applied::No, note: None, operator: "cli:operator".into() };
    let settled = other.resolve(execution.id, resolution).await.unwrap();
    drop(gate);
    assert_eq!(execution.end().await.unwrap(), settled);
}

#[tokio::test]
async fn two_processes_cannot_overspend_a_grant() {
    let rig = Rig::new(one_grant()).await;
    let other = rig.neighbour(one_grant()).await;
    let tasks = [rig.planned(change()).await, other.planned(change()).await];
    let _executions = [rig.launch(&tasks[0]), other.launch(&tasks[1])];
    until(async || rig.ledger().count(Status::AwaitingApproval).await == Ok(0)).await;
    for status in [Status::Running, Status::PolicyBlocked] {
        assert_eq!(rig.ledger().count(status).await, Ok(1));
    }
}

#[tokio::test]
async fn an_idempotency_key_names_one_task_until_that_ends_unsent() {
    let rig = Rig::new(json!({})).await;
    let keyed = |method| request(method, json!({"idempotencyKey": "k"}));
    let (first, twin) = tokio::join!(rig.planned(keyed("POST")), rig.planned(keyed("POST")));
    assert_eq!(first.id, twin.id);
    assert_eq!(rig.plan(keyed("PUT")).await, Err(Refusal::IdempotencyKeyConflict));
    rig.cancel(first.id).await.unwrap();
    assert_eq!(rig.planned(keyed("POST")).await.notes.attempt, Some(2));
}

#[tokio::test]
async fn pending_approvals_are_capped() {
    let rig = Rig::new(json!({"maxPendingApprovals": 1})).await;
    let first = rig.planned(change()).await;
    assert_eq!(rig.plan(change()).await, Err(Refusal::TooManyPendingApprovals(1)));
    rig.cancel(first.id).await.unwrap();
    assert_eq!(rig.planned(change()).await.status(), Status::AwaitingApproval);
}

#[tokio::test]
async fn a_read_is_retried_and_its_result_says_so() {
    let mut rig = Rig::new(json!({})).await;
    let (execution, call) = rig.start(read()).await;
    call.fail(Fault::Unreachable("down".into()));
    rig.call().await.fail(Fault::Unknown("lost".into()));
    rig.call().await.succeed();
    let output = execution.end().await.unwrap().output.unwrap();
    assert_eq!(output.result["execution"], json!({"attempts": 3, "retried": true}));
}

#[tokio::test]
async fn a_read_is_claimed_only_once_it_lingers() {
    let mut rig = Rig::new(json!({})).await;
    let clock = Frozen::new();
    let (execution, call) = rig.start(read()).await;
    assert_eq!(rig.stored(execution.id).await.status(), Status::Planned);
    assert_eq!(rig.execute(execution.id, None).await, Err(Refusal::NotExecutable(Status::Running)));
    clock.advance(100).await;
    rig.reaches(execution.id, Status::Running).await;
    call.succeed();
    assert_eq!(execution.outcome().await, "verified_success");
}

#[tokio::test]
async fn a_budget_starts_at_the_dispatch_and_not_in_the_queue() {
    let mut rig = Rig::new(json!({"maxConcurrentTasks": 1})).await;
    let clock = Frozen::new();
    let (_first, holder) = rig.start(change()).await;
    let queued = rig.launch(&rig.planned(request("POST", json!({"budget": {"maxDurationMs": 100}}))).await);
    rig.let_others_run().await;
    clock.advance(1000).await;
    assert_eq!(rig.world.dispatches.get(), 1);
    holder.succeed();
    let call = rig.call().await;
    clock.advance(90).await;
    rig.let_others_run().await;
    assert!(!call.leash.is_stopped());
    clock.advance(20).await;
    until(async || call.leash.is_stopped()).await;
    call.fail(Fault::Unknown("cut".into()));
    assert_eq!(queued.outcome().await, "recovery_required effect_outcome_unknown:task_budget_exhausted");
}

#[tokio::test]
async fn a_dropped_execute_still_gets_its_receipt() {
    let mut rig = Rig::new(json!({})).await;
    let (execution, call) = rig.start(change()).await;
    execution.call.abort();
    assert!(execution.call.await.unwrap_err().is_cancelled());
    call.succeed();
    let task = rig.reaches(execution.id, Status::VerifiedSuccess).await;
    assert!(rig.ledger().receipts(&task).await.unwrap()[0].success);
}

struct HasId;

#[async_trait]
impl Verifier for HasId {
    async fn verify(&self, params: &BTreeMap<String, Scalar>, result: &Value) -> Finding {
        if params["id"].equals(&result["id"]) { Finding::Holds("same".into()) } else { Finding::Misses("other".into()) }
    }
}

#[tokio::test]
async fn a_custom_verifier_decides_and_its_panic_proves_nothing() {
    let home = Arc::new(tempfile::tempdir().unwrap());
    let mut rig = Rig::build(home, Arc::default(), json!({}), |builder| builder.verifier("has", HasId)).await;
    let cases = [
        (json!({"id": 7}), "verified_success"),
        (json!({"id": 8}), "partial evidence_not_met:custom:has: other"),
        (json!({}), "partial evidence_not_met:custom:has: the verifier panicked or took too long"),
    ];
    for (params, wanted) in cases {
        let evidence = json!({"requiredEvidence": [{"type": "custom", "verifier": "has", "params": params}]});
        let (execution, call) = rig.start(request("POST", evidence)).await;
        call.succeed();
        assert_eq!(execution.outcome().await, wanted);
    }
}
