//! The `undo` action, which takes a change back if its paths are still as the change left them.
//!
//! The undo snapshot is what was saved of the original change. A survey predicts what a change would do, and changes
//! nothing.

use melra_core::{
    adapter::{DispatchHandle, Fingerprint, Survey, SurveyPurpose},
    operation::file::{RestoredEntry, UndoResult},
    task::undo::LoadedSnapshot,
};
use rustix::fs::FileType;

use super::{delete::remove_tree, rename::rename_while_locked};
use crate::file::{
    disk::{
        checked_path::CheckedPath,
        content::{check_expected_hash, sha256_hex},
    },
    error::{FileError, Result, check_not_stopped},
    locks::path_lock::PathLock,
    paths::{resolve::LastLink, workspace::Workspace},
    snapshot::{
        capture::ContentView,
        path_state::PathState,
        restore::StagedRestore,
        undo_snapshot::{ChangedPath, UndoSnapshot},
    },
    survey::{
        fingerprint::fingerprint,
        prediction::{PredictedChange, PredictedState, survey_with_obstacle},
    },
};

/// The undo of one change, with the paths of its snapshot resolved and checked.
pub(crate) struct Undo {
    /// The target of the task that is being undone, which the undo's task takes over.
    original_target: String,
    snapshot: UndoSnapshot,
    /// The path whose content the change replaced.
    changed_path: CheckedPath,
    /// For a move, the path that the content came from and goes back to.
    move_source: Option<CheckedPath>,
    /// The hash that the request expects of the file as it is now.
    expected_sha256: Option<String>,
}

/// What is at the undo's paths now.
struct CurrentStates {
    changed_path: PathState,
    move_source: Option<PathState>,
}

impl Undo {
    pub(super) fn new(workspace: &Workspace, stored: LoadedSnapshot, expected_sha256: Option<&str>) -> Result<Self> {
        let snapshot = UndoSnapshot::decode(&stored.keepsake)?;
        let check_stored_path = |ChangedPath { path, .. }: &ChangedPath| {
            match workspace.check_path(path, snapshot.path_use(), LastLink::Keep) {
                Ok(checked) if checked.display() == *path => Ok(checked),
                // A folder on the way has become a link.
                Ok(_) | Err(FileError::DanglingLink) => Err(FileError::UndoConflict(path.clone())),
                Err(error) => Err(error),
            }
        };
        let changed_path = check_stored_path(&snapshot.changed)?;
        let move_source = snapshot.move_source.as_ref().map(check_stored_path).transpose()?;
        let expected_sha256 = expected_sha256.map(str::to_owned);
        Ok(Self { original_target: stored.target, snapshot, changed_path, move_source, expected_sha256 })
    }

    /// The undo's paths, in the order in which the original change named them.
    pub(super) fn paths(&self) -> Vec<&CheckedPath> {
        self.move_source.iter().chain([&self.changed_path]).collect()
    }

    fn targets(&self) -> Vec<String> {
        self.paths().into_iter().map(CheckedPath::display).collect()
    }

    pub(super) fn survey(&self, workspace: &Workspace, purpose: SurveyPurpose) -> Result<Survey> {
        let current = self.read_states()?;
        let state = Some(self.fingerprint(&current.changed_path, current.move_source.as_ref()));
        let prediction = match purpose {
            SurveyPurpose::Recovery => Survey::default(),
            SurveyPurpose::Planning | SurveyPurpose::Claim => self.predict(workspace, current, purpose)?,
        };
        Ok(Survey { targets: self.targets(), target: Some(self.original_target.clone()), state, ..prediction })
    }

    /// The part of the survey that says what the undo would do, or why it cannot run.
    fn predict(&self, workspace: &Workspace, current: CurrentStates, purpose: SurveyPurpose) -> Result<Survey> {
        let move_back_to = match self.check_conflicts(workspace, &current) {
            Ok(move_back_to) => move_back_to,
            Err(obstacle) => return Ok(survey_with_obstacle(obstacle)),
        };
        let previous = &self.snapshot.previous;
        let state_after = PathState::of_snapshot(previous);
        let intended = Some(self.fingerprint(&state_after, Some(&self.snapshot.changed.state_after)));

        let restored = PredictedState { path: &self.changed_path, state_after, written: previous.view() };
        let change = match move_back_to {
            // The undo of a move is itself a move, in the other direction.
            Some(path) => PredictedChange {
                changed: PredictedState { path, state_after: current.changed_path, written: ContentView::Absent },
                move_source: Some(restored),
                writer: None,
            },
            None => PredictedChange { changed: restored, move_source: None, writer: None },
        };
        Ok(Survey { intended, ..change.into_survey(workspace, purpose)? })
    }

    pub(super) fn perform(&self, workspace: &Workspace, handle: &DispatchHandle) -> Result<UndoResult> {
        if self.snapshot.previous.is_absent() {
            self.clear_changed_path(workspace, handle)?;
        } else {
            self.restore_previous_content(workspace, handle)?;
        }
        self.describe_result(workspace).map_err(FileError::after_change_began)
    }

    /// Undoes a change that put something where there was nothing, and removes the parents that it created.
    fn clear_changed_path(&self, workspace: &Workspace, handle: &DispatchHandle) -> Result<()> {
        let _lock = PathLock::acquire(&self.paths());
        let has_moved_back = self.check_and_move_back(workspace, &self.read_states()?, handle)?;
        if !has_moved_back {
            remove_tree(&self.changed_path.entry()?, handle)?;
        }
        self.changed_path.remove_empty_parents(self.snapshot.created_parents).map_err(FileError::after_change_began)
    }

    /// Undoes a change that replaced or deleted something.
    fn restore_previous_content(&self, workspace: &Workspace, handle: &DispatchHandle) -> Result<()> {
        let name = self.changed_path.name();
        self.changed_path.with_parents_created(|parent| {
            // After a move, the file that is there now is another one, whose attributes do not belong to the old.
            let attributes_from = if self.move_source.is_none() { Some(name) } else { None };
            let staged = StagedRestore::new(parent, name, &self.snapshot.previous, attributes_from, handle)?;

            let _lock = PathLock::acquire(&self.paths());
            let current = self.read_states()?;
            let has_moved_back = self.check_and_move_back(workspace, &current, handle)?;
            if has_moved_back {
                staged.publish(name, false).map_err(FileError::after_change_began)
            } else {
                staged.publish(name, !current.changed_path.is_absent())
            }
        })
    }

    /// Makes the last checks, and moves back what came to the changed path by a move.
    ///
    /// Returns whether it moved anything. The caller must hold the [`PathLock`] of the undo's paths.
    fn check_and_move_back(
        &self,
        workspace: &Workspace,
        current: &CurrentStates,
        handle: &DispatchHandle,
    ) -> Result<bool> {
        let Some(move_source) = self.check_conflicts(workspace, current)? else {
            check_not_stopped(handle)?;
            return Ok(false);
        };
        let overwrite = current.move_source.as_ref().is_some_and(|state| !state.is_absent());
        rename_while_locked(&self.changed_path, move_source, overwrite, handle)?;
        Ok(true)
    }

    fn read_states(&self) -> Result<CurrentStates> {
        let read = |path: &CheckedPath| -> Result<_> { Ok(PathState::read(path.entry_if_present()?.as_ref())) };
        Ok(CurrentStates {
            changed_path: read(&self.changed_path)?,
            move_source: self.move_source.as_ref().map(read).transpose()?,
        })
    }

    /// Fails if the undo would destroy somebody's later work.
    ///
    /// Returns the path that the content of the changed path must move back to, if any.
    fn check_conflicts(&self, workspace: &Workspace, current: &CurrentStates) -> Result<Option<&CheckedPath>> {
        let snapshot = &self.snapshot;
        let check_hash = |path| check_expected_hash(path, self.expected_sha256.as_deref(), workspace.max_file_bytes);

        if let Some(source_path) = &self.move_source
            && let Some(recorded_source) = &snapshot.move_source
            && let Some(source_state) = &current.move_source
        {
            // Undoing a move that overwrote something has two parts: moving back, and restoring. An earlier undo may
            // have been cut off after the first.
            let is_already_moved_back = !snapshot.previous.is_absent()
                && current.changed_path.is_absent()
                && snapshot.changed.state_after.matches(source_state);
            if is_already_moved_back {
                check_hash(source_path)?;
                return Ok(None);
            }
            check_unchanged(source_path, recorded_source, source_state)?;
        }

        check_unchanged(&self.changed_path, &snapshot.changed, &current.changed_path)?;
        check_hash(&self.changed_path)?;
        Ok(self.move_source.as_ref())
    }

    /// The fingerprint of the undo's paths in these states. `source_state` counts only for the undo of a move.
    fn fingerprint(&self, changed_state: &PathState, source_state: Option<&PathState>) -> Fingerprint {
        let changed_digest = changed_state.digest.to_string();
        if let Some(source_path) = &self.move_source
            && let Some(source_state) = source_state
        {
            let source_digest = source_state.digest.to_string();
            return fingerprint(&[(source_path, &source_digest), (&self.changed_path, &changed_digest)]);
        }
        fingerprint(&[(&self.changed_path, &changed_digest)])
    }

    /// Says what the undo meant to leave at each path, for the kernel to check.
    fn describe_result(&self, workspace: &Workspace) -> Result<UndoResult> {
        let mut types = Vec::new();
        if let Some(move_source) = &self.move_source {
            types.push(match move_source.entry()?.kind() {
                FileType::RegularFile => RestoredEntry::File,
                FileType::Directory => RestoredEntry::Directory,
                _ => RestoredEntry::Other,
            });
        }
        let restored = self.snapshot.previous.view();
        types.push(match restored {
            ContentView::Absent => RestoredEntry::Absent,
            ContentView::File(_) => RestoredEntry::File,
            ContentView::Folder(_) => RestoredEntry::Directory,
            ContentView::Link(_) | ContentView::Uncaptured => RestoredEntry::Other,
        });

        // The kernel could not check the hash of a file that is over the size limit.
        let checkable_bytes = restored.file_bytes().filter(|bytes| bytes.len() as u64 <= workspace.max_file_bytes);
        let sha256 = checkable_bytes.map(sha256_hex);
        Ok(UndoResult { undone: true, paths: self.targets(), types, sha256 })
    }
}

/// Fails unless `path`, which is in the `current` state, is as the change left it, with no file in place of a parent.
fn check_unchanged(path: &CheckedPath, recorded: &ChangedPath, current: &PathState) -> Result<()> {
    if recorded.state_after.matches(current) && path.count_missing_parents()?.is_some() {
        Ok(())
    } else {
        Err(FileError::UndoConflict(recorded.path.clone()))
    }
}
