//! Atomic writes: a file's new content is whole and on disk before it gets its name.

use std::{ffi::OsStr, fs::File, io::Write, os::fd::AsRawFd};

use rustix::{
    fs::{AtFlags, Mode, OFlags},
    io::Errno,
};

use super::{
    attributes::{OwnerAndMode, copy_extended_attributes},
    folder::Folder,
};
use crate::file::error::{FileError, Result};

const WRITE_FLAGS: OFlags = OFlags::WRONLY.union(OFlags::CLOEXEC);

/// When a change must be on disk.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Durability {
    Now,
    /// The caller syncs the whole file system after its last change.
    Later,
}

impl Durability {
    pub(crate) fn sync_folder(self, folder: &Folder) -> Result<()> {
        if self == Self::Now { folder.sync() } else { Ok(()) }
    }
}

/// A file that does not have its final name yet. Dropping it unpublished leaves nothing behind.
pub(crate) struct StagedFile<'a> {
    folder: &'a Folder,
    file: File,
    owner_and_mode: Option<OwnerAndMode>,
    /// Whether the file was made with no name, so that it would not outlast a killed process.
    was_created_unnamed: bool,
    temporary_name: String,
    /// Whether the file has the temporary name now. It is then removed on drop.
    has_temporary_name: bool,
}

impl<'a> StagedFile<'a> {
    /// Writes and syncs `bytes` as a new file in `folder`. See [`Self::create`] and [`Self::finish`].
    pub(crate) fn new(
        folder: &'a Folder,
        bytes: &[u8],
        owner_and_mode: Option<OwnerAndMode>,
        attributes_from: Option<&OsStr>,
    ) -> Result<Self> {
        let mut staged = Self::create(folder, owner_and_mode, format!(".melra-{}.tmp", uuid::Uuid::new_v4().simple()))?;
        staged.write(bytes)?;
        staged.finish(attributes_from, Durability::Now)?;
        Ok(staged)
    }

    /// Creates an empty file, which may need the free `temporary_name`. Without `owner_and_mode`, the file gets what
    /// any new one would.
    pub(crate) fn create(
        folder: &'a Folder,
        owner_and_mode: Option<OwnerAndMode>,
        temporary_name: String,
    ) -> Result<Self> {
        // A file that is to get a mode of its own stays private until then.
        let mode = Mode::from_raw_mode(if owner_and_mode.is_some() { 0o600 } else { 0o666 });
        let unnamed = create_unnamed_file(folder, mode);
        let was_created_unnamed = unnamed.is_some();
        let file = match unnamed {
            Some(file) => file,
            None => {
                rustix::fs::openat(folder, &temporary_name, WRITE_FLAGS | OFlags::CREATE | OFlags::EXCL, mode)?.into()
            }
        };
        Ok(Self {
            folder,
            file,
            owner_and_mode,
            was_created_unnamed,
            temporary_name,
            has_temporary_name: !was_created_unnamed,
        })
    }

    pub(crate) fn write(&mut self, bytes: &[u8]) -> Result<()> {
        Ok(self.file.write_all(bytes)?)
    }

    /// Gives the file its owner and mode, and the extended attributes of `attributes_from`, a file in the same folder.
    pub(crate) fn finish(&mut self, attributes_from: Option<&OsStr>, durability: Durability) -> Result<()> {
        // A file that is gone or cannot be opened has no attributes to give.
        if let Some(name) = attributes_from
            && let Ok(old_file) = self.folder.open_file(name)
        {
            copy_extended_attributes(&old_file, &self.file)?;
        }
        if let Some(owner_and_mode) = self.owner_and_mode {
            owner_and_mode.apply_to(&self.file)?;
        }
        if durability == Durability::Now {
            self.file.sync_all()?;
        }
        Ok(())
    }

    /// Gives the file its final `name` atomically. `replaces` says whether a file is expected to have that name now.
    pub(crate) fn publish(&mut self, name: &OsStr, replaces: bool) -> Result<()> {
        if !self.has_temporary_name && !replaces {
            return self.link_as(name).map_err(|errno| match errno {
                Errno::EXIST => FileError::ChangedSincePlan,
                errno => FileError::from_folder_change(errno),
            });
        }
        // A link cannot replace a file, so an unnamed file first needs a name to be renamed from.
        if !self.has_temporary_name {
            self.link_as(self.temporary_name.as_ref())?;
            self.has_temporary_name = true;
        }
        rustix::fs::renameat(self.folder, &self.temporary_name, self.folder, name)
            .map_err(FileError::from_folder_change)?;
        self.has_temporary_name = false;
        Ok(())
    }

    /// Makes the published name durable.
    pub(crate) fn sync(self) -> Result<()> {
        // The first sync recorded a file with no links. On a file system without a journal, syncing only the folder
        // would not correct that count.
        if self.was_created_unnamed {
            self.file.sync_all().map_err(|error| FileError::from(error).after_change_began())?;
        }
        self.folder.sync()
    }

    /// Gives an unnamed file a name, which must be free.
    fn link_as(&self, name: &OsStr) -> Result<(), Errno> {
        let descriptor_path = format!("/proc/self/fd/{}", self.file.as_raw_fd());
        rustix::fs::linkat(rustix::fs::CWD, descriptor_path, self.folder, name, AtFlags::SYMLINK_FOLLOW)
    }
}

impl Drop for StagedFile<'_> {
    fn drop(&mut self) {
        let name = &self.temporary_name;
        if self.has_temporary_name
            && let Err(errno) = rustix::fs::unlinkat(self.folder, name, AtFlags::empty())
        {
            tracing::warn!(%errno, name, "could not remove a temporary file");
        }
    }
}

/// Returns `None` if the file system has no unnamed files, or if there is no `/proc` through which to name one later.
#[cfg(target_os = "linux")]
fn create_unnamed_file(folder: &Folder, mode: Mode) -> Option<File> {
    use std::{path::Path, sync::LazyLock};

    static HAS_PROC: LazyLock<bool> = LazyLock::new(|| Path::new("/proc/self/fd").is_dir());
    if !*HAS_PROC {
        return None;
    }
    rustix::fs::openat(folder, ".", WRITE_FLAGS | OFlags::TMPFILE, mode).ok().map(File::from)
}

/// Only Linux has unnamed files.
#[cfg(not(target_os = "linux"))]
fn create_unnamed_file(_folder: &Folder, _mode: Mode) -> Option<File> {
    None
}
