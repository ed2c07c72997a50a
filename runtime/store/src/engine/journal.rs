//! The write-ahead journal, where a commit first reaches the disk: one write and one sync, over blocks that exist.
//!
//! There are two files, and filling one of them is a "round". One fills while sled absorbs (takes in and syncs) what is
//! in the other, which can then be written over. A record counts only if it starts from the version that the one before
//! it reached, so what is left of an earlier round, or of a torn write, is never replayed.

use std::{
    fs::File,
    io::{self, BufReader, Read},
    path::PathBuf,
};

use melra_core::store::{StoreError, Version};
use serde::{Deserialize, Serialize};
use serde_bytes::Bytes;
use sled::IVec;

use super::edits::Edits;
use crate::{
    error::{IoResultExt, unavailable},
    layout::Layout,
    os,
};

/// The size at which a round ends. It bounds the memory of the commits that sled has yet to absorb.
const ROUND_BYTES: u64 = 1 << 20;
/// A file grows by this much at a time, because a sync that must also record a new length takes longer.
const GROWTH_BYTES: u64 = 128 << 10;
/// The header before each record holds the record's CRC-32 and its length.
const HEADER_BYTES: usize = 8;

/// The edits of one group of commits, which take the database from the version `from` to the version `to`.
#[derive(Serialize, Deserialize)]
struct JournalRecord<'a> {
    from: Version,
    to: Version,
    #[serde(borrow)]
    edits: Vec<(&'a Bytes, Option<&'a Bytes>)>,
}

/// One of the journal's two files.
struct JournalFile {
    path: PathBuf,
    file: File,
    length: u64,
}

/// The open journal of a home.
pub(super) struct Journal {
    /// The first file is the one that is being written.
    files: [JournalFile; 2],
    /// The position in the first file at which the next record goes.
    offset: u64,
}

impl Journal {
    /// Opens the journal, and returns with it the edits of the commits after `absorbed`, the last version in sled.
    ///
    /// If there are such edits the round counts as full, so that sled absorbs them before any is written over.
    pub(super) fn open(layout: &Layout, absorbed: Version) -> Result<(Self, Edits), StoreError> {
        let [first, second] = layout.journal_files().map(JournalFile::open);
        let files = [first?, second?];
        // An empty file may have just been created, and its name must be on disk before a commit relies on it.
        if files.iter().any(|file| file.length == 0) {
            let folder = layout.store_folder();
            os::sync_path(&folder).at_path(&folder)?;
        }

        let mut edits = Edits::new();
        let mut version = absorbed;
        // Either file may hold the earlier round, so the first is tried again after the second.
        for file in [&files[0], &files[1], &files[0]] {
            file.replay(&mut version, &mut edits).at_path(&file.path)?;
        }
        let offset = if edits.is_empty() { 0 } else { ROUND_BYTES };
        Ok((Self { files, offset }, edits))
    }

    pub(super) fn is_round_full(&self) -> bool {
        self.offset >= ROUND_BYTES
    }

    /// Starts writing over the other file, all of whose commits sled must have on disk.
    pub(super) fn start_next_round(&mut self) -> Result<(), StoreError> {
        self.files.reverse();
        self.offset = 0;
        // One huge commit should not keep its space for ever.
        let JournalFile { path, file, length } = &mut self.files[0];
        if *length > 2 * ROUND_BYTES {
            file.set_len(ROUND_BYTES).at_path(path)?;
            *length = ROUND_BYTES;
        }
        Ok(())
    }

    /// Empties both files, all of whose commits sled must have on disk.
    pub(super) fn discard(self) {
        for journal_file in &self.files {
            // An error does no harm, because records that sled already has are never replayed.
            let _ = journal_file.file.set_len(0);
        }
    }

    /// Appends one record, and returns once it is on disk. After an error the journal must be reopened.
    pub(super) fn append(&mut self, from: Version, to: Version, edits: &Edits) -> Result<(), StoreError> {
        let bytes = encode_record(from, to, edits)?;
        let active_file = &mut self.files[0];
        active_file.write_and_sync(&bytes, self.offset).at_path(&active_file.path)?;
        self.offset += bytes.len() as u64;
        Ok(())
    }
}

impl JournalFile {
    fn open(path: PathBuf) -> Result<Self, StoreError> {
        let file = os::open_private(&path).at_path(&path)?;
        let length = file.metadata().at_path(&path)?.len();
        Ok(Self { path, file, length })
    }

    fn write_and_sync(&mut self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.grow_to(offset + bytes.len() as u64)?;
        os::write_at(&self.file, bytes, offset)?;
        os::sync_or_drop_cache(&self.file)
    }

    /// Pads the file with zeros until it is at least `min_length` long.
    fn grow_to(&mut self, min_length: u64) -> io::Result<()> {
        const ZERO_PAGE: [u8; 4096] = [0; 4096];
        if min_length <= self.length {
            return Ok(());
        }
        // Pages are written one by one. The system would cache one long write as a unit, and dirty all of it at each
        // commit.
        let new_length = min_length.next_multiple_of(GROWTH_BYTES);
        while self.length < new_length {
            os::write_at(&self.file, &ZERO_PAGE, self.length)?;
            self.length += ZERO_PAGE.len() as u64;
        }
        Ok(())
    }

    /// Adds to `edits` the records at the start of the file that follow on from `version`, and advances `version`.
    fn replay(&self, version: &mut Version, edits: &mut Edits) -> io::Result<()> {
        let mut reader = BufReader::new(File::open(&self.path)?);
        let start_version = *version;
        let mut buffer = Vec::new();
        while let Some(record) = read_record(&mut reader, &mut buffer)?
            && record.from == *version
        {
            for (key, value) in record.edits {
                edits.insert(key.to_vec(), value.map(|value| IVec::from(&value[..])));
            }
            *version = record.to;
        }

        // A process that was killed may have written more than it synced, and that is about to be served.
        if *version != start_version {
            os::sync_or_drop_cache(&self.file)?;
        }
        Ok(())
    }
}

/// Returns the bytes of a record, with its header in front.
fn encode_record(from: Version, to: Version, edits: &Edits) -> Result<Vec<u8>, StoreError> {
    let edits = edits.iter().map(|(key, value)| (Bytes::new(key), value.as_deref().map(Bytes::new))).collect();
    let record = JournalRecord { from, to, edits };
    let mut bytes = postcard::to_extend(&record, vec![0; HEADER_BYTES]).map_err(unavailable)?;

    let (header, body) = bytes.split_at_mut(HEADER_BYTES);
    let length = u32::try_from(body.len()).map_err(unavailable)?;
    header[..4].copy_from_slice(&crc32fast::hash(body).to_be_bytes());
    header[4..].copy_from_slice(&length.to_be_bytes());
    Ok(bytes)
}

/// Reads the next record into `buffer`. Returns `None` at the end of the file, or at a record that is not whole.
fn read_record<'a>(reader: &mut impl Read, buffer: &'a mut Vec<u8>) -> io::Result<Option<JournalRecord<'a>>> {
    let mut header = [[0; 4]; 2];
    match reader.read_exact(header.as_flattened_mut()) {
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(None),
        result => result?,
    }
    let [crc, length] = header.map(u32::from_be_bytes);

    buffer.clear();
    reader.take(length.into()).read_to_end(buffer)?;
    if crc32fast::hash(buffer) != crc {
        return Ok(None);
    }
    Ok(postcard::from_bytes(buffer).ok())
}
