//! Opens a log: checks that no segment is missing or cut, reads what the index lacks, and finds the end.
//!
//! A damaged log is left as it is. So is a whole one, until something is appended.

use std::{fs::File, path::PathBuf};

use melra_core::store::{StoreError, Version};

use super::{
    Appender, LogCheckpoint, LogError, LogFolder, LogState, Position, Problem, Segment, SyncMark,
    frame::FrameHeader,
    segment::{Group, list_segments},
};
use crate::{error::IoResultExt, key::random_bytes, layout::Layout, os};

const FIRST_SEGMENT: u32 = 1;

/// A log whose segments are all there, and whose end has not been found yet.
pub(in crate::engine) struct ClosedLog {
    pub(in crate::engine) folder: LogFolder,
    /// The end of each segment but the last.
    full_segments: Vec<Position>,
    last_segment: Segment,
    mark_path: PathBuf,
    /// The mark, if it can be read.
    mark: Option<SyncMark>,
}

/// Reads a log that no process has open, and fails at its first damaged place.
pub(crate) fn read_closed_log(layout: &Layout) -> Result<(), LogError> {
    let log = ClosedLog::open(layout)?;
    log.replay(log.start(), |_group| Ok(()))?;
    Ok(())
}

impl ClosedLog {
    /// Creates an empty log, unless the store has or has had one.
    pub(in crate::engine) fn create_if_new(layout: &Layout) -> Result<(), StoreError> {
        let path = layout.log_folder();
        // The mark and the index are created after the log, so either shows that there has been one.
        if layout.sync_mark_file().exists() || layout.index_folder().exists() || !list_segments(&path)?.is_empty() {
            return Ok(());
        }
        os::create_private_folder(&path).at_path(&path)?;
        LogFolder { path, log_id: u32::from_be_bytes(random_bytes()?) }.create_segment(FIRST_SEGMENT, 0)
    }

    /// Lists the log's segments, and checks their headers and lengths.
    pub(in crate::engine) fn open(layout: &Layout) -> Result<Self, LogError> {
        let mark_path = layout.sync_mark_file();
        let mark = SyncMark::read(&mark_path)?;
        let path = layout.log_folder();
        let numbers = list_segments(&path)?;
        // Opening the segment that the mark names reports that segment if it is missing.
        let last = numbers.last().copied().max(mark.map(|mark| mark.synced.segment)).unwrap_or(FIRST_SEGMENT);
        let first = numbers.first().copied().unwrap_or(last);
        let log_id = match mark {
            Some(mark) => mark.log_id,
            None => Segment::open(&path, first)?.header.log_id,
        };

        let folder = LogFolder { path, log_id };
        let mut segment = folder.open_segment(first)?;
        let mut full_segments = Vec::new();
        for number in first..last {
            let next = folder.open_segment(number + 1)?;
            segment.require_length(next.header.previous_length)?;
            full_segments.push(segment.position(next.header.previous_length));
            segment = next;
        }
        Ok(Self { folder, full_segments, last_segment: segment, mark_path, mark })
    }

    /// Returns the checkpoint before the oldest group that the log still has.
    pub(in crate::engine) fn start(&self) -> LogCheckpoint {
        let segment = self.full_segments.first().map_or(self.last_segment.number(), |end| end.segment);
        LogCheckpoint {
            position: Position { segment, offset: Segment::FIRST_OFFSET },
            state: LogState { version: Version(0), first_segment: FIRST_SEGMENT, unused_bytes: 0 },
        }
    }

    /// Gives each group after `indexed` to `apply`, and returns the end of the log.
    pub(in crate::engine) fn replay(
        &self,
        indexed: LogCheckpoint,
        mut apply: impl FnMut(Group) -> Result<(), StoreError>,
    ) -> Result<LogCheckpoint, LogError> {
        let known_synced = self.mark.map_or(indexed.position, |mark| mark.synced.max(indexed.position));
        let last = &self.last_segment;
        let last_length = last.length()?;
        if known_synced.segment > last.number() {
            return Err(self.missing(last.number() + 1));
        }
        if known_synced.segment == last.number() && last_length < known_synced.offset.into() {
            return Err(LogError::damaged(last.path.clone(), last_length, Problem::CutShort));
        }

        let mut end = indexed;
        for full_end in self.full_segments.iter().filter(|end| **end > indexed.position) {
            let segment = self.folder.open_segment(full_end.segment)?;
            replay_segment(&segment, full_end.offset.into(), &mut end, &mut apply)?;
        }

        // A process that was killed may have written more than it synced, and that is about to be served.
        let is_longer = known_synced.segment < last.number() || last_length > known_synced.offset.into();
        if is_longer || self.mark.is_none() {
            os::sync_or_drop_cache(&last.file).at_path(&last.path)?;
            os::sync_path(&self.folder.path).at_path(&self.folder.path)?;
        }
        match replay_segment(last, last_length, &mut end, &mut apply) {
            Err(LogError::Damaged(damage)) => {
                if end.position < known_synced || !is_unfinished_write(last, end.position.offset, last_length)? {
                    return Err(LogError::Damaged(damage));
                }
            }
            result => result?,
        }
        if end.state.first_segment < self.start().position.segment {
            return Err(self.missing(self.start().position.segment - 1));
        }
        Ok(end)
    }

    /// Opens the log for appending at `end`, which [`Self::replay`] found.
    pub(in crate::engine) fn into_appender(self, end: LogCheckpoint) -> Result<Appender, StoreError> {
        let new_mark = SyncMark { synced: end.position, log_id: self.folder.log_id };
        if self.mark.is_none() {
            if end.state.version > Version(0) {
                tracing::warn!("{} was missing or damaged, and is written again", self.mark_path.display());
            }
            new_mark.create(&self.mark_path)?;
        }
        let mark_file = File::options().write(true).open(&self.mark_path).at_path(&self.mark_path)?;
        // What a crash left past the mark is about to be served, so it must never again pass for an unfinished write.
        if self.mark.is_some_and(|mark| mark.synced < end.position) {
            new_mark.overwrite(&mark_file);
        }
        Appender::open(self.folder, self.full_segments, end, mark_file)
    }

    fn missing(&self, segment: u32) -> LogError {
        LogError::damaged(self.folder.segment_path(segment), 0_u32, Problem::Missing)
    }
}

/// Gives `apply` the groups of `segment` that follow `end`, and moves `end` past each.
fn replay_segment(
    segment: &Segment,
    length: u64,
    end: &mut LogCheckpoint,
    apply: &mut impl FnMut(Group) -> Result<(), StoreError>,
) -> Result<(), LogError> {
    end.position = end.position.max(segment.position(Segment::FIRST_OFFSET));
    while u64::from(end.position.offset) < length {
        let group = segment.read_group(end.position.offset)?;
        *end = group.end;
        apply(group)?;
    }
    Ok(())
}

/// Whether the bytes from `offset` on, which are no whole group, can be what a crash left of the last append.
///
/// They cannot if a later group follows, because a group is written only once the one before it is synced.
fn is_unfinished_write(segment: &Segment, offset: u32, length: u64) -> Result<bool, LogError> {
    let length = u32::try_from(length).map_err(|_| segment.damaged(offset, Problem::TooLong))?;
    let tail = segment.read_bytes(offset, (length - offset) as usize)?;
    let Some(last_written) = tail.iter().rposition(|byte| *byte != 0) else { return Ok(true) };

    let has_later_group = (offset..).zip(0..last_written).any(|(candidate, skipped)| {
        let header = FrameHeader::decode(&tail[skipped..], segment.header.log_id, segment.position(candidate));
        header.is_some_and(|header| header.group_offset > offset)
    });
    if !has_later_group {
        let path = segment.path.display();
        tracing::warn!("{path}, byte {offset}: the log ends in an unfinished write, which is left out");
    }
    Ok(!has_later_group)
}
