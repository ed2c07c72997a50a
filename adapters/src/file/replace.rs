//! Literal replacement in bytes, where a bare LF stands for whichever line end the file has there.

use std::{borrow::Cow, ops::Range};

use melra_core::{adapter::DispatchHandle, operation::file::Edit};
use memchr::{memchr, memchr_iter, memmem, memrchr};

use super::{
    error::{FileError, Result},
    heed, near_miss,
};

const CRLF: &[u8] = b"\r\n";

/// Asking whether to stop takes a lock, so it is done once in this many replacements.
const PLACES_BETWEEN_CHECKS: usize = 4096;

/// Whether a match is sure to start where a character does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Boundaries {
    Known,
    /// In Shift-JIS, GBK and Big5, the second byte of a character can look like an ASCII letter, digit or sign.
    Unknown,
}

/// Each edit works on what the one before it left.
pub(super) fn apply(
    original: &[u8],
    edits: &[Edit],
    boundaries: Boundaries,
    limit: u64,
    leash: &DispatchHandle,
) -> Result<Vec<u8>> {
    let mut text = Cow::Borrowed(original);
    for (number, edit) in edits.iter().enumerate() {
        text = apply_one(&text, edit, number, boundaries, limit, leash)?.into();
    }
    Ok(text.into_owned())
}

fn apply_one(
    text: &[u8],
    edit: &Edit,
    number: usize,
    boundaries: Boundaries,
    limit: u64,
    leash: &DispatchHandle,
) -> Result<Vec<u8>> {
    let old = edit.old.as_bytes();
    let new = edit.new.as_bytes();
    let is_loose = line_ends(old).any(|is_crlf| !is_crlf) && memmem::find(text, CRLF).is_some();
    let plain = is_loose.then(|| (with_lf(text), with_lf(old)));
    let (haystack, needle) = plain.as_ref().map_or((text, old), |(text, old)| (&text[..], &old[..]));
    let places = |overlapping| places(text, old, haystack, needle, overlapping);
    let line_of = |place: Range<usize>| memchr_iter(b'\n', &text[..place.start]).count() + 1;
    let mut found = places(true);
    let first = found.next().ok_or_else(|| match near_miss::find(haystack, needle) {
        Some(near_miss) => FileError::EditNearlyFound(number, near_miss),
        None => FileError::EditNotFound(number),
    })?;
    if let (false, Some(second)) = (edit.all, found.next()) {
        return Err(FileError::EditAmbiguous { number, lines: [line_of(first), line_of(second)] });
    }

    let mut edited = Vec::with_capacity(text.len() + new.len());
    let mut copied = 0;
    // Kept from one place to the next, or many places in one long line would each look for its end.
    let mut next_line = 0;
    let mut on_crlf_line = false;
    for (count, place) in places(false).enumerate() {
        if count.is_multiple_of(PLACES_BETWEEN_CHECKS) {
            heed(leash)?;
        }
        if boundaries == Boundaries::Unknown && may_continue_a_character(text, place.start) {
            return Err(FileError::CharsetNeeded(number));
        }
        if next_line <= place.start {
            let end = memchr(b'\n', &text[place.start..]).map_or(text.len(), |at| place.start + at);
            (next_line, on_crlf_line) = (end + 1, ends_in_crlf(text, end));
        }
        edited.extend_from_slice(&text[copied..place.start]);
        push_replacement(&mut edited, new, &text[place.clone()], on_crlf_line);
        copied = place.end;
        within(edited.len(), limit)?;
    }
    edited.extend_from_slice(&text[copied..]);
    within(edited.len(), limit).map(|()| edited)
}

/// No charset has a second byte below `0`.
fn may_continue_a_character(text: &[u8], at: usize) -> bool {
    text[..at].last().is_some_and(|before| !before.is_ascii()) && text.get(at).is_some_and(|byte| *byte >= b'0')
}

/// Where `old` is in `text`, found as `needle` in `haystack`, which are either the same two or both [`with_lf`].
fn places<'a>(
    text: &'a [u8],
    old: &'a [u8],
    haystack: &'a [u8],
    needle: &'a [u8],
    overlapping: bool,
) -> impl Iterator<Item = Range<usize>> + 'a {
    let shortened = if haystack.len() < text.len() { text } else { &[] };
    let mut start_in_text = offsets_in(shortened);
    let mut end_in_text = offsets_in(shortened);
    let finder = memmem::Finder::new(needle);
    let mut from = 0;
    std::iter::from_fn(move || {
        loop {
            let at = from + finder.find(haystack.get(from..)?)?;
            let place = start_in_text(at)..end_in_text(at + needle.len());
            // A CRLF that is spelt out stands only for itself.
            let fits = line_ends(old).zip(line_ends(&text[place.clone()])).all(|(wanted, found)| found || !wanted);
            from = at + if fits && overlapping { 1 } else { needle.len().max(1) };
            if fits {
                return Some(place);
            }
        }
    })
}

/// Turns offsets in `with_lf(text)`, which must come in order, into offsets in `text`.
fn offsets_in(text: &[u8]) -> impl FnMut(usize) -> usize + '_ {
    let mut crlfs = memmem::find_iter(text, CRLF).peekable();
    let mut passed = 0;
    move |offset| {
        while crlfs.next_if(|at| at - passed < offset).is_some() {
            passed += 1;
        }
        offset + passed
    }
}

/// The line ends of `new` are those of `replaced`, in order. Any more are like the one before.
fn push_replacement(edited: &mut Vec<u8>, new: &[u8], replaced: &[u8], mut is_crlf: bool) {
    let mut found = line_ends(replaced);
    for line in new.split_inclusive(|byte| *byte == b'\n') {
        is_crlf = found.next().unwrap_or(is_crlf);
        match line.strip_suffix(b"\n") {
            Some(line) if is_crlf && !line.ends_with(b"\r") => edited.extend(line.iter().chain(CRLF)),
            _ => edited.extend_from_slice(line),
        }
    }
}

/// Whether each line end is a CRLF.
fn line_ends(text: &[u8]) -> impl Iterator<Item = bool> + '_ {
    memchr_iter(b'\n', text).map(|at| text[..at].ends_with(b"\r"))
}

/// For the line that ends at `end`. A last line with no line end is like the one before it.
fn ends_in_crlf(text: &[u8], end: usize) -> bool {
    let end = if end < text.len() { Some(end) } else { memrchr(b'\n', text) };
    end.is_some_and(|at| text[..at].ends_with(b"\r"))
}

fn with_lf(text: &[u8]) -> Vec<u8> {
    let mut plain = Vec::with_capacity(text.len());
    let mut copied = 0;
    for at in memmem::find_iter(text, CRLF).chain([text.len()]) {
        plain.extend_from_slice(&text[copied..at]);
        copied = at + 1;
    }
    plain
}

fn within(size: usize, limit: u64) -> Result<()> {
    if size as u64 > limit { Err(FileError::TooLarge(limit)) } else { Ok(()) }
}
