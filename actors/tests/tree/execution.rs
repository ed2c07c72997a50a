//! Tests planning and executing tasks when nothing crashes.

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

use crate::fixture::{
    PausedClock, TestKernel, change_request, change_with_check, http_request, read_request, rules_granting_one_change,
    wait_until,
};

#[tokio::test]
async fn each_kind_of_task_costs_its_number_of_commits() {
    let mut kernel = TestKernel::new(json!({})).await;
    let _clock = PausedClock::new();
    for (request, expected) in [(read_request(), 1), (change_request(), 2), (change_with_check("requiredEvidence"), 3)]
    {
        let before = kernel.store.commits.get();
        let task = kernel.plan_task(request).await;
        assert_eq!(kernel.store.commits.get() - before, 1);
        let execution = kernel.spawn_execute(&task);
        kernel.next_dispatch().await.succeed();
        assert_eq!(execution.outcome().await, "verified_success");
        assert_eq!(kernel.store.commits.get() - before - 1, expected);
    }
}

#[tokio::test]
async fn of_many_executes_in_two_processes_one_dispatches() {
    let kernel = TestKernel::new(json!({})).await;
    let other = kernel.another_process(json!({})).await;
    let task = kernel.plan_task(change_request()).await;
    let executions: Vec<_> = [&kernel, &other].repeat(4).iter().map(|kernel| kernel.spawn_execute(&task)).collect();
    wait_until(async || executions.iter().filter(|execution| execution.call.is_finished()).count() == 7).await;
    for loser in executions.into_iter().filter(|execution| execution.call.is_finished()) {
        assert_eq!(loser.outcome().await, "task_not_executable:running");
    }
    wait_until(async || kernel.world.dispatches.get() == 1).await;
}

#[tokio::test]
async fn a_task_that_another_process_settles_is_reported_with_that_processes_records() {
    let mut kernel = TestKernel::new(json!({})).await;
    let other = kernel.another_process(json!({})).await;
    let (execution, dispatch) = kernel.run_until_dispatch(change_with_check("reconciliation")).await;
    let gate = kernel.world.gate.write().await;
    let observations_before = kernel.world.observations.get();
    // The adapter panics, so the task requires recovery, and its reconciliation then waits at the gate.
    drop(dispatch);
    wait_until(async || kernel.world.observations.get() > observations_before).await;
    let resolution = Resolution { outcome: Applied::No, note: None, operator: "cli:operator".into() };
    let settled = other.resolve(execution.id, resolution).await.unwrap();
    drop(gate);
    assert_eq!(execution.join().await.unwrap(), settled);
}

#[tokio::test]
async fn two_processes_cannot_overspend_a_grant() {
    let kernel = TestKernel::new(rules_granting_one_change()).await;
    let other = kernel.another_process(rules_granting_one_change()).await;
    let tasks = [kernel.plan_task(change_request()).await, other.plan_task(change_request()).await];
    let _executions = [kernel.spawn_execute(&tasks[0]), other.spawn_execute(&tasks[1])];
    wait_until(async || kernel.ledger().count(Status::AwaitingApproval).await == Ok(0)).await;
    for status in [Status::Running, Status::PolicyBlocked] {
        assert_eq!(kernel.ledger().count(status).await, Ok(1));
    }
}

#[tokio::test]
async fn an_idempotency_key_names_one_task_until_that_ends_unsent() {
    let kernel = TestKernel::new(json!({})).await;
    let keyed_request = |method| http_request(method, json!({"idempotencyKey": "k"}));
    let (first, second) =
        tokio::join!(kernel.plan_task(keyed_request("POST")), kernel.plan_task(keyed_request("POST")));
    assert_eq!(first.id, second.id);
    assert_eq!(kernel.plan(keyed_request("PUT")).await, Err(Refusal::IdempotencyKeyConflict));
    kernel.cancel(first.id).await.unwrap();
    assert_eq!(kernel.plan_task(keyed_request("POST")).await.notes.attempt, Some(2));
}

#[tokio::test]
async fn pending_approvals_are_capped() {
    let kernel = TestKernel::new(json!({"maxPendingApprovals": 1})).await;
    let first = kernel.plan_task(change_request()).await;
    assert_eq!(kernel.plan(change_request()).await, Err(Refusal::TooManyPendingApprovals(1)));
    kernel.cancel(first.id).await.unwrap();
    assert_eq!(kernel.plan_task(change_request()).await.status(), Status::AwaitingApproval);
}

#[tokio::test]
async fn a_read_is_retried_and_its_result_says_so() {
    let mut kernel = TestKernel::new(json!({})).await;
    let (execution, dispatch) = kernel.run_until_dispatch(read_request()).await;
    dispatch.fail(Fault::Unreachable("down".into()));
    kernel.next_dispatch().await.fail(Fault::Unknown("lost".into()));
    kernel.next_dispatch().await.succeed();
    let output = execution.join().await.unwrap().output.unwrap();
    assert_eq!(output.result["execution"], json!({"attempts": 3, "retried": true}));
}

#[tokio::test]
async fn a_read_is_claimed_only_once_it_lingers() {
    let mut kernel = TestKernel::new(json!({})).await;
    let clock = PausedClock::new();
    let (execution, dispatch) = kernel.run_until_dispatch(read_request()).await;
    assert_eq!(kernel.stored_task(execution.id).await.status(), Status::Planned);
    assert_eq!(kernel.execute(execution.id, None).await, Err(Refusal::NotExecutable(Status::Running)));
    clock.advance(100).await;
    kernel.wait_for_status(execution.id, Status::Running).await;
    dispatch.succeed();
    assert_eq!(execution.outcome().await, "verified_success");
}

#[tokio::test]
async fn a_budget_starts_at_the_dispatch_and_not_in_the_queue() {
    let mut kernel = TestKernel::new(json!({"maxConcurrentTasks": 1})).await;
    let clock = PausedClock::new();
    let (_first, first_dispatch) = kernel.run_until_dispatch(change_request()).await;
    let queued =
        kernel.spawn_execute(&kernel.plan_task(http_request("POST", json!({"budget": {"maxDurationMs": 100}}))).await);
    kernel.let_others_run().await;
    clock.advance(1000).await;
    assert_eq!(kernel.world.dispatches.get(), 1);
    first_dispatch.succeed();
    let dispatch = kernel.next_dispatch().await;
    clock.advance(90).await;
    kernel.let_others_run().await;
    assert!(!dispatch.handle.is_stopped());
    clock.advance(20).await;
    wait_until(async || dispatch.handle.is_stopped()).await;
    dispatch.fail(Fault::Unknown("cut".into()));
    assert_eq!(queued.outcome().await, "recovery_required effect_outcome_unknown:task_budget_exhausted");
}

#[tokio::test]
async fn a_dropped_execute_still_gets_its_receipt() {
    let mut kernel = TestKernel::new(json!({})).await;
    let (execution, dispatch) = kernel.run_until_dispatch(change_request()).await;
    execution.call.abort();
    assert!(execution.call.await.unwrap_err().is_cancelled());
    dispatch.succeed();
    let task = kernel.wait_for_status(execution.id, Status::VerifiedSuccess).await;
    assert!(kernel.ledger().receipts(&task).await.unwrap()[0].success);
}

/// Checks that the result has the `id` in its params, and panics if the params have none.
struct ResultIdVerifier;

#[async_trait]
impl Verifier for ResultIdVerifier {
    async fn verify(&self, params: &BTreeMap<String, Scalar>, result: &Value) -> Finding {
        if params["id"].equals(&result["id"]) { Finding::Holds("same".into()) } else { Finding::Misses("other".into()) }
    }
}

#[tokio::test]
async fn a_custom_verifier_decides_and_its_panic_proves_nothing() {
    let home = Arc::new(tempfile::tempdir().unwrap());
    let mut kernel =
        TestKernel::build(home, Arc::default(), json!({}), |builder| builder.verifier("has", ResultIdVerifier)).await;
    let cases = [
        (json!({"id": 7}), "verified_success"),
        (json!({"id": 8}), "partial evidence_not_met:custom:has: other"),
        (json!({}), "partial evidence_not_met:custom:has: the verifier panicked or took too long"),
    ];
    for (params, expected) in cases {
        let evidence = json!({"requiredEvidence": [{"type": "custom", "verifier": "has", "params": params}]});
        let (execution, dispatch) = kernel.run_until_dispatch(http_request("POST", evidence)).await;
        dispatch.succeed();
        assert_eq!(execution.outcome().await, expected);
    }
}
