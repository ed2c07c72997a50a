//! Cancelling a task, and stopping the kernel.

use melra_core::{adapter::Fault, refusal::Refusal, task::Status};
use serde_json::json;

use crate::rig::{Frozen, Rig, change, outcome, read, soon, until};

#[tokio::test]
async fn a_task_cancelled_in_the_queue_is_never_dispatched() {
    let mut rig = Rig::new(json!({"maxConcurrentTasks": 1})).await;
    let _holder = rig.start(change()).await;
    let queued = rig.launch(&rig.planned(change()).await);
    rig.let_others_run().await;
    assert_eq!(outcome(&rig.cancel(queued.id).await.unwrap()), "cancelled task_cancelled");
    assert_eq!(queued.outcome().await, "task_not_executable:cancelled");
    assert_eq!(rig.world.dispatches.get(), 1);
}

#[tokio::test]
async fn a_cancel_from_any_process_reaches_the_adapter_whose_answer_decides() {
    let mut rig = Rig::new(json!({})).await;
    let other = rig.neighbour(json!({})).await;
    let cases = [
        (Some(Fault::Stopped), "cancelled task_cancelled"),
        (Some(Fault::Unknown("cut".into())), "recovery_required effect_outcome_unknown:task_cancelled"),
        (None, "verified_success"),
    ];
    for from_afar in [false, true] {
        for (fault, wanted) in cases.clone() {
            let (execution, call) = rig.start(change()).await;
            let cancelled = if from_afar { &other } else { &rig }.cancel(execution.id).await.unwrap();
            assert_eq!(cancelled.status(), Status::Running);
            soon(call.leash.stopped()).await;
            match fault {
                Some(fault) => call.fail(fault),
                None => call.succeed(),
            }
            assert_eq!(execution.outcome().await, wanted);
        }
    }
}

#[tokio::test]
async fn an_unclaimed_read_loses_to_a_cancel_from_another_process() {
    let mut rig = Rig::new(json!({})).await;
    let other = rig.neighbour(json!({})).await;
    let _clock = Frozen::new();
    let (execution, call) = rig.start(read()).await;
    other.cancel(execution.id).await.unwrap();
    call.succeed();
    let report = execution.end().await.unwrap();
    assert_eq!((report.task.status(), report.output), (Status::Cancelled, None));
}

#[tokio::test]
async fn shutdown_turns_the_queue_away_and_waits_for_what_runs() {
    let mut rig = Rig::new(json!({"maxConcurrentTasks": 1})).await;
    let (running, call) = rig.start(change()).await;
    let queued = rig.launch(&rig.planned(change()).await);
    let id = running.id;
    let meanwhile = async {
        assert_eq!(queued.end().await, Err(Refusal::ShuttingDown));
        rig.let_others_run().await;
        assert_eq!((call.leash.is_stopped(), rig.world.closes.get()), (false, 0));
        call.succeed();
    };
    tokio::join!(soon(rig.shutdown()), meanwhile);
    assert_eq!((rig.stored(id).await.status(), rig.world.closes.get()), (Status::VerifiedSuccess, 1));
}

#[tokio::test]
async fn an_interrupt_stops_what_runs_and_records_it() {
    let mut rig = Rig::new(json!({})).await;
    let (execution, call) = rig.start(change()).await;
    rig.interrupt();
    soon(call.leash.stopped()).await;
    call.fail(Fault::Unknown("cut".into()));
    assert_eq!(execution.outcome().await, "recovery_required effect_outcome_unknown:task_cancelled");
    soon(rig.shutdown()).await;
}

#[tokio::test]
async fn an_execute_that_has_its_slot_claims_nothing_once_the_kernel_is_closing() {
    let rig = Rig::new(json!({})).await;
    let task = rig.planned(change()).await;
    let gate = rig.world.gate.write().await;
    let execution = rig.launch(&task);
    until(async || rig.world.surveys.get() == 2).await;
    rig.interrupt();
    drop(gate);
    assert_eq!(execution.end().await, Err(Refusal::ShuttingDown));
    assert_eq!((rig.stored(task.id).await, rig.world.dispatches.get()), (task, 0));
}
