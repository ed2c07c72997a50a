//! A small random workflow, with a description of it that the checks read in place of the product's own.

use std::sync::Arc;

use melra_workflows::Workflow;

/// A random workflow, with what the checks need to know about it.
pub(crate) struct RandomWorkflow {
    pub workflow: Arc<Workflow>,
    /// The nodes, in the definition's order. They refer to each other by their positions here.
    pub nodes: Vec<Node>,
}

pub(crate) struct Node {
    pub id: String,
    pub kind: NodeKind,
    /// Every lane that the node could have. If items or an answer choose among them, those are their indexes.
    pub lanes: Vec<Lane>,
    /// The nodes that this one depends on, directly or not, except approvals.
    pub ancestors: Vec<usize>,
    pub continues_on_error: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum NodeKind {
    Checkpoint,
    Wait,
    HumanInput,
    Approval {
        target: usize,
    },
    /// `answer_from` is the node whose answer is part of the request.
    Operation {
        answer_from: Option<usize>,
    },
    Condition,
    Parallel,
    Loop,
    ForEach {
        items_from: Option<ItemSource>,
        max_parallel: usize,
        max_failures: Option<usize>,
    },
    /// Each lane undoes the lane of `target` that has the same index.
    Compensation {
        target: usize,
    },
}

/// The items of a for_each are the indexes of those lanes of `node` that succeeded, or of all its others.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct ItemSource {
    pub node: usize,
    pub takes_succeeded: bool,
}

/// Steps that run in order: a branch, the body of a for_each for one item, or all the iterations of a loop.
pub(crate) struct Lane {
    pub steps: Vec<Step>,
    /// How many of the steps must run. A predicate decides about the rest.
    pub required: usize,
}

/// One request that a run may make, however many attempts it takes.
pub(crate) struct Step {
    /// The request's goal, which no other step of the workflow has.
    pub name: String,
    pub node: usize,
    pub lane: usize,
    /// The step's position in its lane.
    pub index: usize,
    pub is_change: bool,
    pub retry: Option<Retry>,
}

/// A request's `retry`.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Retry {
    pub max_attempts: usize,
    pub delay_ms: u64,
    pub max_delay_ms: u64,
    pub on: RetryOn,
}

/// What the `on` of a `retry` names.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum RetryOn {
    Nothing,
    /// Every HTTP status from 500 on, which includes the 502 that leaves an outcome unknown.
    ServerErrors,
    Everything,
}

impl Node {
    pub(crate) fn steps(&self) -> impl Iterator<Item = &Step> {
        self.lanes.iter().flat_map(|lane| &lane.steps)
    }

    pub(crate) fn is_compensation(&self) -> bool {
        matches!(self.kind, NodeKind::Compensation { .. })
    }
}

impl RandomWorkflow {
    pub(crate) fn step_named(&self, name: &str) -> Option<&Step> {
        self.nodes.iter().flat_map(Node::steps).find(|step| step.name == name)
    }

    /// Returns the steps of all compensations, each with the position of the node that it undoes.
    pub(crate) fn compensations(&self) -> impl Iterator<Item = (&Step, usize)> {
        self.nodes.iter().flat_map(Node::steps).filter_map(|step| match self.nodes[step.node].kind {
            NodeKind::Compensation { target } => Some((step, target)),
            _ => None,
        })
    }

    /// Describes the nodes, one on each line, for the head of a trace.
    pub(crate) fn outline(&self) -> String {
        let mut outline = String::new();
        for (node, parsed) in self.nodes.iter().zip(&self.workflow.nodes) {
            let tolerance = if node.continues_on_error { ", continueOnError" } else { "" };
            outline += &format!("\n  {} after {:?}: {:?}{tolerance}", node.id, parsed.depends_on, node.kind);
            for step in node.steps() {
                let retry = step.retry.map(|retry| format!(" {retry:?}")).unwrap_or_default();
                outline += &format!("\n    lane {}: {}{retry}", step.lane, step.name);
            }
        }
        outline
    }
}
