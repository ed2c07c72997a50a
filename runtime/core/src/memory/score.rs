//! The score of a search result, and how its parts are weighted.

use serde::Serialize;

const LEXICAL_WEIGHT: f64 = 0.62;
const PHRASE_WEIGHT: f64 = 0.16;
const CONFIDENCE_WEIGHT: f64 = 0.14;
const FRESHNESS_WEIGHT: f64 = 0.08;

/// The parts of a score. The first four run from 0 to 1 and are weighted, and the rest count as they are.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ScoreBreakdown {
    /// How well the record's words match the query by BM25, as a share of the best match.
    pub lexical: f64,
    /// This is 1 if the record has the query's words in their order, and otherwise 0.
    pub phrase: f64,
    /// The confidence that the record's writer gave it.
    pub confidence: f64,
    /// This starts at 1 when the record is put, and halves every 30 days.
    pub freshness: f64,
    /// What the record gains from a better match that is next to it in the same conversation.
    pub context: f64,
    /// A bonus for a query that names the record's speaker.
    pub speaker: f64,
    /// What the record loses for nearly repeating a better result.
    pub diversity_penalty: f64,
}

/// How well a record answers a query, as a search result shows it.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Score {
    pub score: f64,
    pub score_breakdown: ScoreBreakdown,
}

impl ScoreBreakdown {
    /// The part of the score that comes from matching the query.
    pub(super) fn relevance(&self) -> f64 {
        LEXICAL_WEIGHT * self.lexical + PHRASE_WEIGHT * self.phrase
    }

    pub(super) fn total(&self) -> f64 {
        let quality = CONFIDENCE_WEIGHT * self.confidence + FRESHNESS_WEIGHT * self.freshness;
        self.relevance() + quality + self.context + self.speaker - self.diversity_penalty
    }

    /// Totals the parts, and rounds to six decimals. More digits would only cost the agent tokens.
    pub(super) fn into_score(self) -> Score {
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
