//! All that a drive needs from outside.

use async_trait::async_trait;
use melra_core::{
    evidence::{Item, Predicate},
    id::TaskId,
    refusal::Refusal,
    request::Request,
    store::Version,
    task::{Task, approval::Answer, step::StepOf},
    time::Timestamp,
};
use serde_json::Value;

/// Whether steps may start.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Gate {
    Open,
    /// The run is halted, or this advance is ending.
    Closed,
    /// The run's budget is spent. Only compensations may start.
    OutOfTime,
}

#[derive(Debug, Clone, PartialEq)]
pub struct NewStep {
    pub key: String,
    pub request: Request,
    pub of: StepOf,
    /// The task that holds the key, and ended without anybody having said no.
    pub replaces: Option<TaskId>,
    /// Execute it at once if policy allows. Otherwise only plan it.
    pub runs: bool,
}

/// What a drive is about to keep in memory.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MemoryUse {
    /// The parts of earlier results that a node refers to, for as long as it is driven.
    Results,
    /// One request with its references filled, or one result that is tested. Its holder reserves nothing more.
    Request,
}

/// Memory that is set aside until this is dropped.
pub trait Reservation: Send + Sync {
    /// Gives back all but `bytes`.
    fn shrink_to(&mut self, bytes: usize);
}

struct Unlimited;

impl Reservation for Unlimited {
    fn shrink_to(&mut self, _: usize) {}
}

#[async_trait]
pub trait Host: Sync {
    fn now(&self) -> Timestamp;

    fn gate(&self) -> Gate;

    /// The newest task under a step's key, as it now stands.
    async fn find(&self, key: &str) -> Result<Option<Task>, Refusal>;

    /// The version of the commit that last wrote a task. Without it, a rollback follows the graph alone.
    async fn version_of(&self, _task: TaskId) -> Result<Option<Version>, Refusal> {
        Ok(None)
    }

    /// Waits until there is room for another large value, so that a wide run does not hold all of its at once.
    async fn reserve(&self, _purpose: MemoryUse) -> Box<dyn Reservation> {
        Box::new(Unlimited)
    }

    /// Returns the new task once it is at rest. `None` if nothing was stored, because the gate shut while the step
    /// queued or another task took its key.
    async fn start(&self, step: NewStep) -> Result<Option<Task>, Refusal>;

    /// Executes a step that is planned or held, if it has the approval that it needs. Returns it at rest.
    async fn execute(&self, task: &Task, answer: Option<Answer>) -> Result<Task, Refusal>;

    /// The exact result of a step that keeps it. One that was settled by reconciliation has none.
    async fn result(&self, task: TaskId) -> Result<Option<Value>, Refusal>;

    /// The exact answer that a node was given.
    async fn answer(&self, node: usize) -> Result<Option<String>, Refusal>;

    /// `about` is the task on whose behalf any request is sent.
    async fn check(&self, predicate: &Predicate, result: &Value, about: Option<TaskId>) -> Result<Item, Refusal>;

    /// False if it was woken first: by the gate shutting, or by trouble elsewhere in the run.
    async fn sleep_until(&self, deadline: Timestamp) -> bool;
}
