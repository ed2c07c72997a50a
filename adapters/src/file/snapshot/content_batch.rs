//! Collects chunks and changes in their use, to be stored by one commit.

use std::collections::BTreeMap;

use melra_core::{
    snapshot::{
        content::{self, ContentId},
        key,
        writes::SnapshotWrites,
    },
    store::{StoreError, Version},
    task::undo::UndoUnavailable,
    time::Timestamp,
};

use super::store::{SnapshotStore, now};
use crate::file::error::{FileError, Result};

/// A batch is full at this size, or at this many chunks. The store holds a commit in memory several times over.
const MAX_BATCH_BYTES: usize = 2 << 20;
const MAX_BATCH_CHUNKS: usize = 2048;
/// How often a commit is built again because another process used one of its chunks at the same moment.
const MAX_ATTEMPTS: usize = 50;

#[derive(Default)]
pub(super) struct ContentBatch {
    chunks: BTreeMap<ContentId, PendingChunk>,
    bytes: usize,
}

#[derive(Default)]
struct PendingChunk {
    /// The chunk itself, in case it is not stored yet.
    bytes: Option<Vec<u8>>,
    /// By how many the entries of listings that have the chunk change.
    listed_change: i64,
}

impl ContentBatch {
    /// Has a chunk stored if it is not yet, and dated as used now.
    pub(super) fn add(&mut self, id: ContentId, bytes: Vec<u8>) {
        self.bytes += bytes.len();
        self.chunks.entry(id).or_default().bytes = Some(bytes);
    }

    /// Notes that entries of the listing have gained or lost a chunk.
    pub(super) fn change_listed(&mut self, id: ContentId, by: i64) {
        self.chunks.entry(id).or_default().listed_change += by;
    }

    pub(super) fn is_full(&self) -> bool {
        self.bytes >= MAX_BATCH_BYTES || self.chunks.len() >= MAX_BATCH_CHUNKS
    }

    /// Stores the chunks that have been added. Changes to the listing stay in the batch, for the commit that makes
    /// them.
    pub(super) fn commit_content(&mut self, store: &SnapshotStore) -> Result<()> {
        let mut content = Self::default();
        for (&id, chunk) in &mut self.chunks {
            if let Some(bytes) = chunk.bytes.take() {
                content.add(id, bytes);
            }
        }
        self.chunks.retain(|_, chunk| chunk.listed_change != 0);
        self.bytes = 0;
        if !content.chunks.is_empty() {
            content.commit_with(store, &SnapshotWrites::default(), now())?;
        }
        Ok(())
    }

    /// Stores the batch in one commit with `others`, and empties it. A conflict over one of `others` is an error.
    pub(super) fn commit_with(
        &mut self,
        store: &SnapshotStore,
        others: &SnapshotWrites,
        now: Timestamp,
    ) -> Result<Version> {
        let mut attempts = 1;
        loop {
            let mut writes = others.clone();
            self.write(store, &mut writes, now)?;
            match store.commit(writes) {
                Err(FileError::Store(StoreError::Conflict { key }))
                    if !others.expects(&key) && attempts < MAX_ATTEMPTS =>
                {
                    attempts += 1;
                }
                outcome => {
                    *self = Self::default();
                    return outcome;
                }
            }
        }
    }

    fn write(&self, store: &SnapshotStore, writes: &mut SnapshotWrites, now: Timestamp) -> Result<()> {
        let stored_uses = store.get_all(self.chunks.keys().map(|id| key::content_use(*id)))?;
        for ((&id, chunk), stored_use) in self.chunks.iter().zip(stored_uses) {
            match (stored_use, &chunk.bytes) {
                (Some(entry), _) => content::update(id, &entry, chunk.listed_change, Some(now), writes),
                (None, Some(bytes)) => {
                    let sealed = store.vault().seal(&key::content(id), bytes)?;
                    content::add(id, sealed, chunk.listed_change, now, writes);
                }
                // It was stored by an earlier batch, and has been evicted since.
                (None, None) if chunk.listed_change > 0 => return Err(UndoUnavailable::NothingKept.into()),
                (None, None) => {}
            }
        }
        Ok(())
    }
}
