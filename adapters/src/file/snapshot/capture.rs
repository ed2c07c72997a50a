//! Copies all that is at one path into memory: a file, a link, or a folder with everything in it.
//!
//! The serialisable types are stored as postcard, so their fields and variants must keep their order.

use std::{
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use rustix::fs::FileType;
use serde::{Deserialize, Serialize};

use crate::file::{
    disk::{
        attributes::OwnerAndMode,
        checked_path::Entry,
        content::read_open_file,
        folder::{Folder, MAX_WALK_DEPTH, file_size, file_type},
    },
    error::{FileError, Result},
};

/// The size of a snapshot is limited because it is stored by one commit, and is in memory until then.
pub(crate) const MAX_SNAPSHOT_BYTES: u64 = 64 << 20;
const MAX_SNAPSHOT_ITEMS: usize = 20_000;
/// The error for anything that a snapshot cannot hold. The variant does not matter, because no caller reports it.
const CANNOT_CAPTURE: FileError = FileError::TooLarge(MAX_SNAPSHOT_BYTES);

/// A copy of all that is at one path.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct PathSnapshot {
    /// Each folder comes before its content, and names are in order. There are no items if nothing is at the path.
    pub(crate) items: Vec<SnapshotItem>,
}

/// One file, link or folder in a snapshot.
#[derive(Serialize, Deserialize)]
pub(crate) struct SnapshotItem {
    /// The item's path relative to the top of the snapshot. It is empty for the top itself.
    #[serde(with = "serde_bytes")]
    pub(super) path: Vec<u8>,
    pub(super) owner_and_mode: OwnerAndMode,
    pub(super) content: ItemContent,
}

#[derive(Serialize, Deserialize)]
pub(super) enum ItemContent {
    /// A regular file, with its bytes.
    File(#[serde(with = "serde_bytes")] Vec<u8>),
    /// A symbolic link, with its target.
    Link(#[serde(with = "serde_bytes")] Vec<u8>),
    /// A folder. What is in it follows as items of its own.
    Folder,
}

/// A borrowed description of what is at a path, before or after a change.
#[derive(Clone, Copy)]
pub(crate) enum ContentView<'a> {
    Absent,
    File(&'a [u8]),
    /// A symbolic link, with its target.
    Link(&'a [u8]),
    /// A folder, with all the items below it.
    Folder(&'a [SnapshotItem]),
    /// Something that is too large for a snapshot, or cannot be read.
    Uncaptured,
}

impl<'a> ContentView<'a> {
    /// The bytes of a regular file. Anything else has none.
    pub(crate) fn file_bytes(self) -> Option<&'a [u8]> {
        match self {
            Self::File(bytes) => Some(bytes),
            _ => None,
        }
    }
}

impl SnapshotItem {
    pub(crate) fn path(&self) -> &Path {
        Path::new(OsStr::from_bytes(&self.path))
    }

    /// The bytes of a file or the target of a link. A folder has none.
    pub(super) fn content_bytes(&self) -> &[u8] {
        match &self.content {
            ItemContent::File(bytes) | ItemContent::Link(bytes) => bytes,
            ItemContent::Folder => &[],
        }
    }
}

impl PathSnapshot {
    /// Copies `entry`, or records that there is none.
    ///
    /// Returns `None` if the entry is too large, cannot be read, or holds a pipe, socket or device.
    pub(crate) fn capture(entry: Option<&Entry<'_>>) -> Option<Self> {
        let mut items = Vec::new();
        if let Some(entry) = entry {
            for_each_item(entry, &mut |item| items.push(item)).ok()?;
        }
        Some(Self { items })
    }

    /// Whether nothing was at the path.
    pub(crate) fn is_absent(&self) -> bool {
        self.items.is_empty()
    }

    pub(crate) fn view(&self) -> ContentView<'_> {
        let Some((top, below)) = self.items.split_first() else { return ContentView::Absent };
        match &top.content {
            ItemContent::File(bytes) => ContentView::File(bytes),
            ItemContent::Link(target) => ContentView::Link(target),
            ItemContent::Folder => ContentView::Folder(below),
        }
    }
}

/// Reads `entry` and all that is below it, and passes each item to `visit` in a snapshot's order.
pub(super) fn for_each_item(entry: &Entry<'_>, visit: &mut dyn FnMut(SnapshotItem)) -> Result<()> {
    let mut reader = ItemReader { visit, bytes_left: MAX_SNAPSHOT_BYTES, items_left: MAX_SNAPSHOT_ITEMS };
    reader.read_tree(&entry.parent, entry.name, PathBuf::new())
}

/// Walks a tree, and keeps it within a snapshot's limits.
struct ItemReader<'a> {
    visit: &'a mut dyn FnMut(SnapshotItem),
    bytes_left: u64,
    items_left: usize,
}

impl ItemReader<'_> {
    /// Reads the entry `name` of `parent`, whose path in the snapshot is `path`, and then all that is below it.
    fn read_tree(&mut self, parent: &Folder, name: &OsStr, path: PathBuf) -> Result<()> {
        let item = self.read_item(parent, name, &path)?;
        let is_folder = matches!(item.content, ItemContent::Folder);
        (self.visit)(item);
        if !is_folder {
            return Ok(());
        }

        let folder = parent.open_child(name)?;
        let mut children = folder.entries()?.take(self.items_left + 1).collect::<Result<Vec<_>>>()?;
        if children.len() > self.items_left {
            return Err(CANNOT_CAPTURE);
        }
        children.sort_unstable_by(|(one, _), (other, _)| one.cmp(other));
        for (child, _) in &children {
            self.read_tree(&folder, child, path.join(child))?;
        }
        Ok(())
    }

    /// Reads one entry, and counts it against the limits.
    fn read_item(&mut self, parent: &Folder, name: &OsStr, path: &Path) -> Result<SnapshotItem> {
        let stat = parent.stat(name)?;
        let content = match file_type(&stat) {
            FileType::RegularFile => {
                ItemContent::File(read_open_file(parent.open_file(name)?, file_size(&stat), self.bytes_left)?)
            }
            FileType::Symlink => ItemContent::Link(rustix::fs::readlinkat(parent, name, Vec::new())?.into_bytes()),
            FileType::Directory if path.iter().count() < MAX_WALK_DEPTH => ItemContent::Folder,
            _ => return Err(CANNOT_CAPTURE),
        };
        let owner_and_mode = OwnerAndMode::from_stat(&stat);
        let item = SnapshotItem { path: path.as_os_str().as_bytes().into(), owner_and_mode, content };

        let size = (item.path.len() + item.content_bytes().len()) as u64;
        self.bytes_left = self.bytes_left.checked_sub(size).ok_or(CANNOT_CAPTURE)?;
        self.items_left = self.items_left.checked_sub(1).ok_or(CANNOT_CAPTURE)?;
        Ok(item)
    }
}
