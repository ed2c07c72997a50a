//! The right to advance a run. A lease lasts until it is released or its process dies; no clock is involved.

use melra_core::{
    id::{ProcessId, RunId},
    store::{Expect, Version, Write},
    task::records::put,
};

use super::{journal::CommitExtras, store::RunStore};
use crate::{WorkflowError, records::key};

/// A run's lease record, as this process last read or wrote it.
pub(super) struct Lease {
    pub key: String,
    /// Every commit of the coordinator expects this version, so those commits fail once another process has taken the
    /// lease.
    pub version: Option<Version>,
    /// The process that held the lease and never released it.
    pub abandoned_by: Option<ProcessId>,
}

impl Lease {
    /// Reads a run's lease, and fails if another process that is alive holds it.
    ///
    /// A lease in this process's own name counts as abandoned, because a process has only one coordinator for a run,
    /// and that is the caller.
    pub(super) async fn read_if_free(
        store: &impl RunStore,
        workspace: &str,
        run: RunId,
    ) -> Result<Self, WorkflowError> {
        let key = key::lease(workspace, run);
        let Some(stored) = store.read_record::<ProcessId>(&key).await? else {
            return Ok(Self { key, version: None, abandoned_by: None });
        };

        let owner = stored.value;
        if owner != store.process() && store.is_alive(owner).await? {
            return Err(WorkflowError::LeaseHeld);
        }
        Ok(Self { key, version: Some(stored.version), abandoned_by: Some(owner) })
    }

    /// Returns what a commit must carry so that it lands only while the lease is unchanged.
    pub(super) fn extras_to_keep(&self) -> CommitExtras {
        let unchanged = Expect { key: self.key.clone(), version: self.version };
        CommitExtras { expects: vec![unchanged], writes: Vec::new() }
    }

    /// Returns what a commit must carry to give the lease to `process`.
    pub(super) fn extras_to_take(&self, process: ProcessId) -> CommitExtras {
        CommitExtras { writes: vec![put(self.key.clone(), &process)], ..self.extras_to_keep() }
    }

    /// Returns what a commit must carry to release the lease.
    pub(super) fn extras_to_release(&self) -> CommitExtras {
        CommitExtras { writes: vec![Write::Delete { key: self.key.clone() }], ..self.extras_to_keep() }
    }
}
