//! The index: an ordered map from each key to what `record::IndexEntry` says about it. It can be rebuilt from the log.
//!
//! The latest edits are in memory, and are replayed from the log at each opening. The `saver` writes them behind the log
//! into immutable `table` files, which the `manifest` lists. Opening reads only the manifest and the root of each
//! table. Every byte is covered by a checksum, so a damaged index is discarded and never believed.

mod block;
mod filter;
#[cfg(feature = "fuzzing")]
pub(crate) mod fuzzing;
mod manifest;
mod merge;
mod saver;
mod table;
mod table_writer;

use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard},
};

use melra_core::store::{Order, StoreError};

pub(super) use self::saver::{IndexSaver, SaveScope};
use self::{merge::merge, table::Table};

/// Keys with their encoded entries. `None` hides whatever an older layer has for that key.
pub(super) type Edits = BTreeMap<Vec<u8>, Option<Vec<u8>>>;

/// One key of a layer, with its value as in [`Edits`].
type Row = (Vec<u8>, Option<Vec<u8>>);
type Rows<'a> = Box<dyn Iterator<Item = Result<Row, StoreError>> + 'a>;

/// The keys from `start` up to but not including `end`, in one direction.
pub(super) struct KeyRange {
    pub(super) start: Vec<u8>,
    pub(super) end: Vec<u8>,
    pub(super) order: Order,
}

impl KeyRange {
    /// No key starts with the byte 0xFF.
    fn all() -> Self {
        Self { start: Vec::new(), end: vec![0xFF], order: Order::Ascending }
    }

    fn contains(&self, key: &[u8]) -> bool {
        self.start.as_slice() <= key && key < self.end.as_slice()
    }
}

/// The index as readers and the saver share it.
#[derive(Default)]
pub(super) struct Index {
    layers: RwLock<Layers>,
    /// The first damage that was found in a table.
    damage: OnceLock<StoreError>,
}

/// The parts of the index, newest first. Where two have the same key, the newer one holds.
#[derive(Default)]
struct Layers {
    recent: Edits,
    /// The edits that are being written into a table, or that could not be.
    saving: Arc<Edits>,
    tables: Vec<Arc<Table>>,
}

impl Index {
    /// Returns the index as it is now. No edit is applied while the snapshot lives.
    pub(super) fn snapshot(&self) -> IndexSnapshot<'_> {
        IndexSnapshot { index: self, layers: self.layers.read().unwrap_or_else(PoisonError::into_inner) }
    }

    /// Returns the reason, if the index must be rebuilt.
    pub(super) fn damage(&self) -> Option<&StoreError> {
        self.damage.get()
    }

    /// Passes on an error of the index, and remembers it if it is damage.
    pub(super) fn note_error(&self, error: StoreError) -> StoreError {
        if matches!(error, StoreError::Damaged { .. }) {
            self.damage.get_or_init(|| error.clone());
        }
        error
    }

    /// Reads every byte of every table, without making commits wait.
    pub(super) fn verify(&self) -> Result<(), StoreError> {
        let tables = self.snapshot().layers.tables.clone();
        tables.iter().try_for_each(|table| table.verify()).map_err(|error| self.note_error(error))
    }

    fn lock_for_writing(&self) -> RwLockWriteGuard<'_, Layers> {
        self.layers.write().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The index between two groups of commits.
pub(super) struct IndexSnapshot<'a> {
    index: &'a Index,
    layers: RwLockReadGuard<'a, Layers>,
}

impl IndexSnapshot<'_> {
    pub(super) fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
        let Layers { recent, saving, tables } = &*self.layers;
        match recent.get(key).or_else(|| saving.get(key)) {
            Some(value) => Ok(value.clone()),
            None => get_from_tables(tables, key).map_err(|error| self.index.note_error(error)),
        }
    }

    /// Returns the keys in `range`, with their values.
    pub(super) fn range<'a>(
        &'a self,
        range: &'a KeyRange,
    ) -> impl Iterator<Item = Result<(Vec<u8>, Vec<u8>), StoreError>> + 'a {
        let Layers { recent, saving, tables } = &*self.layers;
        let mut layers = vec![edits_in(recent, range), edits_in(saving, range)];
        layers.extend(tables.iter().map(|table| table.rows(range)));
        merge(layers, range.order).filter_map(|row| match row {
            Ok((key, value)) => Some(Ok((key, value?))),
            Err(error) => Some(Err(self.index.note_error(error))),
        })
    }
}

/// Returns the value that the newest of `tables` to mention `key` gives it.
fn get_from_tables(tables: &[Arc<Table>], key: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
    for table in tables {
        if let Some((_key, value)) = table.get(key)? {
            return Ok(value);
        }
    }
    Ok(None)
}

fn edits_in<'a>(edits: &'a Edits, range: &KeyRange) -> Rows<'a> {
    // A map panics on a range that ends before it starts.
    let end = range.end.clone().max(range.start.clone());
    let rows = edits.range(range.start.clone()..end).map(|(key, value)| Ok((key.clone(), value.clone())));
    match range.order {
        Order::Ascending => Box::new(rows),
        Order::Descending => Box::new(rows.rev()),
    }
}
