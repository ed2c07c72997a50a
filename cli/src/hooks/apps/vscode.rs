//! The Copilot agent of VS Code, from its documentation.
//!
//! It documents `ask`, but no event shows whether the person has turned prompts off, so asking is not known to reach one.

use melra_core::{
    snapshot::summary::ChangeKind,
    task::app_call::{AppOutcome, AppReport},
};

use super::{
    WireError,
    claude_code::ClaudeCode,
    fields::Fields,
    opencode::EDIT,
    patch, tool_shapes,
    wire::{Wire, plain_report},
};
use crate::hooks::tool::Tool;

pub(super) struct VsCode;

impl Wire for VsCode {
    fn tool(&self, name: &str, input: Fields) -> Result<Tool, WireError> {
        match name {
            "run_in_terminal" => {
                let in_background = input.is_true("isBackground") || input.first_text(&["mode"]) == Some("async");
                tool_shapes::shell(input, None, in_background)
            }
            "read_file" => tool_shapes::read(input, "filePath"),
            "list_dir" => tool_shapes::list(input, "path"),
            "file_search" => Ok(Tool::List { path: None, glob: input.optional_name("query")? }),
            "grep_search" => {
                let pattern = input.text("query")?.to_owned();
                Ok(Tool::Search { path: None, pattern, glob: input.optional_name("includePattern")? })
            }
            "create_file" => tool_shapes::write(input, "filePath", "content"),
            "replace_string_in_file" => EDIT.edit(input),
            "multi_replace_string_in_file" => {
                let replacements = input.objects("replacements")?.into_iter();
                let mut paths = replacements.map(|item| item.name("filePath")).collect::<Result<Vec<_>, _>>()?;
                paths.sort();
                paths.dedup();
                Ok(tool_shapes::other_change(input, paths, ChangeKind::Modified))
            }
            "insert_edit_into_file" | "edit_notebook_file" => {
                Ok(tool_shapes::other_change(input, [input.name("filePath")?], ChangeKind::Modified))
            }
            "apply_patch" => patch::read(input.text("input")?, None),
            "fetch_webpage" => Ok(Tool::Fetch { urls: input.names("urls")? }),
            // An MCP tool is `mcp_<server>_<tool>`. Tools have underscores in their names more often than servers do.
            _ => match name.strip_prefix("mcp_").and_then(|rest| rest.split_once('_')) {
                Some((server, tool)) if !server.is_empty() => Ok(tool_shapes::mcp(server, tool, input)),
                _ => ClaudeCode.tool(name, input),
            },
        }
    }

    /// The response is text for the model, and does not say whether the call worked.
    fn report(&self, payload: Fields, _tool: &Tool) -> AppReport {
        plain_report(AppOutcome::NotGiven, payload.first_text(&["tool_response"]))
    }
}
