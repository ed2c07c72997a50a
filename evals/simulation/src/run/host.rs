//! The host of a node's drive. Every step goes through the task machine.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use async_trait::async_trait;
use melra_core::{
    adapter::Output,
    evidence::{Item, Predicate},
    id::{RunId, TaskId},
    refusal::Refusal,
    store::Version,
    task::{Phase, Task, approval::Answer, machine::Event, records::key},
    time::Timestamp,
};
use melra_workflows::{Gate, Host, NewStep};
use serde_json::Value;

use crate::process::Process;

pub(super) struct RunHost {
    pub process: Process,
    pub run: RunId,
    /// Set some time after a halt, so it is the claim that must keep a step out.
    pub closed: AtomicBool,
    pub woken: AtomicBool,
}

impl RunHost {
    /// Adopts the run's orphaned steps, and asks once about those that are parked.
    pub(super) async fn settle_steps(&self) -> Result<(), Refusal> {
        for task in self.process.open_steps(self.run) {
            if let Task { id, phase: Phase::Parked { ask_again: true, .. }, .. } = self.refreshed(task).await? {
                self.process.tell(id, Event::ReconcileAsked { by_caller: false }).await?;
            }
        }
        Ok(())
    }

    pub(super) async fn withdraw_steps(&self) -> Result<(), Refusal> {
        self.process.lag().await;
        for task in self.process.open_steps(self.run) {
            if matches!(task.phase, Phase::Planned | Phase::Held { .. })
                && task.step.is_some_and(|step| !step.compensates)
            {
                self.process.tell(task.id, Event::CancelAsked).await?;
            }
        }
        Ok(())
    }

    /// Adopts a task whose owner is dead, and lapses one that is overdue.
    async fn refreshed(&self, task: Task) -> Result<Task, Refusal> {
        let is_orphan = task.owner().is_some_and(|owner| self.process.with(|state| !state.is_alive(owner)));
        if is_orphan || task.is_overdue(self.now()) {
            self.process.tell(task.id, Event::Ticked).await
        } else {
            Ok(task)
        }
    }
}

#[async_trait]
impl Host for RunHost {
    fn now(&self) -> Timestamp {
        self.process.with(|state| state.now)
    }

    fn gate(&self) -> Gate {
        if self.closed.load(Relaxed) { Gate::Closed } else { Gate::Open }
    }

    async fn find(&self, key: &str) -> Result<Option<Task>, Refusal> {
        self.process.lag().await;
        let Some((task, _)) = self.process.with(|state| state.store.holder_of(key)) else { return Ok(None) };
        self.refreshed(task).await.map(Some)
    }

    async fn version_of(&self, task: TaskId) -> Result<Option<Version>, Refusal> {
        Ok(self.process.with(|state| state.store.stored(task).map(|stored| stored.version)))
    }

    async fn start(&self, step: NewStep) -> Result<Option<Task>, Refusal> {
        let process = &self.process;
        process.lag().await;
        let holder = step.replaces.and_then(|_| process.with(|state| state.store.holder_of(&step.key)));
        if self.gate() == Gate::Closed || holder.as_ref().map(|(task, _)| task.id) != step.replaces {
            return Ok(None);
        }
        let intent = process.with(|state| state.catalog.named(&step.request.goal));
        let draft = process.draft(intent, Some((step.key, holder)), Some(step.of))?;
        if let Some(halt) = draft.readings.meters.control.halt {
            return Err(Refusal::WorkflowHalted(halt));
        }
        if !step.runs || draft.step.task.phase != Phase::Planned {
            return process.record(draft).await;
        }
        match process.launch(draft).await {
            Err(Refusal::IdempotencyKeyConflict | Refusal::NotExecutable(_)) => Ok(None),
            launched => launched.map(Some),
        }
    }

    async fn execute(&self, task: &Task, answer: Option<Answer>) -> Result<Task, Refusal> {
        match self.process.tell(task.id, self.process.execution(task, answer)).await {
            Err(Refusal::ApprovalRequired | Refusal::ApprovalExpired | Refusal::NotExecutable(_)) => {
                self.process.with(|state| state.store.task(task.id).cloned()).ok_or(Refusal::TaskNotFound)
            }
            executed => executed,
        }
    }

    async fn result(&self, task: TaskId) -> Result<Option<Value>, Refusal> {
        Ok(self.process.with(|state| state.store.read::<Output>(&key::result(task))).map(|it| it.value.result))
    }

    async fn answer(&self, _: usize) -> Result<Option<String>, Refusal> {
        Ok(None)
    }

    async fn check(&self, predicate: &Predicate, result: &Value, _: Option<TaskId>) -> Result<Item, Refusal> {
        Ok(self.process.with(|state| state.test(predicate, result)))
    }

    async fn sleep_until(&self, deadline: Timestamp) -> bool {
        while self.now() < deadline && self.gate() == Gate::Open && !self.woken.load(Relaxed) {
            self.process.wait(20).await;
        }
        self.now() >= deadline
    }
}
