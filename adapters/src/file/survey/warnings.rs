//! The warnings that a change carries to its approver: what it would override, lose or write by mistake.

use std::{borrow::Cow, collections::HashMap};

use melra_core::{
    charset::Charset,
    operation::{FileOp, file::Encoding},
    redact::find_markers,
};

use crate::file::disk::{
    attributes::{can_keep_owner, has_privileges, is_read_only},
    checked_path::Entry,
};

/// How many bytes before a redaction marker tell it from the same marker elsewhere in the file.
const MARKER_PREFIX_BYTES: usize = 8;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum ChangeWarning {
    #[error("redaction_marker_introduced: this would write {0} where the real value may belong")]
    RedactionMarker(String),
    #[error("file_read_only: the file is read-only, and this replaces it anyway")]
    ReadOnly,
    #[error("file_hard_linked: the file has other hard links, which would keep the old content")]
    HardLinked,
    #[error("file_owner_changes: the file has an owner or group that this user cannot give to its replacement")]
    OwnerChanges,
    #[error("file_privileges_lost: the file would lose its set-id bits or capabilities")]
    PrivilegesLost,
    #[error("file_charset_changes: the file is not UTF-8 and would become so; give its charset to keep that")]
    CharsetChanges,
    #[error("undo_changes_settings: this changes {0}, which decides what programs run or what agents may do")]
    RestoresSettings(String),
}

/// Joins `warnings` into the one text that the approver is shown, if there are any.
pub(super) fn join_warnings(warnings: &[ChangeWarning]) -> Option<String> {
    if warnings.is_empty() {
        return None;
    }
    let texts: Vec<_> = warnings.iter().map(ChangeWarning::to_string).collect();
    Some(texts.join("; "))
}

/// What `writer`, a write or an edit, would override or lose by changing the regular `file` from `before` to `after`.
pub(super) fn replacement_warnings(
    writer: &FileOp,
    file: &Entry<'_>,
    before: &[u8],
    after: &[u8],
) -> Vec<ChangeWarning> {
    let mut warnings = Vec::new();
    if is_read_only(file) {
        warnings.push(ChangeWarning::ReadOnly);
    }
    if file.stat.st_nlink > 1 {
        warnings.push(ChangeWarning::HardLinked);
    }
    if !can_keep_owner(file) {
        warnings.push(ChangeWarning::OwnerChanges);
    }
    if has_privileges(file) {
        warnings.push(ChangeWarning::PrivilegesLost);
    }
    let writes_utf8 = matches!(writer.without_options(), FileOp::Write { encoding: Encoding::Utf8, .. });
    if writes_utf8 && writer.options().charset.is_none() && changes_charset(before, after) {
        warnings.push(ChangeWarning::CharsetChanges);
    }
    warnings
}

/// Whether writing `utf8_text` over `before` would change the charset of a text file.
fn changes_charset(before: &[u8], utf8_text: &[u8]) -> bool {
    match Charset::from_byte_order_mark(before) {
        Some(charset) => !charset.is_utf8(),
        None => !utf8_text.is_ascii() && str::from_utf8(before).is_err() && !before.contains(&0),
    }
}

/// Warns if `after` has a redaction marker where `before` does not.
///
/// MELRA shows such markers in place of secrets, so an agent that writes one back has probably lost the real value.
pub(super) fn find_introduced_marker(before: &[u8], after: &[u8]) -> Option<ChangeWarning> {
    let after = without_zero_bytes(after);
    // Most content has no marker, and then the old content need not be searched.
    find_markers(&after).next()?;

    let before = without_zero_bytes(before);
    let mut unmatched_in_before = HashMap::<_, usize>::new();
    for occurrence in marker_occurrences(&before) {
        *unmatched_in_before.entry(occurrence).or_default() += 1;
    }
    for occurrence in marker_occurrences(&after) {
        match unmatched_in_before.get_mut(&occurrence) {
            Some(count) if *count > 0 => *count -= 1,
            _ => return Some(ChangeWarning::RedactionMarker(String::from_utf8_lossy(occurrence.marker).into())),
        }
    }
    None
}

/// A redaction marker in a text.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct MarkerOccurrence<'a> {
    /// The few bytes that lead up to the marker in its line.
    prefix: &'a [u8],
    marker: &'a [u8],
}

fn marker_occurrences(text: &[u8]) -> impl Iterator<Item = MarkerOccurrence<'_>> {
    find_markers(text).map(|marker| {
        // The marker is a slice of `text`, so the difference of their addresses is its offset.
        let start = marker.as_ptr().addr() - text.as_ptr().addr();
        let preceding = &text[start.saturating_sub(MARKER_PREFIX_BYTES)..start];
        let prefix = preceding.rsplit(|byte| *byte == b'\n').next().unwrap_or_default();
        MarkerOccurrence { prefix, marker }
    })
}

/// Lets markers be found in UTF-16 too, which writes a zero byte beside each ASCII character.
fn without_zero_bytes(text: &[u8]) -> Cow<'_, [u8]> {
    if text.contains(&0) { text.iter().copied().filter(|byte| *byte != 0).collect() } else { text.into() }
}
