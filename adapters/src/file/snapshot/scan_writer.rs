//! Applies what a walk found to the listing, in commits of bounded size.
//!
//! Each commit holds some entries, their content, their journal entry and the head. So wherever a scan is cut off, the
//! listing is right about every path that it has, and the next scan finds the rest.

use melra_core::{
    snapshot::{
        key::{self, AgedItem},
        writes::SnapshotWrites,
    },
    store::Version,
    time::Timestamp,
};
use rustix::io::Errno;

use super::{
    content_batch::ContentBatch,
    contents::read_chunks,
    coverage::{Coverage, uncovered_state},
    journal::{JournalChange, JournalEntry, JournalPosition, ListingHead, ListingStage},
    listing::{ListedEntry, Listing},
    path::SnapshotPath,
    state::{FileStamp, NS_PER_MS, PathContent, PathState, StateChange, UncoveredReason, chunks_of},
    store::{SnapshotStore, now},
    walk::{FoundEntry, stored_bytes},
};
use crate::file::{
    disk::folder::Folder,
    error::{FileError, Result},
};

const MAX_ENTRIES_PER_COMMIT: usize = 4096;

/// A workspace's listing, as it is stored at one version of its head.
pub(super) struct LoadedListing {
    pub(super) head: ListingHead,
    /// `None` if nothing is stored yet.
    pub(super) version: Option<Version>,
    pub(super) listing: Listing,
}

impl LoadedListing {
    pub(super) fn empty() -> Self {
        let position = JournalPosition { listing_id: uuid::Uuid::new_v4().as_u64_pair().1, number: 0 };
        let head = ListingHead {
            position,
            stage: ListingStage::Building,
            checked_at_ns: 0,
            first_checked_at_ns: 0,
            dated_at_ms: 0,
            listed_bytes: 0,
        };
        Self { head, version: None, listing: Listing::default() }
    }
}

pub(super) struct ScanWriter<'a> {
    store: &'a SnapshotStore,
    coverage: &'a Coverage,
    loaded: &'a mut LoadedListing,
    started_at_ns: i64,
    batch: ContentBatch,
    changes: Vec<JournalChange>,
    uncommitted_entries: usize,
    /// The folder of the last file that was read, which usually holds the next one too.
    open_folder: Option<(SnapshotPath, Folder)>,
}

impl<'a> ScanWriter<'a> {
    pub(super) fn new(
        store: &'a SnapshotStore,
        coverage: &'a Coverage,
        loaded: &'a mut LoadedListing,
        started_at_ns: i64,
    ) -> Self {
        let batch = ContentBatch::default();
        Self {
            store,
            coverage,
            loaded,
            started_at_ns,
            batch,
            changes: Vec::new(),
            uncommitted_entries: 0,
            open_folder: None,
        }
    }

    pub(super) fn listing(&self) -> &Listing {
        &self.loaded.listing
    }

    pub(super) fn remove(&mut self, path: SnapshotPath, changed_ns: i64) -> Result<()> {
        let before = self.loaded.listing.remove(&path).map(|entry| entry.state);
        self.note(path, StateChange { before, after: None }, changed_ns)
    }

    /// Enters a finding in the listing, reading its file if need be. Without `has_room`, no content is stored.
    pub(super) fn add(&mut self, finding: FoundEntry, has_room: bool) -> Result<()> {
        let FoundEntry { path, stamp, state } = finding;
        let (stamp, state) = match state {
            Some(state) => (stamp, *state),
            None => match self.read_file(&path, has_room) {
                Ok(read) => read,
                // Its folder has changed since the walk, so the next scan looks again.
                Err(error) if error.is_gone() => return Ok(()),
                Err(error) => return Err(error),
            },
        };
        let entry = ListedEntry { path: path.clone(), stamp, state: state.clone() };
        let before = self.loaded.listing.insert(entry).map(|entry| entry.state);
        self.note(path, StateChange { before, after: Some(state) }, stamp.changed_ns)
    }

    fn read_file(&mut self, path: &SnapshotPath, has_room: bool) -> Result<(FileStamp, PathState)> {
        let parent_path = path.parent();
        let folder = match self.open_folder.take() {
            Some((open_path, folder)) if open_path == parent_path => folder,
            _ => Folder::open(&self.store.policy.workspace)?.descend(parent_path.as_path())?,
        };
        let (_, folder) = &*self.open_folder.insert((parent_path, folder));
        let uncovered = |reason| -> Result<_> {
            let stat = folder.stat(path.name())?;
            Ok((FileStamp::of(&stat), uncovered_state(folder, path.name(), &stat, reason)))
        };
        if !has_room {
            return uncovered(UncoveredReason::NoRoom);
        }
        let file = match folder.open_file(path.name()) {
            Err(FileError::Os(Errno::ACCESS | Errno::PERM)) => return uncovered(UncoveredReason::Unreadable),
            file => file?,
        };

        // The stamp is taken first, so that a write during the read makes the next scan read the file again.
        let stat = rustix::fs::fstat(&file)?;
        let stamp = FileStamp::of(&stat);
        let content = read_chunks(self.store, file, stamp.size, self.coverage.max_bytes_at(path), |id, chunk| {
            if self.batch.is_full() {
                self.batch.commit_content(self.store)?;
            }
            self.batch.add(id, chunk);
            Ok(())
        });
        match content? {
            Some(content) => Ok((stamp, PathState::new(PathContent::File(content), &stat))),
            None => uncovered(UncoveredReason::TooLarge),
        }
    }

    fn note(&mut self, path: SnapshotPath, change: StateChange, changed_ns: i64) -> Result<()> {
        for (state, by) in [(&change.before, -1), (&change.after, 1)] {
            for id in state.iter().flat_map(chunks_of) {
                self.batch.change_listed(id, by);
            }
        }
        let [before, after] = [&change.before, &change.after].map(|state| state.as_ref().map_or(0, stored_bytes));
        self.loaded.head.listed_bytes = (self.loaded.head.listed_bytes + after).saturating_sub(before);
        if self.loaded.head.stage != ListingStage::Building && change.is_noticeable() {
            self.changes.push(JournalChange { path, change, changed_at_ms: changed_ns / NS_PER_MS });
        }

        self.uncommitted_entries += 1;
        if self.batch.is_full() || self.uncommitted_entries >= MAX_ENTRIES_PER_COMMIT {
            self.commit_part()?;
        }
        Ok(())
    }

    /// Commits what has been applied so far.
    pub(super) fn commit_part(&mut self) -> Result<()> {
        let mut head = self.loaded.head;
        if head.stage == ListingStage::Whole {
            head.stage = ListingStage::Updating;
        }
        self.commit(head)
    }

    /// Commits the rest, and marks the listing as whole.
    pub(super) fn finish(mut self) -> Result<()> {
        let mut head = self.loaded.head;
        if head.stage == ListingStage::Building {
            head.first_checked_at_ns = self.started_at_ns;
        }
        self.commit(ListingHead { stage: ListingStage::Whole, checked_at_ns: self.started_at_ns, ..head })
    }

    fn commit(&mut self, mut head: ListingHead) -> Result<()> {
        let store = self.store;
        let now = now();
        let JournalPosition { listing_id, number } = head.position;
        let mut writes = SnapshotWrites::default();
        self.loaded.listing.write_changes(store, listing_id, &mut writes)?;

        if !self.changes.is_empty() {
            let entry = JournalEntry {
                previous_scan_at_ms: self.loaded.head.checked_at_ns / NS_PER_MS,
                scan_at_ns: self.started_at_ns,
                changes: std::mem::take(&mut self.changes),
            };
            let key = key::journal_entry(listing_id, number);
            let sealed = store.seal(&key, &entry)?;
            writes.put_expiring(key, sealed, AgedItem::JournalEntry { listing: listing_id, number }, now);
            head.position.number += 1;
        }

        let listing_item = AgedItem::Listing { workspace: &store.workspace_name, listing: listing_id };
        writes.delete(listing_item.index_key(Timestamp(head.dated_at_ms)));
        head.dated_at_ms = now.0;
        writes.index(listing_item, now, 0);

        let head_key = key::head(&store.workspace_name);
        writes.expect(head_key.clone(), self.loaded.version);
        writes.put(head_key.clone(), store.seal(&head_key, &head)?);
        self.loaded.version = Some(self.batch.commit_with(store, &writes, now)?);
        self.loaded.head = head;
        self.uncommitted_entries = 0;
        Ok(())
    }
}
