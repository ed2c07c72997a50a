//! The record that is stored just before a change is made, so that the change can be undone.
//!
//! Every change puts something, or nothing, at one path, and a move takes it from another. The same is true of an
//! undo, which is why it can be undone in turn. The record is stored as postcard, so its fields must keep their order.

use std::sync::Arc;

use postcard::ser_flavors::Size;
use serde::{Deserialize, Serialize};

use super::{
    capture::PathSnapshot,
    path_state::{ContentDigest, PathState},
};
use crate::file::{
    disk::checked_path::CheckedPath,
    error::{FileError, Result},
    paths::workspace::{PathUse, Workspace},
};

/// The most that encrypting and storing add to the size of an undo snapshot.
const STORAGE_OVERHEAD_BYTES: u64 = 64;

/// All that undoing one change needs.
#[derive(Serialize, Deserialize)]
pub(crate) struct UndoSnapshot {
    /// The path whose content the change replaced. For a move, this is the destination.
    pub(crate) changed: ChangedPath,
    /// What was at the changed path before.
    pub(crate) previous: PathSnapshot,
    /// How many parents of the changed path the change created.
    pub(crate) created_parents: usize,
    /// For a move, the path that the new content came from.
    pub(crate) move_source: Option<ChangedPath>,
}

/// A path, and the state in which a change left it.
#[derive(Serialize, Deserialize)]
pub(crate) struct ChangedPath {
    pub(crate) path: String,
    pub(crate) state_after: PathState,
}

impl UndoSnapshot {
    /// Returns how an undo of this change uses its paths, which decides the rules that they must pass.
    ///
    /// Undoing a change of a single file counts as a write. Any other undo may bring or remove a whole tree.
    pub(crate) fn path_use(&self) -> PathUse {
        let left_a_file = matches!(self.changed.state_after.digest, ContentDigest::File(_));
        let replaced_a_file = self.previous.view().file_bytes().is_some();
        if (left_a_file || replaced_a_file) && self.move_source.is_none() { PathUse::Create } else { PathUse::MoveInto }
    }

    /// Whether an undo would be allowed at each of `paths`, and policy lets this much be kept.
    pub(crate) fn can_be_kept<'a>(
        &self,
        workspace: &Workspace,
        mut paths: impl Iterator<Item = &'a CheckedPath>,
    ) -> bool {
        let retention = workspace.undo_retention;
        let can_restore = |path: &CheckedPath| path.is_utf8() && workspace.allows(path, self.path_use());
        if retention.max_age_days == 0 || !paths.all(can_restore) {
            return false;
        }
        let size = postcard::serialize_with_flavor(self, Size::default());
        size.is_ok_and(|size| size as u64 + STORAGE_OVERHEAD_BYTES <= retention.max_bytes)
    }

    /// Encodes the snapshot for the store.
    pub(crate) fn encode(&self) -> Option<Arc<[u8]>> {
        postcard::to_stdvec(self).ok().map(Arc::from)
    }

    pub(crate) fn decode(encoded: &[u8]) -> Result<Self> {
        postcard::from_bytes(encoded).map_err(|_| FileError::UndoSnapshotUnreadable)
    }
}
