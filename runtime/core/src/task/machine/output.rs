//! What the task state machine gives back: the new task, the records to commit, and the commands to carry out.

use std::{sync::Arc, time::Duration};

use super::input::StopReason;
use crate::{
    adapter::{Output, Permit},
    id::RunId,
    policy::{circuit::Circuit, grants::Usage, standing::Allowance},
    request::Plan,
    store::Version,
    task::{
        Task,
        receipt::{Certificate, Receipt},
    },
};

/// One move of the task state machine.
#[derive(Debug)]
pub struct Transition {
    /// The task after the move.
    pub task: Task,
    /// What to store, in one atomic commit. If this is empty, the task has moved in memory only, or not at all.
    pub records: Vec<Record>,
    /// What to do once that commit is on disk.
    pub commands: Vec<Command>,
    /// The exact, unredacted result, for the caller who waits.
    pub output: Option<Arc<Output>>,
}

/// Work that the state machine asks its driver to do.
#[derive(Debug)]
pub enum Command {
    /// Send [`Event::BudgetExpired`](super::Event::BudgetExpired) after this long, and meanwhile watch for a cancel
    /// from other processes.
    StartBudget(Duration),
    /// Hand the operation to its adapter, and answer with [`Event::Returned`](super::Event::Returned).
    Dispatch {
        permit: Permit,
        /// The number of this dispatch, counting from 1.
        attempt: u32,
        /// How long to wait first. Only the retry of a read waits.
        after: Duration,
    },
    /// Tell the running dispatch to stop.
    Stop(StopReason),
    /// Check the evidence for this result, or for the stored result if there is none here. Answer with
    /// [`Event::Verified`](super::Event::Verified).
    Verify(Option<Arc<Output>>),
    /// Look for the effect of a change whose outcome is unknown. Answer with
    /// [`Event::ReconciliationObserved`](super::Event::ReconciliationObserved).
    Reconcile,
}

/// One thing for a transition's commit to store or to check.
#[derive(Debug, Clone, PartialEq)]
pub enum Record {
    /// Stores the transition's task, with its indexes and tallies.
    Task,
    /// Stores the exact request, encrypted.
    Plan(Arc<Plan>),
    /// Stores the exact result, encrypted.
    Result(Arc<Output>),
    Receipt(Box<Receipt>),
    Certificate(Box<Certificate>),
    /// Replaces a grant's usage, provided that it is still as it was read.
    Usage {
        grant: String,
        usage: Usage,
    },
    /// Replaces the circuit breaker's record of the target, provided that it is as it was read. `None` deletes it.
    Circuit(Option<Circuit>),
    /// Requires that the workspace's standing approvals are still as they were read. `Some` also replaces them.
    Allowances(Option<Vec<Allowance>>),
    /// Stores what undoing the change needs, encrypted. See [`Survey::keepsake`](crate::adapter::Survey::keepsake).
    UndoSnapshot(Arc<[u8]>),
    /// Asks the task's owner, which is another process, to stop.
    CancelRequest,
    /// Gives an idempotency key to the task.
    IdempotencyKey {
        key: String,
        /// The version at which the key's record was read, which it must still have.
        seen: Option<Version>,
    },
    /// Requires that the run's control record is still as it was read, and writes nothing.
    RunControlUnchanged(RunId),
}
