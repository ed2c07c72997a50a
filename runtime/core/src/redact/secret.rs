//! What the modules that search a text for secrets have in common.

use std::ops::Range;

use regex::Regex;

/// A part of a text that must be hidden.
pub(super) struct SecretSpan {
    /// The bytes of the text that hold the secret.
    pub range: Range<usize>,
    /// The text that takes the secret's place.
    pub marker: &'static str,
}

/// Compiles a pattern that is written in the source, and so is known to be valid.
#[expect(clippy::expect_used, reason = "the patterns are constants, and every test of redaction compiles them")]
pub(super) fn compile_regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("a constant pattern is valid")
}
