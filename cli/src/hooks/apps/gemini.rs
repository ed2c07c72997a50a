//! Gemini CLI. It gives no id of a call.

use melra_core::task::app_call::{AppOutcome, AppReport};
use serde_json::{Value, json};

use super::{
    Environment, WireError,
    claude_code::EDIT,
    fields::Fields,
    tool_shapes::{self, EditFields},
    wire::{EventType, Wire, command_report, plain_report},
};
use crate::hooks::tool::Tool;

const REPLACE: EditFields = EditFields { all: "allow_multiple", ..EDIT };

pub(super) struct Gemini;

/// Reads the names of events that no other app has.
pub(super) fn own_event_type(name: &str) -> Option<EventType> {
    match name {
        "BeforeAgent" => Some(EventType::Prompt),
        "BeforeTool" => Some(EventType::Before),
        "AfterTool" => Some(EventType::After),
        "AfterAgent" => Some(EventType::Stop),
        _ => None,
    }
}

impl Wire for Gemini {
    fn event_type(&self, name: &str) -> EventType {
        own_event_type(name).unwrap_or_else(|| EventType::from_common_name(name))
    }

    fn project_folder(&self, _payload: Fields, environment: Environment) -> Option<String> {
        environment("GEMINI_PROJECT_DIR")
    }

    fn tool(&self, name: &str, input: Fields) -> Result<Tool, WireError> {
        match name {
            "run_shell_command" => {
                tool_shapes::shell(input, input.optional_name("dir_path")?, input.is_true("is_background"))
            }
            "read_file" => tool_shapes::read(input, "file_path"),
            "read_many_files" => Ok(Tool::Read { paths: input.names("include")? }),
            "list_directory" => tool_shapes::list(input, "dir_path"),
            "glob" => tool_shapes::glob(input, "dir_path"),
            "grep_search" | "search_file_content" => tool_shapes::search(input, "dir_path", "include_pattern"),
            "write_file" => tool_shapes::write(input, "file_path", "content"),
            "replace" => REPLACE.edit(input),
            "web_fetch" => web_fetch(input),
            _ => Ok(Tool::Unknown),
        }
    }

    /// The name of an MCP tool does not show where the server's name ends, so `mcp_context` is read instead.
    fn called_tool(&self, payload: Fields) -> Result<Tool, WireError> {
        let input = payload.nested("tool_input");
        if payload.has("mcp_context") {
            let context = payload.nested("mcp_context");
            return Ok(tool_shapes::mcp(context.text("server_name")?, context.text("tool_name")?, input));
        }
        self.tool(payload.text("tool_name")?, input)
    }

    fn report(&self, payload: Fields, tool: &Tool) -> AppReport {
        tool_response_report(payload, tool)
    }

    fn encode_denial(&self, reason: &str) -> Value {
        json!({"decision": "deny", "reason": reason})
    }
}

/// Reads a `tool_response` with `llmContent`, which Qwen Code has too.
pub(super) fn tool_response_report(payload: Fields, tool: &Tool) -> AppReport {
    let response = payload.nested("tool_response");
    let text = response.first_text(&["llmContent"]);
    let mut report = match tool {
        Tool::Shell { .. } => command_report(text.and_then(trailing_exit_code), text),
        _ => plain_report(AppOutcome::Succeeded, text),
    };
    if response.has("error") {
        report.outcome = AppOutcome::Failed;
    }
    report
}

/// Finds the `Exit Code:` line among those that the app puts after a command's output.
pub(super) fn trailing_exit_code(text: &str) -> Option<i32> {
    const LATER_LINES: [&str; 3] = ["Signal: ", "Background PIDs: ", "Process Group PGID: "];
    let line = text.lines().rev().find(|line| !LATER_LINES.iter().any(|label| line.starts_with(label)))?;
    line.strip_prefix("Exit Code: ")?.parse().ok()
}

/// The tool takes its URLs from the words of `prompt`, or from `url` if the person has turned on direct fetching.
fn web_fetch(input: Fields) -> Result<Tool, WireError> {
    let mut urls = Vec::from_iter(input.optional_name("url")?);
    if urls.is_empty() || input.has("prompt") {
        urls.extend(input.text("prompt")?.split_whitespace().filter_map(url_in_word));
    }
    Ok(Tool::Fetch { urls })
}

/// Returns the web address in a word of prose, without the punctuation around it.
fn url_in_word(word: &str) -> Option<String> {
    let lowercase = word.to_ascii_lowercase();
    let start = ["http://", "https://"].iter().filter_map(|scheme| lowercase.find(scheme)).min()?;
    Some(word.get(start..)?.trim_end_matches(['.', ',', ';', ':', '!', '?', ')', '>', '"', '\'', '`']).to_owned())
}
