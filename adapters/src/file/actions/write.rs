//! The `write` and `edit` actions. Both replace a file atomically, and only if it is still what was surveyed.
//!
//! A survey predicts what a change would do, and changes nothing. A change is surveyed when it is planned, and again at
//! its claim: the commit that marks its task as running. An obstacle is an error with which the change is bound to
//! fail.

use std::borrow::Cow;

use melra_core::{
    adapter::{Fingerprint, Permit, Survey, SurveyPurpose},
    operation::file::{Edit, FileAction},
    refusal::Refusal,
};
use rustix::{fs::FileType, io::Errno};
use serde::Serialize;

use super::context::ActionContext;
use crate::file::{
    disk::{
        attributes::OwnerAndMode,
        content::{read_file, sha256_hex},
        folder::file_type,
        staged_file::StagedFile,
    },
    error::{FileError, Result, check_not_stopped},
    locks::path_lock::PathLock,
    survey::{
        fingerprint::{content_fingerprint, fingerprint},
        prediction::{NewContent, PredictedChange, ReplacedEntry, check_parent_writable, survey_with_obstacle},
    },
    text::charset::apply_edits,
};

#[derive(Serialize)]
pub(super) struct WriteResult {
    written: bool,
    #[serde(flatten)]
    file: NewFile,
}

#[derive(Serialize)]
pub(super) struct EditResult {
    edited: bool,
    #[serde(flatten)]
    file: NewFile,
}

/// Describes the file that a write or an edit has left.
#[derive(Serialize)]
struct NewFile {
    path: String,
    size: usize,
    sha256: String,
}

/// The outcome of applying edits in memory.
struct EditedContent {
    /// The fingerprint of the content that the edits were applied to.
    original_state: Fingerprint,
    bytes: Vec<u8>,
}

/// Writes the file, unless it has changed since the write was planned.
pub(super) fn perform_write(context: &ActionContext<'_>, permit: &Permit) -> Result<WriteResult> {
    check_overwrite_allowed(context)?;
    let bytes = bytes_to_write(context)?;
    let Some(planned) = permit.state_at_planning() else { return Err(FileError::ChangedSincePlan) };
    if permit.state_at_claim() != Some(planned) {
        return Err(FileError::ChangedSincePlan);
    }
    Ok(WriteResult { written: true, file: replace_if_unchanged(context, planned, &bytes)? })
}

/// Edits the file as it was at the claim, and so keeps what others have changed elsewhere in it since planning.
pub(super) fn perform_edit(context: &ActionContext<'_>, edits: &[Edit], permit: &Permit) -> Result<EditResult> {
    let edited = edit_in_memory(context, edits)?;
    if permit.state_at_claim() != Some(&edited.original_state) {
        return Err(FileError::ChangedSincePlan);
    }
    Ok(EditResult { edited: true, file: replace_if_unchanged(context, &edited.original_state, &edited.bytes)? })
}

pub(super) fn survey_write(context: &ActionContext<'_>, purpose: SurveyPurpose) -> Result<Survey> {
    if purpose == SurveyPurpose::Recovery {
        return Ok(Survey { state: Some(current_state(context)?), ..Survey::default() });
    }
    let bytes = bytes_to_write(context)?;
    let allowed = context.check_expected_hash().and_then(|()| check_overwrite_allowed(context));
    let replaced = ReplacedEntry::read(context.path())?;
    let state = Some(match replaced.bytes.as_deref() {
        // The file has just been read, so it need not be read again to be hashed.
        Some(content) if content.len() as u64 <= context.max_file_bytes() => {
            fingerprint(&[(context.path(), &sha256_hex(content))])
        }
        _ => content_fingerprint(context.path(), replaced.entry.as_ref(), context.max_file_bytes())?,
    });
    match allowed {
        Ok(()) => Ok(Survey { state, ..survey_new_content(context, replaced, &bytes, purpose)? }),
        Err(obstacle) => Ok(Survey { state, ..survey_with_obstacle(obstacle) }),
    }
}

pub(super) fn survey_edit(context: &ActionContext<'_>, edits: &[Edit], purpose: SurveyPurpose) -> Result<Survey> {
    if purpose == SurveyPurpose::Recovery {
        return Ok(Survey { state: Some(current_state(context)?), ..Survey::default() });
    }
    match context.check_expected_hash().and_then(|()| edit_in_memory(context, edits)) {
        Ok(edited) => {
            let survey = survey_new_content(context, ReplacedEntry::read(context.path())?, &edited.bytes, purpose)?;
            Ok(Survey { state: Some(edited.original_state), ..survey })
        }
        Err(obstacle) => Ok(Survey { state: Some(current_state(context)?), ..survey_with_obstacle(obstacle) }),
    }
}

fn current_state(context: &ActionContext<'_>) -> Result<Fingerprint> {
    let path = context.path();
    content_fingerprint(path, path.entry_if_present()?.as_ref(), context.max_file_bytes())
}

/// Predicts what giving the file these `bytes` would do. The caller adds the present state.
fn survey_new_content(
    context: &ActionContext<'_>,
    replaced: ReplacedEntry<'_>,
    bytes: &[u8],
    purpose: SurveyPurpose,
) -> Result<Survey> {
    let path = context.path();
    let possible = match &replaced.entry {
        Some(entry) => check_replaceable(entry.kind()),
        None => path.check_parents_can_be_created(),
    };
    if let Err(obstacle) = possible.and_then(|()| check_parent_writable(path)) {
        return Ok(survey_with_obstacle(obstacle));
    }

    // Only the claim stores the hash.
    let intended = (purpose == SurveyPurpose::Claim).then(|| fingerprint(&[(path, &sha256_hex(bytes))]));
    let change = PredictedChange { path, new: NewContent::File(bytes) };
    Ok(Survey { intended, ..change.into_survey_over(&replaced, context, purpose)? })
}

/// The content of a write, decoded from base64 or encoded in its charset.
fn bytes_to_write<'a>(context: &ActionContext<'a>) -> Result<Cow<'a, [u8]>> {
    let bytes = context.operation.written_bytes().map_err(FileError::InvalidContent)?;
    if bytes.len() as u64 > context.max_file_bytes() {
        return Err(FileError::InvalidContent(Refusal::FileTooLarge(context.max_file_bytes())));
    }
    Ok(bytes)
}

fn edit_in_memory(context: &ActionContext<'_>, edits: &[Edit]) -> Result<EditedContent> {
    let path = context.path();
    let max_bytes = context.max_file_bytes();
    let original = read_file(&path.entry()?, max_bytes)?.ok_or(FileError::NotRegularFile(FileAction::Edit))?;
    Ok(EditedContent {
        original_state: fingerprint(&[(path, &sha256_hex(&original))]),
        bytes: apply_edits(&original, edits, context.charset(), max_bytes, context.handle)?,
    })
}

/// Refuses a write that may only create its file, if the file is there.
fn check_overwrite_allowed(context: &ActionContext<'_>) -> Result<()> {
    if context.operation.options().only_creates() && context.path().entry_if_present()?.is_some() {
        return Err(FileError::FileExists);
    }
    Ok(())
}

/// Only a regular file may be given new content.
fn check_replaceable(kind: FileType) -> Result<()> {
    match kind {
        FileType::RegularFile => Ok(()),
        FileType::Directory => Err(Errno::ISDIR.into()),
        FileType::Symlink => Err(FileError::PathChanged),
        _ => Err(FileError::NotRegularFile(FileAction::Write)),
    }
}

/// Durably gives the file these `bytes`, if it is still in the `expected` state at the last moment.
fn replace_if_unchanged(context: &ActionContext<'_>, expected: &Fingerprint, bytes: &[u8]) -> Result<NewFile> {
    let path = context.path();
    path.with_parents_created(|parent| {
        let mut staged = match parent.stat_if_present(path.name())? {
            Some(replaced) => {
                check_replaceable(file_type(&replaced))?;
                let owner_and_mode = OwnerAndMode::from_stat(&replaced).for_new_content();
                StagedFile::new(parent, bytes, Some(owner_and_mode), Some(path.name()))?
            }
            None => StagedFile::new(parent, bytes, None, None)?,
        };

        // The lock covers only the last check and the rename. The syncs before and after it are slow.
        let lock = PathLock::acquire(&[path]);
        let existing = path.entry_if_present()?;
        if content_fingerprint(path, existing.as_ref(), context.max_file_bytes())? != *expected {
            return Err(FileError::ChangedSincePlan);
        }
        check_not_stopped(context.handle)?;
        staged.publish(path.name(), existing.is_some())?;
        drop(lock);

        staged.sync()
    })?;
    Ok(NewFile { path: path.display(), size: bytes.len(), sha256: sha256_hex(bytes) })
}
