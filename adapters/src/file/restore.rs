//! A snapshot that is whole and on disk again before it gets its name.

use std::{ffi::OsStr, fs::File, io::Write, path::Path};

use melra_core::adapter::DispatchHandle;
use rustix::fs::{AtFlags, Gid, Mode, OFlags, RenameFlags, Uid};

use super::{
    error::{FileError, Result},
    folder::{Folder, kind_of},
    heed,
    look::sha256_of,
    snapshot::{Body, Item},
    staged::Staged,
};

pub(super) enum Restored<'a> {
    File(Staged<'a>),
    Tree(Draft<'a>),
}

impl<'a> Restored<'a> {
    /// `predecessor` is as for [`Staged::new`].
    pub(super) fn stage(
        folder: &'a Folder,
        name: &OsStr,
        items: &[Item],
        predecessor: Option<&OsStr>,
        leash: &DispatchHandle,
    ) -> Result<Self> {
        match items {
            [Item { body: Body::File(bytes), access, .. }] => {
                Staged::new(folder, bytes, Some(*access), predecessor).map(Self::File)
            }
            _ => Draft::build(folder, name, items, leash).map(Self::Tree),
        }
    }

    /// Only a file ever replaces something.
    pub(super) fn publish(self, name: &OsStr, replaces: bool) -> Result<()> {
        match self {
            Self::File(mut staged) => staged.publish(name, replaces).and_then(|()| staged.sync()),
            Self::Tree(draft) => {
                let folder = draft.folder;
                rustix::fs::renameat_with(folder, &draft.name, folder, name, RenameFlags::NOREPLACE)
                    .map_err(FileError::of_change)?;
                folder.sync()
            }
        }
    }
}

/// A link or a folder under a temporary name, which is removed unless it is published.
pub(super) struct Draft<'a> {
    folder: &'a Folder,
    name: String,
}

impl<'a> Draft<'a> {
    fn build(folder: &'a Folder, name: &OsStr, items: &[Item], leash: &DispatchHandle) -> Result<Self> {
        // The same name each time, so that the next try clears away what a killed one left.
        let draft = Self { folder, name: format!(".melra-{:.32}.tmp", sha256_of(name.as_encoded_bytes())) };
        draft.clear()?;
        for item in items {
            heed(leash)?;
            draft.at(item, |parent, name| make(parent, name, item))?;
        }
        // Last, and from the bottom up, since a folder's own mode may forbid writing to it.
        for item in items.iter().rev().filter(|item| matches!(item.body, Body::Folder)) {
            draft.at(item, |parent, name| {
                let made = parent.child(name)?;
                item.access.give_to(&made)?;
                Ok(rustix::fs::fsync(&made)?)
            })?;
        }
        Ok(draft)
    }

    /// Runs `act` on an item's folder and name.
    fn at(&self, item: &Item, act: impl FnOnce(&Folder, &OsStr) -> Result<()>) -> Result<()> {
        let Some(name) = item.path().file_name() else { return act(self.folder, self.name.as_ref()) };
        act(&self.folder.child(self.name.as_ref())?.descend(item.path().parent().unwrap_or(Path::new("")))?, name)
    }

    fn clear(&self) -> Result<()> {
        let Some(stat) = self.folder.stat_if_present(self.name.as_ref())? else { return Ok(()) };
        self.folder.walk(self.name.as_ref(), kind_of(&stat), &mut |folder, name, kind| folder.remove(name, kind))
    }
}

impl Drop for Draft<'_> {
    fn drop(&mut self) {
        if let Err(error) = self.clear() {
            tracing::warn!(%error, name = self.name, "could not remove a temporary folder");
        }
    }
}

fn make(parent: &Folder, name: &OsStr, item: &Item) -> Result<()> {
    match &item.body {
        Body::Folder => rustix::fs::mkdirat(parent, name, Mode::RWXU)?,
        Body::Link(target) => {
            rustix::fs::symlinkat(&target[..], parent, name)?;
            let owner = Uid::from_raw(item.access.owner);
            let group = Gid::from_raw(item.access.group);
            let _ = rustix::fs::chownat(parent, name, Some(owner), Some(group), AtFlags::SYMLINK_NOFOLLOW);
        }
        Body::File(bytes) => {
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
            let mut file = File::from(rustix::fs::openat(parent, name, flags, Mode::RUSR | Mode::WUSR)?);
            file.write_all(bytes)?;
            item.access.give_to(&file)?;
            file.sync_all()?;
        }
    }
    Ok(())
}
