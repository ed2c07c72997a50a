//! A coordinator that panics, a store that fails under it, and records that are damaged.

use melra_actors::{Advance, Advanced};
use melra_core::{
    id::{CommitId, RunId},
    store::{Commit, Store, Write},
    task::records::{key::task, put},
    time::Timestamp,
};
use melra_workflows::{Caller, Fact, Params, Run, RunStatus, Until, WorkflowError, records::key};
use serde_json::{Value, json};
use tokio::task::JoinHandle;
use uuid::Uuid;

use crate::{
    doubles::Failing,
    rig::{Rig, change, checked, soon, until},
};

async fn rig() -> Rig {
    Rig::new(json!({"autoApprove": [{"id": "all", "capability": "*"}]})).await
}

async fn plan(rig: &Rig, nodes: Value) -> RunId {
    let definition = json!({"schemaVersion": "1.1.0", "name": "test", "nodes": nodes});
    rig.plan_workflow(definition, Params::new()).await.unwrap().id
}

/// Two changes, and then a question to which the answer is always no.
fn declined() -> Value {
    let send = checked("reconciliation");
    json!([
        {"id": "a", "type": "operation", "request": send},
        {"id": "b", "type": "operation", "dependsOn": ["a"], "request": send},
        {"id": "ask", "type": "human_input", "dependsOn": ["b"], "prompt": "?", "choices": ["y", "n"], "continueOn": ["y"]},
        {"id": "undo-a", "type": "compensation", "forNodeId": "a", "request": change()},
        {"id": "undo-b", "type": "compensation", "forNodeId": "b", "request": change()},
    ])
}

fn launch(rig: &Rig, run: RunId) -> JoinHandle<Result<Advanced, WorkflowError>> {
    let kernel = (**rig).clone();
    let inputs = [("ask".into(), "n".into())].into();
    tokio::spawn(
        async move { kernel.advance(run, Advance { inputs, ..Advance::new(Until::Blocked, Caller::Agent) }).await },
    )
}

async fn assert_unwound(rig: &Rig, Advanced { run, .. }: Advanced) {
    let statuses: Vec<_> = run.nodes.values().map(|state| state.status.to_string()).collect();
    assert_eq!(statuses.join(" "), "verified_complete verified_complete failed compensated compensated");
    assert_eq!((run.status, rig.world.dispatches.get()), (RunStatus::Failed, 4));
    let events = rig.ledger().events(run.id).await.unwrap();
    let Fact::Created(origin) = &events[0].fact else { panic!("no origin") };
    let mut replayed = origin.run.clone();
    events.iter().for_each(|event| replayed.apply(event).unwrap());
    assert_eq!(replayed, run);
}

#[tokio::test]
async fn a_coordinator_that_panics_during_any_step_or_compensation_carries_on() {
    for panics_during in 0..4 {
        let mut rig = rig().await;
        let run = plan(&rig, declined()).await;
        let advancing = launch(&rig, run);
        for step in 0..4 {
            let call = rig.call().await;
            if step == panics_during {
                let lease = format!("{}{run}", key::leases("/ws"));
                let taken = async || rig.store.get(&lease).await.unwrap().unwrap().version;
                let before = taken().await;
                rig.panic_coordinator(run);
                until(async || taken().await != before).await;
            }
            call.succeed();
        }
        assert_unwound(&rig, soon(advancing).await.unwrap().unwrap()).await;
    }
}

#[tokio::test]
async fn a_store_that_fails_during_any_step_or_compensation_repeats_nothing() {
    for fails_during in 0..4 {
        let mut rig = rig().await;
        let run = plan(&rig, declined()).await;
        let mut advancing = launch(&rig, run);
        let mut step = 0;
        let unwinding = async {
            loop {
                tokio::select! {
                    call = rig.call() => {
                        let commits = rig.store.commits.get();
                        rig.store.fail((step == fails_during).then_some(Failing::BeforeLanding));
                        call.succeed();
                        until(async || rig.store.commits.get() > commits).await;
                        rig.store.fail(None);
                        step += 1;
                    }
                    // The call fails, and the next ones find the run parked until the step's commit has been sent again.
                    ended = &mut advancing => match ended.unwrap() {
                        Ok(advanced) if advanced.run.status == RunStatus::Failed => break advanced,
                        _ => advancing = launch(&rig, run),
                    },
                }
            }
        };
        let advanced = soon(unwinding).await;
        assert_unwound(&rig, advanced).await;
    }
}

async fn damage(rig: &Rig, write: Write) {
    rig.store.commit(Commit { id: CommitId(Uuid::new_v4()), expects: Vec::new(), writes: vec![write] }).await.unwrap();
}

/// Stores the nodes' tasks again in this order, each with a time `step_ms` after the one before.
async fn recommit(rig: &Rig, run: &Run, nodes: [&str; 3], step_ms: i64) {
    for (position, node) in (0..).zip(nodes) {
        let mut stored = rig.stored(run.nodes[node].task_ids[0]).await;
        stored.updated_at = Timestamp(run.created_at.0 + position * step_ms);
        damage(rig, put(task(stored.id), &stored)).await;
    }
}

#[tokio::test]
async fn a_rollback_follows_the_graph_and_then_the_commits_whatever_the_clock_said() {
    let undo = |node: &str| json!({"id": format!("undo-{node}"), "type": "compensation", "forNodeId": node, "request": change()});
    let nodes = json!([
        {"id": "a", "type": "operation", "request": change()},
        {"id": "after-a", "type": "operation", "dependsOn": ["a"], "request": change()},
        {"id": "apart", "type": "operation", "request": change()},
        {"id": "ask", "type": "human_input", "dependsOn": ["after-a", "apart"], "prompt": "?", "choices": ["y", "n"], "continueOn": ["y"]},
        undo("a"), undo("after-a"), undo("apart"),
    ]);
    let cases = [
        (["a", "after-a", "apart"], ["undo-apart", "undo-after-a", "undo-a"]),
        (["apart", "a", "after-a"], ["undo-after-a", "undo-a", "undo-apart"]),
        (["apart", "after-a", "a"], ["undo-after-a", "undo-a", "undo-apart"]),
    ];
    for (committed, wanted) in cases {
        for step_ms in [-60_000, 0] {
            let mut rig = rig().await;
            let id = plan(&rig, nodes.clone()).await;
            let kernel = (*rig).clone();
            let forward = kernel.advance(id, Advance::new(Until::Blocked, Caller::Agent));
            let (waiting, ()) = tokio::join!(forward, answer_calls(&mut rig, 3));
            recommit(&rig, &waiting.unwrap().run, committed, step_ms).await;

            // Another process has only the records to go by.
            let mut later = rig.neighbour(json!({"autoApprove": [{"id": "all", "capability": "*"}]})).await;
            let unwinding = launch(&later, id);
            answer_calls(&mut later, 3).await;
            let events = soon(unwinding).await.unwrap().unwrap().events;
            let undone = events.iter().filter_map(|event| match &event.fact {
                Fact::NodeChanged { node_id, .. } if node_id.starts_with("undo-") => Some(node_id.as_str()),
                _ => None,
            });
            assert_eq!(undone.collect::<Vec<_>>(), wanted, "{committed:?}, {step_ms} ms apart");
        }
    }
}

async fn answer_calls(rig: &mut Rig, count: usize) {
    for _ in 0..count {
        rig.call().await.succeed();
    }
}

fn garbled(key: String) -> Write {
    Write::Put { key, value: b"{garbled".into() }
}

#[tokio::test]
async fn a_corrupt_snapshot_is_ignored_only_while_the_whole_log_replays() {
    let rig = rig().await;
    let id = plan(&rig, json!([{"id": "mark", "type": "checkpoint"}])).await;
    let run = soon(launch(&rig, id)).await.unwrap().unwrap().run;
    damage(&rig, garbled(key::snapshot(id))).await;
    assert_eq!(rig.ledger().run(id).await, Ok(run));
    damage(&rig, Write::Delete { key: key::event(id, 3) }).await;
    assert_eq!(rig.ledger().run(id).await, Err(WorkflowError::HistoryInvalid));
}

#[tokio::test]
async fn a_damaged_run_starts_nothing_and_blocks_no_other() {
    let rig = rig().await;
    type Harm = fn(RunId) -> Write;
    let harms: [(Harm, _); 4] = [
        (|id| garbled(key::event(id, 1)), WorkflowError::HistoryInvalid),
        (|id| Write::Delete { key: key::event(id, 2) }, WorkflowError::HistoryInvalid),
        (|id| garbled(key::params(id)), WorkflowError::PayloadNotFound),
        (|id| Write::Delete { key: key::params(id) }, WorkflowError::PayloadNotFound),
    ];
    for (harm, error) in harms {
        let id = plan(&rig, declined()).await;
        damage(&rig, harm(id)).await;
        assert_eq!(soon(launch(&rig, id)).await.unwrap().err(), Some(error));
    }
    let healthy = plan(&rig, json!([{"id": "mark", "type": "checkpoint"}])).await;
    assert_eq!(soon(launch(&rig, healthy)).await.unwrap().unwrap().run.status, RunStatus::VerifiedComplete);
    assert_eq!(rig.world.dispatches.get(), 0);
}
