//! Notices changes to the files in the workspace that decide what runs later, outside any sandbox.
//!
//! Landlock cannot keep a command from part of a folder that it may write to, so these are compared instead.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File, Metadata},
    io::Read,
    os::unix::fs::{MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use sha2::{Digest, Sha256};

use super::outer_repository::OuterRepository;
use crate::{AdapterContext, file::AGENT_SETTINGS};

/// `commondir` tells git to take its configuration and hooks from another folder.
const GIT: [&str; 4] = [".git/hooks", ".git/config", ".git/config.worktree", ".git/commondir"];
/// The same for a git directory outside the workspace, with the file that ties it to its checkout.
const OUTER_GIT: [&str; 5] = ["hooks", "config", "config.worktree", "commondir", "gitdir"];
/// These three limits are for each protected path.
const MOST_ENTRIES: usize = 256;
const MOST_NAMED: usize = 20;
const LARGEST_HASHED: u64 = 256 * 1024;

pub(super) struct Snapshot {
    workspace: PathBuf,
    before: Vec<(PathBuf, Option<Tree>)>,
}

type Tree = BTreeMap<PathBuf, State>;

#[derive(PartialEq)]
struct State {
    link: Option<PathBuf>,
    mode: u32,
    content: Content,
}

#[derive(PartialEq)]
enum Content {
    Nothing,
    Sha256([u8; 32]),
    /// Of a file too large to hash: its inode and the time of its last change, which no program can set.
    Stamp(u64, i64, i64),
}

impl Snapshot {
    /// Covers the workspace's root, `cwd` and `outer`. Blocks on the file system.
    pub(super) fn take(surroundings: &AdapterContext, cwd: &Path, outer: Option<&OuterRepository>) -> Self {
        let workspace = &surroundings.policy.workspace;
        let home = &surroundings.home;
        let names = || AGENT_SETTINGS.iter().chain(&GIT).chain(&[".git"]);
        let folders = BTreeSet::from([workspace.as_path(), cwd]);
        let settings = folders.into_iter().flat_map(|folder| names().map(move |name| folder.join(name)));
        // The rest of the home changes with every task.
        let reserved = surroundings.reserved_paths().into_iter().filter(|path| path != home);
        let paths = settings.chain(reserved).chain([home.join("policy.json")]);
        let mut paths: BTreeSet<_> = paths.filter(|path| path.starts_with(workspace)).collect();
        if let Some(OuterRepository { git_dir, common_dir }) = outer {
            paths.extend(OUTER_GIT.iter().flat_map(|name| [git_dir.join(name), common_dir.join(name)]));
        }
        let before = paths.into_iter().map(|path| (path.clone(), tree(&path))).collect();
        Self { workspace: workspace.clone(), before }
    }

    /// What was made, changed or removed since, from the workspace's root if it lies there. Blocks on the file system.
    pub(super) fn changes(&self) -> Vec<String> {
        let mut changed = BTreeSet::new();
        for (root, before) in &self.before {
            let now = tree(root);
            let differing = before.as_ref().zip(now.as_ref()).map(|(before, now)| {
                let paths = before.keys().chain(now.keys());
                paths.filter(|path| before.get(*path) != now.get(*path)).cloned().collect::<BTreeSet<_>>()
            });
            // A crowd of files must not hide one, so a folder too large to compare or to list is itself named.
            changed
                .extend(differing.filter(|paths| paths.len() <= MOST_NAMED).unwrap_or_else(|| [root.clone()].into()));
        }
        let shown = |path: &PathBuf| path.strip_prefix(&self.workspace).unwrap_or(path).to_string_lossy().into_owned();
        changed.iter().map(shown).collect()
    }
}

/// The files and links at or below `root`, with links followed. `None` if there are too many.
fn tree(root: &Path) -> Option<Tree> {
    let mut tree = Tree::new();
    let mut ahead = vec![root.to_owned()];
    let mut seen = 0;
    while let Some(path) = ahead.pop() {
        let Ok(found) = path.symlink_metadata() else { continue };
        let link = found.is_symlink().then(|| fs::read_link(&path).unwrap_or_default());
        let found = if link.is_some() { path.metadata().unwrap_or(found) } else { found };
        // `.git` counts only as a file or link that names another repository.
        if found.is_dir() && !path.ends_with(".git") {
            let entries = fs::read_dir(&path).ok()?.flatten().take(MOST_ENTRIES + 1);
            ahead.extend(entries.map(|entry| entry.path()).inspect(|_| seen += 1));
        }
        if seen > MOST_ENTRIES {
            return None;
        } else if link.is_some() || !found.is_dir() {
            let content = if found.is_file() { content(&path, &found) } else { Content::Nothing };
            tree.insert(path, State { link, mode: found.mode(), content });
        }
    }
    Some(tree)
}

fn content(path: &Path, found: &Metadata) -> Content {
    let hash = || {
        // It may have become a pipe since it was looked at.
        let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path).ok()?;
        let mut bytes = Vec::new();
        file.take(LARGEST_HASHED + 1).read_to_end(&mut bytes).ok()?;
        Some(Content::Sha256(Sha256::digest(bytes).into()))
    };
    let hashed = (found.len() <= LARGEST_HASHED).then(hash).flatten();
    hashed.unwrap_or(Content::Stamp(found.ino(), found.ctime(), found.ctime_nsec()))
}
