//! Decides which processes share a scope's records. Only the `user` scope reaches from one project into another.

use std::{
    fs::{self, File},
    io::Read,
    path::{Path, PathBuf},
};

use melra_core::{
    location::{Host, WorkspaceLocation},
    operation::memory::Scope,
};

/// The most that is read of a file in which git keeps a path.
const MAX_POINTER_FILE_BYTES: u64 = 4096;

/// The folder that a scope's records belong to. Processes that get the same folder see the same records.
///
/// The path is empty for a scope that the whole home shares.
pub(super) fn scope_owner(scope: Scope, workspace: &Path) -> PathBuf {
    match scope {
        Scope::User => PathBuf::new(),
        Scope::Project | Scope::Procedural => repository_root(workspace).unwrap_or_else(|| workspace.into()),
        // These belong to no process or connection, because one process may plan a put, another execute it, and a third
        // need the record after a restart.
        Scope::Workspace | Scope::Session | Scope::Task => workspace.into(),
    }
}

/// Adds the machine's name to `owner` in a fleet, which is several machines that share one store. The same path on
/// another machine may be another project.
///
/// The founder, from whose store the fleet's was copied, keeps its plain paths and so its earlier records. An empty
/// `owner` stays empty, so the `user` scope is shared by every machine.
pub(super) fn qualify_by_host(owner: PathBuf, host: Option<&Host>) -> PathBuf {
    if owner.as_os_str().is_empty() || host.is_none_or(|host| host.founder) {
        return owner;
    }
    WorkspaceLocation { host, workspace: owner.to_string_lossy() }.storage_name().into()
}

/// The main folder of the git repository around `workspace`.
fn repository_root(workspace: &Path) -> Option<PathBuf> {
    // A repository of dotfiles does not make one project of everything in a user's folder.
    let user_folder = std::env::home_dir().map(|folder| crate::resolve_links(&folder));
    let mut folders = workspace.ancestors().take_while(|folder| Some(*folder) != user_folder.as_deref());
    let worktree = folders.find(|folder| folder.join(".git").exists())?;
    Some(main_checkout(worktree).unwrap_or_else(|| worktree.into()))
}

/// The main checkout that `worktree` is linked to, if it is a linked worktree.
///
/// The repository must name the worktree in turn, because anything can write a `.git` file.
fn main_checkout(worktree: &Path) -> Option<PathBuf> {
    let git_file = worktree.join(".git");
    let worktree_entry = read_pointer_file(&git_file, "gitdir: ")?;
    if read_pointer_file(&worktree_entry.join("gitdir"), "")? != git_file {
        return None;
    }

    let worktrees_folder = worktree_entry.parent().filter(|folder| folder.ends_with("worktrees"))?;
    let git_folder = worktrees_folder.parent()?;
    // A bare repository has no checkout around its git folder.
    let checkout = if git_folder.ends_with(".git") { git_folder.parent()? } else { git_folder };
    Some(checkout.into())
}

/// Reads the path that a regular file holds after `prefix`, and resolves it from the folder of that file.
fn read_pointer_file(file: &Path, prefix: &str) -> Option<PathBuf> {
    if !fs::symlink_metadata(file).ok()?.is_file() {
        return None;
    }
    let mut text = String::new();
    File::open(file).ok()?.take(MAX_POINTER_FILE_BYTES).read_to_string(&mut text).ok()?;
    let path = text.strip_prefix(prefix)?.trim_end();
    file.parent()?.join(path).canonicalize().ok()
}
