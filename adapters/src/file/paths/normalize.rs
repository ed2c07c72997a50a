//! Compares names that look the same and are spelt differently: in another case, or in another Unicode form.
//!
//! For example, `é` is one character in the form NFC and two in NFD.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};

pub(crate) use melra_core::policy::path_pattern::to_nfc;
use unicode_normalization::UnicodeNormalization;

/// Puts `path` in lower case for comparing, because on many file systems every case names the same file.
pub(crate) fn fold_case(path: &Path) -> PathBuf {
    // Going through upper case first also joins letters that have two lower-case forms, such as `ſ` and `s`.
    path.to_string_lossy().to_uppercase().to_lowercase().into()
}

/// Finds the name on disk that differs from the last name of `path` only in its Unicode form.
///
/// Returns `None` if `path` exists as it is spelt, or if there is not exactly one such name.
pub(super) fn find_equivalent_name(path: &Path) -> Option<OsString> {
    let typed = path.file_name()?.to_str()?;
    let has_other_forms = !typed.is_ascii() && !typed.nfc().eq(typed.nfd());
    if !has_other_forms || path.symlink_metadata().is_ok() {
        return None;
    }

    let names = path.parent()?.read_dir().ok()?.flatten().map(|entry| entry.file_name());
    let mut equivalents = names.filter(|name| name.to_str().is_some_and(|name| name.nfd().eq(typed.nfd())));
    let first = equivalents.next()?;
    if equivalents.next().is_some() { None } else { Some(first) }
}
