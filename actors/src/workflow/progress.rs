//! The progress that an advance sends to its caller, and a one-line summary of it.

use std::{collections::BTreeSet, fmt};

use melra_workflows::{NodeStatus, Run, Workflow};

/// A summary names at most this many of the nodes that are running.
const MAX_NAMED_NODES: usize = 3;

/// One piece of news about an advance that is under way.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Progress {
    /// The advance has begun, with `done` out of `of` nodes already done, not counting compensations. This comes first.
    Began { done: usize, of: usize },
    /// The node with this id has started to execute.
    NodeStarted(String),
    /// A step's task has reached a final status.
    StepEnded,
    /// The node with this id has gone as far as it can, and has this status.
    NodeRested(String, NodeStatus),
}

impl Progress {
    /// Returns the first news of an advance. Compensations are not counted.
    pub(super) fn at_start(workflow: &Workflow, run: &Run) -> Self {
        let mut done = 0;
        let mut total = 0;
        for (node, state) in workflow.nodes.iter().zip(run.nodes.values()) {
            if !node.is_compensation() {
                total += 1;
                done += usize::from(state.status.is_done());
            }
        }
        Self::Began { done, of: total }
    }
}

/// The sum of the progress so far. It prints as one line.
#[derive(Debug, Default)]
pub struct ProgressSummary {
    done_nodes: usize,
    total_nodes: usize,
    ended_steps: usize,
    running_nodes: BTreeSet<String>,
}

impl ProgressSummary {
    /// Adds one piece of news. The count of steps carries over from one advance to the next.
    pub fn update(&mut self, progress: &Progress) {
        match progress {
            Progress::Began { done, of } => {
                self.done_nodes = *done;
                self.total_nodes = *of;
                self.running_nodes.clear();
            }
            Progress::NodeStarted(node) => {
                self.running_nodes.insert(node.clone());
            }
            Progress::StepEnded => self.ended_steps += 1,
            Progress::NodeRested(node, status) => {
                self.running_nodes.remove(node);
                if *status == NodeStatus::VerifiedComplete {
                    self.done_nodes += 1;
                }
            }
        }
    }
}

impl fmt::Display for ProgressSummary {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} of {} nodes done, {} steps ended", self.done_nodes, self.total_nodes, self.ended_steps)?;
        for (index, node) in self.running_nodes.iter().take(MAX_NAMED_NODES).enumerate() {
            let separator = if index == 0 { "; running" } else { "," };
            write!(out, "{separator} {node}")?;
        }
        match self.running_nodes.len().saturating_sub(MAX_NAMED_NODES) {
            0 => Ok(()),
            unnamed => write!(out, " and {unnamed} more"),
        }
    }
}
