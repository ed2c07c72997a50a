//! Writes the preview of a change as a unified diff, bounded in size and in the time that it takes.

use std::{
    borrow::Cow,
    ops::Range,
    time::{Duration, Instant},
};

use memchr::{memchr_iter, memrchr_iter};
use similar::{Algorithm, DiffOp, DiffTag};

use crate::file::{
    snapshot::capture::ContentView,
    text::bytes::{common_prefix_len, common_suffix_len, excerpt},
};

const MAX_DIFF_BYTES: usize = 8 << 10;
const MAX_LINE_BYTES: usize = 500;
const MAX_LINES_COMPARED: usize = 200_000;
const CONTEXT_LINES: usize = 3;
/// After this long the comparison gives a diff that is still right, but may not be the shortest.
const COMPARISON_TIMEOUT: Duration = Duration::from_millis(50);
const TRUNCATION_NOTICE: &str = "\\ The preview ends here, but the change goes on\n";

/// Collects the text of a diff, and drops whatever comes after the size limit.
#[derive(Default)]
pub(super) struct DiffWriter {
    text: String,
    is_truncated: bool,
}

impl DiffWriter {
    pub(super) fn finish(self) -> String {
        if self.is_truncated { self.text + TRUNCATION_NOTICE } else { self.text }
    }

    pub(super) fn write_rename(&mut self, from: &str, to: &str) {
        self.write_line(&format!("rename from {}", quote_name(from)));
        self.write_line(&format!("rename to {}", quote_name(to)));
    }

    /// Describes how what is at `path` goes from `before` to `after`.
    pub(super) fn write_change(&mut self, path: &str, before: ContentView<'_>, after: ContentView<'_>) {
        self.write_summary("deleted", path, before);
        self.write_summary("new", path, after);

        let old = before.file_bytes();
        let new = after.file_bytes();
        if old == new {
            return;
        }
        let old_name = header_name("a", path, old);
        let new_name = header_name("b", path, new);
        let old = old.unwrap_or_default();
        let new = new.unwrap_or_default();
        if old.contains(&0) || new.contains(&0) {
            self.write_line(&format!("Binary files {old_name} and {new_name} differ"));
            return;
        }
        self.write_line(&format!("--- {old_name}"));
        self.write_line(&format!("+++ {new_name}"));
        self.write_hunks(old, new);
    }

    /// Describes content that has no lines to compare. `label` says whether it is deleted or new.
    fn write_summary(&mut self, label: &str, path: &str, content: ContentView<'_>) {
        let path = quote_name(path);
        match content {
            ContentView::Absent | ContentView::File(_) => {}
            ContentView::Uncaptured => {
                self.write_line(&format!("{label} {path}, which is too large or cannot be read"));
            }
            ContentView::Link(target) => {
                self.write_line(&format!("{label} link {path} -> {}", quote_name(&String::from_utf8_lossy(target))));
            }
            ContentView::Folder(items) => {
                let count = if items.is_empty() { String::new() } else { format!(" (entries: {})", items.len()) };
                self.write_line(&format!("{label} directory {path}{count}"));
                for item in items {
                    self.write_line(&format!("  {}", quote_name(&item.path().to_string_lossy())));
                }
            }
        }
    }

    fn write_hunks(&mut self, old: &[u8], new: &[u8]) {
        let region = ChangedRegion::find(old, new);
        let deadline = Instant::now() + COMPARISON_TIMEOUT;
        let ops = similar::capture_diff_slices_deadline(Algorithm::Myers, &region.old, &region.new, Some(deadline));
        let mut hunks = similar::group_diff_ops(ops, CONTEXT_LINES);

        let is_partial = region.old.len().max(region.new.len()) == MAX_LINES_COMPARED;
        if is_partial && hunks.len() > 1 {
            // The last hunk may come only from where the lines were cut off.
            hunks.pop();
        }
        for hunk in &hunks {
            self.write_hunk(hunk, &region);
        }
        self.is_truncated |= is_partial;
    }

    fn write_hunk(&mut self, ops: &[DiffOp], region: &ChangedRegion<'_>) {
        let old_span = hunk_span(ops, DiffOp::old_range, region.lines_before);
        let new_span = hunk_span(ops, DiffOp::new_range, region.lines_before);
        self.write_line(&format!("@@ -{old_span} +{new_span} @@"));

        for (tag, old_range, new_range) in ops.iter().map(DiffOp::as_tag_tuple) {
            let old = region.old.get(old_range).unwrap_or_default();
            let new = region.new.get(new_range).unwrap_or_default();
            if tag == DiffTag::Equal {
                self.write_signed_lines(' ', old, &[]);
            } else {
                self.write_signed_lines('-', old, new);
                self.write_signed_lines('+', new, old);
            }
        }
    }

    /// Writes each of `lines` after `sign`. A long line is shown around where it departs from its counterpart.
    fn write_signed_lines(&mut self, sign: char, lines: &[&[u8]], counterparts: &[&[u8]]) {
        for (index, line) in lines.iter().enumerate() {
            if self.is_truncated {
                return;
            }
            let focus = counterparts.get(index).map_or(0, |counterpart| common_prefix_len(line, counterpart));
            let without_newline = line.strip_suffix(b"\n");
            self.write_line(&format!("{sign}{}", excerpt(without_newline.unwrap_or(line), focus, MAX_LINE_BYTES)));
            if without_newline.is_none() {
                self.write_line("\\ No newline at end of file");
            }
        }
    }

    fn write_line(&mut self, line: &str) {
        self.is_truncated |= self.text.len() + line.len() + 1 + TRUNCATION_NOTICE.len() > MAX_DIFF_BYTES;
        if !self.is_truncated {
            self.text.extend([line, "\n"]);
        }
    }
}

/// The lines of two texts from their first difference to their last, with context.
struct ChangedRegion<'a> {
    /// How many lines come before the region. They are the same in both texts.
    lines_before: usize,
    old: Vec<&'a [u8]>,
    new: Vec<&'a [u8]>,
}

impl<'a> ChangedRegion<'a> {
    fn find(old: &'a [u8], new: &'a [u8]) -> Self {
        let prefix_len = common_prefix_len(old, new);
        let suffix_len = common_suffix_len(&old[prefix_len..], &new[prefix_len..]);
        let prefix = &old[..prefix_len];
        let suffix = &old[old.len() - suffix_len..];

        let start = memrchr_iter(b'\n', prefix).nth(CONTEXT_LINES).map_or(0, |newline| newline + 1);
        let bytes_after = memchr_iter(b'\n', suffix).nth(CONTEXT_LINES).map_or(0, |newline| suffix_len - newline - 1);
        Self {
            lines_before: memchr_iter(b'\n', &old[..start]).count(),
            old: split_lines(&old[start..old.len() - bytes_after]),
            new: split_lines(&new[start..new.len() - bytes_after]),
        }
    }
}

fn split_lines(text: &[u8]) -> Vec<&[u8]> {
    text.split_inclusive(|byte| *byte == b'\n').take(MAX_LINES_COMPARED).collect()
}

/// The `start,count` of a hunk's header, for the side whose lines `range_of` gives.
fn hunk_span(ops: &[DiffOp], range_of: fn(&DiffOp) -> Range<usize>, lines_before: usize) -> String {
    let start = lines_before + ops.first().map_or(0, |op| range_of(op).start);
    match ops.iter().map(|op| range_of(op).len()).sum() {
        0 => format!("{start},0"),
        1 => format!("{}", start + 1),
        count => format!("{},{count}", start + 1),
    }
}

/// The name of one side in a diff's header, which is `/dev/null` if that side has no file.
fn header_name(side: &str, path: &str, file_bytes: Option<&[u8]>) -> String {
    match file_bytes {
        Some(_) => quote_name(&format!("{side}/{}", path.trim_start_matches('/'))).into_owned(),
        None => "/dev/null".into(),
    }
}

/// Quotes a name that has control characters, so that a line break in it cannot pass for lines of the diff.
fn quote_name(name: &str) -> Cow<'_, str> {
    if name.contains(char::is_control) { format!("{name:?}").into() } else { name.into() }
}
