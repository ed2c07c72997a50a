//! `list` and `search`.

use futures::{StreamExt, TryStreamExt, stream};
use melra_core::{
    id::MemoryId,
    memory::{Query, RANKING, Record, Score},
    store::StoreError,
};
use serde::Serialize;

use super::{
    READ_AHEAD, Scoped,
    index::{Ranked, Room},
    now,
};

#[derive(Serialize)]
pub(super) struct Listed {
    memories: Vec<Record>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Found {
    memories: Vec<Scored>,
    candidate_count: usize,
    ranking: &'static str,
}

#[derive(Serialize)]
struct Scored {
    #[serde(flatten)]
    record: Record,
    #[serde(flatten)]
    score: Score,
}

impl Scoped {
    pub(super) async fn list(&self, include_superseded: bool, limit: usize) -> Result<Listed, StoreError> {
        let mut cards = self.shelf.below(u64::MAX);
        let mut ids = Vec::new();
        let now = now();
        while ids.len() < limit
            && let Some(card) = cards.next().await?
        {
            ids.extend(card.is_shown(now, include_superseded).then_some(card.id));
        }
        Ok(Listed { memories: self.shown(ids, include_superseded).await?.into_iter().flatten().collect() })
    }

    pub(super) async fn search(
        &self,
        room: &Room,
        query: &str,
        include_superseded: bool,
        limit: usize,
    ) -> Result<Found, StoreError> {
        let query = Query::new(query);
        let Ranked { best, considered } = {
            let mut index = self.indexes[usize::from(include_superseded)].lock().await;
            let now = now();
            index.catch_up(&self.shelf, now).await?;
            index.rank((&self.shelf, room), &query, limit, now).await?
        };
        let (ids, scores): (Vec<_>, Vec<_>) = best.into_iter().unzip();
        let records = self.shown(ids, include_superseded).await?.into_iter().zip(scores);
        let memories = records.filter_map(|(record, score)| Some(Scored { record: record?, score })).collect();
        Ok(Found { memories, candidate_count: considered, ranking: RANKING })
    }

    /// Each record, unless it has gone or ended since its card was read.
    async fn shown(&self, ids: Vec<MemoryId>, include_superseded: bool) -> Result<Vec<Option<Record>>, StoreError> {
        let notes: Vec<_> = stream::iter(ids).map(|id| self.shelf.note(id)).buffered(READ_AHEAD).try_collect().await?;
        let now = now();
        let shown = notes.into_iter().map(|note| note.filter(|it| it.card().is_shown(now, include_superseded)));
        Ok(shown.map(|note| note.map(|it| it.record)).collect())
    }
}
