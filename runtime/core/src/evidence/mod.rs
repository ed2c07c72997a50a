//! From a predicate to an item of evidence: what to ask, and what the answer proves.
//!
//! Summaries never quote text from a request or a result, so an item is safe to store.

mod kernel;
pub mod lookup;
mod predicate;

use std::collections::BTreeMap;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    adapter::{EntryKind, Observation, Probe},
    operation::{HttpOp, http},
    redact::{SENSITIVE_FIELD, scrub},
    task::judgement::JudgedBy,
};
pub use kernel::KernelCheck;
pub use predicate::*;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Item {
    pub r#type: String,
    pub passed: bool,
    pub summary: String,
    pub strength: Strength,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub inconclusive: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unanswerable: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub judged_by: Option<Box<JudgedBy>>,
    /// Beside `judged_by`, whose work was judged.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub executed_by: Option<String>,
}

/// What a check came to, with a summary for people.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Finding {
    Holds(String),
    Misses(String),
    /// No answer came.
    Inconclusive(String),
    /// MELRA refuses to ask. The text is an error.
    Unanswerable(String),
}

impl Finding {
    fn of(holds: bool, yes: impl Into<String>, no: impl Into<String>) -> Self {
        if holds { Self::Holds(yes.into()) } else { Self::Misses(no.into()) }
    }
}

impl Item {
    pub fn new(r#type: impl Into<String>, strength: Strength, finding: Finding) -> Self {
        let (passed, inconclusive, unanswerable, summary) = match finding {
            Finding::Holds(summary) => (true, false, false, summary),
            Finding::Misses(summary) => (false, false, false, summary),
            Finding::Inconclusive(summary) => (false, true, false, summary),
            Finding::Unanswerable(summary) => (false, true, true, summary),
        };
        let r#type = r#type.into();
        let summary = scrub(&summary);
        Self {
            r#type,
            passed,
            summary,
            strength,
            source: None,
            digest: None,
            inconclusive,
            unanswerable,
            judged_by: None,
            executed_by: None,
        }
    }

    /// A definite no, as opposed to no answer.
    pub fn missed(&self) -> bool {
        !self.passed && !self.inconclusive
    }
}

/// Checks `custom` predicates. A program that embeds the kernel registers one under a name.
#[async_trait]
pub trait Verifier: Send + Sync {
    async fn verify(&self, params: &BTreeMap<String, Scalar>, result: &Value) -> Finding;
}

/// What must happen to check a predicate.
#[derive(Debug, Clone, PartialEq)]
pub enum Question<'a> {
    /// Nothing: the result says it all.
    Answered(Finding),
    Observe(Probe),
    Custom {
        verifier: &'a str,
        params: &'a BTreeMap<String, Scalar>,
    },
}

impl Predicate {
    pub fn question(&self, result: &Value) -> Question<'_> {
        let text_at = |path| lookup::at(result, path).and_then(|value| value.as_str().map(str::to_owned));
        let contains = |path: &str, found: Option<String>, wanted: &str| {
            let holds = found.is_some_and(|text| text.contains(wanted));
            Finding::of(holds, format!("{path} contains the text"), format!("{path} does not contain the text"))
        };
        Question::Answered(match self {
            Self::ResultEquals { path, value } => equals(result, path, value),
            Self::ExitCode { value } => equals(result, "exitCode", &Scalar::Number((*value).into())),
            Self::ResultContains { path, value } => contains(path, text_at(path), value),
            Self::PageContains { text } => contains("text", text_at("text"), text),
            Self::UrlMatches { pattern } => {
                let holds = text_at("url").is_some_and(|url| pattern.matches(&url));
                Finding::of(holds, "url fits the pattern", "url does not fit the pattern")
            }
            Self::FileExists { path } | Self::FileAbsent { path } => {
                return Question::Observe(Probe::Entry { path: path.clone() });
            }
            Self::FileHash { path, .. } => return Question::Observe(Probe::Sha256 { path: path.clone() }),
            Self::FileContains { path, text } => {
                return Question::Observe(Probe::Contains { path: path.clone(), text: text.clone() });
            }
            Self::HttpResourceMatches { url, method, timeout_ms, .. } => match lookup::fill(url, result) {
                Ok(url) => return Question::Observe(Probe::Http(HttpOp::bare((*method).into(), url, *timeout_ms))),
                Err(why) => Finding::Unanswerable(why.to_string()),
            },
            Self::Custom { verifier, params } => return Question::Custom { verifier, params },
            Self::Semantic { .. } => Finding::Inconclusive("no judge has answered".into()),
        })
    }

    /// The item for a finding. Its source is the URL as declared, since inserted values may be secret.
    pub fn item(&self, finding: Finding) -> Item {
        let source = match self {
            Self::HttpResourceMatches { url, .. } => Some(scrub(&http::target(url))),
            _ => self.file().map(scrub),
        };
        let mut item = Item { source, ..Item::new(self.item_type(), self.strength(), finding) };
        if let (Self::FileHash { sha256, .. }, false) = (self, item.inconclusive) {
            item.digest = Some(if item.passed { sha256.clone() } else { SENSITIVE_FIELD.into() });
        }
        item
    }

    /// What the answer to [`Question::Observe`] proves.
    pub fn conclude(&self, observation: Observation) -> Finding {
        match (self, observation) {
            (_, Observation::Silent(why)) => Finding::Inconclusive(why),
            (_, Observation::Unanswerable(why)) => Finding::Unanswerable(why),
            (Self::FileExists { .. }, Observation::Entry(kind)) => {
                Finding::of(matches!(kind, EntryKind::File | EntryKind::Directory), "it exists", "it does not exist")
            }
            (Self::FileAbsent { .. }, Observation::Entry(kind)) => {
                Finding::of(kind == EntryKind::Absent, "it is absent", "it is still there")
            }
            (Self::FileHash { sha256, .. }, Observation::Sha256(found)) => {
                Finding::of(found == *sha256, "it has the expected hash", "it has another hash")
            }
            (Self::FileContains { .. }, Observation::Contains(holds)) => {
                Finding::of(holds, "it contains the text", "it does not contain the text")
            }
            (Self::FileHash { .. } | Self::FileContains { .. }, Observation::Entry(_)) => {
                Finding::Misses("no regular file is there".into())
            }
            (Self::HttpResourceMatches { path, value, .. }, Observation::Response(response)) => {
                resource(&response, path, value)
            }
            _ => Finding::Inconclusive("the adapter answered another question".into()),
        }
    }
}

fn is_cut_short(result: &Value, path: &str) -> bool {
    result["truncated"] == true && (path == "content" || path == "bytes" || path.starts_with("json."))
}

fn equals(result: &Value, path: &str, expected: &Scalar) -> Finding {
    if is_cut_short(result, path) {
        return Finding::Inconclusive(format!("{path} is unknown, because the body was truncated"));
    }
    match lookup::at(result, path) {
        Some(found) if expected.equals(&found) => Finding::Holds(format!("{path} has the expected value")),
        Some(found) if !found.is_string() && *expected == Scalar::Text(found.to_string()) => {
            Finding::Misses(format!("{path} is not text; give the expected value without quotes"))
        }
        Some(found) if matches!(path, "exitCode" | "status" | "success") && !found.is_string() => {
            Finding::Misses(format!("{path} is {found}, not the expected value"))
        }
        Some(_) => Finding::Misses(format!("{path} has another value")),
        None => Finding::Misses(format!("the result has no {path}")),
    }
}

/// An error page says nothing about the resource, so only a success or a clear "not here" can be a miss.
fn resource(response: &Value, path: &str, expected: &Scalar) -> Finding {
    let is_undecoded = response.get("warning").is_some() && (path == "content" || path.starts_with("json."));
    match (equals(response, path, expected), response["status"].as_u64()) {
        (Finding::Misses(_), _) if is_undecoded => {
            Finding::Inconclusive(format!("{path} is unknown, because the body could not be read as text"))
        }
        (Finding::Misses(why), Some(status @ (200..=299 | 404 | 410))) => {
            Finding::Misses(format!("HTTP {status}: {why}"))
        }
        (Finding::Misses(_), status) => {
            Finding::Inconclusive(format!("HTTP {} is no answer", status.unwrap_or_default()))
        }
        (finding, _) => finding,
    }
}
