//! How tasks are stored: the commit that writes a transition, and the writes that remove a task.
//!
//! [`key`] says where each record lives.

mod index;
pub mod key;

use std::collections::HashMap;

pub use index::OpenReason;
use serde::Serialize;

use super::{
    Phase, Task,
    machine::{Record, Transition},
    undo,
};
use crate::{
    audit,
    id::CommitId,
    operation::{Kind, terminal::TerminalAction},
    store::{Commit, Expect, StoreError, Vault, Version, Write},
    to_json,
};

pub use crate::compat::task_records::*;

/// A record, with the version at which it was read.
#[derive(Debug, Clone, PartialEq)]
pub struct Stored<T> {
    pub value: T,
    pub version: Version,
}

/// Builds the commit that stores `transition`.
///
/// The commit lands only if what the transition was decided on is unchanged. The task must still be as in `before`, and
/// each shared record that the transition relies on, such as a grant's usage, must be at its `shared_versions` entry.
pub fn commit(
    id: CommitId,
    before: Option<&Stored<Task>>,
    transition: &Transition,
    shared_versions: &HashMap<String, Version>,
    vault: &dyn Vault,
) -> Result<Commit, StoreError> {
    let task = &transition.task;
    let mut builder = CommitBuilder {
        before: before.map(|stored| &stored.value),
        task,
        shared_versions,
        vault,
        expects: vec![Expect { key: key::task(task.id), version: before.map(|stored| stored.version) }],
        writes: Vec::new(),
    };

    for record in &transition.records {
        builder.add_record(record)?;
    }
    if let Some(output) = &transition.output
        && keeps_command_output(task)
    {
        builder.put_encrypted(key::command_output(task.id), &output.result)?;
    }
    builder.writes.extend(undo::writes(builder.before, transition, vault)?);
    builder.writes.extend(audit::writes_for_transition(builder.before, transition));

    Ok(Commit { id, expects: builder.expects, writes: builder.writes })
}

/// Whether the task's exact result is stored, for a caller whose call timed out or was lost.
fn keeps_command_output(task: &Task) -> bool {
    task.runs_command() || task.is_action(Kind::Terminal, TerminalAction::Stop)
}

/// Collects the conditions and writes of one transition's commit.
struct CommitBuilder<'a> {
    /// The task as it is stored, or `None` if it is new.
    before: Option<&'a Task>,
    /// The task as the transition leaves it.
    task: &'a Task,
    shared_versions: &'a HashMap<String, Version>,
    vault: &'a dyn Vault,
    expects: Vec<Expect>,
    writes: Vec<Write>,
}

impl CommitBuilder<'_> {
    fn add_record(&mut self, record: &Record) -> Result<(), StoreError> {
        let task = self.task;
        match record {
            Record::Task => {
                index::update(self.before, task, &mut self.writes);
                self.delete_records_of_ended_phase();
                self.writes.push(put(key::task(task.id), task));
            }
            Record::Plan(plan) => self.put_encrypted(key::plan(task.id), plan)?,
            Record::Result(output) => self.put_encrypted(key::result(task.id), output)?,
            Record::Usage { grant, usage } => {
                let key = key::usage(grant);
                self.expect_unchanged(&key);
                self.writes.push(put(key, usage));
            }
            Record::Circuit(circuit) => {
                let key = key::circuit(task);
                self.expect_unchanged(&key);
                self.writes.push(match circuit {
                    Some(circuit) => put(key, circuit),
                    None => Write::Delete { key },
                });
            }
            Record::Allowances(updated) => {
                let key = key::allowances(&task.location());
                self.expect_unchanged(&key);
                if let Some(allowances) = updated {
                    self.put_encrypted(key, allowances)?;
                }
            }
            Record::IdempotencyKey { key, seen } => self.take_idempotency_key(key, *seen),
            Record::RunControlUnchanged(run) => self.expect_unchanged(&key::control(*run)),
            Record::CancelRequest => self.writes.push(Write::Put { key: key::cancel(task.id), value: Vec::new() }),
            // The `audit` module writes these together with their entries in its chain.
            Record::Receipt(_) | Record::Certificate(_) => {}
            // The `undo` module writes this together with its index.
            Record::UndoSnapshot(_) => {}
        }
        Ok(())
    }

    /// Deletes a cancel request once the task stops running, and a stored result once the task stops verifying.
    fn delete_records_of_ended_phase(&mut self) {
        let Some(before) = self.before else { return };
        let key = match before.phase {
            Phase::Running(_) if !matches!(self.task.phase, Phase::Running(_)) => key::cancel(self.task.id),
            Phase::Verifying(_) if !matches!(self.task.phase, Phase::Verifying(_)) => key::result(self.task.id),
            _ => return,
        };
        self.writes.push(Write::Delete { key });
    }

    /// Points an idempotency key at the task, provided that the key's record is still at the version `seen`.
    fn take_idempotency_key(&mut self, idempotency_key: &str, seen: Option<Version>) {
        // A workflow step can take two keys. Its record holds only one, so the other is stored beside it.
        let is_on_task_record = self.task.notes.idempotency_key.as_deref() == Some(idempotency_key);
        if !is_on_task_record {
            self.writes.push(put(key::declared_key(self.task.id), &idempotency_key));
        }
        let key = key::idempotency(idempotency_key);
        self.expects.push(Expect { key: key.clone(), version: seen });
        self.writes.push(put(key, &self.task.id));
    }

    /// Makes the commit depend on a shared record being as it was read, or still absent if it was absent.
    fn expect_unchanged(&mut self, key: &str) {
        self.expects.push(Expect { key: key.to_owned(), version: self.shared_versions.get(key).copied() });
    }

    fn put_encrypted(&mut self, key: String, value: &impl Serialize) -> Result<(), StoreError> {
        let value = self.vault.seal(&key, &to_json(value))?;
        self.writes.push(Write::Put { key, value });
        Ok(())
    }
}

/// The writes that delete a task with its receipts and encrypted records, and take it out of indexes and tallies.
///
/// Records that can be found only by a scan, such as superseded certificates, are the caller's to delete.
pub fn removal(task: &Task) -> Vec<Write> {
    let mut writes = Vec::new();
    for key_of in [key::task, key::plan, key::result, key::command_output, key::cancel, key::declared_key] {
        writes.push(Write::Delete { key: key_of(task.id) });
    }
    for receipt_id in &task.receipt_ids {
        writes.push(Write::Delete { key: key::receipt(*receipt_id) });
    }
    index::remove(task, &mut writes);
    writes
}

/// The write that stores `value` under `key` as JSON, unencrypted.
pub fn put(key: String, value: &impl Serialize) -> Write {
    Write::Put { key, value: to_json(value) }
}
