//! One task in memory beside its last commit: decide, commit, and only then hand out the step.

use std::sync::Arc;

use melra_core::{
    id::{CommitId, TaskId},
    refusal::Refusal,
    request::Plan,
    store::StoreError,
    task::{
        Task,
        machine::{self, Event, Record, Step},
        records::{self, Stored, key},
    },
};

use crate::{clock::commit_id, context::Context, kernel::Draft, ledger::Readings};

pub(super) struct Checkpoint {
    /// Ahead of `stored` while a read runs unclaimed, or a result is checked on the spot.
    pub task: Task,
    pub plan: Arc<Plan>,
    stored: Option<Stored<Task>>,
    /// The records of a draft, which go with its first commit.
    unsaved: Vec<Record>,
    readings: Readings,
}

/// A decided step whose commit may or may not have landed.
pub(super) struct Doubt {
    pub event: Event,
    pub error: StoreError,
    id: CommitId,
    step: Step,
}

pub(super) enum Stumble {
    Refused(Refusal),
    /// Somebody else wrote the task first. It has been loaded again.
    Overtaken,
    /// Another task took this draft's idempotency key first.
    Forestalled,
    InDoubt(Box<Doubt>),
}

impl<E: Into<Refusal>> From<E> for Stumble {
    fn from(error: E) -> Self {
        Self::Refused(error.into())
    }
}

impl Checkpoint {
    pub(super) async fn load(context: &Context, id: TaskId) -> Result<Self, Refusal> {
        let (stored, plan) = tokio::join!(context.ledger.stored_task(id), context.ledger.plan(id));
        let stored = stored?;
        let readings = context.ledger.meters(&context.policy, &stored.value).await?;
        Ok(Self {
            task: stored.value.clone(),
            plan: Arc::new(plan?),
            stored: Some(stored),
            unsaved: Vec::new(),
            readings,
        })
    }

    pub(super) fn of_draft(Draft { step, plan, readings }: Draft) -> Self {
        let unsaved = step
            .records
            .into_iter()
            .filter(|record| !matches!(record, Record::Task | Record::UnderControl(_)))
            .collect();
        Self { task: step.task, plan, stored: None, unsaved, readings }
    }

    /// All or nothing: a step in doubt must never be sent again against a newer version.
    pub(super) async fn reload(&mut self, context: &Context) -> Result<(), Refusal> {
        let stored = context.ledger.stored_task(self.task.id).await?;
        self.readings = context.ledger.meters(&context.policy, &stored.value).await?;
        self.task = stored.value.clone();
        self.stored = Some(stored);
        Ok(())
    }

    pub(super) fn is_claimed(&self) -> bool {
        self.stored.as_ref().is_some_and(|stored| stored.value.owner().is_some())
    }

    /// Returns a step only once its records are on disk.
    pub(super) async fn advance(&mut self, context: &Context, event: Event) -> Result<Step, Stumble> {
        loop {
            let mut step =
                machine::step(&self.task, event.clone(), context.setting(&self.plan, &self.readings.meters))?;
            if self.stored.is_none() && !step.records.is_empty() {
                step.records.extend_from_slice(&self.unsaved);
            }
            if let Some(step) = self.commit(context, commit_id(), step, &event).await? {
                return Ok(step);
            }
        }
    }

    /// Sends a commit in doubt again. `None` if it had not landed, and a meter has moved since.
    pub(super) async fn resend(&mut self, context: &Context, doubt: Doubt) -> Result<Option<Step>, Stumble> {
        self.commit(context, doubt.id, doubt.step, &doubt.event).await
    }

    /// `None` if a meter has moved, so that the step must be decided again.
    async fn commit(
        &mut self,
        context: &Context,
        id: CommitId,
        step: Step,
        event: &Event,
    ) -> Result<Option<Step>, Stumble> {
        let ledger = &context.ledger;
        if !step.records.is_empty() {
            let commit = records::commit(id, self.stored.as_ref(), &step, &self.readings.versions, &*ledger.vault)?;
            let error = match ledger.store.commit(commit).await {
                Ok(version) => {
                    self.landed(&step, version);
                    None
                }
                Err(StoreError::Conflict { key }) if key == key::task(self.task.id) => match self.reload(context).await
                {
                    Ok(()) => {
                        // Only its owner saw how the command was confined.
                        if self.task.awaits_word_from(ledger.store.process()) {
                            self.task.notes.confinement = step.task.notes.confinement;
                        }
                        return Err(Stumble::Overtaken);
                    }
                    // Sending it again meets the same conflict, and so comes back here.
                    Err(Refusal::Store(error)) => Some(error),
                    Err(refusal) => return Err(refusal.into()),
                },
                Err(StoreError::Conflict { key }) if key.starts_with(key::IDEMPOTENCY) => {
                    return Err(Stumble::Forestalled);
                }
                Err(StoreError::Conflict { .. }) => match ledger.meters(&context.policy, &self.task).await {
                    Ok(readings) => {
                        self.readings = readings;
                        return Ok(None);
                    }
                    Err(error) => Some(error),
                },
                Err(error) => Some(error),
            };
            if let Some(error) = error {
                return Err(Stumble::InDoubt(Box::new(Doubt { event: event.clone(), error, id, step })));
            }
        }
        self.task = step.task.clone();
        Ok(Some(step))
    }

    fn landed(&mut self, step: &Step, version: melra_core::store::Version) {
        let Readings { meters, versions } = &mut self.readings;
        for record in &step.records {
            match record {
                Record::Task => self.stored = Some(Stored { value: step.task.clone(), version }),
                Record::Usage { grant, usage } => {
                    meters.usages.insert(grant.clone(), usage.clone());
                    versions.insert(key::usage(grant), version);
                }
                Record::Circuit(circuit) => {
                    meters.circuit = *circuit;
                    versions.remove(&key::circuit(&step.task));
                    versions.extend(circuit.map(|_| (key::circuit(&step.task), version)));
                }
                _ => {}
            }
        }
    }
}
