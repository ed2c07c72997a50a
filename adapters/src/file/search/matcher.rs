//! A regex search that can be stopped at any point, within one line too.
//!
//! The regex library cannot be interrupted, and its time grows with the length of the text times the width of the
//! pattern, which is how many places in the pattern a search can be at. So the library is given only pieces of text
//! that it finishes quickly. A line that is longer than a piece goes to [`LongLineMatcher`].

use std::{io, sync::Arc};

use grep_matcher::{ByteSet, LineMatchKind, LineTerminator, Match, Matcher, NoCaptures};
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use melra_core::{adapter::DispatchHandle, operation::file::FileSearch};
use memchr::{memchr, memrchr};
use regex_syntax::hir::{Hir, HirKind};

use super::long_lines::{LongLineMatcher, check_search_not_stopped};
use crate::file::error::{FileError, Result};

const MAX_COMPILED_REGEX_BYTES: usize = 16 << 20;
/// The most work, in bytes times the pattern's width, that the library is given at once.
const MAX_WORK_PER_PIECE: usize = 16 << 20;

/// A compiled pattern. Clone it for each thread, so that threads do not contend for the library's cache.
#[derive(Clone)]
pub(super) struct StoppableMatcher {
    regex: RegexMatcher,
    /// The longest text that the library is given at once.
    piece_bytes: usize,
    long_lines: Arc<LongLineMatcher>,
    handle: DispatchHandle,
}

impl StoppableMatcher {
    pub(super) fn new(search: &FileSearch, handle: &DispatchHandle) -> Result<Self> {
        let regex = RegexMatcherBuilder::new()
            .fixed_strings(search.literal)
            .case_insensitive(search.ignore_case)
            // With these three, `$` matches before CRLF too, while lines still end at LF.
            .multi_line(true)
            .crlf(true)
            .line_terminator(Some(b'\n'))
            .size_limit(MAX_COMPILED_REGEX_BYTES)
            .dfa_size_limit(MAX_COMPILED_REGEX_BYTES)
            .build(&search.pattern)
            .map_err(invalid_pattern)?;

        let syntax_tree = parse_pattern(search)?;
        let piece_bytes = MAX_WORK_PER_PIECE / pattern_width(&syntax_tree).clamp(1, MAX_WORK_PER_PIECE);
        let long_lines = Arc::new(LongLineMatcher::new(syntax_tree));
        Ok(Self { regex, piece_bytes, long_lines, handle: handle.clone() })
    }

    /// Searches the whole lines at the start of `text` that fit in a piece, or else its first line alone.
    ///
    /// Returns the length of what was searched, without its last line end, and what was found there.
    fn search_first_piece(&self, text: &[u8]) -> io::Result<(usize, Option<LineMatchKind>)> {
        let piece_end = match text.get(..self.piece_bytes) {
            Some(longest_piece) => memrchr(b'\n', longest_piece),
            None => Some(text.len()),
        };
        if let Some(length) = piece_end {
            // A piece keeps its last line end, without which `^` would match after a CR.
            let piece = &text[..text.len().min(length + 1)];
            return Ok((length, self.regex.find_candidate_line(piece)?));
        }

        let length = memchr(b'\n', text).unwrap_or(text.len());
        let found = self.long_lines.find(text, 0..length, &self.handle)?;
        Ok((length, found.map(|span| LineMatchKind::Confirmed(span.end()))))
    }
}

/// Parses the pattern with the same options that the library's matcher has.
fn parse_pattern(search: &FileSearch) -> Result<Hir> {
    let pattern = if search.literal { regex_syntax::escape(&search.pattern) } else { search.pattern.clone() };
    let mut parser = regex_syntax::ParserBuilder::new();
    parser.case_insensitive(search.ignore_case).multi_line(true).crlf(true).utf8(false);
    parser.build().parse(&format!("(?:{pattern})")).map_err(invalid_pattern)
}

/// Keeps the last line of the library's message. The lines before it only repeat the pattern.
fn invalid_pattern(error: impl ToString) -> FileError {
    FileError::PatternInvalid(error.to_string().lines().last().unwrap_or_default().replace("error: ", ""))
}

/// How many positions in the pattern a search can be at, all at once.
fn pattern_width(pattern: &Hir) -> usize {
    match pattern.kind() {
        HirKind::Empty | HirKind::Look(_) | HirKind::Class(_) => 1,
        HirKind::Literal(literal) => literal.0.len(),
        HirKind::Capture(capture) => pattern_width(&capture.sub),
        HirKind::Repetition(repetition) => {
            let copies = repetition.max.unwrap_or(repetition.min).max(1);
            pattern_width(&repetition.sub).saturating_mul(copies as usize)
        }
        HirKind::Concat(parts) | HirKind::Alternation(parts) => {
            parts.iter().map(pattern_width).fold(0, usize::saturating_add)
        }
    }
}

impl Matcher for StoppableMatcher {
    type Captures = NoCaptures;
    type Error = io::Error;

    /// The searcher calls this with one line.
    fn find_at(&self, line: &[u8], offset: usize) -> io::Result<Option<Match>> {
        check_search_not_stopped(&self.handle)?;
        if line.len() <= self.piece_bytes {
            return Ok(self.regex.find_at(line, offset)?);
        }
        self.long_lines.find(line, offset..line.len(), &self.handle)
    }

    /// The searcher calls this with many lines, to learn an offset in the first that may match.
    fn find_candidate_line(&self, lines: &[u8]) -> io::Result<Option<LineMatchKind>> {
        let mut start = 0;
        while start < lines.len() {
            check_search_not_stopped(&self.handle)?;
            let (length, found) = self.search_first_piece(&lines[start..])?;
            // A match after the piece's last line end belongs to the next piece.
            match found {
                Some(LineMatchKind::Confirmed(offset)) if offset <= length => {
                    return Ok(Some(LineMatchKind::Confirmed(start + offset)));
                }
                Some(LineMatchKind::Candidate(offset)) if offset <= length => {
                    return Ok(Some(LineMatchKind::Candidate(start + offset)));
                }
                _ => start += length + 1,
            }
        }
        Ok(None)
    }

    fn new_captures(&self) -> io::Result<NoCaptures> {
        Ok(NoCaptures::new())
    }

    fn non_matching_bytes(&self) -> Option<&ByteSet> {
        self.regex.non_matching_bytes()
    }

    fn line_terminator(&self) -> Option<LineTerminator> {
        self.regex.line_terminator()
    }
}

#[cfg(test)]
mod tests {
    use grep_searcher::{Searcher, sinks::Bytes};
    use tokio_util::{sync::CancellationToken, task::TaskTracker};

    use super::*;

    fn matching_lines(matcher: impl Matcher, text: &[u8]) -> Vec<u64> {
        let mut numbers = Vec::new();
        let sink = Bytes(|number, _| {
            numbers.push(number);
            Ok(true)
        });
        Searcher::new().search_slice(matcher, text, sink).unwrap();
        numbers
    }

    #[test]
    fn the_size_of_a_piece_changes_no_result() {
        let text =
            ["one two\r\n\nÉté a.c\n\r\nabab\ntwo words, déjà\n\n\nx".as_bytes(), b"\xff one\nlast one"].concat();
        let handle = DispatchHandle::new(CancellationToken::new(), TaskTracker::new().token());
        let patterns = [
            "one",
            "^$",
            "^one",
            "two$",
            r"\bone\b",
            r"\bdéjà\b",
            "a.c",
            "(ab){2}",
            r"\w+, \w",
            "x*",
            "é|ast",
            r"\Aone",
            r"(?-u:\xff)",
            r"[^a-z\s]",
            r"\s$",
            "ÉTÉ",
            "absent",
        ];
        for (pattern, ignore_case) in patterns.into_iter().flat_map(|pattern| [(pattern, false), (pattern, true)]) {
            let path = String::new();
            let pattern = pattern.to_owned();
            let search = FileSearch { path, pattern, literal: false, ignore_case, glob: None, context: 0, limit: 1 };
            let matcher = StoppableMatcher::new(&search, &handle).unwrap();
            let expected = matching_lines(&matcher.regex, &text);
            for piece_bytes in 1..=text.len() {
                let found = matching_lines(StoppableMatcher { piece_bytes, ..matcher.clone() }, &text);
                assert_eq!(found, expected, "{:?} in pieces of {piece_bytes}", search.pattern);
            }
        }
    }
}
