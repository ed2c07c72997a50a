//! What a task that is a workflow's step knows about its run.

use serde::{Deserialize, Serialize};

use super::approval::{Channel, Provenance};
use crate::{
    id::{ApprovalId, RunId},
    names::named,
    policy::{AdvanceApproval, Mode},
};

named!(
    /// The ways in which a run can be stopped. No step of a halted run is claimed.
    Halt { Paused = "paused", Suspended = "suspended", Cancelled = "cancelled" }
);

/// Marks a task as a step of a workflow run, and says how that changes its treatment.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WorkflowStep {
    pub run: RunId,
    /// Whether the step rolls back an earlier one. A rollback must get through to a target that has just been failing,
    /// so the circuit breaker lets it pass.
    pub compensates: bool,
    /// Whether the step's exact result is stored, encrypted, because the run will read it.
    pub keeps_result: bool,
    /// Whether the step's request holds another step's output or a person's answer, which nobody saw beforehand.
    pub uses_references: bool,
}

/// What people have decided about a run: whether it is halted, and whether it is approved.
///
/// The commit that starts a step lands only if this record is still as the step read it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RunControl {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub halt: Option<Halt>,
    /// Whether an operator, rather than an agent, asked for the halt.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub by_operator: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval: Option<RunApproval>,
}

/// An operator's approval of all the changes in one run.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RunApproval {
    pub approval_id: ApprovalId,
    /// Whether the approval extends to steps whose requests use references, and so could not be shown in full.
    pub with_references: bool,
    #[serde(flatten)]
    pub provenance: Provenance,
}

impl RunApproval {
    /// Whether the approval extends to a step, given whether that step uses references.
    pub fn covers(&self, uses_references: bool) -> bool {
        self.with_references || !uses_references
    }
}

impl RunControl {
    /// Which approvals given in advance can stand in for asking a person. `step` is `None` outside a run.
    pub(super) fn advance_approval(
        &self,
        step: Option<WorkflowStep>,
        has_warning: bool,
        mode: Mode,
    ) -> AdvanceApproval {
        // A person must see a warning, so nothing approved beforehand covers it.
        if has_warning {
            return AdvanceApproval::None;
        }
        if let Some(step) = step
            && let Some(approval) = &self.approval
            && approval.provenance.channel >= Channel::from(mode)
            && approval.covers(step.uses_references)
        {
            return AdvanceApproval::Run(step.run);
        }
        AdvanceApproval::ByPolicy
    }
}
