//! What each action is given to work with.

use melra_core::{adapter::DispatchHandle, charset::Charset, operation::FileOp};

use crate::file::{
    disk::{checked_path::CheckedPath, content},
    error::{FileError, Result},
    paths::workspace::Workspace,
    snapshot::{context::SnapshotContext, store::SnapshotStore},
};

/// The paths of one operation, which have passed the workspace's rules.
pub(crate) struct OperationPaths {
    pub(crate) path: CheckedPath,
    /// Only a move has a destination.
    destination: Option<CheckedPath>,
}

impl OperationPaths {
    pub(crate) fn new(path: CheckedPath, destination: Option<CheckedPath>) -> Self {
        Self { path, destination }
    }

    pub(crate) fn destination(&self) -> Result<&CheckedPath> {
        self.destination.as_ref().ok_or(FileError::NoDestination)
    }

    pub(crate) fn all(&self) -> Vec<&CheckedPath> {
        [&self.path].into_iter().chain(&self.destination).collect()
    }

    /// The paths as text, which policy and grants are checked against.
    pub(crate) fn targets(&self) -> Vec<String> {
        self.all().into_iter().map(CheckedPath::display).collect()
    }
}

/// One operation, with its checked paths, the workspace's rules, and the handle that says when to stop.
pub(crate) struct ActionContext<'a> {
    pub(crate) workspace: &'a Workspace,
    pub(crate) store: &'a SnapshotStore,
    pub(crate) operation: &'a FileOp,
    pub(crate) paths: &'a OperationPaths,
    pub(crate) handle: &'a DispatchHandle,
}

impl<'a> ActionContext<'a> {
    pub(super) fn new(
        context: &'a SnapshotContext,
        operation: &'a FileOp,
        paths: &'a OperationPaths,
        handle: &'a DispatchHandle,
    ) -> Self {
        Self { workspace: context.workspace(), store: &context.store, operation, paths, handle }
    }

    /// The operation's `path`. For a move, this is the source.
    pub(crate) fn path(&self) -> &CheckedPath {
        &self.paths.path
    }

    pub(crate) fn max_file_bytes(&self) -> u64 {
        self.workspace.max_file_bytes
    }

    /// The charset that the request declares for the file, if any.
    pub(crate) fn charset(&self) -> Option<Charset> {
        self.operation.options().charset
    }

    /// If the request has an `expectedSha256`, fails unless the file has that hash.
    pub(crate) fn check_expected_hash(&self) -> Result<()> {
        content::check_expected_hash(self.path(), self.operation.expected_sha256(), self.max_file_bytes())
    }
}
