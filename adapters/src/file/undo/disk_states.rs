//! Reads what is on disk at the paths of an undo.

use std::{
    cell::RefCell,
    collections::{HashMap, HashSet},
    path::PathBuf,
};

use crate::file::{
    disk::folder::Folder,
    error::Result,
    paths::{normalize::fold_case, workspace::Workspace},
    snapshot::{capture::read_state, contents::ContentSource, path::SnapshotPath, state::PathState},
};

pub(super) struct DiskStates<'a> {
    pub(super) workspace: &'a Workspace,
    /// The case-folded paths that the undo has in several spellings, as after a rename from `Readme` to `README`.
    respelt: HashSet<PathBuf>,
    remembered: RefCell<HashMap<SnapshotPath, Option<PathState>>>,
}

impl<'a> DiskStates<'a> {
    pub(super) fn new<'p>(workspace: &'a Workspace, paths: impl Iterator<Item = &'p SnapshotPath>) -> Self {
        let mut seen = HashSet::new();
        let respelt =
            paths.map(|path| fold_case(path.as_path())).filter(|folded| !seen.insert(folded.clone())).collect();
        Self { workspace, respelt, remembered: RefCell::default() }
    }

    /// See [`read_state`].
    pub(super) fn read(
        &self,
        contents: &mut ContentSource<'_>,
        path: &SnapshotPath,
        expected: Option<&PathState>,
    ) -> Result<Option<PathState>> {
        let state = read_state(self.workspace, contents, path, expected)?;
        // A file system that ignores case answers to either spelling, though only one of them is there.
        let may_be_respelt = !self.respelt.is_empty() && self.respelt.contains(&fold_case(path.as_path()));
        if state.is_some() && may_be_respelt && !self.is_spelt_exactly(path)? {
            return Ok(None);
        }
        Ok(state)
    }

    /// Reads a path only the first time that it is asked for.
    pub(super) fn read_remembering(
        &self,
        contents: &mut ContentSource<'_>,
        path: &SnapshotPath,
    ) -> Result<Option<PathState>> {
        if let Some(state) = self.remembered.borrow().get(path) {
            return Ok(state.clone());
        }
        let state = self.read(contents, path, None)?;
        self.remembered.borrow_mut().insert(path.clone(), state.clone());
        Ok(state)
    }

    fn is_spelt_exactly(&self, path: &SnapshotPath) -> Result<bool> {
        for path in path.ancestors().chain([path.clone()]) {
            let parent = self.workspace.locate(&path)?.open_parent()?;
            if !parent.entries()?.flatten().any(|(name, _)| name == path.name()) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Whether anything is at `path`. No file is read.
    pub(super) fn exists(&self, path: &SnapshotPath) -> Result<bool> {
        match self.workspace.locate(path)?.entry() {
            Ok(_) => Ok(true),
            Err(error) if error.is_gone() => Ok(false),
            Err(error) => Err(error),
        }
    }

    pub(super) fn open_folder(&self, path: &SnapshotPath) -> Result<Folder> {
        self.workspace.locate(path)?.open_as_folder()
    }
}
