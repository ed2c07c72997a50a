//! One scope's records in the store. These keys and encodings are part of version 1 of the store's format.
//!
//! | After `memory/<digest of scope and owner>/` | Value |
//! |---|---|
//! | `head` | The [`ScopeHead`]. Every change expects its version, so changes happen one after another |
//! | `note/<id>` | The [`StoredRecord`], as encrypted JSON |
//! | `order/<position>` | The record's [`IndexEntry`] |
//! | `ends/<time>/<position>` | The same, if the record expires or is superseded |
//! | `log/<revision>` | The positions that one change touched, each with its new entry if it has one |
//!
//! A revision counts the scope's changes, and a record's position is the revision at which it was last put.
//! Everything but the records themselves is encoded with postcard, and holds only ids, counts and times.

use std::{path::Path, vec};

use melra_core::{
    id::{CommitId, MemoryId},
    memory::{IndexEntry, ScopeChange, ScopeHead, StoredRecord},
    operation::memory::Scope,
    store::{Commit, Expect, Order, Records, Scan, StoreError, Version, Write},
    time::Timestamp,
    to_json,
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use uuid::Uuid;

/// How many records a caller should ask for at once. If another process has the database open, each read is a round
/// trip to that process, and these then overlap.
pub(super) const CONCURRENT_READS: usize = 10;
/// How many changes the log keeps. A search index that is further behind than this is built again.
const MAX_LOGGED_CHANGES: u64 = 512;
/// Most scans end at their first entry, so pages start this small and then double.
const FIRST_PAGE_SIZE: usize = 4;
const MAX_PAGE_SIZE: usize = 1024;

/// A [`ScopeHead`] as postcard stores it. The order of the fields is part of the format.
#[derive(Serialize, Deserialize)]
struct EncodedHead {
    revision: u64,
    changed_at_ms: i64,
    live_count: u64,
    eviction_floor: u64,
}

/// An [`IndexEntry`] as postcard stores it. The order of the fields is part of the format.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct EncodedEntry {
    id: MemoryId,
    position: u64,
    expires_at_ms: Option<i64>,
    superseded_at_ms: Option<i64>,
}

/// What a change left at one position, as the log holds it. The order of the fields is part of the format.
#[derive(Serialize, Deserialize)]
pub(super) struct PositionUpdate {
    pub position: u64,
    entry: Option<EncodedEntry>,
}

/// Reads and writes the keys of one scope.
pub(super) struct ScopeStore {
    records: Records,
    /// What all of the scope's keys begin with.
    prefix: String,
}

impl ScopeStore {
    /// Opens the `scope` that belongs to the folder `owner`.
    pub(super) fn new(records: Records, scope: Scope, owner: &Path) -> Self {
        let name = [scope.name().as_bytes(), owner.as_os_str().as_encoded_bytes()].join(&0);
        let prefix = format!("memory/{:.24}/", records.vault.digest("memory", &name));
        Self { records, prefix }
    }

    fn key(&self, suffix: impl std::fmt::Display) -> String {
        format!("{}{suffix}", self.prefix)
    }

    fn record_key(&self, id: MemoryId) -> String {
        self.key(format_args!("note/{}", id.0.simple()))
    }

    fn order_key(&self, position: u64) -> String {
        self.key(format_args!("order/{position:016x}"))
    }

    fn end_key(&self, time: Timestamp, position: u64) -> String {
        self.key(format_args!("ends/{}/{position:016x}", time.sortable()))
    }

    fn log_key(&self, revision: u64) -> String {
        self.key(format_args!("log/{revision:016x}"))
    }

    /// The one or two keys under which `entry` is stored.
    fn entry_keys(&self, entry: IndexEntry) -> impl Iterator<Item = String> {
        let end_key = entry.ends_at().map(|end| self.end_key(end, entry.position));
        [self.order_key(entry.position)].into_iter().chain(end_key)
    }

    /// Reads the head and its version, which is `None` if the scope has never been changed.
    pub(super) async fn read_head(&self) -> Result<(ScopeHead, Option<Version>), StoreError> {
        let key = self.key("head");
        let Some(stored) = self.records.store.get(&key).await? else { return Ok((ScopeHead::EMPTY, None)) };
        let head: EncodedHead = decode(&key, &stored.value)?;
        Ok((head.into(), Some(stored.version)))
    }

    /// Whether the record `id` is stored, live or not.
    pub(super) async fn contains(&self, id: MemoryId) -> Result<bool, StoreError> {
        Ok(self.records.store.get(&self.record_key(id)).await?.is_some())
    }

    pub(super) async fn read_record(&self, id: MemoryId) -> Result<Option<StoredRecord>, StoreError> {
        let key = self.record_key(id);
        let Some(stored) = self.records.store.get(&key).await? else { return Ok(None) };
        let json = self.records.vault.open(&key, &stored.value)?;
        serde_json::from_slice(&json).map(Some).map_err(|_| damaged(&key))
    }

    /// Scans the records below `position`, newest first.
    pub(super) fn scan_older_than(&self, position: u64) -> EntryCursor<'_> {
        self.scan("order/", Some(self.order_key(position)), Order::Descending)
    }

    /// Scans the records above `position`, oldest first.
    pub(super) fn scan_newer_than(&self, position: u64) -> EntryCursor<'_> {
        self.scan("order/", Some(self.order_key(position)), Order::Ascending)
    }

    /// Scans the records that expire or are superseded, earliest end first. `after` skips those that end by that time.
    pub(super) fn scan_by_end(&self, after: Option<Timestamp>) -> EntryCursor<'_> {
        self.scan("ends/", after.map(|time| self.end_key(time, u64::MAX)), Order::Ascending)
    }

    fn scan(&self, index_prefix: &str, after: Option<String>, order: Order) -> EntryCursor<'_> {
        let scan = Scan { prefix: self.key(index_prefix), after, order, limit: FIRST_PAGE_SIZE };
        EntryCursor { records: &self.records, next_scan: Some(scan), page: Vec::new().into_iter() }
    }

    /// Reads the updates of each change after `revision`, in order. Returns `None` if the log does not reach that far.
    pub(super) async fn changes_after(&self, revision: u64) -> Result<Option<Vec<Vec<PositionUpdate>>>, StoreError> {
        let scan =
            Scan { after: Some(self.log_key(revision)), ..Scan::first(self.key("log/"), MAX_LOGGED_CHANGES as usize) };
        let rows = self.records.store.scan(scan).await?;
        if rows.first().is_none_or(|(key, _)| *key != self.log_key(revision + 1)) {
            return Ok(None);
        }
        let changes = rows.iter().map(|(key, stored)| decode(key, &stored.value)).collect::<Result<_, _>>()?;
        Ok(Some(changes))
    }

    /// Builds the commit that makes `change`, provided that the head is still at `head_version`.
    pub(super) fn build_commit(
        &self,
        change: &ScopeChange,
        head_version: Option<Version>,
    ) -> Result<Commit, StoreError> {
        let head = change.head();
        let mut writes = vec![encode_put(self.key("head"), &EncodedHead::from(head))?];
        let mut updates = Vec::new();

        for (id, edit) in change.edits() {
            if let Some(before) = edit.before {
                writes.extend(self.entry_keys(before).map(|key| Write::Delete { key }));
                updates.push(PositionUpdate { position: before.position, entry: None });
            }
            let key = self.record_key(*id);
            let Some(after) = &edit.after else {
                writes.push(Write::Delete { key });
                continue;
            };
            writes.push(Write::Put { value: self.records.vault.seal(&key, &to_json(after))?, key });
            let entry = EncodedEntry::from(after.index_entry());
            for key in self.entry_keys(after.index_entry()) {
                writes.push(encode_put(key, &entry)?);
            }
            updates.push(PositionUpdate { position: after.position, entry: Some(entry) });
        }

        writes.push(encode_put(self.log_key(head.revision), &updates)?);
        if let Some(dropped_revision) = head.revision.checked_sub(MAX_LOGGED_CHANGES) {
            writes.push(Write::Delete { key: self.log_key(dropped_revision) });
        }
        let expects = vec![Expect { key: self.key("head"), version: head_version }];
        Ok(Commit { id: CommitId(Uuid::now_v7()), expects, writes })
    }

    pub(super) async fn commit(&self, commit: Commit) -> Result<Version, StoreError> {
        self.records.store.commit(commit).await
    }
}

/// Reads the entries under `order/` or `ends/` one at a time, and fetches them a page at a time.
pub(super) struct EntryCursor<'a> {
    records: &'a Records,
    /// The scan that fetches the next page, or `None` after the last page.
    next_scan: Option<Scan>,
    page: vec::IntoIter<IndexEntry>,
}

impl EntryCursor<'_> {
    pub(super) async fn next(&mut self) -> Result<Option<IndexEntry>, StoreError> {
        if self.page.len() == 0
            && let Some(scan) = self.next_scan.take()
        {
            self.fetch_page(scan).await?;
        }
        Ok(self.page.next())
    }

    /// In a scan by end, takes the next entry and returns it if it ends no later than `time`.
    pub(super) async fn next_ending_by(&mut self, time: Timestamp) -> Result<Option<IndexEntry>, StoreError> {
        Ok(self.next().await?.filter(|entry| entry.ends_at().is_some_and(|end| end <= time)))
    }

    async fn fetch_page(&mut self, scan: Scan) -> Result<(), StoreError> {
        let rows = self.records.store.scan(scan.clone()).await?;
        let entries = rows.iter().map(|(key, stored)| decode::<EncodedEntry>(key, &stored.value).map(IndexEntry::from));
        self.page = entries.collect::<Result<Vec<_>, _>>()?.into_iter();

        let is_full_page = rows.len() == scan.limit;
        if is_full_page && let Some((last_key, _)) = rows.last() {
            let limit = MAX_PAGE_SIZE.min(scan.limit * 2);
            self.next_scan = Some(Scan { after: Some(last_key.clone()), limit, ..scan });
        }
        Ok(())
    }
}

impl PositionUpdate {
    /// The entry that is now at the position, or `None` if the change emptied it.
    pub(super) fn entry(&self) -> Option<IndexEntry> {
        self.entry.map(IndexEntry::from)
    }
}

impl From<ScopeHead> for EncodedHead {
    fn from(head: ScopeHead) -> Self {
        Self {
            revision: head.revision,
            changed_at_ms: head.changed_at.0,
            live_count: head.live_count,
            eviction_floor: head.eviction_floor,
        }
    }
}

impl From<EncodedHead> for ScopeHead {
    fn from(encoded: EncodedHead) -> Self {
        Self {
            revision: encoded.revision,
            changed_at: Timestamp(encoded.changed_at_ms),
            live_count: encoded.live_count,
            eviction_floor: encoded.eviction_floor,
        }
    }
}

impl From<IndexEntry> for EncodedEntry {
    fn from(entry: IndexEntry) -> Self {
        Self {
            id: entry.id,
            position: entry.position,
            expires_at_ms: entry.expires_at.map(|time| time.0),
            superseded_at_ms: entry.superseded_at.map(|time| time.0),
        }
    }
}

impl From<EncodedEntry> for IndexEntry {
    fn from(encoded: EncodedEntry) -> Self {
        Self {
            id: encoded.id,
            position: encoded.position,
            expires_at: encoded.expires_at_ms.map(Timestamp),
            superseded_at: encoded.superseded_at_ms.map(Timestamp),
        }
    }
}

/// The write that stores `value` under `key` as postcard.
fn encode_put(key: String, value: &impl Serialize) -> Result<Write, StoreError> {
    let value = postcard::to_stdvec(value).map_err(|_| damaged(&key))?;
    Ok(Write::Put { key, value })
}

/// Reads the postcard `bytes` that were stored under `key`.
fn decode<T: DeserializeOwned>(key: &str, bytes: &[u8]) -> Result<T, StoreError> {
    postcard::from_bytes(bytes).map_err(|_| damaged(key))
}

fn damaged(key: &str) -> StoreError {
    StoreError::Damaged { detail: format!("{key} is not a memory record") }
}
