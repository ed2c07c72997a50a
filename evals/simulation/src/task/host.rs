//! Connects the shipped task driver to the simulated store, clock and world.
//!
//! A claim is the commit that marks a task as running, and gives one process the right to dispatch it.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use melra_core::{
    id::{CommitId, ProcessId, TaskId},
    refusal::Refusal,
    request::Plan,
    store::{Commit, StoreError, Vault, Version},
    task::{
        Task,
        draft::SharedRecordReadings,
        driver::{DriverFlaw, Message, TaskHost},
        machine::{self, Command, Event, SharedRecords, Transition},
        records::{Stored, key},
        report::Report,
    },
    time::Timestamp,
};

use super::workers::{SimulatedWorkers, WorkerEnvironment};
use crate::{
    catalog::PlaintextVault,
    flaws::PlantedFlaw,
    mailbox::{Mailbox, TaskMailbox, TaskReply},
    process::Process,
    promise::Promise,
    state::State,
};

/// Does the simulated I/O that one task's driver asks for, in one simulated process.
pub(super) struct SimulatedHost {
    environment: WorkerEnvironment,
    /// Whether the latest transition started from a change that this process owns.
    owns_change: AtomicBool,
}

impl SimulatedHost {
    pub(super) fn new(process: Process, task_id: TaskId, mailbox: TaskMailbox) -> Self {
        let environment = WorkerEnvironment { process, task_id, mailbox, premature_responses: Mailbox::default() };
        Self { environment, owns_change: AtomicBool::new(false) }
    }

    fn with_state<T>(&self, visit: impl FnOnce(&mut State) -> T) -> T {
        self.environment.process.with_state(visit)
    }

    fn stored_task(&self, id: TaskId) -> Result<Stored<Task>, Refusal> {
        self.with_state(|state| state.store.stored_task(id).cloned()).ok_or(Refusal::TaskNotFound)
    }

    /// Plays [`PlantedFlaw::DispatchBeforeCommit`]: sends the operation now if `transition` claims its task.
    fn dispatch_prematurely(&self, state: &mut State, transition: &Transition) {
        let WorkerEnvironment { process, task_id, premature_responses, .. } = &self.environment;
        if transition.commands.iter().any(|command| matches!(command, Command::Dispatch { attempt: 1, .. })) {
            let intent = state.catalog.intent_named(transition.task.goal());
            premature_responses.push(state.dispatch(process.slot, *task_id, intent));
        }
    }
}

impl TaskHost for SimulatedHost {
    type Reply = TaskReply;
    type Slot = ();
    type Workers = SimulatedWorkers;

    fn process(&self) -> ProcessId {
        self.environment.process.id()
    }

    fn now(&self) -> Timestamp {
        self.environment.process.now()
    }

    /// A simulated process never shuts down in good order. It only crashes.
    fn is_closing(&self) -> bool {
        false
    }

    fn vault(&self) -> &dyn Vault {
        &PlaintextVault
    }

    fn new_commit_id(&self) -> CommitId {
        CommitId(self.with_state(|state| state.rng.uuid()))
    }

    fn transition(
        &self,
        task: &Task,
        event: Event,
        plan: &Arc<Plan>,
        shared: &SharedRecords,
    ) -> Result<Transition, Refusal> {
        let slot = self.environment.process.slot;
        self.owns_change.store(task.is_change() && task.owner() == Some(self.process()), Relaxed);

        self.with_state(|state| {
            if matches!(event, Event::ClaimWithdrawn { .. }) {
                state.count(("races", "claims withdrawn"));
            }
            // The name is needed only for a trace, and must be taken before the state machine consumes the event.
            let event_name = if state.options.traced { variant_name(&event) } else { String::new() };
            let result =
                state.with_transition_context(slot, plan, shared, |context| machine::step(task, event, context));
            state.trace(|| {
                let after = match &result {
                    Ok(transition) => transition.task.status().to_string(),
                    Err(refusal) => refusal.to_string(),
                };
                format!("p{slot} {}: {} + {event_name} -> {after}", task.goal(), task.status())
            });

            let transition = result?;
            if state.options.flaw == Some(PlantedFlaw::DispatchBeforeCommit) {
                self.dispatch_prematurely(state, &transition);
            }
            Ok(transition)
        })
    }

    /// The driver calls this to reload a task, as after a version conflict, so it is made to fail at times.
    async fn read_task(&self, id: TaskId) -> Result<Stored<Task>, Refusal> {
        if self.with_state(|state| state.draw_fault("reload failed")) {
            return Err(StoreError::Unavailable { detail: "no reply".into() }.into());
        }
        self.stored_task(id)
    }

    async fn read_task_and_plan(&self, id: TaskId) -> Result<(Stored<Task>, Arc<Plan>), Refusal> {
        let stored = self.stored_task(id)?;
        let plan = self.with_state(|state| state.catalog.intent_named(stored.value.goal()).plan.clone());
        Ok((stored, plan))
    }

    async fn read_shared_records(&self, task: &Task) -> Result<SharedRecordReadings, StoreError> {
        Ok(self.with_state(|state| state.store.read_shared_records(&state.variant.policy, task.step, Some(task))))
    }

    /// Sends the commit once, and checks that no other process wrote a change's record while this one owned it.
    async fn commit(&self, commit: Commit) -> Result<Version, StoreError> {
        let result = self.environment.process.try_commit(commit).await;
        if let Err(StoreError::Conflict { key }) = &result
            && *key == key::task(self.environment.task_id)
        {
            let is_kept = !self.owns_change.load(Relaxed);
            let detail = || "a claim was taken from its living owner".into();
            self.with_state(|state| state.require(Promise::ClaimBeforeDispatch, is_kept, detail));
        }
        result
    }

    async fn is_alive(&self, process: ProcessId) -> Result<bool, StoreError> {
        Ok(self.with_state(|state| state.is_alive(process)))
    }

    fn new_workers(&self) -> SimulatedWorkers {
        SimulatedWorkers::new(self.environment.clone())
    }

    fn schedule_resend(&self, delay: Duration) {
        let WorkerEnvironment { process, mailbox, .. } = self.environment.clone();
        self.with_state(|state| state.count(("races", "unconfirmed commits resent")));
        self.environment.process.spawn(async move {
            process.sleep_ms(delay.as_millis() as u64).await;
            process.post(&mailbox, Message::Resend);
        });
    }

    fn reply(&self, reply: TaskReply, result: Result<Report, Refusal>) {
        self.environment.process.post(&reply, result);
    }

    fn warn_result_came_too_late(&self, task: &Task) {
        self.with_state(|state| state.trace(|| format!("{} was settled before its result came back", task.goal())));
    }

    fn planted_flaw(&self) -> Option<DriverFlaw> {
        match self.with_state(|state| state.options.flaw) {
            Some(PlantedFlaw::TaskDriver(flaw)) => Some(flaw),
            _ => None,
        }
    }
}

/// The name of an event's variant, without its fields.
fn variant_name(event: &Event) -> String {
    format!("{event:?}").chars().take_while(char::is_ascii_alphabetic).collect()
}
