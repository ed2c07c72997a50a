//! Qwen Code. It has Claude Code's events and answers, and tools that descend from Gemini's.

use melra_core::task::app_call::AppReport;

use super::{
    Environment, WireError,
    claude_code::{ClaudeCode, EDIT},
    fields::Fields,
    gemini, tool_shapes,
    wire::Wire,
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
        gemini::tool_response_report(payload, tool)
    }
}
