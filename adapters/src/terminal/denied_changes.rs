//! Notices that a command changed a path which a rule keeps from it.
//!
//! The sandbox cannot protect a path that does not exist yet, cannot stop only deletions, and on some systems protects
//! no path. So what it leaves open is listed before the command and after it.
//!
//! Everything here blocks on the file system.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::Metadata,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use melra_core::{
    policy::{CommandAccess, Policy, path_pattern::PathPattern},
    snapshot::summary::MAX_LISTED_PATHS,
};

use crate::folder_listing::{is_rebuilt_folder, list_folder};

/// The files that one command must leave as they are, as they were before it.
pub(super) struct DeniedFiles {
    policy: Arc<Policy>,
    unchangeable: Vec<PathPattern>,
    undeletable: Vec<PathPattern>,
    /// What the sandbox protects, so that any change there is somebody else's.
    masked: BTreeSet<PathBuf>,
    before: BTreeMap<PathBuf, EntryState>,
}

struct WalkedEntry {
    path: PathBuf,
    is_folder: bool,
    is_denied: bool,
    /// Whether it is a folder whose entries are looked at.
    is_searched: bool,
}

#[derive(PartialEq)]
enum EntryState {
    Folder,
    /// Any change to the file changes this, because no program can set the time of the last change.
    File {
        inode: u64,
        size: u64,
        changed_at: (i64, i64),
    },
}

impl EntryState {
    fn of(metadata: &Metadata) -> Self {
        if metadata.is_dir() {
            return Self::Folder;
        }
        Self::File {
            inode: metadata.ino(),
            size: metadata.len(),
            changed_at: (metadata.ctime(), metadata.ctime_nsec()),
        }
    }
}

impl DeniedFiles {
    /// Returns `None` if no rule keeps the command from changing a path.
    pub(super) fn record(
        policy: &Arc<Policy>,
        access: &CommandAccess,
        has_masks: impl FnOnce() -> bool,
    ) -> Option<Self> {
        if access.unchangeable_paths.is_empty() && access.undeletable_paths.is_empty() {
            return None;
        }
        let mut this = Self {
            policy: policy.clone(),
            unchangeable: access.unchangeable_paths.clone(),
            undeletable: access.undeletable_paths.clone(),
            masked: BTreeSet::new(),
            before: BTreeMap::new(),
        };
        let has_masks = has_masks();
        let mut masked = BTreeSet::new();
        this.before = this.list(|path, is_folder| {
            let is_masked = has_masks && this.matches(&this.unchangeable, path, is_folder);
            masked.extend(is_masked.then(|| path.to_owned()));
            is_masked
        });
        this.masked = masked;
        Some(this)
    }

    /// The first of the paths that were changed against a rule, from the workspace. A folder is named only if nothing
    /// in it is.
    pub(super) fn changed(&self) -> Vec<String> {
        let after = self.list(|path, _| self.masked.contains(path));
        let mut changed: BTreeSet<_> = self.before.keys().filter(|path| !after.contains_key(*path)).collect();
        for (path, state) in &after {
            let is_new = self.before.get(path) != Some(state);
            if is_new && self.matches(&self.unchangeable, path, *state == EntryState::Folder) {
                changed.insert(path);
            }
        }

        let folders: BTreeSet<_> = changed.iter().filter_map(|path| path.parent()).collect();
        let innermost = changed.iter().filter(|path| !folders.contains(path.as_path()));
        let relative = innermost.filter_map(|path| path.strip_prefix(&self.policy.workspace).ok());
        relative.map(|path| path.to_string_lossy().into_owned()).take(MAX_LISTED_PATHS).collect()
    }

    /// Lists what any pattern matches in the workspace. A path that `is_skipped` is left out with all below it.
    fn list(&self, mut is_skipped: impl FnMut(&Path, bool) -> bool) -> BTreeMap<PathBuf, EntryState> {
        let roots = self.policy.path_roots();
        let patterns = || self.unchangeable.iter().chain(&self.undeletable);
        let starts: BTreeSet<_> = patterns().flat_map(|pattern| pattern.search_starts(roots)).collect();
        let mut unvisited = Vec::new();
        for path in starts.into_iter().filter(|start| start.starts_with(roots.workspace)) {
            let is_folder = path.is_dir();
            let is_denied = patterns().any(|pattern| pattern.matches(&path, is_folder, roots));
            unvisited.push(WalkedEntry { path, is_folder, is_denied, is_searched: is_folder });
        }

        let mut listed = BTreeMap::new();
        while let Some(entry) = unvisited.pop() {
            if entry.is_denied && is_skipped(&entry.path, entry.is_folder) {
                continue;
            }
            if entry.is_denied
                && let Ok(metadata) = entry.path.symlink_metadata()
            {
                listed.insert(entry.path.clone(), EntryState::of(&metadata));
            }
            if !entry.is_searched {
                continue;
            }
            for (name, kind) in list_folder(&entry.path).unwrap_or_default() {
                let (path, is_folder) = (entry.path.join(&name), kind.is_dir());
                let is_denied =
                    entry.is_denied || patterns().any(|pattern| pattern.matches_entry(&path, is_folder, roots));
                let is_searched = is_folder && name != ".git" && !is_rebuilt_folder(&path);
                // A folder such as `__pycache__` may appear inside a denied one without anyone meaning it to.
                let is_incidental = is_folder && !is_searched && entry.is_denied;
                if is_searched || is_denied && !is_incidental {
                    unvisited.push(WalkedEntry { path, is_folder, is_denied, is_searched });
                }
            }
        }
        listed
    }

    fn matches(&self, patterns: &[PathPattern], path: &Path, is_folder: bool) -> bool {
        patterns.iter().any(|pattern| pattern.matches(path, is_folder, self.policy.path_roots()))
    }
}
