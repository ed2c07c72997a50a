//! Removing finished work from a home, while any number of processes use it.
//!
//! A task or a run goes whole, in one commit that also puts its removal on the chain. So a prune that is cut short
//! leaves a sound home, and the next one carries on.

use futures::{StreamExt, TryStreamExt, stream};
use melra_core::{
    audit::{self, Pruning},
    id::{RunId, TaskId},
    refusal::Refusal,
    store::{Commit, Expect, Scan, StoreError, Write},
    task::{
        Status, Task,
        records::{self, Stored, key},
        undo,
    },
    time::Timestamp,
};
use melra_workflows::{
    Event, Fact, Run, RunStatus, WorkflowError,
    records::{self as run_records, Head, key as run_key},
};

use crate::{Ledger, clock::commit_id};

/// Few enough that other commits never wait long behind one of these.
const TASKS_A_COMMIT: usize = 128;
const READS_AT_ONCE: usize = 32;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Pruned {
    pub tasks: usize,
    pub runs: usize,
}

impl Ledger {
    /// Removes the tasks and runs that had finished before `before`. [`Self::reclaim`] then frees their space.
    pub async fn prune(&self, before: Timestamp, operator: &str) -> Result<Pruned, StoreError> {
        let pruner = Pruner { ledger: self, before, operator };
        // Runs go first, because a step stays for as long as its run does.
        let runs = pruner.each_page(run_key::RECENT, 1, async |page| pruner.run(page).await).await?;
        let mut tasks = 0;
        for status in Status::ALL.iter().filter(|status| status.is_final()) {
            let index = key::by_status(*status);
            tasks += pruner.each_page(&index, TASKS_A_COMMIT, async |page| pruner.tasks(page).await).await?;
        }
        Ok(Pruned { tasks, runs })
    }

    /// Gives back the disk space of all that was deleted.
    pub async fn reclaim(&self) -> Result<(), StoreError> {
        self.store.reclaim().await
    }
}

struct Pruner<'a> {
    ledger: &'a Ledger,
    before: Timestamp,
    operator: &'a str,
}

/// What removes some tasks or a run, provided that what was read of them still holds.
#[derive(Default)]
struct Removal {
    tasks: Vec<TaskId>,
    runs: Vec<RunId>,
    expects: Vec<Expect>,
    writes: Vec<Write>,
}

impl Pruner<'_> {
    /// Walks the old end of an index by time, and commits each page's removal. Returns how many went.
    async fn each_page(
        &self,
        index: &str,
        limit: usize,
        removal_of: impl AsyncFn(&[String]) -> Result<Removal, StoreError>,
    ) -> Result<usize, StoreError> {
        let end = format!("{index}{}", self.before.sortable());
        let mut after = None;
        let mut removed = 0;
        loop {
            let page = self.ledger.store.scan(Scan { after: after.clone(), ..Scan::first(index, limit) }).await?;
            let mut page: Vec<_> = page.into_iter().map(|(key, _)| key).filter(|key| *key < end).collect();
            if page.is_empty() {
                return Ok(removed);
            }
            match self.commit(removal_of(&page).await?).await {
                Ok(count) => (removed, after) = (removed + count, page.pop()),
                Err(StoreError::Conflict { .. }) => {}
                Err(error) => return Err(error),
            }
        }
    }

    async fn commit(&self, Removal { tasks, runs, expects, mut writes }: Removal) -> Result<usize, StoreError> {
        let count = tasks.len() + runs.len();
        let id = commit_id();
        if count > 0 {
            let pruning = Pruning { operator: self.operator.into(), before: self.before, tasks, runs };
            writes.extend(audit::of_pruning(id.0, &pruning));
            self.ledger.store.commit(Commit { id, expects, writes }).await?;
        }
        Ok(count)
    }

    async fn tasks(&self, listed: &[String]) -> Result<Removal, StoreError> {
        let each = stream::iter(listed.iter().filter_map(|key| key::task_in(key))).map(|id| self.task(id));
        let join = async |mut all: Removal, one: Removal| {
            all.tasks.extend(one.tasks);
            all.expects.extend(one.expects);
            all.writes.extend(one.writes);
            Ok(all)
        };
        each.buffered(READS_AT_ONCE).try_fold(Removal::default(), join).await
    }

    async fn task(&self, id: TaskId) -> Result<Removal, StoreError> {
        let ledger = self.ledger;
        let mut removal = Removal::default();
        let Some(Stored { value: task, version }) = ledger.read::<Task>(&key::task(id)).await? else {
            return Ok(removal);
        };
        if let Some(step) = task.step
            && ledger.store.get(&run_key::run(step.run)).await?.is_some()
        {
            return Ok(removal);
        }
        // First, since nothing would lead to what it keeps once the task is gone.
        undo::discard(&*ledger.store, id).await?;
        for key in self.free_keys(&task).await? {
            if let Some(holder) = ledger.read::<TaskId>(&key).await?.filter(|holder| holder.value == id) {
                removal.expects.push(Expect { key: key.clone(), version: Some(holder.version) });
                removal.writes.push(Write::Delete { key });
            }
        }
        removal.tasks.push(id);
        removal.expects.push(Expect { key: key::task(id), version: Some(version) });
        removal.writes.extend(records::removal(&task));
        removal.writes.extend(self.deletions(&key::certificates(id)).await?);
        removal.writes.extend(self.deletions(&audit::facts_of(id.0)).await?);
        Ok(removal)
    }

    /// The records of a task's idempotency keys that guard nothing: it sent nothing, or they name a place in its run.
    async fn free_keys(&self, task: &Task) -> Result<Vec<String>, StoreError> {
        let is_step = task.step.is_some();
        let is_unspent = task.ended_undispatched();
        let mut keys = Vec::from_iter(task.notes.idempotency_key.clone().filter(|_| is_step || is_unspent));
        if is_step && is_unspent {
            keys.extend(self.ledger.read(&key::declared_key(task.id)).await?.map(|declared| declared.value));
        }
        Ok(keys.iter().map(|key| key::idempotency(key)).collect())
    }

    async fn run(&self, listed: &[String]) -> Result<Removal, StoreError> {
        let ledger = self.ledger;
        let mut removal = Removal::default();
        let Some(id) = listed.first().and_then(|key| run_key::run_in(key)) else { return Ok(removal) };
        let Some(head) = ledger.read::<Head>(&run_key::run(id)).await? else { return Ok(removal) };
        let Some(run) = self.if_finished(id, &head.value).await? else { return Ok(removal) };
        let sharing = ledger.store.get(&run_key::runs_of(&head.value.definition_digest)).await?;
        (removal.expects, removal.writes) = run_records::removal(&run, &head, sharing.as_ref());
        removal.runs.push(id);
        removal.writes.extend(self.deletions(&run_key::answers(id)).await?);
        removal.writes.extend(self.deletions(&audit::facts_of(id.0)).await?);
        Ok(removal)
    }

    /// The run, if nothing more can come of it. One whose history cannot be read is not known to be finished.
    async fn if_finished(&self, id: RunId, head: &Head) -> Result<Option<Run>, StoreError> {
        let ledger = self.ledger;
        let lease = format!("{}{id}", run_key::leases(&head.place().name()));
        if !matches!(head.status, RunStatus::VerifiedComplete | RunStatus::Cancelled | RunStatus::Failed)
            || head.updated_at >= self.before
            || ledger.store.get(&lease).await?.is_some()
            || !ledger.store.scan(Scan::first(key::open_steps(id), 1)).await?.is_empty()
        {
            return Ok(None);
        }
        let run = match ledger.run(id).await {
            Ok(run) => run,
            Err(WorkflowError::Refused(Refusal::Store(error))) => return Err(error),
            Err(_) => return Ok(None),
        };
        if run.status != RunStatus::Failed {
            return Ok(Some(run));
        }
        // A run that is halfway through its rollback is `failed` too.
        let first = ledger.read::<Event>(&run_key::event(id, 1)).await?;
        let Some(Fact::Created(origin)) = first.map(|event| event.value.fact) else { return Ok(None) };
        let is_done = |node: &usize| run.nodes.get_index(*node).is_some_and(|(_, state)| state.status.is_done());
        Ok(origin.compensations.iter().all(is_done).then_some(run))
    }

    async fn deletions(&self, prefix: &str) -> Result<impl Iterator<Item = Write>, StoreError> {
        let found = self.ledger.scan_while(prefix, None, |_| true).await?;
        Ok(found.into_iter().map(|(key, _)| Write::Delete { key }))
    }
}
