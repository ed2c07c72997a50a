//! Reads the records of a home. Nothing in this file changes a record, so commands that only read need no kernel.

use std::sync::Arc;

use futures::future::try_join_all;
use melra_core::{
    adapter::Output,
    id::{ReceiptId, TaskId},
    location::WorkspaceLocation,
    policy::{Policy, grants::Usage, standing::Allowance},
    refusal::Refusal,
    request::Plan,
    store::{Entry, Records, Scan, Store, StoreError, Vault, Version},
    task::{
        Status, Task,
        draft::SharedRecordReadings,
        receipt::{Certificate, Receipt},
        records::{Stored, key},
        report::Report,
        workflow_step::WorkflowStep,
    },
    time::Timestamp,
};
use serde::de::DeserializeOwned;

use crate::clock::now;

/// Most scans find only a few entries, so the first page is small.
const FIRST_SCAN_PAGE_SIZE: usize = 16;
const SCAN_PAGE_SIZE: usize = 512;

/// Typed access to the records of a home: its store, and the key that decrypts the encrypted ones.
#[derive(Clone)]
pub struct Ledger {
    pub(crate) store: Arc<dyn Store>,
    pub(crate) vault: Arc<dyn Vault>,
}

/// What the index of tasks by status says about one task. Entries sort by the time of their last change.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct ListedTask {
    pub updated_at: Timestamp,
    pub id: TaskId,
    pub status: Status,
}

/// Parses a record. The parser's own error may quote the record's content, so only the position is passed on.
pub(crate) fn decode<T: DeserializeOwned>(key: &str, bytes: &[u8]) -> Result<T, StoreError> {
    serde_json::from_slice(bytes).map_err(|error| StoreError::Damaged {
        detail: format!("the record {key} cannot be read past byte {}", error.column()),
    })
}

/// The error for a record that must exist and does not.
pub(crate) fn missing_record(key: &str) -> StoreError {
    StoreError::Damaged { detail: format!("the record {key} is missing") }
}

// Records of any type.
impl Ledger {
    pub fn new(store: Arc<dyn Store>, vault: Arc<dyn Vault>) -> Self {
        Self { store, vault }
    }

    /// The store and its key, for an adapter that keeps records of its own.
    pub fn records(&self) -> Records {
        Records { store: self.store.clone(), vault: self.vault.clone() }
    }

    /// Reads a record that is stored as plain JSON.
    pub(crate) async fn read<T: DeserializeOwned>(&self, key: &str) -> Result<Option<Stored<T>>, StoreError> {
        let Some(Entry { version, value }) = self.store.get(key).await? else { return Ok(None) };
        Ok(Some(Stored { value: decode(key, &value)?, version }))
    }

    /// Reads a record that is stored encrypted.
    pub(crate) async fn read_sealed<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>, StoreError> {
        let Some(encrypted) = self.store.get(key).await? else { return Ok(None) };
        let plain = self.vault.open(key, &encrypted.value)?;
        Ok(Some(decode(key, &plain)?))
    }

    /// Reads a counter. One that is absent or negative counts as zero.
    pub(crate) async fn read_tally(&self, key: &str) -> Result<u64, StoreError> {
        let count = self.store.get(key).await?.and_then(|entry| entry.count());
        Ok(count.and_then(|count| count.try_into().ok()).unwrap_or(0))
    }

    /// Reads the entries under `prefix` that sort after `after`, up to the first whose key is not wanted.
    pub(crate) async fn scan_while(
        &self,
        prefix: &str,
        after: Option<String>,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Result<Vec<(String, Entry)>, StoreError> {
        let mut entries = Vec::new();
        let mut scan = Scan { after, ..Scan::first(prefix, FIRST_SCAN_PAGE_SIZE) };
        loop {
            let page = self.store.scan(scan.clone()).await?;
            let count_before = entries.len();
            entries.extend(page.into_iter().take_while(|(key, _)| is_wanted(key)));
            if entries.len() - count_before < scan.limit {
                return Ok(entries);
            }
            scan.after = entries.last().map(|(key, _)| key.clone());
            scan.limit = SCAN_PAGE_SIZE;
        }
    }
}

// The records of one task.
impl Ledger {
    /// Reads a task with the version of its record.
    pub(crate) async fn stored_task(&self, id: TaskId) -> Result<Stored<Task>, Refusal> {
        self.read(&key::task(id)).await?.ok_or(Refusal::TaskNotFound)
    }

    pub async fn task(&self, id: TaskId) -> Result<Task, Refusal> {
        Ok(self.stored_task(id).await?.value)
    }

    /// Reads a task's exact, unredacted request.
    pub async fn plan(&self, id: TaskId) -> Result<Plan, StoreError> {
        self.read_sealed(&key::plan(id)).await?.ok_or_else(|| missing_record(&key::plan(id)))
    }

    /// Reads a task's exact result, which is kept only during verification, or for a run that will read it.
    pub(crate) async fn result(&self, id: TaskId) -> Result<Option<Output>, StoreError> {
        self.read_sealed(&key::result(id)).await
    }

    /// Reads the exact result of a command that has ended.
    pub async fn command_output(&self, id: TaskId) -> Result<Option<serde_json::Value>, StoreError> {
        self.read_sealed(&key::command_output(id)).await
    }

    pub async fn receipt(&self, id: ReceiptId) -> Result<Receipt, Refusal> {
        Ok(self.read(&key::receipt(id)).await?.ok_or(Refusal::ReceiptNotFound)?.value)
    }

    /// Reads all receipts of a task, oldest first.
    pub async fn receipts(&self, task: &Task) -> Result<Vec<Receipt>, Refusal> {
        try_join_all(task.receipt_ids.iter().map(|id| self.receipt(*id))).await
    }

    /// Reads a task's latest certificate, if it has one.
    pub async fn certificate(&self, task: &Task) -> Result<Option<Certificate>, StoreError> {
        let Some(key) = key::current_certificate(task) else { return Ok(None) };
        Ok(self.read(&key).await?.map(|stored| stored.value))
    }

    /// Adds a task's latest receipt and certificate to it.
    pub async fn report(&self, task: Task) -> Result<Report, Refusal> {
        let receipt = match task.receipt_ids.last() {
            Some(id) => Some(self.receipt(*id).await?),
            None => None,
        };
        let certificate = self.certificate(&task).await?;
        Ok(Report { task, output: None, receipt, certificate })
    }

    /// The digest that an operator's approval of this task must name, while the task awaits one.
    pub fn render_digest(&self, task: &Task) -> Option<String> {
        task.challenge().map(|challenge| challenge.render_digest(task, &*self.vault))
    }
}

// The indexes of tasks.
impl Ledger {
    /// Finds up to `limit` tasks whose id starts with `prefix`.
    pub async fn ids_starting(&self, prefix: &str, limit: usize) -> Result<Vec<TaskId>, StoreError> {
        let entries = self.store.scan(Scan::first(format!("{}{prefix}", key::TASKS), limit)).await?;
        Ok(task_ids_in(&entries))
    }

    /// Lists the `limit` tasks in any of `statuses` that changed last, latest first.
    pub async fn latest(&self, statuses: &[Status], limit: usize) -> Result<Vec<ListedTask>, StoreError> {
        let mut tasks = Vec::new();
        for &status in statuses {
            let entries = self.store.scan(Scan::last(key::by_status(status), limit)).await?;
            tasks.extend(parse_status_index(status, entries));
        }
        tasks.sort_unstable_by(|first, second| second.cmp(first));
        tasks.truncate(limit);
        Ok(tasks)
    }

    /// Lists the tasks in `status` that changed at or after `since`, earliest first.
    pub async fn changed_since(&self, status: Status, since: Timestamp) -> Result<Vec<ListedTask>, StoreError> {
        let prefix = key::by_status(status);
        let after = format!("{prefix}{}", since.sortable());
        let entries = self.scan_while(&prefix, Some(after), |_| true).await?;
        Ok(parse_status_index(status, entries).collect())
    }

    /// Finds the tasks, other than workflow steps, that still await an approval whose time is up.
    pub async fn overdue(&self, now: Timestamp) -> Result<Vec<TaskId>, StoreError> {
        self.find_overdue_in(key::APPROVALS_DUE, now).await
    }

    /// Finds the tasks that still await a judge although their time is up.
    pub async fn overdue_judgements(&self, now: Timestamp) -> Result<Vec<TaskId>, StoreError> {
        self.find_overdue_in(key::JUDGEMENTS_DUE, now).await
    }

    /// Finds the workflow steps that still await an approval whose time is up.
    pub async fn overdue_steps(&self, now: Timestamp) -> Result<Vec<TaskId>, StoreError> {
        self.find_overdue_in(key::STEPS_DUE, now).await
    }

    async fn find_overdue_in(&self, deadline_index: &str, now: Timestamp) -> Result<Vec<TaskId>, StoreError> {
        // Keys sort by deadline. The extra millisecond takes in those whose deadline is exactly `now`.
        let end = format!("{deadline_index}{}", now.plus_ms(1).sortable());
        let entries = self.scan_while(deadline_index, None, |key| key < end.as_str()).await?;
        Ok(task_ids_in(&entries))
    }

    /// Finds a task that requires recovery and has this effect, so that a new task with it may be a repeat.
    pub(crate) async fn unresolved_task_with_effect(&self, effect_digest: &str) -> Result<Option<TaskId>, StoreError> {
        let entries = self.store.scan(Scan::first(key::recovery_required(effect_digest), 1)).await?;
        Ok(entries.first().and_then(|(key, _)| key::task_in(key)))
    }

    /// Counts the tasks in a status.
    pub async fn count(&self, status: Status) -> Result<u64, StoreError> {
        self.read_tally(&key::tally(status)).await
    }
}

// The records that tasks share with each other.
impl Ledger {
    /// Reads the allowances (an operator's standing approvals) of a workspace on this machine that have neither expired
    /// nor been used up.
    pub async fn allowances(&self, workspace: &str) -> Result<Vec<Allowance>, StoreError> {
        let workspace = WorkspaceLocation { host: self.store.host(), workspace: workspace.into() };
        let (allowances, _) = self.read_live_allowances(&workspace).await?;
        Ok(allowances)
    }

    /// Reads a workspace's live allowances, and the version of their record if there is one.
    pub(crate) async fn read_live_allowances(
        &self,
        workspace: &WorkspaceLocation<'_>,
    ) -> Result<(Vec<Allowance>, Option<Version>), StoreError> {
        let key = key::allowances(workspace);
        let Some(entry) = self.store.get(&key).await? else { return Ok((Vec::new(), None)) };
        let mut allowances: Vec<Allowance> = decode(&key, &self.vault.open(&key, &entry.value)?)?;
        allowances.retain(|allowance| allowance.is_live(now()));
        Ok((allowances, Some(entry.version)))
    }

    /// Reads the shared records that policy needs to decide on a request.
    ///
    /// Those are the usage of each limited grant that could pay for `capability`, the allowances of the workspace that
    /// a change would alter, and the control record of the run that a workflow step belongs to.
    pub(crate) async fn read_records_for_policy(
        &self,
        policy: &Policy,
        capability: &str,
        changed_workspace: Option<WorkspaceLocation<'_>>,
        step: Option<WorkflowStep>,
    ) -> Result<SharedRecordReadings, StoreError> {
        let mut readings = SharedRecordReadings::default();

        if let Some(step) = step {
            let key = key::control(step.run);
            if let Some(control) = self.read(&key).await? {
                readings.shared.control = control.value;
                readings.versions.insert(key, control.version);
            }
        }

        if let Some(workspace) = changed_workspace {
            let (allowances, version) = self.read_live_allowances(&workspace).await?;
            readings.shared.allowances = allowances;
            if let Some(version) = version {
                readings.versions.insert(key::allowances(&workspace), version);
            }
        }

        for grant in policy.metered_grants_for(capability) {
            let key = key::usage(&grant.id);
            let Some(entry) = self.store.get(&key).await? else {
                readings.shared.usages.insert(grant.id.clone(), Usage::default());
                continue;
            };
            // Usage that cannot be read is left out, which makes its grant cover nothing.
            if let Ok(usage) = decode(&key, &entry.value) {
                readings.shared.usages.insert(grant.id.clone(), usage);
            }
            readings.versions.insert(key, entry.version);
        }
        Ok(readings)
    }

    /// Reads the shared records that a task's transitions need: those for policy, and its target's circuit breaker.
    pub(crate) async fn read_shared_records(
        &self,
        policy: &Policy,
        task: &Task,
    ) -> Result<SharedRecordReadings, StoreError> {
        let changed_workspace = if task.is_change() { Some(task.location()) } else { None };
        let mut readings = self.read_records_for_policy(policy, &task.capability, changed_workspace, task.step).await?;
        self.read_circuit(task, &mut readings).await?;
        Ok(readings)
    }

    /// Adds the circuit breaker's record of the task's target to `readings`, if there is one.
    pub(crate) async fn read_circuit(
        &self,
        task: &Task,
        readings: &mut SharedRecordReadings,
    ) -> Result<(), StoreError> {
        let key = key::circuit(task);
        if let Some(circuit) = self.read(&key).await? {
            readings.shared.circuit = Some(circuit.value);
            readings.versions.insert(key, circuit.version);
        }
        Ok(())
    }
}

fn task_ids_in(index_entries: &[(String, Entry)]) -> Vec<TaskId> {
    index_entries.iter().filter_map(|(key, _)| key::task_in(key)).collect()
}

/// Parses keys of the form `status/<status>/<time of last change>/<task>`.
fn parse_status_index(status: Status, entries: Vec<(String, Entry)>) -> impl Iterator<Item = ListedTask> {
    entries.into_iter().filter_map(move |(key, _)| {
        let updated_at = Timestamp::from_sortable(key.rsplit('/').nth(1)?)?;
        Some(ListedTask { updated_at, id: key::task_in(&key)?, status })
    })
}
