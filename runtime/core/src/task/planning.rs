//! Turns a request into a new task. Nothing runs.
//!
//! Planning has two halves, between which the caller surveys the operation and reads the store. [`prepare`] completes
//! and checks the request by itself, and [`create`] asks policy and makes the task.
//!
//! A survey is an adapter's inspection of an operation's targets, which changes nothing.

use super::{
    machine::{Record, Transition, TransitionBuilder, TransitionContext, ending_of_obstacle},
    phase::Phase,
    proof::Proof,
    reconcile,
    state::{Notes, Task},
    status::Guarantee,
    warning::Warning,
    workflow_step::WorkflowStep,
};
use crate::{
    adapter::{Fault, Probe, Survey},
    evidence::{Predicate, PredicateCheck},
    id::TaskId,
    identity::{Identity, Principal},
    operation::{Operation, mcp, shell_paths},
    policy::{
        AdvanceApproval, Decision, EvaluationContext, ExplainedEvaluation, Explanation, Mutations, Outcome, Policy,
        findings::SurveyFacts,
    },
    redact::{Redactor, scrub},
    refusal::Refusal,
    request::Request,
    store::{Vault, Version},
    to_json,
};

pub use crate::compat::task_planning::*;

/// A request with its identity and default evidence filled in, and the digests that identify it.
#[derive(Debug, Clone, PartialEq)]
pub struct PreparedRequest {
    pub request: Request,
    pub digests: RequestDigests,
}

/// The keyed digests by which a request is recognised when it is sent again.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RequestDigests {
    /// The value for [`Task::input_digest`].
    pub input_digest: String,
    /// The value for [`Task::effect_digest`].
    pub effect_digest: String,
    /// A digest of the request's idempotency key with its workspace and client, if it has a key.
    pub idempotency_key: Option<String>,
}

/// What the caller of [`create`] has learned about a request from the world and from the store.
#[derive(Debug, Clone, PartialEq)]
pub struct PlanningFacts {
    pub survey: Result<Survey, Fault>,
    /// A task that has the same effect and requires recovery, if there is one.
    pub unresolved: Option<TaskId>,
    /// How many earlier tasks have had the request's idempotency key.
    pub earlier_attempts: u32,
    /// The idempotency keys that the new task takes, each with the version at which the key's record was read.
    pub keys: Vec<(String, Option<Version>)>,
    /// The new task's part in a workflow run, if it is a step of one.
    pub step: Option<WorkflowStep>,
    /// The authenticated client that asks.
    pub client: Option<String>,
}

/// Completes a request from `client`, and refuses one that could never run, so that nobody is asked to approve it.
pub fn prepare(
    mut request: Request,
    client: Option<&Principal>,
    policy: &Policy,
    vault: &dyn Vault,
) -> Result<PreparedRequest, Refusal> {
    shell_paths::check_request(&request)?;
    request.operation.as_kind().check_at_planning(&policy.rules)?;

    if let Some(client) = client {
        request.identity = Some(Identity::with_client(request.identity, client)?);
    }
    if request.required_evidence.is_empty() && request.operation.classify(policy).effect.is_change() {
        request.required_evidence = default_evidence(&request.operation, policy);
    }

    let digests = digest_request(&request, client, policy, vault);
    Ok(PreparedRequest { request, digests })
}

/// Under `auto` an agent works unasked, so a program that it runs has the evidence that a script has.
fn default_evidence(operation: &Operation, policy: &Policy) -> Vec<Predicate> {
    let runs_to_its_end = operation.as_kind().run_timeout_ms().is_some();
    if runs_to_its_end && policy.rules.mutations == Mutations::Auto {
        return vec![Predicate::ExitCode { value: 0 }];
    }
    Predicate::defaults_for(operation)
}

pub(super) fn digest_request(
    request: &Request,
    client: Option<&Principal>,
    policy: &Policy,
    vault: &dyn Vault,
) -> RequestDigests {
    let workspace = policy.workspace.to_string_lossy();
    // A remote request has the same effect from any machine, whereas the same path is another file on each.
    let is_same_everywhere = request.operation.as_kind().is_same_on_every_machine();
    let effect_scope = if is_same_everywhere { workspace.to_string() } else { policy.location().storage_name() };
    let digest_key = |key| vault.digest("idempotency", &to_json(&(&workspace, client, key)));
    RequestDigests {
        input_digest: vault.digest("input", &to_json(request)),
        effect_digest: vault.digest("effect", &to_json(&(effect_scope, &request.operation))),
        idempotency_key: request.idempotency_key.as_ref().map(digest_key),
    }
}

/// The transition that creates a task for the context's plan. `verifiers` are the names that `custom` evidence may use.
pub fn create(
    digests: RequestDigests,
    facts: PlanningFacts,
    verifiers: &[String],
    context: TransitionContext<'_>,
) -> Result<Transition, Refusal> {
    let id = TaskId((context.new_uuid)());
    let has_caution = facts.survey.as_ref().is_ok_and(|survey| survey.caution.is_some());
    let has_warning = facts.unresolved.is_some() || has_caution;
    let advance_approval = context.shared.control.advance_approval(facts.step, has_warning, context.policy.rules.mode);
    let (decision, explanation) = decide_and_explain(id, &facts.survey, advance_approval, verifiers, context)?;

    let mut builder = TransitionBuilder::new(new_task(id, decision, digests, &facts, context), context);
    builder.task.set_explanation(explanation);
    builder.task.notes.client = facts.client;
    builder.records.push(Record::Plan(context.plan.clone()));
    for (key, seen) in facts.keys {
        builder.records.push(Record::IdempotencyKey { key, seen });
    }
    // Without this condition, a step that is planned just after its run was cancelled would be left waiting.
    if let Some(step) = facts.step {
        builder.records.push(Record::RunControlUnchanged(step.run));
    }

    builder.enter_decided_phase();
    if builder.task.decision.outcome == Outcome::Deny {
        builder.issue_certificate(Proof::default());
    }
    Ok(builder.finish())
}

/// The first record of a task, before it enters the phase that `decision` calls for.
fn new_task(
    id: TaskId,
    decision: Decision,
    digests: RequestDigests,
    facts: &PlanningFacts,
    context: TransitionContext<'_>,
) -> Task {
    let policy = context.policy;
    let request = &context.plan.request;
    let classification = request.operation.classify(policy);
    let surveyed_target = facts.survey.as_ref().ok().and_then(|survey| survey.target.as_ref());
    let guarantee = if !decision.effect.is_change() {
        Guarantee::ReadOnly
    } else if request.reconciliation.is_empty() {
        Guarantee::AtMostOnce
    } else {
        Guarantee::ReconciliationRequired
    };
    let notes = Notes {
        warning: initial_warning(facts, context),
        kernel_checks: request.operation.as_kind().redacted_kernel_checks(),
        attempt: if digests.idempotency_key.is_some() { Some(facts.earlier_attempts.saturating_add(1)) } else { None },
        idempotency_key: digests.idempotency_key,
        ..Notes::default()
    };

    Task {
        id,
        phase: Phase::Planned,
        workspace: policy.workspace.to_string_lossy().into(),
        host: policy.host.clone(),
        mode: policy.rules.mode,
        step: facts.step,
        request: Redactor::default().redact_document(&serde_json::to_value(request).unwrap_or_default()),
        capability: classification.capability,
        target: scrub(surveyed_target.unwrap_or(&classification.target)),
        principal: scrub(&request.identity().to_string()),
        guarantee,
        input_digest: digests.input_digest,
        effect_digest: digests.effect_digest,
        decision,
        created_at: context.now,
        updated_at: context.now,
        receipt_ids: Vec::new(),
        paid: None,
        notes,
    }
}

/// The text of the most important warning about a new task: a possible repeat, the adapter's, or why it cannot run.
fn initial_warning(facts: &PlanningFacts, context: TransitionContext<'_>) -> Option<String> {
    if let Some(unresolved) = facts.unresolved {
        return Some(Warning::SameEffectUnresolved(&unresolved.to_string()).to_string());
    }
    if let Ok(Survey { caution: Some(caution), .. }) = &facts.survey {
        return Some(scrub(caution));
    }
    let (_, error) = ending_of_obstacle(disclosable_obstacle(&facts.survey, context)?);
    Some(scrub(&Warning::CannotRunNow(&error).to_string()))
}

/// Why the survey found that the operation cannot run now, unless that would tell the caller too much.
fn disclosable_obstacle<'a>(survey: &'a Result<Survey, Fault>, context: TransitionContext<'_>) -> Option<&'a Fault> {
    let request = &context.plan.request;
    let operation = request.operation.as_kind();
    match survey {
        // The error may name what a caller who is denied has no right to list, such as an upstream server's tools.
        Err(_) if operation.requires_survey() => None,
        Err(fault) => Some(fault),
        Ok(survey) => {
            let obstacle = survey.obstacle.as_ref()?;
            // That an edit does not match tells what a file holds, so only someone who may read the file is told.
            let is_secret =
                operation.touches_files() && !context.policy.may_read_files(request, &survey.targets, context.now);
            if is_secret { None } else { Some(obstacle) }
        }
    }
}

/// What policy says to the context's plan, for the task `id`.
///
/// A plan that policy does not deny is still refused if it needs a survey and that failed, or if its evidence could
/// never be checked.
pub fn decide(
    id: TaskId,
    survey: &Result<Survey, Fault>,
    advance_approval: AdvanceApproval,
    verifiers: &[String],
    context: TransitionContext<'_>,
) -> Result<Decision, Refusal> {
    decide_and_explain(id, survey, advance_approval, verifiers, context).map(|(decision, _)| decision)
}

fn decide_and_explain(
    id: TaskId,
    survey: &Result<Survey, Fault>,
    advance_approval: AdvanceApproval,
    verifiers: &[String],
    context: TransitionContext<'_>,
) -> Result<(Decision, Option<Explanation>), Refusal> {
    let request = &context.plan.request;
    let evaluation_context = EvaluationContext {
        targets: survey.as_ref().map_or(&[], |survey| &survey.targets),
        usages: &context.shared.usages,
        now: context.now,
        prior: advance_approval,
        allowances: &context.shared.allowances,
    };
    let facts = SurveyFacts::at_planning(survey, context.plan);
    let ExplainedEvaluation { evaluation, explanation } =
        context.policy.evaluate_surveyed(request, evaluation_context, facts);
    let decision = evaluation.decision;
    if decision.outcome == Outcome::Deny {
        return Ok((decision, explanation));
    }

    if let Err(fault) = survey
        && request.operation.as_kind().requires_survey()
    {
        // Only an operation on another MCP server requires a survey, which finds the tool.
        return Err(mcp::McpRefusal::ToolUnseen(scrub(&fault.to_string())).into());
    }
    check_evidence(id, verifiers, context)?;
    Ok((decision, explanation))
}

/// Refuses a plan that needs a verifier which is not there, or whose reconciliation could never be asked.
fn check_evidence(id: TaskId, verifiers: &[String], context: TransitionContext<'_>) -> Result<(), Refusal> {
    let policy = context.policy;
    let request = &context.plan.request;
    for predicate in request.required_evidence.iter().chain(&request.reconciliation) {
        predicate.check_verifier(verifiers)?;
    }

    let known_facts = reconcile::known_facts(id, &request.operation);
    for predicate in &request.reconciliation {
        reconcile::check_answerable(predicate, &known_facts)?;
        if let PredicateCheck::Observe(Probe::Http(probe)) = predicate.plan_check(&known_facts) {
            if let Err(forbidden) = policy.rules.check_url(&probe.url) {
                return Err(Refusal::ReconciliationUnanswerable(forbidden.to_string()));
            }
            policy.check_probe(request, &probe, context.now).map_err(Refusal::ReconciliationUnanswerable)?;
        }
    }
    Ok(())
}
