//! The simulated store, as the coordinator driver sees it. Reads take no time, and a commit or its reply may be lost.

use melra_core::{
    id::{CommitId, ProcessId},
    store::{Commit, Entry, StoreError, Version},
    task::records::Stored,
    time::Timestamp,
};
use melra_workflows::coordinator::RunStore;
use serde::de::DeserializeOwned;

use crate::{process::Process, state::State};

/// A watcher notices a change within this time. Until then, a halt holds only because the commit that starts
/// a step checks for it.
const WATCH_INTERVAL_MS: u64 = 8;

impl RunStore for Process {
    fn now(&self) -> Timestamp {
        Process::now(self)
    }

    fn new_commit_id(&self) -> CommitId {
        CommitId(self.with_state(|state| state.rng.uuid()))
    }

    fn process(&self) -> ProcessId {
        self.id()
    }

    async fn is_alive(&self, process: ProcessId) -> Result<bool, StoreError> {
        Ok(self.with_state(|state| state.is_alive(process)))
    }

    async fn read_record<T: DeserializeOwned + Send>(&self, key: &str) -> Result<Option<Stored<T>>, StoreError> {
        Ok(self.with_state(|state| state.store.read(key)))
    }

    async fn read_range(
        &self,
        prefix: &str,
        after: Option<String>,
        last: &str,
    ) -> Result<Vec<(String, Entry)>, StoreError> {
        let is_in_range = |key: &&String| Some(*key) > after.as_ref() && key.as_str() <= last;
        Ok(self.with_state(|State { store, .. }| {
            let keys = store.keys(prefix).filter(is_in_range);
            keys.filter_map(|key| Some((key.clone(), store.entry(key)?.clone()))).collect()
        }))
    }

    async fn watch(&self, key: &str, seen: Option<Version>) -> Result<(), StoreError> {
        while self.with_state(|state| state.store.entry(key).map(|entry| entry.version)) == seen {
            self.sleep_ms(WATCH_INTERVAL_MS).await;
        }
        Ok(())
    }

    async fn commit(&self, commit: Commit) -> Result<Version, StoreError> {
        self.try_commit(commit).await
    }
}
