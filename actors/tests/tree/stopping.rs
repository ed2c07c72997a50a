//! Tests cancelling a task, and stopping the kernel.
//!
//! A claim is the commit that marks a task as running, and gives one process the right to dispatch it.

use melra_core::{adapter::Fault, refusal::Refusal, task::Status};
use serde_json::json;

use crate::fixture::{
    PausedClock, TestKernel, change_request, read_request, status_and_error, wait_until, with_timeout,
};

#[tokio::test]
async fn a_task_cancelled_in_the_queue_is_never_dispatched() {
    let mut kernel = TestKernel::new(json!({"maxConcurrentTasks": 1})).await;
    let _running = kernel.run_until_dispatch(change_request()).await;
    let task = kernel.plan_task(change_request()).await;
    let queued = kernel.spawn_execute(&task);
    kernel.let_others_run().await;
    assert_eq!(status_and_error(&kernel.cancel(queued.id).await.unwrap()), "cancelled task_cancelled");
    assert_eq!(queued.outcome().await, "task_not_executable:cancelled");
    assert_eq!(kernel.world.dispatches.get(), 1);
}

#[tokio::test]
async fn a_cancel_from_any_process_reaches_the_adapter_whose_answer_decides() {
    let mut kernel = TestKernel::new(json!({})).await;
    let other = kernel.another_process(json!({})).await;
    let cases = [
        (Some(Fault::Stopped), "cancelled task_cancelled"),
        (Some(Fault::Unknown("cut".into())), "recovery_required effect_outcome_unknown:task_cancelled"),
        (None, "verified_success"),
    ];
    for from_other_process in [false, true] {
        for (fault, expected) in cases.clone() {
            let (execution, dispatch) = kernel.run_until_dispatch(change_request()).await;
            let canceller = if from_other_process { &other } else { &kernel };
            let cancelled = canceller.cancel(execution.id).await.unwrap();
            assert_eq!(cancelled.status(), Status::Running);
            with_timeout(dispatch.handle.stopped()).await;
            match fault {
                Some(fault) => dispatch.fail(fault),
                None => dispatch.succeed(),
            }
            assert_eq!(execution.outcome().await, expected);
        }
    }
}

#[tokio::test]
async fn an_unclaimed_read_loses_to_a_cancel_from_another_process() {
    let mut kernel = TestKernel::new(json!({})).await;
    let other = kernel.another_process(json!({})).await;
    // With the clock paused, the read never runs long enough to be claimed.
    let _clock = PausedClock::new();
    let (execution, dispatch) = kernel.run_until_dispatch(read_request()).await;
    other.cancel(execution.id).await.unwrap();
    dispatch.succeed();
    let report = execution.join().await.unwrap();
    assert_eq!((report.task.status(), report.output), (Status::Cancelled, None));
}

#[tokio::test]
async fn shutdown_turns_the_queue_away_and_waits_for_what_runs() {
    let mut kernel = TestKernel::new(json!({"maxConcurrentTasks": 1})).await;
    let (running, dispatch) = kernel.run_until_dispatch(change_request()).await;
    let task = kernel.plan_task(change_request()).await;
    let queued = kernel.spawn_execute(&task);
    let id = running.id;
    let meanwhile = async {
        assert_eq!(queued.join().await, Err(Refusal::ShuttingDown));
        kernel.let_others_run().await;
        assert_eq!((dispatch.handle.is_stopped(), kernel.world.closes.get()), (false, 0));
        dispatch.succeed();
    };
    tokio::join!(with_timeout(kernel.shutdown()), meanwhile);
    assert_eq!((kernel.stored_task(id).await.status(), kernel.world.closes.get()), (Status::VerifiedSuccess, 1));
}

#[tokio::test]
async fn an_interrupt_stops_what_runs_and_records_it() {
    let mut kernel = TestKernel::new(json!({})).await;
    let (execution, dispatch) = kernel.run_until_dispatch(change_request()).await;
    kernel.interrupt();
    with_timeout(dispatch.handle.stopped()).await;
    dispatch.fail(Fault::Unknown("cut".into()));
    assert_eq!(execution.outcome().await, "recovery_required effect_outcome_unknown:task_cancelled");
    with_timeout(kernel.shutdown()).await;
}

#[tokio::test]
async fn an_execute_that_has_its_slot_claims_nothing_once_the_kernel_is_closing() {
    let kernel = TestKernel::new(json!({})).await;
    let task = kernel.plan_task(change_request()).await;
    let held_inspections = kernel.world.inspection_lock.write().await;
    let execution = kernel.spawn_execute(&task);
    // The adapter inspected the task once during planning. The second time comes after the execute has its slot.
    wait_until(async || kernel.world.surveys.get() == 2).await;
    kernel.interrupt();
    drop(held_inspections);
    assert_eq!(execution.join().await, Err(Refusal::ShuttingDown));
    assert_eq!((kernel.stored_task(task.id).await, kernel.world.dispatches.get()), (task, 0));
}
