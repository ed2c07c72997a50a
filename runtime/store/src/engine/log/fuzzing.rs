//! Entry points that let a fuzzer reach the log's frames. No build of `melra` uses them.

use melra_core::store::{StoreError, Version};

use super::{
    LogState, Position, Segment,
    frame::{FrameHeader, HEADER_BYTES, decode_records, encode_group},
};
use crate::engine::Record;

const LOG_ID: u32 = 7;
const POSITION: Position = Position { segment: 1, offset: Segment::FIRST_OFFSET };

/// Encodes a record for each of `values`, which must be small enough to share one frame.
pub fn encode_frame(values: &[Vec<u8>]) -> Result<Vec<u8>, StoreError> {
    let version = Version(1);
    let records = values.iter().map(|value| Record { key: b"key".into(), version, value: Some(value.clone()) });
    Ok(encode_group(LOG_ID, POSITION, LogState { version, first_segment: 1, unused_bytes: 0 }, records.collect())?
        .bytes)
}

/// Returns the values in the frame that `bytes` start with, or `None` if a reader would call it damaged.
pub fn decode_frame(bytes: &[u8]) -> Option<Vec<Vec<u8>>> {
    let header = FrameHeader::decode(bytes, LOG_ID, POSITION)?;
    let body = bytes.get(HEADER_BYTES..)?.get(..header.body_length as usize)?;
    let (_state, records) = header.decode_body(body)?;
    records.into_iter().map(|record| record.value).collect()
}

/// Decodes a frame's body as if its checksum matched, and returns its number of records.
pub fn decode_frame_body(body: &[u8]) -> Option<usize> {
    decode_records(body).map(|(_state, records)| records.len())
}
