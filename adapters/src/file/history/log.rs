//! The timeline of a selection, with what each task changed.

use melra_core::{
    adapter::DispatchHandle,
    id::TaskId,
    operation::Kind,
    snapshot::summary::ChangeSummary,
    task::{Phase, Status, Task, session::Session},
    time::Timestamp,
};
use serde::Serialize;

use super::{
    patch::{FileDiff, LineCounts},
    selection::{Selection, TaskFilter, TaskSelector, named_task},
    task_changes::{TaskChanges, unseen_path},
    timeline,
    undo_history::UndoHistory,
};
use crate::file::{
    error::{Result, check_not_stopped},
    snapshot::{
        contents::ContentSource,
        context::SnapshotContext,
        path::SnapshotPath,
        state::{Changes, PathState, chunks_of},
        summary::{changes_git_state, named_changes, summarise},
    },
};

/// The lines of a task that changed more than this are not counted, so that a log stays quick.
const MAX_COUNTED_BYTES: u64 = 8 << 20;

/// How much a log says.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct LogOptions {
    /// Whether successful reads are listed too, and the operator's undos that changed nothing.
    pub with_reads: bool,
    pub counts_lines: bool,
    /// The most entries. Of more, the oldest are left out.
    pub limit: usize,
}

#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Log {
    /// Oldest first.
    pub entries: Vec<LogEntry>,
    /// Whether older entries were left out.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub truncated: bool,
}

/// One task in a log. Its texts have been redacted.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct LogEntry {
    pub task_id: TaskId,
    /// When the task ended, or began if it is still running.
    pub at: Timestamp,
    /// A task that an earlier version of MELRA stored has none.
    pub session: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub turn: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub turn_started_at: Option<Timestamp>,
    /// The agent app whose own tool carried the task out, if one did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub app: Option<String>,
    pub summary: String,
    pub status: Status,
    /// The task's error, or why policy denied it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(flatten)]
    pub changes: ChangeSummary,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lines: Option<LineCounts>,
    /// Whether the app never reported the task's end, so that its changes may be the person's.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub uncertain: bool,
    /// Whether the task has changes that an undo could still take back.
    pub undoable: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub undone_by: Option<TaskId>,
}

pub(super) fn log(
    context: &SnapshotContext,
    selection: &Selection,
    options: LogOptions,
    handle: &DispatchHandle,
) -> Result<Log> {
    let reader = EntryReader {
        context,
        wanted: selection.paths.iter().map(|path| path.as_str().into()).collect(),
        options,
        handle,
    };
    let mut found = Vec::new();
    if let TaskSelector::Task(id) = selection.tasks {
        reader.read_some(std::iter::once(named_task(context, id)), &mut found)?;
    } else {
        let filter = TaskFilter::resolve(context, &selection.tasks, handle)?;
        let is_listed = |task: &Task| options.with_reads || !is_idle_undo(task);
        let tasks = filter.latest_tasks(context)?.filter(|task| task.as_ref().map_or(true, is_listed));
        reader.read_some(tasks, &mut found)?;
        for status in [Status::VerifiedSuccess, Status::Partial].into_iter().filter(|_| options.with_reads) {
            let reads = timeline::latest_reads(&context.store, status, filter.since);
            reader.read_some(
                reads.filter(|task| task.as_ref().map_or(true, |task| filter.admits(task.session().as_ref()))),
                &mut found,
            )?;
        }
    }

    found.sort_by_key(|(task, _)| (task.updated_at, task.created_at));
    let excess = found.len().saturating_sub(options.limit);
    let (tasks, mut entries): (Vec<_>, Vec<_>) = found.into_iter().skip(excess).unzip();
    let history = UndoHistory::after(&context.store, &tasks)?;
    for entry in &mut entries {
        entry.undone_by = history.undone_by(entry.task_id).filter(|_| entry.undoable);
        entry.undoable &= entry.undone_by.is_none();
    }
    Ok(Log { entries, truncated: excess > 0 })
}

/// Whether a task is an undo of the operator's that was declined or refused, or that found nothing left to do.
fn is_idle_undo(task: &Task) -> bool {
    let summary = task.notes.result.as_deref().and_then(ChangeSummary::in_result);
    task.session().is_some_and(|session| session.is_operators())
        && (task.ended_undispatched() || summary.is_some_and(|summary| summary == ChangeSummary::default()))
}

struct EntryReader<'a> {
    context: &'a SnapshotContext,
    wanted: Vec<SnapshotPath>,
    options: LogOptions,
    handle: &'a DispatchHandle,
}

impl EntryReader<'_> {
    /// Adds the entries of the first of `tasks` to `found`: one more than the limit, to show that there are more.
    fn read_some(&self, tasks: impl Iterator<Item = Result<Task>>, found: &mut Vec<(Task, LogEntry)>) -> Result<()> {
        let count_before = found.len();
        for task in tasks {
            check_not_stopped(self.handle)?;
            let task = task?;
            found.extend(self.read(&task)?.map(|entry| (task, entry)));
            if found.len() - count_before > self.options.limit {
                break;
            }
        }
        Ok(())
    }

    /// Returns `None` if the task has nothing to do with the wanted paths.
    fn read(&self, task: &Task) -> Result<Option<LogEntry>> {
        let session = task.session();
        let mut entry = LogEntry {
            task_id: task.id,
            at: task.updated_at,
            session: session.as_ref().map(|session| session.id().into()),
            turn: session.as_ref().and_then(|session| session.turn()).map(str::to_owned),
            turn_started_at: session.as_ref().and_then(Session::turn_started_at),
            app: task.app_call().map(|call| call.app),
            summary: task.summary(),
            status: task.status(),
            error: if task.phase == Phase::Blocked {
                Some(task.decision.reason.clone())
            } else {
                task.notes.error.clone()
            },
            changes: task.notes.result.as_deref().and_then(ChangeSummary::in_result).unwrap_or_default(),
            lines: None,
            uncertain: task.has_uncertain_changes(),
            undoable: false,
            undone_by: None,
        };

        let mut contents = ContentSource::new(&self.context.store);
        let Some(mut changes) = TaskChanges::load(self.context, task, &mut contents, self.handle)?.into_net_changes()
        else {
            return Ok(self.names_wanted_path(task, &entry.changes).then_some(entry));
        };
        changes.retain(|path, _| path.is_selected_by(&self.wanted));
        if changes.is_empty() && !self.wanted.is_empty() {
            return Ok(None);
        }

        entry.changes = summarise(&changes, unseen_path(self.context, task)).into_redacted();
        let has_changes = entry.changes.total() > 0 || changes.iter().any(changes_git_state);
        let replaced = changes.values().flat_map(|change| &change.before).flat_map(chunks_of);
        entry.undoable = has_changes && contents.has_all(replaced)?;
        if self.options.counts_lines && entry.undoable {
            entry.lines = count_lines(&changes, &contents);
        }
        Ok(Some(entry))
    }

    /// Judges a task whose changes are not kept by its result, and a file operation by its target.
    fn names_wanted_path(&self, task: &Task, summary: &ChangeSummary) -> bool {
        let target = (task.kind() == Some(Kind::File)).then_some(&task.target);
        let mut named = summary.changed.iter().map(|changed| &changed.path).chain(&summary.not_covered).chain(target);
        self.wanted.is_empty() || named.any(|path| SnapshotPath::from(path.as_str()).is_selected_by(&self.wanted))
    }
}

/// Returns `None` if the changes are too large, have no lines, or are no longer all kept.
fn count_lines(changes: &Changes, contents: &ContentSource<'_>) -> Option<LineCounts> {
    let files = named_changes(changes).flat_map(|(_, change)| change.states()).filter_map(PathState::file);
    if files.map(|file| file.size).sum::<u64>() > MAX_COUNTED_BYTES {
        return None;
    }
    let mut total = None;
    for (path, change) in named_changes(changes) {
        if let Some(lines) = FileDiff::new(path, change, contents).ok()?.lines {
            *total.get_or_insert_default() += lines;
        }
    }
    total.filter(|total| *total != LineCounts::default())
}
