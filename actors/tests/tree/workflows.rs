//! Tests of runs under faults: a coordinator that panics, a store that fails under it, and records that are damaged.

use melra_actors::{AdvanceReport, AdvanceRequest};
use melra_core::{
    id::{CommitId, RunId},
    store::{Commit, Store, Write},
    task::records::{key as task_key, put},
    time::Timestamp,
};
use melra_workflows::{Caller, EventKind, Params, Run, RunStatus, Until, WorkflowError, records::key};
use serde_json::{Value, json};
use tokio::task::JoinHandle;
use uuid::Uuid;

use crate::{
    doubles::StoreFailure,
    fixture::{TestKernel, change_request, change_with_check, wait_until, with_timeout},
};

/// A run of [`nodes_that_roll_back`] dispatches two changes and then their two compensations.
const DISPATCHES_WITH_ROLLBACK: usize = 4;

/// Starts a kernel whose policy approves every change.
async fn permissive_kernel() -> TestKernel {
    TestKernel::new(json!({"autoApprove": [{"id": "all", "capability": "*"}]})).await
}

async fn plan(kernel: &TestKernel, nodes: Value) -> RunId {
    let definition = json!({"schemaVersion": "1.1.0", "name": "test", "nodes": nodes});
    kernel.plan_workflow(definition, Params::new()).await.unwrap().id
}

/// Returns the nodes of a run that makes two changes and then asks a question. Answering no rolls both changes back.
fn nodes_that_roll_back() -> Value {
    let send = change_with_check("reconciliation");
    json!([
        {"id": "a", "type": "operation", "request": send},
        {"id": "b", "type": "operation", "dependsOn": ["a"], "request": send},
        {
            "id": "ask", "type": "human_input", "dependsOn": ["b"],
            "prompt": "?", "choices": ["y", "n"], "continueOn": ["y"]
        },
        {"id": "undo-a", "type": "compensation", "forNodeId": "a", "request": change_request()},
        {"id": "undo-b", "type": "compensation", "forNodeId": "b", "request": change_request()},
    ])
}

/// Advances the run in the background, answering no to its question.
fn spawn_advance(kernel: &TestKernel, run: RunId) -> JoinHandle<Result<AdvanceReport, WorkflowError>> {
    let kernel = (**kernel).clone();
    let inputs = [("ask".into(), "n".into())].into();
    tokio::spawn(async move {
        kernel.advance(run, AdvanceRequest { inputs, ..AdvanceRequest::new(Until::Blocked, Caller::Agent) }).await
    })
}

/// Checks that both changes were made and undone once each, and that the events replay to the run.
async fn assert_rolled_back(kernel: &TestKernel, AdvanceReport { run, .. }: AdvanceReport) {
    let statuses: Vec<_> = run.nodes.values().map(|state| state.status.to_string()).collect();
    assert_eq!(statuses.join(" "), "verified_complete verified_complete failed compensated compensated");
    assert_eq!((run.status, kernel.world.dispatches.get()), (RunStatus::Failed, 4));
    let events = kernel.ledger().events(run.id).await.unwrap();
    let EventKind::Created(draft) = &events[0].fact else { panic!("no origin") };
    let mut replayed = draft.run.clone();
    for event in &events {
        replayed.apply(event).unwrap();
    }
    assert_eq!(replayed, run);
}

#[tokio::test]
async fn a_coordinator_that_panics_during_any_step_or_compensation_carries_on() {
    for panics_during in 0..DISPATCHES_WITH_ROLLBACK {
        let mut kernel = permissive_kernel().await;
        let run = plan(&kernel, nodes_that_roll_back()).await;
        let advancing = spawn_advance(&kernel, run);
        for step in 0..DISPATCHES_WITH_ROLLBACK {
            let dispatch = kernel.next_dispatch().await;
            if step == panics_during {
                let lease = key::lease("/ws", run);
                let lease_version = async || kernel.store.get(&lease).await.unwrap().unwrap().version;
                let before = lease_version().await;
                kernel.panic_coordinator(run);
                // The new coordinator takes the lease again.
                wait_until(async || lease_version().await != before).await;
            }
            dispatch.succeed();
        }
        assert_rolled_back(&kernel, with_timeout(advancing).await.unwrap().unwrap()).await;
    }
}

#[tokio::test]
async fn a_store_that_fails_during_any_step_or_compensation_repeats_nothing() {
    for fails_during in 0..DISPATCHES_WITH_ROLLBACK {
        let mut kernel = permissive_kernel().await;
        let run = plan(&kernel, nodes_that_roll_back()).await;
        let mut advancing = spawn_advance(&kernel, run);
        let mut step = 0;
        let rolling_back = async {
            loop {
                tokio::select! {
                    dispatch = kernel.next_dispatch() => {
                        let commits = kernel.store.commits.get();
                        let failure = (step == fails_during).then_some(StoreFailure::BeforeLanding);
                        kernel.store.set_failure(failure);
                        dispatch.succeed();
                        wait_until(async || kernel.store.commits.get() > commits).await;
                        kernel.store.set_failure(None);
                        step += 1;
                    }
                    // The advance fails, and the run requires recovery until the step's commit has been sent again.
                    ended = &mut advancing => match ended.unwrap() {
                        Ok(advanced) if advanced.run.status == RunStatus::Failed => break advanced,
                        _ => advancing = spawn_advance(&kernel, run),
                    },
                }
            }
        };
        let advanced = with_timeout(rolling_back).await;
        assert_rolled_back(&kernel, advanced).await;
    }
}

/// Commits `write` behind the kernel's back.
async fn write_directly(kernel: &TestKernel, write: Write) {
    let commit = Commit { id: CommitId(Uuid::new_v4()), expects: Vec::new(), writes: vec![write] };
    kernel.store.commit(commit).await.unwrap();
}

/// Stores the nodes' tasks again in this order, each with a time `step_ms` after the one before.
async fn recommit_tasks(kernel: &TestKernel, run: &Run, nodes: [&str; 3], step_ms: i64) {
    for (position, node) in (0..).zip(nodes) {
        let mut stored = kernel.stored_task(run.nodes[node].task_ids[0]).await;
        stored.updated_at = Timestamp(run.created_at.0 + position * step_ms);
        write_directly(kernel, put(task_key::task(stored.id), &stored)).await;
    }
}

#[tokio::test]
async fn a_rollback_follows_the_graph_and_then_the_commits_whatever_the_clock_said() {
    let undo = |node: &str| {
        let id = format!("undo-{node}");
        json!({"id": id, "type": "compensation", "forNodeId": node, "request": change_request()})
    };
    let nodes = json!([
        {"id": "a", "type": "operation", "request": change_request()},
        {"id": "after-a", "type": "operation", "dependsOn": ["a"], "request": change_request()},
        {"id": "apart", "type": "operation", "request": change_request()},
        {
            "id": "ask", "type": "human_input", "dependsOn": ["after-a", "apart"],
            "prompt": "?", "choices": ["y", "n"], "continueOn": ["y"]
        },
        undo("a"), undo("after-a"), undo("apart"),
    ]);
    // Each case gives the order of the commits, and the order in which the compensations must run.
    let cases = [
        (["a", "after-a", "apart"], ["undo-apart", "undo-after-a", "undo-a"]),
        (["apart", "a", "after-a"], ["undo-after-a", "undo-a", "undo-apart"]),
        (["apart", "after-a", "a"], ["undo-after-a", "undo-a", "undo-apart"]),
    ];
    for (committed, expected) in cases {
        // The stored times run backwards or are all equal, so they cannot be what orders the rollback.
        for step_ms in [-60_000, 0] {
            let mut kernel = permissive_kernel().await;
            let id = plan(&kernel, nodes.clone()).await;
            let handle = (*kernel).clone();
            let forward = handle.advance(id, AdvanceRequest::new(Until::Blocked, Caller::Agent));
            let (waiting, ()) = tokio::join!(forward, succeed_dispatches(&mut kernel, 3));
            recommit_tasks(&kernel, &waiting.unwrap().run, committed, step_ms).await;

            // Another process has only the records to go by.
            let mut later = kernel.another_process(json!({"autoApprove": [{"id": "all", "capability": "*"}]})).await;
            let rolling_back = spawn_advance(&later, id);
            succeed_dispatches(&mut later, 3).await;
            let events = with_timeout(rolling_back).await.unwrap().unwrap().events;
            let undone = events.iter().filter_map(|event| match &event.fact {
                EventKind::NodeChanged { node_id, .. } if node_id.starts_with("undo-") => Some(node_id.as_str()),
                _ => None,
            });
            assert_eq!(undone.collect::<Vec<_>>(), expected, "{committed:?}, {step_ms} ms apart");
        }
    }
}

/// Lets the next `count` dispatches succeed.
async fn succeed_dispatches(kernel: &mut TestKernel, count: usize) {
    for _ in 0..count {
        kernel.next_dispatch().await.succeed();
    }
}

/// Returns a write that puts invalid JSON at `key`.
fn corrupt_record(key: String) -> Write {
    Write::Put { key, value: b"{garbled".into() }
}

#[tokio::test]
async fn a_corrupt_snapshot_is_ignored_only_while_the_whole_log_replays() {
    let kernel = permissive_kernel().await;
    let id = plan(&kernel, json!([{"id": "mark", "type": "checkpoint"}])).await;
    let run = with_timeout(spawn_advance(&kernel, id)).await.unwrap().unwrap().run;
    write_directly(&kernel, corrupt_record(key::snapshot(id))).await;
    assert_eq!(kernel.ledger().run(id).await, Ok(run));
    write_directly(&kernel, Write::Delete { key: key::event(id, 3) }).await;
    assert_eq!(kernel.ledger().run(id).await, Err(WorkflowError::HistoryInvalid));
}

#[tokio::test]
async fn a_damaged_run_starts_nothing_and_blocks_no_other() {
    let kernel = permissive_kernel().await;
    type Damage = fn(RunId) -> Write;
    let damages: [(Damage, _); 4] = [
        (|id| corrupt_record(key::event(id, 1)), WorkflowError::HistoryInvalid),
        (|id| Write::Delete { key: key::event(id, 2) }, WorkflowError::HistoryInvalid),
        (|id| corrupt_record(key::params(id)), WorkflowError::PayloadNotFound),
        (|id| Write::Delete { key: key::params(id) }, WorkflowError::PayloadNotFound),
    ];
    for (damage, error) in damages {
        let id = plan(&kernel, nodes_that_roll_back()).await;
        write_directly(&kernel, damage(id)).await;
        assert_eq!(with_timeout(spawn_advance(&kernel, id)).await.unwrap().err(), Some(error));
    }
    let healthy = plan(&kernel, json!([{"id": "mark", "type": "checkpoint"}])).await;
    assert_eq!(
        with_timeout(spawn_advance(&kernel, healthy)).await.unwrap().unwrap().run.status,
        RunStatus::VerifiedComplete
    );
    assert_eq!(kernel.world.dispatches.get(), 0);
}
