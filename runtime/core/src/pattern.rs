//! The one wildcard of grants, credentials and `url_matches`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// `*` matches any run of characters on one line, `/` included. The whole value must match.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
#[schemars(description = "")]
pub struct Pattern(pub String);

impl Pattern {
    pub fn any() -> Self {
        Self("*".into())
    }

    pub fn matches(&self, value: &str) -> bool {
        let mut lines = value.split('\n');
        let paired = self.0.split('\n').all(|pattern| lines.next().is_some_and(|line| matches_line(pattern, line)));
        paired && lines.next().is_none()
    }
}

fn matches_line(pattern: &str, line: &str) -> bool {
    let Some((head, tail)) = pattern.split_once('*') else { return pattern == line };
    let (middle, tail) = tail.rsplit_once('*').unwrap_or(("", tail));
    let between = line.strip_prefix(head).and_then(|rest| rest.strip_suffix(tail));
    // Taking the earliest place for each piece leaves the most room for the rest, so there is no backtracking.
    between.and_then(|rest| middle.split('*').try_fold(rest, |rest, piece| Some(rest.split_once(piece)?.1))).is_some()
}
