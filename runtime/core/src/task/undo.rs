//! What is kept of the files that a change replaced, so that it can be undone.
//!
//! | Key | Value |
//! |---|---|
//! | `undo/<task>` | The claim's time as a big-endian `i64`, then the sealed keepsake |
//! | `undo-age/<claim time>/<task>` | The size of that value, as a big-endian `i64` |
//! | `undo-age/-/<claim time>/<task>` | Empty. That keepsake is gone, and its size is still to be taken off the tally |
//! | `tally/undo-bytes` | The sum of the sizes |

use super::{
    Claim, Phase, Task,
    machine::{Record, Step},
    records::key,
};
use crate::{
    id::{CommitId, TaskId},
    policy::{Policy, UndoRetention},
    refusal::Refusal,
    store::{Commit, Entry, Expect, Records, Scan, Store, StoreError, Vault, Write},
    time::Timestamp,
};

const BY_AGE: &str = "undo-age/";
/// Sorts before every time, so that one scan finds all that is due.
const DROPPED: &str = "undo-age/-/";
const TALLY: &str = "tally/undo-bytes";
const DAY_MS: u64 = 24 * 60 * 60 * 1000;
const MOST_A_TRIM: usize = 512;

fn keepsake_key(task: TaskId) -> String {
    format!("undo/{task}")
}

fn dated(prefix: &str, at: Timestamp, task: TaskId) -> String {
    format!("{prefix}{}/{task}", at.sortable())
}

fn tally(by: i64) -> Write {
    Write::Count { key: TALLY.into(), by, ceiling: None }
}

fn claim_of(task: &Task) -> Option<&Claim> {
    match &task.phase {
        Phase::Running(claim) | Phase::Verifying(claim) | Phase::Parked { claim, .. } => Some(claim),
        _ => None,
    }
}

/// What a step does to its task's undo records, in the commit that stores it.
pub(super) fn writes(before: Option<&Task>, step: &Step, vault: &dyn Vault) -> Result<Vec<Write>, StoreError> {
    let task = &step.task;
    let keepsake = step.records.iter().find_map(|it| if let Record::Keepsake(kept) = it { Some(kept) } else { None });
    if let (Some(keepsake), Some(claim)) = (keepsake, claim_of(task)) {
        let key = keepsake_key(task.id);
        let value = [&claim.started_at.0.to_be_bytes()[..], &vault.seal(&key, keepsake)?].concat();
        let size = value.len() as i64;
        let indexed = Write::Put { key: dated(BY_AGE, claim.started_at, task.id), value: size.to_be_bytes().into() };
        return Ok(vec![Write::Put { key, value }, indexed, tally(size)]);
    }
    let claim = before.filter(|before| changed_nothing(&before.phase, &task.phase)).and_then(claim_of);
    Ok(claim.filter(|claim| claim.files.is_some()).map_or(Vec::new(), |claim| {
        let dropped = Write::Put { key: dated(DROPPED, claim.started_at, task.id), value: Vec::new() };
        vec![Write::Delete { key: keepsake_key(task.id) }, dropped]
    }))
}

fn changed_nothing(before: &Phase, after: &Phase) -> bool {
    match (before, after) {
        // Its claim was withdrawn, or its dispatch refused.
        (_, Phase::Planned | Phase::Held { .. } | Phase::Ended { dispatched: false, .. }) => true,
        // Files that were in neither state may be half changed, whatever an operator calls that.
        (Phase::Parked { ask_again: true, .. }, Phase::Ended { ending, .. }) => *ending == super::Ending::Failed,
        _ => false,
    }
}

/// What an undo starts from.
pub struct Kept {
    /// The original task's.
    pub target: String,
    pub keepsake: Vec<u8>,
}

/// Why a task cannot be undone.
#[derive(Debug, thiserror::Error)]
pub enum Unavailable {
    #[error("{}", Refusal::TaskNotFound)]
    NoTask,
    #[error("{0}; undo it there")]
    Elsewhere(Refusal),
    #[error("undo_unavailable: only file changes can be undone, and this task is {0}")]
    NotAFileChange(String),
    #[error("undo_unavailable: nothing is kept of this task; it changed nothing, or was beyond the undo limits")]
    NothingKept,
    #[error(transparent)]
    Store(#[from] StoreError),
}

pub async fn load(records: &Records, id: TaskId, policy: &Policy, now: Timestamp) -> Result<Kept, Unavailable> {
    let task = records.store.get(&key::task(id)).await?.ok_or(Unavailable::NoTask)?;
    let task: Task = serde_json::from_slice(&task.value).map_err(|_| damaged(&key::task(id)))?;
    if !task.belongs_to(policy) {
        return Err(Unavailable::Elsewhere(task.belongs_elsewhere()));
    }
    if !task.is_change() || !task.capability.starts_with("file.") {
        return Err(Unavailable::NotAFileChange(task.capability));
    }
    let key = keepsake_key(id);
    let stored = records.store.get(&key).await?.ok_or(Unavailable::NothingKept)?;
    let (at, sealed) = opened(&stored).ok_or_else(|| damaged(&key))?;
    if has_expired(at, policy.rules.undo, now) {
        return Err(Unavailable::NothingKept);
    }
    Ok(Kept { target: task.target, keepsake: records.vault.open(&key, sealed)? })
}

fn opened(stored: &Entry) -> Option<(Timestamp, &[u8])> {
    stored.value.split_first_chunk().map(|(at, sealed)| (Timestamp(i64::from_be_bytes(*at)), sealed))
}

fn damaged(key: &str) -> StoreError {
    StoreError::Damaged { detail: format!("the record {key} cannot be read") }
}

fn has_expired(at: Timestamp, limits: UndoRetention, now: Timestamp) -> bool {
    at.plus_ms(limits.max_age_days.saturating_mul(DAY_MS)) <= now
}

/// Removals that land only if nobody else has made them, so that no size is taken off the tally twice.
#[derive(Default)]
struct Removals {
    expects: Vec<Expect>,
    writes: Vec<Write>,
}

impl Removals {
    fn delete(&mut self, key: String) {
        self.writes.push(Write::Delete { key });
    }

    fn unindex(&mut self, key: String, entry: &Entry) {
        self.expects.push(Expect { key: key.clone(), version: Some(entry.version) });
        self.writes.extend([Write::Delete { key }, tally(-entry.count().unwrap_or(0))]);
    }

    /// False if there was nothing to remove, or another process was at it.
    async fn commit(self, store: &dyn Store, id: CommitId) -> Result<bool, StoreError> {
        if self.writes.is_empty() {
            return Ok(false);
        }
        match store.commit(Commit { id, expects: self.expects, writes: self.writes }).await {
            Err(StoreError::Conflict { .. }) => Ok(false),
            committed => committed.map(|_| true),
        }
    }
}

/// Removes, in one commit, some of the oldest keepsakes that are beyond the limits. True if it removed any.
pub async fn trim(store: &dyn Store, limits: UndoRetention, now: Timestamp, id: CommitId) -> Result<bool, StoreError> {
    let is_dropped = |key: &str| key.starts_with(DROPPED);
    let is_old = |key: &str| {
        let at = key.split('/').nth(1).and_then(Timestamp::from_sortable);
        at.is_none_or(|at| has_expired(at, limits, now))
    };
    let Some((oldest, _)) = store.scan(Scan::first(BY_AGE, 1)).await?.pop() else { return Ok(false) };
    let mut removals = Removals::default();
    if is_dropped(&oldest) {
        for (note, _) in store.scan(Scan::first(DROPPED, MOST_A_TRIM)).await? {
            let indexed = note.replacen(DROPPED, BY_AGE, 1);
            if let Some(entry) = store.get(&indexed).await? {
                removals.unindex(indexed, &entry);
            }
            removals.delete(note);
        }
        return removals.commit(store, id).await;
    }
    let kept = store.get(TALLY).await?.and_then(|tally| tally.count()).unwrap_or(0);
    let mut excess = kept.saturating_sub_unsigned(limits.max_bytes);
    if excess <= 0 && !is_old(&oldest) {
        return Ok(false);
    }
    for (indexed, entry) in store.scan(Scan::first(BY_AGE, MOST_A_TRIM)).await? {
        if is_dropped(&indexed) || excess <= 0 && !is_old(&indexed) {
            break;
        }
        excess = excess.saturating_sub(entry.count().unwrap_or(0));
        key::task_in(&indexed).into_iter().for_each(|task| removals.delete(keepsake_key(task)));
        removals.unindex(indexed, &entry);
    }
    removals.commit(store, id).await
}

/// Removes all that is kept to undo a task.
pub async fn discard(store: &dyn Store, task: TaskId) -> Result<(), StoreError> {
    let Some(stored) = store.get(&keepsake_key(task)).await? else { return Ok(()) };
    let mut removals = Removals::default();
    removals.delete(keepsake_key(task));
    if let Some(indexed) = opened(&stored).map(|(at, _)| dated(BY_AGE, at, task))
        && let Some(entry) = store.get(&indexed).await?
    {
        removals.unindex(indexed, &entry);
    }
    removals.commit(store, CommitId(uuid::Uuid::now_v7())).await.map(drop)
}
