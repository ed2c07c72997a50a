//! A store in memory for one process, whose calls never wait and never fail except by a version conflict.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use melra_core::{
    id::{CommitId, ProcessId},
    store::{Commit, Entry, StoreError, Version, Write},
    task::records::Stored,
    time::Timestamp,
};
use melra_workflows::{StepHost, coordinator::RunStore};
use serde::de::DeserializeOwned;
use uuid::Uuid;

use crate::fake_host::FakeHost;

pub(crate) struct MemoryStore {
    /// The store reads the time from the host's clock.
    host: Arc<FakeHost>,
    contents: Mutex<Contents>,
}

#[derive(Default)]
struct Contents {
    entries: BTreeMap<String, Entry>,
    commit_count: u64,
}

impl MemoryStore {
    pub(crate) fn new(host: Arc<FakeHost>) -> Self {
        Self { host, contents: Mutex::default() }
    }

    /// Returns, in order, all the entries whose keys start with `prefix`.
    pub(crate) fn entries_under(&self, prefix: &str) -> Vec<(String, Entry)> {
        let contents = self.contents.lock().unwrap();
        let entries = contents.entries.iter().filter(|(key, _)| key.starts_with(prefix));
        entries.map(|(key, entry)| (key.clone(), entry.clone())).collect()
    }
}

impl RunStore for MemoryStore {
    fn now(&self) -> Timestamp {
        self.host.now()
    }

    fn new_commit_id(&self) -> CommitId {
        CommitId(Uuid::nil())
    }

    fn process(&self) -> ProcessId {
        ProcessId(Uuid::nil())
    }

    async fn is_alive(&self, _: ProcessId) -> Result<bool, StoreError> {
        Ok(true)
    }

    async fn read_record<T: DeserializeOwned + Send>(&self, key: &str) -> Result<Option<Stored<T>>, StoreError> {
        let contents = self.contents.lock().unwrap();
        let decode =
            |entry: &Entry| Stored { value: serde_json::from_slice(&entry.value).unwrap(), version: entry.version };
        Ok(contents.entries.get(key).map(decode))
    }

    async fn read_range(
        &self,
        prefix: &str,
        after: Option<String>,
        last: &str,
    ) -> Result<Vec<(String, Entry)>, StoreError> {
        let mut entries = self.entries_under(prefix);
        entries.retain(|(key, _)| Some(key) > after.as_ref() && key.as_str() <= last);
        Ok(entries)
    }

    async fn watch(&self, _: &str, _: Option<Version>) -> Result<(), StoreError> {
        panic!("these tests watch no key")
    }

    async fn commit(&self, commit: Commit) -> Result<Version, StoreError> {
        let mut contents = self.contents.lock().unwrap();
        for expect in commit.expects {
            if contents.entries.get(&expect.key).map(|entry| entry.version) != expect.version {
                return Err(StoreError::Conflict { key: expect.key });
            }
        }

        contents.commit_count += 1;
        let version = Version(contents.commit_count);
        for write in commit.writes {
            match write {
                Write::Put { key, value } => {
                    contents.entries.insert(key, Entry { version, value });
                }
                Write::Delete { key } => {
                    contents.entries.remove(&key);
                }
                // These tests read no count and no audit entry.
                Write::Count { .. } | Write::Append { .. } => {}
            }
        }
        Ok(version)
    }
}
