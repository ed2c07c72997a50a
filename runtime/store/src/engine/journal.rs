//! Where a commit first reaches the disk: one write and one sync, over blocks that already exist.
//!
//! There are two files. One fills while sled absorbs what is in the other, which can then be written over. A record
//! counts only if it starts from the version that the one before it reached, so what is left of an earlier round, or
//! of a torn write, is never replayed.

use std::{
    fs::File,
    io::{self, BufReader, Read},
    path::PathBuf,
};

use melra_core::store::{StoreError, Version};
use serde::{Deserialize, Serialize};
use serde_bytes::Bytes;

use super::database::Edits;
use crate::{
    error::{At, unavailable},
    layout::Layout,
    os,
};

/// When to turn to the other file. It bounds the memory of commits that sled has yet to absorb.
const ROUND_BYTES: u64 = 1 << 20;
/// A file grows by this much at a time, because a sync that must also record a new length takes longer.
const GROWTH_BYTES: u64 = 128 << 10;
/// A CRC-32 of the record, and its length.
const HEADER_BYTES: usize = 8;

#[derive(Serialize, Deserialize)]
struct Record<'a> {
    from: Version,
    to: Version,
    #[serde(borrow)]
    edits: Vec<(&'a Bytes, Option<&'a Bytes>)>,
}

struct Half {
    path: PathBuf,
    file: File,
    length: u64,
}

pub(super) struct Journal {
    /// The first is the one being written.
    halves: [Half; 2],
    offset: u64,
}

impl Journal {
    /// Also returns the edits of the commits after `absorbed`. While there are any, the journal counts as full.
    pub(super) fn open(layout: &Layout, absorbed: Version) -> Result<(Self, Edits), StoreError> {
        let [first, second] = layout.journals().map(Half::open);
        let halves = [first?, second?];
        let mut edits = Edits::new();
        let mut version = absorbed;
        if halves.iter().any(|half| half.length == 0) {
            os::sync_path(&layout.store()).at(&layout.store())?;
        }
        // Either may hold the earlier round.
        for half in [&halves[0], &halves[1], &halves[0]] {
            half.replay(&mut version, &mut edits).at(&half.path)?;
        }
        Ok((Self { halves, offset: if edits.is_empty() { 0 } else { ROUND_BYTES } }, edits))
    }

    pub(super) fn is_full(&self) -> bool {
        self.offset >= ROUND_BYTES
    }

    /// Starts writing over the other file, all of whose commits sled must have on disk.
    pub(super) fn turn(&mut self) -> Result<(), StoreError> {
        self.halves.reverse();
        self.offset = 0;
        // One huge commit should not keep its space for ever.
        let Half { path, file, length } = &mut self.halves[0];
        if *length > 2 * ROUND_BYTES {
            file.set_len(ROUND_BYTES).at(path)?;
            *length = ROUND_BYTES;
        }
        Ok(())
    }

    /// Drops all its commits, which sled must have on disk. What stays behind after an error is never replayed.
    pub(super) fn discard(self) {
        self.halves.iter().for_each(|half| drop(half.file.set_len(0)));
    }

    /// Returns once the record is on disk. After an error the journal must be opened anew.
    pub(super) fn append(&mut self, from: Version, to: Version, edits: &Edits) -> Result<(), StoreError> {
        let edits = edits.iter().map(|(key, value)| (Bytes::new(key), value.as_deref().map(Bytes::new))).collect();
        let mut bytes = postcard::to_extend(&Record { from, to, edits }, vec![0; HEADER_BYTES]).map_err(unavailable)?;
        let (header, record) = bytes.split_at_mut(HEADER_BYTES);
        let length = u32::try_from(record.len()).map_err(unavailable)?;
        header.copy_from_slice([crc32fast::hash(record), length].map(u32::to_be_bytes).as_flattened());

        let half = &mut self.halves[0];
        let end = self.offset + bytes.len() as u64;
        let written = half.grow_to(end).and_then(|()| os::write_at(&half.file, &bytes, self.offset));
        written.and_then(|()| os::sync_or_forget(&half.file)).at(&half.path)?;
        self.offset = end;
        Ok(())
    }
}

impl Half {
    fn open(path: PathBuf) -> Result<Self, StoreError> {
        let file = os::open_private(&path).at(&path)?;
        Ok(Self { length: file.metadata().at(&path)?.len(), file, path })
    }

    /// A page at a time: the system would cache one long write as a unit, and dirty all of it at each commit.
    fn grow_to(&mut self, end: u64) -> io::Result<()> {
        const PAGE: [u8; 4096] = [0; 4096];
        let wanted = if end > self.length { end.next_multiple_of(GROWTH_BYTES) } else { 0 };
        while self.length < wanted {
            os::write_at(&self.file, &PAGE, self.length)?;
            self.length += PAGE.len() as u64;
        }
        Ok(())
    }

    /// Adds the records that follow on from `version`, if the file's first one does.
    fn replay(&self, version: &mut Version, edits: &mut Edits) -> io::Result<()> {
        let mut reader = BufReader::new(File::open(&self.path)?);
        let began_at = *version;
        let mut bytes = Vec::new();
        while let Some(record) = next_record(&mut reader, &mut bytes)?.filter(|record| record.from == *version) {
            edits.extend(
                record.edits.into_iter().map(|(key, value)| (key.to_vec(), value.map(|value| value[..].into()))),
            );
            *version = record.to;
        }
        // A killed holder may have written more than it synced, and that is about to be served.
        if *version == began_at { Ok(()) } else { os::sync_or_forget(&self.file) }
    }
}

/// `None` where the whole records end.
fn next_record<'a>(reader: &mut impl Read, bytes: &'a mut Vec<u8>) -> io::Result<Option<Record<'a>>> {
    let mut header = [[0; 4]; 2];
    match reader.read_exact(header.as_flattened_mut()) {
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(None),
        read => read?,
    }
    let [crc, length] = header.map(u32::from_be_bytes);
    bytes.clear();
    reader.take(length.into()).read_to_end(bytes)?;
    Ok((crc32fast::hash(bytes) == crc).then(|| postcard::from_bytes(bytes).ok()).flatten())
}
