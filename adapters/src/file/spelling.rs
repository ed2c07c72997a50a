//! Names that look the same and are spelt differently: `é` is one character in NFC and two in NFD.

use std::{borrow::Cow, ffi::OsString, path::Path};

use unicode_normalization::UnicodeNormalization;

/// The name under which the last part of `path` is stored, if nothing has that very name and one entry has the same in
/// another Unicode form.
pub(super) fn stored_name(path: &Path) -> Option<OsString> {
    let typed = path.file_name()?.to_str()?;
    let has_other_forms = !typed.is_ascii() && !typed.nfc().eq(typed.nfd());
    if !has_other_forms || path.symlink_metadata().is_ok() {
        return None;
    }
    let names = path.parent()?.read_dir().ok()?.filter_map(|entry| Some(entry.ok()?.file_name()));
    let mut same = names.filter(|name| name.to_str().is_some_and(|name| name.nfd().eq(typed.nfd())));
    let first = same.next()?;
    same.next().is_none().then_some(first)
}

/// A path in NFC, for comparing.
pub(super) fn composed(path: &Path) -> Cow<'_, Path> {
    match path.to_str() {
        Some(text) if !text.is_ascii() => Cow::Owned(text.nfc().collect::<String>().into()),
        _ => path.into(),
    }
}
