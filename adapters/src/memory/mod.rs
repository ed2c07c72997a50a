//! Operational memory, kept in the home's store.

mod binding;
mod index;
mod read;
mod shelf;
mod write;

use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use melra_core::{
    adapter::{Adapter, DispatchHandle, Fault, Observation, Output, Permit, Probe, Survey, SurveyPurpose, Verdict},
    memory::MemoryError,
    operation::{MemoryOp, Operation, memory::Scope},
    policy::Policy,
    store::{Records, StoreError},
    time::Timestamp,
};
use serde::Serialize;
use tokio::sync::Mutex;

use self::{
    index::{Index, Room},
    shelf::Shelf,
    write::Intent,
};
use crate::AdapterContext;

/// How many notes are asked for at once, which hides a guest's round trips.
const READ_AHEAD: usize = 10;

pub struct MemoryAdapter {
    policy: Arc<Policy>,
    records: Records,
    scopes: [OnceLock<Scoped>; Scope::ALL.len()],
    room: Room,
}

/// What this process holds of one scope, from its first use on.
struct Scoped {
    shelf: Shelf,
    /// Only saves work: the store would refuse all but one of this process's overlapping changes.
    writing: Mutex<()>,
    /// Without superseded records, and with them.
    indexes: [Mutex<Index>; 2],
}

/// Why nothing was done.
#[derive(Debug, thiserror::Error)]
enum Trouble {
    #[error(transparent)]
    Rule(#[from] MemoryError),
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl From<Trouble> for Fault {
    fn from(trouble: Trouble) -> Self {
        match trouble {
            Trouble::Rule(_) | Trouble::Store(StoreError::Damaged { .. }) => Self::Refused(trouble.to_string()),
            Trouble::Store(_) => Self::Unreachable(trouble.to_string()),
        }
    }
}

impl MemoryAdapter {
    pub fn new(surroundings: AdapterContext, records: Records) -> Self {
        Self { policy: surroundings.policy, records, scopes: Default::default(), room: Room::new() }
    }

    fn scoped(&self, scope: Scope) -> &Scoped {
        self.scopes[scope as usize].get_or_init(|| Scoped {
            shelf: Shelf::new(
                self.records.clone(),
                scope,
                &binding::in_fleet(binding::owner(scope, &self.policy.workspace), self.policy.host.as_ref()),
            ),
            writing: Mutex::new(()),
            indexes: [false, true].map(|include_superseded| Mutex::new(Index::new(include_superseded))),
        })
    }
}

#[async_trait]
impl Adapter for MemoryAdapter {
    async fn dispatch(&self, permit: Permit, leash: DispatchHandle) -> Result<Output, Fault> {
        let Operation::Memory(operation) = permit.operation() else {
            return Err(Fault::Refused(format!("operation_capability_unavailable:{}", permit.operation().kind())));
        };
        let scoped = self.scoped(operation.scope());
        match *operation {
            MemoryOp::Put(ref put) => output(self.put(put, &leash).await?),
            MemoryOp::Delete { scope, id } => output(self.delete(scope, id, &leash).await?),
            MemoryOp::Clear { scope } => output(self.clear(scope, &leash).await?),
            MemoryOp::List { include_superseded, limit, .. } => {
                let listed = scoped.list(include_superseded, limit as usize);
                output(unless_stopped(&leash, listed).await?.map_err(Trouble::Store)?)
            }
            MemoryOp::Search { ref query, include_superseded, limit, .. } => {
                let found = scoped.search(&self.room, query, include_superseded, limit as usize);
                output(unless_stopped(&leash, found).await?.map_err(Trouble::Store)?)
            }
        }
    }

    /// Drafts a change that names a record, so that its plan warns of what would be refused.
    async fn survey(&self, operation: &Operation, purpose: SurveyPurpose) -> Result<Survey, Fault> {
        match (operation, purpose) {
            (Operation::Memory(MemoryOp::Put(put)), SurveyPurpose::Planning)
                if put.id.or(put.supersedes_id).is_some() =>
            {
                let (record, _) = write::record_of(put);
                self.draft(put.scope, Intent::Put { record: &record, named: put.id.is_some() }).await?;
            }
            (Operation::Memory(MemoryOp::Delete { scope, id }), SurveyPurpose::Planning) => {
                self.draft(*scope, Intent::Delete(*id)).await?;
            }
            _ => {}
        }
        Ok(Survey::default())
    }

    async fn observe(&self, probe: &Probe) -> Observation {
        let Probe::Memory { id, scope } = probe else {
            return Observation::Unanswerable("evidence_verifier_unavailable".into());
        };
        let stored = self.scoped(*scope).shelf.has(*id).await;
        stored.map_or_else(|error| Observation::Silent(error.to_string()), Observation::Contains)
    }
}

fn output(result: impl Serialize) -> Result<Output, Fault> {
    Output::new(&result, Verdict::Succeeded)
}

/// For work that changes nothing.
async fn unless_stopped<T>(leash: &DispatchHandle, work: impl Future<Output = T>) -> Result<T, Fault> {
    tokio::select! {
        biased;
        () = leash.stopped() => Err(Fault::Stopped),
        done = work => Ok(done),
    }
}

fn now() -> Timestamp {
    Timestamp(jiff::Timestamp::now().as_millisecond())
}
