//! The `melra_*` tools that plan, execute and inspect single tasks.

use melra_actors::{Kernel, Report};
use melra_core::{
    input::Problem,
    refusal::Refusal,
    submission::Submission,
    task::{
        Status, Task,
        judgement::{Judge, Opinion},
        receipt::{Certificate, Receipt},
        view::{Disclosure, TaskView},
    },
};
use melra_workflows::WorkflowError;
use serde::Serialize;
use serde_json::Value;

use super::{
    brief::{BriefExecuteReply, BriefPlanReply},
    inputs::{ExecuteInput, JudgeInput, ReceiptInput, StatusInput, TaskInput},
};
use crate::{
    call::{CallContext, ExecuteOutcome},
    elicitation::NotApproved,
    operator_wait::OperatorWait,
    reply::{DECLINED_ADVICE, ToolReply, fill_in_task_id},
};

/// The advice to an agent after an approval form was closed without an answer.
const UNANSWERED_ADVICE: &str = "The app's form was closed with no answer, which is no refusal, and nothing ran. Ask the person \
                          yourself, and if they agree call melra_execute with approval {approvalId, phrase}; or they can \
                          run `melra approve <taskId>`.";

/// The advice to an agent whose wait for an operator has run out.
const UNDECIDED_ADVICE: &str = "Nobody has decided yet, and nothing ran. Remind the person of `melra approve <taskId> \
                                --mode enforced`; melra_execute with wait: true waits again.";

/// The reply of `melra_task_status` and `melra_task_cancel`.
#[derive(Serialize)]
struct TaskReply<'a> {
    #[serde(flatten)]
    task: TaskView<'a>,
    #[serde(flatten)]
    output: Option<StoredOutput>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next: Option<String>,
}

/// What `output: true` adds to a task's status: what its command printed, or a note on why there is nothing.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
enum StoredOutput {
    Output(Value),
    OutputNote(&'static str),
}

/// The reply of `melra_receipt`.
#[derive(Default, Serialize)]
struct ReceiptReply {
    receipts: Vec<Receipt>,
    #[serde(skip_serializing_if = "Option::is_none")]
    certificate: Option<Certificate>,
}

pub(super) async fn plan(
    context: &CallContext<'_>,
    submission: Submission,
    is_brief: bool,
) -> Result<ToolReply, WorkflowError> {
    let planned = context.kernel.plan_submission(submission).await?;
    let next = context.next_advice(&planned.task);
    if is_brief {
        ToolReply::json(&BriefPlanReply::new(&planned, next.as_deref()))
    } else {
        ToolReply::json(&planned.view(next.as_deref()))
    }
}

pub(super) async fn execute(
    context: &CallContext<'_>,
    input: ExecuteInput,
    is_brief: bool,
) -> Result<ToolReply, WorkflowError> {
    // An approval in the call is refused in enforced mode, so there is nothing to wait for.
    if input.wait == Some(true)
        && input.approval.is_none()
        && let OperatorWait::Undecided(task) = Box::pin(context.wait_for_operator(input.task_id)).await?
    {
        let next = fill_in_task_id(UNDECIDED_ADVICE, &task);
        return execute_reply(&Report::from(*task), Some(&next), is_brief);
    }

    let outcome = match context.execute(input.task_id, input.approval).await {
        Ok(outcome) => outcome,
        Err(refusal @ Refusal::NotExecutable(Status::Cancelled)) => {
            // If a person denied the task, the agent should learn their reason.
            return match context.kernel.task(input.task_id).await?.notes.denial {
                Some(denial) => Ok(ToolReply::Refused(format!("{refusal}: {denial}"))),
                None => Err(refusal.into()),
            };
        }
        Err(refusal) => return Err(refusal.into()),
    };

    match outcome {
        ExecuteOutcome::Reported(report) => {
            let next = context.next_advice(&report.task);
            execute_reply(&report, next.as_deref(), is_brief)
        }
        ExecuteOutcome::NotApproved(task, reason) => {
            let next = match reason {
                NotApproved::Declined => DECLINED_ADVICE.into(),
                NotApproved::Unanswered => fill_in_task_id(UNANSWERED_ADVICE, &task),
            };
            execute_reply(&Report::from(*task), Some(&next), is_brief)
        }
        ExecuteOutcome::InputRequired(question) => Ok(ToolReply::InputRequired(question)),
    }
}

fn execute_reply(report: &Report, next: Option<&str>, is_brief: bool) -> Result<ToolReply, WorkflowError> {
    if is_brief {
        ToolReply::result_json(&BriefExecuteReply::new(report, next), report)
    } else {
        ToolReply::result_json(&report.view(next), report)
    }
}

pub(super) async fn status(context: &CallContext<'_>, input: StatusInput) -> Result<ToolReply, WorkflowError> {
    let task = context.kernel.status(input.task_id).await?;
    if !input.output {
        return task_reply(context, &task, None);
    }

    let output = match context.kernel.command_output(&task).await? {
        Some(output) => StoredOutput::Output(output),
        None => {
            StoredOutput::OutputNote("None is kept: only a terminal run or stop has output here, once it has ended.")
        }
    };
    task_reply(context, &task, Some(output))
}

pub(super) async fn cancel(context: &CallContext<'_>, input: TaskInput) -> Result<ToolReply, WorkflowError> {
    let task = context.kernel.cancel(input.task_id).await?;
    task_reply(context, &task, None)
}

fn task_reply(
    context: &CallContext<'_>,
    task: &Task,
    output: Option<StoredOutput>,
) -> Result<ToolReply, WorkflowError> {
    ToolReply::json(&TaskReply { task: task.view(Disclosure::WithPhrase), output, next: context.next_advice(task) })
}

/// Records a judge's answer to one of a task's semantic questions, which are the checks that MELRA cannot make itself.
pub(super) async fn judge(context: &CallContext<'_>, input: JudgeInput) -> Result<ToolReply, WorkflowError> {
    let JudgeInput { task_id, judgement_id, verdict, identity, rationale } = input;
    let opinion = Opinion { judgement_id, verdict, rationale, judge: Judge::Declared(identity) };
    let report = Report { receipt: None, ..context.kernel.judge(task_id, opinion).await? };
    let next = context.next_advice(&report.task);
    ToolReply::json(&report.view(next.as_deref()))
}

/// Returns one receipt by its id, or else all receipts of a task, together with the task's certificate.
pub(super) async fn receipts(kernel: &Kernel, input: ReceiptInput) -> Result<ToolReply, WorkflowError> {
    let ledger = kernel.ledger();
    if let Some(receipt_id) = input.receipt_id {
        let receipt = ledger.receipt(receipt_id).await?;
        let task = kernel.task(receipt.task_id).await?;
        let certificate = ledger.certificate(&task).await?;
        return ToolReply::json(&ReceiptReply { receipts: vec![receipt], certificate });
    }

    let Some(task_id) = input.task_id else {
        return Err(Refusal::InvalidArguments(Problem::new("taskId", "give taskId or receiptId").into()).into());
    };
    let task = match kernel.task(task_id).await {
        Ok(task) => task,
        Err(Refusal::TaskNotFound) => return ToolReply::json(&ReceiptReply::default()),
        Err(refusal) => return Err(refusal.into()),
    };
    let receipts = ledger.receipts(&task).await?;
    let certificate = ledger.certificate(&task).await?;
    ToolReply::json(&ReceiptReply { receipts, certificate })
}
