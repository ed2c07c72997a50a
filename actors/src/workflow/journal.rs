//! A run's log in memory beside its head in the store.

use melra_core::{
    id::RunId,
    store::{Expect, StoreError, Version, Write},
    task::records::Stored,
};
use melra_workflows::{
    Event, Fact, Log, Origin, WorkflowError,
    records::{self, Head, key},
};

use crate::{Ledger, clock::commit_id, ledger::decode, now};

pub(super) struct Journal {
    pub log: Log,
    pub head: Stored<Head>,
}

/// What else must hold, and land, with a run's events.
#[derive(Debug, Clone, Default)]
pub(super) struct Riders {
    pub expects: Vec<Expect>,
    pub writes: Vec<Write>,
}

impl Journal {
    pub(super) async fn load(ledger: &Ledger, id: RunId) -> Result<Self, WorkflowError> {
        // Read before the head, so that it is never ahead of it.
        let snapshot = ledger.read::<Origin>(&key::snapshot(id)).await.ok().flatten();
        let head = ledger.head(id).await?;
        let from_snapshot = match snapshot {
            Some(snapshot) => replay(ledger, id, Some(snapshot.value), &head.value).await.ok(),
            None => None,
        };
        let origin = match from_snapshot {
            Some(origin) => origin,
            None => replay(ledger, id, None, &head.value).await?,
        };
        Ok(Self { log: origin.into(), head })
    }

    /// Commits the unsaved events, unless another process has added to the log. Returns them.
    pub(super) async fn save(
        &mut self,
        ledger: &Ledger,
        active_ms: u64,
        riders: Riders,
    ) -> Result<(Version, Vec<Event>), StoreError> {
        let head = Head { active_ms, ..self.head.value.clone() };
        let (mut commit, head) = records::commit(commit_id(), Some(&self.head), head, &self.log);
        // First, so that a conflict names a rider rather than the head, on which it is worth trying again.
        commit.expects.splice(0..0, riders.expects);
        commit.writes.extend(riders.writes);
        let version = ledger.store.commit(commit).await?;
        self.head = Stored { value: head, version };
        Ok((version, self.log.saved()))
    }

    /// Takes in what others have added, and makes the unsaved changes again on top of it.
    pub(super) async fn rebase(&mut self, ledger: &Ledger) -> Result<(), WorkflowError> {
        let fresh = Self::load(ledger, self.log.run().id).await?;
        self.head = fresh.head;
        self.log.rebase(fresh.log.snapshot().clone(), now())
    }
}

async fn replay(ledger: &Ledger, id: RunId, mut origin: Option<Origin>, head: &Head) -> Result<Origin, WorkflowError> {
    let after = origin.as_ref().map(|origin| key::event(id, origin.run.state_version));
    let last = key::event(id, head.state_version);
    for (key, entry) in ledger.scan_while(&key::events(id), after, |key| key <= last.as_str()).await? {
        let event: Event = decode(&key, &entry.value).map_err(|_| WorkflowError::HistoryInvalid)?;
        if let (None, Fact::Created(draft)) = (&origin, &event.fact) {
            origin = Some((**draft).clone());
        }
        origin.as_mut().ok_or(WorkflowError::HistoryInvalid)?.run.apply(&event)?;
    }
    let agrees =
        |Origin { run, .. }: &Origin| (run.id, run.state_version, run.status) == (id, head.state_version, head.status);
    origin.filter(agrees).ok_or(WorkflowError::HistoryInvalid)
}
