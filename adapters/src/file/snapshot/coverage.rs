//! Decides whose content a snapshot keeps, and describes the rest without reading it.

use std::{collections::VecDeque, ffi::OsStr, os::unix::ffi::OsStrExt};

use ignore::gitignore::Gitignore;
use rustix::fs::Stat;
use unicode_normalization::UnicodeNormalization;

use super::{
    git_layout::{GitPath, GitRole},
    path::SnapshotPath,
    state::{FileStamp, PathContent, PathState, UncoveredEntry, UncoveredReason},
};
use crate::{
    AdapterContext,
    file::{
        disk::folder::{Folder, file_type},
        paths::normalize::to_nfc,
        search::gitignore::TOOL_FOLDER_MARKERS,
    },
    resolve_links,
};

/// The folders that a tool rebuilds and that it does not mark with one of [`TOOL_FOLDER_MARKERS`].
const REBUILT_FOLDERS: [&str; 19] = [
    "node_modules",
    "__pycache__",
    ".pytest_cache",
    ".mypy_cache",
    ".ruff_cache",
    ".tox",
    ".nox",
    ".eggs",
    ".gradle",
    ".next",
    ".nuxt",
    ".svelte-kit",
    ".turbo",
    ".parcel-cache",
    ".angular",
    ".pnpm-store",
    ".dart_tool",
    ".stack-work",
    ".zig-cache",
];
/// How many of the entries below a folder that is not covered are looked at to notice a change in it.
const MAX_SAMPLED_ENTRIES: usize = 32;
/// A repository is lost without its packs, so one may take this share of `undo.maxBytes` whatever the limit for files.
const PACK_SHARE_DIVISOR: u64 = 4;

/// The policy's rules on what snapshots cover.
#[derive(Debug)]
pub(crate) struct Coverage {
    exclude: Gitignore,
    max_file_bytes: u64,
    max_pack_bytes: u64,
    /// MELRA's own folders and files, if they are in the workspace. They change with every task, and are left out.
    private: Vec<SnapshotPath>,
}

impl Coverage {
    /// Blocks on the disk, to resolve the private paths.
    pub(crate) fn new(context: &AdapterContext) -> Self {
        let rules = &context.policy.rules;
        let mut private = Vec::new();
        for path in [&context.home].into_iter().chain(&context.private) {
            if let Ok(relative) = resolve_links(path).strip_prefix(&context.policy.workspace) {
                private.push(SnapshotPath::from_bytes(relative.as_os_str().as_bytes()));
            }
        }
        let mut in_one_form = rules.snapshots.clone();
        in_one_form.exclude = in_one_form.exclude.iter().map(|line| line.nfc().collect()).collect();
        Self {
            // A policy with a bad pattern does not load.
            exclude: in_one_form.compile_exclude().unwrap_or_else(|_| Gitignore::empty()),
            max_file_bytes: rules.snapshots.max_file_bytes,
            max_pack_bytes: rules.snapshots.max_file_bytes.max(rules.undo.max_bytes / PACK_SHARE_DIVISOR),
            private,
        }
    }

    pub(crate) fn is_private(&self, path: &SnapshotPath) -> bool {
        self.private.contains(path)
    }

    /// Whether `undo.exclude` names the path itself. A pattern such as `logs/` is not meant for git's own files.
    pub(crate) fn is_excluded(&self, path: &SnapshotPath, is_folder: bool) -> bool {
        // An accent may be spelt one way in the policy and another on the disk.
        !self.exclude.is_empty()
            && self.exclude.matched(to_nfc(path.as_path()), is_folder).is_ignore()
            && GitPath::of(path).is_none_or(|git| git.name.is_empty())
    }

    /// Whether `undo.exclude` names the path or a folder above it.
    pub(crate) fn is_within_excluded(&self, path: &SnapshotPath, is_folder: bool) -> bool {
        !self.exclude.is_empty()
            && (self.is_excluded(path, is_folder) || path.ancestors().any(|above| self.is_excluded(&above, true)))
    }

    /// The size of the largest file at `path` whose content is kept.
    pub(crate) fn max_bytes_at(&self, path: &SnapshotPath) -> u64 {
        let is_object = GitPath::of(path).is_some_and(|git| git.role() == GitRole::Object);
        if is_object { self.max_pack_bytes } else { self.max_file_bytes }
    }

    pub(crate) fn is_too_large(&self, path: &SnapshotPath, size: u64) -> bool {
        size > self.max_file_bytes && size > self.max_bytes_at(path)
    }
}

pub(crate) fn has_rebuilt_name(name: &OsStr) -> bool {
    REBUILT_FOLDERS.iter().any(|rebuilt| name == *rebuilt)
}

/// Whether a tool has marked `folder` as one that it rebuilds.
pub(super) fn has_marker(folder: &Folder) -> bool {
    TOOL_FOLDER_MARKERS.iter().any(|name| folder.stat(name.as_ref()).is_ok())
}

/// Describes the entry `name` of `parent`, whose content is not kept.
pub(crate) fn uncovered_state(parent: &Folder, name: &OsStr, stat: &Stat, reason: UncoveredReason) -> PathState {
    let is_folder = file_type(stat).is_dir();
    let mut digest = mix_in(0, stat);
    // Python replaces the files of its many cache folders by renaming, which the folder's own time shows.
    if is_folder
        && name != "__pycache__"
        && let Ok(folder) = parent.open_child(name)
    {
        digest = mix_in_sample(digest, folder);
    }
    PathState::new(PathContent::Uncovered(UncoveredEntry { reason, is_folder, inode: stat.st_ino, digest }), stat)
}

/// Mixes in the entries that are nearest to the top of a folder.
fn mix_in_sample(mut digest: u64, top: Folder) -> u64 {
    let mut entries_left = MAX_SAMPLED_ENTRIES;
    let mut folders = VecDeque::from([top]);
    while entries_left > 0
        && let Some(folder) = folders.pop_front()
    {
        for (name, kind) in folder.entries().into_iter().flatten().map_while(Result::ok).take(entries_left) {
            entries_left -= 1;
            if let Ok(stat) = folder.stat(&name) {
                digest = mix_in(digest, &stat);
            }
            if kind.is_dir() && entries_left > 0 {
                folders.extend(folder.open_child(&name));
            }
        }
    }
    digest
}

/// The digest is stored, so this must not be a hash whose algorithm may change.
fn mix_in(digest: u64, stat: &Stat) -> u64 {
    const ODD_MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;
    let FileStamp { inode, size, modified_ns, .. } = FileStamp::of(stat);
    let parts = [inode, size, modified_ns.cast_unsigned()];
    parts.iter().fold(digest, |digest, part| (digest ^ part).wrapping_mul(ODD_MULTIPLIER).rotate_left(29))
}
