//! Grants, which are the entries of the policy's `capabilities`.
//!
//! A policy without grants restricts nothing by them. Once it has any, every operation needs one that covers it. A
//! metered grant also limits how often it is used, or how much money it may spend in a day.

use std::collections::{BTreeMap, HashMap};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    commands,
    reason::{GrantFailure, Reason},
};
use crate::{
    operation::{Classification, Effect, Operation, http::Spend},
    pattern::Pattern,
    time::Timestamp,
};

const MINUTE_MS: i64 = 60_000;
const MINUTES_PER_DAY: i64 = 24 * 60;

// Permission for some operations. Doc comments on this type and the next would become part of the policy's schema.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Grant {
    #[schemars(length(min = 1, max = 200))]
    pub id: String,
    // The capabilities that the grant is for, like `file.*`.
    #[schemars(length(min = 1, max = 200))]
    pub capability: Pattern,
    #[schemars(length(min = 1, max = 3))]
    pub effects: Vec<Effect>,
    #[serde(default = "Pattern::any")]
    #[schemars(length(min = 1, max = 4096))]
    pub target: Pattern,
    // Who may use the grant, like `agent:*`.
    #[serde(default = "Pattern::any")]
    #[schemars(length(min = 1, max = 200))]
    pub principal: Pattern,
    pub valid_until: Option<Timestamp>,
    // If this is set, the grant holds only while the policy's `version` equals it.
    #[schemars(length(max = 64))]
    pub policy_version: Option<String>,
    // How many operations the grant covers in all.
    #[schemars(range(min = 1, max = 1_000_000))]
    pub max_operations: Option<u64>,
    // If this is set, the grant covers only requests that declare a `spend` with this provider.
    pub provider: Option<Provider>,
}

// The payment provider that a grant is for, with its limits on spending.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Provider {
    #[schemars(length(min = 1, max = 100))]
    pub name: String,
    #[schemars(length(min = 1, max = 200))]
    pub account: Option<String>,
    // The most that one operation may spend.
    #[schemars(range(max = 1_000_000_000_000_u64))]
    pub amount_max: Option<u64>,
    // The most that may be spent in any 24 hours.
    #[schemars(range(max = 1_000_000_000_000_u64))]
    pub daily_max: Option<u64>,
}

/// The stored record of what has been drawn on one metered grant.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    /// How many operations have been charged, ever.
    pub operations: u64,
    /// The last day's amounts, summed by the minute in which they were charged, which bounds the size of the record. A
    /// minute counts until all of it is a day old, so the rounding never allows more than the limit.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    spent: BTreeMap<i64, u64>,
}

/// The usage of grants, by their ids. A metered grant that is missing here could not be read, and covers nothing.
pub type Usages = HashMap<String, Usage>;

/// What one task draws on a metered grant: one operation, and perhaps some money.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Charge {
    /// The id of the grant.
    pub grant: String,
    /// The amount that the request declares that it spends, or 0.
    pub amount: u64,
    pub at: Timestamp,
}

impl Usage {
    /// This usage with `charge` added, and with amounts that are over a day older than the charge forgotten.
    pub fn with_charge(mut self, charge: &Charge) -> Self {
        let minute = minute_of(charge.at);
        self.operations = self.operations.saturating_add(1);
        self.spent = self.spent.split_off(&(minute - MINUTES_PER_DAY));
        if charge.amount > 0 {
            let spent = self.spent.entry(minute).or_default();
            *spent = spent.saturating_add(charge.amount);
        }
        self
    }

    /// This usage with `charge` given back, for a task that sent nothing.
    pub fn without_charge(mut self, charge: &Charge) -> Self {
        self.operations = self.operations.saturating_sub(1);
        if let Some(spent) = self.spent.get_mut(&minute_of(charge.at)) {
            *spent = spent.saturating_sub(charge.amount);
        }
        self
    }

    fn spent_in_day_before(&self, now: Timestamp) -> u64 {
        let last_day = self.spent.range(minute_of(now) - MINUTES_PER_DAY..);
        last_day.fold(0, |sum, (_, amount)| sum.saturating_add(*amount))
    }
}

/// The number of whole minutes from the Unix epoch to `time`.
fn minute_of(time: Timestamp) -> i64 {
    time.0 / MINUTE_MS
}

/// The facts about an operation that grants and standing approvals are matched against.
#[derive(Debug, Clone, Copy)]
pub(super) struct AccessRequest<'a> {
    pub capability: &'a str,
    pub effect: Effect,
    /// Everything that the operation touches or, if it runs a command, every name of that one command.
    pub targets: &'a [String],
    /// Who asks, like `agent:local`.
    pub principal: &'a str,
    pub spend: Option<&'a Spend>,
    pub runs_command: bool,
}

impl<'a> AccessRequest<'a> {
    pub(super) fn new(
        operation: &'a Operation,
        classification: &'a Classification,
        targets: &'a [String],
        principal: &'a str,
    ) -> Self {
        Self {
            capability: &classification.capability,
            effect: classification.effect,
            targets,
            principal,
            spend: operation.as_kind().spend(),
            runs_command: operation.as_kind().invocation().is_some(),
        }
    }

    /// Whether a rule with these `capability`, `effects` and `target` applies to the operation.
    ///
    /// The rule must match all of the operation's targets, but only one of a command's names.
    pub(super) fn matches_rule(&self, capability: &Pattern, effects: &[Effect], target: &Pattern) -> bool {
        if !capability.matches(self.capability) || !effects.contains(&self.effect) {
            return false;
        }
        if self.runs_command {
            commands::targets::is_named_by_rule(target, capability, self.targets)
        } else {
            self.targets.iter().all(|own_target| target.matches(own_target))
        }
    }

    /// The amount that the operation declares that it spends, or 0.
    fn amount(&self) -> u64 {
        self.spend.map_or(0, |spend| spend.amount)
    }
}

/// Why one grant does not cover an operation.
struct Objection<'a> {
    failure: GrantFailure,
    /// The text that follows the failure's code in the decision's reason.
    detail: &'a str,
}

impl Grant {
    /// Whether the grant has a limit for which its usage must be stored.
    pub fn is_metered(&self) -> bool {
        self.max_operations.is_some() || self.provider.as_ref().is_some_and(|provider| provider.daily_max.is_some())
    }

    /// The first check that this grant fails, or `None` if it covers `access`.
    fn objection<'a>(
        &'a self,
        access: &AccessRequest<'a>,
        policy_version: &str,
        usages: &Usages,
        now: Timestamp,
    ) -> Option<Objection<'a>> {
        let is_for_operation = access.matches_rule(&self.capability, &self.effects, &self.target);
        if !is_for_operation || !self.principal.matches(access.principal) {
            return Some(Objection { failure: GrantFailure::NotGranted, detail: access.capability });
        }
        if let Some(provider) = &self.provider {
            let Some(spend) = access.spend else {
                return Some(Objection { failure: GrantFailure::SpendNotDeclared, detail: access.capability });
            };
            let is_other_account = provider.account.is_some() && provider.account != spend.account;
            if provider.name != spend.provider || is_other_account {
                return Some(Objection { failure: GrantFailure::ProviderMismatch, detail: &spend.provider });
            }
        }
        let failure = self.broken_limit(access.amount(), policy_version, usages.get(&self.id), now)?;
        Some(Objection { failure, detail: &self.id })
    }

    /// The first of the grant's own limits that one more operation, which spends `amount`, would break.
    fn broken_limit(
        &self,
        amount: u64,
        policy_version: &str,
        usage: Option<&Usage>,
        now: Timestamp,
    ) -> Option<GrantFailure> {
        let amount_max = self.provider.as_ref().and_then(|provider| provider.amount_max);
        let daily_max = self.provider.as_ref().and_then(|provider| provider.daily_max);
        let operations = usage.map_or(0, |usage| usage.operations);
        let daily_total = usage.map_or(0, |usage| usage.spent_in_day_before(now)).saturating_add(amount);

        if self.policy_version.as_ref().is_some_and(|required| required != policy_version) {
            Some(GrantFailure::PolicyVersionMismatch)
        } else if self.valid_until.is_some_and(|until| now >= until) {
            Some(GrantFailure::Expired)
        } else if self.is_metered() && usage.is_none() {
            Some(GrantFailure::UsageUnmeterable)
        } else if amount_max.is_some_and(|max| amount > max) {
            Some(GrantFailure::AmountExceeded)
        } else if self.max_operations.is_some_and(|max| operations >= max) {
            Some(GrantFailure::UsageExhausted)
        } else if daily_max.is_some_and(|max| daily_total > max) {
            Some(GrantFailure::DailyLimitExceeded)
        } else {
            None
        }
    }
}

/// Checks that one of `grants` covers `access`, or that there are no grants.
///
/// The first grant that covers it is charged, if that grant is metered. If none covers it, the reason is that of the
/// first grant among those that passed the most checks.
pub(super) fn check<'a>(
    grants: &'a [Grant],
    access: &AccessRequest<'a>,
    policy_version: &str,
    usages: &Usages,
    now: Timestamp,
) -> Result<Option<Charge>, Reason<'a>> {
    let mut closest: Option<Objection<'a>> = None;
    for grant in grants {
        let Some(objection) = grant.objection(access, policy_version, usages, now) else {
            if !grant.is_metered() {
                return Ok(None);
            }
            return Ok(Some(Charge { grant: grant.id.clone(), amount: access.amount(), at: now }));
        };
        // Failures compare in the order of their checks.
        if closest.as_ref().is_none_or(|closest| objection.failure > closest.failure) {
            closest = Some(objection);
        }
    }
    match closest {
        Some(Objection { failure, detail }) => Err(Reason::Grant(failure, detail)),
        None => Ok(None),
    }
}
