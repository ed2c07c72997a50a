//! The synced state: what sled has, under the commits that so far are only in the journal.

use std::{
    ops::Bound::{Excluded, Included},
    sync::Arc,
};

use melra_core::store::{Order, Scan, StoreError, Version};
use sled::IVec;

use super::{
    database::{Edits, Records, Span},
    record::{Body, BulkFile, Head, RESERVED, STATE_KEY, State, chunk_key},
};
use crate::{
    home::require_supported,
    request::{check_transfer, weight},
};

/// The most that one of sled's pages holds.
const ROWS_A_PAGE: usize = 16;

/// A raw key with its value, or with `None` where a layer deletes it.
type Row = Result<(IVec, Option<IVec>), StoreError>;

pub(super) enum Query {
    Key(String),
    Range(Scan),
}

#[derive(Clone, PartialEq, Eq)]
pub(super) struct Found {
    pub(super) key: String,
    pub(super) version: Version,
    pub(super) value: Value,
}

#[derive(Clone, PartialEq, Eq)]
pub(super) enum Value {
    Bytes(Vec<u8>),
    File(BulkFile),
}

pub(super) struct View {
    pub(super) records: Records,
    /// The journal's last round, which sled is absorbing or has absorbed.
    pub(super) earlier: Arc<Edits>,
    /// The round that is being written.
    pub(super) recent: Edits,
}

impl View {
    pub(super) fn version(&self, key: &str) -> Result<Option<Version>, StoreError> {
        self.get(key.as_bytes())?.map(|head| Ok(self.records.decode::<Head>(&head)?.version)).transpose()
    }

    pub(super) fn find(&self, query: &Query) -> Result<Vec<Found>, StoreError> {
        let (found, accesses) = match query {
            Query::Key(key) => {
                let found = self.get(key.as_bytes())?.map(|head| self.assemble(key.as_bytes(), &head)).transpose()?;
                (Vec::from_iter(found), ROWS_A_PAGE)
            }
            Query::Range(scan) => (self.scan(scan)?, 1),
        };
        // Work under way reads what it has just written, which is in the journal, and so does not pay for this.
        let keys = found.iter().map(|row| row.key.as_bytes());
        let cold = keys.filter(|key| !self.recent.contains_key(*key) && !self.earlier.contains_key(*key));
        cold.for_each(|key| self.records.hasten_eviction(key, accesses));
        Ok(found)
    }

    pub(super) fn state(&self) -> Result<State, StoreError> {
        let bytes =
            self.get(STATE_KEY)?.ok_or_else(|| self.records.damaged("the database has lost its format record"))?;
        require_supported(self.records.decode(&bytes)?)?;
        self.records.decode(&bytes)
    }

    pub(super) fn get(&self, key: &[u8]) -> Result<Option<IVec>, StoreError> {
        let journaled = self.recent.get(key).or_else(|| self.earlier.get(key));
        journaled.map_or_else(|| self.records.get(key), |value| Ok(value.clone()))
    }

    pub(super) fn range<'a>(
        &'a self,
        span: Span<'a>,
        order: Order,
    ) -> impl Iterator<Item = Result<(IVec, IVec), StoreError>> {
        let stored = self.records.range(span, order).map(|row| row.map(|(key, value)| (key, Some(value))));
        let all = overlaid(&self.recent, overlaid(&self.earlier, stored, span, order), span, order);
        all.filter_map(|row| row.map(|(key, value)| Some((key, value?))).transpose())
    }

    fn scan(&self, scan: &Scan) -> Result<Vec<Found>, StoreError> {
        let start = scan.prefix.as_bytes();
        let end = &[scan.prefix.as_bytes(), &[RESERVED]].concat()[..];
        let ascending = scan.order == Order::Ascending;
        let span = match scan.after.as_deref().map(str::as_bytes) {
            Some(after) if (ascending && after >= end) || (!ascending && after <= start) => return Ok(Vec::new()),
            Some(after) if ascending && after >= start => (Excluded(after), Excluded(end)),
            Some(after) if !ascending && after < end => (Included(start), Excluded(after)),
            _ => (Included(start), Excluded(end)),
        };

        let mut found = Vec::new();
        let mut bytes = 0;
        for row in self.range(span, scan.order).take(scan.limit) {
            let row = row.and_then(|(key, head)| self.assemble(&key, &head))?;
            bytes += weight(&row.key, row.value.bytes());
            check_transfer(bytes)?;
            found.push(row);
        }
        Ok(found)
    }

    fn assemble(&self, key: &[u8], head: &[u8]) -> Result<Found, StoreError> {
        let key = str::from_utf8(key).map_err(|_| self.records.damaged("a key is not text"))?;
        let Head { version, body } = self.records.decode(head)?;
        let value = match body {
            Body::File(file) => Value::File(file),
            Body::Chunks { first, more } => {
                let mut bytes = first.to_vec();
                for index in 0..more {
                    let chunk = self.get(&chunk_key(key, index))?;
                    bytes.extend_from_slice(&chunk.ok_or_else(|| self.records.damaged("part of a value is missing"))?);
                }
                Value::Bytes(bytes)
            }
        };
        Ok(Found { key: key.to_owned(), version, value })
    }
}

/// Merges `layer` into the rows below it. Where both have a key, the layer's row stands.
fn overlaid<'a>(
    layer: &'a Edits,
    below: impl Iterator<Item = Row>,
    span: Span<'a>,
    order: Order,
) -> impl Iterator<Item = Row> {
    let (mut rows, ascending) = (layer.range::<[u8], _>(span), order == Order::Ascending);
    let mut above = std::iter::from_fn(move || if ascending { rows.next() } else { rows.next_back() }).peekable();
    let mut below = below.peekable();
    std::iter::from_fn(move || {
        let Some(&(key, value)) = above.peek() else { return below.next() };
        match below.peek() {
            Some(Ok((under, _))) if **under == **key => drop(below.next()),
            Some(Ok((under, _))) if (**under < **key) != ascending => {}
            Some(_) => return below.next(),
            None => {}
        }
        above.next();
        Some(Ok((key[..].into(), value.clone())))
    })
}

impl Value {
    fn bytes(&self) -> usize {
        match self {
            Self::Bytes(bytes) => bytes.len(),
            Self::File(file) => file.bytes,
        }
    }
}
