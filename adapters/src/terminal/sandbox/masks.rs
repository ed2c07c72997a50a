//! Plans how a command is kept from paths that lie inside a place where it may read or write.
//!
//! Landlock cannot do that, because a grant on a folder covers all below it. On Linux each mask is a mount in the
//! command's own namespace, and on macOS a rule of its profile.

use std::{
    collections::BTreeSet,
    ffi::OsString,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use crate::folder_listing::list_folder;

/// A hidden folder with more entries than this is covered as a whole, and not file by file.
const MAX_COVERED_ENTRIES: usize = 256;

/// The masks of one command. Every path is absolute, with the links above it resolved.
#[derive(Debug, Default)]
pub(super) struct Masks {
    /// The files and folders that can be neither read nor changed.
    pub(super) covered: BTreeSet<PathBuf>,
    pub(super) read_only: BTreeSet<PathBuf>,
    /// The folders and links that cannot be renamed or removed, because a masked path would then have another name.
    pub(super) pinned: BTreeSet<PathBuf>,
    /// Whether a folder of the workspace is covered as a whole.
    pub(super) covers_workspace_folder: bool,
}

/// The masks as a guard is told them. The names of the fields are part of the guard's protocol.
///
/// The paths of each list are mounted in their order.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct MountPlan {
    pub(super) covered: Vec<OsString>,
    pub(super) read_only: Vec<OsString>,
    pub(super) pinned: Vec<OsString>,
    /// An empty folder that is used up in pinning.
    pub(super) spare_folder: OsString,
    /// Whether root must obey the modes of files. Otherwise a covered folder would look empty to it, and git would
    /// record the folder's files as deleted.
    pub(super) binds_root_to_modes: bool,
}

impl Masks {
    pub(super) fn is_empty(&self) -> bool {
        self.covered.is_empty() && self.read_only.is_empty() && self.pinned.is_empty()
    }

    /// Hides a path of the workspace. Blocks on the file system.
    ///
    /// A folder stays listable and has each of its files covered, so that git can be shown those that it tracks.
    pub(super) fn hide_in_workspace(&mut self, path: PathBuf) {
        if !path.is_dir() {
            self.covered.insert(path);
        } else if let Some(files) = files_below(&path) {
            self.covered.extend(files);
            self.read_only.insert(path);
        } else {
            self.covered.insert(path);
            self.covers_workspace_folder = true;
        }
    }

    /// Pins each folder above a mask that lies inside one of the `writable` folders. Links are pinned only there too.
    pub(super) fn pin_within(&mut self, writable: &[&PathBuf]) {
        let can_be_renamed = |path: &&Path| writable.iter().any(|folder| path != folder && path.starts_with(folder));
        let above_masks = self.covered.iter().chain(&self.read_only).filter_map(|path| path.parent());
        let lowest = above_masks.chain(self.pinned.iter().map(PathBuf::as_path));
        self.pinned = lowest.flat_map(Path::ancestors).filter(can_be_renamed).map(Path::to_owned).collect();
    }
}

/// Lists the files below `folder`, or returns `None` if there are too many or some cannot be listed.
fn files_below(folder: &Path) -> Option<Vec<PathBuf>> {
    let mut files = Vec::new();
    let mut unvisited = vec![folder.to_owned()];
    let mut entries_found = 0;
    while let Some(folder) = unvisited.pop() {
        let entries = list_folder(&folder).ok()?;
        entries_found += entries.len();
        if entries_found > MAX_COVERED_ENTRIES {
            return None;
        }
        for (name, kind) in entries {
            if kind.is_dir() {
                unvisited.push(folder.join(name));
            } else if !kind.is_symlink() {
                files.push(folder.join(name));
            }
        }
    }
    Some(files)
}
