//! Finds what the paths that an operation names really are, for policy: where their links and globs lead, what lies
//! below a folder that is deleted, and which of them are special.
//!
//! Everything here blocks on the disk, and changes nothing.

mod app_calls;
mod globs;

use std::{
    fs::{self, Metadata},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
};

use melra_core::{
    operation::Operation,
    policy::{
        Policy,
        commands::{PathAction, WordForm, targets::resolve_dots},
        findings::{FoundPath, NamedPath, PathKind},
    },
};

pub use self::app_calls::AppCallSurveyor;
use super::{
    paths::{
        resolve::{LastLink, Resolution},
        workspace::{PathUse, Workspace},
    },
    snapshot::path::SnapshotPath,
};
use crate::{AdapterContext, folder_listing::is_rebuilt_folder, terminal::PathsRunByGit};

/// The most entries that are looked at for one operation, which is as many as a snapshot takes.
const MAX_VISITED_ENTRIES: usize = 1_000_000;
/// Once an operation has this many paths, its other globs are judged as they are spelt.
const MAX_FOUND_PATHS: usize = 10_000;

/// Finds the paths of the operations of another adapter, such as commands.
///
/// Finding agent apps' settings takes thousands of system calls, so the workspace is kept while its policy is in force.
#[derive(Default)]
pub(crate) struct NamedPathFinder(Mutex<Option<(Arc<Policy>, Arc<Workspace>)>>);

impl NamedPathFinder {
    pub(crate) fn find(&self, context: &AdapterContext, operation: &Operation) -> Vec<FoundPath> {
        let named = context.policy.named_paths(operation);
        if named.is_empty() {
            return Vec::new();
        }
        find_paths(&self.workspace(context), &context.policy, &named)
    }

    fn workspace(&self, context: &AdapterContext) -> Arc<Workspace> {
        let mut kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        kept.take_if(|(policy, _)| !Arc::ptr_eq(policy, &context.policy));
        let (_, workspace) = kept.get_or_insert_with(|| (context.policy.clone(), Arc::new(Workspace::new(context))));
        workspace.clone()
    }
}

pub(super) fn find_paths(workspace: &Workspace, policy: &Policy, named: &[NamedPath]) -> Vec<FoundPath> {
    let mut finder = PathFinder {
        workspace,
        policy,
        run_by_git: PathsRunByGit::default(),
        entries_left: MAX_VISITED_ENTRIES,
        found: Vec::new(),
    };
    for path in named {
        // A search of a whole tree is not stopped by what it may meet there. The sandbox hides that from it.
        let is_search = path.action <= PathAction::Read && path.text.contains("**");
        let matches = if path.form == WordForm::Glob && !is_search && finder.found.len() < MAX_FOUND_PATHS {
            globs::expand(&path.start, &path.text, &mut finder.entries_left)
        } else {
            Vec::new()
        };
        if matches.is_empty() {
            finder.add(path, &path.start.join(&path.text), path.form == WordForm::Literal);
        }
        for matched in matches {
            finder.add(path, &matched, true);
        }
    }
    finder.found
}

struct PathFinder<'a> {
    workspace: &'a Workspace,
    policy: &'a Policy,
    run_by_git: PathsRunByGit,
    entries_left: usize,
    found: Vec<FoundPath>,
}

impl PathFinder<'_> {
    /// Adds the absolute `path`, which is `named` or a match of it.
    fn add(&mut self, named: &NamedPath, path: &Path, is_exact: bool) {
        // Deleting a link leaves what it leads to, unless a slash follows its name.
        let keeps_link = named.action == PathAction::Delete && !named.text.ends_with('/');
        let last_link = if keeps_link { LastLink::Keep } else { LastLink::Follow };
        let resolved = Resolution::new(self.workspace.root(), path, last_link).path;
        let metadata = resolved.symlink_metadata().ok();

        let mut found = FoundPath { spelt: resolve_dots(path), resolved, is_exact, ..named.as_spelt() };
        found.is_folder = metadata.as_ref().map_or(found.is_folder, Metadata::is_dir);
        found.is_missing = metadata.is_none() && is_exact;
        found.kind = self.kind_of(&found, metadata.as_ref());
        if named.action == PathAction::Delete
            && named.is_recursive
            && found.is_folder
            && found.resolved.starts_with(self.workspace.root())
        {
            self.add_entries_below(&found);
        }
        self.found.push(found);
    }

    fn kind_of(&mut self, found: &FoundPath, metadata: Option<&Metadata>) -> PathKind {
        let path_use = match found.action {
            // The workspace may hold MELRA's files, and a command such as `git clean` names all of it.
            PathAction::Delete if found.resolved != self.workspace.root() => PathUse::Remove,
            PathAction::Write => PathUse::Create,
            _ => PathUse::Inspect,
        };
        let is_inside = found.resolved.starts_with(self.workspace.root());
        // A folder outside that merely holds a protected path, such as the user's home, is asked about and not denied.
        let path_use = if path_use == PathUse::Remove && !is_inside { PathUse::Create } else { path_use };
        if let Some(kind) = found.spellings().find_map(|path| self.workspace.protection_of(path, path_use)) {
            return kind;
        }
        if found.action == PathAction::Write && self.run_by_git.includes(&found.resolved, self.workspace.root()) {
            return PathKind::RunByGit;
        }
        match metadata {
            Some(metadata) if found.is_changed() && self.is_unrecoverable(&found.resolved, metadata) => {
                PathKind::Unrecoverable
            }
            _ => PathKind::Ordinary,
        }
    }

    /// Whether no snapshot keeps what is at `path` in the workspace. What a tool rebuilds is no loss.
    fn is_unrecoverable(&self, path: &Path, metadata: &Metadata) -> bool {
        let Ok(relative) = path.strip_prefix(self.workspace.root()) else { return false };
        let snapshot_path = SnapshotPath::from_bytes(relative.as_os_str().as_bytes());
        let coverage = self.workspace.coverage();
        let is_left_out = coverage.is_within_excluded(&snapshot_path, metadata.is_dir())
            || metadata.is_file() && coverage.is_too_large(&snapshot_path, metadata.len());
        let mut folders = path.ancestors().take_while(|folder| *folder != self.workspace.root());
        is_left_out && !folders.any(is_rebuilt_folder)
    }

    /// Adds the entries below a deleted folder that a rule is about, and the first one that could not be put back.
    fn add_entries_below(&mut self, top: &FoundPath) {
        let mut has_found_loss = top.kind == PathKind::Unrecoverable;
        // What names the whole workspace, as `git clean` does, deletes only a part, so the sandbox is left to limit it.
        let restrictions = if top.resolved == self.workspace.root() {
            self.policy.unmasked_restriction_filter()
        } else {
            self.policy.restriction_filter()
        };
        let mut folders: Vec<PathBuf> = vec![top.resolved.clone()];
        while let Some(folder) = folders.pop() {
            if folder != self.workspace.root() && is_rebuilt_folder(&folder) {
                continue;
            }
            for entry in fs::read_dir(&folder).into_iter().flatten().flatten() {
                let Some(entries_left) = self.entries_left.checked_sub(1) else { return };
                self.entries_left = entries_left;
                let Ok(metadata) = entry.metadata() else { continue };
                let (path, is_folder) = (entry.path(), metadata.is_dir());

                let is_lost = !has_found_loss && self.is_unrecoverable(&path, &metadata);
                has_found_loss |= is_lost;
                let is_restricted = restrictions.omission(&path, is_folder).is_some();
                if is_lost || is_restricted {
                    let kind = if is_lost { PathKind::Unrecoverable } else { PathKind::Ordinary };
                    let (spelt, resolved) = (path.clone(), path.clone());
                    self.found.push(FoundPath { spelt, resolved, is_folder, is_below: true, kind, ..top.clone() });
                }
                if is_folder {
                    folders.push(path);
                }
            }
        }
    }
}
