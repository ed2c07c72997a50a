//! Tests with ordinary requests, files and agent apps, in which MELRA must do exactly what was asked or say why not.

mod advice;
mod fields;
mod lists;
mod replies;
mod slow_calls;
mod text_files;

use std::fs;

use serde_json::{Value, json};

use crate::support::{requests::task_request, *};

/// Creates a fixture with the harness tools and the default policy, in which every change needs approval.
fn harness_fixture() -> Fixture {
    let mut fixture = Fixture::new();
    fixture.set_env("MELRA_HARNESS_TOOLS", "1");
    fixture
}

/// Builds the request for a file operation with these fields.
fn file_request(mut fields: Value) -> Value {
    fields["kind"] = "file".into();
    task_request(fields)
}

/// Writes a file in the workspace, creating its folders first.
fn write_with_folders(fixture: &Fixture, path: &str, content: impl AsRef<[u8]>) {
    fs::create_dir_all(fixture.workspace.join(path).parent().unwrap()).unwrap();
    fixture.write_file(path, content);
}

/// Reads the bytes of a file in the workspace.
fn read_bytes(fixture: &Fixture, path: &str) -> Vec<u8> {
    fs::read(fixture.workspace.join(path)).unwrap()
}

/// Calls a tool, and returns the MCP content items of its result.
fn content_items(agent: &McpClient, tool: &str, arguments: Value) -> Vec<Value> {
    agent.await_response(agent.start_call(tool, arguments))["result"]["content"].as_array().unwrap().clone()
}
