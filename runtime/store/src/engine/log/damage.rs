//! Names a place in the log that is not as it was written.

use std::{fmt, path::PathBuf};

use melra_core::store::StoreError;
use serde::Serialize;

/// A place in a store's log that is not as it was written.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Damage {
    pub file: PathBuf,
    /// The first byte of `file` that cannot be trusted.
    pub offset: u64,
    pub problem: Problem,
}

/// What is wrong at a damaged place.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Problem {
    #[error("this part of the log is missing")]
    Missing,
    #[error("the segment's header has changed, or is that of another segment")]
    SegmentHeader,
    #[error("the frame that starts here fails its checksum")]
    Frame,
    #[error("the log is cut short")]
    CutShort,
    #[error("the segment should end here, and goes on")]
    TooLong,
}

impl fmt::Display for Damage {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}, byte {}: {}", self.file.display(), self.offset, self.problem)
    }
}

/// Why a part of the log could not be read.
#[derive(Debug)]
pub(crate) enum LogError {
    Damaged(Damage),
    /// The system refused a call, which says nothing about the log's bytes.
    Failed(StoreError),
}

impl LogError {
    pub(super) fn damaged(file: PathBuf, offset: impl Into<u64>, problem: Problem) -> Self {
        Self::Damaged(Damage { file, offset: offset.into(), problem })
    }

    /// This is not a `From`, because a further conversion into `StoreError` breaks type inference in other crates.
    pub(crate) fn into_store_error(self) -> StoreError {
        match self {
            Self::Damaged(damage) => {
                StoreError::Damaged { detail: format!("{damage}; restore the store from a backup") }
            }
            Self::Failed(error) => error,
        }
    }
}

impl From<StoreError> for LogError {
    fn from(error: StoreError) -> Self {
        Self::Failed(error)
    }
}
