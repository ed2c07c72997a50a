//! A note beside the database of how far it had got.
//!
//! sled takes damage at the end of its log for a torn write, and opens at an earlier state without a word. The note is
//! written only after a sync, so it can lag the database but never lead it: a database behind it has lost commits.

use std::{fs::File, io, path::Path};

use melra_core::store::Version;

use crate::{error::if_present, os};

#[derive(Clone, Copy)]
pub(super) struct Note {
    pub(super) acknowledged: Version,
    /// The length of sled's log if it was closed in good order, and otherwise 0.
    pub(super) closed_length: u64,
}

impl Note {
    pub(super) const BLANK: Self = Self::open_at(Version(0));

    pub(super) const fn open_at(acknowledged: Version) -> Self {
        Self { acknowledged, closed_length: 0 }
    }

    /// `None` if there is no such file. One that cannot be understood claims nothing.
    pub(super) fn read(path: &Path) -> io::Result<Option<Self>> {
        Ok(if_present(std::fs::read(path))?.map(|bytes| match bytes.as_chunks::<8>().0 {
            &[version, length, crc] if crc == checksum(version, length) => {
                Self { acknowledged: Version(u64::from_be_bytes(version)), closed_length: u64::from_be_bytes(length) }
            }
            _ => Self::BLANK,
        }))
    }

    pub(super) fn write(self, file: &File) -> io::Result<()> {
        let version = self.acknowledged.0.to_be_bytes();
        let length = self.closed_length.to_be_bytes();
        os::write_at(file, [version, length, checksum(version, length)].as_flattened(), 0)
    }
}

fn checksum(version: [u8; 8], length: [u8; 8]) -> [u8; 8] {
    u64::from(crc32fast::hash([version, length].as_flattened())).to_be_bytes()
}
