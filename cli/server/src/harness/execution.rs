//! Takes the task of a harness tool, such as `write_file`, through planning, approval and execution, and chooses the
//! reply.

use melra_actors::Submitted;
use melra_core::{
    id::TaskId,
    refusal::Refusal,
    submission::Submission,
    task::{Phase, Task, approval::Answer},
};
use melra_workflows::WorkflowError;

use super::{arguments::with_argument_paths, inputs::Approve, reply::HarnessReply};
use crate::{
    call::{CallContext, ExecuteOutcome},
    elicitation::ApprovalForm,
    operator_wait::OperatorWait,
    reply::ToolReply,
};

/// Plans a task and executes it, unless it is denied or needs an approval that the agent must ask for.
pub(super) async fn plan_and_execute(
    context: CallContext<'_>,
    submission: Submission,
) -> Result<ToolReply, WorkflowError> {
    // A call that brings the answer to an approval form repeats one that has already planned its task.
    if let Some(task_id) = context.approval_form.as_ref().and_then(ApprovalForm::answered_task) {
        return Box::pin(execute(context, task_id, None)).await;
    }

    let planned = match context.kernel.submit(submission).await.map_err(with_argument_paths)? {
        Submitted::Planned(planned) => planned,
        Submitted::Ready(ready) => {
            let id = ready.id();
            let outcome = ready.execute().await.map(|report| ExecuteOutcome::Reported(Box::new(report)));
            return reply_to_outcome(context, id, outcome).await;
        }
    };
    let task = &planned.task;
    // A task that cannot run fails now, so that nobody is asked to approve it.
    if let Some(report) = Box::pin(context.kernel.fail_if_obstructed(task)).await? {
        return ToolReply::json(&HarnessReply::from_report(&report));
    }

    let mode = context.kernel.policy().rules.mode;
    match task.phase {
        Phase::Held { .. } if task.needs_approval(mode) && !context.will_ask_person(task) => {
            ToolReply::json(&HarnessReply::approval_required(task, Some(&planned)))
        }
        // `Held` is the phase of a task that awaits approval or has just got it. `Parked` is that of a task that
        // requires recovery, for which executing only checks what happened.
        Phase::Planned | Phase::Held { .. } | Phase::Parked { .. } => Box::pin(execute(context, task.id, None)).await,
        // Policy denied the task, or its idempotency key led to one that has already started.
        _ => reply_without_executing(context, task.clone()).await,
    }
}

/// Runs the `approve` tool, which executes a task that awaits approval.
pub(super) async fn approve(context: CallContext<'_>, input: Approve) -> Result<ToolReply, WorkflowError> {
    let task = context.kernel.status(input.task_id).await?;
    let Some(challenge) = task.challenge() else {
        return ToolReply::json(&HarnessReply::no_approval_pending(&task));
    };
    let answer = input.phrase.map(|phrase| Answer { approval_id: challenge.approval_id, phrase });
    // A phrase is refused in enforced mode, so with one there is nothing to wait for.
    if input.wait == Some(true) && answer.is_none() {
        return wait_then_execute(context, input.task_id).await;
    }
    execute(context, input.task_id, answer).await
}

async fn wait_then_execute(context: CallContext<'_>, id: TaskId) -> Result<ToolReply, WorkflowError> {
    if let OperatorWait::Undecided(task) = context.wait_for_operator(id).await? {
        return ToolReply::json(&HarnessReply::undecided(&task));
    }
    // The reply for a task that was denied or cancelled meanwhile says so.
    execute(context, id, None).await
}

async fn execute(context: CallContext<'_>, id: TaskId, answer: Option<Answer>) -> Result<ToolReply, WorkflowError> {
    let outcome = context.execute(id, answer).await;
    reply_to_outcome(context, id, outcome).await
}

async fn reply_to_outcome(
    context: CallContext<'_>,
    id: TaskId,
    outcome: Result<ExecuteOutcome, Refusal>,
) -> Result<ToolReply, WorkflowError> {
    match outcome {
        Ok(ExecuteOutcome::Reported(report)) => ToolReply::result_json(&HarnessReply::from_report(&report), &report),
        Ok(ExecuteOutcome::NotApproved(task, reason)) => ToolReply::json(&HarnessReply::not_approved(&task, reason)),
        Ok(ExecuteOutcome::InputRequired(question)) => Ok(ToolReply::InputRequired(question)),
        // Another call under the same idempotency key executed the task first.
        Err(Refusal::NotExecutable(_)) => {
            let task = context.kernel.status(id).await?;
            reply_without_executing(context, task).await
        }
        Err(refusal) => Err(refusal.into()),
    }
}

/// Reports a task that this call did not run. If the task ran a command, the reply has what the command printed.
async fn reply_without_executing(context: CallContext<'_>, task: Task) -> Result<ToolReply, WorkflowError> {
    let output = context.kernel.command_output(&task).await.unwrap_or_default();
    ToolReply::json(&HarnessReply::from_report(&task.into()).with_result(output))
}
