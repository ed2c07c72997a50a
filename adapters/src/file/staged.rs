//! New content that is whole and on disk before it gets its name.

use std::{
    ffi::OsStr,
    fs::File,
    io::Write,
    os::{fd::AsFd, unix::fs::fchown},
};

use rustix::{
    fs::{AtFlags, Mode, OFlags, RawMode, Stat},
    io::Errno,
};
use serde::{Deserialize, Serialize};

use super::{
    error::{FileError, Result},
    folder::Folder,
    properties::copy_attributes,
};

const SET_ID: u32 = 0o6000;
const WRITE: OFlags = OFlags::WRONLY.union(OFlags::CLOEXEC);

/// Who owns something, and who may use it. It is part of a stored snapshot.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Access {
    mode: u32,
    pub(super) owner: u32,
    pub(super) group: u32,
}

impl Access {
    pub(super) fn of(stat: &Stat) -> Self {
        Self { mode: mode_bits(stat.st_mode), owner: stat.st_uid, group: stat.st_gid }
    }

    pub(super) fn permissions(self) -> u32 {
        self.mode & 0o777
    }

    /// Without set-id bits, which were granted to the old content.
    pub(super) fn for_new_content(self) -> Self {
        Self { mode: self.permissions(), ..self }
    }

    pub(super) fn give_to(self, file: &impl AsFd) -> Result<()> {
        // Only root may give a file away, and others may choose only among their own groups.
        let mut mode = self.mode;
        if fchown(file, Some(self.owner), Some(self.group)).is_err() {
            let _ = fchown(file, None, Some(self.group));
            mode &= !SET_ID;
        }
        Ok(rustix::fs::fchmod(file, Mode::from_raw_mode(mode as RawMode))?)
    }
}

/// Leaves nothing behind unless it is published.
pub(super) struct Staged<'a> {
    folder: &'a Folder,
    file: File,
    /// Whether the file was made with no name, so that it would not outlast a killed process.
    born_unnamed: bool,
    temporary_name: Option<String>,
}

impl<'a> Staged<'a> {
    /// With no `access`, the file is as any new one would be. It gets the extended attributes of `predecessor`, a file
    /// in the same folder.
    pub(super) fn new(
        folder: &'a Folder,
        bytes: &[u8],
        access: Option<Access>,
        predecessor: Option<&OsStr>,
    ) -> Result<Self> {
        let mut staged = Self::create(folder, Mode::from_raw_mode(if access.is_some() { 0o600 } else { 0o666 }))?;
        staged.file.write_all(bytes)?;
        // A file that is gone or cannot be opened has no attributes to give.
        if let Some(Ok(predecessor)) = predecessor.map(|name| folder.open_file(name)) {
            copy_attributes(&predecessor, &staged.file)?;
        }
        access.map_or(Ok(()), |access| access.give_to(&staged.file))?;
        staged.file.sync_all()?;
        Ok(staged)
    }

    fn create(folder: &'a Folder, mode: Mode) -> Result<Self> {
        if let Some(file) = unnamed_file(folder, mode) {
            return Ok(Self { folder, file, born_unnamed: true, temporary_name: None });
        }
        let name = temporary_name();
        let file = rustix::fs::openat(folder, &name, WRITE | OFlags::CREATE | OFlags::EXCL, mode)?.into();
        Ok(Self { folder, file, born_unnamed: false, temporary_name: Some(name) })
    }

    /// Puts the content under `name` in one step.
    pub(super) fn publish(&mut self, name: &OsStr, replaces: bool) -> Result<()> {
        let temporary = match &self.temporary_name {
            Some(temporary) => temporary,
            None if replaces => {
                let temporary = temporary_name();
                self.link_as(temporary.as_ref())?;
                self.temporary_name.insert(temporary)
            }
            None => {
                return self.link_as(name).map_err(|errno| match errno {
                    Errno::EXIST => FileError::ChangedSincePlan,
                    errno => FileError::of_change(errno),
                });
            }
        };
        rustix::fs::renameat(self.folder, temporary, self.folder, name).map_err(FileError::of_change)?;
        self.temporary_name = None;
        Ok(())
    }

    /// Makes the published name durable.
    pub(super) fn sync(self) -> Result<()> {
        // The first sync recorded a file with no links. Without a journal, syncing the folder would leave it so.
        if self.born_unnamed {
            self.file.sync_all().map_err(|error| FileError::from(error).midway())?;
        }
        self.folder.sync()
    }

    fn link_as(&self, name: &OsStr) -> Result<(), Errno> {
        let handle = format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&self.file));
        rustix::fs::linkat(rustix::fs::CWD, handle, self.folder, name, AtFlags::SYMLINK_FOLLOW)
    }
}

impl Drop for Staged<'_> {
    fn drop(&mut self) {
        if let Some(name) = &self.temporary_name
            && let Err(errno) = rustix::fs::unlinkat(self.folder, name, AtFlags::empty())
        {
            tracing::warn!(%errno, name, "could not remove a temporary file");
        }
    }
}

/// A mode's width differs between systems.
fn mode_bits(mode: impl Into<u32>) -> u32 {
    mode.into() & 0o7777
}

fn temporary_name() -> String {
    format!(".melra-{}.tmp", uuid::Uuid::new_v4().simple())
}

/// `None` if the file system has no such files, or if there is no `/proc` through which to name one later.
#[cfg(target_os = "linux")]
fn unnamed_file(folder: &Folder, mode: Mode) -> Option<File> {
    use std::{path::Path, sync::LazyLock};
    static HAS_PROC: LazyLock<bool> = LazyLock::new(|| Path::new("/proc/self/fd").is_dir());
    HAS_PROC.then(|| rustix::fs::openat(folder, ".", WRITE | OFlags::TMPFILE, mode))?.ok().map(File::from)
}

#[cfg(not(target_os = "linux"))]
fn unnamed_file(_folder: &Folder, _mode: Mode) -> Option<File> {
    None
}
