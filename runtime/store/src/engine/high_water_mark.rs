//! A small file beside the database that records the last acknowledged commit.
//!
//! sled takes damage at the end of its log for a torn write, and silently opens at an earlier state. The mark is
//! written only after a sync, so it can lag the database but never lead it: a database that is behind the mark has lost
//! commits.

use std::{fs::File, io, path::Path};

use melra_core::store::Version;

use crate::{error::if_present, os};

/// How far the database is known to have got. On disk it is these two numbers and a checksum, of eight bytes each.
#[derive(Clone, Copy)]
pub(super) struct HighWaterMark {
    pub(super) acknowledged: Version,
    /// The length of sled's log if the database was closed cleanly, and otherwise 0.
    pub(super) closed_log_length: u64,
}

impl HighWaterMark {
    /// The mark that every database satisfies.
    pub(super) const ZERO: Self = Self::while_open(Version(0));

    /// Returns the mark of an open database, which says nothing about the length of the log.
    pub(super) const fn while_open(acknowledged: Version) -> Self {
        Self { acknowledged, closed_log_length: 0 }
    }

    /// Returns `None` if there is no such file. A file that cannot be understood reads as [`Self::ZERO`].
    pub(super) fn read(path: &Path) -> io::Result<Option<Self>> {
        let Some(bytes) = if_present(std::fs::read(path))? else { return Ok(None) };
        let (fields, _) = bytes.as_chunks::<8>();
        let mark = match *fields {
            [version, length, crc] if crc == checksum(version, length) => Self {
                acknowledged: Version(u64::from_be_bytes(version)),
                closed_log_length: u64::from_be_bytes(length),
            },
            _ => Self::ZERO,
        };
        Ok(Some(mark))
    }

    /// Overwrites the mark in `file`, without a sync.
    pub(super) fn write(self, file: &File) -> io::Result<()> {
        let version = self.acknowledged.0.to_be_bytes();
        let length = self.closed_log_length.to_be_bytes();
        os::write_at(file, [version, length, checksum(version, length)].as_flattened(), 0)
    }
}

fn checksum(version: [u8; 8], length: [u8; 8]) -> [u8; 8] {
    u64::from(crc32fast::hash([version, length].as_flattened())).to_be_bytes()
}
