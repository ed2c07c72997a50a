//! Collects the conditions and writes of one commit to the stored snapshots, and keeps their total size right.

use super::key::{AgedItem, SIZE_TALLY};
use crate::{
    id::CommitId,
    store::{Commit, Entry, Expect, Version, Write},
    time::Timestamp,
};

/// A commit that is being put together.
#[derive(Clone, Default)]
pub struct SnapshotWrites {
    expects: Vec<Expect>,
    writes: Vec<Write>,
    added_bytes: i64,
}

impl SnapshotWrites {
    /// Makes the commit land only if `key` is at `version`, or absent for `None`.
    pub fn expect(&mut self, key: String, version: Option<Version>) {
        self.expects.push(Expect { key, version });
    }

    /// Whether the commit has a condition on `key`.
    pub fn expects(&self, key: &str) -> bool {
        self.expects.iter().any(|expect| expect.key == key)
    }

    pub fn put(&mut self, key: String, value: Vec<u8>) {
        self.writes.push(Write::Put { key, value });
    }

    pub fn delete(&mut self, key: String) {
        self.writes.push(Write::Delete { key });
    }

    /// Changes the total size of all that is kept.
    pub fn count_bytes(&mut self, bytes: i64) {
        self.added_bytes = self.added_bytes.saturating_add(bytes);
    }

    /// Enters an item in the age index. Removing that entry later takes `size` off the total.
    pub fn index(&mut self, item: AgedItem<'_>, time: Timestamp, size: i64) {
        self.put(item.index_key(time), size.to_be_bytes().into());
    }

    /// Stores a value that expires with `item`, and counts its size.
    pub fn put_expiring(&mut self, key: String, value: Vec<u8>, item: AgedItem<'_>, time: Timestamp) {
        let size = value.len() as i64;
        self.put(key, value);
        self.index(item, time, size);
        self.count_bytes(size);
    }

    /// Deletes an entry of the age index and takes its size off the total, unless another process does so first.
    pub fn remove_from_index(&mut self, index_key: String, entry: &Entry) {
        self.expect(index_key.clone(), Some(entry.version));
        self.delete(index_key);
        self.count_bytes(-entry.count().unwrap_or(0));
    }

    pub fn is_empty(&self) -> bool {
        self.writes.is_empty()
    }

    /// The writes alone, for a commit that has its own conditions.
    pub fn into_writes(mut self) -> Vec<Write> {
        if self.added_bytes != 0 {
            self.writes.push(Write::Count { key: SIZE_TALLY.into(), by: self.added_bytes, ceiling: None });
        }
        self.writes
    }

    pub fn into_commit(mut self, id: CommitId) -> Commit {
        Commit { id, expects: std::mem::take(&mut self.expects), writes: self.into_writes() }
    }
}
