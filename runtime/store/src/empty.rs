//! A store that has no records and takes none, for a query about a home that has no store yet.

use std::sync::Arc;

use async_trait::async_trait;
use melra_core::{
    id::ProcessId,
    store::{Commit, Entry, Records, Scan, Store, StoreError, Version},
};
use uuid::Uuid;

use crate::{error::unavailable, key::HomeKey};

/// Returns an empty store with a key of its own. Neither touches a file, and every commit is refused.
pub fn empty_records() -> Result<Records, StoreError> {
    let key = HomeKey::parse(HomeKey::generate_text()?.as_bytes(), "a new key")?;
    Ok(Records { store: Arc::new(EmptyStore { process: ProcessId(Uuid::new_v4()) }), vault: Arc::new(key) })
}

struct EmptyStore {
    process: ProcessId,
}

#[async_trait]
impl Store for EmptyStore {
    async fn commit(&self, _: Commit) -> Result<Version, StoreError> {
        Err(unavailable("this home has no store yet"))
    }

    async fn get(&self, _: &str) -> Result<Option<Entry>, StoreError> {
        Ok(None)
    }

    async fn scan(&self, _: Scan) -> Result<Vec<(String, Entry)>, StoreError> {
        Ok(Vec::new())
    }

    async fn watch(&self, _: &str, seen: Option<Version>) -> Result<(), StoreError> {
        if seen.is_none() {
            std::future::pending::<()>().await;
        }
        Ok(())
    }

    fn process(&self) -> ProcessId {
        self.process
    }

    async fn is_alive(&self, process: ProcessId) -> Result<bool, StoreError> {
        Ok(process == self.process)
    }
}
