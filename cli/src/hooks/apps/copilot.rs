//! GitHub Copilot CLI. It gives no id of a call. It can ask on a terminal, but a hook cannot tell whether there is one.
//!
//! A hook in its own file gets camel case and no name of the event. One in Claude Code's settings gets snake case and
//! Claude Code's names of the tools.

use melra_core::task::app_call::{AppOutcome, AppReport};
use serde_json::{Value, json};

use super::{
    Environment, WireError,
    claude_code::ClaudeCode,
    fields::Fields,
    patch,
    tool_shapes::{self, EditFields},
    wire::{EventType, Wire, command_report, plain_report},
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

    /// A subagent has a session of its own.
    fn session<'a>(&self, payload: Fields<'a>) -> Option<&'a str> {
        payload.first_text(&["parentAgentId", "parent_agent_id", "sessionId", "session_id"])
    }

    fn project_folder(&self, _payload: Fields, environment: Environment) -> Option<String> {
        environment("COPILOT_PROJECT_DIR")
    }

    fn tool(&self, name: &str, input: Fields) -> Result<Tool, WireError> {
        match name {
            "bash" | "powershell" | "Bash" => {
                let in_background = input.first_text(&["mode"]) == Some("async") || input.is_true("detach");
                tool_shapes::shell(input, None, in_background)
            }
            // Claude Code's own fields mean that the sender only looks like Copilot.
            "Read" | "Write" | "Edit" if input.has("file_path") && !input.has("path") => ClaudeCode.tool(name, input),
            "view" | "Read" => tool_shapes::read(input, "path"),
            "glob" | "Glob" => in_folders(input, |path| Ok(Tool::List { path, glob: input.optional_name("pattern")? })),
            "grep" | "rg" | "Grep" => in_folders(input, |path| {
                Ok(Tool::Search {
                    path,
                    pattern: input.text("pattern")?.to_owned(),
                    glob: input.optional_name("glob")?,
                })
            }),
            "create" | "Write" => tool_shapes::write(input, "path", "file_text"),
            "Edit" if input.has("input") && !input.has("path") => self.tool("apply_patch", input),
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
            (Some("success"), Tool::Shell { .. }) => return command_report(text.and_then(exit_code_in), text),
            (Some("success"), _) => AppOutcome::Succeeded,
            (Some("failure"), _) => AppOutcome::Failed,
            (Some("denied" | "rejected"), _) => AppOutcome::NotRun,
            _ => AppOutcome::NotGiven,
        };
        plain_report(outcome, text)
    }

    fn encode_denial(&self, reason: &str) -> Value {
        json!({"permissionDecision": "deny", "permissionDecisionReason": reason})
    }
}

/// Reads a tool that looks in the one or more folders of `paths`, which older versions call `path`.
///
/// A list or a search has one folder, so a call with several counts as a read of each.
fn in_folders(input: Fields, in_one: impl Fn(Option<String>) -> Result<Tool, WireError>) -> Result<Tool, WireError> {
    if !input.has("paths") {
        return in_one(input.optional_name("path")?);
    }
    let mut paths = input.names("paths")?;
    if paths.len() <= 1 {
        return in_one(paths.pop());
    }
    if let Some(glob) = input.optional_name("glob")? {
        let filtered: Vec<_> = paths.iter().map(|folder| format!("{folder}/{glob}")).collect();
        paths.extend(filtered);
    }
    Ok(Tool::Read { paths })
}

/// A command that fails is a `success` too. Its text ends with a line like `<shellId: 0 completed with exit code 3>`.
fn exit_code_in(text: &str) -> Option<i32> {
    let note = text.lines().next_back()?.strip_prefix('<')?.strip_suffix('>')?;
    note.rsplit_once(" with exit code ")?.1.parse().ok()
}
