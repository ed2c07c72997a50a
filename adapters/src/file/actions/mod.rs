//! The file actions, each in a file of its own, and the tables that choose among them.
//!
//! An action is performed. A change is also surveyed, which predicts what it would do and changes nothing.
//!
//! To add an action, write its file, and give it an arm in [`path_rules`], in [`perform_at_paths`] and, if it changes
//! something, in [`survey_at_paths`]. Every function here blocks on the disk.

pub(super) mod context;
mod delete;
mod hash;
mod line_range;
mod list;
mod mkdir;
mod read;
mod rename;
mod search;
mod stat;
mod tree_change;
mod write;

use melra_core::{
    adapter::{DispatchHandle, Fault, Output, Permit, Survey, SurveyPurpose, Verdict},
    operation::{FileOp, file::FileAction},
    snapshot::summary::ChangeSummary,
};
use serde::Serialize;

use super::{
    disk::checked_path::CheckedPath,
    error::{FileError, Result, check_not_stopped},
    paths::{
        resolve::LastLink,
        workspace::{PathUse, Workspace},
    },
    snapshot::{context::SnapshotContext, record::UndoRecord, summary::summarise},
    undo::{self, Undo},
};
use context::{ActionContext, OperationPaths};
use read::ReadOptions;

/// How each action uses its `path`, and whether it acts on a link there or on what the link leads to.
fn path_rules(action: FileAction) -> (PathUse, LastLink) {
    match action {
        FileAction::List | FileAction::Read | FileAction::Hash | FileAction::Search => {
            (PathUse::Inspect, LastLink::Follow)
        }
        FileAction::Stat => (PathUse::Inspect, LastLink::Keep),
        FileAction::Write | FileAction::Edit | FileAction::Mkdir => (PathUse::Create, LastLink::Follow),
        FileAction::Move | FileAction::Delete | FileAction::Undo => (PathUse::Remove, LastLink::Keep),
    }
}

/// Runs the action of any operation but an undo.
fn perform_at_paths(context: &ActionContext<'_>, permit: &Permit) -> Result<Output, Fault> {
    match context.operation.without_options() {
        FileOp::List { glob: Some(glob), .. } => succeeded(list::perform_with_glob(context, glob)?),
        FileOp::List { recursive, .. } => succeeded(list::perform(context, *recursive)?),
        &FileOp::Read { encoding, offset, limit, .. } => {
            read::perform(context, ReadOptions { encoding, first_line: offset, line_count: limit })?.into_output()
        }
        FileOp::Stat { .. } => succeeded(stat::perform(context)?),
        FileOp::Hash { .. } => succeeded(hash::perform(context)?),
        FileOp::Search(search) => succeeded(search::perform(context, search)?),
        FileOp::Write { .. } => succeeded(write::perform_write(context, permit)?),
        FileOp::Edit { edits, .. } => succeeded(write::perform_edit(context, edits, permit)?),
        FileOp::Move { overwrite, .. } => succeeded(rename::perform(context, *overwrite, permit)?),
        FileOp::Delete { recursive, .. } => succeeded(delete::perform(context, *recursive, permit)?),
        FileOp::Mkdir { recursive, .. } => succeeded(mkdir::perform(context, *recursive)?),
        FileOp::Undo { .. } | FileOp::UndoSelection(_) | FileOp::Patch(_) | FileOp::WithOptions { .. } => {
            Err(FileError::WrongKind.into())
        }
    }
}

/// Surveys any change but an undo. The caller adds the targets.
fn survey_at_paths(context: &ActionContext<'_>, purpose: SurveyPurpose) -> Result<Survey> {
    match context.operation.without_options() {
        FileOp::Write { .. } => write::survey_write(context, purpose),
        FileOp::Edit { edits, .. } => write::survey_edit(context, edits, purpose),
        FileOp::Move { overwrite, .. } => rename::survey(context, *overwrite, purpose),
        FileOp::Delete { recursive, .. } => delete::survey(context, *recursive, purpose),
        FileOp::Mkdir { recursive, .. } => mkdir::survey(context, *recursive, purpose),
        _ => Err(FileError::WrongKind),
    }
}

/// Resolves and checks the paths that an operation names. This is not for an undo, whose paths are those of its tasks.
pub(super) fn resolve_paths(workspace: &Workspace, operation: &FileOp) -> Result<OperationPaths> {
    let action = operation.action();
    let (path_use, last_link) = path_rules(action);
    let path = workspace.check_path(operation.path().ok_or(FileError::WrongKind)?, path_use, last_link)?;
    let may_name_root = matches!(action, FileAction::List | FileAction::Search);
    if path.is_root() && workspace.is_confined && !may_name_root {
        return Err(FileError::OutsideWorkspace);
    }

    let destination = match operation.destination() {
        Some(destination) => Some(workspace.check_path(destination, PathUse::MoveInto, LastLink::Keep)?),
        None => None,
    };

    // A trailing slash names a folder, so no file may be put there.
    let puts_file_at_folder_name = match operation.without_options() {
        FileOp::Write { path, .. } => path.ends_with('/'),
        FileOp::Move { destination, .. } if destination.ends_with('/') => {
            path.entry_if_present()?.is_some_and(|source| !source.kind().is_dir())
        }
        _ => false,
    };
    if puts_file_at_folder_name {
        return Err(FileError::TrailingSlash);
    }
    Ok(OperationPaths::new(path, destination))
}

/// Performs the operation of `permit`.
pub(super) fn perform(
    context: &SnapshotContext,
    operation: &FileOp,
    permit: &Permit,
    handle: &DispatchHandle,
) -> Result<Output, Fault> {
    check_not_stopped(handle)?;
    if operation.action() == FileAction::Undo {
        return undo::perform(context, permit, handle);
    }

    let paths = resolve_paths(context.workspace(), operation)?;
    // The permit names the paths that policy was checked against. A link may have come to lead elsewhere since.
    if !permit.targets().is_empty() && permit.targets() != paths.targets() {
        return Err(FileError::PathChanged.into());
    }
    let action_context = ActionContext::new(context, operation, &paths, handle);
    action_context.check_expected_hash()?;
    let mut output = perform_at_paths(&action_context, permit)?;
    if operation.action().effect().is_change() {
        summarise_change(permit, &paths).add_to(&mut output.result);
    }
    Ok(output)
}

/// Says what a change has done, which is what its undo record said that it would do.
fn summarise_change(permit: &Permit, paths: &OperationPaths) -> ChangeSummary {
    match permit.undo_record().map(UndoRecord::decode) {
        Some(Ok(UndoRecord::Files(record))) => summarise(&record.changes, None),
        _ => ChangeSummary::unrecorded(paths.targets()),
    }
}

fn succeeded(result: impl Serialize) -> Result<Output, Fault> {
    Output::new(&result, Verdict::Succeeded)
}

/// A change whose paths have been resolved and checked, so that they can be locked before it is surveyed.
pub(super) enum ResolvedChange {
    Undo(Undo),
    AtPaths { operation: FileOp, paths: OperationPaths },
}

impl ResolvedChange {
    pub(super) fn new(context: &SnapshotContext, operation: FileOp) -> Result<Self> {
        if operation.action() == FileAction::Undo {
            return Undo::new(context, &operation).map(Self::Undo);
        }
        let paths = resolve_paths(context.workspace(), &operation)?;
        Ok(Self::AtPaths { operation, paths })
    }

    pub(super) fn paths(&self) -> Vec<&CheckedPath> {
        match self {
            Self::Undo(undo) => undo.paths(),
            Self::AtPaths { paths, .. } => paths.all(),
        }
    }

    /// Whether the paths must stay locked from the moment that the task starts running until its outcome is recorded.
    ///
    /// Only the write of a new file needs no lock, because nothing can be editing a file that is not there yet.
    pub(super) fn needs_claim_lock(&self) -> bool {
        match self {
            Self::AtPaths { operation, paths } if operation.action() == FileAction::Write => {
                paths.path.absolute().exists()
            }
            _ => true,
        }
    }

    pub(super) fn survey(
        &self,
        context: &SnapshotContext,
        purpose: SurveyPurpose,
        handle: &DispatchHandle,
    ) -> Result<Survey> {
        match self {
            Self::Undo(undo) => undo.survey(context, purpose, handle),
            Self::AtPaths { operation, paths } => {
                let survey = survey_at_paths(&ActionContext::new(context, operation, paths, handle), purpose)?;
                Ok(Survey { targets: paths.targets(), ..survey })
            }
        }
    }
}
