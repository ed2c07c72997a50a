//! The kernel's calls on tasks: plan, execute, read, cancel, and record what an operator or a judge decides.

use std::{sync::Arc, time::Duration};

use melra_core::{
    adapter::SurveyPurpose,
    id::TaskId,
    refusal::Refusal,
    request::Request,
    submission::Submission,
    task::{
        Task, access,
        approval::{Answer, DenialReason},
        judgement::Opinion,
        machine::Event,
        reconcile::Resolution,
        records::key,
        report::Report,
    },
};

use super::handle::Kernel;
use crate::{planned::PlannedTask, task_service::Submitted};

impl Kernel {
    /// Stores a request as a task, with what policy says to it. Nothing runs.
    pub async fn plan(&self, request: Request) -> Result<PlannedTask, Refusal> {
        self.service.plan(request.into()).await
    }

    /// Plans as [`Self::plan`] does, and has the task warn of the submitted fields that it ignores.
    pub async fn plan_submission(&self, submission: Submission) -> Result<PlannedTask, Refusal> {
        self.service.plan(submission).await
    }

    /// Plans as [`Self::plan_submission`] does, for a caller who will execute the task at once.
    ///
    /// A task that can start now is not stored yet. Its plan goes with its first commit, which for a read is the only
    /// one.
    pub async fn submit(&self, submission: Submission) -> Result<Submitted, Refusal> {
        self.service.submit(submission).await
    }

    /// Returns a stored task as planning it would have shown it.
    pub async fn planned_as(&self, task: Task) -> Result<PlannedTask, Refusal> {
        let plan = Arc::new(self.ledger().plan(task.id).await?);
        // The survey, which finds the paths that the task would touch, is needed here only to check grants. A read is
        // surveyed only if the policy has grants, so the task is passed off as one.
        let is_change = false;
        let survey = self.service.context.survey(&plan, is_change, SurveyPurpose::Recovery).await;
        Ok(self.service.to_planned_task(task, &plan, &survey))
    }

    /// Runs a planned or approved task to its outcome, or reconciles one that requires recovery.
    pub async fn execute(&self, id: TaskId, answer: Option<Answer>) -> Result<Report, Refusal> {
        self.service.execute(id, answer).await
    }

    /// Fails a task that could not run when it was planned and still cannot, so that nobody is asked to approve it.
    /// Returns `None` for any other task.
    pub async fn fail_if_obstructed(&self, task: &Task) -> Result<Option<Report>, Refusal> {
        self.service.fail_if_obstructed(task).await
    }

    /// Returns the task as it is stored, if this caller may reach it.
    pub async fn task(&self, id: TaskId) -> Result<Task, Refusal> {
        self.service.task(id).await
    }

    /// Returns the task as [`Self::task`] does, but first expires it if its deadline has passed.
    pub async fn status(&self, id: TaskId) -> Result<Task, Refusal> {
        self.service.status(id).await
    }

    /// Waits until the task no longer lacks an approval, or for `max_wait`, and returns it as it then stands.
    ///
    /// The wait ends when the task is approved, denied or cancelled, in whichever process, and when it expires.
    pub async fn wait_for_decision(&self, id: TaskId, max_wait: Duration) -> Result<Task, Refusal> {
        match tokio::time::timeout(max_wait, self.service.wait_for_decision(id)).await {
            Ok(task) => task,
            Err(_elapsed) => self.status(id).await,
        }
    }

    /// Counts this caller's tasks that await an approval and have no decision yet.
    pub async fn pending_approvals(&self) -> Result<u64, Refusal> {
        let key = key::pending(self.service.client_name().as_deref());
        Ok(self.ledger().read_tally(&key).await?)
    }

    /// Returns the exact result of a command that has ended, but only to the client that ran it and in its workspace.
    pub async fn command_output(&self, task: &Task) -> Result<Option<serde_json::Value>, Refusal> {
        access::check_command_output_access(task, self.service.client.as_ref(), self.policy())?;
        Ok(self.ledger().command_output(task.id).await?)
    }

    /// Withdraws a task that has not started, or signals one that is running, in whichever process that is.
    pub async fn cancel(&self, id: TaskId) -> Result<Task, Refusal> {
        self.service.cancel(id).await
    }

    /// Records an operator's approval. `render_digest` identifies what the operator was shown. Nothing runs.
    pub async fn approve(&self, id: TaskId, render_digest: String, approver: String) -> Result<Task, Refusal> {
        Ok(self.service.apply_event(id, Event::Approved { render_digest, approver }).await?.task)
    }

    /// Cancels a task that awaits approval. Any other task is returned as it is.
    pub async fn deny(
        &self,
        id: TaskId,
        reason: DenialReason,
        note: Option<String>,
        approver: String,
    ) -> Result<Task, Refusal> {
        Ok(self.service.apply_event(id, Event::Denied { reason, note, approver }).await?.task)
    }

    /// Ends a task that requires recovery, on an operator's word about whether it happened. Nothing is dispatched.
    pub async fn resolve(&self, id: TaskId, resolution: Resolution) -> Result<Report, Refusal> {
        self.service.apply_event(id, Event::Resolved(resolution)).await
    }

    /// Records a judge's answer to one of a task's semantic questions, which are evidence that MELRA cannot check.
    pub async fn judge(&self, id: TaskId, opinion: Opinion) -> Result<Report, Refusal> {
        let opinion = access::attribute_to_client(opinion, self.service.client.as_ref())?;
        self.service.apply_event(id, Event::Judged(opinion)).await
    }

    /// Makes the task's actor panic, and returns the report that the restarted actor gives.
    #[cfg(feature = "fault-injection")]
    pub async fn panic_task(&self, id: TaskId) -> Result<Report, Refusal> {
        self.service.tasks.panic(id).await
    }
}
