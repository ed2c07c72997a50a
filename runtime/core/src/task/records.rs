//! Where a task's records live in the store, and the commit that writes a step.
//!
//! Indexes and tallies are derived from the task in the commit that stores it, so they cannot disagree with it.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{
    Phase, Status, Task,
    machine::{Record, Step},
    undo,
};
use crate::{
    audit,
    id::{CertificateId, CommitId, ProcessId, ReceiptId, RunId, TaskId},
    place::Place,
    store::{Commit, Expect, StoreError, Vault, Version, Write},
    to_json,
};

/// The keys of format 1.
pub mod key {
    use super::*;

    pub const TASKS: &str = "task/";
    pub const RECEIPTS: &str = "receipt/";
    pub const CERTIFICATES: &str = "certificate/";
    /// `<deadline>/<task>` of each task that awaits approval.
    pub const DUE: &str = "due/";
    /// The same for steps, which their run asks about anew rather than letting them lapse.
    pub const STEPS_DUE: &str = "step-due/";
    /// The same for tasks that await a judge.
    pub const JUDGEMENTS_DUE: &str = "judgement-due/";
    /// `<deadline>/<task>` of each task that an operator has approved and that has not started; the value is the channel.
    pub const APPROVED: &str = "approved/";
    pub const OPEN: &str = "open/";
    pub const IDEMPOTENCY: &str = "idempotency/";
    pub const PENDING: &str = "tally/pending/";

    /// The sort of record that a key holds, for code that is handed a key, as by a conflict.
    #[derive(Debug, Clone, Copy, PartialEq, Eq)]
    pub enum KeyKind {
        Task,
        Receipt,
        Certificate,
        /// The record that says which task has an idempotency key.
        Idempotency,
        /// The count of one caller's tasks that await approval.
        PendingTally,
        Other,
    }

    impl KeyKind {
        /// Classifies a key by its prefix.
        pub fn of(key: &str) -> Self {
            let kinds = [
                (TASKS, Self::Task),
                (RECEIPTS, Self::Receipt),
                (CERTIFICATES, Self::Certificate),
                (IDEMPOTENCY, Self::Idempotency),
                (PENDING, Self::PendingTally),
            ];
            let found = kinds.into_iter().find(|(prefix, _)| key.starts_with(prefix));
            found.map_or(Self::Other, |(_, kind)| kind)
        }
    }

    /// How many of one caller's challenges are open and undecided.
    pub fn pending(client: Option<&str>) -> String {
        format!("{PENDING}{}", client.map_or("local".into(), short_hash))
    }

    /// Sealed, because a rule may quote a command's arguments.
    pub fn allowances(place: &Place<'_>) -> String {
        format!("allow/{}", short_hash(&place.name()))
    }

    pub fn task(id: TaskId) -> String {
        format!("{TASKS}{id}")
    }

    /// Sealed.
    pub fn plan(id: TaskId) -> String {
        format!("plan/{id}")
    }

    /// Sealed.
    pub fn result(id: TaskId) -> String {
        format!("result/{id}")
    }

    /// Sealed. A command's exact result, which stays until its task is pruned.
    pub fn command_output(id: TaskId) -> String {
        format!("output/{id}")
    }

    pub fn receipt(id: ReceiptId) -> String {
        format!("{RECEIPTS}{id}")
    }

    /// Followed by `<certificate>`. One that was superseded stays, because the audit chain names it.
    pub fn certificates(task: TaskId) -> String {
        format!("{CERTIFICATES}{task}/")
    }

    pub fn certificate(task: TaskId, id: CertificateId) -> String {
        format!("{}{id}", certificates(task))
    }

    /// `None` if the task has no certificate yet.
    pub fn current_certificate(task: &Task) -> Option<String> {
        task.notes.certificate_id.map(|id| certificate(task.id, id))
    }

    pub fn cancel(id: TaskId) -> String {
        format!("cancel/{id}")
    }

    /// Holds the idempotency key that a step's request declared. The task's own is that of its place in the run.
    pub fn declared_key(step: TaskId) -> String {
        format!("declared-key/{step}")
    }

    /// Holds the id of the newest task planned under the key. If that task was pruned, the key is spent.
    pub fn idempotency(key: &str) -> String {
        format!("{IDEMPOTENCY}{key}")
    }

    pub fn usage(grant: &str) -> String {
        format!("usage/{}", short_hash(grant))
    }

    pub fn circuit(task: &Task) -> String {
        format!("circuit/{}", short_hash(&format!("{}\0{}", task.place().name(), task.target)))
    }

    /// Followed by `<time of last change>/<task>`.
    pub fn by_status(status: Status) -> String {
        format!("status/{status}/")
    }

    pub fn tally(status: Status) -> String {
        format!("tally/task/{status}")
    }

    /// Followed by `<task>`; the value is an [`Open`].
    pub fn open(place: &Place<'_>) -> String {
        format!("{OPEN}{}/", short_hash(&place.name()))
    }

    /// Followed by `<task>`.
    pub fn parked(effect_digest: &str) -> String {
        format!("parked/{effect_digest:.32}/")
    }

    pub fn control(run: RunId) -> String {
        format!("control/{run}")
    }

    /// Followed by `<task>`, for each step of the run that has not ended.
    pub fn open_steps(run: RunId) -> String {
        format!("open-step/{run}/")
    }

    /// The task that an index key ends in.
    pub fn task_in(index_key: &str) -> Option<TaskId> {
        index_key.rsplit('/').next()?.parse().ok()
    }

    /// Any text as a piece of a key.
    pub fn short_hash(text: &str) -> String {
        hex::encode(&Sha256::digest(text)[..16])
    }
}

/// Why recovery keeps an eye on a task.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Open {
    OwnedBy(ProcessId),
    Parked,
}

/// A record as it was read.
#[derive(Debug, Clone, PartialEq)]
pub struct Stored<T> {
    pub value: T,
    pub version: Version,
}

/// The commit of a step that was decided on `before`, and on the meters that were read at `meter_versions`.
pub fn commit(
    id: CommitId,
    before: Option<&Stored<Task>>,
    step: &Step,
    meter_versions: &HashMap<String, Version>,
    vault: &dyn Vault,
) -> Result<Commit, StoreError> {
    let task = &step.task;
    let mut expects = vec![Expect { key: key::task(task.id), version: before.map(|stored| stored.version) }];
    let mut writes = Vec::new();
    let mut expect = |key: String, version| {
        expects.push(Expect { key: key.clone(), version });
        key
    };
    let read_at = |key: &str| meter_versions.get(key).copied();
    let sealed = |key: String, plain: Vec<u8>| vault.seal(&key, &plain).map(|value| Write::Put { key, value });
    for record in &step.records {
        let write = match record {
            Record::Task => {
                reindex(before.map(|stored| &stored.value), task, &mut writes);
                put(key::task(task.id), task)
            }
            Record::Plan(plan) => sealed(key::plan(task.id), to_json(plan))?,
            Record::Result(output) => sealed(key::result(task.id), to_json(output))?,
            // The audit chain stores what it vouches for.
            Record::Receipt(_) | Record::Certificate(_) => continue,
            Record::Usage { grant, usage } => put(expect(key::usage(grant), read_at(&key::usage(grant))), usage),
            Record::Circuit(circuit) => {
                let key = expect(key::circuit(task), read_at(&key::circuit(task)));
                circuit.map_or(Write::Delete { key: key.clone() }, |circuit| put(key, &circuit))
            }
            Record::Key { key, seen } => {
                if task.notes.idempotency_key.as_ref() != Some(key) {
                    writes.push(put(key::declared_key(task.id), key));
                }
                put(expect(key::idempotency(key), *seen), &task.id)
            }
            Record::UnderControl(run) => {
                expect(key::control(*run), read_at(&key::control(*run)));
                continue;
            }
            Record::Allowances(drawn) => {
                let key = expect(key::allowances(&task.place()), read_at(&key::allowances(&task.place())));
                let Some(drawn) = drawn else { continue };
                sealed(key, to_json(drawn))?
            }
            Record::Keepsake(_) => continue,
            Record::CancelMark => Write::Put { key: key::cancel(task.id), value: Vec::new() },
        };
        writes.push(write);
    }
    if let Some(output) = &step.output
        && task.keeps_output()
    {
        writes.push(sealed(key::command_output(task.id), to_json(&output.result))?);
    }
    let before = before.map(|stored| &stored.value);
    writes.extend(undo::writes(before, step, vault)?);
    writes.extend(audit::of_step(before, step));
    Ok(Commit { id, expects, writes })
}

/// The writes that remove a task from the indexes and tallies, with each of its records that it can name.
pub fn removal(task: &Task) -> Vec<Write> {
    let own = [key::task, key::plan, key::result, key::command_output, key::cancel, key::declared_key];
    let own = own.map(|key| key(task.id));
    let receipts = task.receipt_ids.iter().map(|id| key::receipt(*id));
    let keys = own.into_iter().chain(receipts).chain(index(task).into_iter().map(|(key, _)| key));
    let uncounted = tallies(task).into_iter().map(|key| Write::Count { key, by: -1, ceiling: None });
    keys.map(|key| Write::Delete { key }).chain(uncounted).collect()
}

pub fn put(key: String, value: &impl Serialize) -> Write {
    Write::Put { key, value: to_json(value) }
}

fn reindex(before: Option<&Task>, after: &Task, writes: &mut Vec<Write>) {
    let old = before.map(index).unwrap_or_default();
    let new = index(after);
    let gone = old.iter().filter(|(key, _)| !new.iter().any(|(kept, _)| kept == key));
    writes.extend(gone.map(|(key, _)| Write::Delete { key: key.clone() }));
    writes.extend(new.into_iter().filter(|entry| !old.contains(entry)).map(|(key, value)| Write::Put { key, value }));

    let old = before.map(tallies).unwrap_or_default();
    let new = tallies(after);
    let count = |key: &String, by| Write::Count { key: key.clone(), by, ceiling: None };
    writes.extend(old.iter().filter(|key| !new.contains(key)).map(|key| count(key, -1)));
    writes.extend(new.iter().filter(|key| !old.contains(key)).map(|key| count(key, 1)));

    match (before.map(|task| &task.phase), &after.phase) {
        (Some(Phase::Running(_)), Phase::Running(_)) | (Some(Phase::Verifying(_)), Phase::Verifying(_)) => {}
        (Some(Phase::Running(_)), _) => writes.push(Write::Delete { key: key::cancel(after.id) }),
        (Some(Phase::Verifying(_)), _) => writes.push(Write::Delete { key: key::result(after.id) }),
        _ => {}
    }
}

fn index(task: &Task) -> Vec<(String, Vec<u8>)> {
    let entry = |prefix: String, value| (format!("{prefix}{}", task.id), value);
    let mut entries =
        vec![entry(format!("{}{}/", key::by_status(task.status()), task.updated_at.sortable()), Vec::new())];
    let open = |why: Open| entry(key::open(&task.place()), to_json(&why));
    match &task.phase {
        Phase::Held { until, .. } => {
            let index = if task.step.is_some() { key::STEPS_DUE } else { key::DUE };
            entries.push(entry(format!("{index}{}/", until.sortable()), Vec::new()));
            let channel = task.notes.approved_by.as_ref().map(|approval| to_json(&approval.provenance.channel));
            entries.extend(channel.map(|channel| entry(format!("{}{}/", key::APPROVED, until.sortable()), channel)));
        }
        Phase::Running(claim) | Phase::Verifying(claim) => entries.push(open(Open::OwnedBy(claim.owner))),
        Phase::Judging { until, .. } => {
            entries.push(entry(format!("{}{}/", key::JUDGEMENTS_DUE, until.sortable()), Vec::new()));
        }
        Phase::Parked { ask_again, .. } => {
            entries.push(entry(key::parked(&task.effect_digest), Vec::new()));
            entries.extend(ask_again.then(|| open(Open::Parked)));
        }
        Phase::Planned | Phase::Blocked | Phase::Ended { .. } => {}
    }
    entries.extend(
        task.step.filter(|_| !task.status().is_final()).map(|step| entry(key::open_steps(step.run), Vec::new())),
    );
    entries
}

fn tallies(task: &Task) -> Vec<String> {
    let undecided = task.challenge().is_some() && task.notes.approved_by.is_none() && task.step.is_none();
    [key::tally(task.status())]
        .into_iter()
        .chain(undecided.then(|| key::pending(task.notes.client.as_deref())))
        .collect()
}
