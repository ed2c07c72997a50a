//! Finds the entries below a folder that match a glob, in order, leaving out what git ignores and MELRA's own files.
//!
//! Walking in order lets a caller stop as soon as it has enough. Walking by folder handles follows no link, even in a
//! race.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    sync::Arc,
};

use melra_core::{adapter::DispatchHandle, policy::EntryFilter};
use rustix::fs::FileType;

use super::{
    gitignore::{GIT, GITIGNORE, GitFiles, IgnoreRules, is_tool_folder},
    glob::Glob,
    skipped::{SkipReason, Skipped},
};
use crate::file::{
    disk::{
        checked_path::CheckedPath,
        folder::{Folder, MAX_WALK_DEPTH},
    },
    error::Result,
    paths::workspace::Workspace,
};

/// An entry that a walk has found.
pub(crate) struct WalkEntry {
    pub(super) parent: Arc<Folder>,
    pub(super) name: OsString,
    pub(crate) kind: FileType,
    /// The entry's path, relative to the top of the walk.
    pub(crate) path: PathBuf,
}

/// A folder that the walk has entered and not yet finished.
struct OpenFolder {
    folder: Arc<Folder>,
    /// The folder's path, relative to the top of the walk.
    path: PathBuf,
    ignore_rules: IgnoreRules,
    remaining_entries: std::vec::IntoIter<(OsString, FileType)>,
}

impl OpenFolder {
    /// Reads and sorts the entries of `folder`, which lies at `path` below the absolute path `top`.
    fn read(folder: Folder, top: &Path, path: PathBuf, parent_rules: &IgnoreRules) -> Result<Self> {
        let mut entries = folder.entries()?.collect::<Result<Vec<_>>>()?;
        // With a slash after each folder's name, this is the order of whole paths.
        entries.sort_by_cached_key(|(name, kind)| {
            let suffix: &[u8] = if kind.is_dir() { b"/" } else { b"" };
            [name.as_encoded_bytes(), suffix].concat()
        });

        let has_entry = |wanted: &str| entries.iter().any(|(name, _)| name == wanted);
        let git_files = GitFiles { is_repository: has_entry(GIT), may_have_gitignore: has_entry(GITIGNORE) };
        let absolute: PathBuf = top.iter().chain(&path).collect();
        let ignore_rules = parent_rules.enter(&folder, &absolute, git_files);
        Ok(Self { folder: Arc::new(folder), path, ignore_rules, remaining_entries: entries.into_iter() })
    }
}

/// An iterator over a tree, depth first. It ends early, without an error, once the operation is told to stop.
pub(crate) struct TreeWalk<'a> {
    workspace: &'a Workspace,
    handle: &'a DispatchHandle,
    top: &'a CheckedPath,
    absolute_top: PathBuf,
    glob: Option<Glob>,
    filter: EntryFilter<'a>,
    /// The folders from the top down to the one that is being read.
    open_folders: Vec<OpenFolder>,
    /// What the walk has left out so far.
    pub(crate) skipped: Skipped,
    skips_tool_folders: bool,
}

impl<'a> TreeWalk<'a> {
    pub(crate) fn new(
        top: &'a CheckedPath,
        glob: Option<&str>,
        filter: EntryFilter<'a>,
        workspace: &'a Workspace,
        handle: &'a DispatchHandle,
    ) -> Result<Self> {
        let glob = glob.map(Glob::new).transpose()?;
        // Collecting the components drops the slash that the root's path ends in.
        let absolute_top: PathBuf = top.absolute().iter().collect();
        let folder = top.open_as_folder()?;
        let inherited_rules = IgnoreRules::inherited_by(&absolute_top, workspace.root());
        let top_folder = OpenFolder::read(folder, &absolute_top, PathBuf::new(), &inherited_rules)?;
        Ok(Self {
            workspace,
            handle,
            top,
            absolute_top,
            glob,
            filter,
            open_folders: vec![top_folder],
            skipped: Skipped::default(),
            skips_tool_folders: false,
        })
    }

    /// Makes the walk leave out tools' folders too, even where git does not ignore them.
    pub(crate) fn skipping_tool_folders(self) -> Self {
        Self { skips_tool_folders: true, ..self }
    }

    /// Makes the folder `entry` the next to be read, or notes that it cannot be.
    fn enter(&mut self, entry: &WalkEntry) {
        let Some(parent) = self.open_folders.last() else { return };
        let opened = entry
            .parent
            .open_child(&entry.name)
            .and_then(|folder| OpenFolder::read(folder, &self.absolute_top, entry.path.clone(), &parent.ignore_rules));
        match opened {
            Ok(folder) if self.open_folders.len() < MAX_WALK_DEPTH => self.open_folders.push(folder),
            // The folder has been removed since it was found.
            Err(error) if error.is_not_found() => {}
            _ => self.note_skipped(SkipReason::Unreadable, &entry.path),
        }
    }

    /// Records that `path`, which is relative to the top of the walk, was left out.
    pub(super) fn note_skipped(&mut self, reason: SkipReason, path: &Path) {
        self.skipped.add(reason, self.top.display_joined(path));
    }
}

impl Iterator for TreeWalk<'_> {
    type Item = WalkEntry;

    fn next(&mut self) -> Option<WalkEntry> {
        while !self.handle.is_stopped() {
            let current = self.open_folders.last_mut()?;
            let Some((name, kind)) = current.remaining_entries.next() else {
                self.open_folders.pop();
                continue;
            };
            let path = current.path.join(&name);
            let absolute = self.absolute_top.join(&path);

            // A folder that does not match may hold something that does, unless a negated glob excludes it.
            let matches_glob = self.glob.as_ref().is_none_or(|glob| glob.matches(&path));
            let is_excluded = !matches_glob && self.glob.as_ref().is_some_and(|glob| glob.is_negated);
            let should_enter = kind.is_dir() && !is_excluded;
            if name == GIT || (!matches_glob && !should_enter) {
                continue;
            }

            if let Some(omission) = self.filter.omission(&absolute, kind.is_dir()) {
                self.note_skipped(omission.into(), &path);
                continue;
            }
            let is_skipped_tool_folder = self.skips_tool_folders && kind.is_dir() && is_tool_folder(&absolute);
            if is_skipped_tool_folder || current.ignore_rules.ignores(&absolute, kind.is_dir()) {
                self.note_skipped(SkipReason::Ignored, &path);
                continue;
            }
            if !self.workspace.may_inspect(&absolute) {
                self.note_skipped(SkipReason::Reserved, &path);
                continue;
            }

            let entry = WalkEntry { parent: Arc::clone(&current.folder), name, kind, path };
            if should_enter {
                self.enter(&entry);
            }
            if matches_glob {
                return Some(entry);
            }
        }
        None
    }
}
