//! Decides a group of commits in order, and gathers the edits of those accepted into one batch. Writes nothing.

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
    bulk::Files,
    database::{Edits, encode},
    record::{Body, CHUNK_BYTES, COMMIT_PREFIX, Head, STATE_KEY, State, chunk_key, commit_key, file_key},
    view::View,
};

/// Old commit ids are looked for once in this many commits, at `IDS_EXAMINED` for each commit since the last look.
/// Examining faster than ids arrive is what bounds their number.
const PRUNE_EVERY: u64 = 8;
const IDS_EXAMINED: u64 = 4;

pub(super) struct Group<'a> {
    view: &'a View,
    synced: Version,
    state: State,
    edits: Edits,
    released: Vec<Uuid>,
}

pub(super) struct Batch {
    pub(super) edits: Edits,
    pub(super) state: State,
    /// Bulk files whose records are overwritten or deleted.
    pub(super) released: Vec<Uuid>,
}

impl<'a> Group<'a> {
    pub(super) fn new(view: &'a View, state: State) -> Self {
        Self { view, synced: state.version, state, edits: Edits::new(), released: Vec::new() }
    }

    /// An error leaves the group as it was.
    pub(super) fn admit(&mut self, commit: &Commit, files: &Files) -> Result<Version, StoreError> {
        let id = commit_key(commit.id);
        if let Some(landed) = self.get(&id)? {
            return self.view.records.decode(&landed);
        }
        for expect in &commit.expects {
            let head = self.get(expect.key.as_bytes())?;
            if head.map(|head| Ok(self.view.records.decode::<Head>(&head)?.version)).transpose()? != expect.version {
                return Err(StoreError::Conflict { key: expect.key.clone() });
            }
        }

        let version = Version(self.state.version.0.saturating_add(1));
        let mut draft = Draft { group: self, version, edits: Edits::new(), released: Vec::new() };
        for (position, write) in commit.writes.iter().enumerate() {
            match (write, files.get(&position)) {
                (Write::Put { key, .. }, Some(&file)) => {
                    draft.replace(key, Body::File(file))?;
                    draft.edits.insert(file_key(file.name), Some(IVec::default()));
                }
                (Write::Put { key, value }, None) => draft.put(key, value)?,
                (Write::Delete { key }, _) => draft.delete(key)?,
                (Write::Count { key, by, ceiling }, _) => draft.count(key, *by, *ceiling)?,
                (Write::Append { entry }, _) => draft.append(entry)?,
            }
        }
        let Draft { edits, released, .. } = draft;
        // A commit that changes nothing needs no id on disk: had it been lost, nobody could tell.
        if !edits.is_empty() {
            self.edits.insert(id, Some(encode(&version)?));
            self.edits.extend(edits);
            self.released.extend(released);
            self.state.version = version;
        }
        Ok(self.state.version)
    }

    /// `None` if nothing changed.
    pub(super) fn finish(mut self, remembered_commits: u64) -> Result<Option<Batch>, StoreError> {
        if self.edits.is_empty() {
            return Ok(None);
        }
        self.prune_ids(remembered_commits)?;
        self.edits.insert(STATE_KEY.to_vec(), Some(encode(&self.state)?));
        Ok(Some(Batch { edits: self.edits, state: self.state, released: self.released }))
    }

    /// Walks round the ids a few at a time, which spares every commit a second index by age.
    fn prune_ids(&mut self, remembered_commits: u64) -> Result<(), StoreError> {
        let oldest_kept = Version(self.synced.0.saturating_sub(remembered_commits));
        let rounds = self.state.version.0 / PRUNE_EVERY - self.synced.0 / PRUNE_EVERY;
        if rounds == 0 || oldest_kept.0 == 0 {
            return Ok(());
        }
        let from = std::mem::replace(&mut self.state.prune_from, COMMIT_PREFIX.to_vec());
        let last = commit_key(CommitId(Uuid::max()));
        let ids = self.view.range((Excluded(&from), Included(&last)), Order::Ascending);
        for (examined, row) in (1..).zip(ids) {
            let (key, version) = row?;
            if self.view.records.decode::<Version>(&version)? < oldest_kept {
                self.edits.insert(key.to_vec(), None);
            }
            if examined == rounds * PRUNE_EVERY * IDS_EXAMINED {
                self.state.prune_from = key.to_vec();
                break;
            }
        }
        Ok(())
    }

    fn get(&self, key: &[u8]) -> Result<Option<IVec>, StoreError> {
        self.edits.get(key).map_or_else(|| self.view.get(key), |value| Ok(value.clone()))
    }
}

/// The edits of one commit, kept apart until all its writes are known to be acceptable.
struct Draft<'a> {
    group: &'a Group<'a>,
    version: Version,
    edits: Edits,
    released: Vec<Uuid>,
}

impl Draft<'_> {
    fn head(&self, key: &str) -> Result<Option<IVec>, StoreError> {
        self.edits.get(key.as_bytes()).map_or_else(|| self.group.get(key.as_bytes()), |value| Ok(value.clone()))
    }

    fn delete(&mut self, key: &str) -> Result<(), StoreError> {
        let Some(head) = self.head(key)? else { return Ok(()) };
        match self.group.view.records.decode::<Head>(&head)?.body {
            Body::Chunks { more, .. } => self.edits.extend((0..more).map(|index| (chunk_key(key, index), None))),
            Body::File(file) => {
                self.edits.insert(file_key(file.name), None);
                self.released.push(file.name);
            }
        }
        self.edits.insert(key.into(), None);
        Ok(())
    }

    fn replace(&mut self, key: &str, body: Body) -> Result<(), StoreError> {
        self.delete(key)?;
        self.edits.insert(key.into(), Some(encode(&Head { version: self.version, body })?));
        Ok(())
    }

    /// For values too small to be a bulk file, whose chunks a byte can count.
    fn put(&mut self, key: &str, value: &[u8]) -> Result<(), StoreError> {
        let mut chunks = value.chunks(CHUNK_BYTES);
        let first = chunks.next().unwrap_or_default();
        self.replace(key, Body::Chunks { first, more: chunks.len() as u8 })?;
        self.edits.extend(chunks.zip(0..).map(|(chunk, index)| (chunk_key(key, index), Some(chunk.into()))));
        Ok(())
    }

    fn count(&mut self, key: &str, by: i64, ceiling: Option<i64>) -> Result<(), StoreError> {
        let not_a_counter = |_| StoreError::Damaged { detail: format!("{key} is counted but holds no counter") };
        let current = self.first_chunk(key)?.map_or(Ok([0; 8]), TryInto::try_into).map_err(not_a_counter)?;
        let current = i64::from_be_bytes(current);
        let sum = current.checked_add(by).filter(|&sum| ceiling.is_none_or(|ceiling| sum <= ceiling));
        self.put(key, &sum.ok_or_else(|| StoreError::Ceiling { key: key.to_owned() })?.to_be_bytes())
    }

    fn append(&mut self, entry: &[u8]) -> Result<(), StoreError> {
        let now = Timestamp(0).plus_ms(UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as u64));
        let tip = self.first_chunk(chain::TIP)?;
        chain::append(tip.as_deref(), now, entry)?.iter().try_for_each(|(key, value)| self.put(key, value))
    }

    /// All of a small value. A bulk file has no chunks, and gives no bytes.
    fn first_chunk(&self, key: &str) -> Result<Option<Vec<u8>>, StoreError> {
        let Some(head) = self.head(key)? else { return Ok(None) };
        Ok(Some(match self.group.view.records.decode::<Head>(&head)?.body {
            Body::Chunks { first, .. } => first.into(),
            Body::File(_) => Vec::new(),
        }))
    }
}
