//! Tests of the commands that listen for connections (`serve --http`, `serve --socket` and `console`) and of `clients`.
//! This file holds the helpers that they share.

mod api;
mod console;
mod http_client;
mod mcp;
mod oauth;
mod policy_edits;
mod request_checks;
mod socket;

use std::{fs, os::unix::fs::PermissionsExt};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{process::Process, requests::*, *};
use http_client::{Address, HttpRequest, HttpResponse};

/// A running `melra serve` that listens on a port or on a Unix socket.
struct TestServer {
    process: Process,
    address: Address,
    /// The scheme, host and port that the server announced.
    origin: String,
    /// The operator's bearer token.
    token: String,
}

impl TestServer {
    /// Starts `melra serve --http` on a free port.
    fn start(fixture: &Fixture) -> Self {
        Self::start_with_arguments(fixture, &["serve", "--http"])
    }

    /// Starts `melra` with these arguments, and reads its address and token from what it announces on stderr.
    fn start_with_arguments(fixture: &Fixture, arguments: &[&str]) -> Self {
        let process = Process::start(&mut fixture.melra_command(arguments));
        let announced_value = |label: &str| {
            let stderr = process.stderr();
            Some(stderr.split_once(label)?.1.split_once('\n')?.0.trim().to_owned())
        };

        let token = wait_for("the server announces itself", || announced_value("  Token:"));
        let origin = announced_value("  MCP:").unwrap().strip_suffix("/mcp").unwrap().to_owned();
        let address = match announced_value("Unix socket") {
            Some(path) => Address::Socket(path.strip_suffix(" (mode 0600)").unwrap().into()),
            None => Address::Port(origin.strip_prefix("http://").unwrap().into()),
        };
        Self { process, address, origin, token }
    }

    /// Prepares a request with no credential. `line` is a method and a path, like `GET /api/tasks`.
    fn anonymous_request(&self, line: &str) -> HttpRequest {
        HttpRequest::new(&self.address, line)
    }

    /// Prepares a request that carries the operator's token.
    fn request(&self, line: &str) -> HttpRequest {
        self.anonymous_request(line).bearer(&self.token)
    }

    /// Sends a GET that must succeed, and returns its JSON.
    #[track_caller]
    fn get(&self, path: &str) -> Value {
        self.request(&format!("GET {path}")).send().expect_json(200)
    }

    /// Prepares a JSON-RPC request to `/mcp`, whose id is always 1.
    fn rpc_request(&self, method: &str, params: Value) -> HttpRequest {
        let message = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
        self.request("POST /mcp").header("accept", "application/json, text/event-stream").json_body(&message)
    }

    /// Prepares the `initialize` request, which opens a session.
    fn initialize(&self) -> HttpRequest {
        let client = json!({"name": "test", "version": "1"});
        self.rpc_request(
            "initialize",
            json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client}),
        )
    }

    /// Opens a session and returns its id.
    fn open_session(&self) -> String {
        self.initialize().send().header("mcp-session-id").into()
    }

    /// Prepares a tool call in a session.
    fn session_call(&self, session: &str, tool: &str, arguments: Value) -> HttpRequest {
        self.rpc_request("tools/call", json!({"name": tool, "arguments": arguments})).header("mcp-session-id", session)
    }

    /// Prepares a stateless tool call, which needs no session.
    fn stateless_call(&self, tool: &str, arguments: Value) -> HttpRequest {
        let meta = json!({
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientCapabilities": {},
        });
        let request = self.rpc_request("tools/call", json!({"name": tool, "arguments": arguments, "_meta": meta}));
        request.header("mcp-protocol-version", "2026-07-28").header("mcp-method", "tools/call").header("mcp-name", tool)
    }

    /// Makes a stateless call that the tool must accept, and returns the tool's JSON.
    #[track_caller]
    fn call(&self, tool: &str, arguments: Value) -> Value {
        tool_result(&self.stateless_call(tool, arguments).send()).unwrap()
    }

    /// Sends SIGTERM, and asserts that the server exits with 0 and has printed nothing on stdout.
    #[track_caller]
    fn stop(mut self) {
        self.process.signal(Signal::TERM);
        let output = self.process.finish();
        assert_eq!((output.code, output.stdout.as_str()), (Some(0), ""), "{output:#?}");
    }
}

/// Extracts the tool's JSON, or the text of its refusal, from the response to a tool call.
#[track_caller]
fn tool_result(reply: &HttpResponse) -> Result<Value, String> {
    let message = reply.expect_json(200);
    let content = message["result"]["content"][0]["text"].as_str().unwrap_or_else(|| panic!("{message}"));
    if message["result"]["isError"] == true { Err(content.into()) } else { Ok(serde_json::from_str(content).unwrap()) }
}

/// What the fake browser opener recorded when MELRA ran it.
struct OpenerCall {
    url: String,
    /// The id of the process that ran the opener.
    parent: i32,
    /// The opener's environment, as `export -p` prints it.
    environment: String,
}

/// Puts a fake browser opener on the fixture's `PATH`. The opener opens nothing, records what it was given and exits
/// with `code`.
fn install_fake_opener(fixture: &mut Fixture, code: u8) {
    let folder = fixture.root.join("bin");
    fs::create_dir_all(&folder).unwrap();
    let script =
        format!("#!/bin/sh\n{{ echo \"$1\"; echo $PPID; export -p; echo END; }} > \"$HOME/opened\"\nexit {code}\n");
    for name in ["xdg-open", "open"] {
        fs::write(folder.join(name), &script).unwrap();
        fs::set_permissions(folder.join(name), fs::Permissions::from_mode(0o755)).unwrap();
    }
    fixture.set_env("PATH", folder);
}

/// Waits until the fake browser opener has run, and returns what it recorded.
fn await_opener_call(fixture: &Fixture) -> OpenerCall {
    let read_record = || fs::read_to_string(fixture.root.join("opened")).unwrap_or_default();
    let record = wait_for_value("the opener runs", read_record, |record| record.ends_with("END\n"));
    let [url, parent, environment] = record.splitn(3, '\n').collect::<Vec<_>>()[..] else { panic!("{record}") };
    OpenerCall { url: url.into(), parent: parent.parse().unwrap(), environment: environment.into() }
}
