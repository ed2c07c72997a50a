//! Reads a table: an immutable file of sorted rows. Every method blocks.
//!
//! The rows are in leaf blocks. A run of leaves is a partition, which has a directory block and a filter. The root
//! block lists the partitions, and is all that stays in memory. A directory and the root name each child by its last
//! key.

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
};

use melra_core::store::{Order, StoreError};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{
    KeyRange, Row, Rows,
    block::{Block, BlockReference, BlockRow},
    filter::{self, KeyHash, LINE_BYTES},
};
use crate::{
    error::{IoResultExt, from_io, if_present, index_damaged},
    os,
};

/// What the manifest says about a table.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(super) struct TableSummary {
    pub(super) number: u64,
    pub(super) row_count: usize,
    /// The root is the last block of the file.
    pub(super) root: BlockReference,
}

/// What the root says about a partition. The filter follows the directory in the file.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Partition {
    pub(super) directory: BlockReference,
    pub(super) filter_lines: usize,
}

/// An open table. It can still be read after a merge has deleted its file.
pub(super) struct Table {
    pub(super) summary: TableSummary,
    path: PathBuf,
    file: File,
    /// Each partition with its last key.
    partitions: Vec<(Vec<u8>, Partition)>,
}

pub(super) fn table_path(folder: &Path, number: u64) -> PathBuf {
    folder.join(format!("{number:08}.table"))
}

impl Table {
    pub(super) fn open(folder: &Path, summary: TableSummary) -> Result<Self, StoreError> {
        let path = table_path(folder, summary.number);
        let file = if_present(File::open(&path)).at_path(&path)?.ok_or_else(|| index_damaged(&path))?;
        let mut table = Self { summary, path, file, partitions: Vec::new() };
        for (last_key, child) in table.read_block(summary.root)?.rows() {
            let partition = table.decode_child(child)?;
            table.partitions.push((last_key.to_vec(), partition));
        }
        Ok(table)
    }

    /// Returns the row of `key`, if this table has one.
    pub(super) fn get(&self, key: &[u8]) -> Result<Option<Row>, StoreError> {
        let number = self.partitions.partition_point(|(last_key, _)| last_key.as_slice() < key);
        let Some(&(_, partition)) = self.partitions.get(number) else { return Ok(None) };
        let hash = KeyHash::of(key);
        if !filter::may_contain(&self.read_filter_line(partition, hash.line(partition.filter_lines))?, hash) {
            return Ok(None);
        }

        let directory = self.read_block(partition.directory)?;
        let Some((_, child)) = directory.rows().find(|(last_key, _)| *last_key >= key) else { return Ok(None) };
        let leaf = self.read_block(self.decode_child(child)?)?;
        Ok(leaf.rows().find(|(found, _)| *found == key).map(to_row))
    }

    /// Returns the rows in `range`. Blocks are read only as the rows are taken.
    pub(super) fn rows<'a>(&'a self, range: &'a KeyRange) -> Rows<'a> {
        let partitions = self.partitions.iter().map(|(last_key, partition)| (last_key.as_slice(), partition));
        let partitions = children_in(range, partitions).into_iter();
        let leaves = partitions.flat_map(move |partition| flatten(self.leaves_in(range, partition.directory)));
        Box::new(leaves.flat_map(move |leaf| flatten(leaf.and_then(|leaf| self.rows_in(range, leaf)))))
    }

    /// Reads every block and every line of the filters.
    pub(super) fn verify(&self) -> Result<(), StoreError> {
        self.read_block(self.summary.root)?;
        for &(_, partition) in &self.partitions {
            for leaf in self.leaves_in(&KeyRange::all(), partition.directory)? {
                self.read_block(leaf)?;
            }
            for number in 0..partition.filter_lines {
                self.read_filter_line(partition, number)?;
            }
        }
        Ok(())
    }

    fn leaves_in(&self, range: &KeyRange, directory: BlockReference) -> Result<Vec<BlockReference>, StoreError> {
        let directory = self.read_block(directory)?;
        children_in(range, directory.rows()).into_iter().map(|child| self.decode_child(child)).collect()
    }

    fn rows_in(&self, range: &KeyRange, leaf: BlockReference) -> Result<Vec<Row>, StoreError> {
        let leaf = self.read_block(leaf)?;
        let rows = leaf.rows().filter(|(key, _)| range.contains(key)).map(to_row);
        Ok(in_order(rows.collect(), range.order))
    }

    fn decode_child<T: DeserializeOwned>(&self, child: Option<&[u8]>) -> Result<T, StoreError> {
        postcard::from_bytes(child.unwrap_or_default()).map_err(|_| index_damaged(&self.path))
    }

    fn read_block(&self, reference: BlockReference) -> Result<Block, StoreError> {
        let mut bytes = vec![0; reference.length as usize];
        self.read_at(&mut bytes, reference.offset)?;
        Block::decode(&bytes, reference).ok_or_else(|| index_damaged(&self.path))
    }

    fn read_filter_line(&self, partition: Partition, number: usize) -> Result<[u8; LINE_BYTES], StoreError> {
        let BlockReference { offset, length, crc } = partition.directory;
        let mut line = [0; LINE_BYTES];
        self.read_at(&mut line, offset + u64::from(length) + (number * LINE_BYTES) as u64)?;
        if !filter::is_whole(&line, number, crc) {
            return Err(index_damaged(&self.path));
        }
        Ok(line)
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> Result<(), StoreError> {
        os::read_at(&self.file, buffer, offset).map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => index_damaged(&self.path),
            _ => from_io(&self.path, &error),
        })
    }
}

/// Picks the children that may have keys in `range`, given each child with its last key in ascending order.
fn children_in<'a, T>(range: &KeyRange, children: impl Iterator<Item = (&'a [u8], T)>) -> Vec<T> {
    let mut picked = Vec::new();
    for (last_key, child) in children.skip_while(|(last_key, _)| *last_key < range.start.as_slice()) {
        picked.push(child);
        if last_key >= range.end.as_slice() {
            break;
        }
    }
    in_order(picked, range.order)
}

fn in_order<T>(mut ascending: Vec<T>, order: Order) -> Vec<T> {
    if order == Order::Descending {
        ascending.reverse();
    }
    ascending
}

/// Gives the items of a list one by one, or its error as the only item.
fn flatten<T>(list: Result<Vec<T>, StoreError>) -> impl Iterator<Item = Result<T, StoreError>> {
    let (items, error) = match list {
        Ok(items) => (items, None),
        Err(error) => (Vec::new(), Some(Err(error))),
    };
    items.into_iter().map(Ok).chain(error)
}

fn to_row((key, value): BlockRow) -> Row {
    (key.to_vec(), value.map(<[u8]>::to_vec))
}
