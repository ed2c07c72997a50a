//! Connects a task's driver to the real store, clock, timers and adapters.

use std::{sync::Arc, time::Duration};

use melra_core::{
    id::{CommitId, ProcessId, TaskId},
    refusal::Refusal,
    request::Plan,
    snapshot::summary::ChangeSummary,
    store::{Commit, StoreError, Vault, Version},
    task::{
        Task,
        draft::SharedRecordReadings,
        driver::TaskHost,
        machine::{self, Event, SharedRecords, Transition},
        records::Stored,
        report::Report,
    },
    time::Timestamp,
};
use tokio::sync::OwnedSemaphorePermit;

use super::{
    messages::{ActorMessage, DriverMessage, Reply},
    workers::{WorkerEnvironment, WorkerGroup},
};
use crate::{clock, ledger::Ledger};

/// Does the I/O that the driver inside a task's actor asks for.
pub(super) struct ActorHost {
    environment: WorkerEnvironment,
}

impl ActorHost {
    pub(super) fn new(environment: WorkerEnvironment) -> Self {
        Self { environment }
    }

    fn ledger(&self) -> &Ledger {
        &self.environment.context.ledger
    }
}

impl TaskHost for ActorHost {
    type Reply = Reply;
    type Slot = OwnedSemaphorePermit;
    type Workers = WorkerGroup;

    fn process(&self) -> ProcessId {
        self.ledger().store.process()
    }

    fn now(&self) -> Timestamp {
        clock::now()
    }

    /// Whether the kernel has begun to shut down, after which the driver starts nothing new.
    fn is_closing(&self) -> bool {
        self.environment.context.closing.is_cancelled()
    }

    fn vault(&self) -> &dyn Vault {
        &*self.ledger().vault
    }

    fn new_commit_id(&self) -> CommitId {
        clock::new_commit_id()
    }

    fn transition(
        &self,
        task: &Task,
        event: Event,
        plan: &Arc<Plan>,
        shared: &SharedRecords,
    ) -> Result<Transition, Refusal> {
        let context = &self.environment.context;
        machine::step(task, event, context.transition_context(&context.policy(), plan, shared))
    }

    async fn read_task(&self, id: TaskId) -> Result<Stored<Task>, Refusal> {
        self.environment.context.recent_tasks.read(self.ledger(), id).await
    }

    async fn read_task_and_plan(&self, id: TaskId) -> Result<(Stored<Task>, Arc<Plan>), Refusal> {
        let (task, plan) = tokio::join!(self.ledger().stored_task(id), self.ledger().plan(id));
        Ok((task?, Arc::new(plan?)))
    }

    async fn read_shared_records(&self, task: &Task) -> Result<SharedRecordReadings, StoreError> {
        self.ledger().read_shared_records(&self.environment.context.policy(), task).await
    }

    async fn commit(&self, commit: Commit) -> Result<Version, StoreError> {
        self.ledger().store.commit(commit).await
    }

    async fn is_alive(&self, process: ProcessId) -> Result<bool, StoreError> {
        self.ledger().store.is_alive(process).await
    }

    async fn record_abandoned_command(&self, task: &Task) -> Option<ChangeSummary> {
        let context = &self.environment.context;
        // In a fleet the task may be another machine's, whose workspace this process cannot see.
        if !task.runs_changing_command() || !task.belongs_to(&context.policy()) {
            return None;
        }
        context.snapshot_after(task.id).await
    }

    fn new_workers(&self) -> WorkerGroup {
        WorkerGroup::new(self.environment.clone())
    }

    /// Sets the timer after which the driver sends a commit again, because the store never confirmed it.
    fn schedule_resend(&self, delay: Duration) {
        self.environment.actor.send_after(delay, || ActorMessage::Driver(DriverMessage::Resend));
    }

    fn reply(&self, reply: Reply, result: Result<Report, Refusal>) {
        // A caller that has gone needs no reply.
        let _ = reply.send(result);
    }

    fn warn_result_came_too_late(&self, task: &Task) {
        tracing::warn!("task {} was settled as {} before its result came back", task.id, task.status());
    }
}
