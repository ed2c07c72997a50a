//! The store that the simulated processes share. It applies the product's real commits, in memory.

use std::{
    collections::{BTreeMap, HashMap},
    ops::Bound,
};

use melra_core::{
    audit::chain,
    id::{CommitId, TaskId},
    policy::Policy,
    store::{Commit, Entry, Version, Write},
    task::{
        Task,
        draft::SharedRecordReadings,
        records::{Stored, key},
        workflow_step::WorkflowStep,
    },
    time::Timestamp,
};
use melra_workflows::RunSnapshot;
use serde::de::DeserializeOwned;

/// Ordered, versioned keys, with decoded copies of the records that are read most.
#[derive(Default)]
pub(crate) struct Store {
    entries: BTreeMap<String, Entry>,
    /// The version of each commit that has landed, so that one which is sent again is applied once.
    landed_commits: BTreeMap<CommitId, Version>,
    /// The task records, decoded once as they are written, oldest task first.
    pub tasks: Vec<Stored<Task>>,
    /// The run that the stored events replay to.
    pub replayed: Option<RunSnapshot>,
}

impl Store {
    pub(crate) fn entry(&self, key: &str) -> Option<&Entry> {
        self.entries.get(key)
    }

    /// Decodes a record. One that cannot be decoded as a `T` counts as absent.
    pub(crate) fn read<T: DeserializeOwned>(&self, key: &str) -> Option<Stored<T>> {
        let Entry { version, value } = self.entry(key)?;
        Some(Stored { value: serde_json::from_slice(value).ok()?, version: *version })
    }

    /// The keys that start with `prefix`, in order.
    pub(crate) fn keys<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = &'a String> {
        let from_prefix = self.entries.range::<str, _>((Bound::Included(prefix), Bound::Unbounded));
        from_prefix.map(|(key, _)| key).take_while(move |key| key.starts_with(prefix))
    }

    /// The tasks in the index whose keys start with `prefix`.
    pub(crate) fn tasks_in_index(&self, prefix: &str) -> Vec<TaskId> {
        self.keys(prefix).filter_map(|key| key::task_in(key)).collect()
    }

    /// A task with the version of its record.
    pub(crate) fn stored_task(&self, id: TaskId) -> Option<&Stored<Task>> {
        self.tasks.iter().find(|stored| stored.value.id == id)
    }

    pub(crate) fn task(&self, id: TaskId) -> Option<&Task> {
        self.stored_task(id).map(|stored| &stored.value)
    }

    /// All tasks, oldest first.
    pub(crate) fn all_tasks(&self) -> impl DoubleEndedIterator<Item = &Task> {
        self.tasks.iter().map(|stored| &stored.value)
    }

    /// The tasks that are workflow steps.
    pub(crate) fn steps(&self) -> impl Iterator<Item = (&Task, WorkflowStep)> {
        self.all_tasks().filter_map(|task| Some((task, task.step?)))
    }

    /// The newest task under an idempotency key, and the version of the key's record.
    pub(crate) fn find_key_holder(&self, key: &str) -> Option<(Task, Version)> {
        let Stored { value: task_id, version } = self.read(&key::idempotency(key))?;
        Some((self.task(task_id)?.clone(), version))
    }

    /// Reads the records that a task shares with others. `task` is `None` while the task is being planned.
    pub(crate) fn read_shared_records(
        &self,
        policy: &Policy,
        step: Option<WorkflowStep>,
        task: Option<&Task>,
    ) -> SharedRecordReadings {
        let mut readings = SharedRecordReadings::default();
        let SharedRecordReadings { shared, versions } = &mut readings;
        if let Some(step) = step {
            shared.control = self.read_noting_version(key::control(step.run), versions).unwrap_or_default();
        }
        if let Some(task) = task {
            shared.circuit = self.read_noting_version(key::circuit(task), versions);
        }
        for grant in &policy.rules.capabilities {
            let usage = self.read_noting_version(key::usage(&grant.id), versions).unwrap_or_default();
            shared.usages.insert(grant.id.clone(), usage);
        }
        readings
    }

    fn read_noting_version<T: DeserializeOwned>(
        &self,
        key: String,
        versions: &mut HashMap<String, Version>,
    ) -> Option<T> {
        let Stored { value, version } = self.read(&key)?;
        versions.insert(key, version);
        Some(value)
    }

    /// The version that a commit was given, if it has landed.
    pub(crate) fn version_of_commit(&self, id: CommitId) -> Option<Version> {
        self.landed_commits.get(&id).copied()
    }

    /// The first key that is not at the version which the commit expects.
    pub(crate) fn first_conflict<'a>(&self, commit: &'a Commit) -> Option<&'a str> {
        let current_version = |key| self.entry(key).map(|entry| entry.version);
        let stale = commit.expects.iter().find(|expect| current_version(&expect.key) != expect.version)?;
        Some(&stale.key)
    }

    /// Records that a commit lands, and returns the version for its writes.
    pub(crate) fn assign_version(&mut self, id: CommitId) -> Version {
        let version = Version(self.landed_commits.len() as u64 + 1);
        self.landed_commits.insert(id, version);
        version
    }

    pub(crate) fn apply_write(&mut self, write: &Write, version: Version, now: Timestamp) {
        match write {
            Write::Put { key, value } => {
                self.entries.insert(key.clone(), Entry { version, value: value.clone() });
            }
            Write::Delete { key } => {
                self.entries.remove(key);
            }
            Write::Count { key, by, .. } => {
                let sum = self.entry(key).and_then(Entry::count).unwrap_or(0) + by;
                self.entries.insert(key.clone(), Entry { version, value: sum.to_be_bytes().into() });
            }
            Write::Append { entry } => {
                let tip = self.entry(chain::TIP).map(|tip| tip.value.as_slice());
                for (key, value) in chain::append(tip, now, entry).into_iter().flatten() {
                    self.entries.insert(key, Entry { version, value });
                }
            }
        }
    }
}
