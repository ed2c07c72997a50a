//! The traits through which the kernel keeps durable records, whatever engine is behind them.
//!
//! A home is one store together with its secret key. [`Store`] holds the records, and [`Vault`] uses the key.

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::{
    audit::chain,
    id::{CommitId, ProcessId},
    location::Host,
};

/// The number of the commit that last wrote a key. It only grows, so a key that is deleted and written again differs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Version(pub u64);

/// The value of a key, with its version.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub version: Version,
    #[serde(with = "serde_bytes")]
    pub value: Vec<u8>,
}

impl Entry {
    /// Reads the value as a counter that [`Write::Count`] keeps. `None` if it is not one.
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

/// One change that a commit makes.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Write {
    Put {
        key: String,
        #[serde(with = "serde_bytes")]
        value: Vec<u8>,
    },
    /// Deletes a key. It is no error if the key is absent.
    Delete { key: String },
    /// Adds to a big-endian `i64` that starts at 0, so that tallies make no two commits conflict.
    /// A sum above `ceiling` refuses the whole commit.
    Count { key: String, by: i64, ceiling: Option<i64> },
    /// Adds at most [`chain::MAX_ENTRY_BYTES`] to the audit chain. The store's writer numbers, dates and links it with
    /// [`chain::append`], so it makes no two commits conflict. Watch [`chain::TIP`] to learn of new entries.
    Append {
        #[serde(with = "serde_bytes")]
        entry: Vec<u8>,
    },
}

impl Write {
    /// The key that this write changes. For an append, that is the tip of the audit chain.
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

/// The direction of a [`Scan`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Order {
    Ascending,
    Descending,
}

/// A query for up to `limit` keys that start with `prefix`, in byte order.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Scan {
    pub prefix: String,
    /// A whole key after which to resume, in the direction of `order`.
    pub after: Option<String>,
    pub order: Order,
    pub limit: usize,
}

impl Scan {
    /// Asks for the lowest keys under `prefix`, in ascending order.
    pub fn first(prefix: impl Into<String>, limit: usize) -> Self {
        Self { prefix: prefix.into(), after: None, order: Order::Ascending, limit }
    }

    /// Asks for the highest keys under `prefix`, in descending order.
    pub fn last(prefix: impl Into<String>, limit: usize) -> Self {
        Self { order: Order::Descending, ..Self::first(prefix, limit) }
    }
}

/// Why a call to a [`Store`] or a [`Vault`] failed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum StoreError {
    /// A version conflict: `key` was not at the version that the commit expected.
    #[error("store_conflict:{key}")]
    Conflict { key: String },
    /// The commit would have taken the counter at `key` above its ceiling.
    #[error("store_ceiling_reached:{key}")]
    Ceiling { key: String },
    /// The disk is full.
    #[error("store_full: {detail}; free some disk space and try again")]
    Full { detail: String },
    #[error("store_unavailable: {detail}")]
    Unavailable { detail: String },
    /// Stored data cannot be read back as it was written.
    #[error("store_damaged: {detail}")]
    Damaged { detail: String },
    /// The store has a format that only a later version of MELRA can read.
    #[error("store_format_newer: this home has format {found} and this melra reads up to {supported}; upgrade melra")]
    Newer { found: u32, supported: u32 },
    /// The home's secret key is malformed or cannot be read.
    #[error("payload_key_invalid: {detail}")]
    KeyInvalid { detail: String },
    /// The secret key is not the one that this store's records were encrypted with.
    #[error("payload_key_mismatch: {detail}")]
    KeyMismatch { detail: String },
    #[error("store_unresponsive: process {pid} holds the store and does not answer; resume or end that process")]
    Unresponsive { pid: u32 },
}

/// An ordered map of versioned keys, which every process of a home shares. Only what is on disk is ever visible.
///
/// Keys are printable ASCII.
#[async_trait]
pub trait Store: Send + Sync {
    /// Applies a commit. Once its writes are on disk, returns the version that the written keys now have.
    ///
    /// `Conflict` and `Ceiling` mean that nothing was written. Any other error leaves the commit unconfirmed: send it
    /// again to find out. If a commit with that id has already landed, the store returns its version and writes
    /// nothing.
    async fn commit(&self, commit: Commit) -> Result<Version, StoreError>;

    async fn get(&self, key: &str) -> Result<Option<Entry>, StoreError>;

    async fn scan(&self, scan: Scan) -> Result<Vec<(String, Entry)>, StoreError>;

    /// Waits until `key` is no longer at the version `seen`, which may be at once. `None` stands for an absent key.
    async fn watch(&self, key: &str, seen: Option<Version>) -> Result<(), StoreError>;

    /// Gives back the disk space of all that was deleted, while other calls go on. No key or version changes.
    ///
    /// A store that shrinks by itself has nothing to do.
    async fn reclaim(&self) -> Result<(), StoreError> {
        Ok(())
    }

    /// The id under which this process owns work. Each opening of a store gets a new one.
    fn process(&self) -> ProcessId;

    /// Whether `process` may still be working.
    ///
    /// This is false only once that process, and every command that it started, is gone for good. In a fleet, where
    /// several machines share the store, it is also false for a process that has merely lost its database session. That
    /// process learns of the loss from [`Store::lost`].
    async fn is_alive(&self, process: ProcessId) -> Result<bool, StoreError>;

    /// The folder that holds this store's records and key, if they are files on this machine.
    ///
    /// In enforced mode a kernel refuses to start if that folder is in the workspace.
    fn home(&self) -> Option<&std::path::Path> {
        None
    }

    /// The machine that this process is on, if the store is a fleet's.
    fn host(&self) -> Option<&Host> {
        None
    }

    /// Waits until other processes may have taken this one for dead. That is permanent, though calls may still succeed.
    async fn lost(&self) {
        std::future::pending().await
    }
}

/// Encrypts and digests data with a home's secret key, without revealing the key.
pub trait Vault: Send + Sync {
    /// Encrypts `plain` so that it opens only under the same `label`, which ties it to one record.
    fn seal(&self, label: &str, plain: &[u8]) -> Result<Vec<u8>, StoreError>;

    /// Decrypts what [`Self::seal`] gave for the same `label`.
    fn open(&self, label: &str, sealed: &[u8]) -> Result<Vec<u8>, StoreError>;

    /// Returns 64 hex digits that identify `data` for one `purpose`. Nobody without the key can test a guess at `data`.
    fn digest(&self, purpose: &str, data: &[u8]) -> String;
}

/// A home's store with its key, for an adapter that keeps or reads records of its own.
#[derive(Clone)]
pub struct Records {
    pub store: std::sync::Arc<dyn Store>,
    pub vault: std::sync::Arc<dyn Vault>,
}
