//! Orders a scope's records by how well they answer a query.

use std::{cmp::Reverse, collections::BinaryHeap};

use serde::Serialize;

use super::{
    Query, Record, Terms,
    words::{self, Role, Words},
};
use crate::{id::MemoryId, time::Timestamp};

/// Names this formula in results.
pub const RANKING: &str = "melra-hybrid-v2";
/// How many of a scope's newest records a search considers.
pub const SEARCHED: usize = 5000;

const LEXICAL_WEIGHT: f64 = 0.62;
const PHRASE_WEIGHT: f64 = 0.16;
const CONFIDENCE_WEIGHT: f64 = 0.14;
const FRESHNESS_WEIGHT: f64 = 0.08;
const SPEAKER_BONUS: f64 = 0.1;
const NAME_WORDS: usize = 8;
const HALF_LIFE_MS: f64 = 30.0 * 86_400_000.0;

/// BM25's usual `k1` and `b`.
const SATURATION: f64 = 1.2;
const LENGTH_BIAS: f64 = 0.75;

/// The best matches lend this share of their relevance to the next turn of their episode, and less to those beyond.
const LENT: f64 = 0.5;
const LENDERS: usize = 20;
const REACH: u64 = 2;

/// The share of their words that two values must have in common to be near-duplicates, and the penalty for all.
const NEAR: f64 = 0.5;
const DUPLICATE_PENALTY: f64 = 0.25;
const SKETCH_WORDS: usize = 32;
/// Only so many of the best are compared with each other. It is above the largest `limit`.
const SHORTLIST: usize = 128;

/// What ranking needs of a record besides its [`Terms`]. It is small however long the record is.
#[derive(Debug, Clone, PartialEq)]
pub struct Profile {
    id: MemoryId,
    length: u32,
    confidence: f64,
    updated_at: Timestamp,
    /// The lowest hashes of the value's words, which are a fair sample of them.
    sketch: Box<[u32]>,
    speaker: Box<[u64]>,
    /// The episode's hash, and the sequence number.
    turn: Option<(u64, u64)>,
}

impl Profile {
    pub fn with_terms(record: &Record) -> (Self, Terms) {
        let mut words = Words::of(&record.value);
        let mut sketch: Vec<_> = words.hashes(Role::Plain).map(|hash| (hash >> 32) as u32).collect();
        sketch.sort_unstable();
        sketch.dedup();
        for text in [&record.key].into_iter().chain(&record.tags) {
            words.read(text);
        }
        let profile = Self {
            id: record.id,
            length: words.hashes(Role::Plain).count() as u32,
            confidence: record.confidence,
            updated_at: record.updated_at,
            sketch: sketch[..sketch.len().min(SKETCH_WORDS)].into(),
            speaker: Words::of(record.speaker.as_deref().unwrap_or_default())
                .hashes(Role::Plain)
                .take(NAME_WORDS)
                .collect(),
            turn: record.episode_id.as_deref().map(words::hash).zip(record.sequence),
        };
        (profile, Terms::new(&words))
    }

    /// The share of the two values' words that are in both, estimated where a value has more than a sketch holds.
    fn likeness(&self, other: &Self) -> f64 {
        let mut ours = 0;
        let mut theirs = 0;
        let mut seen = 0;
        let mut shared = 0;
        while seen < SKETCH_WORDS
            && let (Some(our), Some(their)) = (self.sketch.get(ours), other.sketch.get(theirs))
        {
            (ours, theirs) = (ours + usize::from(our <= their), theirs + usize::from(their <= our));
            (seen, shared) = (seen + 1, shared + usize::from(our == their));
        }
        let unseen = self.sketch.len() - ours + other.sketch.len() - theirs;
        shared as f64 / (seen + unseen).clamp(1, SKETCH_WORDS) as f64
    }

    fn turns_from(&self, other: &Self) -> Option<u64> {
        let ((episode, sequence), (their_episode, their_sequence)) = self.turn.zip(other.turn)?;
        (episode == their_episode).then(|| sequence.abs_diff(their_sequence))
    }
}

/// The first four run from 0 to 1, and are weighted. The rest count as they are.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Breakdown {
    pub lexical: f64,
    pub phrase: f64,
    pub confidence: f64,
    pub freshness: f64,
    pub context: f64,
    pub speaker: f64,
    pub diversity_penalty: f64,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Score {
    pub score: f64,
    pub score_breakdown: Breakdown,
}

impl Breakdown {
    fn relevance(&self) -> f64 {
        LEXICAL_WEIGHT * self.lexical + PHRASE_WEIGHT * self.phrase
    }

    fn total(&self) -> f64 {
        let standing = CONFIDENCE_WEIGHT * self.confidence + FRESHNESS_WEIGHT * self.freshness;
        self.relevance() + standing + self.context + self.speaker - self.diversity_penalty
    }

    /// More digits would only cost the agent tokens.
    fn rounded(self) -> Score {
        let round = |number: f64| (number * 1e6).round() / 1e6;
        let score_breakdown = Self {
            lexical: round(self.lexical),
            freshness: round(self.freshness),
            context: round(self.context),
            diversity_penalty: round(self.diversity_penalty),
            ..self
        };
        Score { score: round(self.total()), score_breakdown }
    }
}

struct Candidate<'a> {
    profile: &'a Profile,
    /// How many were considered before it.
    order: usize,
    parts: Breakdown,
}

impl Candidate<'_> {
    /// The better is the greater.
    fn rank(&self) -> (i64, Reverse<usize>) {
        ((self.parts.total() * 1e12) as i64, Reverse(self.order))
    }
}

/// One search. It is shown the records one at a time, so their terms need not all be in memory together.
pub struct Ranking<'a> {
    query: &'a Query,
    now: Timestamp,
    considered: usize,
    total_length: u64,
    matches: Vec<Candidate<'a>>,
    /// For each match in turn, how often it has each word of the query.
    counts: Vec<u32>,
    /// The records that do not match, but are part of an episode.
    bystanders: Vec<(usize, &'a Profile)>,
}

impl<'a> Ranking<'a> {
    pub fn new(query: &'a Query, now: Timestamp) -> Self {
        let (matches, counts, bystanders) = Default::default();
        Self { query, now, considered: 0, total_length: 0, matches, counts, bystanders }
    }

    /// Of two records that score the same, the one considered first comes first.
    pub fn consider(&mut self, profile: &'a Profile, terms: &Terms) {
        let order = self.considered;
        let start = self.counts.len();
        self.considered += 1;
        self.total_length += u64::from(profile.length);
        self.counts.extend(self.query.hashes.iter().map(|hash| terms.count(*hash)));
        let counts = &self.counts[start..];
        if counts.iter().any(|count| *count > 0) {
            let has_phrase = !counts[..self.query.phrase_words].contains(&0) && terms.has_phrase(self.query);
            let mut candidate = self.candidate(order, profile);
            candidate.parts.phrase = f64::from(has_phrase);
            self.matches.push(candidate);
        } else {
            self.counts.truncate(start);
            self.bystanders.extend(profile.turn.map(|_| (order, profile)));
        }
    }

    pub fn considered(&self) -> usize {
        self.considered
    }

    pub fn best(mut self, limit: usize) -> Vec<(MemoryId, Score)> {
        self.weigh_words();
        self.lend_context();
        let shortlisted = self.gather_best(SHORTLIST);
        // A penalty only lowers a score, so a candidate is compared with those chosen only once it is at the front.
        let queued = |at: usize, it: &Candidate<'_>, compared: usize| (it.rank(), at, compared);
        let mut queue: BinaryHeap<_> = (0..shortlisted).map(|at| queued(at, &self.matches[at], 0)).collect();
        let mut chosen: Vec<(&Profile, Score)> = Vec::new();
        while chosen.len() < limit
            && let Some((_, at, compared)) = queue.pop()
        {
            let candidate = &mut self.matches[at];
            if compared == chosen.len() {
                chosen.push((candidate.profile, candidate.parts.rounded()));
                continue;
            }
            let likenesses = chosen[compared..].iter().map(|(better, _)| better.likeness(candidate.profile));
            let penalties = likenesses.filter(|likeness| *likeness >= NEAR).map(|it| DUPLICATE_PENALTY * it);
            candidate.parts.diversity_penalty = penalties.fold(candidate.parts.diversity_penalty, f64::max);
            queue.push(queued(at, candidate, chosen.len()));
        }
        chosen.into_iter().map(|(profile, score)| (profile.id, score)).collect()
    }

    fn candidate(&self, order: usize, profile: &'a Profile) -> Candidate<'a> {
        let is_named = !profile.speaker.is_empty() && profile.speaker.iter().all(|it| self.query.hashes.contains(it));
        let age_ms = self.now.0.saturating_sub(profile.updated_at.0).max(0);
        let parts = Breakdown {
            confidence: profile.confidence,
            freshness: (-(age_ms as f64) / HALF_LIFE_MS).exp2(),
            speaker: if is_named { SPEAKER_BONUS } else { 0.0 },
            ..Breakdown::default()
        };
        Candidate { profile, order, parts }
    }

    /// BM25, as a share of the best.
    fn weigh_words(&mut self) {
        let rows = self.counts.chunks(self.query.hashes.len().max(1));
        let records = self.considered as f64;
        let rarity = |word: usize| {
            let holders = rows.clone().filter(|counts| counts[word] > 0).count() as f64;
            ((records - holders + 0.5) / (holders + 0.5)).ln_1p()
        };
        let rarities: Vec<_> = (0..self.query.hashes.len()).map(rarity).collect();
        let usual_length = self.total_length as f64 / records;
        let mut best = 0.0;
        for (candidate, counts) in self.matches.iter_mut().zip(rows) {
            let length = f64::from(candidate.profile.length) / usual_length;
            let damping = SATURATION * (1.0 - LENGTH_BIAS + LENGTH_BIAS * length);
            let weight = |(count, rarity): (&u32, &f64)| rarity * f64::from(*count) / (f64::from(*count) + damping);
            candidate.parts.lexical = counts.iter().zip(&rarities).map(weight).sum();
            best = candidate.parts.lexical.max(best);
        }
        self.matches.iter_mut().for_each(|candidate| candidate.parts.lexical /= best);
    }

    /// Moves the best `count` matches to the front, and says how many that is.
    fn gather_best(&mut self, count: usize) -> usize {
        if count < self.matches.len() {
            self.matches.select_nth_unstable_by_key(count, |it| Reverse(it.rank()));
        }
        count.min(self.matches.len())
    }

    /// Lifts the neighbours of the best matches to what those lend them, so that an answer comes with its question.
    fn lend_context(&mut self) {
        let best = self.gather_best(LENDERS);
        let lenders = self.matches[..best].iter().filter(|it| it.profile.turn.is_some());
        let lenders: Vec<_> = lenders.map(|it| (it.profile, it.parts.relevance())).collect();
        let lent_to = |profile: &Profile| {
            let loans = lenders.iter().filter_map(|(lender, relevance)| {
                let turns = lender.turns_from(profile).filter(|turns| *turns <= REACH)?;
                Some(LENT * relevance / turns.max(1) as f64)
            });
            loans.reduce(f64::max)
        };
        if lenders.is_empty() {
            return;
        }
        for (order, profile) in std::mem::take(&mut self.bystanders) {
            if lent_to(profile).is_some() {
                self.matches.push(self.candidate(order, profile));
            }
        }
        for Candidate { profile, parts, .. } in &mut self.matches {
            parts.context = lent_to(profile).map_or(0.0, |lent| (lent - parts.relevance()).max(0.0));
        }
    }
}
