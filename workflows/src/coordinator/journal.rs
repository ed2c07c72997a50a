//! Loading a run from its stored events, and saving the events that it gains.

use melra_core::{
    id::RunId,
    store::{Expect, StoreError, Version, Write},
    task::records::Stored,
};

use super::store::RunStore;
use crate::{
    Event, EventKind, Run, RunLog, WorkflowError,
    event::RunState,
    records::{self, RunHead, key},
};

/// A run's log in memory, with the run's head: the stored summary that names the last saved event.
pub(super) struct Journal {
    pub log: RunLog,
    pub head: Stored<RunHead>,
}

/// Conditions and writes that go into the same commit as a run's events.
#[derive(Debug, Clone, Default)]
pub(super) struct CommitExtras {
    pub expects: Vec<Expect>,
    pub writes: Vec<Write>,
}

/// The result of a save that landed.
pub(super) struct Saved {
    pub version: Version,
    pub events: Vec<Event>,
}

/// Loads a run by replaying its stored events.
pub async fn load_run(store: &impl RunStore, id: RunId) -> Result<Run, WorkflowError> {
    Ok(Journal::load(store, id).await?.log.into_run())
}

impl Journal {
    /// Replays from the run's snapshot if that works, and otherwise from its first event.
    pub(super) async fn load(store: &impl RunStore, id: RunId) -> Result<Self, WorkflowError> {
        // The snapshot is read first, so that it is never ahead of the head. It is only a shortcut, so a snapshot that
        // cannot be read is ignored.
        let snapshot = store.read_record::<RunState>(&key::snapshot(id)).await.ok().flatten();
        let head = store.read_record::<RunHead>(&key::run(id)).await?.ok_or(WorkflowError::NotFound)?;

        if let Some(snapshot) = snapshot
            && let Ok(replayed) = replay(store, id, Some(snapshot.value), &head.value).await
        {
            return Ok(Self { log: RunLog::of_state(replayed), head });
        }
        let replayed = replay(store, id, None, &head.value).await?;
        Ok(Self { log: RunLog::of_state(replayed), head })
    }

    /// Commits the unsaved events. This fails with a conflict if another process has added to the log.
    pub(super) async fn save(
        &mut self,
        store: &impl RunStore,
        active_ms: u64,
        extras: CommitExtras,
    ) -> Result<Saved, StoreError> {
        let head = RunHead { active_ms, ..self.head.value.clone() };
        let (mut commit, head) = records::commit(store.new_commit_id(), Some(&self.head), head, &self.log);
        // The store names the first condition that fails. The head goes last, so that a conflict names it only when
        // everything else holds, which is when trying again is worthwhile.
        commit.expects.splice(0..0, extras.expects);
        commit.writes.extend(extras.writes);

        let version = store.commit(commit).await?;
        self.head = Stored { value: head, version };
        Ok(Saved { version, events: self.log.mark_saved() })
    }
}

/// Applies the stored events after `state`, up to the one that `head` names, and checks the result against `head`.
async fn replay(
    store: &impl RunStore,
    id: RunId,
    mut state: Option<RunState>,
    head: &RunHead,
) -> Result<RunState, WorkflowError> {
    let after = state.as_ref().map(|state| key::event(id, state.snapshot.run.state_version));
    let last = key::event(id, head.state_version);
    for (_, entry) in store.read_range(&key::events(id), after, &last).await? {
        let event: Event = serde_json::from_slice(&entry.value).map_err(|_| WorkflowError::HistoryInvalid)?;
        if state.is_none()
            && let EventKind::Created(initial) = &event.fact
        {
            state = Some((**initial).clone().into());
        }
        let replayed = state.as_mut().ok_or(WorkflowError::HistoryInvalid)?;
        replayed.apply(&event)?;
    }

    let state = state.ok_or(WorkflowError::HistoryInvalid)?;
    let run = &state.snapshot.run;
    if run.id != id || run.state_version != head.state_version || run.status != head.status {
        return Err(WorkflowError::HistoryInvalid);
    }
    Ok(state)
}
