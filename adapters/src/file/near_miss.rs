//! Where an edit's `old` comes closest to the file, and how it differs there.
//!
//! This goes into an error, which is stored readable. So it names kinds of character and quotes no word of either text.

use std::fmt;

use memchr::{memchr_iter, memmem, memrchr};
use unicode_normalization::char::{decompose_canonical, is_combining_mark};

/// A shorter common part is chance.
const SHORTEST_COMMON_PART: usize = 3;
/// A common part of this many bytes is enough, however long `old` is.
const CONVINCING_COMMON_PART: usize = 8;
/// Comparing loosely goes a character at a time, and cannot be stopped.
const LARGEST_COMPARED_LOOSELY: usize = 1 << 20;

#[derive(Debug, PartialEq, Eq)]
pub(super) struct NearMiss {
    line: usize,
    column: usize,
    /// `None` at an end of the file.
    in_file: Option<char>,
    in_old: char,
}

/// `None` if nothing in `text` is like `old`, or if all of `old` is there.
pub(super) fn find(text: &[u8], old: &[u8]) -> Option<NearMiss> {
    let indent = old.len() - old.trim_ascii_start().len();
    // The two texts correspond at these positions.
    let (text_at, old_at) = match loose_position(text, old) {
        Some(at) => (at, indent),
        None => longest_common_end(text, old.trim_ascii()).map(|(text_at, at)| (text_at, indent + at))?,
    };
    let same_before = common(text[..text_at].iter().rev(), old[..old_at].iter().rev());
    if same_before < old_at {
        let in_text = (text_at - same_before).checked_sub(1);
        return describe(text, in_text, old, old_at - same_before - 1);
    }
    let same_after = common(text[text_at..].iter(), old[old_at..].iter());
    describe(text, Some(text_at + same_after), old, old_at + same_after)
}

/// Where `old` starts in `text`, if whitespace, case and accents are all that differ.
fn loose_position(text: &[u8], old: &[u8]) -> Option<usize> {
    let text = str::from_utf8(text).ok().filter(|text| text.len() <= LARGEST_COMPARED_LOOSELY)?;
    let loose = |text| loose_characters(text).map(|(_, character)| character).collect::<String>();
    let wanted = loose(str::from_utf8(old).ok()?);
    let haystack = loose(text);
    let before = haystack[..haystack.find(&wanted)?].chars().count();
    if wanted.is_empty() { None } else { loose_characters(text).nth(before).map(|(at, _)| at) }
}

/// Each character but whitespace and accents, in lower case, with where it stands.
fn loose_characters(text: &str) -> impl Iterator<Item = (usize, char)> {
    let kept = text.char_indices().filter(|(_, it)| !it.is_whitespace() && !is_combining_mark(*it));
    kept.map(|(at, character)| (at, base_letter(character).to_lowercase().next().unwrap_or(character)))
}

/// Where the longest start or end of `words` that `text` has stands, in `text` and in `words`.
fn longest_common_end(text: &[u8], words: &[u8]) -> Option<(usize, usize)> {
    let (prefix, prefix_at) = longest(words.len(), |length| memmem::find(text, &words[..length]));
    let (suffix, suffix_at) = longest(words.len(), |length| memmem::find(text, &words[words.len() - length..]));
    if prefix.max(suffix) < (words.len() / 3).clamp(SHORTEST_COMMON_PART, CONVINCING_COMMON_PART) {
        return None;
    }
    Some(if prefix >= suffix { (prefix_at, 0) } else { (suffix_at, words.len() - suffix) })
}

/// The greatest length up to `most` at which `position_of` finds something, and where.
fn longest(most: usize, position_of: impl Fn(usize) -> Option<usize>) -> (usize, usize) {
    let mut best = (0, 0);
    let mut too_long = most + 1;
    while best.0 + 1 < too_long {
        let length = best.0.midpoint(too_long);
        match position_of(length) {
            Some(at) => best = (length, at),
            None => too_long = length,
        }
    }
    best
}

fn common<'a>(one: impl Iterator<Item = &'a u8>, other: impl Iterator<Item = &'a u8>) -> usize {
    one.zip(other).take_while(|(one, other)| one == other).count()
}

fn describe(text: &[u8], text_at: Option<usize>, old: &[u8], old_at: usize) -> Option<NearMiss> {
    let (_, in_old) = character_at(old, old_at)?;
    let found = text_at.and_then(|at| character_at(text, at));
    let before = &text[..found.map_or(text_at.unwrap_or(0), |(start, _)| start)];
    let line_start = memrchr(b'\n', before).map_or(0, |at| at + 1);
    Some(NearMiss {
        line: memchr_iter(b'\n', before).count() + 1,
        column: String::from_utf8_lossy(&before[line_start..]).chars().count() + 1,
        in_file: found.map(|(_, character)| character),
        in_old,
    })
}

/// The character that holds the byte at `at`, and where it starts.
fn character_at(text: &[u8], at: usize) -> Option<(usize, char)> {
    text.get(at)?;
    let start = super::excerpt::boundary(text, at);
    let character = String::from_utf8_lossy(&text[start..text.len().min(start + 4)]).chars().next()?;
    Some((start, character))
}

impl fmt::Display for NearMiss {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { line, column, in_file, in_old } = *self;
        write!(out, "the closest text differs at line {line}, column {column}, where ")?;
        let Some(in_file) = in_file else { return write!(out, "the file has no more and old has {}", name(in_old)) };
        if in_file.to_lowercase().eq(in_old.to_lowercase()) {
            return out.write_str("the file has the letter in the other case");
        }
        if is_combining_mark(in_file) || is_combining_mark(in_old) || base_letter(in_file) == base_letter(in_old) {
            return out.write_str("an accent differs, or is composed differently (Unicode NFC and NFD)");
        }
        if in_file.is_alphanumeric() && in_old.is_alphanumeric() {
            return out.write_str("the file has another letter or digit");
        }
        write!(out, "the file has {} and old has {}", name(in_file), name(in_old))
    }
}

fn base_letter(character: char) -> char {
    let mut first = None;
    decompose_canonical(character, |part| first = first.or(Some(part)));
    first.unwrap_or(character)
}

fn name(character: char) -> String {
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
