//! Reads the synced state, which is sled's content overlaid with the commits that so far are only in the journal.
//!
//! The journal is written in rounds of about a megabyte, and sled takes in, or absorbs, one whole round at a time. A
//! caller's key is one that a commit names. A raw key is any key in sled, including the store's own.

use std::{
    ops::Bound::{Excluded, Included},
    sync::Arc,
};

use melra_core::store::{Order, Scan, StoreError, Version};
use sled::IVec;

use super::{
    edits::Edits,
    record::{BulkFile, DatabaseState, RESERVED_BYTE, RecordBody, RecordHead, STATE_KEY, chunk_key},
    sled_tree::{KeyRange, SledTree},
};
use crate::{
    home::require_supported_format,
    request::{check_transfer_size, row_size},
};

/// The most rows that one of sled's pages holds.
const MAX_ROWS_PER_PAGE: usize = 16;

/// A raw key with its value, or with `None` where a round of the journal deletes the key.
type LayeredRow = Result<(IVec, Option<IVec>), StoreError>;

/// What a get or a scan asks for.
pub(super) enum Query {
    Key(String),
    Range(Scan),
}

/// A caller's key as a query found it. A value in a bulk file has not been read yet.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct StoredRow {
    pub(super) key: String,
    pub(super) version: Version,
    pub(super) value: StoredValue,
}

/// A value itself, or a reference to the bulk file that holds it.
#[derive(Clone, PartialEq, Eq)]
pub(super) enum StoredValue {
    Inline(Vec<u8>),
    File(BulkFile),
}

impl StoredValue {
    fn length(&self) -> usize {
        match self {
            Self::Inline(bytes) => bytes.len(),
            Self::File(file) => file.length,
        }
    }
}

/// Every acknowledged commit, in three layers. The current round overrides the previous one, which overrides sled.
pub(super) struct View {
    pub(super) tree: SledTree,
    /// The edits of the journal's previous round, which sled is absorbing or has absorbed.
    pub(super) previous_round: Arc<Edits>,
    /// The edits of the round that the journal is writing.
    pub(super) current_round: Edits,
}

impl View {
    /// Returns the version of a caller's key, or `None` if the key is absent.
    pub(super) fn version_of(&self, key: &str) -> Result<Option<Version>, StoreError> {
        let Some(head) = self.get(key.as_bytes())? else { return Ok(None) };
        Ok(Some(self.tree.decode::<RecordHead>(&head)?.version))
    }

    pub(super) fn find(&self, query: &Query) -> Result<Vec<StoredRow>, StoreError> {
        let rows = match query {
            Query::Key(key) => Vec::from_iter(self.find_key(key)?),
            Query::Range(scan) => self.scan(scan)?,
        };

        // sled evicts cached pages only after enough accesses, so each row that came from sled is read again. A get may
        // load a whole page for one row, whereas a scan passes over every row of a page.
        let accesses_per_row = match query {
            Query::Key(_) => MAX_ROWS_PER_PAGE,
            Query::Range(_) => 1,
        };
        for row in &rows {
            // Active MELRA tasks read what they have just written. That is in the journal, so it needs no extra reads.
            let key = row.key.as_bytes();
            if self.journaled_value(key).is_none() {
                self.tree.speed_up_eviction(key, accesses_per_row);
            }
        }
        Ok(rows)
    }

    /// Reads the state record, and refuses a format that is too new.
    pub(super) fn read_state(&self) -> Result<DatabaseState, StoreError> {
        let bytes = self.get(STATE_KEY)?.ok_or_else(|| self.tree.damaged("the database has lost its format record"))?;
        // The format is decoded alone first, because the rest of a newer format's record might not decode.
        let format: u32 = self.tree.decode(&bytes)?;
        require_supported_format(format)?;
        self.tree.decode(&bytes)
    }

    /// Returns the value of a raw key.
    pub(super) fn get(&self, key: &[u8]) -> Result<Option<IVec>, StoreError> {
        match self.journaled_value(key) {
            Some(value) => Ok(value.clone()),
            None => self.tree.get(key),
        }
    }

    /// Returns the journal's latest edit of a raw key, if it has one.
    fn journaled_value(&self, key: &[u8]) -> Option<&Option<IVec>> {
        self.current_round.get(key).or_else(|| self.previous_round.get(key))
    }

    /// Returns the raw keys in a range, with their values.
    pub(super) fn range<'a>(
        &'a self,
        keys: KeyRange<'a>,
        order: Order,
    ) -> impl Iterator<Item = Result<(IVec, IVec), StoreError>> {
        let rows = self.tree.range(keys, order).map(|row| row.map(|(key, value)| (key, Some(value))));
        let rows = overlay(&self.previous_round, rows, keys, order);
        let rows = overlay(&self.current_round, rows, keys, order);
        rows.filter_map(|row| match row {
            Ok((key, Some(value))) => Some(Ok((key, value))),
            Ok((_deleted_key, None)) => None,
            Err(error) => Some(Err(error)),
        })
    }

    fn find_key(&self, key: &str) -> Result<Option<StoredRow>, StoreError> {
        let Some(head) = self.get(key.as_bytes())? else { return Ok(None) };
        self.assemble_row(key.as_bytes(), &head).map(Some)
    }

    fn scan(&self, scan: &Scan) -> Result<Vec<StoredRow>, StoreError> {
        let prefix = scan.prefix.as_bytes();
        // No text holds this byte, so the range ends just after the last key that has the prefix.
        let prefix_end = [prefix, &[RESERVED_BYTE]].concat();
        let Some(keys) = remaining_range(scan, prefix, &prefix_end) else { return Ok(Vec::new()) };

        let mut rows = Vec::new();
        let mut bytes = 0;
        for raw_row in self.range(keys, scan.order).take(scan.limit) {
            let (key, head) = raw_row?;
            let row = self.assemble_row(&key, &head)?;
            bytes += row_size(&row.key, row.value.length());
            check_transfer_size(bytes)?;
            rows.push(row);
        }
        Ok(rows)
    }

    /// Decodes the `head` that is stored under a caller's key, and joins the chunks of its value.
    fn assemble_row(&self, key: &[u8], head: &[u8]) -> Result<StoredRow, StoreError> {
        let key = str::from_utf8(key).map_err(|_| self.tree.damaged("a key is not text"))?;
        let RecordHead { version, body } = self.tree.decode(head)?;
        let value = match body {
            RecordBody::File(file) => StoredValue::File(file),
            RecordBody::Chunks { first, extra_chunks } => {
                let mut bytes = first.to_vec();
                for index in 0..extra_chunks {
                    let chunk = self.get(&chunk_key(key, index))?;
                    let chunk = chunk.ok_or_else(|| self.tree.damaged("part of a value is missing"))?;
                    bytes.extend_from_slice(&chunk);
                }
                StoredValue::Inline(bytes)
            }
        };
        Ok(StoredRow { key: key.to_owned(), version, value })
    }
}

/// Returns the part of `start..end` that lies past `scan.after` in the scan's order, or `None` if no part does.
fn remaining_range<'a>(scan: &'a Scan, start: &'a [u8], end: &'a [u8]) -> Option<KeyRange<'a>> {
    let whole_range = (Included(start), Excluded(end));
    let Some(after) = scan.after.as_deref().map(str::as_bytes) else { return Some(whole_range) };
    match scan.order {
        Order::Ascending if after >= end => None,
        Order::Ascending if after >= start => Some((Excluded(after), Excluded(end))),
        Order::Descending if after <= start => None,
        Order::Descending if after < end => Some((Included(start), Excluded(after))),
        Order::Ascending | Order::Descending => Some(whole_range),
    }
}

/// Merges the edits of `layer` into the sorted rows below it. Where both have a key, the layer's row wins.
fn overlay<'a>(
    layer: &'a Edits,
    lower_rows: impl Iterator<Item = LayeredRow>,
    keys: KeyRange<'a>,
    order: Order,
) -> impl Iterator<Item = LayeredRow> {
    let mut edits = layer.range::<[u8], _>(keys);
    let next_edit = move || match order {
        Order::Ascending => edits.next(),
        Order::Descending => edits.next_back(),
    };
    let mut upper_rows = std::iter::from_fn(next_edit).peekable();
    let mut lower_rows = lower_rows.peekable();

    std::iter::from_fn(move || {
        let Some(&(upper_key, upper_value)) = upper_rows.peek() else { return lower_rows.next() };
        match lower_rows.peek() {
            Some(Err(_)) => return lower_rows.next(),
            Some(Ok((lower_key, _))) if comes_before(lower_key, upper_key, order) => return lower_rows.next(),
            Some(Ok((lower_key, _))) if **lower_key == **upper_key => {
                // The layer overrides this row.
                lower_rows.next();
            }
            Some(Ok(_)) | None => {}
        }
        upper_rows.next();
        Some(Ok((upper_key[..].into(), upper_value.clone())))
    })
}

fn comes_before(key: &[u8], other: &[u8], order: Order) -> bool {
    match order {
        Order::Ascending => key < other,
        Order::Descending => key > other,
    }
}
