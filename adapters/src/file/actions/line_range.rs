//! Picks a range of lines out of a text that arrives in chunks, for the `read` action.

use memchr::{memchr_iter, memrchr};
use serde::Serialize;

use crate::file::error::{FileError, Result};

/// Which lines a read returned, counted from 1. If it returned none, the end is one before the start.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct LineNumbers {
    start_line: u64,
    end_line: u64,
    /// The number of lines in the file, if it was read to its end.
    #[serde(skip_serializing_if = "Option::is_none")]
    total_lines: Option<u64>,
    /// The line from which to read on, if the range was over the size limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    next_offset: Option<u64>,
}

/// Keeps a range of the lines that pass through it, and counts them all.
pub(super) struct LineRangeCollector {
    lines_before_range: u64,
    /// The number of the range's last line.
    last_line: u64,
    max_bytes: u64,
    kept: Vec<u8>,
    /// Whether `last_line` was lowered, to keep within `max_bytes`.
    is_truncated: bool,
    newlines_seen: u64,
    /// Whether the text so far ends in the middle of a line.
    has_partial_line: bool,
}

impl LineRangeCollector {
    /// By default the range starts at line 1, and runs to the end of the text.
    pub(super) fn new(first_line: Option<u64>, line_count: Option<u64>, max_bytes: u64) -> Self {
        let lines_before_range = first_line.unwrap_or(1).saturating_sub(1);
        Self {
            lines_before_range,
            last_line: lines_before_range.saturating_add(line_count.unwrap_or(u64::MAX)),
            max_bytes,
            kept: Vec::new(),
            is_truncated: false,
            newlines_seen: 0,
            has_partial_line: false,
        }
    }

    /// Whether the last line of the range has been seen to its end.
    pub(super) fn is_complete(&self) -> bool {
        self.newlines_seen >= self.last_line
    }

    /// Takes in the next chunk of the text.
    pub(super) fn push(&mut self, chunk: &[u8]) -> Result<()> {
        let Some(last_byte) = chunk.last() else { return Ok(()) };
        let newlines = memchr_iter(b'\n', chunk).count() as u64;
        // Gives the offset in the chunk just after the text's line of this number, clamped to the chunk.
        let offset_after_line = |line: u64| match line.saturating_sub(self.newlines_seen) {
            0 => 0,
            ahead if ahead > newlines => chunk.len(),
            ahead => memchr_iter(b'\n', chunk).nth(ahead as usize - 1).map_or(chunk.len(), |newline| newline + 1),
        };
        let start = offset_after_line(self.lines_before_range);
        let end = offset_after_line(self.last_line);

        self.kept.extend_from_slice(&chunk[start..end]);
        self.newlines_seen += newlines;
        self.has_partial_line = *last_byte != b'\n';
        if self.kept.len() as u64 > self.max_bytes {
            self.truncate_to_limit()?;
        }
        Ok(())
    }

    /// Ends the range at the last whole line that fits in `max_bytes`.
    fn truncate_to_limit(&mut self) -> Result<()> {
        let fitting = &self.kept[..self.max_bytes as usize];
        let last_newline = memrchr(b'\n', fitting).ok_or(FileError::LineTooLarge(self.max_bytes))?;
        self.kept.truncate(last_newline + 1);
        self.last_line = self.lines_before_range + memchr_iter(b'\n', &self.kept).count() as u64;
        self.is_truncated = true;
        Ok(())
    }

    /// Describes the lines that were kept. `reached_end` says whether all of the text was pushed.
    pub(super) fn line_numbers(&self, reached_end: bool) -> LineNumbers {
        let lines_seen = self.newlines_seen + u64::from(self.has_partial_line);
        let end_line = lines_seen.clamp(self.lines_before_range, self.last_line);
        LineNumbers {
            start_line: self.lines_before_range + 1,
            end_line,
            total_lines: if reached_end { Some(lines_seen) } else { None },
            next_offset: if self.is_truncated { Some(end_line + 1) } else { None },
        }
    }

    pub(super) fn into_bytes(self) -> Vec<u8> {
        self.kept
    }
}
