//! Records a few named paths before and after an agent app's file tool changes them.
//!
//! MELRA cannot predict what such a tool writes, as it can for its own operations. It needs no scan either, because the
//! tool says which paths it changes.

use std::{collections::BTreeSet, os::unix::ffi::OsStrExt, path::PathBuf};

use melra_core::{
    adapter::DispatchHandle,
    id::TaskId,
    snapshot::{key, recorder::NotUndoable, writes::SnapshotWrites},
    store::{StoreError, Version},
};
use serde::{Deserialize, Serialize};

use super::{
    capture::{TreeOutline, TreeUse, read_state},
    contents::ContentSource,
    context::SnapshotContext,
    path::SnapshotPath,
    record::FileChanges,
    state::{Changes, PathState, StateChange, chunks_of},
    store::SnapshotStore,
};
use crate::file::error::{FileError, Result};

/// The paths that a tool names, as they were before it.
#[derive(Serialize, Deserialize)]
pub(crate) struct NamedPaths {
    paths: Vec<SnapshotPath>,
    /// The folders above them that did not exist, and that the tool may make.
    missing_folders: Vec<SnapshotPath>,
    /// All that was at and below the paths, each as a change that has no state after it yet.
    pub(crate) before: FileChanges,
}

/// What was at the same paths afterwards.
type States = Vec<(SnapshotPath, PathState)>;

impl NamedPaths {
    /// Reads and stores what is at those of the absolute `paths` that are in the workspace.
    pub(crate) fn record(context: &SnapshotContext, paths: &[PathBuf], handle: &DispatchHandle) -> Result<Self> {
        let workspace = context.workspace();
        let relative = paths.iter().filter_map(|path| path.strip_prefix(workspace.root()).ok());
        let paths: BTreeSet<_> = relative.map(|path| SnapshotPath::from_bytes(path.as_os_str().as_bytes())).collect();
        let paths: Vec<_> = paths.into_iter().filter(|path| !path.is_root()).collect();
        let mut missing_folders = BTreeSet::new();
        for path in &paths {
            let count = workspace.locate(path)?.count_missing_parents()?.unwrap_or(0);
            missing_folders.extend(path.ancestors().rev().take(count));
        }

        let mut contents = ContentSource::new(&context.store);
        let states = read_trees(context, &paths, &mut contents, handle)?;
        let size: u64 = states.iter().filter_map(|(_, state)| state.file()).map(|file| file.size).sum();
        if size > workspace.undo_retention.max_bytes {
            return Err(NotUndoable::TooLarge(workspace.undo_retention.max_bytes).into());
        }
        if size >= context.store.disk_room() {
            return Err(NotUndoable::DiskFull.into());
        }
        let changes = states.into_iter().map(|(path, state)| (path, StateChange { before: Some(state), after: None }));
        let mut before = FileChanges::new(paths.iter().map(SnapshotPath::to_string).collect(), changes.collect());
        before.keep_content(&contents, handle)?;
        Ok(Self { paths, missing_folders: missing_folders.into_iter().collect(), before })
    }

    /// Stores what is at the paths now, unless another process has done so. `version` is that of the undo record.
    ///
    /// A path that a later task has changed gets the state that it had before `later`.
    pub(crate) fn record_end(
        &self,
        context: &SnapshotContext,
        task: TaskId,
        version: Version,
        later: &Changes,
        handle: &DispatchHandle,
    ) -> Result<()> {
        let store = &context.store;
        let mut contents = ContentSource::new(store);
        let mut states = read_trees(context, &self.paths, &mut contents, handle)?;
        for folder in &self.missing_folders {
            let state = read_state(context.workspace(), &mut contents, folder, None)?;
            states.extend(state.map(|state| (folder.clone(), state)));
        }
        states.retain(|(path, _)| !later.contains_key(path));
        contents.keep(states.iter().flat_map(|(_, state)| chunks_of(state)).collect(), handle)?;
        let is_own = |path| self.missing_folders.contains(path) || self.paths.iter().any(|own| own.contains(path));
        let changed_later = later.iter().filter(|(path, _)| is_own(path));
        states.extend(changed_later.filter_map(|(path, change)| Some((path.clone(), change.before.clone()?))));

        let end_key = key::command_end(task);
        let mut writes = SnapshotWrites::default();
        writes.expect(key::undo_record(task), Some(version));
        writes.expect(end_key.clone(), None);
        writes.put(end_key.clone(), store.seal(&end_key, &states)?);
        match store.commit(writes) {
            Ok(_) | Err(FileError::Store(StoreError::Conflict { .. })) => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// What the tool changed, or the record itself if the tool's end has not been stored.
    pub(super) fn into_changes(self, store: &SnapshotStore, task: TaskId) -> Result<Result<FileChanges, Self>> {
        let Some((states, _)) = store.get_sealed::<States>(&key::command_end(task))? else { return Ok(Err(self)) };
        let mut files = self.before;
        for (path, state) in states {
            files.changes.entry(path).or_insert(StateChange { before: None, after: None }).after = Some(state);
        }
        files.changes.retain(|_, change| change.is_noticeable());
        Ok(Ok(files))
    }
}

fn read_trees(
    context: &SnapshotContext,
    paths: &[SnapshotPath],
    contents: &mut ContentSource<'_>,
    handle: &DispatchHandle,
) -> Result<States> {
    let workspace = context.workspace();
    let mut states = Vec::new();
    for path in paths {
        match TreeOutline::read(workspace, &workspace.locate(path)?, TreeUse::Replaced, handle) {
            Ok(tree) => states.extend(tree.into_states(workspace, contents, handle)?),
            Err(error) if error.is_gone() => {}
            Err(error) => return Err(error),
        }
    }
    Ok(states)
}
