//! What an advance tells whoever is watching it.

use std::{collections::BTreeSet, fmt};

use melra_workflows::NodeStatus;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Progress {
    /// Sent first: how many forward nodes there are, and how many of them are done.
    Began {
        done: usize,
        of: usize,
    },
    NodeStarted(String),
    StepEnded,
    NodeRested(String, NodeStatus),
}

/// The sum of the progress so far. It prints as one line.
#[derive(Debug, Default)]
pub struct Tally {
    done: usize,
    of: usize,
    steps: usize,
    running: BTreeSet<String>,
}

impl Tally {
    pub fn hear(&mut self, progress: &Progress) {
        match progress {
            Progress::Began { done, of } => {
                *self = Self { done: *done, of: *of, steps: self.steps, running: BTreeSet::new() }
            }
            Progress::NodeStarted(node) => drop(self.running.insert(node.clone())),
            Progress::StepEnded => self.steps += 1,
            Progress::NodeRested(node, status) => {
                self.running.remove(node);
                self.done += usize::from(*status == NodeStatus::VerifiedComplete);
            }
        }
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        const NAMED: usize = 3;
        write!(out, "{} of {} nodes done, {} steps ended", self.done, self.of, self.steps)?;
        for (at, node) in self.running.iter().take(NAMED).enumerate() {
            write!(out, "{} {node}", if at == 0 { "; running" } else { "," })?;
        }
        match self.running.len().saturating_sub(NAMED) {
            0 => Ok(()),
            more => write!(out, " and {more} more"),
        }
    }
}
