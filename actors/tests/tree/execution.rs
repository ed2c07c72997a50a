//! Tests planning and executing tasks when nothing crashes.
//!
//! A claim is the commit that marks a task as running, and gives one process the right to dispatch it.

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

use crate::{
    doubles::RESULT_ID,
    fixture::{
        PausedClock, TestKernel, change_request, change_with_check, http_request, read_request,
        rules_granting_one_change, wait_until,
    },
};

#[tokio::test]
async fn a_read_executes_in_one_commit_a_change_in_two_and_a_remotely_verified_change_in_three() {
    let mut kernel = TestKernel::new(json!({})).await;
    // With the clock paused, the read never runs long enough to be claimed.
    let _clock = PausedClock::new();
    let cases = [
        // A read commits only its outcome.
        (read_request(), 1),
        // A change commits its claim first.
        (change_request(), 2),
        // Its result is committed too, before another party is asked for evidence.
        (change_with_check("requiredEvidence"), 3),
    ];
    for (request, expected) in cases {
        let before = kernel.store.commits.get();
        let task = kernel.plan_task(request).await;
        // Planning takes one commit, which the count for executing leaves out.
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
    let callers = [&kernel, &other].repeat(4);
    let executions: Vec<_> = callers.iter().map(|kernel| kernel.spawn_execute(&task)).collect();
    // The winner's dispatch is never answered, so only the losers return.
    let loser_count = executions.len() - 1;
    let count_finished = || executions.iter().filter(|execution| execution.call.is_finished()).count();
    wait_until(async || count_finished() == loser_count).await;
    for loser in executions.into_iter().filter(|execution| execution.call.is_finished()) {
        assert_eq!(loser.outcome().await, "task_not_executable:running");
    }
    wait_until(async || kernel.world.dispatches.get() == 1).await;
}

#[tokio::test]
async fn when_another_process_resolves_a_task_its_caller_gets_the_same_report() {
    let mut kernel = TestKernel::new(json!({})).await;
    let other = kernel.another_process(json!({})).await;
    let (execution, dispatch) = kernel.run_until_dispatch(change_with_check("reconciliation")).await;
    let held_inspections = kernel.world.inspection_lock.write().await;
    let observations_before = kernel.world.observations.get();
    // The adapter panics, so the task requires recovery, and its reconciliation then waits for the held lock.
    drop(dispatch);
    wait_until(async || kernel.world.observations.get() > observations_before).await;
    let resolution = Resolution { outcome: Applied::No, note: None, operator: "cli:operator".into() };
    let settled = other.resolve(execution.id, resolution).await.unwrap();
    drop(held_inspections);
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
async fn an_idempotency_key_gets_a_new_task_only_after_its_task_ends_without_a_dispatch() {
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
async fn a_read_is_stored_as_running_only_once_it_has_run_for_50_ms() {
    let mut kernel = TestKernel::new(json!({})).await;
    let clock = PausedClock::new();
    let (execution, dispatch) = kernel.run_until_dispatch(read_request()).await;
    assert_eq!(kernel.stored_task(execution.id).await.status(), Status::Planned);
    assert_eq!(kernel.execute(execution.id, None).await, Err(Refusal::NotExecutable(Status::Running)));
    // This is well past the 50 ms after which a read is claimed.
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
    let request = http_request("POST", json!({"budget": {"maxDurationMs": 100}}));
    let task = kernel.plan_task(request).await;
    let queued = kernel.spawn_execute(&task);
    kernel.let_others_run().await;
    // The task waits in the queue for ten times its budget.
    clock.advance(1000).await;
    assert_eq!(kernel.world.dispatches.get(), 1);
    first_dispatch.succeed();
    let dispatch = kernel.next_dispatch().await;
    // It still runs 90 ms after its dispatch, and has been stopped 110 ms after.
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
        (json!({"id": RESULT_ID}), "verified_success"),
        (json!({"id": RESULT_ID + 1}), "partial evidence_not_met:custom:has: other"),
        (json!({}), "partial evidence_not_met:custom:has: the verifier panicked or took too long"),
    ];
    for (params, expected) in cases {
        let evidence = json!({"requiredEvidence": [{"type": "custom", "verifier": "has", "params": params}]});
        let (execution, dispatch) = kernel.run_until_dispatch(http_request("POST", evidence)).await;
        dispatch.succeed();
        assert_eq!(execution.outcome().await, expected);
    }
}

#[tokio::test]
async fn a_task_that_another_process_cancels_after_planning_is_not_sent() {
    let kernel = TestKernel::new(json!({})).await;
    let other = kernel.another_process(json!({})).await;
    for request in [read_request(), change_request()] {
        let task = kernel.plan_task(request).await;
        other.cancel(task.id).await.unwrap();
        assert_eq!(kernel.spawn_execute(&task).outcome().await, "task_not_executable:cancelled");
    }
    assert_eq!(kernel.world.dispatches.get(), 0);
}

#[tokio::test]
async fn a_task_that_is_cancelled_during_its_last_survey_is_not_sent() {
    // A read is surveyed only if there are grants.
    let rules = json!({"capabilities": [{"id": "g", "capability": "*", "effects": ["read", "mutate"]}]});
    let kernel = TestKernel::new(rules).await;
    // With the clock paused, the survey never runs long enough to watch for a cancel.
    let _clock = PausedClock::new();
    for request in [read_request(), change_request()] {
        let task = kernel.plan_task(request).await;
        let held_inspections = kernel.world.inspection_lock.write().await;
        let surveys_before = kernel.world.surveys.get();
        let execution = kernel.spawn_execute(&task);
        wait_until(async || kernel.world.surveys.get() > surveys_before).await;
        kernel.cancel(task.id).await.unwrap();
        drop(held_inspections);
        assert_eq!(execution.outcome().await, "task_not_executable:cancelled");
    }
    assert_eq!(kernel.world.dispatches.get(), 0);
}

#[tokio::test]
async fn a_wait_for_a_decision_that_runs_out_leaves_the_task_awaiting_approval() {
    let kernel = TestKernel::new(json!({})).await;
    let task = kernel.plan_task(change_request()).await;
    let waited = kernel.wait_for_decision(task.id, std::time::Duration::from_millis(1)).await.unwrap();
    assert_eq!(waited.status(), Status::AwaitingApproval);
}
