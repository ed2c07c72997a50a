//! What the checks remember for themselves, so that they need not take the product's word for it.
//!
//! A round is one try of a run: the first, or one that a retry of the whole run began.

use std::collections::{BTreeMap, HashMap};

use melra_core::{id::TaskId, task::Task, time::Timestamp};

use crate::run::graph::{RandomWorkflow, Step};

/// The facts that the checks have gathered during one schedule.
#[derive(Default)]
pub(crate) struct Observed {
    /// The tasks that a person has agreed to, each with the round in which they did.
    pub approvals: Vec<(TaskId, u32)>,
    /// The workflow that is being run, if the scenario has one.
    pub graph: Option<&'static RandomWorkflow>,
    /// How many task records and run events have been written.
    pub writes: u64,
    /// How many retries of the run have been committed.
    pub round: u32,
    /// The tasks of steps that have been drafted and not stored.
    pub drafts: Vec<Attempt>,
    /// The tasks of steps that have been stored, oldest first.
    pub attempts: Vec<Attempt>,
    /// The items that were last stored for each for_each, by its position.
    pub items: BTreeMap<usize, Vec<usize>>,
    /// The latest advance that took the run's lease.
    pub advance: Option<Advance>,
    /// Whether a compensation has been claimed in this round.
    pub rolling_back: bool,
}

/// One task of a step.
#[derive(Clone, Copy)]
pub(crate) struct Attempt {
    pub task: TaskId,
    pub step: &'static Step,
    /// The round in which the task was drafted.
    pub round: u32,
    pub drafted_at: Timestamp,
    pub has_required_recovery: bool,
    /// Whether the task was first stored by a resent claim, after `maxFailures` had ended its node without it.
    pub came_too_late: bool,
    /// When the task's final status was committed.
    pub ended_at: Option<Timestamp>,
}

pub(crate) struct Advance {
    pub began_at: Timestamp,
    /// The answers that its caller brought, by node id.
    pub answers: HashMap<String, String>,
    /// The tasks that it has executed, and was told the end of. A lost reply or another caller can hide an end from it.
    pub ended_tasks: Vec<TaskId>,
}

impl Observed {
    /// Tells whether a person has agreed to this very task, in this round.
    pub(crate) fn is_approved(&self, task: TaskId) -> bool {
        self.approvals.contains(&(task, self.round))
    }

    /// Notes that the advance which executed `task` has been given it back.
    pub(crate) fn note_executed(&mut self, task: &Task) {
        if let Some(advance) = &mut self.advance
            && task.status().is_final()
        {
            advance.ended_tasks.push(task.id);
        }
    }

    pub(crate) fn attempt(&self, task: TaskId) -> Option<Attempt> {
        self.attempts.iter().find(|attempt| attempt.task == task).copied()
    }

    /// Returns the stored attempts of `step` in all rounds, oldest first.
    pub(crate) fn attempts_of(&self, step: &Step) -> impl DoubleEndedIterator<Item = &Attempt> {
        self.attempts.iter().filter(move |attempt| std::ptr::eq(attempt.step, step))
    }
}
