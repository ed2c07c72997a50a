//! Twice a second, looks for work that nobody is doing and hands it to the task's actor or the run's coordinator.
//!
//! Recovery decides nothing about a task. Any message, even a plain `Event::Ticked`, makes the task's driver take the
//! task over from a dead process, or expire it, as needed.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use melra_core::{
    id::{ProcessId, TaskId},
    refusal::Refusal,
    store::StoreError,
    task::{
        machine::Event,
        records::{OpenReason, key},
    },
};
use melra_workflows::records::key as run_key;
use ractor::{Actor, ActorProcessingErr, ActorRef};

use crate::{
    clock::now, context::KernelContext, ledger::decode, task_service::TaskService, undo, workflow::RunSupervisorHandle,
};

const SWEEP_INTERVAL: Duration = Duration::from_millis(500);
const MAX_RECONCILE_PAUSE: Duration = Duration::from_secs(60);

/// The actor that sweeps the store for abandoned, overdue and unresolved work.
#[derive(Clone)]
pub(crate) struct Recovery {
    pub service: TaskService,
    pub runs: RunSupervisorHandle,
}

/// The recovery actor's only message, which it sends to itself.
pub(crate) struct Sweep;

#[derive(Default)]
pub(crate) struct RecoveryState {
    /// When to reconcile each task that requires recovery.
    backoffs: HashMap<TaskId, Backoff>,
    /// The errors of the last sweep, so that one which lasts is logged only once.
    last_errors: Vec<String>,
}

/// Spaces out the attempts to reconcile one task. The first is due at once, and each pause is twice the last.
#[derive(Clone, Copy)]
struct Backoff {
    due_at: Instant,
    pause: Duration,
}

impl Backoff {
    fn new() -> Self {
        // The pause is doubled before its first use, which makes that one sweep interval.
        Self { due_at: Instant::now(), pause: SWEEP_INTERVAL / 2 }
    }

    fn is_due(&self) -> bool {
        self.due_at <= Instant::now()
    }

    fn schedule_next(&mut self) {
        self.pause = MAX_RECONCILE_PAUSE.min(self.pause * 2);
        self.due_at = Instant::now() + self.pause;
    }
}

impl Actor for Recovery {
    type Msg = Sweep;
    type State = RecoveryState;
    type Arguments = ();

    async fn pre_start(&self, me: ActorRef<Sweep>, (): ()) -> Result<RecoveryState, ActorProcessingErr> {
        me.send_message(Sweep)?;
        Ok(RecoveryState::default())
    }

    async fn handle(&self, me: ActorRef<Sweep>, _: Sweep, state: &mut RecoveryState) -> Result<(), ActorProcessingErr> {
        let errors = self.sweep(state).await.unwrap_or_else(|refusal| vec![refusal.to_string()]);
        for error in &errors {
            if !state.last_errors.contains(error) {
                tracing::warn!("recovery: {error}");
            }
        }
        state.last_errors = errors;

        me.send_after(SWEEP_INTERVAL, || Sweep);
        Ok(())
    }
}

impl Recovery {
    /// Makes one sweep, and returns the errors of single tasks.
    async fn sweep(&self, state: &mut RecoveryState) -> Result<Vec<String>, Refusal> {
        let KernelContext { ledger, policy, .. } = &*self.service.context;

        // Tasks come before runs, whose nodes are rebuilt from them.
        let mut events = self.find_overdue_tasks().await?;
        events.extend(self.find_unattended_tasks(state).await?);
        let task_errors = self.service.tasks.apply_events(events).await;

        self.rebuild_abandoned_runs().await?;
        undo::trim_snapshots(&*ledger.store, policy.rules.undo).await?;
        Ok(task_errors)
    }

    /// Finds the tasks whose approval or semantic questions have run out of time, each with the event that expires it.
    async fn find_overdue_tasks(&self) -> Result<Vec<(TaskId, Event)>, StoreError> {
        let ledger = self.service.ledger();
        let mut overdue = ledger.overdue(now()).await?;
        overdue.extend(ledger.overdue_judgements(now()).await?);
        Ok(overdue.into_iter().map(|id| (id, Event::Ticked)).collect())
    }

    /// Finds the tasks whose owner may be gone or that are due to be reconciled, each with the event to send it.
    async fn find_unattended_tasks(&self, state: &mut RecoveryState) -> Result<Vec<(TaskId, Event)>, StoreError> {
        let KernelContext { ledger, policy, .. } = &*self.service.context;
        // Where several machines share the store, one may be gone for good, so each looks after all workspaces.
        let index = if policy.host.is_some() { key::OPEN.into() } else { key::open(&policy.location()) };

        let mut events = Vec::new();
        let mut backoffs = HashMap::new();
        let mut checked_owners = HashMap::new();
        for (key, entry) in ledger.scan_while(&index, None, |_| true).await? {
            let Some(id) = key::task_in(&key) else { continue };

            if let Ok(OpenReason::OwnedBy(owner)) = decode(&key, &entry.value) {
                let may_be_abandoned = match checked_owners.get(&owner) {
                    Some(known) => *known,
                    None => self.may_have_abandoned_work(owner).await?,
                };
                checked_owners.insert(owner, may_be_abandoned);
                if may_be_abandoned {
                    events.push((id, Event::Ticked));
                }
                continue;
            }

            // An open task that has no owner requires recovery.
            let mut backoff = state.backoffs.get(&id).copied().unwrap_or_else(Backoff::new);
            if backoff.is_due() {
                backoff.schedule_next();
                events.push((id, Event::ReconcileAsked { by_caller: false }));
            }
            backoffs.insert(id, backoff);
        }

        // This forgets the tasks that no longer require recovery.
        state.backoffs = backoffs;
        Ok(events)
    }

    /// Has each run of this workspace whose lease holder may be gone rebuilt from its tasks.
    async fn rebuild_abandoned_runs(&self) -> Result<(), Refusal> {
        let leases = run_key::leases(&self.service.policy().location().storage_name());
        for (key, entry) in self.service.ledger().scan_while(&leases, None, |_| true).await? {
            if let Some(run) = run_key::run_in(&key)
                && let Ok(holder) = decode(&key, &entry.value)
                && self.may_have_abandoned_work(holder).await?
            {
                // The sweep does not wait for the rebuild, which is declined if this process is advancing the run.
                let _outcome = self.runs.rebuild(&self.service, run)?;
            }
        }
        Ok(())
    }

    /// Whether `process` is dead or is this one. Only this process's supervisors know if it still works on something.
    async fn may_have_abandoned_work(&self, process: ProcessId) -> Result<bool, StoreError> {
        let store = &self.service.ledger().store;
        Ok(process == store.process() || !store.is_alive(process).await?)
    }
}
