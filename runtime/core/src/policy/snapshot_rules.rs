//! The keys of the policy's `undo` that say what a snapshot of the workspace covers.

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use schemars::{JsonSchema, Schema};
use serde::Deserialize;
use serde_json::Value;

use crate::input::{Problem, full_schema};

// What snapshots cover. In the policy file these keys stand beside those of `UndoRetention`.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct SnapshotRules {
    // Whether the workspace is recorded around commands.
    pub commands: bool,
    // The content of a larger file is not kept.
    pub max_file_bytes: u64,
    // Paths whose content is not kept, as lines of a `.gitignore` in the workspace's root.
    #[schemars(length(max = 1000), inner(length(min = 1, max = 4096)))]
    pub exclude: Vec<String>,
}

impl Default for SnapshotRules {
    fn default() -> Self {
        Self { commands: true, max_file_bytes: 64 << 20, exclude: Vec::new() }
    }
}

impl SnapshotRules {
    /// Adds these keys to the schema of the policy's `undo`.
    pub(super) fn extend_schema(schema: &mut Schema) {
        let Value::Object(keys) = full_schema::<Self>()["properties"].take() else { return };
        if let Some(Value::Object(properties)) = schema.get_mut("properties") {
            properties.extend(keys);
        }
    }

    /// Compiles `exclude`, for paths that are relative to the workspace.
    #[doc(hidden)]
    pub fn compile_exclude(&self) -> Result<Gitignore, Problem> {
        let mut builder = GitignoreBuilder::new(".");
        builder.allow_unclosed_class(false);
        for (index, line) in self.exclude.iter().enumerate() {
            if let Err(error) = builder.add_line(None, line) {
                let reason = format!("must be a pattern as in .gitignore: {error}");
                return Err(Problem::new(format!("undo.exclude[{index}]"), reason));
            }
        }
        builder.build().map_err(|error| Problem::new("undo.exclude", error.to_string()))
    }
}
