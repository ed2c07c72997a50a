//! A path that has passed the workspace's rules, and the way to it.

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

use super::{
    error::{FileError, Result},
    folder::{Folder, kind_of, present},
};

#[derive(Debug)]
pub(super) struct Place {
    /// The workspace, or `/` for a place outside it.
    root: Arc<Path>,
    /// Plain names, none of which was a link when it was checked, except perhaps the last. Empty for the root.
    relative: PathBuf,
    outside: bool,
}

/// Something that exists.
pub(super) struct Entry<'a> {
    pub(super) folder: Folder,
    pub(super) name: &'a OsStr,
    pub(super) stat: Stat,
}

impl Entry<'_> {
    pub(super) fn kind(&self) -> FileType {
        kind_of(&self.stat)
    }

    /// `None` if this is no regular file. Anything else stays unopened, as opening a pipe or device can act on it.
    pub(super) fn open(&self) -> Result<Option<File>> {
        match self.kind() {
            FileType::RegularFile => self.folder.open_file(self.name).map(Some),
            FileType::Symlink => Err(FileError::PathChanged),
            _ => Ok(None),
        }
    }
}

impl Place {
    pub(super) fn new(root: Arc<Path>, relative: PathBuf) -> Self {
        Self { root, relative, outside: false }
    }

    pub(super) fn outside(absolute: &Path) -> Self {
        Self { root: Path::new("/").into(), relative: absolute.iter().skip(1).collect(), outside: true }
    }

    pub(super) fn is_root(&self) -> bool {
        self.relative.as_os_str().is_empty()
    }

    /// Relative in the workspace, and absolute outside it.
    pub(super) fn shown(&self) -> String {
        self.shown_below(Path::new(""))
    }

    pub(super) fn shown_below(&self, path: &Path) -> String {
        let start = self.root.iter().filter(|_| self.outside);
        match start.chain(&self.relative).chain(path).collect::<PathBuf>().to_string_lossy() {
            shown if shown.is_empty() => ".".into(),
            shown => shown.into(),
        }
    }

    /// False if a link has led to a name that is not UTF-8.
    pub(super) fn is_shown_exactly(&self) -> bool {
        self.relative.to_str().is_some()
    }

    pub(super) fn absolute(&self) -> PathBuf {
        self.root.join(&self.relative)
    }

    pub(super) fn holds(&self, other: &Self) -> bool {
        other.absolute().starts_with(self.absolute())
    }

    pub(super) fn is_beside(&self, other: &Self) -> bool {
        self.root == other.root && self.parents() == other.parents()
    }

    pub(super) fn name(&self) -> &OsStr {
        self.relative.file_name().unwrap_or(OsStr::new("."))
    }

    fn parents(&self) -> &Path {
        self.relative.parent().unwrap_or(Path::new(""))
    }

    pub(super) fn parent(&self) -> Result<Folder> {
        Folder::open(&self.root)?.descend(self.parents())
    }

    pub(super) fn as_folder(&self) -> Result<Folder> {
        Folder::open(&self.root)?.descend(&self.relative)
    }

    pub(super) fn entry(&self) -> Result<Entry<'_>> {
        let folder = self.parent()?;
        let name = self.name();
        Ok(Entry { stat: folder.stat(name)?, folder, name })
    }

    pub(super) fn entry_if_present(&self) -> Result<Option<Entry<'_>>> {
        present(self.entry())
    }

    /// How many folders on the way here are yet to be made, or `None` if a file is in their way.
    pub(super) fn missing_parents(&self) -> Result<Option<usize>> {
        let mut folder = Folder::open(&self.root)?;
        for (at, name) in self.parents().iter().enumerate() {
            folder = match folder.child(name) {
                Err(FileError::Os(Errno::NOENT)) => return Ok(Some(self.parents().iter().count() - at)),
                Err(FileError::Os(Errno::NOTDIR)) => return Ok(None),
                child => child?,
            };
        }
        Ok(Some(0))
    }

    /// Makes the missing parents and runs `change` in the last. If that changes nothing, they are taken away again.
    pub(super) fn with_parents<T>(&self, change: impl FnOnce(&Folder) -> Result<T>) -> Result<T> {
        let mut made = Vec::new();
        match self.make_parents(&mut made).and_then(|parent| change(&parent)) {
            Err(error) if !matches!(error, FileError::Midway(_)) && self.unmake(&made).is_err() => Err(error.midway()),
            changed => changed,
        }
    }

    fn make_parents(&self, made: &mut Vec<PathBuf>) -> Result<Folder> {
        let mut folder = Folder::open(&self.root)?;
        let mut path = PathBuf::new();
        for name in self.parents() {
            path.push(name);
            folder = match folder.child(name) {
                Err(FileError::Os(Errno::NOENT)) => {
                    match folder.make(name) {
                        Ok(()) => made.push(path.clone()),
                        // Whoever got there first may not have synced it yet.
                        Err(FileError::Os(Errno::EXIST)) => {}
                        Err(error) => return Err(error),
                    }
                    folder.sync()?;
                    folder.child(name)?
                }
                child => child?,
            };
        }
        Ok(folder)
    }

    /// Removes up to `count` of the nearest parents, for as long as they are empty.
    pub(super) fn remove_empty_parents(&self, count: usize) -> Result<()> {
        let mut parents: Vec<_> = self.parents().ancestors().take(count).map(PathBuf::from).collect();
        parents.reverse();
        present(self.unmake(&parents)).map(drop)
    }

    fn unmake(&self, made: &[PathBuf]) -> Result<()> {
        for path in made.iter().rev() {
            let place = Self::new(Arc::clone(&self.root), path.clone());
            let parent = place.parent()?;
            match parent.remove(place.name(), FileType::Directory) {
                // Another change has moved in, and would have made the folder itself.
                Err(FileError::Os(Errno::NOTEMPTY)) => break,
                removed => removed?,
            }
            parent.sync()?;
        }
        Ok(())
    }
}
