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
    outcome::NodeOutcome,
};
use crate::{Caller, Node, NodeKind, NodeState, Run, Template, Workflow, template::Reference};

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
    /// For each node whose result this one reads, by position, the last task that the run records for it.
    pub(super) source_tasks: HashMap<usize, Option<TaskId>>,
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
            source_tasks: HashMap::new(),
        };
        runner.source_tasks = runner.find_source_tasks(run);
        runner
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

    fn find_source_tasks(&self, run: &Run) -> HashMap<usize, Option<TaskId>> {
        let kind = &self.workflow.nodes[self.step_owner()].kind;
        let referenced = kind.templates().flat_map(Template::references).filter_map(Reference::node);
        let tested = match kind {
            NodeKind::Condition { source, .. } => Some(source.as_str()),
            _ => None,
        };

        let mut source_tasks = HashMap::new();
        for id in referenced.chain(tested) {
            if let Some(source) = self.workflow.position(id) {
                source_tasks.insert(source, run.nodes[source].task_ids.last().copied());
            }
        }
        source_tasks
    }
}

/// A walk of one node that is under way: its runner, its access to the outside world, and the values of its references.
pub(super) struct NodeWalk<'a> {
    pub runner: &'a NodeRunner,
    pub host: &'a dyn StepHost,
    /// The exact results and answers that the node refers to.
    pub reference_values: HashMap<Reference, Value>,
    /// The memory that is reserved for `reference_values`.
    pub reservation: Option<Box<dyn Reservation>>,
}

impl NodeWalk<'_> {
    pub(super) fn node(&self) -> &Node {
        self.runner.node()
    }

    /// Tells whether anything new may be started, asked or waited for.
    pub(super) fn may_start_work(&self) -> bool {
        self.runner.mode == RunnerMode::Execute && self.host.admission() != StepAdmission::Closed
    }

    /// Returns the outcome that leaves the node as it was.
    pub(super) fn unchanged_outcome(&self) -> NodeOutcome {
        self.runner.previous_state.clone().into()
    }
}
