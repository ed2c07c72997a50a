//! Removes finished work from a home, while any number of processes use it.
//!
//! A task or a run is removed whole, in one commit that also puts the removal on the audit chain. So a prune that is
//! cut short leaves a sound home, and the next one carries on.

use std::collections::HashSet;

use futures::{StreamExt, TryStreamExt, stream};
use melra_core::{
    audit::{self, Pruning},
    id::{RunId, TaskId},
    refusal::Refusal,
    store::{Commit, Expect, Scan, StoreError, Write},
    task::{
        Status, Task,
        reconcile_schedule::SCHEDULES,
        records::{self, Stored, key},
        session::Turn,
    },
    time::Timestamp,
};
use melra_workflows::{
    Event, EventKind, Run, RunStatus, WorkflowError,
    records::{self as run_records, RunHead, key as run_key},
};

use crate::{
    clock::new_commit_id,
    ledger::{Ledger, decode},
    undo,
};

pub use crate::compat::prune::*;

/// A prune's commits are kept small, so that other commits never wait long behind one.
const TASKS_PER_COMMIT: usize = 128;
/// A run can have any number of events, so each run gets a commit of its own.
const RUNS_PER_COMMIT: usize = 1;
const MAX_CONCURRENT_READS: usize = 32;

/// How many tasks and runs a prune removed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct PruneCounts {
    pub tasks: usize,
    pub runs: usize,
}

impl Ledger {
    /// Removes the tasks and runs that had finished before `before`. [`Self::reclaim`] then frees their space.
    pub async fn prune(&self, before: Timestamp, operator: &str) -> Result<PruneCounts, StoreError> {
        let counts = Pruner { ledger: self, before, mode: PruneMode::Remove { operator } }.run().await?;
        self.unschedule_pruned_tasks().await?;
        self.remove_turns(before).await?;
        undo::prune_snapshots(&*self.store, before).await?;
        Ok(counts)
    }

    /// Forgets the turns of the sessions whose last prompt came before `before`.
    async fn remove_turns(&self, before: Timestamp) -> Result<(), StoreError> {
        let mut turns = self.scan_while(key::TURNS, None, |_| true).await?;
        turns.retain(|(key, entry)| decode::<Turn>(key, &entry.value).is_ok_and(|turn| turn.started_at < before));
        for page in turns.chunks(TASKS_PER_COMMIT) {
            let expects =
                page.iter().map(|(key, entry)| Expect { key: key.clone(), version: Some(entry.version) }).collect();
            let writes = page.iter().map(|(key, _)| Write::Delete { key: key.clone() }).collect();
            match self.store.commit(Commit { id: new_commit_id(), expects, writes }).await {
                // A session has gone on meanwhile, and the next prune takes the others.
                Ok(_) | Err(StoreError::Conflict { .. }) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Removes the tasks that are gone from the schedules of reconciliation. Recovery does that too, but only for the
    /// workspaces that are still in use.
    async fn unschedule_pruned_tasks(&self) -> Result<(), StoreError> {
        let mut writes = Vec::new();
        for (key, _) in self.scan_while(SCHEDULES, None, |_| true).await? {
            if let Some(task) = key::task_in(&key)
                && self.store.get(&key::task(task)).await?.is_none()
            {
                writes.push(Write::Delete { key });
            }
        }
        if !writes.is_empty() {
            self.store.commit(Commit { id: new_commit_id(), expects: Vec::new(), writes }).await?;
        }
        Ok(())
    }

    /// Counts what [`Self::prune`] would remove, and returns the ids of those tasks too. Nothing is written.
    pub async fn preview_prune(&self, before: Timestamp) -> Result<(PruneCounts, HashSet<TaskId>), StoreError> {
        let mut found = PrunableWork::default();
        let counts = Pruner { ledger: self, before, mode: PruneMode::Preview(&mut found) }.run().await?;
        Ok((counts, found.tasks))
    }

    /// Gives back the disk space of all that was deleted.
    pub async fn reclaim(&self) -> Result<(), StoreError> {
        self.store.reclaim().await
    }
}

/// One call to [`Ledger::prune`] or [`Ledger::preview_prune`].
struct Pruner<'a> {
    ledger: &'a Ledger,
    /// Only work that finished before this time is removed.
    before: Timestamp,
    mode: PruneMode<'a>,
}

enum PruneMode<'a> {
    /// `operator` is who asked for the prune, as the audit chain records it.
    Remove {
        operator: &'a str,
    },
    Preview(&'a mut PrunableWork),
}

/// What the keys of an index name.
#[derive(Clone, Copy)]
enum IndexedWork {
    Run,
    Task,
}

/// What a prune would have removed so far.
#[derive(Default)]
struct PrunableWork {
    tasks: HashSet<TaskId>,
    runs: HashSet<RunId>,
}

/// The writes that remove some tasks or a run, provided that their records are still as they were read.
#[derive(Default)]
struct Removal {
    tasks: Vec<TaskId>,
    runs: Vec<RunId>,
    expects: Vec<Expect>,
    writes: Vec<Write>,
}

impl Pruner<'_> {
    async fn run(mut self) -> Result<PruneCounts, StoreError> {
        // Runs go first, because a step stays for as long as its run does.
        let runs = self.prune_index(run_key::RECENT, IndexedWork::Run).await?;
        let mut tasks = 0;
        for status in Status::ALL.iter().filter(|status| status.is_final()) {
            tasks += self.prune_index(&key::by_status(*status), IndexedWork::Task).await?;
        }
        Ok(PruneCounts { tasks, runs })
    }

    /// Walks the old end of an index that is ordered by time, and commits one removal for each page of its keys.
    /// Returns how many tasks or runs were removed.
    async fn prune_index(&mut self, index: &str, subject: IndexedWork) -> Result<usize, StoreError> {
        let page_size = match subject {
            IndexedWork::Run => RUNS_PER_COMMIT,
            IndexedWork::Task => TASKS_PER_COMMIT,
        };
        let end = format!("{index}{}", self.before.sortable());
        let mut after = None;
        let mut removed = 0;
        loop {
            let scan = Scan { after: after.clone(), ..Scan::first(index, page_size) };
            let entries = self.ledger.store.scan(scan).await?;
            let mut page: Vec<_> = entries.into_iter().map(|(key, _)| key).filter(|key| *key < end).collect();
            if page.is_empty() {
                return Ok(removed);
            }

            let removal = match subject {
                IndexedWork::Run => self.removal_of_run(&page).await?,
                IndexedWork::Task => self.removal_of_tasks(&page).await?,
            };
            match self.commit(removal).await {
                Ok(count) => {
                    removed += count;
                    after = page.pop();
                }
                // A record changed after it was read, so the same page is read again.
                Err(StoreError::Conflict { .. }) => {}
                Err(error) => return Err(error),
            }
        }
    }

    /// Commits a removal together with its audit entry, and returns how many tasks or runs it removed.
    async fn commit(&mut self, removal: Removal) -> Result<usize, StoreError> {
        let Removal { tasks, runs, expects, mut writes } = removal;
        let count = tasks.len() + runs.len();
        match &mut self.mode {
            PruneMode::Preview(found) => {
                found.tasks.extend(tasks);
                found.runs.extend(runs);
            }
            PruneMode::Remove { .. } if count == 0 => {}
            PruneMode::Remove { operator } => {
                let id = new_commit_id();
                let pruning = Pruning { operator: operator.to_string(), before: self.before, tasks, runs };
                writes.extend(audit::writes_for_pruning(id.0, &pruning));
                self.ledger.store.commit(Commit { id, expects, writes }).await?;
            }
        }
        Ok(count)
    }

    async fn removal_of_tasks(&self, index_keys: &[String]) -> Result<Removal, StoreError> {
        let ids = index_keys.iter().filter_map(|key| key::task_in(key));
        let mut removals = stream::iter(ids).map(|id| self.removal_of_task(id)).buffered(MAX_CONCURRENT_READS);

        let mut combined = Removal::default();
        while let Some(removal) = removals.try_next().await? {
            combined.tasks.extend(removal.tasks);
            combined.expects.extend(removal.expects);
            combined.writes.extend(removal.writes);
        }
        Ok(combined)
    }

    /// Builds a task's removal, which is empty if the task is already gone, or is a step of a run that is still stored.
    async fn removal_of_task(&self, id: TaskId) -> Result<Removal, StoreError> {
        let ledger = self.ledger;
        let mut removal = Removal::default();
        let Some(Stored { value: task, version }) = ledger.read::<Task>(&key::task(id)).await? else {
            return Ok(removal);
        };
        if let Some(step) = task.step
            && self.is_run_kept(step.run).await?
        {
            return Ok(removal);
        }
        removal.tasks.push(id);
        if matches!(self.mode, PruneMode::Preview(_)) {
            return Ok(removal);
        }

        // The undo record goes first, because nothing would lead to it once the task is gone.
        undo::discard_record(&*ledger.store, id).await?;

        for key in self.releasable_idempotency_keys(&task).await? {
            // A later task may have taken the key over, and then the key stays.
            if let Some(holder) = ledger.read::<TaskId>(&key).await?
                && holder.value == id
            {
                removal.expects.push(Expect { key: key.clone(), version: Some(holder.version) });
                removal.writes.push(Write::Delete { key });
            }
        }

        removal.expects.push(Expect { key: key::task(id), version: Some(version) });
        removal.writes.extend(records::removal(&task));
        removal.writes.extend(self.deletions_under(&key::certificates(id)).await?);
        removal.writes.extend(self.deletions_under(&audit::audit_records_prefix(id.0)).await?);
        Ok(removal)
    }

    async fn is_run_kept(&self, run: RunId) -> Result<bool, StoreError> {
        if matches!(&self.mode, PruneMode::Preview(found) if found.runs.contains(&run)) {
            return Ok(false);
        }
        Ok(self.ledger.store.get(&run_key::run(run)).await?.is_some())
    }

    /// The store keys of those idempotency records of a task that prevent no repeat, and so can go with it.
    ///
    /// That is all of them if the task sent nothing. A step's own key only names its place in a run that is gone, and
    /// the keys of an app's call only pair its events.
    async fn releasable_idempotency_keys(&self, task: &Task) -> Result<Vec<String>, StoreError> {
        let is_step = task.step.is_some();
        let is_app_call = task.app_call().is_some();
        let sent_nothing = task.ended_undispatched();

        let mut store_keys = Vec::new();
        if (is_step || is_app_call || sent_nothing)
            && let Some(own_key) = &task.notes.idempotency_key
        {
            store_keys.push(key::idempotency(own_key));
        }
        if (is_step && sent_nothing || is_app_call)
            && let Some(declared_key) = self.ledger.read::<String>(&key::declared_key(task.id)).await?
        {
            store_keys.push(key::idempotency(&declared_key.value));
        }
        Ok(store_keys)
    }

    /// Builds the removal of the run that the page's only key names. The removal is empty unless that run is finished.
    async fn removal_of_run(&self, index_keys: &[String]) -> Result<Removal, StoreError> {
        let ledger = self.ledger;
        let Some(id) = index_keys.first().and_then(|key| run_key::run_in(key)) else { return Ok(Removal::default()) };
        let Some(head) = ledger.read::<RunHead>(&run_key::run(id)).await? else { return Ok(Removal::default()) };
        let Some(run) = self.read_run_if_finished(id, &head.value).await? else { return Ok(Removal::default()) };

        // Runs of the same workflow share its stored definition, which goes with the last of them.
        let definition_users = ledger.store.get(&run_key::definition_run_count(&head.value.definition_digest)).await?;
        let (expects, mut writes) = run_records::removal(&run, &head, definition_users.as_ref());
        for prefix in [run_key::answers(id), run_key::all_items(id), run_key::all_progress(id)] {
            writes.extend(self.deletions_under(&prefix).await?);
        }
        writes.extend(self.deletions_under(&audit::audit_records_prefix(id.0)).await?);
        Ok(Removal { tasks: Vec::new(), runs: vec![id], expects, writes })
    }

    /// Returns the run if nothing more can come of it. A run whose history cannot be read is not known to be finished.
    async fn read_run_if_finished(&self, id: RunId, head: &RunHead) -> Result<Option<Run>, StoreError> {
        let has_ended = head.status.has_ended() || head.status == RunStatus::Failed;
        if !has_ended || head.updated_at >= self.before || self.has_lease_or_open_steps(id, head).await? {
            return Ok(None);
        }

        let run = match self.ledger.run(id).await {
            Ok(run) => run,
            Err(WorkflowError::Refused(Refusal::Store(error))) => return Err(error),
            Err(_) => return Ok(None),
        };
        // A run that is halfway through its rollback is `failed` too.
        if run.status == RunStatus::Failed && !self.is_rollback_over(id, &run).await? {
            return Ok(None);
        }
        Ok(Some(run))
    }

    /// Whether a process holds the lease that lets it advance the run, or one of the run's steps has not ended.
    async fn has_lease_or_open_steps(&self, id: RunId, head: &RunHead) -> Result<bool, StoreError> {
        let store = &self.ledger.store;
        let lease = format!("{}{id}", run_key::leases(&head.place().storage_name()));
        Ok(store.get(&lease).await?.is_some() || !store.scan(Scan::first(key::open_steps(id), 1)).await?.is_empty())
    }

    /// Whether all compensation nodes of a run are done. The run's first event says which nodes those are.
    async fn is_rollback_over(&self, id: RunId, run: &Run) -> Result<bool, StoreError> {
        let first_event = self.ledger.read::<Event>(&run_key::event(id, 1)).await?;
        let Some(EventKind::Created(origin)) = first_event.map(|event| event.value.fact) else { return Ok(false) };
        let is_done = |node: &usize| run.nodes.get_index(*node).is_some_and(|(_, state)| state.status.is_done());
        Ok(origin.compensations.iter().all(is_done))
    }

    /// The writes that delete every key under `prefix`.
    async fn deletions_under(&self, prefix: &str) -> Result<impl Iterator<Item = Write>, StoreError> {
        let entries = self.ledger.scan_while(prefix, None, |_| true).await?;
        Ok(entries.into_iter().map(|(key, _)| Write::Delete { key }))
    }
}
