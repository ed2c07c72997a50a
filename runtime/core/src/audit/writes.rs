//! What enters the audit chain.
//!
//! To chain a record is to store it and append an entry with its digest. Each public function gives the writes that do
//! so, and the caller adds them to the commit that makes the records true.

use serde::Serialize;
use serde_json::json;
use uuid::Uuid;

use super::{
    entry::{RecordKind, store_and_chain},
    pruning::Pruning,
};
use crate::{
    id::RunId,
    policy::{Reason, standing::Allowance},
    redact::{Redactor, scrub},
    store::Write,
    task::{
        Task,
        machine::{Record, Transition},
        receipt::Receipt,
        reconcile::{Applied, Resolution},
        workflow_step::RunApproval,
    },
};

/// A person's decision together with what it was about, since a task that never ran has no receipt to say so.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct DecisionRecord<'a, Decision> {
    capability: &'a str,
    target: &'a str,
    input_digest: &'a str,
    #[serde(flatten)]
    decision: Decision,
}

/// Chains what a task's transition adds: first what people decided, then the receipt and certificate that follow.
///
/// `before` is the task as it is stored, or `None` if it is new.
pub fn writes_for_transition(before: Option<&Task>, transition: &Transition) -> Vec<Write> {
    let task = &transition.task;
    let mut writes = writes_for_new_decisions(before, task);
    for record in &transition.records {
        match record {
            Record::Receipt(receipt) => {
                if let Some(resolution) = writes_for_resolution(task, receipt) {
                    writes.extend(resolution);
                }
                writes.extend(store_and_chain(RecordKind::Receipt, task.id.0, receipt.receipt_id.0, receipt));
            }
            Record::Certificate(certificate) => {
                let id = certificate.statement.certificate_id.0;
                writes.extend(store_and_chain(RecordKind::Certificate, task.id.0, id, certificate));
            }
            _ => {}
        }
    }
    writes
}

/// Chains the approval, the denial and the judges' answers that `task` has and did not have `before`.
fn writes_for_new_decisions(before: Option<&Task>, task: &Task) -> Vec<Write> {
    let mut writes = Vec::new();

    // A standing approval was chained when it was given, and the receipt names it.
    if let Some(approval) = &task.notes.approved_by
        && before.is_none_or(|before| before.notes.approved_by != task.notes.approved_by)
        && !matches!(task.decision.typed_reason(), Reason::StandingApproval(_))
    {
        writes.extend(writes_for_decision(RecordKind::Approval, task, approval.approval_id.0, &approval.provenance));
    }

    // A denial ends the challenge, which is the request for approval. So it is new exactly if there was one before.
    if let Some(denial) = &task.notes.denial
        && let Some(challenge) = before.and_then(Task::challenge)
    {
        writes.extend(writes_for_decision(RecordKind::Denial, task, challenge.approval_id.0, denial));
    }

    for judgement in &task.notes.judgements {
        if let Some(verdict) = &judgement.judged_by
            && before.is_none_or(|before| !before.notes.judgements.contains(judgement))
        {
            writes.extend(writes_for_decision(RecordKind::Verdict, task, judgement.judgement_id.0, verdict));
        }
    }
    writes
}

/// Chains the operator's resolution that `receipt` reports, if it reports one. The operator's note is left out.
fn writes_for_resolution(task: &Task, receipt: &Receipt) -> Option<[Write; 2]> {
    let item = receipt.proof.evidence.iter().find(|item| Resolution::is_recorded_by(item))?;
    let outcome = if item.passed { Applied::Yes } else { Applied::No };
    let decision = json!({"outcome": outcome, "operator": item.source});
    Some(writes_for_decision(RecordKind::Resolution, task, receipt.receipt_id.0, &decision))
}

fn writes_for_decision(kind: RecordKind, task: &Task, id: Uuid, decision: &impl Serialize) -> [Write; 2] {
    let Task { capability, target, input_digest, .. } = task;
    store_and_chain(kind, task.id.0, id, &DecisionRecord { capability, target, input_digest, decision })
}

/// Chains an operator's approval of a whole workflow run.
pub fn writes_for_run_approval(run: RunId, approval: &RunApproval) -> Vec<Write> {
    store_and_chain(RecordKind::RunApproval, run.0, approval.approval_id.0, approval).into()
}

/// Chains a standing approval that an operator gave in `workspace`, with any secrets in its rule redacted.
pub fn writes_for_allowance(workspace: &str, allowance: &Allowance) -> Vec<Write> {
    let Allowance { rule, expires_at, max, provenance, .. } = allowance;
    let mut redactor = Redactor::default();
    let pattern = &rule.target.0;
    let target = if pattern.contains("://") { redactor.redact_url(pattern) } else { redactor.redact_text(pattern) };
    // Under the key `args`, the redactor treats the words as a command's arguments.
    let redacted_command = redactor.redact_document(&json!({"args": rule.args_prefix}));

    let record = json!({
        "workspace": scrub(workspace),
        "capability": rule.capability,
        "target": target,
        "argsPrefix": redacted_command["args"],
        "effects": rule.effects,
        "expiresAt": expires_at,
        "max": max,
        "channel": provenance.channel,
        "approver": provenance.approver,
        "decidedAt": provenance.decided_at,
    });
    let id = allowance.approval_id().0;
    store_and_chain(RecordKind::Allowance, id, id, &record).into()
}

/// Chains that `operator` revoked a standing approval in `workspace`.
pub fn writes_for_revocation(workspace: &str, allowance: &Allowance, operator: &str) -> Vec<Write> {
    let id = allowance.approval_id().0;
    let record = json!({"workspace": scrub(workspace), "operator": operator});
    store_and_chain(RecordKind::Revocation, id, id, &record).into()
}

/// Chains one commit of a prune, under a fresh `id`.
pub fn writes_for_pruning(id: Uuid, pruning: &Pruning) -> Vec<Write> {
    store_and_chain(RecordKind::Prune, id, id, pruning).into()
}
