//! What a list or a search left out, so that "not found" is never mistaken for "not there".

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

const MOST_PATHS: usize = 5;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum SkipReason {
    /// Git ignores it, or it is a folder of dependencies.
    Ignored,
    Reserved,
    Binary,
    Link,
    /// It could not be opened, lies too deep, or has a line that is too long.
    Unreadable,
}

#[derive(Default, Serialize)]
pub(super) struct Skipped(BTreeMap<SkipReason, SkippedPaths>);

/// A folder counts once, whatever is in it.
#[derive(Default, Serialize)]
struct SkippedPaths {
    count: usize,
    /// The first few, by name.
    paths: BTreeSet<String>,
}

impl Skipped {
    pub(super) fn add(&mut self, reason: SkipReason, path: String) {
        self.add_all(reason, SkippedPaths { count: 1, paths: [path].into() });
    }

    pub(super) fn merge(&mut self, other: Self) {
        for (reason, more) in other.0 {
            self.add_all(reason, more);
        }
    }

    fn add_all(&mut self, reason: SkipReason, more: SkippedPaths) {
        let group = self.0.entry(reason).or_default();
        group.count += more.count;
        group.paths.extend(more.paths);
        while group.paths.len() > MOST_PATHS {
            group.paths.pop_last();
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn has(&self, reason: SkipReason) -> bool {
        self.0.contains_key(&reason)
    }
}
