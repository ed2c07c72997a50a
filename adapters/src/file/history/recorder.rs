//! Records the workspace around each command, for the kernel.

use std::{path::PathBuf, sync::Arc};

use async_trait::async_trait;
use melra_core::{
    adapter::DispatchHandle,
    id::TaskId,
    policy::Policy,
    snapshot::{
        recorder::{CommandRecorder, NotUndoable, SnapshotProgress},
        summary::{ChangeSummary, MAX_LISTED_PATHS},
    },
    store::{StoreError, Version},
    time::Timestamp,
};

use super::{
    WorkspaceHistory,
    task_changes::{TaskChanges, unseen_path},
    timeline,
};
use crate::file::{
    error::{FileError, Result},
    snapshot::{
        command::CommandRecord,
        contents::ContentSource,
        context::SnapshotContext,
        named_paths::NamedPaths,
        record::{StoredRecord, UndoRecord},
        scan::ScanGoal,
        state::{Changes, append_change},
        summary::{named_changes, summarise},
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
        recorded.await.map_err(why_not_undoable)
    }

    async fn record_paths_before(&self, paths: Vec<PathBuf>) -> Result<Arc<[u8]>, NotUndoable> {
        let context = self.context();
        if context.store.policy.rules.undo.max_age_days == 0 {
            return Err(NotUndoable::TurnedOff);
        }
        let recorded = context.run_while_awaited(move |context, handle| {
            UndoRecord::NamedPaths(NamedPaths::record(context, &paths, handle)?).encode()
        });
        recorded.await.map_err(why_not_undoable)
    }

    async fn record_after(&self, task: TaskId) -> Option<ChangeSummary> {
        self.record_end(task, EndOfTask::Known).await
    }

    async fn record_after_unreported(&self, task: TaskId) -> Option<ChangeSummary> {
        self.record_end(task, EndOfTask::Unreported).await
    }

    fn progress(&self) -> Option<SnapshotProgress> {
        self.context().progress()
    }

    fn set_policy(&self, policy: &Arc<Policy>) {
        self.context.replace_with(|context| context.with_other_policy(policy).map(Arc::new));
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum EndOfTask {
    /// It has just ended.
    Known,
    /// It ended at some time since its claim, if it ran at all.
    Unreported,
}

impl WorkspaceHistory {
    async fn record_end(&self, task: TaskId, end: EndOfTask) -> Option<ChangeSummary> {
        match self.context().run_while_awaited(move |context, handle| summarise_task(context, task, end, handle)).await
        {
            Ok(summary) => summary,
            // Whoever next looks at a command's changes tries again.
            Err(error) => {
                tracing::warn!("what task {task} changed is not recorded yet: {error}");
                Some(whole_workspace_unrecorded())
            }
        }
    }
}

fn why_not_undoable(error: FileError) -> NotUndoable {
    match error {
        FileError::Snapshot(reason) => reason,
        FileError::Store(StoreError::Full { .. }) => NotUndoable::DiskFull,
        error => NotUndoable::Failed(error.to_string()),
    }
}

fn summarise_task(
    context: &SnapshotContext,
    id: TaskId,
    end: EndOfTask,
    handle: &DispatchHandle,
) -> Result<Option<ChangeSummary>> {
    let store = &context.store;
    let Some(StoredRecord { claimed_at, version, record }) = UndoRecord::load(store, id)? else { return Ok(None) };
    let Some(task) = &store.task(id)? else { return Ok(None) };
    let later = match end {
        EndOfTask::Known => None,
        EndOfTask::Unreported => Some(changes_of_later_tasks(context, claimed_at, version, handle)?),
    };
    match record {
        UndoRecord::Command(start) => {
            let record = CommandRecord { task, start, claimed_at, version, later_changes: later.as_ref() };
            let Some(span) = record.span(context, None, handle)? else { return Ok(Some(whole_workspace_unrecorded())) };
            let changes = span.net_changes();
            let mut summary = summarise(&changes, unseen_path(context, task));
            // The terminal adapter finds these for a command that MELRA runs.
            if task.app_call().is_some() {
                summary.denied_paths_changed = denied_paths(&store.policy, &changes);
            }
            Ok(Some(summary))
        }
        UndoRecord::NamedPaths(named) => {
            named.record_end(context, id, version, &later.unwrap_or_default(), handle)?;
            summarise_task(context, id, EndOfTask::Known, handle)
        }
        UndoRecord::Files(files) => Ok(Some(summarise(&files.changes, None))),
        UndoRecord::Released(_) => Ok(None),
    }
}

/// The net changes of the tasks that have ended, and whose undo records were stored after `version`.
fn changes_of_later_tasks(
    context: &SnapshotContext,
    since: Timestamp,
    version: Version,
    handle: &DispatchHandle,
) -> Result<Changes> {
    let store = &context.store;
    let mut later = Vec::new();
    for entry in timeline::entries_since(store, since)? {
        if let Some(record) = UndoRecord::load(store, entry.task)?.filter(|record| record.version > version)
            && let Some(task) = store.task(entry.task)?
        {
            let changes = TaskChanges::load(context, &task, &mut ContentSource::new(store), handle)?;
            later.extend(changes.into_net_changes().map(|changes| (record.version, changes)));
        }
    }
    later.sort_by_key(|(version, _)| *version);
    let mut net = Changes::new();
    for (path, change) in later.into_iter().flat_map(|(_, changes)| changes) {
        append_change(&mut net, path, change);
    }
    Ok(net)
}

/// The first of the changed paths that a rule denies to every command.
fn denied_paths(policy: &Policy, changes: &Changes) -> Vec<String> {
    let denied = named_changes(changes).filter(|(path, change)| {
        policy.denies_change_of(&policy.workspace.join(path.as_path()), change.is_of_folder(), change.after.is_none())
    });
    denied.map(|(path, _)| path.to_string()).take(MAX_LISTED_PATHS).collect()
}

fn whole_workspace_unrecorded() -> ChangeSummary {
    ChangeSummary::unrecorded(vec![".".into()])
}
