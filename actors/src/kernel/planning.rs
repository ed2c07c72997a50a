//! Planning: one commit that creates a task. A task at rest is only a record, so no actor is involved.

use std::sync::Arc;

use melra_core::{
    adapter::{Fault, Observation, Probe, Survey},
    id::{CommitId, TaskId},
    refusal::Refusal,
    request::{Plan, Request},
    store::{Expect, Scan, StoreError, Write},
    task::{
        machine::{Event, Step},
        planning::{self, Digests, Findings, Prepared},
        records::{self, Stored, key},
    },
};
use uuid::Uuid;

use super::Kernel;
use crate::{Planned, Trial, now, recovery};

/// A request that has been looked into, and is not yet a task.
pub(crate) struct Proposal {
    pub plan: Arc<Plan>,
    pub digests: Digests,
    survey: Result<Survey, Fault>,
}

impl Kernel {
    /// Records what policy says to a request. Nothing runs.
    pub async fn plan(&self, request: Request) -> Result<Planned, Refusal> {
        let proposal = self.propose(request).await?;
        let (plan, mut swept) = (proposal.plan.clone(), false);
        loop {
            let claimed = match &proposal.digests.idempotency_key {
                Some(key) => self.ledger().read::<TaskId>(&key::idempotency(key)).await?,
                None => None,
            };
            let mut earlier_attempts = 0;
            if let Some(Stored { value: holder, .. }) = claimed {
                let task = self.status(holder).await?;
                if task.input_digest != proposal.digests.input_digest {
                    return Err(Refusal::IdempotencyKeyConflict);
                }
                if !task.ended_undispatched() {
                    return Ok(Planned { task, plan });
                }
                earlier_attempts = task.notes.attempt.unwrap_or(1);
            }
            let step = self.draft(&proposal, earlier_attempts).await?;
            match self.record(&step, claimed).await {
                Ok(()) => return Ok(Planned { task: step.task, plan }),
                Err(StoreError::Conflict { .. }) => {}
                // Challenges that are overdue count until they are lapsed.
                Err(StoreError::Ceiling { .. }) if !std::mem::replace(&mut swept, true) => {
                    let overdue = self.ledger().overdue(now()).await?;
                    recovery::tell_all(&self.tasks, overdue.into_iter().map(|id| (id, Event::Ticked)).collect()).await;
                }
                Err(StoreError::Ceiling { .. }) => {
                    return Err(Refusal::TooManyPendingApprovals(self.policy().rules.max_pending_approvals));
                }
                Err(error) => return Err(error.into()),
            }
        }
    }

    /// What [`Self::plan`] would decide. It stores nothing.
    pub async fn test_policy(&self, request: Request) -> Result<Trial, Refusal> {
        let proposal = self.propose(request).await?;
        Ok(Planned { task: self.draft(&proposal, 0).await?.task, plan: proposal.plan }.into())
    }

    pub(crate) async fn propose(&self, request: Request) -> Result<Proposal, Refusal> {
        let (context, kind) = (&self.context, request.operation.kind());
        if !context.adapters.kinds().any(|served| served == kind) {
            return Err(Refusal::KindUnavailable(kind.to_string()));
        }
        // Default evidence names only the operation's own paths, and the operation answers for those.
        for path in request.required_evidence.iter().chain(&request.reconciliation).filter_map(|it| it.file()) {
            let outside = Observation::Unanswerable(Refusal::EvidenceOutsideWorkspace.to_string());
            if context.adapters.observe(Probe::Entry { path: path.into() }).await == outside {
                return Err(Refusal::EvidenceOutsideWorkspace);
            }
        }
        let Prepared { request, digests } = planning::prepare(request, &context.policy, &*context.ledger.vault)?;
        let is_change = request.operation.classify(&context.policy.workspace).effect.is_change();
        let mut plan = Arc::new(Plan { request, surveyed: None });
        let survey = context.survey(&plan, is_change).await;
        Arc::make_mut(&mut plan).surveyed = survey.as_ref().ok().and_then(|survey| survey.state.clone());
        Ok(Proposal { plan, digests, survey })
    }

    pub(crate) async fn draft(&self, proposal: &Proposal, earlier_attempts: u32) -> Result<Step, Refusal> {
        let (context, Proposal { plan, digests, survey }) = (&self.context, proposal);
        let classified = plan.request.operation.classify(&context.policy.workspace);
        let mut unresolved = None;
        if classified.effect.is_change() {
            let parked = context.ledger.store.scan(Scan::first(key::parked(&digests.effect_digest), 1)).await?;
            unresolved = parked.first().and_then(|(key, _)| key::task_in(key));
        }
        let readings = context.ledger.usages(&context.policy, &classified.capability).await?;
        let findings = Findings { survey: survey.clone(), unresolved, earlier_attempts };
        planning::create(digests.clone(), findings, &self.verifiers(), context.setting(plan, &readings.meters))
    }

    /// `claimed` is the idempotency key's record as it was read. Whoever changes it first wins the key.
    async fn record(&self, step: &Step, claimed: Option<Stored<TaskId>>) -> Result<(), StoreError> {
        let ledger = self.ledger();
        let mut commit = records::commit(CommitId(Uuid::new_v4()), None, step, &Default::default(), &*ledger.vault)?;
        if let Some(key) = step.task.notes.idempotency_key.as_deref().map(key::idempotency) {
            commit.expects.push(Expect { key: key.clone(), version: claimed.map(|stored| stored.version) });
            commit.writes.push(records::put(key, &step.task.id));
        }
        for write in &mut commit.writes {
            if let Write::Count { key, ceiling, .. } = write
                && key == key::PENDING
            {
                *ceiling = Some(self.policy().rules.max_pending_approvals.into());
            }
        }
        ledger.store.commit(commit).await.map(drop)
    }
}
