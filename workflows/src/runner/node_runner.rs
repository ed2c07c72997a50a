//! The data that one walk of a node works from. To walk a node is to go through its steps from the first, as far as
//! they can go now. The sibling files add the behaviour.

use std::{collections::HashMap, sync::Arc};

use melra_core::{
    id::{RunId, TaskId},
    policy::Mode,
    task::approval::Answer,
};
use serde_json::Value;

use super::{
    host::{Reservation, StepAdmission, StepHost},
    lanes::StepReader,
    outcome::NodeOutcome,
};
use crate::{
    Caller, LiveProgress, Node, NodeKind, NodeState, Run, Workflow, WorkflowError,
    graph::ids_of_nodes_read_by,
    template::{Evaluated, Expression},
};

/// Whether a runner may act, or only find out where its node stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RunnerMode {
    /// The runner only reads the node's tasks. It does not plan, execute, ask or wait.
    Inspect,
    /// The runner takes the node as far as it can go.
    Execute,
}

/// The approvals and answers that the caller of an advance brings. Entries that no node asks for are ignored.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct AdvanceInputs {
    /// The approvals that the caller gives to steps that await one.
    pub approvals: Vec<Answer>,
    /// Answers to the nodes that await a person's input, by node id.
    pub inputs: HashMap<String, String>,
    /// The caller, who is recorded as having given `inputs`.
    pub by: Caller,
    /// The stricter of the run's mode and this process's mode.
    pub mode: Mode,
}

impl AdvanceInputs {
    /// Returns the inputs of an agent that brings no approval and no answer.
    pub fn empty(mode: Mode) -> Self {
        Self { approvals: Vec::new(), inputs: HashMap::new(), by: Caller::Agent, mode }
    }
}

/// All that is needed to walk one node, copied out of the run so that the walk can happen in the background.
pub struct NodeRunner {
    pub(super) workflow: Arc<Workflow>,
    pub(super) inputs: Arc<AdvanceInputs>,
    pub(super) run_id: RunId,
    pub(super) position: usize,
    pub(super) mode: RunnerMode,
    /// The node's state when the runner was created.
    pub(super) previous_state: NodeState,
    /// What the run records of each node whose result this one reads, by position.
    pub(super) sources: HashMap<usize, SourceState>,
    /// How many times the run has been retried.
    pub(super) round: u32,
}

/// As much of a finished node's state as the nodes that read its result need.
pub(super) struct SourceState {
    pub last_task: Option<TaskId>,
    pub error: Option<String>,
}

impl NodeRunner {
    /// Prepares to walk the node at position `node` of `run`.
    pub fn new(workflow: Arc<Workflow>, inputs: Arc<AdvanceInputs>, run: &Run, node: usize, mode: RunnerMode) -> Self {
        let mut runner = Self {
            workflow,
            inputs,
            run_id: run.id,
            position: node,
            mode,
            previous_state: run.nodes[node].clone(),
            sources: HashMap::new(),
            round: 0,
        };
        runner.sources = runner.find_sources(run);
        runner
    }

    /// Says that the run has been retried `round` times.
    pub fn in_round(self, round: u32) -> Self {
        Self { round, ..self }
    }

    /// Returns the node's position in the definition.
    pub fn node_position(&self) -> usize {
        self.position
    }

    pub fn node(&self) -> &Node {
        &self.workflow.nodes[self.position]
    }

    pub fn mode(&self) -> RunnerMode {
        self.mode
    }

    /// Returns the position of the node whose steps are walked. That is this node, except that an approval node walks
    /// its target's request.
    pub(super) fn step_owner(&self) -> usize {
        match &self.node().kind {
            NodeKind::Approval { target } => self.workflow.position(target).unwrap_or(self.position),
            _ => self.position,
        }
    }

    fn find_sources(&self, run: &Run) -> HashMap<usize, SourceState> {
        let ids = ids_of_nodes_read_by(&self.workflow.nodes[self.step_owner()]);
        let state_of = |source: usize| {
            let state = &run.nodes[source];
            (source, SourceState { last_task: state.task_ids.last().copied(), error: state.error.clone() })
        };
        ids.filter_map(|id| self.workflow.position(id)).map(state_of).collect()
    }
}

/// A walk of one node that is under way: its runner, its access to the outside world, and the values of its references.
pub(super) struct NodeWalk<'a> {
    pub runner: &'a NodeRunner,
    pub host: &'a dyn StepHost,
    /// What each expression comes to that is the same for all the node's steps.
    pub values: HashMap<&'a Expression, Evaluated>,
    /// The items of the node if it is a for_each, or of the for_each that it rolls back.
    pub items: Result<Vec<Value>, WorkflowError>,
    /// The memory that is reserved for `values` and `items`.
    pub reservation: Option<Box<dyn Reservation>>,
    pub progress: LiveProgress,
}

impl<'a> NodeWalk<'a> {
    pub(super) fn new(runner: &'a NodeRunner, host: &'a dyn StepHost) -> Self {
        let progress = LiveProgress::default();
        Self { runner, host, values: HashMap::new(), items: Ok(Vec::new()), reservation: None, progress }
    }

    pub(super) fn reader(&self) -> StepReader<'a> {
        StepReader { workflow: &self.runner.workflow, run: self.runner.run_id, host: self.host }
    }

    pub(super) fn node(&self) -> &Node {
        self.runner.node()
    }

    /// Tells whether anything new may be started, asked or waited for.
    pub(super) fn may_start_work(&self) -> bool {
        self.runner.mode == RunnerMode::Execute && self.host.admission() != StepAdmission::Closed
    }

    /// Tells whether the node must fail because the run's budget is spent. A rollback is not bound by that.
    pub(super) fn is_out_of_time(&self) -> bool {
        self.runner.mode == RunnerMode::Execute
            && self.host.admission() == StepAdmission::OutOfTime
            && !self.node().is_compensation()
    }

    /// Returns the outcome that leaves the node as it was.
    pub(super) fn unchanged_outcome(&self) -> NodeOutcome {
        self.runner.previous_state.clone().into()
    }
}
