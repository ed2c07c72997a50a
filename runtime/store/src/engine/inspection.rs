//! Looks at sled's log before sled does.
//!
//! Opening is destructive: sled overwrites with zeros whatever it cannot place, which after damage can be every record.
//! What can be seen cheaply from outside is therefore refused here, while the files are still untouched.

use std::{fs::File, path::Path};

use melra_core::store::StoreError;

use super::witness::Note;
use crate::{
    error::{At, damaged},
    os,
};

const SEGMENT_BYTES: usize = 512 << 10;
const SEGMENT_HEADER_BYTES: usize = 20;

pub(super) fn inspect(log: &File, path: &Path, note: Note) -> Result<(), StoreError> {
    let length = log.metadata().at(path)?.len();
    if length < note.closed_length {
        return Err(damaged(path, format!("this file had {} bytes and now has {length}", note.closed_length)));
    }
    let mut in_use = false;
    for offset in (0..length.saturating_sub(SEGMENT_HEADER_BYTES as u64)).step_by(SEGMENT_BYTES) {
        let mut header = [0; SEGMENT_HEADER_BYTES];
        os::read_at(log, &mut header, offset).at(path)?;
        // A header lies within one sector, so a crash leaves it whole or blank.
        if is_intact(header) {
            in_use = true;
        } else if header != [0; SEGMENT_HEADER_BYTES] {
            return Err(damaged(path, format!("this file was overwritten at byte {offset}")));
        }
    }
    if in_use { Ok(()) } else { Err(damaged(path, "this file is empty or blank")) }
}

/// sled starts a header with the inverted CRC of the rest.
fn is_intact([a, b, c, d, rest @ ..]: [u8; SEGMENT_HEADER_BYTES]) -> bool {
    !u32::from_le_bytes([a, b, c, d]) == crc32fast::hash(&rest)
}
