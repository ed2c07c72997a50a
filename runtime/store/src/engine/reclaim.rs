//! Gives back the disk space of records that were overwritten or deleted.
//!
//! Oldest segment first, the records that are still current are appended again with the versions that they have, and
//! the segment is deleted. No older record is left for a deletion to hide, so deletions are dropped. Each step is an
//! ordinary group, so commits go on between the steps, and a kill at any point loses nothing.

use melra_core::store::StoreError;

use super::{
    database::Database,
    index::SaveScope,
    log::{LogError, LogState, Position, Segment},
    record::{COMMIT_KEY_BYTE, Record},
    requests::Engine,
};
use crate::{error::unavailable, request::RequestError, space::require_spare_space};

/// One step reads this much of the log, so that commits never wait long for it.
const STEP_BYTES: u32 = 128 << 10;

pub(super) async fn reclaim(engine: &Engine) -> Result<(), RequestError> {
    let remembered_commits = engine.tuning.remembered_commits;
    for end in engine.run_on_writer(end_segments).await? {
        let mut offset = Segment::FIRST_OFFSET;
        while offset < end.offset {
            offset = engine.run_on_writer(move |database| move_step(database, offset, end, remembered_commits)).await?;
        }
        engine.run_on_writer(move |database| delete_segment(database, end.segment)).await?;
    }

    let saved = engine.run_on_writer(|database| Ok(database.saver.start_save(SaveScope::Full))).await?;
    let result = saved.await.map_err(unavailable)?;
    // A save is cancelled if the holder stops, and may find the index damaged. The next holder then starts again.
    engine.with_view(|_| result)
}

/// Starts a new segment, and returns the end of each older one.
fn end_segments(database: &mut Database) -> Result<Vec<Position>, StoreError> {
    require_spare_space(&database.view.log.path, 0)?;
    let ends = database.log.extent().segment_ends;
    database.log.start_segment()?;
    // An index that is saved past the old segments is still of use if this process dies after deleting one.
    database.append(Vec::new(), database.log.state().version)?;
    database.saver.start_save(SaveScope::Quick);
    Ok(ends)
}

/// Appends the current records of some groups again, starting at `offset` of the segment that ends at `end`. Returns
/// the offset of the next group.
fn move_step(
    database: &mut Database,
    mut offset: u32,
    end: Position,
    remembered_commits: u64,
) -> Result<u32, StoreError> {
    let segment = database.view.log.open_segment(end.segment).map_err(LogError::into_store_error)?;
    let last_version = database.log.state().version;
    let is_forgotten_id = |record: &Record| {
        record.key.first() == Some(&COMMIT_KEY_BYTE)
            && record.version.0.saturating_add(remembered_commits) < last_version.0
    };

    let mut moved = Vec::new();
    let mut forgotten_ids = Vec::new();
    let step_start = offset;
    while offset < end.offset && offset - step_start < STEP_BYTES {
        let group = segment.read_group(offset).map_err(LogError::into_store_error)?;
        offset = group.end_offset();
        for frame in group.frames {
            for record in frame.records {
                let Some(entry) = record.index_entry(frame.position) else { continue };
                if is_forgotten_id(&record) {
                    forgotten_ids.push((record.key, None));
                } else if database.view.index_entry(&record.key)? == Some(entry) {
                    moved.push(record);
                }
            }
        }
    }

    // The log needs no deletion for an id, since an id that is remembered for longer does no harm.
    database.saver.apply(forgotten_ids, database.saver.applied());
    if !moved.is_empty() {
        require_spare_space(&database.view.log.path, (offset - step_start).into())?;
        database.append(moved, last_version)?;
    }
    Ok(offset)
}

fn delete_segment(database: &mut Database, number: u32) -> Result<(), StoreError> {
    let state = database.log.state();
    let first_segment = state.first_segment.max(number + 1);
    database.append_with_state(Vec::new(), LogState { first_segment, ..state })?;
    database.view.close_segments();
    database.log.delete_unneeded_segments()
}
