//! Codex. It cannot ask: it takes `ask` for a failed hook, and runs the call.

use melra_core::task::app_call::{AppOutcome, AppReport};

use super::{
    WireError,
    claude_code::ClaudeCode,
    fields::Fields,
    patch, tool_shapes,
    wire::{Wire, plain_report},
};
use crate::hooks::tool::Tool;

pub(super) struct Codex;

impl Wire for Codex {
    fn tool(&self, name: &str, input: Fields) -> Result<Tool, WireError> {
        match name {
            "Bash" => Ok(shell_or_patch(input.text("command")?)),
            "apply_patch" => patch::read(input.text("command")?, None),
            "view_image" => tool_shapes::read(input, "path"),
            _ => ClaudeCode.tool(name, input),
        }
    }

    /// A command's response is its output alone, whatever its exit code was.
    fn report(&self, payload: Fields, _tool: &Tool) -> AppReport {
        plain_report(AppOutcome::NotGiven, payload.first_text(&["tool_response"]))
    }
}

fn shell_or_patch(script: &str) -> Tool {
    patch::read_from_script(script, None).unwrap_or_else(|| Tool::Shell {
        script: script.to_owned(),
        folder: None,
        in_background: false,
    })
}
