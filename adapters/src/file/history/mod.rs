//! What has happened to a workspace's files, for the kernel to record and for a person to look at.

mod diff;
mod log;
mod patch;
mod recorder;
mod selection;
pub(super) mod task_changes;
pub(super) mod timeline;
pub(super) mod undo_history;

use std::sync::Arc;

pub use diff::SelectionDiff;
pub use log::{Log, LogEntry, LogOptions};
use melra_core::{
    id::TaskId,
    operation::file::UndoSelection,
    store::Records,
    task::{Phase, Task},
};
pub use patch::{FileDiff, LineCounts};
pub use selection::{Selection, TaskSelector};

use super::{error::FileError, snapshot::context::SnapshotContext};
use crate::{AdapterContext, replaceable::Replaceable};
use undo_history::UndoHistory;

/// The snapshots and the timeline of one workspace. It is cheap to clone.
///
/// Give one to the kernel as its recorder, and a clone to
/// [`FileAdapter::with_history`](super::FileAdapter::with_history).
#[derive(Clone)]
pub struct WorkspaceHistory {
    context: Arc<Replaceable<SnapshotContext>>,
}

/// Why a workspace's history could not be read. The text starts with a stable code.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct HistoryError(#[from] FileError);

impl WorkspaceHistory {
    pub fn new(context: AdapterContext, records: Records) -> Self {
        Self { context: Arc::new(Replaceable::new(SnapshotContext::new(context, records))) }
    }

    /// The context under the present policy.
    pub(super) fn context(&self) -> Arc<SnapshotContext> {
        self.context.get()
    }

    /// Whether no change, failure or denial has been recorded in the workspace.
    pub async fn is_empty(&self) -> Result<bool, HistoryError> {
        let context = self.context();
        let first = context.run_while_awaited(|context, handle| {
            let all = selection::TaskFilter::resolve(context, &TaskSelector::All, handle)?;
            all.latest_tasks(context)?.next().transpose()
        });
        Ok(first.await?.is_none())
    }

    /// Lists the selected changes, failures and denials.
    pub async fn log(&self, selection: Selection, options: LogOptions) -> Result<Log, HistoryError> {
        Ok(self
            .context()
            .run_while_awaited(move |context, handle| log::log(context, &selection, options, handle))
            .await?)
    }

    /// The net change of a selection. Without `with_patches`, only its lines are counted.
    pub async fn diff(&self, selection: Selection, with_patches: bool) -> Result<SelectionDiff, HistoryError> {
        Ok(self
            .context()
            .run_while_awaited(move |context, handle| diff::diff(context, &selection, with_patches, handle))
            .await?)
    }

    /// Names the tasks that are selected now, so that an undo takes back just what the person is shown.
    pub async fn select_for_undo(&self, selection: Selection) -> Result<UndoSelection, HistoryError> {
        let Selection { tasks, paths } = selection;
        let tasks = self
            .context()
            .run_while_awaited(move |context, handle| selection::changing_tasks(context, &tasks, handle))
            .await?;
        let mut selection = UndoSelection::of_tasks(tasks.iter().map(|task| task.id).collect());
        selection.paths = paths;
        Ok(selection)
    }

    /// Finds the undos of these tasks that were cut off, and whose outcome is still unknown.
    pub async fn interrupted_undos(&self, selection: UndoSelection) -> Result<Vec<TaskId>, HistoryError> {
        let context = self.context();
        let found = context.run_while_awaited(move |context, _| {
            let tasks = super::undo::change_sets::load_tasks(context, &selection)?;
            let history = UndoHistory::after(&context.store, &tasks)?;
            let is_parked = |undo: &&Task| matches!(undo.phase, Phase::Parked { .. });
            Ok(history.partial_undos_of(&selection.task_ids).filter(is_parked).map(|undo| undo.id).collect())
        });
        Ok(found.await?)
    }
}
