//! Decodes and edits a file's text in the charset that the file has.

use std::borrow::Cow;

use melra_core::{adapter::DispatchHandle, charset::Charset, operation::file::Edit};

use super::replace::{CharacterBoundaries, Replacer};
use crate::file::error::{FileError, Result, check_size};

/// The charset that the file's byte order mark names, or else the one that the request declares, if any.
pub(crate) fn detect_charset(start_of_file: &[u8], declared: Option<Charset>) -> Option<Charset> {
    Charset::from_byte_order_mark(start_of_file).or(declared)
}

/// Decodes a file to UTF-8, to be shown or searched. Bytes of no known charset stay as they are.
pub(crate) fn to_utf8(bytes: &[u8], declared: Option<Charset>) -> Cow<'_, [u8]> {
    match detect_charset(bytes, declared).and_then(|charset| charset.decode(bytes)) {
        Some(Cow::Owned(text)) => text.into_bytes().into(),
        _ => bytes.into(),
    }
}

/// Returns the bytes of a file after its edits. Every byte outside the replaced text stays as it was.
pub(crate) fn apply_edits(
    original: &[u8],
    edits: &[Edit],
    declared: Option<Charset>,
    max_bytes: u64,
    handle: &DispatchHandle,
) -> Result<Vec<u8>> {
    if let Some(charset) = detect_charset(original, declared)
        && !charset.is_utf8()
    {
        return apply_edits_in_charset(original, edits, charset, max_bytes, handle);
    }
    // A byte order mark of UTF-8 is not enough, because an editor may have left it on text in another charset.
    let boundaries = if declared.is_some_and(Charset::is_utf8) {
        CharacterBoundaries::Known
    } else {
        check_edits_without_charset(original, edits)?
    };
    Replacer { boundaries, max_bytes, handle }.apply_all(original, edits)
}

/// Decodes a file that is not UTF-8, edits the text, and encodes it again.
fn apply_edits_in_charset(
    original: &[u8],
    edits: &[Edit],
    charset: Charset,
    max_bytes: u64,
    handle: &DispatchHandle,
) -> Result<Vec<u8>> {
    let not_in_charset = || FileError::NotInCharset(charset);
    let text = charset.decode(original).ok_or_else(not_in_charset)?;
    // Some charsets have two spellings of one character. Encoding would then change bytes that no edit names.
    if charset.encode(&text).as_deref() != Some(original) {
        return Err(not_in_charset());
    }
    if let Some(index) = edits.iter().position(|edit| charset.encode(&edit.new).is_none()) {
        return Err(FileError::EditNotEncodable { index, charset });
    }

    // A byte of a legacy charset takes up to three in UTF-8.
    let replacer = Replacer { boundaries: CharacterBoundaries::Known, max_bytes: max_bytes.saturating_mul(3), handle };
    let edited = replacer.apply_all(text.as_bytes(), edits)?;

    let edited = str::from_utf8(&edited).map_err(|_| not_in_charset())?;
    let encoded = charset.encode(edited).ok_or_else(not_in_charset)?;
    check_size(encoded.len() as u64, max_bytes)?;
    Ok(encoded.into_owned())
}

/// Refuses the edits that could damage a file whose charset nobody has declared.
///
/// Returns whether a match in this file is sure to start where a character does.
fn check_edits_without_charset(bytes: &[u8], edits: &[Edit]) -> Result<CharacterBoundaries> {
    let is_utf8 = str::from_utf8(bytes).is_ok();
    // UTF-16 and UTF-32 are full of NULs. One byte can match half of a character, and a new length shifts all the rest.
    let may_be_wide = memchr::memchr(0, bytes).is_some();
    // ISO-2022-JP spells Japanese in ASCII, after this escape.
    let has_escapes = memchr::memmem::find(bytes, b"\x1b$B").is_some();

    for (index, edit) in edits.iter().enumerate() {
        let is_ascii = edit.old.is_ascii() && edit.new.is_ascii();
        let mixes_charsets = !is_utf8 && !is_ascii;
        let splits_characters = may_be_wide && (edit.old.len() == 1 || edit.old.len() != edit.new.len());
        if mixes_charsets || splits_characters || has_escapes {
            return Err(FileError::CharsetNeeded(index));
        }
    }
    Ok(if is_utf8 { CharacterBoundaries::Known } else { CharacterBoundaries::Unknown })
}
