//! Turns a description of what a change would do into a preview and warnings for its approver, and an undo snapshot.
//!
//! These make up the change's survey, which is taken when the change is planned, and again at its claim: the commit
//! that marks its task as running.

use melra_core::{
    adapter::{Preview, Survey, SurveyPurpose},
    operation::FileOp,
};
use rustix::io::Errno;

use super::{
    diff::DiffWriter,
    warnings::{ChangeWarning, find_introduced_marker, join_warnings, replacement_warnings},
};
use crate::file::{
    disk::{
        attributes::{check_write_access, is_read_only},
        checked_path::{CheckedPath, Entry},
    },
    error::{FileError, Result},
    paths::workspace::Workspace,
    snapshot::{
        capture::{ContentView, MAX_SNAPSHOT_BYTES, PathSnapshot},
        path_state::PathState,
        undo_snapshot::{ChangedPath, UndoSnapshot},
    },
    text::charset::to_utf8,
};

/// How a change would leave one path.
pub(crate) struct PredictedState<'a> {
    pub(crate) path: &'a CheckedPath,
    pub(crate) state_after: PathState,
    /// What would be written there. This is `Absent` where something only arrives by a move.
    pub(crate) written: ContentView<'a>,
}

impl<'a> PredictedState<'a> {
    /// Predicts that nothing is left at `path`.
    pub(crate) fn absent(path: &'a CheckedPath) -> Self {
        Self { path, state_after: PathState::default(), written: ContentView::Absent }
    }

    fn into_changed_path(self) -> ChangedPath {
        ChangedPath { path: self.path.display(), state_after: self.state_after }
    }
}

/// What is now at the path that a change would replace.
pub(crate) struct ReplacedEntry<'a> {
    pub(crate) entry: Option<Entry<'a>>,
    /// A copy of it, unless it cannot be captured.
    pub(crate) snapshot: Option<PathSnapshot>,
}

impl<'a> ReplacedEntry<'a> {
    pub(crate) fn read(path: &'a CheckedPath) -> Result<Self> {
        let entry = path.entry_if_present()?;
        Ok(Self { snapshot: PathSnapshot::capture(entry.as_ref()), entry })
    }

    /// The content of a regular file that could be captured.
    pub(crate) fn file_bytes(&self) -> Option<&[u8]> {
        self.snapshot.as_ref()?.view().file_bytes()
    }
}

/// All that one change would do.
pub(crate) struct PredictedChange<'a> {
    /// The path whose content is replaced. For a move, this is the destination.
    pub(crate) changed: PredictedState<'a>,
    /// For a move, the path that it starts from.
    pub(crate) move_source: Option<PredictedState<'a>>,
    /// The write or edit that supplies the new content, if there is one. Only such content is checked for redaction
    /// markers, since an agent may have copied it out of a redacted record.
    pub(crate) writer: Option<&'a FileOp>,
}

impl PredictedChange<'_> {
    /// Builds a survey that has the preview, the warnings and the undo snapshot. The caller adds the fingerprints.
    pub(crate) fn into_survey(self, workspace: &Workspace, purpose: SurveyPurpose) -> Result<Survey> {
        let replaced = ReplacedEntry::read(self.changed.path)?;
        self.into_survey_over(replaced, workspace, purpose)
    }

    /// Like [`Self::into_survey`], for a caller who has already read what the change replaces.
    pub(crate) fn into_survey_over(
        self,
        replaced: ReplacedEntry<'_>,
        workspace: &Workspace,
        purpose: SurveyPurpose,
    ) -> Result<Survey> {
        let ReplacedEntry { entry: replaced, snapshot: previous } = replaced;
        let before = previous.as_ref().map_or(ContentView::Uncaptured, PathSnapshot::view);
        let after = self.changed.written;

        let charset = self.writer.and_then(|writer| writer.options().charset);
        let old_text = before.file_bytes().map(|bytes| to_utf8(bytes, charset));
        let new_text = after.file_bytes().map(|bytes| to_utf8(bytes, charset));

        let mut diff = None;
        if purpose == SurveyPurpose::Planning {
            let decoded_before = old_text.as_deref().map_or(before, ContentView::File);
            let decoded_after = new_text.as_deref().map_or(after, ContentView::File);
            diff = Some(self.diff(decoded_before, decoded_after));
        }

        let mut warnings = Vec::new();
        if self.writer.is_some() {
            let old_text = old_text.as_deref().unwrap_or_default();
            warnings.extend(find_introduced_marker(old_text, new_text.as_deref().unwrap_or_default()));
        }
        if let Some(replaced) = replaced {
            warnings.extend(self.warnings_about(&replaced, before));
        }

        let undo_snapshot = self.into_undo_snapshot(workspace, previous)?;
        Ok(Survey {
            preview: diff.map(|diff| Preview { diff, undoable: undo_snapshot.is_some() }),
            caution: join_warnings(&warnings),
            // This field carries the undo snapshot, which is stored only with the claim.
            keepsake: undo_snapshot.filter(|_| purpose == SurveyPurpose::Claim).and_then(|snapshot| snapshot.encode()),
            ..Survey::default()
        })
    }

    fn diff(&self, before: ContentView<'_>, after: ContentView<'_>) -> String {
        let changed_path = self.changed.path.display();
        let mut diff = DiffWriter::default();
        if let Some(source) = &self.move_source {
            diff.write_rename(&source.path.display(), &changed_path);
        }
        diff.write_change(&changed_path, before, after);
        // Undoing a move that overwrote something puts that back at the path which it moves away from.
        if let Some(source) = &self.move_source {
            diff.write_change(&source.path.display(), ContentView::Absent, source.written);
        }
        diff.finish()
    }

    /// What this change would override or lose of `replaced`, whose content is `before`.
    fn warnings_about(&self, replaced: &Entry<'_>, before: ContentView<'_>) -> Vec<ChangeWarning> {
        if !replaced.kind().is_file() {
            return Vec::new();
        }
        if let Some(writer) = self.writer {
            return replacement_warnings(
                writer,
                replaced,
                before.file_bytes().unwrap_or_default(),
                self.written_bytes(),
            );
        }
        if self.move_source.is_some() && is_read_only(replaced) { vec![ChangeWarning::ReadOnly] } else { Vec::new() }
    }

    fn written_bytes(&self) -> &[u8] {
        self.changed.written.file_bytes().unwrap_or_default()
    }

    /// Returns `None` if the change could not be undone. `previous` is what it replaces, if that could be captured.
    fn into_undo_snapshot(self, workspace: &Workspace, previous: Option<PathSnapshot>) -> Result<Option<UndoSnapshot>> {
        let created_parents = self.changed.path.count_missing_parents()?.unwrap_or(0);
        let Some(previous) = previous else { return Ok(None) };
        // An undo could neither recognise a larger file nor keep it.
        if self.written_bytes().len() as u64 > MAX_SNAPSHOT_BYTES {
            return Ok(None);
        }

        let source_path = self.move_source.as_ref().map(|source| source.path);
        let paths = std::iter::once(self.changed.path).chain(source_path);
        let snapshot = UndoSnapshot {
            changed: self.changed.into_changed_path(),
            previous,
            created_parents,
            move_source: self.move_source.map(PredictedState::into_changed_path),
        };
        Ok(if snapshot.can_be_kept(workspace, paths) { Some(snapshot) } else { None })
    }
}

/// The survey of a change that would leave everything as it is.
pub(crate) fn survey_without_effect() -> Survey {
    Survey { preview: Some(Preview { diff: String::new(), undoable: false }), ..Survey::default() }
}

/// The survey of a change that is bound to fail with `obstacle`.
pub(crate) fn survey_with_obstacle(obstacle: FileError) -> Survey {
    Survey { obstacle: Some(obstacle.into()), ..survey_without_effect() }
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
