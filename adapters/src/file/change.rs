//! Changes to the shape of the tree: move, delete and mkdir.

use melra_core::adapter::DispatchHandle;
use rustix::{fs::RenameFlags, io::Errno};
use serde::Serialize;

use super::{
    error::{FileError, Result},
    folder::{Folder, kind_of},
    heed,
    place::{Entry, Place},
    turn::Turn,
};

#[derive(Serialize)]
pub(super) struct Moved {
    moved: bool,
    path: String,
    destination: String,
}

#[derive(Serialize)]
pub(super) struct Deleted {
    deleted: bool,
    path: String,
}

#[derive(Serialize)]
pub(super) struct Created {
    created: bool,
    path: String,
}

pub(super) fn rename(from: &Place, to: &Place, overwrite: bool, leash: &DispatchHandle) -> Result<Moved> {
    let _turn = Turn::wait_for(&[from, to]);
    rename_in_turn(from, to, overwrite, leash)?;
    Ok(Moved { moved: true, path: from.shown(), destination: to.shown() })
}

pub(super) fn rename_in_turn(from: &Place, to: &Place, overwrite: bool, leash: &DispatchHandle) -> Result<()> {
    let source = from.entry()?;
    check_move(from, &source, to, to.entry_if_present()?.as_ref(), overwrite)?;
    to.with_parents(|folder| {
        heed(leash)?;
        let flags = if overwrite { RenameFlags::empty() } else { RenameFlags::NOREPLACE };
        match rustix::fs::renameat_with(&source.folder, source.name, folder, to.name(), flags) {
            Err(Errno::EXIST) if !overwrite => return Err(FileError::DestinationExists),
            renamed => renamed.map_err(FileError::of_change)?,
        }
        // The new name first: a power cut in between may then leave two names, but never none.
        folder.sync()?;
        if from.is_beside(to) { Ok(()) } else { source.folder.sync() }
    })
}

/// The reasons that a move must fail which can be seen beforehand.
pub(super) fn check_move(
    from: &Place,
    source: &Entry<'_>,
    to: &Place,
    replaced: Option<&Entry<'_>>,
    overwrite: bool,
) -> Result<()> {
    let inode = |entry: &Entry<'_>| (entry.stat.st_dev, entry.stat.st_ino);
    match replaced {
        Some(replaced) if !overwrite && replaced.kind().is_dir() && !source.kind().is_dir() => {
            Err(FileError::DestinationIsFolder)
        }
        Some(_) if !overwrite => Err(FileError::DestinationExists),
        // The system would report success and leave both names in place.
        Some(replaced) if inode(replaced) == inode(source) => Err(FileError::SameFile),
        _ if from.holds(to) => Err(if source.kind().is_dir() { Errno::INVAL } else { Errno::NOTDIR }.into()),
        None => Ok(()),
        Some(replaced) => match (source.kind().is_dir(), replaced.kind().is_dir()) {
            (true, false) => Err(Errno::NOTDIR.into()),
            (false, true) => Err(Errno::ISDIR.into()),
            (true, true) if replaced.folder.child(replaced.name)?.entries()?.next().is_some() => {
                Err(Errno::NOTEMPTY.into())
            }
            _ => Ok(()),
        },
    }
}

pub(super) fn delete(place: &Place, recursive: bool, leash: &DispatchHandle) -> Result<Deleted> {
    let _turn = Turn::wait_for(&[place]);
    let entry = place.entry()?;
    if entry.kind().is_dir() && !recursive {
        return Err(FileError::NeedsRecursive);
    }
    remove(&entry, leash)?;
    Ok(Deleted { deleted: true, path: place.shown() })
}

pub(super) fn remove(entry: &Entry<'_>, leash: &DispatchHandle) -> Result<()> {
    let mut begun = false;
    let removed = entry.folder.walk(entry.name, entry.kind(), &mut |folder, name, kind| {
        heed(leash)?;
        folder.remove(name, kind)?;
        begun = true;
        Ok(())
    });
    removed.map_err(|error| if begun { error.midway() } else { error })?;
    entry.folder.sync()
}

pub(super) fn mkdir(place: &Place, recursive: bool) -> Result<Created> {
    let make = |parent: &Folder| {
        match parent.make(place.name()) {
            Err(FileError::Os(Errno::EXIST)) if recursive && kind_of(&parent.stat(place.name())?).is_dir() => {}
            made => made?,
        }
        parent.sync()
    };
    if recursive { place.with_parents(make) } else { make(&place.parent()?) }?;
    Ok(Created { created: true, path: place.shown() })
}
