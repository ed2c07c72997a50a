//! What the coordinator driver needs in order to plan and execute tasks. Every step of a run is an ordinary MELRA task.

use melra_core::{
    id::{ProcessId, TaskId},
    refusal::Refusal,
    request::{Plan, Request},
    store::Version,
    task::{Task, approval::Answer, draft::Draft, machine::Event, workflow_step::WorkflowStep},
};

/// A step's request once its adapter has inspected what the request would touch.
pub struct ProposedStep<P> {
    pub proposal: P,
    /// The idempotency key that the request itself declared. The step's own key has replaced it in `proposal`.
    pub declared_key: Option<String>,
}

/// How a step's new task relates to its run and to earlier tasks.
pub struct StepLineage {
    pub step: WorkflowStep,
    /// The idempotency keys that the task takes, the step's own first, each with the version at which it was read.
    pub keys: Vec<(String, Option<Version>)>,
    /// How many tasks the step has had before this one.
    pub earlier_attempts: u32,
}

/// The tasks of one run, as one process reaches them. The functions in [`super::steps`] decide which calls to make.
pub trait TaskGateway: Sync {
    /// The right to dispatch one task, which is given up when it is dropped.
    type Slot: Send;
    /// A request whose targets have been inspected, and which is not yet a task.
    type Proposal: Send + Sync;

    /// Returns the id under which this process owns tasks.
    fn process(&self) -> ProcessId;

    /// Tells whether this process's previous advance of the run was cut short, so that its steps may still be running.
    fn follows_own_crash(&self) -> bool;

    /// Lists the run's steps that have not ended.
    fn open_steps(&self) -> impl Future<Output = Result<Vec<TaskId>, Refusal>> + Send;

    /// Reads a task exactly as it is stored.
    fn read_task(&self, id: TaskId) -> impl Future<Output = Result<Task, Refusal>> + Send;

    /// Reads a task's exact request.
    fn read_plan(&self, id: TaskId) -> impl Future<Output = Result<Plan, Refusal>> + Send;

    /// Reads a task, after expiring its approval if that is overdue.
    fn current_task(&self, id: TaskId) -> impl Future<Output = Result<Task, Refusal>> + Send;

    /// Returns the newest task under an idempotency key as [`Self::current_task`] does, and the version of the key.
    fn task_with_key(&self, key: &str) -> impl Future<Output = Result<Option<(Task, Version)>, Refusal>> + Send;

    /// Gives an event to a task, and returns the task once the event is committed.
    fn send_event(&self, id: TaskId, event: Event) -> impl Future<Output = Result<Task, Refusal>> + Send;

    /// Returns a task once this process has no more work under way on it.
    fn wait_for_task(&self, id: TaskId) -> impl Future<Output = Result<Task, Refusal>> + Send;

    fn cancel_task(&self, id: TaskId) -> impl Future<Output = Result<Task, Refusal>> + Send;

    /// Executes a stored task, and returns it once this process has no more work under way on it.
    fn execute_task(&self, id: TaskId, answer: Option<Answer>) -> impl Future<Output = Result<Task, Refusal>> + Send;

    /// Waits for a free slot. Returns `None` if the advance is stopped first.
    fn acquire_slot(&self) -> impl Future<Output = Option<Self::Slot>> + Send;

    /// Inspects what a step's request would touch, and gives the request `step_key` as its idempotency key.
    fn propose(
        &self,
        request: Request,
        step_key: &str,
    ) -> impl Future<Output = Result<ProposedStep<Self::Proposal>, Refusal>> + Send;

    /// Asks policy about a proposal.
    fn draft(
        &self,
        proposal: &Self::Proposal,
        lineage: StepLineage,
    ) -> impl Future<Output = Result<Draft, Refusal>> + Send;

    /// Stores a draft without executing it, and reports the task to the caller of the advance. Returns `None` after a
    /// version conflict.
    ///
    /// With `fail_if_obstructed`, a task that awaits approval and could not run anyway is ended at once.
    fn store_draft(
        &self,
        draft: Draft,
        proposal: Self::Proposal,
        fail_if_obstructed: bool,
    ) -> impl Future<Output = Result<Option<Task>, Refusal>> + Send;

    /// Executes a draft, whose plan then goes into the task's first commit.
    fn execute_draft(
        &self,
        draft: Draft,
        proposal: Self::Proposal,
        slot: Self::Slot,
    ) -> impl Future<Output = Result<Task, Refusal>> + Send;

    /// Reports to the caller of the advance that a step was reconciled, or was cancelled before it started.
    fn on_step_changed(&self, _task: &Task) {}

    /// Reports to the caller of the advance what came of executing a step.
    fn on_step_executed(&self, _task: &Task) {}
}
