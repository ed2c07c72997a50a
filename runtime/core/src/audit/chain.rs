//! How a store numbers, dates and links the entries that [`Write::Append`](crate::store::Write::Append) gives it.
//!
//! Every store does that through [`append`], so that all of them write the same chain. A change to the bytes here is a
//! new store format.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{store::StoreError, time::Timestamp};

pub use crate::compat::audit_chain::*;

/// The prefix of every entry's [`key`]. Each value holds the entry's link, its time and the entry itself.
pub const ENTRIES: &str = "chain/";
/// The key that holds the sequence number and link of the last entry.
pub const TIP: &str = "chain-tip";
/// The size of the largest entry that a store accepts.
pub const MAX_ENTRY_BYTES: usize = 1024;

/// The key of the entry with this sequence number. The keys sort as the numbers do.
pub fn key(sequence: u64) -> String {
    format!("{ENTRIES}{sequence:012x}")
}

/// A fixed number of bytes, which JSON and text show in hexadecimal.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Hex<const N: usize>(pub [u8; N]);

/// A SHA-256 digest.
pub type Hash = Hex<32>;

impl Hash {
    pub fn of(bytes: &[u8]) -> Self {
        Self(Sha256::digest(bytes).into())
    }
}

/// The point in the chain just after one entry.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub struct Position {
    /// The number of that entry, counting from 1.
    pub sequence: u64,
    /// A digest that covers that entry and, through the link before it, every earlier one.
    pub link: Hash,
}

impl Position {
    /// The position of a chain that has no entries.
    pub const START: Self = Self { sequence: 0, link: Hex([0; 32]) };

    /// Where the chain ends, given the stored value of [`TIP`], or `None` if that key is absent.
    pub fn of_tip(stored: Option<&[u8]>) -> Result<Self, StoreError> {
        let Some(stored) = stored else { return Ok(Self::START) };
        Self::decode(stored).ok_or_else(|| StoreError::Damaged { detail: format!("the record {TIP} cannot be read") })
    }

    fn decode(stored: &[u8]) -> Option<Self> {
        let (sequence, link) = stored.split_first_chunk()?;
        Some(Self { sequence: u64::from_be_bytes(*sequence), link: Hex(link.try_into().ok()?) })
    }

    /// The position that the chain reaches if `entry` is appended here at the time `at`.
    pub fn next(self, at: Timestamp, entry: &[u8]) -> Self {
        let sequence = self.sequence.saturating_add(1);
        let mut hasher = Sha256::new();
        hasher.update(self.link.0);
        hasher.update(sequence.to_be_bytes());
        hasher.update(at.to_string());
        hasher.update(entry);
        Self { sequence, link: Hex(hasher.finalize().into()) }
    }
}

/// The two keys and values that append `entry` to the chain: the entry's own, and the new [`TIP`].
///
/// `tip` is the stored value of [`TIP`] before the append.
pub fn append(tip: Option<&[u8]>, at: Timestamp, entry: &[u8]) -> Result<[(String, Vec<u8>); 2], StoreError> {
    let end = Position::of_tip(tip)?;
    let Position { sequence, link: Hex(link) } = end.next(at, entry);
    let stored_entry = [&link[..], &at.0.to_be_bytes(), entry].concat();
    let new_tip = [&sequence.to_be_bytes()[..], &link].concat();
    Ok([(key(sequence), stored_entry), (TIP.into(), new_tip)])
}

/// An entry as [`append`] stored it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct StoredEntry<'a> {
    pub position: Position,
    /// When the store appended the entry.
    pub at: Timestamp,
    pub entry: &'a [u8],
}

impl<'a> StoredEntry<'a> {
    /// Reads a key and its value. `None` if the key is not an entry's, or the value is too short.
    pub fn decode(key: &str, value: &'a [u8]) -> Option<Self> {
        let sequence = u64::from_str_radix(key.strip_prefix(ENTRIES)?, 16).ok()?;
        let (link, rest) = value.split_first_chunk()?;
        let (at, entry) = rest.split_first_chunk()?;
        let position = Position { sequence, link: Hex(*link) };
        Some(Self { position, at: Timestamp(i64::from_be_bytes(*at)), entry })
    }
}

impl FromStr for Position {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str = "expected <sequence>:<link>, both as `melra audit head` gave them";
        let (sequence, link) = text.split_once(':').ok_or(EXPECTED)?;
        Ok(Self { sequence: sequence.parse().map_err(|_| EXPECTED)?, link: link.parse().map_err(|_| EXPECTED)? })
    }
}

impl<const N: usize> fmt::Display for Hex<N> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&hex::encode(self.0))
    }
}

impl<const N: usize> FromStr for Hex<N> {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut bytes = [0; N];
        hex::decode_to_slice(text, &mut bytes).map_err(|_| format!("expected {} hexadecimal digits", 2 * N))?;
        Ok(Self(bytes))
    }
}

impl<const N: usize> TryFrom<String> for Hex<N> {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl<const N: usize> From<Hex<N>> for String {
    fn from(bytes: Hex<N>) -> Self {
        hex::encode(bytes.0)
    }
}
