//! Finds the tasks that a person means by an id, a time, a session or a turn.

use std::collections::BTreeSet;

use melra_core::{
    adapter::DispatchHandle,
    id::TaskId,
    task::{Task, session::Session, undo::UndoUnavailable},
    time::Timestamp,
};

use super::{
    task_changes::{TaskChanges, effect_beyond_files, runs_git},
    timeline,
};
use crate::file::{
    error::{FileError, Result, check_not_stopped},
    snapshot::{
        contents::ContentSource,
        context::SnapshotContext,
        path::SnapshotPath,
        state::{Changes, StateChange, UncoveredEntry, UncoveredReason},
        summary::{changes_git_state, named_changes, uncovered_changes},
    },
};

/// Which of a workspace's tasks are meant.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum TaskSelector {
    All,
    Task(TaskId),
    /// The tasks that ended at or after this time, and those that are still running.
    Since(Timestamp),
    /// The session with this id, or the only one whose id starts with it.
    Session(String),
    /// The latest session in which an agent changed something.
    LastSession,
    /// The latest turn in which an agent changed something.
    LastTurn,
}

/// Some tasks, narrowed to their changes at, below or above some paths.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Selection {
    pub tasks: TaskSelector,
    /// Relative to the workspace. Without any, nothing is narrowed.
    pub paths: Vec<String>,
}

impl Selection {
    pub fn new(tasks: TaskSelector, paths: Vec<String>) -> Self {
        Self { tasks, paths }
    }
}

/// A selector whose session or turn has been looked up.
pub(super) struct TaskFilter {
    pub(super) since: Timestamp,
    session: Option<String>,
    /// The session in the one turn that is wanted.
    turn: Option<Session>,
}

impl TaskFilter {
    /// `selector` must not be a single task's.
    pub(super) fn resolve(context: &SnapshotContext, selector: &TaskSelector, handle: &DispatchHandle) -> Result<Self> {
        timeline::backfill(&context.store)?;
        let all = Self { since: Timestamp(0), session: None, turn: None };
        Ok(match selector {
            TaskSelector::All | TaskSelector::Task(_) => all,
            TaskSelector::Since(since) => Self { since: *since, ..all },
            TaskSelector::Session(prefix) => Self { session: Some(find_session(context, prefix)?), ..all },
            TaskSelector::LastSession => {
                let last = find_last_changing(context, |_| true, handle)?.ok_or(FileError::NoChangingSession)?;
                Self { session: Some(last.id().into()), ..all }
            }
            TaskSelector::LastTurn => {
                let last = find_last_changing(context, |session| session.turn().is_some(), handle)?
                    .ok_or(FileError::NoChangingTurn)?;
                Self { session: Some(last.id().into()), turn: Some(last), ..all }
            }
        })
    }

    pub(super) fn admits(&self, session: Option<&Session>) -> bool {
        let is_in_session = self.session.is_none() || self.session.as_deref() == session.map(Session::id);
        is_in_session && (self.turn.is_none() || self.turn.as_ref() == session)
    }

    /// Yields the changes, failures and denials that pass the filter, newest first.
    pub(super) fn latest_tasks<'a>(
        &'a self,
        context: &'a SnapshotContext,
    ) -> Result<impl Iterator<Item = Result<Task>> + 'a> {
        let store = &context.store;
        let running = timeline::running_changes(store)?;
        // A task that ends between the two reads would be found by both.
        let running_ids: BTreeSet<_> = running.iter().map(|task| task.id).collect();
        let running = running.into_iter().filter(|task| self.admits(task.session().as_ref())).map(Ok);

        let in_range = timeline::latest_entries(store)
            .take_while(|entry| entry.as_ref().is_ok_and(|entry| entry.at >= self.since) || entry.is_err());
        let at_rest = in_range.filter_map(move |entry| match entry {
            Ok(entry) if self.admits(entry.value.session.as_ref()) && !running_ids.contains(&entry.task) => {
                store.task(entry.task).transpose()
            }
            Ok(_) => None,
            Err(error) => Some(Err(error)),
        });
        Ok(running.chain(at_rest))
    }
}

/// The tasks whose changes a diff or an undo of `selector` takes in, oldest first.
///
/// What the operator has undone is no agent's work, so it counts only if it is named.
pub(super) fn changing_tasks(
    context: &SnapshotContext,
    selector: &TaskSelector,
    handle: &DispatchHandle,
) -> Result<Vec<Task>> {
    if let TaskSelector::Task(id) = selector {
        return Ok(vec![named_task(context, *id)?]);
    }
    let filter = TaskFilter::resolve(context, selector, handle)?;
    let mut tasks = Vec::new();
    for task in filter.latest_tasks(context)? {
        let task = task?;
        let is_operators = task.session().is_some_and(|session| session.is_operators());
        if task.is_change()
            && !task.ended_undispatched()
            && (!is_operators || filter.session.is_some())
            && !was_only_resolved_since(context, &task, filter.since)?
        {
            tasks.push(task);
        }
    }
    tasks.reverse();
    Ok(tasks)
}

/// Whether a task was cut off before `since`, and is this late in the timeline only because it was settled later.
fn was_only_resolved_since(context: &SnapshotContext, task: &Task, since: Timestamp) -> Result<bool> {
    let [first_receipt, _, ..] = task.receipt_ids[..] else { return Ok(false) };
    Ok(context.store.receipt(first_receipt)?.is_some_and(|receipt| receipt.ended_at < since))
}

pub(super) fn named_task(context: &SnapshotContext, id: TaskId) -> Result<Task> {
    let task = context.store.task(id)?.ok_or(UndoUnavailable::NoTask)?;
    if !task.belongs_to(&context.store.policy) {
        return Err(FileError::OtherWorkspace(task.workspace_mismatch()));
    }
    Ok(task)
}

fn find_session(context: &SnapshotContext, prefix: &str) -> Result<String> {
    let mut ids = BTreeSet::new();
    let running = timeline::running_changes(&context.store)?.into_iter().map(|task| Ok(task.session()));
    for session in
        running.chain(timeline::latest_entries(&context.store).map(|entry| entry.map(|entry| entry.value.session)))
    {
        match session? {
            Some(session) if session.id() == prefix => return Ok(prefix.into()),
            Some(session) if session.id().starts_with(prefix) => drop(ids.insert(session.id().to_owned())),
            _ => {}
        }
    }
    if ids.len() > 1 {
        return Err(FileError::SessionAmbiguous(prefix.into()));
    }
    ids.pop_first().ok_or_else(|| FileError::SessionNotFound(prefix.into()))
}

/// Finds the latest session, with its turn, that `is_wanted` and in which an agent changed something.
fn find_last_changing(
    context: &SnapshotContext,
    is_wanted: fn(&Session) -> bool,
    handle: &DispatchHandle,
) -> Result<Option<Session>> {
    let all = TaskFilter { since: Timestamp(0), session: None, turn: None };
    for task in all.latest_tasks(context)? {
        check_not_stopped(handle)?;
        let task = task?;
        let Some(session) = task.session().filter(|session| is_wanted(session) && !session.is_operators()) else {
            continue;
        };
        let has_changed_something =
            match TaskChanges::load(context, &task, &mut ContentSource::new(&context.store), handle)? {
                TaskChanges::NothingKept | TaskChanges::StillRunning => true,
                // An older session must not be undone in place of one whose change cannot be.
                TaskChanges::None => effect_beyond_files(context, &task).is_some(),
                changes => changes.into_net_changes().is_some_and(|changes| is_a_change(&task, &changes)),
            };
        if has_changed_something || task.may_have_run_on() {
            return Ok(Some(session));
        }
    }
    Ok(None)
}

/// A test run refreshes caches and git's index, and has still changed nothing.
fn is_a_change(task: &Task, changes: &Changes) -> bool {
    let is_more_than_a_cache = |(path, entry): (&SnapshotPath, &UncoveredEntry)| {
        let is_rewritten = changes.get(path).is_some_and(StateChange::is_void);
        entry.reason != UncoveredReason::Rebuilt || !(is_rewritten || path.name().to_string_lossy().contains("cache"))
    };
    named_changes(changes).next().is_some()
        || uncovered_changes(changes).any(is_more_than_a_cache)
        || changes.iter().any(changes_git_state)
        || (runs_git(task) && !changes.is_empty())
}
