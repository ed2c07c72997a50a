//! A path that has passed the workspace's rules, and the means to reach it without following a link.

use std::{
    ffi::OsStr,
    fs::File,
    path::{Path, PathBuf},
    sync::Arc,
};

use rustix::{
    fs::{FileType, Stat},
    io::Errno,
};

use super::folder::{Folder, file_type};
use crate::file::{
    error::{FileError, Result, none_if_not_found},
    snapshot::path::SnapshotPath,
};

/// A resolved path that an operation may use. Nothing need exist there yet.
#[derive(Debug, Clone)]
pub(crate) struct CheckedPath {
    /// The workspace's root, or `/` for a path outside the workspace.
    root: Arc<Path>,
    /// The names below `root`. None was a link when the path was checked, except perhaps the last.
    relative: PathBuf,
    is_outside_workspace: bool,
}

/// A file, folder or link that exists, with an open handle to its parent.
pub(crate) struct Entry<'a> {
    pub(crate) parent: Folder,
    pub(crate) name: &'a OsStr,
    pub(crate) stat: Stat,
}

impl Entry<'_> {
    pub(crate) fn kind(&self) -> FileType {
        file_type(&self.stat)
    }

    /// Opens a regular file for reading. Anything else gives `None`, because opening a pipe or device can act on it.
    pub(crate) fn open(&self) -> Result<Option<File>> {
        match self.kind() {
            FileType::RegularFile => self.parent.open_file(self.name).map(Some),
            FileType::Symlink => Err(FileError::PathChanged),
            _ => Ok(None),
        }
    }
}

impl CheckedPath {
    pub(crate) fn new(root: Arc<Path>, relative: PathBuf) -> Self {
        Self { root, relative, is_outside_workspace: false }
    }

    pub(crate) fn outside_workspace(absolute: &Path) -> Self {
        // The first component is the `/` itself.
        let relative = absolute.iter().skip(1).collect();
        Self { root: Path::new("/").into(), relative, is_outside_workspace: true }
    }

    pub(crate) fn is_root(&self) -> bool {
        self.relative.as_os_str().is_empty()
    }

    /// The path as results and records spell it: relative inside the workspace, and absolute outside it.
    pub(crate) fn display(&self) -> String {
        self.display_joined(Path::new(""))
    }

    /// Like [`Self::display`], for the path `below` this one.
    pub(crate) fn display_joined(&self, below: &Path) -> String {
        let prefix = if self.is_outside_workspace { &self.root } else { Path::new("") };
        let whole: PathBuf = prefix.iter().chain(&self.relative).chain(below).collect();
        if whole.as_os_str().is_empty() { ".".into() } else { whole.to_string_lossy().into() }
    }

    /// The path as snapshots spell it.
    pub(crate) fn snapshot_path(&self) -> SnapshotPath {
        if self.is_outside_workspace {
            return SnapshotPath::from_bytes(self.absolute().as_os_str().as_encoded_bytes());
        }
        SnapshotPath::from_bytes(self.relative.as_os_str().as_encoded_bytes())
    }

    /// Whether [`Self::display`] is exact. It is not if a link has led to a name that is not UTF-8.
    pub(crate) fn is_utf8(&self) -> bool {
        self.relative.to_str().is_some()
    }

    pub(crate) fn absolute(&self) -> PathBuf {
        self.root.join(&self.relative)
    }

    /// Whether `other` is this path or lies below it.
    pub(crate) fn contains(&self, other: &Self) -> bool {
        other.absolute().starts_with(self.absolute())
    }

    pub(crate) fn has_same_parent(&self, other: &Self) -> bool {
        self.root == other.root && self.relative_parent() == other.relative_parent()
    }

    /// The last name of the path, or `.` for the root.
    pub(crate) fn name(&self) -> &OsStr {
        self.relative.file_name().unwrap_or(OsStr::new("."))
    }

    fn relative_parent(&self) -> &Path {
        self.relative.parent().unwrap_or(Path::new(""))
    }

    pub(crate) fn open_parent(&self) -> Result<Folder> {
        Folder::open(&self.root)?.descend(self.relative_parent())
    }

    pub(crate) fn open_as_folder(&self) -> Result<Folder> {
        Folder::open(&self.root)?.descend(&self.relative)
    }

    /// Looks up what is at this path. It is an error if nothing is.
    pub(crate) fn entry(&self) -> Result<Entry<'_>> {
        let parent = self.open_parent()?;
        let name = self.name();
        let stat = parent.stat(name)?;
        Ok(Entry { parent, name, stat })
    }

    pub(crate) fn entry_if_present(&self) -> Result<Option<Entry<'_>>> {
        none_if_not_found(self.entry())
    }

    /// Counts the folders on the way to this path that are yet to be made. Returns `None` if a file is in their way.
    pub(crate) fn count_missing_parents(&self) -> Result<Option<usize>> {
        let parents = self.relative_parent();
        let mut folder = Folder::open(&self.root)?;
        for (depth, name) in parents.iter().enumerate() {
            folder = match folder.open_child(name) {
                Err(FileError::Os(Errno::NOENT)) => return Ok(Some(parents.iter().count() - depth)),
                Err(FileError::Os(Errno::NOTDIR)) => return Ok(None),
                child => child?,
            };
        }
        Ok(Some(0))
    }

    /// Fails with `ENOTDIR` if a file stands where one of the parents would have to be made.
    pub(crate) fn check_parents_can_be_created(&self) -> Result<()> {
        match self.count_missing_parents()? {
            Some(_) => Ok(()),
            None => Err(Errno::NOTDIR.into()),
        }
    }

    /// Creates the missing parents, and runs `change` in the innermost.
    ///
    /// If that fails without having changed anything, the new parents are removed again.
    pub(crate) fn with_parents_created<T>(&self, change: impl FnOnce(&Folder) -> Result<T>) -> Result<T> {
        let mut created = Vec::new();
        let result = self.create_parents(&mut created).and_then(|parent| change(&parent));
        match result {
            Ok(_) | Err(FileError::AfterChangeBegan(_)) => result,
            Err(error) => match self.remove_empty_folders(&created) {
                Ok(()) => Err(error),
                Err(_) => Err(error.after_change_began()),
            },
        }
    }

    /// Opens the parent, creating each missing folder on the way and adding its path to `created`.
    fn create_parents(&self, created: &mut Vec<PathBuf>) -> Result<Folder> {
        let mut folder = Folder::open(&self.root)?;
        let mut path = PathBuf::new();
        for name in self.relative_parent() {
            path.push(name);
            folder = match folder.open_child(name) {
                Err(FileError::Os(Errno::NOENT)) => {
                    match folder.create_child(name) {
                        Ok(()) => created.push(path.clone()),
                        // Whoever got there first may not have synced it yet, so the sync below is still needed.
                        Err(FileError::Os(Errno::EXIST)) => {}
                        Err(error) => return Err(error),
                    }
                    folder.sync()?;
                    folder.open_child(name)?
                }
                child => child?,
            };
        }
        Ok(folder)
    }

    /// Removes `folders`, which are nested and listed outermost first, from the inside out until one is not empty.
    fn remove_empty_folders(&self, folders: &[PathBuf]) -> Result<()> {
        for relative in folders.iter().rev() {
            let path = Self::new(Arc::clone(&self.root), relative.clone());
            let parent = path.open_parent()?;
            match parent.remove(path.name(), FileType::Directory) {
                // Another change has put something there, and would have made the folder itself.
                Err(FileError::Os(Errno::NOTEMPTY)) => break,
                removed => removed?,
            }
            parent.sync()?;
        }
        Ok(())
    }
}
