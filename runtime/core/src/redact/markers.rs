//! The markers that MELRA shows in place of real text.

use std::sync::LazyLock;

use regex::bytes::Regex;

#[expect(clippy::expect_used, reason = "the pattern is a constant, and the tests compile it")]
static MARKER: LazyLock<Regex> = LazyLock::new(|| {
    let redacted = r"\[REDACTED(?:_[[:word:]]{0,64})?\]";
    let omitted = r"\[\.\.\. [0-9]{1,20} characters omitted \.\.\.\]";
    let end_of_preview = r"\\ The preview ends here, but the change goes on";
    Regex::new(&[redacted, omitted, end_of_preview].join("|")).expect("a constant pattern is valid")
});

/// What stands for the part that was cut out of a long text.
pub fn omission_marker(characters: usize) -> String {
    format!("[... {characters} characters omitted ...]")
}

/// Each marker in `text`: `[REDACTED]`, any `[REDACTED_…]`, an [`omission_marker`], and the end of a cut preview.
pub fn find_markers(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    MARKER.find_iter(text).map(|marker| marker.as_bytes())
}
