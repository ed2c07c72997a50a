//! Approvals given in advance. One lifts only the need to ask, never a denial.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Mode, grants::Demand};
use crate::{
    id::ApprovalId,
    operation::{Effect, Operation},
    pattern::Pattern,
    task::{
        Task,
        approval::{Channel, Provenance},
    },
    time::Timestamp,
};

/// How a decision's reason begins when an approval given in advance allowed it.
pub const STANDING: &str = "standing_approval:";

/// An entry of the policy's `autoApprove`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AutoApproval {
    #[schemars(length(min = 1, max = 200))]
    pub id: String,
    #[schemars(length(min = 1, max = 200))]
    pub capability: Pattern,
    #[serde(default = "Pattern::any")]
    #[schemars(length(min = 1, max = 4096))]
    pub target: Pattern,
    #[serde(default)]
    #[schemars(length(max = 100))]
    pub args_prefix: Vec<String>,
    #[serde(default = "only_mutate")]
    #[schemars(length(min = 1, max = 3))]
    pub effects: Vec<Effect>,
}

/// A standing approval that an operator gave for one workspace, with `melra allow`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Allowance {
    /// Its id is a UUID.
    #[serde(flatten)]
    pub rule: AutoApproval,
    pub expires_at: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max: Option<u64>,
    /// Counted only where there is a `max`.
    pub used: u64,
    #[serde(flatten)]
    pub provenance: Provenance,
}

impl Allowance {
    pub fn is_live(&self, now: Timestamp) -> bool {
        now < self.expires_at && self.max.is_none_or(|max| self.used < max)
    }

    pub(super) fn counts(&self, mode: Mode, now: Timestamp) -> bool {
        self.is_live(now) && self.provenance.channel >= Channel::from(mode)
    }

    pub(crate) fn approval_id(&self) -> ApprovalId {
        ApprovalId(self.rule.id.parse().unwrap_or_default())
    }
}

fn only_mutate() -> Vec<Effect> {
    vec![Effect::Mutate]
}

/// Like `terminal.run of command:npm starting with ["test"]`.
impl fmt::Display for AutoApproval {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} of {}", self.capability.0, self.target.0)?;
        if self.args_prefix.is_empty() { Ok(()) } else { write!(out, " starting with {:?}", self.args_prefix) }
    }
}

impl AutoApproval {
    /// The rule that an approval prompt offers: more of the same, and nothing that destroys or carries a warning.
    pub fn offered_for(task: &Task, operation: &Operation) -> Option<Self> {
        if task.decision.effect != Effect::Mutate || task.notes.warning.is_some() || task.target.contains('*') {
            return None;
        }
        let (target, args_prefix) = match (operation, task.target.rsplit_once('/')) {
            (Operation::File(file), _) if file.undoes().is_some() => return None,
            (Operation::File(_), Some((folder, _))) => (format!("{folder}/*"), Vec::new()),
            (Operation::Terminal(terminal), _) => {
                (task.target.clone(), terminal.invocation().map(|it| it.args.clone()).unwrap_or_default())
            }
            _ => (task.target.clone(), Vec::new()),
        };
        let capability = Pattern(task.capability.clone());
        let target = Pattern(target);
        Some(Self { id: String::new(), capability, target, args_prefix, effects: only_mutate() })
    }

    pub(super) fn covers(&self, demand: &Demand<'_>, operation: &Operation) -> bool {
        let invocation = if let Operation::Terminal(terminal) = operation { terminal.invocation() } else { None };
        self.capability.matches(demand.capability)
            && self.effects.contains(&demand.effect)
            && demand.is_named_by(&self.target, &self.capability)
            && invocation.map_or(&[][..], |invocation| &invocation.args).starts_with(&self.args_prefix)
    }
}
