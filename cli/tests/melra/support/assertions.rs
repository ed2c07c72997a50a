//! Assertions on text that print the whole text when they fail.

/// Asserts that `text` starts with `prefix`.
#[track_caller]
pub(crate) fn assert_starts_with(text: &str, prefix: &str) {
    assert!(text.starts_with(prefix), "expected {prefix:?} at the start of: {text}");
}

/// Asserts that `text` contains `part`.
#[track_caller]
pub(crate) fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "expected {part:?} in: {text}");
}
