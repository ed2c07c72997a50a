//! The kinds of tool that apps share. Each function takes the app's own names of the fields.
//!
//! Only the field that the app reads is read. If another spelling were accepted too, a call with both could show MELRA
//! one path and the app another.

use melra_core::{
    operation::file::{Edit, PatchedFile},
    snapshot::summary::ChangeKind,
};
use serde_json::Value;

use super::{WireError, fields::Fields};
use crate::hooks::tool::Tool;

pub(super) fn shell(input: Fields, folder: Option<String>, in_background: bool) -> Result<Tool, WireError> {
    Ok(Tool::Shell { script: input.text("command")?.to_owned(), folder, in_background })
}

pub(super) fn read(input: Fields, path: &'static str) -> Result<Tool, WireError> {
    Ok(Tool::Read { paths: vec![input.name(path)?] })
}

pub(super) fn list(input: Fields, path: &'static str) -> Result<Tool, WireError> {
    Ok(Tool::List { path: input.optional_name(path)?, glob: None })
}

pub(super) fn glob(input: Fields, path: &'static str) -> Result<Tool, WireError> {
    Ok(Tool::List { path: input.optional_name(path)?, glob: Some(input.text("pattern")?.to_owned()) })
}

pub(super) fn search(input: Fields, path: &'static str, glob: &'static str) -> Result<Tool, WireError> {
    let pattern = input.text("pattern")?.to_owned();
    Ok(Tool::Search { path: input.optional_name(path)?, pattern, glob: input.optional_name(glob)? })
}

pub(super) fn write(input: Fields, path: &'static str, content: &'static str) -> Result<Tool, WireError> {
    Ok(Tool::Write { path: input.name(path)?, content: input.text(content)?.to_owned() })
}

pub(super) fn fetch(input: Fields) -> Result<Tool, WireError> {
    Ok(Tool::Fetch { urls: vec![input.name("url")?] })
}

/// An app's names of the fields of a tool that replaces text in a file.
pub(super) struct EditFields {
    pub path: &'static str,
    pub old: &'static str,
    pub new: &'static str,
    pub all: &'static str,
}

impl EditFields {
    pub(super) fn replacement(&self, input: Fields) -> Result<Edit, WireError> {
        let old = input.text(self.old)?.to_owned();
        let new = input.text(self.new)?.to_owned();
        Ok(Edit { old, new, all: input.is_true(self.all) })
    }

    /// Replacing the empty string is how these tools create a file.
    pub(super) fn edit(&self, input: Fields) -> Result<Tool, WireError> {
        let path = input.name(self.path)?;
        let edit = self.replacement(input)?;
        Ok(if edit.old.is_empty() {
            Tool::Write { path, content: edit.new }
        } else {
            Tool::Edit { path, edits: vec![edit] }
        })
    }

    /// Reads a call that has several replacements for one file in `edits`.
    pub(super) fn multi_edit(&self, input: Fields) -> Result<Tool, WireError> {
        let path = input.name(self.path)?;
        let edits = input.objects("edits")?.into_iter().map(|edit| self.replacement(edit));
        let edits = edits.collect::<Result<Vec<_>, _>>()?;
        if edits.iter().any(|edit| edit.old.is_empty()) {
            return Ok(other_change(input, [path], ChangeKind::Added));
        }
        Ok(Tool::Edit { path, edits })
    }
}

/// Describes a change that is neither a whole new content nor a replacement, such as that of a notebook's cell.
pub(super) fn other_change(input: Fields, paths: impl IntoIterator<Item = String>, change: ChangeKind) -> Tool {
    let files = paths.into_iter().map(|path| PatchedFile { path, change }).collect();
    Tool::Patch { files, text: Value::Object(input.to_object()).to_string() }
}

pub(super) fn mcp(server: &str, tool: &str, input: Fields) -> Tool {
    Tool::Mcp { server: server.to_owned(), tool: tool.to_owned(), arguments: input.to_object() }
}

/// Reads a name of the form `mcp__<server>__<tool>`. Any other tool is unknown.
pub(super) fn mcp_or_unknown(name: &str, input: Fields) -> Tool {
    match name.strip_prefix("mcp__").and_then(|rest| rest.split_once("__")) {
        Some((server, tool)) => mcp(server, tool, input),
        None => Tool::Unknown,
    }
}
