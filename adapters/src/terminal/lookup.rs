//! Finds the executable that a command names. The functions here block on the file system.
//!
//! An agent can write to the workspace, so a read, which nobody approves, never runs a file from there. A change may,
//! and `approved_executable` makes sure that the file is the one that the plan showed. In unsafe-local mode, which the
//! policy calls `unhinged`, a read may too.

use std::{
    env,
    ffi::OsStr,
    path::{Path, PathBuf},
};

use melra_core::policy::{Policy, commands::Executable};
use rustix::fs::{Access, access};

use super::{error::TerminalError, paths};

/// Returns the entries of `search_path`, a value of `PATH`, in which a command is looked for. They also become the
/// `PATH` of the command.
pub(super) fn search_folders(search_path: &OsStr, policy: &Policy, only_reads: bool) -> Vec<PathBuf> {
    let is_kept = |folder: &PathBuf| {
        if policy.rules.unhinged {
            true
        } else if only_reads {
            is_trusted(folder, &policy.workspace)
        } else {
            // These two stand for the current folder, whatever that is.
            folder != Path::new("") && folder != Path::new(".")
        }
    };
    env::split_paths(search_path).filter(is_kept).collect()
}

/// Whether `path` is absolute, and neither lies in the workspace nor leads through it.
pub(super) fn is_trusted(path: &Path, workspace: &Path) -> bool {
    path.is_absolute() && !paths::passes_through(path, workspace)
}

/// Finds the file to start for `command`, which is a path or a name to look for in `search_folders`.
///
/// A link is not resolved, since the Python of a virtual environment goes by where its link lies.
pub(super) fn find_executable(
    command: &str,
    cwd: &Path,
    search_folders: &[PathBuf],
    policy: &Policy,
    must_be_trusted: bool,
) -> Result<PathBuf, TerminalError> {
    if command.contains('/') {
        return first_executable(command, [cwd.join(paths::expand_home(command)?)]);
    }
    let candidates = search_folders.iter().map(|folder| cwd.join(folder).join(command));
    let may_run = |file: &PathBuf| !must_be_trusted || policy.rules.unhinged || is_trusted(file, &policy.workspace);
    first_executable(command, candidates.filter(may_run))
}

/// Returns the first of `candidates` that is executable. The error names `command`.
pub(super) fn first_executable(
    command: &str,
    candidates: impl IntoIterator<Item = PathBuf>,
) -> Result<PathBuf, TerminalError> {
    let mut any_exists = false;
    for file in candidates.into_iter().filter(|file| file.exists()) {
        if is_executable(&file) {
            // Collecting the components removes each `.` and each doubled slash.
            return Ok(file.components().collect());
        }
        any_exists = true;
    }
    if any_exists {
        Err(TerminalError::CommandNotExecutable(command.into()))
    } else {
        Err(TerminalError::CommandNotFound(command.into()))
    }
}

pub(super) fn is_executable(file: &Path) -> bool {
    file.is_file() && access(file, Access::EXEC_OK).is_ok()
}

/// Resolves the links among the folders of the absolute path `file`, but not the file itself if it is a link.
pub(super) fn resolve_parent(file: &Path) -> Option<PathBuf> {
    Some(file.parent()?.canonicalize().ok()?.join(file.file_name()?))
}

/// Describes the executable `file` as a plan shows it. For a file that an agent could replace, that includes where it
/// leads.
pub(super) fn describe_executable(file: &Path, workspace: &Path) -> Result<Executable, TerminalError> {
    if is_trusted(file, workspace) {
        return Ok(Executable { path: file.to_string_lossy().into_owned(), destination: None });
    }
    let path = resolve_parent(file).unwrap_or_else(|| file.to_owned());
    let destination = paths::trace(file)?.destination;
    Ok(Executable {
        path: path.to_string_lossy().into_owned(),
        destination: Some(destination.to_string_lossy().into_owned()),
    })
}
