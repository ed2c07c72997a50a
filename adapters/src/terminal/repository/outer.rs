//! Finds a checkout's git directory if that lies outside the workspace, so that the sandbox can let git write there.
//!
//! An agent can write any `.git` file in the workspace. So a directory counts only on evidence from outside: it names
//! the checkout in turn, or it belongs to a folder above the workspace.

use std::{
    env,
    ffi::OsStr,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use melra_core::policy::{Mode, Policy};
use tokio::runtime::Handle;

use super::pointer_files::{read_first_path, read_gitdir_pointer};
use crate::terminal::paths::read_start;

/// How much of a repository's `config` file is read.
const MAX_CONFIG_BYTES: u64 = 1024 * 1024;

/// A repository whose git directory lies outside the workspace. Both paths have their links resolved.
#[derive(Debug, Clone)]
pub(crate) struct OuterRepository {
    /// The folder with the checkout's `HEAD` and index.
    pub(crate) git_dir: PathBuf,
    /// The folder with the objects, references, configuration and hooks. It is `git_dir`, or contains it.
    pub(crate) common_dir: PathBuf,
}

/// How far up a checkout is looked for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum SearchLimit {
    /// The workspace was a checkout when the adapter started, so none above it counts.
    Workspace,
    /// The workspace may be a folder inside a larger checkout.
    Ancestors,
}

/// Finds a workspace's [`SearchLimit`] once, before any command runs.
///
/// The limit is never looked at again, so that removing the workspace's `.git` opens no repository above it.
pub(crate) struct SearchLimitProbe {
    workspace: PathBuf,
    limit: OnceLock<SearchLimit>,
}

impl SearchLimitProbe {
    /// Starts to look at `workspace`. Inside a runtime that happens on a blocking thread, and the call returns at once.
    pub(crate) fn start(workspace: &Path) -> Arc<Self> {
        let probe = Arc::new(Self { workspace: workspace.to_owned(), limit: OnceLock::new() });
        if let Ok(runtime) = Handle::try_current() {
            let probe = probe.clone();
            runtime.spawn_blocking(move || probe.wait());
        } else {
            probe.wait();
        }
        probe
    }

    /// Returns the limit, and blocks on the file system if it is not known yet. Every command calls this before it
    /// runs.
    pub(crate) fn wait(&self) -> SearchLimit {
        let find_limit =
            || if has_git_entry(&self.workspace) { SearchLimit::Workspace } else { SearchLimit::Ancestors };
        *self.limit.get_or_init(find_limit)
    }
}

impl OuterRepository {
    /// Returns the repository that git would use in `cwd`, if it lies outside the workspace and can be trusted.
    /// Enforced mode trusts none. Blocks on the file system.
    pub(crate) fn find(policy: &Policy, cwd: &Path, limit: SearchLimit) -> Option<Self> {
        let workspace = &policy.workspace;
        if policy.rules.mode == Mode::Enforced {
            return None;
        }
        let checkout = cwd.ancestors().find(|folder| has_git_entry(folder))?;
        let is_above_workspace = !checkout.starts_with(workspace);
        if is_above_workspace && (limit == SearchLimit::Workspace || is_users_home(checkout)) {
            return None;
        }

        let git_entry = checkout.join(".git");
        let named_git_dir = read_gitdir_pointer(&git_entry).ok()?;
        let git_dir = checkout.join(named_git_dir.unwrap_or(git_entry)).canonicalize().ok()?;
        if git_dir.starts_with(workspace) {
            return None;
        }

        let common_dir = if is_worktree_dir_of(&git_dir, checkout) {
            // Git will be able to rewrite the `commondir` file, so the folder is taken from the layout instead.
            git_dir.parent()?.parent()?.to_owned()
        } else if is_above_workspace || is_submodule_dir_of(&git_dir, checkout) {
            git_dir.clone()
        } else {
            return None;
        };
        let is_repository = ["HEAD", "objects", "refs"].iter().all(|part| common_dir.join(part).exists());
        if is_repository { Some(Self { git_dir, common_dir }) } else { None }
    }
}

fn has_git_entry(folder: &Path) -> bool {
    folder.join(".git").symlink_metadata().is_ok()
}

/// Whether `folder` is the user's home. A repository there keeps their settings, and a project is rarely part of it.
fn is_users_home(folder: &Path) -> bool {
    env::home_dir().is_some_and(|home| leads_to(&home, folder))
}

/// Whether `git_dir` is `<repository>/worktrees/<name>`, and its `gitdir` file names the `.git` of `checkout`.
fn is_worktree_dir_of(git_dir: &Path, checkout: &Path) -> bool {
    let Ok(Some(named_git_entry)) = read_first_path(&git_dir.join("gitdir")) else { return false };
    git_dir.parent().and_then(Path::file_name) == Some(OsStr::new("worktrees"))
        && git_dir.join(named_git_entry).parent().is_some_and(|folder| leads_to(folder, checkout))
}

/// Whether the `core.worktree` that git wrote in the configuration of `git_dir` names `checkout`.
fn is_submodule_dir_of(git_dir: &Path, checkout: &Path) -> bool {
    let Ok(bytes) = read_start(&git_dir.join("config"), MAX_CONFIG_BYTES) else { return false };
    let config = String::from_utf8_lossy(&bytes);
    let mut work_trees = config.lines().filter_map(|line| line.trim().strip_prefix("worktree = "));
    work_trees.any(|work_tree| leads_to(&git_dir.join(work_tree.trim_matches('"')), checkout))
}

/// Whether `path` is `folder` once its links are resolved.
fn leads_to(path: &Path, folder: &Path) -> bool {
    path.canonicalize().is_ok_and(|destination| destination == folder)
}
