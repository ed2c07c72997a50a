//! What is kept of a task's outcome: receipts, which never change, and its current certificate.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{
    Guarantee, Status, Task,
    approval::{Channel, Provenance},
};
use crate::{
    adapter::Confinement,
    evidence::Item,
    id::{ApprovalId, CertificateId, ReceiptId, TaskId},
    operation::Effect,
    policy::{Mode, Outcome, UNGUARDED, standing::STANDING},
    redact::{Redacted, Redactor},
    time::Timestamp,
};

const SCHEMA_VERSION: &str = "1.0.0";

/// The items behind an outcome: one for each predicate, and one for each of MELRA's own checks.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Proof {
    pub evidence: Vec<Item>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub kernel_evidence: Vec<Item>,
}

impl Proof {
    pub fn items(&self) -> impl Iterator<Item = &Item> {
        self.evidence.iter().chain(&self.kernel_evidence)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Receipt {
    pub schema_version: String,
    pub receipt_id: ReceiptId,
    pub task_id: TaskId,
    pub capability: String,
    pub principal: String,
    pub effect: Effect,
    pub execution_guarantee: Guarantee,
    pub mode: Mode,
    #[serde(flatten)]
    pub confinement: Confinement,
    pub policy_decision: Authority,
    pub target: String,
    pub input_digest: String,
    pub started_at: Timestamp,
    pub ended_at: Timestamp,
    /// The adapter's word, or reconciliation's. The task's status is the verdict.
    pub success: bool,
    pub observed_effect: Redacted,
    #[serde(flatten)]
    pub proof: Proof,
    pub redactions: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

/// By what right a task ran.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Authority {
    pub outcome: Outcome,
    /// Given when an approval made in advance allowed it: `standing_approval:<id>`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    pub policy_version: String,
    pub policy_digest: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval_id: Option<ApprovalId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval: Option<Provenance>,
}

/// What one dispatch or one reconciliation found.
pub(super) struct Account {
    pub started_at: Timestamp,
    pub success: bool,
    pub observed: Option<Redacted>,
    pub redactions: Vec<String>,
    pub proof: Proof,
}

impl Receipt {
    pub(super) fn new(receipt_id: ReceiptId, task: &Task, account: Account) -> Self {
        let approved_by = task.notes.approved_by.as_ref();
        Self {
            schema_version: SCHEMA_VERSION.into(),
            receipt_id,
            task_id: task.id,
            capability: task.capability.clone(),
            principal: task.principal.clone(),
            effect: task.decision.effect,
            execution_guarantee: task.guarantee,
            mode: task.mode,
            confinement: task.notes.confinement.clone(),
            policy_decision: Authority {
                outcome: task.decision.outcome,
                reason: Some(task.decision.reason.clone()).filter(|reason| reason.starts_with(STANDING)),
                policy_version: task.decision.policy_version.clone(),
                policy_digest: task.decision.policy_digest.clone(),
                approval_id: approved_by.map(|approval| approval.approval_id),
                approval: approved_by.map(|approval| approval.provenance.clone()),
            },
            target: task.target.clone(),
            input_digest: task.input_digest.clone(),
            started_at: account.started_at,
            ended_at: task.updated_at,
            success: account.success,
            observed_effect: account.observed.unwrap_or_else(|| Redactor::default().document(&serde_json::json!({}))),
            proof: account.proof,
            redactions: account.redactions,
            error: task.notes.error.clone(),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Certificate {
    #[serde(flatten)]
    pub statement: Statement,
    /// The SHA-256 of the statement's RFC 8785 JSON.
    pub digest: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Statement {
    pub schema_version: String,
    pub certificate_id: CertificateId,
    pub task_id: TaskId,
    pub goal: String,
    pub result: String,
    pub policy_version: String,
    pub policy_digest: String,
    pub receipt_ids: Vec<ReceiptId>,
    #[serde(flatten)]
    pub proof: Proof,
    pub created_at: Timestamp,
    pub mode: Mode,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval_channel: Option<ApprovalChannel>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ApprovalChannel {
    NotRequired,
    /// Unsafe-local mode asked nobody.
    Bypassed,
    InBand,
    OutOfBand,
}

impl Certificate {
    pub(super) fn new(certificate_id: CertificateId, task: &Task, proof: Proof) -> Self {
        let result = match task.status() {
            Status::AwaitingApproval => "WAITING_APPROVAL".into(),
            status => status.name().to_ascii_uppercase(),
        };
        let approval_channel = match task.notes.approved_by.as_ref().map(|approval| approval.provenance.channel) {
            Some(Channel::InBand) => Some(ApprovalChannel::InBand),
            Some(Channel::OutOfBand) => Some(ApprovalChannel::OutOfBand),
            None if task.decision.reason == UNGUARDED => Some(ApprovalChannel::Bypassed),
            None => (task.decision.outcome == Outcome::Allow).then_some(ApprovalChannel::NotRequired),
        };
        let statement = Statement {
            schema_version: SCHEMA_VERSION.into(),
            certificate_id,
            task_id: task.id,
            goal: task.goal().into(),
            result,
            policy_version: task.decision.policy_version.clone(),
            policy_digest: task.decision.policy_digest.clone(),
            receipt_ids: task.receipt_ids.clone(),
            proof,
            created_at: task.updated_at,
            mode: task.mode,
            approval_channel,
        };
        // A statement has only text keys and no floats, so it always has a canonical form.
        let canonical = serde_json_canonicalizer::to_vec(&statement).unwrap_or_default();
        Self { statement, digest: hex::encode(Sha256::digest(canonical)) }
    }
}
