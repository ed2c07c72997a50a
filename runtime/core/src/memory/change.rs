//! Works out what one commit does to a scope, which is one collection of memory records: puts, corrections, deletions
//! and retention.
//!
//! A **correction** is a record that supersedes another, which is its **target**. A record is **live** until it
//! **ends**, by expiring or by being superseded.

use std::collections::BTreeMap;

use serde::Serialize;

use super::record::{IndexEntry, MemoryRecord, StoredRecord};
use crate::{id::MemoryId, operation::memory::Scope, policy::MemoryRetention, time::Timestamp};

const DAY_MS: u64 = 86_400_000;

/// Why a change to memory is refused.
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
pub struct ScopeHead {
    /// How many changes there have been.
    pub revision: u64,
    /// When the last change was made.
    pub changed_at: Timestamp,
    /// How many records were live at the last change.
    pub live_count: u64,
    /// No record at this position or below is live, so eviction can start above it.
    pub eviction_floor: u64,
}

impl ScopeHead {
    /// The head of a scope that has never been changed.
    pub const EMPTY: Self = Self { revision: 0, changed_at: Timestamp(0), live_count: 0, eviction_floor: 0 };
}

/// One record before and after a change. `None` means that it is not stored.
#[derive(Debug, Clone, PartialEq)]
pub struct RecordEdit {
    pub before: Option<IndexEntry>,
    pub after: Option<StoredRecord>,
}

/// How many records retention removed, by reason.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub struct RemovalCounts {
    pub expired: u64,
    pub superseded: u64,
    /// The live records that were removed because the scope was over `maxPerScope`.
    pub evicted: u64,
}

/// A change to a scope while it is drafted. The draft is valid only if no other change to the scope is committed first.
#[derive(Debug, Clone, PartialEq)]
pub struct ScopeChange {
    /// The head that the scope will have after this change.
    head: ScopeHead,
    /// When the previous change was made.
    previous_change_at: Timestamp,
    edits: BTreeMap<MemoryId, RecordEdit>,
    removal_counts: RemovalCounts,
}

impl ScopeChange {
    /// Starts an empty change that follows `head`.
    pub fn new(head: ScopeHead, now: Timestamp) -> Self {
        let next = ScopeHead { revision: head.revision.saturating_add(1), changed_at: now, ..head };
        Self {
            head: next,
            previous_change_at: head.changed_at,
            edits: BTreeMap::new(),
            removal_counts: RemovalCounts::default(),
        }
    }

    pub fn head(&self) -> ScopeHead {
        self.head
    }

    pub fn edits(&self) -> &BTreeMap<MemoryId, RecordEdit> {
        &self.edits
    }

    /// How many records retention has removed in this change.
    pub fn removal_counts(&self) -> RemovalCounts {
        self.removal_counts
    }

    /// Corrects the live count for a record that ends between the previous change and this one. If the clock was set
    /// back, this change has the earlier time, and the record may be live again.
    pub fn recount(&mut self, entry: IndexEntry) {
        self.update_live_count(entry.is_live(self.previous_change_at), Some(entry));
    }

    /// Stores `record` in place of `existing`. `targets` are the stored records that `record` or `existing` names in
    /// `supersedesId`.
    pub fn put(
        &mut self,
        mut record: MemoryRecord,
        existing: Option<&StoredRecord>,
        targets: Vec<StoredRecord>,
    ) -> Result<(), MemoryError> {
        if let Some(correction) = existing.and_then(|existing| existing.record.superseded_by) {
            return Err(MemoryError::Superseded(correction));
        }

        let previous_target = existing.and_then(|existing| existing.record.supersedes_id);
        match record.supersedes_id {
            Some(target) => self.link_correction(record.id, target, previous_target, targets)?,
            None => record.supersedes_id = previous_target,
        }

        let now = self.head.changed_at;
        record.created_at = existing.map_or(now, |existing| existing.record.created_at);
        record.updated_at = now;
        let id = record.id;
        let stored = StoredRecord { position: self.head.revision, superseded_at: None, record };
        self.record_edit(id, existing.map(StoredRecord::index_entry), Some(stored));
        Ok(())
    }

    /// Makes `correction` supersede `target`, unless it already does. A correction can have only one target.
    fn link_correction(
        &mut self,
        correction: MemoryId,
        target: MemoryId,
        previous_target: Option<MemoryId>,
        stored_targets: Vec<StoredRecord>,
    ) -> Result<(), MemoryError> {
        if let Some(previous) = previous_target
            && stored_targets
                .iter()
                .any(|stored| stored.record.id == previous && stored.record.superseded_by == Some(correction))
        {
            return if previous == target { Ok(()) } else { Err(MemoryError::SecondTarget(previous)) };
        }

        match stored_targets.into_iter().find(|stored| stored.record.id == target) {
            Some(stored) => self.supersede(stored, correction),
            // Retention has removed the target, which must not stop its correction from being edited.
            None if previous_target == Some(target) => Ok(()),
            None => Err(MemoryError::NoTarget),
        }
    }

    /// Marks `target` as superseded by `correction`.
    fn supersede(&mut self, mut target: StoredRecord, correction: MemoryId) -> Result<(), MemoryError> {
        if let Some(other_correction) = target.record.superseded_by {
            return Err(MemoryError::TargetSuperseded(other_correction));
        }
        let before = target.index_entry();
        if before.id == correction || !before.is_live(self.head.changed_at) {
            return Err(MemoryError::NoTarget);
        }

        target.record.superseded_by = Some(correction);
        target.superseded_at = Some(self.head.changed_at);
        self.record_edit(before.id, Some(before), Some(target));
        Ok(())
    }

    /// Removes a record, and revives `target` if the record superseded it.
    pub fn delete(&mut self, entry: IndexEntry, target: Option<StoredRecord>) {
        self.remove(entry);
        if let Some(mut target) = target
            && target.record.superseded_by == Some(entry.id)
        {
            let before = target.index_entry();
            target.record.superseded_by = None;
            target.superseded_at = None;
            self.record_edit(before.id, Some(before), Some(target));
        }
    }

    /// Removes a record, and leaves any that it superseded as it is.
    pub fn remove(&mut self, entry: IndexEntry) {
        self.record_edit(entry.id, Some(entry), None);
    }

    /// The time at or before which a record must have ended for retention to remove it.
    pub fn retention_cutoff(&self, retention: MemoryRetention) -> Timestamp {
        Timestamp(self.head.changed_at.0.saturating_sub_unsigned(retention.max_age_days.saturating_mul(DAY_MS)))
    }

    /// Removes those of `ended`, and of the records that this change ends, that have been kept for long enough.
    pub fn remove_aged(&mut self, ended: &[IndexEntry], retention: MemoryRetention) {
        let stored = ended.iter().copied().filter(|entry| !self.edits.contains_key(&entry.id));
        let edited = self.edits.values().filter_map(|edit| edit.after.as_ref().map(StoredRecord::index_entry));
        let is_due = |entry: &IndexEntry| entry.ends_at().is_some_and(|end| end <= self.retention_cutoff(retention));
        // The record that is being put is reported as stored, so it stays until the next put.
        let was_put_earlier = |entry: &IndexEntry| entry.position < self.head.revision;
        let due: Vec<_> = stored.chain(edited).filter(|entry| was_put_earlier(entry) && is_due(entry)).collect();

        for entry in due {
            if entry.ends_at() == entry.expires_at {
                self.removal_counts.expired += 1;
            } else {
                self.removal_counts.superseded += 1;
            }
            self.remove(entry);
        }
    }

    /// Whether the scope has more live records than `maxPerScope` allows. A limit of 0 allows any number.
    pub fn exceeds_limit(&self, retention: MemoryRetention) -> bool {
        retention.max_per_scope > 0 && self.head.live_count > retention.max_per_scope
    }

    /// Raises the eviction floor to `oldest`, the next stored record above it, and removes that record if it is live.
    pub fn evict(&mut self, oldest: IndexEntry) {
        self.head.eviction_floor = oldest.position;
        if oldest.is_live(self.head.changed_at) && !self.edits.contains_key(&oldest.id) {
            self.removal_counts.evicted += 1;
            self.remove(oldest);
        }
    }

    /// Records that a record goes from `before` to `after`. A second edit of it keeps the first one's `before`.
    fn record_edit(&mut self, id: MemoryId, before: Option<IndexEntry>, after: Option<StoredRecord>) {
        let was_live = before.is_some_and(|entry| entry.is_live(self.head.changed_at));
        self.update_live_count(was_live, after.as_ref().map(StoredRecord::index_entry));
        let edit = self.edits.entry(id).or_insert(RecordEdit { before, after: None });
        edit.after = after;
    }

    /// Updates the live count and the eviction floor for a record that is now `current`.
    fn update_live_count(&mut self, was_live: bool, current: Option<IndexEntry>) {
        if let Some(entry) = current
            && entry.is_live(self.head.changed_at)
        {
            self.head.live_count += 1;
            self.head.eviction_floor = self.head.eviction_floor.min(entry.position.saturating_sub(1));
        }
        if was_live {
            self.head.live_count = self.head.live_count.saturating_sub(1);
        }
    }
}
