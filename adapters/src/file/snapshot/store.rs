//! The store as snapshots use it: from a thread that may block, with sealed values in the `postcard` format.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use melra_core::{
    id::{CommitId, ProcessId, ReceiptId, TaskId},
    policy::Policy,
    snapshot::{content::ContentId, key, writes::SnapshotWrites},
    store::{Entry, Records, Scan, StoreError, Vault, Version},
    task::{Task, receipt::Receipt, records::key as task_key},
    time::Timestamp,
};
use serde::{Serialize, de::DeserializeOwned};
use tokio::runtime::Handle;
use uuid::Uuid;

use crate::file::error::{FileError, Result};

const MAX_CONCURRENT_READS: usize = 64;
/// The space that snapshots leave free on the home's disk, so that tasks can still be recorded.
const RESERVE_BYTES: u64 = 8 << 20;

/// A home's records, as the process with `policy` sees them.
#[derive(Clone)]
pub(crate) struct SnapshotStore {
    records: Records,
    pub(crate) policy: Arc<Policy>,
    /// The name of the process's workspace in keys.
    pub(crate) workspace_name: String,
}

pub(crate) fn now() -> Timestamp {
    Timestamp(jiff::Timestamp::now().as_millisecond())
}

pub(crate) fn damaged(key: &str) -> FileError {
    StoreError::Damaged { detail: format!("the record {key} cannot be read") }.into()
}

/// Waits for the store. The runtime's own threads go on driving its sockets meanwhile.
fn wait<T>(call: impl Future<Output = Result<T, StoreError>>) -> Result<T> {
    Ok(Handle::try_current().map_err(|_| FileError::WorkerLost)?.block_on(call)?)
}

impl SnapshotStore {
    pub(crate) fn new(records: Records, policy: Arc<Policy>) -> Self {
        let policy = policy.with_host(records.store.host());
        Self { workspace_name: key::workspace_name(&policy.location()), records, policy }
    }

    pub(crate) fn with_policy(&self, policy: Arc<Policy>) -> Self {
        Self::new(self.records.clone(), policy)
    }

    pub(crate) fn vault(&self) -> &dyn Vault {
        &*self.records.vault
    }

    pub(crate) fn get(&self, key: &str) -> Result<Option<Entry>> {
        wait(self.records.store.get(key))
    }

    /// Reads several keys at once, and returns their entries in the same order.
    pub(crate) fn get_all(&self, keys: impl Iterator<Item = String>) -> Result<Vec<Option<Entry>>> {
        let reads = stream::iter(keys).map(async |key| self.records.store.get(&key).await);
        wait(reads.buffered(MAX_CONCURRENT_READS).try_collect())
    }

    /// Yields the entries that `scan` asks for, reading its `limit` at a time for as long as there are more.
    pub(crate) fn scan(&self, scan: Scan) -> impl Iterator<Item = Result<(String, Entry)>> {
        let mut next_scan = Some(scan);
        let pages = std::iter::from_fn(move || {
            let scan = next_scan.take()?;
            Some(match wait(self.records.store.scan(scan.clone())) {
                Ok(page) => {
                    if page.len() == scan.limit {
                        next_scan = Some(Scan { after: page.last().map(|(key, _)| key.clone()), ..scan });
                    }
                    page.into_iter().map(Ok).collect()
                }
                Err(error) => vec![Err(error)],
            })
        });
        pages.flatten()
    }

    pub(crate) fn commit(&self, writes: SnapshotWrites) -> Result<Version> {
        wait(self.records.store.commit(writes.into_commit(CommitId(Uuid::new_v4()))))
    }

    pub(crate) fn is_alive(&self, process: ProcessId) -> Result<bool> {
        wait(self.records.store.is_alive(process))
    }

    /// Whether the store is a database. A home counts a process as alive until its commands have ended, but that
    /// cannot.
    pub(crate) fn is_shared_by_fleet(&self) -> bool {
        self.records.store.home().is_none()
    }

    pub(crate) fn task(&self, id: TaskId) -> Result<Option<Task>> {
        self.get_json(&task_key::task(id))
    }

    pub(crate) fn receipt(&self, id: ReceiptId) -> Result<Option<Receipt>> {
        self.get_json(&task_key::receipt(id))
    }

    fn get_json<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let Some(entry) = self.get(key)? else { return Ok(None) };
        serde_json::from_slice(&entry.value).map_err(|_| damaged(key))
    }

    /// Encodes and seals a value for the record `key`.
    pub(crate) fn seal(&self, key: &str, value: &impl Serialize) -> Result<Vec<u8>> {
        let encoded = postcard::to_stdvec(value).map_err(|_| damaged(key))?;
        Ok(self.vault().seal(key, &encoded)?)
    }

    /// Reads what [`Self::seal`] gave for the same key.
    pub(crate) fn open<T: DeserializeOwned>(&self, key: &str, sealed: &[u8]) -> Result<T> {
        postcard::from_bytes(&self.vault().open(key, sealed)?).map_err(|_| damaged(key))
    }

    pub(crate) fn get_sealed<T: DeserializeOwned>(&self, key: &str) -> Result<Option<(T, Version)>> {
        let Some(entry) = self.get(key)? else { return Ok(None) };
        Ok(Some((self.open(key, &entry.value)?, entry.version)))
    }

    pub(crate) fn content_id(&self, chunk: &[u8]) -> Result<ContentId> {
        ContentId::of(chunk, self.vault()).ok_or_else(|| damaged("content"))
    }

    /// How many more bytes of snapshots the home's disk can take. A database's disk is not known, and counts as
    /// endless.
    pub(crate) fn disk_room(&self) -> u64 {
        let Some(Ok(disk)) = self.records.store.home().map(rustix::fs::statvfs) else { return u64::MAX };
        // A file system that reports no size at all is not full.
        if disk.f_blocks == 0 {
            return u64::MAX;
        }
        disk.f_bavail.saturating_mul(disk.f_frsize).saturating_sub(RESERVE_BYTES)
    }
}
