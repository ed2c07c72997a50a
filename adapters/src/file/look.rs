//! Reading one file, for an agent or as evidence.

use std::{
    fs::File,
    io::{Read, Write},
};

use base64::{Engine, engine::general_purpose::STANDARD};
use melra_core::{
    adapter::{EntryKind, Observation},
    operation::file::{Encoding, FileAction},
    time::Timestamp,
};
use rustix::{fs::FileType, io::Errno};
use serde::Serialize;
use sha2::{Digest, Sha256};

use super::{
    error::{FileError, Result},
    folder::size_of,
    place::{Entry, Place},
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
pub(super) struct Content {
    path: String,
    content: String,
    encoding: Encoding,
    size: usize,
    sha256: String,
    #[serde(flatten)]
    lines: Option<Lines>,
}

/// Where there are none, the end is one before the start.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Lines {
    start_line: u64,
    end_line: u64,
    total_lines: u64,
}

/// Which lines to read: the first, from 1, and how many.
pub(super) type LineRange = (Option<u64>, Option<u64>);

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

pub(super) fn read(place: &Place, encoding: Encoding, range: LineRange, limit: u64) -> Result<Content> {
    let mut bytes = bytes_in(&place.entry()?, limit)?.ok_or(FileError::NotRegular(FileAction::Read))?;
    let (size, sha256) = (bytes.len(), sha256_of(&bytes));
    let lines = (range != (None, None)).then(|| keep_lines(&mut bytes, range));
    let content = match encoding {
        Encoding::Utf8 => String::from_utf8(bytes).map_err(|_| FileError::NotUtf8)?,
        Encoding::Base64 => STANDARD.encode(bytes),
    };
    Ok(Content { path: place.shown(), content, encoding, size, sha256, lines })
}

fn keep_lines(bytes: &mut Vec<u8>, (offset, count): LineRange) -> Lines {
    let unended = bytes.last().is_some_and(|last| *last != b'\n');
    let total_lines = (memchr::memchr_iter(b'\n', bytes).count() + usize::from(unended)) as u64;
    let skipped = offset.unwrap_or(1).saturating_sub(1);
    let end_line = skipped + count.unwrap_or(u64::MAX).min(total_lines.saturating_sub(skipped));
    let after = |lines: u64| {
        let mut starts = std::iter::once(0).chain(memchr::memchr_iter(b'\n', bytes).map(|at| at + 1));
        starts.nth(lines.try_into().unwrap_or(usize::MAX)).unwrap_or(bytes.len())
    };
    let (start, end) = (after(skipped), after(end_line));
    bytes.truncate(end);
    bytes.drain(..start);
    Lines { start_line: skipped + 1, end_line, total_lines }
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
        Ok(bytes.map(|bytes| Observation::Contains(memchr::memmem::find(&bytes, text.as_bytes()).is_some())))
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
