//! Grants narrow what may be done, and meter how often and for how much.

use std::collections::{BTreeMap, HashMap};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::commands;
use crate::{
    operation::{Classification, Effect, Operation, http::Spend},
    pattern::Pattern,
    time::Timestamp,
};

const MINUTE_MS: i64 = 60_000;
const DAY_MINUTES: i64 = 24 * 60;

#[derive(Debug, Clone, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Grant {
    #[schemars(length(min = 1, max = 200))]
    pub id: String,
    #[schemars(length(min = 1, max = 200))]
    pub capability: Pattern,
    #[schemars(length(min = 1, max = 3))]
    pub effects: Vec<Effect>,
    #[serde(default = "Pattern::any")]
    #[schemars(length(min = 1, max = 4096))]
    pub target: Pattern,
    #[serde(default = "Pattern::any")]
    #[schemars(length(min = 1, max = 200))]
    pub principal: Pattern,
    pub valid_until: Option<Timestamp>,
    #[schemars(length(max = 64))]
    pub policy_version: Option<String>,
    #[schemars(range(min = 1, max = 1_000_000))]
    pub max_operations: Option<u64>,
    pub provider: Option<Provider>,
}

#[derive(Debug, Clone, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Provider {
    #[schemars(length(min = 1, max = 100))]
    pub name: String,
    #[schemars(length(min = 1, max = 200))]
    pub account: Option<String>,
    #[schemars(range(max = 1_000_000_000_000_u64))]
    pub amount_max: Option<u64>,
    #[schemars(range(max = 1_000_000_000_000_u64))]
    pub daily_max: Option<u64>,
}

/// What has been drawn on one grant.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    pub operations: u64,
    /// The last day's amounts by the minute of their claim, which bounds the record. A minute counts until all of
    /// it is a day old, so the rounding never allows more.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    spent: BTreeMap<i64, u64>,
}

/// Usage by grant id. A metered grant that is missing here could not be read, and covers nothing.
pub type Usages = HashMap<String, Usage>;

/// One task's share of a grant.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Charge {
    pub grant: String,
    pub amount: u64,
    pub at: Timestamp,
}

impl Usage {
    pub fn with(mut self, charge: &Charge) -> Self {
        let minute = charge.at.0 / MINUTE_MS;
        self.operations = self.operations.saturating_add(1);
        self.spent = self.spent.split_off(&(minute - DAY_MINUTES));
        if charge.amount > 0 {
            let spent = self.spent.entry(minute).or_default();
            *spent = spent.saturating_add(charge.amount);
        }
        self
    }

    /// Gives back the share of a task that sent nothing.
    pub fn without(mut self, charge: &Charge) -> Self {
        self.operations = self.operations.saturating_sub(1);
        if let Some(spent) = self.spent.get_mut(&(charge.at.0 / MINUTE_MS)) {
            *spent = spent.saturating_sub(charge.amount);
        }
        self
    }

    fn spent_in_day_before(&self, now: Timestamp) -> u64 {
        self.spent.range(now.0 / MINUTE_MS - DAY_MINUTES..).fold(0, |sum, (_, amount)| sum.saturating_add(*amount))
    }
}

/// An operation, as far as grants care.
#[derive(Debug, Clone, Copy)]
pub struct Demand<'a> {
    pub capability: &'a str,
    pub effect: Effect,
    pub targets: &'a [String],
    pub principal: &'a str,
    pub spend: Option<&'a Spend>,
}

impl<'a> Demand<'a> {
    pub(super) fn new(
        operation: &'a Operation,
        classified: &'a Classification,
        targets: &'a [String],
        principal: &'a str,
    ) -> Self {
        let spend = if let Operation::Http(http) = operation { http.spend.as_ref() } else { None };
        Self { capability: &classified.capability, effect: classified.effect, targets, principal, spend }
    }

    /// Whether the `target` of a rule for `capability` covers this. A command's targets are alternatives.
    pub(super) fn is_named_by(&self, target: &Pattern, capability: &Pattern) -> bool {
        match self.capability {
            "terminal.run" | "terminal.start" => commands::targets::is_named(target, capability, self.targets),
            _ => self.targets.iter().all(|own| target.matches(own)),
        }
    }
}

impl Grant {
    pub fn is_metered(&self) -> bool {
        self.max_operations.is_some() || self.provider.as_ref().is_some_and(|provider| provider.daily_max.is_some())
    }

    pub(super) fn names(&self, demand: &Demand<'_>) -> bool {
        self.capability.matches(demand.capability)
            && self.effects.contains(&demand.effect)
            && demand.is_named_by(&self.target, &self.capability)
            && self.principal.matches(demand.principal)
    }

    /// The first stage that this grant fails, with the reason.
    fn objection(&self, demand: &Demand<'_>, version: &str, usages: &Usages, now: Timestamp) -> Option<(u8, String)> {
        let Demand { capability, spend, .. } = demand;
        if !self.names(demand) {
            return Some((0, format!("capability_not_granted:{capability}")));
        }
        match (&self.provider, spend) {
            (Some(_), None) => return Some((1, format!("capability_spend_not_declared:{capability}"))),
            (Some(provider), Some(spend))
                if provider.name != spend.provider
                    || provider.account.is_some() && provider.account != spend.account =>
            {
                return Some((1, format!("capability_provider_mismatch:{}", spend.provider)));
            }
            _ => {}
        }
        let amount = spend.map_or(0, |spend| spend.amount);
        let (amount_max, daily_max) = self.provider.as_ref().map_or((None, None), |it| (it.amount_max, it.daily_max));
        let usage = usages.get(&self.id);
        let with_today = usage.map_or(0, |usage| usage.spent_in_day_before(now)).saturating_add(amount);
        let stages = [
            (self.policy_version.as_ref().is_some_and(|bound| bound != version), "policy_version_mismatch"),
            (self.valid_until.is_some_and(|until| now >= until), "expired"),
            (self.is_metered() && usage.is_none(), "usage_unmeterable"),
            (amount_max.is_some_and(|most| amount > most), "amount_exceeded"),
            (self.max_operations.zip(usage).is_some_and(|(most, usage)| usage.operations >= most), "usage_exhausted"),
            (daily_max.is_some_and(|most| with_today > most), "daily_limit_exceeded"),
        ];
        let (stage, (_, code)) = (2..).zip(stages).find(|(_, (fails, _))| *fails)?;
        Some((stage, format!("capability_{code}:{}", self.id)))
    }
}

/// The charge that an operation would make, if any, or the reason of the grant that came closest to covering it.
pub(super) fn cover(
    grants: &[Grant],
    demand: &Demand<'_>,
    version: &str,
    usages: &Usages,
    now: Timestamp,
) -> Result<Option<Charge>, String> {
    let mut closest: Option<(u8, String)> = None;
    for grant in grants {
        match grant.objection(demand, version, usages, now) {
            None => {
                let amount = demand.spend.map_or(0, |spend| spend.amount);
                return Ok(grant.is_metered().then(|| Charge { grant: grant.id.clone(), amount, at: now }));
            }
            Some(objection) if closest.as_ref().is_none_or(|(stage, _)| objection.0 > *stage) => {
                closest = Some(objection)
            }
            Some(_) => {}
        }
    }
    closest.map_or(Ok(None), |(_, reason)| Err(reason))
}
