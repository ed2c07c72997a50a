//! Gathers the changes that an undo takes back, in the order in which they were made.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::RangeInclusive,
};

use melra_core::{
    adapter::DispatchHandle,
    id::TaskId,
    operation::file::UndoSelection,
    store::Version,
    task::{Task, undo::UndoUnavailable},
    time::Timestamp,
};

use super::{
    overlaps::{RunTimes, find_overlapped},
    revert::{MergeRule, PathRevisions},
};
use crate::file::{
    error::{FileError, Result, check_not_stopped},
    history::{
        task_changes::{TaskChanges, effect_beyond_files, is_unfinished, was_cut_off},
        undo_history::UndoHistory,
    },
    snapshot::{
        command::CommandSpan,
        contents::ContentSource,
        context::SnapshotContext,
        git_layout::GitPath,
        journal::{self, StoredJournalEntry},
        outline::{NotUndoneReason, OthersIncludedReason, TaskRemark, UndoOutline},
        path::SnapshotPath,
        scan::ScanGoal,
        state::{Changes, append_change},
    },
};

/// What one file operation changed, or what one scan found.
pub(crate) struct ChangeSet {
    /// The version of the commit that stored it, which orders it among the others.
    pub(crate) version: Version,
    pub(crate) role: ChangeSetRole,
    pub(crate) changes: Changes,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ChangeSetRole {
    Selected,
    /// It is selected, but its task was cut off, so only some of its changes may have been made.
    Unfinished,
    /// It is not taken back. It only says what has happened to git's files since.
    Others,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum LoadPurpose {
    /// What earlier undos have done already is taken into account.
    Undo,
    /// As `Undo`, but a file operation is judged by its files alone, as someone may have made its change again.
    UndoOfNamedTask,
    /// The changes are wanted as they were made.
    Diff,
}

/// The changes of a selection.
#[derive(Default)]
pub(crate) struct SelectedChanges {
    /// Oldest first.
    pub(crate) change_sets: Vec<ChangeSet>,
    pub(crate) outline: UndoOutline,
    /// The paths that the selection is narrowed to.
    pub(crate) wanted: Vec<SnapshotPath>,
    /// The paths of released records that are no longer as their tasks left them.
    pub(crate) conflicts: BTreeSet<SnapshotPath>,
    /// Whether some selected task has changes that are known, whether or not they have been undone already.
    pub(crate) has_known_changes: bool,
    pub(super) run_times: RunTimes,
    pub(super) merging: MergeRule,
    /// The change sets of file operations, until it is known which of their paths the commands cover.
    operations: Vec<(TaskId, ChangeSet)>,
    /// The selected entries of the journal, by the time at which their scan began.
    scans: BTreeMap<i64, ChangeSet>,
    selected_entries: BTreeSet<Version>,
    /// The selected commands that changed something, with when they ran.
    commands: Vec<(TaskId, RangeInclusive<Timestamp>)>,
    /// The interrupted undos that a selected undo finished.
    finished_undos: BTreeSet<TaskId>,
    /// For each file operation that ran during a selected command, the paths for which the command's changes cover it.
    covered_by_commands: BTreeMap<TaskId, BTreeSet<SnapshotPath>>,
}

impl SelectedChanges {
    /// Loads what `tasks` changed at the selection's paths, for `purpose`.
    pub(crate) fn load(
        context: &SnapshotContext,
        selection: &UndoSelection,
        tasks: &[Task],
        purpose: LoadPurpose,
        contents: &mut ContentSource<'_>,
        handle: &DispatchHandle,
    ) -> Result<Self> {
        let mut selected =
            Self { wanted: selection.paths.iter().map(|path| path.as_str().into()).collect(), ..Self::default() };
        selected.outline.is_narrowed = !selected.wanted.is_empty();
        let history = match purpose {
            LoadPurpose::Undo | LoadPurpose::UndoOfNamedTask => UndoHistory::after(&context.store, tasks)?,
            LoadPurpose::Diff => UndoHistory::default(),
        };
        let selected_ids: BTreeSet<_> = tasks.iter().map(|task| task.id).collect();

        for task in tasks {
            check_not_stopped(handle)?;
            if history.undone_by(task.id).is_some_and(|undo| !selected_ids.contains(&undo)) {
                selected.has_known_changes = true;
                if purpose != LoadPurpose::UndoOfNamedTask || !task.is_file_change() {
                    continue;
                }
                // A merge would take the same lines out a second time.
                selected.merging = MergeRule::Never;
            }
            selected.outline.tasks.push(task.id);
            selected.add_task(context, task, purpose, contents, handle)?;
        }

        // An undo and the interrupted ones that it finished are one change to whoever ran them.
        for id in std::mem::take(&mut selected.finished_undos) {
            if !selected_ids.contains(&id)
                && let Some(undo) = context.store.task(id)?
            {
                selected.outline.finished_by_tasks.push(id);
                selected.add_task(context, &undo, purpose, contents, handle)?;
            }
        }

        // An undo that did only a part is taken back too, so that this one starts from what the tasks left.
        for partial in history.partial_undos_of(&selected.outline.tasks) {
            if !selected_ids.contains(&partial.id)
                && let TaskChanges::Files { version, files } = TaskChanges::load(context, partial, contents, handle)?
            {
                selected.outline.finishes.extend(is_unfinished(partial).then_some(partial.id));
                selected.add_operation(partial, version, files.changes);
            }
        }
        if purpose != LoadPurpose::Diff {
            let overlapped = find_overlapped(&context.store, &selected.commands, &selected_ids)?;
            let remark = |task| TaskRemark::new(task, OthersIncludedReason::Overlapped);
            let remarks = tasks.iter().filter(|task| overlapped.contains(&task.id)).map(remark);
            selected.outline.may_include_others.extend(remarks);
        }

        selected.join_change_sets();
        selected.narrow_and_sort();
        Ok(selected)
    }

    /// Makes one list of the operations and the scans, in which no change comes twice.
    fn join_change_sets(&mut self) {
        for (task, mut change_set) in std::mem::take(&mut self.operations) {
            if let Some(covered) = self.covered_by_commands.get(&task) {
                change_set.changes.retain(|path, _| !covered.contains(path));
            }
            self.change_sets.push(change_set);
        }
        self.change_sets.extend(std::mem::take(&mut self.scans).into_values());
    }

    fn add_task(
        &mut self,
        context: &SnapshotContext,
        task: &Task,
        purpose: LoadPurpose,
        contents: &mut ContentSource<'_>,
        handle: &DispatchHandle,
    ) -> Result<()> {
        let mut left_because = effect_beyond_files(context, task);
        match TaskChanges::load(context, task, contents, handle)? {
            TaskChanges::Files { version, files } => {
                self.has_known_changes |= !files.changes.is_empty();
                self.finished_undos.extend(files.undo.into_iter().flat_map(|outline| outline.finishes));
                self.add_operation(task, version, files.changes);
            }
            TaskChanges::Command(span) => self.add_command(task, span),
            TaskChanges::ChangedSinceRelease { targets } => {
                self.has_known_changes = true;
                self.conflicts.extend(targets.last().map(|path| path.as_str().into()));
            }
            TaskChanges::StillRunning if purpose != LoadPurpose::Diff => {
                return Err(FileError::UndoOfRunningTask(task.id));
            }
            TaskChanges::StillRunning => left_because = Some(NotUndoneReason::StillRunning),
            TaskChanges::NothingKept => left_because = Some(NotUndoneReason::NothingKept),
            TaskChanges::None => {}
        }
        if let Some(reason) = left_because {
            self.outline.not_undone.push(TaskRemark::new(task, reason));
        }
        Ok(())
    }

    fn add_operation(&mut self, task: &Task, version: Version, changes: Changes) {
        let role = if is_unfinished(task) { ChangeSetRole::Unfinished } else { ChangeSetRole::Selected };
        self.run_times.add(task.created_at, task.updated_at);
        if task.has_uncertain_changes() && !changes.is_empty() {
            self.outline.may_include_others.push(TaskRemark::new(task, OthersIncludedReason::Uncertain));
        }
        self.operations.push((task.id, ChangeSet { version, role, changes }));
    }

    fn add_command(&mut self, task: &Task, CommandSpan { claimed_at, end, entries }: CommandSpan) {
        let ended_at = Timestamp(end.ended_at_ms);
        self.run_times.add(claimed_at, ended_at);
        if !entries.is_empty() {
            self.commands.push((task.id, claimed_at..=ended_at));
            let mut changes = entries.iter().flat_map(|stored| &stored.entry.changes);
            if task.has_uncertain_changes() && changes.any(|journaled| !end.others_paths.contains(&journaled.path)) {
                self.outline.may_include_others.push(TaskRemark::new(task, OthersIncludedReason::Uncertain));
            } else if was_cut_off(task) {
                self.outline.may_include_others.push(TaskRemark::new(task, OthersIncludedReason::CutOff));
            }
        }

        let mut paths = BTreeSet::new();
        for StoredJournalEntry { version, entry, .. } in entries {
            self.selected_entries.insert(version);
            // Commands that overlap share scans, and a large scan has several entries, in which no path comes twice.
            let new_change_set = || ChangeSet { version, role: ChangeSetRole::Selected, changes: Changes::new() };
            let change_set = self.scans.entry(entry.scan_at_ns).or_insert_with(new_change_set);
            for journaled in entry.changes.into_iter().filter(|journaled| !end.others_paths.contains(&journaled.path)) {
                self.has_known_changes = true;
                if !end.concurrent_operations.is_empty() {
                    paths.insert(journaled.path.clone());
                }
                change_set.changes.insert(journaled.path, journaled.change);
            }
        }
        for operation in end.concurrent_operations {
            self.covered_by_commands.entry(operation).or_default().extend(paths.iter().cloned());
        }
    }

    pub(super) fn narrow_and_sort(&mut self) {
        for change_set in &mut self.change_sets {
            change_set.changes.retain(|path, _| path.is_selected_by(&self.wanted));
        }
        self.conflicts.retain(|path| path.is_selected_by(&self.wanted));
        self.change_sets.sort_by_key(|change_set| change_set.version);
    }

    /// If the selection has changed git's files, adds what everybody else has done to them since.
    pub(super) fn add_others_git_change_sets(
        &mut self,
        context: &SnapshotContext,
        handle: &DispatchHandle,
    ) -> Result<()> {
        let changes_git = |change_set: &&ChangeSet| change_set.changes.keys().any(|path| GitPath::of(path).is_some());
        let Some(first_version) = self.change_sets.iter().find(changes_git).map(|change_set| change_set.version) else {
            return Ok(());
        };
        // A workspace in which no command has run has no journal.
        if journal::read_head(&context.store)?.is_none() {
            return Ok(());
        }

        let listing_id = context.scan(ScanGoal::AsMuchAsFits, handle)?.listing_id;
        for stored in journal::latest_entries(&context.store, listing_id) {
            let StoredJournalEntry { version, entry, .. } = stored?;
            if version < first_version {
                break;
            }
            if !self.selected_entries.contains(&version) {
                let in_git = entry.changes.into_iter().filter(|journaled| GitPath::of(&journaled.path).is_some());
                let changes = in_git.map(|journaled| (journaled.path, journaled.change)).collect();
                self.change_sets.push(ChangeSet { version, role: ChangeSetRole::Others, changes });
            }
        }
        self.change_sets.sort_by_key(|change_set| change_set.version);
        Ok(())
    }

    pub(crate) fn selected(&self) -> impl Iterator<Item = &ChangeSet> {
        self.change_sets.iter().filter(|change_set| change_set.role != ChangeSetRole::Others)
    }

    /// The selected changes of each path.
    pub(crate) fn revisions(&self) -> BTreeMap<SnapshotPath, PathRevisions> {
        let mut by_path = BTreeMap::<_, PathRevisions>::new();
        for change_set in self.selected() {
            for (path, change) in &change_set.changes {
                by_path
                    .entry(path.clone())
                    .or_default()
                    .push(change.clone(), change_set.role == ChangeSetRole::Unfinished);
            }
        }
        by_path
    }

    /// The first state and the last of each path, whatever others did in between.
    pub(super) fn net_changes(&self) -> Changes {
        let mut net = Changes::new();
        for (path, change) in self.selected().flat_map(|change_set| &change_set.changes) {
            append_change(&mut net, path.clone(), change.clone());
        }
        net
    }
}

/// The change sets that are not taken back.
pub(super) fn of_others(change_sets: &[ChangeSet]) -> impl Iterator<Item = &ChangeSet> {
    change_sets.iter().filter(|change_set| change_set.role == ChangeSetRole::Others)
}

/// Reads the selected tasks, which must be this workspace's. One that has been pruned since is left out.
pub(crate) fn load_tasks(context: &SnapshotContext, selection: &UndoSelection) -> Result<Vec<Task>> {
    let mut tasks = Vec::new();
    for id in &selection.task_ids {
        match context.store.task(*id)? {
            Some(task) if task.belongs_to(&context.store.policy) => tasks.push(task),
            Some(task) => return Err(UndoUnavailable::Elsewhere(task.workspace_mismatch()).into()),
            None if selection.only_task().is_some() => return Err(UndoUnavailable::NoTask.into()),
            None => {}
        }
    }
    Ok(tasks)
}
