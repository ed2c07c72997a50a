//! Builds the undo record of a file operation, from its own paths alone.

use std::sync::Arc;

use super::prediction::{NewContent, PredictedChange, ReplacedEntry};
use crate::file::{
    actions::context::ActionContext,
    disk::attributes::OwnerAndMode,
    error::Result,
    snapshot::{
        capture::{TreeOutline, TreeUse, below_top},
        contents::ContentSource,
        record::{FileChanges, MAX_ATTACHED_BYTES, UndoRecord},
        state::{Changes, PathContent, PathState, StateChange, append_change},
    },
};

/// About what a record takes beside its content.
const RECORD_OVERHEAD_BYTES: u64 = 256;

/// All that a change touches. No file has been read for it yet, other than one that it replaces.
pub(super) struct ChangeOutline<'a> {
    change: &'a PredictedChange<'a>,
    replaced: &'a ReplacedEntry<'a>,
    /// The bytes of the replaced file, if they are to be kept.
    replaced_bytes: Option<&'a [u8]>,
    /// What is replaced, if it is anything else.
    replaced_tree: TreeOutline,
    moved_tree: TreeOutline,
}

impl<'a> ChangeOutline<'a> {
    pub(super) fn read(
        change: &'a PredictedChange<'a>,
        replaced: &'a ReplacedEntry<'a>,
        context: &ActionContext<'_>,
    ) -> Result<Self> {
        let ActionContext { workspace, handle, .. } = context;
        let replaced_bytes = replaced.bytes.as_deref().filter(|bytes| change.covers_file(context, bytes));
        let mut outline = Self {
            change,
            replaced,
            replaced_bytes,
            replaced_tree: TreeOutline::default(),
            moved_tree: TreeOutline::default(),
        };
        if replaced.entry.is_some() && replaced_bytes.is_none() {
            outline.replaced_tree = TreeOutline::read(workspace, change.path, TreeUse::Replaced, handle)?;
        }
        if let NewContent::MovedFrom(source) = change.new {
            outline.moved_tree = TreeOutline::read(workspace, source, TreeUse::Moved, handle)?;
        }
        Ok(outline)
    }

    pub(super) fn replaced_tree(&self) -> &TreeOutline {
        &self.replaced_tree
    }

    pub(super) fn replaces_anything(&self) -> bool {
        self.replaced.entry.is_some()
    }

    /// Whether an undo could put back all that the change loses.
    pub(super) fn is_undoable(&self, context: &ActionContext<'_>) -> bool {
        self.replaced_tree.is_covered() && self.can_be_recorded(context)
    }

    /// Whether the policy and the disk have room for the record, and an undo could recognise what the change leaves.
    fn can_be_recorded(&self, context: &ActionContext<'_>) -> bool {
        let mut size = self.replaced_tree.content_bytes() + self.moved_tree.content_bytes();
        size += self.replaced_bytes.map_or(0, |bytes| bytes.len() as u64);
        if let NewContent::File(bytes) = self.change.new {
            if !self.change.covers_file(context, bytes) {
                return false;
            }
            size += bytes.len() as u64;
        }

        let retention = context.workspace.undo_retention;
        retention.max_age_days > 0
            && size + RECORD_OVERHEAD_BYTES <= retention.max_bytes
            && (size <= MAX_ATTACHED_BYTES || size <= context.store.disk_room())
            && context.paths.all().iter().all(|path| path.is_utf8())
    }

    /// Stores the content that an undo needs, and returns the record for the claim, if there can be one.
    pub(super) fn into_record(self, context: &ActionContext<'_>) -> Result<Option<Arc<[u8]>>> {
        if !self.can_be_recorded(context) {
            return Ok(None);
        }
        let mut contents = ContentSource::new(context.store);
        let mut record = FileChanges::new(context.paths.targets(), self.into_changes(context, &mut contents)?);
        record.keep_content(&contents, context.handle)?;
        UndoRecord::Files(record).encode().map(Some)
    }

    fn into_changes(self, context: &ActionContext<'_>, contents: &mut ContentSource<'_>) -> Result<Changes> {
        let ActionContext { workspace, handle, .. } = context;
        let top = self.change.path.snapshot_path();
        let attributes = self.replaced.entry.as_ref().map(|entry| OwnerAndMode::from_stat(&entry.stat));
        let mut removed = self.replaced_tree.into_states(workspace, contents, handle)?;
        if let Some(bytes) = self.replaced_bytes {
            removed
                .push((top.clone(), PathState { content: PathContent::File(contents.add_bytes(bytes)?), attributes }));
        }

        let new_folder = || PathState::with_usual_mode(PathContent::Folder);
        let missing_parents =
            if self.replaced.entry.is_some() { 0 } else { self.change.path.count_missing_parents()?.unwrap_or(0) };
        let mut added: Vec<_> =
            top.ancestors().rev().take(missing_parents).map(|parent| (parent, new_folder())).collect();
        match self.change.new {
            NewContent::Absent => {}
            NewContent::EmptyFolder => added.push((top, new_folder())),
            NewContent::File(bytes) => {
                let content = PathContent::File(contents.add_bytes(bytes)?);
                added.push((top, PathState { content, attributes: attributes.map(OwnerAndMode::for_new_content) }));
            }
            NewContent::MovedFrom(source) => {
                let source = source.snapshot_path();
                for (path, state) in self.moved_tree.into_states(workspace, contents, handle)? {
                    added.push((top.join(below_top(&source, &path)), state.clone()));
                    removed.push((path, state));
                }
            }
        }

        let mut changes: Changes =
            removed.into_iter().map(|(path, state)| (path, StateChange { before: Some(state), after: None })).collect();
        for (path, state) in added {
            append_change(&mut changes, path, StateChange { before: None, after: Some(state) });
        }
        Ok(changes)
    }
}

impl PredictedChange<'_> {
    /// Whether snapshots would cover a file with these bytes at the change's path.
    fn covers_file(&self, context: &ActionContext<'_>, bytes: &[u8]) -> bool {
        let coverage = context.workspace.coverage();
        let path = self.path.snapshot_path();
        !coverage.is_too_large(&path, bytes.len() as u64) && !coverage.is_within_excluded(&path, false)
    }
}
