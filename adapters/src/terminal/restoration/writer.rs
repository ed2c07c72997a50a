//! Puts one protected file back. Each folder is opened through the one above it, so that no link is followed.

use std::{
    ffi::OsStr,
    fs::{self, DirBuilder, File},
    io::{self, Read, Write},
    os::unix::fs::{DirBuilderExt, PermissionsExt},
    path::Path,
};

use rustix::fs::{FileType, Mode, OFlags, openat, symlinkat};

use super::listing::Content;
use crate::file::{FileError, Folder, WritableFolder};

/// How much of a replaced file is kept as a copy.
const MAX_COPIED_BYTES: u64 = 256 * 1024 * 1024;

/// Why a file is not as it was.
#[derive(Debug, thiserror::Error)]
pub(super) enum PutBackError {
    /// The changed file is gone, and there is nothing to put in its place.
    #[error("its content was not kept")]
    ContentNotKept,
    #[error(transparent)]
    Folder(#[from] FileError),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Makes the entry at `relative` hold `wanted`, or removes it. The file that was there is copied below `copies`.
pub(super) fn put_back(
    workspace: &Path,
    relative: &Path,
    wanted: Option<&Content>,
    copies: &Path,
) -> Result<(), PutBackError> {
    let name = relative.file_name().unwrap_or_default();
    let mut folder = Folder::open(workspace)?;
    for name in relative.parent().into_iter().flatten() {
        folder = open_or_create(&WritableFolder::new(folder), name)?;
    }
    let folder = WritableFolder::new(folder);

    if let Ok(replaced) = folder.open_file(name) {
        let path = workspace.join(relative);
        // To take the file away matters more than to keep a copy.
        let _ = keep_copy(replaced, &copies.join(path.strip_prefix("/").unwrap_or(&path)));
    }
    remove(&folder, name)?;

    match wanted {
        None => {}
        Some(Content::NotKept { .. }) => return Err(PutBackError::ContentNotKept),
        Some(Content::Link(target)) => symlinkat(target, &*folder, name).map_err(io::Error::from)?,
        Some(Content::File { mode, bytes }) => {
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
            let mut file = File::from(openat(&*folder, name, flags, Mode::RUSR).map_err(io::Error::from)?);
            file.write_all(bytes)?;
            file.set_permissions(fs::Permissions::from_mode(*mode))?;
        }
    }
    Ok(())
}

/// Opens the folder `name`, and first makes it if it is missing or something else has taken its place.
fn open_or_create(parent: &Folder, name: &OsStr) -> Result<Folder, FileError> {
    let kind = parent.stat_if_present(name)?.map(|stat| FileType::from_raw_mode(stat.st_mode));
    if kind != Some(FileType::Directory) {
        remove(parent, name)?;
        parent.create_child(name)?;
    }
    parent.open_child(name)
}

/// Removes the entry `name` with all that is below it, if it exists.
fn remove(folder: &Folder, name: &OsStr) -> Result<(), FileError> {
    let Some(stat) = folder.stat_if_present(name)? else { return Ok(()) };
    folder.walk_bottom_up(name, FileType::from_raw_mode(stat.st_mode), &mut Folder::remove)
}

fn keep_copy(file: File, copy: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(copy.parent().unwrap_or(copy))?;
    io::copy(&mut file.take(MAX_COPIED_BYTES), &mut File::create(copy)?).map(drop)
}
