//! Giving a run that has failed, as a whole or in part, another try.
//!
//! One commit starts a new round, and cancels the steps that were waiting in the last. The runner then gives each step
//! that was not verified in an earlier round a new task.

use std::collections::HashMap;

use melra_core::{
    id::{CommitId, RunId},
    refusal::Refusal,
    store::{Commit, Expect, StoreError, Write},
    task::{
        Phase, Task,
        machine::{self, Event, TransitionContext},
        records::{self, Stored, key as task_key, put},
        workflow_step::RunControl,
    },
};
use serde::Serialize;

use super::{
    control,
    journal::{CommitExtras, Journal},
    lease::Lease,
    store::RunStore,
};
use crate::{
    Caller, NodeKind, NodeStatus, Run, RunChange, RunView, Template, Workflow, WorkflowError,
    graph::ids_of_nodes_read_by, records::key, template::Reference,
};

/// A run that has just been given another try.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct RetriedRun<R = Run> {
    #[serde(flatten)]
    pub run: R,
    /// The nodes that will run, or run again.
    pub reopened: Vec<String>,
    /// The nodes that used the results of a reopened node and will not see its new ones: those that have finished, and
    /// a for_each that keeps the items which it had.
    pub stale: Vec<String>,
}

impl RetriedRun {
    /// Puts a view of the run in its place.
    pub fn with_view(self, view: RunView) -> RetriedRun<RunView> {
        RetriedRun { run: view, reopened: self.reopened, stale: self.stale }
    }
}

/// Builds the commit that cancels `step`, or returns `None` if the step has started.
pub fn withdrawal_commit(
    id: CommitId,
    step: &Stored<Task>,
    context: TransitionContext<'_>,
) -> Result<Option<Commit>, Refusal> {
    if !matches!(step.value.phase, Phase::Planned | Phase::Held { .. }) {
        return Ok(None);
    }
    let vault = context.vault;
    let transition = machine::step(&step.value, Event::CancelAsked, context)?;
    Ok(Some(records::commit(id, Some(step), &transition, &HashMap::new(), vault)?))
}

/// Reopens a run. This starts nothing. The run's nodes must be up to date with their tasks, as after a rebuild.
///
/// `withdrawals` returns the [`withdrawal_commit`] of each open step. They are made part of the retry's own commit,
/// because a compensation that outlived it could still be approved, and would undo a step of the reopened run.
pub async fn retry_run<Building>(
    store: &impl RunStore,
    id: RunId,
    workflow: &Workflow,
    by: Caller,
    withdrawals: impl Fn() -> Building,
) -> Result<RetriedRun, WorkflowError>
where
    Building: Future<Output = Result<Vec<Commit>, Refusal>>,
{
    if !workflow.is_retryable() {
        return Err(WorkflowError::RetryNeedsNewerSchema);
    }
    loop {
        let (control, control_unchanged) = control::read(store, id).await?;
        let mut journal = Journal::load(store, id).await?;
        let lease = Lease::read_if_free(store, &journal.head.value.place().storage_name(), id).await?;
        // The nodes of an advance that was cut short may lack a compensation that it ran.
        if lease.abandoned_by.is_some() {
            return Err(WorkflowError::LeaseHeld);
        }
        let before = journal.log.run().clone();
        journal.log.record(RunChange::Retry(by.clone()), store.now())?;

        let mut extras = lease.extras_to_keep();
        expect_no_rollback(store, workflow, &before, &mut extras).await?;
        for withdrawal in withdrawals().await? {
            extras.expects.extend(withdrawal.expects);
            extras.writes.extend(withdrawal.writes);
        }
        // The approval of the whole run was for the first try.
        extras.writes.push(put(control_unchanged.key.clone(), &RunControl { approval: None, ..control }));
        extras.expects.push(control_unchanged);
        let is_reopened = |node: &usize| {
            before.nodes[*node].status != NodeStatus::VerifiedComplete && !workflow.nodes[*node].is_compensation()
        };
        let reopened: Vec<_> = (0..workflow.nodes.len()).filter(is_reopened).collect();
        for &node in &reopened {
            // No step is known by these items yet, so the node can take new ones.
            if workflow.stores_items(node) && before.nodes[node].task_ids.is_empty() {
                extras.writes.push(Write::Delete { key: key::items(id, node) });
            }
        }

        // The new try has the whole budget.
        match journal.save(store, 0, extras).await {
            Ok(_) => {
                let ids_of =
                    |nodes: Vec<usize>| nodes.into_iter().map(|node| workflow.nodes[node].id.clone()).collect();
                let stale = ids_of(stale_nodes(workflow, &before));
                return Ok(RetriedRun { run: journal.log.into_run(), reopened: ids_of(reopened), stale });
            }
            Err(StoreError::Conflict { .. }) => {}
            Err(error) => return Err(error.into()),
        }
    }
}

/// Makes the commit depend on no compensation having sent anything.
async fn expect_no_rollback(
    store: &impl RunStore,
    workflow: &Workflow,
    run: &Run,
    extras: &mut CommitExtras,
) -> Result<(), WorkflowError> {
    for (node, state) in workflow.nodes.iter().zip(run.nodes.values()).filter(|(node, _)| node.is_compensation()) {
        for &task in &state.task_ids {
            let key = task_key::task(task);
            let stored = store.read_record::<Task>(&key).await?.ok_or(WorkflowError::HistoryInvalid)?;
            let has_sent_nothing =
                matches!(stored.value.phase, Phase::Held { .. }) || stored.value.ended_undispatched();
            let had_earlier_effect =
                stored.value.step_attempt().is_some_and(|attempt| attempt.applied_earlier.is_some());
            if !has_sent_nothing || had_earlier_effect {
                return Err(WorkflowError::RolledBack(node.id.clone()));
            }
            extras.expects.push(Expect { key, version: Some(stored.version) });
        }
    }
    Ok(())
}

/// Returns the nodes that keep what they took from a node which is about to be reopened.
fn stale_nodes(workflow: &Workflow, run: &Run) -> Vec<usize> {
    let is_reopened = |id: &str| run.nodes.get(id).is_some_and(|state| state.status != NodeStatus::VerifiedComplete);
    let reads_reopened = |template: &Template| template.references().filter_map(Reference::node).any(is_reopened);
    let is_stale = |position: &usize| {
        let (node, state) = (&workflow.nodes[*position], &run.nodes[*position]);
        match &node.kind {
            _ if state.status == NodeStatus::VerifiedComplete => ids_of_nodes_read_by(node).any(is_reopened),
            NodeKind::ForEach { items, .. } => !state.task_ids.is_empty() && reads_reopened(items),
            _ => false,
        }
    };
    (0..workflow.nodes.len()).filter(is_stale).collect()
}
