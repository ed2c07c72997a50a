//! The calls of the `Store` trait as values, with their size limits.
//!
//! A call that is a value can be sent over the socket, and repeated in the same way by the holder (the process that has
//! the database open) and by its guests (the other processes). These types are encoded with postcard, so the order of
//! their variants and fields is part of the socket protocol.

use std::sync::Arc;

use melra_core::{
    audit::chain::MAX_ENTRY_BYTES,
    store::{Commit, Entry, Scan, StoreError, Version, Write},
};
use serde::{Deserialize, Serialize};

use crate::{engine::log::LogExtent, error::unavailable};

/// The length of the longest key that a commit may write.
pub const MAX_KEY_BYTES: usize = 400;

/// The most bytes that one commit may carry, or one scan return.
pub const MAX_TRANSFER_BYTES: usize = 128 << 20;

/// An upper bound on what the encoding of one row adds to its key and value.
const ROW_OVERHEAD_BYTES: usize = 32;

/// One call to the holder of the database.
#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    Commit(Arc<Commit>),
    Get {
        key: String,
    },
    Scan(Scan),
    /// Waits until `key` is no longer at the version `seen`.
    Watch {
        key: String,
        seen: Option<Version>,
    },
    /// Checks that the holder still answers.
    Ping,
    /// Gives back the disk space of all that was overwritten or deleted.
    Reclaim,
    /// Reads the whole index, so that any damage in it is found and mended.
    VerifyIndex,
    /// Asks how far the log is synced, for a caller that will read the log's files itself.
    LogExtent,
}

/// The answer to a [`Request`] that succeeded.
#[derive(Serialize, Deserialize)]
pub(crate) enum Reply {
    Committed(Version),
    /// The keys and entries that a get or a scan found.
    Rows(Vec<(String, Entry)>),
    /// The answer to a request that returns nothing.
    Done,
    LogExtent(LogExtent),
}

/// The reason that a [`Request`] got no [`Reply`].
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum RequestError {
    /// The holder has stopped serving, so the request should be sent to the next holder.
    HolderGone,
    /// The request failed, and the caller should be told.
    Failed(StoreError),
    /// The holder has found its index damaged, and is stopping. The next holder rebuilds the index.
    IndexDamaged(StoreError),
}

impl From<StoreError> for RequestError {
    fn from(error: StoreError) -> Self {
        Self::Failed(error)
    }
}

impl Request {
    pub(crate) fn check_limits(&self) -> Result<(), StoreError> {
        match self {
            Self::Commit(commit) => check_commit_limits(commit),
            Self::Get { key } | Self::Watch { key, .. } => check_transfer_size(key.len()),
            Self::Scan(scan) => check_scan_limits(scan),
            Self::Ping | Self::Reclaim | Self::VerifyIndex | Self::LogExtent => Ok(()),
        }
    }
}

pub(crate) fn check_scan_limits(scan: &Scan) -> Result<(), StoreError> {
    check_transfer_size(scan.prefix.len() + scan.after.as_ref().map_or(0, String::len))
}

/// Refuses a commit with an empty or overlong key, an overlong audit entry, or too many bytes in all.
pub(crate) fn check_commit_limits(commit: &Commit) -> Result<(), StoreError> {
    let mut keys = commit.writes.iter().map(Write::key);
    if let Some(key) = keys.find(|key| key.is_empty() || key.len() > MAX_KEY_BYTES) {
        return Err(unavailable(format!("a key must have 1 to {MAX_KEY_BYTES} bytes, not {}", key.len())));
    }

    let is_too_long = |write: &Write| matches!(write, Write::Append { entry } if entry.len() > MAX_ENTRY_BYTES);
    if commit.writes.iter().any(is_too_long) {
        return Err(unavailable(format!("an entry of the chain may have at most {MAX_ENTRY_BYTES} bytes")));
    }

    let expects_size: usize = commit.expects.iter().map(|expect| row_size(&expect.key, 0)).sum();
    check_transfer_size(expects_size + writes_size(commit))
}

pub(crate) fn check_transfer_size(bytes: usize) -> Result<(), StoreError> {
    if bytes > MAX_TRANSFER_BYTES {
        let limit = MAX_TRANSFER_BYTES >> 20;
        return Err(unavailable(format!(
            "one call may move at most {limit} MiB; split the commit or shorten the scan"
        )));
    }
    Ok(())
}

/// Returns an upper bound on the bytes that a key and its value take in a frame.
pub(crate) fn row_size(key: &str, value_bytes: usize) -> usize {
    key.len() + value_bytes + ROW_OVERHEAD_BYTES
}

/// Returns an upper bound on the bytes that the writes of `commit` take in a frame.
pub(crate) fn writes_size(commit: &Commit) -> usize {
    commit.writes.iter().map(write_size).sum()
}

fn write_size(write: &Write) -> usize {
    let value_bytes = match write {
        Write::Put { value, .. } => value.len(),
        Write::Append { entry } => entry.len(),
        Write::Delete { .. } | Write::Count { .. } => 0,
    };
    row_size(write.key(), value_bytes)
}
