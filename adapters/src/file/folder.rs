//! An open folder. Nothing that is reached through one follows a link.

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
    fs::{AtFlags, Dir, FileType, Mode, OFlags, Stat},
    io::Errno,
};

use super::error::{FileError, Result};

const READ: OFlags = OFlags::RDONLY.union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);

/// A walk holds a handle for each level.
pub(super) const DEEPEST_WALK: usize = 128;

#[derive(Debug)]
pub(super) struct Folder(File);

pub(super) fn kind_of(stat: &Stat) -> FileType {
    FileType::from_raw_mode(stat.st_mode)
}

pub(super) fn size_of(stat: &Stat) -> u64 {
    stat.st_size.try_into().unwrap_or(0)
}

impl Folder {
    pub(super) fn open(path: &Path) -> Result<Self> {
        Ok(Self(rustix::fs::open(path, READ | OFlags::DIRECTORY, Mode::empty())?.into()))
    }

    pub(super) fn child(&self, name: &OsStr) -> Result<Self> {
        match rustix::fs::openat(self, name, READ | OFlags::DIRECTORY, Mode::empty()) {
            Ok(child) => Ok(Self(child.into())),
            // Linux gives the same answer for a link as for a file, so only something that is still neither a link
            // nor a folder is sure to be in the way.
            Err(Errno::NOTDIR) if !matches!(kind_of(&self.stat(name)?), FileType::Symlink | FileType::Directory) => {
                Err(Errno::NOTDIR.into())
            }
            Err(Errno::NOTDIR | Errno::LOOP) => Err(FileError::PathChanged),
            Err(errno) => Err(errno.into()),
        }
    }

    pub(super) fn descend(self, path: &Path) -> Result<Self> {
        path.iter().try_fold(self, |folder, name| folder.child(name))
    }

    pub(super) fn stat(&self, name: &OsStr) -> Result<Stat> {
        Ok(rustix::fs::statat(self, name, AtFlags::SYMLINK_NOFOLLOW)?)
    }

    pub(super) fn stat_if_present(&self, name: &OsStr) -> Result<Option<Stat>> {
        present(self.stat(name))
    }

    /// Opens what has just been seen to be a regular file. If it has since become a pipe, this does not wait.
    pub(super) fn open_file(&self, name: &OsStr) -> Result<File> {
        match rustix::fs::openat(self, name, READ | OFlags::NONBLOCK | OFlags::NOCTTY, Mode::empty()) {
            Ok(file) if kind_of(&rustix::fs::fstat(&file)?).is_file() => Ok(file.into()),
            Ok(_) | Err(Errno::LOOP) => Err(FileError::PathChanged),
            Err(errno) => Err(errno.into()),
        }
    }

    pub(super) fn entries(&self) -> Result<impl Iterator<Item = Result<(OsString, FileType)>>> {
        let described = |entry: Result<rustix::fs::DirEntry, Errno>| {
            let entry = entry?;
            let name = OsStr::from_bytes(entry.file_name().to_bytes());
            let kind = match entry.file_type() {
                _ if name == "." || name == ".." => None,
                FileType::Unknown => self.stat_if_present(name)?.as_ref().map(kind_of),
                kind => Some(kind),
            };
            Ok(kind.map(|kind| (name.to_owned(), kind)))
        };
        Ok(Dir::read_from(self)?.map(described).filter_map(Result::transpose))
    }

    /// Visits the entry `name` and all that is below it, each folder after its content.
    pub(super) fn walk(
        &self,
        name: &OsStr,
        kind: FileType,
        visit: &mut impl FnMut(&Self, &OsStr, FileType) -> Result<()>,
    ) -> Result<()> {
        self.walk_at(0, name, kind, visit)
    }

    fn walk_at(
        &self,
        depth: usize,
        name: &OsStr,
        kind: FileType,
        visit: &mut impl FnMut(&Self, &OsStr, FileType) -> Result<()>,
    ) -> Result<()> {
        if kind.is_dir() {
            if depth == DEEPEST_WALK {
                return Err(FileError::TooDeep);
            }
            let folder = self.child(name)?;
            // Some systems skip entries if a folder changes while it is read.
            for (name, kind) in folder.entries()?.collect::<Result<Vec<_>>>()? {
                folder.walk_at(depth + 1, &name, kind, visit)?;
            }
        }
        visit(self, name, kind)
    }

    pub(super) fn make(&self, name: &OsStr) -> Result<()> {
        rustix::fs::mkdirat(self, name, Mode::from_raw_mode(0o777)).map_err(FileError::of_change)
    }

    pub(super) fn remove(&self, name: &OsStr, kind: FileType) -> Result<()> {
        let flags = if kind.is_dir() { AtFlags::REMOVEDIR } else { AtFlags::empty() };
        rustix::fs::unlinkat(self, name, flags).map_err(FileError::of_change)
    }

    /// Makes a change to this folder durable. The change is already visible, so a failure leaves it in doubt.
    pub(super) fn sync(&self) -> Result<()> {
        self.0.sync_all().map_err(|error| FileError::from(error).midway())
    }
}

impl AsFd for Folder {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Turns "there is no such thing" from an error into an answer.
pub(super) fn present<T>(found: Result<T>) -> Result<Option<T>> {
    match found {
        Err(error) if error.is_absence() => Ok(None),
        found => found.map(Some),
    }
}
