//! The rules for a task's undo record, which says what the task changes, or where a command's changes begin.
//!
//! The record is stored with the task's claim, which is the commit that lets one process dispatch the change. Its
//! content is the file adapter's. These functions build writes and interpret entries, and their callers do the rest.

use super::{
    Claim, Ending, Phase, Task,
    machine::{Record, Transition},
};
use crate::{
    evidence::{Finding, Item, Strength},
    id::TaskId,
    operation::Kind,
    policy::{Reason, UndoRetention},
    refusal::Refusal,
    request::Plan,
    snapshot::{
        eviction::expiry_cutoff,
        key::{self, AgedItem},
        summary::ChangeSummary,
        writes::SnapshotWrites,
    },
    store::{Entry, StoreError, Vault, Version, Write},
    time::Timestamp,
};

pub use crate::compat::task_undo::*;

impl Task {
    /// Whether the task runs a command to its end, and that command may change something.
    pub fn runs_changing_command(&self) -> bool {
        self.is_change() && self.runs_command()
    }

    /// As [`Plan::is_undoable`], with what policy found out about the paths that the task names.
    #[doc(hidden)]
    pub fn is_undoable(&self, plan: &Plan) -> Option<bool> {
        let loses_paths = matches!(self.decision.typed_reason(), Reason::ChangeOutsideWorkspace | Reason::NotUndoable);
        Some(plan.is_undoable()? && !loses_paths)
    }

    /// The evidence against a command that changed what a rule denies, by what its result says.
    pub(super) fn denied_paths_item(&self) -> Option<Item> {
        let result = self.notes.result.as_ref().filter(|_| self.runs_changing_command())?;
        let first = result.get("deniedPathsChanged")?.get(0)?.as_str()?;
        let mut summary = format!("it changed {first}, which a rule protects");
        if ChangeSummary::in_result(result).is_some_and(|changes| changes.not_covered.is_empty()) {
            summary += &format!("; melra undo {:.8} takes that back", self.id.to_string());
        }
        Some(Item::new("denied_paths_unchanged", Strength::State, Finding::Misses(summary)))
    }

    /// Whether the task is a file operation that changes something.
    pub fn is_file_change(&self) -> bool {
        self.is_change() && self.kind() == Some(Kind::File)
    }
}

fn claim_of(task: &Task) -> Option<&Claim> {
    match &task.phase {
        Phase::Running(claim) | Phase::Verifying(claim) | Phase::Parked { claim, .. } => Some(claim),
        _ => None,
    }
}

/// The writes that store or drop a task's undo record, for the commit that stores `transition`.
pub(super) fn writes(
    before: Option<&Task>,
    transition: &Transition,
    vault: &dyn Vault,
) -> Result<Vec<Write>, StoreError> {
    let task = &transition.task;
    let record = transition.records.iter().find_map(|record| match record {
        Record::UndoSnapshot(record) => Some(record),
        _ => None,
    });

    let mut writes = SnapshotWrites::default();
    if let Some(record) = record
        && let Some(claim) = claim_of(task)
    {
        let key = key::undo_record(task.id);
        let value = [&claim.started_at.0.to_be_bytes()[..], &vault.seal(&key, record)?].concat();
        writes.put_expiring(key, value, AgedItem::UndoRecord(task.id), claim.started_at);
    } else if let Some(before) = before
        && let Some(claim) = claim_of(before)
        && changed_nothing(before, claim, &task.phase)
    {
        // The record's size is not known here, so a marker is left for the next eviction to correct the tally.
        writes.delete(key::undo_record(task.id));
        writes.delete(key::command_end(task.id));
        writes.put(key::dropped_marker(claim.started_at, task.id), Vec::new());
    }
    Ok(writes.into_writes())
}

/// Whether a task that may have an undo record, and moves on to the phase `after`, has left its files as they were.
fn changed_nothing(before: &Task, claim: &Claim, after: &Phase) -> bool {
    let is_file_change = claim.files.is_some();
    match after {
        // The claim was withdrawn, or the dispatch was refused.
        Phase::Planned | Phase::Held { .. } | Phase::Ended { dispatched: false, .. } => {
            is_file_change || before.runs_changing_command()
        }
        // Recovery stops asking if it finds the files neither as they were nor as intended. They may then be half
        // changed, even if an operator resolves the task as not applied.
        Phase::Ended { ending: Ending::Failed, .. } => {
            is_file_change && matches!(before.phase, Phase::Parked { ask_again: true, .. })
        }
        _ => false,
    }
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
    #[error("undo_unavailable: only changes to files can be undone, and this task is {0}")]
    NotAFileChange(String),
    /// The task has no undo record, or only one that has expired.
    #[error("undo_unavailable: nothing is kept of this task; it changed nothing, or was beyond the undo limits")]
    NothingKept,
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// A task's undo record, decrypted.
pub struct OpenedRecord {
    pub claimed_at: Timestamp,
    /// The version of the claim's commit, which orders it among all other commits.
    pub version: Version,
    pub bytes: Vec<u8>,
}

/// Decrypts `entry`, which was read from the task's [`key::undo_record`]. Returns `None` if the record has expired.
pub fn open_record(
    task: TaskId,
    entry: &Entry,
    vault: &dyn Vault,
    limits: UndoRetention,
    now: Timestamp,
) -> Result<Option<OpenedRecord>, StoreError> {
    let key = key::undo_record(task);
    let Some((claimed_at, sealed)) = split_record(entry) else {
        return Err(StoreError::Damaged { detail: format!("the record {key} cannot be read") });
    };
    if claimed_at <= expiry_cutoff(limits, now) {
        return Ok(None);
    }
    Ok(Some(OpenedRecord { claimed_at, version: entry.version, bytes: vault.open(&key, sealed)? }))
}

/// Splits a stored record into the time of its claim and its sealed content.
fn split_record(entry: &Entry) -> Option<(Timestamp, &[u8])> {
    let (time, sealed) = entry.value.split_first_chunk()?;
    Some((Timestamp(i64::from_be_bytes(*time)), sealed))
}

/// The key in the age index of a task's stored record, unless the record is too damaged to tell.
pub fn index_key_of_record(task: TaskId, record: &Entry) -> Option<String> {
    let (claimed_at, _) = split_record(record)?;
    Some(AgedItem::UndoRecord(task).index_key(claimed_at))
}
