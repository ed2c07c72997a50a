//! Putting the questions that the rules ask about the world to the adapters and verifiers that can answer.

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures::{FutureExt, future::join_all};
use melra_core::{
    adapter::{Fault, Observation, Probe, Survey, SurveyPurpose},
    evidence::{Finding, Item, KernelCheck, Predicate, Question},
    id::TaskId,
    operation::{FileOp, Operation, file::FileAction},
    request::{Plan, Request},
    task::{
        machine::Look,
        receipt::Proof,
        reconcile::{Inquiry, checkable_evidence, known_facts},
    },
};
use serde_json::Value;

use crate::{context::Context, now};

const VERIFIER_PATIENCE: Duration = Duration::from_secs(60);
/// A survey may have to wait for another change of its file, which a small budget should not count against it.
const SHORTEST_SURVEY_BUDGET: Duration = Duration::from_secs(2);

impl Context {
    /// A read is surveyed only if a grant needs to know where its links lead.
    pub(crate) async fn survey(
        &self,
        plan: &Arc<Plan>,
        is_change: bool,
        purpose: SurveyPurpose,
    ) -> Result<Survey, Fault> {
        if !is_change && self.policy.rules.capabilities.is_empty() {
            return Ok(Survey::default());
        }
        let survey = self.adapters.survey(plan, purpose);
        if !matches!(plan.request.operation, Operation::File(_)) {
            return survey.await;
        }
        // The survey of a file change works the whole change out, so the budget bounds it as it bounds the dispatch.
        let budget = Duration::from_millis(plan.request.budget.max_duration_ms).max(SHORTEST_SURVEY_BUDGET);
        tokio::time::timeout(budget, survey).await.unwrap_or(Err(Fault::Stopped))
    }

    /// What a claim records of the world.
    pub(crate) async fn look(&self, plan: &Arc<Plan>, is_change: bool) -> Look {
        Look {
            already_held: self.already_held(plan).await,
            survey: self.survey(plan, is_change, SurveyPurpose::Claim).await,
        }
    }

    async fn already_held(&self, plan: &Plan) -> Vec<usize> {
        let mut held = Vec::new();
        for (at, predicate) in plan.request.reconciliation.iter().enumerate() {
            if predicate.file().is_some() && !self.check(plan, predicate, &Value::Null).await.missed() {
                held.push(at);
            }
        }
        held
    }

    pub(crate) async fn verify(&self, plan: &Plan, result: &Value) -> Proof {
        let request = &plan.request;
        let evidence = self.check_all(plan, &request.required_evidence, result);
        let checks = [KernelCheck::all_for(&request.operation), KernelCheck::of_result(&request.operation, result)];
        let (kernel_evidence, evidence) = tokio::join!(self.kernel_checks(checks.concat()), evidence);
        Proof { evidence, kernel_evidence }
    }

    pub(crate) async fn inquire(&self, task: TaskId, plan: &Arc<Plan>) -> Inquiry {
        let _turn = self.inquiries.acquire().await;
        let request = &plan.request;
        let asked_at = now();
        let facts = known_facts(task, &request.operation);
        let mut files = None;
        let mut required = Vec::new();
        if let Operation::File(_) = request.operation {
            files = self.adapters.survey(plan, SurveyPurpose::Recovery).await.ok().and_then(|survey| survey.state);
            let checkable: Vec<_> = checkable_evidence(request, &facts).cloned().collect();
            required = self.check_all(plan, &checkable, &facts).await;
        }
        let declared = self.check_all(plan, &request.reconciliation, &facts).await;
        Inquiry {
            asked_at,
            files,
            required,
            declared,
            kernel: self.kernel_checks(KernelCheck::all_for(&request.operation)).await,
        }
    }

    async fn kernel_checks(&self, checks: Vec<KernelCheck>) -> Vec<Item> {
        let mut items = Vec::new();
        for check in checks {
            let observation = self.adapters.observe(check.probe()).await;
            items.push(check.conclude(observation));
        }
        items
    }

    async fn check_all(&self, plan: &Plan, predicates: &[Predicate], result: &Value) -> Vec<Item> {
        join_all(predicates.iter().map(|predicate| self.check(plan, predicate, result))).await
    }

    /// `plan` is the one on whose behalf the question is asked.
    pub(crate) async fn check(&self, plan: &Plan, predicate: &Predicate, result: &Value) -> Item {
        predicate.item(match predicate.question(result) {
            Question::Answered(finding) => finding,
            Question::Observe(probe) => predicate.conclude(self.observe(plan, probe).await),
            Question::Custom { verifier, params } => match self.verifiers.get(verifier) {
                Some(registered) => {
                    let asked = AssertUnwindSafe(registered.verify(params, result)).catch_unwind();
                    let answer = tokio::time::timeout(VERIFIER_PATIENCE, asked).await.ok().and_then(Result::ok);
                    answer.unwrap_or_else(|| Finding::Inconclusive("the verifier panicked or took too long".into()))
                }
                None => Finding::Unanswerable(format!("evidence_verifier_unavailable:{verifier}")),
            },
        })
    }

    async fn observe(&self, plan: &Plan, probe: Probe) -> Observation {
        let policy = self.policy.under(plan.mode);
        let admitted = match &probe {
            Probe::Http(http) => policy
                .admits_probe(&plan.request, http, now())
                .and_then(|()| policy.rules.check_url(&http.url).map(drop).map_err(|why| why.to_string())),
            Probe::Sha256 { path } | Probe::Contains { path, .. } => self.admits_look_into(&plan.request, path).await,
            Probe::Entry { .. } | Probe::Memory { .. } | Probe::Tools { .. } => Ok(()),
        };
        match admitted {
            Ok(()) => self.adapters.observe(probe).await,
            Err(why) => Observation::Unanswerable(why),
        }
    }

    /// Nobody approves a read, so its evidence must be no way to guess at a file that grants keep from its sender.
    async fn admits_look_into(&self, request: &Request, path: &str) -> Result<(), String> {
        let has_read_it = matches!(&request.operation, Operation::File(file)
            if file.action() == FileAction::Read && file.path() == Some(path));
        if self.policy.rules.capabilities.is_empty()
            || has_read_it
            || request.operation.classify(&self.policy).effect.is_change()
        {
            return Ok(());
        }
        let hash = Arc::new(Request::new("evidence", Operation::File(FileOp::Hash { path: path.into() })).into());
        let targets =
            self.adapters.survey(&hash, SurveyPurpose::Recovery).await.map_err(|fault| fault.to_string())?.targets;
        let granted = self.policy.lets_preview(request, &targets, now());
        granted.then_some(()).ok_or_else(|| "capability_not_granted:file.read".into())
    }
}
