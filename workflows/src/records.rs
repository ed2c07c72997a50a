//! Where a run's records live in the store, and the commit that saves its new events.

use melra_core::{
    id::{CommitId, RunId},
    identity::Principal,
    place::{Host, Place},
    policy::Mode,
    store::{Commit, Entry, Expect, Write},
    task::records::{Stored, key::control, put},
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

    /// How many runs share a definition.
    pub fn runs_of(digest: &str) -> String {
        format!("tally/definition/{digest}")
    }

    /// Holds the digest of the content that an id and version stand for.
    pub fn edition(id: uuid::Uuid, version: u64) -> String {
        format!("edition/{id}/{version}")
    }

    /// Sealed.
    pub fn params(id: RunId) -> String {
        format!("params/{id}")
    }

    pub fn answers(id: RunId) -> String {
        format!("answer/{id}/")
    }

    /// Sealed.
    pub fn answer(id: RunId, node: usize) -> String {
        format!("{}{node}", answers(id))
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
    /// In a fleet, the machine that it was planned on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<Host>,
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
    pub fn place(&self) -> Place<'_> {
        Place { host: self.host.as_ref(), workspace: self.workspace.as_str().into() }
    }

    pub fn new(workspace: String, definition_digest: String, run: &Run) -> Self {
        let Run { status, state_version, updated_at, .. } = *run;
        Self {
            workspace,
            host: None,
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
    match before {
        Some(before) => writes.extend(unlist(run.id, &before.value)),
        None => writes.push(count(key::runs_of(&head.definition_digest), 1)),
    }
    writes.extend([
        put(recent(run.id, &head), &head.status),
        count(key::tally(head.status), 1),
        put(key::run(run.id), &head),
    ]);
    let expects = vec![Expect { key: key::run(run.id), version: before.map(|stored| stored.version) }];
    (Commit { id, expects, writes }, head)
}

/// What removes a run, with each of its records that it can name. The last run of a definition takes that along.
///
/// `sharing` is the entry of [`key::runs_of`].
pub fn removal(run: &Run, head: &Stored<Head>, sharing: Option<&Entry>) -> (Vec<Expect>, Vec<Write>) {
    let id = run.id;
    let digest = &head.value.definition_digest;
    let mut keys = vec![key::run(id), key::snapshot(id), key::params(id), control(id)];
    keys.extend((1..=head.value.state_version).map(|sequence| key::event(id, sequence)));
    let mut writes = Vec::from(unlist(id, &head.value));
    if sharing.and_then(Entry::count) == Some(1) {
        keys.extend([
            key::runs_of(digest),
            key::definition(digest),
            key::edition(run.definition_id, run.definition_version),
        ]);
    } else {
        writes.push(count(key::runs_of(digest), -1));
    }
    writes.extend(keys.into_iter().map(|key| Write::Delete { key }));
    let expects = vec![
        Expect { key: key::run(id), version: Some(head.version) },
        Expect { key: key::runs_of(digest), version: sharing.map(|entry| entry.version) },
    ];
    (expects, writes)
}

fn recent(id: RunId, head: &Head) -> String {
    format!("{}{}/{id}", key::RECENT, head.updated_at.sortable())
}

fn unlist(id: RunId, head: &Head) -> [Write; 2] {
    [Write::Delete { key: recent(id, head) }, count(key::tally(head.status), -1)]
}

fn count(key: String, by: i64) -> Write {
    Write::Count { key, by, ceiling: None }
}
