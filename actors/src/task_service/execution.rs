//! The slow steps before a claim, which run in the caller's future: waiting for a slot, and surveying the world.
//!
//! The futures of rare paths are boxed, because a future is as large as its largest path and is copied on every call.
//!
//! A claim is the commit that marks a task as running, and gives one process the right to dispatch it.
//! A survey is an adapter's inspection of what an operation would touch. It changes nothing.

use std::{sync::Arc, time::Duration};

use melra_core::{
    adapter::{Fault, Survey, SurveyPurpose},
    id::TaskId,
    refusal::Refusal,
    request::Plan,
    store::StoreError,
    task::{
        Task, Warning,
        approval::Answer,
        draft::Draft,
        driver::{Execution, KnownTask},
        execution::{self, ExecuteAction},
        machine::{Event, PreClaimObservation},
        records::{Stored, key},
        report::Report,
    },
};
use tokio::sync::OwnedSemaphorePermit;

use super::service::TaskService;
use crate::{clock::now, task::Order};

/// A survey before a claim that ends sooner than this does not watch for a cancel.
const QUICK_SURVEY_LIMIT: Duration = Duration::from_millis(50);

impl TaskService {
    /// See [`Kernel::execute`](crate::Kernel::execute).
    pub(crate) async fn execute(&self, id: TaskId, answer: Option<Answer>) -> Result<Report, Refusal> {
        loop {
            let stored = self.stored_task(id).await?;
            let mut refreshed = None;
            if execution::needs_refresh(&stored.value, now()) {
                refreshed = Some(Box::pin(self.apply_event(id, Event::Ticked)).await?.task);
            }

            match execution::next_execute_action(&stored.value, refreshed.as_ref(), &self.context.policy(), now())? {
                ExecuteAction::AwaitOutcome => return Box::pin(self.await_outcome(id, Order::Await)).await,
                ExecuteAction::Reconcile => return Box::pin(self.await_outcome(id, Order::Reconcile)).await,
                ExecuteAction::ReportBlocked => return Ok(refreshed.unwrap_or(stored.value).into()),
                ExecuteAction::StartOver => continue,
                ExecuteAction::Claim => {}
            }

            // If the task changes during either wait, the loop reads it again and starts over.
            let Some(slot) = self.wait_for_slot(&stored).await? else { continue };
            let plan = Arc::new(self.ledger().plan(id).await?);
            self.context.current_policy.reload_if_stale().await;
            let observation = tokio::select! {
                biased;
                observation = self.observe_for_claim(&stored.value, &plan, None) => observation?,
                Ok(()) = self.changes_during_survey(&stored) => continue,
            };

            self.reload_policy_for_claim(&stored.value).await;
            let known = Some(KnownTask::Stored { task: stored, plan });
            return self.send_execution(id, Execution { answer, look: observation, slot, known }).await;
        }
    }

    /// Executes a task that policy allows and that is not stored yet. `survey` is the one that it was planned on.
    pub(crate) async fn execute_draft(
        &self,
        draft: Draft,
        survey: Result<Survey, Fault>,
        slot: OwnedSemaphorePermit,
    ) -> Result<Report, Refusal> {
        // A change is surveyed again just before it is marked as running. For a read, the survey from planning will do.
        let task = &draft.creation.task;
        let observation = if task.is_change() {
            self.observe_for_claim(task, &draft.plan, survey.ok()).await?
        } else {
            PreClaimObservation { survey, already_held: Vec::new() }
        };
        self.reload_policy_for_claim(task).await;
        let id = task.id;
        let known = Some(KnownTask::Draft(draft));
        self.send_execution(id, Execution { answer: None, look: observation, slot, known }).await
    }

    /// Has the claim judged by the policy of its own moment, however long the task has waited or its survey took.
    ///
    /// A quick read is spared a second look, which would be a large part of its cost.
    async fn reload_policy_for_claim(&self, task: &Task) {
        let current_policy = &self.context.current_policy;
        if task.is_change() { current_policy.reload().await } else { current_policy.reload_if_stale().await }
    }

    async fn send_execution(&self, id: TaskId, execution: Execution<OwnedSemaphorePermit>) -> Result<Report, Refusal> {
        let report = self.tasks.send_order(id, Order::Execute(Box::new(execution))).await?;
        if report.certificate.is_some() {
            return Ok(report);
        }
        // A restarted actor or another process ended the task, so its records are only in the store.
        Box::pin(self.with_stored_records(report)).await
    }

    /// See [`Kernel::fail_if_obstructed`](crate::Kernel::fail_if_obstructed).
    pub(crate) async fn fail_if_obstructed(&self, task: &Task) -> Result<Option<Report>, Refusal> {
        if !execution::was_obstructed(task, self.policy()) {
            return Ok(None);
        }

        // Another task may have cleared the way since this one was planned.
        let plan = Arc::new(self.ledger().plan(task.id).await?);
        let survey = self.context.survey(&plan, task.is_change(), SurveyPurpose::Planning).await;
        let is_still_obstructed = execution::found_obstacle(&survey) || self.is_circuit_open(task).await?;
        if !is_still_obstructed {
            return Ok(None);
        }
        Ok(Some(self.apply_event(task.id, Event::Obstructed).await?))
    }

    /// Queues for a dispatch slot. Returns `None` if the task changed meanwhile, as when it was cancelled.
    async fn wait_for_slot(&self, stored: &Stored<Task>) -> Result<Option<OwnedSemaphorePermit>, Refusal> {
        let key = key::task(stored.value.id);
        let free_slot = self.context.dispatch_slots.clone().acquire_owned();
        tokio::select! {
            biased;
            () = self.context.closing.cancelled() => Err(Refusal::ShuttingDown),
            slot = free_slot => slot.map(Some).map_err(|_| Refusal::ShuttingDown),
            changed = self.ledger().store.watch(&key, Some(stored.version)) => {
                changed?;
                Ok(None)
            }
        }
    }

    /// Observes the world for the claim, which can take long for a large edit or a snapshot.
    ///
    /// `just_planned` is the survey from planning, if that was part of this same call.
    async fn observe_for_claim(
        &self,
        task: &Task,
        plan: &Arc<Plan>,
        just_planned: Option<Survey>,
    ) -> Result<PreClaimObservation, Refusal> {
        let mut observation = tokio::select! {
            biased;
            observation = self.context.observe_before_claim(plan, task.is_change(), just_planned) => observation,
            () = self.context.interrupted.cancelled() => return Err(Refusal::ShuttingDown),
        };
        self.warn_of_unresolved_repeat(task, &mut observation).await?;
        Ok(observation)
    }

    /// Returns if the task changes, as when it is cancelled, while a slow survey is under way.
    async fn changes_during_survey(&self, stored: &Stored<Task>) -> Result<(), StoreError> {
        tokio::time::sleep(QUICK_SURVEY_LIMIT).await;
        self.ledger().store.watch(&key::task(stored.value.id), Some(stored.version)).await
    }

    /// Adds a warning to the survey if an identical change has come to require recovery since this one was allowed.
    /// The warning makes the claim ask for approval.
    async fn warn_of_unresolved_repeat(
        &self,
        task: &Task,
        observation: &mut PreClaimObservation,
    ) -> Result<(), Refusal> {
        if let Ok(survey) = &mut observation.survey
            && execution::is_change_allowed_unasked(task)
            && let Some(unresolved) = self.ledger().unresolved_task_with_effect(&task.effect_digest).await?
        {
            survey.caution = Some(Warning::SameEffectUnresolved(&unresolved.to_string()).to_string());
        }
        Ok(())
    }
}
