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

/// A finished file that does not have its final name yet. Dropping it unpublished leaves nothing behind.
pub(crate) struct StagedFile<'a> {
    folder: &'a Folder,
    file: File,
    /// Whether the file was made with no name, so that it would not outlast a killed process.
    was_created_unnamed: bool,
    /// The name that the file has for now, if any, which is removed on drop.
    temporary_name: Option<String>,
}

impl<'a> StagedFile<'a> {
    /// Writes and syncs `bytes` as a new file in `folder`.
    ///
    /// Without `owner_and_mode`, the file gets what any new one would. It gets the extended attributes of
    /// `attributes_from`, a file in the same folder.
    pub(crate) fn new(
        folder: &'a Folder,
        bytes: &[u8],
        owner_and_mode: Option<OwnerAndMode>,
        attributes_from: Option<&OsStr>,
    ) -> Result<Self> {
        // A file that is to get a mode of its own stays private until then.
        let initial_mode = if owner_and_mode.is_some() { 0o600 } else { 0o666 };
        let mut staged = Self::create_empty(folder, Mode::from_raw_mode(initial_mode))?;
        staged.file.write_all(bytes)?;

        // A file that is gone or cannot be opened has no attributes to give.
        if let Some(name) = attributes_from
            && let Ok(old_file) = folder.open_file(name)
        {
            copy_extended_attributes(&old_file, &staged.file)?;
        }
        if let Some(owner_and_mode) = owner_and_mode {
            owner_and_mode.apply_to(&staged.file)?;
        }
        staged.file.sync_all()?;
        Ok(staged)
    }

    fn create_empty(folder: &'a Folder, mode: Mode) -> Result<Self> {
        if let Some(file) = create_unnamed_file(folder, mode) {
            return Ok(Self { folder, file, was_created_unnamed: true, temporary_name: None });
        }
        let name = new_temporary_name();
        let file = rustix::fs::openat(folder, &name, WRITE_FLAGS | OFlags::CREATE | OFlags::EXCL, mode)?.into();
        Ok(Self { folder, file, was_created_unnamed: false, temporary_name: Some(name) })
    }

    /// Gives the file its final `name` atomically. `replaces` says whether a file is expected to have that name now.
    pub(crate) fn publish(&mut self, name: &OsStr, replaces: bool) -> Result<()> {
        let temporary_name = match &self.temporary_name {
            Some(temporary_name) => temporary_name,
            // A link cannot replace a file, so the unnamed file first needs a name to be renamed from.
            None if replaces => {
                let temporary_name = new_temporary_name();
                self.link_as(temporary_name.as_ref())?;
                self.temporary_name.insert(temporary_name)
            }
            None => {
                return self.link_as(name).map_err(|errno| match errno {
                    Errno::EXIST => FileError::ChangedSincePlan,
                    errno => FileError::from_folder_change(errno),
                });
            }
        };
        rustix::fs::renameat(self.folder, temporary_name, self.folder, name).map_err(FileError::from_folder_change)?;
        self.temporary_name = None;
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
        if let Some(name) = &self.temporary_name
            && let Err(errno) = rustix::fs::unlinkat(self.folder, name, AtFlags::empty())
        {
            tracing::warn!(%errno, name, "could not remove a temporary file");
        }
    }
}

fn new_temporary_name() -> String {
    format!(".melra-{}.tmp", uuid::Uuid::new_v4().simple())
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
