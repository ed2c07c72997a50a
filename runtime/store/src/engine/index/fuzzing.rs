//! Entry points that let a fuzzer reach the index's tables. No build of `melra` uses them.

use std::path::{Path, PathBuf};

use melra_core::store::StoreError;

use super::{
    KeyRange, Row,
    table::{Table, TableSummary, table_path},
    table_writer::TableWriter,
};

/// A table's file, which each read opens afresh.
#[derive(Debug)]
pub struct WrittenTable {
    folder: PathBuf,
    summary: TableSummary,
}

impl WrittenTable {
    /// Writes `rows`, which must be sorted by key, as a table in `folder`.
    pub fn write(folder: &Path, rows: &[Row]) -> Result<Self, StoreError> {
        let mut writer = TableWriter::create(folder, 1)?;
        for row in rows {
            writer.push(row.clone())?;
        }
        Ok(Self { folder: folder.to_owned(), summary: writer.finish()? })
    }

    pub fn path(&self) -> PathBuf {
        table_path(&self.folder, self.summary.number)
    }

    pub fn get(&self, key: &[u8]) -> Result<Option<Row>, StoreError> {
        Table::open(&self.folder, self.summary)?.get(key)
    }

    pub fn scan(&self) -> Result<Vec<Row>, StoreError> {
        Table::open(&self.folder, self.summary)?.rows(&KeyRange::all()).collect()
    }

    pub fn verify(&self) -> Result<(), StoreError> {
        Table::open(&self.folder, self.summary)?.verify()
    }
}
