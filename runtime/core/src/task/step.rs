//! What a task that is a workflow's step knows of its run.

use serde::{Deserialize, Serialize};

use super::approval::{Channel, Provenance};
use crate::{
    id::{ApprovalId, RunId},
    names::named,
    policy::{Mode, Prior},
};

named!(Halt { Paused = "paused", Suspended = "suspended", Cancelled = "cancelled" });

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StepOf {
    pub run: RunId,
    /// A rollback must get through to a target that has just been failing, so it passes the circuit breaker.
    pub compensates: bool,
    /// Its exact result is stored, sealed, because the run will read it.
    pub keeps_result: bool,
    /// Its request holds another step's output or a person's answer, which nobody saw beforehand.
    pub uses_references: bool,
}

/// What people have said about a run. A step's claim lands only if this is still as it was read.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Control {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub halt: Option<Halt>,
    /// Whether an operator stands behind the halt.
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
    pub with_references: bool,
    #[serde(flatten)]
    pub provenance: Provenance,
}

impl RunApproval {
    pub fn covers(&self, uses_references: bool) -> bool {
        self.with_references || !uses_references
    }
}

impl Control {
    pub(super) fn prior(&self, step: Option<StepOf>, warned: bool, mode: Mode) -> Prior {
        match (step, self.approval.as_ref().filter(|it| it.provenance.channel >= Channel::from(mode))) {
            _ if warned => Prior::None,
            (Some(step), Some(approval)) if approval.covers(step.uses_references) => Prior::Run(step.run),
            _ => Prior::ByPolicy,
        }
    }
}
