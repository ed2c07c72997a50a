//! The rules for undo snapshots: the saved content of the files that a change replaced.
//!
//! These functions build writes and interpret entries. Their callers do the reading and committing.
//!
//! | Key | Value |
//! |---|---|
//! | `undo/<task>` | The claim's time as a big-endian `i64`, then the encrypted snapshot |
//! | `undo-age/<claim time>/<task>` | The age index: the size of that value, as a big-endian `i64` |
//! | `undo-age/-/<claim time>/<task>` | Empty. Marks a dropped snapshot whose size is still in the tally |
//! | `tally/undo-bytes` | The sum of the sizes |
//!
//! A snapshot is stored with its task's claim, which is the commit that lets one process dispatch the change.

use super::{
    Claim, Ending, Phase, Task,
    machine::{Record, Transition},
    records::key,
};
use crate::{
    id::{CommitId, TaskId},
    operation::Kind,
    policy::{Policy, UndoRetention},
    refusal::Refusal,
    store::{Commit, Entry, Expect, StoreError, Vault, Write},
    time::Timestamp,
};

pub use crate::compat::task_undo::*;

/// The prefix of the age index, in which the oldest snapshot comes first.
#[doc(hidden)]
pub const AGE_INDEX: &str = "undo-age/";
/// The prefix of the markers of dropped snapshots. It sorts before every time, so one scan finds all that is due.
#[doc(hidden)]
pub const DROPPED_MARKERS: &str = "undo-age/-/";
/// The key of the total size of all snapshots.
#[doc(hidden)]
pub const SIZE_TALLY: &str = "tally/undo-bytes";

const DAY_MS: u64 = 24 * 60 * 60 * 1000;

/// The key of a task's undo snapshot.
pub fn snapshot_key(task: TaskId) -> String {
    format!("undo/{task}")
}

fn dated_key(prefix: &str, claimed_at: Timestamp, task: TaskId) -> String {
    format!("{prefix}{}/{task}", claimed_at.sortable())
}

fn add_to_tally(bytes: i64) -> Write {
    Write::Count { key: SIZE_TALLY.into(), by: bytes, ceiling: None }
}

fn claim_of(task: &Task) -> Option<&Claim> {
    match &task.phase {
        Phase::Running(claim) | Phase::Verifying(claim) | Phase::Parked { claim, .. } => Some(claim),
        _ => None,
    }
}

/// The writes that store or drop a task's undo snapshot, for the commit that stores `transition`.
pub(super) fn writes(
    before: Option<&Task>,
    transition: &Transition,
    vault: &dyn Vault,
) -> Result<Vec<Write>, StoreError> {
    let task = &transition.task;
    let snapshot = transition.records.iter().find_map(|record| match record {
        Record::UndoSnapshot(snapshot) => Some(snapshot),
        _ => None,
    });

    // A claim stores the snapshot.
    if let Some(snapshot) = snapshot
        && let Some(claim) = claim_of(task)
    {
        let key = snapshot_key(task.id);
        let encrypted = vault.seal(&key, snapshot)?;
        let value = [&claim.started_at.0.to_be_bytes()[..], &encrypted].concat();
        let size = value.len() as i64;
        let index_key = dated_key(AGE_INDEX, claim.started_at, task.id);
        let index_entry = Write::Put { key: index_key, value: size.to_be_bytes().into() };
        return Ok(vec![Write::Put { key, value }, index_entry, add_to_tally(size)]);
    }

    // A file change that turns out to have changed nothing drops its snapshot. The snapshot's size is not known here,
    // so a marker is left for the next eviction to correct the age index and the tally.
    if let Some(before) = before
        && changed_nothing(&before.phase, &task.phase)
        && let Some(claim) = claim_of(before)
        && claim.files.is_some()
    {
        let marker = Write::Put { key: dated_key(DROPPED_MARKERS, claim.started_at, task.id), value: Vec::new() };
        return Ok(vec![Write::Delete { key: snapshot_key(task.id) }, marker]);
    }
    Ok(Vec::new())
}

/// Whether a claimed task that moves between these phases is known to have left its files as they were.
fn changed_nothing(before: &Phase, after: &Phase) -> bool {
    match after {
        // The claim was withdrawn, or the dispatch was refused.
        Phase::Planned | Phase::Held { .. } | Phase::Ended { dispatched: false, .. } => true,
        // Recovery stops asking if it finds the files neither as they were nor as intended. They may then be half
        // changed, even if an operator resolves the task as not applied.
        Phase::Ended { ending: Ending::Failed, .. } => matches!(before, Phase::Parked { ask_again: true, .. }),
        _ => false,
    }
}

/// What an undo starts from.
pub struct LoadedSnapshot {
    /// The target of the task that is being undone.
    pub target: String,
    /// The decrypted undo snapshot.
    pub keepsake: Vec<u8>,
}

/// Why a task cannot be undone.
#[derive(Debug, thiserror::Error)]
pub enum UndoUnavailable {
    #[error("{}", Refusal::TaskNotFound)]
    NoTask,
    /// The task belongs to another workspace or machine.
    #[error("{0}; undo it there")]
    Elsewhere(Refusal),
    /// The text is the task's capability.
    #[error("undo_unavailable: only file changes can be undone, and this task is {0}")]
    NotAFileChange(String),
    /// The task has no undo snapshot, or only one that has expired.
    #[error("undo_unavailable: nothing is kept of this task; it changed nothing, or was beyond the undo limits")]
    NothingKept,
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// Decodes `entry`, which was read from [`key::task`], and checks that the task is a file change of this workspace.
pub fn undoable_task(id: TaskId, entry: Option<Entry>, policy: &Policy) -> Result<Task, UndoUnavailable> {
    let entry = entry.ok_or(UndoUnavailable::NoTask)?;
    let task: Task = serde_json::from_slice(&entry.value).map_err(|_| damaged(&key::task(id)))?;
    if !task.belongs_to(policy) {
        return Err(UndoUnavailable::Elsewhere(task.workspace_mismatch()));
    }
    if !task.is_change() || task.kind() != Some(Kind::File) {
        return Err(UndoUnavailable::NotAFileChange(task.capability));
    }
    Ok(task)
}

/// Decrypts `entry`, which was read from the task's [`snapshot_key`], unless the snapshot has expired.
pub fn open_snapshot(
    task: Task,
    entry: Option<Entry>,
    vault: &dyn Vault,
    limits: UndoRetention,
    now: Timestamp,
) -> Result<LoadedSnapshot, UndoUnavailable> {
    let key = snapshot_key(task.id);
    let entry = entry.ok_or(UndoUnavailable::NothingKept)?;
    let (claimed_at, encrypted) = split_snapshot(&entry).ok_or_else(|| damaged(&key))?;
    if has_expired(claimed_at, limits, now) {
        return Err(UndoUnavailable::NothingKept);
    }
    Ok(LoadedSnapshot { target: task.target, keepsake: vault.open(&key, encrypted)? })
}

/// Splits a stored snapshot into the time of its claim and its encrypted content.
fn split_snapshot(entry: &Entry) -> Option<(Timestamp, &[u8])> {
    let (time, encrypted) = entry.value.split_first_chunk()?;
    Some((Timestamp(i64::from_be_bytes(*time)), encrypted))
}

fn damaged(key: &str) -> StoreError {
    StoreError::Damaged { detail: format!("the record {key} cannot be read") }
}

fn has_expired(claimed_at: Timestamp, limits: UndoRetention, now: Timestamp) -> bool {
    claimed_at.plus_ms(limits.max_age_days.saturating_mul(DAY_MS)) <= now
}

/// The key in the age index of a task's stored snapshot, unless the snapshot is too damaged to tell.
#[doc(hidden)]
pub fn index_key_of_snapshot(task: TaskId, snapshot: &Entry) -> Option<String> {
    let (claimed_at, _) = split_snapshot(snapshot)?;
    Some(dated_key(AGE_INDEX, claimed_at, task))
}

/// The key in the age index that the marker of a dropped snapshot refers to.
#[doc(hidden)]
pub fn index_key_of_marker(marker_key: &str) -> String {
    marker_key.replacen(DROPPED_MARKERS, AGE_INDEX, 1)
}

/// Whether a key that a scan of [`AGE_INDEX`] found is the marker of a dropped snapshot.
#[doc(hidden)]
pub fn is_dropped_marker(key: &str) -> bool {
    key.starts_with(DROPPED_MARKERS)
}

/// Picks the snapshots that are beyond the policy's limits of age and total size.
#[doc(hidden)]
pub struct Eviction {
    limits: UndoRetention,
    now: Timestamp,
    /// By how many bytes the snapshots exceed the size limit. It is zero or less if they fit.
    excess_bytes: i64,
}

impl Eviction {
    /// `tally` is the entry at [`SIZE_TALLY`].
    pub fn new(tally: Option<Entry>, limits: UndoRetention, now: Timestamp) -> Self {
        let total_bytes = tally.and_then(|tally| tally.count()).unwrap_or(0);
        Self { limits, now, excess_bytes: total_bytes.saturating_sub_unsigned(limits.max_bytes) }
    }

    /// Whether the oldest snapshot, which has this key in the age index, must go. One whose age cannot be read must.
    pub fn is_due(&self, index_key: &str) -> bool {
        let claimed_at = index_key.split('/').nth(1).and_then(Timestamp::from_sortable);
        self.excess_bytes > 0 || claimed_at.is_none_or(|claimed_at| has_expired(claimed_at, self.limits, self.now))
    }

    /// Takes the first entries of the age index, and removes snapshots from the oldest on until the limits hold.
    pub fn select(mut self, oldest_first: Vec<(String, Entry)>) -> SnapshotRemovals {
        let mut removals = SnapshotRemovals::default();
        for (index_key, entry) in oldest_first {
            if is_dropped_marker(&index_key) || !self.is_due(&index_key) {
                break;
            }
            self.excess_bytes = self.excess_bytes.saturating_sub(entry.count().unwrap_or(0));
            if let Some(task) = key::task_in(&index_key) {
                removals.delete(snapshot_key(task));
            }
            removals.remove_from_index(index_key, &entry);
        }
        removals
    }
}

/// Removals that land only if no other process has made them, so that no size is taken off the tally twice.
#[derive(Default)]
#[doc(hidden)]
pub struct SnapshotRemovals {
    expects: Vec<Expect>,
    writes: Vec<Write>,
}

impl SnapshotRemovals {
    /// Deletes a snapshot, or the marker of a dropped one.
    pub fn delete(&mut self, key: String) {
        self.writes.push(Write::Delete { key });
    }

    /// Deletes an entry of the age index, and takes its size off the tally.
    pub fn remove_from_index(&mut self, index_key: String, entry: &Entry) {
        self.expects.push(Expect { key: index_key.clone(), version: Some(entry.version) });
        self.writes.push(Write::Delete { key: index_key });
        self.writes.push(add_to_tally(-entry.count().unwrap_or(0)));
    }

    /// The commit that makes these removals, or `None` if there are none.
    pub fn into_commit(self, id: CommitId) -> Option<Commit> {
        if self.writes.is_empty() {
            return None;
        }
        Some(Commit { id, expects: self.expects, writes: self.writes })
    }
}
