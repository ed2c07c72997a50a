//! The nodes of a workflow.

use crate::Template;

/// Requests that run in order.
pub type Requests = Vec<Template>;
/// Predicates that must all hold.
pub type Predicates = Vec<Template>;

/// One node of a workflow's graph.
#[derive(Debug, Clone, PartialEq)]
pub struct Node {
    pub id: String,
    /// The ids of the nodes that must be done before this one starts.
    pub depends_on: Vec<String>,
    pub kind: NodeKind,
}

/// What a node does. Each request in a node is a step, which runs as an ordinary task.
#[derive(Debug, Clone, PartialEq)]
pub enum NodeKind {
    /// The node runs one request.
    Operation(Template),
    /// The node plans the request of the operation node `target`, and waits for that request to be approved.
    Approval { target: String },
    /// The node tests `predicate` on the result of the node `source`. It runs the first of `branches` if the predicate
    /// holds, and the second if not.
    Condition { source: String, predicate: Template, branches: [Requests; 2] },
    /// The node runs these branches side by side.
    Parallel(Vec<Requests>),
    /// The node repeats some requests, a bounded number of times.
    Loop(Loop),
    /// The node has a snapshot of the run stored, from which later replays start.
    Checkpoint,
    /// The node runs only in a rollback, where `request` undoes the effect of the operation node `target`, or
    /// of each item of the for_each `target`.
    Compensation { target: String, request: Template },
    /// The node waits for a person's answer.
    HumanInput {
        prompt: Template,
        /// The answers that may be given. If the list is empty, any answer is allowed.
        choices: Vec<String>,
        /// The length of the longest answer, in characters.
        max_length: usize,
        /// If this is set, an answer that is not in it fails the node.
        continue_on: Option<Vec<String>>,
        /// Whether the answer must come from an operator, in the same way as an approval must in the run's mode.
        operator_only: bool,
    },
    /// The node waits for somebody to report that they have done some work, and then checks `evidence`.
    Delegation { prompt: Template, evidence: Predicates },
    /// The node runs `body` once for each of `items`, for at most `max_parallel` items at a time.
    ForEach { items: Template, body: Requests, max_parallel: usize },
    /// The node lets time pass. Its deadline is stored, so a restart does not extend it.
    Wait { duration_ms: u64 },
}

/// The settings of a `bounded_loop` node.
#[derive(Debug, Clone, PartialEq)]
pub struct Loop {
    pub body: Requests,
    pub max_iterations: u32,
    /// The loop ends early once this predicate holds for the result of an iteration's last step.
    pub until: Option<Template>,
    /// Whether the node fails if `until` still does not hold after the last iteration.
    pub fails_if_exhausted: bool,
    /// The pause between two iterations.
    pub delay_ms: u64,
}

/// What a node does when its steps fail. Other programs build a [`Node`], so it cannot gain these fields.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct FailureOptions {
    /// Whether the node's failure starts no rollback, and lets its dependents run.
    pub continues_on_error: bool,
    /// Once more items of a for_each than this have failed, no further one starts.
    pub max_failures: Option<usize>,
}

impl Node {
    /// Tells whether the node runs only in a rollback. Every other node is called a forward node.
    pub fn is_compensation(&self) -> bool {
        matches!(self.kind, NodeKind::Compensation { .. })
    }
}

impl NodeKind {
    /// The `type` of each kind of node, as a definition spells it.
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

    /// Returns the node's `type`, as a definition spells it.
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

    /// Returns the node's lists of requests. The requests of one list run in order.
    pub(crate) fn request_lists(&self) -> &[Requests] {
        match self {
            Self::Condition { branches, .. } => branches,
            Self::Parallel(branches) => branches,
            Self::Loop(Loop { body, .. }) | Self::ForEach { body, .. } => std::slice::from_ref(body),
            _ => &[],
        }
    }

    /// Returns every request of the node, on every branch.
    pub fn requests(&self) -> Vec<&Template> {
        match self {
            Self::Operation(request) | Self::Compensation { request, .. } => vec![request],
            _ => self.request_lists().iter().flatten().collect(),
        }
    }

    /// Returns the predicates that the node itself tests, as opposed to the evidence of its requests.
    pub fn predicates(&self) -> &[Template] {
        match self {
            Self::Condition { predicate, .. } => std::slice::from_ref(predicate),
            Self::Loop(Loop { until, .. }) => until.as_slice(),
            Self::Delegation { evidence, .. } => evidence,
            _ => &[],
        }
    }

    /// Returns every part of the node that may hold references.
    pub(crate) fn templates(&self) -> impl Iterator<Item = &Template> {
        let prompt_or_items = match self {
            Self::HumanInput { prompt, .. } | Self::Delegation { prompt, .. } => Some(prompt),
            Self::ForEach { items, .. } => Some(items),
            _ => None,
        };
        self.requests().into_iter().chain(self.predicates()).chain(prompt_or_items)
    }
}
