//! Who shares a scope's records. Only `user` reaches from one project into another.

use std::{
    fs::{self, File},
    io::Read,
    path::{Path, PathBuf},
};

use melra_core::{
    operation::memory::Scope,
    place::{Host, Place},
};

const LONGEST_PATH: u64 = 4096;

/// Processes for which this is the same see the same records. Empty for the whole home.
pub(super) fn owner(scope: Scope, workspace: &Path) -> PathBuf {
    match scope {
        Scope::User => PathBuf::new(),
        Scope::Project | Scope::Procedural => repository(workspace).unwrap_or_else(|| workspace.into()),
        // No process or connection: one may plan a put, another execute it, and a third need it after a restart.
        Scope::Workspace | Scope::Session | Scope::Task => workspace.into(),
    }
}

/// The same path on another machine may be another project. What is the whole home's is the whole fleet's.
pub(super) fn in_fleet(owner: PathBuf, host: Option<&Host>) -> PathBuf {
    if owner.as_os_str().is_empty() || host.is_none_or(|host| host.founder) {
        return owner;
    }
    Place { host, workspace: owner.to_string_lossy() }.name().into()
}

/// The main folder of the git repository around `workspace`.
fn repository(workspace: &Path) -> Option<PathBuf> {
    // A repository of dotfiles does not make one project of everything in a user's folder.
    let user_folder = std::env::home_dir().map(|folder| crate::resolved(&folder));
    let mut folders = workspace.ancestors().take_while(|folder| Some(*folder) != user_folder.as_deref());
    let top = folders.find(|folder| folder.join(".git").exists())?;
    Some(main_checkout(top).unwrap_or_else(|| top.into()))
}

/// What `top` is a linked worktree of. The repository must name it in turn, as anything can write a `.git` file.
fn main_checkout(top: &Path) -> Option<PathBuf> {
    let pointer = top.join(".git");
    let entry = follow(&pointer, "gitdir: ")?;
    if follow(&entry.join("gitdir"), "")? != pointer {
        return None;
    }
    let shared = entry.parent().filter(|folder| folder.ends_with("worktrees"))?.parent()?;
    Some(if shared.ends_with(".git") { shared.parent()? } else { shared }.into())
}

/// The path that a file holds after `label`.
fn follow(file: &Path, label: &str) -> Option<PathBuf> {
    fs::symlink_metadata(file).ok().filter(fs::Metadata::is_file)?;
    let mut text = String::new();
    File::open(file).ok()?.take(LONGEST_PATH).read_to_string(&mut text).ok()?;
    file.parent()?.join(text.strip_prefix(label)?.trim_end()).canonicalize().ok()
}
