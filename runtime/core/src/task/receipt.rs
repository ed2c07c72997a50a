//! The lasting records of a task's outcome.
//!
//! A receipt reports one dispatch or one reconciliation, and never changes. A certificate sums up the task so far, and
//! a newer one supersedes it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

pub use super::proof::Proof;
use super::{
    app_call::Dispatcher,
    approval::{Channel, Provenance},
    reconcile::Applied,
    state::Task,
    status::{Guarantee, Status},
};
use crate::{
    adapter::Confinement,
    id::{ApprovalId, CertificateId, ReceiptId, TaskId},
    operation::Effect,
    policy::{Mode, Outcome, Reason},
    redact::{Redacted, Redactor},
    snapshot::summary::ChangeSummary,
    time::Timestamp,
};

/// The version of the JSON shapes of receipts and certificates.
const SCHEMA_VERSION: &str = "1.0.0";

// The record of one dispatch or one reconciliation: who did what, by what right, and with what evidence.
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
    // The adapter's result, redacted. It is an empty object if there was none. In JSON, what it says about changed
    // files is repeated beside it.
    #[serde(flatten, with = "observed_effect")]
    #[schemars(with = "observed_effect::ObservedEffect")]
    pub observed_effect: Redacted,
    #[serde(flatten)]
    pub proof: Proof,
    // The markers that redaction put into `observed_effect`.
    pub redactions: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

/// The JSON form of [`Receipt::observed_effect`]. Other programs build a `Receipt`, so it cannot gain fields.
mod observed_effect {
    use schemars::JsonSchema;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use crate::{redact::Redacted, snapshot::summary::ChangeSummary, task::app_call::Dispatcher};

    /// The key under which the value holds the rule's reason. In JSON that stands beside the value instead.
    const RULE_REASON: &str = "melra:ruleReason";
    /// The same for who dispatched the task.
    const DISPATCHED_BY: &str = "melra:dispatchedBy";

    #[derive(Serialize, Deserialize, JsonSchema)]
    #[serde(rename_all = "camelCase")]
    pub(super) struct ObservedEffect {
        observed_effect: Redacted,
        #[serde(flatten)]
        changes: Option<ChangeSummary>,
        // The `reason` of the rule that decided.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        rule_reason: Option<String>,
        // Given if an agent app carried the task out with a tool of its own.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        dispatched_by: Option<Dispatcher>,
    }

    pub(super) fn serialize<S: Serializer>(result: &Redacted, serializer: S) -> Result<S::Ok, S::Error> {
        let mut observed_effect = result.clone();
        let rule_reason = observed_effect.remove(RULE_REASON).and_then(|reason| reason.as_str().map(str::to_owned));
        let dispatched_by = observed_effect.remove(DISPATCHED_BY).and_then(|name| name.as_str()?.parse().ok());
        ObservedEffect { observed_effect, changes: ChangeSummary::in_result(result), rule_reason, dispatched_by }
            .serialize(serializer)
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Redacted, D::Error> {
        let ObservedEffect { observed_effect, rule_reason, dispatched_by, .. } =
            ObservedEffect::deserialize(deserializer)?;
        Ok(with_further_fields(observed_effect, rule_reason, dispatched_by))
    }

    pub(super) fn with_further_fields(
        mut result: Redacted,
        rule_reason: Option<String>,
        dispatched_by: Option<Dispatcher>,
    ) -> Redacted {
        if let Some(dispatcher) = dispatched_by {
            result.insert_readable(DISPATCHED_BY, dispatcher.name().into());
        }
        if let Some(reason) = rule_reason {
            result.insert_readable(RULE_REASON, reason.into());
        }
        result
    }
}

/// By what right a task ran.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Authority {
    pub outcome: Outcome,
    /// Given when a standing approval, a rule or `auto` decided: `standing_approval:<id>`, `rule:<id>` and so on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    pub policy_version: String,
    pub policy_digest: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval_id: Option<ApprovalId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval: Option<Provenance>,
}

/// What one dispatch or one reconciliation found: the parts of a [`Receipt`] that do not come from its task.
pub(super) struct OutcomeReport {
    pub started_at: Timestamp,
    /// Whether the adapter reported success, or reconciliation found the effect.
    pub success: bool,
    /// The adapter's result, redacted, if there was one.
    pub observed: Option<Redacted>,
    /// The markers that redaction put into `observed`.
    pub redactions: Vec<String>,
    pub proof: Proof,
}

impl OutcomeReport {
    /// The report of an execution that ended in `error` and gave no result.
    pub(super) fn without_result(started_at: Timestamp, error: &str) -> Self {
        Self { started_at, success: false, observed: None, redactions: Vec::new(), proof: Proof::of_error(error) }
    }

    /// The report of a reconciliation, or an operator's resolution, that established whether a change happened.
    pub(super) fn of_recovery(started_at: Timestamp, outcome: Applied, proof: Proof) -> Self {
        Self { started_at, success: outcome == Applied::Yes, observed: None, redactions: Vec::new(), proof }
    }
}

impl Authority {
    fn of(task: &Task) -> Self {
        let decision = &task.decision;
        let approval = task.notes.approved_by.as_ref();
        let reason = match decision.typed_reason() {
            Reason::StandingApproval(_)
            | Reason::Rule(_)
            | Reason::UndoableChange
            | Reason::LocalChange
            | Reason::LeftToApp => Some(decision.reason.clone()),
            _ => None,
        };
        Self {
            outcome: decision.outcome,
            reason,
            policy_version: decision.policy_version.clone(),
            policy_digest: decision.policy_digest.clone(),
            approval_id: approval.map(|approval| approval.approval_id),
            approval: approval.map(|approval| approval.provenance.clone()),
        }
    }
}

impl Receipt {
    pub(super) fn new(receipt_id: ReceiptId, task: &Task, report: OutcomeReport) -> Self {
        let empty_result = || Redactor::default().redact_document(&serde_json::json!({}));
        let observed = report.observed.or_else(|| recorded_changes(task)).unwrap_or_else(empty_result);
        let rule_reason = task.explanation().and_then(|explanation| explanation.rule_reason);
        let dispatched_by = task.app_call().map(|_| Dispatcher::App);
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
            policy_decision: Authority::of(task),
            target: task.target.clone(),
            input_digest: task.input_digest.clone(),
            started_at: report.started_at,
            ended_at: task.updated_at,
            success: report.success,
            observed_effect: observed_effect::with_further_fields(observed, rule_reason, dispatched_by),
            proof: report.proof,
            redactions: report.redactions,
            error: task.notes.error.clone(),
        }
    }
}

/// What a command is known to have changed, for a receipt that has no result of its own.
fn recorded_changes(task: &Task) -> Option<Redacted> {
    if !task.runs_changing_command() {
        return None;
    }
    let changes = ChangeSummary::in_result(task.notes.result.as_ref()?)?;
    Some(Redactor::default().redact_document(&serde_json::to_value(changes).ok()?))
}

// A summary of a task's state and evidence, with a digest by which anyone can tell that it is unchanged.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Certificate {
    #[serde(flatten)]
    pub statement: Statement,
    /// The SHA-256 of the statement's RFC 8785 JSON.
    pub digest: String,
}

// All the fields of a certificate but its digest.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Statement {
    pub schema_version: String,
    pub certificate_id: CertificateId,
    pub task_id: TaskId,
    pub goal: String,
    // The task's status in capitals, like `VERIFIED_SUCCESS`.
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

// How a task came to be approved, as its certificate says it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ApprovalChannel {
    NotRequired,
    /// Unsafe-local mode asked nobody.
    Bypassed,
    InBand,
    OutOfBand,
}

impl ApprovalChannel {
    /// `None` if policy denied the task, or wanted an approval that the task does not have.
    fn of(task: &Task) -> Option<Self> {
        if let Some(approval) = &task.notes.approved_by {
            return Some(match approval.provenance.channel {
                Channel::InBand => Self::InBand,
                Channel::OutOfBand => Self::OutOfBand,
            });
        }
        match task.decision.typed_reason() {
            Reason::UnsafeLocal => Some(Self::Bypassed),
            _ if task.decision.outcome == Outcome::Allow => Some(Self::NotRequired),
            _ => None,
        }
    }
}

impl Certificate {
    pub(super) fn new(certificate_id: CertificateId, task: &Task, proof: Proof) -> Self {
        let result = match task.status() {
            // The certificate's schema spells this one status differently.
            Status::AwaitingApproval => "WAITING_APPROVAL".into(),
            status => status.name().to_ascii_uppercase(),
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
            approval_channel: ApprovalChannel::of(task),
        };

        let digest = hex::encode(Sha256::digest(statement.canonical_json()));
        Self { statement, digest }
    }
}

impl Statement {
    /// The RFC 8785 form. A statement has only ASCII keys and no numbers, so that is its compact JSON with sorted keys.
    fn canonical_json(&self) -> Vec<u8> {
        let mut json = serde_json::to_value(self).unwrap_or_default();
        json.sort_all_objects();
        crate::to_json(&json)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_statement_is_written_as_rfc_8785_says() {
        let id = uuid::Uuid::from_u128(7);
        let time = "2026-01-02T03:04:05.678Z";
        let text: String = ('\0'..='\u{ff}').chain(['\u{2028}', '\u{fb33}', '🦀']).collect();
        let item = json!({
            "type": "semantic", "passed": true, "summary": text, "strength": "semantic", "source": text, "digest": "d",
            "inconclusive": true, "unanswerable": true, "executedBy": text,
            "judgedBy": {"verdict": "yes", "judge": text, "channel": "in_band", "judgedAt": time, "rationale": text},
        });
        let statement = json!({
            "schemaVersion": SCHEMA_VERSION, "certificateId": id, "taskId": id, "goal": text, "result": "PARTIAL",
            "policyVersion": "1", "policyDigest": "d", "receiptIds": [id], "evidence": [item], "kernelEvidence": [item],
            "createdAt": time, "mode": "developer", "approvalChannel": "in_band",
        });
        let statement: Statement = serde_json::from_value(statement).unwrap();
        assert_eq!(statement.canonical_json(), serde_json_canonicalizer::to_vec(&statement).unwrap());
    }
}
