//! The rules for storing a new task: the commit that creates it, and what happens if its idempotency key is taken.

use std::{collections::HashMap, sync::Arc};

use super::{
    Task,
    machine::{SharedRecords, Transition},
    records::{self, key::KeyKind},
};
use crate::{
    id::CommitId,
    policy::Policy,
    refusal::Refusal,
    request::Plan,
    store::{Commit, StoreError, Vault, Version, Write},
};

/// A task on which policy has decided, and which is not stored yet.
pub struct Draft {
    /// The transition that creates the task.
    pub creation: Transition,
    pub plan: Arc<Plan>,
    /// The shared records on which the task was decided.
    pub readings: SharedRecordReadings,
}

/// The records that a task shares with other tasks, such as a grant's usage, with the versions at which they were
/// read. A commit that relies on one of them expects that version.
#[derive(Debug, Default)]
pub struct SharedRecordReadings {
    pub shared: SharedRecords,
    /// The version of each record, by store key. A record that did not exist has no entry.
    pub versions: HashMap<String, Version>,
}

/// Builds the commit that stores a new task. The store refuses it if the caller has too many pending approvals.
pub fn creation_commit(
    id: CommitId,
    creation: &Transition,
    readings: &SharedRecordReadings,
    policy: &Policy,
    vault: &dyn Vault,
) -> Result<Commit, StoreError> {
    let mut commit = records::commit(id, None, creation, &readings.versions, vault)?;
    // The store checks the limit as it counts, so that callers who race cannot exceed it.
    for write in &mut commit.writes {
        if let Write::Count { key, ceiling, .. } = write
            && KeyKind::of(key) == KeyKind::PendingTally
        {
            *ceiling = Some(policy.rules.max_pending_approvals.into());
        }
    }
    Ok(commit)
}

/// What planning does with a request whose idempotency key another task holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum KeyReuse {
    /// The holder is the answer, and no new task is created.
    ReturnHolder,
    /// The holder ended without sending anything, so a new task takes the key. `earlier_attempts` tasks have had it.
    TakeKey { earlier_attempts: u32 },
}

/// Decides about a request that names the idempotency key of `holder`. A key may never name two different requests.
pub fn decide_key_reuse(holder: &Task, is_same_request: bool) -> Result<KeyReuse, Refusal> {
    if !is_same_request {
        return Err(Refusal::IdempotencyKeyConflict);
    }
    if holder.ended_undispatched() {
        Ok(KeyReuse::TakeKey { earlier_attempts: holder.notes.attempt.unwrap_or(0) })
    } else {
        Ok(KeyReuse::ReturnHolder)
    }
}
