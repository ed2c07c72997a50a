//! Puts a snapshot back atomically: it is whole and on disk again before it gets its name.

use std::{ffi::OsStr, fs::File, io::Write, path::Path};

use melra_core::adapter::DispatchHandle;
use rustix::fs::{AtFlags, Gid, Mode, OFlags, RenameFlags, Uid};

use super::capture::{ItemContent, PathSnapshot, SnapshotItem};
use crate::file::{
    disk::{
        content::sha256_hex,
        folder::{Folder, file_type},
        staged_file::StagedFile,
    },
    error::{FileError, Result, check_not_stopped},
};

/// A snapshot that has been written to disk, and does not have its final name yet.
pub(crate) enum StagedRestore<'a> {
    File(StagedFile<'a>),
    Tree(StagedTree<'a>),
}

impl<'a> StagedRestore<'a> {
    /// Writes `snapshot` into `parent`, where it is to be published as `name`.
    ///
    /// A single file gets the extended attributes of the file `attributes_from`.
    pub(crate) fn new(
        parent: &'a Folder,
        name: &OsStr,
        snapshot: &PathSnapshot,
        attributes_from: Option<&OsStr>,
        handle: &DispatchHandle,
    ) -> Result<Self> {
        match snapshot.items.as_slice() {
            [SnapshotItem { content: ItemContent::File(bytes), owner_and_mode, .. }] => {
                StagedFile::new(parent, bytes, Some(*owner_and_mode), attributes_from).map(Self::File)
            }
            items => StagedTree::build(parent, name, items, handle).map(Self::Tree),
        }
    }

    /// Gives the content its final `name`, durably. `replaces` counts only for a file: a tree replaces nothing.
    pub(crate) fn publish(self, name: &OsStr, replaces: bool) -> Result<()> {
        match self {
            Self::File(mut file) => {
                file.publish(name, replaces)?;
                file.sync()
            }
            Self::Tree(tree) => {
                rustix::fs::renameat_with(tree.parent, &tree.temporary_name, tree.parent, name, RenameFlags::NOREPLACE)
                    .map_err(FileError::from_folder_change)?;
                tree.parent.sync()
            }
        }
    }
}

/// A link or a folder under a temporary name. Whatever still has that name is removed on drop.
pub(crate) struct StagedTree<'a> {
    parent: &'a Folder,
    temporary_name: String,
}

impl<'a> StagedTree<'a> {
    fn build(parent: &'a Folder, name: &OsStr, items: &[SnapshotItem], handle: &DispatchHandle) -> Result<Self> {
        // The name is the same each time, so that the next attempt clears away what a killed one left.
        let temporary_name = format!(".melra-{:.32}.tmp", sha256_hex(name.as_encoded_bytes()));
        let tree = Self { parent, temporary_name };
        tree.remove()?;

        for item in items {
            check_not_stopped(handle)?;
            tree.at_item(item, |parent, name| create_item(parent, name, item))?;
        }

        // Folders get their modes last, and from the bottom up, because a folder's own mode may forbid writing to it.
        for item in items.iter().rev().filter(|item| matches!(item.content, ItemContent::Folder)) {
            tree.at_item(item, |parent, name| {
                let folder = parent.open_child(name)?;
                item.owner_and_mode.apply_to(&folder)?;
                Ok(rustix::fs::fsync(&folder)?)
            })?;
        }
        Ok(tree)
    }

    /// Calls `action` with the parent folder and the name that `item` has in this tree.
    fn at_item(&self, item: &SnapshotItem, action: impl FnOnce(&Folder, &OsStr) -> Result<()>) -> Result<()> {
        let top_name = self.temporary_name.as_ref();
        let Some(name) = item.path().file_name() else { return action(self.parent, top_name) };
        let parent_path = item.path().parent().unwrap_or(Path::new(""));
        let parent = self.parent.open_child(top_name)?.descend(parent_path)?;
        action(&parent, name)
    }

    /// Removes whatever has the temporary name, if anything does.
    fn remove(&self) -> Result<()> {
        let top_name = self.temporary_name.as_ref();
        let Some(stat) = self.parent.stat_if_present(top_name)? else { return Ok(()) };
        self.parent.walk_bottom_up(top_name, file_type(&stat), &mut |folder, name, kind| folder.remove(name, kind))
    }
}

impl Drop for StagedTree<'_> {
    fn drop(&mut self) {
        if let Err(error) = self.remove() {
            tracing::warn!(%error, name = self.temporary_name, "could not remove a temporary folder");
        }
    }
}

/// Creates `item` as `name` in `parent`. A folder stays private and empty for now.
fn create_item(parent: &Folder, name: &OsStr, item: &SnapshotItem) -> Result<()> {
    match &item.content {
        ItemContent::Folder => rustix::fs::mkdirat(parent, name, Mode::RWXU)?,
        ItemContent::Link(target) => {
            rustix::fs::symlinkat(&target[..], parent, name)?;
            let owner = Uid::from_raw(item.owner_and_mode.owner);
            let group = Gid::from_raw(item.owner_and_mode.group);
            // Only root may give a link away, and it works the same whoever owns it.
            let _ = rustix::fs::chownat(parent, name, Some(owner), Some(group), AtFlags::SYMLINK_NOFOLLOW);
        }
        ItemContent::File(bytes) => {
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
            let mut file = File::from(rustix::fs::openat(parent, name, flags, Mode::RUSR | Mode::WUSR)?);
            file.write_all(bytes)?;
            item.owner_and_mode.apply_to(&file)?;
            file.sync_all()?;
        }
    }
    Ok(())
}
