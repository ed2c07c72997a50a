//! Finds the lines of one file that match a pattern, with the lines around them.

use std::{fs::File, io};

use grep_matcher::Matcher;
use grep_searcher::{
    BinaryDetection, Encoding, Searcher, SearcherBuilder, Sink, SinkContext, SinkContextKind, SinkMatch,
};
use melra_core::{adapter::DispatchHandle, charset::Charset, operation::file::FileSearch};
use serde::Serialize;

use super::{
    matcher::StoppableMatcher,
    skipped::{SkipReason, Skipped},
};
use crate::file::{error::Result, text::bytes::excerpt};

/// A longer line is shown only in part, around its match.
const MAX_SHOWN_LINE_BYTES: usize = 300;
const MAX_REPLY_BYTES: usize = 128 << 10;
/// About what the JSON keys and punctuation add to each line of a reply.
const JSON_OVERHEAD_BYTES: usize = 32;
/// A file with a longer line counts as unreadable from that line on.
const MAX_SEARCHED_LINE_BYTES: usize = 16 << 20;

/// A compiled search: what to look for, and how much to return.
pub(crate) struct Query {
    matcher: StoppableMatcher,
    /// The charset of the files that have no byte order mark.
    charset: Option<Encoding>,
    context_lines: usize,
    max_matches: u64,
}

impl Query {
    pub(crate) fn new(search: &FileSearch, charset: Option<Charset>, handle: &DispatchHandle) -> Result<Self> {
        let matcher = StoppableMatcher::new(search, handle)?;
        let charset = charset.and_then(|charset| Encoding::new(charset.encoding().name()).ok());
        Ok(Self { matcher, charset, context_lines: search.context.into(), max_matches: search.limit })
    }

    /// Whether `count` matches, of `bytes` in all, are more than a reply may hold.
    pub(crate) fn exceeds_limits(&self, count: usize, bytes: usize) -> bool {
        count as u64 > self.max_matches || bytes > MAX_REPLY_BYTES
    }
}

/// A line that matches, as a result shows it.
#[derive(Serialize)]
pub(crate) struct Match {
    path: String,
    #[serde(flatten)]
    line: Line,
    /// The lines before and after the match. A line between two matches is given only once.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    context: Vec<Line>,
}

impl Match {
    /// About how many bytes this match takes in a reply.
    pub(crate) fn reply_bytes(&self) -> usize {
        self.path.len() + self.line.reply_bytes() + self.context.iter().map(Line::reply_bytes).sum::<usize>()
    }
}

/// A line of a file, without its line end.
#[derive(Serialize)]
struct Line {
    #[serde(rename = "line")]
    number: u64,
    text: String,
}

impl Line {
    /// If the line is too long to show whole, `find_focus` is asked for the offset that must be visible.
    fn new(number: Option<u64>, bytes: &[u8], find_focus: impl FnOnce(&[u8]) -> usize) -> Self {
        let bytes = bytes.strip_suffix(b"\r\n").or(bytes.strip_suffix(b"\n")).unwrap_or(bytes);
        let focus = if bytes.len() > MAX_SHOWN_LINE_BYTES { find_focus(bytes) } else { 0 };
        Self { number: number.unwrap_or_default(), text: excerpt(bytes, focus, MAX_SHOWN_LINE_BYTES) }
    }

    fn reply_bytes(&self) -> usize {
        self.text.len() + JSON_OVERHEAD_BYTES
    }
}

/// What searching some files has found, and which of them it could not search.
#[derive(Default)]
pub(crate) struct Matches {
    pub(crate) found: Vec<Match>,
    pub(crate) skipped: Skipped,
}

impl Matches {
    pub(super) fn reply_bytes(&self) -> usize {
        self.found.iter().map(Match::reply_bytes).sum()
    }
}

/// Searches one file after another. Each thread has its own, with its own buffers.
pub(crate) struct FileSearcher<'a> {
    query: &'a Query,
    matcher: StoppableMatcher,
    searcher: Searcher,
}

impl<'a> FileSearcher<'a> {
    pub(crate) fn new(query: &'a Query) -> Self {
        let searcher = SearcherBuilder::new()
            .before_context(query.context_lines)
            .after_context(query.context_lines)
            .encoding(query.charset.clone())
            // A NUL byte marks a file as binary.
            .binary_detection(BinaryDetection::quit(0))
            .heap_limit(Some(MAX_SEARCHED_LINE_BYTES))
            .build();
        Self { query, matcher: query.matcher.clone(), searcher }
    }

    /// Adds the file's matches to `matches`, up to the first that exceeds the limits. A binary file adds none.
    ///
    /// `display_path` gives the file's path. It is a function because most files never need theirs.
    pub(crate) fn search(&mut self, file: File, display_path: &dyn Fn() -> String, matches: &mut Matches) {
        let mut collector = MatchCollector {
            query: self.query,
            matcher: &self.matcher,
            display_path,
            found: Vec::new(),
            context_before: Vec::new(),
            reply_bytes: 0,
            is_binary: false,
        };
        let searched = self.searcher.search_reader(&self.matcher, file, &mut collector);
        if searched.is_err() {
            matches.skipped.add(SkipReason::Unreadable, display_path());
        } else if collector.is_binary {
            matches.skipped.add(SkipReason::Binary, display_path());
            return;
        }
        matches.found.append(&mut collector.found);
    }
}

/// Receives the matching lines and the context lines of one file from the search library.
struct MatchCollector<'a> {
    query: &'a Query,
    matcher: &'a StoppableMatcher,
    display_path: &'a dyn Fn() -> String,
    found: Vec<Match>,
    /// The context lines of the match that comes next.
    context_before: Vec<Line>,
    reply_bytes: usize,
    is_binary: bool,
}

/// Each method returns whether the search of the file should go on.
impl Sink for MatchCollector<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, matched: &SinkMatch<'_>) -> io::Result<bool> {
        let start_of_match = |line: &[u8]| match self.matcher.find(line) {
            Ok(Some(span)) => span.start(),
            _ => 0,
        };
        let line = Line::new(matched.line_number(), matched.bytes(), start_of_match);
        let found = Match { path: (self.display_path)(), line, context: std::mem::take(&mut self.context_before) };
        self.reply_bytes += found.reply_bytes();
        self.found.push(found);
        Ok(!self.query.exceeds_limits(self.found.len(), self.reply_bytes))
    }

    fn context(&mut self, _: &Searcher, context: &SinkContext<'_>) -> io::Result<bool> {
        let line = Line::new(context.line_number(), context.bytes(), |_| 0);
        if *context.kind() == SinkContextKind::After
            && let Some(last_match) = self.found.last_mut()
        {
            self.reply_bytes += line.reply_bytes();
            last_match.context.push(line);
        } else {
            self.context_before.push(line);
        }
        Ok(true)
    }

    fn binary_data(&mut self, _: &Searcher, _: u64) -> io::Result<bool> {
        self.is_binary = true;
        Ok(false)
    }
}
