//! Removes what is kept for undo from the store. The rules for what goes are in [`melra_core::snapshot::eviction`].

use std::collections::HashMap;

use futures::future::try_join_all;
use melra_core::{
    id::TaskId,
    policy::UndoRetention,
    snapshot::{
        content::{self, ContentId},
        eviction::Eviction,
        key::{self, AgedItem},
        writes::SnapshotWrites,
    },
    store::{Entry, Scan, Store, StoreError},
    task::undo,
    time::Timestamp,
};

use crate::clock::{new_commit_id, now};

/// A backlog is worked off over several sweeps, so that it holds up neither recovery nor a short command's exit.
const MAX_COMMITS_PER_SWEEP: usize = 4;
const MAX_REMOVALS_PER_COMMIT: usize = 512;
const MAX_PAGES_PER_COMMIT: usize = 64;
/// A task's content is stored before its claim, by at most about this long.
const CONTENT_LEAD_MS: i64 = 120_000;

/// What a round of eviction must bring about.
#[derive(Clone, Copy)]
enum EvictionGoal {
    Within(UndoRetention),
    NothingUpTo(Timestamp),
}

/// Removes the oldest of what is beyond the policy's limits.
///
/// Recovery calls this twice a second, and once as a short command starts.
pub(crate) async fn trim_snapshots(store: &dyn Store, limits: UndoRetention) -> Result<(), StoreError> {
    for _ in 0..MAX_COMMITS_PER_SWEEP {
        let removals = find_due_removals(store, EvictionGoal::Within(limits)).await?;
        if removals.is_empty() {
            break;
        }
        commit_removals(store, removals).await?;
    }
    Ok(())
}

/// Removes all that was last used before `time`, except what a remaining task's undo record may need.
pub(crate) async fn prune_snapshots(store: &dyn Store, time: Timestamp) -> Result<(), StoreError> {
    let cutoff = match oldest_record_time(store).await? {
        Some(oldest) => time.min(Timestamp(oldest.0 - CONTENT_LEAD_MS)),
        None => time,
    };
    loop {
        let removals = find_due_removals(store, EvictionGoal::NothingUpTo(cutoff)).await?;
        if removals.is_empty() {
            return Ok(());
        }
        commit_removals(store, removals).await?;
    }
}

async fn oldest_record_time(store: &dyn Store) -> Result<Option<Timestamp>, StoreError> {
    let mut scan = Scan::first(key::AGE_INDEX, MAX_REMOVALS_PER_COMMIT);
    loop {
        let mut page = store.scan(scan.clone()).await?;
        for (index_key, _) in &page {
            if let Some((time, AgedItem::UndoRecord(_))) = AgedItem::parse(index_key) {
                return Ok(Some(time));
            }
        }
        let Some((last_key, _)) = page.pop() else { return Ok(None) };
        scan.after = Some(last_key);
    }
}

/// Removes a task's undo record, if it has one.
pub(crate) async fn discard_record(store: &dyn Store, task: TaskId) -> Result<(), StoreError> {
    let Some(record) = store.get(&key::undo_record(task)).await? else { return Ok(()) };

    let mut removals = SnapshotWrites::default();
    removals.delete(key::undo_record(task));
    removals.delete(key::command_end(task));
    if let Some(index_key) = undo::index_key_of_record(task, &record)
        && let Some(index_entry) = store.get(&index_key).await?
    {
        removals.remove_from_index(index_key, &index_entry);
    }
    commit_removals(store, removals).await
}

/// Finds one commit's worth of removals. When nothing is due, that takes at most two small reads.
async fn find_due_removals(store: &dyn Store, goal: EvictionGoal) -> Result<SnapshotWrites, StoreError> {
    let Some((oldest_key, oldest)) = store.scan(Scan::first(key::AGE_INDEX, 1)).await?.pop() else {
        return Ok(SnapshotWrites::default());
    };
    // These two sort first. The total size still counts what they stand for, so they must be dealt with before the
    // total is compared with the limit.
    if oldest_key.starts_with(key::DROPPED_MARKERS) {
        return find_dropped_records(store).await;
    }
    if let Some((_, AgedItem::ExpiredPages { listing })) = AgedItem::parse(&oldest_key) {
        return find_expired_pages(store, listing, oldest_key, &oldest).await;
    }

    let eviction = match goal {
        EvictionGoal::Within(limits) => Eviction::within(limits, store.get(key::SIZE_TALLY).await?, now()),
        EvictionGoal::NothingUpTo(cutoff) => Eviction::up_to(cutoff),
    };
    if !eviction.is_due(&oldest_key) {
        return Ok(SnapshotWrites::default());
    }
    Ok(eviction.select(store.scan(Scan::first(key::AGE_INDEX, MAX_REMOVALS_PER_COMMIT)).await?))
}

/// Finds the markers and index entries that are left of undo records which their own tasks dropped.
async fn find_dropped_records(store: &dyn Store) -> Result<SnapshotWrites, StoreError> {
    let mut removals = SnapshotWrites::default();
    for (marker_key, _) in store.scan(Scan::first(key::DROPPED_MARKERS, MAX_REMOVALS_PER_COMMIT)).await? {
        let index_key = key::index_key_of_marker(&marker_key);
        if let Some(index_entry) = store.get(&index_key).await? {
            removals.remove_from_index(index_key, &index_entry);
        }
        removals.delete(marker_key);
    }
    Ok(removals)
}

/// Finds some pages of an expired listing, and releases their content. With the last page goes the index entry.
async fn find_expired_pages(
    store: &dyn Store,
    listing: u64,
    index_key: String,
    index_entry: &Entry,
) -> Result<SnapshotWrites, StoreError> {
    let mut removals = SnapshotWrites::default();
    let pages = store.scan(Scan::first(key::pages(listing), MAX_PAGES_PER_COMMIT)).await?;
    if pages.len() < MAX_PAGES_PER_COMMIT {
        removals.remove_from_index(index_key, index_entry);
    }

    let mut released = HashMap::<ContentId, i64>::new();
    for (page_key, page) in pages {
        for id in content::split_page(&page.value).into_iter().flat_map(|(ids, _)| ids) {
            *released.entry(id).or_default() += 1;
        }
        removals.count_bytes(-(page.value.len() as i64));
        removals.expect(page_key.clone(), Some(page.version));
        removals.delete(page_key);
    }

    let read_use = async |(id, count)| Ok::<_, StoreError>((id, count, store.get(&key::content_use(id)).await?));
    for (id, count, entry) in try_join_all(released.into_iter().map(read_use)).await? {
        if let Some(entry) = entry {
            content::update(id, &entry, -count, None, &mut removals);
        }
    }
    Ok(removals)
}

/// A conflict means that another process made these removals first, or used something again, so it is no error.
async fn commit_removals(store: &dyn Store, removals: SnapshotWrites) -> Result<(), StoreError> {
    match store.commit(removals.into_commit(new_commit_id())).await {
        Ok(_) | Err(StoreError::Conflict { .. }) => Ok(()),
        Err(error) => Err(error),
    }
}
