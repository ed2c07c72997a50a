//! Approvals given in advance. One lifts only the need to ask, never a denial.

use schemars::JsonSchema;
use serde::Deserialize;

use super::grants::Demand;
use crate::{
    operation::{Effect, Operation},
    pattern::Pattern,
};

/// How a decision's reason begins when an approval given in advance allowed it.
pub const STANDING: &str = "standing_approval:";

/// An entry of the policy's `autoApprove`.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize, JsonSchema)]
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

fn only_mutate() -> Vec<Effect> {
    vec![Effect::Mutate]
}

impl AutoApproval {
    pub(super) fn covers(&self, demand: &Demand<'_>, operation: &Operation) -> bool {
        let invocation = if let Operation::Terminal(terminal) = operation { terminal.invocation() } else { None };
        self.capability.matches(demand.capability)
            && self.effects.contains(&demand.effect)
            && demand.targets.iter().all(|target| self.target.matches(target))
            && invocation.map_or(&[][..], |invocation| &invocation.args).starts_with(&self.args_prefix)
    }
}
