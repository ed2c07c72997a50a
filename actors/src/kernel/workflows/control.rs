//! Pausing, resuming, cancelling and approving a run, from any process and at any moment.

use melra_core::{
    audit,
    id::{ApprovalId, RunId},
    refusal::Refusal,
    store::StoreError,
    task::{
        approval::Provenance,
        machine::Event,
        workflow_step::{Halt, RunApproval},
    },
};
use melra_workflows::{Caller, Run, RunStatus, WorkflowError, coordinator::control};
use uuid::Uuid;

use crate::{clock::now, kernel::handle::Kernel};

impl Kernel {
    /// Pauses or suspends a run, or cancels it and then its tasks. No compensation runs, and no step starts once this
    /// has returned.
    pub async fn halt_workflow(&self, id: RunId, halt: Halt, by: Caller) -> Result<Run, WorkflowError> {
        self.accessible_run_head(id).await?;
        let run = control::halt(self.ledger(), id, halt, self.identify_caller(by)).await?;
        if run.status != RunStatus::Cancelled {
            return Ok(run);
        }

        let open_steps = self.ledger().open_steps(id).await?;
        let cancels = open_steps.into_iter().map(|step| (step, Event::CancelAsked)).collect();
        for error in self.service.tasks.apply_events(cancels).await {
            tracing::warn!("cancelling run {id}: {error}");
        }

        // If the run has a live coordinator, the rebuild is declined, and that coordinator records how the steps end.
        match self.runs.rebuild(&self.service, id)?.await {
            Ok(Ok(rebuilt)) => Ok(rebuilt),
            _ => Ok(run),
        }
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
        if matches!(head.status, RunStatus::VerifiedComplete | RunStatus::Cancelled) {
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
