//! The `stat` action, which describes an entry without following a link there.

use melra_core::time::Timestamp;
use rustix::fs::FileType;
use serde::Serialize;

use super::context::ActionContext;
use crate::file::{disk::folder::file_size, error::Result};

/// The type of an entry, as the results of `stat` and `list` name it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum EntryType {
    File,
    Directory,
    Symlink,
    Other,
}

impl From<FileType> for EntryType {
    fn from(kind: FileType) -> Self {
        match kind {
            FileType::RegularFile => Self::File,
            FileType::Directory => Self::Directory,
            FileType::Symlink => Self::Symlink,
            _ => Self::Other,
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct StatResult {
    path: String,
    exists: bool,
    r#type: EntryType,
    size: u64,
    modified_at: Timestamp,
}

pub(super) fn perform(context: &ActionContext<'_>) -> Result<StatResult> {
    let entry = context.path().entry()?;
    let modified_ms = i128::from(entry.stat.st_mtime) * 1000 + i128::from(entry.stat.st_mtime_nsec) / 1_000_000;
    Ok(StatResult {
        path: context.path().display(),
        exists: true,
        r#type: entry.kind().into(),
        size: file_size(&entry.stat),
        modified_at: Timestamp(modified_ms.try_into().unwrap_or(i64::MAX)),
    })
}
