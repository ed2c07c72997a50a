//! Pausing, resuming, cancelling, retrying and approving a run, from any process and at any moment.

use std::sync::Arc;

use melra_core::{
    audit,
    id::{ApprovalId, RunId},
    refusal::Refusal,
    store::{Commit, StoreError},
    task::{
        Status, Task,
        approval::Provenance,
        machine::{Event, SharedRecords},
        workflow_step::{Halt, RunApproval},
    },
};
use melra_workflows::{
    Caller, Run, RunStatus, WorkflowError,
    coordinator::{RetriedRun, control, retry_run, withdrawal_commit},
};
use uuid::Uuid;

use crate::{
    clock::{new_commit_id, now},
    kernel::handle::Kernel,
};

impl Kernel {
    /// Pauses or suspends a run, or cancels it and then its tasks. No compensation runs, and no step starts once this
    /// has returned.
    pub async fn halt_workflow(&self, id: RunId, halt: Halt, by: Caller) -> Result<Run, WorkflowError> {
        self.accessible_run_head(id).await?;
        let run = control::halt(self.ledger(), id, halt, self.identify_caller(by)).await?;
        if run.status != RunStatus::Cancelled {
            return Ok(run);
        }

        let cancels = self.ledger().open_steps(id).await?.into_iter().map(|step| (step, Event::CancelAsked)).collect();
        for error in self.service.tasks.apply_events(cancels).await {
            tracing::warn!("cancelling the steps of run {id}: {error}");
        }
        // If the run has a live coordinator, the rebuild is declined, and that coordinator records how the steps end.
        match self.runs.rebuild(&self.service, id)?.await {
            Ok(Ok(rebuilt)) => Ok(rebuilt),
            _ => Ok(run),
        }
    }

    /// Gives a run that has failed, as a whole or in part, another try. The next advance runs the steps that have not
    /// been verified, under new approvals. This executes nothing.
    pub async fn retry_workflow(&self, id: RunId, by: Caller) -> Result<RetriedRun, WorkflowError> {
        self.accessible_run_head(id).await?;
        let workflow = self.ledger().workflow(id).await?;
        // An advance may have been cut short, or a compensation executed from outside.
        self.runs.rebuild(&self.service, id)?.await.map_err(|_| Refusal::ShuttingDown)??;
        retry_run(self.ledger(), id, &workflow, self.identify_caller(by), || self.withdrawals(id)).await
    }

    /// Builds the commits that cancel those steps of a run that have not started.
    async fn withdrawals(&self, run: RunId) -> Result<Vec<Commit>, Refusal> {
        let ledger = self.ledger();
        let shared = SharedRecords::default();
        let mut commits = Vec::new();
        for step in ledger.open_steps(run).await? {
            let stored = ledger.stored_task(step).await?;
            let plan = Arc::new(ledger.plan(step).await?);
            let context = self.service.context.transition_context(self.service.policy(), &plan, &shared);
            commits.extend(withdrawal_commit(new_commit_id(), &stored, context)?);
        }
        Ok(commits)
    }

    /// Returns a run with those of its steps that require recovery, in the order of its nodes and their items. Steps
    /// that a killed process left running are taken over first.
    pub async fn unresolved_steps(&self, id: RunId) -> Result<(Run, Vec<Task>), WorkflowError> {
        self.accessible_run_head(id).await?;
        let run = match self.runs.rebuild(&self.service, id)?.await.map_err(|_| Refusal::ShuttingDown)? {
            // The process that is advancing the run takes such steps over itself.
            Err(WorkflowError::LeaseHeld | WorkflowError::LeaseLost) => self.ledger().run(id).await?,
            rebuilt => rebuilt?,
        };
        let mut tasks = Vec::new();
        for step in self.ledger().open_steps(id).await? {
            tasks
                .extend(Some(self.ledger().task(step).await?).filter(|task| task.status() == Status::RecoveryRequired));
        }
        tasks.sort_by_cached_key(|task| task.step_attempt().map(|attempt| (attempt.node, attempt.lane)));
        Ok((run, tasks))
    }

    /// Gives a paused run the status that follows from its nodes. This executes nothing.
    pub async fn resume_workflow(&self, id: RunId, by: Caller) -> Result<Run, WorkflowError> {
        let head = self.accessible_run_head(id).await?;
        let stricter_mode = head.mode.max(self.policy().rules.mode);
        control::resume(self.ledger(), id, self.identify_caller(by), stricter_mode).await
    }

    /// Records an operator's approval of every change in the run that `render_digest` stands for. This executes
    /// nothing.
    ///
    /// With `with_references`, the approval also covers requests that hold another step's output or a person's answer.
    pub async fn approve_workflow(
        &self,
        id: RunId,
        render_digest: String,
        with_references: bool,
        approver: String,
    ) -> Result<RunApproval, WorkflowError> {
        let ledger = self.ledger();
        let head = self.accessible_run_head(id).await?;
        let mode = self.policy().rules.mode;
        // Modes are ordered by strictness. A process in a laxer mode than the run's may not approve it.
        if mode < head.mode {
            return Err(Refusal::ApprovalNeedsEnforcedMode.into());
        }
        if head.status.has_ended() {
            return Err(WorkflowError::NotApprovable);
        }
        let workflow = ledger.workflow(id).await?;
        let (_, expected_digest) = ledger.run_terms(id, &workflow).await?;
        if render_digest != expected_digest {
            return Err(Refusal::ApprovalRenderMismatch.into());
        }

        let provenance = Provenance { render_digest, channel: mode.into(), approver, decided_at: now() };
        let approval = RunApproval { approval_id: ApprovalId(Uuid::new_v4()), with_references, provenance };
        loop {
            let (mut record, expect_unchanged) = control::read(ledger, id).await?;
            record.approval = Some(approval.clone());
            let audit_writes = audit::writes_for_run_approval(id, &approval);
            match control::write(ledger, &record, expect_unchanged, audit_writes).await {
                Ok(()) => return Ok(approval),
                // Another command changed the run's control record first, so the record is read again.
                Err(StoreError::Conflict { .. }) => {}
                Err(error) => return Err(error.into()),
            }
        }
    }
}
