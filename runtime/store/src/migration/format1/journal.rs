//! Replays the journal of format 1, whose two files hold the latest commits.
//!
//! The files were written over in turn. A record counts only if it starts from the version that the one before it
//! reached, so what is left of earlier commits, or of a torn write, is never replayed.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, BufReader, Read},
    path::PathBuf,
};

use melra_core::store::{StoreError, Version};
use serde::Deserialize;
use sled::IVec;

use crate::error::{IoResultExt, if_present};

/// sled's keys with their new values. `None` deletes the key.
pub(super) type Edits = BTreeMap<IVec, Option<IVec>>;

/// The edits of one group of commits, which take the database from the version `from` to the version `to`.
#[derive(Deserialize)]
struct JournalRecord<'a> {
    from: Version,
    to: Version,
    #[serde(borrow)]
    edits: Vec<(&'a [u8], Option<&'a [u8]>)>,
}

/// Returns the edits of the commits that follow `version`, and the version of the last of them.
pub(super) fn replay([first, second]: &[PathBuf; 2], mut version: Version) -> Result<(Edits, Version), StoreError> {
    let mut edits = Edits::new();
    let mut buffer = Vec::new();
    // Either file may hold the earlier commits, so the first is tried again after the second.
    for path in [first, second, first] {
        let Some(file) = if_present(File::open(path)).at_path(path)? else { continue };
        let mut reader = BufReader::new(file);
        while let Some(record) = read_record(&mut reader, &mut buffer).at_path(path)?
            && record.from == version
        {
            for (key, value) in record.edits {
                edits.insert(key.into(), value.map(IVec::from));
            }
            version = record.to;
        }
    }
    Ok((edits, version))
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
