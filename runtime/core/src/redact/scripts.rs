//! Splits a script into the words that may be a command's arguments, so that each can be redacted as one.
//!
//! This does not parse. A script that has a syntax error must be redacted too, and so must one inside a quoted word.

use std::ops::Range;

/// How the words of a script are told apart.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Splitting {
    /// Quotes join words, as in `-H 'Cookie: a'`.
    ByQuotes,
    /// Quotes only end words, which finds the arguments within `sh -c 'mysql --password a'`.
    WithinQuotes,
}

/// The byte ranges of the words, in order. A range leaves out the quotes at its ends.
pub(super) fn word_ranges(script: &str, splitting: Splitting) -> Vec<Range<usize>> {
    let mut ranges = Vec::new();
    let mut start = 0;
    let mut open_quote = None;
    for (offset, letter) in script.char_indices().chain([(script.len(), ' ')]) {
        let is_quote = matches!(letter, '\'' | '"');
        if is_quote && splitting == Splitting::ByQuotes && open_quote.is_none_or(|open| open == letter) {
            open_quote = if open_quote.is_some() { None } else { Some(letter) };
        }
        let continues_line = letter == '\\' && script.get(offset + 1..).is_some_and(|rest| rest.starts_with('\n'));
        let separates = letter.is_whitespace() || ";|&()<>`".contains(letter) || continues_line;
        if separates && open_quote.is_none() || offset == script.len() {
            let word = script.get(start..offset).unwrap_or_default();
            let inner_start = offset - word.trim_start_matches(['\'', '"']).len();
            let inner_end = start + word.trim_end_matches(['\'', '"']).len();
            if inner_start < inner_end {
                ranges.push(inner_start..inner_end);
            }
            start = offset + letter.len_utf8();
        }
    }
    ranges
}
