//! Compares two texts line by line, and groups the differences into the hunks of a unified diff.

use std::{ops::Range, time::Instant};

use memchr::{memchr_iter, memrchr_iter};
use similar::{Algorithm, DiffOp, DiffTag};

use super::bytes::{common_prefix_len, common_suffix_len};

const CONTEXT_LINES: usize = 3;

/// Whether these bytes are taken for text, which has lines to compare.
pub(crate) fn is_text(bytes: &[u8]) -> bool {
    !bytes.contains(&0)
}

/// Splits a text into its lines, each with its line end.
pub(crate) fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split_inclusive(|byte| *byte == b'\n')
}

/// The differences between two texts.
pub(crate) struct Hunks<'a> {
    /// How many lines come before the first hunk's context. They are the same in both texts.
    lines_before: usize,
    old: Vec<&'a [u8]>,
    new: Vec<&'a [u8]>,
    groups: Vec<Vec<DiffOp>>,
    /// Whether the texts go on past the lines that were compared.
    pub(crate) is_partial: bool,
}

/// Consecutive lines of a hunk that have the same sign.
pub(crate) struct SignedLines<'a> {
    /// A space, `-` or `+`.
    pub(crate) sign: char,
    pub(crate) lines: &'a [&'a [u8]],
    /// The lines of the other text that these replace, or are replaced by.
    pub(crate) counterparts: &'a [&'a [u8]],
}

impl<'a> Hunks<'a> {
    /// Compares at most `max_lines` from the first difference on. After `deadline` the hunks are still right, but may
    /// not be the shortest.
    pub(crate) fn compare(old: &'a [u8], new: &'a [u8], max_lines: usize, deadline: Instant) -> Self {
        let prefix_len = common_prefix_len(old, new);
        let suffix_len = common_suffix_len(&old[prefix_len..], &new[prefix_len..]);
        let suffix = &old[old.len() - suffix_len..];
        let start = memrchr_iter(b'\n', &old[..prefix_len]).nth(CONTEXT_LINES).map_or(0, |newline| newline + 1);
        let bytes_after = memchr_iter(b'\n', suffix).nth(CONTEXT_LINES).map_or(0, |newline| suffix_len - newline - 1);
        let lines_before = memchr_iter(b'\n', &old[..start]).count();

        let old: Vec<_> = lines(&old[start..old.len() - bytes_after]).take(max_lines).collect();
        let new: Vec<_> = lines(&new[start..new.len() - bytes_after]).take(max_lines).collect();
        let ops = similar::capture_diff_slices_deadline(Algorithm::Myers, &old, &new, Some(deadline));
        let mut groups = similar::group_diff_ops(ops, CONTEXT_LINES);

        let is_partial = old.len().max(new.len()) == max_lines;
        if is_partial && groups.len() > 1 {
            // The last hunk may come only from where the lines were cut off.
            groups.pop();
        }
        Self { lines_before, old, new, groups, is_partial }
    }

    /// Yields each hunk's header, without a line end, and its lines.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (String, impl Iterator<Item = SignedLines<'_>>)> {
        self.groups.iter().map(|ops| {
            let header = format!("@@ -{} +{} @@", self.span(ops, DiffOp::old_range), self.span(ops, DiffOp::new_range));
            (header, ops.iter().flat_map(|op| self.signed_lines(op)))
        })
    }

    fn signed_lines(&self, op: &DiffOp) -> Vec<SignedLines<'_>> {
        let old = self.old.get(op.old_range()).unwrap_or_default();
        let new = self.new.get(op.new_range()).unwrap_or_default();
        if op.tag() == DiffTag::Equal {
            return vec![SignedLines { sign: ' ', lines: old, counterparts: &[] }];
        }
        vec![
            SignedLines { sign: '-', lines: old, counterparts: new },
            SignedLines { sign: '+', lines: new, counterparts: old },
        ]
    }

    /// The `start,count` of a hunk's header, for the side whose lines `range_of` gives.
    fn span(&self, ops: &[DiffOp], range_of: fn(&DiffOp) -> Range<usize>) -> String {
        let start = self.lines_before + ops.first().map_or(0, |op| range_of(op).start);
        match ops.iter().map(|op| range_of(op).len()).sum() {
            0 => format!("{start},0"),
            1 => format!("{}", start + 1),
            count => format!("{},{count}", start + 1),
        }
    }
}
