//! Plain-named tools for coding agents. Each plans an ordinary task, and executes it if policy allows.

mod inputs;
mod reply;
pub(crate) mod upstream;

use melra_core::{
    evidence::Predicate,
    input::{Problems, compact_schema},
    named,
    operation::{Operation, TerminalOp},
    policy::Mode,
    refusal::Refusal,
    request::Request,
    task::{Phase, approval::Answer},
};
use melra_workflows::WorkflowError;
use rmcp::model::ToolAnnotations;
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::call::{Call, Executed, Reply, json, read};
use inputs::*;
use reply::Brief;

const KEY: &str = "idempotencyKey";
/// A command's own timeout comes this much before its task's budget, so that the error names it.
const BUDGET_MARGIN_MS: u64 = 5000;
const LONGEST_BUDGET_MS: u64 = 900_000;

pub(crate) const INSTRUCTIONS: &str = "\n\nFor everyday work, the plain-named tools plan and execute in one call.";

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

impl HarnessTool {
    fn only_reads(self) -> bool {
        matches!(
            self,
            Self::ReadFile | Self::ListFiles | Self::SearchFiles | Self::Recall | Self::Browse | Self::BrowserRead
        )
    }

    fn describe(self) -> (Value, &'static str) {
        match self {
            Self::ReadFile => (compact_schema::<ReadFile>(), "Read a text file, or a range of its lines."),
            Self::ListFiles => (compact_schema::<ListFiles>(), "List a folder, or the paths below it that match glob."),
            Self::SearchFiles => {
                (compact_schema::<SearchFiles>(), "Search by regex the files that git does not ignore.")
            }
            Self::WriteFile => (compact_schema::<WriteFile>(), "Create or replace a whole file."),
            Self::EditFile => (
                compact_schema::<EditFile>(),
                "Replace exact text in a file. Each old must match once, unless all is set.",
            ),
            Self::MoveFile => (compact_schema::<MoveFile>(), "Move or rename a file or folder."),
            Self::DeleteFile => (compact_schema::<DeleteFile>(), "Delete a file, or with recursive a folder."),
            Self::UndoChange => (compact_schema::<UndoChange>(), "Take back a file change."),
            Self::RunCommand => (compact_schema::<RunCommand>(), "Run one program to its end. There is no shell."),
            Self::Browse => (compact_schema::<Browse>(), "Open a page, and get its text and elements."),
            Self::BrowserRead => (compact_schema::<BrowserRead>(), "Read the open page, or one element."),
            Self::BrowserClick => (compact_schema::<BrowserClick>(), "Click an element."),
            Self::BrowserType => (compact_schema::<BrowserType>(), "Type into an element."),
            Self::Remember => (compact_schema::<Remember>(), "Keep a note for later work in this workspace."),
            Self::Recall => (compact_schema::<Recall>(), "Search the notes that were kept."),
            Self::Approve => {
                (compact_schema::<Approve>(), "Run a task that awaited approval, once the person has agreed.")
            }
        }
    }

    pub(crate) fn listing(self, mode: Mode) -> rmcp::model::Tool {
        let (mut schema, description) = self.describe();
        match (self, schema["properties"].as_object_mut()) {
            (Self::Approve, Some(properties)) if mode == Mode::Enforced => drop(properties.shift_remove("phrase")),
            (Self::Approve, _) | (_, None) => {}
            (_, Some(_)) if self.only_reads() => {}
            (_, Some(properties)) => drop(properties.insert(KEY.into(), json!({"type": "string"}))),
        }
        let hints = ToolAnnotations::new()
            .open_world(matches!(self, Self::RunCommand | Self::Approve) || self.name().starts_with("browse"));
        let hints = if self.only_reads() { hints.read_only(true) } else { hints.destructive(self != Self::Remember) };
        let schema = if let Value::Object(schema) = schema { schema } else { Map::new() };
        rmcp::model::Tool::new(self.name(), description, schema).with_annotations(hints)
    }

    pub(crate) async fn call(self, call: Call<'_>, mut arguments: Map<String, Value>) -> Result<Reply, WorkflowError> {
        let key = arguments.shift_remove(KEY).filter(|_| !self.only_reads());
        // Models add what their usual tools take, such as a description.
        let (schema, _) = self.describe();
        arguments.retain(|name, _| schema["properties"].get(name).is_some());
        let arguments = Value::from(arguments);
        let operation = match self {
            Self::ReadFile => operation("file", "read", read!(ReadFile, arguments)),
            Self::ListFiles => operation("file", "list", read!(ListFiles, arguments)),
            Self::SearchFiles => operation("file", "search", read!(SearchFiles, arguments)),
            Self::WriteFile => operation("file", "write", read!(WriteFile, arguments)),
            Self::EditFile => operation("file", "edit", read!(EditFile, arguments)),
            Self::MoveFile => operation("file", "move", read!(MoveFile, arguments)),
            Self::DeleteFile => operation("file", "delete", read!(DeleteFile, arguments)),
            Self::UndoChange => operation("file", "undo", read!(UndoChange, arguments)),
            Self::RunCommand => operation("terminal", "run", read!(RunCommand, arguments)),
            Self::Browse => operation("browser", "navigate", read!(Browse, arguments)),
            Self::BrowserRead => operation("browser", "inspect", read!(BrowserRead, arguments)),
            Self::BrowserClick => operation("browser", "click", read!(BrowserClick, arguments)),
            Self::BrowserType => operation("browser", "type", read!(BrowserType, arguments)),
            Self::Remember => operation("memory", "put", read!(Remember, arguments)),
            Self::Recall => operation("memory", "search", read!(Recall, arguments)),
            Self::Approve => return approve(call, read!(Approve, arguments)).await,
        };
        perform(call, self.request(operation, key)?).await
    }

    fn request(self, operation: Value, key: Option<Value>) -> Result<Request, Refusal> {
        let request = Request::read(json!({"goal": self.name(), "operation": operation, KEY: key}));
        let mut request = request.map_err(as_sent)?;
        if let Operation::Terminal(TerminalOp::Run(invocation)) = &request.operation {
            let budget = &mut request.budget.max_duration_ms;
            *budget = (invocation.timeout_ms + BUDGET_MARGIN_MS).clamp(*budget, LONGEST_BUDGET_MS);
            request.required_evidence = vec![Predicate::ExitCode { value: 0 }];
        }
        Ok(request)
    }
}

fn operation(kind: &str, action: &str, fields: impl Serialize) -> Value {
    let mut operation = json!(fields);
    (operation["kind"], operation["action"]) = (kind.into(), action.into());
    operation
}

/// Names a bad field as the caller did.
fn as_sent(refusal: Refusal) -> Refusal {
    let Refusal::InvalidArguments(Problems(mut problems)) = refusal else { return refusal };
    problems.iter_mut().for_each(|problem| problem.path = problem.path.trim_start_matches("operation.").into());
    Refusal::InvalidArguments(Problems(problems))
}

async fn perform(call: Call<'_>, request: Request) -> Result<Reply, WorkflowError> {
    if let Some(asked) = call.person.as_ref().and_then(|person| person.asked_about()) {
        return execute(call, asked, None).await;
    }
    let planned = call.kernel.plan(request).await?;
    let task = &planned.task;
    if let Some(report) = call.kernel.fail_if_obstructed(task).await? {
        return json(&Brief::of(&report));
    }
    match task.phase {
        Phase::Held { .. } if task.needs_approval(call.kernel.policy().rules.mode) && !call.will_ask(task) => {
            json(&Brief::held(task, planned.outlook().undoable))
        }
        Phase::Planned | Phase::Held { .. } | Phase::Parked { .. } => execute(call, task.id, None).await,
        // Denied, or brought back by its idempotency key.
        _ => json(&Brief::of(&task.clone().into())),
    }
}

async fn approve(call: Call<'_>, Approve { task_id, phrase }: Approve) -> Result<Reply, WorkflowError> {
    let task = call.kernel.status(task_id).await?;
    match task.challenge().map(|challenge| challenge.approval_id) {
        Some(approval_id) => execute(call, task_id, phrase.map(|phrase| Answer { approval_id, phrase })).await,
        None => json(&Brief::nothing_pending(&task)),
    }
}

async fn execute(call: Call<'_>, id: melra_core::id::TaskId, answer: Option<Answer>) -> Result<Reply, WorkflowError> {
    match call.execute(id, answer).await {
        Ok(Executed::Reported(report)) => Ok(json(&Brief::of(&report))?.showing(&report)),
        Ok(Executed::NotApproved(task)) => json(&Brief::not_approved(&task)),
        Ok(Executed::Asking(question)) => Ok(Reply::Asking(question)),
        // Another call under the same idempotency key got there first.
        Err(Refusal::NotExecutable(_)) => json(&Brief::of(&call.kernel.status(id).await?.into())),
        Err(refusal) => Err(refusal.into()),
    }
}
