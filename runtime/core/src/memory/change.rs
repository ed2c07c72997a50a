//! What one commit does to a scope: puts, corrections, deletions and retention.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Card, Note, Record};
use crate::{id::MemoryId, operation::memory::Scope, policy::MemoryRetention, time::Timestamp};

const DAY_MS: u64 = 86_400_000;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum MemoryError {
    #[error("memory_scope_mismatch: that record is in the {0} scope; set scope to {0}")]
    ScopeMismatch(Scope),
    #[error("memory_superseded_record_immutable: {0} superseded that record; edit the correction, or delete it first")]
    Superseded(MemoryId),
    #[error(
        "memory_supersedes_target_invalid: supersedesId must name another record in this scope that has not expired"
    )]
    NoTarget,
    #[error("memory_supersedes_target_invalid: {0} already supersedes that record; supersede it instead")]
    TargetSuperseded(MemoryId),
    #[error("memory_supersedes_target_invalid: this record already supersedes {0}; put a new one, with no id")]
    SecondTarget(MemoryId),
}

/// A scope's running totals, which spare a change from reading all its records.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Head {
    /// How many changes there have been.
    pub revision: u64,
    /// When the last one was made.
    pub at: Timestamp,
    /// How many records were live then.
    pub live: u64,
    /// No record at this place or below is live.
    pub floor: u64,
}

impl Head {
    pub const EMPTY: Self = Self { revision: 0, at: Timestamp(0), live: 0, floor: 0 };
}

/// One record before and after a change.
#[derive(Debug, Clone, PartialEq)]
pub struct Edit {
    pub before: Option<Card>,
    pub after: Option<Note>,
}

/// How many records retention removed, by reason.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub struct Compacted {
    pub expired: u64,
    pub superseded: u64,
    pub evicted: u64,
}

/// A change being drafted. It is right only if the scope stays at the head that it began from until it is committed.
#[derive(Debug, Clone, PartialEq)]
pub struct Change {
    head: Head,
    since: Timestamp,
    edits: BTreeMap<MemoryId, Edit>,
    compacted: Compacted,
}

impl Change {
    pub fn after(head: Head, now: Timestamp) -> Self {
        let next = Head { revision: head.revision.saturating_add(1), at: now, ..head };
        Self { head: next, since: head.at, edits: BTreeMap::new(), compacted: Compacted::default() }
    }

    pub fn head(&self) -> Head {
        self.head
    }

    pub fn edits(&self) -> &BTreeMap<MemoryId, Edit> {
        &self.edits
    }

    pub fn compacted(&self) -> Compacted {
        self.compacted
    }

    /// Accounts for a record that ends between the last change and this one, in either order: clocks get set back.
    pub fn recount(&mut self, card: Card) {
        self.count(card.is_live(self.since), Some(card));
    }

    /// Stores `record` in place of `existing`. `targets` are the stored notes that either names in `supersedesId`.
    pub fn put(&mut self, mut record: Record, existing: Option<&Note>, targets: Vec<Note>) -> Result<(), MemoryError> {
        let now = self.head.at;
        if let Some(correction) = existing.and_then(|it| it.record.superseded_by) {
            return Err(MemoryError::Superseded(correction));
        }
        let earlier = existing.and_then(|it| it.record.supersedes_id);
        let held =
            targets.iter().find(|it| it.record.superseded_by == Some(record.id) && Some(it.record.id) == earlier);
        match (record.supersedes_id, held.map(|it| it.record.id)) {
            (Some(wanted), Some(held)) if wanted != held => return Err(MemoryError::SecondTarget(held)),
            (Some(wanted), None) => match targets.into_iter().find(|it| it.record.id == wanted) {
                Some(target) => self.supersede(target, record.id)?,
                // Retention has removed it, which must not stop its correction from being edited.
                None if earlier == Some(wanted) => {}
                None => return Err(MemoryError::NoTarget),
            },
            _ => {}
        }
        record.supersedes_id = record.supersedes_id.or(earlier);
        (record.created_at, record.updated_at) = (existing.map_or(now, |it| it.record.created_at), now);
        let id = record.id;
        self.set(id, existing.map(Note::card), Some(Note { place: self.head.revision, superseded_at: None, record }));
        Ok(())
    }

    fn supersede(&mut self, mut target: Note, by: MemoryId) -> Result<(), MemoryError> {
        let card = target.card();
        match target.record.superseded_by {
            Some(correction) => return Err(MemoryError::TargetSuperseded(correction)),
            None if card.id == by || !card.is_live(self.head.at) => return Err(MemoryError::NoTarget),
            None => (target.record.superseded_by, target.superseded_at) = (Some(by), Some(self.head.at)),
        }
        self.set(card.id, Some(card), Some(target));
        Ok(())
    }

    /// Removes a record, and revives the one that it superseded.
    pub fn delete(&mut self, card: Card, superseded: Option<Note>) {
        self.remove(card);
        if let Some(mut revived) = superseded.filter(|it| it.record.superseded_by == Some(card.id)) {
            let before = revived.card();
            (revived.record.superseded_by, revived.superseded_at) = (None, None);
            self.set(before.id, Some(before), Some(revived));
        }
    }

    pub fn remove(&mut self, card: Card) {
        self.set(card.id, Some(card), None);
    }

    /// Records that ended at this time or earlier have been kept for long enough.
    pub fn keeps_after(&self, retention: MemoryRetention) -> Timestamp {
        Timestamp(self.head.at.0.saturating_sub_unsigned(retention.max_age_days.saturating_mul(DAY_MS)))
    }

    /// Removes those of `ended`, and of the records that this change ends, that have been kept for long enough.
    pub fn age_out(&mut self, ended: &[Card], retention: MemoryRetention) {
        let stored = ended.iter().copied().filter(|card| !self.edits.contains_key(&card.id));
        let edited = self.edits.values().filter_map(|edit| edit.after.as_ref().map(Note::card));
        let is_due = |card: &Card| card.ends_at().is_some_and(|end| end <= self.keeps_after(retention));
        // The record that is being put is reported as stored, so it stays until the next put.
        let due: Vec<_> = stored.chain(edited).filter(|card| card.place < self.head.revision && is_due(card)).collect();
        for card in due {
            let expired = card.ends_at() == card.expires_at;
            *if expired { &mut self.compacted.expired } else { &mut self.compacted.superseded } += 1;
            self.remove(card);
        }
    }

    pub fn is_over(&self, retention: MemoryRetention) -> bool {
        retention.max_per_scope > 0 && self.head.live > retention.max_per_scope
    }

    /// Takes the next stored record above the floor, and removes it if it is live.
    pub fn evict(&mut self, oldest: Card) {
        self.head.floor = oldest.place;
        if oldest.is_live(self.head.at) && !self.edits.contains_key(&oldest.id) {
            self.compacted.evicted += 1;
            self.remove(oldest);
        }
    }

    fn set(&mut self, id: MemoryId, before: Option<Card>, after: Option<Note>) {
        self.count(before.is_some_and(|card| card.is_live(self.head.at)), after.as_ref().map(Note::card));
        self.edits.entry(id).or_insert(Edit { before, after: None }).after = after;
    }

    fn count(&mut self, was_live: bool, card: Option<Card>) {
        let live = card.filter(|card| card.is_live(self.head.at));
        self.head.live = (self.head.live + u64::from(live.is_some())).saturating_sub(was_live.into());
        self.head.floor = live.map_or(self.head.floor, |card| self.head.floor.min(card.place.saturating_sub(1)));
    }
}
