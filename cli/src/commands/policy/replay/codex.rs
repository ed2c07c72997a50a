//! Finds the calls in Codex's transcripts, and rewrites them as Codex does for a hook.
//!
//! A transcript has what the model asked for, and in later versions also what was done. Some models call tools from
//! JavaScript, and only the second shows those calls.

use std::{collections::BTreeMap, path::PathBuf};

use melra_core::task::summary::shell_word;
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};
use url::Url;

use super::transcript::RecordedCall;
use crate::hooks::{app::HookApp, apps::read_tool};

#[derive(Deserialize)]
struct Context {
    cwd: Option<PathBuf>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Item {
    FunctionCall {
        call_id: String,
        /// The server of an MCP tool, as `mcp__<server>`.
        namespace: Option<String>,
        name: String,
        arguments: String,
    },
    CustomToolCall {
        call_id: String,
        name: String,
        input: String,
    },
    LocalShellCall {
        call_id: String,
        action: ShellArguments,
    },
    #[serde(other)]
    Other,
}

/// The arguments of each of the shell tools that versions of Codex have had.
#[derive(Deserialize)]
struct ShellArguments {
    #[serde(alias = "cmd")]
    command: Command,
    #[serde(alias = "working_directory")]
    workdir: Option<PathBuf>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Command {
    Script(String),
    Words(Vec<String>),
}

#[derive(Deserialize)]
struct PatchArguments {
    input: String,
}

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(rename = "type")]
    event_type: String,
    #[serde(borrow)]
    item: Option<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(tag = "type")]
enum CompletedItem {
    CommandExecution {
        id: String,
        command: Command,
        cwd: String,
        source: Option<String>,
    },
    FileChange {
        id: String,
        changes: BTreeMap<String, FileChange>,
    },
    McpToolCall {
        id: String,
        server: String,
        tool: String,
        #[serde(default)]
        arguments: Value,
    },
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum FileChange {
    Add,
    Update { move_path: Option<String> },
    Delete,
}

/// Reads the folder that a session or a turn starts in.
pub(super) fn folder_in(payload: &RawValue) -> serde_json::Result<Option<PathBuf>> {
    Ok(serde_json::from_str::<Context>(payload.get())?.cwd)
}

/// Reads a call that the model asked for.
pub(super) fn requested_call_in(payload: &RawValue) -> serde_json::Result<Option<RecordedCall>> {
    Ok(Some(match serde_json::from_str(payload.get())? {
        Item::FunctionCall { call_id, namespace: Some(server), name, arguments } if server.starts_with("mcp__") => {
            hook_call(call_id, &format!("{}__{name}", server.trim_end_matches('_')), &arguments)
        }
        Item::FunctionCall { call_id, name, arguments, .. } => match name.as_str() {
            "exec_command" | "shell_command" | "shell" | "container.exec" => {
                shell_call(call_id, serde_json::from_str(&arguments)?)
            }
            "apply_patch" => command_call(call_id, &name, &serde_json::from_str::<PatchArguments>(&arguments)?.input),
            _ => hook_call(call_id, &name, &arguments),
        },
        // This is JavaScript, for which no hook fires.
        Item::CustomToolCall { name, .. } if name == "exec" => return Ok(None),
        Item::CustomToolCall { call_id, name, input } => command_call(call_id, &name, &input),
        Item::LocalShellCall { call_id, action } => shell_call(call_id, action),
        Item::Other => return Ok(None),
    }))
}

/// Reads a call that was carried out. It has the id of the requested call, if there was one.
pub(super) fn completed_call_in(payload: &RawValue) -> serde_json::Result<Option<RecordedCall>> {
    let event: Event = serde_json::from_str(payload.get())?;
    let Some(item) = event.item.filter(|_| event.event_type == "item_completed") else { return Ok(None) };
    Ok(Some(match serde_json::from_str(item.get())? {
        CompletedItem::CommandExecution { id, command, cwd, source } => {
            // No hook fires for the person's own command, or for input to a command that is running.
            if matches!(source.as_deref(), Some("user_shell" | "unified_exec_interaction")) {
                return Ok(None);
            }
            let from_url = Url::parse(&cwd).ok().and_then(|url| url.to_file_path().ok());
            shell_call(id, ShellArguments { command, workdir: Some(from_url.unwrap_or_else(|| cwd.into())) })
        }
        CompletedItem::FileChange { id, changes } => {
            command_call(id, "apply_patch", &changes.iter().map(patch_header).collect::<String>())
        }
        CompletedItem::McpToolCall { id, server, tool, arguments } => {
            hook_call(id, &format!("mcp__{server}__{tool}"), &arguments.to_string())
        }
        CompletedItem::Other => return Ok(None),
    }))
}

fn patch_header((path, change): (&String, &FileChange)) -> String {
    match change {
        FileChange::Add => format!("*** Add File: {path}\n"),
        FileChange::Update { move_path: None } => format!("*** Update File: {path}\n"),
        FileChange::Update { move_path: Some(to) } => format!("*** Update File: {path}\n*** Move to: {to}\n"),
        FileChange::Delete => format!("*** Delete File: {path}\n"),
    }
}

fn shell_call(id: String, arguments: ShellArguments) -> RecordedCall {
    let call = match arguments.command {
        Command::Script(script) => command_call(id, "Bash", &script),
        Command::Words(words) => match words.iter().map(String::as_str).collect::<Vec<_>>().as_slice() {
            ["apply_patch" | "applypatch", patch] => command_call(id, "apply_patch", patch),
            [shell, "-c" | "-lc", script] if matches!(shell.rsplit('/').next(), Some("bash" | "zsh" | "sh")) => {
                command_call(id, "Bash", script)
            }
            words => command_call(id, "Bash", &words.iter().map(|word| shell_word(word)).collect::<Vec<_>>().join(" ")),
        },
    };
    RecordedCall { folder: arguments.workdir, ..call }
}

/// A hook gets both a script and a patch as `command`.
fn command_call(id: String, hook_name: &str, command: &str) -> RecordedCall {
    hook_call(id, hook_name, &json!({"command": command}).to_string())
}

fn hook_call(id: String, hook_name: &str, input: &str) -> RecordedCall {
    RecordedCall { id, tool_name: hook_name.into(), tool: read_tool(HookApp::Codex, hook_name, input), folder: None }
}
