//! The rules that say which paths an operation may use.
//!
//! A path must stay in the workspace, and keep out of MELRA's own files. A change must also keep out of `.git` and out
//! of the settings of agent apps.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use melra_core::policy::{UndoRetention, findings::PathKind};

use super::{
    app_settings::protected::ProtectedSettings,
    normalize::fold_case,
    resolve::{LastLink, Resolution},
};
use crate::{
    AdapterContext,
    file::{
        disk::checked_path::CheckedPath,
        error::{FileError, Result},
        snapshot::{coverage::Coverage, path::SnapshotPath},
    },
};

/// The workspace's root, with the rules and limits that policy sets for files.
#[derive(Debug)]
pub(crate) struct Workspace {
    root: Arc<Path>,
    /// Whether only what lies in the root may be touched. This is false in unsafe-local mode.
    pub(crate) is_confined: bool,
    pub(crate) max_file_bytes: u64,
    pub(crate) undo_retention: UndoRetention,
    coverage: Coverage,
    /// The paths that no operation may reach, case-folded, under every spelling that their links give them.
    reserved: Vec<PathBuf>,
    /// MELRA's home, case-folded. It is among the reserved paths.
    home: PathBuf,
    /// The one folder of the home that may be read, case-folded.
    artifacts: PathBuf,
    /// The settings of agent apps, which are looked for when the first change is checked.
    app_settings: OnceLock<ProtectedSettings>,
}

/// What an operation would do at a path. Each use has its own rules.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum PathUse {
    /// Read, list or describe what is there.
    Inspect,
    /// Write a file or make a folder.
    Create,
    /// Delete what is there, or move it away.
    Remove,
    /// Move something there, which may be a whole tree.
    MoveInto,
}

impl PathUse {
    /// Whether this use puts something at the path.
    fn adds_content(self) -> bool {
        matches!(self, Self::Create | Self::MoveInto)
    }

    /// Whether this use also changes everything below the path.
    fn affects_whole_tree(self) -> bool {
        matches!(self, Self::Remove | Self::MoveInto)
    }
}

impl Workspace {
    /// Blocks on the disk, to resolve the reserved paths.
    pub(crate) fn new(context: &AdapterContext) -> Self {
        let root = context.policy.workspace.as_path();
        let mut reserved = Vec::new();
        for path in context.reserved_paths() {
            reserved.extend(Resolution::new(root, &path, LastLink::Follow).spellings().map(fold_case));
        }

        let rules = &context.policy.rules;
        let home = fold_case(&context.home);
        Self {
            root: root.into(),
            is_confined: !rules.unhinged,
            max_file_bytes: rules.max_file_bytes,
            undo_retention: rules.undo,
            coverage: Coverage::new(context),
            reserved,
            artifacts: home.join("artifacts"),
            home,
            app_settings: OnceLock::new(),
        }
    }

    /// The paths that no operation may reach, case-folded. They stay reserved when the policy changes, so that a link
    /// which has been changed meanwhile does not release what it led to.
    pub(crate) fn reserved_paths(&self) -> &[PathBuf] {
        &self.reserved
    }

    pub(crate) fn also_reserving(mut self, folded_paths: &[PathBuf]) -> Self {
        self.reserved.extend_from_slice(folded_paths);
        self.reserved.sort_unstable();
        self.reserved.dedup();
        self
    }

    pub(crate) fn root(&self) -> &Path {
        &self.root
    }

    pub(crate) fn coverage(&self) -> &Coverage {
        &self.coverage
    }

    /// Gives access to a path that a snapshot names. No link is followed, so it leads there or nowhere.
    pub(crate) fn locate(&self, path: &SnapshotPath) -> Result<CheckedPath> {
        match path.as_path() {
            relative if relative.is_relative() => Ok(CheckedPath::new(Arc::clone(&self.root), relative.into())),
            _ if self.is_confined => Err(FileError::OutsideWorkspace),
            absolute => Ok(CheckedPath::outside_workspace(absolute)),
        }
    }

    /// Locates a path that a file operation named, unless it has since become one that no operation may change.
    pub(crate) fn locate_for_undo(&self, path: &SnapshotPath) -> Result<CheckedPath> {
        let located = self.locate(path)?;
        self.check_rules(&located.absolute(), PathUse::Remove)?;
        Ok(located)
    }

    /// Resolves `path`, and checks it against the rules for `path_use`, both as resolved and as it is spelt before each
    /// link is followed.
    pub(crate) fn check_path(&self, path: &str, path_use: PathUse, last_link: LastLink) -> Result<CheckedPath> {
        let resolution = Resolution::new(&self.root, Path::new(path), last_link);
        let checked = match resolution.path.strip_prefix(&self.root) {
            Ok(relative) => CheckedPath::new(Arc::clone(&self.root), relative.into()),
            Err(_) if self.is_confined => return Err(FileError::OutsideWorkspace),
            Err(_) => CheckedPath::outside_workspace(&resolution.path),
        };
        // Changing the root itself would change the folder above it.
        if checked.is_root() && path_use != PathUse::Inspect {
            return Err(FileError::OutsideWorkspace);
        }
        for spelling in resolution.spellings() {
            self.check_rules(spelling, path_use)?;
        }

        // The system's own errors come after the rules, because they would tell what lies in a forbidden place.
        if let Some(errno) = resolution.error {
            return Err(errno.into());
        }
        if resolution.has_dangling_link && path_use.adds_content() {
            return Err(FileError::DanglingLink);
        }
        Ok(checked)
    }

    /// Whether a walk may look at `path`, which is absolute and was reached without following a link.
    pub(crate) fn may_inspect(&self, path: &Path) -> bool {
        self.check_rules(path, PathUse::Inspect).is_ok()
    }

    /// Whether a path that was checked for one use would also pass for `path_use`.
    pub(crate) fn allows(&self, path: &CheckedPath, path_use: PathUse) -> bool {
        self.check_rules(&path.absolute(), path_use).is_ok()
    }

    /// Says whether the absolute `path` is one of MELRA's own or, if it would be changed, an agent app's settings.
    pub(crate) fn protection_of(&self, path: &Path, path_use: PathUse) -> Option<PathKind> {
        let folded_path = fold_case(path);
        if self.is_reserved(&folded_path, path_use) {
            return Some(PathKind::Reserved);
        }
        (path_use != PathUse::Inspect && self.changes_app_settings(&folded_path, path_use))
            .then_some(PathKind::Settings)
    }

    /// Checks one spelling of an absolute path.
    fn check_rules(&self, path: &Path, path_use: PathUse) -> Result<()> {
        let folded_path = fold_case(path);
        if self.is_reserved(&folded_path, path_use) {
            return Err(FileError::Reserved);
        }
        if self.is_confined && path_use.adds_content() && self.is_git_metadata(path) {
            return Err(FileError::GitMetadata);
        }
        if path_use != PathUse::Inspect && self.changes_app_settings(&folded_path, path_use) {
            return Err(FileError::AppSettings);
        }
        Ok(())
    }

    fn is_reserved(&self, folded_path: &Path, path_use: PathUse) -> bool {
        let reads_artifact = path_use == PathUse::Inspect && folded_path.starts_with(&self.artifacts);
        self.reserved.iter().any(|reserved| {
            if reads_artifact && *reserved == self.home {
                return false;
            }
            folded_path.starts_with(reserved) || (path_use.affects_whole_tree() && reserved.starts_with(folded_path))
        })
    }

    fn is_git_metadata(&self, path: &Path) -> bool {
        let Ok(relative) = path.strip_prefix(&self.root) else { return false };
        relative.iter().any(|name| name.eq_ignore_ascii_case(".git"))
    }

    fn changes_app_settings(&self, folded_path: &Path, path_use: PathUse) -> bool {
        let reachable = if self.is_confined { self.root() } else { Path::new("/") };
        let settings = self.app_settings.get_or_init(|| ProtectedSettings::discover(&self.root, reachable));
        settings.covers(folded_path) || (path_use.affects_whole_tree() && settings.may_lie_below(folded_path))
    }
}
