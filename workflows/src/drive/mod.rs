//! Taking one node as far as it can go.
//!
//! A drive keeps nothing between advances. It walks the node from its start, adopts each task that it finds there,
//! and starts only what comes after them.

mod answers;
mod flow;
mod host;
mod rollback;
mod steps;

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use melra_core::{
    evidence::lookup,
    id::{RunId, TaskId},
    input::Size,
    policy::Mode,
    task::approval::Answer,
};
use serde_json::{Value, json};

use crate::{
    Caller, Node, NodeKind, NodeState, NodeStatus, Run, Template, Workflow, WorkflowError, template::Reference,
    workflow::Place,
};
pub use host::{Gate, Host, MemoryUse, NewStep, Reservation};

/// Of the values that one node takes from earlier results, besides the largest.
const MAX_RESULTS_BYTES: usize = 512 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Gear {
    /// Only read the node's tasks: plan, execute, ask and wait for nothing.
    Look,
    Go,
}

/// What the caller of an advance brings along. Entries that no node asks for are ignored.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Supplied {
    pub approvals: Vec<Answer>,
    /// By node id.
    pub inputs: HashMap<String, String>,
    pub by: Caller,
    /// The stricter of the run's and this process's.
    pub mode: Mode,
}

/// Where a drive left its node.
#[derive(Debug, Clone, PartialEq)]
pub struct Rested {
    pub state: NodeState,
    /// A person's exact answer, to be sealed in the commit of the node's event.
    pub answer: Option<(String, Caller)>,
    /// For the caller of the advance.
    pub error: Option<WorkflowError>,
}

impl From<NodeState> for Rested {
    fn from(state: NodeState) -> Self {
        Self { state, answer: None, error: None }
    }
}

pub struct Drive {
    workflow: Arc<Workflow>,
    supplied: Arc<Supplied>,
    run: RunId,
    node: usize,
    gear: Gear,
    before: NodeState,
    /// The last task of each node whose result this one reads.
    sources: HashMap<usize, Option<TaskId>>,
}

/// A drive with its host, and the exact results and answers that it reads.
struct Driving<'a> {
    drive: &'a Drive,
    host: &'a dyn Host,
    values: HashMap<Reference, Value>,
    /// For `values`.
    reservation: Option<Box<dyn Reservation>>,
}

impl Drive {
    pub fn new(workflow: Arc<Workflow>, supplied: Arc<Supplied>, run: &Run, node: usize, gear: Gear) -> Self {
        let mut drive = Self {
            before: run.nodes[node].clone(),
            sources: HashMap::new(),
            workflow,
            supplied,
            run: run.id,
            node,
            gear,
        };
        let kind = &drive.workflow.nodes[drive.stepping_node()].kind;
        let tested = if let NodeKind::Condition { source, .. } = kind { Some(source.as_str()) } else { None };
        let read = kind.templates().flat_map(Template::references).filter_map(Reference::node).chain(tested);
        let sources =
            read.filter_map(|id| drive.workflow.position(id)).map(|at| (at, run.nodes[at].task_ids.last().copied()));
        drive.sources = sources.collect();
        drive
    }

    pub async fn run(&self, host: &dyn Host) -> Rested {
        let mut driving = Driving { drive: self, host, values: HashMap::new(), reservation: None };
        let rested = async {
            // Even a look needs the items of a for_each, to know its steps.
            if self.gear == Gear::Go || matches!(driving.this().kind, NodeKind::ForEach { .. }) {
                match driving.read_references().await {
                    Err(error @ WorkflowError::ReferenceInvalid { .. }) if driving.may_go() => {
                        return Ok(NodeState { task_ids: self.before.task_ids.clone(), ..failed(&error) }.into());
                    }
                    Err(WorkflowError::ReferenceInvalid { .. }) => return driving.unchanged(),
                    read => read?,
                }
            }
            driving.node().await
        };
        rested.await.unwrap_or_else(|error| Rested { error: Some(error), ..self.before.clone().into() })
    }

    /// The node whose steps this drive runs. For an approval, that is its target.
    fn stepping_node(&self) -> usize {
        match &self.workflow.nodes[self.node].kind {
            NodeKind::Approval { target } => self.workflow.position(target).unwrap_or(self.node),
            _ => self.node,
        }
    }
}

impl Driving<'_> {
    fn this(&self) -> &Node {
        &self.drive.workflow.nodes[self.drive.node]
    }

    fn unchanged(&self) -> Result<Rested, WorkflowError> {
        Ok(self.drive.before.clone().into())
    }

    /// Whether anything new may be started, asked or waited for.
    fn may_go(&self) -> bool {
        self.drive.gear == Gear::Go && self.host.gate() != Gate::Closed
    }

    async fn node(&self) -> Result<Rested, WorkflowError> {
        let workflow = &self.drive.workflow;
        let first = Place::first(self.drive.stepping_node());
        match &workflow.nodes[first.node].kind {
            NodeKind::Operation(request) => Ok(self.lane(first, std::slice::from_ref(request), None).await.rested()),
            NodeKind::Compensation { request, .. } => {
                let mut rested = self.lane(first, std::slice::from_ref(request), None).await.rested();
                if rested.state.status == NodeStatus::VerifiedComplete {
                    rested.state.status = NodeStatus::Compensated;
                }
                Ok(rested)
            }
            NodeKind::Parallel(branches) => {
                Ok(self.lanes(branches.len(), branches.len(), |lane| (&branches[lane], None)).await.rested())
            }
            NodeKind::ForEach { items, body, max_parallel } => self.for_each(items, body, *max_parallel).await,
            NodeKind::Condition { source, predicate, branches } => self.condition(source, predicate, branches).await,
            NodeKind::Loop(repeat) => self.repeat(repeat).await,
            _ if !self.may_go() => self.unchanged(),
            NodeKind::Checkpoint | NodeKind::Approval { .. } => Ok(NodeState::of(NodeStatus::VerifiedComplete).into()),
            NodeKind::Wait { duration_ms } => Ok(self.wait(*duration_ms).await.into()),
            NodeKind::HumanInput { prompt, choices, max_length, continue_on, operator_only } => {
                self.human_input(prompt, choices, *max_length, continue_on.as_deref(), *operator_only)
            }
            NodeKind::Delegation { prompt, evidence } => self.delegation(prompt, evidence).await,
        }
    }

    /// The exact result of an earlier node: its last task's, or for a person's answer `{input}`.
    async fn result_of(&self, id: &str) -> Result<Option<Value>, WorkflowError> {
        let Drive { workflow, sources, run, .. } = self.drive;
        let Some(source) = workflow.position(id) else { return Ok(None) };
        let task = match workflow.nodes[source].kind {
            NodeKind::HumanInput { .. } | NodeKind::Delegation { .. } => {
                return Ok(self.host.answer(source).await?.map(|input| json!({"input": input})));
            }
            // An approval may have run it, so that the node itself names no task yet.
            NodeKind::Operation(_) if sources.get(&source) == Some(&None) => {
                self.host.find(&workflow.step_key(*run, Place::first(source))).await?.map(|task| task.id)
            }
            _ => sources.get(&source).copied().flatten(),
        };
        Ok(if let Some(task) = task { self.host.result(task).await? } else { None })
    }

    /// Looks up each reference once, however many steps use it. One result at a time is in memory.
    async fn read_references(&mut self) -> Result<(), WorkflowError> {
        let node = &self.drive.workflow.nodes[self.drive.stepping_node()];
        let mut by_source = BTreeMap::<_, HashMap<_, _>>::new();
        for reference in node.kind.templates().flat_map(Template::references) {
            let (source, path) = match reference {
                Reference::Result { node, path } => (node, path.as_str()),
                Reference::Input { node } => (node, "input"),
                Reference::Param(_) | Reference::Item(_) => continue,
            };
            by_source.entry(source).or_default().insert(reference, path);
        }
        if by_source.is_empty() {
            return Ok(());
        }
        let mut reservation = self.host.reserve(MemoryUse::Results).await;
        let mut total_bytes = 0;
        let mut largest_bytes = 0;
        for (source, references) in by_source {
            let Some(result) = self.result_of(source).await? else { continue };
            for (reference, path) in references {
                let Some(value) = lookup::at(&result, path) else { continue };
                let bytes = Size::of_value(&value).memory_bytes();
                total_bytes += bytes;
                largest_bytes = bytes.max(largest_bytes);
                if total_bytes - largest_bytes > MAX_RESULTS_BYTES {
                    let why = "the results that it refers to take over 512 MiB; split it into several nodes".into();
                    return Err(WorkflowError::ReferenceInvalid { node: node.id.clone(), why });
                }
                self.values.insert(reference.clone(), value.into_owned());
            }
        }
        reservation.shrink_to(total_bytes);
        self.reservation = Some(reservation);
        Ok(())
    }

    fn value_of(&self, reference: &Reference, item: Option<&Value>) -> Option<Value> {
        match reference {
            Reference::Param(name) => self.drive.workflow.params.get(name).cloned(),
            Reference::Item(path) if path.is_empty() => item.cloned(),
            Reference::Item(path) => lookup::at(item?, path).map(|value| value.into_owned()),
            _ => self.values.get(reference).cloned(),
        }
    }

    fn fill(&self, template: &Template, item: Option<&Value>) -> Result<Value, WorkflowError> {
        template.fill(&|reference| self.value_of(reference, item))
    }
}

fn failed(error: &WorkflowError) -> NodeState {
    NodeState { error: Some(melra_core::redact::scrub(&error.to_string())), ..NodeState::of(NodeStatus::Failed) }
}
