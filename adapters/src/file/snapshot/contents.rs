//! Finds the bytes of a file's state, wherever they are: in memory, in the workspace, or in the store.

use std::{
    collections::{BTreeSet, HashMap},
    fs::File,
    io::{Read, Seek, SeekFrom},
    rc::Rc,
};

use melra_core::{
    adapter::DispatchHandle,
    snapshot::{content::ContentId, key},
    task::undo::UndoUnavailable,
};

use super::{content_batch::ContentBatch, state::FileContent, store::SnapshotStore};
use crate::file::{
    disk::checked_path::CheckedPath,
    error::{Result, check_not_stopped},
};

/// Files are stored in chunks of this size, so that none has to be in memory as a whole. It is part of the format.
const CHUNK_BYTES: usize = 1 << 20;

/// Reads a file to its end, and passes each chunk to `take`. Returns `None` if it has more than `max_bytes`.
pub(super) fn read_chunks(
    store: &SnapshotStore,
    mut file: impl Read,
    expected_bytes: u64,
    max_bytes: u64,
    mut take: impl FnMut(ContentId, Vec<u8>) -> Result<()>,
) -> Result<Option<FileContent>> {
    let mut chunks = Vec::new();
    let mut size = 0;
    loop {
        // With a spare byte, the end of the file is found without growing the buffer.
        let capacity = expected_bytes.saturating_sub(size).min(CHUNK_BYTES as u64) + 1;
        let mut chunk = Vec::with_capacity(capacity as usize);
        let length = file.by_ref().take(CHUNK_BYTES as u64).read_to_end(&mut chunk)?;
        size += length as u64;
        if size > max_bytes {
            return Ok(None);
        }
        if length > 0 {
            let id = store.content_id(&chunk)?;
            chunks.push(id);
            take(id, chunk)?;
        }
        if length < CHUNK_BYTES {
            return Ok(Some(FileContent { size, chunks: chunks.into() }));
        }
    }
}

/// The chunks that one piece of work has come across, and access to those in the store.
pub(crate) struct ContentSource<'a> {
    pub(crate) store: &'a SnapshotStore,
    in_memory: HashMap<ContentId, Vec<u8>>,
    /// The file in which a chunk was seen, and the chunk's number there.
    on_disk: HashMap<ContentId, (Rc<CheckedPath>, u64)>,
}

impl<'a> ContentSource<'a> {
    pub(crate) fn new(store: &'a SnapshotStore) -> Self {
        Self { store, in_memory: HashMap::new(), on_disk: HashMap::new() }
    }

    pub(crate) fn add_chunk(&mut self, id: ContentId, chunk: Vec<u8>) {
        self.in_memory.insert(id, chunk);
    }

    /// Keeps the bytes of a file in memory, and returns their ids.
    pub(crate) fn add_bytes(&mut self, bytes: &[u8]) -> Result<FileContent> {
        let content = read_chunks(self.store, bytes, bytes.len() as u64, u64::MAX, |id, chunk| {
            self.in_memory.insert(id, chunk);
            Ok(())
        });
        Ok(content?.unwrap_or_default())
    }

    /// Hashes `file`, which is open at `path`, and remembers where its chunks are. `None` if it has over `max_bytes`.
    pub(crate) fn add_file(
        &mut self,
        path: CheckedPath,
        file: File,
        size: u64,
        max_bytes: u64,
    ) -> Result<Option<FileContent>> {
        let path = Rc::new(path);
        let mut number = 0;
        read_chunks(self.store, file, size, max_bytes, |id, _| {
            self.on_disk.insert(id, (Rc::clone(&path), number));
            number += 1;
            Ok(())
        })
    }

    /// Reads a whole file into memory.
    pub(crate) fn read(&self, file: &FileContent) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        for id in &file.chunks {
            bytes.append(&mut self.read_chunk(*id)?);
        }
        Ok(bytes)
    }

    pub(crate) fn read_chunk(&self, id: ContentId) -> Result<Vec<u8>> {
        if let Some(chunk) = self.read_local_chunk(id) {
            return Ok(chunk);
        }
        let key = key::content(id);
        let entry = self.store.get(&key)?.ok_or(UndoUnavailable::NothingKept)?;
        Ok(self.store.vault().open(&key, &entry.value)?)
    }

    /// Returns `None` also if the file in which the chunk was seen has changed since.
    fn read_local_chunk(&self, id: ContentId) -> Option<Vec<u8>> {
        if let Some(chunk) = self.in_memory.get(&id) {
            return Some(chunk.clone());
        }
        let (path, number) = self.on_disk.get(&id)?;
        let mut file = path.entry().ok()?.open().ok()??;
        file.seek(SeekFrom::Start(number * CHUNK_BYTES as u64)).ok()?;
        let mut chunk = Vec::new();
        file.take(CHUNK_BYTES as u64).read_to_end(&mut chunk).ok()?;
        (self.store.content_id(&chunk).ok()? == id).then_some(chunk)
    }

    /// Whether each of these chunks can still be read.
    pub(crate) fn has_all(&self, ids: impl Iterator<Item = ContentId>) -> Result<bool> {
        let elsewhere = ids.filter(|id| !self.in_memory.contains_key(id) && !self.on_disk.contains_key(id));
        Ok(self.store.get_all(elsewhere.map(key::content_use))?.iter().all(Option::is_some))
    }

    /// Makes sure that these chunks are in the store, and dates them as used now.
    pub(crate) fn keep(&self, ids: BTreeSet<ContentId>, handle: &DispatchHandle) -> Result<()> {
        let mut batch = ContentBatch::default();
        for id in ids {
            check_not_stopped(handle)?;
            batch.add(id, self.read_chunk(id)?);
            if batch.is_full() {
                batch.commit_content(self.store)?;
            }
        }
        batch.commit_content(self.store)
    }
}
