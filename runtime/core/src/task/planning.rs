//! From a request to a new task. Nothing runs.

use super::{
    CANNOT_RUN, Guarantee, Notes, Phase, SAME_EFFECT, Task,
    machine::{Record, Setting, Step, Turn},
    receipt::Proof,
    reconcile,
    settle::ending_of_obstacle,
    step::StepOf,
};
use crate::{
    adapter::{Fault, Survey},
    evidence::{KernelCheck, Predicate, Question},
    id::TaskId,
    identity::{Identity, Principal},
    operation::{Kind, Operation, mcp, shell_paths},
    policy::{Circumstances, Decision, Outcome, Policy, Prior},
    redact::{Redactor, scrub},
    refusal::Refusal,
    request::Request,
    store::{Vault, Version},
    to_json,
};

/// A request with its default evidence filled in, and the digests that identify it.
#[derive(Debug, Clone, PartialEq)]
pub struct Prepared {
    pub request: Request,
    pub digests: Digests,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Digests {
    pub input_digest: String,
    pub effect_digest: String,
    pub idempotency_key: Option<String>,
}

/// What the world and the store say about a request.
#[derive(Debug, Clone, PartialEq)]
pub struct Findings {
    pub survey: Result<Survey, Fault>,
    /// A parked task with the same effect.
    pub unresolved: Option<TaskId>,
    /// How many tasks have had its idempotency key before.
    pub earlier_attempts: u32,
    /// The idempotency keys that it takes, each with the version at which its record was read.
    pub keys: Vec<(String, Option<Version>)>,
    pub step: Option<StepOf>,
    /// The authenticated client that asks.
    pub client: Option<String>,
}

/// Refuses what could never run, so that nobody is asked to approve it.
pub fn prepare(
    mut request: Request,
    client: Option<&Principal>,
    policy: &Policy,
    vault: &dyn Vault,
) -> Result<Prepared, Refusal> {
    shell_paths::refuse(&request)?;
    if let Operation::File(file) = &request.operation {
        file.check_size(policy.rules.max_file_bytes)?;
    }
    if let Operation::Mcp(mcp) = &request.operation {
        mcp.upstream(&policy.rules)?;
    }
    if let Some(client) = client {
        request.identity = Some(Identity::through(request.identity, client)?);
    }
    if request.required_evidence.is_empty() && request.operation.classify(policy).effect.is_change() {
        request.required_evidence = Predicate::defaults_for(&request.operation);
    }
    let workspace = policy.workspace.to_string_lossy();
    // The same request is the same effect from any machine, and the same file is not.
    let scope = if let Operation::Http(_) = request.operation { workspace.to_string() } else { policy.place().name() };
    let digests = Digests {
        input_digest: vault.digest("input", &to_json(&request)),
        effect_digest: vault.digest("effect", &to_json(&(scope, &request.operation))),
        idempotency_key: request
            .idempotency_key
            .as_ref()
            .map(|key| vault.digest("idempotency", &to_json(&(&workspace, client, key)))),
    };
    Ok(Prepared { request, digests })
}

/// The step that creates a task for `setting.plan`. `verifiers` are the names that `custom` evidence may use.
pub fn create(
    digests: Digests,
    findings: Findings,
    verifiers: &[String],
    setting: Setting<'_>,
) -> Result<Step, Refusal> {
    let Setting { policy, plan, meters, now, .. } = setting;
    let id = TaskId((setting.mint)());
    let request = &plan.request;
    let classified = request.operation.classify(policy);
    let (target, caution) =
        findings.survey.as_ref().map_or((None, None), |it| (it.target.as_ref(), it.caution.as_deref()));
    let prior =
        meters.control.prior(findings.step, findings.unresolved.is_some() || caution.is_some(), policy.rules.mode);
    let decision = decide(id, &findings.survey, prior, verifiers, setting)?;
    let blocked = decision.outcome == Outcome::Deny;
    let guarantee = match (decision.effect.is_change(), request.reconciliation.is_empty()) {
        (false, _) => Guarantee::ReadOnly,
        (true, true) => Guarantee::AtMostOnce,
        (true, false) => Guarantee::ReconciliationRequired,
    };
    let unresolved = findings.unresolved.map(|parked| format!("{SAME_EFFECT}{parked}"));
    let obstacle = match &findings.survey {
        // It names the server's tools, which a caller who is denied may have no right to list.
        Err(_) if matches!(request.operation, Operation::Mcp(_)) => None,
        Err(fault) => Some(fault),
        // That an edit does not match tells what a file holds, so it is only for someone who may read the file.
        Ok(survey) if request.operation.kind() == Kind::File && !policy.lets_preview(request, &survey.targets, now) => {
            None
        }
        Ok(survey) => survey.obstacle.as_ref(),
    };
    let obstacle = obstacle.map(|fault| scrub(&format!("{CANNOT_RUN}{}", ending_of_obstacle(fault).1)));
    let notes = Notes {
        warning: unresolved.or(caution.map(scrub)).or(obstacle),
        client: findings.client,
        kernel_checks: KernelCheck::all_for(&request.operation).into_iter().map(KernelCheck::redacted).collect(),
        attempt: digests.idempotency_key.as_ref().map(|_| findings.earlier_attempts.saturating_add(1)),
        idempotency_key: digests.idempotency_key,
        ..Notes::default()
    };
    let task = Task {
        id,
        phase: Phase::Planned,
        workspace: policy.workspace.to_string_lossy().into(),
        host: policy.host.clone(),
        mode: policy.rules.mode,
        step: findings.step,
        request: Redactor::default().document(&serde_json::to_value(request).unwrap_or_default()),
        capability: classified.capability,
        target: scrub(target.unwrap_or(&classified.target)),
        principal: scrub(&request.identity().to_string()),
        guarantee,
        input_digest: digests.input_digest,
        effect_digest: digests.effect_digest,
        decision,
        created_at: now,
        updated_at: now,
        receipt_ids: Vec::new(),
        paid: None,
        notes,
    };
    let mut turn = Turn::new(task, setting);
    turn.step.records.push(Record::Plan(plan.clone()));
    turn.step.records.extend(findings.keys.into_iter().map(|(key, seen)| Record::Key { key, seen }));
    // A step that is planned after its run was cancelled would be left waiting.
    turn.step.records.extend(findings.step.map(|step| Record::UnderControl(step.run)));
    turn.rest_by_decision();
    if blocked {
        turn.certify(Proof::default());
    }
    Ok(turn.step)
}

/// What policy says to `setting.plan`. One that it does not deny is refused if its evidence could never be checked.
pub fn decide(
    id: TaskId,
    survey: &Result<Survey, Fault>,
    prior: Prior,
    verifiers: &[String],
    setting: Setting<'_>,
) -> Result<Decision, Refusal> {
    let Setting { policy, plan, meters, now, .. } = setting;
    let targets = survey.as_ref().map_or(&[][..], |survey| &survey.targets);
    let usages = &meters.usages;
    let allowances = &meters.allowances;
    let decision = policy.evaluate(&plan.request, Circumstances { targets, usages, now, prior, allowances }).decision;
    if decision.outcome != Outcome::Deny {
        if let (Operation::Mcp(_), Err(fault)) = (&plan.request.operation, survey) {
            return Err(mcp::Unfit::ToolUnseen(scrub(&fault.to_string())).into());
        }
        check_evidence(id, verifiers, setting)?;
    }
    Ok(decision)
}

fn check_evidence(id: TaskId, verifiers: &[String], setting: Setting<'_>) -> Result<(), Refusal> {
    let Setting { policy, now, plan, .. } = setting;
    let request = &plan.request;
    request.required_evidence.iter().chain(&request.reconciliation).try_for_each(|it| it.check_verifier(verifiers))?;
    let facts = reconcile::known_facts(id, &request.operation);
    for predicate in &request.reconciliation {
        reconcile::check_answerable(predicate, &facts)?;
        if let Question::Observe(crate::adapter::Probe::Http(probe)) = predicate.question(&facts) {
            let sendable = policy.rules.check_url(&probe.url).map_err(|forbidden| forbidden.to_string());
            sendable
                .and_then(|_| policy.admits_probe(request, &probe, now))
                .map_err(Refusal::ReconciliationUnanswerable)?;
        }
    }
    Ok(())
}
