//! Turns a description of what a change would do into a preview and warnings for its approver, and an undo record.
//!
//! These make up the change's survey, which is taken when the change is planned, and again at its claim: the commit
//! that marks its task as running.

use melra_core::{
    adapter::{Preview, Survey, SurveyPurpose},
    operation::FileOp,
};
use rustix::io::Errno;

use super::{
    diff::{ContentView, DiffWriter},
    undo_record::ChangeOutline,
    warnings::{ChangeWarning, find_introduced_marker, join_warnings, replacement_warnings},
};
use crate::file::{
    actions::context::ActionContext,
    disk::{
        attributes::{check_write_access, is_read_only},
        checked_path::{CheckedPath, Entry},
        content::read_file,
    },
    error::{FileError, Result},
    snapshot::{
        record::{FileChanges, UndoRecord},
        state::PathContent,
    },
    text::charset::to_utf8,
};

/// A larger file that is replaced is not read for the preview.
const MAX_PREVIEWED_BYTES: u64 = 64 << 20;

/// What a change puts at its path.
#[derive(Clone, Copy)]
pub(crate) enum NewContent<'a> {
    Absent,
    File(&'a [u8]),
    EmptyFolder,
    /// Whatever is at this other path, which is then left free.
    MovedFrom(&'a CheckedPath),
}

/// What is now at the path that a change would replace.
pub(crate) struct ReplacedEntry<'a> {
    pub(crate) entry: Option<Entry<'a>>,
    /// The content of a regular file, unless it is too large or cannot be read.
    pub(crate) bytes: Option<Vec<u8>>,
}

impl<'a> ReplacedEntry<'a> {
    pub(crate) fn read(path: &'a CheckedPath) -> Result<Self> {
        let entry = path.entry_if_present()?;
        let bytes = entry.as_ref().and_then(|entry| read_file(entry, MAX_PREVIEWED_BYTES).ok()?);
        Ok(Self { entry, bytes })
    }
}

/// All that one change would do.
pub(crate) struct PredictedChange<'a> {
    /// The path whose content is replaced. For a move, this is the destination.
    pub(crate) path: &'a CheckedPath,
    pub(crate) new: NewContent<'a>,
}

impl PredictedChange<'_> {
    /// Builds a survey that has the preview, the warnings and the undo record. The caller adds the fingerprints.
    pub(crate) fn into_survey(self, context: &ActionContext<'_>, purpose: SurveyPurpose) -> Result<Survey> {
        let replaced = ReplacedEntry::read(self.path)?;
        self.into_survey_over(&replaced, context, purpose)
    }

    /// Like [`Self::into_survey`], for a caller who has already read what the change replaces.
    pub(crate) fn into_survey_over(
        self,
        replaced: &ReplacedEntry<'_>,
        context: &ActionContext<'_>,
        purpose: SurveyPurpose,
    ) -> Result<Survey> {
        let old_text = replaced.bytes.as_deref().map(|bytes| to_utf8(bytes, context.charset()));
        let mut new_text = None;
        let mut warnings = Vec::new();
        if let NewContent::File(bytes) = self.new {
            // An agent may have copied this content out of a redacted record.
            let new_text = new_text.insert(to_utf8(bytes, context.charset()));
            warnings.extend(find_introduced_marker(old_text.as_deref().unwrap_or_default(), new_text));
        }
        warnings.extend(self.warnings_about(replaced, context.operation));

        let outline = ChangeOutline::read(&self, replaced, context)?;
        let mut survey = Survey { caution: join_warnings(&warnings), ..Survey::default() };
        if purpose == SurveyPurpose::Planning {
            let diff = self.diff(&outline, old_text.as_deref(), new_text.as_deref());
            survey.preview = Some(Preview { diff, undoable: outline.is_undoable(context) });
        } else {
            survey.keepsake = outline.into_record(context)?;
        }
        Ok(survey)
    }

    fn diff(&self, outline: &ChangeOutline<'_>, old_text: Option<&[u8]>, new_text: Option<&[u8]>) -> String {
        let path = self.path.display();
        let mut diff = DiffWriter::default();
        let paths_below = outline.replaced_tree().paths_below();
        let before = match (old_text, outline.replaced_tree().top_state().map(|state| &state.content)) {
            (Some(text), _) => ContentView::File(text),
            (None, Some(PathContent::Link(target))) => ContentView::Link(target),
            (None, Some(PathContent::Folder)) => ContentView::Folder(&paths_below),
            (None, _) if outline.replaces_anything() => ContentView::Uncaptured,
            (None, _) => ContentView::Absent,
        };
        let after = match self.new {
            NewContent::Absent => ContentView::Absent,
            NewContent::File(bytes) => ContentView::File(new_text.unwrap_or(bytes)),
            NewContent::EmptyFolder => ContentView::Folder(&[]),
            NewContent::MovedFrom(source) => {
                diff.write_rename(&source.display(), &path);
                ContentView::Absent
            }
        };
        diff.write_change(&path, before, after);
        diff.finish()
    }

    /// What this change would override or lose of a file that it replaces.
    fn warnings_about(&self, replaced: &ReplacedEntry<'_>, operation: &FileOp) -> Vec<ChangeWarning> {
        let Some(entry) = replaced.entry.as_ref().filter(|entry| entry.kind().is_file()) else { return Vec::new() };
        match self.new {
            NewContent::File(bytes) => {
                replacement_warnings(operation, entry, replaced.bytes.as_deref().unwrap_or_default(), bytes)
            }
            NewContent::MovedFrom(_) if is_read_only(entry) => vec![ChangeWarning::ReadOnly],
            _ => Vec::new(),
        }
    }
}

/// The survey of a change that would leave everything as it is.
pub(crate) fn survey_without_effect() -> Result<Survey> {
    let keepsake = Some(UndoRecord::Files(FileChanges::default()).encode()?);
    Ok(Survey { preview: Some(empty_preview()), keepsake, ..Survey::default() })
}

/// The survey of a change that is bound to fail with `obstacle`.
pub(crate) fn survey_with_obstacle(obstacle: FileError) -> Survey {
    Survey { obstacle: Some(obstacle.into()), preview: Some(empty_preview()), ..Survey::default() }
}

fn empty_preview() -> Preview {
    Preview { diff: String::new(), undoable: false }
}

/// Fails if the folder that holds `path` is known to refuse changes.
///
/// A folder that is yet to be made, or cannot be opened, is left for the change itself to judge.
pub(crate) fn check_parent_writable(path: &CheckedPath) -> Result<()> {
    let Ok(parent) = path.open_parent() else { return Ok(()) };
    match check_write_access(&parent, ".".as_ref()) {
        Err(errno @ (Errno::ACCESS | Errno::ROFS)) => Err(errno.into()),
        _ => Ok(()),
    }
}
