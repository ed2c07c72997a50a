//! Tables of payloads and what they are read as.
//!
//! Those of Cursor and VS Code follow the apps' documentation. The others follow what the real apps sent.

mod answers;
mod events;
mod patches;
mod reports;
mod tools;

use serde_json::{Value, json};

use super::{WireError, read_event_in_environment};
use crate::hooks::{
    app::HookApp::{self, *},
    event::{EventKind, HookEvent, ToolCall},
    tool::Tool,
};

const TIME: &str = "2026-01-01T00:00:00.000Z";

/// Builds a payload from what `app` sends with every event, and `fields`. Copilot's is in Claude Code's spelling.
fn payload(app: HookApp, event: &str, fields: Value) -> Value {
    let own_fields = match app {
        ClaudeCode => json!({"transcript_path": "/t", "permission_mode": "default"}),
        Codex => json!({"transcript_path": null, "turn_id": "t", "model": "m", "permission_mode": "default"}),
        OpenCode => json!({}),
        Gemini | VsCode => json!({"transcript_path": "/t", "timestamp": TIME}),
        Copilot => json!({"timestamp": TIME}),
        Qwen => json!({"transcript_path": "/t", "timestamp": TIME, "permission_mode": "default"}),
        Cursor => json!({"conversation_id": "s", "session_id": null, "cursor_version": "3", "workspace_roots": ["/w"]}),
    };
    let mut payload = json!({"session_id": "s", "cwd": "/w/src", "hook_event_name": event, "added_later": [1]});
    for (name, value) in [own_fields, fields].iter().flat_map(|object| object.as_object().unwrap()) {
        payload[name] = value.clone();
    }
    payload
}

fn before_payload(app: HookApp, name: &str, input: Value) -> Value {
    let event = match app {
        Gemini => "BeforeTool",
        Cursor => "preToolUse",
        _ => "PreToolUse",
    };
    let mut fields = json!({"tool_name": name, "tool_input": input});
    if !matches!(app, Gemini | Copilot) {
        fields["tool_use_id"] = "1".into();
    }
    payload(app, event, fields)
}

fn read(installed_for: HookApp, payload: &Value) -> Result<HookEvent, WireError> {
    read_with_variables(installed_for, payload, &[])
}

fn read_with_variables(app: HookApp, payload: &Value, variables: &[(&str, &str)]) -> Result<HookEvent, WireError> {
    let environment = |name: &str| Some(variables.iter().find(|variable| variable.0 == name)?.1.to_owned());
    read_event_in_environment(app, None, payload.to_string().as_bytes(), &environment)
}

#[track_caller]
fn call_of(event: HookEvent) -> ToolCall {
    match event.kind {
        EventKind::Before { call, .. } | EventKind::After { call, .. } => call,
        other => panic!("{other:?} is not about a call"),
    }
}

fn tool_of(app: HookApp, name: &str, input: Value) -> Result<Tool, WireError> {
    read(app, &before_payload(app, name, input)).map(|event| call_of(event).tool)
}

/// Writes a tool on one line, so that a table's rows stay short.
fn describe(tool: &Tool) -> String {
    let part =
        |label: &str, text: &Option<String>| text.as_ref().map(|text| format!(" {label} {text}")).unwrap_or_default();
    match tool {
        Tool::Shell { script, folder, in_background } => {
            format!("{} {script}{}", if *in_background { "start" } else { "run" }, part("in", folder))
        }
        Tool::Read { paths } => format!("read {}", paths.join(", ")),
        Tool::List { path, glob } => format!("list{}{}", part("in", path), part("matching", glob)),
        Tool::Search { path, pattern, glob } => {
            format!("search {pattern}{}{}", part("in", path), part("matching", glob))
        }
        Tool::Write { path, content } => format!("write {path}: {content}"),
        Tool::Edit { path, edits } => edits.iter().fold(format!("edit {path}:"), |text, edit| {
            format!("{text} {}{}>{}", if edit.all { "all " } else { "" }, edit.old, edit.new)
        }),
        Tool::Delete { path } => format!("delete {path}"),
        Tool::Patch { files, .. } => {
            files.iter().map(|file| format!("{} {}", file.change, file.path)).collect::<Vec<_>>().join(", ")
        }
        Tool::Fetch { urls } => format!("fetch {}", urls.join(", ")),
        Tool::Mcp { server, tool, arguments } => format!("mcp {server}/{tool} {}", json!(arguments)),
        Tool::Unknown => "unknown".into(),
    }
}
