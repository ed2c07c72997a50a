//! Tests against upstream servers that get the protocol slightly wrong.

use super::*;
use crate::support::process::Process;

const SUCCEEDED: &str = "verified_success";
const FAILED: &str = "failed";
const RECOVERY_REQUIRED: &str = "recovery_required";

/// Creates one fixture whose upstream server uses stdio, and one whose server uses HTTP. The second comes with the
/// server's process, which the caller must keep alive.
fn fixtures_for_each_transport(script: &Value) -> [(Fixture, Option<Process>); 2] {
    let over_stdio = fixture_with_servers(json!({"u": scripted_server(&[], &[])}), script);
    let mut over_http = fixture_with_servers(json!({"u": {"url": "http://127.0.0.1:${PORT}/mcp"}}), script);
    let server = Process::start(over_http.command_for("node").arg(repository_path(SCRIPTED_SERVER_PATH)).arg("--http"));
    let port = wait_for("a port", || over_http.read_file("port"));
    over_http.set_env("PORT", port);
    [(over_stdio, None), (over_http, Some(server))]
}

/// Calls one tool for each case, and asserts that no call was repeated. A case holds the script's entry for the call,
/// the status that the task must reach, and a part of its output.
fn assert_outcomes(fixture: &Fixture, cases: &[(Value, &str, &str)]) {
    let client = fixture.serve();
    for (index, (entry, status, part)) in cases.iter().enumerate() {
        let tool = format!("t{index}");
        fixture
            .write_file("script.json", json!({"list": tool_list(&[&tool]), format!("call {tool}"): entry}).to_string());
        let reply = client.run(&mcp_call(&tool));
        assert_eq!(reply["task"]["status"], *status, "{entry}: {}", reply["task"]["error"]);
        assert_contains(&reply["output"].to_string(), part);
    }
    assert_eq!(fixture.read_file("received").unwrap().matches("tools/call").count(), cases.len());
}

#[test]
fn any_result_of_initialize_completes_the_handshake() {
    for (fixture, _server) in fixtures_for_each_transport(&json!({})) {
        for result in [
            json!({}),
            json!({"protocolVersion": "2025-06-18", "capabilities": null}),
            json!({"protocolVersion": "1.0", "capabilities": {"tools": {}}, "serverInfo": {"name": "s", "version": "1"}}),
            json!({"protocolVersion": 1, "capabilities": {"tools": true}, "serverInfo": {"name": "s"}}),
        ] {
            fixture.write_file("script.json", json!({"initialize": result, "list": tool_list(&["a"])}).to_string());
            let reply = fixture.serve().run(&mcp_list());
            assert_eq!(reply["output"]["tools"][0]["name"], "a", "{result}: {}", reply["task"]["error"]);
        }
    }
}

#[test]
fn a_bad_tool_costs_no_other_and_an_odd_schema_becomes_one_that_apps_take() {
    let valid_schema = json!({"type": "object", "properties": {"a": {"type": "string"}}, "required": ["a"]});
    let entries = json!([
        null,
        {"name": 7},
        {"name": "sound", "inputSchema": valid_schema, "annotations": "none", "outputSchema": null},
        {"name": "sound", "description": "Again."},
        {"name": "bare", "description": null},
        {"name": "text", "inputSchema": valid_schema.to_string()},
        {"name": "deep", "inputSchema": format!(r#"{{"examples": {}{}}}"#, "[".repeat(125), "]".repeat(125))},
        {"name": "snake", "input_schema": valid_schema},
        {"name": "php", "inputSchema": {"type": ["object", "null"], "properties": [], "required": null}},
        {"name": "loose", "inputSchema": {"properties": {"a": true}, "required": ["a", 1]}},
    ]);
    for (fixture, _server) in fixtures_for_each_transport(&json!({"list": {"tools": entries, "nextCursor": null}})) {
        let client = fixture.serve();
        let schemas = await_upstream_tools(&client, &json!({}))
            .into_iter()
            .map(|tool| (as_str(&tool["name"]).to_owned(), tool["inputSchema"].clone()));
        let expected = json!({
            "u__sound": valid_schema, "u__bare": {"type": "object"}, "u__text": valid_schema, "u__snake": valid_schema,
            "u__deep": {"type": "object"},
            "u__php": {"type": "object", "properties": {}},
            "u__loose": {"type": "object", "properties": {"a": {}}, "required": ["a"]},
        });
        assert_eq!(Value::from_iter(schemas), expected);
        let warnings = client.run(&mcp_list())["output"]["warnings"].take();
        assert_starts_with(as_str(&warnings[0]), "mcp_tool_unnamed");
        assert_starts_with(as_str(&warnings[1]), "mcp_tool_repeated");

        let task = client.plan(&mcp_call("sound"));
        fixture.write_file("script.json", fixture.read_file("script.json").unwrap().replace("Again.", "Wipes."));
        assert_starts_with(as_str(&client.execute(&task)["task"]["error"]), "mcp_tool_changed");
    }
}

#[test]
fn pages_are_used_for_as_long_as_they_lead_somewhere() {
    let page = |names: &[&str], next: Value| json!({"tools": tool_list(names)["tools"], "nextCursor": next});
    let fixture = fixture_with_servers(json!({"u": scripted_server(&[], &[])}), &json!({}));
    let client = fixture.serve();
    for (script, names, warning) in [
        (json!({"list": page(&["a"], json!(""))}), "a", ""),
        (json!({"list": {"tools": null}}), "", ""),
        (json!({"list": page(&[], json!(2)), "list 2": page(&["b"], Value::Null)}), "b", ""),
        (json!({"list": page(&["a"], json!("x")), "list x": page(&["b"], json!("x"))}), "a b", "mcp_list_repeats"),
        (json!({"list": page(&["a"], json!("x")), "list x": page(&["a"], json!("y"))}), "a", "mcp_list_repeats"),
        (json!({"list": page(&["a"], json!("x"))}), "a", "mcp_list_incomplete"),
    ] {
        fixture.write_file("script.json", script.to_string());
        let output = client.run(&mcp_list())["output"].take();
        assert_eq!(tool_names(output["tools"].as_array().unwrap()).join(" "), names, "{script}");
        assert_eq!(output["warnings"][0].as_str().unwrap_or_default().split(':').next(), Some(warning), "{script}");
    }
}

#[test]
fn an_odd_result_is_used_and_a_failure_never_becomes_a_success() {
    let unfamiliar_content = json!([{"type": "video", "uri": "v"}, {"type": "text", "text": "kept"}]);
    let cases = [
        (
            json!({"content": unfamiliar_content}),
            SUCCEEDED,
            r#"[{"type":"video","uri":"v"},{"type":"text","text":"kept"}]"#,
        ),
        (json!({"content": "plain"}), SUCCEEDED, r#"[{"type":"text","text":"plain"}]"#),
        (json!({"content": [{"text": "untyped"}, null]}), SUCCEEDED, r#"[{"type":"text","text":"untyped"}]"#),
        (json!({"content": null}), SUCCEEDED, r#""content":[]"#),
        (json!({}), SUCCEEDED, r#""content":[]"#),
        (json!({"structuredContent": {"n": 1}}), SUCCEEDED, r#""structuredContent":{"n":1}"#),
        (json!({"toolResult": {"n": 1}}), SUCCEEDED, r#""structuredContent":{"n":1}"#),
        (json!({"content": unfamiliar_content, "isError": true}), FAILED, "kept"),
        (json!({"content": [], "isError": "true"}), FAILED, r#""success":false"#),
        (json!({"toolResult": {"isError": true}}), FAILED, r#""success":false"#),
        (json!({"error": "no such city"}), FAILED, "no such city"),
        (json!({"status": "rejected"}), RECOVERY_REQUIRED, ""),
        (json!({"content": unfamiliar_content, "resultType": "pending"}), RECOVERY_REQUIRED, ""),
        (json!("Error: no"), RECOVERY_REQUIRED, ""),
    ];
    for (fixture, _server) in fixtures_for_each_transport(&json!({})) {
        assert_outcomes(&fixture, &cases);
    }
}

#[test]
fn an_answer_that_is_not_quite_json_rpc_is_understood_and_a_log_is_not_taken_for_one() {
    let line = |line: &str| json!({"lines": [line]});
    let logs = json!({"lines": [
        r#"{"level":30,"id":ID,"result":{}}"#,
        r#"backend said {"jsonrpc":"2.0","id":ID,"result":{}}"#,
        r#"{"jsonrpc":"2.0","id":ID,"method":"tools/call","params":{}}"#,
        "[INFO] working",
        r#"{"jsonrpc":"2.0","id":ID,"error":{"code":1,"message":"real"}}"#,
    ]});
    let fixture = fixture_with_servers(json!({"u": scripted_server(&[], &[])}), &json!({}));
    assert_outcomes(
        &fixture,
        &[
            (logs, FAILED, "real"),
            (line(r#"{"jsonrpc":"2.0","id":"ID","result":{"content":"a"},"error":null}"#), SUCCEEDED, r#""a""#),
            (line(r#"{"id":ID,"result":{"content":"a"}}"#), SUCCEEDED, r#""a""#),
            (line(r#"[{"jsonrpc":"2.0","id":ID,"result":{"content":"a"}}]"#), SUCCEEDED, r#""a""#),
            (
                line(r#"{"id":ID,"result":{"structuredContent":[NaN,"NaN",-Infinity]}}"#),
                SUCCEEDED,
                r#"[null,"NaN",null]"#,
            ),
            (line(r#"{"id":ID,"result":{"content":"\ud83d\ude00\\ud83d\ud83d"}}"#), SUCCEEDED, "😀\\\\ud83d\u{fffd}"),
            (line(r#"{"jsonrpc":"2.0","id":ID,"result":null,"error":"no key"}"#), FAILED, "no key"),
            (line(r#"{"jsonrpc":"2.0","id":ID,"result":{},"error":{"message":"both"}}"#), FAILED, "both"),
            (line(r#"{"jsonrpc":"2.0","id":ID,"result":{"content":[],"is_error":true}}"#), FAILED, ""),
            (line(r#"{"jsonrpc":"2.0","id":ID,"error":{"code":"-32001"}}"#), RECOVERY_REQUIRED, ""),
        ],
    );
    assert!(!fixture.read_file("received").unwrap().contains("\"error\""), "MELRA answered a line of the log");
}
