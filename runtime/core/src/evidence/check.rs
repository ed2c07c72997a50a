//! Checks a predicate: what must be looked at, and what the answer proves.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{
    item::{Finding, Item},
    lookup,
    predicate::{Predicate, Scalar},
};
use crate::{
    adapter::{EntryKind, Observation, Probe},
    operation::{HttpOp, http},
    redact::{SENSITIVE_FIELD, scrub},
};

/// What must happen to check a predicate.
#[derive(Debug, Clone, PartialEq)]
pub enum PredicateCheck<'a> {
    /// Nothing more is needed, because the operation's result decides the predicate.
    Answered(Finding),
    /// An adapter must answer this probe, and [`Predicate::conclude`] then reads the answer.
    Observe(Probe),
    /// The named [`Verifier`](super::Verifier) must be asked.
    Custom { verifier: &'a str, params: &'a BTreeMap<String, Scalar> },
}

impl Predicate {
    /// Says how to check the predicate, given the operation's `result`.
    pub fn plan_check(&self, result: &Value) -> PredicateCheck<'_> {
        match self {
            Self::ResultEquals { path, value } => PredicateCheck::Answered(check_equals(result, path, value)),
            Self::ExitCode { value } => {
                PredicateCheck::Answered(check_equals(result, "exitCode", &Scalar::Number((*value).into())))
            }
            Self::ResultContains { path, value } => PredicateCheck::Answered(check_contains(result, path, value)),
            Self::PageContains { text } => PredicateCheck::Answered(check_contains(result, "text", text)),
            Self::UrlMatches { pattern } => {
                let holds = result["url"].as_str().is_some_and(|url| pattern.matches(url));
                PredicateCheck::Answered(Finding::definite(
                    holds,
                    "url fits the pattern",
                    "url does not fit the pattern",
                ))
            }
            Self::FileExists { path } | Self::FileAbsent { path } => {
                PredicateCheck::Observe(Probe::Entry { path: path.clone() })
            }
            Self::FileHash { path, .. } => PredicateCheck::Observe(Probe::Sha256 { path: path.clone() }),
            Self::FileContains { path, text } => {
                PredicateCheck::Observe(Probe::Contains { path: path.clone(), text: text.clone() })
            }
            Self::HttpResourceMatches { url, method, timeout_ms, .. } => match lookup::fill_url_template(url, result) {
                Ok(url) => PredicateCheck::Observe(Probe::Http(HttpOp::without_headers_or_body(
                    (*method).into(),
                    url,
                    *timeout_ms,
                ))),
                Err(error) => PredicateCheck::Answered(Finding::Unanswerable(error.to_string())),
            },
            Self::Custom { verifier, params } => PredicateCheck::Custom { verifier, params },
            Self::Semantic { .. } => PredicateCheck::Answered(Finding::Inconclusive("no judge has answered".into())),
        }
    }

    /// Makes the item of evidence that reports a finding. A URL keeps its `{{path}}` tokens, because the values that
    /// were inserted for them may be secret.
    pub fn to_item(&self, finding: Finding) -> Item {
        let source = match self {
            Self::HttpResourceMatches { url, .. } => Some(scrub(&http::url_target(url))),
            _ => self.file_path().map(scrub),
        };
        let mut item = Item { source, ..Item::new(self.item_type(), self.strength(), finding) };
        if let Self::FileHash { sha256, .. } = self
            && !item.inconclusive
        {
            item.digest = Some(if item.passed { sha256.clone() } else { SENSITIVE_FIELD.into() });
        }
        item
    }

    /// Decides what an adapter's answer to this predicate's probe proves.
    pub fn conclude(&self, observation: Observation) -> Finding {
        match (self, observation) {
            (_, Observation::Silent(error)) => Finding::Inconclusive(error),
            (_, Observation::Unanswerable(error)) => Finding::Unanswerable(error),
            (Self::FileExists { .. }, Observation::Entry(kind)) => Finding::definite(
                matches!(kind, EntryKind::File | EntryKind::Directory),
                "it exists",
                "it does not exist",
            ),
            (Self::FileAbsent { .. }, Observation::Entry(kind)) => {
                Finding::definite(kind == EntryKind::Absent, "it is absent", "it is still there")
            }
            (Self::FileHash { sha256, .. }, Observation::Sha256(found)) => {
                Finding::definite(found == *sha256, "it has the expected hash", "it has another hash")
            }
            (Self::FileContains { .. }, Observation::Contains(holds)) => {
                Finding::definite(holds, "it contains the text", "it does not contain the text")
            }
            (Self::FileHash { .. } | Self::FileContains { .. }, Observation::Entry(_)) => {
                Finding::Misses("no regular file is there".into())
            }
            (Self::HttpResourceMatches { path, value, .. }, Observation::Response(response)) => {
                check_resource(&response, path, value)
            }
            _ => Finding::Inconclusive("the adapter answered another question".into()),
        }
    }
}

/// Whether `path` leads into a body of which `result` holds only the start.
fn is_truncated(result: &Value, path: &str) -> bool {
    result["truncated"] == true && (path == "content" || path == "bytes" || path.starts_with("json."))
}

/// Checks that `result` has a string at `path` that contains `expected`.
fn check_contains(result: &Value, path: &str, expected: &str) -> Finding {
    let found = lookup::value_at(result, path);
    let holds = found.as_deref().and_then(Value::as_str).is_some_and(|text| text.contains(expected));
    Finding::definite(holds, format!("{path} contains the text"), format!("{path} does not contain the text"))
}

/// Checks that `result` has the value `expected` at `path`.
fn check_equals(result: &Value, path: &str, expected: &Scalar) -> Finding {
    if is_truncated(result, path) {
        return Finding::Inconclusive(format!("{path} is unknown, because the body was truncated"));
    }
    let Some(found) = lookup::value_at(result, path) else {
        return Finding::Misses(format!("the result has no {path}"));
    };
    if expected.equals(&found) {
        return Finding::Holds(format!("{path} has the expected value"));
    }

    // The request gave `"1"` or `"true"` where the result has `1` or `true`. That is a miss, with a hint of its own.
    if !found.is_string() && *expected == Scalar::Text(found.to_string()) {
        return Finding::Misses(format!("{path} is not text; give the expected value without quotes"));
    }
    // A summary is stored readable, so it quotes only these few values, which cannot be secret.
    let is_safe_to_quote = matches!(path, "exitCode" | "status" | "success") && !found.is_string();
    if is_safe_to_quote {
        return Finding::Misses(format!("{path} is {found}, not the expected value"));
    }
    Finding::Misses(format!("{path} has another value"))
}

/// Checks that an HTTP response has the value `expected` at `path`.
///
/// An error page says nothing about the resource, so only a success or a clear "not here" can be a miss.
fn check_resource(response: &Value, path: &str, expected: &Scalar) -> Finding {
    let finding = check_equals(response, path, expected);
    let Finding::Misses(summary) = finding else { return finding };

    // The HTTP adapter adds a `warning` to a response whose body it could not decode.
    let is_undecoded = response.get("warning").is_some() && (path == "content" || path.starts_with("json."));
    if is_undecoded {
        return Finding::Inconclusive(format!("{path} is unknown, because the body could not be read as text"));
    }
    match response["status"].as_u64().unwrap_or_default() {
        status @ (200..=299 | 404 | 410) => Finding::Misses(format!("HTTP {status}: {summary}")),
        status => Finding::Inconclusive(format!("HTTP {status} is no answer")),
    }
}
