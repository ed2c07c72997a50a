//! Finds the calls in a message of Claude Code's model. Each has the name and the input that a hook is given.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::transcript::RecordedCall;
use crate::hooks::{app::HookApp, apps::read_tool};

#[derive(Deserialize)]
struct Message<'a> {
    #[serde(borrow)]
    content: &'a RawValue,
}

#[derive(Deserialize)]
struct Block {
    #[serde(rename = "type")]
    block_type: String,
}

#[derive(Deserialize)]
struct ToolUse<'a> {
    id: String,
    name: String,
    #[serde(borrow)]
    input: &'a RawValue,
}

pub(super) fn calls_in(message: &RawValue) -> serde_json::Result<Vec<RecordedCall>> {
    let content = serde_json::from_str::<Message>(message.get())?.content.get();
    let is_plain_text = content.starts_with('"');
    if is_plain_text {
        return Ok(Vec::new());
    }
    let mut calls = Vec::new();
    for block in serde_json::from_str::<Vec<&RawValue>>(content)? {
        if serde_json::from_str::<Block>(block.get())?.block_type == "tool_use" {
            let ToolUse { id, name, input } = serde_json::from_str(block.get())?;
            let tool = read_tool(HookApp::ClaudeCode, &name, input.get());
            calls.push(RecordedCall { id, tool_name: name, tool, folder: None });
        }
    }
    Ok(calls)
}
