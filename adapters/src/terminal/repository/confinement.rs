//! Keeps git, in enforced mode, to a repository that lies wholly in the workspace.
//!
//! Git follows pointers that no argument shows, and an agent can write them. Everything here blocks on the file system.

use std::{
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use melra_core::{operation::terminal::Invocation, policy::commands};

use super::pointer_files::{read_first_path, read_gitdir_pointer, read_paths};
use crate::terminal::{error::TerminalError, guard::protocol::CommandSpec, paths};

/// The variables that tell git where its repository is. They are refused even if they come from MELRA's environment.
const LOCATION_VARIABLES: [&str; 6] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_COMMON_DIR",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
];
/// The parts of a git directory that may be links into another repository.
const LINKABLE_PARTS: [&str; 7] = ["HEAD", "config", "index", "refs", "packed-refs", "reftable", "logs"];
/// The limit on the object folders that are checked for one repository, which may name further ones as alternates.
const MAX_OBJECT_FOLDERS: usize = 64;

/// Refuses the git command in `spec` if it could use a repository that reaches outside the workspace.
///
/// A read is also kept from searching for a repository above the workspace.
pub(crate) fn confine_git_to_workspace(
    spec: &mut CommandSpec,
    invocation: &Invocation,
    workspace: &Path,
) -> Result<(), TerminalError> {
    let requested = invocation.env.keys().map(String::as_str).find(|name| changes_git_behaviour(name));
    let inherited = LOCATION_VARIABLES.into_iter().find(|name| spec.env.contains_key(*name));
    if let Some(name) = requested.or(inherited) {
        return Err(TerminalError::GitVariableNotAllowed(name.into()));
    }

    let cwd = PathBuf::from(&spec.cwd);
    let searched_folders = || cwd.ancestors().take_while(|folder| folder.starts_with(workspace));
    // Every repository on the way up is checked, since git passes over one that it finds invalid.
    for folder in searched_folders() {
        check_repositories_in(folder, workspace)?;
    }

    if commands::only_reads(&invocation.command, &invocation.args)
        && let Some(above_workspace) = workspace.parent()
    {
        if above_workspace.as_os_str().as_bytes().contains(&b':') {
            // `GIT_CEILING_DIRECTORIES` is split at colons and cannot hold this path, so git is told where the
            // repository is and does not search.
            let checkout = searched_folders().find(|folder| has_entry(folder, ".git")).unwrap_or(workspace);
            spec.env.insert("GIT_DIR".into(), checkout.join(".git").into());
            spec.env.insert("GIT_WORK_TREE".into(), checkout.into());
        } else {
            spec.env.insert("GIT_CEILING_DIRECTORIES".into(), above_workspace.into());
        }
    }
    Ok(())
}

/// Whether the variable `name` can change more about git than who is named in a commit.
fn changes_git_behaviour(name: &str) -> bool {
    let is_identity = name.starts_with("GIT_AUTHOR_") || name.starts_with("GIT_COMMITTER_");
    (name.starts_with("GIT_") && !is_identity) || ["HOME", "XDG_CONFIG_HOME"].contains(&name)
}

fn has_entry(folder: &Path, name: &str) -> bool {
    folder.join(name).symlink_metadata().is_ok()
}

/// Checks each repository that git could find in `folder`.
fn check_repositories_in(folder: &Path, workspace: &Path) -> Result<(), TerminalError> {
    if has_entry(folder, ".git") {
        let git_entry = folder.join(".git");
        let named_git_dir = read_gitdir_pointer(&git_entry)?;
        resolve_inside(&git_entry, workspace)?;
        check_git_dir(&folder.join(named_git_dir.unwrap_or(git_entry)), workspace)?;
    }
    // The folder may itself be a bare repository, which needs no special name.
    if has_entry(folder, "HEAD") {
        check_git_dir(folder, workspace)?;
    }
    Ok(())
}

/// Checks that `git_dir`, and all that it points at, lies in the workspace.
fn check_git_dir(git_dir: &Path, workspace: &Path) -> Result<(), TerminalError> {
    let git_dir = resolve_inside(git_dir, workspace)?;
    let named_common_dir = read_first_path(&git_dir.join("commondir"))?.unwrap_or_default();
    let common_dir = resolve_inside(&git_dir.join(named_common_dir), workspace)?;
    for part in LINKABLE_PARTS {
        resolve_inside(&git_dir.join(part), workspace)?;
        resolve_inside(&common_dir.join(part), workspace)?;
    }
    check_object_folders(common_dir.join("objects"), workspace)
}

/// Checks that `first_folder`, and each alternate object folder that is reached from it, lies in the workspace.
fn check_object_folders(first_folder: PathBuf, workspace: &Path) -> Result<(), TerminalError> {
    let mut unchecked = vec![first_folder];
    for _ in 0..MAX_OBJECT_FOLDERS {
        let Some(folder) = unchecked.pop() else { return Ok(()) };
        let folder = resolve_inside(&folder, workspace)?;
        resolve_inside(&folder.join("pack"), workspace)?;
        for alternate in read_paths(&folder.join("info/alternates"))? {
            match alternate.as_os_str().as_bytes() {
                [] | [b'#', ..] => {}
                // Git would undo the escapes in a quoted path, and so read another path than MELRA does.
                [b'"', ..] => return Err(TerminalError::GitRepositoryOutsideWorkspace),
                _ => unchecked.push(folder.join(alternate)),
            }
        }
    }
    Err(TerminalError::PathTooComplex)
}

/// Resolves the links in `path`, and refuses it if it leads out of the workspace.
fn resolve_inside(path: &Path, workspace: &Path) -> Result<PathBuf, TerminalError> {
    let destination = paths::trace(path)?.destination;
    if !destination.starts_with(workspace) {
        return Err(TerminalError::GitRepositoryOutsideWorkspace);
    }
    Ok(destination)
}
