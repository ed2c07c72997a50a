//! Replacing a file, if it is still what the writer saw.

use std::borrow::Cow;

use melra_core::{
    adapter::{Fingerprint, Leash, Permit},
    operation::file::{Edit, Encoding, FileAction},
    refusal::Refusal,
};
use rustix::{fs::FileType, io::Errno};
use serde::Serialize;

use super::{
    error::{FileError, Result},
    folder::kind_of,
    heed,
    look::{bytes_in, sha256_of},
    place::Place,
    replace,
    staged::{Access, Staged},
    survey::{content_state, fingerprint},
    turn::Turn,
};

#[derive(Serialize)]
pub(super) struct Written {
    written: bool,
    #[serde(flatten)]
    file: Replaced,
}

#[derive(Serialize)]
pub(super) struct Edited {
    edited: bool,
    #[serde(flatten)]
    file: Replaced,
}

#[derive(Serialize)]
struct Replaced {
    path: String,
    size: usize,
    sha256: String,
}

pub(super) fn bytes_of(content: &str, encoding: Encoding, limit: u64) -> Result<Cow<'_, [u8]>> {
    let bytes = encoding.decode(content).map_err(FileError::Content)?;
    if bytes.len() as u64 > limit { Err(FileError::Content(Refusal::FileTooLarge(limit))) } else { Ok(bytes) }
}

/// The state of the file, and what the edits make of it.
pub(super) fn edited_bytes(place: &Place, edits: &[Edit], limit: u64) -> Result<(Fingerprint, Vec<u8>)> {
    let before = bytes_in(&place.entry()?, limit)?.ok_or(FileError::NotRegular(FileAction::Edit))?;
    Ok((fingerprint(&[(place, &sha256_of(&before))]), replace::apply(&before, edits, limit)?))
}

/// A write replaces only what its writer saw at planning.
pub(super) fn write(place: &Place, bytes: &[u8], permit: &Permit, limit: u64, leash: &Leash) -> Result<Written> {
    let planned = permit.state_at_planning().filter(|planned| permit.state_at_claim() == Some(planned));
    let file = replace_if(place, planned.ok_or(FileError::ChangedSincePlan)?, bytes, limit, leash)?;
    Ok(Written { written: true, file })
}

/// An edit goes into the file as it is at the claim, so what others changed elsewhere in it since planning stays.
pub(super) fn edit(place: &Place, edits: &[Edit], permit: &Permit, limit: u64, leash: &Leash) -> Result<Edited> {
    let (state, bytes) = edited_bytes(place, edits, limit)?;
    if permit.state_at_claim() != Some(&state) {
        return Err(FileError::ChangedSincePlan);
    }
    Ok(Edited { edited: true, file: replace_if(place, &state, &bytes, limit, leash)? })
}

fn replace_if(place: &Place, expected: &Fingerprint, bytes: &[u8], limit: u64, leash: &Leash) -> Result<Replaced> {
    place.with_parents(|folder| {
        let replaced = folder.stat_if_present(place.name())?;
        match replaced.as_ref().map(kind_of) {
            None | Some(FileType::RegularFile) => {}
            Some(FileType::Directory) => return Err(Errno::ISDIR.into()),
            Some(FileType::Symlink) => return Err(FileError::PathChanged),
            Some(_) => return Err(FileError::NotRegular(FileAction::Write)),
        }
        let mut staged = Staged::new(folder, bytes, replaced.map(|stat| Access::of(&stat).for_new_content()))?;

        let turn = Turn::wait_for(&[place]);
        let present = place.entry_if_present()?;
        if content_state(place, present.as_ref(), limit)? != *expected {
            return Err(FileError::ChangedSincePlan);
        }
        heed(leash)?;
        staged.publish(place.name(), present.is_some())?;
        drop(turn);
        staged.sync()
    })?;
    Ok(Replaced { path: place.shown(), size: bytes.len(), sha256: sha256_of(bytes) })
}
