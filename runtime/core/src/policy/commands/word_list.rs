//! Lists of programs and options, each kept as one string of words with spaces between them so that it stays short.

/// Whether `word` is one of the space-separated words of `list`.
pub(in crate::policy) fn list_contains(list: &str, word: &str) -> bool {
    list.split_ascii_whitespace().any(|listed| listed == word)
}
