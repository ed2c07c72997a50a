//! A record as callers see it, as it is stored, and as indexes list it.

use serde::{Deserialize, Serialize};

use crate::{
    id::MemoryId,
    operation::memory::{Put, Scope},
    redact::Redactor,
    time::Timestamp,
};

const DEFAULT_SOURCE: &str = "mcp-client";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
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
    #[serde(skip_serializing_if = "Option::is_none")]
    pub superseded_by: Option<MemoryId>,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
}

impl Record {
    /// What `put` asks to store, less its secrets, and the markers that took their place.
    pub fn redacted(put: &Put, id: MemoryId, now: Timestamp) -> (Self, Vec<String>) {
        let mut redactor = Redactor::default();
        let mut clean = |text: &str| redactor.text(text);
        let record = Self {
            id,
            scope: put.scope,
            key: clean(&put.key),
            value: clean(&put.value),
            source: clean(put.source.as_deref().unwrap_or(DEFAULT_SOURCE)),
            confidence: put.confidence,
            tags: put.tags.iter().map(|tag| clean(tag)).collect(),
            speaker: put.speaker.as_deref().map(&mut clean),
            episode_id: put.episode_id.as_deref().map(&mut clean),
            sequence: put.sequence,
            expires_at: put.expires_at,
            supersedes_id: put.supersedes_id,
            superseded_by: None,
            created_at: now,
            updated_at: now,
        };
        (record, redactor.markers())
    }
}

/// A record as it is stored.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Note {
    /// The scope's revision when the record was last put. It orders records without trusting a clock.
    pub place: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub superseded_at: Option<Timestamp>,
    pub record: Record,
}

impl Note {
    pub fn card(&self) -> Card {
        let Self { place, superseded_at, record: Record { id, expires_at, .. } } = *self;
        Card { id, place, expires_at, superseded_at }
    }
}

/// Enough of a note to order, hide or remove it without reading its text.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Card {
    pub id: MemoryId,
    pub place: u64,
    pub expires_at: Option<Timestamp>,
    pub superseded_at: Option<Timestamp>,
}

impl Card {
    pub fn is_shown(&self, now: Timestamp, include_superseded: bool) -> bool {
        self.expires_at.is_none_or(|expiry| now < expiry) && (include_superseded || self.superseded_at.is_none())
    }

    pub fn is_live(&self, now: Timestamp) -> bool {
        self.is_shown(now, false)
    }

    pub fn ends_at(&self) -> Option<Timestamp> {
        self.expires_at.into_iter().chain(self.superseded_at).min()
    }
}
