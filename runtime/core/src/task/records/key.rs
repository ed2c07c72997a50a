//! The store keys of tasks and of the records around them, as format 1 of the store spells them.
//!
//! A function whose doc says "prefix" returns the common start of many keys, for a scan. A tally is a stored count.

use sha2::{Digest, Sha256};

use crate::{
    id::{CertificateId, ReceiptId, RunId, TaskId},
    location::WorkspaceLocation,
    task::{Status, Task},
};

pub use crate::compat::task_records_key::*;

/// The prefix of every [`task`] key.
pub const TASKS: &str = "task/";
/// The prefix of every [`receipt`] key.
pub const RECEIPTS: &str = "receipt/";
/// The prefix of every [`certificate`] key.
pub const CERTIFICATES: &str = "certificate/";
/// The index of the tasks that await approval, other than workflow steps. Its keys end in `<deadline>/<task>`.
pub const APPROVALS_DUE: &str = "due/";
/// The index of the workflow steps that await approval. Its keys end in `<deadline>/<task>`.
///
/// Steps have an index of their own because their run asks for approval anew, rather than letting them expire.
pub const STEPS_DUE: &str = "step-due/";
/// The index of the tasks that await a judge. Its keys end in `<deadline>/<task>`.
pub const JUDGEMENTS_DUE: &str = "judgement-due/";
/// The index of the tasks that an operator has approved and that have not started. Its keys end in
/// `<deadline>/<task>`, and each value is the approval's channel.
pub const APPROVED: &str = "approved/";
/// The prefix of every workspace's [`open`] index.
pub const OPEN: &str = "open/";
/// The prefix of every [`idempotency`] key.
pub const IDEMPOTENCY: &str = "idempotency/";
/// The prefix of every [`turn`] key.
pub const TURNS: &str = "turn/";
/// The prefix of every [`pending`] key.
pub const PENDING: &str = "tally/pending/";

/// The sort of record that a key holds, for code that is handed a key, as by a version conflict.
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

/// The key of a task's readable record.
pub fn task(id: TaskId) -> String {
    format!("{TASKS}{id}")
}

/// The key of a task's exact request, encrypted.
pub fn plan(id: TaskId) -> String {
    format!("plan/{id}")
}

/// The key of a task's exact result, encrypted. It exists while remote evidence is checked,
/// or if a workflow will read it.
pub fn result(id: TaskId) -> String {
    format!("result/{id}")
}

/// The key of a command's exact result, encrypted. It stays until its task is pruned.
pub fn command_output(id: TaskId) -> String {
    format!("output/{id}")
}

pub fn receipt(id: ReceiptId) -> String {
    format!("{RECEIPTS}{id}")
}

/// The prefix of a task's certificates. One that was superseded stays, because the audit chain names it.
pub fn certificates(task: TaskId) -> String {
    format!("{CERTIFICATES}{task}/")
}

pub fn certificate(task: TaskId, id: CertificateId) -> String {
    format!("{}{id}", certificates(task))
}

/// The key of a task's newest certificate, or `None` if it has no certificate yet.
pub fn current_certificate(task: &Task) -> Option<String> {
    task.notes.certificate_id.map(|id| certificate(task.id, id))
}

/// The key that another process writes to cancel a running task. The task's owner watches it.
pub fn cancel(id: TaskId) -> String {
    format!("cancel/{id}")
}

/// The key that holds the idempotency key which a workflow step's request declared.
///
/// The task's record cannot hold it, because a step's own idempotency key is derived from its position in the run.
pub fn declared_key(step: TaskId) -> String {
    format!("declared-key/{step}")
}

/// The key that holds the id of the newest task planned under an idempotency key.
///
/// If that task has been pruned, the idempotency key cannot be used again.
pub fn idempotency(key: &str) -> String {
    format!("{IDEMPOTENCY}{key}")
}

/// The key of what has been drawn on a metered grant, given the grant's id.
pub fn usage(grant: &str) -> String {
    format!("usage/{}", short_hash(grant))
}

/// The key of the circuit breaker's record for a task's target in its workspace.
pub fn circuit(task: &Task) -> String {
    format!("circuit/{}", short_hash(&format!("{}\0{}", task.location().storage_name(), task.target)))
}

/// The key of a workspace's standing approvals. They are encrypted, as a rule may quote a command's arguments.
pub fn allowances(location: &WorkspaceLocation<'_>) -> String {
    format!("allow/{}", short_hash(&location.storage_name()))
}

/// The key of a workflow run's control record.
pub fn control(run: RunId) -> String {
    format!("control/{run}")
}

/// The key that counts the tasks in one status.
pub fn tally(status: Status) -> String {
    format!("tally/task/{status}")
}

/// The key that counts one caller's tasks that await a person's decision. `None` stands for the local caller.
pub fn pending(client: Option<&str>) -> String {
    format!("{PENDING}{}", client.map_or("local".into(), short_hash))
}

/// The prefix of the index of the tasks in one status. Its keys end in `<time of last change>/<task>`.
pub fn by_status(status: Status) -> String {
    format!("status/{status}/")
}

/// The prefix of the index of a workspace's tasks that recovery watches. Its keys end in `<task>`, and each value is an
/// [`OpenReason`](super::OpenReason).
pub fn open(location: &WorkspaceLocation<'_>) -> String {
    format!("{OPEN}{}/", short_hash(&location.storage_name()))
}

/// The prefix of the index of a workspace's calls that agent apps have not reported yet. Its keys end in `<task>`.
pub fn open_app_calls(location: &WorkspaceLocation<'_>) -> String {
    format!("app-open/{}/", short_hash(&location.storage_name()))
}

/// The prefix of the index of the calls of one app that have this effect and await approval. Its keys end in `<task>`.
pub fn waiting_app_calls(effect_digest: &str, input_digest: &str) -> String {
    format!("app-waiting/{effect_digest:.32}{input_digest:.32}/")
}

/// The key of the turn that a session is in.
pub fn turn(session: &str) -> String {
    format!("{TURNS}{}", short_hash(session))
}

/// The prefix of the index of the tasks that have this effect and require recovery. Its keys end in `<task>`.
pub fn recovery_required(effect_digest: &str) -> String {
    format!("parked/{effect_digest:.32}/")
}

/// The prefix of the index of a run's steps that have not ended. Its keys end in `<task>`.
pub fn open_steps(run: RunId) -> String {
    format!("open-step/{run}/")
}

/// The task whose id ends a key of one of the indexes.
pub fn task_in(index_key: &str) -> Option<TaskId> {
    index_key.rsplit('/').next()?.parse().ok()
}

/// Turns any text into 32 hexadecimal digits, which can be part of a key.
pub fn short_hash(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..16])
}
