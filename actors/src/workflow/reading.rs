//! Reading the records of runs.

use melra_core::{
    id::{RunId, TaskId},
    policy::Mode,
    store::{Entry, Scan, StoreError},
    task::records::{self, Stored},
    time::Timestamp,
    to_json,
};
use melra_workflows::{
    Event, Run, RunStatus, Workflow, WorkflowError,
    records::{Head, key},
};

use super::journal::Journal;
use crate::{Ledger, ledger::decode};

/// A run as the history index knows it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ListedRun {
    pub id: RunId,
    pub status: RunStatus,
    pub updated_at: Timestamp,
}

impl Ledger {
    pub(super) async fn head(&self, id: RunId) -> Result<Stored<Head>, WorkflowError> {
        self.read(&key::run(id)).await?.ok_or(WorkflowError::NotFound)
    }

    pub async fn run(&self, id: RunId) -> Result<Run, WorkflowError> {
        Ok(Journal::load(self, id).await?.log.into_run())
    }

    /// The mode that a run was planned in. Only a command in that mode can approve its steps.
    pub async fn run_mode(&self, id: RunId) -> Result<Mode, WorkflowError> {
        Ok(self.head(id).await?.value.mode)
    }

    pub async fn events(&self, id: RunId) -> Result<Vec<Event>, StoreError> {
        let entries = self.scan_while(&key::events(id), None, |_| true).await?;
        entries.iter().map(|(key, entry)| decode(key, &entry.value)).collect()
    }

    /// The exact definition and params of a run.
    pub async fn workflow(&self, id: RunId) -> Result<Workflow, WorkflowError> {
        let lost =
            |error| if let StoreError::Damaged { .. } = error { WorkflowError::PayloadNotFound } else { error.into() };
        let definition = key::definition(&self.head(id).await?.value.definition_digest);
        let fields = self.unseal(&definition).await.map_err(lost)?.ok_or(WorkflowError::PayloadNotFound)?;
        let params = self.unseal(&key::params(id)).await.map_err(lost)?.ok_or(WorkflowError::PayloadNotFound)?;
        Workflow::reopen(fields)?.bind(params)
    }

    /// The workspace that a run belongs to, and the digest of all that an approval of the whole run is bound to.
    pub async fn run_terms(&self, id: RunId, workflow: &Workflow) -> Result<(String, String), WorkflowError> {
        let Head { workspace, definition_digest, .. } = self.head(id).await?.value;
        let digest = self.vault.digest("render", &to_json(&(id, &workspace, definition_digest, &workflow.params)));
        Ok((workspace, digest))
    }

    /// Up to `limit` runs whose id starts with `prefix`.
    pub async fn runs_starting(&self, prefix: &str, limit: usize) -> Result<Vec<RunId>, StoreError> {
        let found = self.store.scan(Scan::first(format!("{}{prefix}", key::RUNS), limit)).await?;
        Ok(found.iter().filter_map(|(key, _)| key::run_in(key)).collect())
    }

    /// The `limit` runs that changed last, latest first.
    pub async fn latest_runs(&self, limit: usize) -> Result<Vec<ListedRun>, StoreError> {
        Ok(self.store.scan(Scan::last(key::RECENT, limit)).await?.iter().filter_map(listed).collect())
    }

    /// The runs that changed at or after `since`, earliest first.
    pub async fn runs_changed_since(&self, since: Timestamp) -> Result<Vec<ListedRun>, StoreError> {
        let after = format!("{}{}", key::RECENT, since.sortable());
        Ok(self.scan_while(key::RECENT, Some(after), |_| true).await?.iter().filter_map(listed).collect())
    }

    pub async fn count_runs(&self, status: RunStatus) -> Result<u64, StoreError> {
        self.tally(&key::tally(status)).await
    }

    /// The steps of a run that have not ended.
    pub async fn open_steps(&self, id: RunId) -> Result<Vec<TaskId>, StoreError> {
        let open = self.scan_while(&records::key::open_steps(id), None, |_| true).await?;
        Ok(open.iter().filter_map(|(key, _)| records::key::task_in(key)).collect())
    }
}

fn listed((key, entry): &(String, Entry)) -> Option<ListedRun> {
    let updated_at = Timestamp::from_sortable(key.rsplit('/').nth(1)?)?;
    Some(ListedRun { id: key::run_in(key)?, status: decode(key, &entry.value).ok()?, updated_at })
}
