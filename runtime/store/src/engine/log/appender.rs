//! Writes to the end of the log: one write and one sync for each group. Every method blocks.

use std::{
    fs::{self, File},
    io,
    path::PathBuf,
};

use melra_core::store::StoreError;

use super::{
    LogCheckpoint, LogExtent, LogFolder, LogState, Position, Segment, SyncMark, frame::encode_group, segment::Group,
};
use crate::{
    engine::Record,
    error::{IoResultExt, if_present, removed_while_in_use},
    os::{self, FileId},
    space::require_free_space,
};

/// A segment takes no more groups past this length. A reclaim needs free space for one segment.
const SEGMENT_BYTES: u32 = 32 << 20;
/// The file is padded to a multiple of this, because a sync that must also record a new length takes longer.
const PADDING_BYTES: u64 = 128 << 10;
/// Padding starts after this many appends, so that a process which lives for one call does not pay for it.
const APPENDS_BEFORE_PADDING: u64 = 8;

/// The log of the holder, open for appending.
pub(in crate::engine) struct Appender {
    folder: LogFolder,
    /// The end of each segment but the last.
    full_segments: Vec<Position>,
    last_segment: WritableSegment,
    end: LogCheckpoint,
    mark_file: File,
    append_count: u64,
    /// Whether a write has failed. The files may then hold what was not synced, so the log must be opened again.
    has_failed: bool,
}

impl Appender {
    pub(super) fn open(
        folder: LogFolder,
        full_segments: Vec<Position>,
        end: LogCheckpoint,
        mark_file: File,
    ) -> Result<Self, StoreError> {
        let last_segment = WritableSegment::open(folder.segment_path(end.position.segment))?;
        Ok(Self { folder, full_segments, last_segment, end, mark_file, append_count: 0, has_failed: false })
    }

    pub(in crate::engine) fn state(&self) -> LogState {
        self.end.state
    }

    pub(in crate::engine) fn extent(&self) -> LogExtent {
        let segment_ends = self.full_segments.iter().copied().chain([self.end.position]).collect();
        LogExtent { log_id: self.folder.log_id, segment_ends }
    }

    /// Returns the length of all segments together.
    pub(in crate::engine) fn total_bytes(&self) -> u64 {
        self.full_segments.iter().chain([&self.end.position]).map(|end| u64::from(end.offset)).sum()
    }

    pub(in crate::engine) fn has_appended(&self) -> bool {
        self.append_count > 0
    }

    pub(in crate::engine) fn has_failed(&self) -> bool {
        self.has_failed
    }

    /// Appends one group, and returns once it is on disk. `state` is the store's state after it.
    pub(in crate::engine) fn append(&mut self, records: Vec<Record>, state: LogState) -> Result<Group, StoreError> {
        if self.end.position.offset >= SEGMENT_BYTES {
            self.start_segment()?;
        }
        let start = self.end.position;
        let group = encode_group(self.folder.log_id, start, state, records)?;

        let needed_length = u64::from(group.end.offset);
        let is_first_append = self.append_count == 0;
        if is_first_append || needed_length > self.last_segment.length {
            require_free_space(&self.folder.path, group.bytes.len() as u64 + PADDING_BYTES)?;
        }
        let padded_length = match self.append_count {
            ..APPENDS_BEFORE_PADDING => needed_length,
            _ => needed_length.next_multiple_of(PADDING_BYTES),
        };
        self.write(|segment| {
            if is_first_append && segment.length > start.offset.into() {
                // Frames that a crash left past the end must be gone before new ones can lead up to them.
                segment.cut_and_sync(start.offset)?;
            }
            segment.write_and_sync(&group.bytes, start.offset, padded_length)
        })?;

        self.append_count += 1;
        self.end = LogCheckpoint { position: group.end, state };
        SyncMark { synced: group.end, log_id: self.folder.log_id }.overwrite(&self.mark_file);
        Ok(Group { frames: group.frames, end: self.end })
    }

    /// Ends the last segment and starts a new one.
    pub(in crate::engine) fn start_segment(&mut self) -> Result<(), StoreError> {
        require_free_space(&self.folder.path, 0)?;
        let full_end = self.end.position;
        // The sync is needed even if there is no padding, because the last holder removed it without one.
        self.write(|segment| segment.cut_and_sync(full_end.offset))?;

        // If the new segment appears and this fails, the old one must still take nothing more.
        self.has_failed = true;
        let number = full_end.segment.saturating_add(1);
        self.folder.create_segment(number, full_end.offset)?;
        self.last_segment = WritableSegment::open(self.folder.segment_path(number))?;
        self.has_failed = false;

        self.full_segments.push(full_end);
        self.end.position = Position { segment: number, offset: Segment::FIRST_OFFSET };
        Ok(())
    }

    /// Deletes the segments that the log's state no longer needs.
    pub(in crate::engine) fn delete_unneeded_segments(&mut self) -> Result<(), StoreError> {
        while let Some(oldest) = self.full_segments.first()
            && oldest.segment < self.end.state.first_segment
        {
            let path = self.folder.segment_path(oldest.segment);
            if_present(fs::remove_file(&path)).at_path(&path)?;
            // Each deletion is synced before the next, so that a power cut leaves no gap in the numbers.
            os::sync_path(&self.folder.path).at_path(&self.folder.path)?;
            self.full_segments.remove(0);
        }
        Ok(())
    }

    /// Fails if the last segment is no longer where the next process would look for it.
    pub(in crate::engine) fn require_in_place(&self) -> Result<(), StoreError> {
        let WritableSegment { path, id, .. } = &self.last_segment;
        if !os::path_leads_to(path, *id).at_path(path)? {
            return Err(removed_while_in_use(path));
        }
        Ok(())
    }

    /// Removes the padding, so that every byte of a log at rest is covered by a checksum.
    pub(in crate::engine) fn close(self) {
        let end = self.end.position.offset.into();
        if self.has_appended() && !self.has_failed && self.last_segment.length > end {
            // Padding that stays does no harm.
            let _ = self.last_segment.file.set_len(end);
        }
    }

    fn write(&mut self, change: impl FnOnce(&mut WritableSegment) -> io::Result<()>) -> Result<(), StoreError> {
        self.has_failed = true;
        self.require_in_place()?;
        change(&mut self.last_segment).at_path(&self.last_segment.path)?;
        self.has_failed = false;
        Ok(())
    }
}

/// The last segment, open for writing.
struct WritableSegment {
    path: PathBuf,
    file: File,
    id: FileId,
    /// The length of the file, padding included.
    length: u64,
}

impl WritableSegment {
    fn open(path: PathBuf) -> Result<Self, StoreError> {
        let file = File::options().write(true).open(&path).at_path(&path)?;
        let metadata = file.metadata().at_path(&path)?;
        Ok(Self { path, file, id: FileId::from(&metadata), length: metadata.len() })
    }

    fn write_and_sync(&mut self, bytes: &[u8], offset: u32, padded_length: u64) -> io::Result<()> {
        const PAGE_BYTES: u64 = 4096;
        self.length = self.length.max(u64::from(offset) + bytes.len() as u64);
        // The padding comes first, so that a group does not land if the disk has no room for it. Pages are written one
        // by one, because the system would cache one long write as a unit, and dirty all of it at each commit.
        while self.length < padded_length {
            let rest_of_page = PAGE_BYTES - self.length % PAGE_BYTES;
            os::write_at(&self.file, &[0; PAGE_BYTES as usize][..rest_of_page as usize], self.length)?;
            self.length += rest_of_page;
        }
        os::write_at(&self.file, bytes, offset.into())?;
        os::sync_or_drop_cache(&self.file)
    }

    fn cut_and_sync(&mut self, length: u32) -> io::Result<()> {
        self.file.set_len(length.into())?;
        self.length = length.into();
        os::sync_or_drop_cache(&self.file)
    }
}
