//! Reads the small files by which git points at other folders, such as `.git`, `commondir` and `alternates`.
//!
//! The functions here block on the file system.

use std::{
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use crate::terminal::{error::TerminalError, paths};

/// How much of a pointer file is read. A file with half as much or more is refused.
const MAX_READ_BYTES: u64 = 64 * 1024;

/// Returns the git directory that `git_entry` names, if that is a `.git` file and not a folder.
pub(super) fn read_gitdir_pointer(git_entry: &Path) -> Result<Option<PathBuf>, TerminalError> {
    let line = read_first_path(git_entry)?.unwrap_or_default();
    let path = line.as_os_str().as_bytes().strip_prefix(b"gitdir: ");
    Ok(path.map(|path| OsStr::from_bytes(path).into()))
}

/// Returns the git directory of `checkout`: its `.git`, or the folder that this names. Links are not resolved.
pub(crate) fn find_git_dir(checkout: &Path) -> PathBuf {
    let named = read_gitdir_pointer(&checkout.join(".git")).ok().flatten();
    checkout.join(named.unwrap_or_else(|| ".git".into()))
}

/// Returns the path that `file` holds, or `None` if the file is absent or a folder.
pub(crate) fn read_first_path(file: &Path) -> Result<Option<PathBuf>, TerminalError> {
    Ok(read_paths(file)?.into_iter().next())
}

/// Returns each line of `file` as a path, or none if the file is absent or a folder.
///
/// Refuses a file that git might read differently.
pub(super) fn read_paths(file: &Path) -> Result<Vec<PathBuf>, TerminalError> {
    let Ok(mut bytes) = paths::read_start(file, MAX_READ_BYTES) else { return Ok(Vec::new()) };
    while matches!(bytes.last(), Some(b'\r' | b'\n')) {
        bytes.pop();
    }

    // Git stops at a NUL, and takes all the lines of a file other than `alternates` for one path.
    let is_too_long = bytes.len() as u64 >= MAX_READ_BYTES / 2;
    let has_stray_line_break = !file.ends_with("alternates") && bytes.contains(&b'\n');
    if is_too_long || bytes.contains(&0) || has_stray_line_break {
        return Err(TerminalError::PathTooComplex);
    }
    Ok(bytes.split(|byte| *byte == b'\n').map(|line| OsStr::from_bytes(line).into()).collect())
}
