//! Records the workspace around each command, for the kernel.

use std::sync::Arc;

use async_trait::async_trait;
use melra_core::{
    adapter::DispatchHandle,
    id::TaskId,
    policy::Policy,
    snapshot::{
        recorder::{CommandRecorder, NotUndoable, SnapshotProgress},
        summary::ChangeSummary,
    },
    store::StoreError,
};

use super::{WorkspaceHistory, task_changes::unseen_path};
use crate::file::{
    error::{FileError, Result},
    snapshot::{
        command::CommandRecord,
        context::SnapshotContext,
        record::{StoredRecord, UndoRecord},
        scan::ScanGoal,
        summary::summarise,
    },
};

#[async_trait]
impl CommandRecorder for WorkspaceHistory {
    async fn record_before(&self) -> Result<Arc<[u8]>, NotUndoable> {
        let context = self.context();
        if !context.store.policy.rules.records_commands() {
            return Err(NotUndoable::TurnedOff);
        }
        let recorded = context
            .run_while_awaited(|context, handle| UndoRecord::Command(context.scan(ScanGoal::Whole, handle)?).encode());
        recorded.await.map_err(|error| match error {
            FileError::Snapshot(reason) => reason,
            FileError::Store(StoreError::Full { .. }) => NotUndoable::DiskFull,
            error => NotUndoable::Failed(error.to_string()),
        })
    }

    async fn record_after(&self, task: TaskId) -> Option<ChangeSummary> {
        match self.context().run_while_awaited(move |context, handle| summarise_command(context, task, handle)).await {
            Ok(summary) => summary,
            // Whoever next looks at the task's changes tries again.
            Err(error) => {
                tracing::warn!("what task {task} changed is not recorded yet: {error}");
                Some(whole_workspace_unrecorded())
            }
        }
    }

    fn progress(&self) -> Option<SnapshotProgress> {
        self.context().progress()
    }

    fn set_policy(&self, policy: &Arc<Policy>) {
        self.context.replace_with(|context| context.with_other_policy(policy).map(Arc::new));
    }
}

fn summarise_command(
    context: &SnapshotContext,
    task: TaskId,
    handle: &DispatchHandle,
) -> Result<Option<ChangeSummary>> {
    let Some(StoredRecord { claimed_at, version, record: UndoRecord::Command(start) }) =
        UndoRecord::load(&context.store, task)?
    else {
        return Ok(None);
    };
    let Some(task) = &context.store.task(task)? else { return Ok(None) };
    let span = CommandRecord { task, start, claimed_at, version }.span(context, None, handle)?;
    let Some(span) = span else { return Ok(Some(whole_workspace_unrecorded())) };
    Ok(Some(summarise(&span.net_changes(), unseen_path(context, task))))
}

fn whole_workspace_unrecorded() -> ChangeSummary {
    ChangeSummary::unrecorded(vec![".".into()])
}
