//! Replaces literal text in bytes. A bare LF in an edit stands for whichever line end the file has there.

use std::{borrow::Cow, ops::Range};

use melra_core::{adapter::DispatchHandle, operation::file::Edit};
use memchr::{memchr, memchr_iter, memmem, memrchr};

use super::closest_match::find_first_difference;
use crate::file::error::{FileError, Result, check_not_stopped, check_size};

const CRLF: &[u8] = b"\r\n";

/// Asking whether to stop takes a lock, so it is done only once in this many replacements.
const REPLACEMENTS_BETWEEN_STOP_CHECKS: usize = 4096;

/// Whether a match is sure to start where a character does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum CharacterBoundaries {
    Known,
    /// In Shift-JIS, GBK and Big5, the second byte of a character can look like an ASCII letter, digit or sign.
    Unknown,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum LineEnd {
    Lf,
    Crlf,
}

/// Applies edits to a text, within a size limit.
pub(super) struct Replacer<'a> {
    pub(super) boundaries: CharacterBoundaries,
    pub(super) max_bytes: u64,
    pub(super) handle: &'a DispatchHandle,
}

impl Replacer<'_> {
    /// Applies `edits` in order. Each works on what the one before it left.
    pub(super) fn apply_all(&self, original: &[u8], edits: &[Edit]) -> Result<Vec<u8>> {
        let mut text = Cow::Borrowed(original);
        for (index, edit) in edits.iter().enumerate() {
            text = self.apply_one(&text, edit, index)?.into();
        }
        Ok(text.into_owned())
    }

    /// `index` is the edit's position in its request, which errors name.
    fn apply_one(&self, text: &[u8], edit: &Edit, index: usize) -> Result<Vec<u8>> {
        let new = edit.new.as_bytes();
        let finder = OccurrenceFinder::new(text, edit.old.as_bytes());
        finder.check_match_count(edit, index)?;

        let mut edited = Vec::with_capacity(text.len() + new.len());
        let mut copied_up_to = 0;
        // These are kept from one match to the next, or many matches in one long line would each look for its end.
        let mut next_line_start = 0;
        let mut line_end = LineEnd::Lf;
        for (count, matched) in finder.occurrences(Overlap::Skip).enumerate() {
            if count.is_multiple_of(REPLACEMENTS_BETWEEN_STOP_CHECKS) {
                check_not_stopped(self.handle)?;
            }
            if self.boundaries == CharacterBoundaries::Unknown && may_continue_a_character(text, matched.start) {
                return Err(FileError::CharsetNeeded(index));
            }
            if next_line_start <= matched.start {
                let end = memchr(b'\n', &text[matched.start..]).map_or(text.len(), |offset| matched.start + offset);
                next_line_start = end + 1;
                line_end = line_end_of_line(text, end);
            }

            edited.extend_from_slice(&text[copied_up_to..matched.start]);
            copied_up_to = matched.end;
            push_replacement(&mut edited, new, &text[matched], line_end);
            check_size(edited.len() as u64, self.max_bytes)?;
        }

        edited.extend_from_slice(&text[copied_up_to..]);
        check_size(edited.len() as u64, self.max_bytes)?;
        Ok(edited)
    }
}

/// Whether an occurrence that overlaps the one before it counts.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Overlap {
    Include,
    Skip,
}

/// Finds an edit's `old` in a text, letting a bare LF in it match a CRLF too.
struct OccurrenceFinder<'a> {
    text: &'a [u8],
    old: &'a [u8],
    /// What is really searched: `text` and `old`, either both as they are or both with every CRLF made an LF.
    haystack: Cow<'a, [u8]>,
    needle: Cow<'a, [u8]>,
}

impl<'a> OccurrenceFinder<'a> {
    fn new(text: &'a [u8], old: &'a [u8]) -> Self {
        let has_bare_lf = line_ends(old).any(|line_end| line_end == LineEnd::Lf);
        if has_bare_lf && memmem::find(text, CRLF).is_some() {
            Self { text, old, haystack: crlf_to_lf(text).into(), needle: crlf_to_lf(old).into() }
        } else {
            Self { text, old, haystack: text.into(), needle: old.into() }
        }
    }

    /// Fails if `old` is not in the text, or if it is there twice and the edit does not ask for all occurrences.
    fn check_match_count(&self, edit: &Edit, index: usize) -> Result<()> {
        let mut occurrences = self.occurrences(Overlap::Include);
        let Some(first) = occurrences.next() else {
            return Err(match find_first_difference(&self.haystack, &self.needle) {
                Some(difference) => FileError::EditNearlyFound(index, difference.to_string()),
                None => FileError::EditNotFound(index),
            });
        };
        if !edit.all
            && let Some(second) = occurrences.next()
        {
            let line_number = |matched: Range<usize>| memchr_iter(b'\n', &self.text[..matched.start]).count() + 1;
            return Err(FileError::EditAmbiguous { index, lines: [line_number(first), line_number(second)] });
        }
        Ok(())
    }

    /// The ranges of `text` that `old` matches, in order.
    fn occurrences(&self, overlap: Overlap) -> impl Iterator<Item = Range<usize>> + '_ {
        // If the haystack is the text itself, no offset needs translating, so the translators get an empty text.
        let shortened_text = if self.haystack.len() < self.text.len() { self.text } else { &[] };
        let mut start_in_text = offset_translator(shortened_text);
        let mut end_in_text = offset_translator(shortened_text);
        let finder = memmem::Finder::new(&*self.needle);
        let mut search_from = 0;

        std::iter::from_fn(move || {
            loop {
                let start = search_from + finder.find(self.haystack.get(search_from..)?)?;
                let matched = start_in_text(start)..end_in_text(start + self.needle.len());
                // A CRLF that `old` spells out stands only for itself.
                let line_ends_fit = line_ends(self.old)
                    .zip(line_ends(&self.text[matched.clone()]))
                    .all(|(wanted, found)| wanted == LineEnd::Lf || found == LineEnd::Crlf);

                let advance = if line_ends_fit && overlap == Overlap::Include { 1 } else { self.needle.len().max(1) };
                search_from = start + advance;
                if line_ends_fit {
                    return Some(matched);
                }
            }
        })
    }
}

/// Returns a function that turns offsets in `crlf_to_lf(text)`, which must come in order, into offsets in `text`.
fn offset_translator(text: &[u8]) -> impl FnMut(usize) -> usize + '_ {
    let mut crlf_offsets = memmem::find_iter(text, CRLF).peekable();
    let mut crlfs_passed = 0;
    move |offset| {
        while crlf_offsets.next_if(|crlf_offset| crlf_offset - crlfs_passed < offset).is_some() {
            crlfs_passed += 1;
        }
        offset + crlfs_passed
    }
}

/// Whether the byte at `offset` could be the second of a character. No charset has a second byte below `0`.
fn may_continue_a_character(text: &[u8], offset: usize) -> bool {
    let follows_non_ascii = text[..offset].last().is_some_and(|byte| !byte.is_ascii());
    follows_non_ascii && text.get(offset).is_some_and(|byte| *byte >= b'0')
}

/// Appends `new` to `edited`, with the line ends that `replaced` had, in order.
///
/// Any further line ends are like the one before, or like `line_end` if `replaced` had none.
fn push_replacement(edited: &mut Vec<u8>, new: &[u8], replaced: &[u8], mut line_end: LineEnd) {
    let mut replaced_line_ends = line_ends(replaced);
    for line in new.split_inclusive(|byte| *byte == b'\n') {
        line_end = replaced_line_ends.next().unwrap_or(line_end);
        match line.strip_suffix(b"\n") {
            Some(content) if line_end == LineEnd::Crlf && !content.ends_with(b"\r") => {
                edited.extend_from_slice(content);
                edited.extend_from_slice(CRLF);
            }
            _ => edited.extend_from_slice(line),
        }
    }
}

fn line_ends(text: &[u8]) -> impl Iterator<Item = LineEnd> + '_ {
    memchr_iter(b'\n', text).map(|newline| line_end_at(text, newline))
}

/// The kind of the line end whose LF is at the offset `newline`.
fn line_end_at(text: &[u8], newline: usize) -> LineEnd {
    if text[..newline].ends_with(b"\r") { LineEnd::Crlf } else { LineEnd::Lf }
}

/// The line end of the line that ends at the offset `end`. A last line that has none is like the one before it.
fn line_end_of_line(text: &[u8], end: usize) -> LineEnd {
    let newline = if end < text.len() { Some(end) } else { memrchr(b'\n', text) };
    newline.map_or(LineEnd::Lf, |newline| line_end_at(text, newline))
}

fn crlf_to_lf(text: &[u8]) -> Vec<u8> {
    let mut converted = Vec::with_capacity(text.len());
    let mut copied_up_to = 0;
    for carriage_return in memmem::find_iter(text, CRLF) {
        converted.extend_from_slice(&text[copied_up_to..carriage_return]);
        copied_up_to = carriage_return + 1;
    }
    converted.extend_from_slice(&text[copied_up_to..]);
    converted
}
