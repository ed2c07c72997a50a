//! Standing approvals, which are given in advance for every change that matches a rule.
//!
//! They come from the policy's `autoApprove`, or from an operator's `melra allow`. A standing approval only saves
//! asking a person: it never lifts a denial.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{grants::AccessRequest, mode::Mode, reason::Reason};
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

/// How the text of [`Reason::StandingApproval`](super::Reason::StandingApproval) begins. Match on the reason instead.
#[doc(hidden)]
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
    // The arguments that a command must begin with.
    #[serde(default)]
    #[schemars(length(max = 100))]
    pub args_prefix: Vec<String>,
    #[serde(default = "default_effects")]
    #[schemars(length(min = 1, max = 3))]
    pub effects: Vec<Effect>,
}

/// A standing approval that an operator gave for one workspace, with `melra allow`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Allowance {
    /// What the allowance covers. The id of this rule is a UUID.
    #[serde(flatten)]
    pub rule: AutoApproval,
    pub expires_at: Timestamp,
    /// How many changes the allowance covers in all, if it has a limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max: Option<u64>,
    /// How many changes have run on the allowance. They are counted only if there is a `max`.
    pub used: u64,
    #[serde(flatten)]
    pub provenance: Provenance,
}

impl Allowance {
    /// Whether the allowance has neither expired nor been used up.
    pub fn is_live(&self, now: Timestamp) -> bool {
        now < self.expires_at && self.max.is_none_or(|max| self.used < max)
    }

    /// Whether the allowance is live, and was given by a channel that `mode` trusts.
    pub(super) fn is_usable(&self, mode: Mode, now: Timestamp) -> bool {
        // A channel is the way by which an approval reached MELRA. The more trusted one compares as the greater.
        self.is_live(now) && self.provenance.channel >= Channel::from(mode)
    }

    /// The id under which receipts and the audit chain name the allowance.
    pub(crate) fn approval_id(&self) -> ApprovalId {
        ApprovalId(self.rule.id.parse().unwrap_or_default())
    }
}

/// A rule covers destructive changes only if it says so.
fn default_effects() -> Vec<Effect> {
    vec![Effect::Mutate]
}

/// Prints the rule like `terminal.run of command:npm starting with ["test"]`.
impl fmt::Display for AutoApproval {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} of {}", self.capability.0, self.target.0)?;
        if !self.args_prefix.is_empty() {
            write!(out, " starting with {:?}", self.args_prefix)?;
        }
        Ok(())
    }
}

impl AutoApproval {
    /// The rule that an approval prompt offers, which covers more changes like `task`. Its id is left empty.
    ///
    /// None is offered for a task that is destructive, carries a warning, or would ask all the same.
    pub fn offered_for(task: &Task, operation: &Operation) -> Option<Self> {
        // A `*` in the target would be a wildcard in the rule.
        if task.decision.effect != Effect::Mutate || task.notes.warning.is_some() || task.target.contains('*') {
            return None;
        }
        let always_asks = matches!(
            task.decision.typed_reason(),
            Reason::Rule(_) | Reason::SecretRead | Reason::CommandUnknown | Reason::CodeRunsLater
        );
        if always_asks {
            return None;
        }
        let scope = operation.as_kind().offered_approval_scope(&task.target)?;
        Some(Self {
            id: String::new(),
            capability: Pattern(task.capability.clone()),
            target: Pattern(scope.target),
            args_prefix: scope.args_prefix,
            effects: default_effects(),
        })
    }

    /// Whether the rule covers `operation`, which `access` describes.
    pub(super) fn covers(&self, access: &AccessRequest<'_>, operation: &Operation) -> bool {
        let args: &[String] = operation.as_kind().invocation().map_or(&[], |invocation| &invocation.args);
        access.matches_rule(&self.capability, &self.effects, &self.target) && args.starts_with(&self.args_prefix)
    }
}
