//! The result of an undo: what it restored, for the kernel to check, and what it left.

use melra_core::{
    operation::file::{RestoredEntry, UndoResult},
    snapshot::summary::{ChangeSummary, MAX_LISTED_PATHS, cut_with_count},
    time::Timestamp,
};
use serde::Serialize;

use crate::file::{
    disk::content::sha256_hex,
    error::Result,
    paths::workspace::Workspace,
    snapshot::{
        contents::ContentSource,
        outline::{NotUndoneReason, OthersIncludedReason, TaskRemark},
        path::SnapshotPath,
        record::FileChanges,
        state::{Changes, PathContent, PathState},
        summary::{changed_files, changes_git_state, named_changes, uncovered_changes},
    },
};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct UndoReport {
    #[serde(flatten)]
    checked: UndoResult,
    #[serde(flatten)]
    summary: ChangeSummary,
    /// The first of the paths that were left because of a conflict.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    skipped: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    skipped_count: Option<usize>,
    /// The first of the tasks with an effect that was not taken back.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    not_undone: Vec<TaskRemark<NotUndoneReason>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    not_undone_count: Option<usize>,
    /// The first of the commands whose changes may have included somebody else's.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    may_include_others: Vec<TaskRemark<OthersIncludedReason>>,
    /// The first of the paths whose content was removed without being kept.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    discarded: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    discarded_count: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    recorded_since: Option<Timestamp>,
}

impl UndoReport {
    pub(super) fn new(workspace: &Workspace, record: FileChanges, contents: &ContentSource<'_>) -> Result<Self> {
        let checked = result_to_check(workspace, &record, contents)?;
        let mut outline = record.undo.unwrap_or_default();
        let git_changed = record.changes.iter().any(changes_git_state);
        let mut discarded: Vec<_> = uncovered_changes(&record.changes).map(|(path, _)| path.to_string()).collect();
        outline.may_include_others.truncate(MAX_LISTED_PATHS);
        Ok(Self {
            checked,
            summary: ChangeSummary::new(changed_files(&record.changes), outline.not_covered, git_changed),
            skipped_count: cut_with_count(&mut outline.skipped),
            skipped: outline.skipped,
            not_undone_count: cut_with_count(&mut outline.not_undone),
            not_undone: outline.not_undone,
            may_include_others: outline.may_include_others,
            discarded_count: cut_with_count(&mut discarded),
            discarded,
            recorded_since: outline.recorded_since,
        })
    }
}

/// Says what the undo meant to leave at the paths of a single file operation, or else at the first that it changed.
fn result_to_check(workspace: &Workspace, record: &FileChanges, contents: &ContentSource<'_>) -> Result<UndoResult> {
    let changes = &record.changes;
    let candidates: Vec<SnapshotPath> = match record.targets.as_slice() {
        [] => named_changes(changes).map(|(path, _)| path.clone()).collect(),
        targets => targets.iter().map(|target| target.as_str().into()).collect(),
    };

    let mut result = UndoResult { undone: true, paths: Vec::new(), types: Vec::new(), sha256: None };
    let mut last_file = None;
    for path in candidates {
        if let Some(change) = changes.get(&path)
            && result.paths.len() < MAX_LISTED_PATHS
            && can_be_probed(workspace, changes, &path)?
        {
            result.paths.push(path.to_string());
            result.types.push(restored_entry(change.after.as_ref()));
            last_file = change.after.as_ref().and_then(PathState::file);
        }
    }
    // The kernel could not check the hash of a file that is over the size limit.
    if let Some(file) = last_file.filter(|file| file.size <= workspace.max_file_bytes) {
        result.sha256 = Some(sha256_hex(&contents.read(file)?));
    }
    Ok(result)
}

/// The kernel names a path as text and follows the links on its way, and it may not look at MELRA's own files.
fn can_be_probed(workspace: &Workspace, changes: &Changes, path: &SnapshotPath) -> Result<bool> {
    let located = workspace.locate(path)?;
    let becomes_link =
        |above| changes.get(&above).is_some_and(|change| restored_entry(change.after.as_ref()) == RestoredEntry::Other);
    Ok(located.is_utf8() && workspace.may_inspect(&located.absolute()) && !path.ancestors().any(becomes_link))
}

fn restored_entry(state: Option<&PathState>) -> RestoredEntry {
    match state.map(|state| &state.content) {
        None => RestoredEntry::Absent,
        Some(PathContent::File(_)) => RestoredEntry::File,
        Some(PathContent::Folder) => RestoredEntry::Directory,
        Some(PathContent::Uncovered(entry)) if entry.is_folder => RestoredEntry::Directory,
        Some(PathContent::Link(_) | PathContent::Uncovered(_)) => RestoredEntry::Other,
    }
}
