//! Replacing a file, if it is still what the writer saw.

use std::borrow::Cow;

use melra_core::{
    adapter::{Fingerprint, Leash},
    operation::file::{Encoding, FileAction},
    refusal::Refusal,
};
use rustix::{fs::FileType, io::Errno};
use serde::Serialize;

use super::{
    error::{FileError, Result},
    folder::kind_of,
    heed,
    look::sha256_of,
    place::Place,
    staged::Staged,
    survey::content_state,
    turn::Turn,
};

#[derive(Serialize)]
pub(super) struct Written {
    written: bool,
    path: String,
    size: usize,
    sha256: String,
}

pub(super) fn bytes_of(content: &str, encoding: Encoding, limit: u64) -> Result<Cow<'_, [u8]>> {
    let bytes = encoding.decode(content).map_err(FileError::Content)?;
    if bytes.len() as u64 > limit { Err(FileError::Content(Refusal::FileTooLarge(limit))) } else { Ok(bytes) }
}

pub(super) fn write(
    place: &Place,
    bytes: &[u8],
    planned: Option<&Fingerprint>,
    limit: u64,
    leash: &Leash,
) -> Result<Written> {
    let planned = planned.ok_or(FileError::ChangedSincePlan)?;
    place.with_parents(|folder| {
        let replaced = folder.stat_if_present(place.name())?;
        match replaced.as_ref().map(kind_of) {
            None | Some(FileType::RegularFile) => {}
            Some(FileType::Directory) => return Err(Errno::ISDIR.into()),
            Some(FileType::Symlink) => return Err(FileError::PathChanged),
            Some(_) => return Err(FileError::NotRegular(FileAction::Write)),
        }
        let mut staged = Staged::new(folder, bytes, replaced.as_ref())?;

        let turn = Turn::wait_for(&[place]);
        let present = place.entry_if_present()?;
        if content_state(place, present.as_ref(), limit)? != *planned {
            return Err(FileError::ChangedSincePlan);
        }
        heed(leash)?;
        staged.publish(place.name(), present.is_some())?;
        drop(turn);
        staged.sync()
    })?;
    Ok(Written { written: true, path: place.shown(), size: bytes.len(), sha256: sha256_of(bytes) })
}
