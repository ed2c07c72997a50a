//! The progress that an advance sends to its caller, and a one-line summary of it.

use std::{collections::BTreeMap, fmt};

use melra_workflows::{NodeProgress, NodeStatus, Run, Workflow};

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
    /// The node with this id, which is a fan-out or has a `retry`, has got this far. Its failures are left out.
    NodeCounted(String, NodeProgress),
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
    running_nodes: BTreeMap<String, NodeProgress>,
}

impl ProgressSummary {
    /// Returns the nodes that are running, in the order of their ids, and how far each has got.
    pub fn running_nodes(&self) -> impl ExactSizeIterator<Item = (&str, &NodeProgress)> {
        self.running_nodes.iter().map(|(id, progress)| (id.as_str(), progress))
    }

    pub fn running_node(&self, id: &str) -> Option<&NodeProgress> {
        self.running_nodes.get(id)
    }

    /// Says how many nodes are done and how many steps have ended.
    pub fn totals(&self) -> String {
        format!("{} of {} nodes done, {} steps ended", self.done_nodes, self.total_nodes, self.ended_steps)
    }

    /// Adds one piece of news. The count of steps carries over from one advance to the next.
    pub fn update(&mut self, progress: &Progress) {
        match progress {
            Progress::Began { done, of } => {
                self.done_nodes = *done;
                self.total_nodes = *of;
                self.running_nodes.clear();
            }
            Progress::NodeStarted(node) => {
                self.running_nodes.insert(node.clone(), NodeProgress::default());
            }
            Progress::NodeCounted(node, counted) => {
                if let Some(running) = self.running_nodes.get_mut(node) {
                    running.clone_from(counted);
                }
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
        out.write_str(&self.totals())?;
        for (index, (node, progress)) in self.running_nodes.iter().take(MAX_NAMED_NODES).enumerate() {
            let separator = if index == 0 { "; running" } else { "," };
            write!(out, "{separator} {node}")?;
            if let Some(counts) = progress.counts {
                write!(out, " ({} of {}, {} failed)", counts.succeeded + counts.failed, counts.total, counts.failed)?;
            }
        }
        match self.running_nodes.len().saturating_sub(MAX_NAMED_NODES) {
            0 => Ok(()),
            unnamed => write!(out, " and {unnamed} more"),
        }
    }
}
