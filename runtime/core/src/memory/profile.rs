//! The small summary of a record that ranking works with.

use std::cmp::Ordering;

use super::{
    record::MemoryRecord,
    terms::Terms,
    words::{WordList, WordRole, hash_text},
};
use crate::{id::MemoryId, time::Timestamp};

/// The most words of a speaker's name that are compared with a query.
const MAX_SPEAKER_WORDS: usize = 8;
/// The most words of a value that are sampled to find near-duplicates.
const MAX_SAMPLE_WORDS: usize = 32;

/// What ranking needs of a record besides its [`Terms`]. It is small however long the record is.
#[derive(Debug, Clone, PartialEq)]
pub struct RecordProfile {
    pub(super) id: MemoryId,
    /// How many words the value, the key and the tags have together.
    pub(super) word_count: u32,
    pub(super) confidence: f64,
    pub(super) updated_at: Timestamp,
    /// The lowest hashes of the value's words, sorted. They are a fair sample of those words.
    word_sample: Box<[u32]>,
    /// The hashes of the words of the speaker's name.
    pub(super) speaker_words: Box<[u64]>,
    episode_position: Option<EpisodePosition>,
}

/// Where a record stands in its episode, which is the conversation that it belongs to.
#[derive(Debug, Clone, Copy, PartialEq)]
struct EpisodePosition {
    episode_hash: u64,
    sequence: u64,
}

impl RecordProfile {
    /// Splits `record` into words once, and returns both its profile and its terms.
    pub fn with_terms(record: &MemoryRecord) -> (Self, Terms) {
        let mut words = WordList::from_text(&record.value);
        // The high half of each hash is enough for a sample, and takes half the memory.
        let mut word_sample: Vec<_> = words.hashes(WordRole::Plain).map(|hash| (hash >> 32) as u32).collect();
        word_sample.sort_unstable();
        word_sample.dedup();
        word_sample.truncate(MAX_SAMPLE_WORDS);

        words.append_text(&record.key);
        for tag in &record.tags {
            words.append_text(tag);
        }

        let speaker = WordList::from_text(record.speaker.as_deref().unwrap_or_default());
        let episode_and_sequence = record.episode_id.as_deref().zip(record.sequence);
        let profile = Self {
            id: record.id,
            word_count: words.hashes(WordRole::Plain).count() as u32,
            confidence: record.confidence,
            updated_at: record.updated_at,
            word_sample: word_sample.as_slice().into(),
            speaker_words: speaker.hashes(WordRole::Plain).take(MAX_SPEAKER_WORDS).collect(),
            episode_position: episode_and_sequence
                .map(|(episode, sequence)| EpisodePosition { episode_hash: hash_text(episode), sequence }),
        };
        (profile, Terms::new(&words))
    }

    /// The share of the two values' words that are in both. It is an estimate where a value has more than its sample.
    pub(super) fn similarity(&self, other: &Self) -> f64 {
        // Merge the two sorted samples, and count the lowest hashes of their union that are in both.
        let mut own_index = 0;
        let mut other_index = 0;
        let mut merged = 0;
        let mut shared = 0;
        while merged < MAX_SAMPLE_WORDS
            && let Some(own_hash) = self.word_sample.get(own_index)
            && let Some(other_hash) = other.word_sample.get(other_index)
        {
            match own_hash.cmp(other_hash) {
                Ordering::Less => own_index += 1,
                Ordering::Greater => other_index += 1,
                Ordering::Equal => {
                    own_index += 1;
                    other_index += 1;
                    shared += 1;
                }
            }
            merged += 1;
        }

        let unmerged = self.word_sample.len() - own_index + other.word_sample.len() - other_index;
        f64::from(shared) / (merged + unmerged).clamp(1, MAX_SAMPLE_WORDS) as f64
    }

    pub(super) fn is_in_episode(&self) -> bool {
        self.episode_position.is_some()
    }

    /// How far apart the two records' sequence numbers are, if they belong to the same episode.
    pub(super) fn distance_in_episode(&self, other: &Self) -> Option<u64> {
        let own = self.episode_position?;
        let other = other.episode_position?;
        if own.episode_hash == other.episode_hash { Some(own.sequence.abs_diff(other.sequence)) } else { None }
    }
}
