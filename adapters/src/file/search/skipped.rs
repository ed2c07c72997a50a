//! Records what a list or a search left out, so that "not found" is never mistaken for "not there".

use std::collections::{BTreeMap, BTreeSet};

use melra_core::policy::Omission;
use serde::Serialize;

/// How many paths a result names for each reason.
const MAX_EXAMPLE_PATHS: usize = 5;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum SkipReason {
    /// Git ignores the entry, or it is a tool's folder.
    Ignored,
    /// The entry is one of MELRA's own files.
    Reserved,
    /// A rule of the policy keeps the entry from this operation.
    Denied,
    /// The entry holds secrets, so it is searched only if it is named and a person approves.
    Secret,
    Binary,
    /// The entry is a symbolic link, which a search does not follow.
    Link,
    /// The entry could not be opened, lies too deep, or has a line that is too long.
    Unreadable,
}

impl From<Omission> for SkipReason {
    fn from(omission: Omission) -> Self {
        match omission {
            Omission::Rule => Self::Denied,
            Omission::Secret => Self::Secret,
        }
    }
}

/// The entries that were left out, grouped by the reason.
#[derive(Default, Serialize)]
pub(crate) struct Skipped(BTreeMap<SkipReason, SkippedGroup>);

/// The entries that were left out for one reason.
#[derive(Default, Serialize)]
struct SkippedGroup {
    /// The number of entries. A folder counts once, whatever is in it.
    count: usize,
    /// The first few of their paths, in order of name.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    paths: BTreeSet<String>,
}

impl Skipped {
    pub(crate) fn add(&mut self, reason: SkipReason, path: String) {
        // What a rule denies is counted, but not even named.
        let paths = if reason == SkipReason::Denied { BTreeSet::new() } else { [path].into() };
        self.add_group(reason, SkippedGroup { count: 1, paths });
    }

    pub(super) fn merge(&mut self, other: Self) {
        for (reason, group) in other.0 {
            self.add_group(reason, group);
        }
    }

    fn add_group(&mut self, reason: SkipReason, added: SkippedGroup) {
        let group = self.0.entry(reason).or_default();
        group.count += added.count;
        group.paths.extend(added.paths);
        while group.paths.len() > MAX_EXAMPLE_PATHS {
            group.paths.pop_last();
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn has(&self, reason: SkipReason) -> bool {
        self.0.contains_key(&reason)
    }
}
