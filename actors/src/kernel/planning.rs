//! Planning: one commit that creates a task. A task at rest is only a record, so no actor is involved.

use std::sync::Arc;

use melra_core::{
    adapter::{Fault, Observation, Probe, Survey, SurveyPurpose},
    evidence::Predicate,
    id::TaskId,
    operation::Operation,
    policy::{Outcome, circuit::Gate},
    refusal::Refusal,
    request::{Plan, Request},
    store::{Scan, StoreError, Version, Write},
    submission::{Submission, differs_only_by_fitted_budget},
    task::{
        Task,
        machine::{Event, Setting, Step},
        planning::{self, Digests, Findings, Prepared},
        records::{self, Stored, key},
        step::StepOf,
    },
};

use super::Kernel;
use crate::{Planned, Trial, clock::commit_id, ledger::Readings, now, recovery};

/// A request that has been looked into, and is not yet a task.
pub(crate) struct Proposal {
    pub plan: Arc<Plan>,
    pub digests: Digests,
    pub survey: Result<Survey, Fault>,
}

/// Where a new task comes from. The fields are those of [`Findings`].
#[derive(Default)]
pub(crate) struct Lineage {
    pub keys: Vec<(String, Option<Version>)>,
    pub earlier_attempts: u32,
    pub step: Option<StepOf>,
}

/// A task that is decided and not yet stored.
pub(crate) struct Draft {
    pub step: Step,
    pub plan: Arc<Plan>,
    pub readings: Readings,
}

impl Kernel {
    /// Records what policy says to a request. Nothing runs.
    pub async fn plan(&self, request: Request) -> Result<Planned, Refusal> {
        self.plan_submission(request.into()).await
    }

    /// As [`Self::plan`]. The task warns of the fields that it ignores.
    pub async fn plan_submission(&self, submission: Submission) -> Result<Planned, Refusal> {
        let proposal = self.propose(submission.request).await?;
        let mut swept = false;
        loop {
            let mut lineage = Lineage::default();
            if let Some(key) = &proposal.digests.idempotency_key {
                let (holder, seen) = self.holder_of(key).await?.unzip();
                lineage.keys.push((key.clone(), seen));
                match holder {
                    Some(task) if !self.is_repeat_of(&task, &proposal).await? => {
                        return Err(Refusal::IdempotencyKeyConflict);
                    }
                    Some(task) if !task.ended_undispatched() => {
                        return Ok(self.planned(task, &proposal.plan, &proposal.survey));
                    }
                    holder => lineage.earlier_attempts = holder.and_then(|task| task.notes.attempt).unwrap_or(0),
                }
            }
            let Draft { mut step, readings, .. } = self.draft(&proposal, lineage).await?;
            step.task.note_ignored_fields(&submission.ignored_fields);
            match self.record(&step, &readings).await {
                Ok(()) => return Ok(self.planned(step.task, &proposal.plan, &proposal.survey)),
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

    async fn is_repeat_of(&self, task: &Task, proposal: &Proposal) -> Result<bool, Refusal> {
        if task.input_digest == proposal.digests.input_digest {
            return Ok(true);
        }
        let stored = self.ledger().plan(task.id).await?;
        Ok(differs_only_by_fitted_budget(stored.request, &proposal.plan.request))
    }

    /// What [`Self::plan`] would decide. It stores nothing.
    pub async fn test_policy(&self, request: Request) -> Result<Trial, Refusal> {
        let proposal = self.propose(request).await?;
        Ok(self
            .planned(self.draft(&proposal, Lineage::default()).await?.step.task, &proposal.plan, &proposal.survey)
            .into())
    }

    /// A stored task, as planning it would have shown it.
    pub async fn planned_as(&self, task: Task) -> Result<Planned, Refusal> {
        let plan = Arc::new(self.ledger().plan(task.id).await?);
        let survey = self.context.survey(&plan, false, SurveyPurpose::Recovery).await;
        Ok(self.planned(task, &plan, &survey))
    }

    pub(crate) fn planned(&self, task: Task, plan: &Arc<Plan>, survey: &Result<Survey, Fault>) -> Planned {
        // A diff quotes the file, so planning a change must be no way to read it.
        let may_read = |survey: &Survey| self.policy().lets_preview(&plan.request, &survey.targets, now());
        let shows_diff =
            plan.preview.is_some() && task.decision.outcome != Outcome::Deny && survey.as_ref().is_ok_and(may_read);
        Planned { task, plan: plan.clone(), shows_diff }
    }

    pub(crate) async fn propose(&self, request: Request) -> Result<Proposal, Refusal> {
        let context = &self.context;
        let kind = request.operation.kind();
        if !context.adapters.kinds().any(|served| served == kind) {
            return Err(Refusal::KindUnavailable(kind.to_string()));
        }
        if let (Operation::File(file), Some(_)) = (&request.operation, &self.client)
            && let Some(undone) = file.undoes()
        {
            self.task(undone).await?;
        }
        // Default evidence names only the operation's own paths, and the operation answers for those.
        self.check_evidence_paths(request.required_evidence.iter().chain(&request.reconciliation)).await?;
        let Prepared { request, digests } =
            planning::prepare(request, self.client.as_ref(), self.policy(), &*context.ledger.vault)?;
        let is_change = request.operation.classify(&context.policy).effect.is_change();
        let mut plan = Arc::new(Plan { mode: self.policy().rules.mode, ..request.into() });
        let mut survey = context.survey(&plan, is_change, SurveyPurpose::Planning).await;
        if let Ok(survey) = &mut survey {
            let plan = Arc::make_mut(&mut plan);
            (plan.surveyed, plan.preview) = (survey.state.clone(), survey.preview.take());
        }
        Ok(Proposal { plan, digests, survey })
    }

    pub(crate) async fn check_evidence_paths(
        &self,
        predicates: impl Iterator<Item = &Predicate>,
    ) -> Result<(), Refusal> {
        let paths: Vec<_> = predicates.filter_map(Predicate::file).collect();
        for path in paths {
            let outside = Observation::Unanswerable(Refusal::EvidenceOutsideWorkspace.to_string());
            if self.context.adapters.observe(Probe::Entry { path: path.into() }).await == outside {
                return Err(Refusal::EvidenceOutsideWorkspace);
            }
        }
        Ok(())
    }

    pub(crate) async fn draft(&self, proposal: &Proposal, lineage: Lineage) -> Result<Draft, Refusal> {
        let context = &self.context;
        let Proposal { plan, digests, survey } = proposal;
        let classified = plan.request.operation.classify(&context.policy);
        let mut unresolved = None;
        if classified.effect.is_change() {
            unresolved = self.parked_twin(&digests.effect_digest).await?;
        }
        let Lineage { keys, earlier_attempts, step } = lineage;
        let change_at = classified.effect.is_change().then(|| self.policy().place());
        let readings = context.ledger.readings(self.policy(), &classified.capability, change_at, step).await?;
        let findings =
            Findings { survey: survey.clone(), unresolved, earlier_attempts, keys, step, client: self.client_name() };
        let setting = Setting { policy: self.policy(), ..context.setting(plan, &readings.meters) };
        let mut step = planning::create(digests.clone(), findings, &self.verifiers(), setting)?;
        if step.task.challenge().is_some() && self.circuit_is_open(&step.task).await? {
            step.task.note_open_circuit();
        }
        Ok(Draft { step, plan: plan.clone(), readings })
    }

    /// Whether the circuit breaker would fail the task now. It lets a compensation through.
    pub(super) async fn circuit_is_open(&self, task: &Task) -> Result<bool, StoreError> {
        if task.step.is_some_and(|step| step.compensates) {
            return Ok(false);
        }
        let circuit = self.ledger().read(&key::circuit(task)).await?.map(|stored| stored.value);
        Ok(self.policy().rules.circuit_breaker().gate(circuit, now()) == Gate::Open)
    }

    /// A parked task with this effect.
    pub(super) async fn parked_twin(&self, effect_digest: &str) -> Result<Option<TaskId>, StoreError> {
        let parked = self.ledger().store.scan(Scan::first(key::parked(effect_digest), 1)).await?;
        Ok(parked.first().and_then(|(key, _)| key::task_in(key)))
    }

    /// The newest task that was planned under an idempotency key, and the version of the key's record.
    ///
    /// A prune leaves the record of a key only if it was spent, so one that leads to no task is refused.
    pub(crate) async fn holder_of(&self, key: &str) -> Result<Option<(Task, Version)>, Refusal> {
        let mut orphaned_at = None;
        while let Some(Stored { value: task, version }) = self.ledger().read(&key::idempotency(key)).await? {
            match self.status(task).await {
                Err(Refusal::TaskNotFound) if orphaned_at == Some(version) => {
                    return Err(Refusal::IdempotencyKeySpent(task));
                }
                // The key may have gone with its task, between the two reads.
                Err(Refusal::TaskNotFound) => orphaned_at = Some(version),
                holder => return Ok(Some((holder?, version))),
            }
        }
        Ok(None)
    }

    pub(crate) async fn record(&self, step: &Step, readings: &Readings) -> Result<(), StoreError> {
        let ledger = self.ledger();
        let mut commit = records::commit(commit_id(), None, step, &readings.versions, &*ledger.vault)?;
        for write in &mut commit.writes {
            if let Write::Count { key, ceiling, .. } = write
                && key.starts_with(key::PENDING)
            {
                *ceiling = Some(self.policy().rules.max_pending_approvals.into());
            }
        }
        ledger.store.commit(commit).await.map(drop)
    }
}
