//! `put`, `delete` and `clear`: read what a change depends on, let the rules draft it, and commit it once.

use std::time::Duration;

use melra_core::{
    adapter::{DispatchHandle, Fault},
    id::MemoryId,
    memory::{Change, Compacted, MemoryError, Note, Record},
    operation::memory::{Put, Scope},
    store::{Commit, StoreError, Version},
    time::Timestamp,
};
use serde::Serialize;
use uuid::Uuid;

use super::{MemoryAdapter, Trouble, now, shelf::Shelf};

/// Bounds a commit. Retention does the rest at the next put, and a clear takes further commits.
const MOST_REMOVALS: usize = 10_000;
/// The pauses before a commit in doubt is sent again. It keeps its id, so it lands at most once.
const ASK_AGAIN: [Duration; 2] = [Duration::from_millis(20), Duration::from_millis(200)];

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Stored {
    stored: bool,
    id: MemoryId,
    scope: Scope,
    key: String,
    tags: Vec<String>,
    speaker: Option<String>,
    episode_id: Option<String>,
    sequence: Option<u64>,
    expires_at: Option<Timestamp>,
    supersedes_id: Option<MemoryId>,
    redactions: Vec<String>,
    compacted: Compacted,
}

#[derive(Serialize)]
pub(super) struct Deleted {
    deleted: bool,
    id: MemoryId,
    scope: Scope,
}

#[derive(Serialize)]
pub(super) struct Cleared {
    cleared: usize,
    scope: Scope,
}

/// What one commit is to do.
#[derive(Clone, Copy)]
pub(super) enum Intent<'a> {
    /// `named` if the caller chose the id, which may then be in use.
    Put {
        record: &'a Record,
        named: bool,
    },
    Delete(MemoryId),
    Clear,
}

impl MemoryAdapter {
    pub(super) async fn put(&self, put: &Put, leash: &DispatchHandle) -> Result<Stored, Fault> {
        let (record, redactions) = record_of(put);
        let change = self.change(put.scope, Intent::Put { record: &record, named: put.id.is_some() }, leash).await?;
        let Record { id, scope, key, tags, speaker, episode_id, sequence, expires_at, .. } = record;
        let supersedes_id = change.edits().get(&id).and_then(|edit| edit.after.as_ref()?.record.supersedes_id);
        let stored = true;
        let compacted = change.compacted();
        Ok(Stored {
            stored,
            id,
            scope,
            key,
            tags,
            speaker,
            episode_id,
            sequence,
            expires_at,
            supersedes_id,
            redactions,
            compacted,
        })
    }

    pub(super) async fn delete(&self, scope: Scope, id: MemoryId, leash: &DispatchHandle) -> Result<Deleted, Fault> {
        let change = self.change(scope, Intent::Delete(id), leash).await?;
        Ok(Deleted { deleted: change.edits().contains_key(&id), id, scope })
    }

    pub(super) async fn clear(&self, scope: Scope, leash: &DispatchHandle) -> Result<Cleared, Fault> {
        let mut cleared = 0;
        loop {
            let removed = match self.change(scope, Intent::Clear, leash).await {
                Ok(change) => change.edits().len(),
                Err(fault) if cleared == 0 || matches!(fault, Fault::Unknown(_)) => return Err(fault),
                Err(fault) => return Err(Fault::Unknown(format!("memory_partly_cleared:{fault}"))),
            };
            cleared += removed;
            if removed < MOST_REMOVALS {
                return Ok(Cleared { cleared, scope });
            }
        }
    }

    /// Drafts again whenever another process changed the scope first, for then nothing was written.
    async fn change(&self, scope: Scope, intent: Intent<'_>, leash: &DispatchHandle) -> Result<Change, Fault> {
        let scoped = self.scoped(scope);
        let _turn = super::unless_stopped(leash, scoped.writing.lock()).await?;
        loop {
            let (change, seen) = super::unless_stopped(leash, self.draft(scope, intent)).await??;
            if change.edits().is_empty() {
                return Ok(change);
            }
            if lands(&scoped.shelf, scoped.shelf.commit_of(&change, seen).map_err(Trouble::Store)?).await? {
                return Ok(change);
            }
        }
    }

    /// The change, and the version of the head that it follows.
    pub(super) async fn draft(&self, scope: Scope, intent: Intent<'_>) -> Result<(Change, Option<Version>), Trouble> {
        let shelf = &self.scoped(scope).shelf;
        let (head, seen) = shelf.head().await?;
        let now = now();
        let mut change = Change::after(head, now);
        let mut lapsed = shelf.ending(Some(head.at.min(now)));
        while let Some(card) = lapsed.next_until(head.at.max(now)).await? {
            change.recount(card);
        }
        match intent {
            Intent::Put { record, named } => {
                let existing = if named { self.find(scope, record.id).await? } else { None };
                let mut targets = Vec::new();
                for id in [record.supersedes_id, existing.as_ref().and_then(|it| it.record.supersedes_id)] {
                    targets.extend(note_if_named(shelf, id).await?);
                }
                change.put(record.clone(), existing.as_ref(), targets)?;
                self.retain(shelf, &mut change).await?;
            }
            Intent::Delete(id) => {
                if let Some(note) = self.find(scope, id).await? {
                    change.delete(note.card(), note_if_named(shelf, note.record.supersedes_id).await?);
                }
            }
            Intent::Clear => {
                let mut cards = shelf.above(0);
                while change.edits().len() < MOST_REMOVALS
                    && let Some(card) = cards.next().await?
                {
                    change.remove(card);
                }
            }
        }
        Ok((change, seen))
    }

    /// Refuses an id that this workspace can see only in another scope.
    async fn find(&self, scope: Scope, id: MemoryId) -> Result<Option<Note>, Trouble> {
        if let Some(note) = self.scoped(scope).shelf.note(id).await? {
            return Ok(Some(note));
        }
        for other in Scope::ALL {
            if *other != scope && self.scoped(*other).shelf.has(id).await? {
                return Err(MemoryError::ScopeMismatch(*other).into());
            }
        }
        Ok(None)
    }

    async fn retain(&self, shelf: &Shelf, change: &mut Change) -> Result<(), StoreError> {
        let retention = self.policy.rules.memory_retention;
        let mut cards = shelf.ending(None);
        let mut ended = Vec::new();
        while ended.len() < MOST_REMOVALS
            && let Some(card) = cards.next_until(change.keeps_after(retention)).await?
        {
            ended.push(card);
        }
        change.age_out(&ended, retention);
        let mut oldest = shelf.above(change.head().floor);
        while change.is_over(retention)
            && change.edits().len() < MOST_REMOVALS
            && let Some(card) = oldest.next().await?
        {
            change.evict(card);
        }
        Ok(())
    }
}

pub(super) fn record_of(put: &Put) -> (Record, Vec<String>) {
    Record::redacted(put, put.id.unwrap_or_else(|| MemoryId(Uuid::new_v4())), now())
}

async fn note_if_named(shelf: &Shelf, id: Option<MemoryId>) -> Result<Option<Note>, StoreError> {
    match id {
        Some(id) => shelf.note(id).await,
        None => Ok(None),
    }
}

/// False if the commit lost to another. Then no copy of it can ever land, since the head's version only grows.
async fn lands(shelf: &Shelf, commit: Commit) -> Result<bool, Fault> {
    let mut pauses = ASK_AGAIN.into_iter();
    loop {
        match shelf.send(commit.clone()).await {
            Ok(_) => return Ok(true),
            Err(StoreError::Conflict { .. }) => return Ok(false),
            Err(error) => tokio::time::sleep(pauses.next().ok_or_else(|| Fault::Unknown(error.to_string()))?).await,
        }
    }
}
