//! Judges one request: first every reason to deny it, then whether a person must approve it.
//!
//! The checks for the reads that MELRA makes on a request's behalf are here too. Those are the preview of a file
//! change, and the probes that check evidence.
//!
//! `rules.unhinged` is the policy's key for unsafe-local mode, in which nobody is asked and policy denies almost
//! nothing.

use std::borrow::Cow;

use super::{
    commands,
    decision::{Decision, Outcome},
    effective::Policy,
    grants::{self, AccessRequest, Charge, Usage, Usages},
    hosts::origin_of,
    mode::Mode,
    reason::Reason,
    rules::Mutations,
    standing::Allowance,
};
use crate::{
    evidence::Strength,
    id::RunId,
    operation::{Classification, Effect, HttpOp, Risk, Trait},
    request::Request,
    time::Timestamp,
};

/// All that a decision depends on, beyond the policy and the request.
#[derive(Debug, Clone, Copy)]
pub struct EvaluationContext<'a> {
    /// The operation's paths as the adapter resolved them in its survey, or inspection, of the operation. If this is
    /// empty, the paths are judged as they are spelt.
    pub targets: &'a [String],
    pub usages: &'a Usages,
    pub now: Timestamp,
    pub prior: AdvanceApproval,
    /// The standing approvals that operators have given in the workspace.
    pub allowances: &'a [Allowance],
}

/// Which approvals given in advance may let a change run without a person being asked.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum AdvanceApproval {
    /// A rule of the policy's `autoApprove` counts, and so does an allowance that an operator gave with `melra allow`.
    #[default]
    ByPolicy,
    /// The change is a step of this run, which an operator has approved as a whole.
    Run(RunId),
    /// No such approval counts, because the change carries a warning that a person must see.
    None,
}

/// A decision, with what running the operation on that decision would use up.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Evaluation {
    pub decision: Decision,
    /// What running the operation would draw from a metered grant.
    pub charge: Option<Charge>,
    /// The position, among the context's allowances, of the one that the operation would run on.
    pub allowance: Option<usize>,
}

/// Why policy denies a request.
struct Denial<'a> {
    reason: Reason<'a>,
    /// The risk to report in place of the operation's own.
    risk: Option<Risk>,
}

impl<'a> From<Reason<'a>> for Denial<'a> {
    fn from(reason: Reason<'a>) -> Self {
        Self { reason, risk: None }
    }
}

/// The approval, given in advance, that covers a change.
struct StandingApproval<'a> {
    /// The id of the rule, or `workflow:<run>`.
    id: Cow<'a, str>,
    /// The position among the context's allowances, if the approval is one of those.
    allowance_index: Option<usize>,
}

impl Policy {
    /// Decides whether `request` is allowed, needs approval or is denied.
    pub fn evaluate(&self, request: &Request, context: EvaluationContext<'_>) -> Evaluation {
        let classification = request.operation.classify(self);
        let principal = request.identity().principal.to_string();
        let targets = self.targets_to_match(request, &classification, context.targets);
        let access = AccessRequest::new(&request.operation, &classification, &targets, &principal);
        let decide = |outcome, reason: Reason<'_>| Decision {
            outcome,
            effect: classification.effect,
            risk: classification.risk,
            reason: reason.to_string(),
            policy_version: self.rules.version.clone(),
            policy_digest: self.digest.clone(),
            traits: Vec::new(),
        };

        let mut evaluation = match self.check_denials(request, &classification, &access, context) {
            Err(Denial { reason, risk }) => {
                let decision = Decision { risk: risk.unwrap_or(classification.risk), ..decide(Outcome::Deny, reason) };
                Evaluation { decision, charge: None, allowance: None }
            }
            Ok(charge) if self.rules.unhinged => {
                Evaluation { decision: decide(Outcome::Allow, Reason::UnsafeLocal), charge, allowance: None }
            }
            Ok(charge) if !classification.effect.is_change() => {
                let decision = match self.reason_to_confirm_read(request) {
                    Some(reason) => decide(Outcome::Confirm, reason),
                    None => decide(Outcome::Allow, Reason::ReadOnly),
                };
                Evaluation { decision, charge, allowance: None }
            }
            Ok(charge) => match self.find_standing_approval(request, &classification, access, context) {
                Some(StandingApproval { id, allowance_index }) => {
                    let decision = decide(Outcome::Allow, Reason::StandingApproval(&id));
                    Evaluation { decision, charge, allowance: allowance_index }
                }
                None => {
                    Evaluation { decision: decide(Outcome::Confirm, Reason::ApprovalRequired), charge, allowance: None }
                }
            },
        };
        evaluation.decision.traits = classification.traits;
        evaluation
    }

    /// The texts that the `target` patterns of grants and standing approvals are matched against.
    ///
    /// They are the `surveyed` paths if there are any, and otherwise the paths as the request spells them.
    fn targets_to_match(&self, request: &Request, classification: &Classification, surveyed: &[String]) -> Vec<String> {
        let operation = request.operation.as_kind();
        if let Some(invocation) = operation.invocation() {
            if surveyed.is_empty() {
                return commands::targets::unsurveyed_targets(invocation, &self.workspace);
            }
            // A command is also known by its plain name, whichever file that name led to.
            return [surveyed, std::slice::from_ref(&classification.target)].concat();
        }
        if !surveyed.is_empty() {
            return surveyed.to_vec();
        }
        let mut targets = vec![classification.target.clone()];
        targets.extend(operation.extra_target(&self.workspace));
        targets
    }

    /// Checks every reason to deny, in the order in which they are reported. Returns the charge, if a grant makes one.
    fn check_denials<'a>(
        &'a self,
        request: &Request,
        classification: &Classification,
        access: &AccessRequest<'a>,
        context: EvaluationContext<'_>,
    ) -> Result<Option<Charge>, Denial<'a>> {
        check_own_limits(request, classification.effect)?;
        // Unsafe-local mode keeps only the limits that the request sets itself.
        if self.rules.unhinged {
            return Ok(None);
        }

        if self.rules.mode == Mode::Enforced && request.operation.as_kind().lacks_page_url() {
            return Err(Reason::BrowserActionRequiresUrl.into());
        }
        let charge = self
            .check_grants(access, context.usages, context.now)
            .map_err(|reason| Denial { reason, risk: Some(Risk::Critical) })?;
        if let Some(denied) = self.rules.first_denied_trait(&classification.traits) {
            return Err(Reason::TraitDenied(denied).into());
        }
        self.check_allowlists(request, access.targets)?;

        if classification.effect.is_change() {
            check_evidence_of_change(request, classification.effect)?;
            if self.rules.mutations == Mutations::Deny {
                return Err(Reason::MutationsDisabled.into());
            }
        }
        Ok(charge)
    }

    fn check_grants<'a>(
        &'a self,
        access: &AccessRequest<'a>,
        usages: &Usages,
        now: Timestamp,
    ) -> Result<Option<Charge>, Reason<'a>> {
        grants::check(&self.rules.capabilities, access, &self.rules.version, usages, now)
    }

    /// Denies a program that `allowedCommands` does not list, or a URL that the network rules do not admit.
    fn check_allowlists(&self, request: &Request, targets: &[String]) -> Result<(), Denial<'static>> {
        let operation = request.operation.as_kind();
        if let Some(invocation) = operation.invocation()
            && !commands::targets::is_listed(
                &invocation.command,
                targets,
                &self.rules.allowed_commands,
                &self.workspace,
            )
        {
            return Err(Denial { reason: Reason::CommandNotAllowlisted, risk: Some(Risk::Critical) });
        }
        if let Some(url) = operation.destination_url()
            && !self.rules.admits_url(url)
        {
            return Err(Denial { reason: Reason::DomainNotAllowed, risk: Some(Risk::High) });
        }
        Ok(())
    }

    /// Looks for an approval of the change's run, then for a rule of `autoApprove`, and then for an allowance.
    fn find_standing_approval<'a>(
        &'a self,
        request: &Request,
        classification: &Classification,
        mut access: AccessRequest<'a>,
        context: EvaluationContext<'a>,
    ) -> Option<StandingApproval<'a>> {
        // A survey leaves out the name of a project's tool that shadows a system program. Whoever approved that name in
        // advance meant the system's program, and an agent may have put the other one there.
        let surveyed = context.targets;
        let shadows_program = access.runs_command && !surveyed.is_empty() && !surveyed.contains(&classification.target);
        if shadows_program {
            access.targets = surveyed;
        }

        match context.prior {
            AdvanceApproval::None => return None,
            AdvanceApproval::Run(run) if !shadows_program => {
                return Some(StandingApproval { id: format!("workflow:{run}").into(), allowance_index: None });
            }
            AdvanceApproval::Run(_) | AdvanceApproval::ByPolicy => {}
        }
        // A rule names the change, not the hosts that its evidence would be sent to.
        if self.rules.mode == Mode::Enforced && self.sends_evidence_to_unlisted_host(request) {
            return None;
        }

        for rule in &self.rules.auto_approve {
            if rule.covers(&access, &request.operation) {
                return Some(StandingApproval { id: Cow::Borrowed(&rule.id), allowance_index: None });
            }
        }
        for (index, allowance) in context.allowances.iter().enumerate() {
            if allowance.is_usable(self.rules.mode, context.now) && allowance.rule.covers(&access, &request.operation) {
                return Some(StandingApproval { id: Cow::Borrowed(&allowance.rule.id), allowance_index: Some(index) });
            }
        }
        None
    }

    /// Whether whoever sent `request` could also read the files `targets`.
    ///
    /// Only such a caller is shown the diff of a file change, or what the evidence of a read finds in a file. Neither
    /// is charged to a grant, so a grant that limits its uses or spending does not count.
    pub fn may_read_files(&self, request: &Request, targets: &[String], now: Timestamp) -> bool {
        if self.rules.unhinged {
            return true;
        }
        let principal = request.identity().principal.to_string();
        let read = AccessRequest {
            capability: "file.read",
            effect: Effect::Read,
            targets,
            principal: &principal,
            spend: request.operation.as_kind().spend(),
            runs_command: false,
        };
        // A metered grant whose usage is not given covers nothing.
        self.check_grants(&read, &Usages::default(), now).is_ok()
    }

    /// Checks that MELRA may send `probe` to verify `request`. The error is the text of a [`Reason`].
    ///
    /// Evidence must be no way around a denied trait or a missing grant. But a request that was itself granted may be
    /// checked at its own origin, and verification is charged to no grant. The network rules are applied besides, when
    /// the probe is sent.
    pub fn check_probe(&self, request: &Request, probe: &HttpOp, now: Timestamp) -> Result<(), String> {
        if self.rules.unhinged {
            return Ok(());
        }
        if let Some(denied) = self.rules.first_denied_trait(&[Trait::Network]) {
            return Err(Reason::TraitDenied(denied).to_string());
        }
        if let Some(own_url) = request.operation.as_kind().own_origin_url()
            && origin_of(own_url) == origin_of(&probe.url)
        {
            return Ok(());
        }

        let classification = probe.classify();
        let principal = request.identity().principal.to_string();
        let access = AccessRequest {
            capability: &classification.capability,
            effect: classification.effect,
            targets: std::slice::from_ref(&classification.target),
            principal: &principal,
            spend: None,
            runs_command: false,
        };
        // A probe is not charged, so even a grant that has been used up still covers it.
        let nothing_used = self.rules.capabilities.iter().map(|grant| (grant.id.clone(), Usage::default())).collect();
        match self.check_grants(&access, &nothing_used, now) {
            Ok(_) => Ok(()),
            Err(reason) => Err(reason.to_string()),
        }
    }
}

/// Denies a request that breaks its own limits, or that asks for what no policy could deliver.
fn check_own_limits(request: &Request, effect: Effect) -> Result<(), Reason<'static>> {
    if !request.constraints.is_empty() {
        return Err(Reason::FreeformConstraints);
    }

    // To forbid `mutate` is to forbid every change, destructive ones included.
    let forbidden = &request.forbidden_effects;
    if forbidden.contains(&effect) || (effect.is_change() && forbidden.contains(&Effect::Mutate)) {
        return Err(Reason::EffectForbiddenByRequest);
    }

    let mut predicates = request.required_evidence.iter().chain(&request.reconciliation);
    if !request.reconciliation.is_empty() && predicates.any(|predicate| predicate.strength() == Strength::Semantic) {
        return Err(Reason::SemanticEvidenceNotReconcilable);
    }
    Ok(())
}

/// Denies a change that has no evidence, and a destructive one that has nothing stronger than a judge's opinion.
fn check_evidence_of_change(request: &Request, effect: Effect) -> Result<(), Reason<'static>> {
    let evidence = &request.required_evidence;
    if evidence.is_empty() {
        return Err(Reason::MutationRequiresEvidence);
    }

    let has = |strength| evidence.iter().any(|predicate| predicate.strength() == strength);
    let rests_on_judge = has(Strength::Semantic) && !has(Strength::State) && !has(Strength::Independent);
    if effect == Effect::Destructive && rests_on_judge {
        return Err(Reason::SemanticOnlyDestructive);
    }
    Ok(())
}
