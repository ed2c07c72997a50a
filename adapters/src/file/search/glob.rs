//! The glob with which a list or a search chooses paths.

use std::path::Path;

use globset::{GlobBuilder, GlobMatcher};
use unicode_normalization::UnicodeNormalization;

use crate::file::{
    error::{FileError, Result},
    paths::normalize::to_nfc,
};

/// A compiled glob. A glob with no `/` matches names at any depth, and a leading `!` inverts the match.
pub(crate) struct Glob {
    matcher: GlobMatcher,
    pub(super) is_negated: bool,
}

impl Glob {
    pub(crate) fn new(text: &str) -> Result<Self> {
        let is_negated = text.starts_with('!');
        let text = text.strip_prefix('!').unwrap_or(text).trim_end_matches('/');
        let pattern = if text.contains('/') {
            text.trim_start_matches("./").trim_start_matches('/').to_owned()
        } else {
            format!("**/{text}")
        };

        let glob = GlobBuilder::new(&pattern.nfc().collect::<String>())
            .literal_separator(true)
            .build()
            .map_err(|error| FileError::GlobInvalid(error.kind().to_string()))?;
        Ok(Self { matcher: glob.compile_matcher(), is_negated })
    }

    pub(crate) fn matches(&self, path: &Path) -> bool {
        self.matcher.is_match(to_nfc(path)) != self.is_negated
    }
}
