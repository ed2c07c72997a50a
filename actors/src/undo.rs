//! Removes undo snapshots from the store. The rules for which ones go are in [`melra_core::task::undo`].

use melra_core::{
    id::TaskId,
    policy::UndoRetention,
    store::{Scan, Store, StoreError},
    task::undo::{self, Eviction, SnapshotRemovals},
};

use crate::clock::{new_commit_id, now};

/// A backlog is worked off over several sweeps, so that it holds up neither recovery nor a short command's exit.
const MAX_COMMITS_PER_SWEEP: usize = 4;
const MAX_REMOVALS_PER_COMMIT: usize = 512;

/// Removes the oldest snapshots that are beyond the policy's limits.
///
/// Recovery calls this twice a second, and once as a short command starts.
pub(crate) async fn trim_snapshots(store: &dyn Store, limits: UndoRetention) -> Result<(), StoreError> {
    for _ in 0..MAX_COMMITS_PER_SWEEP {
        let removals = find_due_removals(store, limits).await?;
        if !commit_removals(store, removals).await? {
            break;
        }
    }
    Ok(())
}

/// Removes a task's snapshot, if it has one.
pub(crate) async fn discard_snapshot(store: &dyn Store, task: TaskId) -> Result<(), StoreError> {
    let key = undo::snapshot_key(task);
    let Some(snapshot) = store.get(&key).await? else { return Ok(()) };

    let mut removals = SnapshotRemovals::default();
    removals.delete(key);
    if let Some(index_key) = undo::index_key_of_snapshot(task, &snapshot)
        && let Some(index_entry) = store.get(&index_key).await?
    {
        removals.remove_from_index(index_key, &index_entry);
    }
    commit_removals(store, removals).await?;
    Ok(())
}

/// Finds one commit's worth of removals. When nothing is due, that takes at most two small reads.
async fn find_due_removals(store: &dyn Store, limits: UndoRetention) -> Result<SnapshotRemovals, StoreError> {
    let Some((oldest_key, _)) = store.scan(Scan::first(undo::AGE_INDEX, 1)).await?.pop() else {
        return Ok(SnapshotRemovals::default());
    };
    // A task that drops its own snapshot leaves a marker, which sorts first. The total size still counts that snapshot,
    // so the total must be corrected before it is compared with the limit.
    if undo::is_dropped_marker(&oldest_key) {
        return find_dropped_snapshots(store).await;
    }

    let eviction = Eviction::new(store.get(undo::SIZE_TALLY).await?, limits, now());
    if !eviction.is_due(&oldest_key) {
        return Ok(SnapshotRemovals::default());
    }
    let oldest_first = store.scan(Scan::first(undo::AGE_INDEX, MAX_REMOVALS_PER_COMMIT)).await?;
    Ok(eviction.select(oldest_first))
}

/// Finds the markers and index entries that are left of snapshots which their own tasks dropped.
async fn find_dropped_snapshots(store: &dyn Store) -> Result<SnapshotRemovals, StoreError> {
    let mut removals = SnapshotRemovals::default();
    for (marker_key, _) in store.scan(Scan::first(undo::DROPPED_MARKERS, MAX_REMOVALS_PER_COMMIT)).await? {
        let index_key = undo::index_key_of_marker(&marker_key);
        if let Some(index_entry) = store.get(&index_key).await? {
            removals.remove_from_index(index_key, &index_entry);
        }
        removals.delete(marker_key);
    }
    Ok(removals)
}

/// Returns whether anything was removed. Nothing is if there were no removals, or another process made them first.
async fn commit_removals(store: &dyn Store, removals: SnapshotRemovals) -> Result<bool, StoreError> {
    let Some(commit) = removals.into_commit(new_commit_id()) else { return Ok(false) };
    match store.commit(commit).await {
        Ok(_) => Ok(true),
        Err(StoreError::Conflict { .. }) => Ok(false),
        Err(error) => Err(error),
    }
}
