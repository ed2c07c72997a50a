//! Whether a request is allowed, needs a person, or is denied.

pub mod circuit;
pub mod commands;
pub mod grants;
pub mod network;
pub mod rate;
mod reach;
mod reason;
mod rules;
pub mod standing;
pub mod unmatchable;
pub mod upstream;

use std::{borrow::Cow, path::PathBuf, sync::Arc};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use url::Url;

use crate::{
    evidence::{Predicate, Strength},
    id::RunId,
    names::named,
    operation::{Classification, Effect, HttpOp, Operation, Risk, Trait, file::normalise, terminal::Invocation},
    place::{Host, Place},
    request::Request,
    time::Timestamp,
};
use grants::{Charge, Demand, Grant, Usages};
pub use reason::{GrantFailure, Reason};
pub use rules::*;
use standing::Allowance;

/// The reason of every decision that unsafe-local mode allows.
pub const UNGUARDED: &str = "unhinged_mode_no_guardrails";

pub const UNSAFE_LOCAL_WARNING: &str = "unsafe-local mode is on. Nothing asks for approval, and files, commands and \
    requests are not confined: an agent can do whatever you can.";

named!(Outcome { Allow = "allow", Confirm = "confirm", Deny = "deny" });

/// The rules in force in one process.
#[derive(Debug, Clone, PartialEq)]
pub struct Policy {
    pub rules: Rules,
    pub digest: String,
    /// Absolute, with links resolved.
    pub workspace: PathBuf,
    /// This machine, in a fleet.
    pub host: Option<Host>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Decision {
    pub outcome: Outcome,
    pub effect: Effect,
    pub risk: Risk,
    pub reason: String,
    pub policy_version: String,
    pub policy_digest: String,
    pub traits: Vec<Trait>,
}

impl Decision {
    /// The reason as a type, for code that acts on it.
    pub fn typed_reason(&self) -> Reason<'_> {
        Reason::parse(&self.reason)
    }
}

/// What is true at the moment of a decision, beyond the request.
#[derive(Debug, Clone, Copy)]
pub struct Circumstances<'a> {
    /// The operation's paths with links resolved. If empty, their spelling is judged.
    pub targets: &'a [String],
    pub usages: &'a Usages,
    pub now: Timestamp,
    pub prior: Prior,
    pub allowances: &'a [Allowance],
}

/// Whether a change could do without a fresh approval.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Prior {
    /// If the policy's `autoApprove` or an allowance covers it.
    #[default]
    ByPolicy,
    /// An operator has approved the run that it is a step of.
    Run(RunId),
    /// Never: it carries a warning.
    None,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Ruling {
    pub decision: Decision,
    /// What running the operation would draw from a metered grant.
    pub charge: Option<Charge>,
    /// The position of the allowance that it would run on.
    pub allowance: Option<usize>,
}

struct Denial {
    reason: String,
    risk: Option<Risk>,
}

fn deny_if(denied: bool, reason: &str, risk: Option<Risk>) -> Result<(), Denial> {
    if denied { Err(Denial { reason: reason.into(), risk }) } else { Ok(()) }
}

fn invocation_of(request: &Request) -> Option<&Invocation> {
    if let Operation::Terminal(terminal) = &request.operation { terminal.invocation() } else { None }
}

impl Policy {
    /// The digest of a policy file's bytes, or of the built-in policy.
    pub fn digest_of(file: Option<&[u8]>) -> String {
        match file {
            Some(bytes) => format!("sha256:{}", hex::encode(Sha256::digest(bytes))),
            None => format!("default:{}", crate::VERSION),
        }
    }

    pub fn built_in(workspace: PathBuf) -> Self {
        Self { rules: Rules::default(), digest: Self::digest_of(None), workspace, host: None }
    }

    /// This policy on the machine that a store names.
    pub fn on(self: Arc<Self>, host: Option<&Host>) -> Arc<Self> {
        if self.host.as_ref() == host { self } else { Arc::new(Self { host: host.cloned(), ..Self::clone(&self) }) }
    }

    pub fn place(&self) -> Place<'_> {
        Place { host: self.host.as_ref(), workspace: self.workspace.to_string_lossy() }
    }

    /// This policy as it applies to work planned in `mode`, which stays enforced in any process.
    pub fn under(&self, mode: Mode) -> Cow<'_, Self> {
        if mode <= self.rules.mode {
            return Cow::Borrowed(self);
        }
        let mut policy = self.clone();
        (policy.rules.mode, policy.rules.unhinged) = (mode, false);
        // These were not given in enforced mode.
        policy.rules.auto_approve.clear();
        Cow::Owned(policy)
    }

    /// The metered grants whose usage a decision on this operation may need.
    pub fn meters_for<'a>(&'a self, capability: &'a str) -> impl Iterator<Item = &'a Grant> {
        self.rules.capabilities.iter().filter(move |grant| grant.is_metered() && grant.capability.matches(capability))
    }

    pub fn evaluate(&self, request: &Request, circumstances: Circumstances<'_>) -> Ruling {
        let classified = request.operation.classify(self);
        let Classification { effect, risk, .. } = classified;
        let principal = request.identity().principal.to_string();
        let targets = self.targets(request, &classified, circumstances);
        let demand = Demand::new(&request.operation, &classified, &targets, &principal);
        let mut allowance = None;
        let (outcome, reason, risk, charge) = match self.screen(request, &classified, &demand, circumstances) {
            Err(denial) => (Outcome::Deny, denial.reason, denial.risk.unwrap_or(risk), None),
            Ok(charge) if self.rules.unhinged => (Outcome::Allow, UNGUARDED.into(), risk, charge),
            Ok(charge) if !effect.is_change() => {
                match (self.rules.mode == Mode::Enforced).then(|| self.far_reach(request)).flatten() {
                    Some(reason) => (Outcome::Confirm, reason.into(), risk, charge),
                    None => (Outcome::Allow, "read_only_operation".into(), risk, charge),
                }
            }
            Ok(charge) => match self.standing(request, &classified, demand, circumstances) {
                Some((id, position)) => {
                    allowance = position;
                    (Outcome::Allow, format!("{}{id}", standing::STANDING), risk, charge)
                }
                None => (Outcome::Confirm, "explicit_approval_required".into(), risk, charge),
            },
        };
        let policy_version = self.rules.version.clone();
        let policy_digest = self.digest.clone();
        let decision =
            Decision { outcome, effect, risk, reason, policy_version, policy_digest, traits: classified.traits };
        Ruling { decision, charge, allowance }
    }

    /// Every reason to deny, in the order in which they are reported.
    fn screen(
        &self,
        request: &Request,
        classified: &Classification,
        demand: &Demand<'_>,
        Circumstances { usages, now, .. }: Circumstances<'_>,
    ) -> Result<Option<Charge>, Denial> {
        let Request { operation, required_evidence: evidence, reconciliation, forbidden_effects, .. } = request;
        let effect = classified.effect;
        let has = |strength| evidence.iter().any(|predicate| predicate.strength() == strength);
        let judged =
            has(Strength::Semantic) || reconciliation.iter().any(|it| matches!(it, Predicate::Semantic { .. }));

        deny_if(!request.constraints.is_empty(), "freeform_constraints_not_enforceable", None)?;
        let barred = |forbidden: &Effect| *forbidden == effect || *forbidden == Effect::Mutate && effect.is_change();
        deny_if(forbidden_effects.iter().any(barred), "effect_forbidden_by_request", None)?;
        deny_if(!reconciliation.is_empty() && judged, "semantic_evidence_not_reconcilable", None)?;
        if self.rules.unhinged {
            return Ok(None);
        }
        let names_no_page = matches!(operation, Operation::Browser(browser) if browser.lacks_url());
        deny_if(names_no_page && self.rules.mode == Mode::Enforced, "browser_action_requires_url", None)?;
        let charge = grants::cover(&self.rules.capabilities, demand, &self.rules.version, usages, now);
        let charge = charge.map_err(|reason| Denial { reason, risk: Some(Risk::Critical) })?;
        if let Some(denied) = classified.traits.iter().find(|it| self.rules.denied_traits.contains(it)) {
            return Err(Denial { reason: format!("trait_denied:{denied}"), risk: None });
        }
        match operation {
            Operation::Terminal(terminal) => {
                let allowed = &self.rules.allowed_commands;
                let listed = terminal.invocation().is_none_or(|invocation| {
                    commands::targets::is_listed(&invocation.command, demand.targets, allowed, &self.workspace)
                });
                deny_if(!listed, "command_not_allowlisted", Some(Risk::Critical))?;
            }
            Operation::Http(http) => {
                deny_if(!self.rules.admits_url(&http.url), "destination_domain_not_allowed", Some(Risk::High))?;
            }
            Operation::Browser(browser) => {
                let admitted = browser.screened_url().is_none_or(|url| self.rules.admits_url(url));
                deny_if(!admitted, "destination_domain_not_allowed", Some(Risk::High))?;
            }
            Operation::File(_)
            | Operation::Computer(_)
            | Operation::Memory(_)
            | Operation::Mcp(_)
            | Operation::System { .. } => {}
        }
        deny_if(effect.is_change() && evidence.is_empty(), "mutation_requires_evidence", None)?;
        let only_judged = has(Strength::Semantic) && !has(Strength::State) && !has(Strength::Independent);
        deny_if(effect == Effect::Destructive && only_judged, "semantic_only_destructive", None)?;
        deny_if(effect.is_change() && self.rules.mutations == Mutations::Deny, "mutations_disabled", None)?;
        Ok(charge)
    }

    /// What patterns are matched against: the resolved paths if they are known, and otherwise their spelling.
    fn targets(&self, request: &Request, classified: &Classification, circumstances: Circumstances<'_>) -> Vec<String> {
        if let Some(invocation) = invocation_of(request) {
            return match circumstances.targets {
                [] => commands::targets::by_spelling(invocation, &self.workspace),
                surveyed => [surveyed, std::slice::from_ref(&classified.target)].concat(),
            };
        }
        if !circumstances.targets.is_empty() {
            return circumstances.targets.to_vec();
        }
        let second = match &request.operation {
            Operation::File(file) => file.destination().map(|path| normalise(path, &self.workspace)),
            Operation::Memory(memory) => memory.second_target(),
            _ => None,
        };
        [classified.target.clone()].into_iter().chain(second).collect()
    }

    /// The id of the approval, given in advance, that covers a change, and its position if it is an allowance.
    fn standing<'a>(
        &self,
        request: &Request,
        classified: &Classification,
        mut demand: Demand<'a>,
        Circumstances { targets: surveyed, prior, allowances, now, .. }: Circumstances<'a>,
    ) -> Option<(String, Option<usize>)> {
        // A survey leaves out the name of a project's tool that hides a system program. Whoever approved that name in
        // advance meant the system's, and an agent may have put the other there.
        let hides_a_program =
            invocation_of(request).is_some() && !surveyed.is_empty() && !surveyed.contains(&classified.target);
        if hides_a_program {
            demand.targets = surveyed;
        }
        let covers = |rule: &standing::AutoApproval| rule.covers(&demand, &request.operation);
        let allowed = || {
            let at = allowances.iter().position(|it| it.counts(self.rules.mode, now) && covers(&it.rule))?;
            Some((allowances[at].rule.id.clone(), Some(at)))
        };
        match prior {
            Prior::None => None,
            Prior::Run(run) if !hides_a_program => Some((format!("workflow:{run}"), None)),
            // A rule names the change, not the hosts that its evidence would be sent to.
            Prior::ByPolicy | Prior::Run(_) if self.rules.mode == Mode::Enforced && self.checks_elsewhere(request) => {
                None
            }
            Prior::ByPolicy | Prior::Run(_) => self
                .rules
                .auto_approve
                .iter()
                .find(|rule| covers(rule))
                .map(|rule| (rule.id.clone(), None))
                .or_else(allowed),
        }
    }

    /// Whether whoever asks for a file change could also read `targets`, and so may be shown its diff. The same goes
    /// for a file that the evidence of a read looks into.
    ///
    /// A preview draws on no meter, so a metered grant does not count.
    pub fn lets_preview(&self, request: &Request, targets: &[String], now: Timestamp) -> bool {
        let classified = request.operation.classify(self);
        let principal = request.identity().principal.to_string();
        let demand = Demand::new(&request.operation, &classified, targets, &principal);
        let read = Demand { capability: "file.read", effect: Effect::Read, ..demand };
        self.rules.unhinged
            || grants::cover(&self.rules.capabilities, &read, &self.rules.version, &Usages::default(), now).is_ok()
    }

    /// Whether MELRA may send `probe` to verify `request`, or why not. The network rules apply besides, as it is sent.
    ///
    /// Evidence must be no way around a denied trait or a missing grant. But a request that was itself granted may
    /// be checked at its own origin, and verification draws on no meter.
    pub fn admits_probe(&self, request: &Request, probe: &HttpOp, now: Timestamp) -> Result<(), String> {
        if self.rules.unhinged {
            return Ok(());
        }
        if self.rules.denied_traits.contains(&Trait::Network) {
            return Err(format!("trait_denied:{}", Trait::Network));
        }
        let origin = |url: &str| Url::parse(url).ok().map(|url| url.origin());
        if matches!(&request.operation, Operation::Http(own) if origin(&own.url) == origin(&probe.url)) {
            return Ok(());
        }
        let classified = probe.classify();
        let principal = request.identity().principal.to_string();
        let targets = [classified.target.clone()];
        let demand = Demand::new(&request.operation, &classified, &targets, &principal);
        let unused = self.rules.capabilities.iter().map(|grant| (grant.id.clone(), Default::default())).collect();
        grants::cover(&self.rules.capabilities, &Demand { spend: None, ..demand }, &self.rules.version, &unused, now)
            .map(drop)
    }
}
