//! The search index, which holds the words of a scope's newest records between searches.
//!
//! Nothing happens until a search, which then catches up from the scope's log, whichever process wrote it. A search may
//! be dropped at any `await`, so the index is consistent at each.

use std::{collections::BTreeMap, sync::Arc};

use futures::{StreamExt, stream};
use melra_core::{
    id::MemoryId,
    memory::{IndexEntry, MAX_SEARCHED_RECORDS, Query, Ranking, RecordProfile, Score, Terms},
    store::StoreError,
    time::Timestamp,
};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::scope_store::{CONCURRENT_READS, ScopeStore};

const TERMS_BUDGET_BYTES: usize = 32 << 20;
/// Terms above this size may fill only half of the budget, so that a few long records do not slow every scope.
const LARGE_TERMS_BYTES: usize = 16 << 10;
/// The `lowest_position` of an index that has not been filled yet.
const NOT_FILLED: u64 = u64::MAX;

/// The memory that all of a process's indexes may spend on terms. What does not fit is read again for each search.
pub(super) struct TermsBudget {
    /// One permit stands for one byte.
    free_bytes: Arc<Semaphore>,
}

/// A record's terms, which give their bytes back to the budget when they are dropped.
struct CachedTerms {
    terms: Terms,
    _reserved_bytes: OwnedSemaphorePermit,
}

impl TermsBudget {
    pub(super) fn new() -> Self {
        Self { free_bytes: Arc::new(Semaphore::new(TERMS_BUDGET_BYTES)) }
    }

    /// Reserves room for `terms`. Returns `None` if they do not fit.
    fn try_cache(&self, terms: Terms) -> Option<CachedTerms> {
        let bytes = terms.size_in_bytes();
        if bytes > LARGE_TERMS_BYTES && self.free_bytes.available_permits() < TERMS_BUDGET_BYTES / 2 + bytes {
            return None;
        }
        let reserved_bytes = self.free_bytes.clone().try_acquire_many_owned(bytes.try_into().ok()?).ok()?;
        Some(CachedTerms { terms, _reserved_bytes: reserved_bytes })
    }
}

/// What the index holds of one record. The profile and the terms are filled in by the first search that reads it.
struct IndexedRecord {
    entry: IndexEntry,
    profile: Option<RecordProfile>,
    cached_terms: Option<CachedTerms>,
}

/// The newest visible records of one scope, up to the number that a search considers.
pub(super) struct SearchIndex {
    include_superseded: bool,
    /// The revision of the last change that the index has seen.
    revision: u64,
    /// Every visible record at this position or above is in `records`.
    lowest_position: u64,
    /// The records by their position.
    records: BTreeMap<u64, IndexedRecord>,
}

/// The outcome of ranking an index's records.
pub(super) struct RankedRecords {
    /// The results, best first.
    pub best: Vec<(MemoryId, Score)>,
    /// How many records were compared with the query.
    pub considered: usize,
}

impl SearchIndex {
    pub(super) fn new(include_superseded: bool) -> Self {
        Self { include_superseded, revision: 0, lowest_position: NOT_FILLED, records: BTreeMap::new() }
    }

    /// Brings the list of records up to date with the store. Their words are read later, by [`Self::rank`].
    pub(super) async fn catch_up(&mut self, store: &ScopeStore, now: Timestamp) -> Result<(), StoreError> {
        let (head, _) = store.read_head().await?;
        if head.revision != self.revision {
            self.replay_log_or_reset(store, head.revision, now).await?;
        }

        // Drop the records that have expired, and the oldest ones if there are too many.
        self.records.retain(|_, record| record.entry.is_visible(now, self.include_superseded));
        while self.records.len() > MAX_SEARCHED_RECORDS
            && let Some((oldest_position, _)) = self.records.pop_first()
        {
            self.lowest_position = oldest_position + 1;
        }

        // Fill any room that is left with older records.
        let mut older = store.scan_older_than(self.lowest_position);
        while self.records.len() < MAX_SEARCHED_RECORDS && self.lowest_position > 0 {
            let entry = older.next().await?;
            self.lowest_position = entry.map_or(0, |entry| entry.position);
            self.update(self.lowest_position, entry, now);
        }
        Ok(())
    }

    /// Applies the changes that the index has not seen. If the log no longer has them, empties it to be filled again.
    async fn replay_log_or_reset(
        &mut self,
        store: &ScopeStore,
        head_revision: u64,
        now: Timestamp,
    ) -> Result<(), StoreError> {
        if self.lowest_position != NOT_FILLED
            && let Some(changes) = store.changes_after(self.revision).await?
        {
            self.revision += changes.len() as u64;
            for update in changes.into_iter().flatten() {
                self.update(update.position, update.entry(), now);
            }
        } else {
            *self = Self { revision: head_revision, ..Self::new(self.include_superseded) };
        }
        Ok(())
    }

    /// Puts `entry` at `position`, or empties the position if there is no entry that belongs in this index.
    fn update(&mut self, position: u64, entry: Option<IndexEntry>, now: Timestamp) {
        if let Some(entry) = entry
            && position >= self.lowest_position
            && entry.is_visible(now, self.include_superseded)
        {
            self.records.insert(position, IndexedRecord { entry, profile: None, cached_terms: None });
        } else {
            self.records.remove(&position);
        }
    }

    /// Ranks the records against `query`, and reads from the store those whose terms are not cached.
    pub(super) async fn rank(
        &mut self,
        store: &ScopeStore,
        budget: &TermsBudget,
        query: &Query,
        limit: usize,
        now: Timestamp,
    ) -> Result<RankedRecords, StoreError> {
        // These reads arrive in the order in which the loop below needs them.
        let uncached = self.records.values().rev().filter(|record| record.cached_terms.is_none());
        let uncached_ids: Vec<_> = uncached.map(|record| record.entry.id).collect();
        let mut reads = stream::iter(uncached_ids).map(|id| store.read_record(id)).buffered(CONCURRENT_READS);

        let mut ranking = Ranking::new(query, now);
        for IndexedRecord { profile, cached_terms, .. } in self.records.values_mut().rev() {
            if let Some(cached) = cached_terms {
                if let Some(profile) = profile {
                    ranking.consider(profile, &cached.terms);
                }
            } else if let Some(stored) = reads.next().await.transpose()?.flatten() {
                let (new_profile, terms) = RecordProfile::with_terms(&stored.record);
                ranking.consider(profile.insert(new_profile), &terms);
                *cached_terms = budget.try_cache(terms);
                // In the process that has the database open, a read never waits, so only this yield lets a cancel in.
                tokio::task::yield_now().await;
            }
        }
        Ok(RankedRecords { considered: ranking.considered_count(), best: ranking.into_best(limit) })
    }
}
