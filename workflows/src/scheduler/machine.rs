//! The scheduler's state, and how it moves from one phase of an advance to the next.
//!
//! A forward node is any node that is not a compensation. To inspect a node is to read its tasks without starting any.
//! A rebuild inspects every node that an interrupted advance may have started.

use melra_core::time::Timestamp;

use super::messages::{AdvanceScope, SchedulerAction, Until, WorkResult};
use crate::{
    NodeKind, NodeOutcome, NodeState, NodeStatus, RunChange, RunLog, RunStatus, RunnerMode, Workflow, WorkflowError,
};

/// The part of an advance that the scheduler is in.
#[derive(Debug, Clone, PartialEq, Eq)]
enum Phase {
    /// The nodes whose tasks may have changed since the last advance are being inspected.
    Inspect,
    /// The nodes that are ready are being executed.
    Forward,
    /// A node has failed, so the forward steps that have not started are being cancelled.
    Withdraw,
    /// The unfinished nodes are being inspected, because no rollback may begin while an outcome is unknown.
    InspectAgain,
    /// The targets of these compensations, which are not done yet, are being put in order.
    OrderTargets(Vec<usize>),
    /// Compensations are running one at a time. These are the ones still to run, the next one last.
    Unwind(Vec<usize>),
}

/// The two groups that a workflow's nodes fall into.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum NodeGroup {
    Forward,
    Compensations,
}

/// Decides what one advance does next. It records changes in the run's log, and leaves all I/O to its caller.
#[derive(Debug)]
pub struct Scheduler {
    scope: AdvanceScope,
    phase: Phase,
    /// How many actions have yet to be answered by a [`WorkResult`].
    outstanding_work: usize,
    /// For each node, how many of its dependencies are not done, or come after a node that is not.
    unmet_dependencies: Vec<usize>,
    /// Whether a step has failed, was denied or has an unknown outcome, so that no further node starts.
    is_blocked: bool,
    /// Whether the rebuild has changed a node, and the event that says so has yet to be recorded.
    has_rebuilt_node: bool,
    /// Whether a checkpoint node has completed, so that a snapshot is stored when the advance ends.
    has_passed_checkpoint: bool,
    /// Whether a step could not be read just before a rollback, so that its outcome may be unknown.
    has_unread_step: bool,
    /// The first error that a node raised. The other nodes finish, and then the advance fails with it.
    pub error: Option<WorkflowError>,
}

impl Scheduler {
    /// Begins an advance of the run in `log`, and returns the first actions.
    pub fn begin(
        scope: AdvanceScope,
        workflow: &Workflow,
        log: &mut RunLog,
        now: Timestamp,
    ) -> Result<(Self, Vec<SchedulerAction>), WorkflowError> {
        let nodes = &log.run().nodes;
        if !nodes.keys().eq(workflow.nodes.iter().map(|node| &node.id)) {
            return Err(WorkflowError::HistoryInvalid);
        }

        // After a retry, a node may be done while one before it is not. What comes after it must wait for both.
        let mut unmet_dependencies = vec![0; nodes.len()];
        for node in workflow.graph.topological_order() {
            let is_unmet = |dependency: &&usize| !is_done(log, **dependency) || unmet_dependencies[**dependency] > 0;
            unmet_dependencies[node] = workflow.graph.dependencies[node].iter().filter(is_unmet).count();
        }
        let mut scheduler = Self {
            scope,
            phase: Phase::Inspect,
            outstanding_work: 0,
            unmet_dependencies,
            is_blocked: false,
            has_rebuilt_node: false,
            has_passed_checkpoint: false,
            has_unread_step: false,
            error: None,
        };
        let mut pass = SchedulerPass { scheduler: &mut scheduler, workflow, log, now, actions: Vec::new() };
        pass.begin_inspection();
        let actions = pass.run_until_waiting()?;
        Ok((scheduler, actions))
    }

    /// Takes in the result of some work, and returns the actions that follow from it.
    pub fn handle_result(
        &mut self,
        result: WorkResult,
        workflow: &Workflow,
        log: &mut RunLog,
        now: Timestamp,
    ) -> Result<Vec<SchedulerAction>, WorkflowError> {
        self.outstanding_work -= 1;
        let mut pass = SchedulerPass { scheduler: self, workflow, log, now, actions: Vec::new() };
        match result {
            WorkResult::NodeStopped(node, outcome) => pass.handle_node_outcome(node, *outcome)?,
            WorkResult::StepsWithdrawn => {}
            WorkResult::TargetsOrdered(application_times) => pass.queue_compensations(application_times)?,
        }
        pass.run_until_waiting()
    }

    fn is_rebuilding(&self) -> bool {
        self.phase == Phase::Inspect && self.scope.rebuilds
    }

    /// Tells whether a node that becomes ready in this phase is inspected or executed at once, rather than by a later
    /// advance.
    fn follows_dependents(&self) -> bool {
        self.is_rebuilding() || (self.phase == Phase::Forward && self.scope.until == Some(Until::Blocked))
    }

    /// Tells whether an inspection that found a node moved from `before` to `after` is left out of the log.
    fn ignores_inspection(&self, before: NodeStatus, after: NodeStatus) -> bool {
        if after == NodeStatus::RecoveryRequired {
            return false;
        }
        let was_awaiting_approval = before == NodeStatus::AwaitingApproval;
        match self.phase {
            // Such a node was inspected only to learn whether it was denied. The forward phase records its event.
            Phase::Inspect => was_awaiting_approval && !self.scope.rebuilds,
            // Before a rollback, any other node was inspected only to learn whether its outcome is unknown.
            Phase::InspectAgain => !was_awaiting_approval,
            _ => false,
        }
    }
}

/// Tells whether a node has ended in a way that lets its dependents start.
fn is_done(log: &RunLog, node: usize) -> bool {
    log.run().nodes[node].status.is_done() || log.is_tolerated(node)
}

/// A scheduler at work on one input, with the actions that it has decided on so far.
struct SchedulerPass<'a> {
    scheduler: &'a mut Scheduler,
    workflow: &'a Workflow,
    log: &'a mut RunLog,
    now: Timestamp,
    actions: Vec<SchedulerAction>,
}

// Moving between phases.
impl SchedulerPass<'_> {
    /// Inspects the nodes whose tasks may have changed from outside, and in a rebuild all that may have started.
    fn begin_inspection(&mut self) {
        let may_have_changed = |status| matches!(status, NodeStatus::RecoveryRequired | NodeStatus::AwaitingApproval);
        let mut nodes = self.nodes_where(NodeGroup::Forward, may_have_changed);
        nodes.extend(self.nodes_where(NodeGroup::Compensations, may_have_changed));
        if self.scheduler.scope.rebuilds {
            nodes.extend(self.ready_nodes());
            nodes.extend(self.nodes_where(NodeGroup::Compensations, |status| self.is_unfinished(status)));
        }
        self.run_nodes(nodes, RunnerMode::Inspect);
    }

    /// Moves through the phases until there is work to wait for or the advance is over, and returns the actions.
    fn run_until_waiting(mut self) -> Result<Vec<SchedulerAction>, WorkflowError> {
        while self.scheduler.outstanding_work == 0 {
            if !self.enter_next_phase()? {
                self.end_advance()?;
                break;
            }
        }
        Ok(self.actions)
    }

    fn end_advance(&mut self) -> Result<(), WorkflowError> {
        if self.scheduler.scope.until.is_some() {
            self.record(RunChange::DeriveStatus)?;
        }
        if self.scheduler.has_passed_checkpoint {
            self.record(RunChange::Checkpoint)?;
        }
        self.actions.push(SchedulerAction::Finish);
        Ok(())
    }

    /// Begins the next phase, or the next compensation. Returns false if the advance is over.
    fn enter_next_phase(&mut self) -> Result<bool, WorkflowError> {
        // The event that reports a rebuild is recorded once, when the inspection is over.
        if std::mem::take(&mut self.scheduler.has_rebuilt_node) {
            self.record(RunChange::Recover)?;
        }
        let Some(until) = self.scheduler.scope.until else { return Ok(false) };
        if self.is_halted() {
            return Ok(false);
        }
        if let Phase::Unwind(queue) = &mut self.scheduler.phase {
            let Some(compensation) = queue.pop() else { return Ok(false) };
            self.request_work(SchedulerAction::RunNode(compensation, RunnerMode::Execute));
            return Ok(true);
        }
        // While an outcome is unknown, nothing goes forward and nothing is rolled back.
        if self.has_node_where(NodeGroup::Forward, |status| status == NodeStatus::RecoveryRequired) {
            return Ok(false);
        }

        let has_failed = self.has_node_where(NodeGroup::Forward, NodeStatus::is_failure);
        self.scheduler.phase = match self.scheduler.phase {
            Phase::Inspect | Phase::Forward if has_failed => {
                self.actions.push(SchedulerAction::Save);
                self.request_work(SchedulerAction::WithdrawSteps);
                Phase::Withdraw
            }
            Phase::Inspect => {
                let mut nodes = self.nodes_where(NodeGroup::Forward, NodeStatus::is_waiting);
                if !self.scheduler.is_blocked {
                    nodes.extend(self.ready_nodes());
                }
                if until == Until::Blocked && self.log.run().status == RunStatus::Planned {
                    self.record(RunChange::MarkRunning)?;
                }
                self.run_nodes(nodes, RunnerMode::Execute);
                Phase::Forward
            }
            Phase::Withdraw => {
                // Any of these may have a step that was executed from outside, even one that failed on another branch.
                let mut nodes = self.nodes_where(NodeGroup::Forward, |status| !status.is_done());
                nodes.retain(|node| self.scheduler.unmet_dependencies[*node] == 0);
                self.run_nodes(nodes, RunnerMode::Inspect);
                Phase::InspectAgain
            }
            Phase::InspectAgain if self.scheduler.has_unread_step => return Ok(false),
            // A rollback does not go on past a compensation that has failed or has an unknown outcome.
            Phase::InspectAgain if !self.has_node_where(NodeGroup::Compensations, NodeStatus::blocks_run) => {
                let compensations = self.nodes_where(NodeGroup::Compensations, |status| !status.is_done());
                let targets = compensations.iter().filter_map(|node| self.workflow.compensation_target(*node));
                self.request_work(SchedulerAction::OrderTargets(targets.collect()));
                Phase::OrderTargets(compensations)
            }
            _ => return Ok(false),
        };
        Ok(true)
    }
}

// Taking in the results of work.
impl SchedulerPass<'_> {
    /// Records where a node stopped, and starts what follows from that.
    fn handle_node_outcome(&mut self, node: usize, outcome: NodeOutcome) -> Result<(), WorkflowError> {
        let NodeOutcome { state, answer, error } = outcome;
        let before = self.status_of(node);
        let was_done = is_done(self.log, node);
        let after = state.status;
        let is_tolerated = self.tolerates(node, &state);
        if self.scheduler.phase == Phase::InspectAgain && error.is_some() {
            self.scheduler.has_unread_step = true;
        }
        if self.scheduler.error.is_none() {
            self.scheduler.error = error;
        }
        if after.blocks_run() && !is_tolerated && !self.scheduler.is_blocked {
            self.scheduler.is_blocked = true;
            self.actions.push(SchedulerAction::WakeSleepers);
        }
        if self.scheduler.ignores_inspection(before, after) {
            return Ok(());
        }

        let version_before = self.log.run().state_version;
        self.record(RunChange::Node { node, state, answered_by: answer.map(|(_, caller)| caller) })?;
        if is_tolerated {
            self.record(RunChange::TolerateFailure(node))?;
        }
        let has_changed = self.log.run().state_version != version_before;
        if has_changed && self.scheduler.is_rebuilding() {
            self.scheduler.has_rebuilt_node = true;
        }

        // Only a wait node is ever recorded as running. The status comes from the log and not from the outcome, because
        // a cancelled run records no wait, and the node would then begin one again and again.
        let has_begun_wait = before != NodeStatus::Running && self.status_of(node) == NodeStatus::Running;
        // An answer, a choice, a deadline or a failure without a task cannot be rebuilt from tasks, so it is saved
        // before anything follows it.
        let kind = &self.workflow.nodes[node].kind;
        let is_only_tasks =
            !is_tolerated && matches!(kind, NodeKind::Operation(_) | NodeKind::Parallel(_) | NodeKind::ForEach { .. });
        if has_begun_wait || (has_changed && !is_only_tasks && self.scheduler.follows_dependents()) {
            self.actions.push(SchedulerAction::Save);
        }
        // The first run of a wait node only set its deadline. This second run sleeps.
        if has_begun_wait {
            self.request_work(SchedulerAction::RunNode(node, RunnerMode::Execute));
        }

        // A compensation that is not done stops the rollback.
        if let Phase::Unwind(queue) = &mut self.scheduler.phase
            && !after.is_done()
        {
            queue.clear();
        }
        if is_done(self.log, node) && !was_done {
            self.scheduler.has_passed_checkpoint |= *kind == NodeKind::Checkpoint;
            self.release_dependents(node)?;
        }
        Ok(())
    }

    /// Notes that `node` is done, and inspects or executes the nodes that this makes ready if the phase allows that.
    fn release_dependents(&mut self, node: usize) -> Result<(), WorkflowError> {
        let mut ready = Vec::new();
        let mut passed = if self.scheduler.unmet_dependencies[node] == 0 { vec![node] } else { Vec::new() };
        while let Some(node) = passed.pop() {
            for &dependent in &self.workflow.graph.dependents[node] {
                self.scheduler.unmet_dependencies[dependent] -= 1;
                if self.scheduler.unmet_dependencies[dependent] > 0 {
                    continue;
                }
                if is_done(self.log, dependent) {
                    passed.push(dependent);
                } else if self.is_unfinished(self.status_of(dependent))
                    && self.group_of(dependent) == NodeGroup::Forward
                {
                    ready.push(dependent);
                }
            }
        }
        if ready.is_empty() || !self.scheduler.follows_dependents() {
            return Ok(());
        }

        if self.scheduler.is_rebuilding() {
            self.run_nodes(ready, RunnerMode::Inspect);
        } else if !self.scheduler.is_blocked && !self.is_halted() {
            self.record(RunChange::MarkRunning)?;
            self.run_nodes(ready, RunnerMode::Execute);
        }
        Ok(())
    }

    /// Queues the compensations so that the newest effect is undone first, and skips those whose target was never
    /// applied. With no `application_times` an outcome is unknown, so nothing is queued and the advance ends.
    fn queue_compensations(&mut self, application_times: Option<Vec<Option<Timestamp>>>) -> Result<(), WorkflowError> {
        let Phase::OrderTargets(compensations) = self.scheduler.phase.clone() else { return Ok(()) };
        let Some(application_times) = application_times else { return Ok(()) };

        let mut queue = Vec::new();
        for (node, applied_at) in compensations.into_iter().zip(application_times) {
            if let Some(applied_at) = applied_at
                && let Some(target) = self.workflow.compensation_target(node)
            {
                queue.push((applied_at, self.workflow.graph.ranks[target], node));
            } else {
                let state = NodeState::with_status(NodeStatus::Skipped);
                self.record(RunChange::Node { node, state, answered_by: None })?;
            }
        }
        // The queue is popped from its end, so the latest time comes first, and among equal times the target that is
        // furthest along the graph.
        queue.sort_unstable();
        self.scheduler.phase = Phase::Unwind(queue.into_iter().map(|(.., node)| node).collect());
        Ok(())
    }
}

// Questions about the run, and the ways to act on it.
impl SchedulerPass<'_> {
    fn status_of(&self, node: usize) -> NodeStatus {
        self.log.run().nodes[node].status
    }

    fn group_of(&self, node: usize) -> NodeGroup {
        if self.workflow.nodes[node].is_compensation() { NodeGroup::Compensations } else { NodeGroup::Forward }
    }

    /// Tells whether the run goes on after `node` has stopped in `state`. A step that a rollback withdrew has not failed.
    fn tolerates(&self, node: usize, state: &NodeState) -> bool {
        self.workflow.failure_options(node).continues_on_error
            && state.status.is_failure()
            && !state.is_out_of_time()
            && self.scheduler.phase != Phase::InspectAgain
    }

    fn is_halted(&self) -> bool {
        self.log.run().status.halt().is_some()
    }

    /// Tells whether a node in `status` may still have steps to report. In a cancelled run, that includes every node
    /// that the cancel marked.
    fn is_unfinished(&self, status: NodeStatus) -> bool {
        let is_marked_by_cancel = status == NodeStatus::Cancelled && self.log.run().status == RunStatus::Cancelled;
        is_marked_by_cancel || matches!(status, NodeStatus::Pending | NodeStatus::Running)
    }

    /// Returns the positions of the nodes in `group` whose status `is_wanted`, sorted by the nodes' ids. A node whose
    /// failure is tolerated is left out, since nothing more comes of it.
    fn nodes_where(&self, group: NodeGroup, is_wanted: impl Fn(NodeStatus) -> bool) -> Vec<usize> {
        let is_match = |node: &usize| {
            is_wanted(self.status_of(*node)) && self.group_of(*node) == group && !self.log.is_tolerated(*node)
        };
        let mut nodes: Vec<_> = (0..self.workflow.nodes.len()).filter(is_match).collect();
        nodes.sort_unstable_by_key(|node| &self.workflow.nodes[*node].id);
        nodes
    }

    fn has_node_where(&self, group: NodeGroup, is_wanted: impl Fn(NodeStatus) -> bool) -> bool {
        !self.nodes_where(group, is_wanted).is_empty()
    }

    /// Returns the unfinished forward nodes whose dependencies are all done.
    fn ready_nodes(&self) -> Vec<usize> {
        let mut nodes = self.nodes_where(NodeGroup::Forward, |status| self.is_unfinished(status));
        nodes.retain(|node| self.scheduler.unmet_dependencies[*node] == 0);
        nodes
    }

    /// Adds an action that a [`WorkResult`] will answer.
    fn request_work(&mut self, action: SchedulerAction) {
        self.scheduler.outstanding_work += 1;
        self.actions.push(action);
    }

    fn run_nodes(&mut self, nodes: Vec<usize>, mode: RunnerMode) {
        for node in nodes {
            self.request_work(SchedulerAction::RunNode(node, mode));
        }
    }

    fn record(&mut self, change: RunChange) -> Result<(), WorkflowError> {
        self.log.record(change, self.now)
    }
}
