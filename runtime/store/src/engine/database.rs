//! An open log with its index. Every method blocks, and the caller must hold the home's lock.

use std::{fs, sync::Arc};

use melra_core::store::{Entry, Scan, StoreError, Version};

use super::{
    index::IndexSaver,
    log::{Appender, ClosedLog, Group, LogError, LogState},
    record::Record,
    view::View,
};
use crate::{
    error::{IoResultExt, if_present, unavailable},
    layout::Layout,
};

/// The writer's side of a home's records.
pub(crate) struct Database {
    pub(super) log: Appender,
    pub(super) saver: IndexSaver,
    pub(super) view: Arc<View>,
}

impl Database {
    /// Opens the log and brings the index up to date with it. In a new store both are created.
    pub(crate) fn open(layout: &Layout) -> Result<Self, StoreError> {
        ClosedLog::create_if_new(layout)?;
        let log = ClosedLog::open(layout).map_err(LogError::into_store_error)?;
        let mut saver = IndexSaver::open(layout.index_folder(), log.folder.log_id, log.start())?;
        let view = Arc::new(View::new(saver.index().clone(), log.folder.clone()));
        let end = log.replay(saver.applied(), |group| index_group(&mut saver, group));
        let log = log.into_appender(end.map_err(LogError::into_store_error)?)?;
        Ok(Self { log, saver, view })
    }

    /// Deletes the log and all that is derived from it.
    pub(crate) fn remove(layout: &Layout) -> Result<(), StoreError> {
        let mark = layout.sync_mark_file();
        if_present(fs::remove_file(&mark)).at_path(&mark)?;
        for folder in [layout.index_folder(), layout.log_folder()] {
            if_present(fs::remove_dir_all(&folder)).at_path(&folder)?;
        }
        Ok(())
    }

    /// Syncs `records` to the log as one group, and only then shows them to readers.
    pub(crate) fn append(&mut self, records: Vec<Record>, last_version: Version) -> Result<(), StoreError> {
        self.append_with_state(records, LogState { version: last_version, ..self.log.state() })
    }

    pub(super) fn append_with_state(&mut self, records: Vec<Record>, state: LogState) -> Result<(), StoreError> {
        let group = self.log.append(records, state)?;
        index_group(&mut self.saver, group)?;
        self.saver.save_if_due();
        Ok(())
    }

    pub(crate) fn scan(&self, scan: &Scan) -> Result<Vec<(String, Entry)>, StoreError> {
        self.view.load(self.view.find_range(scan)?)
    }

    /// Whether a write has failed or the index is damaged. Opening the database again mends both.
    pub(super) fn needs_reopening(&self) -> bool {
        self.log.has_failed() || self.view.index.damage().is_some()
    }

    pub(crate) fn close(self) {
        // If the home was removed or replaced, the index's path belongs to another store or to none.
        if self.log.require_in_place().is_ok() {
            self.saver.close(self.log.has_appended());
            self.log.close();
        }
    }
}

fn index_group(saver: &mut IndexSaver, group: Group) -> Result<(), StoreError> {
    let mut edits = Vec::new();
    for frame in group.frames {
        for record in frame.records {
            let entry = record.index_entry(frame.position).map(|entry| postcard::to_stdvec(&entry));
            edits.push((record.key, entry.transpose().map_err(unavailable)?));
        }
    }
    saver.apply(edits, group.end);
    Ok(())
}
