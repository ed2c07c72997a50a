//! The [`Ledger`]'s methods for the records of runs, and its part as the coordinator driver's store.

use melra_core::{
    id::{CommitId, ProcessId, RunId, TaskId},
    policy::Mode,
    store::{Commit, Entry, Scan, StoreError, Version, Write},
    task::records::{Stored, key as task_key},
    time::Timestamp,
    to_json,
};
use melra_workflows::{
    Event, Run, RunStatus, Workflow, WorkflowError,
    coordinator::{RunStore, load_run},
    records::{RunHead, key},
};
use serde::de::DeserializeOwned;

use crate::{
    clock,
    ledger::{Ledger, decode},
};

/// A run's entry in the history index.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ListedRun {
    pub id: RunId,
    pub status: RunStatus,
    pub updated_at: Timestamp,
}

impl Ledger {
    /// Reads the record that sums a run up, such as its status, mode and client, without replaying its events.
    pub(crate) async fn run_head(&self, id: RunId) -> Result<RunHead, WorkflowError> {
        let stored = self.read(&key::run(id)).await?.ok_or(WorkflowError::NotFound)?;
        Ok(stored.value)
    }

    /// Loads a run by replaying its events.
    pub async fn run(&self, id: RunId) -> Result<Run, WorkflowError> {
        load_run(self, id).await
    }

    /// Returns the mode that a run was planned in. Only a command in that mode can approve its steps.
    pub async fn run_mode(&self, id: RunId) -> Result<Mode, WorkflowError> {
        Ok(self.run_head(id).await?.mode)
    }

    /// Returns all the events of a run, oldest first.
    pub async fn events(&self, id: RunId) -> Result<Vec<Event>, StoreError> {
        let entries = self.scan_while(&key::events(id), None, |_| true).await?;
        entries.iter().map(|(key, entry)| decode(key, &entry.value)).collect()
    }

    /// Returns the exact definition and params of a run.
    pub async fn workflow(&self, id: RunId) -> Result<Workflow, WorkflowError> {
        let head = self.run_head(id).await?;
        let fields = self.decrypt_run_payload(&key::definition(&head.definition_digest)).await?;
        let params = self.decrypt_run_payload(&key::params(id)).await?;
        Workflow::reopen(fields)?.bind(params)
    }

    /// Reads an encrypted record that a run cannot do without. One that does not decrypt is reported like a missing one,
    /// but damage that the store itself finds is passed on.
    async fn decrypt_run_payload<T: DeserializeOwned>(&self, key: &str) -> Result<T, WorkflowError> {
        let encrypted = self.store.get(key).await?.ok_or(WorkflowError::PayloadNotFound)?;
        let payload = self.vault.open(key, &encrypted.value).and_then(|plain| decode(key, &plain));
        payload.map_err(|_| WorkflowError::PayloadNotFound)
    }

    /// Encrypts and stores records of a run, given as keys with their JSON, whatever those keys hold now.
    pub(super) async fn write_sealed(&self, records: Vec<(String, Vec<u8>)>) -> Result<(), StoreError> {
        let seal = |(key, json): (String, Vec<u8>)| Ok(Write::Put { value: self.vault.seal(&key, &json)?, key });
        let writes = records.into_iter().map(seal).collect::<Result<_, StoreError>>()?;
        self.store.commit(Commit { id: clock::new_commit_id(), expects: Vec::new(), writes }).await?;
        Ok(())
    }

    /// Returns the workspace that a run belongs to, and the digest that an approval of the whole run must name. The
    /// digest covers the run's id, workspace, definition and params.
    pub async fn run_terms(&self, id: RunId, workflow: &Workflow) -> Result<(String, String), WorkflowError> {
        let RunHead { workspace, definition_digest, .. } = self.run_head(id).await?;
        let terms = to_json(&(id, &workspace, definition_digest, &workflow.params));
        Ok((workspace, self.vault.digest("render", &terms)))
    }

    /// Lists up to `limit` runs whose id starts with `prefix`.
    pub async fn runs_starting(&self, prefix: &str, limit: usize) -> Result<Vec<RunId>, StoreError> {
        let entries = self.store.scan(Scan::first(format!("{}{prefix}", key::RUNS), limit)).await?;
        Ok(entries.iter().filter_map(|(key, _)| key::run_in(key)).collect())
    }

    /// Lists the `limit` runs that changed last, latest first.
    pub async fn latest_runs(&self, limit: usize) -> Result<Vec<ListedRun>, StoreError> {
        let entries = self.store.scan(Scan::last(key::RECENT, limit)).await?;
        Ok(entries.iter().filter_map(parse_history_entry).collect())
    }

    /// Lists the runs that changed at or after `since`, earliest first.
    pub async fn runs_changed_since(&self, since: Timestamp) -> Result<Vec<ListedRun>, StoreError> {
        let after = format!("{}{}", key::RECENT, since.sortable());
        let entries = self.scan_while(key::RECENT, Some(after), |_| true).await?;
        Ok(entries.iter().filter_map(parse_history_entry).collect())
    }

    pub async fn count_runs(&self, status: RunStatus) -> Result<u64, StoreError> {
        self.read_tally(&key::status_count(status)).await
    }

    /// Lists the steps of a run that have not ended.
    pub async fn open_steps(&self, id: RunId) -> Result<Vec<TaskId>, StoreError> {
        let entries = self.scan_while(&task_key::open_steps(id), None, |_| true).await?;
        Ok(entries.iter().filter_map(|(key, _)| task_key::task_in(key)).collect())
    }
}

/// Parses an entry under [`key::RECENT`], whose key ends in `<time>/<run>` and whose value is the status.
fn parse_history_entry((key, entry): &(String, Entry)) -> Option<ListedRun> {
    let updated_at = Timestamp::from_sortable(key.rsplit('/').nth(1)?)?;
    Some(ListedRun { id: key::run_in(key)?, status: decode(key, &entry.value).ok()?, updated_at })
}

impl RunStore for Ledger {
    fn now(&self) -> Timestamp {
        clock::now()
    }

    fn new_commit_id(&self) -> CommitId {
        clock::new_commit_id()
    }

    fn process(&self) -> ProcessId {
        self.store.process()
    }

    async fn is_alive(&self, process: ProcessId) -> Result<bool, StoreError> {
        self.store.is_alive(process).await
    }

    async fn read_record<T: DeserializeOwned + Send>(&self, key: &str) -> Result<Option<Stored<T>>, StoreError> {
        self.read(key).await
    }

    async fn read_range(
        &self,
        prefix: &str,
        after: Option<String>,
        last: &str,
    ) -> Result<Vec<(String, Entry)>, StoreError> {
        self.scan_while(prefix, after, |key| key <= last).await
    }

    async fn watch(&self, key: &str, seen: Option<Version>) -> Result<(), StoreError> {
        self.store.watch(key, seen).await
    }

    async fn commit(&self, commit: Commit) -> Result<Version, StoreError> {
        self.store.commit(commit).await
    }
}
