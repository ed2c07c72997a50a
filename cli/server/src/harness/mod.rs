//! The harness tools: plain-named tools for coding agents, such as `read_file` and `run_command`.
//!
//! Each call plans an ordinary task, and executes it at once if policy allows.

mod arguments;
mod execution;
mod inputs;
mod listing;
mod reply;
pub(crate) mod upstream;

use melra_workflows::WorkflowError;
use serde_json::{Map, Value};

use crate::{call::CallContext, reply::ToolReply, tool_names::HarnessTool};
pub(crate) use listing::listed_tools;

/// Runs one call of a harness tool.
pub(crate) async fn call(
    tool: HarnessTool,
    context: CallContext<'_>,
    arguments: Map<String, Value>,
) -> Result<ToolReply, WorkflowError> {
    match &listing::definition(tool).action {
        Some(action) => {
            let submission = arguments::read_submission(tool, *action, arguments, &context.kernel.policy().rules)?;
            execution::plan_and_execute(context, submission).await
        }
        None => Box::pin(execution::approve(context, arguments::read_approval(arguments)?)).await,
    }
}
