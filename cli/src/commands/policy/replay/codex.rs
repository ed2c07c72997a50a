//! Finds the calls in Codex's transcripts. Those have the model's own calls, which Codex rewrites for a hook.

use std::path::PathBuf;

use melra_core::task::summary::shell_word;
use serde::Deserialize;
use serde_json::{json, value::RawValue};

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

/// Reads the folder that a session or a turn starts in.
pub(super) fn folder_in(payload: &RawValue) -> serde_json::Result<Option<PathBuf>> {
    Ok(serde_json::from_str::<Context>(payload.get())?.cwd)
}

pub(super) fn call_in(payload: &RawValue) -> serde_json::Result<Option<RecordedCall>> {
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
        Item::CustomToolCall { call_id, name, input } => command_call(call_id, &name, &input),
        Item::LocalShellCall { call_id, action } => shell_call(call_id, action),
        Item::Other => return Ok(None),
    }))
}

fn shell_call(id: String, arguments: ShellArguments) -> RecordedCall {
    let call = match arguments.command {
        Command::Script(script) => command_call(id, "Bash", &script),
        Command::Words(words) => match words.iter().map(String::as_str).collect::<Vec<_>>().as_slice() {
            ["apply_patch" | "applypatch", patch] => command_call(id, "apply_patch", patch),
            ["bash" | "zsh" | "sh" | "/bin/bash" | "/bin/zsh" | "/bin/sh", "-c" | "-lc", script] => {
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
