//! Takes one change out of a text that has been changed again since.
//!
//! Unlike git's merge, this lets changes to neighbouring lines through, as long as no line is changed by both.

use std::{collections::HashSet, ops::Range};

use similar::{Algorithm, DiffTag};

use crate::file::text::hunks::{is_text, lines};

/// The lines that take the place of a range of the base's lines.
#[derive(PartialEq, Eq)]
struct Replacement<'a> {
    base: Range<usize>,
    lines: &'a [&'a [u8]],
}

impl Replacement<'_> {
    /// `next` must not start before this one.
    fn conflicts_with(&self, next: &Self) -> bool {
        if next.base.start != self.base.end {
            return next.base.start < self.base.end;
        }
        // Two insertions at one place have no order. Neighbours that write the same line are partly one change, whose
        // lines would then come twice.
        let written: HashSet<_> = self.lines.iter().filter(|line| !line.trim_ascii().is_empty()).collect();
        self.base == next.base || next.lines.iter().any(|line| written.contains(line))
    }
}

/// Applies to `base` both its changes to `one` and its changes to `other`.
///
/// Returns `None` if they change the same lines differently, or if any of the three is not text.
pub(super) fn merge_text(base: &[u8], one: &[u8], other: &[u8]) -> Option<Vec<u8>> {
    if ![base, one, other].into_iter().all(is_text) {
        return None;
    }
    let [base, one, other] = [base, one, other].map(|text| lines(text).collect::<Vec<_>>());
    let mut replacements = find_replacements(&base, &one);
    replacements.extend(find_replacements(&base, &other));
    replacements.sort_by_key(|replacement| (replacement.base.start, replacement.base.end));
    replacements.dedup();

    let mut merged: Vec<&[u8]> = Vec::new();
    let mut previous: Option<&Replacement<'_>> = None;
    for replacement in &replacements {
        if previous.is_some_and(|previous| previous.conflicts_with(replacement)) {
            return None;
        }
        let done = previous.map_or(0, |previous| previous.base.end);
        merged.extend(&base[done..replacement.base.start]);
        merged.extend(replacement.lines);
        previous = Some(replacement);
    }
    merged.extend(&base[previous.map_or(0, |previous| previous.base.end)..]);

    // A last line without a line end would run into a line that the other side put after it.
    let runs_together = merged.iter().rev().skip(1).any(|line| !line.ends_with(b"\n"));
    if runs_together { None } else { Some(merged.concat()) }
}

fn find_replacements<'a>(base: &[&[u8]], changed: &'a [&'a [u8]]) -> Vec<Replacement<'a>> {
    let ops = similar::capture_diff_slices(Algorithm::Myers, base, changed);
    let changes = ops.iter().filter(|op| op.tag() != DiffTag::Equal);
    changes.map(|op| Replacement { base: op.old_range(), lines: &changed[op.new_range()] }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn changes_merge_unless_they_share_a_line() {
        for (base, one, other, expected) in [
            ("a\nb\nc\n", "A\nb\nc\n", "a\nb\nC\n", Some("A\nb\nC\n")),
            ("a\nb\n", "A\nb\n", "a\nB\n", Some("A\nB\n")),
            ("a\nb\n", "a\n", "a\nb\nc\n", Some("a\nc\n")),
            ("a\nb\n", "a\nB\n", "a\nB\n", Some("a\nB\n")),
            ("\u{feff}é\r\nb\r\nc", "\u{feff}e\r\nb\r\nc", "\u{feff}é\r\nb\r\nç", Some("\u{feff}e\r\nb\r\nç")),
            ("a\nb\n", "a\nB\n", "a\nbee\n", None),
            ("a\nb\n", "a\n", "a\nB\n", None),
            ("a\n", "a\nb\n", "a\nc\n", None),
            ("a\nb\nc\n", "X\n", "a\nnew\nb\nc\n", None),
            ("a\nc\n", "a\nb\nc\n", "a\nb\nC\n", None),
            ("a\n", "A", "a\nb\n", None),
            ("a\n\0\nc\n", "A\n\0\nc\n", "a\n\0\nC\n", None),
        ] {
            for (one, other) in [(one, other), (other, one)] {
                let merged = merge_text(base.as_bytes(), one.as_bytes(), other.as_bytes());
                assert_eq!(merged.as_deref(), expected.map(str::as_bytes), "{base:?} {one:?} {other:?}");
            }
        }
    }
}
