//! Draws the nodes of a run as a tree, with the status of each, for `melra workflow inspect`.

use melra_actors::now;
use melra_workflows::{NodeKind, NodeStatus, NodeView, RunView, Workflow};

use super::progress::describe_counts;
use crate::terminal::report::{Cell, Row, relative_time, render_table, short_id, shorten};

/// Past this depth the tree is indented no further, so that a line still fits a terminal.
const MAX_INDENT_LEVELS: usize = 8;
const CHARS_PER_INDENT_LEVEL: usize = 3;
const MAX_NODE_ID_CHARS: usize = 40;
const MAX_DETAIL_CHARS: usize = 60;

/// The nodes of a workflow arranged as a tree. A node is given by its position in the definition.
struct NodeTree {
    /// The nodes that depend on no other.
    roots: Vec<usize>,
    /// For each node, the nodes whose deepest dependency it is.
    children: Vec<Vec<usize>>,
    /// For each node, the compensation nodes that roll it back.
    compensations: Vec<Vec<usize>>,
}

impl NodeTree {
    fn of(workflow: &Workflow) -> Self {
        let depths = workflow.depths();
        let empty_lists = vec![Vec::new(); workflow.nodes.len()];
        let mut tree = Self { roots: Vec::new(), children: empty_lists.clone(), compensations: empty_lists };
        for (position, node) in workflow.nodes.iter().enumerate() {
            if let NodeKind::Compensation { target, .. } = &node.kind {
                if let Some(target) = workflow.position(target) {
                    tree.compensations[target].push(position);
                }
                continue;
            }
            let dependencies = node.depends_on.iter().filter_map(|id| workflow.position(id));
            match dependencies.max_by_key(|dependency| depths[*dependency]) {
                Some(parent) => tree.children[parent].push(position),
                None => tree.roots.push(position),
            }
        }
        tree
    }
}

/// The place of a node among its siblings, which decides the lines that are drawn beside it.
#[derive(Clone, Copy)]
enum Branch {
    /// An only child is not indented, so that a plain chain of nodes reads as a list.
    Only,
    NotLast,
    Last,
}

impl Branch {
    /// Returns what is drawn in front of the node itself.
    fn connector(self) -> &'static str {
        match self {
            Self::Only => "",
            Self::NotLast => "├─ ",
            Self::Last => "└─ ",
        }
    }

    /// Returns what is drawn in front of the rows below the node.
    fn indent_below(self) -> &'static str {
        match self {
            Self::Only => "",
            Self::NotLast => "│  ",
            Self::Last => "   ",
        }
    }
}

/// A node that is yet to be drawn.
struct PendingNode {
    position: usize,
    indent: String,
    branch: Branch,
}

/// Draws each node under its deepest dependency, and each compensation under the node it rolls back.
pub(super) fn render_tree(workflow: &Workflow, view: &RunView, mode_flag: &str) -> String {
    let tree = NodeTree::of(workflow);
    let node_row = |position: usize, prefix: String| -> Option<Row> {
        let node = view.node(position)?;
        Some(vec![
            Cell::plain(prefix + &shorten(node.id, MAX_NODE_ID_CHARS)),
            Cell::status(node.state.status),
            Cell::plain(workflow.nodes[position].kind.name()),
            Cell::plain(shorten(&describe_node(node, mode_flag), MAX_DETAIL_CHARS)),
        ])
    };

    // A chain of nodes may be very long, so the tree is walked with a stack rather than by recursion.
    let mut rows = Vec::new();
    let mut stack = Vec::new();
    push_siblings(&mut stack, &tree.roots, "");
    while let Some(PendingNode { position, mut indent, branch }) = stack.pop() {
        rows.extend(node_row(position, format!("{indent}{}", branch.connector())));
        if indent.chars().count() < MAX_INDENT_LEVELS * CHARS_PER_INDENT_LEVEL {
            indent += branch.indent_below();
        }
        for &compensation in &tree.compensations[position] {
            rows.extend(node_row(compensation, format!("{indent}↩ ")));
        }
        push_siblings(&mut stack, &tree.children[position], &indent);
    }
    render_table(&rows)
}

/// Pushes `siblings` so that the first of them is popped first.
fn push_siblings(stack: &mut Vec<PendingNode>, siblings: &[usize], indent: &str) {
    for (index, &position) in siblings.iter().enumerate().rev() {
        let branch = if siblings.len() == 1 {
            Branch::Only
        } else if index + 1 == siblings.len() {
            Branch::Last
        } else {
            Branch::NotLast
        };
        stack.push(PendingNode { position, indent: indent.to_owned(), branch });
    }
}

/// Returns the one fact about a node that a person most needs, besides its status.
fn describe_node(node: NodeView<'_>, mode_flag: &str) -> String {
    let state = node.state;
    // The errors of failed items are listed below the tree.
    if let Some(counts) = node.progress
        && state.approval.is_none()
        && (state.error.is_none() || counts.failed > 0)
    {
        return describe_counts(counts, node.retries.unwrap_or(0), state.status);
    }
    if let Some(error) = &state.error {
        return error.clone();
    }
    if let Some(approval) = &state.approval {
        return format!("melra approve {}{mode_flag}", short_id(approval.challenge.task_id));
    }
    if let Some(input) = &state.input {
        return format!("answered {input:?}");
    }
    if let Some(prompt) = &state.prompt {
        return format!("{prompt:?}");
    }
    if let Some(until) = state.until
        && state.status == NodeStatus::Running
    {
        return format!("ends {}", relative_time(until, now()));
    }
    match state.task_ids.as_slice() {
        [] => String::new(),
        [task_id] => format!("task {}", short_id(task_id)),
        task_ids => format!("{} tasks", task_ids.len()),
    }
}
