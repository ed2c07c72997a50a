//! The MCP envelope: handshakes, schemas, and input that is odd or bad.

use serde_json::{Value, json};

use crate::support::{requests::*, *};

fn stateless(params: Value) -> Value {
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientInfo": {"name": "test", "version": "1"},
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    with(params, json!({"_meta": meta}))
}

#[test]
fn initialize_agrees_to_each_version_of_its_era() {
    let site = Site::new();
    for version in ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"] {
        let agent = Client::start(&site);
        let hello = agent.initialize(version);
        assert_eq!((text(&hello["protocolVersion"]), text(&hello["serverInfo"]["name"])), (version, "melra"));
        assert!(text(&hello["instructions"]).chars().count() < 2048);
        let (purpose, rest) = text(&hello["instructions"]).split_once("\n\n").unwrap();
        assert!(purpose.starts_with("Use MELRA to read") && purpose.len() <= 250, "{purpose}");
        assert_starts(rest, "Never repeat");
        assert_eq!(agent.run(&info())["task"]["status"], "verified_success");
        assert_eq!(agent.close(), "", "a quiet run logs nothing");
    }
}

#[test]
fn the_stateless_era_needs_no_initialize() {
    let site = Site::new();
    let agent = Client::start(&site);
    let found = agent.request("server/discover", stateless(json!({})));
    assert_has(&found["result"]["supportedVersions"].to_string(), "2026-07-28");
    let listed = agent.request("tools/list", stateless(json!({})))["result"].take();
    assert!(listed["ttlMs"].is_u64() && listed["cacheScope"].is_string(), "{}", keys(&listed));
    let call = |tool, arguments| {
        agent.reply(agent.send("tools/call", stateless(json!({"name": tool, "arguments": arguments})))).unwrap()
    };
    let task = call("melra_plan", write("a", "stateless"));
    assert_eq!(call("melra_execute", approved(&task))["task"]["status"], "verified_success");
    assert_eq!(site.read("a").unwrap(), "stateless");
}

#[test]
fn a_discover_probe_may_be_followed_by_initialize() {
    let site = Site::new();
    for probe in [stateless(json!({})), json!({})] {
        let agent = Client::start(&site);
        agent.request("server/discover", probe);
        assert_eq!(agent.initialize("2025-06-18")["protocolVersion"], "2025-06-18");
        assert_eq!(agent.run(&info())["task"]["status"], "verified_success");
    }
}

#[test]
fn nothing_sent_before_the_handshake_ends_the_server() {
    let site = Site::new();
    for line in [
        r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#,
        r#"{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":"early"}}"#,
        r#"{"jsonrpc":"2.0","id":"early","result":{}}"#,
        r#"{"jsonrpc":"2.0","id":"early","method":"ping"}"#,
        r#"{"jsonrpc":"2.0","id":"early","method":"tools/list"}"#,
        r#"{"jsonrpc":"2.0","id":"early","method":"initialize","params":{}}"#,
    ] {
        let agent = Client::start(&site);
        agent.send_line(line);
        if line.contains(r#""early","method""#) {
            agent.response("early");
        }
        agent.initialize("2025-11-25");
        assert_eq!(agent.run(&info())["task"]["status"], "verified_success", "{line}");
    }
}

fn assert_plain(schema: &Value) {
    assert!(schema["type"].is_string(), "not one type: {schema}");
    for word in ["$ref", "oneOf", "anyOf", "allOf"] {
        assert!(schema.get(word).is_none(), "{word} in {schema}");
    }
    assert!(schema["type"] != "integer" || schema.get("format").is_none(), "{schema}");
    let members = schema["properties"].as_object().into_iter().flat_map(|members| members.values());
    members
        .chain([&schema["items"], &schema["additionalProperties"]])
        .filter(|it| it.is_object())
        .for_each(assert_plain);
}

#[test]
fn the_tool_list_is_small_and_plain_enough_for_any_client() {
    let site = Site::new();
    let agent = site.serve();
    let listed = agent.request("tools/list", json!({}))["result"].take();
    assert!(listed.to_string().len() <= 16_000);
    let tools = listed["tools"].as_array().unwrap();
    for tool in tools {
        assert!(tool["inputSchema"].to_string().len() <= 5000, "{}", tool["name"]);
        assert_eq!(tool["inputSchema"]["type"], "object");
        assert_plain(&tool["inputSchema"]);
    }
    let names: Vec<_> = tools.iter().map(|tool| text(&tool["name"])).collect();
    assert_starts(
        &names.join(" "),
        "melra_capabilities melra_plan melra_execute melra_task_status melra_task_cancel melra_receipt",
    );
    assert_eq!(agent.call("melra_capabilities", json!({}))["tools"], json!(names));
    assert_eq!(tools[2]["annotations"]["destructiveHint"], true);
}

#[test]
fn every_example_that_describe_gives_can_be_planned() {
    let site =
        Site::with_policy(json!({"mcpServers": {"files": {"command": "true", "readTools": ["read_text_file"]}}}));
    let agent = site.serve();
    let example = |topic: &str| {
        let mut described = agent.call("melra_capabilities", json!({"describe": topic}));
        assert!(described["schema"].is_object(), "{topic}");
        described["example"].take()
    };
    let kinds = keys(&agent.call("melra_capabilities", json!({}))["operations"]);
    for kind in kinds.split(' ') {
        let task = agent.plan(&with(request(example(kind)), json!({"requiredEvidence": [example("evidence")]})));
        assert_eq!(task["request"]["operation"]["kind"], kind);
        assert_ne!(task["status"], "policy_blocked");
    }
}

#[test]
fn null_means_absent_and_json_text_means_its_value() {
    let site = Site::new();
    let agent = site.serve();
    let plain = with(write("a", r#"{"stays": "text"}"#), json!({"idempotencyKey": "same"}));
    let odd = with(
        plain.clone(),
        json!({"operation": plain["operation"].to_string(), "constraints": "[]", "budget": null, "identity": null}),
    );
    let task = agent.plan(&plain);
    assert_eq!(agent.plan(&odd)["id"], task["id"], "both spellings are one request");
    let arguments = json!({"taskId": task["id"], "approval": approved(&task)["approval"].to_string()});
    assert_eq!(agent.call("melra_execute", arguments.to_string().into())["task"]["status"], "verified_success");
    assert_eq!(site.read("a").unwrap(), r#"{"stays": "text"}"#);
    assert_eq!(agent.call("melra_capabilities", Value::Null)["product"], "MELRA");
}

#[test]
fn bad_arguments_are_refused_by_their_path() {
    let site = Site::new();
    let agent = site.serve();
    for (more, refusal) in [
        (json!({"extra": 1}), "invalid_arguments: extra: "),
        (json!({"operation": {"contnet": "a"}}), "invalid_arguments: operation.contnet: "),
        (json!({"goal": ""}), "invalid_arguments: goal: "),
        (json!({"budget": {"maxRetries": 11}}), "invalid_arguments: budget.maxRetries: "),
        (json!({"requiredEvidence": [{"type": "file_exist"}]}), "invalid_arguments: requiredEvidence[0].type: "),
        (json!({"operation": {"content": null}}), "file_write_requires_content"),
        (json!({"requiredEvidence": [{"type": "file_exists", "path": "../a"}]}), "evidence_path_outside_workspace"),
    ] {
        assert_starts(&agent.refusal("melra_plan", with(write("a", "a"), more)), refusal);
    }
    let nobody = json!({"taskId": "00000000-0000-4000-8000-000000000000"});
    for tool in ["melra_execute", "melra_task_status", "melra_task_cancel"] {
        assert_eq!(agent.refusal(tool, nobody.clone()), "task_not_found");
        assert_starts(&agent.refusal(tool, json!({"taskId": "3f2a"})), "invalid_arguments: taskId: ");
    }
    assert_eq!(agent.call("melra_receipt", nobody), json!({"receipts": []}));
    assert_eq!(agent.response(agent.begin("melra_plann", json!({})))["error"]["code"], -32602);
}

#[test]
fn each_bad_line_gets_an_error_and_the_server_carries_on() {
    let site = Site::new();
    let agent = site.serve();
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
        assert_eq!(agent.response(id)["error"]["code"], code);
    }
    agent.send_line("\r\n\u{feff}{\"jsonrpc\":\"2.0\",\"id\":\"windows\",\"method\":\"ping\"}\r");
    assert_eq!(agent.response("windows")["result"], json!({}));
    assert_eq!(agent.run(&info())["task"]["status"], "verified_success");
}

#[test]
fn a_request_id_that_is_still_open_runs_nothing() {
    let site = Site::new();
    let provider = Provider::stalling();
    let agent = site.serve();
    let [first, second] = ["/first", "/second"].map(|path| agent.plan(&post(&provider.url(path))));
    let call = agent.begin_execute(&first);
    provider.await_count(1);
    let params = json!({"name": "melra_execute", "arguments": approved(&second)});
    agent.send_line(json!({"jsonrpc": "2.0", "id": call, "method": "tools/call", "params": params}).to_string());
    assert_eq!(agent.response(Value::Null)["error"]["code"], -32600);
    provider.release();
    assert_eq!(agent.reply(call).unwrap()["task"]["id"], first["id"]);
    assert_eq!((text(&agent.status(&second)["status"]), provider.count()), ("awaiting_approval", 1));
}
