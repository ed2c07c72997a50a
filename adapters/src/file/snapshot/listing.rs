//! A workspace's listing: the stamp and state of each path at the last scan.
//!
//! It is stored in small pages, so that a change of one file rewrites little. Entries are ordered by folder and then by
//! name, so those of one folder are together.

use melra_core::{
    snapshot::{content, key, writes::SnapshotWrites},
    store::Scan,
};
use serde::{Deserialize, Serialize};

use super::{
    path::SnapshotPath,
    state::{FileStamp, PathState, chunks_of},
    store::{SnapshotStore, damaged},
};
use crate::file::error::Result;

const MAX_PAGE_ENTRIES: usize = 32;
const PAGES_PER_READ: usize = 512;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct ListedEntry {
    pub(super) path: SnapshotPath,
    pub(super) stamp: FileStamp,
    pub(super) state: PathState,
}

#[derive(Default)]
pub(super) struct Listing {
    /// In order. None is empty.
    pages: Vec<ListingPage>,
    next_page_number: u64,
    /// The pages that have become empty since the listing was last written.
    emptied: Vec<ListingPage>,
}

#[derive(Default)]
struct ListingPage {
    number: u64,
    entries: Vec<ListedEntry>,
    stored_bytes: usize,
    has_changed: bool,
}

/// The folder and the name of a path.
type SortKey<'a> = (&'a [u8], &'a [u8]);

impl ListingPage {
    fn last_key(&self) -> Option<SortKey<'_>> {
        self.entries.last().map(|entry| entry.path.split())
    }

    fn find(&self, key: SortKey<'_>) -> Result<usize, usize> {
        self.entries.binary_search_by(|entry| entry.path.split().cmp(&key))
    }

    fn store_key(&self, listing_id: u64) -> String {
        format!("{}{:08x}", key::pages(listing_id), self.number)
    }
}

impl Listing {
    pub(super) fn load(store: &SnapshotStore, listing_id: u64) -> Result<Self> {
        let prefix = key::pages(listing_id);
        let mut listing = Self::default();
        for stored in store.scan(Scan::first(&prefix, PAGES_PER_READ)) {
            let (key, entry) = stored?;
            let number = key.strip_prefix(&prefix).and_then(|number| u64::from_str_radix(number, 16).ok());
            let number = number.ok_or_else(|| damaged(&key))?;
            let (_, sealed) = content::split_page(&entry.value).ok_or_else(|| damaged(&key))?;
            let entries = store.open(&key, sealed)?;
            listing.pages.push(ListingPage { number, entries, stored_bytes: entry.value.len(), has_changed: false });
            listing.next_page_number = listing.next_page_number.max(number + 1);
        }
        listing.pages.sort_by(|one, other| one.last_key().cmp(&other.last_key()));
        Ok(listing)
    }

    /// Adds the writes that store the pages which have changed. If they do not land, the listing must be loaded again.
    pub(super) fn write_changes(
        &mut self,
        store: &SnapshotStore,
        listing_id: u64,
        writes: &mut SnapshotWrites,
    ) -> Result<()> {
        for page in self.emptied.drain(..) {
            writes.delete(page.store_key(listing_id));
            writes.count_bytes(-(page.stored_bytes as i64));
        }
        for page in self.pages.iter_mut().filter(|page| page.has_changed) {
            let key = page.store_key(listing_id);
            let ids: Vec<_> = page.entries.iter().flat_map(|entry| chunks_of(&entry.state)).collect();
            let value = content::join_page(&ids, &store.seal(&key, &page.entries)?);
            writes.count_bytes(value.len() as i64 - page.stored_bytes as i64);
            page.stored_bytes = value.len();
            page.has_changed = false;
            writes.put(key, value);
        }
        Ok(())
    }

    /// Whether the listing has so few entries that a second thread would cost a walk more than it saves.
    pub(super) fn is_small(&self) -> bool {
        self.pages.len() < 16
    }

    /// The entries that are directly in `folder`, by name.
    pub(super) fn children<'a>(&'a self, folder: &SnapshotPath) -> impl Iterator<Item = &'a ListedEntry> {
        let folder = folder.as_bytes();
        self.entries_from((folder, &[])).take_while(move |entry| entry.path.split().0 == folder)
    }

    pub(super) fn get(&self, path: &SnapshotPath) -> Option<&ListedEntry> {
        self.entries_from(path.split()).next().filter(|entry| entry.path == *path)
    }

    fn entries_from<'a>(&'a self, key: SortKey<'_>) -> impl Iterator<Item = &'a ListedEntry> + use<'a> {
        let pages = &self.pages[self.page_index(key)..];
        let skipped = pages.first().map_or(0, |page| page.find(key).unwrap_or_else(|index| index));
        pages.iter().flat_map(|page| &page.entries).skip(skipped)
    }

    /// The position of the first page that does not end before `key`.
    fn page_index(&self, key: SortKey<'_>) -> usize {
        self.pages.partition_point(|page| page.last_key() < Some(key))
    }

    /// Adds or replaces an entry, and returns the one that it replaces.
    pub(super) fn insert(&mut self, entry: ListedEntry) -> Option<ListedEntry> {
        if self.pages.is_empty() {
            self.insert_page(0, Vec::new());
        }
        let page_index = self.page_index(entry.path.split()).min(self.pages.len() - 1);
        let is_last_page = page_index + 1 == self.pages.len();
        let page = &mut self.pages[page_index];
        let index = match page.find(entry.path.split()) {
            Ok(index) => {
                page.has_changed |= page.entries[index] != entry;
                return Some(std::mem::replace(&mut page.entries[index], entry));
            }
            Err(index) => index,
        };

        page.has_changed = true;
        page.entries.insert(index, entry);
        if page.entries.len() > MAX_PAGE_ENTRIES {
            // A first scan adds its entries in order, and so fills each page.
            let is_append = is_last_page && index == MAX_PAGE_ENTRIES;
            let moved = page.entries.split_off(if is_append { MAX_PAGE_ENTRIES } else { MAX_PAGE_ENTRIES / 2 });
            page.entries.shrink_to_fit();
            self.insert_page(page_index + 1, moved);
        }
        None
    }

    fn insert_page(&mut self, index: usize, entries: Vec<ListedEntry>) {
        self.pages
            .insert(index, ListingPage { number: self.next_page_number, entries, stored_bytes: 0, has_changed: true });
        self.next_page_number += 1;
    }

    pub(super) fn remove(&mut self, path: &SnapshotPath) -> Option<ListedEntry> {
        let page_index = self.page_index(path.split());
        let page = self.pages.get_mut(page_index)?;
        let removed = page.entries.remove(page.find(path.split()).ok()?);
        page.has_changed = true;
        if page.entries.is_empty() {
            self.emptied.push(self.pages.remove(page_index));
        }
        Some(removed)
    }
}
