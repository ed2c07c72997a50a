//! What the kernel needs from durable storage, apart from any engine.

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::{
    audit::chain,
    id::{CommitId, ProcessId},
    place::Host,
};

/// The number of the commit that last wrote a key. It only grows, so a key that is deleted and written again differs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Version(pub u64);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub version: Version,
    #[serde(with = "serde_bytes")]
    pub value: Vec<u8>,
}

impl Entry {
    /// The value of a key kept by [`Write::Count`].
    pub fn count(&self) -> Option<i64> {
        self.value.as_slice().try_into().ok().map(i64::from_be_bytes)
    }
}

/// A condition of a commit: `key` is at `version`, or absent for `None`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Expect {
    pub key: String,
    pub version: Option<Version>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Write {
    Put {
        key: String,
        #[serde(with = "serde_bytes")]
        value: Vec<u8>,
    },
    /// Deleting an absent key is no error.
    Delete { key: String },
    /// Adds to a big-endian `i64` that starts at 0, so that tallies make no two commits conflict.
    /// A sum above `ceiling` refuses the whole commit.
    Count { key: String, by: i64, ceiling: Option<i64> },
    /// Adds at most [`chain::MAX_ENTRY_BYTES`] to the audit chain. The store's writer numbers, dates and links it with
    /// [`chain::append`], so it makes no two commits conflict. Watch [`chain::TIP`] to hear of it.
    Append {
        #[serde(with = "serde_bytes")]
        entry: Vec<u8>,
    },
}

impl Write {
    pub fn key(&self) -> &str {
        match self {
            Self::Put { key, .. } | Self::Delete { key } | Self::Count { key, .. } => key,
            Self::Append { .. } => chain::TIP,
        }
    }
}

/// Writes that land together or not at all, in order, provided that every expectation holds.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Commit {
    pub id: CommitId,
    pub expects: Vec<Expect>,
    pub writes: Vec<Write>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Order {
    Ascending,
    Descending,
}

/// Up to `limit` keys that start with `prefix`, in byte order.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Scan {
    pub prefix: String,
    /// Resume past this whole key, in the direction of `order`.
    pub after: Option<String>,
    pub order: Order,
    pub limit: usize,
}

impl Scan {
    pub fn first(prefix: impl Into<String>, limit: usize) -> Self {
        Self { prefix: prefix.into(), after: None, order: Order::Ascending, limit }
    }

    pub fn last(prefix: impl Into<String>, limit: usize) -> Self {
        Self { order: Order::Descending, ..Self::first(prefix, limit) }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum StoreError {
    #[error("store_conflict:{key}")]
    Conflict { key: String },
    #[error("store_ceiling_reached:{key}")]
    Ceiling { key: String },
    #[error("store_full: {detail}; free some disk space and try again")]
    Full { detail: String },
    #[error("store_unavailable: {detail}")]
    Unavailable { detail: String },
    #[error("store_damaged: {detail}")]
    Damaged { detail: String },
    #[error("store_format_newer: this home has format {found} and this melra reads up to {supported}; upgrade melra")]
    Newer { found: u32, supported: u32 },
    #[error("payload_key_invalid: {detail}")]
    KeyInvalid { detail: String },
    #[error("payload_key_mismatch: {detail}")]
    KeyMismatch { detail: String },
    #[error("store_unresponsive: process {pid} holds the store and does not answer; resume or end that process")]
    Unresponsive { pid: u32 },
}

/// Ordered, versioned keys, shared by every process of a home. Only what is on disk is ever visible.
///
/// Keys are printable ASCII.
#[async_trait]
pub trait Store: Send + Sync {
    /// Returns, once they are on disk, the version that the written keys now have.
    ///
    /// `Conflict` and `Ceiling` mean that nothing was written. Any other error leaves the commit in doubt: send it
    /// again to find out, since an id that has landed gives its version and writes nothing.
    async fn commit(&self, commit: Commit) -> Result<Version, StoreError>;

    async fn get(&self, key: &str) -> Result<Option<Entry>, StoreError>;

    async fn scan(&self, scan: Scan) -> Result<Vec<(String, Entry)>, StoreError>;

    /// Returns once `key` is no longer at `seen`, which may be at once.
    async fn watch(&self, key: &str, seen: Option<Version>) -> Result<(), StoreError>;

    /// Gives back the disk space of all that was deleted, while other calls go on. No key or version changes.
    ///
    /// A store that shrinks by itself has nothing to do.
    async fn reclaim(&self) -> Result<(), StoreError> {
        Ok(())
    }

    /// The name under which this opening of the store owns work.
    fn process(&self) -> ProcessId;

    /// False only once that process, and every command that it started, is gone for good. In a fleet it may
    /// also be a process that is only cut off, and that is then [`Store::lost`] to itself.
    async fn is_alive(&self, process: ProcessId) -> Result<bool, StoreError>;

    /// The machine that this process is on, if the store is a fleet's.
    fn host(&self) -> Option<&Host> {
        None
    }

    /// Returns once others may have taken this process for dead, which is for good. Calls may still succeed.
    async fn lost(&self) {
        std::future::pending().await
    }
}

/// The uses of a home's secret key.
pub trait Vault: Send + Sync {
    /// Encrypts `plain` so that it opens only under the same `label`, which ties it to one record.
    fn seal(&self, label: &str, plain: &[u8]) -> Result<Vec<u8>, StoreError>;

    fn open(&self, label: &str, sealed: &[u8]) -> Result<Vec<u8>, StoreError>;

    /// 64 hex digits that identify `data` for one `purpose`, and let nobody without the key test a guess at it.
    fn digest(&self, purpose: &str, data: &[u8]) -> String;
}

/// A home's store with its key, for an adapter that keeps or reads records of its own.
#[derive(Clone)]
pub struct Records {
    pub store: std::sync::Arc<dyn Store>,
    pub vault: std::sync::Arc<dyn Vault>,
}
