//! Compares when the selected tasks ran with when other things happened.

use std::{collections::BTreeSet, ops::RangeInclusive};

use melra_core::{id::TaskId, time::Timestamp};

use crate::file::{
    error::Result,
    history::timeline,
    snapshot::{
        command::MAX_RUN_MS,
        record::{StoredRecord, UndoRecord},
        state::{FINE_TICK_NS, NS_PER_MS},
        store::SnapshotStore,
    },
};

/// The times during which some selected task was running.
#[derive(Default)]
pub(super) struct RunTimes(Vec<RangeInclusive<i64>>);

impl RunTimes {
    pub(super) fn always() -> Self {
        Self(vec![i64::MIN..=i64::MAX])
    }

    pub(super) fn add(&mut self, start: Timestamp, end: Timestamp) {
        self.0.push(start.0 - FINE_TICK_NS / NS_PER_MS..=end.0);
    }

    /// `time_ns` is from the clock of a file system.
    pub(super) fn contains(&self, time_ns: i64) -> bool {
        self.0.iter().any(|run| run.contains(&(time_ns / NS_PER_MS)))
    }

    pub(super) fn end_at_or_after(&self, time_ns: i64) -> bool {
        self.0.iter().any(|run| *run.end() >= time_ns / NS_PER_MS)
    }
}

/// Finds those of `commands` during which a command that is not `selected` was running.
pub(super) fn find_overlapped(
    store: &SnapshotStore,
    commands: &[(TaskId, RangeInclusive<Timestamp>)],
    selected: &BTreeSet<TaskId>,
) -> Result<BTreeSet<TaskId>> {
    let first_start = commands.iter().map(|(_, run)| *run.start()).min();
    let last_end = commands.iter().map(|(_, run)| *run.end()).max();
    let Some((first_start, last_end)) = first_start.zip(last_end) else { return Ok(BTreeSet::new()) };

    let ended = timeline::entries_since(store, first_start)?.into_iter().map(|entry| (entry.task, entry.at));
    let ended = ended.take_while(|(_, at)| at.0 <= last_end.0 + MAX_RUN_MS);
    let running = timeline::running_changes(store)?.into_iter().map(|task| (task.id, Timestamp(i64::MAX)));
    let mut overlapped = BTreeSet::new();
    for (other, ended_at) in ended.chain(running).filter(|(other, _)| !selected.contains(other)) {
        if let Some(StoredRecord { claimed_at, record: UndoRecord::Command(_), .. }) = UndoRecord::load(store, other)? {
            let during = commands.iter().filter(|(_, run)| claimed_at < *run.end() && ended_at > *run.start());
            overlapped.extend(during.map(|(task, _)| *task));
        }
    }
    Ok(overlapped)
}
