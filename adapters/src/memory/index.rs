//! The words of a scope's newest records, held between searches.
//!
//! Nothing happens until a search, which then catches up from the scope's log, whichever process wrote it. A search may
//! be dropped at any `await`, so the index is whole at each.

use std::{collections::BTreeMap, sync::Arc};

use futures::{StreamExt, stream};
use melra_core::{
    id::MemoryId,
    memory::{Card, Profile, Query, Ranking, SEARCHED, Score, Terms},
    store::StoreError,
    time::Timestamp,
};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{READ_AHEAD, shelf::Shelf};

const ROOM_BYTES: usize = 32 << 20;
/// Terms above this size may fill only half of the room, so that a few long records do not slow every scope.
const LONG_BYTES: usize = 16 << 10;

/// The memory that all of a process's indexes may spend on terms. What does not fit is read again for each search.
pub(super) struct Room(Arc<Semaphore>);

impl Room {
    pub(super) fn new() -> Self {
        Self(Arc::new(Semaphore::new(ROOM_BYTES)))
    }

    fn keep(&self, terms: Terms) -> Option<(Terms, OwnedSemaphorePermit)> {
        let bytes = terms.bytes();
        if bytes > LONG_BYTES && self.0.available_permits() < ROOM_BYTES / 2 + bytes {
            return None;
        }
        Some((terms, self.0.clone().try_acquire_many_owned(bytes.try_into().ok()?).ok()?))
    }
}

struct Slot {
    card: Card,
    profile: Option<Profile>,
    terms: Option<(Terms, OwnedSemaphorePermit)>,
}

pub(super) struct Index {
    include_superseded: bool,
    /// The last change that it has seen.
    revision: u64,
    /// Every shown record at this place or above has a slot.
    lowest: u64,
    slots: BTreeMap<u64, Slot>,
}

pub(super) struct Ranked {
    pub best: Vec<(MemoryId, Score)>,
    pub considered: usize,
}

impl Index {
    pub(super) fn new(include_superseded: bool) -> Self {
        Self { include_superseded, revision: 0, lowest: u64::MAX, slots: BTreeMap::new() }
    }

    pub(super) async fn catch_up(&mut self, shelf: &Shelf, now: Timestamp) -> Result<(), StoreError> {
        let (head, _) = shelf.head().await?;
        if head.revision != self.revision {
            let is_built = self.lowest != u64::MAX;
            match if is_built { shelf.changes_after(self.revision).await? } else { None } {
                Some(changes) => {
                    self.revision += changes.len() as u64;
                    changes.into_iter().flatten().for_each(|(place, card)| self.set(place, card, now));
                }
                None => *self = Self { revision: head.revision, ..Self::new(self.include_superseded) },
            }
        }
        self.slots.retain(|_, slot| slot.card.is_shown(now, self.include_superseded));
        while self.slots.len() > SEARCHED
            && let Some((oldest, _)) = self.slots.pop_first()
        {
            self.lowest = oldest + 1;
        }
        let mut older = shelf.below(self.lowest);
        while self.slots.len() < SEARCHED && self.lowest > 0 {
            let card = older.next().await?;
            self.lowest = card.map_or(0, |card| card.place);
            self.set(self.lowest, card, now);
        }
        Ok(())
    }

    fn set(&mut self, place: u64, card: Option<Card>, now: Timestamp) {
        match card.filter(|card| place >= self.lowest && card.is_shown(now, self.include_superseded)) {
            Some(card) => self.slots.insert(place, Slot { card, profile: None, terms: None }),
            None => self.slots.remove(&place),
        };
    }

    pub(super) async fn rank(
        &mut self,
        (shelf, room): (&Shelf, &Room),
        query: &Query,
        limit: usize,
        now: Timestamp,
    ) -> Result<Ranked, StoreError> {
        let unread: Vec<_> = self.slots.values().rev().filter(|it| it.terms.is_none()).map(|it| it.card.id).collect();
        let mut notes = stream::iter(unread).map(|id| shelf.note(id)).buffered(READ_AHEAD);
        let mut ranking = Ranking::new(query, now);
        for Slot { profile, terms, .. } in self.slots.values_mut().rev() {
            if let Some((terms, _)) = terms {
                profile.iter().for_each(|profile| ranking.consider(profile, terms));
            } else if let Some(note) = notes.next().await.transpose()?.flatten() {
                let (read, words) = Profile::with_terms(&note.record);
                ranking.consider(profile.insert(read), &words);
                *terms = room.keep(words);
                // The holder's reads never wait, so nothing else would let a cancel in.
                tokio::task::yield_now().await;
            }
        }
        Ok(Ranked { considered: ranking.considered(), best: ranking.best(limit) })
    }
}
