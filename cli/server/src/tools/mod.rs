//! The `melra_*` tools. This file checks a call's arguments and hands them to the function for its tool.

mod brief;
mod inputs;
mod listing;
mod task;
mod workflow;

use melra_core::{input::Problems, submission::Submission};
use melra_workflows::WorkflowError;
use serde_json::{Map, Value};

use crate::{
    call::{CallContext, read_input},
    capabilities,
    reply::ToolReply,
    tool_names::Tool,
};
use inputs::{
    AdvanceInput, BriefArgument, CapabilitiesInput, ControlInput, ExecuteInput, JudgeInput, ReceiptInput, StatusInput,
    TaskInput, WorkflowIdInput, WorkflowPlanInput,
};
pub(crate) use listing::listed_tools;

/// Runs one call of a `melra_*` tool.
///
/// Every tool fails with a `WorkflowError`, even one that is about a single task. That type also wraps the `Refusal` of
/// a task, so it is the one type that holds the errors of all the tools.
pub(crate) async fn call(
    tool: Tool,
    context: CallContext<'_>,
    mut arguments: Map<String, Value>,
) -> Result<ToolReply, WorkflowError> {
    let brief_argument = take_brief_argument(tool, &mut arguments)?;
    let is_brief = brief_argument.unwrap_or(context.brief_by_default);
    let kernel = context.kernel;
    let arguments = Value::from(arguments);

    // Each future is boxed, so that a call allocates and copies only that of its own tool.
    match tool {
        Tool::Capabilities => match read_input!(CapabilitiesInput, arguments)?.describe {
            Some(topic) => ToolReply::json(&topic.describe()),
            None => ToolReply::json(&capabilities::overview(kernel, context.offers_harness_tools).await?),
        },
        Tool::Plan => Box::pin(task::plan(&context, Submission::read(arguments)?, is_brief)).await,
        Tool::Execute => Box::pin(task::execute(&context, read_input!(ExecuteInput, arguments)?, is_brief)).await,
        Tool::TaskStatus => Box::pin(task::status(&context, read_input!(StatusInput, arguments)?)).await,
        Tool::TaskCancel => Box::pin(task::cancel(&context, read_input!(TaskInput, arguments)?)).await,
        Tool::Receipt => Box::pin(task::receipts(kernel, read_input!(ReceiptInput, arguments)?)).await,
        Tool::TaskJudge => Box::pin(task::judge(&context, read_input!(JudgeInput, arguments)?)).await,
        Tool::WorkflowPlan => Box::pin(workflow::plan(kernel, read_input!(WorkflowPlanInput, arguments)?)).await,
        Tool::WorkflowAdvance => {
            Box::pin(workflow::advance(&context, read_input!(AdvanceInput, arguments)?, is_brief)).await
        }
        Tool::WorkflowStatus => Box::pin(workflow::status(kernel, read_input!(WorkflowIdInput, arguments)?)).await,
        Tool::WorkflowCancel => Box::pin(workflow::cancel(kernel, read_input!(WorkflowIdInput, arguments)?)).await,
        Tool::WorkflowControl => Box::pin(workflow::control(kernel, read_input!(ControlInput, arguments)?)).await,
    }
}

/// Removes and reads the `brief` argument, which asks for a short reply with only what the next call needs. Returns
/// `None` if the call does not set the argument, or the tool does not take it.
///
/// The argument is removed because it shapes only the reply, and must not become part of what is planned or run.
fn take_brief_argument(tool: Tool, arguments: &mut Map<String, Value>) -> Result<Option<bool>, Problems> {
    if !listing::takes_brief(tool) {
        return Ok(None);
    }
    let Some(entry) = arguments.shift_remove_entry("brief") else { return Ok(None) };
    Ok(read_input!(BriefArgument, Value::from_iter([entry]))?.brief)
}
