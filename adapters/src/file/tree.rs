//! The entries below a folder that match a glob, in order, less what git ignores and what is reserved.
//!
//! Walking in order, by handles, lets a caller stop as soon as it has enough, and follows no link even in a race.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    sync::Arc,
};

use globset::{GlobBuilder, GlobMatcher};
use melra_core::adapter::DispatchHandle;
use rustix::fs::FileType;
use unicode_normalization::UnicodeNormalization;

use super::{
    error::{FileError, Result},
    folder::{DEEPEST_WALK, Folder},
    ignored::{GIT, GITIGNORE, Ignored, is_tool_folder},
    place::Place,
    skipped::{SkipReason, Skipped},
    spelling::composed,
    workspace::Workspace,
};

/// With no `/` it matches names at any depth, and after a `!` whatever the rest does not.
pub(super) struct Glob {
    matcher: GlobMatcher,
    negated: bool,
}

impl Glob {
    pub(super) fn new(glob: &str) -> Result<Self> {
        let (negated, glob) = glob.strip_prefix('!').map_or((false, glob), |glob| (true, glob));
        let glob = match glob.trim_end_matches('/') {
            path if path.contains('/') => path.trim_start_matches("./").trim_start_matches('/').to_owned(),
            name => format!("**/{name}"),
        };
        let glob = GlobBuilder::new(&glob.nfc().collect::<String>()).literal_separator(true).build();
        let glob = glob.map_err(|error| FileError::GlobInvalid(error.kind().to_string()))?;
        Ok(Self { matcher: glob.compile_matcher(), negated })
    }

    pub(super) fn admits(&self, path: &Path) -> bool {
        self.matcher.is_match(composed(path)) != self.negated
    }
}

pub(super) struct Found {
    pub(super) folder: Arc<Folder>,
    pub(super) name: OsString,
    pub(super) kind: FileType,
    /// From the top of the walk.
    pub(super) path: PathBuf,
}

struct Level {
    folder: Arc<Folder>,
    path: PathBuf,
    ignored: Ignored,
    entries: std::vec::IntoIter<(OsString, FileType)>,
}

impl Level {
    fn read(folder: Folder, top: &Path, path: PathBuf, above: &Ignored) -> Result<Self> {
        let mut entries = folder.entries()?.collect::<Result<Vec<_>>>()?;
        // With a slash after each folder, this is the order of whole paths.
        entries.sort_by_cached_key(|(name, kind)| [name.as_encoded_bytes(), &b"/"[..kind.is_dir().into()]].concat());
        let has = |wanted: &str| entries.iter().any(|(name, _)| name == wanted);
        let absolute: PathBuf = top.iter().chain(&path).collect();
        let ignored = above.within(&folder, &absolute, has(GIT), has(GITIGNORE));
        Ok(Self { folder: Arc::new(folder), path, ignored, entries: entries.into_iter() })
    }
}

/// Ends early if the leash says stop.
pub(super) struct Tree<'a> {
    workspace: &'a Workspace,
    leash: &'a DispatchHandle,
    place: &'a Place,
    top: PathBuf,
    glob: Option<Glob>,
    levels: Vec<Level>,
    pub(super) skipped: Skipped,
    /// Whether to leave out tools' folders that git does not ignore.
    pub(super) skips_tool_folders: bool,
}

impl<'a> Tree<'a> {
    pub(super) fn below(
        place: &'a Place,
        glob: Option<&str>,
        workspace: &'a Workspace,
        leash: &'a DispatchHandle,
    ) -> Result<Self> {
        let (glob, top): (_, PathBuf) = (glob.map(Glob::new).transpose()?, place.absolute().iter().collect());
        let level = Level::read(place.as_folder()?, &top, PathBuf::new(), &Ignored::above(&top, workspace.root()))?;
        Ok(Self {
            workspace,
            leash,
            place,
            top,
            glob,
            levels: vec![level],
            skipped: Skipped::default(),
            skips_tool_folders: false,
        })
    }

    fn enter(&mut self, found: &Found) {
        let Some(parent) = self.levels.last() else { return };
        let folder = found.folder.child(&found.name);
        match folder.and_then(|folder| Level::read(folder, &self.top, found.path.clone(), &parent.ignored)) {
            Ok(level) if self.levels.len() < DEEPEST_WALK => self.levels.push(level),
            Err(gone) if gone.is_absence() => {}
            _ => self.note_skipped(SkipReason::Unreadable, &found.path),
        }
    }

    pub(super) fn note_skipped(&mut self, reason: SkipReason, path: &Path) {
        self.skipped.add(reason, self.place.shown_below(path));
    }
}

impl Iterator for Tree<'_> {
    type Item = Found;

    fn next(&mut self) -> Option<Found> {
        while !self.leash.is_stopped() {
            let level = self.levels.last_mut()?;
            let Some((name, kind)) = level.entries.next() else {
                self.levels.pop();
                continue;
            };
            let path = level.path.join(&name);
            let absolute = self.top.join(&path);
            let wanted = self.glob.as_ref().is_none_or(|glob| glob.admits(&path));
            let excluded = !wanted && self.glob.as_ref().is_some_and(|glob| glob.negated);
            let enters = kind.is_dir() && !excluded;
            if name == GIT || !wanted && !enters {
                continue;
            }
            let is_left_out = self.skips_tool_folders && kind.is_dir() && is_tool_folder(&absolute);
            if is_left_out || level.ignored.includes(&absolute, kind.is_dir()) {
                self.note_skipped(SkipReason::Ignored, &path);
                continue;
            }
            if !self.workspace.may_see(&absolute) {
                self.note_skipped(SkipReason::Reserved, &path);
                continue;
            }
            let found = Found { folder: Arc::clone(&level.folder), name, kind, path };
            if enters {
                self.enter(&found);
            }
            if wanted {
                return Some(found);
            }
        }
        None
    }
}
