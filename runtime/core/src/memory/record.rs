//! A memory record in its three forms: as callers see it, as it is stored, and as an index lists it.

use serde::{Deserialize, Serialize};

use crate::{
    id::MemoryId,
    operation::memory::{MemoryPut, Scope},
    redact::Redactor,
    time::Timestamp,
};

/// The `source` of a record whose `put` gave none.
const DEFAULT_SOURCE: &str = "mcp-client";

/// A memory record as `list` and `search` return it. [`MemoryPut`] describes the fields that its writer gives.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MemoryRecord {
    pub id: MemoryId,
    pub scope: Scope,
    pub key: String,
    pub value: String,
    pub source: String,
    pub confidence: f64,
    pub tags: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub speaker: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub episode_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sequence: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub supersedes_id: Option<MemoryId>,
    /// The newer record that has made this one obsolete.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub superseded_by: Option<MemoryId>,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
}

impl MemoryRecord {
    /// Makes the record that `put` asks to store, with its secrets masked. Also returns the markers that were used.
    pub fn from_put(put: &MemoryPut, id: MemoryId, now: Timestamp) -> (Self, Vec<String>) {
        let mut redactor = Redactor::default();
        let mut redact = |text: &str| redactor.redact_text(text);
        let record = Self {
            id,
            scope: put.scope,
            key: redact(&put.key),
            value: redact(&put.value),
            source: redact(put.source.as_deref().unwrap_or(DEFAULT_SOURCE)),
            confidence: put.confidence,
            tags: put.tags.iter().map(|tag| redact(tag)).collect(),
            speaker: put.speaker.as_deref().map(&mut redact),
            episode_id: put.episode_id.as_deref().map(&mut redact),
            sequence: put.sequence,
            expires_at: put.expires_at,
            supersedes_id: put.supersedes_id,
            superseded_by: None,
            created_at: now,
            updated_at: now,
        };
        (record, redactor.into_used_markers())
    }
}

/// A record as it is stored, with what the scope needs to order and retain it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StoredRecord {
    /// The scope's revision when the record was last put. It orders records without trusting a clock.
    #[serde(rename = "place")]
    pub position: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub superseded_at: Option<Timestamp>,
    pub record: MemoryRecord,
}

impl StoredRecord {
    /// The entry under which the indexes list this record.
    pub fn index_entry(&self) -> IndexEntry {
        let Self { position, superseded_at, record: MemoryRecord { id, expires_at, .. } } = *self;
        IndexEntry { id, position, expires_at, superseded_at }
    }
}

/// Enough of a stored record to order, hide or remove it without reading its text.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct IndexEntry {
    pub id: MemoryId,
    /// The record's position in its scope, where a higher one is newer.
    pub position: u64,
    pub expires_at: Option<Timestamp>,
    pub superseded_at: Option<Timestamp>,
}

impl IndexEntry {
    /// Whether `list` and `search` may return the record at `now`. An expired record is never returned.
    pub fn is_visible(&self, now: Timestamp, include_superseded: bool) -> bool {
        self.expires_at.is_none_or(|expiry| now < expiry) && (include_superseded || self.superseded_at.is_none())
    }

    /// Whether the record has neither expired nor been superseded at `now`.
    pub fn is_live(&self, now: Timestamp) -> bool {
        self.is_visible(now, false)
    }

    /// When the record stops being live: at its expiry or when it was superseded, whichever is earlier.
    pub fn ends_at(&self) -> Option<Timestamp> {
        self.expires_at.into_iter().chain(self.superseded_at).min()
    }
}
