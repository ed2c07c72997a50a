//! Other MCP servers as they are found in practice, played by `upstream/scripted.js`.

mod changes;
mod names;
mod sloppy;
mod variables;

use serde_json::{Value, json};

use crate::support::{requests::request, site::in_repository, *};

const SCRIPTED: &str = "cli/tests/upstream/scripted.js";

/// The policy's entry for the scripted server.
pub(crate) fn scripted(flags: &[&str], read_tools: &[&str]) -> Value {
    let script = in_repository(SCRIPTED);
    json!({"command": "node", "args": ([&[script.to_str().unwrap()], flags].concat()), "readTools": read_tools})
}

/// With harness tools on.
pub(crate) fn site_with(servers: Value, script: &Value) -> Site {
    let mut site = Site::with_policy(json!({"mcpServers": servers, "circuitBreaker": {"threshold": 0}}));
    site.set("MELRA_HARNESS_TOOLS", "1");
    site.write("script.json", script.to_string());
    site
}

/// A result of `tools/list`.
pub(crate) fn tools(names: &[&str]) -> Value {
    json!({"tools": Value::from_iter(names.iter().map(|name| json!({"name": name, "inputSchema": {"type": "object"}})))})
}

/// What a 2026-07-28 request carries in place of a handshake.
pub(crate) fn stateless_meta() -> Value {
    json!({"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}})
}

fn saying(words: &str) -> Value {
    json!({"content": [{"type": "text", "text": words}]})
}

fn call(tool: &str) -> Value {
    request(json!({"kind": "mcp", "action": "call", "server": "u", "tool": tool}))
}

fn list() -> Value {
    request(json!({"kind": "mcp", "action": "list", "server": "u"}))
}

/// The other servers' tools in MELRA's own list, once there are some.
fn listed(client: &Client, params: &Value) -> Vec<Value> {
    wait_for("another server's tools are listed", || {
        let mut tools = client.request("tools/list", params.clone())["result"]["tools"].as_array()?.clone();
        tools.retain(|tool| text(&tool["name"]).contains("__"));
        (!tools.is_empty()).then_some(tools)
    })
}

fn names_of(tools: &[Value]) -> Vec<&str> {
    tools.iter().map(|tool| text(&tool["name"])).collect()
}
