//! An open folder. No method here follows a link, so a race with another program cannot lead out of the folder.

use std::{
    ffi::{OsStr, OsString},
    fs::File,
    os::{
        fd::{AsFd, BorrowedFd},
        unix::ffi::OsStrExt,
    },
    path::Path,
};

use rustix::{
    fs::{AtFlags, Dir, DirEntry, FileType, Mode, OFlags, Stat},
    io::Errno,
};

use crate::file::error::{FileError, Result, none_if_not_found};

const READ_FLAGS: OFlags = OFlags::RDONLY.union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);

/// The deepest that a walk may go. It is limited because a walk keeps a handle open for each level.
pub(crate) const MAX_WALK_DEPTH: usize = 128;

/// A handle to a folder, through which its entries are reached by name.
#[derive(Debug)]
pub(crate) struct Folder(File);

pub(crate) fn file_type(stat: &Stat) -> FileType {
    FileType::from_raw_mode(stat.st_mode)
}

pub(crate) fn file_size(stat: &Stat) -> u64 {
    stat.st_size.try_into().unwrap_or(0)
}

impl Folder {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        Ok(Self(rustix::fs::open(path, READ_FLAGS | OFlags::DIRECTORY, Mode::empty())?.into()))
    }

    /// Opens the subfolder `name`. If that is a link, the error is [`FileError::PathChanged`].
    pub(crate) fn open_child(&self, name: &OsStr) -> Result<Self> {
        match rustix::fs::openat(self, name, READ_FLAGS | OFlags::DIRECTORY, Mode::empty()) {
            Ok(child) => Ok(Self(child.into())),
            // Linux gives the same answer for a link as for a file, so only something that is still neither a link
            // nor a folder is sure to be in the way.
            Err(Errno::NOTDIR) => match file_type(&self.stat(name)?) {
                FileType::Symlink | FileType::Directory => Err(FileError::PathChanged),
                _ => Err(Errno::NOTDIR.into()),
            },
            Err(Errno::LOOP) => Err(FileError::PathChanged),
            Err(errno) => Err(errno.into()),
        }
    }

    /// Opens the folder at the relative `path`, one name at a time.
    pub(crate) fn descend(self, path: &Path) -> Result<Self> {
        path.iter().try_fold(self, |folder, name| folder.open_child(name))
    }

    pub(crate) fn stat(&self, name: &OsStr) -> Result<Stat> {
        Ok(rustix::fs::statat(self, name, AtFlags::SYMLINK_NOFOLLOW)?)
    }

    pub(crate) fn stat_if_present(&self, name: &OsStr) -> Result<Option<Stat>> {
        none_if_not_found(self.stat(name))
    }

    /// Opens what has just been seen to be a regular file. If it has since become a pipe, this fails without waiting.
    pub(crate) fn open_file(&self, name: &OsStr) -> Result<File> {
        match rustix::fs::openat(self, name, READ_FLAGS | OFlags::NONBLOCK | OFlags::NOCTTY, Mode::empty()) {
            Ok(file) if file_type(&rustix::fs::fstat(&file)?).is_file() => Ok(file.into()),
            Ok(_) | Err(Errno::LOOP) => Err(FileError::PathChanged),
            Err(errno) => Err(errno.into()),
        }
    }

    /// Reads the target of the link `name`.
    pub(crate) fn read_link(&self, name: &OsStr) -> Result<Box<[u8]>> {
        Ok(rustix::fs::readlinkat(self, name, Vec::new())?.into_bytes().into())
    }

    /// Lists the name and type of each entry but `.` and `..`, in the file system's own order.
    pub(crate) fn entries(&self) -> Result<impl Iterator<Item = Result<(OsString, FileType)>>> {
        Ok(Dir::read_from(self)?.filter_map(|entry| self.name_and_type(entry).transpose()))
    }

    /// Returns `None` for `.`, for `..`, and for an entry that vanished before its type was known.
    fn name_and_type(&self, entry: Result<DirEntry, Errno>) -> Result<Option<(OsString, FileType)>> {
        let entry = entry?;
        let name = OsStr::from_bytes(entry.file_name().to_bytes());
        if name == "." || name == ".." {
            return Ok(None);
        }
        let kind = match entry.file_type() {
            FileType::Unknown => self.stat_if_present(name)?.as_ref().map(file_type),
            kind => Some(kind),
        };
        Ok(kind.map(|kind| (name.to_owned(), kind)))
    }

    /// Visits the entry `name` and all that is below it, each folder after its content.
    ///
    /// `visit` gets each entry's parent, name and type.
    pub(crate) fn walk_bottom_up(
        &self,
        name: &OsStr,
        kind: FileType,
        visit: &mut impl FnMut(&Self, &OsStr, FileType) -> Result<()>,
    ) -> Result<()> {
        self.walk_at_depth(0, name, kind, visit)
    }

    fn walk_at_depth(
        &self,
        depth: usize,
        name: &OsStr,
        kind: FileType,
        visit: &mut impl FnMut(&Self, &OsStr, FileType) -> Result<()>,
    ) -> Result<()> {
        if kind.is_dir() {
            if depth == MAX_WALK_DEPTH {
                return Err(FileError::TooDeep);
            }
            let folder = self.open_child(name)?;
            // Collect first, because some systems skip entries if a folder changes while it is read.
            for (name, kind) in folder.entries()?.collect::<Result<Vec<_>>>()? {
                folder.walk_at_depth(depth + 1, &name, kind, visit)?;
            }
        }
        visit(self, name, kind)
    }

    pub(crate) fn create_child(&self, name: &OsStr) -> Result<()> {
        rustix::fs::mkdirat(self, name, Mode::from_raw_mode(0o777)).map_err(FileError::from_folder_change)
    }

    /// Creates a folder that only its owner may enter.
    pub(crate) fn create_private_child(&self, name: &OsStr) -> Result<()> {
        rustix::fs::mkdirat(self, name, Mode::RWXU).map_err(FileError::from_folder_change)
    }

    /// Removes the entry `name`. A folder must be empty.
    pub(crate) fn remove(&self, name: &OsStr, kind: FileType) -> Result<()> {
        let flags = if kind.is_dir() { AtFlags::REMOVEDIR } else { AtFlags::empty() };
        rustix::fs::unlinkat(self, name, flags).map_err(FileError::from_folder_change)
    }

    /// Makes a change to this folder durable. The change is already visible, so a failure leaves its outcome unknown.
    pub(crate) fn sync(&self) -> Result<()> {
        self.0.sync_all().map_err(|error| FileError::from(error).after_change_began())
    }

    /// Makes all changes to this folder's file system durable.
    pub(crate) fn sync_file_system(&self) -> Result<()> {
        #[cfg(target_os = "linux")]
        rustix::fs::syncfs(self).map_err(|errno| FileError::from(errno).after_change_began())?;
        #[cfg(not(target_os = "linux"))]
        rustix::fs::sync();
        self.sync()
    }
}

impl AsFd for Folder {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
