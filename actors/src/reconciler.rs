//! Reconciles the tasks of unknown outcome that are due, and never waits for an answer.
//!
//! The rules of the stored schedule are in [`melra_core::task::reconcile_schedule`].

use std::collections::{HashMap, HashSet};

use futures::{StreamExt, stream};
use melra_core::{
    id::TaskId,
    store::{Scan, StoreError, Version},
    task::{
        Task,
        machine::Event,
        reconcile_schedule::{SCHEDULES, ScheduleChanges, ScheduleEntry, ScheduledCheck, schedule_of},
        records::key,
    },
};
use tokio::task::JoinHandle;

use crate::{
    clock::{new_commit_id, now},
    context::KernelContext,
    task::Order,
    task_service::TaskService,
};

/// How many entries of a schedule one sweep looks at.
const ENTRIES_PER_SWEEP: usize = 64;
/// How many tasks one sweep adds to the schedule.
const ADDITIONS_PER_SWEEP: usize = 1024;
const MAX_CONCURRENT_READS: usize = 32;
const MAX_REMEMBERED_TASKS: usize = 10_000;

/// An entry of the open index whose task requires recovery, and is not in the schedule yet.
pub(crate) struct UnscheduledTask {
    pub id: TaskId,
    pub open_key: String,
    pub version: Version,
}

/// One process's share in the reconciliations that nobody asked for.
#[derive(Default)]
pub(crate) struct Reconciler {
    /// The tasks that are being reconciled, each with a Tokio task that ends when that is over.
    in_flight: HashMap<TaskId, JoinHandle<()>>,
    /// The tasks that only another machine can reconcile. They are remembered so that no sweep reads them again.
    left_to_others: HashSet<TaskId>,
    /// In a fleet, the key at which the walk through all workspaces' schedules goes on.
    fleet_cursor: Option<String>,
}

/// What [`Reconciler::start_due`] did.
#[derive(Default)]
pub(crate) struct ReconcileRound {
    /// Whether a task is due for which this process had no room.
    pub has_left_tasks: bool,
    pub task_errors: Vec<String>,
}

/// Moves tasks from the open index to the schedule, and returns the errors of single tasks.
pub(crate) async fn schedule(context: &KernelContext, tasks: Vec<UnscheduledTask>) -> Result<Vec<String>, StoreError> {
    let read = async |unscheduled: UnscheduledTask| (context.ledger.task(unscheduled.id).await, unscheduled);
    let mut reads = stream::iter(tasks).take(ADDITIONS_PER_SWEEP).map(read).buffered(MAX_CONCURRENT_READS);

    let mut changes = ScheduleChanges::default();
    let mut task_errors = Vec::new();
    while let Some((task, UnscheduledTask { id, open_key, version })) = reads.next().await {
        match task {
            Ok(task) => changes.add(&task, open_key, version),
            Err(refusal) => task_errors.push(format!("task {id}: {refusal}")),
        }
    }
    commit(context, changes).await?;
    Ok(task_errors)
}

impl Reconciler {
    /// Starts to reconcile the tasks that have been due longest, until `max_in_flight` are being reconciled.
    pub(crate) async fn start_due(
        &mut self,
        service: &TaskService,
        max_in_flight: usize,
    ) -> Result<ReconcileRound, StoreError> {
        let context = &*service.context;
        self.in_flight.retain(|_, reconciliation| !reconciliation.is_finished());
        let room = max_in_flight.saturating_sub(self.in_flight.len());

        let mut round = ReconcileRound::default();
        let mut changes = ScheduleChanges::default();
        let mut taken = Vec::new();
        for entry in self.find_due_entries(context).await? {
            if !self.may_take(context, &entry).await? {
                continue;
            }
            match decide_check(context, entry.task).await? {
                ScheduledCheck::Reconcile { .. } if taken.len() == room => {
                    round.has_left_tasks = true;
                    break;
                }
                ScheduledCheck::Reconcile { next_due_at } => {
                    changes.take_check(&entry, next_due_at, context.ledger.store.process());
                    taken.push(entry.task);
                }
                ScheduledCheck::Remove => changes.remove(&entry),
                ScheduledCheck::LeaveToOthers => self.leave_to_others(entry.task),
            }
        }

        if commit(context, changes).await? {
            round.task_errors = self.start(service, taken).await;
        }
        Ok(round)
    }

    /// Starts a reconciliation of each task, and returns the errors.
    async fn start(&mut self, service: &TaskService, tasks: Vec<TaskId>) -> Vec<String> {
        let events = tasks.iter().map(|id| (*id, Event::ReconcileAsked { by_caller: false })).collect();
        let task_errors = service.tasks.apply_events(events).await;
        for id in tasks {
            let client = service.tasks.clone();
            let reconciliation = tokio::spawn(async move {
                // Whatever came of it, the task has its next check in the schedule.
                let _ = client.send_order(id, Order::Await).await;
            });
            self.in_flight.insert(id, reconciliation);
        }
        task_errors
    }

    /// Finds due entries, first this workspace's. When none is due on a single machine, that takes one small read.
    async fn find_due_entries(&mut self, context: &KernelContext) -> Result<Vec<ScheduleEntry>, StoreError> {
        let own_schedule = schedule_of(&context.policy().location());
        let mut entries = read_entries(context, Scan::first(&own_schedule, 1)).await?;
        if entries.iter().any(|entry| entry.is_due(now())) {
            entries = read_entries(context, Scan::first(&own_schedule, ENTRIES_PER_SWEEP)).await?;
        }

        // Where several machines share the store, one may be gone for good, so each looks after all workspaces.
        if context.policy().host.is_some() {
            let scan = Scan { after: self.fleet_cursor.take(), ..Scan::first(SCHEDULES, ENTRIES_PER_SWEEP) };
            let mut page = read_entries(context, scan).await?;
            if page.len() == ENTRIES_PER_SWEEP {
                self.fleet_cursor = page.last().map(|entry| entry.key.clone());
            }
            page.retain(|entry| entries.iter().all(|own| own.key != entry.key));
            entries.extend(page);
        }

        entries.retain(|entry| entry.is_due(now()));
        Ok(entries)
    }

    /// Whether neither this process nor another may still be busy with the entry's last check.
    async fn may_take(&self, context: &KernelContext, entry: &ScheduleEntry) -> Result<bool, StoreError> {
        if self.in_flight.contains_key(&entry.task) || self.left_to_others.contains(&entry.task) {
            return Ok(false);
        }
        let store = &context.ledger.store;
        match entry.reserved_for(now()) {
            Some(process) if process != store.process() => Ok(!store.is_alive(process).await?),
            _ => Ok(true),
        }
    }

    fn leave_to_others(&mut self, task: TaskId) {
        if self.left_to_others.len() == MAX_REMEMBERED_TASKS {
            self.left_to_others.clear();
        }
        self.left_to_others.insert(task);
    }
}

async fn decide_check(context: &KernelContext, id: TaskId) -> Result<ScheduledCheck, StoreError> {
    match context.ledger.read::<Task>(&key::task(id)).await {
        Ok(stored) => Ok(ScheduledCheck::decide(stored.as_ref().map(|stored| &stored.value), &context.policy(), now())),
        // The attempt to reconcile the task reports the damage.
        Err(StoreError::Damaged { .. }) => Ok(ScheduledCheck::of_unreadable_task(now())),
        Err(error) => Err(error),
    }
}

async fn read_entries(context: &KernelContext, scan: Scan) -> Result<Vec<ScheduleEntry>, StoreError> {
    let rows = context.ledger.store.scan(scan).await?;
    Ok(rows.into_iter().filter_map(|(key, stored)| ScheduleEntry::parse(key, &stored)).collect())
}

/// Returns whether the changes landed. They do not if there were none, or if another process made one of them first.
async fn commit(context: &KernelContext, changes: ScheduleChanges) -> Result<bool, StoreError> {
    let Some(commit) = changes.into_commit(new_commit_id()) else { return Ok(false) };
    match context.ledger.store.commit(commit).await {
        Ok(_) => Ok(true),
        Err(StoreError::Conflict { .. }) => Ok(false),
        Err(error) => Err(error),
    }
}
