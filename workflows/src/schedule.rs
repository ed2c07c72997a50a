//! One advance of a run, as a state machine: which nodes start, and when the run unwinds.
//!
//! ```text
//! look ──► forward ──► withdraw ──► look again ──► rank ──► unwind
//!   └─────────┴───────────────────────────┴─────────┴─────────┴──► finish
//! ```

use melra_core::time::Timestamp;
use serde::Deserialize;

use crate::{Change, Gear, Log, NodeKind, NodeState, NodeStatus, Rested, RunStatus, Workflow, WorkflowError};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Until {
    // The nodes that are ready now, and not those that they make ready.
    #[default]
    Wave,
    // Each node as soon as its own dependencies are done.
    Blocked,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Scope {
    /// An earlier advance may have been cut short, so nodes are first rebuilt from their tasks.
    pub rebuilds: bool,
    /// `None` starts nothing.
    pub until: Option<Until>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Heard {
    Rested(usize, Box<Rested>),
    Withdrawn,
    /// What [`crate::Drive::applied`] says of each compensation's target, in the order asked.
    Ranked(Option<Vec<Option<Timestamp>>>),
}

/// To be carried out in order, each after those before it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Action {
    /// Put the log on disk before going on. Otherwise that may wait, as nodes can be rebuilt from their tasks.
    Save,
    /// Answered by [`Heard::Rested`].
    Drive(usize, Gear),
    /// End every wait and delay, so that none holds up a rollback.
    Wake,
    /// Cancel the forward steps that have not started. Answered by [`Heard::Withdrawn`].
    Withdraw,
    /// Find out about these operation nodes. Answered by [`Heard::Ranked`].
    Rank(Vec<usize>),
    Finish,
}

#[derive(Debug, Clone, PartialEq, Eq)]
enum Phase {
    Look,
    Forward,
    Withdraw,
    LookAgain,
    /// The compensations that are still open.
    Rank(Vec<usize>),
    /// Those that are yet to run, the next one last.
    Unwind(Vec<usize>),
}

#[derive(Debug)]
pub struct Schedule {
    scope: Scope,
    phase: Phase,
    driving: usize,
    /// For each node, how many of its dependencies are not done.
    unmet: Vec<usize>,
    /// A step has failed, was denied or has an unknown outcome, so no further node starts.
    troubled: bool,
    rebuilt: bool,
    checkpointed: bool,
    /// The first that a node raised. Its siblings finish, and then the call fails with it.
    pub error: Option<WorkflowError>,
}

/// A schedule at work on one input.
struct Turn<'a> {
    schedule: &'a mut Schedule,
    workflow: &'a Workflow,
    log: &'a mut Log,
    now: Timestamp,
    actions: Vec<Action>,
}

impl Schedule {
    pub fn begin(
        scope: Scope,
        workflow: &Workflow,
        log: &mut Log,
        now: Timestamp,
    ) -> Result<(Self, Vec<Action>), WorkflowError> {
        let nodes = &log.run().nodes;
        if !nodes.keys().eq(workflow.nodes.iter().map(|node| &node.id)) {
            return Err(WorkflowError::HistoryInvalid);
        }
        let count_unmet = |needs: &Vec<usize>| needs.iter().filter(|need| !nodes[**need].status.is_done()).count();
        let unmet = workflow.graph.needs.iter().map(count_unmet).collect();
        let mut schedule = Self {
            scope,
            phase: Phase::Look,
            driving: 0,
            unmet,
            troubled: false,
            rebuilt: false,
            checkpointed: false,
            error: None,
        };
        let mut turn = Turn { schedule: &mut schedule, workflow, log, now, actions: Vec::new() };
        turn.look();
        let actions = turn.conclude()?;
        Ok((schedule, actions))
    }

    pub fn hear(
        &mut self,
        heard: Heard,
        workflow: &Workflow,
        log: &mut Log,
        now: Timestamp,
    ) -> Result<Vec<Action>, WorkflowError> {
        let mut turn = Turn { schedule: self, workflow, log, now, actions: Vec::new() };
        turn.schedule.driving -= 1;
        match heard {
            Heard::Rested(node, rested) => turn.rested(node, *rested)?,
            Heard::Withdrawn => {}
            Heard::Ranked(applied) => turn.ranked(applied)?,
        }
        turn.conclude()
    }
}

impl Turn<'_> {
    fn status(&self, node: usize) -> NodeStatus {
        self.log.run().nodes[node].status
    }

    fn target_of(&self, node: usize) -> Option<usize> {
        if let NodeKind::Compensation { target, .. } = &self.workflow.nodes[node].kind {
            self.workflow.position(target)
        } else {
            None
        }
    }

    /// The forward nodes, or the compensations, whose status is `wanted`, sorted by id.
    fn find(&self, compensations: bool, wanted: impl Fn(NodeStatus) -> bool) -> Vec<usize> {
        let fits = |node: &usize| wanted(self.status(*node)) && self.target_of(*node).is_some() == compensations;
        let mut found: Vec<_> = (0..self.workflow.nodes.len()).filter(fits).collect();
        found.sort_unstable_by_key(|node| &self.workflow.nodes[*node].id);
        found
    }

    /// Whether a node has yet to come to rest. In a cancelled run that may be any that the cancel marked.
    fn is_unfinished(&self, status: NodeStatus) -> bool {
        let marked = status == NodeStatus::Cancelled && self.log.run().status == RunStatus::Cancelled;
        marked || matches!(status, NodeStatus::Pending | NodeStatus::Running)
    }

    fn ready(&self) -> Vec<usize> {
        let mut ready = self.find(false, |status| self.is_unfinished(status));
        ready.retain(|node| self.schedule.unmet[*node] == 0);
        ready
    }

    fn ask(&mut self, action: Action) {
        self.schedule.driving += 1;
        self.actions.push(action);
    }

    fn drive(&mut self, nodes: Vec<usize>, gear: Gear) {
        nodes.into_iter().for_each(|node| self.ask(Action::Drive(node, gear)));
    }

    fn record(&mut self, change: Change) -> Result<(), WorkflowError> {
        self.log.record(change, self.now)
    }

    fn look(&mut self) {
        let may_have_moved = |status| matches!(status, NodeStatus::RecoveryRequired | NodeStatus::AwaitingApproval);
        let mut nodes = [self.find(false, may_have_moved), self.find(true, may_have_moved)].concat();
        if self.schedule.scope.rebuilds {
            nodes.extend(self.ready());
            nodes.extend(self.find(true, |status| self.is_unfinished(status)));
        }
        self.drive(nodes, Gear::Look);
    }

    fn rested(&mut self, node: usize, Rested { state, answer, error }: Rested) -> Result<(), WorkflowError> {
        let before = self.status(node);
        let status = state.status;
        let Schedule { scope, phase, .. } = &*self.schedule;
        let looking = *phase == Phase::Look;
        let rebuilds = scope.rebuilds;
        let until = scope.until;
        let goes_on = looking && rebuilds || *phase == Phase::Forward && until == Some(Until::Blocked);
        self.schedule.error = self.schedule.error.take().or(error);
        if status.is_trouble() && !std::mem::replace(&mut self.schedule.troubled, true) {
            self.actions.push(Action::Wake);
        }
        // A waiting node was looked at only to learn whether it was denied. Its event belongs to the wave.
        if looking && !rebuilds && before == NodeStatus::AwaitingApproval && status != NodeStatus::RecoveryRequired {
            return Ok(());
        }
        // And before a rollback, any other node only to learn whether an outcome is unknown.
        if self.schedule.phase == Phase::LookAgain
            && before != NodeStatus::AwaitingApproval
            && status != NodeStatus::RecoveryRequired
        {
            return Ok(());
        }
        let version = self.log.run().state_version;
        self.record(Change::Node { node, state, answered_by: answer.map(|(_, by)| by) })?;
        let changed = self.log.run().state_version != version;
        // A cancelled run records no wait, so that node would begin one for ever.
        let begins_waiting = before != NodeStatus::Running && self.status(node) == NodeStatus::Running;
        self.schedule.rebuilt |= changed && looking && rebuilds;
        let kind = &self.workflow.nodes[node].kind;
        let is_only_tasks = matches!(kind, NodeKind::Operation(_) | NodeKind::Parallel(_) | NodeKind::ForEach { .. });
        if changed && goes_on && !is_only_tasks || begins_waiting {
            self.actions.push(Action::Save);
        }
        if begins_waiting {
            self.drive(vec![node], Gear::Go);
        }
        if let Phase::Unwind(queue) = &mut self.schedule.phase
            && !status.is_done()
        {
            queue.clear();
        }
        if status.is_done() && !before.is_done() {
            self.schedule.checkpointed |= *kind == NodeKind::Checkpoint;
            self.release_dependents(node, goes_on, looking)?;
        }
        Ok(())
    }

    fn release_dependents(&mut self, node: usize, goes_on: bool, looking: bool) -> Result<(), WorkflowError> {
        let mut ready = self.workflow.graph.dependents[node].clone();
        ready.iter().for_each(|dependent| self.schedule.unmet[*dependent] -= 1);
        ready.retain(|it| {
            self.schedule.unmet[*it] == 0 && self.is_unfinished(self.status(*it)) && self.target_of(*it).is_none()
        });
        if goes_on && looking {
            self.drive(ready, Gear::Look);
        } else if goes_on && !self.schedule.troubled && !self.is_halted() && !ready.is_empty() {
            self.record(Change::Underway)?;
            self.drive(ready, Gear::Go);
        }
        Ok(())
    }

    fn is_halted(&self) -> bool {
        self.log.run().status.halt().is_some()
    }

    /// Moves through the phases until one has something to wait for.
    fn conclude(mut self) -> Result<Vec<Action>, WorkflowError> {
        while self.schedule.driving == 0 {
            if !self.next_phase()? {
                if self.schedule.scope.until.is_some() {
                    self.record(Change::Settle)?;
                }
                if self.schedule.checkpointed {
                    self.record(Change::Checkpoint)?;
                }
                self.actions.push(Action::Finish);
                break;
            }
        }
        Ok(self.actions)
    }

    /// False if the advance is over.
    fn next_phase(&mut self) -> Result<bool, WorkflowError> {
        if std::mem::take(&mut self.schedule.rebuilt) {
            self.record(Change::Recover)?;
        }
        let Some(until) = self.schedule.scope.until.filter(|_| !self.is_halted()) else { return Ok(false) };
        if let Phase::Unwind(queue) = &mut self.schedule.phase {
            let Some(next) = queue.pop() else { return Ok(false) };
            self.drive(vec![next], Gear::Go);
            return Ok(true);
        }
        // An unknown outcome parks the run: nothing goes forward, and nothing is rolled back.
        if !self.find(false, |status| status == NodeStatus::RecoveryRequired).is_empty() {
            return Ok(false);
        }
        let failed = !self.find(false, NodeStatus::is_failure).is_empty();
        self.schedule.phase = match self.schedule.phase {
            Phase::Look | Phase::Forward if failed => {
                self.actions.push(Action::Save);
                self.ask(Action::Withdraw);
                Phase::Withdraw
            }
            Phase::Look => {
                let ready = if self.schedule.troubled { Vec::new() } else { self.ready() };
                if until == Until::Blocked && self.log.run().status == RunStatus::Planned {
                    self.record(Change::Underway)?;
                }
                self.drive([self.find(false, NodeStatus::is_waiting), ready].concat(), Gear::Go);
                Phase::Forward
            }
            Phase::Withdraw => {
                // Any of these may have a step that was executed from outside, even one that has failed on another branch.
                let mut begun = self.find(false, |status| !status.is_done());
                begun.retain(|node| self.schedule.unmet[*node] == 0);
                self.drive(begun, Gear::Look);
                Phase::LookAgain
            }
            Phase::LookAgain if self.find(true, NodeStatus::is_trouble).is_empty() => {
                let open = self.find(true, |status| !status.is_done());
                self.ask(Action::Rank(open.iter().filter_map(|node| self.target_of(*node)).collect()));
                Phase::Rank(open)
            }
            _ => return Ok(false),
        };
        Ok(true)
    }

    fn ranked(&mut self, applied: Option<Vec<Option<Timestamp>>>) -> Result<(), WorkflowError> {
        let (Phase::Rank(open), Some(applied)) = (self.schedule.phase.clone(), applied) else { return Ok(()) };
        let mut queue = Vec::new();
        for (node, applied_at) in open.into_iter().zip(applied) {
            match applied_at.zip(self.target_of(node)) {
                Some((at, target)) => queue.push((at, self.workflow.graph.ranks[target], node)),
                None => {
                    self.record(Change::Node { node, state: NodeState::of(NodeStatus::Skipped), answered_by: None })?
                }
            }
        }
        queue.sort_unstable();
        self.schedule.phase = Phase::Unwind(queue.into_iter().map(|(.., node)| node).collect());
        Ok(())
    }
}
