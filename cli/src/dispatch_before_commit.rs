//! A store that is wrong on purpose, so that the crash eval can show that it notices.
//!
//! A claim is the commit that moves a task to `running`. This store acknowledges a claim at once, but commits it only
//! with the task's next transition, so the change is dispatched before its claim is on disk.

#[cfg(not(debug_assertions))]
compile_error!("the feature dispatch-before-commit repeats effects; it exists only in debug builds");

use std::{collections::HashMap, sync::Arc};

use async_trait::async_trait;
use melra_core::{
    id::ProcessId,
    store::{Commit, Entry, Scan, Store, StoreError, Version, Write},
    task::records::OpenReason,
};
use tokio::sync::Mutex;

/// The version that the caller is given for a claim that has not been committed yet.
const PLACEHOLDER_VERSION: Version = Version(u64::MAX);

/// A wrapper of a real store that withholds claims.
pub(crate) struct DispatchBeforeCommitStore {
    store: Arc<dyn Store>,
    /// The claims that were withheld, by the key of their task. None is ever removed, since a commit that is sent twice
    /// is applied once.
    withheld_claims: Mutex<HashMap<String, Commit>>,
}

impl DispatchBeforeCommitStore {
    pub(crate) fn new(store: Arc<dyn Store>) -> Self {
        Self { store, withheld_claims: Mutex::default() }
    }
}

/// Returns whether `write` gives a task an owning process, which is what marks a commit as a claim.
fn sets_task_owner(write: &Write) -> bool {
    matches!(write, Write::Put { value, .. } if matches!(serde_json::from_slice(value), Ok(OpenReason::OwnedBy(_))))
}

#[async_trait]
impl Store for DispatchBeforeCommitStore {
    async fn commit(&self, mut commit: Commit) -> Result<Version, StoreError> {
        // A claim that also expects the version of a grant or a run is committed as usual.
        if let [expected_task] = commit.expects.as_slice()
            && expected_task.version != Some(PLACEHOLDER_VERSION)
            && commit.writes.iter().any(sets_task_owner)
        {
            self.withheld_claims.lock().await.insert(expected_task.key.clone(), commit);
            return Ok(PLACEHOLDER_VERSION);
        }

        // A commit that follows a withheld claim commits that claim first, to learn its real version.
        for expect in commit.expects.iter_mut().filter(|expect| expect.version == Some(PLACEHOLDER_VERSION)) {
            let claim = self.withheld_claims.lock().await.get(&expect.key).cloned();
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
