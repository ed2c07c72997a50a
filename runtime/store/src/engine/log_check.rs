//! Checks sled's log for damage before sled opens it.
//!
//! Opening is destructive: sled overwrites with zeros whatever it cannot place, which after damage can be every record.
//! Damage that can be seen cheaply from outside is therefore refused here, while the files are still untouched.

use std::{fs::File, path::Path};

use melra_core::store::StoreError;

use super::high_water_mark::HighWaterMark;
use crate::{
    error::{IoResultExt, damaged},
    os,
};

/// sled's log is a row of segments of this size, each of which starts with a header.
const SEGMENT_BYTES: usize = 512 << 10;
const SEGMENT_HEADER_BYTES: usize = 20;

/// Fails if the log is shorter than when it was closed, has a corrupt segment header, or has no segment in use.
pub(super) fn check_log(log: &File, path: &Path, mark: HighWaterMark) -> Result<(), StoreError> {
    let length = log.metadata().at_path(path)?.len();
    if length < mark.closed_log_length {
        return Err(damaged(path, format!("this file had {} bytes and now has {length}", mark.closed_log_length)));
    }

    let mut has_used_segment = false;
    for offset in (0..length.saturating_sub(SEGMENT_HEADER_BYTES as u64)).step_by(SEGMENT_BYTES) {
        let mut header = [0; SEGMENT_HEADER_BYTES];
        os::read_at(log, &mut header, offset).at_path(path)?;
        // A header lies within one sector, so a crash leaves it whole or blank.
        if has_valid_checksum(header) {
            has_used_segment = true;
        } else if header != [0; SEGMENT_HEADER_BYTES] {
            return Err(damaged(path, format!("this file was overwritten at byte {offset}")));
        }
    }
    if !has_used_segment {
        return Err(damaged(path, "this file is empty or blank"));
    }
    Ok(())
}

/// Checks the first four bytes of a header, in which sled puts the inverted CRC of the rest.
fn has_valid_checksum(header: [u8; SEGMENT_HEADER_BYTES]) -> bool {
    let [a, b, c, d, rest @ ..] = header;
    let stored_crc = !u32::from_le_bytes([a, b, c, d]);
    stored_crc == crc32fast::hash(&rest)
}
