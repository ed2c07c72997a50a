//! The state of what a change touches, now and once it is done, so that a crash between the two can be settled.
//!
//! Fingerprints outlive the process and even a reboot. So they hold no device numbers, and changing their form turns
//! every interrupted change into a parked one.

use melra_core::{
    adapter::{Fingerprint, Survey},
    operation::FileOp,
};
use rustix::fs::{FileType, Stat};
use sha2::{Digest, Sha256};

use super::{
    change::check_move,
    error::{FileError, Result},
    folder::kind_of,
    look::{digest, sha256_of},
    place::{Entry, Place},
    workspace::Workspace,
    write::bytes_of,
};

const ABSENT: &str = "absent";
const DIRECTORY: &str = "directory";

/// The present state, and the intended one unless the change is bound to fail.
type States = (Fingerprint, Option<Fingerprint>);

pub(super) fn survey(workspace: &Workspace, operation: &FileOp) -> Result<Survey> {
    let places = workspace.places(operation)?;
    let (place, targets, limit) = (&places.path, places.targets(), workspace.max_file_bytes);
    let (state, intended) = match operation {
        FileOp::List { .. } | FileOp::Read { .. } | FileOp::Stat { .. } | FileOp::Hash { .. } => {
            return Ok(Survey { targets, ..Survey::default() });
        }
        FileOp::Write { content, encoding, .. } => of_write(place, &bytes_of(content, *encoding, limit)?, limit)?,
        FileOp::Move { overwrite, .. } => of_move(place, places.destination()?, *overwrite)?,
        FileOp::Delete { recursive, .. } => of_delete(place, *recursive)?,
        FileOp::Mkdir { recursive, .. } => of_mkdir(place, *recursive)?,
    };
    Ok(Survey { targets, state: Some(state), intended, ..Survey::default() })
}

/// What a write would replace. Missing parents are left out, or one write into a new folder would spoil the next.
pub(super) fn content_state(place: &Place, entry: Option<&Entry<'_>>, limit: u64) -> Result<Fingerprint> {
    let Some(entry) = entry else { return Ok(fingerprint(&[(place, ABSENT)])) };
    let state = match digest(entry, limit) {
        Ok(Some((_, sha256))) => sha256,
        Ok(None) | Err(FileError::TooLarge(_)) => identity(&entry.stat),
        Err(error) => return Err(error),
    };
    Ok(fingerprint(&[(place, &state)]))
}

fn of_write(place: &Place, bytes: &[u8], limit: u64) -> Result<States> {
    let entry = place.entry_if_present()?;
    let possible = match &entry {
        Some(entry) => entry.kind().is_file(),
        None => place.missing_parents()?.is_some(),
    };
    let intended = possible.then(|| fingerprint(&[(place, &sha256_of(bytes))]));
    Ok((content_state(place, entry.as_ref(), limit)?, intended))
}

fn of_move(from: &Place, to: &Place, overwrite: bool) -> Result<States> {
    let (source, replaced) = (from.entry_if_present()?, to.entry_if_present()?);
    let state_of = |entry: &Option<Entry<'_>>| entry.as_ref().map_or(ABSENT.into(), |entry| identity(&entry.stat));
    let possible = source.as_ref().is_some_and(|it| check_move(from, it, to, replaced.as_ref(), overwrite).is_ok())
        && to.missing_parents()?.is_some();
    let intended = possible.then(|| fingerprint(&[(from, ABSENT), (to, &state_of(&source))]));
    Ok((fingerprint(&[(from, &state_of(&source)), (to, &state_of(&replaced))]), intended))
}

fn of_delete(place: &Place, recursive: bool) -> Result<States> {
    let gone = fingerprint(&[(place, ABSENT)]);
    let (state, possible) = match place.entry_if_present()? {
        None => return Ok((gone, None)),
        Some(entry) if entry.kind().is_dir() && recursive => (tree_state(&entry)?, true),
        Some(entry) => (identity(&entry.stat), !entry.kind().is_dir()),
    };
    Ok((fingerprint(&[(place, &state)]), possible.then_some(gone)))
}

fn of_mkdir(place: &Place, recursive: bool) -> Result<States> {
    let (state, possible) = match place.entry_if_present()? {
        Some(entry) if entry.kind().is_dir() => (DIRECTORY.into(), recursive),
        Some(entry) => (identity(&entry.stat), false),
        None => match place.missing_parents()? {
            Some(missing) => (format!("{ABSENT} with {missing} parents"), recursive || missing == 0),
            None => (ABSENT.into(), false),
        },
    };
    Ok((fingerprint(&[(place, &state)]), possible.then(|| fingerprint(&[(place, DIRECTORY)]))))
}

/// Names each place too, so that a link which has come to lead elsewhere matches nothing recorded.
fn fingerprint(states: &[(&Place, &str)]) -> Fingerprint {
    Fingerprint(states.iter().map(|(place, state)| format!("{state} at {}\0", place.shown())).collect())
}

/// What tells one entry from another, and survives a rename.
fn identity(stat: &Stat) -> String {
    match kind_of(stat) {
        FileType::Directory => format!("{DIRECTORY} {}", stat.st_ino),
        _ => {
            format!("inode {} of {} bytes from {}.{:09}", stat.st_ino, stat.st_size, stat.st_mtime, stat.st_mtime_nsec)
        }
    }
}

/// Changes if any entry below goes. It is a sum, because a folder's entries come in no fixed order.
fn tree_state(top: &Entry<'_>) -> Result<String> {
    let mut sum = 0_u128;
    top.folder.walk(top.name, top.kind(), &mut |_, name, _| {
        let hash = Sha256::digest(name.as_encoded_bytes());
        sum = sum.wrapping_add(hash.first_chunk().copied().map_or(1, u128::from_le_bytes));
        Ok(())
    })?;
    Ok(format!("{} holding {sum:x}", identity(&top.stat)))
}
