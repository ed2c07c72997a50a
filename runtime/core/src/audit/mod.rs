//! The chain of records that proves a home's history. This file says what enters it.
//!
//! Each function gives the writes that store its records and chain them, for the commit that makes them true.

pub mod chain;
mod entry;
mod head;
mod verify;

use serde::{Deserialize, Serialize};
use serde_json::json;
use uuid::Uuid;

pub use self::{
    entry::{Entry, Kind, Line, facts_of},
    head::{Head, PublicKey},
    verify::{Break, Kept, Reached, Reason, Verification, Verifier},
};
use crate::{
    id::{RunId, TaskId},
    policy::standing::{Allowance, STANDING},
    redact::{Redactor, scrub},
    store::Write,
    task::{
        Task,
        machine::{Record, Step},
        receipt::Receipt,
        reconcile::Applied,
        step::RunApproval,
    },
    time::Timestamp,
};

/// What a step of a task adds to the chain: what people decided, and then the receipt and certificate that follow.
pub fn of_step(before: Option<&Task>, step: &Step) -> Vec<Write> {
    let task = &step.task;
    let mut writes = Vec::new();
    // A standing approval was chained when it was given, and the receipt names it.
    if let Some(approval) = &task.notes.approved_by
        && before.is_none_or(|before| before.notes.approved_by != task.notes.approved_by)
        && !task.decision.reason.starts_with(STANDING)
    {
        writes.extend(decided(Kind::Approval, task, approval.approval_id.0, &approval.provenance));
    }
    if let (Some(denial), Some(challenge)) = (&task.notes.denial, before.and_then(Task::challenge)) {
        writes.extend(decided(Kind::Denial, task, challenge.approval_id.0, denial));
    }
    for judgement in &task.notes.judgements {
        if let Some(verdict) = &judgement.judged_by
            && before.is_none_or(|before| !before.notes.judgements.contains(judgement))
        {
            writes.extend(decided(Kind::Verdict, task, judgement.judgement_id.0, verdict));
        }
    }
    for record in &step.records {
        match record {
            Record::Receipt(receipt) => {
                writes.extend(resolution(task, receipt).into_iter().flatten());
                writes.extend(Entry::writes(Kind::Receipt, task.id.0, receipt.receipt_id.0, receipt));
            }
            Record::Certificate(it) => {
                writes.extend(Entry::writes(Kind::Certificate, task.id.0, it.statement.certificate_id.0, it));
            }
            _ => {}
        }
    }
    writes
}

/// A decision with what it was about, since a task that never ran has no receipt to say so.
fn decided(kind: Kind, task: &Task, id: Uuid, decision: &impl Serialize) -> [Write; 2] {
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Decided<'a, T> {
        capability: &'a str,
        target: &'a str,
        input_digest: &'a str,
        #[serde(flatten)]
        decision: T,
    }
    let Task { capability, target, input_digest, .. } = task;
    Entry::writes(kind, task.id.0, id, &Decided { capability, target, input_digest, decision })
}

/// The operator's note stays on the receipt alone.
fn resolution(task: &Task, receipt: &Receipt) -> Option<[Write; 2]> {
    let item = receipt.proof.evidence.iter().find(|item| item.r#type == "operator_resolution")?;
    let decision = json!({"outcome": if item.passed { Applied::Yes } else { Applied::No }, "operator": item.source});
    Some(decided(Kind::Resolution, task, receipt.receipt_id.0, &decision))
}

pub fn of_run_approval(run: RunId, approval: &RunApproval) -> Vec<Write> {
    Entry::writes(Kind::RunApproval, run.0, approval.approval_id.0, approval).into()
}

pub fn of_allowance(workspace: &str, allowance: &Allowance) -> Vec<Write> {
    let Allowance { rule, expires_at, max, provenance, .. } = allowance;
    let mut redactor = Redactor::default();
    let target = &rule.target.0;
    let target = if target.contains("://") { redactor.url(target) } else { redactor.text(target) };
    // Under this name they are redacted as a command's arguments are.
    let command = redactor.document(&json!({"args": rule.args_prefix}));
    let record = json!({
        "workspace": scrub(workspace),
        "capability": rule.capability,
        "target": target,
        "argsPrefix": command["args"],
        "effects": rule.effects,
        "expiresAt": expires_at,
        "max": max,
        "channel": provenance.channel,
        "approver": provenance.approver,
        "decidedAt": provenance.decided_at,
    });
    let id = allowance.approval_id().0;
    Entry::writes(Kind::Allowance, id, id, &record).into()
}

pub fn of_revocation(workspace: &str, allowance: &Allowance, operator: &str) -> Vec<Write> {
    let id = allowance.approval_id().0;
    Entry::writes(Kind::Revocation, id, id, &json!({"workspace": scrub(workspace), "operator": operator})).into()
}

/// What one commit of a prune removed. Only this excuses a record's absence.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pruning {
    pub operator: String,
    /// All of them had finished before this.
    pub before: Timestamp,
    pub tasks: Vec<TaskId>,
    pub runs: Vec<RunId>,
}

impl Pruning {
    fn subjects(&self) -> impl Iterator<Item = Uuid> {
        self.tasks.iter().map(|task| task.0).chain(self.runs.iter().map(|run| run.0))
    }
}

pub fn of_pruning(id: Uuid, pruning: &Pruning) -> Vec<Write> {
    Entry::writes(Kind::Prune, id, id, pruning).into()
}
