//! Reading the records of a home. Nothing in this file changes one, so commands that only look need no kernel.

use std::{collections::HashMap, sync::Arc};

use melra_core::{
    adapter::Output,
    id::{ReceiptId, TaskId},
    place::Place,
    policy::Policy,
    refusal::Refusal,
    request::Plan,
    store::{Entry, Records, Scan, Store, StoreError, Vault, Version},
    task::{
        Status, Task,
        machine::Meters,
        receipt::{Certificate, Receipt},
        records::{Stored, key},
        step::StepOf,
    },
    time::Timestamp,
};
use serde::de::DeserializeOwned;

use crate::Report;

const PAGE: usize = 512;

#[derive(Clone)]
pub struct Ledger {
    pub(crate) store: Arc<dyn Store>,
    pub(crate) vault: Arc<dyn Vault>,
}

/// A task as the history index knows it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Listed {
    pub updated_at: Timestamp,
    pub id: TaskId,
    pub status: Status,
}

/// Meters, with the versions at which they were read.
#[derive(Debug, Default)]
pub(crate) struct Readings {
    pub meters: Meters,
    pub versions: HashMap<String, Version>,
}

/// The parser's own message may quote the record, so only the place is given.
pub(crate) fn decode<T: DeserializeOwned>(key: &str, bytes: &[u8]) -> Result<T, StoreError> {
    let damaged = |error: serde_json::Error| format!("the record {key} cannot be read past byte {}", error.column());
    serde_json::from_slice(bytes).map_err(|error| StoreError::Damaged { detail: damaged(error) })
}

pub(crate) fn missing(key: &str) -> StoreError {
    StoreError::Damaged { detail: format!("the record {key} is missing") }
}

impl Ledger {
    pub fn new(store: Arc<dyn Store>, vault: Arc<dyn Vault>) -> Self {
        Self { store, vault }
    }

    pub fn records(&self) -> Records {
        Records { store: self.store.clone(), vault: self.vault.clone() }
    }

    pub(crate) async fn read<T: DeserializeOwned>(&self, key: &str) -> Result<Option<Stored<T>>, StoreError> {
        let Some(Entry { version, value }) = self.store.get(key).await? else { return Ok(None) };
        Ok(Some(Stored { value: decode(key, &value)?, version }))
    }

    pub(crate) async fn unseal<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>, StoreError> {
        self.store.get(key).await?.map(|sealed| decode(key, &self.vault.open(key, &sealed.value)?)).transpose()
    }

    /// Every entry under `prefix` that sorts after `after`, for as long as `wanted` holds of its key.
    pub(crate) async fn scan_while(
        &self,
        prefix: &str,
        after: Option<String>,
        wanted: impl Fn(&str) -> bool,
    ) -> Result<Vec<(String, Entry)>, StoreError> {
        let mut entries = Vec::new();
        let mut scan = Scan { after, ..Scan::first(prefix, 16) };
        loop {
            let page = self.store.scan(scan.clone()).await?;
            let before = entries.len();
            entries.extend(page.into_iter().take_while(|(key, _)| wanted(key)));
            if entries.len() - before < scan.limit {
                return Ok(entries);
            }
            scan = Scan { after: entries.last().map(|(key, _)| key.clone()), limit: PAGE, ..scan };
        }
    }

    pub(crate) async fn stored_task(&self, id: TaskId) -> Result<Stored<Task>, Refusal> {
        self.read(&key::task(id)).await?.ok_or(Refusal::TaskNotFound)
    }

    pub async fn task(&self, id: TaskId) -> Result<Task, Refusal> {
        Ok(self.stored_task(id).await?.value)
    }

    /// The exact request.
    pub async fn plan(&self, id: TaskId) -> Result<Plan, StoreError> {
        self.unseal(&key::plan(id)).await?.ok_or_else(|| missing(&key::plan(id)))
    }

    /// The exact result, which is stored only while it is being verified, or for a run that will read it.
    pub(crate) async fn result(&self, id: TaskId) -> Result<Option<Output>, StoreError> {
        self.unseal(&key::result(id)).await
    }

    pub async fn receipt(&self, id: ReceiptId) -> Result<Receipt, Refusal> {
        Ok(self.read(&key::receipt(id)).await?.ok_or(Refusal::ReceiptNotFound)?.value)
    }

    pub async fn receipts(&self, task: &Task) -> Result<Vec<Receipt>, Refusal> {
        futures::future::try_join_all(task.receipt_ids.iter().map(|id| self.receipt(*id))).await
    }

    pub async fn certificate(&self, task: &Task) -> Result<Option<Certificate>, StoreError> {
        let Some(key) = key::current_certificate(task) else { return Ok(None) };
        Ok(self.read(&key).await?.map(|stored| stored.value))
    }

    /// A task with its latest receipt and its certificate.
    pub async fn report(&self, task: Task) -> Result<Report, Refusal> {
        let receipt = futures::future::OptionFuture::from(task.receipt_ids.last().map(|id| self.receipt(*id))).await;
        Ok(Report { receipt: receipt.transpose()?, certificate: self.certificate(&task).await?, ..task.into() })
    }

    /// The digest that an operator's approval of this task must name, while it awaits one.
    pub fn render_digest(&self, task: &Task) -> Option<String> {
        task.challenge().map(|challenge| challenge.render_digest(task, &*self.vault))
    }

    /// Up to `limit` tasks whose id starts with `prefix`.
    pub async fn ids_starting(&self, prefix: &str, limit: usize) -> Result<Vec<TaskId>, StoreError> {
        let found = self.store.scan(Scan::first(format!("{}{prefix}", key::TASKS), limit)).await?;
        Ok(found.iter().filter_map(|(key, _)| key::task_in(key)).collect())
    }

    /// The `limit` tasks in any of `statuses` that changed last, latest first.
    pub async fn latest(&self, statuses: &[Status], limit: usize) -> Result<Vec<Listed>, StoreError> {
        let mut found = Vec::new();
        for &status in statuses {
            found.extend(listed(status, self.store.scan(Scan::last(key::by_status(status), limit)).await?));
        }
        found.sort_unstable_by(|first, second| second.cmp(first));
        found.truncate(limit);
        Ok(found)
    }

    /// The tasks in `status` that changed at or after `since`, earliest first.
    pub async fn changed_since(&self, status: Status, since: Timestamp) -> Result<Vec<Listed>, StoreError> {
        let prefix = key::by_status(status);
        let after = format!("{prefix}{}", since.sortable());
        Ok(listed(status, self.scan_while(&prefix, Some(after), |_| true).await?).collect())
    }

    /// The tasks, steps aside, that still await an approval whose time is up.
    pub async fn overdue(&self, now: Timestamp) -> Result<Vec<TaskId>, StoreError> {
        self.due_in(key::DUE, now).await
    }

    pub async fn overdue_judgements(&self, now: Timestamp) -> Result<Vec<TaskId>, StoreError> {
        self.due_in(key::JUDGEMENTS_DUE, now).await
    }

    pub async fn overdue_steps(&self, now: Timestamp) -> Result<Vec<TaskId>, StoreError> {
        self.due_in(key::STEPS_DUE, now).await
    }

    async fn due_in(&self, index: &str, now: Timestamp) -> Result<Vec<TaskId>, StoreError> {
        let end = format!("{index}{}", now.plus_ms(1).sortable());
        let due = self.scan_while(index, None, |key| key < end.as_str()).await?;
        Ok(due.iter().filter_map(|(key, _)| key::task_in(key)).collect())
    }

    pub async fn count(&self, status: Status) -> Result<u64, StoreError> {
        self.tally(&key::tally(status)).await
    }

    pub(crate) async fn tally(&self, key: &str) -> Result<u64, StoreError> {
        let count = self.store.get(key).await?.and_then(|entry| entry.count());
        Ok(count.and_then(|count| count.try_into().ok()).unwrap_or(0))
    }

    /// What a decision needs: the usage of each metered grant that could pay, for a change the allowances
    /// where it was planned, and for a step its run's control.
    pub(crate) async fn readings(
        &self,
        policy: &Policy,
        capability: &str,
        change_at: Option<Place<'_>>,
        step: Option<StepOf>,
    ) -> Result<Readings, StoreError> {
        let mut readings = Readings::default();
        if let Some(key) = step.map(|step| key::control(step.run))
            && let Some(Stored { value, version }) = self.read(&key).await?
        {
            readings.meters.control = value;
            readings.versions.insert(key, version);
        }
        if let Some(place) = change_at {
            let (allowances, version) = self.stored_allowances(&place).await?;
            readings.meters.allowances = allowances;
            readings.versions.extend(version.map(|version| (key::allowances(&place), version)));
        }
        for grant in policy.meters_for(capability) {
            let key = key::usage(&grant.id);
            let entry = self.store.get(&key).await?;
            // Usage that cannot be read is left out, which makes its grant cover nothing.
            let usage = entry.as_ref().map_or(Some(Default::default()), |entry| decode(&key, &entry.value).ok());
            readings.meters.usages.extend(usage.map(|usage| (grant.id.clone(), usage)));
            readings.versions.extend(entry.map(|entry| (key, entry.version)));
        }
        Ok(readings)
    }

    pub(crate) async fn meters(&self, policy: &Policy, task: &Task) -> Result<Readings, StoreError> {
        let mut readings =
            self.readings(policy, &task.capability, task.is_change().then(|| task.place()), task.step).await?;
        let key = key::circuit(task);
        if let Some(Stored { value, version }) = self.read(&key).await? {
            readings.meters.circuit = Some(value);
            readings.versions.insert(key, version);
        }
        Ok(readings)
    }
}

fn listed(status: Status, entries: Vec<(String, Entry)>) -> impl Iterator<Item = Listed> {
    entries.into_iter().filter_map(move |(key, _)| {
        let updated_at = Timestamp::from_sortable(key.rsplit('/').nth(1)?)?;
        Some(Listed { updated_at, id: key::task_in(&key)?, status })
    })
}
