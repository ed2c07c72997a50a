//! Reads the synced state: keys and versions from the index, and values from the log.

use std::{
    collections::{BTreeMap, btree_map},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use melra_core::store::{Entry, Order, Scan, StoreError, Version};

use super::{
    index::{Index, KeyRange},
    log::{Frame, LogError, LogFolder, Position, Segment},
    record::{COMMIT_KEY_BYTE, IndexEntry, IndexedValue},
};
use crate::request::{check_transfer_size, row_size};

/// The readers' side of an open database.
pub(super) struct View {
    pub(super) index: Arc<Index>,
    pub(super) log: LogFolder,
    /// The segment that was read last, which is usually the one that is read next.
    last_read_segment: Mutex<Option<Arc<Segment>>>,
}

/// The keys that a get or a scan found. Their segments are open, so a reclaim cannot take the values away.
#[derive(Default)]
pub(super) struct FoundRows {
    rows: Vec<(String, IndexEntry)>,
    segments: BTreeMap<u32, Arc<Segment>>,
    /// The size of the rows with their values.
    pub(super) bytes: usize,
}

impl View {
    pub(super) fn new(index: Arc<Index>, log: LogFolder) -> Self {
        Self { index, log, last_read_segment: Mutex::default() }
    }

    /// Returns what the index has for a key, which may be a commit's id.
    pub(super) fn index_entry(&self, key: &[u8]) -> Result<Option<IndexEntry>, StoreError> {
        self.index.snapshot().get(key)?.map(|entry| self.decode(&entry)).transpose()
    }

    pub(super) fn version_of(&self, key: &[u8]) -> Result<Option<Version>, StoreError> {
        Ok(self.index_entry(key)?.map(|entry| entry.version))
    }

    pub(super) fn find_key(&self, key: &str) -> Result<FoundRows, StoreError> {
        let mut found = FoundRows::default();
        let snapshot = self.index.snapshot();
        if let Some(entry) = snapshot.get(key.as_bytes())? {
            self.add_row(&mut found, key.to_owned(), &entry)?;
        }
        Ok(found)
    }

    pub(super) fn find_range(&self, scan: &Scan) -> Result<FoundRows, StoreError> {
        let mut found = FoundRows::default();
        let range = remaining_range(scan);
        let snapshot = self.index.snapshot();
        for row in snapshot.range(&range).take(scan.limit) {
            let (key, entry) = row?;
            let key = String::from_utf8(key).map_err(|_| self.index_mismatch())?;
            self.add_row(&mut found, key, &entry)?;
            check_transfer_size(found.bytes)?;
        }
        Ok(found)
    }

    /// Reads the values of the rows that were found.
    pub(super) fn load(&self, found: FoundRows) -> Result<Vec<(String, Entry)>, StoreError> {
        // Neighbouring keys are often in one frame.
        let mut last_frame = None;
        let mut entries = Vec::with_capacity(found.rows.len());
        for (key, IndexEntry { version, value }) in found.rows {
            let value = match value {
                IndexedValue::Small(value) => value,
                IndexedValue::InLog { frame, .. } => {
                    let frame = self.read_frame(&found.segments, frame, &mut last_frame)?;
                    let mut records = frame.records.iter_mut();
                    let record = records.find(|record| record.key == key.as_bytes() && record.version == version);
                    record.and_then(|record| record.value.take()).ok_or_else(|| self.index_mismatch())?
                }
            };
            entries.push((key, Entry { version, value }));
        }
        Ok(entries)
    }

    /// Closes the segment that was read last, which would otherwise keep its disk space after it is deleted.
    pub(super) fn close_last_read_segment(&self) {
        *self.lock_last_read_segment() = None;
    }

    /// The caller must hold a snapshot of the index, because a segment is deleted as soon as the index stops naming it.
    fn add_row(&self, found: &mut FoundRows, key: String, entry: &[u8]) -> Result<(), StoreError> {
        let entry = self.decode(entry)?;
        if let IndexedValue::InLog { frame, .. } = entry.value
            && let btree_map::Entry::Vacant(vacant) = found.segments.entry(frame.segment)
        {
            vacant.insert(self.open_segment(frame.segment)?);
        }
        found.bytes += row_size(&key, entry.value.length());
        found.rows.push((key, entry));
        Ok(())
    }

    fn open_segment(&self, number: u32) -> Result<Arc<Segment>, StoreError> {
        let mut last_read = self.lock_last_read_segment();
        match &*last_read {
            Some(segment) if segment.number() == number => Ok(segment.clone()),
            _ => Ok(last_read
                .insert(Arc::new(self.log.open_segment(number).map_err(LogError::into_store_error)?))
                .clone()),
        }
    }

    fn read_frame<'a>(
        &self,
        segments: &BTreeMap<u32, Arc<Segment>>,
        position: Position,
        last_frame: &'a mut Option<Frame>,
    ) -> Result<&'a mut Frame, StoreError> {
        let frame = match last_frame.take().filter(|frame| frame.position == position) {
            Some(frame) => frame,
            None => segments
                .get(&position.segment)
                .ok_or_else(|| self.index_mismatch())?
                .read_frame(position.offset)
                .map_err(LogError::into_store_error)?,
        };
        Ok(last_frame.insert(frame))
    }

    fn decode(&self, entry: &[u8]) -> Result<IndexEntry, StoreError> {
        postcard::from_bytes(entry).map_err(|_| self.index_mismatch())
    }

    /// The error for an index that passes its checksums and yet does not describe the log.
    fn index_mismatch(&self) -> StoreError {
        let detail = format!("the index does not match {}, and is rebuilt from it", self.log.path.display());
        self.index.note_error(StoreError::Damaged { detail })
    }

    fn lock_last_read_segment(&self) -> MutexGuard<'_, Option<Arc<Segment>>> {
        self.last_read_segment.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Returns the keys that have the scan's prefix and lie past `scan.after` in the scan's order.
fn remaining_range(scan: &Scan) -> KeyRange {
    let prefix = scan.prefix.as_bytes();
    // No text holds this byte, so the range ends just after the last key that has the prefix.
    let mut range = KeyRange { start: prefix.to_vec(), end: [prefix, &[COMMIT_KEY_BYTE]].concat(), order: scan.order };
    if let Some(after) = scan.after.as_deref().map(str::as_bytes) {
        match scan.order {
            // Adding a zero gives the first key that sorts after.
            Order::Ascending => range.start = range.start.max([after, &[0]].concat()),
            Order::Descending => range.end = range.end.min(after.to_vec()),
        }
    }
    range
}
