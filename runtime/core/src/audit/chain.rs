//! How a store's writer numbers, dates and links what [`Write::Append`](crate::store::Write::Append) gives it.
//!
//! Every store does that through [`append`], so that all of them write the same chain. A change here is a new format.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{store::StoreError, time::Timestamp};

/// Followed by the sequence number. Holds the link, the time and the entry.
pub const ENTRIES: &str = "chain/";
/// Holds the last sequence number and its link.
pub const TIP: &str = "chain-tip";
pub const MAX_ENTRY_BYTES: usize = 1024;

pub fn key(sequence: u64) -> String {
    format!("{ENTRIES}{sequence:012x}")
}

/// Bytes that are written in hexadecimal.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Hex<const N: usize>(pub [u8; N]);

pub type Hash = Hex<32>;

impl Hash {
    pub fn of(bytes: &[u8]) -> Self {
        Self(Sha256::digest(bytes).into())
    }
}

/// A place in the chain. Its link stands for all that came before.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub struct Position {
    pub sequence: u64,
    pub link: Hash,
}

impl Position {
    pub const START: Self = Self { sequence: 0, link: Hex([0; 32]) };

    /// Where the chain ends, given the value of [`TIP`].
    pub fn of_tip(stored: Option<&[u8]>) -> Result<Self, StoreError> {
        let Some(stored) = stored else { return Ok(Self::START) };
        let decode = |(sequence, link): (&[u8; 8], &[u8])| {
            Some(Self { sequence: u64::from_be_bytes(*sequence), link: Hex(link.try_into().ok()?) })
        };
        let damaged = || StoreError::Damaged { detail: format!("the record {TIP} cannot be read") };
        stored.split_first_chunk().and_then(decode).ok_or_else(damaged)
    }

    pub fn next(self, at: Timestamp, entry: &[u8]) -> Self {
        let sequence = self.sequence.saturating_add(1);
        let link = Sha256::new().chain_update(self.link.0).chain_update(sequence.to_be_bytes());
        Self { sequence, link: Hex(link.chain_update(at.to_string()).chain_update(entry).finalize().into()) }
    }
}

/// The keys and values that put `entry` after `tip`, which is the value of [`TIP`].
pub fn append(tip: Option<&[u8]>, at: Timestamp, entry: &[u8]) -> Result<[(String, Vec<u8>); 2], StoreError> {
    let Position { sequence, link: Hex(link) } = Position::of_tip(tip)?.next(at, entry);
    Ok([
        (key(sequence), [&link[..], &at.0.to_be_bytes(), entry].concat()),
        (TIP.into(), [&sequence.to_be_bytes()[..], &link].concat()),
    ])
}

/// An entry as [`append`] stored it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Appended<'a> {
    pub position: Position,
    pub at: Timestamp,
    pub entry: &'a [u8],
}

impl<'a> Appended<'a> {
    pub fn decode(key: &str, value: &'a [u8]) -> Option<Self> {
        let sequence = u64::from_str_radix(key.strip_prefix(ENTRIES)?, 16).ok()?;
        let (link, rest) = value.split_first_chunk()?;
        let (at, entry) = rest.split_first_chunk()?;
        Some(Self { position: Position { sequence, link: Hex(*link) }, at: Timestamp(i64::from_be_bytes(*at)), entry })
    }
}

impl FromStr for Position {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse =
            |(sequence, link): (&str, &str)| Some(Self { sequence: sequence.parse().ok()?, link: link.parse().ok()? });
        text.split_once(':').and_then(parse).ok_or("expected <sequence>:<link>, both as `melra audit head` gave them")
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
