//! The synced state, readable while the next group of commits is still on its way to the disk.

use std::ops::Bound::{Excluded, Included};

use melra_core::store::{Order, Scan, StoreError, Version};
use sled::IVec;

use super::{
    database::{Edits, Records},
    record::{Body, BulkFile, Head, RESERVED, chunk_key},
};
use crate::request::{check_transfer, weight};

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
    /// What the keys held that sled has changed and not yet synced.
    pub(super) before: Edits,
}

impl View {
    pub(super) fn version(&self, key: &str) -> Result<Option<Version>, StoreError> {
        self.get(key.as_bytes())?.map(|head| Ok(self.records.decode::<Head>(&head)?.version)).transpose()
    }

    pub(super) fn find(&self, query: &Query) -> Result<Vec<Found>, StoreError> {
        match query {
            Query::Key(key) => {
                self.get(key.as_bytes())?.iter().map(|head| self.assemble(key.as_bytes(), head)).collect()
            }
            Query::Range(scan) => self.scan(scan),
        }
    }

    fn get(&self, key: &[u8]) -> Result<Option<IVec>, StoreError> {
        self.before.get(key).map_or_else(|| self.records.get(key), |value| Ok(value.clone()))
    }

    fn scan(&self, scan: &Scan) -> Result<Vec<Found>, StoreError> {
        let (start, end) = (scan.prefix.as_bytes(), &[scan.prefix.as_bytes(), &[RESERVED]].concat()[..]);
        let ascending = scan.order == Order::Ascending;
        let span = match scan.after.as_deref().map(str::as_bytes) {
            Some(after) if (ascending && after >= end) || (!ascending && after <= start) => return Ok(Vec::new()),
            Some(after) if ascending && after >= start => (Excluded(after), Excluded(end)),
            Some(after) if !ascending && after < end => (Included(start), Excluded(after)),
            _ => (Included(start), Excluded(end)),
        };

        let mut found = Vec::new();
        let mut bytes = 0;
        let unchanged =
            |row: &Result<(IVec, IVec), _>| !matches!(row, Ok((key, _)) if self.before.contains_key(&**key));
        let mut stored = self.records.range(span, scan.order).filter(unchanged).peekable();
        let mut shadowed: Vec<_> =
            self.before.range::<[u8], _>(span).filter_map(|(key, head)| Some((&key[..], head.as_ref()?))).collect();
        if ascending {
            shadowed.reverse();
        }
        while found.len() < scan.limit {
            let comes_first = |key: &[u8], other: &[u8]| (key < other) == ascending;
            let row = match shadowed.pop_if(|(key, _)| match stored.peek() {
                Some(next) => next.as_ref().is_ok_and(|(other, _)| comes_first(key, other)),
                None => true,
            }) {
                Some((key, head)) => self.assemble(key, head)?,
                None => match stored.next().transpose()? {
                    Some((key, head)) => self.assemble(&key, &head)?,
                    None => break,
                },
            };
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

impl Value {
    fn bytes(&self) -> usize {
        match self {
            Self::Bytes(bytes) => bytes.len(),
            Self::File(file) => file.bytes,
        }
    }
}
