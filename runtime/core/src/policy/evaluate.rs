//! Judges one request: first every reason to deny it, then whether a person must approve it.
//!
//! `rules.unhinged` is the policy's key for unsafe-local mode, in which nobody is asked and policy denies almost
//! nothing.

use std::borrow::Cow;

use serde::Serialize;

use super::{
    commands::{self, CommandAnalysis},
    concerns::Concern,
    decision::{Decision, Outcome},
    denials::Denial,
    effective::Policy,
    explanation::Explanation,
    findings::SurveyFacts,
    grants::{AccessRequest, Charge, Usages},
    reason::Reason,
    review::{Assessment, Review},
    standing::Allowance,
    subject::Subject,
};
use crate::{
    id::RunId,
    operation::{Classification, Operation},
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

/// An evaluation with its words.
#[derive(Debug, Clone, PartialEq, Eq)]
#[doc(hidden)]
pub struct ExplainedEvaluation {
    pub evaluation: Evaluation,
    /// It is there if policy asks, if a rule with a `reason` allows, and for the denials whose code does not say it all.
    pub explanation: Option<Explanation>,
}

/// What the rules and `auto` say to one command of a command line.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct PartDecision {
    pub command: String,
    pub outcome: Outcome,
    pub reason: String,
}

/// The approval, given in advance, that covers a change.
struct StandingApproval<'a> {
    /// The id of the rule, or `workflow:<run>`.
    id: Cow<'a, str>,
    /// The position among the context's allowances, if the approval is one of those.
    allowance_index: Option<usize>,
}

/// The parts of an evaluation that depend on how it was reached.
struct Conclusion {
    outcome: Outcome,
    reason: String,
    explanation: Option<Explanation>,
    allowance: Option<usize>,
}

impl Conclusion {
    fn new(outcome: Outcome, reason: Reason<'_>, explanation: Option<Explanation>) -> Self {
        Self { outcome, reason: reason.to_string(), explanation, allowance: None }
    }
}

impl Policy {
    /// Decides whether `request` is allowed, needs approval or is denied.
    ///
    /// Nothing is known here of a sandbox or a snapshot, so `auto` allows no change to files. The kernel knows more.
    pub fn evaluate(&self, request: &Request, context: EvaluationContext<'_>) -> Evaluation {
        self.evaluate_surveyed(request, context, SurveyFacts::default()).evaluation
    }

    /// Decides as [`Self::evaluate`] does, with what the survey of the request found.
    #[doc(hidden)]
    pub fn evaluate_surveyed(
        &self,
        request: &Request,
        context: EvaluationContext<'_>,
        facts: SurveyFacts<'_>,
    ) -> ExplainedEvaluation {
        let classification = request.operation.classify(self);
        let principal = request.identity().principal.to_string();
        let targets = self.targets_to_match(request, &classification, context.targets);
        let access = AccessRequest::new(&request.operation, &classification, &targets, &principal);

        let mut risk = classification.risk;
        let (conclusion, charge) = self.review(request, &classification, context.targets, facts, |review| match review
            .check_denials(&classification, &access, context)
        {
            Err(Denial { reason, risk: own_risk, explanation }) => {
                risk = own_risk.unwrap_or(risk);
                (Conclusion::new(Outcome::Deny, reason, explanation.map(|boxed| *boxed)), None)
            }
            Ok(charge) if self.rules.unhinged => (Conclusion::new(Outcome::Allow, Reason::UnsafeLocal, None), charge),
            Ok(charge) => (self.conclude(review, &classification, access, context), charge),
        });

        let Conclusion { outcome, reason, explanation, allowance } = conclusion;
        let decision = Decision {
            outcome,
            effect: classification.effect,
            risk,
            reason,
            policy_version: self.rules.version.clone(),
            policy_digest: self.digest.clone(),
            traits: classification.traits,
        };
        ExplainedEvaluation { evaluation: Evaluation { decision, charge, allowance }, explanation }
    }

    /// What the rules and `auto` say to each command of a request. Any other request has no parts.
    #[doc(hidden)]
    pub fn decide_parts(&self, request: &Request, facts: SurveyFacts<'_>) -> Vec<PartDecision> {
        let classification = request.operation.classify(self);
        let targets = self.targets_to_match(request, &classification, &[]);
        self.review(request, &classification, &[], facts, |review| {
            let decide = |(subject, assessment): (&Subject<'_>, Assessment<'_>)| {
                let (outcome, reason) = match review.denial_of(subject, &targets) {
                    _ if self.rules.unhinged => (Outcome::Allow, Reason::UnsafeLocal),
                    Some(denial) => (Outcome::Deny, denial.reason),
                    None if assessment.concern().is_some() => (Outcome::Confirm, assessment.reason()),
                    None => (Outcome::Allow, assessment.reason()),
                };
                Some(PartDecision {
                    command: subject.command?.part().text.clone(),
                    outcome,
                    reason: reason.to_string(),
                })
            };
            review.subjects.iter().zip(review.assessments()).filter_map(decide).collect()
        })
    }

    /// Splits a request into its subjects, and hands them to `work`.
    fn review<T>(
        &self,
        request: &Request,
        classification: &Classification,
        surveyed: &[String],
        facts: SurveyFacts<'_>,
        work: impl FnOnce(&Review<'_>) -> T,
    ) -> T {
        let operation = &request.operation;
        let analysis: Option<Cow<'_, CommandAnalysis>> = match operation {
            Operation::Terminal(terminal) => terminal.analysis(),
            _ => None,
        };
        let analysis = analysis.as_deref().filter(|analysis| !analysis.parts.is_empty());
        let subjects = match analysis {
            Some(analysis) => {
                let cwd = operation.as_kind().invocation().and_then(|invocation| invocation.cwd.as_deref());
                self.subjects_of_command(&classification.capability, analysis, cwd, facts.findings)
            }
            None => vec![self.subject_of_operation(operation, classification, surveyed, facts.findings)],
        };
        let is_change = classification.effect.is_change();
        work(&Review { policy: self, request, is_change, analysis, subjects: &subjects, facts })
    }

    /// Decides about a request that nothing denies.
    fn conclude<'a>(
        &'a self,
        review: &Review<'_>,
        classification: &Classification,
        access: AccessRequest<'a>,
        context: EvaluationContext<'a>,
    ) -> Conclusion {
        let assessments = review.assessments();
        // Of several that weigh the same, the first is reported.
        let strictest =
            review.subjects.iter().zip(&assessments).rev().max_by_key(|(_, assessment)| assessment.weight());
        let Some((subject, assessment)) = strictest else {
            return Conclusion::new(Outcome::Confirm, Reason::ApprovalRequired, None);
        };
        let ask = |concern: &Concern<'_>| {
            Conclusion::new(Outcome::Confirm, concern.reason(), Some(review.explain(concern, subject, &assessments)))
        };

        if let Assessment::MustAsk(concern) = assessment {
            return ask(concern);
        }
        if review.is_change && context.prior == AdvanceApproval::None {
            return ask(&Concern::Warning);
        }
        // A rule names the change, not the hosts that its evidence would be sent to.
        let hides_host = review.is_change && self.sends_evidence_to_unlisted_host(review.request);
        let concern = match assessment {
            Assessment::Unapproved(concern) => concern,
            _ if hides_host => &Concern::UnlistedHost,
            // Under `auto` the project's file is confined, or else the system's program is run in its place.
            Assessment::Allowed(_) if !review.is_auto() && shadows_program(classification, &access, context) => {
                let why =
                    "A file of the project has the name of the program that a rule allows, and would run in its place.";
                return Conclusion::new(Outcome::Confirm, Reason::ApprovalRequired, Some(Explanation::new(why)));
            }
            Assessment::Allowed(rule) if rule.rule.reason.is_some() => {
                return Conclusion::new(Outcome::Allow, assessment.reason(), Some(Explanation::of_rule(rule, subject)));
            }
            _ => return Conclusion::new(Outcome::Allow, assessment.reason(), None),
        };

        match self.find_standing_approval(review.request, classification, access, context, hides_host) {
            Some(StandingApproval { id, allowance_index }) => Conclusion {
                allowance: allowance_index,
                ..Conclusion::new(Outcome::Allow, Reason::StandingApproval(&id), None)
            },
            None => ask(concern),
        }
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

    /// Looks for an approval of the change's run, then for a rule of `autoApprove`, and then for an allowance.
    ///
    /// Only the first counts if the change `hides_host`, by sending its evidence to a host that nothing names.
    fn find_standing_approval<'a>(
        &'a self,
        request: &Request,
        classification: &Classification,
        mut access: AccessRequest<'a>,
        context: EvaluationContext<'a>,
        hides_host: bool,
    ) -> Option<StandingApproval<'a>> {
        let shadows_program = shadows_program(classification, &access, context);
        if shadows_program {
            access.targets = context.targets;
        }

        match context.prior {
            AdvanceApproval::None => return None,
            AdvanceApproval::Run(run) if !shadows_program => {
                return Some(StandingApproval { id: format!("workflow:{run}").into(), allowance_index: None });
            }
            AdvanceApproval::Run(_) | AdvanceApproval::ByPolicy => {}
        }
        if hides_host {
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
}

/// A survey leaves out the name of a project's tool that shadows a system program. Whoever approved that name in
/// advance meant the system's program, and an agent may have put the other one there.
fn shadows_program(
    classification: &Classification,
    access: &AccessRequest<'_>,
    context: EvaluationContext<'_>,
) -> bool {
    access.runs_command && !context.targets.is_empty() && !context.targets.contains(&classification.target)
}
