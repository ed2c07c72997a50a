//! The names of the tools that MELRA itself offers, in the order in which they are listed.

use melra_core::named;

// The `melra_*` tools, which every client gets. They plan, execute and inspect tasks and workflow runs.
named!(Tool {
    Capabilities = "melra_capabilities",
    Plan = "melra_plan",
    Execute = "melra_execute",
    TaskStatus = "melra_task_status",
    TaskCancel = "melra_task_cancel",
    Receipt = "melra_receipt",
    TaskJudge = "melra_task_judge",
    WorkflowPlan = "melra_workflow_plan",
    WorkflowAdvance = "melra_workflow_advance",
    WorkflowStatus = "melra_workflow_status",
    WorkflowCancel = "melra_workflow_cancel",
    WorkflowControl = "melra_workflow_control",
});

// The optional tools for coding agents ("harnesses"). Each plans a task and executes it in one call.
named!(HarnessTool {
    ReadFile = "read_file",
    ListFiles = "list_files",
    SearchFiles = "search_files",
    WriteFile = "write_file",
    EditFile = "edit_file",
    MoveFile = "move_file",
    DeleteFile = "delete_file",
    UndoChange = "undo_change",
    RunCommand = "run_command",
    Browse = "browse",
    BrowserRead = "browser_read",
    BrowserClick = "browser_click",
    BrowserType = "browser_type",
    Remember = "remember",
    Recall = "recall",
    Approve = "approve",
});
