//! Writes the preview of a change as a unified diff, bounded in size and in the time that it takes.

use std::{
    borrow::Cow,
    time::{Duration, Instant},
};

use crate::file::text::{
    bytes::{common_prefix_len, excerpt},
    hunks::{Hunks, SignedLines, is_text},
};

const MAX_DIFF_BYTES: usize = 8 << 10;
const MAX_LINE_BYTES: usize = 500;
const MAX_LINES_COMPARED: usize = 200_000;
/// After this long the comparison gives a diff that is still right, but may not be the shortest.
const COMPARISON_TIMEOUT: Duration = Duration::from_millis(50);
const TRUNCATION_NOTICE: &str = "\\ The preview ends here, but the change goes on\n";

/// What is at a path, before or after a change.
#[derive(Clone, Copy)]
pub(crate) enum ContentView<'a> {
    Absent,
    File(&'a [u8]),
    /// A symbolic link, with its target.
    Link(&'a [u8]),
    /// A folder, with the paths of all that is below it.
    Folder(&'a [String]),
    /// Something that is too large to show, or cannot be read.
    Uncaptured,
}

impl<'a> ContentView<'a> {
    /// The bytes of a regular file. Anything else has none.
    fn file_bytes(self) -> Option<&'a [u8]> {
        if let Self::File(bytes) = self { Some(bytes) } else { None }
    }
}

/// Collects the text of a diff, and drops whatever comes after the size limit.
#[derive(Default)]
pub(crate) struct DiffWriter {
    text: String,
    is_truncated: bool,
}

impl DiffWriter {
    pub(crate) fn is_full(&self) -> bool {
        self.is_truncated
    }

    pub(crate) fn finish(self) -> String {
        if self.is_truncated { self.text + TRUNCATION_NOTICE } else { self.text }
    }

    pub(super) fn write_rename(&mut self, from: &str, to: &str) {
        self.write_line(&format!("rename from {}", quote_name(from)));
        self.write_line(&format!("rename to {}", quote_name(to)));
    }

    /// Describes how what is at `path` goes from `before` to `after`.
    pub(crate) fn write_change(&mut self, path: &str, before: ContentView<'_>, after: ContentView<'_>) {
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
        if !is_text(old) || !is_text(new) {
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
                    self.write_line(&format!("  {}", quote_name(item)));
                }
            }
        }
    }

    fn write_hunks(&mut self, old: &[u8], new: &[u8]) {
        let hunks = Hunks::compare(old, new, MAX_LINES_COMPARED, Instant::now() + COMPARISON_TIMEOUT);
        for (header, runs) in hunks.iter() {
            self.write_line(&header);
            for run in runs {
                self.write_signed_lines(run);
            }
        }
        self.is_truncated |= hunks.is_partial;
    }

    /// Writes each of `lines` after `sign`. A long line is shown around where it departs from its counterpart.
    fn write_signed_lines(&mut self, SignedLines { sign, lines, counterparts }: SignedLines<'_>) {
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

    pub(crate) fn write_line(&mut self, line: &str) {
        self.is_truncated |= self.text.len() + line.len() + 1 + TRUNCATION_NOTICE.len() > MAX_DIFF_BYTES;
        if !self.is_truncated {
            self.text.extend([line, "\n"]);
        }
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
pub(crate) fn quote_name(name: &str) -> Cow<'_, str> {
    if name.contains(char::is_control) { format!("{name:?}").into() } else { name.into() }
}
