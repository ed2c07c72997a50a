//! The slow steps before a claim, which run in the caller's future: waiting for a slot, and surveying the world.
//!
//! A claim is the commit that marks a task as running, and gives one process the right to dispatch it.
//! A survey is an adapter's inspection of what an operation would touch. It changes nothing.

use std::{sync::Arc, time::Duration};

use melra_core::{
    adapter::SurveyPurpose,
    id::TaskId,
    refusal::Refusal,
    task::{
        Task, Warning,
        approval::Answer,
        execution::{self, ExecuteAction},
        machine::{Event, PreClaimObservation},
        records::{Stored, key},
        report::Report,
    },
};
use tokio::sync::OwnedSemaphorePermit;

use super::service::TaskService;
use crate::{
    clock::now,
    task::{Execution, Order},
};

/// A survey before a claim that ends sooner than this does not watch for a cancel.
const QUICK_SURVEY_LIMIT: Duration = Duration::from_millis(50);

impl TaskService {
    /// See [`Kernel::execute`](crate::Kernel::execute).
    pub(crate) async fn execute(&self, id: TaskId, answer: Option<Answer>) -> Result<Report, Refusal> {
        loop {
            let stored = self.stored_task(id).await?;
            let mut refreshed = None;
            if execution::needs_refresh(&stored.value, now()) {
                refreshed = Some(self.apply_event(id, Event::Ticked).await?.task);
            }

            match execution::next_execute_action(&stored.value, refreshed.as_ref(), &self.context.policy, now())? {
                ExecuteAction::AwaitOutcome => return self.await_outcome(id, Order::Await).await,
                ExecuteAction::Reconcile => return self.await_outcome(id, Order::Reconcile).await,
                ExecuteAction::ReportBlocked => return Ok(refreshed.unwrap_or(stored.value).into()),
                ExecuteAction::StartOver => continue,
                ExecuteAction::Claim => {}
            }

            // If the task changes during either wait, the loop reads it again and starts over.
            let Some(slot) = self.wait_for_slot(&stored).await? else { continue };
            let Some(mut observation) = self.observe_unless_changed(&stored).await? else { continue };
            self.warn_of_unresolved_repeat(&stored.value, &mut observation).await?;

            let execution = Box::new(Execution { answer, look: observation, slot, draft: None });
            let report = self.tasks.send_order(id, Order::Execute(execution)).await?;
            if report.certificate.is_some() {
                return Ok(report);
            }
            // A restarted actor or another process ended the task, so its records are only in the store.
            return self.with_stored_records(report).await;
        }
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

    /// Observes the world for the claim, which can take long for a large edit. Returns `None` if the task changed
    /// meanwhile, as when it was cancelled.
    async fn observe_unless_changed(&self, stored: &Stored<Task>) -> Result<Option<PreClaimObservation>, Refusal> {
        let task = &stored.value;
        let plan = Arc::new(self.ledger().plan(task.id).await?);
        let task_changed = async {
            tokio::time::sleep(QUICK_SURVEY_LIMIT).await;
            self.ledger().store.watch(&key::task(task.id), Some(stored.version)).await
        };
        tokio::select! {
            biased;
            observation = self.context.observe_before_claim(&plan, task.is_change()) => Ok(Some(observation)),
            () = self.context.interrupted.cancelled() => Err(Refusal::ShuttingDown),
            Ok(()) = task_changed => Ok(None),
        }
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
