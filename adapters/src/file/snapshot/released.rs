//! Reads the undo records of the first release, which hold what a file operation replaced and a hash of what it left.
//!
//! The types here are that release's, field for field.

use melra_core::adapter::DispatchHandle;
use serde::Deserialize;
use serde_bytes::ByteBuf;
use sha2::{Digest, Sha256};

use super::{
    capture::{TreeOutline, TreeUse, below_top},
    contents::ContentSource,
    path::SnapshotPath,
    record::FileChanges,
    state::{Changes, PathContent, PathState, StateChange, append_change},
};
use crate::file::{
    disk::attributes::OwnerAndMode, error::Result, paths::workspace::Workspace, survey::fingerprint::inode_identity,
};

#[derive(Deserialize)]
pub(crate) struct ReleasedRecord {
    /// The path whose content the change replaced. For a move, this is the destination.
    changed: ReleasedPath,
    /// What was there before. Each folder comes before its content.
    previous: Vec<ReleasedItem>,
    created_parents: usize,
    move_source: Option<ReleasedPath>,
}

/// A path, and what a change left there.
#[derive(Deserialize)]
struct ReleasedPath {
    path: String,
    digest: ReleasedDigest,
    /// `None` matches any permissions.
    permissions: Option<u32>,
}

#[derive(PartialEq, Eq, Deserialize)]
enum ReleasedDigest {
    Absent,
    File([u8; 32]),
    /// A hash of a link, or of a folder with all that is in it.
    Tree([u8; 32]),
    Inode(String),
}

#[derive(Deserialize)]
struct ReleasedItem {
    /// Relative to the changed path.
    path: ByteBuf,
    attributes: OwnerAndMode,
    content: ReleasedContent,
}

#[derive(Deserialize)]
enum ReleasedContent {
    File(ByteBuf),
    Link(ByteBuf),
    Folder,
}

type States = Vec<(SnapshotPath, PathState)>;

impl ReleasedRecord {
    pub(crate) fn targets(&self) -> Vec<String> {
        self.move_source.iter().chain([&self.changed]).map(|released| released.path.clone()).collect()
    }

    /// States the record's changes path by path. What the change left is known only while it is still on disk, so this
    /// returns `None` once it is not.
    pub(crate) fn convert(
        self,
        workspace: &Workspace,
        contents: &mut ContentSource<'_>,
        handle: &DispatchHandle,
    ) -> Result<Option<FileChanges>> {
        let targets = self.targets();
        let top = SnapshotPath::from(self.changed.path.as_str());
        let Some(left) = self.changed.read_if_unchanged(workspace, contents, handle)? else { return Ok(None) };

        let mut changes = Changes::new();
        for parent in top.ancestors().rev().take(self.created_parents) {
            changes.insert(
                parent,
                StateChange { before: None, after: Some(PathState::with_usual_mode(PathContent::Folder)) },
            );
        }
        for item in self.previous {
            let content = match item.content {
                ReleasedContent::File(bytes) => PathContent::File(contents.add_bytes(&bytes)?),
                ReleasedContent::Link(target) => PathContent::Link(target.into_vec().into()),
                ReleasedContent::Folder => PathContent::Folder,
            };
            let before = Some(PathState { content, attributes: Some(item.attributes) });
            changes.insert(top.join(&item.path), StateChange { before, after: None });
        }
        for (path, state) in left {
            if let Some(source) = &self.move_source {
                let source_path = SnapshotPath::from(source.path.as_str()).join(below_top(&top, &path));
                changes.insert(source_path, StateChange { before: Some(state.clone()), after: None });
            }
            append_change(&mut changes, path, StateChange { before: None, after: Some(state) });
        }

        // The undo of a move that overwrote something put that back at the path which it moved away from.
        if let Some(source) = &self.move_source {
            let Some(left) = source.read_if_unchanged(workspace, contents, handle)? else { return Ok(None) };
            for (path, state) in left {
                append_change(&mut changes, path, StateChange { before: None, after: Some(state) });
            }
        }
        Ok(Some(FileChanges::new(targets, changes)))
    }
}

impl ReleasedPath {
    fn read_if_unchanged(
        &self,
        workspace: &Workspace,
        contents: &mut ContentSource<'_>,
        handle: &DispatchHandle,
    ) -> Result<Option<States>> {
        // Whether the path is still free is for the undo to find out.
        if self.digest == ReleasedDigest::Absent {
            return Ok(Some(Vec::new()));
        }
        let top = SnapshotPath::from(self.path.as_str());
        let path = workspace.locate(&top)?;
        let stat = match path.entry() {
            Ok(entry) => entry.stat,
            Err(error) if error.is_gone() => return Ok(None),
            Err(error) => return Err(error),
        };

        let mut states =
            TreeOutline::read(workspace, &path, TreeUse::Moved, handle)?.into_states(workspace, contents, handle)?;
        states.sort_by(|(one, _), (other, _)| one.as_path().cmp(other.as_path()));
        let is_unchanged = match &self.digest {
            ReleasedDigest::Inode(identity) => *identity == inode_identity(&stat),
            digest => {
                let permissions = OwnerAndMode::from_stat(&stat).permissions();
                self.permissions.is_none_or(|expected| expected == permissions)
                    && digest_of(&top, &states, contents)?.as_ref() == Some(digest)
            }
        };
        Ok(is_unchanged.then_some(states))
    }
}

/// Hashes a tree as the first release did. Returns `None` if part of it is not covered.
fn digest_of(top: &SnapshotPath, states: &States, contents: &ContentSource<'_>) -> Result<Option<ReleasedDigest>> {
    let mut digest = ReleasedDigest::Absent;
    for (path, state) in states {
        let (type_tag, bytes) = match &state.content {
            PathContent::File(file) => (b'f', contents.read(file)?),
            PathContent::Link(target) => (b'l', target.to_vec()),
            PathContent::Folder => (b'd', Vec::new()),
            PathContent::Uncovered(_) => return Ok(None),
        };
        digest = match digest {
            ReleasedDigest::Tree(hash_so_far) => {
                let permissions = state.mode().map_or(0, |mode| mode & 0o777);
                let hasher = Sha256::new()
                    .chain_update(hash_so_far)
                    .chain_update(below_top(top, path))
                    .chain_update([0, type_tag])
                    .chain_update(permissions.to_be_bytes());
                ReleasedDigest::Tree(hasher.chain_update(bytes).finalize().into())
            }
            _ if type_tag == b'f' => ReleasedDigest::File(Sha256::digest(bytes).into()),
            _ => ReleasedDigest::Tree(Sha256::new().chain_update([type_tag]).chain_update(bytes).finalize().into()),
        };
    }
    Ok(Some(digest))
}
