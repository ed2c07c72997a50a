//! Observes the world for a task: runs surveys, and has the adapters and verifiers check evidence.
//!
//! A survey is an adapter's inspection of what an operation would touch. It changes nothing.
//! A probe is a read that checks one piece of evidence.

use std::{collections::BTreeMap, panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures::{FutureExt, future::join_all};
use melra_core::{
    adapter::{Fault, Observation, Probe, Survey, SurveyPurpose},
    evidence::{Finding, Item, KernelCheck, Predicate, PredicateCheck, Scalar},
    id::TaskId,
    operation::{FileOp, Operation},
    request::{Plan, Request},
    task::{
        machine::PreClaimObservation,
        observation::{self, ProbeAdmission},
        receipt::Proof,
        reconcile::{ReconciliationObservation, checkable_evidence, known_facts},
    },
};
use serde_json::Value;

use crate::{clock::now, context::KernelContext};

const VERIFIER_TIMEOUT: Duration = Duration::from_secs(60);

/// A probe that has just been made for a task.
pub(crate) struct AnsweredProbe {
    probe: Probe,
    answer: Observation,
}

impl KernelContext {
    /// Asks the adapter what the operation would touch. An operation that needs no survey gets an empty one.
    pub(crate) async fn survey(
        &self,
        plan: &Arc<Plan>,
        is_change: bool,
        purpose: SurveyPurpose,
    ) -> Result<Survey, Fault> {
        if !observation::needs_survey(is_change, &self.policy()) {
            return Ok(Survey::default());
        }

        let survey = self.adapters.survey(plan, purpose);
        match observation::survey_timeout(&plan.request) {
            Some(timeout) => tokio::time::timeout(timeout, survey).await.unwrap_or(Err(Fault::Stopped)),
            None => survey.await,
        }
    }

    /// Observes the state of the world that goes into the claim, which is the commit that marks a task as running.
    ///
    /// If the task was planned in this same call, on the survey `just_planned`, its snapshot is not taken again.
    pub(crate) async fn observe_before_claim(
        &self,
        plan: &Arc<Plan>,
        is_change: bool,
        just_planned: Option<Survey>,
    ) -> PreClaimObservation {
        let already_held = self.predicates_already_holding(plan).await;
        let mut survey = self.survey(plan, is_change, SurveyPurpose::Claim).await;
        if let Ok(survey) = &mut survey
            && self.takes_snapshot_before(plan)
        {
            match just_planned {
                Some(planned) if plan.preview.is_some() => survey.keepsake = planned.keepsake,
                _ => Box::pin(self.add_snapshot_for_claim(plan, survey)).await,
            }
        }
        PreClaimObservation { survey, already_held }
    }

    /// The positions of the reconciliation predicates on files that are not known to be false before the dispatch.
    /// They could not prove later that the effect happened.
    async fn predicates_already_holding(&self, plan: &Plan) -> Vec<usize> {
        let mut positions = Vec::new();
        for (position, predicate) in plan.request.reconciliation.iter().enumerate() {
            if predicate.file_path().is_none() {
                continue;
            }
            // Nothing has been dispatched, so there is no result to check against.
            let item = Box::pin(self.check_predicate(plan, predicate, &Value::Null, &[])).await;
            if !item.missed() {
                positions.push(position);
            }
        }
        positions
    }

    /// Checks the request's required evidence, and the kernel's own checks, against the result of a dispatch.
    pub(crate) async fn verify(&self, plan: &Plan, result: &Value) -> Proof {
        let request = &plan.request;
        let mut kernel_checks = KernelCheck::for_operation(&request.operation);
        kernel_checks.extend(KernelCheck::for_result(&request.operation, result));

        // The request's evidence usually asks what the kernel's checks do, so it reuses their answers.
        let (kernel_evidence, answered) = self.run_kernel_checks(kernel_checks).await;
        let evidence = self.check_predicates(plan, &request.required_evidence, result, &answered).await;
        Proof { evidence, kernel_evidence }
    }

    /// Gathers what the world shows about a task whose outcome is unknown, for reconciliation to decide on.
    pub(crate) async fn look_for_effect(&self, task: TaskId, plan: &Arc<Plan>) -> ReconciliationObservation {
        let request = &plan.request;
        let asked_at = now();
        // There is no result to check, so the facts that are known without one stand in for it.
        let facts = known_facts(task, &request.operation);

        let mut files = None;
        let mut required = Vec::new();
        if request.operation.as_kind().touches_files() {
            let survey = self.adapters.survey(plan, SurveyPurpose::Recovery).await;
            files = survey.ok().and_then(|survey| survey.state);
            let checkable: Vec<_> = checkable_evidence(request, &facts).cloned().collect();
            required = self.check_predicates(plan, &checkable, &facts, &[]).await;
        }

        let declared = self.check_predicates(plan, &request.reconciliation, &facts, &[]).await;
        let (kernel, _) = self.run_kernel_checks(KernelCheck::for_operation(&request.operation)).await;
        ReconciliationObservation { asked_at, files, required, declared, kernel }
    }

    /// Returns the evidence of each check, and the probes that were made for them.
    async fn run_kernel_checks(&self, checks: Vec<KernelCheck>) -> (Vec<Item>, Vec<AnsweredProbe>) {
        let mut items = Vec::new();
        let mut answered = Vec::new();
        for check in checks {
            let probe = check.probe();
            let answer = self.adapters.observe(probe.clone()).await;
            items.push(check.conclude(answer.clone()));
            answered.push(AnsweredProbe { probe, answer });
        }
        (items, answered)
    }

    async fn check_predicates(
        &self,
        plan: &Plan,
        predicates: &[Predicate],
        result: &Value,
        answered: &[AnsweredProbe],
    ) -> Vec<Item> {
        join_all(predicates.iter().map(|predicate| self.check_predicate(plan, predicate, result, answered))).await
    }

    /// Checks one predicate against `result` and the world. Policy judges any probe as if `plan` had made it.
    ///
    /// No probe is made if one in `answered` settles it.
    pub(crate) async fn check_predicate(
        &self,
        plan: &Plan,
        predicate: &Predicate,
        result: &Value,
        answered: &[AnsweredProbe],
    ) -> Item {
        let finding = match predicate.plan_check(result) {
            PredicateCheck::Answered(finding) => finding,
            PredicateCheck::Observe(probe) => predicate.conclude(self.observe_if_admitted(plan, probe, answered).await),
            PredicateCheck::Custom { verifier, params } => self.run_verifier(verifier, params, result).await,
        };
        predicate.to_item(finding)
    }

    async fn run_verifier(&self, name: &str, params: &BTreeMap<String, Scalar>, result: &Value) -> Finding {
        let Some(verifier) = self.verifiers.get(name) else {
            return Finding::Unanswerable(format!("evidence_verifier_unavailable:{name}"));
        };
        let verification = AssertUnwindSafe(verifier.verify(params, result)).catch_unwind();
        match tokio::time::timeout(VERIFIER_TIMEOUT, verification).await {
            Ok(Ok(finding)) => finding,
            Ok(Err(_)) | Err(_) => Finding::Inconclusive("the verifier panicked or took too long".into()),
        }
    }

    /// Makes a probe if policy allows it for `plan`. A refused probe is reported as unanswerable.
    async fn observe_if_admitted(&self, plan: &Plan, probe: Probe, answered: &[AnsweredProbe]) -> Observation {
        let admitted = match observation::admit_probe(&probe, plan, &self.policy(), now()) {
            ProbeAdmission::Admitted => Ok(()),
            ProbeAdmission::Refused(error) => Err(error),
            ProbeAdmission::NeedsReadGrant { path } => Box::pin(self.check_read_grant(&plan.request, path)).await,
        };
        if let Err(error) = admitted {
            return Observation::Unanswerable(error);
        }

        let inferred =
            answered.iter().find_map(|made| observation::infer_observation(&probe, &made.probe, &made.answer));
        match inferred {
            Some(observation) => observation,
            None => self.adapters.observe(probe).await,
        }
    }

    /// Checks that the sender of `request` may read the file that `path` leads to.
    async fn check_read_grant(&self, request: &Request, path: &str) -> Result<(), String> {
        // Surveying a request for the file's hash resolves the path's links, and reads nothing.
        let hash_request = Request::new("evidence", Operation::File(FileOp::Hash { path: path.into() }));
        let survey = self.adapters.survey(&Arc::new(hash_request.into()), SurveyPurpose::Recovery).await;
        let targets = survey.map_err(|fault| fault.to_string())?.targets;
        observation::admit_file_read(request, &targets, &self.policy(), now())
    }
}
