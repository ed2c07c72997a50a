//! Tests of the MCP protocol on stdio: handshakes, tool schemas, and input that is odd or invalid.

use std::{
    io::{BufRead, BufReader, Write},
    net::Shutdown,
    os::{fd::OwnedFd, unix::net::UnixStream},
};

use rustix::fs::{OFlags, fcntl_getfl};
use serde_json::{Value, json};

use crate::support::{process::Process, requests::*, *};

/// Adds the `_meta` that a stateless request carries in place of a handshake.
fn with_stateless_meta(params: Value) -> Value {
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientInfo": {"name": "test", "version": "1"},
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    merge(params, json!({"_meta": meta}))
}

#[test]
fn initialize_agrees_to_each_version_of_its_era() {
    let fixture = Fixture::new();
    for version in ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"] {
        let agent = McpClient::start(&fixture);
        let handshake = agent.initialize(version);
        assert_eq!(
            (as_str(&handshake["protocolVersion"]), as_str(&handshake["serverInfo"]["name"])),
            (version, "melra")
        );
        assert!(as_str(&handshake["instructions"]).chars().count() < 2048);
        let (purpose, rest) = as_str(&handshake["instructions"]).split_once("\n\n").unwrap();
        assert!(purpose.starts_with("Use MELRA to read") && purpose.len() <= 250, "{purpose}");
        assert_starts_with(rest, "Never repeat");
        assert_eq!(agent.run(&system_info())["task"]["status"], "verified_success");
        assert_eq!(agent.close(), "", "a quiet run logs nothing");
    }
}

#[test]
fn the_stateless_era_needs_no_initialize() {
    let fixture = Fixture::new();
    let agent = McpClient::start(&fixture);

    let found = agent.request("server/discover", with_stateless_meta(json!({})));
    assert_contains(&found["result"]["supportedVersions"].to_string(), "2026-07-28");
    let listed = agent.request("tools/list", with_stateless_meta(json!({})))["result"].take();
    assert!(listed["ttlMs"].is_u64() && listed["cacheScope"].is_string(), "{}", sorted_keys(&listed));

    let call = |tool, arguments| {
        agent
            .await_reply(agent.send("tools/call", with_stateless_meta(json!({"name": tool, "arguments": arguments}))))
            .unwrap()
    };
    let task = call("melra_plan", file_write("a", "stateless"));
    assert_eq!(call("melra_execute", execute_arguments(&task))["task"]["status"], "verified_success");
    assert_eq!(fixture.read_file("a").unwrap(), "stateless");
}

#[test]
fn a_discover_probe_may_be_followed_by_initialize() {
    let fixture = Fixture::new();
    for probe in [with_stateless_meta(json!({})), json!({})] {
        let agent = McpClient::start(&fixture);
        agent.request("server/discover", probe);
        assert_eq!(agent.initialize("2025-06-18")["protocolVersion"], "2025-06-18");
        assert_eq!(agent.run(&system_info())["task"]["status"], "verified_success");
    }
}

#[test]
fn nothing_sent_before_the_handshake_ends_the_server() {
    let fixture = Fixture::new();
    for line in [
        r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#,
        r#"{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":"early"}}"#,
        r#"{"jsonrpc":"2.0","id":"early","result":{}}"#,
        r#"{"jsonrpc":"2.0","id":"early","method":"ping"}"#,
        r#"{"jsonrpc":"2.0","id":"early","method":"tools/list"}"#,
        r#"{"jsonrpc":"2.0","id":"early","method":"initialize","params":{}}"#,
    ] {
        let agent = McpClient::start(&fixture);
        agent.send_line(line);
        if line.contains(r#""early","method""#) {
            agent.await_response("early");
        }
        agent.initialize("2025-11-25");
        assert_eq!(agent.run(&system_info())["task"]["status"], "verified_success", "{line}");
    }
}

/// Asserts that a schema, at every depth, has a single type and none of the keywords that some clients reject.
fn assert_schema_is_simple(schema: &Value) {
    assert!(schema["type"].is_string(), "not one type: {schema}");
    for word in ["$ref", "oneOf", "anyOf", "allOf"] {
        assert!(schema.get(word).is_none(), "{word} in {schema}");
    }
    assert!(schema["type"] != "integer" || schema.get("format").is_none(), "{schema}");

    let properties = schema["properties"].as_object().into_iter().flat_map(|properties| properties.values());
    for child in properties.chain([&schema["items"], &schema["additionalProperties"]]) {
        if child.is_object() {
            assert_schema_is_simple(child);
        }
    }
}

#[test]
fn the_tool_list_is_small_and_plain_enough_for_any_client() {
    let fixture = Fixture::new();
    let agent = fixture.serve();

    let listed = agent.request("tools/list", json!({}))["result"].take();
    assert!(listed.to_string().len() <= 16_000);
    let tools = listed["tools"].as_array().unwrap();
    for tool in tools {
        assert!(tool["inputSchema"].to_string().len() <= 5000, "{}", tool["name"]);
        assert_eq!(tool["inputSchema"]["type"], "object");
        assert_schema_is_simple(&tool["inputSchema"]);
    }

    let names: Vec<_> = tools.iter().map(|tool| as_str(&tool["name"])).collect();
    assert_starts_with(
        &names.join(" "),
        "melra_capabilities melra_plan melra_execute melra_task_status melra_task_cancel melra_receipt",
    );
    assert_eq!(agent.call("melra_capabilities", json!({}))["tools"], json!(names));
    assert_eq!(tools[2]["annotations"]["destructiveHint"], true);
}

#[test]
fn every_example_that_describe_gives_can_be_planned() {
    let fixture =
        Fixture::with_policy(json!({"mcpServers": {"files": {"command": "true", "readTools": ["read_text_file"]}}}));
    let agent = fixture.serve();
    let example = |topic: &str| {
        let mut described = agent.call("melra_capabilities", json!({"describe": topic}));
        assert!(described["schema"].is_object(), "{topic}");
        described["example"].take()
    };
    let kinds = sorted_keys(&agent.call("melra_capabilities", json!({}))["operations"]);
    for kind in kinds.split(' ') {
        let task = agent.plan(&merge(task_request(example(kind)), json!({"requiredEvidence": [example("evidence")]})));
        assert_eq!(task["request"]["operation"]["kind"], kind);
        assert_ne!(task["status"], "policy_blocked");
    }
}

#[test]
fn null_means_absent_and_json_text_means_its_value() {
    let fixture = Fixture::new();
    let agent = fixture.serve();

    let plain = merge(file_write("a", r#"{"stays": "text"}"#), json!({"idempotencyKey": "same"}));
    let odd = merge(
        plain.clone(),
        json!({"operation": plain["operation"].to_string(), "constraints": "[]", "budget": null, "identity": null}),
    );
    let task = agent.plan(&plain);
    assert_eq!(agent.plan(&odd)["id"], task["id"], "both spellings are one request");

    let arguments = json!({"taskId": task["id"], "approval": execute_arguments(&task)["approval"].to_string()});
    assert_eq!(agent.call("melra_execute", arguments.to_string().into())["task"]["status"], "verified_success");
    assert_eq!(fixture.read_file("a").unwrap(), r#"{"stays": "text"}"#);
    assert_eq!(agent.call("melra_capabilities", Value::Null)["product"], "MELRA");
}

#[test]
fn bad_arguments_are_refused_by_their_path() {
    let fixture = Fixture::new();
    let agent = fixture.serve();

    for (more, refusal) in [
        (json!({"extra": 1}), "invalid_arguments: extra: "),
        (json!({"operation": {"contnet": "a"}}), "invalid_arguments: operation.contnet: "),
        (json!({"goal": ""}), "invalid_arguments: goal: "),
        (json!({"budget": {"maxRetries": 11}}), "invalid_arguments: budget.maxRetries: "),
        (json!({"requiredEvidence": [{"type": "file_exist"}]}), "invalid_arguments: requiredEvidence[0].type: "),
        (json!({"operation": {"content": null}}), "file_write_requires_content"),
        (json!({"requiredEvidence": [{"type": "file_exists", "path": "../a"}]}), "evidence_path_outside_workspace"),
    ] {
        assert_starts_with(&agent.expect_refusal("melra_plan", merge(file_write("a", "a"), more)), refusal);
    }

    let unknown_task = json!({"taskId": "00000000-0000-4000-8000-000000000000"});
    for tool in ["melra_execute", "melra_task_status", "melra_task_cancel"] {
        assert_eq!(agent.expect_refusal(tool, unknown_task.clone()), "task_not_found");
        assert_starts_with(&agent.expect_refusal(tool, json!({"taskId": "3f2a"})), "invalid_arguments: taskId: ");
    }
    assert_eq!(agent.call("melra_receipt", unknown_task), json!({"receipts": []}));
    assert_eq!(agent.await_response(agent.start_call("melra_plann", json!({})))["error"]["code"], -32602);
}

#[test]
fn each_bad_line_gets_an_error_and_the_server_carries_on() {
    let fixture = Fixture::new();
    let agent = fixture.serve();

    let huge = format!(r#"{{"jsonrpc":"2.0","method":"ping","params":{{"a":"{}"}},"id":"x"}}"#, "a".repeat(32 << 20));
    let deep = "[".repeat(100_000);
    let cases: [(&[u8], Value, i64); 10] = [
        (b"hello", Value::Null, -32700),
        (b"\xff\xfe\x00", Value::Null, -32700),
        (deep.as_bytes(), Value::Null, -32700),
        (b"[]", Value::Null, -32600),
        (b"42", Value::Null, -32600),
        (br#"{"id":"x","method":"ping"}"#, json!("x"), -32600),
        (br#"{"jsonrpc":"2.0","id":1.5,"method":"ping"}"#, Value::Null, -32600),
        (br#"{"jsonrpc":"2.0","id":"x","method":"no/such"}"#, json!("x"), -32601),
        (br#"{"jsonrpc":"2.0","id":"x","method":"tools/call","params":7}"#, json!("x"), -32602),
        (huge.as_bytes(), json!("x"), -32600),
    ];
    for (line, id, code) in cases {
        eprintln!("{:.80}", String::from_utf8_lossy(line));
        agent.send_line(line);
        assert_eq!(agent.await_response(id)["error"]["code"], code);
    }

    agent.send_line("\r\n\u{feff}{\"jsonrpc\":\"2.0\",\"id\":\"windows\",\"method\":\"ping\"}\r");
    assert_eq!(agent.await_response("windows")["result"], json!({}));
    assert_eq!(agent.run(&system_info())["task"]["status"], "verified_success");
}

#[test]
fn a_request_id_that_is_still_open_runs_nothing() {
    let fixture = Fixture::new();
    let provider = MockProvider::start_stalling();
    let agent = fixture.serve();

    let [first, second] = ["/first", "/second"].map(|path| agent.plan(&http_post(&provider.url(path))));
    let call = agent.start_execute(&first);
    provider.await_effect_count(1);

    let params = json!({"name": "melra_execute", "arguments": execute_arguments(&second)});
    agent.send_line(json!({"jsonrpc": "2.0", "id": call, "method": "tools/call", "params": params}).to_string());
    assert_eq!(agent.await_response(Value::Null)["error"]["code"], -32600);
    provider.release();
    assert_eq!(agent.await_reply(call).unwrap()["task"]["id"], first["id"]);
    assert_eq!((as_str(&agent.status(&second)["status"]), provider.effect_count()), ("awaiting_approval", 1));
}

#[test]
fn a_socket_serves_as_stdin_and_stdout_and_is_left_blocking() {
    let fixture = Fixture::new();
    let (client, server) = UnixStream::pair().unwrap();
    let mut process = Process::start_redirected(&mut fixture.melra_command(&["serve"]), |command| {
        command.stdin(OwnedFd::from(server.try_clone().unwrap())).stdout(OwnedFd::from(server.try_clone().unwrap()));
    });

    let request = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/list", "params": with_stateless_meta(json!({}))});
    writeln!(&client, "{request}").unwrap();
    client.shutdown(Shutdown::Write).unwrap();
    process.finish();
    assert!(!fcntl_getfl(&server).unwrap().contains(OFlags::NONBLOCK));

    let line = BufReader::new(&client).lines().next().unwrap().unwrap();
    let response: Value = serde_json::from_str(&line).unwrap();
    assert!(response["result"]["tools"].is_array(), "{response}");
}
