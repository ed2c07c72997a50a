//! The start of an advance: load the run, check that it may move, and take its lease, which is the sole right to
//! advance the run.

use std::{sync::Arc, time::Duration};

use melra_core::{
    id::{ProcessId, RunId},
    location::WorkspaceLocation,
    refusal::Refusal,
    store::StoreError,
};

use super::{journal::Journal, lease::Lease, store::RunStore};
use crate::{AdvanceScope, Run, Until, Workflow, WorkflowError, records::RunHead};

/// The result of opening a run.
pub enum Opening {
    /// The run has ended, so there is nothing to advance.
    Ended(Box<Run>),
    Ready(Box<OpenRun>),
}

/// A loaded run that a [`super::Coordinator`] can be started on.
pub struct OpenRun {
    pub(super) workflow: Arc<Workflow>,
    pub(super) journal: Journal,
    pub(super) lease: Lease,
    pub(super) scope: AdvanceScope,
}

impl OpenRun {
    /// Returns the process whose advance of this run was cut short, if there was one.
    pub fn abandoned_by(&self) -> Option<ProcessId> {
        self.lease.abandoned_by
    }

    /// Returns how much active time the run has left, if its definition sets a budget.
    pub fn remaining_budget(&self) -> Option<Duration> {
        let budget_ms = self.workflow.max_duration_ms?;
        Some(Duration::from_millis(budget_ms.saturating_sub(self.journal.head.value.active_ms)))
    }
}

/// Opens a run for an advance by a process that works at `place`.
///
/// With no `until`, the run is opened only to rebuild its nodes. A rebuild starts nothing, so it takes no lease and
/// keeps no advance out. `load_workflow` is called once the lease is known to be free, and may refuse the run.
pub async fn open_run<Loading>(
    store: &impl RunStore,
    id: RunId,
    until: Option<Until>,
    place: &WorkspaceLocation<'_>,
    load_workflow: impl Fn() -> Loading,
) -> Result<Opening, WorkflowError>
where
    Loading: Future<Output = Result<Arc<Workflow>, WorkflowError>>,
{
    let is_advance = until.is_some();
    loop {
        let mut journal = Journal::load(store, id).await?;
        let head = &journal.head.value;
        if is_advance {
            if head.status.has_ended() {
                return Ok(Opening::Ended(Box::new(journal.log.into_run())));
            }
            check_may_advance(head, place)?;
        }

        let mut lease = Lease::read_if_free(store, &head.place().storage_name(), id).await?;
        let workflow = load_workflow().await?;
        if is_advance {
            match journal.save(store, head.active_ms, lease.extras_to_take(store.process())).await {
                Ok(saved) => lease.version = Some(saved.version),
                // Another process changed the run or took the lease meanwhile, so both are read again.
                Err(StoreError::Conflict { .. }) => continue,
                Err(error) => return Err(error.into()),
            }
        }

        // An advance that was cut short may have finished steps whose events it never saved.
        let scope = AdvanceScope { rebuilds: lease.abandoned_by.is_some() || !is_advance, until };
        return Ok(Opening::Ready(Box::new(OpenRun { workflow, journal, lease, scope })));
    }
}

/// Refuses a run that is halted, or that belongs to another workspace than `place`.
fn check_may_advance(head: &RunHead, place: &WorkspaceLocation<'_>) -> Result<(), WorkflowError> {
    if let Some(halt) = head.status.halt() {
        return Err(Refusal::WorkflowHalted(halt).into());
    }
    if !head.place().belongs_to(place) {
        return Err(WorkflowError::WorkspaceMismatch(head.place().to_string()));
    }
    Ok(())
}
