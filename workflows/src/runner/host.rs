//! All that a node runner, and the coordinator's other background work, need from the outside world.

use async_trait::async_trait;
use melra_core::{
    evidence::{Item, Predicate},
    id::TaskId,
    refusal::Refusal,
    request::Request,
    store::Version,
    task::{Task, approval::Answer, step_attempt::StepAttempt, workflow_step::WorkflowStep},
    time::Timestamp,
};
use serde_json::Value;

use crate::{LiveProgress, NodeProgress};

/// Which steps may start at this moment.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StepAdmission {
    /// Any step may start.
    Open,
    /// No step may start, because the run is halted or this advance is ending.
    Closed,
    /// Only compensations may start, because the run's budget is spent.
    OutOfTime,
}

impl StepAdmission {
    /// Tells whether `step` may start.
    pub(crate) fn admits(self, step: WorkflowStep) -> bool {
        match self {
            Self::Open => true,
            Self::Closed => false,
            Self::OutOfTime => step.compensates,
        }
    }
}

/// A step that needs a new task.
#[derive(Debug, Clone, PartialEq)]
pub struct NewStep {
    /// The step's idempotency key, which follows from its position in its run.
    pub key: String,
    /// The step's request, with its references filled in.
    pub request: Request,
    /// What the task is to know about its run.
    pub membership: WorkflowStep,
    /// The step's previous task, which still has the key. That task is over, and its outcome is known.
    pub replaces: Option<TaskId>,
    /// Whether to execute the task at once if policy allows. Otherwise it is only planned.
    pub should_execute: bool,
}

/// What a runner is about to keep in memory.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MemoryUse {
    /// The parts of earlier results that a node refers to, which are kept for the whole walk of the node.
    Results,
    /// One request with its references filled, or one result that is tested. Whoever has such a reservation waits for
    /// no other reservation, so these cannot deadlock.
    Request,
}

/// Memory that is set aside until this is dropped.
pub trait Reservation: Send + Sync {
    /// Gives back all but `bytes`.
    fn shrink_to(&mut self, bytes: usize);
}

/// The reservation of a [`StepHost`] that does not limit memory.
struct UnlimitedReservation;

impl Reservation for UnlimitedReservation {
    fn shrink_to(&mut self, _: usize) {}
}

/// The tasks, records and clock of one run, as the work of one advance reaches them.
///
/// [`crate::coordinator::steps`] implements the methods about steps by planning and executing ordinary tasks. A host
/// that keeps the defaults of the others runs definitions up to schema 1.1.0.
#[async_trait]
pub trait StepHost: Send + Sync {
    /// Reads the wall clock.
    fn now(&self) -> Timestamp;

    fn admission(&self) -> StepAdmission;

    /// Brings up to date the steps that earlier advances left open: takes over those of dead processes, and finds out
    /// what became of those whose outcome is unknown.
    async fn settle_steps(&self) -> Result<(), Refusal>;

    /// Cancels the steps that have not started, except compensations.
    async fn withdraw_steps(&self) -> Result<(), Refusal>;

    /// Returns the newest task under a step's key, as it now stands.
    async fn find_step(&self, key: &str) -> Result<Option<Task>, Refusal>;

    /// Creates a step's task, and returns it once it is no longer active. Returns `None` if nothing was stored, because
    /// admission closed while the step queued or another task took its key.
    async fn start_step(&self, step: NewStep) -> Result<Option<Task>, Refusal>;

    /// Does what [`Self::start_step`] does, and records on the task which `attempt` of its step it is.
    async fn start_attempt(&self, step: NewStep, _attempt: StepAttempt) -> Result<Option<Task>, Refusal> {
        self.start_step(step).await
    }

    /// Cancels a step that has not started.
    async fn cancel_step(&self, _task: TaskId) -> Result<(), Refusal> {
        Err(needs_batch_host())
    }

    /// Executes a stored task that has not started, if it has the approval that it needs. Returns the task once it is
    /// no longer active.
    async fn execute_step(&self, task: &Task, answer: Option<Answer>) -> Result<Task, Refusal>;

    /// Returns the version of the commit that last wrote a task. With `None`, a rollback is ordered by the graph alone.
    async fn version_of(&self, _task: TaskId) -> Result<Option<Version>, Refusal> {
        Ok(None)
    }

    /// Waits until there is room for another large value, so that a wide run does not keep all its values at once.
    async fn reserve(&self, _purpose: MemoryUse) -> Box<dyn Reservation> {
        Box::new(UnlimitedReservation)
    }

    /// Returns the exact result of a step that keeps its result. A step whose outcome was found out afterwards, by
    /// reconciliation, has none.
    async fn result(&self, task: TaskId) -> Result<Option<Value>, Refusal>;

    /// Returns the exact answer that a person gave to the node at position `node`.
    async fn answer(&self, node: usize) -> Result<Option<String>, Refusal>;

    /// Tests `predicate` against `result`. Any request that this needs is sent on behalf of the task `about`.
    async fn check(&self, predicate: &Predicate, result: &Value, about: Option<TaskId>) -> Result<Item, Refusal>;

    /// Sleeps until `deadline`. Returns false if woken first, because admission is no longer open, or another node has
    /// failed or has an unknown outcome.
    async fn sleep_until(&self, deadline: Timestamp) -> bool;

    /// Sleeps until `deadline`, between two attempts of a compensation. Only closed admission ends that early.
    async fn sleep_in_rollback(&self, deadline: Timestamp) -> bool {
        self.sleep_until(deadline).await
    }

    /// Returns the items that were stored for the for_each at position `node`.
    async fn read_items(&self, _node: usize) -> Result<Option<Vec<Value>>, Refusal> {
        Ok(None)
    }

    /// Stores the items of the for_each at position `node`, given as the JSON of their list.
    async fn save_items(&self, _node: usize, _json: Vec<u8>) -> Result<(), Refusal> {
        Err(needs_batch_host())
    }

    /// Returns the progress that was last stored for the fan-out at position `node`.
    async fn read_progress(&self, _node: usize) -> Result<Option<NodeProgress>, Refusal> {
        Ok(None)
    }

    /// Stores the progress of the fan-out at position `node`.
    async fn save_progress(&self, _node: usize, _progress: &NodeProgress) -> Result<(), Refusal> {
        Ok(())
    }

    /// Lets the host show and store the progress of the node `id`, at position `node`, while that is walked.
    fn follow_progress(&self, _node: usize, _id: &str, _progress: LiveProgress) {}
}

fn needs_batch_host() -> Refusal {
    Refusal::Internal("this host cannot run a definition of schema 1.2.0".into())
}
