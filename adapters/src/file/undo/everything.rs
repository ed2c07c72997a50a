//! Gathers every change to the workspace since a time, whoever made it.
//!
//! The journal has them all, but it knows a change only as the difference between two scans. File operations say more
//! exactly what their paths held in between.

use melra_core::{adapter::DispatchHandle, store::Version, time::Timestamp};

use super::{
    change_sets::{ChangeSet, ChangeSetRole, SelectedChanges},
    overlaps::RunTimes,
};
use crate::file::{
    error::Result,
    history::timeline,
    snapshot::{
        contents::ContentSource,
        context::SnapshotContext,
        journal::{self, JournalEntry},
        outline::NotUndoneReason,
        path::SnapshotPath,
        record::{StoredRecord, UndoRecord},
        scan::ScanGoal,
        state::{Changes, NS_PER_MS, StateChange, append_change},
        store::now,
    },
};

/// A change, with the earliest time from which the path is known to have been in the state before it.
struct TimedChange {
    from_ms: i64,
    path: SnapshotPath,
    change: StateChange,
}

/// Replaces the change sets of `selected` with one that holds all that has changed since `since`.
pub(super) fn select_everything(
    selected: &mut SelectedChanges,
    context: &SnapshotContext,
    since: Timestamp,
    contents: &mut ContentSource<'_>,
    handle: &DispatchHandle,
) -> Result<()> {
    let (entries, recorded_since) = journal_since(context, since, handle)?;
    let last_scan_before = entries.last().map_or(since.0, |oldest| oldest.previous_scan_at_ms.min(since.0));

    let mut timed = Vec::new();
    let mut left_by_earlier_operations = Changes::new();
    for entry in timeline::entries_since(&context.store, Timestamp(last_scan_before))? {
        let Some(StoredRecord { record: UndoRecord::Files(mut files), claimed_at, .. }) =
            UndoRecord::load(&context.store, entry.task)?
        else {
            continue;
        };
        files.detach_into(contents);
        if entry.at < since {
            left_by_earlier_operations.extend(files.changes);
        } else {
            timed.extend(files.changes.into_iter().map(|(path, change)| TimedChange {
                from_ms: claimed_at.0,
                path,
                change,
            }));
        }
    }

    for entry in entries.into_iter().rev() {
        let began_earlier = entry.previous_scan_at_ms < since.0;
        for mut journaled in entry.changes {
            if began_earlier && journaled.changed_at_ms < since.0 {
                continue;
            }
            if began_earlier && let Some(earlier) = left_by_earlier_operations.remove(&journaled.path) {
                journaled.change.before = earlier.after;
            } else if began_earlier && !journaled.change.is_void() {
                selected.outline.goes_back_to = Some(Timestamp(entry.previous_scan_at_ms));
            }
            let from_ms = if began_earlier { entry.scan_at_ns / NS_PER_MS } else { entry.previous_scan_at_ms };
            timed.push(TimedChange { from_ms, path: journaled.path, change: journaled.change });
        }
    }

    timed.sort_by_key(|change| change.from_ms);
    let mut changes = Changes::new();
    for TimedChange { path, change, .. } in timed {
        append_change(&mut changes, path, change);
    }
    // The selected tasks are taken back whole, even one that began before `since`.
    for (path, of_tasks) in selected.net_changes() {
        changes.entry(path).or_insert(of_tasks);
    }

    selected.has_known_changes |= !changes.is_empty();
    selected.change_sets = vec![ChangeSet { version: Version(0), role: ChangeSetRole::Selected, changes }];
    selected.run_times = RunTimes::always();
    // All that the lists name is taken back anyway, whoever changed it.
    selected.outline.may_include_others.clear();
    selected.outline.not_undone.retain(|left| left.reason != NotUndoneReason::BackgroundJob);
    selected.outline.recorded_since = Some(recorded_since).filter(|recorded_since| *recorded_since > since);
    selected.narrow_and_sort();
    Ok(())
}

/// Scans the workspace, and returns the entries of the scans since `since`, newest first, and when the journal begins.
fn journal_since(
    context: &SnapshotContext,
    since: Timestamp,
    handle: &DispatchHandle,
) -> Result<(Vec<JournalEntry>, Timestamp)> {
    let Some((head, _)) = journal::read_head(&context.store)? else { return Ok((Vec::new(), now())) };
    let listing_id = context.scan(ScanGoal::AsMuchAsFits, handle)?.listing_id;

    let mut entries = Vec::new();
    let mut recorded_since_ms = head.first_checked_at_ns / NS_PER_MS;
    for stored in journal::latest_entries(&context.store, listing_id) {
        let stored = stored?;
        if stored.entry.scan_at_ns / NS_PER_MS < since.0 {
            return Ok((entries, since));
        }
        // The entries before this one may have expired.
        recorded_since_ms =
            if stored.number == 0 { head.first_checked_at_ns / NS_PER_MS } else { stored.entry.previous_scan_at_ms };
        entries.push(stored.entry);
    }
    Ok((entries, Timestamp(recorded_since_ms)))
}
