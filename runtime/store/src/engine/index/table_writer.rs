//! Writes a table, in the layout that `table` describes and in memory for one partition.

use std::{
    fs::File,
    io::{BufWriter, Write},
    mem,
    path::{Path, PathBuf},
};

use melra_core::store::StoreError;
use serde::Serialize;

use super::{
    Row,
    block::{Block, BlockReference},
    filter::{self, KeyHash},
    table::{Partition, TableSummary, table_path},
};
use crate::{
    error::{IoResultExt, unavailable},
    os,
};

/// The size of a leaf or a directory before compression. A lookup decompresses one of each.
const BLOCK_BYTES: usize = 4 << 10;

/// A table that is being written.
pub(super) struct TableWriter {
    number: u64,
    path: PathBuf,
    file: BufWriter<File>,
    length: u64,
    row_count: usize,
    last_key: Vec<u8>,
    leaf: Block,
    directory: Block,
    partition_keys: Vec<KeyHash>,
    root: Block,
}

impl TableWriter {
    /// Starts the table `number`, in place of any file that an interrupted save left under that name.
    pub(super) fn create(folder: &Path, number: u64) -> Result<Self, StoreError> {
        let path = table_path(folder, number);
        let file = BufWriter::with_capacity(64 << 10, os::create_private(&path).at_path(&path)?);
        let [leaf, directory, root] = Default::default();
        let (last_key, partition_keys) = Default::default();
        Ok(Self { number, path, file, length: 0, row_count: 0, last_key, leaf, directory, partition_keys, root })
    }

    /// Adds a row whose key sorts after all that were added before.
    pub(super) fn push(&mut self, (key, value): Row) -> Result<(), StoreError> {
        self.leaf.push((&key, value.as_deref()))?;
        self.partition_keys.push(KeyHash::of(&key));
        self.last_key = key;
        self.row_count += 1;
        if self.leaf.size() >= BLOCK_BYTES {
            self.finish_leaf()?;
        }
        if self.directory.size() >= BLOCK_BYTES {
            self.finish_partition()?;
        }
        Ok(())
    }

    /// Writes what is left, and syncs the file.
    pub(super) fn finish(mut self) -> Result<TableSummary, StoreError> {
        if self.leaf.size() > 0 {
            self.finish_leaf()?;
        }
        if self.directory.size() > 0 {
            self.finish_partition()?;
        }
        let root = mem::take(&mut self.root);
        let root = self.write_block(root)?;
        self.file.flush().at_path(&self.path)?;
        self.file.get_ref().sync_data().at_path(&self.path)?;
        Ok(TableSummary { number: self.number, row_count: self.row_count, root })
    }

    fn finish_leaf(&mut self) -> Result<(), StoreError> {
        let leaf = mem::take(&mut self.leaf);
        let reference = self.write_block(leaf)?;
        add_child(&mut self.directory, &self.last_key, reference)
    }

    fn finish_partition(&mut self) -> Result<(), StoreError> {
        let directory = mem::take(&mut self.directory);
        let directory = self.write_block(directory)?;
        let filter = filter::build(&mem::take(&mut self.partition_keys), directory.crc);
        self.write(filter.as_flattened())?;
        add_child(&mut self.root, &self.last_key, Partition { directory, filter_lines: filter.len() })
    }

    fn write_block(&mut self, block: Block) -> Result<BlockReference, StoreError> {
        let (bytes, reference) = block.encode(self.length)?;
        self.write(&bytes)?;
        Ok(reference)
    }

    fn write(&mut self, bytes: &[u8]) -> Result<(), StoreError> {
        self.length += bytes.len() as u64;
        self.file.write_all(bytes).at_path(&self.path)
    }
}

fn add_child(parent: &mut Block, last_key: &[u8], child: impl Serialize) -> Result<(), StoreError> {
    let child = postcard::to_stdvec(&child).map_err(unavailable)?;
    parent.push((last_key, Some(&child)))
}
