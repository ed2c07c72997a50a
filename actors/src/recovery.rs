//! Twice a second, looks for work that nobody is doing and hands it to the task's actor or the run's coordinator.
//!
//! Recovery decides nothing about a task. Any message, even a plain `Event::Ticked`, makes the task's driver take the
//! task over from a dead process, or expire it, as needed.

use std::{collections::HashMap, time::Duration};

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
    clock::now,
    context::KernelContext,
    ledger::decode,
    reconciler::{self, Reconciler, UnscheduledTask},
    task_service::TaskService,
    undo,
    workflow::RunSupervisorHandle,
};

const SWEEP_INTERVAL: Duration = Duration::from_millis(500);
/// How many tasks a process that keeps running reconciles unasked at once.
const MAX_CONCURRENT_RECONCILIATIONS: usize = 32;
/// How many tasks [`Recovery::recover_tasks_once`] reconciles.
const RECONCILIATIONS_PER_SINGLE_SWEEP: usize = 16;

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
    reconciler: Reconciler,
    /// The errors of the last sweep, so that one which lasts is logged only once.
    last_errors: Vec<String>,
}

/// The entries of the open index that need a sweep's attention.
#[derive(Default)]
struct OpenTasks {
    /// The tasks whose owner may be gone.
    unattended: Vec<TaskId>,
    unscheduled: Vec<UnscheduledTask>,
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
        let KernelContext { ledger, current_policy, brief_recovery, .. } = &*self.service.context;
        let max_reconciliations = if brief_recovery.is_on() { 0 } else { MAX_CONCURRENT_RECONCILIATIONS };

        // Tasks come before runs, whose nodes are rebuilt from them.
        let task_errors = self.sweep_tasks(&mut state.reconciler, max_reconciliations).await?;
        self.rebuild_abandoned_runs().await?;
        // An idle server must not go on removing snapshots by limits that have since been raised.
        current_policy.reload_if_stale().await;
        undo::trim_snapshots(&*ledger.store, current_policy.get().rules.undo).await?;
        Ok(task_errors)
    }

    /// Sweeps the tasks once, without an actor, and returns when the work that this started is over.
    pub(crate) async fn recover_tasks_once(&self) -> Result<(), StoreError> {
        self.sweep_tasks_once(RECONCILIATIONS_PER_SINGLE_SWEEP).await?;
        self.service.tasks.drain().await;
        Ok(())
    }

    /// Sweeps the tasks once, and does not wait for the reconciliations that this starts.
    pub(crate) async fn sweep_tasks_once(&self, max_reconciliations: usize) -> Result<(), StoreError> {
        for error in self.sweep_tasks(&mut Reconciler::default(), max_reconciliations).await? {
            tracing::warn!("recovery: {error}");
        }
        Ok(())
    }

    /// Expires, adopts and starts to reconcile tasks, and returns the errors of single tasks.
    async fn sweep_tasks(
        &self,
        reconciler: &mut Reconciler,
        max_reconciliations: usize,
    ) -> Result<Vec<String>, StoreError> {
        let context = &self.service.context;
        let overdue = self.find_overdue_tasks().await?;
        let OpenTasks { unattended, unscheduled } = self.read_open_index().await?;

        let ticks = overdue.into_iter().chain(unattended).map(|id| (id, Event::Ticked)).collect();
        let mut task_errors = self.service.tasks.apply_events(ticks).await;
        task_errors.extend(reconciler::schedule(context, unscheduled).await?);

        let round = reconciler.start_due(&self.service, max_reconciliations).await?;
        if round.has_left_tasks {
            context.brief_recovery.note_work_left();
        }
        task_errors.extend(round.task_errors);
        Ok(task_errors)
    }

    /// Finds the tasks whose approval or semantic questions have run out of time.
    async fn find_overdue_tasks(&self) -> Result<Vec<TaskId>, StoreError> {
        let ledger = self.service.ledger();
        let mut overdue = ledger.overdue(now()).await?;
        overdue.extend(ledger.overdue_judgements(now()).await?);
        Ok(overdue)
    }

    async fn read_open_index(&self) -> Result<OpenTasks, StoreError> {
        let ledger = self.service.ledger();
        let policy = self.service.policy();
        // Where several machines share the store, one may be gone for good, so each looks after all workspaces.
        let index = if policy.host.is_some() { key::OPEN.into() } else { key::open(&policy.location()) };

        let mut open = OpenTasks::default();
        let mut checked_owners = HashMap::new();
        for (key, entry) in ledger.scan_while(&index, None, |_| true).await? {
            let Some(id) = key::task_in(&key) else { continue };
            let Ok(OpenReason::OwnedBy(owner)) = decode(&key, &entry.value) else {
                // An open task that has no owner requires recovery.
                open.unscheduled.push(UnscheduledTask { id, open_key: key, version: entry.version });
                continue;
            };

            let may_be_abandoned = match checked_owners.get(&owner) {
                Some(known) => *known,
                None => self.may_have_abandoned_work(owner).await?,
            };
            checked_owners.insert(owner, may_be_abandoned);
            if may_be_abandoned {
                open.unattended.push(id);
            }
        }
        Ok(open)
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
