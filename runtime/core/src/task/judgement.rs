//! Questions about an outcome that only a judge can answer, and the answers.
//!
//! A `semantic` predicate is a question in prose. MELRA calls no model, so it puts the question to a person or to
//! another agent once the operation has run.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::approval::Channel;
use crate::{id::JudgementId, identity::Identity, names::named, time::Timestamp};

named!(
    /// What a judge can answer.
    Verdict { Yes = "yes", No = "no", CannotTell = "cannot_tell" }
);

/// One `semantic` predicate, put to a judge.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Judgement {
    pub judgement_id: JudgementId,
    /// The predicate's position in the request's `requiredEvidence`.
    pub predicate_index: usize,
    pub expires_at: Timestamp,
    /// The answer, once there is one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub judged_by: Option<JudgedBy>,
}

// A judge's answer as it is recorded: what was said, by whom, how and when.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct JudgedBy {
    pub verdict: Verdict,
    pub judge: String,
    pub channel: Channel,
    pub judged_at: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rationale: Option<String>,
}

/// Who answers a question.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Judge {
    /// A caller of the MCP tool, under the identity that it declares. Only developer mode accepts one.
    Declared(Identity),
    /// An operator, under a recorded name like `cli:ana`.
    Operator(String),
}

/// A judge's answer to one question, as it is submitted.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Opinion {
    pub judgement_id: JudgementId,
    pub verdict: Verdict,
    pub rationale: Option<String>,
    pub judge: Judge,
}
