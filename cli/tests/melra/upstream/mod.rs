//! Tests against upstream MCP servers as they are found in practice, played by `cli/tests/upstream/scripted.js`. That
//! server answers as the workspace's `script.json` tells it to.

mod changes;
mod names;
mod protocol_deviations;
mod variables;

use serde_json::{Value, json};

use crate::support::{fixture::repository_path, requests::task_request, *};

/// The scripted server's path from the root of the repository.
const SCRIPTED_SERVER_PATH: &str = "cli/tests/upstream/scripted.js";

/// Builds the policy's entry for the scripted server, with these flags and with these tools declared as reads.
pub(crate) fn scripted_server(flags: &[&str], read_tools: &[&str]) -> Value {
    let script = repository_path(SCRIPTED_SERVER_PATH);
    json!({"command": "node", "args": ([&[script.to_str().unwrap()], flags].concat()), "readTools": read_tools})
}

/// Creates a fixture with the harness tools, these upstream servers, and the script that the servers follow.
pub(crate) fn fixture_with_servers(servers: Value, script: &Value) -> Fixture {
    let mut fixture = Fixture::with_policy(json!({"mcpServers": servers, "circuitBreaker": {"threshold": 0}}));
    fixture.set_env("MELRA_HARNESS_TOOLS", "1");
    fixture.write_file("script.json", script.to_string());
    fixture
}

/// Builds a result of `tools/list` with tools of these names.
pub(crate) fn tool_list(names: &[&str]) -> Value {
    let tools: Value = names.iter().map(|name| json!({"name": name, "inputSchema": {"type": "object"}})).collect();
    json!({"tools": tools})
}

/// Builds the `_meta` that a request of protocol version 2026-07-28 carries in place of a handshake.
pub(crate) fn stateless_meta() -> Value {
    json!({"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}})
}

/// Builds a tool result with one text item.
fn text_result(words: &str) -> Value {
    json!({"content": [{"type": "text", "text": words}]})
}

/// Builds a request to call a tool of the server `u`.
fn mcp_call(tool: &str) -> Value {
    task_request(json!({"kind": "mcp", "action": "call", "server": "u", "tool": tool}))
}

/// Builds a request to list the tools of the server `u`.
fn mcp_list() -> Value {
    task_request(json!({"kind": "mcp", "action": "list", "server": "u"}))
}

/// Waits until MELRA's own tool list includes upstream tools, and returns those tools.
fn await_upstream_tools(client: &McpClient, params: &Value) -> Vec<Value> {
    wait_for("another server's tools are listed", || {
        let mut tools = client.request("tools/list", params.clone())["result"]["tools"].as_array()?.clone();
        tools.retain(|tool| as_str(&tool["name"]).contains("__"));
        if tools.is_empty() { None } else { Some(tools) }
    })
}

/// Returns the name of each tool.
fn tool_names(tools: &[Value]) -> Vec<&str> {
    tools.iter().map(|tool| as_str(&tool["name"])).collect()
}
