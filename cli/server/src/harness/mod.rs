//! Plain-named tools for coding agents. Each plans an ordinary task, and executes it if policy allows.

mod arguments;
mod inputs;
mod reply;
pub(crate) mod upstream;

use std::sync::LazyLock;

use melra_core::{
    evidence::Predicate,
    id::TaskId,
    input::{Problem, Problems, compact_schema},
    named,
    operation::{ActionFields, Kind, Operation, TerminalOp},
    policy::{Mode, commands},
    refusal::Refusal,
    submission::Submission,
    task::{Phase, Task, approval::Answer},
};
use melra_workflows::WorkflowError;
use rmcp::model::ToolAnnotations;
use serde_json::{Map, Value, json};

use crate::call::{Call, Executed, Reply, json, read};
use arguments::{OperationArguments, REPLY_KEYS, is_harmless};
use inputs::*;
use reply::Brief;

const KEY: &str = "idempotencyKey";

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
    /// `None` for the one tool that plans nothing.
    fn action(self) -> Option<ActionFields> {
        let (kind, action) = match self {
            Self::ReadFile => (Kind::File, "read"),
            Self::ListFiles => (Kind::File, "list"),
            Self::SearchFiles => (Kind::File, "search"),
            Self::WriteFile => (Kind::File, "write"),
            Self::EditFile => (Kind::File, "edit"),
            Self::MoveFile => (Kind::File, "move"),
            Self::DeleteFile => (Kind::File, "delete"),
            Self::UndoChange => (Kind::File, "undo"),
            Self::RunCommand => (Kind::Terminal, "run"),
            Self::Browse => (Kind::Browser, "navigate"),
            Self::BrowserRead => (Kind::Browser, "inspect"),
            Self::BrowserClick => (Kind::Browser, "click"),
            Self::BrowserType => (Kind::Browser, "type"),
            Self::Remember => (Kind::Memory, "put"),
            Self::Recall => (Kind::Memory, "search"),
            Self::Approve => return None,
        };
        ActionFields::of(kind, action)
    }

    fn only_reads(self) -> bool {
        self.action().is_some_and(|action| action.only_reads)
    }

    fn describe(self) -> (Value, &'static str) {
        match self {
            Self::ReadFile => {
                (compact_schema::<ReadFile>(), "Read a file or image. If the result has nextOffset, go on from there.")
            }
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
        if matches!(self, Self::Approve | Self::UndoChange) {
            arguments.retain(|name, _| !REPLY_KEYS.contains(&name.as_str()));
        }
        let key = arguments.shift_remove(KEY).filter(|_| !self.only_reads());
        let Some(action) = self.action() else {
            arguments.retain(|name, value| !is_harmless(name, value));
            return approve(call, read!(Approve, arguments.into())).await;
        };
        let submission = self.submission(action, arguments, key).map_err(as_sent)?;
        perform(call, submission).await
    }

    fn submission(
        self,
        action: ActionFields,
        mut arguments: Map<String, Value>,
        key: Option<Value>,
    ) -> Result<Submission, Refusal> {
        arguments.retain(|_, value| !value.is_null());
        self.check_required(&arguments)?;
        if self == Self::SearchFiles {
            arguments.entry("path").or_insert(".".into());
        }
        let OperationArguments { operation, ignored } = arguments::operation(action, arguments)?;
        let mut request = json!({"goal": self.name(), KEY: key});
        request["operation"] = operation.into();
        let mut submission = Submission::read(request)?.ignoring(ignored);
        if let Operation::Terminal(TerminalOp::Run(invocation)) = &submission.request.operation {
            // A search that finds nothing exits with 1, and has not failed.
            let finds_nothing_with_one = commands::is_success(&invocation.command, &invocation.args, 1);
            let evidence =
                if finds_nothing_with_one { Predicate::is_true("success") } else { Predicate::ExitCode { value: 0 } };
            submission.request.required_evidence = vec![evidence];
        }
        Ok(submission)
    }

    fn check_required(self, arguments: &Map<String, Value>) -> Result<(), Problems> {
        static REQUIRED: LazyLock<Vec<Value>> =
            LazyLock::new(|| HarnessTool::ALL.iter().map(|tool| tool.describe().0["required"].take()).collect());
        let required = REQUIRED[self as usize].as_array().into_iter().flatten().filter_map(Value::as_str);
        let missing: Vec<_> =
            required.filter(|name| !arguments.contains_key(*name)).map(|name| Problem::new(name, "required")).collect();
        if missing.is_empty() { Ok(()) } else { Err(Problems(missing)) }
    }
}

/// Names a bad field as the caller did.
fn as_sent(refusal: Refusal) -> Refusal {
    let Refusal::InvalidArguments(Problems(mut problems)) = refusal else { return refusal };
    problems.iter_mut().for_each(|problem| problem.path = problem.path.trim_start_matches("operation.").into());
    Refusal::InvalidArguments(Problems(problems))
}

async fn perform(call: Call<'_>, submission: impl Into<Submission>) -> Result<Reply, WorkflowError> {
    if let Some(asked) = call.person.as_ref().and_then(|person| person.asked_about()) {
        return execute(call, asked, None).await;
    }
    let planned = call.kernel.plan_submission(submission.into()).await.map_err(as_sent)?;
    let task = &planned.task;
    if let Some(report) = call.kernel.fail_if_obstructed(task).await? {
        return json(&Brief::of(&report));
    }
    match task.phase {
        Phase::Held { .. } if task.needs_approval(call.kernel.policy().rules.mode) && !call.will_ask(task) => {
            json(&Brief::held(task, Some(&planned)))
        }
        Phase::Planned | Phase::Held { .. } | Phase::Parked { .. } => execute(call, task.id, None).await,
        // Denied, or brought back by its idempotency key.
        _ => as_it_stands(call, task.clone()).await,
    }
}

/// The reply for a task that this call did not run. A command's has what it printed.
async fn as_it_stands(call: Call<'_>, task: Task) -> Result<Reply, WorkflowError> {
    let result = call.kernel.command_output(&task).await.unwrap_or_default();
    json(&Brief::of(&task.into()).with_result(result))
}

async fn approve(call: Call<'_>, Approve { task_id, phrase }: Approve) -> Result<Reply, WorkflowError> {
    let task = call.kernel.status(task_id).await?;
    match task.challenge().map(|challenge| challenge.approval_id) {
        Some(approval_id) => execute(call, task_id, phrase.map(|phrase| Answer { approval_id, phrase })).await,
        None => json(&Brief::nothing_pending(&task)),
    }
}

async fn execute(call: Call<'_>, id: TaskId, answer: Option<Answer>) -> Result<Reply, WorkflowError> {
    match call.execute(id, answer).await {
        Ok(Executed::Reported(report)) => Ok(json(&Brief::of(&report))?.showing(&report)),
        Ok(Executed::NotApproved(task, why)) => json(&Brief::not_approved(&task, why)),
        Ok(Executed::Asking(question)) => Ok(Reply::Asking(question)),
        // Another call under the same idempotency key got there first.
        Err(Refusal::NotExecutable(_)) => {
            let task = call.kernel.status(id).await?;
            as_it_stands(call, task).await
        }
        Err(refusal) => Err(refusal.into()),
    }
}
