//! Turns records into frames and back. Nothing here touches a file.

use melra_core::store::StoreError;

use super::{LogState, Position};
use crate::{
    compression::{compress, decompress},
    engine::Record,
    error::unavailable,
};

pub(super) const HEADER_BYTES: usize = 17;

/// A frame holds this many bytes of records, or one larger record. Records in one frame share what they repeat, but
/// reading one of them decompresses them all.
const TARGET_BYTES: usize = 16 << 10;

/// The records of one frame, and where it lies.
pub(crate) struct Frame {
    pub(in crate::engine) position: Position,
    pub(crate) records: Vec<Record>,
}

/// What stands before a frame's body.
pub(super) struct FrameHeader {
    pub(super) body_length: u32,
    /// The offset of the first frame of this frame's group.
    pub(super) group_offset: u32,
    pub(super) ends_group: bool,
    body_crc: u32,
}

impl FrameHeader {
    /// The checksum also covers the log's id and the frame's position. So neither a frame that has moved, nor a value
    /// that imitates a frame, passes for one.
    fn encode(&self, log_id: u32, position: Position) -> [u8; HEADER_BYTES] {
        let mut bytes = [0; HEADER_BYTES];
        bytes[..4].copy_from_slice(&self.body_length.to_be_bytes());
        bytes[4..8].copy_from_slice(&self.group_offset.to_be_bytes());
        bytes[8] = self.ends_group.into();
        bytes[9..13].copy_from_slice(&self.body_crc.to_be_bytes());

        let mut checksum = crc32fast::Hasher::new();
        checksum.update([log_id, position.segment, position.offset].map(u32::to_be_bytes).as_flattened());
        checksum.update(&bytes[..13]);
        bytes[13..].copy_from_slice(&checksum.finalize().to_be_bytes());
        bytes
    }

    /// Returns `None` unless `bytes` start with a header that was written at `position` of this log.
    pub(super) fn decode(bytes: &[u8], log_id: u32, position: Position) -> Option<Self> {
        let number_at = |offset: usize| Some(u32::from_be_bytes(*bytes.get(offset..)?.first_chunk()?));
        let header = Self {
            body_length: number_at(0).filter(|length| *length > 0)?,
            group_offset: number_at(4).filter(|offset| *offset <= position.offset)?,
            ends_group: *bytes.get(8)? == 1,
            body_crc: number_at(9)?,
        };
        bytes.starts_with(&header.encode(log_id, position)).then_some(header)
    }

    /// Returns `None` unless `body` is the one that this header was written for.
    pub(super) fn decode_body(&self, body: &[u8]) -> Option<(LogState, Vec<Record>)> {
        if crc32fast::hash(body) != self.body_crc {
            return None;
        }
        decode_records(body)
    }
}

pub(super) fn decode_records(body: &[u8]) -> Option<(LogState, Vec<Record>)> {
    postcard::from_bytes(&decompress(body)?).ok()
}

/// The bytes of one group, with the frames that they hold.
pub(super) struct EncodedGroup {
    pub(super) bytes: Vec<u8>,
    pub(super) frames: Vec<Frame>,
    pub(super) end: Position,
}

/// Encodes `records` as the group that starts at `start`.
pub(super) fn encode_group(
    log_id: u32,
    start: Position,
    state: LogState,
    records: Vec<Record>,
) -> Result<EncodedGroup, StoreError> {
    let mut group = EncodedGroup { bytes: Vec::new(), frames: Vec::new(), end: start };
    let mut batches = split_into_frames(records).into_iter().peekable();
    while let Some(records) = batches.next() {
        let body = compress(&postcard::to_stdvec(&(state, &records)).map_err(unavailable)?);
        let header = FrameHeader {
            body_length: body.len().try_into().map_err(unavailable)?,
            group_offset: start.offset,
            ends_group: batches.peek().is_none(),
            body_crc: crc32fast::hash(&body),
        };
        group.bytes.extend(header.encode(log_id, group.end));
        group.bytes.extend(body);
        group.frames.push(Frame { position: group.end, records });
        group.end.offset = (start.offset as usize + group.bytes.len()).try_into().map_err(unavailable)?;
    }
    Ok(group)
}

/// Returns at least one list, because a group without records still has a state to store.
fn split_into_frames(records: Vec<Record>) -> Vec<Vec<Record>> {
    let mut frames = Vec::new();
    let mut frame = Vec::new();
    let mut frame_bytes = 0;
    for record in records {
        if frame_bytes + record.size() > TARGET_BYTES && !frame.is_empty() {
            frames.push(std::mem::take(&mut frame));
            frame_bytes = 0;
        }
        frame_bytes += record.size();
        frame.push(record);
    }
    frames.push(frame);
    frames
}
