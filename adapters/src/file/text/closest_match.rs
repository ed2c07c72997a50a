//! Explains an edit that matches nowhere: where its `old`, the text to replace, comes closest to the file, and how it
//! differs there.
//!
//! The explanation goes into an error, which is stored unencrypted. So it names kinds of character, and quotes no word
//! of either text.

use std::fmt;

use memchr::{memchr_iter, memmem, memrchr};
use unicode_normalization::char::{decompose_canonical, is_combining_mark};

use super::bytes::{character_start, common_prefix_len, common_suffix_len};

/// A shorter part that both texts share is put down to chance.
const MIN_COMMON_BYTES: usize = 3;
/// A shared part of this length is enough, however long `old` is.
const CONVINCING_COMMON_BYTES: usize = 8;
/// A larger file is not compared loosely, because that goes a character at a time and cannot be stopped.
const MAX_LOOSELY_COMPARED_BYTES: usize = 1 << 20;

/// The position in the file at which the closest text differs from `old`, and the two characters there.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Difference {
    line: usize,
    column: usize,
    /// The file's character, or `None` if the difference lies beyond either end of the file.
    in_file: Option<char>,
    in_old: char,
}

/// A pair of offsets at which the file's text and `old` correspond.
struct Alignment {
    in_text: usize,
    in_old: usize,
}

/// Returns `None` if nothing in `text` is like `old`, or if all of `old` is there.
pub(super) fn find_first_difference(text: &[u8], old: &[u8]) -> Option<Difference> {
    let Alignment { in_text, in_old } = align(text, old)?;

    let equal_before = common_suffix_len(&text[..in_text], &old[..in_old]);
    if equal_before < in_old {
        let text_offset = (in_text - equal_before).checked_sub(1);
        return difference_at(text, text_offset, old, in_old - equal_before - 1);
    }
    let equal_after = common_prefix_len(&text[in_text..], &old[in_old..]);
    difference_at(text, Some(in_text + equal_after), old, in_old + equal_after)
}

/// Finds the part of `text` that `old` was probably meant to match.
fn align(text: &[u8], old: &[u8]) -> Option<Alignment> {
    let indent = old.len() - old.trim_ascii_start().len();
    if let Some(in_text) = find_loosely(text, old) {
        return Some(Alignment { in_text, in_old: indent });
    }
    let trimmed = align_by_prefix_or_suffix(text, old.trim_ascii())?;
    Some(Alignment { in_text: trimmed.in_text, in_old: indent + trimmed.in_old })
}

/// Finds where `old` starts in `text`, if whitespace, case and accents are all that differ.
fn find_loosely(text: &[u8], old: &[u8]) -> Option<usize> {
    if text.len() > MAX_LOOSELY_COMPARED_BYTES {
        return None;
    }
    let text = str::from_utf8(text).ok()?;
    let simplify = |text| simplified_characters(text).map(|(_, character)| character).collect::<String>();
    let needle = simplify(str::from_utf8(old).ok()?);
    if needle.is_empty() {
        return None;
    }

    let haystack = simplify(text);
    let characters_before = haystack[..haystack.find(&needle)?].chars().count();
    let (offset, _) = simplified_characters(text).nth(characters_before)?;
    Some(offset)
}

/// Gives each character but whitespace and accents, in lower case, after its offset in `text`.
fn simplified_characters(text: &str) -> impl Iterator<Item = (usize, char)> {
    text.char_indices()
        .filter(|(_, character)| !character.is_whitespace() && !is_combining_mark(*character))
        .map(|(offset, character)| (offset, base_letter(character).to_lowercase().next().unwrap_or(character)))
}

/// Aligns by the longest prefix or suffix of `old` that occurs in `text`, if that is long enough to mean something.
fn align_by_prefix_or_suffix(text: &[u8], old: &[u8]) -> Option<Alignment> {
    let prefix = find_longest_part(old.len(), |length| memmem::find(text, &old[..length]));
    let suffix = find_longest_part(old.len(), |length| memmem::find(text, &old[old.len() - length..]));
    let required_length = (old.len() / 3).clamp(MIN_COMMON_BYTES, CONVINCING_COMMON_BYTES);
    if prefix.length.max(suffix.length) < required_length {
        return None;
    }
    if prefix.length >= suffix.length {
        Some(Alignment { in_text: prefix.offset, in_old: 0 })
    } else {
        Some(Alignment { in_text: suffix.offset, in_old: old.len() - suffix.length })
    }
}

/// A part of `old` that occurs in the text at `offset`.
struct CommonPart {
    length: usize,
    offset: usize,
}

/// Bisects for the greatest length, up to `max_length`, for which `find_part` gives an offset.
fn find_longest_part(max_length: usize, find_part: impl Fn(usize) -> Option<usize>) -> CommonPart {
    let mut longest = CommonPart { length: 0, offset: 0 };
    let mut too_long = max_length + 1;
    while longest.length + 1 < too_long {
        let length = longest.length.midpoint(too_long);
        match find_part(length) {
            Some(offset) => longest = CommonPart { length, offset },
            None => too_long = length,
        }
    }
    longest
}

/// Describes the difference at these offsets. `text_offset` is `None` if it lies before the start of the file.
fn difference_at(text: &[u8], text_offset: Option<usize>, old: &[u8], old_offset: usize) -> Option<Difference> {
    let (_, in_old) = character_at(old, old_offset)?;
    let in_file = text_offset.and_then(|offset| character_at(text, offset));
    let position = match in_file {
        Some((start, _)) => start,
        None => text_offset.unwrap_or(0),
    };

    let before = &text[..position];
    let line_start = memrchr(b'\n', before).map_or(0, |newline| newline + 1);
    Some(Difference {
        line: memchr_iter(b'\n', before).count() + 1,
        column: String::from_utf8_lossy(&before[line_start..]).chars().count() + 1,
        in_file: in_file.map(|(_, character)| character),
        in_old,
    })
}

/// Returns the start and the value of the character that holds the byte at `offset`.
fn character_at(text: &[u8], offset: usize) -> Option<(usize, char)> {
    if offset >= text.len() {
        return None;
    }
    let start = character_start(text, offset);
    let character = String::from_utf8_lossy(&text[start..text.len().min(start + 4)]).chars().next()?;
    Some((start, character))
}

impl fmt::Display for Difference {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { line, column, in_file, in_old } = *self;
        write!(out, "the closest text differs at line {line}, column {column}, where ")?;
        let Some(in_file) = in_file else {
            return write!(out, "the file has no more and old has {}", describe_character(in_old));
        };
        if in_file.to_lowercase().eq(in_old.to_lowercase()) {
            return out.write_str("the file has the letter in the other case");
        }
        if is_combining_mark(in_file) || is_combining_mark(in_old) || base_letter(in_file) == base_letter(in_old) {
            return out.write_str("an accent differs, or is composed differently (Unicode NFC and NFD)");
        }
        if in_file.is_alphanumeric() && in_old.is_alphanumeric() {
            return out.write_str("the file has another letter or digit");
        }
        write!(out, "the file has {} and old has {}", describe_character(in_file), describe_character(in_old))
    }
}

/// The character without its accents.
fn base_letter(character: char) -> char {
    let mut first_part = None;
    decompose_canonical(character, |part| first_part = first_part.or(Some(part)));
    first_part.unwrap_or(character)
}

/// Names a character for an error, without giving away a letter or digit.
fn describe_character(character: char) -> String {
    match character {
        ' ' => "whitespace (a space)".into(),
        '\t' => "whitespace (a tab)".into(),
        '\n' => "a line end".into(),
        '\r' => "a carriage return".into(),
        '\u{a0}' => "whitespace (a no-break space, U+00A0)".into(),
        _ if character.is_alphanumeric() => "a letter or digit".into(),
        _ if character.is_ascii_graphic() => format!("`{character}`"),
        _ => format!("U+{:04X}", u32::from(character)),
    }
}
