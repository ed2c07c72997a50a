//! The arguments that each harness tool is listed with. Each type is named after its tool, and has the commonly used
//! fields of the operation that the tool stands for.
//!
//! Doc comments on these types are part of the listed schemas, so notes for readers of the code are plain comments.

#![expect(dead_code, reason = "the types only give schemas; a call's arguments are read as its operation's fields")]

use melra_core::id::TaskId;
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(JsonSchema)]
pub(super) struct ReadFile {
    path: String,
    /// First line, from 1
    offset: Option<u64>,
    /// Lines
    limit: Option<u64>,
    /// If not UTF-8
    charset: Option<String>,
}

#[derive(JsonSchema)]
pub(super) struct ListFiles {
    path: String,
    recursive: Option<bool>,
    glob: Option<String>,
}

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct SearchFiles {
    pattern: String,
    path: Option<String>,
    glob: Option<String>,
    literal: Option<bool>,
    ignore_case: Option<bool>,
    /// Lines around each match
    context: Option<u64>,
}

#[derive(JsonSchema)]
pub(super) struct WriteFile {
    path: String,
    content: String,
}

#[derive(JsonSchema)]
pub(super) struct EditFile {
    path: String,
    edits: Vec<Edit>,
    charset: Option<String>,
}

// One replacement of `edit_file`.
#[derive(JsonSchema)]
struct Edit {
    old: String,
    new: String,
    all: Option<bool>,
}

#[derive(JsonSchema)]
pub(super) struct MoveFile {
    path: String,
    destination: String,
    overwrite: Option<bool>,
}

#[derive(JsonSchema)]
pub(super) struct DeleteFile {
    path: String,
    recursive: Option<bool>,
}

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct UndoChange {
    task_id: TaskId,
}

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct RunCommand {
    command: String,
    args: Option<Vec<String>>,
    cwd: Option<String>,
    /// 30000 by default
    #[schemars(range(min = 100, max = 900_000))]
    timeout_ms: Option<u64>,
}

#[derive(JsonSchema)]
pub(super) struct Browse {
    url: String,
}

// The element of a page that a browser tool acts on.
#[derive(JsonSchema)]
struct Target {
    role: Option<String>,
    name: Option<String>,
    text: Option<String>,
    selector: Option<String>,
}

#[derive(JsonSchema)]
pub(super) struct BrowserRead {
    target: Option<Target>,
}

#[derive(JsonSchema)]
pub(super) struct BrowserClick {
    target: Target,
    /// The page that it must be on
    url: Option<String>,
}

#[derive(JsonSchema)]
pub(super) struct BrowserType {
    target: Target,
    value: String,
    url: Option<String>,
}

#[derive(JsonSchema)]
pub(super) struct Remember {
    key: String,
    value: String,
    tags: Option<Vec<String>>,
}

#[derive(JsonSchema)]
pub(super) struct Recall {
    query: String,
    limit: Option<u64>,
}

// `approve` stands for no operation, so this is the only type here that arguments are read into.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Approve {
    pub task_id: TaskId,
    #[schemars(length(min = 1, max = 200))]
    pub phrase: Option<String>,
    // Whether to wait for an operator's decision, in enforced mode.
    pub wait: Option<bool>,
}
