//! A path as snapshots spell it: bytes, relative to the workspace, with no link followed on the way.

use std::{ffi::OsStr, fmt, os::unix::ffi::OsStrExt, path::Path};

use serde::{Deserialize, Serialize};

/// The root is the empty path. A path outside the workspace, which only unsafe-local mode reaches, is absolute.
///
/// A folder sorts before all that is in it.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct SnapshotPath(#[serde(with = "serde_bytes")] Box<[u8]>);

impl SnapshotPath {
    pub(crate) fn from_bytes(bytes: &[u8]) -> Self {
        Self(bytes.into())
    }

    pub(crate) fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    pub(crate) fn as_path(&self) -> &Path {
        Path::new(OsStr::from_bytes(&self.0))
    }

    pub(crate) fn is_root(&self) -> bool {
        self.0.is_empty()
    }

    /// The path of the folder that holds this one, and the last name.
    pub(crate) fn split(&self) -> (&[u8], &[u8]) {
        match memchr::memrchr(b'/', &self.0) {
            Some(slash) => (&self.0[..slash], &self.0[slash + 1..]),
            None => (&[], &self.0),
        }
    }

    pub(crate) fn name(&self) -> &OsStr {
        OsStr::from_bytes(self.split().1)
    }

    pub(crate) fn parent(&self) -> Self {
        Self::from_bytes(self.split().0)
    }

    /// The folders above this path, outermost first, without the root.
    pub(crate) fn ancestors(&self) -> impl DoubleEndedIterator<Item = Self> {
        let slashes = memchr::memchr_iter(b'/', &self.0).filter(|slash| *slash > 0);
        slashes.map(|slash| Self::from_bytes(&self.0[..slash]))
    }

    pub(crate) fn join(&self, below: &[u8]) -> Self {
        if self.is_root() || below.is_empty() {
            return Self([&self.0, below].concat().into());
        }
        Self([&self.0, &b"/"[..], below].concat().into())
    }

    /// Whether `other` is this path or lies below it.
    pub(crate) fn contains(&self, other: &Self) -> bool {
        match other.0.strip_prefix(&*self.0) {
            Some(rest) => self.is_root() || rest.first().is_none_or(|next| *next == b'/'),
            None => false,
        }
    }

    /// Whether a selection that is narrowed to `wanted` takes in a change to this path. No paths narrow nothing.
    pub(crate) fn is_selected_by(&self, wanted: &[Self]) -> bool {
        wanted.is_empty() || wanted.iter().any(|wanted| wanted.contains(self) || self.contains(wanted))
    }
}

impl From<&str> for SnapshotPath {
    fn from(text: &str) -> Self {
        if text == "." { Self::default() } else { Self::from_bytes(text.as_bytes()) }
    }
}

impl fmt::Display for SnapshotPath {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_root() { out.write_str(".") } else { out.write_str(&String::from_utf8_lossy(&self.0)) }
    }
}
