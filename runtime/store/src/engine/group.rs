//! Accepts or refuses each commit of a group in order, and gathers the records of the accepted ones.
//!
//! Nothing here writes to disk.

use std::time::UNIX_EPOCH;

use indexmap::IndexMap;
use melra_core::{
    audit::chain,
    store::{Commit, StoreError, Version, Write},
    time::Timestamp,
};

use super::{
    log::LogState,
    record::{IndexedValue, Record, commit_key},
    view::View,
};
use crate::error::not_a_counter;

/// Only a value of this size is worth a lookup of the one that it replaces, to count that as unused.
const LARGE_VALUE_BYTES: usize = 16 << 10;

/// The last version and value that some commits give each key. The order is kept, because records that are written
/// together repeat each other, and so compress well together.
type Changes = IndexMap<Vec<u8>, (Version, Option<Vec<u8>>)>;

/// Commits that will share one append and one sync. Each sees the writes of those before it.
pub(super) struct CommitGroup<'a> {
    view: &'a View,
    /// The store's state after the commits that have been accepted so far.
    state: LogState,
    accepted: Changes,
    /// The writes of the commit that is being added, kept apart until all of them are known to be acceptable.
    staged: Changes,
    /// The size of the stored values that those writes delete or replace.
    staged_unused_bytes: u64,
}

impl<'a> CommitGroup<'a> {
    pub(super) fn new(view: &'a View, state: LogState) -> Self {
        Self { view, state, accepted: Changes::new(), staged: Changes::new(), staged_unused_bytes: 0 }
    }

    /// Adds `commit` to the group and returns its version. An error leaves the group as it was.
    ///
    /// A commit whose id is already stored adds nothing, and gets the version that it was given the first time. A
    /// commit that changes nothing gets the current version.
    pub(super) fn add(&mut self, commit: &Commit) -> Result<Version, StoreError> {
        self.staged.clear();
        self.staged_unused_bytes = 0;
        let id_key = commit_key(commit.id);
        if let Some(earlier_version) = self.version_of(&id_key)? {
            return Ok(earlier_version);
        }
        for expect in &commit.expects {
            if self.version_of(expect.key.as_bytes())? != expect.version {
                return Err(StoreError::Conflict { key: expect.key.clone() });
            }
        }

        for write in &commit.writes {
            match write {
                Write::Put { key, value } => self.put(key, value)?,
                Write::Delete { key } => self.delete(key)?,
                Write::Count { key, by, ceiling } => self.add_to_counter(key, *by, *ceiling)?,
                Write::Append { entry } => self.append_to_audit_chain(entry)?,
            }
        }

        // A commit that changes nothing needs no id on disk: had that commit been lost, nobody could tell.
        if !self.staged.is_empty() {
            self.stage(id_key, Some(Vec::new()));
            self.accepted.extend(self.staged.drain(..));
            self.state.version = self.next_version();
            self.state.unused_bytes += self.staged_unused_bytes;
        }
        Ok(self.state.version)
    }

    /// Returns the records to append, and the store's state after them.
    pub(super) fn finish(self) -> (Vec<Record>, LogState) {
        let records = self.accepted.into_iter().map(|(key, (version, value))| Record { key, version, value });
        (records.collect(), self.state)
    }

    fn next_version(&self) -> Version {
        Version(self.state.version.0.saturating_add(1))
    }

    fn stage(&mut self, key: impl AsRef<[u8]>, value: Option<Vec<u8>>) {
        self.staged.insert(key.as_ref().to_vec(), (self.next_version(), value));
    }

    fn put(&mut self, key: &str, value: &[u8]) -> Result<(), StoreError> {
        if value.len() >= LARGE_VALUE_BYTES {
            self.count_as_unused(key)?;
        }
        self.stage(key, Some(value.to_vec()));
        Ok(())
    }

    fn delete(&mut self, key: &str) -> Result<(), StoreError> {
        if self.version_of(key.as_bytes())?.is_some() {
            self.count_as_unused(key)?;
            self.stage(key, None);
        }
        Ok(())
    }

    fn count_as_unused(&mut self, key: &str) -> Result<(), StoreError> {
        if self.change_of(key.as_bytes()).is_none()
            && let Some(entry) = self.view.index_entry(key.as_bytes())?
        {
            self.staged_unused_bytes += entry.value.length() as u64;
        }
        Ok(())
    }

    fn add_to_counter(&mut self, key: &str, amount: i64, ceiling: Option<i64>) -> Result<(), StoreError> {
        let current = match self.small_value(key)? {
            Some(bytes) => i64::from_be_bytes(bytes.try_into().map_err(|_| not_a_counter(key))?),
            None => 0,
        };
        let sum = current.checked_add(amount).filter(|sum| *sum <= ceiling.unwrap_or(i64::MAX));
        let sum = sum.ok_or_else(|| StoreError::Ceiling { key: key.to_owned() })?;
        self.stage(key, Some(sum.to_be_bytes().into()));
        Ok(())
    }

    fn append_to_audit_chain(&mut self, entry: &[u8]) -> Result<(), StoreError> {
        let epoch_ms = UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_millis() as u64);
        let now = Timestamp(0).plus_ms(epoch_ms);
        let tip = self.small_value(chain::TIP)?;
        for (key, value) in chain::append(tip.as_deref(), now, entry)? {
            self.stage(key, Some(value));
        }
        Ok(())
    }

    /// Returns what this group has done to `key` so far, if anything.
    fn change_of(&self, key: &[u8]) -> Option<&(Version, Option<Vec<u8>>)> {
        self.staged.get(key).or_else(|| self.accepted.get(key))
    }

    fn version_of(&self, key: &[u8]) -> Result<Option<Version>, StoreError> {
        match self.change_of(key) {
            Some((version, value)) => Ok(value.is_some().then_some(*version)),
            None => self.view.version_of(key),
        }
    }

    /// Returns a value without reading the log. A large one gives no bytes, so that it is refused as a counter.
    fn small_value(&self, key: &str) -> Result<Option<Vec<u8>>, StoreError> {
        if let Some((_version, value)) = self.change_of(key.as_bytes()) {
            return Ok(value.clone());
        }
        Ok(self.view.index_entry(key.as_bytes())?.map(|entry| match entry.value {
            IndexedValue::Small(value) => value,
            IndexedValue::InLog { .. } => Vec::new(),
        }))
    }
}
