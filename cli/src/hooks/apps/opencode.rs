//! OpenCode. MELRA's own plugin sends its events in Claude Code's format, with OpenCode's tools. It cannot ask.

use melra_core::task::app_call::{AppOutcome, AppReport};

use super::{
    WireError,
    fields::Fields,
    patch,
    tool_shapes::{self, EditFields},
    wire::{Wire, command_report, plain_report},
};
use crate::hooks::tool::Tool;

pub(super) const EDIT: EditFields =
    EditFields { path: "filePath", old: "oldString", new: "newString", all: "replaceAll" };

pub(super) struct OpenCode;

impl Wire for OpenCode {
    fn tool(&self, name: &str, input: Fields) -> Result<Tool, WireError> {
        match name {
            "bash" => tool_shapes::shell(input, input.optional_name("workdir")?, false),
            "read" => tool_shapes::read(input, "filePath"),
            "list" => tool_shapes::list(input, "path"),
            "glob" => tool_shapes::glob(input, "path"),
            "grep" => tool_shapes::search(input, "path", "include"),
            "write" => tool_shapes::write(input, "filePath", "content"),
            "edit" => EDIT.edit(input),
            "multiedit" => EDIT.multi_edit(input),
            "apply_patch" | "patch" => patch::read(input.text("patchText")?, None),
            "webfetch" => tool_shapes::fetch(input),
            _ => Ok(tool_shapes::mcp_or_unknown(name, input)),
        }
    }

    fn report(&self, payload: Fields, tool: &Tool) -> AppReport {
        let response = payload.nested("tool_response");
        let output = response.first_text(&["output"]);
        match tool {
            Tool::Shell { .. } => command_report(response.integer("exit"), output),
            _ => plain_report(AppOutcome::Succeeded, output),
        }
    }
}
