//! Cursor, from its documentation. It accepts `ask` before a tool and does not enforce it, so it cannot ask.

use melra_core::task::app_call::{AppOutcome, AppReport};
use serde_json::{Value, json};

use super::{
    Environment, WireError,
    claude_code::ClaudeCode,
    fields::Fields,
    tool_shapes,
    wire::{EventType, Wire, command_report, failure_outcome, plain_report},
};
use crate::hooks::{event::EventKind, tool::Tool};

/// Cursor names an MCP tool without its server.
const UNNAMED_SERVER: &str = "unknown";

pub(super) struct Cursor;

impl Wire for Cursor {
    /// `beforeShellExecution` and its like repeat `preToolUse` without the id of the call, so they are not read.
    fn event_type(&self, name: &str) -> EventType {
        match name {
            "beforeSubmitPrompt" => EventType::Prompt,
            _ => EventType::from_common_name(name),
        }
    }

    fn session<'a>(&self, payload: Fields<'a>) -> Option<&'a str> {
        payload.first_text(&["conversation_id", "session_id"])
    }

    fn project_folder(&self, payload: Fields, _environment: Environment) -> Option<String> {
        payload.names("workspace_roots").ok()?.into_iter().next()
    }

    fn tool(&self, name: &str, input: Fields) -> Result<Tool, WireError> {
        if let Some(tool) = name.strip_prefix("MCP:") {
            return Ok(tool_shapes::mcp(UNNAMED_SERVER, tool, input));
        }
        match name {
            "Shell" => {
                let folder = input.optional_name("working_directory")?.or(input.optional_name("cwd")?);
                tool_shapes::shell(input, folder, false)
            }
            "Delete" => Ok(Tool::Delete { path: input.name("file_path")? }),
            "Grep" if input.has("file_path") => tool_shapes::search(input, "file_path", "glob"),
            // `Write` also stands for an edit.
            "Write" if !input.has("content") && input.has("old_string") => ClaudeCode.tool("Edit", input),
            _ => ClaudeCode.tool(name, input),
        }
    }

    fn called_tool(&self, payload: Fields) -> Result<Tool, WireError> {
        self.tool(payload.text("tool_name")?, Fields::new(&payload.decoded_object("tool_input")))
    }

    fn report(&self, payload: Fields, tool: &Tool) -> AppReport {
        if !matches!(tool, Tool::Shell { .. }) {
            return plain_report(AppOutcome::Succeeded, None);
        }
        let object = payload.decoded_object("tool_output");
        let output = Fields::new(&object);
        let stderr = output.first_text(&["stderr"]).unwrap_or_default().to_owned();
        AppReport { stderr, ..command_report(output.integer("exitCode"), output.first_text(&["stdout", "output"])) }
    }

    fn failure_report(&self, payload: Fields, _tool: &Tool) -> AppReport {
        let outcome = match payload.first_text(&["failure_type"]) {
            Some("permission_denied") => AppOutcome::NotRun,
            Some("timeout") => AppOutcome::Interrupted,
            _ => failure_outcome(payload),
        };
        plain_report(outcome, payload.first_text(&["error_message"]))
    }

    /// With `failClosed`, the editor takes silence for a failed hook and blocks.
    fn encode_pass(&self, event: &EventKind) -> Option<Value> {
        Some(match event {
            EventKind::Before { .. } => json!({"permission": "allow"}),
            EventKind::Prompt { .. } => json!({"continue": true}),
            _ => json!({}),
        })
    }

    fn encode_denial(&self, reason: &str) -> Value {
        json!({"permission": "deny", "user_message": reason, "agent_message": reason})
    }
}
