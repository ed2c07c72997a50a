//! Gives back the disk space of records that were overwritten or deleted.
//!
//! Oldest segment first, the records that are still current are appended again with the versions that they have, and
//! the segment is deleted. No older record is left for a deletion to hide, so deletions are dropped. Each step is an
//! ordinary group, so commits go on between the steps, and a kill at any point loses nothing.

use std::{sync::Arc, time::Duration};

use melra_core::store::StoreError;

use super::{
    database::Database,
    index::SaveScope,
    log::{LogError, LogState, Position, Segment},
    record::{COMMIT_KEY_BYTE, Record},
    requests::Engine,
};
use crate::{error::unavailable, request::RequestError, space::require_space_for_copy};

/// One step reads this much of the log, so that commits never wait long for it.
const STEP_BYTES: u32 = 128 << 10;
/// Less unused space than this is not reclaimed unasked.
const MIN_UNUSED_BYTES: u64 = 32 << 20;
/// A holder waits this long before it reclaims unasked, so that one which lives for one call never starts.
const START_DELAY: Duration = Duration::from_secs(1);
const DELAY_AFTER_FAILURE: Duration = Duration::from_secs(600);

/// Whether half of the log is unused, so that a reclaim writes about as much as it frees or less. A process that has only
/// read is never due, since it must write nothing.
pub(super) fn is_due(database: &Database) -> bool {
    let unused_bytes = database.log.state().unused_bytes;
    database.log.has_appended() && unused_bytes >= MIN_UNUSED_BYTES && unused_bytes >= database.log.total_bytes() / 2
}

/// Reclaims whenever that is due, so that deleting large values, such as old undo snapshots, frees their space.
pub(crate) async fn reclaim_whenever_due(engine: Arc<Engine>) {
    loop {
        engine.reclaim_is_due.notified().await;
        tokio::time::sleep(START_DELAY).await;
        // A reclaim that was asked for may be under way, or have just ended.
        drop(engine.reclaiming.lock().await);
        if matches!(engine.run_on_writer(|database| Ok(is_due(database))).await, Ok(true))
            && let Err(RequestError::Failed(error)) = reclaim(&engine).await
        {
            tracing::warn!(%error, "the store could not give back unused space");
            tokio::time::sleep(DELAY_AFTER_FAILURE).await;
        }
    }
}

pub(super) async fn reclaim(engine: &Engine) -> Result<(), RequestError> {
    let _only_reclaim = engine.reclaiming.lock().await;
    let remembered_commits = engine.tuning.remembered_commits;
    let (segment_ends, unused_bytes) = engine.run_on_writer(end_segments).await?;
    let unused_bytes_per_segment = unused_bytes.div_ceil(segment_ends.len().max(1) as u64);
    for end in segment_ends {
        let mut offset = Segment::FIRST_OFFSET;
        while offset < end.offset {
            offset = engine.run_on_writer(move |database| move_step(database, offset, end, remembered_commits)).await?;
        }
        engine.run_on_writer(move |database| delete_segment(database, end.segment, unused_bytes_per_segment)).await?;
    }

    let saved = engine.run_on_writer(|database| Ok(database.saver.start_save(SaveScope::Full))).await?;
    let result = saved.await.map_err(unavailable)?;
    // A save is cancelled if the holder stops, and may find the index damaged. The next holder then starts again.
    engine.with_view(|_| result)
}

/// Starts a new segment, and returns the end of each older one and how many of their bytes are unused.
fn end_segments(database: &mut Database) -> Result<(Vec<Position>, u64), StoreError> {
    require_space_for_copy(&database.view.log.path, 0)?;
    let ends = database.log.extent().segment_ends;
    database.log.start_segment()?;
    // An index that is saved past the old segments is still of use if this process dies after deleting one.
    database.append(Vec::new(), database.log.state().version)?;
    database.saver.start_save(SaveScope::Quick);
    Ok((ends, database.log.state().unused_bytes))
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
        require_space_for_copy(&database.view.log.path, (offset - step_start).into())?;
        database.append(moved, last_version)?;
    }
    Ok(offset)
}

/// Counts `freed_bytes` as gone in the same step, so that a reclaim which is interrupted keeps its progress.
fn delete_segment(database: &mut Database, number: u32, freed_bytes: u64) -> Result<(), StoreError> {
    let state = database.log.state();
    let first_segment = state.first_segment.max(number + 1);
    let unused_bytes = state.unused_bytes.saturating_sub(freed_bytes);
    database.append_with_state(Vec::new(), LogState { first_segment, unused_bytes, ..state })?;
    database.view.close_last_read_segment();
    database.log.delete_unneeded_segments()
}
