//! Walking the lanes of a for_each or a parallel node side by side.

use std::{
    collections::{BTreeMap, HashSet},
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use futures::{StreamExt, TryStreamExt, stream};
use melra_core::{
    id::TaskId,
    refusal::Refusal,
    task::{Ending, Phase, Task},
};

use super::{
    lanes::{Lane, MAX_CONCURRENT_READS},
    node_runner::{NodeWalk, RunnerMode},
    outcome::{NodeOutcome, StepProgress, stop_state_of},
    references::Scope,
};
use crate::{
    ItemCounts, NodeState, NodeStatus, Requests, WorkflowError,
    retry::{Renewal, attempt_of},
    workflow::StepPosition,
};

/// The ways in which a lane can stop short.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stop {
    Unknown,
    OutOfTime,
    Failed,
    Cancelled,
    AwaitingApproval,
    Pending,
    /// The lane has no task.
    Unstarted,
}

impl Stop {
    /// The first of these that a lane has is where its node stands. An unknown outcome comes first, so that a failure
    /// beside it starts no rollback.
    const ORDER: &[Self] = &[
        Self::Unknown,
        Self::Failed,
        Self::OutOfTime,
        Self::Cancelled,
        Self::AwaitingApproval,
        Self::Pending,
        Self::Unstarted,
    ];
    /// A node with `continueOnError` has failed only once no lane has anything left to do.
    const TOLERANT_ORDER: &[Self] = &[
        Self::Unknown,
        Self::OutOfTime,
        Self::AwaitingApproval,
        Self::Pending,
        Self::Unstarted,
        Self::Failed,
        Self::Cancelled,
    ];

    fn of(state: &NodeState, progress: &StepProgress) -> Self {
        match state.status {
            NodeStatus::RecoveryRequired => Self::Unknown,
            NodeStatus::Failed if state.is_out_of_time() => Self::OutOfTime,
            NodeStatus::Failed => Self::Failed,
            NodeStatus::Cancelled => Self::Cancelled,
            NodeStatus::AwaitingApproval => Self::AwaitingApproval,
            _ if progress.task_ids.is_empty() && progress.error.is_none() => Self::Unstarted,
            _ => Self::Pending,
        }
    }
}

/// What the lanes of a node have come to. It takes a few bytes for each, as there may be 100,000.
#[derive(Default)]
struct LaneTotals {
    task_ids: Vec<(usize, TaskId)>,
    /// The first lane that stopped in each way, and the state in which that leaves the node.
    stops: BTreeMap<Stop, (usize, NodeState)>,
    error: Option<WorkflowError>,
}

impl LaneTotals {
    fn add(&mut self, lane: usize, mut progress: StepProgress) {
        if let Some(state) = progress.stop_state.take() {
            let stop = Stop::of(&state, &progress);
            if self.stops.get(&stop).is_none_or(|(first, _)| lane < *first) {
                self.stops.insert(stop, (lane, state));
            }
        }
        self.task_ids.extend(progress.task_ids.into_iter().map(|task| (lane, task)));
        self.error = self.error.take().or(progress.error);
    }

    fn into_outcome(mut self, order: &[Stop]) -> NodeOutcome {
        // Lanes finish in any order, but a node lists its tasks in the order of its lanes.
        self.task_ids.sort_by_key(|(lane, _)| *lane);
        let task_ids = self.task_ids.into_iter().map(|(_, task)| task).collect();
        let stop_state = order.iter().find_map(|stop| self.stops.remove(stop)).map(|(_, state)| state);
        StepProgress { task_ids, stop_state, error: self.error, ended_at: None }.into_outcome()
    }
}

/// Tells whether a lane's first task was cancelled before it started, and not because somebody denied it.
pub(super) fn was_withdrawn(tasks: &[Task]) -> bool {
    let [task] = tasks else { return false };
    task.phase == Phase::Ended { ending: Ending::Cancelled, dispatched: false } && task.notes.denial.is_none()
}

impl NodeWalk<'_> {
    pub(super) async fn walk_for_each(
        &self,
        body: &Requests,
        max_parallel: usize,
    ) -> Result<NodeOutcome, WorkflowError> {
        let items = match &self.items {
            Ok(items) if !items.is_empty() => items,
            // There are no tasks to inspect, so the node changes only if the runner may act.
            _ if !self.may_start_work() => return Ok(self.unchanged_outcome()),
            Ok(no_items) => no_items,
            Err(error) => return Ok(NodeState::failed(error).into()),
        };
        let lane_at = |lane| Lane {
            start: StepPosition { lane, ..StepPosition::first_of(self.runner.position) },
            requests: body,
            scope: Scope { item: Some(&items[lane]), ..Scope::default() },
        };
        self.walk_fan_out(items.len(), max_parallel, lane_at).await
    }

    /// Walks `count` lanes, at most `max_parallel` at a time.
    pub(super) async fn walk_fan_out<'lane>(
        &self,
        count: usize,
        max_parallel: usize,
        lane_at: impl Fn(usize) -> Lane<'lane> + Sync,
    ) -> Result<NodeOutcome, WorkflowError> {
        let options = self.runner.workflow.failure_options(self.runner.position);
        let mut totals = self.walk_lanes(count, max_parallel, &lane_at).await?;
        // Items that came to await approval before the limit was passed must not start either.
        if self.has_too_many_failures(0) && self.may_start_work() && totals.stops.contains_key(&Stop::AwaitingApproval)
        {
            totals = self.walk_lanes(count, max_parallel, &lane_at).await?;
        }
        if self.has_too_many_failures(0) {
            totals.stops.remove(&Stop::Unstarted);
        }
        let outcome = totals.into_outcome(if options.continues_on_error { Stop::TOLERANT_ORDER } else { Stop::ORDER });
        Ok(self.finish_counting(outcome).await)
    }

    async fn walk_lanes<'lane>(
        &self,
        count: usize,
        max_parallel: usize,
        lane_at: &(impl Fn(usize) -> Lane<'lane> + Sync),
    ) -> Result<LaneTotals, WorkflowError> {
        let failed_before = self.find_failed_lanes(count, lane_at).await?;
        self.begin_counting(count).await;
        let unseen_failures = AtomicUsize::new(failed_before.len());
        let walk = |index: usize| {
            let (failed_before, unseen_failures) = (&failed_before, &unseen_failures);
            async move {
                let lane = lane_at(index);
                let progress = if self.may_start_work() && self.has_too_many_failures(unseen_failures.load(Relaxed)) {
                    self.finish_lane_if_begun(lane).await
                } else {
                    self.walk_counted_lane(lane).await
                };
                unseen_failures.fetch_sub(failed_before.contains(&index).into(), Relaxed);
                (index, progress)
            }
        };

        let mut totals = LaneTotals::default();
        let mut walks = stream::iter(0..count).map(walk).buffer_unordered(max_parallel);
        while let Some((index, progress)) = walks.next().await {
            totals.add(index, progress);
        }
        Ok(totals)
    }

    /// Tells whether more lanes have failed than `maxFailures` allows: those that this walk has met, and `unseen` more.
    fn has_too_many_failures(&self, unseen: usize) -> bool {
        let max_failures = self.runner.workflow.failure_options(self.runner.position).max_failures;
        max_failures.is_some_and(|max| self.progress.update(|progress| progress.failures.len()) + unseen > max)
    }

    /// Returns the lanes that earlier advances left failed, if `maxFailures` makes that matter before any lane starts.
    async fn find_failed_lanes<'lane>(
        &self,
        count: usize,
        lane_at: &(impl Fn(usize) -> Lane<'lane> + Sync),
    ) -> Result<HashSet<usize>, Refusal> {
        let has_limit = self.runner.workflow.failure_options(self.runner.position).max_failures.is_some();
        // The node's own state may list no task, if an earlier advance ended in an error before it could save that.
        if !has_limit || !self.may_start_work() {
            return Ok(HashSet::new());
        }
        let read = |index| async move {
            let lane = lane_at(index);
            let tasks = self.reader().lane(lane.start, lane.requests.len()).await?;
            let has_failed = tasks.last().is_some_and(|task| {
                let is_for_good = self.renewal_of(&lane.requests[tasks.len() - 1], task).is_none();
                is_for_good && stop_state_of(task).is_some_and(|state| state.status.is_failure())
            });
            Ok::<_, Refusal>((has_failed && !was_withdrawn(&tasks)).then_some(index))
        };
        let reads = stream::iter(0..count).map(read).buffered(MAX_CONCURRENT_READS);
        reads.try_filter_map(|failed| std::future::ready(Ok(failed))).try_collect().await
    }

    /// Walks a lane once too many have failed. One that has begun goes on to its end, and any other is left out.
    async fn finish_lane_if_begun(&self, lane: Lane<'_>) -> StepProgress {
        let stopped_by = |refusal: Refusal| StepProgress {
            error: Some(refusal.into()),
            ..StepProgress::stopped_in(NodeState::default())
        };
        let tasks = match self.reader().lane(lane.start, lane.requests.len()).await {
            Ok(tasks) => tasks,
            Err(refusal) => return stopped_by(refusal),
        };
        let left_out = StepProgress { task_ids: tasks.iter().map(|task| task.id).collect(), ..StepProgress::default() };
        let Some(last) = tasks.last() else { return left_out };
        let is_first_attempt = tasks.len() == 1 && attempt_of(last).retries == 0;
        match self.renewal_of(&lane.requests[tasks.len() - 1], last) {
            Some(Renewal::Reopen) => left_out,
            Some(Renewal::Replace) if is_first_attempt => left_out,
            None if is_first_attempt && matches!(last.phase, Phase::Planned | Phase::Held { .. }) => {
                match self.host.cancel_step(last.id).await {
                    // Somebody may have executed the task meanwhile, so it is read again.
                    Ok(()) => self.walk_counted_lane(lane).await,
                    Err(refusal) => stopped_by(refusal),
                }
            }
            _ => self.walk_counted_lane(lane).await,
        }
    }

    /// Walks a lane, and counts it in the node's progress.
    pub(super) async fn walk_counted_lane(&self, lane: Lane<'_>) -> StepProgress {
        self.progress.count(|counts| counts.running += 1);
        let progress = self.walk_lane(lane).await;
        let has_failed = match progress.stop_state.as_ref().map(|state| Stop::of(state, &progress)) {
            Some(Stop::Failed) => true,
            Some(Stop::Cancelled) => !self.reader().lane(lane.start, 2).await.is_ok_and(|tasks| was_withdrawn(&tasks)),
            _ => false,
        };

        self.progress.count(|counts| {
            counts.running -= 1;
            counts.succeeded += usize::from(progress.stop_state.is_none());
        });
        if let Some(state) = progress.stop_state.as_ref().filter(|_| has_failed) {
            let error = state.error.as_deref().unwrap_or(state.status.name());
            let task = progress.task_ids.last().copied();
            self.progress.update(|counted| counted.add_failure(lane.start.lane, lane.scope.item, task, error));
        }
        progress
    }

    /// Starts the node's progress afresh. A new node stores it, so that it has a total before any of its steps runs.
    pub(super) async fn begin_counting(&self, total: usize) {
        let progress = self.progress.update(|progress| {
            *progress = Default::default();
            progress.counts = Some(ItemCounts { total, ..ItemCounts::default() });
            progress.clone()
        });
        if self.may_start_work() && self.runner.previous_state == NodeState::default() {
            // If the store is failing, so will the first step, which reports that.
            let _ = self.host.save_progress(self.runner.position, &progress).await;
        }
    }

    /// Stores the node's last progress, and returns `outcome`.
    pub(super) async fn finish_counting(&self, outcome: NodeOutcome) -> NodeOutcome {
        let progress = self.progress.stop();
        // An inspection fills in no request, so it cannot see the items that failed for that reason.
        let knows_less = self.runner.mode == RunnerMode::Inspect
            && (self.runner.previous_state.status == NodeStatus::Failed || outcome.state.task_ids.is_empty());
        if knows_less {
            return outcome;
        }
        match self.host.save_progress(self.runner.position, &progress).await {
            Ok(()) => outcome,
            Err(refusal) => NodeOutcome { error: outcome.error.or(Some(refusal.into())), ..outcome },
        }
    }
}
