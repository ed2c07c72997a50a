//! Admission to a home: its format file, and the key that must match it.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    path::Path,
};

use melra_core::store::StoreError;
use secrecy::zeroize::Zeroizing;
use tempfile::NamedTempFile;

use crate::{
    error::{At, damaged, from_io, if_present},
    key::HomeKey,
    layout::Layout,
    os,
};

pub(crate) const FORMAT: u32 = 1;
const FORMAT_LINE: &str = "melra store format ";
const CHECK_LINE: &str = "key check ";
const KEY_VARIABLE: &str = "MELRA_PAYLOAD_KEY";

/// The key of a home that has a store, or `None`. Creates nothing.
pub(crate) fn enter(layout: &Layout, given: Option<&str>) -> Result<Option<HomeKey>, StoreError> {
    let given = given.map(|text| HomeKey::parse(text.as_bytes(), KEY_VARIABLE)).transpose()?;
    let Some(check) = read_format(layout)? else { return Ok(None) };
    let file = layout.key();
    let (key, source) = match given {
        Some(key) => (Some(key), KEY_VARIABLE.to_owned()),
        None => (read_key(&file)?, file.display().to_string()),
    };
    let problem = match key {
        Some(key) if key.check() == check => return Ok(Some(key)),
        Some(_) => "holds another key",
        None => "is missing",
    };
    Err(StoreError::KeyMismatch {
        detail: format!(
            "{} needs the key it was created with, and {source} {problem}; supply that key in {KEY_VARIABLE} or {}",
            layout.store().display(),
            file.display()
        ),
    })
}

/// Of many processes that do this at once, one's files win and the others adopt them.
pub(crate) fn enter_or_create(layout: &Layout, given: Option<&str>) -> Result<HomeKey, StoreError> {
    if let Some(key) = enter(layout, given)? {
        return Ok(key);
    }
    let key = match given {
        Some(text) => HomeKey::parse(text.as_bytes(), KEY_VARIABLE)?,
        None => {
            let file = layout.key();
            publish(&file, &[&HomeKey::generate()?, "\n"]).at(&file)?;
            read_key(&file)?.ok_or_else(|| from_io(&file, &io::ErrorKind::NotFound.into()))?
        }
    };
    let file = layout.format();
    publish(&file, &[&format!("{FORMAT_LINE}{FORMAT}\n{CHECK_LINE}{}\n", key.check())]).at(&file)?;
    enter(layout, given)?.ok_or_else(|| from_io(&file, &io::ErrorKind::NotFound.into()))
}

pub(crate) fn require_supported(found: u32) -> Result<(), StoreError> {
    if found > FORMAT { Err(StoreError::Newer { found, supported: FORMAT }) } else { Ok(()) }
}

/// Returns the key check.
fn read_format(layout: &Layout) -> Result<Option<String>, StoreError> {
    // The format file is created before any data, so looking in this order cannot mistake a new home for a broken one.
    let has_data = layout.sled().exists() || layout.witness().exists();
    let path = layout.format();
    let Some(bytes) = if_present(read_small(&path)).at(&path)? else {
        return if has_data { Err(damaged(&path, "this file is missing")) } else { Ok(None) };
    };
    let text = String::from_utf8_lossy(&bytes);
    let mut lines = text.lines();
    let unreadable = || damaged(&path, "this is not a format file");
    let found = lines.next().and_then(|line| line.strip_prefix(FORMAT_LINE)?.parse().ok());
    require_supported(found.filter(|&found| found > 0).ok_or_else(unreadable)?)?;
    let check = lines.next().and_then(|line| line.strip_prefix(CHECK_LINE)).filter(|check| check.len() == 64);
    Ok(Some(check.ok_or_else(unreadable)?.to_owned()))
}

fn read_key(path: &Path) -> Result<Option<HomeKey>, StoreError> {
    let Some(file) = if_present(fs::metadata(path)).at(path)? else { return Ok(None) };
    let shown = path.display();
    if file.is_file() && !os::is_private(&file) {
        return Err(StoreError::KeyInvalid {
            detail: format!("{shown} is open to other users; run: chmod 600 '{shown}'"),
        });
    }
    let text = read_small(path).map_err(|error| StoreError::KeyInvalid { detail: format!("{shown}: {error}") })?;
    HomeKey::parse(text.trim_ascii_end(), shown).map(Some)
}

fn read_small(path: &Path) -> io::Result<Zeroizing<Vec<u8>>> {
    const LIMIT: usize = 1024;
    // Opening a pipe would wait for ever.
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    let mut bytes = Zeroizing::new(Vec::with_capacity(LIMIT));
    File::open(path)?.take(LIMIT as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Makes a private file appear whole and synced, unless one is there already.
fn publish(path: &Path, parts: &[&str]) -> io::Result<()> {
    let folder = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    os::create_private_folder(folder)?;
    if !path.exists() {
        let mut draft = NamedTempFile::new_in(folder)?;
        parts.iter().try_for_each(|part| draft.write_all(part.as_bytes()))?;
        draft.as_file().sync_all()?;
        if let Err(refused) = draft.persist_noclobber(path)
            && refused.error.kind() != io::ErrorKind::AlreadyExists
        {
            return Err(refused.error);
        }
    }
    // The loser of a race syncs too: the winner may die before it does.
    os::sync_path(folder)
}
