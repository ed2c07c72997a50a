//! The calls of the `Store` trait as values, so that holder and guest can repeat any of them in the same way.

use std::sync::Arc;

use melra_core::{
    audit::chain::MAX_ENTRY_BYTES,
    id::CommitId,
    store::{Commit, Entry, Scan, StoreError, Version, Write},
};
use serde::{Deserialize, Serialize};

use crate::error::unavailable;

/// An index page of sled holds about 256 keys, and must stay under the 128 KB at which it would become a blob.
pub const MAX_KEY_BYTES: usize = 400;

/// The most that one commit may carry, or one scan return.
pub const MAX_TRANSFER_BYTES: usize = 128 << 20;

#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    Commit(Arc<Commit>),
    Get {
        key: String,
    },
    Scan(Scan),
    Watch {
        key: String,
        seen: Option<Version>,
    },
    Ping,
    /// Its id is remembered as a commit's is.
    Reclaim(CommitId),
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Reply {
    Committed(Version),
    Rows(Vec<(String, Entry)>),
    Done,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Fault {
    /// The holder went away. Ask the next one.
    HolderGone,
    Failed(StoreError),
}

impl From<StoreError> for Fault {
    fn from(error: StoreError) -> Self {
        Self::Failed(error)
    }
}

impl Request {
    pub(crate) fn check_limits(&self) -> Result<(), StoreError> {
        let bytes = match self {
            Self::Commit(commit) => return check_commit(commit),
            Self::Get { key } | Self::Watch { key, .. } => key.len(),
            Self::Scan(scan) => scan.prefix.len() + scan.after.as_ref().map_or(0, String::len),
            Self::Ping | Self::Reclaim(_) => 0,
        };
        check_transfer(bytes)
    }
}

pub(crate) fn check_commit(commit: &Commit) -> Result<(), StoreError> {
    let mut keys = commit.writes.iter().map(Write::key);
    if let Some(key) = keys.find(|key| key.is_empty() || key.len() > MAX_KEY_BYTES) {
        return Err(unavailable(format!("a key must have 1 to {MAX_KEY_BYTES} bytes, not {}", key.len())));
    }
    let is_too_long = |write: &Write| matches!(write, Write::Append { entry } if entry.len() > MAX_ENTRY_BYTES);
    if commit.writes.iter().any(is_too_long) {
        return Err(unavailable(format!("an entry of the chain may have at most {MAX_ENTRY_BYTES} bytes")));
    }
    let expects = commit.expects.iter().map(|expect| weight(&expect.key, 0));
    check_transfer(expects.chain(commit.writes.iter().map(weight_of)).sum())
}

/// No less than what a key and its value take in a frame.
pub(crate) fn weight(key: &str, value_bytes: usize) -> usize {
    key.len() + value_bytes + 32
}

pub(crate) fn check_transfer(bytes: usize) -> Result<(), StoreError> {
    if bytes > MAX_TRANSFER_BYTES {
        let limit = MAX_TRANSFER_BYTES >> 20;
        return Err(unavailable(format!(
            "one call may move at most {limit} MiB; split the commit or shorten the scan"
        )));
    }
    Ok(())
}

pub(crate) fn weight_of(write: &Write) -> usize {
    let value = if let Write::Append { entry } = write { entry } else { put_value(write) };
    weight(write.key(), value.len())
}

pub(crate) fn put_value(write: &Write) -> &[u8] {
    if let Write::Put { value, .. } = write { value } else { &[] }
}
