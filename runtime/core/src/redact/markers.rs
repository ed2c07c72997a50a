//! The markers that MELRA shows in place of real text.

use std::sync::LazyLock;

use regex::bytes::Regex;

/// Stands for the value of a field whose entire value is hidden.
pub const SENSITIVE_FIELD: &str = "[REDACTED_SENSITIVE_FIELD]";
/// Stands for a credential in a command's argument.
pub(super) const SENSITIVE_ARG: &str = "[REDACTED_SENSITIVE_ARG]";
/// Reports that a URL's query or fragment was dropped.
pub(super) const URL_QUERY: &str = "[REDACTED_URL_QUERY]";
/// Stands for the user and password in a URL, or reports that they were dropped.
pub(super) const URL_CREDENTIALS: &str = "[REDACTED_URL_CREDENTIALS]";
/// Stands for a value that is assigned to a name like `password`.
pub(super) const ASSIGNED_VALUE: &str = "[REDACTED]";

#[expect(clippy::expect_used, reason = "the pattern is a constant, and the tests compile it")]
static ANY_MARKER: LazyLock<Regex> = LazyLock::new(|| {
    let redacted = r"\[REDACTED(?:_[[:word:]]{0,64})?\]";
    let omitted = r"\[\.\.\. [0-9]{1,20} characters omitted \.\.\.\]";
    let end_of_preview = r"\\ The preview ends here, but the change goes on";
    Regex::new(&[redacted, omitted, end_of_preview].join("|")).expect("a constant pattern is valid")
});

/// The marker for the part that was cut out of a long text.
pub fn omission_marker(characters: usize) -> String {
    format!("[... {characters} characters omitted ...]")
}

/// Finds each marker in `text`: `[REDACTED]`, any `[REDACTED_…]`, an [`omission_marker`], and the line that ends a
/// truncated diff.
pub fn find_markers(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    ANY_MARKER.find_iter(text).map(|marker| marker.as_bytes())
}
