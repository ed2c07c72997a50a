//! Makes the changes that an undo's record states. This is the only code that puts anything back.
//!
//! Each path is checked just before it is changed, and each change is atomic, so a restore that is cut off leaves every
//! path either as it was or as it is to be. Paths are reached through folder handles that follow no link.

use std::collections::BTreeSet;

use melra_core::adapter::DispatchHandle;
use rustix::fs::{AtFlags, FileType, Gid, RenameFlags, Uid};

use super::{disk_states::DiskStates, structure::find_moves};
use crate::file::{
    disk::{
        content::sha256_hex,
        folder::Folder,
        staged_file::{Durability, StagedFile},
        writable_folder::{WritableFolder, set_folder_mode},
    },
    error::{FileError, Result, check_not_stopped, none_if_not_found},
    locks::path_lock::PathLock,
    paths::workspace::Workspace,
    snapshot::{
        contents::ContentSource,
        git_layout::GitPath,
        path::SnapshotPath,
        state::{Changes, FileContent, PathContent, PathState, StateChange, is_same},
    },
};

/// Up to this many changes are synced one by one. For more, one sync of the whole file system is quicker.
const MAX_SINGLY_SYNCED: usize = 64;

struct Restorer<'a, 's> {
    disk: DiskStates<'a>,
    contents: &'a mut ContentSource<'s>,
    handle: &'a DispatchHandle,
    durability: Durability,
    /// The paths from which what was there has been removed or moved away.
    cleared: BTreeSet<&'a SnapshotPath>,
    has_begun: bool,
}

/// Makes `changes` durably, and then reads every path again to confirm it.
pub(super) fn restore(
    workspace: &Workspace,
    changes: &Changes,
    contents: &mut ContentSource<'_>,
    handle: &DispatchHandle,
) -> Result<()> {
    let is_all_inside = changes.keys().all(|path| path.as_path().is_relative());
    let durability =
        if changes.len() > MAX_SINGLY_SYNCED && is_all_inside { Durability::Later } else { Durability::Now };
    let disk = DiskStates::new(workspace, changes.keys());
    let mut restorer = Restorer { disk, contents, handle, durability, cleared: BTreeSet::new(), has_begun: false };
    match restorer.apply(changes).and_then(|()| restorer.confirm(changes)) {
        Err(error) if restorer.has_begun => Err(error.after_change_began()),
        outcome => outcome,
    }
}

fn is_folder(state: Option<&PathState>) -> bool {
    state.is_some_and(PathState::is_folder)
}

/// Whether what is at a path must go before its target can be put there. A file or a link replaces another atomically.
fn must_clear(change: &StateChange) -> bool {
    let is_plain = |state: &PathState| state.uncovered().map_or(!state.is_folder(), |entry| !entry.is_folder);
    match (&change.before, &change.after) {
        (None, _) => false,
        (Some(current), Some(target)) if target.is_folder() => !current.is_folder(),
        (Some(current), Some(target)) => !is_plain(current) || target.uncovered().is_some(),
        (Some(_), None) => true,
    }
}

impl<'a> Restorer<'a, '_> {
    fn apply(&mut self, changes: &'a Changes) -> Result<()> {
        let moves = find_moves(changes);
        let sources: BTreeSet<_> = moves.values().copied().collect();
        let holding_sources: BTreeSet<_> = sources.iter().flat_map(|source| source.ancestors()).collect();
        let to_clear = changes.iter().rev().filter(|(path, change)| must_clear(change) && !sources.contains(path));
        let (cleared_last, cleared_first): (Vec<_>, Vec<_>) =
            to_clear.partition(|(path, _)| holding_sources.contains(*path));

        for (path, change) in cleared_first {
            self.clear(path, change)?;
        }
        for (path, change) in
            changes.iter().filter(|(_, change)| is_folder(change.after.as_ref()) && !is_folder(change.before.as_ref()))
        {
            self.make_folder(path, change)?;
        }
        for (destination, source) in moves {
            self.move_back(source, &changes[source], destination)?;
        }
        for (path, change) in cleared_last {
            self.clear(path, change)?;
        }

        // Objects come first, so that no ref ever leads to one that is missing.
        let (objects, others): (Vec<_>, Vec<_>) =
            changes.iter().partition(|(path, _)| GitPath::of(path).is_some_and(GitPath::is_in_objects));
        for (path, change) in objects.into_iter().chain(others) {
            self.write(path, change)?;
        }
        // Folders get their modes last, and from the bottom up, because a folder's own mode may forbid writing to it.
        for (path, change) in changes.iter().rev() {
            if let Some(PathState { content: PathContent::Folder, attributes: Some(attributes) }) = &change.after {
                self.has_begun = true;
                set_folder_mode(
                    &self.disk.workspace.locate(path)?.open_parent()?,
                    path.name(),
                    *attributes,
                    self.durability,
                )?;
            }
        }

        if self.durability == Durability::Later {
            Folder::open(self.disk.workspace.root())?.sync_file_system()?;
        }
        Ok(())
    }

    /// Fails unless `path` is still as the plan found it, or as this restore has left it.
    fn check(&mut self, path: &SnapshotPath, change: &StateChange) -> Result<()> {
        check_not_stopped(self.handle)?;
        let expected = if self.cleared.contains(path) { None } else { change.before.as_ref() };
        let current = self.disk.read(self.contents, path, expected)?;
        if is_same(current.as_ref(), expected) { Ok(()) } else { Err(FileError::UndoConflict(path.to_string())) }
    }

    fn open_parent(&self, path: &SnapshotPath) -> Result<WritableFolder> {
        match self.disk.workspace.locate(path)?.open_parent() {
            Ok(parent) => Ok(WritableFolder::new(parent)),
            Err(error) if error.is_gone() => Err(FileError::UndoConflict(path.to_string())),
            Err(error) => Err(error),
        }
    }

    /// Checks `path`, and changes it in its folder before any other change of this process can.
    fn change_in_parent(
        &mut self,
        path: &SnapshotPath,
        change: &StateChange,
        parent: &Folder,
        make: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let lock = PathLock::acquire(&[&self.disk.workspace.locate(path)?]);
        self.check(path, change)?;
        make()?;
        self.has_begun = true;
        drop(lock);
        self.durability.sync_folder(parent)
    }

    fn clear(&mut self, path: &'a SnapshotPath, change: &StateChange) -> Result<()> {
        let parent = self.open_parent(path)?;
        let is_tree = change.before.as_ref().and_then(PathState::uncovered).is_some_and(|entry| entry.is_folder);
        let kind =
            if is_tree || is_folder(change.before.as_ref()) { FileType::Directory } else { FileType::RegularFile };
        self.change_in_parent(path, change, &parent, || {
            if !is_tree {
                return parent.remove(path.name(), kind);
            }
            let removed = parent.walk_bottom_up(path.name(), kind, &mut |folder, name, kind| folder.remove(name, kind));
            removed.map_err(FileError::after_change_began)
        })?;
        self.cleared.insert(path);
        Ok(())
    }

    fn make_folder(&mut self, path: &SnapshotPath, change: &StateChange) -> Result<()> {
        let parent = self.open_parent(path)?;
        let has_own_mode = change.after.as_ref().is_some_and(|target| target.attributes.is_some());
        // A folder that is to get a mode of its own stays private until then.
        self.change_in_parent(path, change, &parent, || {
            if has_own_mode { parent.create_private_child(path.name()) } else { parent.create_child(path.name()) }
        })
    }

    fn move_back(
        &mut self,
        source: &'a SnapshotPath,
        source_change: &StateChange,
        destination: &SnapshotPath,
    ) -> Result<()> {
        let from = self.open_parent(source)?;
        let to = self.open_parent(destination)?;
        self.change_in_parent(source, source_change, &from, || {
            let renamed =
                rustix::fs::renameat_with(&*from, source.name(), &*to, destination.name(), RenameFlags::NOREPLACE);
            renamed.map_err(FileError::from_folder_change)
        })?;
        self.cleared.insert(source);
        self.durability.sync_folder(&to)
    }

    fn write(&mut self, path: &SnapshotPath, change: &StateChange) -> Result<()> {
        match &change.after {
            Some(target @ PathState { content: PathContent::File(file), .. }) => {
                self.write_file(path, change, target, file)
            }
            Some(target @ PathState { content: PathContent::Link(link), .. }) => {
                self.write_link(path, change, target, link)
            }
            _ => Ok(()),
        }
    }

    fn write_file(
        &mut self,
        path: &SnapshotPath,
        change: &StateChange,
        target: &PathState,
        file: &FileContent,
    ) -> Result<()> {
        let parent = self.open_parent(path)?;
        let replaces = change.before.is_some() && !self.cleared.contains(path);
        let mut staged = StagedFile::create(&parent, target.attributes, free_temporary_name(&parent, path)?)?;
        for id in &file.chunks {
            staged.write(&self.contents.read_chunk(*id)?)?;
        }
        staged.finish(replaces.then(|| path.name()), self.durability)?;
        self.change_in_parent(path, change, &parent, || staged.publish(path.name(), replaces))?;
        if self.durability == Durability::Now { staged.sync() } else { Ok(()) }
    }

    fn write_link(&mut self, path: &SnapshotPath, change: &StateChange, target: &PathState, link: &[u8]) -> Result<()> {
        let parent = self.open_parent(path)?;
        let temporary_name = free_temporary_name(&parent, path)?;
        self.change_in_parent(path, change, &parent, || {
            rustix::fs::symlinkat(link, &*parent, &temporary_name)?;
            if let Some(attributes) = target.attributes {
                let (owner, group) = (Uid::from_raw(attributes.owner), Gid::from_raw(attributes.group));
                // Only root may give a link away, and it works the same whoever owns it.
                let _ =
                    rustix::fs::chownat(&*parent, &temporary_name, Some(owner), Some(group), AtFlags::SYMLINK_NOFOLLOW);
            }
            rustix::fs::renameat(&*parent, &temporary_name, &*parent, path.name())
                .map_err(|errno| FileError::from(errno).after_change_began())
        })
    }

    fn confirm(&mut self, changes: &Changes) -> Result<()> {
        for (path, change) in changes {
            let found = self.disk.read(self.contents, path, change.after.as_ref())?;
            let is_restored = match (&found, &change.after) {
                // Set-id bits are dropped from a file whose owner cannot be restored.
                (Some(found), Some(target)) => {
                    found.has_same_content(target)
                        && found.mode().zip(target.mode()).is_none_or(|(found, target)| (found ^ target) & 0o777 == 0)
                }
                (found, target) => found.is_none() && target.is_none(),
            };
            if !is_restored {
                return Err(FileError::UndoConflict(path.to_string()));
            }
        }
        Ok(())
    }
}

/// The name is the same each time, so that the next attempt clears away what a killed one left.
fn free_temporary_name(parent: &Folder, path: &SnapshotPath) -> Result<String> {
    let name = format!(".melra-{:.32}.tmp", sha256_hex(path.split().1));
    none_if_not_found(parent.remove(name.as_ref(), FileType::RegularFile))?;
    Ok(name)
}
