//! Reads a whole log and checks every checksum. This runs in the caller's process, beside a holder that goes on
//! appending. Every function here blocks.

use melra_core::store::StoreError;
use serde::Serialize;

use crate::{
    engine::log::{Damage, LogError, LogExtent, LogFolder, Position, Segment, read_closed_log},
    home,
    layout::Layout,
};

/// What [`LocalStore::check`](crate::LocalStore::check) read, and what it found wrong.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct CheckReport {
    pub segments: u64,
    pub frames: u64,
    /// The records in the log, including those that later ones have replaced.
    pub records: u64,
    pub bytes: u64,
    /// The first damaged place of each segment that has one. The store is whole if this is empty.
    ///
    /// If the damage keeps the store from opening, only the first place is given, and nothing is counted.
    pub damage: Vec<Damage>,
}

pub(crate) fn check_log(layout: &Layout, extent: &LogExtent) -> Result<CheckReport, StoreError> {
    let mut report = CheckReport::default();
    for &end in &extent.segment_ends {
        match check_segment(layout, extent, end, &mut report) {
            Ok(_segment) => {}
            Err(LogError::Damaged(damage)) => report.damage.push(damage),
            Err(LogError::Failed(error)) => return Err(error),
        }
    }
    Ok(report)
}

/// Finds the damage that made a store fail to open with `error`. That error is passed on if the log is not its cause.
pub(crate) fn check_unopened_log(layout: &Layout, error: StoreError) -> Result<CheckReport, StoreError> {
    if home::read_format(layout)? == home::FORMAT_VERSION
        && let Err(LogError::Damaged(damage)) = read_closed_log(layout)
    {
        return Ok(CheckReport { damage: vec![damage], ..CheckReport::default() });
    }
    Err(error)
}

/// Reads the segment of `extent` that ends at `end`, counts it in `report`, and returns it still open.
pub(crate) fn check_segment(
    layout: &Layout,
    extent: &LogExtent,
    end: Position,
    report: &mut CheckReport,
) -> Result<Segment, LogError> {
    report.segments += 1;
    report.bytes += u64::from(end.offset);
    let segment = LogFolder { path: layout.log_folder(), log_id: extent.log_id }.open_segment(end.segment)?;
    let is_still_growing = extent.segment_ends.last() == Some(&end);
    if !is_still_growing {
        segment.require_length(end.offset)?;
    }

    let mut offset = Segment::FIRST_OFFSET;
    while offset < end.offset {
        let group = segment.read_group(offset)?;
        offset = group.end_offset();
        report.frames += group.frames.len() as u64;
        report.records += group.frames.iter().map(|frame| frame.records.len() as u64).sum::<u64>();
    }
    Ok(segment)
}
