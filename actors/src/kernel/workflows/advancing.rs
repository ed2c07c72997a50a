//! Advancing a run, and reading its status. An advance is a job for the run supervisor.

use std::sync::Arc;

use melra_core::{id::RunId, policy::Mode, refusal::Refusal};
use melra_workflows::{AdvanceInputs, Caller, Run, WorkflowError, records::RunHead};

use crate::{
    kernel::handle::Kernel,
    task_service::TaskService,
    workflow::{AdvanceReport, AdvanceRequest, Job},
};

impl Kernel {
    /// Moves a run forward. Dropping the future is the same as cancelling [`AdvanceRequest::stop`].
    pub async fn advance(&self, run: RunId, advance: AdvanceRequest) -> Result<AdvanceReport, WorkflowError> {
        let AdvanceRequest { until, approvals, inputs, by, progress, stop } = advance;
        let service = self.service_for_steps_of(run).await?;
        let mode = service.policy().rules.mode;
        // In enforced mode only an operator approves, so an approval cannot come with the advance.
        if mode == Mode::Enforced && !approvals.is_empty() {
            return Err(Refusal::ApprovalInBandRefused.into());
        }

        let inputs = AdvanceInputs { approvals, inputs, by: self.identify_caller(by), mode };
        let mut job = Job::new(service, run, inputs);
        job.until = Some(until);
        job.progress = progress;
        // The job gets a child token, so that the end of this call does not cancel the caller's own token.
        job.stop = stop.child_token();
        let job = Arc::new(job);
        let _stop_when_dropped = job.stop.clone().drop_guard();

        let _admission = self.advance_slots.acquire().await;
        let receiver = self.runs.submit(job.clone())?;
        let result = receiver.await.map_err(|_| Refusal::ShuttingDown)?;
        Ok(job.take_report(result?))
    }

    /// Returns a run as it now stands.
    pub async fn workflow_status(&self, run: RunId) -> Result<Run, WorkflowError> {
        self.accessible_run_head(run).await?;
        self.ledger().run(run).await
    }

    /// Makes the run's coordinator panic, if it has one.
    #[cfg(feature = "fault-injection")]
    pub fn panic_coordinator(&self, run: RunId) {
        self.runs.panic_coordinator(run);
    }

    /// Returns a run's summary record, and fails if the run belongs to another client than this handle's.
    pub(super) async fn accessible_run_head(&self, run: RunId) -> Result<RunHead, WorkflowError> {
        let head = self.ledger().run_head(run).await?;
        if self.service.client.is_some() && head.client != self.service.client {
            return Err(WorkflowError::AnotherClients);
        }
        Ok(head)
    }

    /// Returns this handle's authenticated client if it has one, and otherwise the caller as it `declared` itself.
    pub(super) fn identify_caller(&self, declared: Caller) -> Caller {
        self.service.client_name().map_or(declared, Caller::Client)
    }

    /// Returns the service that plans a run's steps for the client, and in the mode, that the run was planned with.
    async fn service_for_steps_of(&self, run: RunId) -> Result<TaskService, WorkflowError> {
        let RunHead { client, mode, .. } = self.accessible_run_head(run).await?;
        // `unhinged` turns the policy's safeguards off, which enforced mode never permits.
        if mode == Mode::Enforced && self.policy().rules.unhinged {
            return Err(Refusal::EnforcedRefusesUnsafe.into());
        }
        Ok(self.service.for_run(run, client, mode))
    }
}
