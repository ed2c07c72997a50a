//! What each action is given to work with.

use melra_core::{adapter::DispatchHandle, charset::Charset, operation::FileOp};

use crate::file::{
    disk::{checked_path::CheckedPath, content},
    error::{FileError, Result},
    paths::workspace::Workspace,
};

/// The paths of one operation, which have passed the workspace's rules.
pub(crate) struct OperationPaths {
    pub(super) path: CheckedPath,
    /// Only a move has a destination.
    destination: Option<CheckedPath>,
}

impl OperationPaths {
    pub(super) fn new(path: CheckedPath, destination: Option<CheckedPath>) -> Self {
        Self { path, destination }
    }

    pub(super) fn destination(&self) -> Result<&CheckedPath> {
        self.destination.as_ref().ok_or(FileError::NoDestination)
    }

    pub(super) fn all(&self) -> Vec<&CheckedPath> {
        [&self.path].into_iter().chain(&self.destination).collect()
    }

    /// The paths as text, which policy and grants are checked against.
    pub(crate) fn targets(&self) -> Vec<String> {
        self.all().into_iter().map(CheckedPath::display).collect()
    }
}

/// One operation, with its checked paths, the workspace's rules, and the handle that says when to stop.
pub(super) struct ActionContext<'a> {
    pub(super) workspace: &'a Workspace,
    pub(super) operation: &'a FileOp,
    pub(super) paths: &'a OperationPaths,
    pub(super) handle: &'a DispatchHandle,
}

impl ActionContext<'_> {
    /// The operation's `path`. For a move, this is the source.
    pub(super) fn path(&self) -> &CheckedPath {
        &self.paths.path
    }

    pub(super) fn max_file_bytes(&self) -> u64 {
        self.workspace.max_file_bytes
    }

    /// The charset that the request declares for the file, if any.
    pub(super) fn charset(&self) -> Option<Charset> {
        self.operation.options().charset
    }

    /// If the request has an `expectedSha256`, fails unless the file has that hash.
    pub(super) fn check_expected_hash(&self) -> Result<()> {
        content::check_expected_hash(self.path(), self.operation.expected_sha256(), self.max_file_bytes())
    }
}
