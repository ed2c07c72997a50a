//! Applies edits to the index, and saves them into tables on another thread.
//!
//! A save writes the edits that are in memory, together with the newest tables, into one new table. Each table is thus
//! more than twice as large as the next newer one, and a store of any size has only a few.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
    thread::{self, JoinHandle},
};

use melra_core::store::{Order, StoreError};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::{
    Edits, Index, KeyRange, edits_in, get_from_tables,
    manifest::{Manifest, manifest_path},
    merge::merge,
    table::{Table, table_path},
    table_writer::TableWriter,
};
use crate::{
    engine::log::{LogCheckpoint, Position},
    error::{IoResultExt, index_damaged, store_closed},
    os,
    space::require_space_for_copy,
};

/// How much of the log the tables may lack. That part is replayed at each opening, and its edits take memory.
#[derive(Clone, Copy)]
struct Backlog {
    edit_count: usize,
    log_bytes: u32,
}

/// A closing process leaves less than this to the next.
const CLOSING_BACKLOG: Backlog = Backlog { edit_count: 512, log_bytes: 64 << 10 };
/// A running process starts a save at this.
const RUNNING_BACKLOG: Backlog = Backlog { edit_count: 8 << 10, log_bytes: 2 << 20 };
/// At this, edits wait for the save that is under way.
const MAX_BACKLOG: Backlog = Backlog { edit_count: 64 << 10, log_bytes: 256 << 20 };

/// A quick save merges at most this many rows, unless that would leave more than [`MAX_TABLES`].
const QUICK_SAVE_ROWS: usize = 64 << 10;
const MAX_TABLES: usize = 16;

/// Which tables a save merges with the edits.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::engine) enum SaveScope {
    /// Only small ones, because the next holder is waiting.
    Quick,
    /// Those that are no longer much larger than what is newer.
    Usual,
    /// All, so that no table keeps a key that was deleted.
    Full,
}

/// Returns how many of the newest tables to merge with `edit_count` edits, given each table's number of rows.
fn tables_to_merge(scope: SaveScope, edit_count: usize, row_counts: &[usize]) -> usize {
    let max_rows = match scope {
        SaveScope::Full => return row_counts.len(),
        SaveScope::Quick if row_counts.len() < MAX_TABLES => QUICK_SAVE_ROWS,
        SaveScope::Quick | SaveScope::Usual => usize::MAX,
    };
    let mut merged_rows = edit_count;
    for (number, rows) in row_counts.iter().enumerate() {
        let leaves_too_many = row_counts.len() - number >= MAX_TABLES;
        if !leaves_too_many && (*rows > 2 * merged_rows || merged_rows + rows > max_rows) {
            return number;
        }
        merged_rows += rows;
    }
    row_counts.len()
}

/// The writer's side of the index.
pub(in crate::engine) struct IndexSaver {
    files: IndexFiles,
    /// The index, with the edits in memory, holds the effect of every group before this.
    applied: LogCheckpoint,
    /// The bytes of log that have been applied since the last save began.
    unsaved_log_bytes: u32,
    running_save: Option<(JoinHandle<()>, CancellationToken)>,
    /// Whether this opening found no usable index, and so must leave one even if it only reads.
    is_rebuilt: bool,
}

/// What a save needs, on whichever thread it runs.
#[derive(Clone)]
struct IndexFiles {
    index: Arc<Index>,
    folder: PathBuf,
    log_id: u32,
    /// The oldest segment that the log had when it was opened.
    first_segment: u32,
}

impl IndexSaver {
    /// Opens the index in `folder`. One that is missing, damaged or older than `log_start` is replaced by an empty one.
    pub(in crate::engine) fn open(folder: PathBuf, log_id: u32, log_start: LogCheckpoint) -> Result<Self, StoreError> {
        let stored = match open_tables(&folder, log_id, log_start.position) {
            Err(StoreError::Damaged { detail }) => {
                tracing::warn!("{detail}");
                None
            }
            result => result?,
        };
        let first_segment = log_start.position.segment;
        let is_rebuilt = stored.is_none();
        if is_rebuilt {
            // On a full disk this fails, and the index is kept in memory.
            let _ = os::create_private_subfolder(&folder);
            let _ = Manifest { log_id, first_segment, covers: log_start, tables: Vec::new() }.write(&folder);
        }

        let (applied, tables) = stored.unwrap_or((log_start, Vec::new()));
        let index = Arc::new(Index::default());
        index.lock_for_writing().tables = tables;
        let files = IndexFiles { index, folder, log_id, first_segment };
        Ok(Self { files, applied, unsaved_log_bytes: 0, running_save: None, is_rebuilt })
    }

    pub(in crate::engine) fn index(&self) -> &Arc<Index> {
        &self.files.index
    }

    pub(in crate::engine) fn applied(&self) -> LogCheckpoint {
        self.applied
    }

    /// Shows readers the edits of the group that ends at `end`, all at once.
    pub(in crate::engine) fn apply(&mut self, edits: Vec<(Vec<u8>, Option<Vec<u8>>)>, end: LogCheckpoint) {
        self.files.index.lock_for_writing().recent.extend(edits);
        let is_same_segment = end.position.segment == self.applied.position.segment;
        let start_offset = if is_same_segment { self.applied.position.offset } else { 0 };
        self.unsaved_log_bytes = self.unsaved_log_bytes.saturating_add(end.position.offset - start_offset);
        self.applied = end;

        if self.has_backlog(MAX_BACKLOG) {
            self.wait_for_save();
            self.start_save(SaveScope::Usual);
        }
    }

    /// Starts a save if enough has gathered and none is under way.
    pub(in crate::engine) fn save_if_due(&mut self) {
        let is_idle = self.running_save.as_ref().is_none_or(|(thread, _)| thread.is_finished());
        if is_idle && self.has_backlog(RUNNING_BACKLOG) {
            self.start_save(SaveScope::Usual);
        }
    }

    /// Starts a save in place of any that is under way, and returns the channel of its result.
    ///
    /// Only a reclaim needs that result. After any other save that fails, the edits stay in memory for the next one.
    pub(in crate::engine) fn start_save(&mut self, scope: SaveScope) -> oneshot::Receiver<Result<(), StoreError>> {
        let (result_sender, result) = oneshot::channel();
        self.cancel_save();
        let edits = self.set_edits_aside();
        let files = self.files.clone();
        let covers = self.applied;
        let cancelled = CancellationToken::new();
        let cancel = cancelled.clone();
        let save = move || {
            let result = files.save(&edits, covers, scope, &cancelled);
            if let Err(Err(error)) = result_sender.send(result)
                && !cancelled.is_cancelled()
            {
                warn_of_failed_save(&error);
            }
        };
        let thread = thread::Builder::new().name("store-index".into()).spawn(save);
        self.running_save = thread.ok().map(|thread| (thread, cancel));
        result
    }

    /// Saves the edits, so that the next opening is quick. A damaged index is discarded instead, to be rebuilt then.
    ///
    /// A process that has only read writes nothing, unless it found the index damaged or missing.
    pub(in crate::engine) fn close(mut self, has_appended: bool) {
        self.cancel_save();
        let has_unsaved_edits = !self.files.index.snapshot().layers.saving.is_empty();
        let is_save_due = has_unsaved_edits || self.has_backlog(CLOSING_BACKLOG) && (has_appended || self.is_rebuilt);
        if is_save_due && self.files.index.damage().is_none() {
            let edits = self.set_edits_aside();
            if let Err(error) = self.files.save(&edits, self.applied, SaveScope::Quick, &CancellationToken::new()) {
                warn_of_failed_save(&error);
            }
        }
        if let Some(StoreError::Damaged { detail }) = self.files.index.damage() {
            tracing::warn!("{detail}");
            // If this fails, the next process to read the damaged part tries again.
            let _ = fs::remove_file(manifest_path(&self.files.folder));
        }
    }

    fn has_backlog(&self, backlog: Backlog) -> bool {
        self.unsaved_log_bytes >= backlog.log_bytes
            || self.files.index.snapshot().layers.recent.len() >= backlog.edit_count
    }

    /// Moves the recent edits to those that are being saved, and returns them all.
    fn set_edits_aside(&mut self) -> Arc<Edits> {
        self.unsaved_log_bytes = 0;
        let layers = &mut *self.files.index.lock_for_writing();
        Arc::make_mut(&mut layers.saving).append(&mut layers.recent);
        layers.saving.clone()
    }

    fn cancel_save(&mut self) {
        if let Some((_, cancel)) = &self.running_save {
            cancel.cancel();
        }
        self.wait_for_save();
    }

    fn wait_for_save(&mut self) {
        if let Some((thread, _)) = self.running_save.take() {
            // A save that panicked has changed nothing.
            let _ = thread.join();
        }
    }
}

impl Drop for IndexSaver {
    /// No save may outlive the holder's lock.
    fn drop(&mut self) {
        self.cancel_save();
    }
}

fn warn_of_failed_save(error: &StoreError) {
    tracing::warn!(%error, "the store's index cannot be saved; nothing is lost, but opening the store will take longer");
}

/// The checkpoint that a stored index covers, and its tables.
type StoredIndex = (LogCheckpoint, Vec<Arc<Table>>);

fn open_tables(folder: &Path, log_id: u32, log_start: Position) -> Result<Option<StoredIndex>, StoreError> {
    let Some(manifest) = Manifest::read(folder)? else { return Ok(None) };
    if manifest.log_id != log_id {
        return Err(index_damaged(&manifest_path(folder)));
    }
    // The segments that a reclaim has deleted since may have held deletions that the tables lack.
    if manifest.covers.position < log_start {
        return Ok(None);
    }
    // The tables were built while an older segment was missing.
    if manifest.first_segment > log_start.segment {
        return Ok(None);
    }
    let tables = manifest.tables.iter().map(|summary| Table::open(folder, *summary).map(Arc::new));
    Ok(Some((manifest.covers, tables.collect::<Result<_, _>>()?)))
}

impl IndexFiles {
    /// Writes `edits` and the tables that `scope` picks into a new table, which then takes their place.
    fn save(
        &self,
        edits: &Edits,
        covers: LogCheckpoint,
        scope: SaveScope,
        cancelled: &CancellationToken,
    ) -> Result<(), StoreError> {
        let tables = self.index.snapshot().layers.tables.clone();
        let row_counts: Vec<_> = tables.iter().map(|table| table.summary.row_count).collect();
        let mut merged_count = tables_to_merge(scope, edits.len(), &row_counts);
        // If the disk is short of space, fewer tables are merged.
        while merged_count > 0 {
            let merged_bytes = tables[..merged_count].iter().map(|table| table.summary.root.offset).sum();
            match require_space_for_copy(&self.folder, merged_bytes) {
                Ok(()) => break,
                Err(error) if scope == SaveScope::Full => return Err(error),
                Err(_) => merged_count -= 1,
            }
        }
        let (merged, kept) = tables.split_at(merged_count);

        os::create_private_subfolder(&self.folder).at_path(&self.folder)?;
        let number = tables.first().map_or(1, |newest| newest.summary.number + 1);
        let table = self.write_table(number, edits, merged, kept, cancelled).map_err(|error| {
            // The unfinished table may be taking the last free space.
            let _ = fs::remove_file(table_path(&self.folder, number));
            self.index.note_error(error)
        })?;

        let tables = [&[Arc::new(table)], kept].concat();
        let summaries = tables.iter().map(|table| table.summary).collect();
        let mut layers = self.index.lock_for_writing();
        layers.tables = tables;
        layers.saving = Arc::default();
        drop(layers);
        Manifest { log_id: self.log_id, first_segment: self.first_segment, covers, tables: summaries }
            .write(&self.folder)
    }

    fn write_table(
        &self,
        number: u64,
        edits: &Edits,
        merged: &[Arc<Table>],
        kept: &[Arc<Table>],
        cancelled: &CancellationToken,
    ) -> Result<Table, StoreError> {
        let all_keys = KeyRange::all();
        let mut layers = vec![edits_in(edits, &all_keys)];
        layers.extend(merged.iter().map(|table| table.rows(&all_keys)));

        let mut writer = TableWriter::create(&self.folder, number)?;
        for row in merge(layers, Order::Ascending) {
            if cancelled.is_cancelled() {
                return Err(store_closed());
            }
            let (key, value) = row?;
            // A deletion is kept only while it hides something, or scans would step over ever more of them.
            if value.is_some() || get_from_tables(kept, &key)?.is_some() {
                writer.push((key, value))?;
            }
        }
        Table::open(&self.folder, writer.finish()?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the most tables that there were, and the rows that were written, over `saves` saves of 500 edits.
    fn simulate(scope: SaveScope, saves: usize) -> (usize, usize) {
        let mut row_counts = Vec::new();
        let (mut most_tables, mut rows_written) = (0, 0);
        for _ in 0..saves {
            let merged_count = tables_to_merge(scope, 500, &row_counts);
            let rows = 500 + row_counts.drain(..merged_count).sum::<usize>();
            row_counts.insert(0, rows);
            rows_written += rows;
            most_tables = most_tables.max(row_counts.len());
        }
        (most_tables, rows_written)
    }

    #[test]
    fn tables_stay_few_and_rows_are_rewritten_only_a_few_times() {
        for scope in [SaveScope::Quick, SaveScope::Usual] {
            let (most_tables, rows_written) = simulate(scope, 20_000);
            assert!(most_tables <= MAX_TABLES, "{scope:?}: {most_tables} tables");
            assert!(rows_written < 20 * 500 * 20_000, "{scope:?}: {rows_written} rows");
        }
    }
}
