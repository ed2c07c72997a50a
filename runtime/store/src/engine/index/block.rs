//! A block is the unit in which a table is read: some sorted keys with their values, compressed together.

use melra_core::store::StoreError;
use serde::{Deserialize, Serialize};
use serde_bytes::Bytes;

use crate::{
    compression::{compress, decompress},
    error::unavailable,
};

/// Where a block lies in its table. The checksum is kept with the reference, so a block from another place fails it.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(super) struct BlockReference {
    pub(super) offset: u64,
    pub(super) length: u32,
    pub(super) crc: u32,
}

/// One key of a block, with its value.
pub(super) type BlockRow<'a> = (&'a [u8], Option<&'a [u8]>);

/// The rows of one block, each encoded with postcard.
#[derive(Default)]
pub(super) struct Block(Vec<u8>);

impl Block {
    pub(super) fn push(&mut self, (key, value): BlockRow) -> Result<(), StoreError> {
        postcard::to_io(&(Bytes::new(key), value.map(Bytes::new)), &mut self.0).map_err(unavailable)?;
        Ok(())
    }

    pub(super) fn size(&self) -> usize {
        self.0.len()
    }

    /// Returns the bytes to write at `offset` of a table, and the reference to them.
    pub(super) fn encode(self, offset: u64) -> Result<(Vec<u8>, BlockReference), StoreError> {
        let bytes = compress(&self.0);
        let length = bytes.len().try_into().map_err(unavailable)?;
        let crc = crc32fast::hash(&bytes);
        Ok((bytes, BlockReference { offset, length, crc }))
    }

    /// Returns `None` unless `bytes` are the block that `reference` was made for.
    pub(super) fn decode(bytes: &[u8], reference: BlockReference) -> Option<Self> {
        if crc32fast::hash(bytes) != reference.crc {
            return None;
        }
        decompress(bytes).map(Self)
    }

    /// Returns the rows in ascending order. The checksum has shown that the bytes are those that `push` wrote.
    pub(super) fn rows(&self) -> impl Iterator<Item = BlockRow<'_>> {
        let mut rest = self.0.as_slice();
        std::iter::from_fn(move || {
            let row;
            (row, rest) = postcard::take_from_bytes(rest).ok()?;
            Some(row)
        })
    }
}
