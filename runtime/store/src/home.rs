//! Reads or creates a home's format file and key file, and checks that the key is the one that the store was made with.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    path::Path,
};

use melra_core::store::StoreError;
use secrecy::zeroize::Zeroizing;
use tempfile::NamedTempFile;

use crate::{
    error::{IoResultExt, damaged, from_io, if_present, removed_while_in_use},
    key::HomeKey,
    layout::Layout,
    os,
};

/// The version of the on-disk format that this build writes, and the newest that it reads.
pub(crate) const FORMAT_VERSION: u32 = 2;
/// The start of the format file's first line, which the format version follows.
const VERSION_PREFIX: &str = "melra store format ";
/// The start of the format file's second line, which the key's fingerprint follows.
const FINGERPRINT_PREFIX: &str = "key check ";
const FINGERPRINT_LENGTH: usize = 64;
const KEY_VARIABLE: &str = "MELRA_PAYLOAD_KEY";

/// Returns the key of the home's store, or `None` if the home has no store. Nothing is created.
///
/// The key is `key_text` if that is given, and otherwise comes from the home's key file.
pub(crate) fn load_key(layout: &Layout, key_text: Option<&str>) -> Result<Option<HomeKey>, StoreError> {
    let given_key = key_text.map(|text| HomeKey::parse(text.as_bytes(), KEY_VARIABLE)).transpose()?;
    let Some(FormatFile { fingerprint, .. }) = read_format_file(layout)? else { return Ok(None) };

    let key_file = layout.key_file();
    let (key, source) = match given_key {
        Some(key) => (Some(key), KEY_VARIABLE.to_owned()),
        None => (read_key_file(&key_file)?, key_file.display().to_string()),
    };
    let problem = match key {
        Some(key) if key.fingerprint() == fingerprint => return Ok(Some(key)),
        Some(_) => "holds another key",
        None => "is missing",
    };
    Err(StoreError::KeyMismatch {
        detail: format!(
            "{} needs the key it was created with, and {source} {problem}; supply that key in {KEY_VARIABLE} or {}",
            layout.store_folder().display(),
            key_file.display()
        ),
    })
}

/// Returns the key of the home's store, after creating the format file, and a key file if need be, in a new home.
///
/// If many processes do this at once, the files of one of them win and the others adopt those.
pub(crate) fn load_key_or_create_store(layout: &Layout, key_text: Option<&str>) -> Result<HomeKey, StoreError> {
    if let Some(key) = load_key(layout, key_text)? {
        return Ok(key);
    }
    let not_found = |path: &Path| from_io(path, &io::ErrorKind::NotFound.into());

    let key = match key_text {
        Some(text) => HomeKey::parse(text.as_bytes(), KEY_VARIABLE)?,
        None => {
            let key_file = layout.key_file();
            create_file_if_absent(&key_file, &[&HomeKey::generate_text()?, "\n"]).at_path(&key_file)?;
            read_key_file(&key_file)?.ok_or_else(|| not_found(&key_file))?
        }
    };

    let format_file = layout.format_file();
    create_file_if_absent(&format_file, &[&format_file_content(&key)]).at_path(&format_file)?;
    // Another process may have created the format file first, so the key is checked against what is there now.
    load_key(layout, key_text)?.ok_or_else(|| not_found(&format_file))
}

/// Returns the format version of a store that exists.
pub(crate) fn read_format(layout: &Layout) -> Result<u32, StoreError> {
    let format_file = read_format_file(layout)?.ok_or_else(|| removed_while_in_use(&layout.format_file()))?;
    Ok(format_file.version)
}

/// Declares that the store has the current format.
///
/// The file is replaced and not overwritten, so a process of format 1 that still runs notices and refuses every call.
pub(crate) fn replace_format_file(layout: &Layout, key: &HomeKey) -> Result<(), StoreError> {
    let path = layout.format_file();
    os::replace_file(&path, format_file_content(key).as_bytes()).at_path(&path)
}

fn format_file_content(key: &HomeKey) -> String {
    format!("{VERSION_PREFIX}{FORMAT_VERSION}\n{FINGERPRINT_PREFIX}{}\n", key.fingerprint())
}

/// Refuses a store whose format is newer than this build reads.
pub(crate) fn require_supported_format(found: u32) -> Result<(), StoreError> {
    if found > FORMAT_VERSION {
        return Err(StoreError::Newer { found, supported: FORMAT_VERSION });
    }
    Ok(())
}

/// What a store's format file says.
struct FormatFile {
    version: u32,
    /// The fingerprint of the key that the store was made with.
    fingerprint: String,
}

/// Reads and checks the format file. Returns `None` if the home has no store.
fn read_format_file(layout: &Layout) -> Result<Option<FormatFile>, StoreError> {
    // The format file is created before any data, so checking for data first cannot mistake a new home for a broken
    // one.
    let has_data = layout.has_data();
    let path = layout.format_file();
    let Some(bytes) = if_present(read_small_file(&path)).at_path(&path)? else {
        return if has_data { Err(damaged(&path, "this file is missing")) } else { Ok(None) };
    };
    let text = String::from_utf8_lossy(&bytes);
    let mut lines = text.lines();
    let malformed = || damaged(&path, "this is not a format file");

    let version = lines.next().and_then(|line| line.strip_prefix(VERSION_PREFIX)?.parse().ok());
    let version = version.filter(|version| *version > 0).ok_or_else(malformed)?;
    require_supported_format(version)?;

    match lines.next().and_then(|line| line.strip_prefix(FINGERPRINT_PREFIX)) {
        Some(fingerprint) if fingerprint.len() == FINGERPRINT_LENGTH => {
            Ok(Some(FormatFile { version, fingerprint: fingerprint.to_owned() }))
        }
        _ => Err(malformed()),
    }
}

/// Returns `None` if there is no key file. A file that other users can access is refused.
fn read_key_file(path: &Path) -> Result<Option<HomeKey>, StoreError> {
    let Some(metadata) = if_present(fs::metadata(path)).at_path(path)? else { return Ok(None) };
    let name = path.display();
    if metadata.is_file() && !os::is_private(&metadata) {
        let detail = format!("{name} is open to other users; run: chmod 600 '{name}'");
        return Err(StoreError::KeyInvalid { detail });
    }
    let text = read_small_file(path).map_err(|error| StoreError::KeyInvalid { detail: format!("{name}: {error}") })?;
    HomeKey::parse(text.trim_ascii_end(), name).map(Some)
}

/// Reads the first kilobyte of a regular file into memory that is wiped when dropped.
fn read_small_file(path: &Path) -> io::Result<Zeroizing<Vec<u8>>> {
    const MAX_BYTES: usize = 1024;
    // Opening a pipe would wait for ever.
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    let mut bytes = Zeroizing::new(Vec::with_capacity(MAX_BYTES));
    File::open(path)?.take(MAX_BYTES as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Makes a private file that holds `parts` appear whole and synced, unless a file is at `path` already.
fn create_file_if_absent(path: &Path, parts: &[&str]) -> io::Result<()> {
    let folder = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    os::create_private_folder(folder)?;
    if !path.exists() {
        let mut draft = NamedTempFile::new_in(folder)?;
        for part in parts {
            draft.write_all(part.as_bytes())?;
        }
        draft.as_file().sync_all()?;
        if let Err(failure) = draft.persist_noclobber(path)
            && failure.error.kind() != io::ErrorKind::AlreadyExists
        {
            return Err(failure.error);
        }
    }
    // A process that lost the race to create the file syncs too, because the winner may die before it does.
    os::sync_path(folder)
}
