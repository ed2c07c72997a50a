//! What a process does with tasks, in the place of the kernel: plan, pass on an order, recover.

mod attendant;

use melra_core::{
    id::{CommitId, TaskId},
    refusal::Refusal,
    store::{StoreError, Version},
    task::{
        Task,
        approval::Answer,
        machine::{Event, Look, Setting, Step},
        planning::{self, Digests, Findings},
        records::{self, Open, key},
        step::StepOf,
    },
};

use crate::{
    catalog::{ClearVault, Intent},
    process::Process,
    store::Readings,
};
use attendant::Attendant;

/// A task that is decided and not yet stored.
pub(crate) struct Draft {
    pub step: Step,
    pub readings: Readings,
}

/// An idempotency key, with its holder as it was read.
pub(crate) type Taking = (String, Option<(Task, Version)>);

impl Process {
    pub(crate) async fn plan(&self, intent: &Intent) -> Result<Task, Refusal> {
        loop {
            let key = intent.digests.idempotency_key.clone();
            let taking = key.map(|key| (key.clone(), self.with(|state| state.store.holder_of(&key))));
            if let Some((_, Some((holder, _)))) = &taking
                && !holder.ended_undispatched()
            {
                self.with(|state| state.count(("races", "plans answered by an earlier task")));
                return Ok(holder.clone());
            }
            if let Some(task) = self.record(self.draft(intent, taking, None)?).await? {
                return Ok(task);
            }
        }
    }

    pub(crate) fn draft(&self, intent: &Intent, taking: Option<Taking>, of: Option<StepOf>) -> Result<Draft, Refusal> {
        let (idempotency_key, holder) = taking.unzip();
        let (holder, seen) = holder.flatten().unzip();
        self.with(|state| {
            let findings = Findings {
                client: None,
                survey: Ok(state.survey(intent)),
                unresolved: state.store.indexed(&key::parked(&intent.digests.effect_digest)).pop(),
                earlier_attempts: holder.and_then(|task| task.notes.attempt).unwrap_or(0),
                keys: idempotency_key.iter().map(|key| (key.clone(), seen)).collect(),
                step: of,
            };
            let digests = Digests { idempotency_key, ..intent.digests.clone() };
            let readings = state.store.readings(&state.regime.policy, of, None);
            let create = |setting: Setting<'_>| planning::create(digests, findings, &[], setting);
            Ok(Draft { step: state.decide(self.seat, intent, &readings.meters, create)?, readings })
        })
    }

    /// `None` if something that the draft relied on has changed.
    pub(crate) async fn record(&self, Draft { step, readings }: Draft) -> Result<Option<Task>, Refusal> {
        let id = CommitId(self.with(|state| state.rng.uuid()));
        match self.commit(records::commit(id, None, &step, &readings.versions, &ClearVault)?).await {
            Ok(_) => Ok(Some(self.acknowledge(step.task))),
            Err(StoreError::Conflict { .. }) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// Executes a draft, whose plan then rides on its first commit.
    pub(crate) async fn launch(&self, Draft { step, readings }: Draft) -> Result<Task, Refusal> {
        let order = self.execution(&step.task, None);
        Ok(self.acknowledge(Attendant::new(self, step.task, step.records, readings).attend(order).await?))
    }

    pub(crate) fn execution(&self, task: &Task, answer: Option<Answer>) -> Event {
        let survey = self.with(|state| state.survey(state.catalog.named(task.goal())));
        Event::ExecuteAsked { answer, look: Look { survey: Ok(survey), already_held: Vec::new() } }
    }

    /// Gives an order to the task's attendant in this process. Returns the task once that has come to rest.
    pub(crate) async fn tell(&self, id: TaskId, order: Event) -> Result<Task, Refusal> {
        self.lag().await;
        let is_attended = || self.with(|state| state.seats[self.seat].inboxes.contains_key(&id));
        let stored = || self.with(|state| state.store.task(id).cloned()).ok_or(Refusal::TaskNotFound);
        if !is_attended() {
            let attendant = Attendant::new(self, stored()?, Vec::new(), Readings::default());
            return Ok(self.acknowledge(attendant.attend(order).await?));
        }
        self.with(|state| state.seats[self.seat].inboxes.entry(id).or_default().insert(0, order));
        while is_attended() {
            self.wait(20).await;
        }
        stored()
    }

    fn acknowledge(&self, task: Task) -> Task {
        self.with(|state| state.check_reply(&task));
        task
    }

    /// One sweep. It finds its work through the indexes alone, so a task that they miss never settles.
    pub(crate) async fn recover_tasks(&self) {
        let orders = self.with(|state| {
            let store = &state.store;
            let open = key::open(&state.regime.policy.place());
            let mut orders = Vec::new();
            let overdue = format!("{}{}", key::DUE, state.now.plus_ms(1).sortable());
            orders.extend(store.keys(key::DUE).filter(|key| **key < overdue).map(|key| (key, Event::Ticked)));
            for key in store.keys(&open) {
                match store.read(key).map(|stored| stored.value) {
                    Some(Open::OwnedBy(owner)) if state.is_alive(owner) => {}
                    Some(Open::OwnedBy(_)) => orders.push((key, Event::Ticked)),
                    _ => orders.push((key, Event::ReconcileAsked { by_caller: false })),
                }
            }
            orders.into_iter().filter_map(|(key, order)| Some((key::task_in(key)?, order))).collect::<Vec<_>>()
        });
        for (id, order) in orders {
            drop(self.tell(id, order).await);
        }
    }
}
