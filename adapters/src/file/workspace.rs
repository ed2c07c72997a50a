//! Which paths an operation may name.

use std::{
    ffi::OsStr,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use melra_core::{
    operation::{FileOp, file::FileAction},
    policy::UndoRetention,
};

use super::{
    error::{FileError, Result},
    harness::HarnessFiles,
    place::Place,
    trace::{LastLink, Trace},
};
use crate::AdapterContext;

#[derive(Debug)]
pub(super) struct Workspace {
    root: Arc<Path>,
    /// Whether only what lies in the root may be touched. It is not so in unsafe-local mode.
    confined: bool,
    pub(super) max_file_bytes: u64,
    pub(super) undo: UndoRetention,
    /// Folded, as are the next two, and under every spelling.
    reserved: Vec<PathBuf>,
    home: PathBuf,
    artifacts: PathBuf,
    harness: OnceLock<HarnessFiles>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Look,
    /// Write or mkdir.
    Create,
    /// Delete, or the source of a move.
    Remove,
    /// The destination of a move, which may bring a whole tree.
    Receive,
}

/// The paths of one operation.
pub(super) struct Places {
    pub(super) path: Place,
    destination: Option<Place>,
}

impl Places {
    pub(super) fn destination(&self) -> Result<&Place> {
        self.destination.as_ref().ok_or(FileError::NoDestination)
    }

    pub(super) fn all(&self) -> Vec<&Place> {
        [&self.path].into_iter().chain(&self.destination).collect()
    }

    pub(super) fn targets(&self) -> Vec<String> {
        self.all().into_iter().map(Place::shown).collect()
    }
}

/// `path` in lower case, because on many file systems every case names the same file.
pub(super) fn folded(path: &Path) -> PathBuf {
    path.to_string_lossy().to_uppercase().to_lowercase().into()
}

impl Workspace {
    pub(super) fn new(surroundings: &AdapterContext) -> Self {
        let root = surroundings.policy.workspace.as_path();
        let mut reserved = Vec::new();
        for path in surroundings.reserved_paths() {
            reserved.extend(Trace::new(root, &path, LastLink::Follow).spellings().map(folded));
        }
        let home = folded(&surroundings.home);
        Self {
            root: root.into(),
            confined: !surroundings.policy.rules.unhinged,
            max_file_bytes: surroundings.policy.rules.max_file_bytes,
            undo: surroundings.policy.rules.undo,
            reserved,
            artifacts: home.join("artifacts"),
            home,
            harness: OnceLock::new(),
        }
    }

    pub(super) fn root(&self) -> &Path {
        &self.root
    }

    /// Not for an undo, whose places are in its keepsake.
    pub(super) fn places(&self, operation: &FileOp) -> Result<Places> {
        let (purpose, last_link) = match operation.action() {
            FileAction::List | FileAction::Read | FileAction::Hash | FileAction::Search => {
                (Purpose::Look, LastLink::Follow)
            }
            FileAction::Stat => (Purpose::Look, LastLink::Keep),
            FileAction::Write | FileAction::Edit | FileAction::Mkdir => (Purpose::Create, LastLink::Follow),
            FileAction::Move | FileAction::Delete | FileAction::Undo => (Purpose::Remove, LastLink::Keep),
        };
        let path = self.place(operation.path().ok_or(FileError::WrongKind)?, purpose, last_link)?;
        if path.is_root() && self.confined && !matches!(operation.action(), FileAction::List | FileAction::Search) {
            return Err(FileError::Outside);
        }
        let destination = operation.destination().map(|path| self.place(path, Purpose::Receive, LastLink::Keep));
        let places = Places { path, destination: destination.transpose()? };
        let makes_a_file_of_a_folder = match operation.without_options() {
            FileOp::Write { path, .. } => path.ends_with('/'),
            FileOp::Move { destination, .. } if destination.ends_with('/') => {
                places.path.entry_if_present()?.is_some_and(|source| !source.kind().is_dir())
            }
            _ => false,
        };
        if makes_a_file_of_a_folder { Err(FileError::NamesAFolder) } else { Ok(places) }
    }

    pub(super) fn place(&self, path: &str, purpose: Purpose, last_link: LastLink) -> Result<Place> {
        let trace = Trace::new(&self.root, Path::new(path), last_link);
        // The rules come before the system's own errors, which would tell what lies in a forbidden place.
        let place = match trace.end.strip_prefix(&self.root) {
            Ok(relative) => Place::new(Arc::clone(&self.root), relative.into()),
            Err(_) if self.confined => return Err(FileError::Outside),
            Err(_) => Place::outside(&trace.end),
        };
        if place.is_root() && purpose != Purpose::Look {
            return Err(FileError::Outside);
        }
        trace.spellings().try_for_each(|spelling| self.admit(spelling, purpose))?;
        match trace.error {
            Some(errno) => Err(errno.into()),
            None if trace.dangling && matches!(purpose, Purpose::Create | Purpose::Receive) => {
                Err(FileError::DanglingLink)
            }
            None => Ok(place),
        }
    }

    /// Whether a walk may look at `path`, which is absolute and was reached without following a link.
    pub(super) fn may_see(&self, path: &Path) -> bool {
        self.admit(path, Purpose::Look).is_ok()
    }

    /// Whether a place that was admitted for one purpose would be for another.
    pub(super) fn allows(&self, place: &Place, purpose: Purpose) -> bool {
        self.admit(&place.absolute(), purpose).is_ok()
    }

    fn admit(&self, path: &Path, purpose: Purpose) -> Result<()> {
        let whole_tree = matches!(purpose, Purpose::Remove | Purpose::Receive);
        let folded_path = folded(path);
        let reads_artifact = purpose == Purpose::Look && folded_path.starts_with(&self.artifacts);
        let mut reserved = self.reserved.iter().filter(|reserved| !(reads_artifact && **reserved == self.home));
        if reserved
            .any(|reserved| folded_path.starts_with(reserved) || whole_tree && reserved.starts_with(&folded_path))
        {
            return Err(FileError::Reserved);
        }
        let is_git = |name: &OsStr| name.eq_ignore_ascii_case(".git");
        if self.confined
            && matches!(purpose, Purpose::Create | Purpose::Receive)
            && path.strip_prefix(&self.root).is_ok_and(|inside| inside.iter().any(is_git))
        {
            return Err(FileError::GitMetadata);
        }
        if purpose != Purpose::Look {
            let reach = if self.confined { self.root() } else { Path::new("/") };
            let harness = self.harness.get_or_init(|| HarnessFiles::find(&self.root, reach));
            if harness.include(&folded_path) || whole_tree && harness.have_folder(&folded_path) {
                return Err(FileError::HarnessConfig);
            }
        }
        Ok(())
    }
}
