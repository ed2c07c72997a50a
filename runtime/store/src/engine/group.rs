//! Accepts or refuses each commit of a group in order, and gathers the edits of the accepted ones into one batch.
//!
//! Nothing here writes to disk.

use std::{
    ops::Bound::{Excluded, Included},
    time::UNIX_EPOCH,
};

use melra_core::{
    audit::chain,
    id::CommitId,
    store::{Commit, Order, StoreError, Version, Write},
    time::Timestamp,
};
use sled::IVec;
use uuid::Uuid;

use super::{
    bulk::BulkFilesByWrite,
    edits::Edits,
    record::{
        BulkFile, CHUNK_BYTES, COMMIT_KEY_PREFIX, DatabaseState, RecordBody, RecordHead, STATE_KEY, bulk_file_key,
        chunk_key, commit_key, encode,
    },
    view::View,
};
use crate::error::not_a_counter;

/// Old commit ids are looked for once in this many commits.
const COMMITS_PER_PRUNE: u64 = 8;
/// This many stored ids are examined for each new commit. Examining ids faster than they arrive bounds their number.
const IDS_EXAMINED_PER_COMMIT: u64 = 4;

/// Commits that will share one journal record and one sync. Each sees the writes of those before it.
pub(super) struct CommitGroup<'a> {
    view: &'a View,
    /// The version of the last commit before this group.
    synced_version: Version,
    /// The database's state as it will be after the commits that have been accepted so far.
    state: DatabaseState,
    edits: Edits,
    released_files: Vec<Uuid>,
}

/// Everything that a finished group changes.
pub(super) struct Batch {
    pub(super) edits: Edits,
    /// The database's state once the edits are written.
    pub(super) state: DatabaseState,
    /// The bulk files (each holds one large value) whose records the edits overwrite or delete.
    pub(super) released_files: Vec<Uuid>,
}

impl<'a> CommitGroup<'a> {
    pub(super) fn new(view: &'a View, state: DatabaseState) -> Self {
        Self { view, synced_version: state.version, state, edits: Edits::new(), released_files: Vec::new() }
    }

    /// Adds `commit` to the group and returns its version. An error leaves the group as it was.
    ///
    /// A commit whose id is already stored adds nothing, and gets the version that it was given the first time. A
    /// commit that changes nothing gets the current version.
    pub(super) fn add(&mut self, commit: &Commit, bulk_files: &BulkFilesByWrite) -> Result<Version, StoreError> {
        let id_key = commit_key(commit.id);
        if let Some(earlier_version) = self.get(&id_key)? {
            return self.view.tree.decode(&earlier_version);
        }
        for expect in &commit.expects {
            if self.version_of(&expect.key)? != expect.version {
                return Err(StoreError::Conflict { key: expect.key.clone() });
            }
        }

        let version = Version(self.state.version.0.saturating_add(1));
        let mut staged = StagedCommit { group: self, version, edits: Edits::new(), released_files: Vec::new() };
        for (position, write) in commit.writes.iter().enumerate() {
            match write {
                Write::Put { key, value } => match bulk_files.get(&position) {
                    Some(&file) => staged.put_file(key, file)?,
                    None => staged.put_chunks(key, value)?,
                },
                Write::Delete { key } => staged.delete(key)?,
                Write::Count { key, by, ceiling } => staged.add_to_counter(key, *by, *ceiling)?,
                Write::Append { entry } => staged.append_to_audit_chain(entry)?,
            }
        }

        let StagedCommit { edits, released_files, .. } = staged;
        // A commit that changes nothing needs no id on disk: had that commit been lost, nobody could tell.
        if !edits.is_empty() {
            self.edits.insert(id_key, Some(encode(&version)?));
            self.edits.extend(edits);
            self.released_files.extend(released_files);
            self.state.version = version;
        }
        Ok(self.state.version)
    }

    /// Returns the batch to write, or `None` if the group changes nothing.
    pub(super) fn finish(mut self, remembered_commits: u64) -> Result<Option<Batch>, StoreError> {
        if self.edits.is_empty() {
            return Ok(None);
        }
        self.prune_commit_ids(remembered_commits)?;
        self.edits.insert(STATE_KEY.to_vec(), Some(encode(&self.state)?));
        Ok(Some(Batch { edits: self.edits, state: self.state, released_files: self.released_files }))
    }

    /// Deletes some of the ids that are more than `remembered_commits` old.
    ///
    /// A cursor cycles through the ids a few at a time, which spares every commit a second index by age.
    fn prune_commit_ids(&mut self, remembered_commits: u64) -> Result<(), StoreError> {
        let oldest_kept = Version(self.synced_version.0.saturating_sub(remembered_commits));
        let prunes_due = self.state.version.0 / COMMITS_PER_PRUNE - self.synced_version.0 / COMMITS_PER_PRUNE;
        if prunes_due == 0 || oldest_kept.0 == 0 {
            return Ok(());
        }
        let max_examined = prunes_due * COMMITS_PER_PRUNE * IDS_EXAMINED_PER_COMMIT;

        // The cursor returns to the first id, unless the loop stops before the last.
        let cursor = std::mem::replace(&mut self.state.prune_from, COMMIT_KEY_PREFIX.to_vec());
        let last_key = commit_key(CommitId(Uuid::max()));
        let ids = self.view.range((Excluded(&cursor), Included(&last_key)), Order::Ascending);
        for (examined, row) in (1..).zip(ids) {
            let (key, version) = row?;
            if self.view.tree.decode::<Version>(&version)? < oldest_kept {
                self.edits.insert(key.to_vec(), None);
            }
            if examined == max_examined {
                self.state.prune_from = key.to_vec();
                break;
            }
        }
        Ok(())
    }

    fn version_of(&self, key: &str) -> Result<Option<Version>, StoreError> {
        let Some(head) = self.get(key.as_bytes())? else { return Ok(None) };
        Ok(Some(self.view.tree.decode::<RecordHead>(&head)?.version))
    }

    /// Returns the value that a raw key has after the commits that have been accepted so far.
    fn get(&self, key: &[u8]) -> Result<Option<IVec>, StoreError> {
        match self.edits.get(key) {
            Some(value) => Ok(value.clone()),
            None => self.view.get(key),
        }
    }
}

/// The edits of one commit, kept apart from the group's until all its writes are known to be acceptable.
struct StagedCommit<'a> {
    group: &'a CommitGroup<'a>,
    version: Version,
    edits: Edits,
    released_files: Vec<Uuid>,
}

impl StagedCommit<'_> {
    /// Returns the encoded [`RecordHead`] that `key` has after the writes that have been staged so far.
    fn read_head(&self, key: &str) -> Result<Option<IVec>, StoreError> {
        match self.edits.get(key.as_bytes()) {
            Some(head) => Ok(head.clone()),
            None => self.group.get(key.as_bytes()),
        }
    }

    /// Deletes `key` with its chunks, or with its reference to a bulk file.
    fn delete(&mut self, key: &str) -> Result<(), StoreError> {
        let Some(head) = self.read_head(key)? else { return Ok(()) };
        match self.group.view.tree.decode::<RecordHead>(&head)?.body {
            RecordBody::Chunks { extra_chunks, .. } => {
                for index in 0..extra_chunks {
                    self.edits.insert(chunk_key(key, index), None);
                }
            }
            RecordBody::File(file) => {
                self.edits.insert(bulk_file_key(file.name), None);
                self.released_files.push(file.name);
            }
        }
        self.edits.insert(key.into(), None);
        Ok(())
    }

    /// Deletes whatever `key` holds, and gives it a head with `body`.
    fn replace_head(&mut self, key: &str, body: RecordBody) -> Result<(), StoreError> {
        self.delete(key)?;
        self.edits.insert(key.into(), Some(encode(&RecordHead { version: self.version, body })?));
        Ok(())
    }

    fn put_file(&mut self, key: &str, file: BulkFile) -> Result<(), StoreError> {
        self.replace_head(key, RecordBody::File(file))?;
        self.edits.insert(bulk_file_key(file.name), Some(IVec::default()));
        Ok(())
    }

    /// Stores a value that is too small for a bulk file. Such a value has few enough chunks for a byte to count them.
    fn put_chunks(&mut self, key: &str, value: &[u8]) -> Result<(), StoreError> {
        let mut chunks = value.chunks(CHUNK_BYTES);
        let first = chunks.next().unwrap_or_default();
        self.replace_head(key, RecordBody::Chunks { first, extra_chunks: chunks.len() as u8 })?;
        for (chunk, index) in chunks.zip(0..) {
            self.edits.insert(chunk_key(key, index), Some(chunk.into()));
        }
        Ok(())
    }

    fn add_to_counter(&mut self, key: &str, amount: i64, ceiling: Option<i64>) -> Result<(), StoreError> {
        let current = match self.read_first_chunk(key)? {
            Some(bytes) => i64::from_be_bytes(bytes.try_into().map_err(|_| not_a_counter(key))?),
            None => 0,
        };
        match current.checked_add(amount) {
            Some(sum) if sum <= ceiling.unwrap_or(i64::MAX) => self.put_chunks(key, &sum.to_be_bytes()),
            _ => Err(StoreError::Ceiling { key: key.to_owned() }),
        }
    }

    fn append_to_audit_chain(&mut self, entry: &[u8]) -> Result<(), StoreError> {
        let epoch_ms = UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_millis() as u64);
        let now = Timestamp(0).plus_ms(epoch_ms);
        let tip = self.read_first_chunk(chain::TIP)?;
        for (key, value) in &chain::append(tip.as_deref(), now, entry)? {
            self.put_chunks(key, value)?;
        }
        Ok(())
    }

    /// Returns the first chunk of a value, which is all of a small one. A value in a bulk file gives no bytes, so that
    /// it is refused as a counter.
    fn read_first_chunk(&self, key: &str) -> Result<Option<Vec<u8>>, StoreError> {
        let Some(head) = self.read_head(key)? else { return Ok(None) };
        match self.group.view.tree.decode::<RecordHead>(&head)?.body {
            RecordBody::Chunks { first, .. } => Ok(Some(first.into())),
            RecordBody::File(_) => Ok(Some(Vec::new())),
        }
    }
}
