//! What a task's result and receipt say about the files that it changed.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{names::named, redact::scrub};

/// The most paths that one list of a summary names.
pub const MAX_LISTED_PATHS: usize = 50;

named!(
    /// What happened to a path.
    ChangeKind { Added = "added", Modified = "modified", Deleted = "deleted" }
);

// A path in the workspace that a task changed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ChangedFile {
    pub path: String,
    pub change: ChangeKind,
}

// The files that a task changed.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ChangeSummary {
    // The first of the changed paths, without git's own files. A folder is named only if nothing in it is.
    pub changed: Vec<ChangedFile>,
    // How many paths changed, if that is more than `changed` names.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub changed_count: Option<usize>,
    // The first of the changed paths that cannot be put back.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub not_covered: Vec<String>,
    // How many such paths there are, if that is more than `not_covered` names.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub not_covered_count: Option<usize>,
    // Whether a repository's commits, refs or settings changed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub git_changed: bool,
    // The first of the changed paths that a rule protects. The terminal adapter puts them in its result.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub denied_paths_changed: Vec<String>,
}

impl ChangeSummary {
    /// Cuts each list to [`MAX_LISTED_PATHS`].
    pub fn new(mut changed: Vec<ChangedFile>, mut not_covered: Vec<String>, git_changed: bool) -> Self {
        let changed_count = cut_with_count(&mut changed);
        let not_covered_count = cut_with_count(&mut not_covered);
        Self { changed, changed_count, not_covered, not_covered_count, git_changed, denied_paths_changed: Vec::new() }
    }

    /// The summary of a change to `paths` of which nothing was recorded.
    pub fn unrecorded(paths: Vec<String>) -> Self {
        Self::new(Vec::new(), paths, false)
    }

    /// Reads the summary in a task's result, if it has one.
    pub fn in_result(result: &Value) -> Option<Self> {
        result.get("changed")?;
        Self::deserialize(result).ok()
    }

    /// Adds the summary's fields to a task's result.
    pub fn add_to(&self, result: &mut Value) {
        if let Some(result) = result.as_object_mut()
            && let Ok(Value::Object(fields)) = serde_json::to_value(self)
        {
            result.extend(fields);
        }
    }

    /// Hides any secret in the paths, as is done in a task's stored result.
    pub fn into_redacted(mut self) -> Self {
        for path in self
            .changed
            .iter_mut()
            .map(|changed| &mut changed.path)
            .chain(&mut self.not_covered)
            .chain(&mut self.denied_paths_changed)
        {
            *path = scrub(path);
        }
        self
    }

    /// How many paths changed, named or not.
    pub fn total(&self) -> usize {
        self.changed_count.unwrap_or(self.changed.len())
    }
}

/// Cuts a long list to [`MAX_LISTED_PATHS`], and returns the length that it had. A shorter list gives `None`.
pub fn cut_with_count<T>(list: &mut Vec<T>) -> Option<usize> {
    let count = list.len();
    list.truncate(MAX_LISTED_PATHS);
    if count > list.len() { Some(count) } else { None }
}
