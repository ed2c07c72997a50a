//! Finds the git directory of a checkout that keeps it outside the workspace, so that git may write there.
//!
//! An agent can write any `.git` file in the workspace. So a directory counts only on evidence from outside: it names
//! the checkout in turn, or it belongs to a folder above the workspace.

use std::{
    env,
    ffi::OsStr,
    path::{Path, PathBuf},
};

use melra_core::policy::{Mode, Policy};

use super::{
    paths::read_start,
    repository::{gitdir_named_by, pointer},
};

const LONGEST_CONFIG: u64 = 1024 * 1024;

/// Both paths have their links resolved.
#[derive(Debug, Clone)]
pub(super) struct OuterRepository {
    /// The checkout's `HEAD` and index.
    pub(super) git_dir: PathBuf,
    /// The objects, references, configuration and hooks. It is `git_dir`, or holds it.
    pub(super) common_dir: PathBuf,
}

/// Whether a repository above the workspace may be the workspace's.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum SearchLimit {
    Workspace,
    Ancestors,
}

impl SearchLimit {
    /// Taken once, before any command runs, so that removing the workspace's `.git` opens no repository above it.
    pub(super) fn of(workspace: &Path) -> Self {
        if has_git_entry(workspace) { Self::Workspace } else { Self::Ancestors }
    }
}

impl OuterRepository {
    /// The one that git would use in `cwd`. Blocks on the file system.
    pub(super) fn find(policy: &Policy, cwd: &Path, limit: SearchLimit) -> Option<Self> {
        let workspace = &policy.workspace;
        if policy.rules.mode == Mode::Enforced {
            return None;
        }
        let checkout = cwd.ancestors().find(|folder| has_git_entry(folder))?;
        let is_above = !checkout.starts_with(workspace);
        if is_above && (limit == SearchLimit::Workspace || is_users_home(checkout)) {
            return None;
        }
        let entry = checkout.join(".git");
        let named = gitdir_named_by(&entry).ok()?;
        let git_dir = checkout.join(named.unwrap_or(entry)).canonicalize().ok()?;
        if git_dir.starts_with(workspace) {
            return None;
        }
        let common_dir = if is_worktree_of(&git_dir, checkout) {
            // Git can write the `commondir` file from now on, so the place is taken from the layout instead.
            git_dir.parent()?.parent()?.to_owned()
        } else if is_above || is_submodule_of(&git_dir, checkout) {
            git_dir.clone()
        } else {
            return None;
        };
        let is_repository = ["HEAD", "objects", "refs"].iter().all(|part| common_dir.join(part).exists());
        is_repository.then_some(Self { git_dir, common_dir })
    }
}

fn has_git_entry(folder: &Path) -> bool {
    folder.join(".git").symlink_metadata().is_ok()
}

/// A repository there keeps the user's settings, and a project below it is rarely part of it.
fn is_users_home(folder: &Path) -> bool {
    env::home_dir().is_some_and(|home| leads_to(&home, folder))
}

/// Whether `git_dir` is `<repository>/worktrees/<name>`, and its `gitdir` file names the checkout's `.git`.
fn is_worktree_of(git_dir: &Path, checkout: &Path) -> bool {
    let Some(named) = pointer(&git_dir.join("gitdir")).unwrap_or_default().into_iter().next() else { return false };
    git_dir.parent().and_then(Path::file_name) == Some(OsStr::new("worktrees"))
        && git_dir.join(named).parent().is_some_and(|folder| leads_to(folder, checkout))
}

/// Whether the `core.worktree` that git wrote in `git_dir` names the checkout.
fn is_submodule_of(git_dir: &Path, checkout: &Path) -> bool {
    let Ok(bytes) = read_start(&git_dir.join("config"), LONGEST_CONFIG) else { return false };
    let config = String::from_utf8_lossy(&bytes);
    let mut values = config.lines().filter_map(|line| line.trim().strip_prefix("worktree = "));
    values.any(|value| leads_to(&git_dir.join(value.trim_matches('"')), checkout))
}

fn leads_to(path: &Path, folder: &Path) -> bool {
    path.canonicalize().is_ok_and(|destination| destination == folder)
}
