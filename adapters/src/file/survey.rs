//! The state of what a change touches, now and once it is done, so that a crash between the two can be settled.
//!
//! Fingerprints outlive the process and even a reboot. So they hold no device numbers, and changing their form turns
//! every interrupted change into a parked one.

use melra_core::{
    adapter::{DispatchHandle, Fingerprint, Preview, Survey, SurveyPurpose},
    operation::FileOp,
};
use rustix::{
    fs::{FileType, Stat},
    io::Errno,
};
use sha2::{Digest, Sha256};

use super::{
    change::check_move,
    check_hash,
    error::{FileError, Result},
    folder::kind_of,
    forecast::{Change, Fate},
    look::digest,
    place::{Entry, Place},
    properties::may_write,
    snapshot::{Mark, Shape, View},
    staged::Access,
    workspace::{Places, Workspace},
    write::{bytes_of, check_overwrite, check_replaceable, edited_bytes},
};

const ABSENT: &str = "absent";
const DIRECTORY: &str = "directory";

/// The present state, and the intended one or why the change is bound to fail.
type States = (Fingerprint, Result<Fingerprint>);

/// Of any change but an undo.
pub(super) fn survey(
    workspace: &Workspace,
    operation: &FileOp,
    places: &Places,
    purpose: SurveyPurpose,
    leash: &DispatchHandle,
) -> Result<Survey> {
    let place = &places.path;
    let limit = workspace.max_file_bytes;
    let content_now = || content_state(place, place.entry_if_present()?.as_ref(), limit);
    let allowed = check_hash(workspace, place, operation.expected_sha256());
    let (state, rest) = match operation.without_options() {
        FileOp::Write { .. } | FileOp::Edit { .. } if purpose == SurveyPurpose::Recovery => {
            (content_now()?, Survey::default())
        }
        FileOp::Write { .. } => {
            let bytes = bytes_of(operation, limit)?;
            match allowed.and_then(|()| check_overwrite(operation, place)) {
                Ok(()) => (content_now()?, of_content(workspace, operation, place, &bytes, purpose)?),
                Err(obstacle) => (content_now()?, obstructed(obstacle)),
            }
        }
        FileOp::Edit { edits, .. } => {
            match allowed.and_then(|()| edited_bytes(place, edits, operation.options().charset, limit, leash)) {
                Ok((state, bytes)) => (state, of_content(workspace, operation, place, &bytes, purpose)?),
                Err(obstacle) => (content_now()?, obstructed(obstacle)),
            }
        }
        _ => {
            let (state, intended) = of_reshaping(operation, places)?;
            let rest = match allowed.and(intended) {
                _ if purpose == SurveyPurpose::Recovery => Survey::default(),
                Err(obstacle) => obstructed(obstacle),
                Ok(intended) if intended == state => Survey { intended: Some(intended), ..futile() },
                Ok(intended) => match places.all().into_iter().try_for_each(check_folder_writable) {
                    Ok(()) => {
                        let forecast = reshaping(operation, places)?.forecast(workspace, purpose)?;
                        Survey { intended: Some(intended), ..forecast }
                    }
                    Err(obstacle) => obstructed(obstacle),
                },
            };
            (state, rest)
        }
    };
    Ok(Survey { targets: places.targets(), state: Some(state), ..rest })
}

/// A folder that is yet to be made, or cannot be opened, is left for the change itself to judge.
fn check_folder_writable(place: &Place) -> Result<()> {
    match place.parent().map(|folder| may_write(&folder, ".".as_ref())) {
        Ok(Err(errno @ (Errno::ACCESS | Errno::ROFS))) => Err(errno.into()),
        _ => Ok(()),
    }
}

/// Of a change that is bound to fail, or to change nothing.
fn futile() -> Survey {
    Survey { preview: Some(Preview { diff: String::new(), undoable: false }), ..Survey::default() }
}

pub(super) fn obstructed(obstacle: FileError) -> Survey {
    Survey { obstacle: Some(obstacle.into()), ..futile() }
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

fn of_content(
    workspace: &Workspace,
    author: &FileOp,
    place: &Place,
    bytes: &[u8],
    purpose: SurveyPurpose,
) -> Result<Survey> {
    let replaced = place.entry_if_present()?;
    let possible = match &replaced {
        Some(entry) => check_replaceable(entry.kind()),
        None => count_missing_parents(place).map(drop),
    };
    if let Err(obstacle) = possible.and_then(|()| check_folder_writable(place)) {
        return Ok(obstructed(obstacle));
    }
    let permissions = replaced.map(|entry| Access::of(&entry.stat).permissions());
    let left = Mark { shape: Shape::of_file(bytes), permissions };
    let intended = Some(fingerprint(&[(place, &left.shape.to_string())]));
    let change = Change { spot: Fate { place, left, written: View::File(bytes) }, origin: None, author: Some(author) };
    Ok(Survey { intended, ..change.forecast(workspace, purpose)? })
}

/// For a move, delete or mkdir.
pub(super) fn of_reshaping(operation: &FileOp, places: &Places) -> Result<States> {
    match operation {
        FileOp::Move { overwrite, .. } => of_move(&places.path, places.destination()?, *overwrite),
        FileOp::Delete { recursive, .. } => of_delete(&places.path, *recursive),
        FileOp::Mkdir { recursive, .. } => of_mkdir(&places.path, *recursive),
        _ => Err(FileError::WrongKind),
    }
}

fn reshaping<'a>(operation: &FileOp, places: &'a Places) -> Result<Change<'a>> {
    let place = &places.path;
    let (spot, origin) = match operation {
        FileOp::Move { .. } => {
            let left = Mark::of(place.entry_if_present()?.as_ref());
            (Fate { place: places.destination()?, left, written: View::Absent }, Some(Fate::emptied(place)))
        }
        FileOp::Mkdir { .. } => (Fate { place, left: Mark::of_new_folder(), written: View::Folder(&[]) }, None),
        _ => (Fate::emptied(place), None),
    };
    Ok(Change { spot, origin, author: None })
}

fn of_move(from: &Place, to: &Place, overwrite: bool) -> Result<States> {
    let source = from.entry_if_present()?;
    let replaced = to.entry_if_present()?;
    let state_of = |entry: &Option<Entry<'_>>| entry.as_ref().map_or(ABSENT.into(), |entry| identity(&entry.stat));
    let possible = from
        .entry()
        .and_then(|source| check_move(from, &source, to, replaced.as_ref(), overwrite))
        .and_then(|()| count_missing_parents(to));
    let intended = possible.map(|_| fingerprint(&[(from, ABSENT), (to, &state_of(&source))]));
    Ok((fingerprint(&[(from, &state_of(&source)), (to, &state_of(&replaced))]), intended))
}

fn of_delete(place: &Place, recursive: bool) -> Result<States> {
    let gone = fingerprint(&[(place, ABSENT)]);
    let (state, intended) = match place.entry() {
        Err(absence) if absence.is_absence() => return Ok((gone, Err(absence))),
        Err(error) => return Err(error),
        Ok(entry) if entry.kind().is_dir() && recursive => (tree_state(&entry)?, Ok(gone)),
        Ok(entry) if entry.kind().is_dir() => (identity(&entry.stat), Err(FileError::NeedsRecursive)),
        Ok(entry) => (identity(&entry.stat), Ok(gone)),
    };
    Ok((fingerprint(&[(place, &state)]), intended))
}

fn of_mkdir(place: &Place, recursive: bool) -> Result<States> {
    let (state, obstacle) = match place.entry_if_present()? {
        Some(entry) if entry.kind().is_dir() => (DIRECTORY.into(), (!recursive).then_some(Errno::EXIST)),
        Some(entry) => (identity(&entry.stat), Some(Errno::EXIST)),
        None => match place.missing_parents()? {
            Some(missing) => {
                (format!("{ABSENT} with {missing} parents"), (!recursive && missing > 0).then_some(Errno::NOENT))
            }
            None => (ABSENT.into(), Some(Errno::NOTDIR)),
        },
    };
    let intended = match obstacle {
        Some(errno) => Err(errno.into()),
        None => Ok(fingerprint(&[(place, DIRECTORY)])),
    };
    Ok((fingerprint(&[(place, &state)]), intended))
}

/// An error if a file is in their way.
fn count_missing_parents(place: &Place) -> Result<usize> {
    Ok(place.missing_parents()?.ok_or(Errno::NOTDIR)?)
}

/// Names each place too, so that a link which has come to lead elsewhere matches nothing recorded.
pub(super) fn fingerprint(states: &[(&Place, &str)]) -> Fingerprint {
    Fingerprint(states.iter().map(|(place, state)| format!("{state} at {}\0", place.shown())).collect())
}

/// What tells one entry from another, and survives a rename.
pub(super) fn identity(stat: &Stat) -> String {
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
