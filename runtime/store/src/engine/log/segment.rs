//! The files of the log: how they are named, created and read. Every function here blocks.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use melra_core::store::StoreError;

use super::{
    Frame, LogCheckpoint, LogError, Position, Problem,
    frame::{self, FrameHeader},
};
use crate::{
    error::{IoResultExt, from_io, if_present},
    os,
};

const MAGIC: &[u8] = b"MELRALOG";

/// The folder of one log.
#[derive(Debug, Clone)]
pub(crate) struct LogFolder {
    pub(crate) path: PathBuf,
    /// A random number that tells this log's files from those of any other.
    pub(crate) log_id: u32,
}

impl LogFolder {
    pub(crate) fn segment_path(&self, number: u32) -> PathBuf {
        segment_path(&self.path, number)
    }

    /// Opens a segment to read its frames.
    pub(crate) fn open_segment(&self, number: u32) -> Result<Segment, LogError> {
        let segment = Segment::open(&self.path, number)?;
        if segment.header.log_id != self.log_id {
            return Err(segment.damaged(0, Problem::SegmentHeader));
        }
        Ok(segment)
    }

    /// Makes an empty segment appear, whole and synced. `previous_length` is the final length of the one before it.
    pub(super) fn create_segment(&self, number: u32, previous_length: u32) -> Result<(), StoreError> {
        let header = SegmentHeader { log_id: self.log_id, number, previous_length };
        let path = self.segment_path(number);
        os::replace_file(&path, &header.encode()).at_path(&path)
    }
}

fn segment_path(folder: &Path, number: u32) -> PathBuf {
    folder.join(format!("{number:08}"))
}

/// Returns the numbers of the segments in `folder`, lowest first. A folder that is missing has none.
pub(super) fn list_segments(folder: &Path) -> Result<Vec<u32>, StoreError> {
    let mut numbers = Vec::new();
    for entry in if_present(fs::read_dir(folder)).at_path(folder)?.into_iter().flatten() {
        let name = entry.at_path(folder)?.file_name();
        numbers.extend(name.to_str().and_then(|name| name.parse::<u32>().ok()));
    }
    numbers.sort_unstable();
    Ok(numbers)
}

/// The start of a segment.
pub(super) struct SegmentHeader {
    pub(super) log_id: u32,
    number: u32,
    /// The final length of the segment before, which shows if that one is cut at the end of a group.
    pub(super) previous_length: u32,
}

impl SegmentHeader {
    fn encode(&self) -> Vec<u8> {
        let fields = [self.log_id, self.number, self.previous_length].map(u32::to_be_bytes);
        let mut bytes = [MAGIC, fields.as_flattened()].concat();
        bytes.extend(crc32fast::hash(&bytes).to_be_bytes());
        bytes
    }

    fn decode(bytes: &[u8], number: u32) -> Option<Self> {
        let ([log_id, _number, previous_length, _crc], _) = bytes.strip_prefix(MAGIC)?.as_chunks() else { return None };
        let header =
            Self { log_id: u32::from_be_bytes(*log_id), number, previous_length: u32::from_be_bytes(*previous_length) };
        (header.encode() == bytes).then_some(header)
    }
}

/// One open file of the log. It can still be read after a reclaim has deleted it.
pub(crate) struct Segment {
    pub(crate) path: PathBuf,
    pub(crate) file: File,
    pub(super) header: SegmentHeader,
}

/// The frames of one append, and the checkpoint after them.
pub(crate) struct Group {
    pub(crate) frames: Vec<Frame>,
    pub(in crate::engine) end: LogCheckpoint,
}

impl Group {
    pub(crate) fn end_offset(&self) -> u32 {
        self.end.position.offset
    }
}

impl Segment {
    /// The offset of the first frame, just after the header.
    pub(crate) const FIRST_OFFSET: u32 = 24;

    pub(super) fn open(folder: &Path, number: u32) -> Result<Self, LogError> {
        let path = segment_path(folder, number);
        let Some(file) = if_present(File::open(&path)).at_path(&path)? else {
            return Err(LogError::damaged(path, 0_u32, Problem::Missing));
        };
        let bytes = read_bytes(&file, &path, 0, Self::FIRST_OFFSET as usize)?;
        match SegmentHeader::decode(&bytes, number) {
            Some(header) => Ok(Self { path, file, header }),
            None => Err(LogError::damaged(path, 0_u32, Problem::SegmentHeader)),
        }
    }

    pub(crate) fn number(&self) -> u32 {
        self.header.number
    }

    pub(crate) fn length(&self) -> Result<u64, StoreError> {
        Ok(self.file.metadata().at_path(&self.path)?.len())
    }

    /// Fails unless the file has exactly the `expected` length, as every segment but the last must.
    pub(crate) fn require_length(&self, expected: u32) -> Result<(), LogError> {
        match self.length()? {
            length if length < expected.into() => Err(LogError::damaged(self.path.clone(), length, Problem::CutShort)),
            length if length > expected.into() => Err(self.damaged(expected, Problem::TooLong)),
            _ => Ok(()),
        }
    }

    pub(in crate::engine) fn read_frame(&self, offset: u32) -> Result<Frame, LogError> {
        let (_header, frame, _end) = self.read_frame_with_header(offset)?;
        Ok(frame)
    }

    /// Reads the group that starts at `offset`.
    pub(crate) fn read_group(&self, mut offset: u32) -> Result<Group, LogError> {
        let mut frames = Vec::new();
        loop {
            let (header, frame, end) = self.read_frame_with_header(offset)?;
            frames.push(frame);
            if header.ends_group {
                return Ok(Group { frames, end });
            }
            offset = end.position.offset;
        }
    }

    fn read_frame_with_header(&self, offset: u32) -> Result<(FrameHeader, Frame, LogCheckpoint), LogError> {
        let damaged = || self.damaged(offset, Problem::Frame);
        let position = self.position(offset);
        let header = self.read_bytes(offset, frame::HEADER_BYTES)?;
        let header = FrameHeader::decode(&header, self.header.log_id, position).ok_or_else(damaged)?;

        let body_offset = offset.checked_add(frame::HEADER_BYTES as u32).ok_or_else(damaged)?;
        let end_offset = body_offset.checked_add(header.body_length).ok_or_else(damaged)?;
        let body = self.read_bytes(body_offset, header.body_length as usize)?;
        let (state, records) = header.decode_body(&body).ok_or_else(damaged)?;
        Ok((header, Frame { position, records }, LogCheckpoint { position: self.position(end_offset), state }))
    }

    pub(super) fn read_bytes(&self, offset: u32, length: usize) -> Result<Vec<u8>, LogError> {
        read_bytes(&self.file, &self.path, offset, length)
    }

    pub(super) fn position(&self, offset: u32) -> Position {
        Position { segment: self.number(), offset }
    }

    pub(super) fn damaged(&self, offset: u32, problem: Problem) -> LogError {
        LogError::damaged(self.path.clone(), offset, problem)
    }
}

fn read_bytes(file: &File, path: &Path, offset: u32, length: usize) -> Result<Vec<u8>, LogError> {
    let mut bytes = vec![0; length];
    match os::read_at(file, &mut bytes, offset.into()) {
        Ok(()) => Ok(bytes),
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
            let file_length = file.metadata().at_path(path)?.len();
            Err(LogError::damaged(path.into(), file_length, Problem::CutShort))
        }
        Err(error) => Err(from_io(path, &error).into()),
    }
}
