//! A regex search that can be stopped at any point, within one line too.
//!
//! The regex library cannot be interrupted, and its time grows with the length of the text times the width of the
//! pattern. So it is given only pieces that it finishes quickly. A line that is longer than a piece is matched here, by
//! stepping through the pattern's automaton a byte at a time.

use std::{
    io,
    ops::Range,
    sync::{Arc, OnceLock},
};

use grep_matcher::{ByteSet, LineMatchKind, LineTerminator, Match, Matcher, NoCaptures};
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use melra_core::{adapter::DispatchHandle, operation::file::Search};
use regex_automata::{
    MatchKind, Span,
    nfa::thompson::{self, NFA, State, WhichCaptures},
    util::{prefilter::Prefilter, primitives::StateID},
};
use regex_syntax::hir::{Hir, HirKind};

use super::error::{FileError, Result};

const LARGEST_REGEX: usize = 16 << 20;
/// The most bytes times pattern width that the library is given at once.
const STEPS_A_PIECE: usize = 16 << 20;

/// Clone it for each thread, so that threads do not contend for the library's cache.
#[derive(Clone)]
pub(super) struct StoppableMatcher {
    regex: RegexMatcher,
    piece_bytes: usize,
    long_lines: Arc<LongLineMatcher>,
    leash: DispatchHandle,
}

impl StoppableMatcher {
    pub(super) fn new(search: &Search, leash: &DispatchHandle) -> Result<Self> {
        let mut builder = RegexMatcherBuilder::new();
        builder.fixed_strings(search.literal).case_insensitive(search.ignore_case);
        // So `$` matches before CRLF too, while lines still end at LF.
        builder.multi_line(true).crlf(true).line_terminator(Some(b'\n'));
        builder.size_limit(LARGEST_REGEX).dfa_size_limit(LARGEST_REGEX);
        let regex = builder.build(&search.pattern).map_err(invalid)?;

        let pattern = if search.literal { regex_syntax::escape(&search.pattern) } else { search.pattern.clone() };
        let mut parser = regex_syntax::ParserBuilder::new();
        parser.case_insensitive(search.ignore_case).multi_line(true).crlf(true).utf8(false);
        let pattern = parser.build().parse(&format!("(?:{pattern})")).map_err(invalid)?;
        let piece_bytes = STEPS_A_PIECE / width(&pattern).clamp(1, STEPS_A_PIECE);
        let long_lines = Arc::new(LongLineMatcher { pattern, automaton: OnceLock::new() });
        Ok(Self { regex, piece_bytes, long_lines, leash: leash.clone() })
    }
}

/// The lines of the library's message before the last only repeat the pattern.
fn invalid(error: impl ToString) -> FileError {
    FileError::PatternInvalid(error.to_string().lines().last().unwrap_or_default().replace("error: ", ""))
}

/// How many places in the pattern a search can be at, all at once.
fn width(pattern: &Hir) -> usize {
    match pattern.kind() {
        HirKind::Empty | HirKind::Look(_) | HirKind::Class(_) => 1,
        HirKind::Literal(literal) => literal.0.len(),
        HirKind::Capture(capture) => width(&capture.sub),
        HirKind::Repetition(repeated) => {
            let copies = repeated.max.unwrap_or(repeated.min).max(1);
            width(&repeated.sub).saturating_mul(copies as usize)
        }
        HirKind::Concat(parts) | HirKind::Alternation(parts) => parts.iter().map(width).fold(0, usize::saturating_add),
    }
}

fn heed(leash: &DispatchHandle) -> io::Result<()> {
    if leash.is_stopped() { Err(io::Error::other("the search was stopped")) } else { Ok(()) }
}

impl Matcher for StoppableMatcher {
    type Captures = NoCaptures;
    type Error = io::Error;

    /// The searcher passes one line.
    fn find_at(&self, line: &[u8], at: usize) -> io::Result<Option<Match>> {
        heed(&self.leash)?;
        if line.len() <= self.piece_bytes {
            return Ok(self.regex.find_at(line, at)?);
        }
        self.long_lines.find(line, at..line.len(), &self.leash)
    }

    /// The searcher passes many lines.
    fn find_candidate_line(&self, lines: &[u8]) -> io::Result<Option<LineMatchKind>> {
        let mut start = 0;
        while start < lines.len() {
            heed(&self.leash)?;
            let rest = &lines[start..];
            let piece_end = match rest.get(..self.piece_bytes) {
                Some(most) => memchr::memrchr(b'\n', most),
                None => Some(rest.len()),
            };
            let length = piece_end.or_else(|| memchr::memchr(b'\n', rest)).unwrap_or(rest.len());
            let found = match piece_end {
                // A piece keeps its last line end, without which `^` would match after a CR.
                Some(_) => self.regex.find_candidate_line(&rest[..rest.len().min(length + 1)])?,
                None => {
                    self.long_lines.find(rest, 0..length, &self.leash)?.map(|it| LineMatchKind::Confirmed(it.end()))
                }
            };
            match found {
                Some(LineMatchKind::Confirmed(at)) if at <= length => {
                    return Ok(Some(LineMatchKind::Confirmed(start + at)));
                }
                Some(LineMatchKind::Candidate(at)) if at <= length => {
                    return Ok(Some(LineMatchKind::Candidate(start + at)));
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

struct LongLineMatcher {
    pattern: Hir,
    /// Built on first use, because most searches meet no long line.
    automaton: OnceLock<Option<(NFA, Option<Prefilter>)>>,
}

/// A state of the automaton, and where in the line the attempt that reached it began.
type Attempt = (StateID, usize);

impl LongLineMatcher {
    fn build(&self) -> Option<(NFA, Option<Prefilter>)> {
        let config = thompson::Config::new().utf8(false).which_captures(WhichCaptures::None);
        let nfa = thompson::Compiler::new().configure(config).build_from_hir(&self.pattern).ok()?;
        Some((nfa, Prefilter::from_hir_prefix(MatchKind::All, &self.pattern)))
    }

    /// The match within `span` that ends first.
    fn find(&self, line: &[u8], span: Range<usize>, leash: &DispatchHandle) -> io::Result<Option<Match>> {
        let automaton = self.automaton.get_or_init(|| self.build()).as_ref();
        let (nfa, prefilter) = automaton.ok_or_else(|| io::Error::other("the pattern has no automaton"))?;
        let mut last_visit = vec![usize::MAX; nfa.states().len()];
        let mut current: Vec<Attempt> = Vec::new();
        let mut next: Vec<Attempt> = Vec::new();
        let mut steps = 0_usize;
        let mut at = span.start;
        while at <= span.end {
            if let (true, Some(prefilter)) = (current.is_empty(), prefilter) {
                let Some(prefix) = prefilter.find(line, Span::from(at..span.end)) else { break };
                at = prefix.start;
            }
            current.push((nfa.start_anchored(), at));
            while let Some((id, start)) = current.pop() {
                steps += 1;
                if steps.is_multiple_of(1 << 16) {
                    heed(leash)?;
                }
                if std::mem::replace(&mut last_visit[id], at) == at {
                    continue;
                }
                let after_byte = match nfa.state(id) {
                    State::Match { .. } => return Ok(Some(Match::new(start, at))),
                    State::ByteRange { trans } => trans.matches(line, at).then_some(trans.next),
                    State::Sparse(transitions) => transitions.matches(line, at),
                    State::Dense(transitions) => transitions.matches(line, at),
                    without_byte => {
                        follow(nfa, without_byte, line, at, |id| current.push((id, start)));
                        None
                    }
                };
                next.extend(after_byte.map(|id| (id, start)));
            }
            std::mem::swap(&mut current, &mut next);
            at += 1;
        }
        Ok(None)
    }
}

/// Visits the states that `state` leads to without reading a byte.
fn follow(nfa: &NFA, state: &State, line: &[u8], at: usize, mut visit: impl FnMut(StateID)) {
    match state {
        State::Look { look, next } if nfa.look_matcher().matches(*look, line, at) => visit(*next),
        State::Capture { next, .. } => visit(*next),
        State::Union { alternates } => alternates.iter().copied().for_each(visit),
        State::BinaryUnion { alt1, alt2 } => [*alt1, *alt2].into_iter().for_each(visit),
        _ => {}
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
        let leash = DispatchHandle::new(CancellationToken::new(), TaskTracker::new().token());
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
            let search = Search { path, pattern, literal: false, ignore_case, glob: None, context: 0, limit: 1 };
            let matcher = StoppableMatcher::new(&search, &leash).unwrap();
            let expected = matching_lines(&matcher.regex, &text);
            for piece_bytes in 1..=text.len() {
                let found = matching_lines(StoppableMatcher { piece_bytes, ..matcher.clone() }, &text);
                assert_eq!(found, expected, "{:?} in pieces of {piece_bytes}", search.pattern);
            }
        }
    }
}
