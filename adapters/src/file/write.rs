//! Replacing a file, if it is still what the writer saw.

use std::borrow::Cow;

use melra_core::{
    adapter::{DispatchHandle, Fingerprint, Permit},
    charset::Charset,
    operation::{
        FileOp,
        file::{Edit, FileAction},
    },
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
    staged::{Access, Staged},
    survey::{content_state, fingerprint},
    text,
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

pub(super) fn bytes_of(write: &FileOp, limit: u64) -> Result<Cow<'_, [u8]>> {
    let bytes = write.written_bytes().map_err(FileError::Content)?;
    if bytes.len() as u64 > limit { Err(FileError::Content(Refusal::FileTooLarge(limit))) } else { Ok(bytes) }
}

/// The state of the file, and what the edits make of it.
pub(super) fn edited_bytes(
    place: &Place,
    edits: &[Edit],
    charset: Option<Charset>,
    limit: u64,
    leash: &DispatchHandle,
) -> Result<(Fingerprint, Vec<u8>)> {
    let before = bytes_in(&place.entry()?, limit)?.ok_or(FileError::NotRegular(FileAction::Edit))?;
    Ok((fingerprint(&[(place, &sha256_of(&before))]), text::edited(&before, edits, charset, limit, leash)?))
}

/// Refuses a write that may only create its file, if the file is there.
pub(super) fn check_overwrite(write: &FileOp, place: &Place) -> Result<()> {
    if write.options().only_creates() && place.entry_if_present()?.is_some() {
        Err(FileError::FileExists)
    } else {
        Ok(())
    }
}

/// A write replaces only what its writer saw at planning.
pub(super) fn write(
    place: &Place,
    write: &FileOp,
    permit: &Permit,
    limit: u64,
    leash: &DispatchHandle,
) -> Result<Written> {
    check_overwrite(write, place)?;
    let bytes = &bytes_of(write, limit)?;
    let planned = permit.state_at_planning().filter(|planned| permit.state_at_claim() == Some(planned));
    let file = replace_if(place, planned.ok_or(FileError::ChangedSincePlan)?, bytes, limit, leash)?;
    Ok(Written { written: true, file })
}

/// An edit goes into the file as it is at the claim, so what others changed elsewhere in it since planning stays.
pub(super) fn edit(
    place: &Place,
    edits: &[Edit],
    charset: Option<Charset>,
    permit: &Permit,
    limit: u64,
    leash: &DispatchHandle,
) -> Result<Edited> {
    let (state, bytes) = edited_bytes(place, edits, charset, limit, leash)?;
    if permit.state_at_claim() != Some(&state) {
        return Err(FileError::ChangedSincePlan);
    }
    Ok(Edited { edited: true, file: replace_if(place, &state, &bytes, limit, leash)? })
}

pub(super) fn check_replaceable(kind: FileType) -> Result<()> {
    match kind {
        FileType::RegularFile => Ok(()),
        FileType::Directory => Err(Errno::ISDIR.into()),
        FileType::Symlink => Err(FileError::PathChanged),
        _ => Err(FileError::NotRegular(FileAction::Write)),
    }
}

fn replace_if(
    place: &Place,
    expected: &Fingerprint,
    bytes: &[u8],
    limit: u64,
    leash: &DispatchHandle,
) -> Result<Replaced> {
    place.with_parents(|folder| {
        let replaced = folder.stat_if_present(place.name())?;
        if let Some(replaced) = &replaced {
            check_replaceable(kind_of(replaced))?;
        }
        let access = replaced.map(|stat| Access::of(&stat).for_new_content());
        let mut staged = Staged::new(folder, bytes, access, replaced.map(|_| place.name()))?;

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
