//! The nodes of a workflow.

use crate::Template;

/// Requests that run in order.
pub type Requests = Vec<Template>;
pub type Predicates = Vec<Template>;

#[derive(Debug, Clone, PartialEq)]
pub struct Node {
    pub id: String,
    pub depends_on: Vec<String>,
    pub kind: NodeKind,
}

#[derive(Debug, Clone, PartialEq)]
pub enum NodeKind {
    Operation(Template),
    Approval {
        target: String,
    },
    Condition {
        source: String,
        predicate: Template,
        branches: [Requests; 2],
    },
    Parallel(Vec<Requests>),
    Loop(Loop),
    Checkpoint,
    Compensation {
        target: String,
        request: Template,
    },
    HumanInput {
        prompt: Template,
        choices: Vec<String>,
        max_length: usize,
        continue_on: Option<Vec<String>>,
        operator_only: bool,
    },
    Delegation {
        prompt: Template,
        evidence: Predicates,
    },
    ForEach {
        items: Template,
        body: Requests,
        max_parallel: usize,
    },
    Wait {
        duration_ms: u64,
    },
}

#[derive(Debug, Clone, PartialEq)]
pub struct Loop {
    pub body: Requests,
    pub max_iterations: u32,
    pub until: Option<Template>,
    pub fails_if_exhausted: bool,
    pub delay_ms: u64,
}

impl NodeKind {
    pub const NAMES: &[&str] = &[
        "operation",
        "approval",
        "condition",
        "parallel",
        "bounded_loop",
        "checkpoint",
        "compensation",
        "human_input",
        "delegation",
        "for_each",
        "wait",
    ];

    pub fn name(&self) -> &'static str {
        match self {
            Self::Operation(_) => "operation",
            Self::Approval { .. } => "approval",
            Self::Condition { .. } => "condition",
            Self::Parallel(_) => "parallel",
            Self::Loop(_) => "bounded_loop",
            Self::Checkpoint => "checkpoint",
            Self::Compensation { .. } => "compensation",
            Self::HumanInput { .. } => "human_input",
            Self::Delegation { .. } => "delegation",
            Self::ForEach { .. } => "for_each",
            Self::Wait { .. } => "wait",
        }
    }

    /// Every request, on every branch.
    pub fn requests(&self) -> Vec<&Template> {
        match self {
            Self::Operation(request) | Self::Compensation { request, .. } => vec![request],
            Self::Condition { branches, .. } => branches.iter().flatten().collect(),
            Self::Parallel(branches) => branches.iter().flatten().collect(),
            Self::Loop(Loop { body, .. }) | Self::ForEach { body, .. } => body.iter().collect(),
            _ => Vec::new(),
        }
    }

    /// The predicates that the node itself tests.
    pub fn predicates(&self) -> &[Template] {
        match self {
            Self::Condition { predicate, .. } => std::slice::from_ref(predicate),
            Self::Loop(Loop { until, .. }) => until.as_slice(),
            Self::Delegation { evidence, .. } => evidence,
            _ => &[],
        }
    }

    pub(crate) fn templates(&self) -> impl Iterator<Item = &Template> {
        let other = match self {
            Self::HumanInput { prompt, .. } | Self::Delegation { prompt, .. } => Some(prompt),
            Self::ForEach { items, .. } => Some(items),
            _ => None,
        };
        self.requests().into_iter().chain(self.predicates()).chain(other)
    }
}
