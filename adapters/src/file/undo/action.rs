//! Surveys an undo, which predicts what it would do and changes nothing, and performs it.
//!
//! The survey for the claim, which is the commit that marks the task as running, gives the undo's record. The dispatch
//! only carries that record out.

use std::collections::BTreeSet;

use melra_core::{
    adapter::{DispatchHandle, Fault, Fingerprint, Output, Permit, Preview, Survey, SurveyPurpose, Verdict},
    operation::{FileOp, Kind, file::UndoSelection},
    task::{Status, Task, undo::UndoUnavailable},
};
use sha2::{Digest, Sha256};

use super::{
    change_sets::{ChangeSetRole, LoadPurpose, SelectedChanges, load_tasks},
    everything::select_everything,
    plan::{SparedChanges, UndoPlan, plan_undo},
    preview::preview,
    restore::restore,
    result::UndoReport,
};
use crate::file::{
    disk::{checked_path::CheckedPath, content::check_expected_hash},
    error::{FileError, Result},
    paths::workspace::{PathUse, Workspace},
    snapshot::{
        contents::ContentSource,
        context::SnapshotContext,
        git_layout::GitPath,
        path::SnapshotPath,
        record::{FileChanges, UndoRecord},
        state::{Changes, chunks_of},
        summary::{named_changes, uncovered_changes},
    },
    survey::{prediction::survey_with_obstacle, warnings::ChangeWarning},
};

/// An undo whose tasks have been read.
pub(crate) struct Undo {
    selection: UndoSelection,
    tasks: Vec<Task>,
    purpose: LoadPurpose,
    /// The hash that the request expects of the file as it is now.
    expected_sha256: Option<String>,
    /// The paths that a single file operation named. Any other undo has none.
    operation_paths: Vec<CheckedPath>,
}

impl Undo {
    pub(crate) fn new(context: &SnapshotContext, operation: &FileOp) -> Result<Self> {
        let selection = operation.undo_selection().ok_or(FileError::WrongKind)?;
        let tasks = load_tasks(context, &selection)?;
        let expected_sha256 = operation.expected_sha256().map(str::to_owned);
        let is_selection = matches!(operation, FileOp::UndoSelection(_));
        let purpose = if is_selection { LoadPurpose::Undo } else { LoadPurpose::UndoOfNamedTask };
        let mut undo = Self { selection, tasks, purpose, expected_sha256, operation_paths: Vec::new() };

        let Some(task) = undo.only_task() else { return Ok(undo) };
        // A call is cancelled if it had changed nothing by its closing.
        if task.runs_job() || task.may_have_run_on() && task.status() == Status::Cancelled {
            return Err(FileError::UndoOfJob);
        }
        if !task.is_file_change() && !task.runs_changing_command() {
            return Err(UndoUnavailable::NotAFileChange(task.capability.clone()).into());
        }
        let targets = match UndoRecord::load(&context.store, task.id)?.ok_or(UndoUnavailable::NothingKept)?.record {
            UndoRecord::Files(files) => files.targets,
            UndoRecord::Released(released) => released.targets(),
            UndoRecord::NamedPaths(named) => named.before.targets,
            UndoRecord::Command(_) => Vec::new(),
        };
        for target in targets {
            undo.operation_paths.push(context.workspace().locate_for_undo(&target.as_str().into())?);
        }
        Ok(undo)
    }

    fn only_task(&self) -> Option<&Task> {
        self.tasks.first().filter(|_| self.selection.only_task().is_some())
    }

    /// The paths that must be locked. An undo with more is safe without, because it checks each just before changing
    /// it.
    pub(crate) fn paths(&self) -> Vec<&CheckedPath> {
        self.operation_paths.iter().collect()
    }

    pub(crate) fn survey(
        &self,
        context: &SnapshotContext,
        purpose: SurveyPurpose,
        handle: &DispatchHandle,
    ) -> Result<Survey> {
        let mut contents = ContentSource::new(&context.store);
        let mut selected =
            SelectedChanges::load(context, &self.selection, &self.tasks, self.purpose, &mut contents, handle)?;
        let mut sparing = SparedChanges::Others;
        match self.selection.everything_since {
            Some(since) => {
                select_everything(&mut selected, context, since, &mut contents, handle)?;
                sparing = SparedChanges::Nobody;
            }
            None => selected.add_others_git_change_sets(context, handle)?,
        }
        if !selected.has_known_changes {
            return Err(self.nothing_to_undo(&selected));
        }

        let plan = plan_undo(context.workspace(), &selected, sparing, &mut contents, handle)?;
        let targets = self.targets(&selected);
        let is_stopped_by_conflict = !plan.conflicts.is_empty() && !self.selection.skip_conflicts;
        let state = Some(if is_stopped_by_conflict {
            Fingerprint("undo in conflict".into())
        } else {
            fingerprint(&plan.changes)
        });
        let prediction = match purpose {
            SurveyPurpose::Recovery => Survey::default(),
            SurveyPurpose::Planning | SurveyPurpose::Claim => {
                match self.check(context.workspace(), &selected, &plan, &contents) {
                    Ok(()) => self.predict(context.workspace(), selected, plan, &contents, purpose, handle)?,
                    Err(obstacle) => survey_with_obstacle(obstacle),
                }
            }
        };
        Ok(Survey { targets, target: self.only_task().map(|task| task.target.clone()), state, ..prediction })
    }

    fn nothing_to_undo(&self, selected: &SelectedChanges) -> FileError {
        match (self.only_task(), selected.outline.not_undone.first()) {
            (Some(task), None) if task.kind() == Some(Kind::Terminal) => {
                FileError::NothingToUndo("the command changed no file".into())
            }
            (Some(task), _) if task.kind() == Some(Kind::File) => UndoUnavailable::NothingKept.into(),
            (_, Some(left)) => FileError::NothingToUndo(format!(
                "no change to a file is kept, and `{}` cannot be taken back: {}",
                left.summary,
                left.reason.describe()
            )),
            (_, None) => FileError::NothingToUndo("no task in the selection changed a file".into()),
        }
    }

    /// The paths that grants must cover. All of a repository counts as its git directory.
    fn targets(&self, selected: &SelectedChanges) -> Vec<String> {
        if !self.operation_paths.is_empty() {
            return self.operation_paths.iter().map(CheckedPath::display).collect();
        }
        let mut targets = BTreeSet::new();
        for change_set in selected.selected() {
            targets.extend(named_changes(&change_set.changes).map(|(path, _)| path.clone()));
            targets.extend(uncovered_changes(&change_set.changes).map(|(path, _)| path.clone()));
            targets.extend(change_set.changes.keys().filter_map(GitPath::of).map(GitPath::git_dir));
        }
        targets.iter().chain(&selected.conflicts).map(SnapshotPath::to_string).collect()
    }

    /// Fails if the undo would destroy somebody's later work, or could do nothing of what was asked.
    fn check(
        &self,
        workspace: &Workspace,
        selected: &SelectedChanges,
        plan: &UndoPlan,
        contents: &ContentSource<'_>,
    ) -> Result<()> {
        if let Some(path) = plan.conflicts.first().filter(|_| !self.selection.skip_conflicts) {
            return Err(FileError::UndoConflict(path.to_string()));
        }
        if plan.changes.is_empty() && plan.conflicts.is_empty() {
            if let Some(path) = plan.not_covered.first() {
                return Err(FileError::NothingToUndo(format!(
                    "the content of {path} is not kept, and nothing else changed"
                )));
            }
            if !selected.wanted.is_empty()
                && selected.selected().all(|change_set| change_set.changes.is_empty())
                && !selected.outline.tasks.is_empty()
            {
                return Err(FileError::NothingToUndo("no task in the selection changed that path".into()));
            }
            // The undo of one file operation finds its paths as that left them, or else somebody has changed them.
            let is_finishing_an_undo =
                selected.selected().any(|change_set| change_set.role == ChangeSetRole::Unfinished);
            if let Some(path) = self.operation_paths.first()
                && self.purpose == LoadPurpose::UndoOfNamedTask
                && !is_finishing_an_undo
                && selected
                    .selected()
                    .flat_map(|change_set| change_set.changes.values())
                    .any(|change| !change.is_void())
            {
                return Err(FileError::UndoConflict(path.display()));
            }
        }

        if self.expected_sha256.is_some() {
            let path = self.operation_paths.last().ok_or(FileError::HashMismatch)?;
            check_expected_hash(path, self.expected_sha256.as_deref(), workspace.max_file_bytes)?;
        }
        let needed = plan.changes.values().flat_map(|change| &change.after).flat_map(chunks_of);
        if contents.has_all(needed)? { Ok(()) } else { Err(UndoUnavailable::NothingKept.into()) }
    }

    fn predict(
        &self,
        workspace: &Workspace,
        selected: SelectedChanges,
        plan: UndoPlan,
        contents: &ContentSource<'_>,
        purpose: SurveyPurpose,
        handle: &DispatchHandle,
    ) -> Result<Survey> {
        let mut outline = selected.outline;
        outline.skipped = plan.conflicts.union(&plan.left_repositories).map(SnapshotPath::to_string).collect();
        outline.not_covered = plan.not_covered.iter().map(SnapshotPath::to_string).collect();
        let caution = find_settings(workspace, &plan.changes)?
            .map(|path| ChangeWarning::RestoresSettings(path.to_string()).to_string());
        if purpose == SurveyPurpose::Planning {
            let diff = preview(workspace, &plan, &outline, contents)?;
            let undoable =
                !plan.changes.is_empty() && uncovered_changes(&plan.changes).all(|(_, entry)| entry.is_folder);
            return Ok(Survey { preview: Some(Preview { diff, undoable }), caution, ..Survey::default() });
        }

        let mut record =
            FileChanges::new(self.operation_paths.iter().map(CheckedPath::display).collect(), plan.changes);
        record.undo = Some(Box::new(outline));
        record.keep_content(contents, handle)?;
        let keepsake = Some(UndoRecord::Files(record).encode()?);
        Ok(Survey { keepsake, caution, intended: Some(fingerprint(&Changes::new())), ..Survey::default() })
    }
}

/// Finds a file that decides what programs run or what agents may do, and that no file operation could change.
fn find_settings<'a>(workspace: &Workspace, changes: &'a Changes) -> Result<Option<&'a SnapshotPath>> {
    for (path, change) in changes.iter().filter(|(_, change)| !change.is_of_folder()) {
        let is_settings = match GitPath::of(path) {
            Some(git) => change.after.is_some() && git.may_name_programs(),
            None => !workspace.allows(&workspace.locate(path)?, PathUse::Create),
        };
        if is_settings {
            return Ok(Some(path));
        }
    }
    Ok(None)
}

/// Identifies what is left to do. After a crash, the kernel takes the same as at the claim to mean that nothing was
/// done, and nothing to mean that all was.
fn fingerprint(changes: &Changes) -> Fingerprint {
    let mut hasher = Sha256::new();
    for (path, change) in changes {
        hasher.update(postcard::to_stdvec(&(path, &change.before)).unwrap_or_default());
    }
    Fingerprint(format!("undo of {}", hex::encode(hasher.finalize())))
}

/// Carries out the record that the undo's claim stored.
pub(crate) fn perform(context: &SnapshotContext, permit: &Permit, handle: &DispatchHandle) -> Result<Output, Fault> {
    let UndoRecord::Files(mut record) = UndoRecord::decode(permit.undo_record().unwrap_or_default())? else {
        return Err(FileError::UndoRecordUnreadable.into());
    };
    let mut contents = ContentSource::new(&context.store);
    record.detach_into(&mut contents);
    restore(context.workspace(), &record.changes, &mut contents, handle)?;
    let report = UndoReport::new(context.workspace(), record, &contents).map_err(FileError::after_change_began)?;
    Output::new(&report, Verdict::Succeeded)
}
