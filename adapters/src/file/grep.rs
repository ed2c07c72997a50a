//! The lines of one file that match a pattern.

use std::{fs::File, io};

use grep_matcher::Matcher;
use grep_searcher::{
    BinaryDetection, Encoding, Searcher, SearcherBuilder, Sink, SinkContext, SinkContextKind, SinkMatch,
};
use melra_core::{adapter::DispatchHandle, charset::Charset, operation::file::Search};
use serde::Serialize;

use super::{
    error::Result,
    excerpt::excerpt,
    matcher::StoppableMatcher,
    skipped::{SkipReason, Skipped},
};

const LONGEST_TEXT: usize = 300;
const MOST_BYTES: usize = 128 << 10;
/// The keys and punctuation around a line.
const JSON_BYTES: usize = 32;
const LONGEST_LINE: usize = 16 << 20;

pub(super) struct Pattern {
    matcher: StoppableMatcher,
    /// Of the files that have no byte order mark.
    charset: Option<Encoding>,
    context: usize,
    limit: u64,
}

impl Pattern {
    pub(super) fn new(search: &Search, charset: Option<Charset>, leash: &DispatchHandle) -> Result<Self> {
        let matcher = StoppableMatcher::new(search, leash)?;
        let charset = charset.and_then(|charset| Encoding::new(charset.encoding().name()).ok());
        Ok(Self { matcher, charset, context: search.context.into(), limit: search.limit })
    }

    /// Whether that many matches, of that size together, are more than a reply may hold.
    pub(super) fn is_too_much(&self, count: usize, bytes: usize) -> bool {
        count as u64 > self.limit || bytes > MOST_BYTES
    }
}

#[derive(Serialize)]
pub(super) struct Match {
    path: String,
    #[serde(flatten)]
    line: Line,
    /// Lines between two matches are given once.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    context: Vec<Line>,
}

#[derive(Serialize)]
struct Line {
    line: u64,
    text: String,
}

impl Line {
    fn new(number: Option<u64>, bytes: &[u8], focus: impl FnOnce(&[u8]) -> usize) -> Self {
        let bytes = bytes.strip_suffix(b"\r\n").or(bytes.strip_suffix(b"\n")).unwrap_or(bytes);
        let focus = if bytes.len() > LONGEST_TEXT { focus(bytes) } else { 0 };
        Self { line: number.unwrap_or_default(), text: excerpt(bytes, focus, LONGEST_TEXT) }
    }

    fn bytes(&self) -> usize {
        self.text.len() + JSON_BYTES
    }
}

impl Match {
    pub(super) fn bytes(&self) -> usize {
        self.path.len() + self.line.bytes() + self.context.iter().map(Line::bytes).sum::<usize>()
    }
}

#[derive(Default)]
pub(super) struct Matches {
    pub(super) found: Vec<Match>,
    pub(super) skipped: Skipped,
}

impl Matches {
    pub(super) fn bytes(&self) -> usize {
        self.found.iter().map(Match::bytes).sum()
    }
}

/// One thread's searcher.
pub(super) struct Grep<'a> {
    pattern: &'a Pattern,
    matcher: StoppableMatcher,
    searcher: Searcher,
}

impl<'a> Grep<'a> {
    pub(super) fn new(pattern: &'a Pattern) -> Self {
        let mut searcher = SearcherBuilder::new();
        searcher.before_context(pattern.context).after_context(pattern.context).encoding(pattern.charset.clone());
        searcher.binary_detection(BinaryDetection::quit(0)).heap_limit(Some(LONGEST_LINE));
        Self { pattern, matcher: pattern.matcher.clone(), searcher: searcher.build() }
    }

    /// Adds the file's matches, up to the first that is too much, unless it turns out to be binary.
    pub(super) fn file(&mut self, file: File, path: &dyn Fn() -> String, matches: &mut Matches) {
        let pattern = self.pattern;
        let matcher = &self.matcher;
        let mut sink =
            Collector { pattern, matcher, path, found: Vec::new(), before: Vec::new(), bytes: 0, is_binary: false };
        match self.searcher.search_reader(matcher, file, &mut sink) {
            Ok(()) if sink.is_binary => return matches.skipped.add(SkipReason::Binary, path()),
            Ok(()) => {}
            Err(_) => matches.skipped.add(SkipReason::Unreadable, path()),
        }
        matches.found.append(&mut sink.found);
    }
}

struct Collector<'a> {
    pattern: &'a Pattern,
    matcher: &'a StoppableMatcher,
    path: &'a dyn Fn() -> String,
    found: Vec<Match>,
    /// The context of the match that comes next.
    before: Vec<Line>,
    bytes: usize,
    is_binary: bool,
}

impl Sink for Collector<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch<'_>) -> io::Result<bool> {
        let focus = |line: &[u8]| self.matcher.find(line).ok().flatten().map_or(0, |found| found.start());
        let line = Line::new(found.line_number(), found.bytes(), focus);
        let found = Match { path: (self.path)(), line, context: std::mem::take(&mut self.before) };
        self.bytes += found.bytes();
        self.found.push(found);
        Ok(!self.pattern.is_too_much(self.found.len(), self.bytes))
    }

    fn context(&mut self, _: &Searcher, context: &SinkContext<'_>) -> io::Result<bool> {
        let line = Line::new(context.line_number(), context.bytes(), |_| 0);
        match (context.kind(), self.found.last_mut()) {
            (SinkContextKind::After, Some(last)) => {
                self.bytes += line.bytes();
                last.context.push(line);
            }
            _ => self.before.push(line),
        }
        Ok(true)
    }

    fn binary_data(&mut self, _: &Searcher, _: u64) -> io::Result<bool> {
        self.is_binary = true;
        Ok(false)
    }
}
