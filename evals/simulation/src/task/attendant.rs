//! The shell around the task machine, in the place of the task actor: decide, commit, then act.

use std::sync::Arc;

use melra_core::{
    adapter::{Fault, Output},
    id::CommitId,
    refusal::Refusal,
    store::StoreError,
    task::{
        Status, Task,
        machine::{self, Command, Event, Record, Step, Stop},
        records::{self, Stored, key},
    },
    time::Timestamp,
};

use crate::{
    catalog::{ClearVault, Intent},
    checks::Promise,
    process::Process,
    state::State,
    store::Readings,
};

const LINGER_MS: u64 = 50;

/// What the attendant's workers will do or report.
#[derive(Clone)]
enum Due {
    Dispatch(u32),
    Return(u32, Result<Arc<Output>, Fault>),
    Verify(Option<Arc<Output>>),
    Inquire,
    Report(Box<Event>),
    Timer(Box<Event>),
    /// A look for a cancel from another process.
    Watch,
}

pub(super) struct Attendant<'a> {
    process: &'a Process,
    intent: &'static Intent,
    /// Ahead of `stored` while a read runs unclaimed, or a result is checked on the spot.
    task: Task,
    stored: Option<Stored<Task>>,
    /// The records of a draft, which go with its first commit.
    unsaved: Vec<Record>,
    readings: Readings,
    agenda: Vec<(Timestamp, Due)>,
    owns: bool,
    stopped: Option<Stop>,
}

impl<'a> Attendant<'a> {
    pub(super) fn new(process: &'a Process, task: Task, mut unsaved: Vec<Record>, readings: Readings) -> Self {
        unsaved.retain(|record| !matches!(record, Record::Task | Record::UnderControl(_)));
        let intent = process.with(|state| state.catalog.named(task.goal()));
        Self { process, intent, task, stored: None, unsaved, readings, agenda: Vec::new(), owns: false, stopped: None }
    }

    /// Obeys an order, and any that follow it, until the task is at rest.
    pub(super) async fn attend(mut self, order: Event) -> Result<Task, Refusal> {
        let process = self.process;
        let id = self.task.id;
        process.with(|state| state.seats[process.seat].inboxes.insert(id, Vec::new()));
        let mut answer = self.obey(order).await;
        loop {
            if let Some(order) = process.with(|state| state.seats[process.seat].inboxes.get_mut(&id)?.pop()) {
                drop(self.obey(order).await);
            } else if let Some(next) = (0..self.agenda.len()).min_by_key(|at| self.agenda[*at].0) {
                let (at, due) = self.agenda.remove(next);
                process.wait_until(at).await;
                if let Some(event) = process.with(|state| self.work(state, due)) {
                    answer = answer.and(self.apply(event).await);
                }
            } else {
                process.with(|state| state.seats[process.seat].inboxes.remove(&id));
                return answer.map(|()| self.task);
            }
        }
    }

    async fn obey(&mut self, order: Event) -> Result<(), Refusal> {
        let process = self.process;
        if !self.owns {
            process.with(|state| self.reload(state));
            // This is the task's only attendant here, so a claim of this process that it does not hold is an orphan's.
            while let Some(owner) = self.task.owner()
                && process.with(|state| owner == state.seats[process.seat].id || !state.is_alive(owner))
                && !self.try_apply(Event::Restarted).await?
            {}
            if self.task.is_overdue(process.with(|state| state.now)) {
                self.apply(Event::Ticked).await?;
            }
        }
        self.apply(order).await
    }

    fn reload(&mut self, state: &State) {
        if let Some(stored) = state.store.stored(self.task.id) {
            if self.stored.as_ref().is_none_or(|known| known.version != stored.version) {
                (self.task, self.stored) = (stored.value.clone(), Some(stored.clone()));
            }
            self.read_meters(state);
        }
    }

    fn read_meters(&mut self, state: &State) {
        self.readings = state.store.readings(&state.regime.policy, self.task.step, Some(&self.task));
    }

    async fn apply(&mut self, event: Event) -> Result<(), Refusal> {
        while !self.try_apply(event.clone()).await? {}
        Ok(())
    }

    /// False if another process wrote the task first, and the event still stands to be applied.
    async fn try_apply(&mut self, mut event: Event) -> Result<bool, Refusal> {
        let process = self.process;
        let mut answer = Ok(true);
        loop {
            let mut step = process.with(|state| self.decide(state, &event))?;
            let mut doubted = false;
            if !step.records.is_empty() {
                if self.stored.is_none() {
                    step.records.extend_from_slice(&self.unsaved);
                }
                let id = CommitId(process.with(|state| state.rng.uuid()));
                let commit = records::commit(id, self.stored.as_ref(), &step, &self.readings.versions, &ClearVault)?;
                match process.commit(commit).await {
                    Ok(landed) => {
                        doubted = landed.doubted;
                        if step.records.iter().any(|record| matches!(record, Record::Task)) {
                            self.stored = Some(Stored { value: step.task.clone(), version: landed.version });
                        }
                    }
                    Err(StoreError::Conflict { key }) if key.starts_with(key::TASKS) => return self.overtaken(),
                    Err(StoreError::Conflict { key }) if key.starts_with(key::IDEMPOTENCY) => {
                        self.abandon();
                        return Err(Refusal::IdempotencyKeyConflict);
                    }
                    Err(_) => {
                        process.with(|state| self.read_meters(state));
                        continue;
                    }
                }
            }
            let before = std::mem::replace(&mut self.task, step.task);
            let claimed = matches!(event, Event::ExecuteAsked { .. }) && self.task.owner().is_some();
            // The caller may have been told of an error by now, and then nothing may run behind their back.
            if claimed && doubted && process.with(|state| state.rng.percent(50)) {
                process.with(|state| state.count(("races", "claims withdrawn")));
                answer = Err(StoreError::Unavailable { detail: "no reply".into() }.into());
                (event, self.owns) = (Event::ClaimWithdrawn { before: Box::new(before) }, true);
                continue;
            }
            process.with(|state| self.release(state, step.commands));
            return answer;
        }
    }

    fn decide(&mut self, state: &mut State, event: &Event) -> Result<Step, Refusal> {
        let seat = self.process.seat;
        let intent = self.intent;
        let task = &self.task;
        let step = state.decide(seat, intent, &self.readings.meters, |it| machine::step(task, event.clone(), it));
        state.note(|| {
            let event: String = format!("{event:?}").chars().take_while(char::is_ascii_alphabetic).collect();
            let result = step.as_ref().map_or_else(Refusal::to_string, |step| step.task.status().to_string());
            format!("p{seat} {}: {} + {event} -> {result}", intent.name, task.status())
        });
        let mut step = step?;
        if state.options.flawed
            && let Some(at) = step.commands.iter().position(|it| matches!(it, Command::Dispatch { attempt: 1, .. }))
        {
            step.commands.remove(at);
            self.work(state, Due::Dispatch(1));
        }
        Ok(step)
    }

    fn overtaken(&mut self) -> Result<bool, Refusal> {
        let owned = self.owns;
        let is_change = self.task.is_change();
        self.process.with(|state| {
            state.require(Promise::Claimed, !(owned && is_change), || "a claim was taken from its living owner".into());
            self.reload(state);
        });
        if !owned {
            return Ok(false);
        }
        self.abandon();
        match self.task.status() {
            Status::Cancelled => Ok(true),
            status => Err(Refusal::NotExecutable(status)),
        }
    }

    fn abandon(&mut self) {
        self.agenda.clear();
        (self.owns, self.stopped) = (false, None);
    }

    /// Acts on a step whose records are on disk.
    fn release(&mut self, state: &mut State, commands: Vec<Command>) {
        self.owns = self.task.owner() == Some(state.seats[self.process.seat].id);
        if !self.owns {
            // Repeated reports stay: the machine must ignore them by itself.
            self.agenda.retain(|(_, due)| !matches!(due, Due::Timer(_) | Due::Watch));
        }
        for command in commands {
            match command {
                Command::StartBudget(budget) => {
                    for (ms, timer) in [(LINGER_MS, Event::Lingered), (budget.as_millis() as u64, Event::BudgetExpired)]
                    {
                        if !state.mishap("timer lost") {
                            let at = state.arrival().plus_ms(ms);
                            self.post(state, at, Due::Timer(Box::new(timer)));
                        }
                    }
                    self.agenda.push((state.now.plus_ms(LINGER_MS), Due::Watch));
                }
                Command::Dispatch { attempt, after, .. } => {
                    self.agenda.push((state.arrival().plus_ms(after.as_millis() as u64), Due::Dispatch(attempt)));
                }
                Command::Stop(why) => {
                    self.stopped.get_or_insert(why);
                    for (at, due) in &mut self.agenda {
                        if let Due::Dispatch(attempt) = *due {
                            *due = Due::Return(attempt, Err(Fault::Stopped));
                        }
                        if let Due::Return(..) = due {
                            *at = state.arrival().min(*at);
                        }
                    }
                }
                Command::Verify(output) => self.agenda.push((state.arrival(), Due::Verify(output))),
                Command::Inquire => self.agenda.push((state.arrival(), Due::Inquire)),
            }
        }
    }

    fn post(&mut self, state: &mut State, at: Timestamp, due: Due) {
        if state.mishap("report repeated") {
            self.agenda.push((at.plus_ms(state.rng.below(60)), due.clone()));
        }
        self.agenda.push((at, due));
    }

    /// Does what is due. Returns the event that the machine hears of it now, if any.
    fn work(&mut self, state: &mut State, due: Due) -> Option<Event> {
        let id = self.task.id;
        let intent = self.intent;
        let report = match due {
            Due::Dispatch(attempt) => {
                state.check_dispatch(self.process.seat, id, intent);
                let (at, outcome) = state.perform(id, intent);
                self.post(state, at, Due::Return(attempt, outcome.map(Arc::new)));
                return None;
            }
            // The machine cannot tell the attempts of a read apart, and relies on its shell for that.
            Due::Return(attempt, outcome) => {
                let is_current = self.task.notes.attempts == Some(attempt);
                return is_current.then_some(Event::Returned { outcome, stopped: self.stopped });
            }
            Due::Report(event) | Due::Timer(event) => return Some(*event),
            Due::Watch if state.store.entry(&key::cancel(id)).is_some() => return Some(Event::CancelAsked),
            Due::Watch => {
                self.agenda.push((state.now.plus_ms(LINGER_MS), Due::Watch));
                return None;
            }
            Due::Verify(output) => {
                let output = output.or_else(|| Some(Arc::new(state.store.read(&key::result(id))?.value)));
                state.require(Promise::Durable, output.is_some(), || format!("{} lost its result", intent.name));
                let output = output?;
                Event::Verified { proof: state.verify(intent, &output.result), output }
            }
            Due::Inquire if state.mishap("inquiry lost") => return None,
            Due::Inquire => Event::Inquired(state.inquire(id, intent)),
        };
        let at = state.arrival();
        self.post(state, at, Due::Report(Box::new(report)));
        None
    }
}
