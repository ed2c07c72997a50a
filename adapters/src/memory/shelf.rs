//! One scope's records in the store. These keys and encodings are part of format 1.
//!
//! | After `memory/<digest of scope and owner>/` | Value |
//! |---|---|
//! | `head` | The [`Head`]. Every change expects its version, so changes happen one after another |
//! | `note/<id>` | The [`Note`], as sealed JSON |
//! | `order/<place>` | Its [`Card`] |
//! | `ends/<time>/<place>` | The same, if it expires or is superseded |
//! | `log/<revision>` | The places that one change touched, each with its new card if it has one |
//!
//! All but the notes is postcard, and holds only ids, counts and times.

use std::{path::Path, vec};

use melra_core::{
    id::{CommitId, MemoryId},
    memory::{Card, Change, Head, Note},
    operation::memory::Scope,
    store::{Commit, Expect, Order, Records, Scan, StoreError, Version, Write},
    time::Timestamp,
    to_json,
};
use serde::{Serialize, de::DeserializeOwned};
use uuid::Uuid;

/// An index that is further behind than this is built again.
const LOGGED_CHANGES: u64 = 512;
/// Most walks end at their first card, so pages start small and double.
const FIRST_PAGE: usize = 4;
const LARGEST_PAGE: usize = 1024;

type StoredHead = (u64, i64, u64, u64);
type StoredCard = (MemoryId, u64, Option<i64>, Option<i64>);
type StoredTouches = Vec<(u64, Option<StoredCard>)>;

pub(super) struct Shelf {
    records: Records,
    prefix: String,
}

impl Shelf {
    pub(super) fn new(records: Records, scope: Scope, owner: &Path) -> Self {
        let name = [scope.name().as_bytes(), owner.as_os_str().as_encoded_bytes()].join(&0);
        Self { prefix: format!("memory/{:.24}/", records.vault.digest("memory", &name)), records }
    }

    fn key(&self, rest: impl std::fmt::Display) -> String {
        format!("{}{rest}", self.prefix)
    }

    fn note_key(&self, id: MemoryId) -> String {
        self.key(format_args!("note/{}", id.0.simple()))
    }

    fn order_key(&self, place: u64) -> String {
        self.key(format_args!("order/{place:016x}"))
    }

    fn end_key(&self, time: Timestamp, place: u64) -> String {
        self.key(format_args!("ends/{}/{place:016x}", time.sortable()))
    }

    fn log_key(&self, revision: u64) -> String {
        self.key(format_args!("log/{revision:016x}"))
    }

    fn card_keys(&self, card: Card) -> impl Iterator<Item = String> {
        [self.order_key(card.place)].into_iter().chain(card.ends_at().map(|end| self.end_key(end, card.place)))
    }

    pub(super) async fn head(&self) -> Result<(Head, Option<Version>), StoreError> {
        let key = self.key("head");
        let Some(entry) = self.records.store.get(&key).await? else { return Ok((Head::EMPTY, None)) };
        let (revision, at, live, floor): StoredHead = decode(&key, &entry.value)?;
        Ok((Head { revision, at: Timestamp(at), live, floor }, Some(entry.version)))
    }

    pub(super) async fn has(&self, id: MemoryId) -> Result<bool, StoreError> {
        Ok(self.records.store.get(&self.note_key(id)).await?.is_some())
    }

    pub(super) async fn note(&self, id: MemoryId) -> Result<Option<Note>, StoreError> {
        let key = self.note_key(id);
        let Some(entry) = self.records.store.get(&key).await? else { return Ok(None) };
        serde_json::from_slice(&self.records.vault.open(&key, &entry.value)?).map(Some).map_err(|_| unreadable(&key))
    }

    /// Newest first.
    pub(super) fn below(&self, place: u64) -> Cards<'_> {
        self.cards("order/", Some(self.order_key(place)), Order::Descending)
    }

    /// Oldest first.
    pub(super) fn above(&self, place: u64) -> Cards<'_> {
        self.cards("order/", Some(self.order_key(place)), Order::Ascending)
    }

    /// The records that have an end, by its time.
    pub(super) fn ending(&self, after: Option<Timestamp>) -> Cards<'_> {
        self.cards("ends/", after.map(|time| self.end_key(time, u64::MAX)), Order::Ascending)
    }

    fn cards(&self, index: &str, after: Option<String>, order: Order) -> Cards<'_> {
        let scan = Scan { prefix: self.key(index), after, order, limit: FIRST_PAGE };
        Cards { records: &self.records, next: Some(scan), page: Vec::new().into_iter() }
    }

    /// What each change after `revision` did to the cards, in order. `None` if the log no longer goes back so far.
    pub(super) async fn changes_after(&self, revision: u64) -> Result<Option<Vec<Touches>>, StoreError> {
        let scan =
            Scan { after: Some(self.log_key(revision)), ..Scan::first(self.key("log/"), LOGGED_CHANGES as usize) };
        let rows = self.records.store.scan(scan).await?;
        if rows.first().is_none_or(|(key, _)| *key != self.log_key(revision + 1)) {
            return Ok(None);
        }
        let touches = |stored: StoredTouches| stored.into_iter().map(|(place, it)| (place, it.map(card))).collect();
        rows.iter().map(|(key, entry)| decode(key, &entry.value).map(touches).map(Some)).collect()
    }

    /// The commit that makes `change`, provided that the head is still at `seen`.
    pub(super) fn commit_of(&self, change: &Change, seen: Option<Version>) -> Result<Commit, StoreError> {
        let Head { revision, at, live, floor } = change.head();
        let head: StoredHead = (revision, at.0, live, floor);
        let mut writes = vec![put(self.key("head"), &head)?];
        let mut touches = StoredTouches::new();
        for (id, edit) in change.edits() {
            if let Some(before) = edit.before {
                writes.extend(self.card_keys(before).map(|key| Write::Delete { key }));
                touches.push((before.place, None));
            }
            let key = self.note_key(*id);
            let Some(note) = &edit.after else {
                writes.push(Write::Delete { key });
                continue;
            };
            writes.push(Write::Put { value: self.records.vault.seal(&key, &to_json(note))?, key });
            for key in self.card_keys(note.card()) {
                writes.push(put(key, &stored(note.card()))?);
            }
            touches.push((note.place, Some(stored(note.card()))));
        }
        writes.push(put(self.log_key(revision), &touches)?);
        writes.extend(revision.checked_sub(LOGGED_CHANGES).map(|old| Write::Delete { key: self.log_key(old) }));
        Ok(Commit {
            id: CommitId(Uuid::now_v7()),
            expects: vec![Expect { key: self.key("head"), version: seen }],
            writes,
        })
    }

    pub(super) async fn send(&self, commit: Commit) -> Result<Version, StoreError> {
        self.records.store.commit(commit).await
    }
}

/// Places, each with the card that is now there.
pub(super) type Touches = Vec<(u64, Option<Card>)>;

/// A walk along one index.
pub(super) struct Cards<'a> {
    records: &'a Records,
    next: Option<Scan>,
    page: vec::IntoIter<Card>,
}

impl Cards<'_> {
    pub(super) async fn next(&mut self) -> Result<Option<Card>, StoreError> {
        if self.page.len() == 0
            && let Some(scan) = self.next.take()
        {
            let rows = self.records.store.scan(scan.clone()).await?;
            let cards = rows.iter().map(|(key, entry)| decode(key, &entry.value).map(card));
            self.page = cards.collect::<Result<Vec<_>, _>>()?.into_iter();
            let last = rows.last().filter(|_| rows.len() == scan.limit);
            let limit = LARGEST_PAGE.min(scan.limit * 2);
            self.next = last.map(|(key, _)| Scan { after: Some(key.clone()), limit, ..scan });
        }
        Ok(self.page.next())
    }

    /// For a walk by time: the next card, if it ends no later than `time`.
    pub(super) async fn next_until(&mut self, time: Timestamp) -> Result<Option<Card>, StoreError> {
        Ok(self.next().await?.filter(|card| card.ends_at().is_some_and(|end| end <= time)))
    }
}

fn stored(Card { id, place, expires_at, superseded_at }: Card) -> StoredCard {
    (id, place, expires_at.map(|time| time.0), superseded_at.map(|time| time.0))
}

fn card((id, place, expires_at, superseded_at): StoredCard) -> Card {
    Card { id, place, expires_at: expires_at.map(Timestamp), superseded_at: superseded_at.map(Timestamp) }
}

fn put(key: String, value: &impl Serialize) -> Result<Write, StoreError> {
    Ok(Write::Put { value: postcard::to_stdvec(value).map_err(|_| unreadable(&key))?, key })
}

fn decode<T: DeserializeOwned>(key: &str, bytes: &[u8]) -> Result<T, StoreError> {
    postcard::from_bytes(bytes).map_err(|_| unreadable(key))
}

fn unreadable(key: &str) -> StoreError {
    StoreError::Damaged { detail: format!("{key} is not a memory record") }
}
