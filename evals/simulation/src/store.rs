//! The store that the processes share: real commits, applied in memory.

use std::{
    collections::{BTreeMap, HashMap},
    ops::Bound,
};

use melra_core::{
    audit::chain,
    id::{CommitId, TaskId},
    policy::Policy,
    store::{Commit, Entry, Expect, StoreError, Version, Write},
    task::{
        Task,
        machine::Meters,
        records::{Stored, key},
        step::StepOf,
    },
    time::Timestamp,
};
use melra_workflows::Origin;
use serde::de::DeserializeOwned;

use crate::state::State;

#[derive(Default)]
pub(crate) struct Store {
    entries: BTreeMap<String, Entry>,
    landed: BTreeMap<CommitId, Version>,
    /// The task records, decoded once as they are written, oldest task first.
    pub tasks: Vec<Stored<Task>>,
    /// What the stored events replay to.
    pub replayed: Option<Origin>,
}

/// Meters, with the versions at which they were read.
#[derive(Default)]
pub(crate) struct Readings {
    pub meters: Meters,
    pub versions: HashMap<String, Version>,
}

impl Store {
    pub(crate) fn entry(&self, key: &str) -> Option<&Entry> {
        self.entries.get(key)
    }

    pub(crate) fn read<T: DeserializeOwned>(&self, key: &str) -> Option<Stored<T>> {
        let Entry { version, value } = self.entry(key)?;
        Some(Stored { value: serde_json::from_slice(value).ok()?, version: *version })
    }

    pub(crate) fn keys<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = &'a String> {
        let from = self.entries.range::<str, _>((Bound::Included(prefix), Bound::Unbounded));
        from.map(|(key, _)| key).take_while(move |key| key.starts_with(prefix))
    }

    /// The tasks in an index.
    pub(crate) fn indexed(&self, prefix: &str) -> Vec<TaskId> {
        self.keys(prefix).filter_map(|key| key::task_in(key)).collect()
    }

    pub(crate) fn stored(&self, id: TaskId) -> Option<&Stored<Task>> {
        self.tasks.iter().find(|stored| stored.value.id == id)
    }

    pub(crate) fn task(&self, id: TaskId) -> Option<&Task> {
        self.stored(id).map(|stored| &stored.value)
    }

    pub(crate) fn all(&self) -> impl DoubleEndedIterator<Item = &Task> {
        self.tasks.iter().map(|stored| &stored.value)
    }

    pub(crate) fn steps(&self) -> impl Iterator<Item = (&Task, StepOf)> {
        self.all().filter_map(|task| Some((task, task.step?)))
    }

    /// The newest task under an idempotency key, and the version of the key's record.
    pub(crate) fn holder_of(&self, key: &str) -> Option<(Task, Version)> {
        let Stored { value, version } = self.read(&key::idempotency(key))?;
        Some((self.task(value)?.clone(), version))
    }

    pub(crate) fn readings(&self, policy: &Policy, step: Option<StepOf>, task: Option<&Task>) -> Readings {
        let mut readings = Readings::default();
        let Readings { meters, versions } = &mut readings;
        meters.control = step.and_then(|step| self.noting(key::control(step.run), versions)).unwrap_or_default();
        meters.circuit = task.and_then(|task| self.noting(key::circuit(task), versions));
        for grant in &policy.rules.capabilities {
            meters.usages.insert(grant.id.clone(), self.noting(key::usage(&grant.id), versions).unwrap_or_default());
        }
        readings
    }

    fn noting<T: DeserializeOwned>(&self, key: String, versions: &mut HashMap<String, Version>) -> Option<T> {
        let Stored { value, version } = self.read(&key)?;
        versions.insert(key, version);
        Some(value)
    }

    fn write(&mut self, write: &Write, version: Version, now: Timestamp) {
        match write {
            Write::Put { key, value } => self.entries.insert(key.clone(), Entry { version, value: value.clone() }),
            Write::Delete { key } => self.entries.remove(key),
            Write::Count { key, by, .. } => {
                let sum = self.entry(key).and_then(Entry::count).unwrap_or(0) + by;
                self.entries.insert(key.clone(), Entry { version, value: sum.to_be_bytes().into() })
            }
            Write::Append { entry } => {
                let appended = chain::append(self.entry(chain::TIP).map(|tip| &tip.value[..]), now, entry);
                self.entries.extend(appended.into_iter().flatten().map(|(key, value)| (key, Entry { version, value })));
                None
            }
        };
    }
}

impl State {
    pub(crate) fn land(&mut self, seat: usize, commit: &Commit) -> Result<Version, StoreError> {
        if let Some(version) = self.store.landed.get(&commit.id) {
            return Ok(*version);
        }
        let is_stale = |expect: &&Expect| self.store.entry(&expect.key).map(|entry| entry.version) != expect.version;
        if let Some(Expect { key, .. }) = commit.expects.iter().find(is_stale) {
            self.count(("races", "commits refused as stale"));
            self.note(|| format!("p{seat} loses the race for {key:.20}"));
            return Err(StoreError::Conflict { key: key.clone() });
        }
        let version = Version(self.store.landed.len() as u64 + 1);
        self.store.landed.insert(commit.id, version);
        for write in &commit.writes {
            self.inspect(seat, write, version);
            self.store.write(write, version, self.now);
        }
        Ok(version)
    }
}
