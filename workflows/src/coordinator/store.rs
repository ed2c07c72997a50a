//! What the coordinator driver needs from the store.

use melra_core::{
    id::{CommitId, ProcessId},
    store::{Commit, Entry, StoreError, Version},
    task::records::Stored,
    time::Timestamp,
};
use serde::de::DeserializeOwned;

/// One process's access to the records of runs, with the clock and the ids that its commits need.
pub trait RunStore: Sync {
    /// Reads the wall clock.
    fn now(&self) -> Timestamp;

    fn new_commit_id(&self) -> CommitId;

    /// Returns the id under which this process takes leases.
    fn process(&self) -> ProcessId;

    fn is_alive(&self, process: ProcessId) -> impl Future<Output = Result<bool, StoreError>> + Send;

    /// Reads and decodes the JSON record at `key`.
    fn read_record<T: DeserializeOwned + Send>(
        &self,
        key: &str,
    ) -> impl Future<Output = Result<Option<Stored<T>>, StoreError>> + Send;

    /// Reads, in order, the entries under `prefix` whose keys sort after `after` and no later than `last`.
    fn read_range(
        &self,
        prefix: &str,
        after: Option<String>,
        last: &str,
    ) -> impl Future<Output = Result<Vec<(String, Entry)>, StoreError>> + Send;

    /// Returns once `key` is no longer at the version `seen`.
    fn watch(&self, key: &str, seen: Option<Version>) -> impl Future<Output = Result<(), StoreError>> + Send;

    /// Sends a commit once. After any error but a conflict, the commit is unconfirmed: it may have been stored.
    fn commit(&self, commit: Commit) -> impl Future<Output = Result<Version, StoreError>> + Send;
}
