//! Reads a workspace's timeline, which is the index of its changes, failures and denials.

use melra_core::{
    id::TaskId,
    snapshot::writes::SnapshotWrites,
    store::{Entry, Scan, Version},
    task::{
        Status, Task,
        records::key as task_key,
        timeline::{self, TimelineValue},
    },
    time::Timestamp,
    to_json,
};

use crate::file::{
    error::Result,
    snapshot::store::{SnapshotStore, damaged},
};

const ENTRIES_PER_READ: usize = 256;

pub(crate) struct TimelineEntry {
    pub(crate) task: TaskId,
    /// When the task came to rest.
    pub(crate) at: Timestamp,
    /// The version of the commit with which it did, which orders the tasks of one millisecond.
    pub(crate) version: Version,
    pub(crate) value: TimelineValue,
}

/// Splits a key that ends in `<time>/<task>`.
fn time_and_task(key: &str) -> Option<(Timestamp, TaskId)> {
    Some((Timestamp::from_sortable(key.rsplit('/').nth(1)?)?, task_key::task_in(key)?))
}

fn decode(stored: Result<(String, Entry)>) -> Result<TimelineEntry> {
    let (key, entry) = stored?;
    let (at, task) = time_and_task(&key).ok_or_else(|| damaged(&key))?;
    let value = serde_json::from_slice(&entry.value).map_err(|_| damaged(&key))?;
    Ok(TimelineEntry { task, at, version: entry.version, value })
}

/// The entries from `since` on, oldest first.
pub(crate) fn entries_since(store: &SnapshotStore, since: Timestamp) -> Result<Vec<TimelineEntry>> {
    let prefix = timeline::prefix(&store.policy.location());
    let scan = Scan { after: Some(format!("{prefix}{}", since.sortable())), ..Scan::first(prefix, ENTRIES_PER_READ) };
    let mut entries = store.scan(scan).map(decode).collect::<Result<Vec<_>>>()?;
    entries.sort_by_key(|entry| (entry.at, entry.version));
    Ok(entries)
}

/// Yields all entries, newest first.
pub(crate) fn latest_entries(store: &SnapshotStore) -> impl Iterator<Item = Result<TimelineEntry>> {
    store.scan(Scan::last(timeline::prefix(&store.policy.location()), ENTRIES_PER_READ)).map(decode)
}

/// The workspace's changes that are still running, or whose process died while they were. They have no entry yet.
pub(crate) fn running_changes(store: &SnapshotStore) -> Result<Vec<Task>> {
    let mut tasks = Vec::new();
    let location = store.policy.location();
    let indexes = [task_key::open(&location), task_key::open_app_calls(&location)];
    for stored in indexes.into_iter().flat_map(|index| store.scan(Scan::first(index, ENTRIES_PER_READ))) {
        if let Some(id) = task_key::task_in(&stored?.0) {
            tasks.extend(
                store.task(id)?.filter(|task| (task.owner().is_some() || task.is_with_app()) && task.is_change()),
            );
        }
    }
    Ok(tasks)
}

/// Yields the workspace's reads in `status` that have no entries, from `since` on and newest first. This reads each task
/// of the home that is in that status.
pub(crate) fn latest_reads(
    store: &SnapshotStore,
    status: Status,
    since: Timestamp,
) -> impl Iterator<Item = Result<Task>> {
    let listed = store.scan(Scan::last(task_key::by_status(status), ENTRIES_PER_READ));
    let in_range = listed.map_while(move |stored| match stored {
        Ok((key, _)) => time_and_task(&key).filter(|(at, _)| *at >= since).map(|(_, id)| store.task(id)),
        Err(error) => Some(Err(error)),
    });
    let is_wanted = |task: &Task| timeline::entry_key(task).is_none() && task.belongs_to(&store.policy);
    in_range.filter_map(move |task| task.map(|task| task.filter(is_wanted)).transpose())
}

/// Enters the tasks that an earlier version of MELRA stored, in all workspaces, unless that is done or there are none.
pub(crate) fn backfill(store: &SnapshotStore) -> Result<()> {
    if store.get(timeline::BACKFILLED)?.is_some() || !has_earlier_tasks(store)? {
        return Ok(());
    }
    let mut writes = SnapshotWrites::default();
    for (index, stored) in store.scan(Scan::first(task_key::TASKS, ENTRIES_PER_READ)).enumerate() {
        if let Ok(task) = serde_json::from_slice::<Task>(&stored?.1.value)
            && task.session().is_none()
            && let Some(key) = timeline::entry_key(&task)
        {
            writes.put(key, to_json(&TimelineValue::of(&task)));
        }
        if index % (16 * ENTRIES_PER_READ) == 0 && !writes.is_empty() {
            store.commit(std::mem::take(&mut writes))?;
        }
    }
    writes.put(timeline::BACKFILLED.into(), Vec::new());
    store.commit(writes)?;
    Ok(())
}

/// Such a task has no session, and is older than any that has one.
fn has_earlier_tasks(store: &SnapshotStore) -> Result<bool> {
    for status in Status::ALL {
        let oldest = store.scan(Scan::first(task_key::by_status(*status), 1)).next().transpose()?;
        if let Some(id) = oldest.and_then(|(key, _)| task_key::task_in(&key))
            && store.task(id)?.is_some_and(|task| task.session().is_none())
        {
            return Ok(true);
        }
    }
    Ok(false)
}
