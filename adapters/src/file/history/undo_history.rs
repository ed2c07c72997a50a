//! Knows which tasks have been undone, and by which undo.

use std::collections::{BTreeMap, BTreeSet};

use melra_core::{id::TaskId, task::Task};

use super::{task_changes::is_unfinished, timeline};
use crate::file::{
    error::Result,
    snapshot::{
        outline::UndoOutline,
        record::{StoredRecord, UndoRecord},
        store::SnapshotStore,
    },
};

#[derive(Default)]
pub(crate) struct UndoHistory {
    undone_by: BTreeMap<TaskId, TaskId>,
    /// The undos that were cut off, narrowed to some paths or left conflicts, and have not been undone themselves.
    partial: Vec<(Task, UndoOutline)>,
}

impl UndoHistory {
    /// Reads the undos that came after any of `tasks`.
    pub(crate) fn after(store: &SnapshotStore, tasks: &[Task]) -> Result<Self> {
        let mut history = Self::default();
        let Some(since) = tasks.iter().map(|task| task.created_at).min() else { return Ok(history) };

        let mut undos = Vec::new();
        for entry in timeline::entries_since(store, since)?.into_iter().filter(|entry| entry.value.is_undo) {
            if let Some(StoredRecord { record: UndoRecord::Files(files), version, .. }) =
                UndoRecord::load(store, entry.task)?
                && let Some(outline) = files.undo.filter(|_| !files.changes.is_empty())
                && let Some(undo) = store.task(entry.task)?
            {
                undos.push((version, undo, *outline));
            }
        }

        // The newest comes first, because it decides whether an older one still counts.
        undos.sort_by_key(|(version, ..)| std::cmp::Reverse(*version));
        for (_, undo, outline) in undos {
            if history.undone_by.contains_key(&undo.id) {
                continue;
            }
            if is_unfinished(&undo) || outline.is_narrowed || !outline.skipped.is_empty() {
                history.partial.push((undo, outline));
                continue;
            }
            for task in outline.tasks.into_iter().chain(outline.finished_by_tasks) {
                history.undone_by.entry(task).or_insert(undo.id);
            }
        }
        Ok(history)
    }

    /// The undo that has taken back all of `task`, unless that has been undone in turn.
    pub(crate) fn undone_by(&self, task: TaskId) -> Option<TaskId> {
        self.undone_by.get(&task).copied()
    }

    /// The undos that took back a part of some of `tasks`, and nothing of any other task.
    pub(crate) fn partial_undos_of<'a>(&'a self, tasks: &[TaskId]) -> impl Iterator<Item = &'a Task> + use<'a> {
        let tasks: BTreeSet<_> = tasks.iter().copied().collect();
        let is_of_these = move |outline: &UndoOutline| {
            !outline.tasks.is_empty() && outline.tasks.iter().all(|task| tasks.contains(task))
        };
        self.partial.iter().filter(move |(_, outline)| is_of_these(outline)).map(|(undo, _)| undo)
    }
}
