//! Keeps the tasks that this process has just planned, so that executing one need not decode its record.

use std::{
    collections::VecDeque,
    sync::{Mutex, MutexGuard, PoisonError},
};

use melra_core::{
    id::TaskId,
    refusal::Refusal,
    store::{Commit, Write},
    task::{
        Task,
        records::{Stored, key},
    },
};

use crate::ledger::{Ledger, decode};

const MAX_TASKS: usize = 64;
/// A task whose record is larger than this is not kept.
const MAX_RECORD_BYTES: usize = 4096;

/// The last few tasks that were planned, oldest first. The store alone says whether one of them is still current.
#[derive(Default)]
pub(crate) struct RecentTasks(Mutex<VecDeque<Stored<Task>>>);

impl RecentTasks {
    /// Whether the task that `commit` stores is small enough to keep.
    pub(crate) fn has_room_for(commit: &Commit) -> bool {
        commit.writes.iter().all(|write| match write {
            Write::Put { key, value } if key.starts_with(key::TASKS) => value.len() <= MAX_RECORD_BYTES,
            _ => true,
        })
    }

    pub(crate) fn remember(&self, task: Stored<Task>) {
        let mut tasks = self.lock();
        if tasks.len() == MAX_TASKS {
            tasks.pop_front();
        }
        tasks.push_back(task);
    }

    /// Reads a task from the store, and decodes it only if that version of it is not kept here.
    pub(crate) async fn read(&self, ledger: &Ledger, id: TaskId) -> Result<Stored<Task>, Refusal> {
        let key = key::task(id);
        let entry = ledger.store.get(&key).await?.ok_or(Refusal::TaskNotFound)?;
        let is_current = |kept: &&Stored<Task>| kept.version == entry.version && kept.value.id == id;
        if let Some(kept) = self.lock().iter().rfind(is_current) {
            return Ok(kept.clone());
        }
        Ok(Stored { value: decode(&key, &entry.value)?, version: entry.version })
    }

    fn lock(&self) -> MutexGuard<'_, VecDeque<Stored<Task>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
