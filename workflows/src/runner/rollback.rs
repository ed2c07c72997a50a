//! Walking a compensation, and the order in which effects were applied, which a rollback reverses. No clock decides it.

use std::{collections::BTreeMap, slice};

use futures::{StreamExt, TryStreamExt, stream};
use melra_core::{
    id::{RunId, TaskId},
    refusal::Refusal,
    store::Version,
    time::Timestamp,
};

use super::{
    host::StepHost,
    lanes::{Lane, MAX_CONCURRENT_READS, StepReader},
    node_runner::{NodeRunner, NodeWalk},
    outcome::{NodeOutcome, StepProgress},
    references::Scope,
};
use crate::{NodeKind, NodeStatus, Template, Workflow, WorkflowError, retry::applied_attempt, workflow::StepPosition};

/// An operation, or one item of a for_each, that took effect.
struct AppliedLane {
    /// The version of the commit that recorded the outcome of `task`.
    version: Option<Version>,
    lane: usize,
    /// The last of the lane's tasks that took effect.
    task: TaskId,
    ended_at: Timestamp,
}

enum LaneEffect {
    None,
    Unknown,
    Applied(AppliedLane),
}

impl StepReader<'_> {
    /// Returns which of the first `count` lanes of the node `target` were applied, oldest first. Returns `None` while the
    /// outcome of any of their steps is unknown.
    async fn applied_lanes(self, target: usize, count: usize) -> Result<Option<Vec<AppliedLane>>, Refusal> {
        let mut applied = Vec::new();
        let mut effects =
            stream::iter(0..count).map(|lane| self.effect_of(target, lane)).buffered(MAX_CONCURRENT_READS);
        while let Some(effect) = effects.try_next().await? {
            match effect {
                LaneEffect::None => {}
                LaneEffect::Unknown => return Ok(None),
                LaneEffect::Applied(lane) => applied.push(lane),
            }
        }
        applied.sort_unstable_by_key(|applied| (applied.version, applied.lane));
        Ok(Some(applied))
    }

    /// A lane was applied if one of its changes was, or if its last step was. So an item that was only read is not.
    async fn effect_of(self, target: usize, lane: usize) -> Result<LaneEffect, Refusal> {
        let length = self.workflow.nodes[target].kind.requests().len();
        let tasks = self.lane(StepPosition { lane, ..StepPosition::first_of(target) }, length).await?;
        if tasks.last().is_some_and(|task| !task.status().is_final()) {
            return Ok(LaneEffect::Unknown);
        }
        let mut applied =
            tasks.iter().enumerate().filter_map(|(index, task)| Some((index, task, applied_attempt(task)?)));
        let has_effect = applied.clone().any(|(index, task, _)| task.is_change() || index + 1 == length);
        let Some((_, newest, task)) = applied.next_back().filter(|_| has_effect) else { return Ok(LaneEffect::None) };
        let version = self.host.version_of(task).await?;
        Ok(LaneEffect::Applied(AppliedLane { version, lane, task, ended_at: newest.updated_at }))
    }
}

impl NodeWalk<'_> {
    pub(super) async fn walk_compensation(&self, request: &Template) -> Result<NodeOutcome, WorkflowError> {
        let mut outcome = match self.fan_out_position() {
            Some(target) => self.walk_item_compensations(target, request).await?,
            None => self.walk_single_compensation(request).await?,
        };
        if outcome.state.status == NodeStatus::VerifiedComplete {
            outcome.state.status = NodeStatus::Compensated;
        }
        Ok(outcome)
    }

    async fn walk_single_compensation(&self, request: &Template) -> Result<NodeOutcome, WorkflowError> {
        let mut lane = Lane::new(StepPosition::first_of(self.runner.position), slice::from_ref(request));
        if let Some(target) = self.runner.workflow.compensation_target(self.runner.position)
            && self.may_start_work()
        {
            lane.scope.target =
                self.reader().find(StepPosition::first_of(target)).await?.as_ref().and_then(applied_attempt);
        }
        Ok(self.walk_lane(lane).await.into_outcome())
    }

    /// Undoes the items of the for_each `target` one at a time, newest first, and stops at the first that is not undone.
    async fn walk_item_compensations(&self, target: usize, request: &Template) -> Result<NodeOutcome, WorkflowError> {
        let items = self.items.as_deref().unwrap_or_default();
        let applied = self.reader().applied_lanes(target, items.len()).await?.unwrap_or_default();
        // The scheduler skips a compensation that has nothing to undo, so this is an inspection before any rollback.
        if applied.is_empty() {
            return Ok(self.unchanged_outcome());
        }

        self.begin_counting(applied.len()).await;
        let mut progress = StepProgress::default();
        for AppliedLane { lane, task, .. } in applied.into_iter().rev() {
            let start = StepPosition { lane, ..StepPosition::first_of(self.runner.position) };
            let scope = Scope { item: items.get(lane), target: Some(task), ..Scope::default() };
            progress.merge(self.walk_counted_lane(Lane { start, requests: slice::from_ref(request), scope }).await);
            if progress.stop_state.is_some() {
                break;
            }
        }
        Ok(self.finish_counting(progress.into_outcome()).await)
    }
}

impl NodeRunner {
    /// Returns, for each of the nodes `targets`, when it was applied, if it was. For a for_each that is when its newest
    /// item was. Returns `None` while the outcome of any of them is unknown.
    ///
    /// A node comes after its ancestors, and otherwise in the order in which the outcomes were committed. Where the
    /// clock tied or stepped back, the later node's time is moved forward, so the times can be sorted.
    pub async fn application_times(
        workflow: &Workflow,
        run: RunId,
        targets: &[usize],
        host: &dyn StepHost,
    ) -> Result<Option<Vec<Option<Timestamp>>>, WorkflowError> {
        let reader = StepReader { workflow, run, host };
        let mut versions = vec![None; workflow.nodes.len()];
        let mut times = BTreeMap::new();
        for &target in targets {
            let lanes = match workflow.nodes[target].kind {
                NodeKind::ForEach { .. } => reader.items_of(target).await?.len(),
                _ => 1,
            };
            let Some(applied) = reader.applied_lanes(target, lanes).await? else { return Ok(None) };
            if let Some(newest) = applied.last() {
                versions[target] = newest.version;
                times.insert(target, newest.ended_at);
            }
        }

        let mut earliest = Timestamp(i64::MIN);
        for node in commit_order(workflow, versions) {
            if let Some(time) = times.get_mut(&node) {
                *time = earliest.max(*time);
                earliest = time.plus_ms(1);
            }
        }
        Ok(Some(targets.iter().map(|target| times.get(target).copied()).collect()))
    }
}

/// Returns every node, sorted by the latest version among itself and its ancestors, and then with dependencies first.
/// `versions` holds, by position, the version of the commit that recorded each applied node's outcome.
fn commit_order(workflow: &Workflow, mut versions: Vec<Option<Version>>) -> Vec<usize> {
    let graph = &workflow.graph;
    let mut order = graph.topological_order();
    for &node in &order {
        let inherited = graph.dependencies[node].iter().filter_map(|dependency| versions[*dependency]).max();
        versions[node] = versions[node].max(inherited);
    }
    // The sort is stable, so nodes of the same version keep their topological order.
    order.sort_by_key(|node| versions[*node]);
    order
}
