//! Copies the synced part of a log into a folder that can take the place of `store/`. Every function here blocks.
//!
//! The index is left out, since the first opening builds it.

use std::{
    fs,
    io::{self, Read},
    path::{Path, PathBuf},
};

use melra_core::store::StoreError;
use serde::Serialize;

use crate::{
    check::{CheckReport, check_segment},
    engine::log::{LogError, LogExtent, LogFolder, Segment, SyncMark},
    error::{IoResultExt, if_present, unavailable},
    home,
    key::HomeKey,
    layout::Layout,
    os,
    space::require_space_for_copy,
};

/// Where [`LocalStore::back_up`](crate::LocalStore::back_up) put a backup, and how large it is.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct BackupSummary {
    pub path: PathBuf,
    pub bytes: u64,
}

/// Makes the backup appear at `destination`, whole and synced, or not at all. A damaged log is refused.
pub(crate) fn write_backup(
    layout: &Layout,
    key: &HomeKey,
    extent: &LogExtent,
    destination: &Path,
) -> Result<BackupSummary, StoreError> {
    let path = std::path::absolute(destination).at_path(destination)?;
    let is_taken = if_present(fs::symlink_metadata(&path)).at_path(&path)?.is_some();
    let Some(parent) = path.parent().filter(|_| !is_taken) else {
        return Err(unavailable(format!("{} already exists; name a new folder for the backup", path.display())));
    };
    os::create_private_folder(parent).at_path(parent)?;
    require_space_for_copy(parent, extent.segment_ends.iter().map(|end| u64::from(end.offset)).sum())?;

    let draft_home = tempfile::Builder::new().prefix("unfinished-backup-").tempdir_in(parent).at_path(parent)?;
    let draft = Layout { home: draft_home.path().to_owned() };
    let draft_log = LogFolder { path: draft.log_folder(), log_id: extent.log_id };
    os::create_private_folder(&draft_log.path).at_path(&draft_log.path)?;

    let mut report = CheckReport::default();
    for &end in &extent.segment_ends {
        let segment = check_segment(layout, extent, end, &mut report).map_err(LogError::into_store_error)?;
        let copy = draft_log.segment_path(end.segment);
        copy_segment(&segment, end.offset.into(), &copy).at_path(&copy)?;
    }
    os::sync_path(&draft_log.path).at_path(&draft_log.path)?;
    if let Some(&end) = extent.segment_ends.last() {
        SyncMark { synced: end, log_id: extent.log_id }.create(&draft.sync_mark_file())?;
    }
    home::replace_format_file(&draft, key)?;

    fs::rename(draft.store_folder(), &path).at_path(&path)?;
    os::sync_path(parent).at_path(parent)?;
    Ok(BackupSummary { path, bytes: report.bytes })
}

fn copy_segment(segment: &Segment, length: u64, path: &Path) -> io::Result<()> {
    let mut copy = os::create_private(path)?;
    if io::copy(&mut (&segment.file).take(length), &mut copy)? < length {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    copy.sync_all()
}
