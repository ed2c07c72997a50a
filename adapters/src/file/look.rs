//! Describing and hashing one file, for an agent or as evidence.

use std::{
    fs::File,
    io::{Read, Write},
};

use melra_core::{
    adapter::{EntryKind, Observation},
    operation::file::FileAction,
    time::Timestamp,
};
use rustix::{fs::FileType, io::Errno};
use serde::Serialize;
use sha2::{Digest, Sha256};

use super::{
    error::{FileError, Result},
    folder::size_of,
    place::{Entry, Place},
    text::as_utf8,
    trace::LastLink,
    workspace::{Purpose, Workspace},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Type {
    File,
    Directory,
    Symlink,
    Other,
}

impl From<FileType> for Type {
    fn from(kind: FileType) -> Self {
        match kind {
            FileType::RegularFile => Self::File,
            FileType::Directory => Self::Directory,
            FileType::Symlink => Self::Symlink,
            _ => Self::Other,
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Described {
    path: String,
    exists: bool,
    r#type: Type,
    size: u64,
    modified_at: Timestamp,
}

#[derive(Serialize)]
pub(super) struct Hashed {
    path: String,
    size: u64,
    sha256: String,
}

pub(super) fn stat(place: &Place) -> Result<Described> {
    let entry = place.entry()?;
    let milliseconds = i128::from(entry.stat.st_mtime) * 1000 + i128::from(entry.stat.st_mtime_nsec) / 1_000_000;
    let modified_at = Timestamp(milliseconds.try_into().unwrap_or(i64::MAX));
    Ok(Described {
        path: place.shown(),
        exists: true,
        r#type: entry.kind().into(),
        size: size_of(&entry.stat),
        modified_at,
    })
}

pub(super) fn hash(place: &Place, limit: u64) -> Result<Hashed> {
    let (size, sha256) = digest(&place.entry()?, limit)?.ok_or(FileError::NotRegular(FileAction::Hash))?;
    Ok(Hashed { path: place.shown(), size, sha256 })
}

pub(super) fn entry_kind(workspace: &Workspace, path: &str) -> Result<EntryKind> {
    let kind = |last_link| -> Result<_> {
        Ok(workspace.place(path, Purpose::Look, last_link)?.entry_if_present()?.map(|entry| entry.kind()))
    };
    let kind = match kind(LastLink::Keep)? {
        None => return Ok(EntryKind::Absent),
        Some(FileType::Symlink) => match kind(LastLink::Follow) {
            Err(FileError::Outside | FileError::Os(Errno::LOOP)) => None,
            followed => followed?,
        },
        kind => kind,
    };
    Ok(match kind {
        Some(FileType::RegularFile) => EntryKind::File,
        Some(FileType::Directory) => EntryKind::Directory,
        _ => EntryKind::Other,
    })
}

pub(super) fn probe_sha256(workspace: &Workspace, path: &str) -> Result<Observation> {
    probe(workspace, path, |entry| {
        Ok(digest(entry, workspace.max_file_bytes)?.map(|(_, sha256)| Observation::Sha256(sha256)))
    })
}

pub(super) fn probe_contains(workspace: &Workspace, path: &str, text: &str) -> Result<Observation> {
    probe(workspace, path, |entry| {
        let bytes = bytes_in(entry, workspace.max_file_bytes)?;
        let contains = |bytes: Vec<u8>| memchr::memmem::find(&as_utf8(&bytes, None), text.as_bytes()).is_some();
        Ok(bytes.map(contains).map(Observation::Contains))
    })
}

/// Asks about the regular file at `path`, or else says what is there instead.
fn probe(
    workspace: &Workspace,
    path: &str,
    ask: impl FnOnce(&Entry<'_>) -> Result<Option<Observation>>,
) -> Result<Observation> {
    let place = workspace.place(path, Purpose::Look, LastLink::Follow)?;
    if let Some(entry) = place.entry_if_present()?
        && let Some(answer) = ask(&entry)?
    {
        return Ok(answer);
    }
    match entry_kind(workspace, path)? {
        EntryKind::File => Err(FileError::PathChanged),
        kind => Ok(Observation::Entry(kind)),
    }
}

pub(super) fn sha256_of(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// The size and hash of a regular file.
pub(super) fn digest(entry: &Entry<'_>, limit: u64) -> Result<Option<(u64, String)>> {
    let Some(file) = open_within(entry, limit)? else { return Ok(None) };
    let mut hashing = Hashing(Sha256::new());
    let size = within(std::io::copy(&mut file.take(limit.saturating_add(1)), &mut hashing)?, limit)?;
    Ok(Some((size, hex::encode(hashing.0.finalize()))))
}

/// The content of a regular file.
pub(super) fn bytes_in(entry: &Entry<'_>, limit: u64) -> Result<Option<Vec<u8>>> {
    open_within(entry, limit)?.map(|file| read_within(file, size_of(&entry.stat), limit)).transpose()
}

/// All of a file that was last seen to be of `size`.
pub(super) fn read_within(file: File, size: u64, limit: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(within(size, limit)?.try_into().unwrap_or(usize::MAX)).map_err(|_| Errno::NOMEM)?;
    // The file may have grown since it was measured.
    within(file.take(limit.saturating_add(1)).read_to_end(&mut bytes)? as u64, limit)?;
    Ok(bytes)
}

fn open_within(entry: &Entry<'_>, limit: u64) -> Result<Option<File>> {
    if entry.kind().is_file() {
        within(size_of(&entry.stat), limit)?;
    }
    entry.open()
}

fn within(size: u64, limit: u64) -> Result<u64> {
    if size > limit { Err(FileError::TooLarge(limit)) } else { Ok(size) }
}

struct Hashing(Sha256);

impl Write for Hashing {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
