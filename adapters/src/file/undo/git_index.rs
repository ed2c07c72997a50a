//! Takes a change out of git's index, entry by entry.
//!
//! Git rewrites its index whenever it looks at the files, so the bytes say little. What counts is the mode and object
//! that each path is staged with. The format is in git's `gitformat-index` manual.

use std::collections::{BTreeMap, BTreeSet};

use sha1::Digest as _;
use sha2::Digest as _;

const SIGNATURE: &[u8; 4] = b"DIRC";
const SHA1_BYTES: usize = 20;
const SHA256_BYTES: usize = 32;
/// An entry starts with ten numbers that cache what `stat` said. One of them is the mode.
const STAT_BYTES: usize = 40;
const MODE_BYTES: std::ops::Range<usize> = 24..28;
const EXTENDED_FLAG: u16 = 0x4000;

/// What to put in place of the current index.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum RevertedIndex {
    Current,
    /// The index from before the change, as it was.
    Before,
    Merged(Vec<u8>),
    /// The index has a form that cannot be merged.
    Unknown,
}

/// An index that is absent has no entries.
pub(super) fn revert_index(before: Option<&[u8]>, after: Option<&[u8]>, current: Option<&[u8]>) -> RevertedIndex {
    let parse = |bytes: Option<_>| bytes.map_or(Some(GitIndex::default()), GitIndex::parse);
    let (Some(before), Some(after), Some(mut current)) = (parse(before), parse(after), parse(current)) else {
        return RevertedIndex::Unknown;
    };
    if before.paths == after.paths || current.paths == before.paths {
        return RevertedIndex::Current;
    }
    if current.paths == after.paths {
        return RevertedIndex::Before;
    }
    if [&before, &after, &current].iter().any(|index| index.is_sparse) {
        return RevertedIndex::Unknown;
    }

    let mut has_changed = false;
    let names: BTreeSet<_> = before.paths.keys().chain(after.paths.keys()).collect();
    for name in names {
        // What somebody has staged since stays staged.
        if before.paths.get(name) != after.paths.get(name) && current.paths.get(name) == after.paths.get(name) {
            has_changed = true;
            match before.paths.get(name) {
                Some(stages) => current.paths.insert(name.clone(), stages.clone()),
                None => current.paths.remove(name),
            };
        }
    }
    current.hash_bytes = current.hash_bytes.max(before.hash_bytes);
    if has_changed { RevertedIndex::Merged(current.encode()) } else { RevertedIndex::Current }
}

#[derive(Default)]
struct GitIndex<'a> {
    /// A path has several entries while it has a merge conflict.
    paths: BTreeMap<Vec<u8>, Vec<IndexEntry<'a>>>,
    hash_bytes: usize,
    is_sparse: bool,
}

/// An entry without its name.
#[derive(Clone)]
struct IndexEntry<'a> {
    stat: &'a [u8],
    object_and_flags: &'a [u8],
}

impl PartialEq for IndexEntry<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.stat[MODE_BYTES] == other.stat[MODE_BYTES] && self.object_and_flags == other.object_and_flags
    }
}

impl<'a> GitIndex<'a> {
    /// The file does not name its hash, but only one length makes its parts add up.
    fn parse(bytes: &'a [u8]) -> Option<Self> {
        Self::parse_with(bytes, SHA1_BYTES).or_else(|| Self::parse_with(bytes, SHA256_BYTES))
    }

    fn parse_with(bytes: &'a [u8], hash_bytes: usize) -> Option<Self> {
        let mut rest = bytes.get(..bytes.len().checked_sub(hash_bytes)?)?.strip_prefix(SIGNATURE)?;
        let version = take_u32(&mut rest).filter(|version| (2..=4).contains(version))?;
        let mut index = Self { hash_bytes, ..Self::default() };
        let mut name = Vec::new();
        for _ in 0..take_u32(&mut rest)? {
            let stat = rest.split_off(..STAT_BYTES)?;
            let flags = u16::from_be_bytes(*rest.get(hash_bytes..)?.first_chunk()?);
            let object_and_flags = rest.split_off(..hash_bytes + if flags & EXTENDED_FLAG == 0 { 2 } else { 4 })?;

            // Version 4 states how much of the previous name to drop, and has no padding.
            let kept = if version == 4 { name.len().checked_sub(take_offset(&mut rest)?)? } else { 0 };
            name.truncate(kept);
            name.extend_from_slice(rest.split_off(..memchr::memchr(0, rest)?)?);
            let terminator_bytes = if version == 4 { 1 } else { padding(object_and_flags, &name) };
            rest.split_off(..terminator_bytes)?;
            index.paths.entry(name.clone()).or_default().push(IndexEntry { stat, object_and_flags });
        }

        while !rest.is_empty() {
            let signature = rest.split_off(..4)?;
            let length = take_u32(&mut rest)? as usize;
            rest.split_off(..length)?;
            match signature {
                b"sdir" => index.is_sparse = true,
                // An extension whose name starts with a capital is only a cache.
                [b'A'..=b'Z', ..] => {}
                _ => return None,
            }
        }
        Some(index)
    }

    /// Writes the entries without any cache, which git then builds again.
    fn encode(&self) -> Vec<u8> {
        let entries = || self.paths.iter().flat_map(|(name, stages)| stages.iter().map(move |entry| (name, entry)));
        let has_extended_flags = entries().any(|(_, entry)| entry.object_and_flags.len() > self.hash_bytes + 2);
        let mut bytes = SIGNATURE.to_vec();
        bytes.extend(if has_extended_flags { 3_u32 } else { 2 }.to_be_bytes());
        bytes.extend((entries().count() as u32).to_be_bytes());
        for (name, entry) in entries() {
            bytes.extend([entry.stat, entry.object_and_flags, name].concat());
            bytes.resize(bytes.len() + padding(entry.object_and_flags, name), 0);
        }
        match self.hash_bytes {
            SHA256_BYTES => bytes.extend(sha2::Sha256::digest(&bytes)),
            _ => bytes.extend(sha1::Sha1::digest(&bytes)),
        }
        bytes
    }
}

/// How many zero bytes, from 1 to 8, follow a name.
fn padding(object_and_flags: &[u8], name: &[u8]) -> usize {
    8 - (STAT_BYTES + object_and_flags.len() + name.len()) % 8
}

fn take_u32(rest: &mut &[u8]) -> Option<u32> {
    Some(u32::from_be_bytes(rest.split_off(..4)?.try_into().ok()?))
}

/// Reads git's encoding of an offset, in which each further byte also adds one.
fn take_offset(rest: &mut &[u8]) -> Option<usize> {
    let mut value = 0_usize;
    loop {
        let byte = *rest.split_off_first()?;
        value = value.checked_add(usize::from(byte & 0x7f))?;
        if byte & 0x80 == 0 {
            return Some(value);
        }
        value = value.checked_add(1)?.checked_mul(128)?;
    }
}
