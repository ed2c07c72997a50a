//! Finds the file that a command names.
//!
//! An agent can write to the workspace, so a read, which nobody approves, never runs a file from there. A change may,
//! and then it runs only the file that its plan showed.

use std::{
    env,
    ffi::OsStr,
    path::{Path, PathBuf},
};

use melra_core::{
    adapter::Permit,
    policy::{Policy, commands::Executable},
};
use rustix::fs::{Access, access};

use super::{error::Error, guard::protocol::Order, paths};

/// The entries of `PATH` in which a command is looked for, and which it inherits.
pub(super) fn folders(path: &OsStr, policy: &Policy, only_reads: bool) -> Vec<PathBuf> {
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
    env::split_paths(path).filter(is_kept).collect()
}

/// Whether the path neither lies in the workspace nor leads through it.
pub(super) fn is_trusted(path: &Path, workspace: &Path) -> bool {
    path.is_absolute() && !paths::passes_through(path, workspace)
}

/// The file to start. It is left a link if it is one, since a virtual environment's Python goes by where that lies.
pub(super) fn locate(
    command: &str,
    cwd: &Path,
    folders: &[PathBuf],
    policy: &Policy,
    only_reads: bool,
) -> Result<PathBuf, Error> {
    if command.contains('/') {
        return find(command, [cwd.join(paths::expand_home(command)?)].into_iter());
    }
    let candidates = folders.iter().map(|folder| cwd.join(folder).join(command));
    let may_run = |file: &PathBuf| !only_reads || policy.rules.unhinged || is_trusted(file, &policy.workspace);
    find(command, candidates.filter(may_run))
}

pub(super) fn find(command: &str, candidates: impl Iterator<Item = PathBuf>) -> Result<PathBuf, Error> {
    let mut failure: fn(String) -> Error = Error::CommandNotFound;
    for file in candidates.filter(|file| file.exists()) {
        if is_executable(&file) {
            return Ok(file.components().collect());
        }
        failure = Error::CommandNotExecutable;
    }
    Err(failure(command.into()))
}

pub(super) fn is_executable(file: &Path) -> bool {
    file.is_file() && access(file, Access::EXEC_OK).is_ok()
}

/// An absolute `file` with the links among its folders resolved, but not the file itself.
pub(super) fn location(file: &Path) -> Option<PathBuf> {
    Some(file.parent()?.canonicalize().ok()?.join(file.file_name()?))
}

/// `file` as a person is shown it.
pub(super) fn describe(file: &Path, workspace: &Path) -> Result<Executable, Error> {
    if is_trusted(file, workspace) {
        return Ok(Executable { path: file.to_string_lossy().into_owned(), destination: None });
    }
    let path = location(file).unwrap_or_else(|| file.to_owned());
    let destination = paths::route(file)?.destination;
    Ok(Executable {
        path: path.to_string_lossy().into_owned(),
        destination: Some(destination.to_string_lossy().into_owned()),
    })
}

/// The file that a change was found to run when it was planned, and when policy judged it at the claim.
pub(super) struct Approved {
    planned: Option<Executable>,
    claimed: Option<Executable>,
}

impl Approved {
    pub(super) fn by(permit: &Permit) -> Self {
        Self {
            planned: permit.state_at_planning().and_then(Executable::from_state),
            claimed: permit.state_at_claim().and_then(Executable::from_state),
        }
    }

    /// Makes `order` start the file that the plan showed, or refuses it.
    pub(super) fn enforce(&self, order: &mut Order, workspace: &Path) -> Result<(), Error> {
        let found = describe(Path::new(&order.executable), workspace)?;
        let by_name = !order.command.contains('/');
        let changed = || Error::CommandChanged(found.to_string());
        if self.claimed.as_ref().is_some_and(|claimed| *claimed != found) {
            return Err(changed());
        }
        let Some(planned) = &self.planned else {
            // The plan showed no file, and a name alone does not tell a person that it is the project's.
            return if by_name && found.is_project_tool() { Err(changed()) } else { Ok(()) };
        };
        if *planned == found {
            return Ok(());
        }
        // The process that executes a task may have another `PATH` than the one that planned it.
        let file = Path::new(&planned.path);
        let is_system_program = !planned.is_project_tool() && is_trusted(file, workspace) && is_executable(file);
        if !by_name || found.is_project_tool() || !is_system_program {
            return Err(changed());
        }
        order.executable = file.into();
        order.command.clone_from(&planned.path);
        Ok(())
    }
}
