//! The `melra_workflow_*` tools, and the progress that is sent during an advance, which is one call that moves a run
//! on.

use std::time::{Duration, Instant};

use melra_actors::{AdvanceRequest, Kernel, Progress, ProgressSummary};
use melra_core::task::workflow_step::Halt;
use melra_workflows::{Caller, Run, WorkflowError};
use tokio::sync::mpsc;

use super::{
    brief::BriefAdvanceReply,
    inputs::{AdvanceInput, ControlAction, ControlInput, WorkflowIdInput, WorkflowPlanInput},
};
use crate::{call::CallContext, progress::ProgressSender, reply::ToolReply};

/// The shortest time between two progress notifications of one advance.
const MIN_PROGRESS_INTERVAL: Duration = Duration::from_millis(100);

pub(super) async fn plan(kernel: &Kernel, input: WorkflowPlanInput) -> Result<ToolReply, WorkflowError> {
    ToolReply::run_json(&kernel.plan_workflow(input.definition.into(), input.params).await?)
}

pub(super) async fn status(kernel: &Kernel, input: WorkflowIdInput) -> Result<ToolReply, WorkflowError> {
    reply_with_view(kernel, kernel.workflow_status(input.workflow_id).await?).await
}

pub(super) async fn cancel(kernel: &Kernel, input: WorkflowIdInput) -> Result<ToolReply, WorkflowError> {
    reply_with_view(kernel, kernel.halt_workflow(input.workflow_id, Halt::Cancelled, Caller::Agent).await?).await
}

/// Pauses, suspends, resumes or retries a run.
pub(super) async fn control(kernel: &Kernel, input: ControlInput) -> Result<ToolReply, WorkflowError> {
    let ControlInput { workflow_id, action } = input;
    let run = match action {
        ControlAction::Pause => kernel.halt_workflow(workflow_id, Halt::Paused, Caller::Agent).await?,
        ControlAction::Suspend => kernel.halt_workflow(workflow_id, Halt::Suspended, Caller::Agent).await?,
        ControlAction::Resume => kernel.resume_workflow(workflow_id, Caller::Agent).await?,
        ControlAction::Retry => {
            let retried = kernel.retry_workflow(workflow_id, Caller::Agent).await?;
            return ToolReply::run_json(&kernel.ledger().view_retried(retried).await?);
        }
    };
    reply_with_view(kernel, run).await
}

async fn reply_with_view(kernel: &Kernel, run: Run) -> Result<ToolReply, WorkflowError> {
    ToolReply::run_json(&kernel.ledger().view_run(run).await?)
}

/// Moves a run on, and sends its progress to a client that asked for it.
pub(super) async fn advance(
    context: &CallContext<'_>,
    input: AdvanceInput,
    is_brief: bool,
) -> Result<ToolReply, WorkflowError> {
    let kernel = context.kernel;
    let AdvanceInput { workflow_id, approvals, inputs, until } = input;
    let inputs = inputs.into_iter().map(|input| (input.node_id, input.value)).collect();
    let mut request = AdvanceRequest { approvals, inputs, ..AdvanceRequest::new(until, Caller::Agent) };

    let advanced = match context.progress {
        None => kernel.advance(workflow_id, request).await?,
        Some(progress) => {
            let (sender, events) = mpsc::unbounded_channel();
            request.progress = Some(sender);
            // The channel closes as the advance ends, so all progress is sent before the reply.
            let (advanced, ()) = tokio::join!(kernel.advance(workflow_id, request), relay_progress(events, progress));
            advanced?
        }
    };

    let advanced = kernel.ledger().view_advance(advanced).await?;
    if is_brief {
        ToolReply::run_json(&BriefAdvanceReply::new(&advanced, kernel.policy().rules.mode))
    } else {
        ToolReply::run_json(&advanced)
    }
}

/// Sums up the events of an advance, and sends the running totals to the client until the channel closes.
async fn relay_progress(mut events: mpsc::UnboundedReceiver<Progress>, progress: &ProgressSender) {
    let mut summary = ProgressSummary::default();
    let mut last_sent: Option<Instant> = None;
    while let Some(event) = events.recv().await {
        summary.update(&event);
        if last_sent.is_none_or(|sent| sent.elapsed() >= MIN_PROGRESS_INTERVAL) {
            last_sent = Some(Instant::now());
            progress.send(Some(summary.to_string())).await;
        }
    }
}
