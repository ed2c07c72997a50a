//! Notices a command's changes to protected files: those that decide what runs later, outside any sandbox.
//!
//! Git's hooks and configuration and the settings of agent apps are such files. Landlock cannot keep a command from
//! part of a folder that it may write to, so they are compared before and after, and the receipt lists what changed.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, Metadata},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use sha2::{Digest, Sha256};

use super::{paths, repository::OuterRepository};
use crate::{AdapterContext, file::AGENT_SETTINGS};

/// The protected paths of a git checkout.
///
/// `commondir` tells git to take its configuration and hooks from another folder. `.git` itself counts only as a file
/// or a link, which names another repository.
const GIT_PATHS: [&str; 5] = [".git/hooks", ".git/config", ".git/config.worktree", ".git/commondir", ".git"];
/// The protected paths of a git directory outside the workspace. `gitdir` is the file that ties it to its checkout.
const OUTER_GIT_PATHS: [&str; 5] = ["hooks", "config", "config.worktree", "commondir", "gitdir"];
/// The most entries that are compared below one protected path.
const MAX_ENTRIES: usize = 256;
/// The most changed files that are listed one by one for one protected path.
const MAX_LISTED_CHANGES: usize = 20;
/// A larger file is compared by its inode and time of change, and not by its hash.
const MAX_HASHED_BYTES: u64 = 256 * 1024;

/// The state of the protected files before a command runs.
pub(crate) struct ProtectedFilesSnapshot {
    workspace: PathBuf,
    /// Each protected path, with what was found there. That is `None` if it was too much to compare.
    listings: Vec<(PathBuf, Option<Listing>)>,
}

/// The files and links at or below one protected path.
type Listing = BTreeMap<PathBuf, FileState>;

/// All that counts as a change in one file or link.
#[derive(PartialEq)]
struct FileState {
    /// What the link holds, if the entry is a link. The other fields then describe what it leads to.
    link_target: Option<PathBuf>,
    /// The type and permissions of the file.
    mode: u32,
    content: ContentId,
}

/// A value that changes when a file's content does.
#[derive(PartialEq)]
enum ContentId {
    /// The entry is not a regular file, so it has no content.
    NotAFile,
    Sha256([u8; 32]),
    /// The file is too large to hash, or unreadable. The time is that of its last change, which no program can set.
    Unhashed {
        inode: u64,
        changed_at_seconds: i64,
        changed_at_nanoseconds: i64,
    },
}

impl ProtectedFilesSnapshot {
    /// Records the protected files in the workspace's root, in `cwd` and in `outer_repository`. Blocks on the file
    /// system.
    pub(super) fn take(context: &AdapterContext, cwd: &Path, outer_repository: Option<&OuterRepository>) -> Self {
        let workspace = &context.policy.workspace;
        let home = &context.home;

        let mut protected = BTreeSet::new();
        for folder in BTreeSet::from([workspace.as_path(), cwd]) {
            protected.extend(AGENT_SETTINGS.iter().chain(&GIT_PATHS).map(|name| folder.join(name)));
        }
        // Of MELRA's home only the policy counts, because the rest changes with every task.
        protected.extend(context.reserved_paths().into_iter().filter(|path| path != home));
        protected.insert(home.join("policy.json"));
        protected.retain(|path| path.starts_with(workspace));

        if let Some(OuterRepository { git_dir, common_dir }) = outer_repository {
            protected.extend(OUTER_GIT_PATHS.iter().flat_map(|name| [git_dir.join(name), common_dir.join(name)]));
        }

        let mut listings = Vec::with_capacity(protected.len());
        for path in protected {
            let listing = list_files(&path);
            listings.push((path, listing));
        }
        Self { workspace: workspace.clone(), listings }
    }

    /// Returns the paths that were made, changed or removed since the snapshot. Blocks on the file system.
    ///
    /// A path in the workspace is given relative to it.
    pub(super) fn changed_paths(&self) -> Vec<String> {
        let mut changed = BTreeSet::new();
        for (root, before) in &self.listings {
            match changed_files(root, before.as_ref()) {
                Some(files) if files.len() <= MAX_LISTED_CHANGES => changed.extend(files),
                // A crowd of files must not hide one, so a folder too large to compare or to list is itself named.
                _ => {
                    changed.insert(root.clone());
                }
            }
        }
        let relative = changed.iter().map(|path| path.strip_prefix(&self.workspace).unwrap_or(path));
        relative.map(|path| path.to_string_lossy().into_owned()).collect()
    }
}

/// Returns the files at or below `root` that differ from `before`, or `None` if there were or are too many to compare.
fn changed_files(root: &Path, before: Option<&Listing>) -> Option<BTreeSet<PathBuf>> {
    let before = before?;
    let after = list_files(root)?;
    let all_files = before.keys().chain(after.keys());
    Some(all_files.filter(|path| before.get(*path) != after.get(*path)).cloned().collect())
}

/// Lists the files and links at or below `root`, following links.
///
/// Returns `None` if there are too many, or if a folder cannot be read.
fn list_files(root: &Path) -> Option<Listing> {
    let mut listing = Listing::new();
    let mut unvisited = vec![root.to_owned()];
    let mut entries_found = 0;
    while let Some(path) = unvisited.pop() {
        let Ok(mut metadata) = path.symlink_metadata() else { continue };
        let mut link_target = None;
        if metadata.is_symlink() {
            link_target = Some(fs::read_link(&path).unwrap_or_default());
            metadata = path.metadata().unwrap_or(metadata);
        }

        // The protected parts of a `.git` folder are listed by themselves, and the rest of it may change.
        if metadata.is_dir() && !path.ends_with(".git") {
            for entry in fs::read_dir(&path).ok()?.flatten() {
                entries_found += 1;
                if entries_found > MAX_ENTRIES {
                    return None;
                }
                unvisited.push(entry.path());
            }
        }

        if link_target.is_some() || !metadata.is_dir() {
            let content = identify_content(&path, &metadata);
            listing.insert(path, FileState { link_target, mode: metadata.mode(), content });
        }
    }
    Some(listing)
}

fn identify_content(path: &Path, metadata: &Metadata) -> ContentId {
    if !metadata.is_file() {
        return ContentId::NotAFile;
    }
    if metadata.len() <= MAX_HASHED_BYTES
        && let Ok(bytes) = paths::read_start(path, MAX_HASHED_BYTES + 1)
    {
        return ContentId::Sha256(Sha256::digest(bytes).into());
    }
    ContentId::Unhashed {
        inode: metadata.ino(),
        changed_at_seconds: metadata.ctime(),
        changed_at_nanoseconds: metadata.ctime_nsec(),
    }
}
