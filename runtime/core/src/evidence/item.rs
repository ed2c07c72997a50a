//! The outcome of one check, and the item of evidence that records it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::predicate::Strength;
use crate::{redact::scrub, task::judgement::JudgedBy};

// One piece of evidence on a receipt: the outcome of checking one predicate or kernel check.
// Doc comments here are part of the published schemas.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Item {
    pub r#type: String,
    pub passed: bool,
    pub summary: String,
    pub strength: Strength,
    // The file, URL or record that was looked at.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    // The hash that a `file_hash` check confirmed, or a redaction marker.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    // Set if the check got no answer, so that it neither passed nor missed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub inconclusive: bool,
    // Set, together with `inconclusive`, if MELRA refused to make the check.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unanswerable: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub judged_by: Option<Box<JudgedBy>>,
    // The principal whose work the judge assessed. It is set only together with `judged_by`.
    /// Beside `judged_by`, whose work was judged.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub executed_by: Option<String>,
}

/// The outcome of a check, with a summary for people.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Finding {
    /// The predicate is true.
    Holds(String),
    /// The predicate is definitely false.
    Misses(String),
    /// No answer came.
    Inconclusive(String),
    /// MELRA refuses to ask. The text is an error.
    Unanswerable(String),
}

impl Finding {
    /// Makes a definite finding, with the summary that fits it.
    pub(super) fn definite(holds: bool, if_holds: impl Into<String>, if_misses: impl Into<String>) -> Self {
        if holds { Self::Holds(if_holds.into()) } else { Self::Misses(if_misses.into()) }
    }
}

impl Item {
    /// Reports a finding, with any secret in its summary masked.
    pub fn new(r#type: impl Into<String>, strength: Strength, finding: Finding) -> Self {
        let passed = matches!(finding, Finding::Holds(_));
        let unanswerable = matches!(finding, Finding::Unanswerable(_));
        let inconclusive = unanswerable || matches!(finding, Finding::Inconclusive(_));
        let (Finding::Holds(summary)
        | Finding::Misses(summary)
        | Finding::Inconclusive(summary)
        | Finding::Unanswerable(summary)) = finding;
        Self {
            r#type: r#type.into(),
            passed,
            summary: scrub(&summary),
            strength,
            source: None,
            digest: None,
            inconclusive,
            unanswerable,
            judged_by: None,
            executed_by: None,
        }
    }

    /// Whether the check got a definite no, as opposed to no answer.
    pub fn missed(&self) -> bool {
        !self.passed && !self.inconclusive
    }
}
