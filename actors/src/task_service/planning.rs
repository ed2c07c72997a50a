//! Planning, which turns a request into a stored task in one commit. Nothing runs, so no actor is involved.
//!
//! A request becomes a [`SurveyedRequest`] once it is checked and its adapter has found what it would touch, a
//! [`Draft`] once policy has decided on it, and a task once it is stored.

use std::sync::Arc;

use melra_core::{
    adapter::{Fault, Preview, Probe, Survey, SurveyPurpose},
    evidence::Predicate,
    operation::Operation,
    policy::{AdvanceApproval, EvaluationContext, Outcome, findings::SurveyFacts},
    refusal::Refusal,
    request::{Plan, Request},
    snapshot::recorder::NotUndoable,
    store::{StoreError, Version},
    submission::{Submission, differs_only_by_fitted_budget},
    task::{
        Task, access,
        draft::{self, Draft, KeyReuse, SharedRecordReadings},
        execution,
        machine::{Event, Transition},
        observation,
        planning::{self, PlanningFacts, PreparedRequest, RequestDigests},
        records::{Stored, key},
        workflow_step::WorkflowStep,
    },
};

use super::service::TaskService;
use crate::{
    clock::{new_commit_id, now},
    planned::PlannedTask,
    recent_tasks::RecentTasks,
};

/// A request that has been checked and surveyed, and on which policy has not decided yet.
pub(crate) struct SurveyedRequest {
    pub plan: Arc<Plan>,
    pub digests: RequestDigests,
    pub survey: Result<Survey, Fault>,
    /// See [`Submission::ignored_fields`].
    pub ignored_fields: Vec<String>,
    /// Why the request is a command that could not be undone, if it is one.
    pub not_undoable: Option<NotUndoable>,
}

/// How a new task relates to earlier tasks and to a workflow run. The fields are those of [`PlanningFacts`].
#[derive(Default)]
pub(crate) struct TaskOrigin {
    /// The idempotency keys that the task takes, each with the version at which its record was read.
    pub keys: Vec<(String, Option<Version>)>,
    /// How many tasks have had the task's idempotency key before.
    pub earlier_attempts: u32,
    /// The run that the task belongs to, if it is a workflow step.
    pub step: Option<WorkflowStep>,
}

impl TaskService {
    /// See [`Kernel::plan_submission`](crate::Kernel::plan_submission).
    pub(crate) async fn plan(&self, submission: Submission) -> Result<PlannedTask, Refusal> {
        let surveyed = self.survey_submission(submission).await?;
        self.store_new_task(&surveyed, None).await
    }

    pub(super) async fn survey_submission(&self, submission: Submission) -> Result<SurveyedRequest, Refusal> {
        let surveyed = self.survey_for_task(submission.request).await?;
        Ok(SurveyedRequest { ignored_fields: submission.ignored_fields, ..surveyed })
    }

    /// Stores the task of a surveyed request, unless its idempotency key leads to an earlier one.
    ///
    /// `decided` is the request's draft, if the request has no key and policy has already decided on it.
    pub(super) async fn store_new_task(
        &self,
        surveyed: &SurveyedRequest,
        mut decided: Option<Draft>,
    ) -> Result<PlannedTask, Refusal> {
        let mut has_expired_overdue = false;
        loop {
            let mut origin = TaskOrigin::default();
            if let Some(key) = &surveyed.digests.idempotency_key {
                let (holder, key_version) = Box::pin(self.find_key_holder(key)).await?.unzip();
                origin.keys.push((key.clone(), key_version));
                if let Some(holder) = holder {
                    let is_same_request = Box::pin(self.is_same_request(&holder, surveyed)).await?;
                    match draft::decide_key_reuse(&holder, is_same_request)? {
                        KeyReuse::ReturnHolder => {
                            return Ok(self.to_planned_task(holder, &surveyed.plan, &surveyed.survey));
                        }
                        KeyReuse::TakeKey { earlier_attempts } => origin.earlier_attempts = earlier_attempts,
                    }
                }
            }

            let Draft { creation, readings, .. } = match decided.take() {
                Some(draft) => draft,
                None => self.draft_task(surveyed, origin).await?,
            };
            match self.store_draft(&creation, &readings).await {
                Ok(()) => return Ok(self.to_planned_task(creation.task, &surveyed.plan, &surveyed.survey)),
                // Another task took the key, or a shared record changed, so the request is decided again.
                Err(StoreError::Conflict { .. }) => {}
                Err(StoreError::Ceiling { .. }) if has_expired_overdue => {
                    return Err(Refusal::TooManyPendingApprovals(self.policy().rules.max_pending_approvals));
                }
                // The limit on pending approvals is reached. Overdue ones count toward it until they are expired.
                Err(StoreError::Ceiling { .. }) => {
                    Box::pin(self.expire_overdue_approvals()).await?;
                    has_expired_overdue = true;
                }
                Err(error) => return Err(error.into()),
            }
        }
    }

    /// Whether `task` was planned from the same request as `surveyed`.
    async fn is_same_request(&self, task: &Task, surveyed: &SurveyedRequest) -> Result<bool, Refusal> {
        if task.input_digest == surveyed.digests.input_digest {
            return Ok(true);
        }
        // The digests also differ if only one of the two had its default budget raised to outlast its timeout.
        let stored = self.ledger().plan(task.id).await?;
        Ok(differs_only_by_fitted_budget(stored.request, &surveyed.plan.request))
    }

    pub(crate) async fn expire_overdue_approvals(&self) -> Result<(), StoreError> {
        let overdue = self.ledger().overdue(now()).await?;
        // Errors are ignored: a task that cannot be expired just goes on counting toward the limit.
        self.tasks.apply_events(overdue.into_iter().map(|id| (id, Event::Ticked)).collect()).await;
        Ok(())
    }

    /// Wraps a task up as the result of planning, with as much of its preview as this caller may see.
    pub(crate) fn to_planned_task(&self, task: Task, plan: &Arc<Plan>, survey: &Result<Survey, Fault>) -> PlannedTask {
        let shows_diff = access::may_see_diff(&task, plan, survey, self.policy(), now());
        PlannedTask { task, plan: plan.clone(), shows_diff }
    }

    /// Refuses a request that could never run, fills in its defaults, and surveys what it would touch.
    pub(crate) async fn survey_request(&self, request: Request) -> Result<SurveyedRequest, Refusal> {
        let context = &self.context;
        let kind = request.operation.kind();
        if !context.adapters.kinds().any(|served| served == kind) {
            return Err(Refusal::KindUnavailable(kind.to_string()));
        }
        if let Operation::File(file) = &request.operation {
            for undone in file.undo_selection().map(|selection| selection.task_ids).unwrap_or_default() {
                Box::pin(self.check_may_undo(undone)).await?;
            }
        }
        // Default evidence needs no check: it names only the operation's own paths, which the survey checks.
        let declared_evidence = request.required_evidence.iter().chain(&request.reconciliation);
        let evidence_paths: Vec<_> = declared_evidence.filter_map(Predicate::file_path).map(str::to_owned).collect();

        let PreparedRequest { request, digests } =
            planning::prepare(request, self.client.as_ref(), self.policy(), &*context.ledger.vault)?;
        let is_change = request.operation.classify(&context.policy()).effect.is_change();
        let mut plan = Arc::new(Plan { mode: self.policy().rules.mode, ..request.into() });

        let mut survey = context.survey(&plan, is_change, SurveyPurpose::Planning).await;
        for path in evidence_paths {
            if !observation::is_surveyed_path(&path, &plan.request.operation, &survey) {
                self.check_evidence_path(path).await?;
            }
        }
        if let Ok(survey) = &mut survey {
            let plan = Arc::make_mut(&mut plan);
            plan.surveyed = survey.state.clone();
            plan.preview = survey.preview.take();
        }
        Ok(SurveyedRequest { plan, digests, survey, ignored_fields: Vec::new(), not_undoable: None })
    }

    /// Surveys a request that is to become a task. For a command, that includes a snapshot of the workspace, because
    /// only making one shows that it can be made.
    pub(crate) async fn survey_for_task(&self, request: Request) -> Result<SurveyedRequest, Refusal> {
        let mut surveyed = self.survey_request(request).await?;
        if self.context.takes_snapshot_before(&surveyed.plan) {
            Box::pin(self.add_snapshot(&mut surveyed)).await?;
        }
        Ok(surveyed)
    }

    async fn add_snapshot(&self, surveyed: &mut SurveyedRequest) -> Result<(), Refusal> {
        let SurveyedRequest { plan, survey, not_undoable, .. } = surveyed;
        let Ok(survey) = survey else { return Ok(()) };
        if survey.obstacle.is_some() || self.would_deny(&plan.request, survey).await? {
            return Ok(());
        }

        let snapshot = self.context.interrupted.run_until_cancelled(self.context.snapshot_before(plan)).await;
        match snapshot.ok_or(Refusal::ShuttingDown)? {
            Ok(record) => survey.keepsake = record,
            Err(reason) => *not_undoable = Some(reason),
        }
        Arc::make_mut(plan).preview = Some(Preview { diff: String::new(), undoable: not_undoable.is_none() });
        Ok(())
    }

    /// Whether policy denies a request, so that no snapshot need be made for it.
    pub(super) async fn would_deny(&self, request: &Request, survey: &Survey) -> Result<bool, StoreError> {
        let policy = self.policy();
        let capability = request.operation.classify(policy).capability;
        let readings = self.ledger().read_records_for_policy(policy, &capability, None, None).await?;
        let context = EvaluationContext {
            targets: &survey.targets,
            usages: &readings.shared.usages,
            now: now(),
            prior: AdvanceApproval::None,
            allowances: &[],
        };
        let facts = SurveyFacts { findings: survey.findings(), is_undoable: true };
        Ok(policy.evaluate_surveyed(request, context, facts).evaluation.decision.outcome == Outcome::Deny)
    }

    /// Refuses evidence that names a path outside the workspace.
    pub(crate) async fn check_evidence_path(&self, path: String) -> Result<(), Refusal> {
        let observation = self.context.adapters.observe(Probe::Entry { path }).await;
        if observation.is_outside_workspace() {
            return Err(Refusal::EvidenceOutsideWorkspace);
        }
        Ok(())
    }

    /// Has policy decide on a surveyed request, and builds the task without storing it.
    pub(crate) async fn draft_task(&self, surveyed: &SurveyedRequest, origin: TaskOrigin) -> Result<Draft, Refusal> {
        let context = &self.context;
        let SurveyedRequest { plan, digests, survey, ignored_fields, not_undoable } = surveyed;
        let TaskOrigin { keys, earlier_attempts, step } = origin;
        let classified = plan.request.operation.classify(&context.policy());

        let mut unresolved = None;
        let mut changed_workspace = None;
        if classified.effect.is_change() {
            unresolved = context.ledger.unresolved_task_with_effect(&digests.effect_digest).await?;
            changed_workspace = Some(self.policy().location());
        }
        let readings = context
            .ledger
            .read_records_for_policy(self.policy(), &classified.capability, changed_workspace, step)
            .await?;

        let facts = PlanningFacts {
            survey: survey.clone(),
            unresolved,
            earlier_attempts,
            keys,
            step,
            client: self.client_name(),
        };
        // This handle's policy is stricter than the process's if it plans the steps of an enforced run.
        let transition_context = context.transition_context(self.policy(), plan, &readings.shared);
        let mut creation = planning::create(digests.clone(), facts, &self.verifier_names(), transition_context)?;
        if creation.task.challenge().is_some() && self.is_circuit_open(&creation.task).await? {
            creation.task.note_open_circuit();
        }
        creation.task.note_ignored_fields(ignored_fields);
        if let Some(reason) = not_undoable {
            creation.task.note_not_undoable(reason);
        }
        creation.task.set_session(&self.current_session().await?);
        Ok(Draft { creation, plan: plan.clone(), readings })
    }

    /// Whether the circuit breaker would fail the task now.
    pub(super) async fn is_circuit_open(&self, task: &Task) -> Result<bool, StoreError> {
        let circuit = self.ledger().read(&key::circuit(task)).await?.map(|stored| stored.value);
        Ok(execution::is_circuit_open(task, circuit, self.policy(), now()))
    }

    /// Finds the newest task that was planned under an idempotency key, and the version of the key's record.
    ///
    /// A prune leaves the record of a key only if its task may have had an effect, so a record that leads to no task
    /// is refused.
    pub(crate) async fn find_key_holder(&self, key: &str) -> Result<Option<(Task, Version)>, Refusal> {
        let mut version_without_task = None;
        while let Some(Stored { value: task_id, version }) = self.ledger().read(&key::idempotency(key)).await? {
            match self.status(task_id).await {
                Ok(holder) => return Ok(Some((holder, version))),
                Err(Refusal::TaskNotFound) if version_without_task == Some(version) => {
                    return Err(Refusal::IdempotencyKeySpent(task_id));
                }
                // A prune may have removed the key along with its task between the two reads, so read it once more.
                Err(Refusal::TaskNotFound) => version_without_task = Some(version),
                Err(refusal) => return Err(refusal),
            }
        }
        Ok(None)
    }

    /// Stores a draft, given its creating transition and the shared records that it was decided on.
    pub(crate) async fn store_draft(
        &self,
        creation: &Transition,
        readings: &SharedRecordReadings,
    ) -> Result<(), StoreError> {
        let ledger = self.ledger();
        let commit = draft::creation_commit(new_commit_id(), creation, readings, self.policy(), &*ledger.vault)?;
        let is_small = RecentTasks::has_room_for(&commit);
        let version = ledger.store.commit(commit).await?;
        if is_small {
            self.context.recent_tasks.remember(Stored { value: creation.task.clone(), version });
        }
        Ok(())
    }
}
