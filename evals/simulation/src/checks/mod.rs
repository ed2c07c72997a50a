//! The promises, checked against the store and the world as each write, dispatch and reply happens, and at rest.

mod runs;
mod tasks;

use melra_core::{
    id::TaskId,
    store::{Version, Write},
    task::records::key,
    time::Timestamp,
};

use crate::{run::graph::Graph, state::State};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Promise {
    Once,
    Claimed,
    Approved,
    TrueSuccess,
    TrueFailure,
    Durable,
    Final,
    WithinGrant,
    Settles,
    Indexed,
    Halts,
    KnownBeforeRollback,
    NewestFirst,
    Unwound,
    Replays,
    Rests,
    Swept,
}

pub(crate) const PROMISES: [(Promise, &str); 17] = [
    (Promise::Once, "no effect twice"),
    (Promise::Claimed, "no change without a durable claim"),
    (Promise::Approved, "no change without an approval"),
    (Promise::TrueSuccess, "no false success"),
    (Promise::TrueFailure, "no false \"not applied\""),
    (Promise::Durable, "nothing acknowledged is lost"),
    (Promise::Final, "final statuses, receipts and events never change"),
    (Promise::WithinGrant, "no grant is overspent"),
    (Promise::Settles, "what can be reconciled settles unaided"),
    (Promise::Indexed, "indexes and tallies agree with the tasks"),
    (Promise::Halts, "no change is claimed after a halt"),
    (Promise::KnownBeforeRollback, "no rollback while an outcome is unknown"),
    (Promise::NewestFirst, "rollback goes newest first"),
    (Promise::Unwound, "a failed run undoes what it applied, and only that"),
    (Promise::Replays, "the log replays to the run"),
    (Promise::Rests, "everything comes to rest"),
    (Promise::Swept, "each swept crash point is reached"),
];

impl std::fmt::Display for Promise {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(PROMISES.iter().find(|(promise, _)| promise == self).map_or("", |(_, text)| text))
    }
}

/// What the checks remember for themselves, so as not to take the machines' word for it.
#[derive(Default)]
pub(crate) struct Witness {
    /// The tasks that a person said yes to.
    pub consents: Vec<TaskId>,
    pub graph: Option<&'static Graph>,
    /// How many task records and events were written.
    pub changes: u64,
    /// When each task's end landed.
    ends: Vec<(TaskId, Timestamp)>,
    rolling_back: bool,
}

impl State {
    /// Looks at a write just before it is applied.
    pub(crate) fn inspect(&mut self, seat: usize, write: &Write, version: Version) {
        let key = write.key();
        if [key::RECEIPTS, key::CERTIFICATES, "event/"].iter().any(|prefix| key.starts_with(prefix)) {
            self.require(Promise::Final, self.store.entry(key).is_none(), || format!("{key} is written again"));
        }
        let Write::Put { value, .. } = write else { return };
        let read = match key {
            _ if key.starts_with(key::TASKS) => {
                serde_json::from_slice(value).map(|task| self.task_written(seat, task, version))
            }
            _ if key.starts_with("event/") => serde_json::from_slice(value).map(|it| self.event_written(seat, &it)),
            _ if key.starts_with("snapshot/") => serde_json::from_slice(value).map(|it| self.snapshot_written(it)),
            _ => Ok(()),
        };
        self.require(Promise::Durable, read.is_ok(), || format!("{key} cannot be read back: {read:?}"));
    }
}
