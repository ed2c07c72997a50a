//! Works out which changes belong to a command: those that the journal has between the scans before and after it.

use std::{collections::BTreeSet, time::Duration};

use melra_core::{
    adapter::DispatchHandle,
    id::TaskId,
    snapshot::{key, writes::SnapshotWrites},
    store::{StoreError, Version},
    task::Task,
    time::Timestamp,
};
use serde::{Deserialize, Serialize};

use super::{
    context::SnapshotContext,
    journal::{self, JournalPosition, StoredJournalEntry},
    path::SnapshotPath,
    record::{StoredRecord, UndoRecord},
    scan::ScanGoal,
    state::{Changes, append_change, is_same},
    store::{SnapshotStore, now},
};
use crate::file::{
    error::{FileError, Result},
    history::timeline,
};

/// No command runs for longer, with its snapshots.
pub(crate) const MAX_RUN_MS: i64 = 30 * 60_000;
/// How long after its time limit a command may still be ending.
const STOP_ALLOWANCE_MS: i64 = 10_000;
/// How long a command can outlive the process that ran it: the second that its guard allows, and a margin.
const ORPHAN_STOP_TIME: Duration = Duration::from_secs(2);

/// Where a command's changes end.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct CommandEnd {
    /// The number of the first entry of the journal that is not the command's.
    pub(crate) number: u64,
    pub(crate) ended_at_ms: i64,
    /// The file operations that began and ended meanwhile, whose changes the journal has too.
    pub(crate) concurrent_operations: Vec<TaskId>,
    /// The paths whose changes were all made by those operations, or after the command can have been running.
    pub(crate) others_paths: BTreeSet<SnapshotPath>,
}

/// The part of the journal that belongs to a command.
pub(crate) struct CommandSpan {
    pub(crate) claimed_at: Timestamp,
    pub(crate) end: CommandEnd,
    pub(crate) entries: Vec<StoredJournalEntry>,
}

impl CommandSpan {
    /// The difference between the workspace before the command and after it.
    pub(crate) fn net_changes(&self) -> Changes {
        let mut changes = net_changes(&self.entries);
        changes.retain(|path, _| !self.end.others_paths.contains(path));
        changes
    }
}

fn net_changes(entries: &[StoredJournalEntry]) -> Changes {
    let mut changes = Changes::new();
    for journaled in entries.iter().flat_map(|stored| &stored.entry.changes) {
        append_change(&mut changes, journaled.path.clone(), journaled.change.clone());
    }
    changes.retain(|_, change| change.is_noticeable());
    changes
}

/// A command's undo record.
#[derive(Clone, Copy)]
pub(crate) struct CommandRecord<'a> {
    pub(crate) task: &'a Task,
    pub(crate) start: JournalPosition,
    pub(crate) claimed_at: Timestamp,
    pub(crate) version: Version,
    /// For a call whose end its app never reported, what the tasks that began after it have changed.
    pub(crate) later_changes: Option<&'a Changes>,
}

impl CommandRecord<'_> {
    /// Returns the span of a command that has ended, and first records its end if nobody has.
    ///
    /// `noticed_at` is when the command was found to have ended, if that was before this call. Returns `None` if part
    /// of the span has expired.
    pub(crate) fn span(
        self,
        context: &SnapshotContext,
        noticed_at: Option<Timestamp>,
        handle: &DispatchHandle,
    ) -> Result<Option<CommandSpan>> {
        let store = &context.store;
        let end_key = key::command_end(self.task.id);
        if let Some((end, _)) = store.get_sealed::<CommandEnd>(&end_key)? {
            return Ok(self.read_entries(store, end.number)?.map(|entries| CommandSpan {
                claimed_at: self.claimed_at,
                end,
                entries,
            }));
        }

        let Some(span) = self.find_end(context, noticed_at, handle)? else { return Ok(None) };
        let mut writes = SnapshotWrites::default();
        writes.expect(key::undo_record(self.task.id), Some(self.version));
        writes.expect(end_key.clone(), None);
        writes.put(end_key.clone(), store.seal(&end_key, &span.end)?);
        match store.commit(writes) {
            Ok(_) => Ok(Some(span)),
            // Another process recorded the end first.
            Err(FileError::Store(StoreError::Conflict { key })) if key == end_key => {
                self.span(context, noticed_at, handle)
            }
            Err(FileError::Store(StoreError::Conflict { .. })) => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn find_end(
        self,
        context: &SnapshotContext,
        noticed_at: Option<Timestamp>,
        handle: &DispatchHandle,
    ) -> Result<Option<CommandSpan>> {
        let store = &context.store;
        // Without the listing that the command started from, a scan would only start a new one.
        if journal::read_head(store)?.is_none_or(|(head, _)| head.position.listing_id != self.start.listing_id) {
            return Ok(None);
        }
        if store.is_shared_by_fleet()
            && let Some(owner) = self.task.owner()
            && !store.is_alive(owner)?
        {
            std::thread::sleep(ORPHAN_STOP_TIME);
        }
        let position = context.scan(ScanGoal::AsMuchAsFits, handle)?;
        if position.listing_id != self.start.listing_id {
            return Ok(None);
        }
        let Some(mut entries) = self.read_entries(store, position.number)? else { return Ok(None) };

        // The first scan after the command's end saw all of its changes, so later ones saw only other people's.
        if let Some(noticed_at) = noticed_at {
            entries.retain(|stored| stored.entry.previous_scan_at_ms <= noticed_at.0);
        }
        let number = entries.last().map_or(self.start.number, |stored| stored.number + 1);
        let ended_at = noticed_at.unwrap_or_else(now);
        let (concurrent_operations, made_by_them) = match entries.last() {
            Some(last) => self.find_concurrent_operations(store, last)?,
            None => Default::default(),
        };
        let mut others_paths = paths_changed_alike(&entries, &made_by_them);
        if let Some(later_changes) = self.later_changes {
            others_paths.extend(paths_changed_alike(&entries, later_changes));
        }
        // An app may wait at its own prompt for any length of time, so a call that it reports has no time limit.
        if self.task.app_call().is_none() || self.later_changes.is_some() {
            others_paths.extend(self.paths_changed_too_late(&entries));
        }
        let end = CommandEnd { number, ended_at_ms: ended_at.0, concurrent_operations, others_paths };
        Ok(Some(CommandSpan { claimed_at: self.claimed_at, end, entries }))
    }

    /// After a crash the next scan may come days later. When a path was deleted is not known, but to bring it back
    /// loses nothing.
    fn paths_changed_too_late(self, entries: &[StoredJournalEntry]) -> impl Iterator<Item = SnapshotPath> {
        let limit_ms = self.task.time_limit_ms().unwrap_or(u64::MAX);
        let latest_ms = (self.claimed_at.0 + STOP_ALLOWANCE_MS).saturating_add_unsigned(limit_ms);
        let changes = entries.iter().flat_map(|stored| &stored.entry.changes);
        let late = changes.filter(move |late| late.change.after.is_some() && late.changed_at_ms > latest_ms);
        late.map(|journaled| journaled.path.clone())
    }

    fn read_entries(self, store: &SnapshotStore, end: u64) -> Result<Option<Vec<StoredJournalEntry>>> {
        let count = end.saturating_sub(self.start.number) as usize;
        let entries: Vec<_> = journal::entries_from(store, self.start, count).take(count).collect::<Result<_>>()?;
        let is_whole = entries.len() == count && entries.last().is_none_or(|last| last.number + 1 == end);
        Ok(is_whole.then_some(entries))
    }

    /// Finds the file operations between the command's claim and the scan that made `last`, and their net changes.
    fn find_concurrent_operations(
        self,
        store: &SnapshotStore,
        last: &StoredJournalEntry,
    ) -> Result<(Vec<TaskId>, Changes)> {
        let mut operations = Vec::new();
        for entry in timeline::entries_since(store, self.claimed_at)? {
            if entry.version < last.version
                && let Some(StoredRecord { record: UndoRecord::Files(files), version, .. }) =
                    UndoRecord::load(store, entry.task)?
                && version > self.version
            {
                operations.push((version, entry.task, files.changes));
            }
        }
        operations.sort_by_key(|(version, ..)| *version);

        let tasks = operations.iter().map(|(_, task, _)| *task).collect();
        let mut net = Changes::new();
        for (path, change) in operations.into_iter().flat_map(|(.., changes)| changes) {
            append_change(&mut net, path, change);
        }
        Ok((tasks, net))
    }
}

/// The paths that went through just the same change in the journal's `entries` as in `made`.
fn paths_changed_alike(entries: &[StoredJournalEntry], made: &Changes) -> BTreeSet<SnapshotPath> {
    if made.is_empty() {
        return BTreeSet::new();
    }
    let mut seen = net_changes(entries);
    seen.retain(|path, seen| {
        made.get(path).is_some_and(|made| {
            is_same(made.before.as_ref(), seen.before.as_ref()) && is_same(made.after.as_ref(), seen.after.as_ref())
        })
    });
    seen.into_keys().collect()
}
