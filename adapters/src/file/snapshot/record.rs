//! A task's undo record, which the commit that claims the task stores before anything is changed.

use std::{collections::BTreeSet, sync::Arc};

use melra_core::{
    adapter::DispatchHandle,
    id::TaskId,
    snapshot::{content::ContentId, key},
    store::Version,
    task::undo,
    time::Timestamp,
};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::{
    contents::ContentSource,
    journal::JournalPosition,
    named_paths::NamedPaths,
    outline::UndoOutline,
    released::ReleasedRecord,
    state::{Changes, PathState, StateChange},
    store::{SnapshotStore, now},
};
use crate::file::error::{FileError, Result};

/// The first byte of a record. One of the released format starts with the length of a path, which is never 0.
const FORMAT_MARK: u8 = 0;
/// Up to this much content goes in the record itself, which saves a small change a commit.
pub(crate) const MAX_ATTACHED_BYTES: u64 = 4096;

#[derive(Serialize, Deserialize)]
pub(crate) enum UndoRecord {
    /// A file operation, which knows its changes beforehand. An undo is one too.
    Files(FileChanges),
    /// A command, whose changes are in the journal from this position on.
    Command(JournalPosition),
    /// An agent app's file tool. Once its end is recorded, it is loaded as [`Self::Files`].
    NamedPaths(NamedPaths),
    /// A file operation of the first release.
    #[serde(skip)]
    Released(Box<ReleasedRecord>),
}

/// All that a file operation changes.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct FileChanges {
    /// The paths that the operation named, which grants must cover for its undo too.
    pub(crate) targets: Vec<String>,
    pub(crate) changes: Changes,
    /// The chunks that are not stored by themselves.
    attached: Vec<(ContentId, ByteBuf)>,
    pub(crate) undo: Option<Box<UndoOutline>>,
}

/// A record as it was read from the store.
pub(crate) struct StoredRecord {
    pub(crate) claimed_at: Timestamp,
    pub(crate) version: Version,
    pub(crate) record: UndoRecord,
}

impl FileChanges {
    pub(crate) fn new(targets: Vec<String>, changes: Changes) -> Self {
        Self { targets, changes, ..Self::default() }
    }

    /// Makes sure that the content on both sides of each change outlasts it, in the store or in the record.
    pub(crate) fn keep_content(&mut self, contents: &ContentSource<'_>, handle: &DispatchHandle) -> Result<()> {
        let states = self.changes.values().flat_map(StateChange::states);
        let size: u64 = states.filter_map(PathState::file).map(|file| file.size).sum();
        let ids: BTreeSet<_> = self.changes.values().flat_map(StateChange::chunks).collect();
        if size > MAX_ATTACHED_BYTES {
            return contents.keep(ids, handle);
        }
        for id in ids {
            self.attached.push((id, contents.read_chunk(id)?.into()));
        }
        Ok(())
    }

    /// Hands the chunks that are in the record to `contents`.
    pub(crate) fn detach_into(&mut self, contents: &mut ContentSource<'_>) {
        for (id, chunk) in self.attached.drain(..) {
            contents.add_chunk(id, chunk.into_vec());
        }
    }
}

impl UndoRecord {
    pub(crate) fn encode(&self) -> Result<Arc<[u8]>> {
        postcard::to_extend(self, vec![FORMAT_MARK]).map(Arc::from).map_err(|_| FileError::UndoRecordUnreadable)
    }

    pub(crate) fn decode(bytes: &[u8]) -> Result<Self> {
        let decoded = match bytes.split_first() {
            Some((&FORMAT_MARK, rest)) => postcard::from_bytes(rest),
            _ => postcard::from_bytes(bytes).map(Self::Released),
        };
        decoded.map_err(|_| FileError::UndoRecordUnreadable)
    }

    /// Reads a task's record, unless it has none or only one that has expired.
    pub(crate) fn load(store: &SnapshotStore, task: TaskId) -> Result<Option<StoredRecord>> {
        let Some(entry) = store.get(&key::undo_record(task))? else { return Ok(None) };
        let Some(opened) = undo::open_record(task, &entry, store.vault(), store.policy.rules.undo, now())? else {
            return Ok(None);
        };
        let record = match Self::decode(&opened.bytes)? {
            Self::NamedPaths(named) => named.into_changes(store, task)?.map_or_else(Self::NamedPaths, Self::Files),
            record => record,
        };
        Ok(Some(StoredRecord { claimed_at: opened.claimed_at, version: opened.version, record }))
    }
}
