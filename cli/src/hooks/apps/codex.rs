//! Codex. It cannot ask: it takes `ask` for a failed hook, and runs the call.

use melra_core::task::app_call::AppReport;

use super::{
    WireError,
    claude_code::ClaudeCode,
    fields::Fields,
    patch, tool_shapes,
    wire::{Wire, command_report},
};
use crate::hooks::tool::Tool;

pub(super) struct Codex;

impl Wire for Codex {
    /// A patch in a shell command is announced twice: as that command, and then as a patch whose parent it is. Only the
    /// second has an event after it. Both get the command's id, so that they make one task.
    fn call_id<'a>(&self, payload: Fields<'a>) -> Option<&'a str> {
        match payload.first_text(&["tool_name"]) {
            Some("apply_patch") => payload.first_text(&["parent_tool_use_id", "tool_use_id"]),
            _ => payload.first_text(&["tool_use_id"]),
        }
    }

    fn tool(&self, name: &str, input: Fields) -> Result<Tool, WireError> {
        match name {
            "Bash" => Ok(shell_or_patch(input.text("command")?)),
            "apply_patch" => patch::read(input.text("command")?, None),
            "view_image" => tool_shapes::read(input, "path"),
            _ => ClaudeCode.tool(name, input),
        }
    }

    /// A command's response is its output alone, whatever its exit code was. That of a patch starts with its exit code.
    fn report(&self, payload: Fields, _tool: &Tool) -> AppReport {
        let response = payload.first_text(&["tool_response"]);
        let exit_code = match payload.first_text(&["tool_name"]) {
            Some("apply_patch") => response.and_then(leading_exit_code),
            _ => None,
        };
        command_report(exit_code, response)
    }
}

fn leading_exit_code(response: &str) -> Option<i32> {
    response.lines().next()?.strip_prefix("Exit code: ")?.parse().ok()
}

fn shell_or_patch(script: &str) -> Tool {
    patch::read_from_script(script, None).unwrap_or_else(|| Tool::Shell {
        script: script.to_owned(),
        folder: None,
        in_background: false,
    })
}
