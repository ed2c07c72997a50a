//! Orders a scope's records by how well they answer a query.
//!
//! Matches are scored by BM25. The best of them then lift their neighbours in an episode (a conversation), and last of
//! all a result that nearly repeats a better one is moved down.

use std::{cmp::Reverse, collections::BinaryHeap};

use super::{
    profile::RecordProfile,
    score::{Score, ScoreBreakdown},
    terms::{Query, Terms},
};
use crate::{id::MemoryId, time::Timestamp};

/// The name under which search results cite this formula.
pub const RANKING_NAME: &str = "melra-hybrid-v2";
/// How many of a scope's newest records a search considers.
pub const MAX_SEARCHED_RECORDS: usize = 5000;

const SPEAKER_BONUS: f64 = 0.1;
const FRESHNESS_HALF_LIFE_MS: f64 = 30.0 * 86_400_000.0;

/// BM25's usual `k1`, which says how soon further occurrences of a word stop counting.
const BM25_SATURATION: f64 = 1.2;
/// BM25's usual `b`, which says how much a record's length counts against it.
const BM25_LENGTH_BIAS: f64 = 0.75;

/// How many of the best matches lift their neighbours in an episode.
const CONTEXT_SOURCES: usize = 20;
/// The share of a match's relevance that the record next to it is lifted to. Records further away get less.
const CONTEXT_SHARE: f64 = 0.5;
/// The greatest difference in sequence numbers at which a record is still a neighbour.
const MAX_CONTEXT_DISTANCE: u64 = 2;

/// The share of their words that two values must have in common to be near-duplicates.
const NEAR_DUPLICATE_SIMILARITY: f64 = 0.5;
/// The penalty for having all words in common with a better result. A near-duplicate gets its share of this.
const DUPLICATE_PENALTY: f64 = 0.25;
/// Only this many of the best matches are compared with each other. It is above the largest `limit`.
const SHORTLIST_LENGTH: usize = 128;

/// A record that may become a result.
struct Candidate<'a> {
    profile: &'a RecordProfile,
    /// How many records were considered before this one.
    order: usize,
    breakdown: ScoreBreakdown,
}

/// Orders candidates so that the better one is the greater.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct SortKey {
    /// The score as an integer, because floats have no total order.
    scaled_score: i64,
    order: Reverse<usize>,
}

impl Candidate<'_> {
    fn sort_key(&self) -> SortKey {
        SortKey { scaled_score: (self.breakdown.total() * 1e12) as i64, order: Reverse(self.order) }
    }
}

/// A shortlisted candidate that waits to be chosen.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct QueuedCandidate {
    key: SortKey,
    /// The candidate's index in [`Ranking::candidates`].
    index: usize,
    /// How many of the chosen results the candidate has been compared with.
    compared_with: usize,
}

/// One search. It is shown the records one at a time, so their terms need not all be in memory together.
pub struct Ranking<'a> {
    query: &'a Query,
    now: Timestamp,
    considered: usize,
    /// The words of all the records that were considered, from which BM25 takes the average length.
    total_word_count: u64,
    candidates: Vec<Candidate<'a>>,
    /// A table with a row for each candidate, which says how often that record has each word of the query.
    query_word_counts: Vec<u32>,
    /// The records that do not match but are part of an episode, each with its [`Candidate::order`].
    unmatched_in_episodes: Vec<(usize, &'a RecordProfile)>,
}

impl<'a> Ranking<'a> {
    pub fn new(query: &'a Query, now: Timestamp) -> Self {
        Self {
            query,
            now,
            considered: 0,
            total_word_count: 0,
            candidates: Vec::new(),
            query_word_counts: Vec::new(),
            unmatched_in_episodes: Vec::new(),
        }
    }

    /// Adds a record to the search. Of two records that score the same, the one considered first comes first.
    pub fn consider(&mut self, profile: &'a RecordProfile, terms: &Terms) {
        let order = self.considered;
        self.considered += 1;
        self.total_word_count += u64::from(profile.word_count);

        let row_start = self.query_word_counts.len();
        self.query_word_counts.extend(self.query.hashes.iter().map(|hash| terms.count(*hash)));
        let counts = &self.query_word_counts[row_start..];
        if counts.iter().all(|count| *count == 0) {
            self.query_word_counts.truncate(row_start);
            if profile.is_in_episode() {
                self.unmatched_in_episodes.push((order, profile));
            }
            return;
        }

        let has_phrase_words = !counts[..self.query.phrase_hash_count].contains(&0);
        let has_phrase = has_phrase_words && terms.has_phrase(self.query);
        let mut candidate = self.new_candidate(order, profile);
        candidate.breakdown.phrase = f64::from(has_phrase);
        self.candidates.push(candidate);
    }

    /// How many records the search has been shown.
    pub fn considered_count(&self) -> usize {
        self.considered
    }

    /// Ends the search, and returns up to `limit` results with the best first.
    pub fn into_best(mut self, limit: usize) -> Vec<(MemoryId, Score)> {
        self.score_words();
        self.score_context();
        let chosen = self.choose_diverse(limit);
        chosen.into_iter().map(|(profile, score)| (profile.id, score)).collect()
    }

    /// Makes a candidate with the parts of its score that do not depend on the other records.
    fn new_candidate(&self, order: usize, profile: &'a RecordProfile) -> Candidate<'a> {
        let speaker = &profile.speaker_words;
        let query_names_speaker = !speaker.is_empty() && speaker.iter().all(|word| self.query.hashes.contains(word));
        let age_ms = self.now.0.saturating_sub(profile.updated_at.0).max(0);
        let breakdown = ScoreBreakdown {
            confidence: profile.confidence,
            freshness: (-(age_ms as f64) / FRESHNESS_HALF_LIFE_MS).exp2(),
            speaker: if query_names_speaker { SPEAKER_BONUS } else { 0.0 },
            ..ScoreBreakdown::default()
        };
        Candidate { profile, order, breakdown }
    }

    /// Sets each candidate's `lexical` score to its BM25, as a share of the best.
    fn score_words(&mut self) {
        let rows = self.query_word_counts.chunks(self.query.hashes.len().max(1));
        let record_count = self.considered as f64;
        let rarity_of_word = |column: usize| {
            let records_with_word = rows.clone().filter(|counts| counts[column] > 0).count() as f64;
            ((record_count - records_with_word + 0.5) / (records_with_word + 0.5)).ln_1p()
        };
        let rarities: Vec<_> = (0..self.query.hashes.len()).map(rarity_of_word).collect();

        let average_word_count = self.total_word_count as f64 / record_count;
        let mut best = 0.0;
        for (candidate, counts) in self.candidates.iter_mut().zip(rows) {
            let relative_length = f64::from(candidate.profile.word_count) / average_word_count;
            let damping = BM25_SATURATION * (1.0 - BM25_LENGTH_BIAS + BM25_LENGTH_BIAS * relative_length);
            let weight = |(count, rarity): (&u32, &f64)| rarity * f64::from(*count) / (f64::from(*count) + damping);
            candidate.breakdown.lexical = counts.iter().zip(&rarities).map(weight).sum();
            best = candidate.breakdown.lexical.max(best);
        }

        for candidate in &mut self.candidates {
            candidate.breakdown.lexical /= best;
        }
    }

    /// Lifts the neighbours of the best matches, even those that do not match, so that an answer comes with its
    /// question.
    fn score_context(&mut self) {
        let best_count = self.move_best_to_front(CONTEXT_SOURCES);
        let in_episodes = self.candidates[..best_count].iter().filter(|candidate| candidate.profile.is_in_episode());
        let sources: Vec<_> = in_episodes.map(|source| (source.profile, source.breakdown.relevance())).collect();
        if sources.is_empty() {
            return;
        }

        for (order, profile) in std::mem::take(&mut self.unmatched_in_episodes) {
            if relevance_from_neighbours(profile, &sources).is_some() {
                self.candidates.push(self.new_candidate(order, profile));
            }
        }
        for Candidate { profile, breakdown, .. } in &mut self.candidates {
            if let Some(relevance) = relevance_from_neighbours(profile, &sources) {
                breakdown.context = (relevance - breakdown.relevance()).max(0.0);
            }
        }
    }

    /// Picks up to `limit` results one at a time, and penalises each for resembling those that were picked before it.
    fn choose_diverse(&mut self, limit: usize) -> Vec<(&'a RecordProfile, Score)> {
        let shortlisted = self.move_best_to_front(SHORTLIST_LENGTH);
        let mut queue: BinaryHeap<_> = (0..shortlisted)
            .map(|index| QueuedCandidate { key: self.candidates[index].sort_key(), index, compared_with: 0 })
            .collect();

        // A penalty only lowers a score, so a candidate is compared with those chosen only once it is at the front.
        let mut chosen: Vec<(&RecordProfile, Score)> = Vec::new();
        while chosen.len() < limit
            && let Some(QueuedCandidate { index, compared_with, .. }) = queue.pop()
        {
            let candidate = &mut self.candidates[index];
            if compared_with == chosen.len() {
                chosen.push((candidate.profile, candidate.breakdown.into_score()));
                continue;
            }
            for (better, _) in &chosen[compared_with..] {
                let similarity = better.similarity(candidate.profile);
                if similarity >= NEAR_DUPLICATE_SIMILARITY {
                    let penalty = &mut candidate.breakdown.diversity_penalty;
                    *penalty = penalty.max(DUPLICATE_PENALTY * similarity);
                }
            }
            queue.push(QueuedCandidate { key: candidate.sort_key(), index, compared_with: chosen.len() });
        }
        chosen
    }

    /// Moves up to `count` of the best candidates to the front, in no order, and returns how many that is.
    fn move_best_to_front(&mut self, count: usize) -> usize {
        if count < self.candidates.len() {
            self.candidates.select_nth_unstable_by_key(count, |candidate| Reverse(candidate.sort_key()));
        }
        count.min(self.candidates.len())
    }
}

/// The relevance that a record is lifted to, if it is a neighbour of any of `sources`. Each source is a good match,
/// paired with its own relevance.
fn relevance_from_neighbours(profile: &RecordProfile, sources: &[(&RecordProfile, f64)]) -> Option<f64> {
    let shares = sources.iter().filter_map(|(source, relevance)| {
        let distance = source.distance_in_episode(profile).filter(|distance| *distance <= MAX_CONTEXT_DISTANCE)?;
        Some(CONTEXT_SHARE * relevance / distance.max(1) as f64)
    });
    shares.reduce(f64::max)
}
