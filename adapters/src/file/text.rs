//! Editing text in the charset that its file has.

use std::borrow::Cow;

use melra_core::{adapter::DispatchHandle, charset::Charset, operation::file::Edit};

use super::{
    error::{FileError, Result},
    replace::{self, Boundaries},
};

/// A byte order mark outranks what the request declares. `None` if neither says.
pub(super) fn charset_of(start_of_file: &[u8], declared: Option<Charset>) -> Option<Charset> {
    Charset::of_mark(start_of_file).or(declared)
}

/// The text as UTF-8, to be shown or looked into. Bytes of no known charset stay as they are.
pub(super) fn as_utf8(bytes: &[u8], declared: Option<Charset>) -> Cow<'_, [u8]> {
    match charset_of(bytes, declared).and_then(|charset| charset.decode(bytes)) {
        Some(Cow::Owned(text)) => text.into_bytes().into(),
        _ => bytes.into(),
    }
}

/// The bytes of a file after its edits. Every byte outside the replaced text stays.
pub(super) fn edited(
    before: &[u8],
    edits: &[Edit],
    declared: Option<Charset>,
    limit: u64,
    leash: &DispatchHandle,
) -> Result<Vec<u8>> {
    let charset = match charset_of(before, declared) {
        Some(charset) if !charset.is_utf8() => charset,
        _ if declared.is_some_and(Charset::is_utf8) => {
            return replace::apply(before, edits, Boundaries::Known, limit, leash);
        }
        // The mark of UTF-8 is not enough, because an editor may have left it on text in another charset.
        _ => return replace::apply(before, edits, undeclared_boundaries(before, edits)?, limit, leash),
    };
    // Some charsets have two spellings of one character. Encoding would then change bytes that no edit names.
    let text = charset.decode(before).filter(|text| charset.encode(text).as_deref() == Some(before));
    let text = text.ok_or(FileError::NotInCharset(charset))?;
    if let Some(number) = edits.iter().position(|edit| charset.encode(&edit.new).is_none()) {
        return Err(FileError::EditNotEncodable { number, charset });
    }
    // A byte of a legacy charset takes up to three in UTF-8.
    let after = replace::apply(text.as_bytes(), edits, Boundaries::Known, limit.saturating_mul(3), leash)?;
    let after = str::from_utf8(&after).ok().and_then(|text| charset.encode(text));
    match after.ok_or(FileError::NotInCharset(charset))? {
        bytes if bytes.len() as u64 > limit => Err(FileError::TooLarge(limit)),
        bytes => Ok(bytes.into_owned()),
    }
}

/// Refuses the edits that could damage a file whose charset nobody has declared.
fn undeclared_boundaries(bytes: &[u8], edits: &[Edit]) -> Result<Boundaries> {
    let is_utf8 = str::from_utf8(bytes).is_ok();
    // UTF-16 and UTF-32 are full of NULs. One byte can match half of a character, and a new length shifts all the rest.
    let may_be_wide = memchr::memchr(0, bytes).is_some();
    // ISO-2022-JP spells Japanese in ASCII, after this escape.
    let has_escapes = memchr::memmem::find(bytes, b"\x1b$B").is_some();
    let could_damage = |edit: &Edit| {
        let is_ascii = edit.old.is_ascii() && edit.new.is_ascii();
        let mixes_charsets = !is_utf8 && !is_ascii;
        let splits_units = may_be_wide && (edit.old.len() == 1 || edit.old.len() != edit.new.len());
        mixes_charsets || splits_units || has_escapes
    };
    match edits.iter().position(could_damage) {
        Some(number) => Err(FileError::CharsetNeeded(number)),
        None if is_utf8 => Ok(Boundaries::Known),
        None => Ok(Boundaries::Unknown),
    }
}
