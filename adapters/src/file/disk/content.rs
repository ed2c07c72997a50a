//! Reads or hashes the whole content of a file, within a size limit.

use std::{
    fs::File,
    io::{self, Read, Write},
};

use rustix::io::Errno;
use sha2::{Digest, Sha256};

use super::{
    checked_path::{CheckedPath, Entry},
    folder::file_size,
};
use crate::file::error::{FileError, Result, check_size};

/// The hash of a file, in hex, and the number of bytes that went into it.
pub(crate) struct FileHash {
    pub(crate) size: u64,
    pub(crate) sha256: String,
}

pub(crate) fn sha256_hex(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// Hashes a regular file without holding it in memory. Any other entry gives `None`.
pub(crate) fn hash_file(entry: &Entry<'_>, max_bytes: u64) -> Result<Option<FileHash>> {
    let Some(file) = open_within_limit(entry, max_bytes)? else { return Ok(None) };
    let mut hasher = HashWriter(Sha256::new());
    let size = io::copy(&mut file.take(max_bytes.saturating_add(1)), &mut hasher)?;
    check_size(size, max_bytes)?;
    Ok(Some(FileHash { size, sha256: hex::encode(hasher.0.finalize()) }))
}

/// If a hash is `expected`, fails unless a regular file with that hash is at `path`.
pub(crate) fn check_expected_hash(path: &CheckedPath, expected: Option<&str>, max_bytes: u64) -> Result<()> {
    let Some(expected) = expected else { return Ok(()) };
    if let Some(entry) = path.entry_if_present()?
        && entry.kind().is_file()
        && let Some(hash) = hash_file(&entry, max_bytes)?
        && hash.sha256 == expected
    {
        return Ok(());
    }
    Err(FileError::HashMismatch)
}

/// Reads all of a regular file. Any other entry gives `None`.
pub(crate) fn read_file(entry: &Entry<'_>, max_bytes: u64) -> Result<Option<Vec<u8>>> {
    let Some(file) = open_within_limit(entry, max_bytes)? else { return Ok(None) };
    read_open_file(file, file_size(&entry.stat), max_bytes).map(Some)
}

/// Reads all of a file that was last seen to be of `expected_size`.
pub(crate) fn read_open_file(file: File, expected_size: u64, max_bytes: u64) -> Result<Vec<u8>> {
    check_size(expected_size, max_bytes)?;
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(expected_size.try_into().unwrap_or(usize::MAX)).map_err(|_| Errno::NOMEM)?;

    // The file may have grown since it was measured.
    let size = file.take(max_bytes.saturating_add(1)).read_to_end(&mut bytes)?;
    check_size(size as u64, max_bytes)?;
    Ok(bytes)
}

fn open_within_limit(entry: &Entry<'_>, max_bytes: u64) -> Result<Option<File>> {
    if entry.kind().is_file() {
        check_size(file_size(&entry.stat), max_bytes)?;
    }
    entry.open()
}

/// Lets [`io::copy`] feed a hash.
struct HashWriter(Sha256);

impl Write for HashWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
