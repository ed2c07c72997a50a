//! Lets a restore work in folders whose own modes would keep their owner out.

use std::{ffi::OsStr, ops::Deref};

use rustix::{
    fs::{Mode, RawMode},
    io::Errno,
};

use super::{
    attributes::{OwnerAndMode, check_write_access},
    folder::Folder,
    staged_file::Durability,
};
use crate::file::error::{FileError, Result};

/// A folder that its owner may write to, until this is dropped.
pub(crate) struct WritableFolder {
    folder: Folder,
    /// The mode to put back, if it had to be changed.
    own_mode: Option<Mode>,
}

impl WritableFolder {
    /// A folder that cannot be made writable is left as it is, for the change itself to fail.
    pub(crate) fn new(folder: Folder) -> Self {
        let mut own_mode = None;
        if check_write_access(&folder, ".".as_ref()) == Err(Errno::ACCESS)
            && let Ok(stat) = rustix::fs::fstat(&folder)
        {
            let mode = Mode::from_raw_mode(stat.st_mode);
            own_mode = rustix::fs::fchmod(&folder, mode | Mode::RWXU).is_ok().then_some(mode);
        }
        Self { folder, own_mode }
    }
}

impl Deref for WritableFolder {
    type Target = Folder;

    fn deref(&self) -> &Folder {
        &self.folder
    }
}

impl Drop for WritableFolder {
    fn drop(&mut self) {
        if let Some(mode) = self.own_mode
            && let Err(errno) = rustix::fs::fchmod(&self.folder, mode)
        {
            tracing::warn!(%errno, "could not make a folder read-only again");
        }
    }
}

/// Gives the folder `name` its owner and mode, even if its present mode forbids opening it.
pub(crate) fn set_folder_mode(
    parent: &Folder,
    name: &OsStr,
    attributes: OwnerAndMode,
    durability: Durability,
) -> Result<()> {
    match parent.open_child(name) {
        Ok(folder) => {
            attributes.apply_to(&folder)?;
            durability.sync_folder(&folder)
        }
        Err(FileError::Os(Errno::ACCESS)) => {
            set_mode_unopened(parent, name, Mode::from_raw_mode(attributes.mode() as RawMode))
        }
        Err(error) => Err(error),
    }
}

/// Linux's `chmod` always follows a link, so it is given a handle that needs no permission and is known to be a folder.
#[cfg(target_os = "linux")]
fn set_mode_unopened(parent: &Folder, name: &OsStr, mode: Mode) -> Result<()> {
    use std::os::fd::AsRawFd;

    use rustix::fs::OFlags;

    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let handle = rustix::fs::openat(parent, name, flags, Mode::empty())?;
    Ok(rustix::fs::chmod(format!("/proc/self/fd/{}", handle.as_raw_fd()), mode)?)
}

#[cfg(not(target_os = "linux"))]
fn set_mode_unopened(parent: &Folder, name: &OsStr, mode: Mode) -> Result<()> {
    Ok(rustix::fs::chmodat(parent, name, mode, rustix::fs::AtFlags::SYMLINK_NOFOLLOW)?)
}
