//! A short summary of all that is at a path, by which an undo tells whether anyone has changed it since.
//!
//! These summaries are stored, both as postcard and as text in fingerprints. So the fields and variants must keep their
//! order, and the hashes and texts their form.

use std::fmt;

use rustix::fs::Stat;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::capture::{ItemContent, PathSnapshot, SnapshotItem, for_each_item};
use crate::file::disk::{attributes::OwnerAndMode, checked_path::Entry, folder::file_type};

/// The content and permissions of what is at a path. The default is that nothing is there.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct PathState {
    pub(crate) digest: ContentDigest,
    /// `None` matches any permissions. It is used for something new, whose mode is up to the system.
    pub(crate) permissions: Option<u32>,
}

/// Identifies the content at a path.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum ContentDigest {
    #[default]
    Absent,
    /// The SHA-256 of a regular file.
    File([u8; 32]),
    /// A hash of a link, or of a folder with all that is in it.
    Tree([u8; 32]),
    /// The [`inode_identity`] of something that no snapshot can hold.
    Inode(String),
}

impl PathState {
    /// Reads the present state of `entry` from disk.
    pub(crate) fn read(entry: Option<&Entry<'_>>) -> Self {
        let mut state = Self::default();
        let Some(entry) = entry else { return state };
        match for_each_item(entry, &mut |item| state.add_item(&item)) {
            Ok(()) => state,
            Err(_) => Self { digest: ContentDigest::Inode(inode_identity(&entry.stat)), permissions: None },
        }
    }

    /// The state that a path has once `snapshot` is restored there.
    pub(crate) fn of_snapshot(snapshot: &PathSnapshot) -> Self {
        let mut state = Self::default();
        for item in &snapshot.items {
            state.add_item(item);
        }
        state
    }

    /// The state of an empty folder that is yet to be made.
    pub(crate) fn of_new_folder() -> Self {
        let folder =
            SnapshotItem { path: Vec::new(), owner_and_mode: OwnerAndMode::default(), content: ItemContent::Folder };
        let mut state = Self::default();
        state.add_item(&folder);
        Self { permissions: None, ..state }
    }

    pub(crate) fn is_absent(&self) -> bool {
        self.digest == ContentDigest::Absent
    }

    /// Whether the state that was `found` on disk is this expected one.
    pub(crate) fn matches(&self, found: &Self) -> bool {
        self.digest == found.digest && (self.permissions.is_none() || self.permissions == found.permissions)
    }

    /// Folds the next item of a snapshot into this state.
    fn add_item(&mut self, item: &SnapshotItem) {
        let (type_tag, permissions) = match item.content {
            ItemContent::File(_) => (b'f', Some(item.owner_and_mode.permissions())),
            ItemContent::Link(_) => (b'l', None),
            ItemContent::Folder => (b'd', Some(item.owner_and_mode.permissions())),
        };
        let bytes = item.content_bytes();

        // An item below the top extends the hash of those before it.
        if let ContentDigest::Tree(hash_so_far) = &mut self.digest {
            *hash_so_far = Sha256::new()
                .chain_update(*hash_so_far)
                .chain_update(&item.path)
                .chain_update([0, type_tag])
                .chain_update(permissions.unwrap_or(0).to_be_bytes())
                .chain_update(bytes)
                .finalize()
                .into();
            return;
        }

        self.permissions = permissions;
        self.digest = match item.content {
            ItemContent::File(_) => ContentDigest::of_file(bytes),
            _ => ContentDigest::Tree(Sha256::new().chain_update([type_tag]).chain_update(bytes).finalize().into()),
        };
    }
}

impl ContentDigest {
    pub(crate) fn of_file(bytes: &[u8]) -> Self {
        Self::File(Sha256::digest(bytes).into())
    }
}

impl fmt::Display for ContentDigest {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Absent => out.write_str("absent"),
            Self::File(hash) => out.write_str(&hex::encode(hash)),
            Self::Tree(hash) => write!(out, "tree {}", hex::encode(hash)),
            Self::Inode(identity) => out.write_str(identity),
        }
    }
}

/// A text that tells one entry from another without reading it, and survives a rename.
///
/// It holds no device number, because those can change at a reboot.
pub(crate) fn inode_identity(stat: &Stat) -> String {
    if file_type(stat).is_dir() {
        format!("directory {}", stat.st_ino)
    } else {
        format!("inode {} of {} bytes from {}.{:09}", stat.st_ino, stat.st_size, stat.st_mtime, stat.st_mtime_nsec)
    }
}
