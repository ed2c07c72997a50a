//! Where a run's records live in the store, and the commit that saves its new events.

use melra_core::{
    id::{CommitId, RunId},
    identity::Principal,
    location::{Host, WorkspaceLocation},
    policy::Mode,
    store::{Commit, Entry, Expect, Write},
    task::records::{Stored, key::control, put},
    time::Timestamp,
};
use serde::{Deserialize, Serialize};

use crate::{EventKind, Run, RunLog, RunStatus};

pub use crate::compat::records::*;

/// The store keys of a run's records. The record that says whether the run is halted is among the tasks' keys instead,
/// because the commit that lets a task start depends on that record.
pub mod key {
    pub use crate::compat::records_key::*;

    use melra_core::{id::RunId, task::records::key::short_hash};

    use crate::RunStatus;

    /// The prefix of the keys of every [`super::RunHead`].
    pub const RUNS: &str = "run/";
    /// The prefix of the history index. It is followed by `<time of last change>/<run>`, and the value is the status.
    pub const RECENT: &str = "recent-run/";

    /// This key holds the run's [`super::RunHead`].
    pub fn run(id: RunId) -> String {
        format!("{RUNS}{id}")
    }

    /// This is the prefix of the keys of all the run's events, which sort by sequence number.
    pub fn events(id: RunId) -> String {
        format!("event/{id}/")
    }

    pub fn event(id: RunId, sequence: u64) -> String {
        format!("{}{sequence:010x}", events(id))
    }

    /// This key holds the run as it was at its last checkpoint.
    pub fn snapshot(id: RunId) -> String {
        format!("snapshot/{id}")
    }

    /// This key holds an encrypted definition, which all runs of the same content share.
    pub fn definition(digest: &str) -> String {
        format!("definition/{digest}")
    }

    /// This key counts the runs that share a definition.
    pub fn definition_run_count(digest: &str) -> String {
        format!("tally/definition/{digest}")
    }

    /// This key holds the digest of the content that a definition's id and version stand for.
    pub fn definition_version(id: uuid::Uuid, version: u64) -> String {
        format!("edition/{id}/{version}")
    }

    /// This key holds the run's params, encrypted.
    pub fn params(id: RunId) -> String {
        format!("params/{id}")
    }

    /// This is the prefix of the keys of all the run's answers.
    pub fn answers(id: RunId) -> String {
        format!("answer/{id}/")
    }

    /// This key holds a person's exact answer to the node at position `node`, encrypted.
    pub fn answer(id: RunId, node: usize) -> String {
        format!("{}{node}", answers(id))
    }

    /// This is the prefix of the keys of all the run's stored lists of items.
    pub fn all_items(id: RunId) -> String {
        format!("items/{id}/")
    }

    /// This key holds the items of the for_each at position `node`, encrypted, if they came from other nodes.
    pub fn items(id: RunId, node: usize) -> String {
        format!("{}{node}", all_items(id))
    }

    /// This is the prefix of the keys of the progress of all the run's fan-outs.
    pub fn all_progress(id: RunId) -> String {
        format!("progress/{id}/")
    }

    /// This key holds the [`crate::NodeProgress`] of the fan-out at position `node`, encrypted.
    pub fn progress(id: RunId, node: usize) -> String {
        format!("{}{node}", all_progress(id))
    }

    /// This is the prefix of the keys of all leases in a workspace.
    pub fn leases(workspace: &str) -> String {
        format!("lease/{}/", short_hash(workspace))
    }

    /// This key holds the id of the process that is advancing the run.
    pub fn lease(workspace: &str, id: RunId) -> String {
        format!("{}{id}", leases(workspace))
    }

    /// This key counts the runs that have `status`.
    pub fn status_count(status: RunStatus) -> String {
        format!("tally/run/{status}")
    }

    /// Returns the run whose id a key ends in.
    pub fn run_in(key: &str) -> Option<RunId> {
        key.rsplit('/').next()?.parse().ok()
    }
}

/// The summary of a run, and the one record that every save rewrites. Each writer of events expects the version that
/// it read, so no two can append the same sequence number.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RunHead {
    /// The workspace that the run was planned in, and can be advanced in.
    pub workspace: String,
    /// The machine that the run was planned on, if several machines share the store.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<Host>,
    pub definition_digest: String,
    /// The mode that the run was planned in. An enforced run stays so in any process.
    pub mode: Mode,
    /// The authenticated client that planned the run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client: Option<Principal>,
    pub status: RunStatus,
    /// The sequence number of the run's last event.
    pub state_version: u64,
    pub updated_at: Timestamp,
    /// The time that advances have spent on the run, which its budget bounds.
    pub active_ms: u64,
}

impl RunHead {
    /// Returns the workspace and the machine that the run belongs to.
    pub fn place(&self) -> WorkspaceLocation<'_> {
        WorkspaceLocation { host: self.host.as_ref(), workspace: self.workspace.as_str().into() }
    }

    /// Returns the head of a new run in developer mode, with no client and no machine named.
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

/// Builds the commit that appends `log`'s unsaved events, and returns it with the head that it stores.
///
/// `stored_head` is `None` for a new run. The new head takes its status, version and time from `log`, and the rest from
/// `head`.
pub fn commit(id: CommitId, stored_head: Option<&Stored<RunHead>>, head: RunHead, log: &RunLog) -> (Commit, RunHead) {
    let run = log.run();
    let head = RunHead { status: run.status, state_version: run.state_version, updated_at: run.updated_at, ..head };

    let mut writes: Vec<_> =
        log.unsaved_events().iter().map(|event| put(key::event(run.id, event.sequence), event)).collect();
    if log.unsaved_events().iter().any(|event| matches!(event.fact, EventKind::CheckpointSaved { .. })) {
        writes.push(put(key::snapshot(run.id), log.state()));
    }
    match stored_head {
        Some(stored) => writes.extend(remove_from_indexes(run.id, &stored.value)),
        None => writes.push(add_to_count(key::definition_run_count(&head.definition_digest), 1)),
    }
    writes.extend([
        put(history_key(run.id, &head), &head.status),
        add_to_count(key::status_count(head.status), 1),
        put(key::run(run.id), &head),
    ]);

    let expects = vec![Expect { key: key::run(run.id), version: stored_head.map(|stored| stored.version) }];
    (Commit { id, expects, writes }, head)
}

/// Returns the conditions and the writes that remove a run, with each of its records whose key follows from its head.
/// Removing the last run of a definition removes the definition too.
///
/// `run_count` is the entry at [`key::definition_run_count`].
pub fn removal(run: &Run, head: &Stored<RunHead>, run_count: Option<&Entry>) -> (Vec<Expect>, Vec<Write>) {
    let id = run.id;
    let digest = &head.value.definition_digest;
    let mut deleted_keys = vec![key::run(id), key::snapshot(id), key::params(id), control(id)];
    deleted_keys.extend((1..=head.value.state_version).map(|sequence| key::event(id, sequence)));

    let mut writes = Vec::from(remove_from_indexes(id, &head.value));
    let is_last_run = run_count.and_then(Entry::count) == Some(1);
    if is_last_run {
        deleted_keys.extend([
            key::definition_run_count(digest),
            key::definition(digest),
            key::definition_version(run.definition_id, run.definition_version),
        ]);
    } else {
        writes.push(add_to_count(key::definition_run_count(digest), -1));
    }
    writes.extend(deleted_keys.into_iter().map(|key| Write::Delete { key }));

    let expects = vec![
        Expect { key: key::run(id), version: Some(head.version) },
        Expect { key: key::definition_run_count(digest), version: run_count.map(|entry| entry.version) },
    ];
    (expects, writes)
}

/// Returns the run's key in the history index.
fn history_key(id: RunId, head: &RunHead) -> String {
    format!("{}{}/{id}", key::RECENT, head.updated_at.sortable())
}

/// Returns the writes that take a run out of the history index and out of the count of its status.
fn remove_from_indexes(id: RunId, head: &RunHead) -> [Write; 2] {
    [Write::Delete { key: history_key(id, head) }, add_to_count(key::status_count(head.status), -1)]
}

fn add_to_count(key: String, by: i64) -> Write {
    Write::Count { key, by, ceiling: None }
}
