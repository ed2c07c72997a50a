//! Defines each harness tool: the action that it stands for, and how it appears in `tools/list`.
//!
//! The definitions, with their JSON Schemas, are built on first use and then shared by all calls.
//!
//! The harness tools are the plain-named ones for coding agents, such as `read_file`.

use std::sync::{LazyLock, OnceLock};

use melra_core::{
    input::compact_schema,
    operation::{ActionFields, Kind},
    policy::{Mode, Rules},
};
use rmcp::model::{Tool as ListedTool, ToolAnnotations};
use schemars::JsonSchema;
use serde_json::{Map, Value, json};

use super::inputs::{
    Approve, Browse, BrowserClick, BrowserRead, BrowserType, DeleteFile, EditFile, ListFiles, MoveFile, ReadFile,
    Recall, Remember, RunCommand, SearchFiles, UndoChange, WriteFile,
};
use crate::tool_names::HarnessTool;

/// The name of the argument that every tool which makes a change takes besides its action's fields.
pub(super) const IDEMPOTENCY_KEY: &str = "idempotencyKey";

/// What one harness tool does and takes.
pub(super) struct ToolDefinition {
    /// The action that the tool plans, or `None` for `approve`, which plans nothing.
    pub action: Option<ActionFields>,
    /// The arguments that the tool's schema marks as required.
    pub required_arguments: Vec<String>,
    schema: Map<String, Value>,
    description: &'static str,
}

impl ToolDefinition {
    /// Defines a tool whose listed arguments are the fields of `Input`.
    fn new<Input: JsonSchema>(action: Option<ActionFields>, description: &'static str) -> Self {
        let schema = compact_schema::<Input>();
        let required = schema["required"].as_array().into_iter().flatten();
        let required_arguments = required.filter_map(Value::as_str).map(String::from).collect();
        let schema = if let Value::Object(schema) = schema { schema } else { Map::new() };
        Self { action, required_arguments, schema, description }
    }
}

pub(super) fn definition(tool: HarnessTool) -> &'static ToolDefinition {
    static DEFINITIONS: LazyLock<Vec<ToolDefinition>> =
        LazyLock::new(|| HarnessTool::ALL.iter().copied().map(define).collect());
    // `ALL` lists the variants in the order of their declaration, so a variant is its own index.
    &DEFINITIONS[tool as usize]
}

/// Returns the entries of all harness tools, as a server with these rules lists them.
pub(crate) fn listed_tools(rules: &Rules) -> &'static [ListedTool] {
    /// The lists by whether the mode is enforced, and then by whether there is a shell.
    static LISTS: [[OnceLock<Vec<ListedTool>>; 2]; 2] = [const { [const { OnceLock::new() }; 2] }; 2];
    let list = &LISTS[usize::from(rules.mode == Mode::Enforced)][usize::from(rules.has_shell())];
    list.get_or_init(|| HarnessTool::ALL.iter().map(|tool| build_entry(*tool, rules.mode, rules.has_shell())).collect())
}

fn define(tool: HarnessTool) -> ToolDefinition {
    let file = |action| ActionFields::find(Kind::File, action);
    let terminal = |action| ActionFields::find(Kind::Terminal, action);
    let browser = |action| ActionFields::find(Kind::Browser, action);
    let memory = |action| ActionFields::find(Kind::Memory, action);
    match tool {
        HarnessTool::ReadFile => ToolDefinition::new::<ReadFile>(
            file("read"),
            "Read a file or image. If the result has nextOffset, go on from there.",
        ),
        HarnessTool::ListFiles => {
            ToolDefinition::new::<ListFiles>(file("list"), "List a folder, or the paths below it that match glob.")
        }
        HarnessTool::SearchFiles => {
            ToolDefinition::new::<SearchFiles>(file("search"), "Search by regex the files that git does not ignore.")
        }
        HarnessTool::WriteFile => ToolDefinition::new::<WriteFile>(file("write"), "Create or replace a whole file."),
        HarnessTool::EditFile => ToolDefinition::new::<EditFile>(
            file("edit"),
            "Replace exact text in a file. Each old must match once, unless all is set.",
        ),
        HarnessTool::MoveFile => ToolDefinition::new::<MoveFile>(file("move"), "Move or rename a file or folder."),
        HarnessTool::DeleteFile => {
            ToolDefinition::new::<DeleteFile>(file("delete"), "Delete a file, or with recursive a folder.")
        }
        HarnessTool::UndoChange => ToolDefinition::new::<UndoChange>(file("undo"), "Take back a change to files."),
        HarnessTool::RunCommand => {
            ToolDefinition::new::<RunCommand>(terminal("run"), "Run one program to its end. There is no shell.")
        }
        HarnessTool::Browse => {
            ToolDefinition::new::<Browse>(browser("navigate"), "Open a page, and get its text and elements.")
        }
        HarnessTool::BrowserRead => {
            ToolDefinition::new::<BrowserRead>(browser("inspect"), "Read the open page, or one element.")
        }
        HarnessTool::BrowserClick => ToolDefinition::new::<BrowserClick>(browser("click"), "Click an element."),
        HarnessTool::BrowserType => ToolDefinition::new::<BrowserType>(browser("type"), "Type into an element."),
        HarnessTool::Remember => {
            ToolDefinition::new::<Remember>(memory("put"), "Keep a note for later work in this workspace.")
        }
        HarnessTool::Recall => ToolDefinition::new::<Recall>(memory("search"), "Search the notes that were kept."),
        HarnessTool::Approve => {
            ToolDefinition::new::<Approve>(None, "Run a task that awaited approval, once the person agrees.")
        }
    }
}

fn build_entry(tool: HarnessTool, mode: Mode, has_shell: bool) -> ListedTool {
    let ToolDefinition { action, schema, description, .. } = definition(tool);
    let only_reads = action.is_some_and(|action| action.only_reads);
    let takes_command_line = tool == HarnessTool::RunCommand && has_shell;
    let description = if takes_command_line { "Run a bash command line to its end." } else { *description };

    let mut schema = schema.clone();
    if let Some(Value::Object(properties)) = schema.get_mut("properties") {
        // In enforced mode no phrase approves a task, and only there is an operator waited for.
        if tool == HarnessTool::Approve {
            properties.shift_remove(if mode == Mode::Enforced { "phrase" } else { "wait" });
        }
        if takes_command_line {
            properties.shift_remove("args");
            properties.insert("network".into(), json!({"type": "boolean"}));
        }
        if tool != HarnessTool::Approve && !only_reads {
            properties.insert(IDEMPOTENCY_KEY.into(), json!({"type": "string"}));
        }
    }

    // `approve` may run a task of any kind.
    let is_open_world = action.is_none_or(|action| matches!(action.kind, Kind::Terminal | Kind::Browser));
    let hints = ToolAnnotations::new().open_world(is_open_world);
    let hints = if only_reads { hints.read_only(true) } else { hints.destructive(tool != HarnessTool::Remember) };
    ListedTool::new(tool.name(), description, schema).with_annotations(hints)
}
