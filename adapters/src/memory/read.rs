//! The memory actions that only read: `list` and `search`.

use futures::{StreamExt, TryStreamExt, stream};
use melra_core::{
    id::MemoryId,
    memory::{MemoryRecord, Query, RANKING_NAME, Score, StoredRecord},
    store::StoreError,
};
use serde::Serialize;

use super::{
    index::{RankedRecords, TermsBudget},
    scope_store::{CONCURRENT_READS, ScopeStore},
    scopes::{ScopeState, now},
};

/// The result of `list`.
#[derive(Serialize)]
pub(super) struct ListResult {
    memories: Vec<MemoryRecord>,
}

/// The result of `search`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct SearchResult {
    memories: Vec<ScoredRecord>,
    /// How many records were compared with the query.
    candidate_count: usize,
    /// The name of the formula that gave the scores.
    ranking: &'static str,
}

/// A record that a search found, with its score beside its own fields.
#[derive(Serialize)]
struct ScoredRecord {
    #[serde(flatten)]
    record: MemoryRecord,
    #[serde(flatten)]
    score: Score,
}

/// Lists up to `limit` of a scope's visible records, newest first.
pub(super) async fn list(scope: &ScopeState, include_superseded: bool, limit: usize) -> Result<ListResult, StoreError> {
    let mut entries = scope.store.scan_older_than(u64::MAX);
    let mut ids = Vec::new();
    let now = now();
    while ids.len() < limit
        && let Some(entry) = entries.next().await?
    {
        if entry.is_visible(now, include_superseded) {
            ids.push(entry.id);
        }
    }

    let records = read_visible(&scope.store, ids, include_superseded).await?;
    Ok(ListResult { memories: records.into_iter().flatten().collect() })
}

/// Finds up to `limit` of a scope's visible records that best answer `query`.
pub(super) async fn search(
    scope: &ScopeState,
    budget: &TermsBudget,
    query: &str,
    include_superseded: bool,
    limit: usize,
) -> Result<SearchResult, StoreError> {
    let query = Query::new(query);
    let RankedRecords { best, considered } = {
        let mut index = scope.search_index(include_superseded).lock().await;
        let now = now();
        index.catch_up(&scope.store, now).await?;
        index.rank(&scope.store, budget, &query, limit, now).await?
    };

    let (ids, scores): (Vec<_>, Vec<_>) = best.into_iter().unzip();
    let records = read_visible(&scope.store, ids, include_superseded).await?;
    let mut memories = Vec::new();
    for (record, score) in records.into_iter().zip(scores) {
        if let Some(record) = record {
            memories.push(ScoredRecord { record, score });
        }
    }
    Ok(SearchResult { memories, candidate_count: considered, ranking: RANKING_NAME })
}

/// Reads the record for each of `ids`. One that has been removed or has ended since it was indexed gives `None`.
async fn read_visible(
    store: &ScopeStore,
    ids: Vec<MemoryId>,
    include_superseded: bool,
) -> Result<Vec<Option<MemoryRecord>>, StoreError> {
    let reads = stream::iter(ids).map(|id| store.read_record(id)).buffered(CONCURRENT_READS);
    let stored: Vec<_> = reads.try_collect().await?;

    let now = now();
    let if_visible = |stored: Option<StoredRecord>| match stored {
        Some(stored) if stored.index_entry().is_visible(now, include_superseded) => Some(stored.record),
        _ => None,
    };
    Ok(stored.into_iter().map(if_visible).collect())
}
