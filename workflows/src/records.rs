//! Where a run's records live in the store, and the commit that saves its new events.

use melra_core::{
    id::{CommitId, RunId},
    identity::Principal,
    policy::Mode,
    store::{Commit, Expect, Write},
    task::records::{Stored, put},
    time::Timestamp,
};
use serde::{Deserialize, Serialize};

use crate::{Fact, Log, Run, RunStatus};

/// The keys of format 1. A run's control record is among the tasks' keys, because their claims depend on it.
pub mod key {
    use melra_core::task::records::key::short_hash;

    use super::*;

    pub const RUNS: &str = "run/";
    /// Followed by `<time of last change>/<run>`; the value is its status.
    pub const RECENT: &str = "recent-run/";

    /// Holds its [`Head`].
    pub fn run(id: RunId) -> String {
        format!("{RUNS}{id}")
    }

    pub fn events(id: RunId) -> String {
        format!("event/{id}/")
    }

    pub fn event(id: RunId, sequence: u64) -> String {
        format!("{}{sequence:010x}", events(id))
    }

    pub fn snapshot(id: RunId) -> String {
        format!("snapshot/{id}")
    }

    /// Sealed, and shared by all runs of the same content.
    pub fn definition(digest: &str) -> String {
        format!("definition/{digest}")
    }

    /// Holds the digest of the content that an id and version stand for.
    pub fn edition(id: uuid::Uuid, version: u64) -> String {
        format!("edition/{id}/{version}")
    }

    /// Sealed.
    pub fn params(id: RunId) -> String {
        format!("params/{id}")
    }

    /// Sealed.
    pub fn answer(id: RunId, node: usize) -> String {
        format!("answer/{id}/{node}")
    }

    /// Followed by `<run>`; the value is the process that is advancing it.
    pub fn leases(workspace: &str) -> String {
        format!("lease/{}/", short_hash(workspace))
    }

    pub fn tally(status: RunStatus) -> String {
        format!("tally/run/{status}")
    }

    /// The run that a key ends in.
    pub fn run_in(key: &str) -> Option<RunId> {
        key.rsplit('/').next()?.parse().ok()
    }
}

/// The one record of a run that is rewritten. It is small, and every writer of events races on it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Head {
    pub workspace: String,
    pub definition_digest: String,
    /// The mode that it was planned in. An enforced run stays so in any process.
    pub mode: Mode,
    /// The authenticated client that planned it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client: Option<Principal>,
    pub status: RunStatus,
    pub state_version: u64,
    pub updated_at: Timestamp,
    /// The time that advances have spent on it, which its budget bounds.
    pub active_ms: u64,
}

impl Head {
    pub fn new(workspace: String, definition_digest: String, run: &Run) -> Self {
        let Run { status, state_version, updated_at, .. } = *run;
        Self {
            workspace,
            definition_digest,
            mode: Mode::Developer,
            client: None,
            status,
            state_version,
            updated_at,
            active_ms: 0,
        }
    }
}

/// The commit that appends `log`'s unsaved events, and the head that it leaves.
pub fn commit(id: CommitId, before: Option<&Stored<Head>>, head: Head, log: &Log) -> (Commit, Head) {
    let run = log.run();
    let head = Head { status: run.status, state_version: run.state_version, updated_at: run.updated_at, ..head };
    let mut writes: Vec<_> = log.unsaved().iter().map(|event| put(key::event(run.id, event.sequence), event)).collect();
    if log.unsaved().iter().any(|event| matches!(event.fact, Fact::CheckpointSaved { .. })) {
        writes.push(put(key::snapshot(run.id), log.snapshot()));
    }
    let recent = |head: &Head| format!("{}{}/{}", key::RECENT, head.updated_at.sortable(), run.id);
    let count = |head: &Head, by| Write::Count { key: key::tally(head.status), by, ceiling: None };
    if let Some(Stored { value: before, .. }) = before {
        writes.extend([Write::Delete { key: recent(before) }, count(before, -1)]);
    }
    writes.extend([put(recent(&head), &head.status), count(&head, 1), put(key::run(run.id), &head)]);
    let expects = vec![Expect { key: key::run(run.id), version: before.map(|stored| stored.version) }];
    (Commit { id, expects, writes }, head)
}
