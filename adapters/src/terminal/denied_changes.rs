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
    before: BTreeMap<PathBuf, FileVersion>,
}

/// Any change to a file changes this, because no program can set the time of the last change.
#[derive(PartialEq)]
struct FileVersion {
    inode: u64,
    size: u64,
    changed_at: (i64, i64),
}

impl FileVersion {
    fn of(metadata: &Metadata) -> Self {
        Self { inode: metadata.ino(), size: metadata.len(), changed_at: (metadata.ctime(), metadata.ctime_nsec()) }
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

    /// The first of the files that were changed against a rule, as paths from the workspace.
    pub(super) fn changed(&self) -> Vec<String> {
        let after = self.list(|path, _| self.masked.contains(path));
        let deleted = self.before.keys().filter(|path| !after.contains_key(*path));
        let written = after.iter().filter(|(path, version)| self.before.get(*path) != Some(version));
        let written = written.map(|(path, _)| path).filter(|path| self.matches(&self.unchangeable, path, false));
        let relative = deleted.chain(written).filter_map(|path| path.strip_prefix(&self.policy.workspace).ok());
        relative.map(|path| path.to_string_lossy().into_owned()).take(MAX_LISTED_PATHS).collect()
    }

    /// Lists the files in the workspace that any pattern matches. A path that `is_skipped` is left out with all below it.
    fn list(&self, mut is_skipped: impl FnMut(&Path, bool) -> bool) -> BTreeMap<PathBuf, FileVersion> {
        let patterns = self.unchangeable.iter().chain(&self.undeletable);
        let starts: BTreeSet<_> =
            patterns.flat_map(|pattern| pattern.search_starts(self.policy.path_roots())).collect();
        let starts = starts.into_iter().filter(|start| start.starts_with(&self.policy.workspace));
        let mut unvisited: Vec<_> = starts.map(|start| (start.is_dir(), start)).collect();

        let mut files = BTreeMap::new();
        while let Some((is_folder, path)) = unvisited.pop() {
            let is_denied =
                [&self.unchangeable, &self.undeletable].iter().any(|patterns| self.matches(patterns, &path, is_folder));
            if is_denied && is_skipped(&path, is_folder) {
                continue;
            }
            if is_folder {
                let entries = list_folder(&path).unwrap_or_default();
                let entries = entries.into_iter().map(|(name, kind)| (kind.is_dir(), path.join(name)));
                // A folder such as `__pycache__` may appear inside a denied one without anyone meaning it to.
                let is_left_out = |folder: &Path| folder.ends_with(".git") || is_rebuilt_folder(folder);
                unvisited.extend(entries.filter(|(is_folder, entry)| !is_folder || !is_left_out(entry)));
            } else if is_denied && let Ok(metadata) = path.symlink_metadata() {
                files.insert(path, FileVersion::of(&metadata));
            }
        }
        files
    }

    fn matches(&self, patterns: &[PathPattern], path: &Path, is_folder: bool) -> bool {
        patterns.iter().any(|pattern| pattern.matches(path, is_folder, self.policy.path_roots()))
    }
}
