//! Tests tasks that are planned and executed in one call, and whose plan goes with their first commit.

use melra_actors::{ReadyTask, Submitted};
use melra_core::{adapter::Fault, request::Request, task::Status};
use serde_json::json;

use crate::fixture::{Execution, PausedClock, TestKernel, change_request, http_request, read_request, with_timeout};

async fn submit_ready(kernel: &TestKernel, request: Request) -> ReadyTask {
    match kernel.submit(request.into()).await.unwrap() {
        Submitted::Ready(ready) => *ready,
        Submitted::Planned(planned) => panic!("the task was stored as {}", planned.task.status()),
    }
}

async fn start(kernel: &TestKernel, request: Request) -> Execution {
    let ready = submit_ready(kernel, request).await;
    Execution { id: ready.id(), call: tokio::spawn(ready.execute()) }
}

#[tokio::test]
async fn a_submitted_read_takes_one_commit_and_a_change_is_stored_before_it_is_sent() {
    let mut kernel = TestKernel::new(json!({"unhinged": true})).await;
    // With the clock paused, the read never runs long enough to be claimed.
    let _clock = PausedClock::new();
    for (request, commits_before_dispatch) in [(read_request(), 0), (change_request(), 1)] {
        let before = kernel.store.commits.get();
        let execution = start(&kernel, request.clone()).await;
        let id = execution.id;
        let dispatch = kernel.next_dispatch().await;
        assert_eq!(kernel.store.commits.get() - before, commits_before_dispatch);

        dispatch.succeed();
        assert_eq!(execution.outcome().await, "verified_success");
        assert_eq!(kernel.store.commits.get() - before, commits_before_dispatch + 1);
        assert_eq!(kernel.ledger().plan(id).await.unwrap().request.operation, request.operation);
    }
    assert_eq!(kernel.ledger().count(Status::VerifiedSuccess).await, Ok(2));
    assert_eq!(kernel.ledger().count(Status::Planned).await, Ok(0));
}

#[tokio::test]
async fn a_task_that_cannot_start_at_once_is_stored() {
    let kernel = TestKernel::new(json!({"maxConcurrentTasks": 1})).await;
    let stored_status = async |request: Request| match kernel.submit(request.into()).await.unwrap() {
        Submitted::Planned(planned) => Some(kernel.stored_task(planned.task.id).await.status()),
        Submitted::Ready(_) => None,
    };
    assert_eq!(stored_status(change_request()).await, Some(Status::AwaitingApproval));
    assert_eq!(stored_status(http_request("GET", json!({"idempotencyKey": "k"}))).await, Some(Status::Planned));

    let _has_the_only_slot = submit_ready(&kernel, read_request()).await;
    assert_eq!(stored_status(read_request()).await, Some(Status::Planned));
}

#[tokio::test]
async fn a_submitted_read_is_stopped_by_an_open_circuit() {
    let mut kernel = TestKernel::new(json!({"circuitBreaker": {"threshold": 1, "cooldownMs": 60000}})).await;
    let request = http_request("GET", json!({"budget": {"maxRetries": 0}}));
    let execution = start(&kernel, request.clone()).await;
    kernel.next_dispatch().await.fail(Fault::Unreachable("down".into()));
    assert_eq!(execution.outcome().await, "failed down");

    let outcome = start(&kernel, request).await.outcome().await;
    assert!(outcome.starts_with("failed circuit_open:"), "{outcome}");
    assert_eq!(kernel.world.dispatches.get(), 1);
}

#[tokio::test]
async fn dropping_the_call_cancels_a_read_that_is_not_stored_yet() {
    let mut kernel = TestKernel::new(json!({})).await;
    let clock = PausedClock::new();
    let execution = start(&kernel, read_request()).await;
    let dispatch = kernel.next_dispatch().await;
    execution.call.abort();
    with_timeout(dispatch.handle.stopped()).await;
    dispatch.fail(Fault::Stopped);
    drop(clock);

    with_timeout(kernel.shutdown()).await;
    assert_eq!(kernel.stored_task(execution.id).await.status(), Status::Cancelled);
}
