//! The wildcard pattern that grants, standing approvals, credentials and `url_matches` all use.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// `*` matches any run of characters on one line, `/` included. The whole value must match.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
#[schemars(description = "")]
pub struct Pattern(pub String);

impl Pattern {
    /// The pattern `*`, which matches any single line.
    pub fn any() -> Self {
        Self("*".into())
    }

    /// Whether the pattern matches all of `value`, line for line.
    pub fn matches(&self, value: &str) -> bool {
        let mut lines = value.split('\n');
        for pattern_line in self.0.split('\n') {
            if !lines.next().is_some_and(|line| matches_line(pattern_line, line)) {
                return false;
            }
        }
        lines.next().is_none()
    }
}

fn matches_line(pattern: &str, line: &str) -> bool {
    let Some((prefix, after_prefix)) = pattern.split_once('*') else { return pattern == line };
    let (middle, suffix) = after_prefix.rsplit_once('*').unwrap_or(("", after_prefix));
    let Some(mut rest) = line.strip_prefix(prefix).and_then(|rest| rest.strip_suffix(suffix)) else { return false };

    // Taking the earliest place for each piece leaves the most room for the rest, so there is no backtracking.
    for piece in middle.split('*') {
        let Some((_, after_piece)) = rest.split_once(piece) else { return false };
        rest = after_piece;
    }
    true
}
