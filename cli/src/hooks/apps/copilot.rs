//! GitHub Copilot CLI. It gives no id of a call.
//!
//! A hook in its own file gets camel case and no name of the event. One in Claude Code's settings gets snake case and
//! Claude Code's names of the tools.

use melra_core::task::app_call::{AppOutcome, AppReport};
use serde_json::{Value, json};

use super::{
    WireError,
    fields::Fields,
    patch,
    tool_shapes::{self, EditFields},
    wire::{EventType, Wire, plain_report},
};
use crate::hooks::tool::Tool;

const EDIT: EditFields = EditFields { path: "path", old: "old_str", new: "new_str", all: "replace_all" };

pub(super) struct Copilot;

impl Wire for Copilot {
    fn event_type(&self, name: &str) -> EventType {
        match name {
            "userPromptSubmitted" => EventType::Prompt,
            "agentStop" => EventType::Stop,
            _ => EventType::from_common_name(name),
        }
    }

    fn tool(&self, name: &str, input: Fields) -> Result<Tool, WireError> {
        match name {
            "bash" | "powershell" | "Bash" => {
                let in_background = input.first_text(&["mode"]) == Some("async") || input.is_true("detach");
                tool_shapes::shell(input, None, in_background)
            }
            "view" | "Read" => tool_shapes::read(input, "path"),
            "glob" | "Glob" => tool_shapes::glob(input, "path"),
            "grep" | "rg" | "Grep" => tool_shapes::search(input, "path", "glob"),
            "create" | "Write" => tool_shapes::write(input, "path", "file_text"),
            "edit" | "Edit" => EDIT.edit(input),
            "apply_patch" => patch::read(input.text("input")?, None),
            "web_fetch" | "WebFetch" => tool_shapes::fetch(input),
            // An MCP tool is `<server>-<tool>`. Servers have hyphens in their names more often than tools do.
            _ => {
                Ok(name.rsplit_once('-').map_or(Tool::Unknown, |(server, tool)| tool_shapes::mcp(server, tool, input)))
            }
        }
    }

    fn called_tool(&self, payload: Fields) -> Result<Tool, WireError> {
        let (name_field, input_field) =
            if payload.has("tool_name") { ("tool_name", "tool_input") } else { ("toolName", "toolArgs") };
        let name = payload.text(name_field)?;
        let input = payload.decoded_object(input_field);
        match payload.first_text(&[input_field]) {
            Some(text) if input.is_empty() && matches!(name, "apply_patch" | "Edit") => patch::read(text, None),
            _ => self.tool(name, Fields::new(&input)),
        }
    }

    fn report(&self, payload: Fields, tool: &Tool) -> AppReport {
        let result = payload.nested(if payload.has("tool_result") { "tool_result" } else { "toolResult" });
        let text = result.first_text(&["textResultForLlm", "text_result_for_llm"]);
        let outcome = match (result.first_text(&["resultType", "result_type"]), tool) {
            (Some("success"), Tool::Shell { .. }) => AppOutcome::NotGiven,
            (Some("success"), _) => AppOutcome::Succeeded,
            (Some("failure"), _) => AppOutcome::Failed,
            (Some("denied" | "rejected"), _) => AppOutcome::NotRun,
            _ => AppOutcome::NotGiven,
        };
        plain_report(outcome, text)
    }

    fn encode_ask(&self, question: &str) -> Value {
        json!({"permissionDecision": "ask", "permissionDecisionReason": question})
    }

    fn encode_denial(&self, reason: &str) -> Value {
        json!({"permissionDecision": "deny", "permissionDecisionReason": reason})
    }
}
