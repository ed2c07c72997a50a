//! How the `melra_*` tools appear in `tools/list`: their descriptions, input schemas and hints.

use std::sync::LazyLock;

use melra_core::{input::compact_schema, operation::OperationFields, request::Request};
use rmcp::model::{Tool as ListedTool, ToolAnnotations};
use serde_json::{Map, Value};

use super::inputs::{
    AdvanceInput, BriefArgument, CapabilitiesInput, ControlInput, ExecuteInput, JudgeInput, ReceiptInput, StatusInput,
    TaskInput, WorkflowIdInput, WorkflowPlanInput,
};
use crate::tool_names::Tool;

/// Returns the entries of all `melra_*` tools. Their schemas are built on first use and then shared.
pub(crate) fn listed_tools() -> &'static [ListedTool] {
    static LISTED: LazyLock<Vec<ListedTool>> = LazyLock::new(|| Tool::ALL.iter().copied().map(build_entry).collect());
    &LISTED
}

/// Returns whether the tool has the `brief` argument, which asks for a short reply.
pub(super) fn takes_brief(tool: Tool) -> bool {
    matches!(tool, Tool::Plan | Tool::Execute | Tool::WorkflowAdvance)
}

fn build_entry(tool: Tool) -> ListedTool {
    // Every hint is stated, because a client takes a missing `destructive` or `openWorld` to be true.
    let no_hints = ToolAnnotations::new().read_only(false).destructive(false).idempotent(false).open_world(false);
    let read_only = no_hints.clone().read_only(true).idempotent(true);
    let (hints, mut schema, description) = match tool {
        Tool::Capabilities => (
            read_only,
            compact_schema::<CapabilitiesInput>(),
            "What MELRA can do and its policy. With describe, one part's full schema and an example.",
        ),
        Tool::Plan => (
            no_hints.read_only(true),
            compact_schema::<Request<OperationFields>>(),
            "Check one operation against policy and record it as a task. Nothing runs until melra_execute. \
                 Actions: file list, read, search, stat, hash, write, edit, move, delete, mkdir, and by taskId undo; \
                 terminal run, shell, start, and by jobId status, output, send, stop; http request; memory put, search, \
                 list, delete, clear; system info; mcp list, call. melra_capabilities describes browser, \
                 computer and every field. result_equals compares JSON types too.",
        ),
        Tool::Execute => (
            no_hints.destructive(true).open_world(true),
            compact_schema::<ExecuteInput>(),
            "Run a planned task at most once, verify it, and return output and receipt. \
                 On a recovery_required task it only checks what happened.",
        ),
        Tool::TaskStatus => (read_only, compact_schema::<StatusInput>(), "A task as it now stands."),
        Tool::TaskCancel => (
            no_hints.idempotent(true),
            compact_schema::<TaskInput>(),
            "Withdraw an unstarted task, or tell a running one to stop and then poll its status.",
        ),
        Tool::Receipt => (
            read_only,
            compact_schema::<ReceiptInput>(),
            "The redacted receipts and the certificate, by taskId or receiptId.",
        ),
        Tool::TaskJudge => (
            no_hints.idempotent(true),
            compact_schema::<JudgeInput>(),
            "Answer one semantic question of another's waiting_user task.",
        ),
        Tool::WorkflowPlan => (
            no_hints.read_only(true),
            compact_schema::<WorkflowPlanInput>(),
            "Check a graph of steps against policy and store a run, which melra_workflow_advance starts.",
        ),
        Tool::WorkflowAdvance => (
            no_hints.destructive(true).open_world(true),
            compact_schema::<AdvanceInput>(),
            "Move a run on, each step as a task. No step ever repeats. \
                 Call it until run.status is *_complete, or failed with no compensation awaiting approval.",
        ),
        Tool::WorkflowStatus => (read_only, compact_schema::<WorkflowIdInput>(), "A run as it now stands."),
        Tool::WorkflowCancel => (
            no_hints.idempotent(true),
            compact_schema::<WorkflowIdInput>(),
            "Cancel a run and its steps. Nothing is rolled back.",
        ),
        Tool::WorkflowControl => (
            no_hints.idempotent(true),
            compact_schema::<ControlInput>(),
            "Pause or suspend a run, so no further step starts, resume it, or reopen its failed steps with retry. Runs nothing.",
        ),
    };

    if takes_brief(tool) {
        schema["properties"]["brief"] = compact_schema::<BriefArgument>()["properties"]["brief"].take();
    }
    let schema = if let Value::Object(schema) = schema { schema } else { Map::new() };
    ListedTool::new(tool.name(), description, schema).with_annotations(hints)
}
