//! A change of one or more files that an agent app makes with a tool of its own, such as `apply_patch`.

use serde::{Deserialize, Serialize};

use super::actions::FileAction;
use crate::snapshot::summary::ChangeKind;

/// No request's schema has these fields, so only an app's hook gives them, and MELRA never carries one out.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[doc(hidden)]
pub struct FilePatch {
    pub files: Vec<PatchedFile>,
    /// The change in the app's own notation.
    pub content: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[doc(hidden)]
pub struct PatchedFile {
    pub path: String,
    /// A file that is moved counts as modified and as deleted, and its new path as added.
    pub change: ChangeKind,
}

impl PatchedFile {
    /// The ordinary action that does the same to this file.
    pub fn action(&self) -> FileAction {
        match self.change {
            ChangeKind::Added => FileAction::Write,
            ChangeKind::Modified => FileAction::Edit,
            ChangeKind::Deleted => FileAction::Delete,
        }
    }
}

impl FilePatch {
    /// The action that stands for the whole patch. One that deletes any file is as destructive as a delete.
    pub(super) fn action(&self) -> FileAction {
        let has = |action| self.files.iter().any(|file| file.action() == action);
        [FileAction::Delete, FileAction::Edit].into_iter().find(|action| has(*action)).unwrap_or(FileAction::Write)
    }
}
