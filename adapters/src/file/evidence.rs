//! Answers the kernel's probes about files, with which it checks a task's evidence for itself.
//!
//! A probe is one question, such as what a file's hash is, and an observation is its answer.

use melra_core::adapter::{EntryKind, Observation, Probe};
use rustix::{fs::FileType, io::Errno};

use super::{
    disk::{
        checked_path::Entry,
        content::{hash_file, read_file},
    },
    error::{FileError, Result},
    paths::{
        resolve::LastLink,
        workspace::{PathUse, Workspace},
    },
    text::charset::to_utf8,
};

pub(super) fn observe(workspace: &Workspace, probe: &Probe) -> Result<Observation> {
    let max_bytes = workspace.max_file_bytes;
    match probe {
        Probe::Entry { path } => entry_kind(workspace, path).map(Observation::Entry),
        Probe::Sha256 { path } => observe_regular_file(workspace, path, |entry| {
            Ok(hash_file(entry, max_bytes)?.map(|hash| Observation::Sha256(hash.sha256)))
        }),
        Probe::Contains { path, text } => observe_regular_file(workspace, path, |entry| {
            let Some(bytes) = read_file(entry, max_bytes)? else { return Ok(None) };
            let position = memchr::memmem::find(&to_utf8(&bytes, None), text.as_bytes());
            Ok(Some(Observation::Contains(position.is_some())))
        }),
        Probe::Http(_) | Probe::Memory { .. } | Probe::Tools { .. } => {
            Ok(Observation::Unanswerable("evidence_verifier_unavailable".into()))
        }
    }
}

/// Says what is at `path`, after following links that stay in the workspace.
fn entry_kind(workspace: &Workspace, path: &str) -> Result<EntryKind> {
    let Some(own_type) = file_type(workspace, path, LastLink::Keep)? else { return Ok(EntryKind::Absent) };
    let final_type = if own_type.is_symlink() {
        match file_type(workspace, path, LastLink::Follow) {
            Err(FileError::OutsideWorkspace | FileError::Os(Errno::LOOP)) => None,
            followed => followed?,
        }
    } else {
        Some(own_type)
    };
    Ok(match final_type {
        Some(FileType::RegularFile) => EntryKind::File,
        Some(FileType::Directory) => EntryKind::Directory,
        _ => EntryKind::Other,
    })
}

fn file_type(workspace: &Workspace, path: &str, last_link: LastLink) -> Result<Option<FileType>> {
    let path = workspace.check_path(path, PathUse::Inspect, last_link)?;
    Ok(path.entry_if_present()?.map(|entry| entry.kind()))
}

/// Lets `inspect` answer for the regular file at `path`. If there is none, the answer is what is there instead.
///
/// `inspect` returns `None` for an entry that is not a regular file.
fn observe_regular_file(
    workspace: &Workspace,
    path: &str,
    inspect: impl FnOnce(&Entry<'_>) -> Result<Option<Observation>>,
) -> Result<Observation> {
    let checked = workspace.check_path(path, PathUse::Inspect, LastLink::Follow)?;
    if let Some(entry) = checked.entry_if_present()?
        && let Some(answer) = inspect(&entry)?
    {
        return Ok(answer);
    }
    match entry_kind(workspace, path)? {
        // A file has appeared between the two lookups.
        EntryKind::File => Err(FileError::PathChanged),
        kind => Ok(Observation::Entry(kind)),
    }
}
