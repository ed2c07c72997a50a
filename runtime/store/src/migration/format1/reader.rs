//! Reads the records of a format-1 store in key order, from sled overlaid with the journal.
//!
//! A caller's key is stored as it is, and holds a [`RecordHead`]. The store's own keys start with [`RESERVED_BYTE`].

use std::{
    fs,
    ops::Bound::{Excluded, Unbounded},
    path::PathBuf,
    time::Duration,
};

use melra_core::store::{Entry, StoreError, Version};
use serde::Deserialize;
use sled::IVec;
use uuid::Uuid;

use super::{
    files::Files,
    journal::{self, Edits},
    sled_tree::SledTree,
};
use crate::error::{IoResultExt, damaged, if_present};

/// This byte is never part of UTF-8, so the store's own keys sort after every caller's key.
const RESERVED_BYTE: u8 = 0xFF;
const STATE_KEY: &[u8] = &[RESERVED_BYTE, b's'];
const CHUNK_KEY_PREFIX: &[u8] = &[RESERVED_BYTE, b'c'];

/// The first fields of the record that describes the database as a whole.
#[derive(Deserialize)]
struct DatabaseState {
    _format: u32,
    /// The version of the last commit that sled has.
    version: Version,
}

/// What is stored under a caller's key.
#[derive(Deserialize)]
struct RecordHead<'a> {
    version: Version,
    #[serde(borrow)]
    body: RecordBody<'a>,
}

/// Where the value of a caller's key is kept.
#[derive(Deserialize)]
enum RecordBody<'a> {
    /// The first chunk of the value is here, and each further chunk is under a key of its own.
    Chunks { first: &'a [u8], extra_chunks: u8 },
    /// The value is a file in the `bulk` folder.
    File { name: Uuid, length: usize, crc: u32 },
}

/// An open format-1 store.
pub(crate) struct Reader {
    /// The version of the store's last commit.
    pub(crate) last_version: Version,
    tree: SledTree,
    /// The commits that only the journal has. They override sled.
    journal_edits: Edits,
    bulk_folder: PathBuf,
}

impl Reader {
    /// Opens the store, and refuses one that has lost commits. The caller must hold the home's lock.
    pub(crate) fn open(files: &Files, lock_timeout: Duration) -> Result<Self, StoreError> {
        let acknowledged = files.prepare_for_sled(lock_timeout)?;
        let tree = SledTree::open(&files.sled)?;
        let state = tree.get(STATE_KEY)?.ok_or_else(|| tree.damaged("the database has lost its format record"))?;
        let state: DatabaseState = tree.decode(&state)?;
        let (journal_edits, last_version) = journal::replay(&files.journals, state.version)?;

        // sled takes damage at the end of its log for a torn write, and silently opens at an earlier state.
        if last_version < acknowledged {
            let detail = format!(
                "{} ends at commit {} but {} were acknowledged; restore the store from a backup, or accept the loss by \
                 deleting {}",
                files.sled.display(),
                last_version.0,
                acknowledged.0,
                files.mark.display(),
            );
            return Err(StoreError::Damaged { detail });
        }
        Ok(Self { last_version, tree, journal_edits, bulk_folder: files.bulk.clone() })
    }

    /// Returns the record with the lowest key after `previous_key`, or the first record if that is `None`.
    pub(crate) fn record_after(&self, previous_key: Option<&str>) -> Result<Option<(String, Entry)>, StoreError> {
        let mut key = match previous_key {
            Some(previous_key) => self.key_after(previous_key.as_bytes())?,
            // The empty key is the lowest that there can be.
            None => Some(IVec::default()),
        };
        while let Some(candidate) = key.filter(|key| !key.starts_with(&[RESERVED_BYTE])) {
            if let Some(head) = self.get(&candidate)? {
                return self.assemble(&candidate, &head).map(Some);
            }
            key = self.key_after(&candidate)?;
        }
        Ok(None)
    }

    /// Returns the next key that sled or the journal has. It may be one that the journal deletes.
    fn key_after(&self, key: &[u8]) -> Result<Option<IVec>, StoreError> {
        let in_sled = self.tree.key_after(key)?;
        let in_journal = self.journal_edits.range::<[u8], _>((Excluded(key), Unbounded)).next();
        Ok(in_journal.map(|(key, _value)| key.clone()).into_iter().chain(in_sled).min())
    }

    fn get(&self, key: &[u8]) -> Result<Option<IVec>, StoreError> {
        match self.journal_edits.get(key) {
            Some(value) => Ok(value.clone()),
            None => self.tree.get(key),
        }
    }

    /// Decodes the `head` that is stored under a caller's key, and fetches the rest of its value.
    fn assemble(&self, key: &[u8], head: &[u8]) -> Result<(String, Entry), StoreError> {
        let RecordHead { version, body } = self.tree.decode(head)?;
        let value = match body {
            RecordBody::Chunks { first, extra_chunks } => {
                let mut value = first.to_vec();
                for index in 0..extra_chunks {
                    let chunk = self.get(&[CHUNK_KEY_PREFIX, key, &[index]].concat())?;
                    value.extend_from_slice(&chunk.ok_or_else(|| self.tree.damaged("part of a value is missing"))?);
                }
                value
            }
            RecordBody::File { name, length, crc } => {
                let path = self.bulk_folder.join(name.to_string());
                match if_present(fs::read(&path)).at_path(&path)? {
                    Some(value) if value.len() == length && crc32fast::hash(&value) == crc => value,
                    Some(_) => return Err(damaged(&path, "this file has changed")),
                    None => return Err(damaged(&path, "this file is missing")),
                }
            }
        };
        let key = str::from_utf8(key).map_err(|_| self.tree.damaged("a key is not text"))?;
        Ok((key.to_owned(), Entry { version, value }))
    }
}
