//! A store that is wrong on purpose, so that the crash eval can show that it notices.
//!
//! It acknowledges a claim at once and commits it only with the task's next step, so the change is dispatched first.

#[cfg(not(debug_assertions))]
compile_error!("the feature dispatch-before-commit repeats effects; it exists only in debug builds");

use std::{collections::HashMap, sync::Arc};

use async_trait::async_trait;
use melra_core::{
    id::ProcessId,
    store::{Commit, Entry, Scan, Store, StoreError, Version, Write},
    task::records::Open,
};
use tokio::sync::Mutex;

/// Stands for the version that a withheld claim will get.
const PROMISED: Version = Version(u64::MAX);

pub(crate) struct Hasty {
    store: Arc<dyn Store>,
    /// By the key of the task. A claim that is sent twice is applied once, so none is ever removed.
    withheld: Mutex<HashMap<String, Commit>>,
}

impl Hasty {
    pub(crate) fn new(store: Arc<dyn Store>) -> Self {
        Self { store, withheld: Mutex::default() }
    }
}

fn names_an_owner(write: &Write) -> bool {
    matches!(write, Write::Put { value, .. } if matches!(serde_json::from_slice(value), Ok(Open::OwnedBy(_))))
}

#[async_trait]
impl Store for Hasty {
    async fn commit(&self, mut commit: Commit) -> Result<Version, StoreError> {
        // Claims that also rest on a grant or a run are left alone.
        if let [task] = commit.expects.as_slice()
            && task.version != Some(PROMISED)
            && commit.writes.iter().any(names_an_owner)
        {
            self.withheld.lock().await.insert(task.key.clone(), commit);
            return Ok(PROMISED);
        }
        for expect in commit.expects.iter_mut().filter(|expect| expect.version == Some(PROMISED)) {
            let claim = self.withheld.lock().await.get(&expect.key).cloned();
            if let Some(claim) = claim {
                expect.version = Some(self.store.commit(claim).await?);
            }
        }
        self.store.commit(commit).await
    }

    async fn get(&self, key: &str) -> Result<Option<Entry>, StoreError> {
        self.store.get(key).await
    }

    async fn scan(&self, scan: Scan) -> Result<Vec<(String, Entry)>, StoreError> {
        self.store.scan(scan).await
    }

    async fn watch(&self, key: &str, seen: Option<Version>) -> Result<(), StoreError> {
        self.store.watch(key, seen).await
    }

    async fn reclaim(&self) -> Result<(), StoreError> {
        self.store.reclaim().await
    }

    fn process(&self) -> ProcessId {
        self.store.process()
    }

    async fn is_alive(&self, process: ProcessId) -> Result<bool, StoreError> {
        self.store.is_alive(process).await
    }
}
