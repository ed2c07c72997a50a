//! Putting the questions that the rules ask about the world to the adapters and verifiers that can answer.

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures::{FutureExt, future::join_all};
use melra_core::{
    adapter::{Fault, Observation, Occasion, Probe, Survey},
    evidence::{Finding, Item, KernelCheck, Predicate, Question},
    id::TaskId,
    operation::Operation,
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

impl Context {
    /// A read is surveyed only if a grant needs to know where its links lead.
    pub(crate) async fn survey(&self, plan: &Arc<Plan>, is_change: bool, occasion: Occasion) -> Result<Survey, Fault> {
        if is_change || !self.policy.rules.capabilities.is_empty() {
            self.adapters.survey(plan, occasion).await
        } else {
            Ok(Survey::default())
        }
    }

    /// What a claim records of the world.
    pub(crate) async fn look(&self, plan: &Arc<Plan>, is_change: bool) -> Look {
        Look {
            already_held: self.already_held(plan).await,
            survey: self.survey(plan, is_change, Occasion::Claim).await,
        }
    }

    async fn already_held(&self, plan: &Plan) -> Vec<usize> {
        let mut held = Vec::new();
        for (at, predicate) in plan.request.reconciliation.iter().enumerate() {
            if predicate.file().is_some() && !self.check(&plan.request, predicate, &Value::Null).await.missed() {
                held.push(at);
            }
        }
        held
    }

    pub(crate) async fn verify(&self, request: &Request, result: &Value) -> Proof {
        let evidence = self.check_all(request, &request.required_evidence, result);
        let checks = [KernelCheck::all_for(&request.operation), KernelCheck::of_result(&request.operation, result)];
        let (kernel_evidence, evidence) = tokio::join!(self.kernel_checks(checks.concat()), evidence);
        Proof { evidence, kernel_evidence }
    }

    pub(crate) async fn inquire(&self, task: TaskId, plan: &Arc<Plan>) -> Inquiry {
        let _turn = self.inquiries.acquire().await;
        let (request, asked_at) = (&plan.request, now());
        let facts = known_facts(task, &request.operation);
        let (mut files, mut required) = (None, Vec::new());
        if let Operation::File(_) = request.operation {
            files = self.adapters.survey(plan, Occasion::Recovery).await.ok().and_then(|survey| survey.state);
            let checkable: Vec<_> = checkable_evidence(request, &facts).cloned().collect();
            required = self.check_all(request, &checkable, &facts).await;
        }
        let declared = self.check_all(request, &request.reconciliation, &facts).await;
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

    async fn check_all(&self, request: &Request, predicates: &[Predicate], result: &Value) -> Vec<Item> {
        join_all(predicates.iter().map(|predicate| self.check(request, predicate, result))).await
    }

    /// `request` is the one on whose behalf the question is asked.
    pub(crate) async fn check(&self, request: &Request, predicate: &Predicate, result: &Value) -> Item {
        predicate.item(match predicate.question(result) {
            Question::Answered(finding) => finding,
            Question::Observe(probe) => predicate.conclude(self.observe(request, probe).await),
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

    async fn observe(&self, request: &Request, probe: Probe) -> Observation {
        if let Probe::Http(http) = &probe
            && let Err(why) = self.policy.admits_probe(request, http, now())
        {
            return Observation::Unanswerable(why);
        }
        self.adapters.observe(probe).await
    }
}
