//! The memory actions that change a scope: `put`, `delete` and `clear`.
//!
//! Each reads what its change depends on, lets [`ScopeChange`] work the change out, and commits it once.

use std::time::Duration;

use melra_core::{
    adapter::{DispatchHandle, Fault},
    id::MemoryId,
    memory::{MemoryError, MemoryRecord, RemovalCounts, ScopeChange, StoredRecord},
    operation::{
        MemoryOp,
        memory::{MemoryPut, Scope},
    },
    policy::MemoryRetention,
    store::{Commit, StoreError, Version},
    time::Timestamp,
};
use serde::Serialize;
use uuid::Uuid;

use super::{
    error::OperationError,
    scope_store::ScopeStore,
    scopes::{Scopes, now},
    stop::unless_stopped,
};

/// The most records that one commit removes. Retention does the rest at the next put, and a clear takes further
/// commits.
const MAX_REMOVALS_PER_COMMIT: usize = 10_000;
/// The pauses before an unconfirmed commit is sent again. The commit keeps its id, so it lands at most once.
const RESEND_PAUSES: [Duration; 2] = [Duration::from_millis(20), Duration::from_millis(200)];

/// The result of `put`. It leaves out the value, which the caller already has.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct PutResult {
    stored: bool,
    id: MemoryId,
    scope: Scope,
    key: String,
    tags: Vec<String>,
    speaker: Option<String>,
    episode_id: Option<String>,
    sequence: Option<u64>,
    expires_at: Option<Timestamp>,
    supersedes_id: Option<MemoryId>,
    /// The markers that took the place of secrets in the record.
    redactions: Vec<String>,
    /// What retention removed in the same commit.
    compacted: RemovalCounts,
}

/// The result of `delete`.
#[derive(Serialize)]
pub(super) struct DeleteResult {
    /// This is false if the record was not there.
    deleted: bool,
    id: MemoryId,
    scope: Scope,
}

/// The result of `clear`.
#[derive(Serialize)]
pub(super) struct ClearResult {
    /// How many records were removed.
    cleared: usize,
    scope: Scope,
}

/// What one commit is to do.
#[derive(Clone, Copy)]
enum Mutation<'a> {
    Put {
        record: &'a MemoryRecord,
        /// Whether the caller chose the record's id, which may then be in use.
        has_given_id: bool,
    },
    Delete(MemoryId),
    Clear,
}

/// A change that has been worked out but not committed.
struct Draft {
    change: ScopeChange,
    /// The version of the scope's head that was read. Every commit rewrites the head, so this detects a rival change.
    head_version: Option<Version>,
}

/// How a commit ended, once that is known.
enum CommitOutcome {
    Landed,
    /// Another commit came first. No copy of this one can ever land, since the head's version only grows.
    VersionConflict,
}

/// Stores a record, and applies retention in the same commit.
pub(super) async fn put(scopes: &Scopes, put: &MemoryPut, handle: &DispatchHandle) -> Result<PutResult, Fault> {
    let (record, redactions) = new_record(put);
    let mutation = Mutation::Put { record: &record, has_given_id: put.id.is_some() };
    let change = apply(scopes, put.scope, mutation, handle).await?;

    // A record that already supersedes another goes on doing so even if this put has no `supersedesId`. So the result
    // takes that field from what was stored.
    let stored = change.edits().get(&record.id).and_then(|edit| edit.after.as_ref());
    Ok(PutResult {
        stored: true,
        id: record.id,
        scope: record.scope,
        key: record.key,
        tags: record.tags,
        speaker: record.speaker,
        episode_id: record.episode_id,
        sequence: record.sequence,
        expires_at: record.expires_at,
        supersedes_id: stored.and_then(|stored| stored.record.supersedes_id),
        redactions,
        compacted: change.removal_counts(),
    })
}

/// Removes a record, and revives the one that it superseded.
pub(super) async fn delete(
    scopes: &Scopes,
    scope: Scope,
    id: MemoryId,
    handle: &DispatchHandle,
) -> Result<DeleteResult, Fault> {
    let change = apply(scopes, scope, Mutation::Delete(id), handle).await?;
    Ok(DeleteResult { deleted: change.edits().contains_key(&id), id, scope })
}

/// Removes all of a scope's records, in as many commits as that takes.
pub(super) async fn clear(scopes: &Scopes, scope: Scope, handle: &DispatchHandle) -> Result<ClearResult, Fault> {
    let mut cleared = 0;
    loop {
        let removed = match apply(scopes, scope, Mutation::Clear, handle).await {
            Ok(change) => change.edits().len(),
            Err(fault) if cleared == 0 || matches!(fault, Fault::Unknown(_)) => return Err(fault),
            // Any other fault would promise that nothing happened, and earlier commits have landed.
            Err(fault) => return Err(Fault::Unknown(format!("memory_partly_cleared:{fault}"))),
        };
        cleared += removed;
        if removed < MAX_REMOVALS_PER_COMMIT {
            return Ok(ClearResult { cleared, scope });
        }
    }
}

/// Drafts a change that names a stored record, to learn whether it would be refused. Nothing is committed.
pub(super) async fn dry_run(scopes: &Scopes, operation: &MemoryOp) -> Result<(), OperationError> {
    match operation {
        MemoryOp::Put(put) if put.id.is_some() || put.supersedes_id.is_some() => {
            let (record, _) = new_record(put);
            draft(scopes, put.scope, Mutation::Put { record: &record, has_given_id: put.id.is_some() }).await?;
        }
        MemoryOp::Delete { scope, id } => {
            draft(scopes, *scope, Mutation::Delete(*id)).await?;
        }
        _ => {}
    }
    Ok(())
}

/// Makes the record that `put` asks for, with a new id unless it gives one. Also returns the redaction markers used.
fn new_record(put: &MemoryPut) -> (MemoryRecord, Vec<String>) {
    let id = put.id.unwrap_or_else(|| MemoryId(Uuid::new_v4()));
    MemoryRecord::from_put(put, id, now())
}

/// Drafts and commits a change. If another process changed the scope first, nothing was written, so it drafts again.
async fn apply(
    scopes: &Scopes,
    scope: Scope,
    mutation: Mutation<'_>,
    handle: &DispatchHandle,
) -> Result<ScopeChange, Fault> {
    let state = scopes.get(scope);
    let _write_guard = unless_stopped(handle, state.write_lock.lock()).await?;
    loop {
        let Draft { change, head_version } = unless_stopped(handle, draft(scopes, scope, mutation)).await??;
        if change.edits().is_empty() {
            return Ok(change);
        }
        let commit = state.store.build_commit(&change, head_version).map_err(OperationError::Store)?;
        match commit_with_resends(&state.store, commit).await? {
            CommitOutcome::Landed => return Ok(change),
            CommitOutcome::VersionConflict => {}
        }
    }
}

/// Reads what `mutation` depends on, and works out the change that it makes.
async fn draft(scopes: &Scopes, scope: Scope, mutation: Mutation<'_>) -> Result<Draft, OperationError> {
    let store = &scopes.get(scope).store;
    let (head, head_version) = store.read_head().await?;
    let now = now();
    let mut change = ScopeChange::new(head, now);

    // The head's live count is as of the last change, and records may have expired since. The clock may also have gone
    // back, so the scan runs from the earlier of the two times to the later.
    let mut ended_meanwhile = store.scan_by_end(Some(head.changed_at.min(now)));
    while let Some(entry) = ended_meanwhile.next_ending_by(head.changed_at.max(now)).await? {
        change.recount(entry);
    }

    match mutation {
        Mutation::Put { record, has_given_id } => {
            let existing = if has_given_id { find_in_scope(scopes, scope, record.id).await? } else { None };
            let previously_superseded_id = existing.as_ref().and_then(|existing| existing.record.supersedes_id);
            let mut superseded = Vec::new();
            superseded.extend(read_superseded(store, record.supersedes_id).await?);
            superseded.extend(read_superseded(store, previously_superseded_id).await?);
            change.put(record.clone(), existing.as_ref(), superseded)?;
            apply_retention(store, scopes.retention(), &mut change).await?;
        }
        Mutation::Delete(id) => {
            if let Some(stored) = find_in_scope(scopes, scope, id).await? {
                let superseded = read_superseded(store, stored.record.supersedes_id).await?;
                change.delete(stored.index_entry(), superseded);
            }
        }
        Mutation::Clear => {
            let mut entries = store.scan_newer_than(0);
            while change.edits().len() < MAX_REMOVALS_PER_COMMIT
                && let Some(entry) = entries.next().await?
            {
                change.remove(entry);
            }
        }
    }
    Ok(Draft { change, head_version })
}

/// Reads the record `id` from `scope`. An id that this workspace can see only in another scope is refused.
async fn find_in_scope(scopes: &Scopes, scope: Scope, id: MemoryId) -> Result<Option<StoredRecord>, OperationError> {
    if let Some(stored) = scopes.get(scope).store.read_record(id).await? {
        return Ok(Some(stored));
    }
    for &other_scope in Scope::ALL {
        if other_scope != scope && scopes.get(other_scope).store.contains(id).await? {
            return Err(MemoryError::ScopeMismatch(other_scope).into());
        }
    }
    Ok(None)
}

/// Reads the record that a `supersedesId` names, if it names one that is still stored.
async fn read_superseded(
    store: &ScopeStore,
    supersedes_id: Option<MemoryId>,
) -> Result<Option<StoredRecord>, StoreError> {
    match supersedes_id {
        Some(id) => store.read_record(id).await,
        None => Ok(None),
    }
}

/// Adds to `change` the removal of records that ended long ago, and of the oldest live ones if there are too many.
async fn apply_retention(
    store: &ScopeStore,
    retention: MemoryRetention,
    change: &mut ScopeChange,
) -> Result<(), StoreError> {
    let mut by_end = store.scan_by_end(None);
    let mut ended = Vec::new();
    while ended.len() < MAX_REMOVALS_PER_COMMIT
        && let Some(entry) = by_end.next_ending_by(change.retention_cutoff(retention)).await?
    {
        ended.push(entry);
    }
    change.remove_aged(&ended, retention);

    let mut oldest_first = store.scan_newer_than(change.head().eviction_floor);
    while change.exceeds_limit(retention)
        && change.edits().len() < MAX_REMOVALS_PER_COMMIT
        && let Some(entry) = oldest_first.next().await?
    {
        change.evict(entry);
    }
    Ok(())
}

/// Sends `commit`, and sends it again while it is unconfirmed. After the last try its outcome is unknown.
async fn commit_with_resends(store: &ScopeStore, commit: Commit) -> Result<CommitOutcome, Fault> {
    let mut pauses = RESEND_PAUSES.into_iter();
    loop {
        match store.commit(commit.clone()).await {
            Ok(_) => return Ok(CommitOutcome::Landed),
            Err(StoreError::Conflict { .. }) => return Ok(CommitOutcome::VersionConflict),
            Err(error) => {
                let Some(pause) = pauses.next() else { return Err(Fault::Unknown(error.to_string())) };
                tokio::time::sleep(pause).await;
            }
        }
    }
}
