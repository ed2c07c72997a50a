//! The right to advance a run. It lasts until it is given back or its process dies; no clock is involved.

use melra_core::{
    id::{ProcessId, RunId},
    store::{Expect, Version, Write},
    task::records::{Stored, put},
};
use melra_workflows::{WorkflowError, records::key};

use super::journal::Riders;
use crate::Ledger;

pub(super) struct Lease {
    key: String,
    /// As last read or written. Every commit of the coordinator expects it.
    version: Option<Version>,
    /// Who held it and never gave it back.
    pub abandoned_by: Option<ProcessId>,
}

impl Lease {
    /// A lease in this process's name is free too: a run has one coordinator here, and that is the caller.
    pub(super) async fn find_free(ledger: &Ledger, workspace: &str, run: RunId) -> Result<Self, WorkflowError> {
        let key = format!("{}{run}", key::leases(workspace));
        let (abandoned_by, version) =
            ledger.read(&key).await?.map(|Stored { value, version }| (value, version)).unzip();
        match abandoned_by {
            Some(holder) if holder != ledger.store.process() && ledger.store.is_alive(holder).await? => {
                Err(WorkflowError::LeaseHeld)
            }
            _ => Ok(Self { key, version, abandoned_by }),
        }
    }

    pub(super) fn is_at(&self, key: &str) -> bool {
        self.key == key
    }

    pub(super) fn kept(&self) -> Riders {
        Riders { expects: vec![Expect { key: self.key.clone(), version: self.version }], writes: Vec::new() }
    }

    pub(super) fn taken_by(&self, process: ProcessId) -> Riders {
        Riders { writes: vec![put(self.key.clone(), &process)], ..self.kept() }
    }

    pub(super) fn was_taken(&mut self, version: Version) {
        self.version = Some(version);
    }

    pub(super) fn given_back(&self) -> Riders {
        Riders { writes: vec![Write::Delete { key: self.key.clone() }], ..self.kept() }
    }
}
