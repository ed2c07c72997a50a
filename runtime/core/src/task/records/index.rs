//! The indexes and tallies through which tasks are found and counted without a scan of all of them.
//!
//! A tally is a stored count. Indexes and tallies are derived from the task in the same commit that stores it, so they
//! cannot disagree with it.

use serde::{Deserialize, Serialize};

use super::key;
use crate::{
    id::ProcessId,
    store::Write,
    task::{
        Phase, Task,
        timeline::{self, TimelineValue},
    },
    time::Timestamp,
    to_json,
};

/// Why a task is in its workspace's [`key::open`] index, which background recovery watches.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OpenReason {
    /// This process is working on the task. If the process dies, another must adopt the task.
    OwnedBy(ProcessId),
    /// The task's outcome is unknown, and reconciliation may still find it out. Recovery moves such an entry to the
    /// [schedule](crate::task::reconcile_schedule).
    #[serde(rename = "parked")]
    RecoveryRequired,
}

/// One entry of an index.
#[derive(PartialEq, Eq)]
struct IndexEntry {
    key: String,
    value: Vec<u8>,
}

/// Adds the writes that bring the indexes and tallies from `before` to `after`. `before` is `None` for a new task.
pub(super) fn update(before: Option<&Task>, after: &Task, writes: &mut Vec<Write>) {
    let old_entries = before.map(index_entries).unwrap_or_default();
    let new_entries = index_entries(after);
    for old in &old_entries {
        if !new_entries.iter().any(|new| new.key == old.key) {
            writes.push(Write::Delete { key: old.key.clone() });
        }
    }
    for new in new_entries {
        if !old_entries.contains(&new) {
            writes.push(Write::Put { key: new.key, value: new.value });
        }
    }

    let old_tallies = before.map(tally_keys).unwrap_or_default();
    let new_tallies = tally_keys(after);
    for old in &old_tallies {
        if !new_tallies.contains(old) {
            writes.push(count(old.clone(), -1));
        }
    }
    for new in new_tallies {
        if !old_tallies.contains(&new) {
            writes.push(count(new, 1));
        }
    }
}

/// Adds the writes that take `task` out of every index and tally.
pub(super) fn remove(task: &Task, writes: &mut Vec<Write>) {
    for entry in index_entries(task) {
        writes.push(Write::Delete { key: entry.key });
    }
    for key in tally_keys(task) {
        writes.push(count(key, -1));
    }
}

fn count(key: String, by: i64) -> Write {
    Write::Count { key, by, ceiling: None }
}

/// Every index entry that `task` has in its present state.
fn index_entries(task: &Task) -> Vec<IndexEntry> {
    let entry = |prefix: &str, value| IndexEntry { key: format!("{prefix}{}", task.id), value };
    let timed_entry = |prefix: &str, time: Timestamp, value| entry(&format!("{prefix}{}/", time.sortable()), value);
    let open_entry = |reason: OpenReason| entry(&key::open(&task.location()), to_json(&reason));

    let mut entries = vec![timed_entry(&key::by_status(task.status()), task.updated_at, Vec::new())];
    match &task.phase {
        Phase::Held { until, .. } => {
            let due_index = if task.step.is_some() { key::STEPS_DUE } else { key::APPROVALS_DUE };
            entries.push(timed_entry(due_index, *until, Vec::new()));
            if task.app_call().is_some() {
                entries.push(entry(&key::waiting_app_calls(&task.effect_digest, &task.input_digest), Vec::new()));
            }
            if let Some(approval) = &task.notes.approved_by {
                entries.push(timed_entry(key::APPROVED, *until, to_json(&approval.provenance.channel)));
            }
        }
        Phase::Running(_) if task.is_with_app() => {
            entries.push(entry(&key::open_app_calls(&task.location()), Vec::new()));
            // Its app may have died, so its outcome counts as unknown until it is reported.
            if task.reaches_outward() {
                entries.push(entry(&key::recovery_required(&task.effect_digest), Vec::new()));
            }
        }
        Phase::Running(claim) | Phase::Verifying(claim) => entries.push(open_entry(OpenReason::OwnedBy(claim.owner))),
        Phase::Judging { until, .. } => entries.push(timed_entry(key::JUDGEMENTS_DUE, *until, Vec::new())),
        Phase::Parked { ask_again, .. } => {
            entries.push(entry(&key::recovery_required(&task.effect_digest), Vec::new()));
            if *ask_again {
                entries.push(open_entry(OpenReason::RecoveryRequired));
            }
        }
        Phase::Planned | Phase::Blocked | Phase::Ended { .. } => {}
    }
    if let Some(key) = timeline::entry_key(task) {
        entries.push(IndexEntry { key, value: to_json(&TimelineValue::of(task)) });
    }
    if let Some(step) = task.step
        && !task.status().is_final()
    {
        entries.push(entry(&key::open_steps(step.run), Vec::new()));
    }
    entries
}

/// The key of every tally that counts `task` in its present state.
fn tally_keys(task: &Task) -> Vec<String> {
    let mut keys = vec![key::tally(task.status())];
    let awaits_decision = task.challenge().is_some() && task.notes.approved_by.is_none();
    // Workflow steps do not count towards `maxPendingApprovals`.
    if awaits_decision && task.step.is_none() {
        keys.push(key::pending(task.notes.client.as_deref()));
    }
    keys
}
