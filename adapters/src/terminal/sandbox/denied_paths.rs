//! Finds the files and folders that rules, and the protection of secrets, keep from one command.
//!
//! The functions here block on the file system.

use std::{
    collections::BTreeSet,
    io,
    path::{Path, PathBuf},
};

use melra_core::policy::{
    CommandAccess,
    path_pattern::{PathPattern, PathRoots},
    secrets::is_secret_file,
};

use crate::{
    folder_listing::{is_rebuilt_folder, list_folder},
    terminal::paths,
};

/// The existing paths that a command is kept from, each with all that is below it.
#[derive(Debug, Default)]
pub(super) struct DeniedPaths {
    /// What the command can neither read nor change. Links are resolved.
    pub(super) hidden: BTreeSet<PathBuf>,
    /// What it cannot change. Links are resolved.
    pub(super) read_only: BTreeSet<PathBuf>,
    /// The links that lead to these. To replace one would be to replace what it leads to.
    pub(super) links: BTreeSet<PathBuf>,
}

#[derive(Clone, Copy, PartialEq)]
enum Denial {
    Hidden,
    ReadOnly,
}

/// How a pattern is matched against a path, which may be a folder.
type Matcher = fn(&PathPattern, &Path, bool, PathRoots<'_>) -> bool;

struct Search<'a> {
    access: &'a CommandAccess,
    roots: PathRoots<'a>,
    found: DeniedPaths,
}

/// Whether `access` denies any path, wherever it may be.
pub(super) fn has_denials(access: &CommandAccess) -> bool {
    access.hides_workspace_secrets || !access.hidden_paths.is_empty() || !access.unchangeable_paths.is_empty()
}

impl DeniedPaths {
    /// Searches where the patterns of `access` can match. With no pattern, this reads nothing.
    pub(super) fn find(access: &CommandAccess, roots: PathRoots<'_>) -> Self {
        let patterns = access.hidden_paths.iter().chain(&access.unchangeable_paths);
        let mut starts: BTreeSet<_> = patterns.flat_map(|pattern| pattern.search_starts(roots)).collect();
        if access.hides_workspace_secrets {
            starts.insert(roots.workspace.into());
        }

        let mut search = Search { access, roots, found: Self::default() };
        for start in starts {
            match start.metadata() {
                Ok(metadata) => search.walk(start, metadata.is_dir()),
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                    search.deny_locked_folder(start.ancestors().find(|above| above.exists()).unwrap_or(&start));
                }
                Err(_) => {}
            }
        }
        search.found
    }
}

impl Search<'_> {
    fn walk(&mut self, start: PathBuf, is_folder: bool) {
        // Each folder is kept with the denial that applies to it.
        let mut unvisited = Vec::new();
        let denial = self.check(&start, is_folder, None, PathPattern::matches);
        if is_folder {
            unvisited.push((start, denial));
        }

        while let Some((folder, denial)) = unvisited.pop() {
            if denial == Some(Denial::Hidden) || (denial.is_some() && !self.hides_anything()) {
                continue;
            }
            let entries = match list_folder(&folder) {
                Ok(entries) => entries,
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                    self.deny_locked_folder(&folder);
                    continue;
                }
                Err(_) => continue,
            };
            for (name, kind) in entries {
                let path = folder.join(&name);
                let leads_to_folder = kind.is_dir() || (kind.is_symlink() && path.is_dir());
                let denial = self.check(&path, leads_to_folder, denial, PathPattern::matches_entry);
                if kind.is_dir() && name != ".git" && !is_rebuilt_folder(&path) {
                    unvisited.push((path, denial));
                }
            }
        }
    }

    fn hides_anything(&self) -> bool {
        self.access.hides_workspace_secrets || !self.access.hidden_paths.is_empty()
    }

    /// Denies a folder that cannot be searched. An earlier command may have locked it, for this one to unlock.
    fn deny_locked_folder(&mut self, folder: &Path) {
        self.record(folder, if self.hides_anything() { Denial::Hidden } else { Denial::ReadOnly });
    }

    /// Returns the denial that applies to `path`, and records it unless it is that of the folder above.
    fn check(&mut self, path: &Path, is_folder: bool, inherited: Option<Denial>, is_match: Matcher) -> Option<Denial> {
        let CommandAccess { hides_workspace_secrets, hidden_paths, unchangeable_paths, .. } = self.access;
        let matches =
            |patterns: &[PathPattern]| patterns.iter().any(|rule| is_match(rule, path, is_folder, self.roots));
        let is_secret = || !is_folder && is_secret_file(path) && path.starts_with(self.roots.workspace);

        let denial = if matches(hidden_paths) || (*hides_workspace_secrets && is_secret()) {
            Denial::Hidden
        } else if inherited.is_none() && matches(unchangeable_paths) {
            Denial::ReadOnly
        } else {
            return inherited;
        };
        self.record(path, denial);
        Some(denial)
    }

    fn record(&mut self, path: &Path, denial: Denial) {
        let Ok(route) = paths::trace(path) else { return };
        let leads_above_workspace = self.roots.workspace.starts_with(&route.destination);
        // A link such as `secrets -> ..` would otherwise stop all work.
        if leads_above_workspace && !route.links.is_empty() {
            return;
        }

        let denied = if denial == Denial::Hidden { &mut self.found.hidden } else { &mut self.found.read_only };
        if leads_above_workspace {
            denied.insert(self.roots.workspace.into());
        }
        denied.insert(route.destination);
        self.found.links.extend(route.links);
    }
}
