//! Qwen Code. It has Claude Code's events and answers, and tools that descend from Gemini's.
//!
//! It can ask on a terminal, but a hook cannot tell whether there is one.

use melra_core::task::app_call::{AppOutcome, AppReport};

use super::{
    Environment, WireError,
    claude_code::{ClaudeCode, EDIT},
    fields::Fields,
    tool_shapes,
    wire::{Wire, command_report, failure_outcome, plain_report},
};
use crate::hooks::tool::Tool;

pub(super) struct Qwen;

impl Wire for Qwen {
    fn project_folder(&self, _payload: Fields, environment: Environment) -> Option<String> {
        environment("QWEN_PROJECT_DIR")
    }

    /// The event also fires for the results of tools, and then has only `prompt`.
    fn prompt<'a>(&self, payload: Fields<'a>) -> Option<&'a str> {
        payload.text("submitted_prompt").ok()
    }

    fn tool(&self, name: &str, input: Fields) -> Result<Tool, WireError> {
        match name {
            "run_shell_command" => {
                tool_shapes::shell(input, input.optional_name("directory")?, input.is_true("is_background"))
            }
            "monitor" => tool_shapes::shell(input, input.optional_name("directory")?, true),
            "read_file" => tool_shapes::read(input, "file_path"),
            "list_directory" => tool_shapes::list(input, "path"),
            "glob" => tool_shapes::glob(input, "path"),
            "grep_search" => tool_shapes::search(input, "path", "glob"),
            "write_file" => tool_shapes::write(input, "file_path", "content"),
            "edit" => EDIT.edit(input),
            "notebook_edit" => ClaudeCode.tool("NotebookEdit", input),
            "web_fetch" => tool_shapes::fetch(input),
            _ => ClaudeCode.tool(name, input),
        }
    }

    fn report(&self, payload: Fields, tool: &Tool) -> AppReport {
        let text = payload.nested("tool_response").first_text(&["llmContent"]);
        match tool {
            Tool::Shell { .. } => command_report(text.and_then(exit_code_in), text),
            _ => plain_report(AppOutcome::Succeeded, text),
        }
    }

    fn failure_report(&self, payload: Fields, tool: &Tool) -> AppReport {
        let text = payload.first_text(&["error"]);
        let exit_code = if matches!(tool, Tool::Shell { .. }) { text.and_then(exit_code_in) } else { None };
        AppReport { exit_code, ..plain_report(failure_outcome(payload), text) }
    }
}

/// The app's own `Exit Code:` line comes after the command's output, so it is the last.
fn exit_code_in(text: &str) -> Option<i32> {
    let (_, ending) = text.rsplit_once("\nExit Code: ")?;
    let (number, _) = ending.split_once("\nSignal: ")?;
    number.parse().ok()
}
