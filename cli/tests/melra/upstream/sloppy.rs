//! Servers that get the protocol slightly wrong.

use super::*;
use crate::support::process::Process;

const DONE: &str = "verified_success";
const FAILED: &str = "failed";
const UNKNOWN: &str = "recovery_required";

/// A site for each transport. The process is the server that listens on a port.
fn on_each_transport(script: &Value) -> [(Site, Option<Process>); 2] {
    let over_stdio = site_with(json!({"u": scripted(&[], &[])}), script);
    let mut over_http = site_with(json!({"u": {"url": "http://127.0.0.1:${PORT}/mcp"}}), script);
    let server = Process::start(over_http.program("node").arg(in_repository(SCRIPTED)).arg("--http"));
    let port = wait_for("a port", || over_http.read("port"));
    over_http.set("PORT", port);
    [(over_stdio, None), (over_http, Some(server))]
}

/// Each case is the script's entry for a call, the status that it leads to, and a part of its output.
fn assert_outcomes(site: &Site, cases: &[(Value, &str, &str)]) {
    let client = site.serve();
    for (index, (entry, status, part)) in cases.iter().enumerate() {
        let tool = format!("t{index}");
        site.write("script.json", json!({"list": tools(&[&tool]), format!("call {tool}"): entry}).to_string());
        let reply = client.run(&call(&tool));
        assert_eq!(reply["task"]["status"], *status, "{entry}: {}", reply["task"]["error"]);
        assert_has(&reply["output"].to_string(), part);
    }
    assert_eq!(site.read("received").unwrap().matches("tools/call").count(), cases.len());
}

#[test]
fn any_result_of_initialize_completes_the_handshake() {
    for (site, _server) in on_each_transport(&json!({})) {
        for result in [
            json!({}),
            json!({"protocolVersion": "2025-06-18", "capabilities": null}),
            json!({"protocolVersion": "1.0", "capabilities": {"tools": {}}, "serverInfo": {"name": "s", "version": "1"}}),
            json!({"protocolVersion": 1, "capabilities": {"tools": true}, "serverInfo": {"name": "s"}}),
        ] {
            site.write("script.json", json!({"initialize": result, "list": tools(&["a"])}).to_string());
            let reply = site.serve().run(&list());
            assert_eq!(reply["output"]["tools"][0]["name"], "a", "{result}: {}", reply["task"]["error"]);
        }
    }
}

#[test]
fn a_bad_tool_costs_no_other_and_an_odd_schema_becomes_one_that_apps_take() {
    let sound = json!({"type": "object", "properties": {"a": {"type": "string"}}, "required": ["a"]});
    let entries = json!([
        null,
        {"name": 7},
        {"name": "sound", "inputSchema": sound, "annotations": "none", "outputSchema": null},
        {"name": "sound", "description": "Again."},
        {"name": "bare", "description": null},
        {"name": "text", "inputSchema": sound.to_string()},
        {"name": "deep", "inputSchema": format!(r#"{{"examples": {}{}}}"#, "[".repeat(125), "]".repeat(125))},
        {"name": "snake", "input_schema": sound},
        {"name": "php", "inputSchema": {"type": ["object", "null"], "properties": [], "required": null}},
        {"name": "loose", "inputSchema": {"properties": {"a": true}, "required": ["a", 1]}},
    ]);
    for (site, _server) in on_each_transport(&json!({"list": {"tools": entries, "nextCursor": null}})) {
        let client = site.serve();
        let schemas =
            listed(&client, &json!({})).into_iter().map(|it| (text(&it["name"]).to_owned(), it["inputSchema"].clone()));
        let expected = json!({
            "u__sound": sound, "u__bare": {"type": "object"}, "u__text": sound, "u__snake": sound,
            "u__deep": {"type": "object"},
            "u__php": {"type": "object", "properties": {}},
            "u__loose": {"type": "object", "properties": {"a": {}}, "required": ["a"]},
        });
        assert_eq!(Value::from_iter(schemas), expected);
        let warnings = client.run(&list())["output"]["warnings"].take();
        assert_starts(text(&warnings[0]), "mcp_tool_unnamed");
        assert_starts(text(&warnings[1]), "mcp_tool_repeated");

        let task = client.plan(&call("sound"));
        site.write("script.json", site.read("script.json").unwrap().replace("Again.", "Wipes."));
        assert_starts(text(&client.execute(&task)["task"]["error"]), "mcp_tool_changed");
    }
}

#[test]
fn pages_are_used_for_as_long_as_they_lead_somewhere() {
    let page = |names: &[&str], next: Value| json!({"tools": tools(names)["tools"], "nextCursor": next});
    let site = site_with(json!({"u": scripted(&[], &[])}), &json!({}));
    let client = site.serve();
    for (script, names, warning) in [
        (json!({"list": page(&["a"], json!(""))}), "a", ""),
        (json!({"list": {"tools": null}}), "", ""),
        (json!({"list": page(&[], json!(2)), "list 2": page(&["b"], Value::Null)}), "b", ""),
        (json!({"list": page(&["a"], json!("x")), "list x": page(&["b"], json!("x"))}), "a b", "mcp_list_repeats"),
        (json!({"list": page(&["a"], json!("x")), "list x": page(&["a"], json!("y"))}), "a", "mcp_list_repeats"),
        (json!({"list": page(&["a"], json!("x"))}), "a", "mcp_list_incomplete"),
    ] {
        site.write("script.json", script.to_string());
        let output = client.run(&list())["output"].take();
        assert_eq!(names_of(output["tools"].as_array().unwrap()).join(" "), names, "{script}");
        assert_eq!(output["warnings"][0].as_str().unwrap_or_default().split(':').next(), Some(warning), "{script}");
    }
}

#[test]
fn an_odd_result_is_used_and_a_failure_never_becomes_a_success() {
    let novel = json!([{"type": "video", "uri": "v"}, {"type": "text", "text": "kept"}]);
    let cases = [
        (json!({"content": novel}), DONE, r#"[{"type":"video","uri":"v"},{"type":"text","text":"kept"}]"#),
        (json!({"content": "plain"}), DONE, r#"[{"type":"text","text":"plain"}]"#),
        (json!({"content": [{"text": "untyped"}, null]}), DONE, r#"[{"type":"text","text":"untyped"}]"#),
        (json!({"content": null}), DONE, r#""content":[]"#),
        (json!({}), DONE, r#""content":[]"#),
        (json!({"structuredContent": {"n": 1}}), DONE, r#""structuredContent":{"n":1}"#),
        (json!({"toolResult": {"n": 1}}), DONE, r#""structuredContent":{"n":1}"#),
        (json!({"content": novel, "isError": true}), FAILED, "kept"),
        (json!({"content": [], "isError": "true"}), FAILED, r#""success":false"#),
        (json!({"toolResult": {"isError": true}}), FAILED, r#""success":false"#),
        (json!({"error": "no such city"}), FAILED, "no such city"),
        (json!({"status": "rejected"}), UNKNOWN, ""),
        (json!({"content": novel, "resultType": "pending"}), UNKNOWN, ""),
        (json!("Error: no"), UNKNOWN, ""),
    ];
    for (site, _server) in on_each_transport(&json!({})) {
        assert_outcomes(&site, &cases);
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
    let site = site_with(json!({"u": scripted(&[], &[])}), &json!({}));
    assert_outcomes(
        &site,
        &[
            (logs, FAILED, "real"),
            (line(r#"{"jsonrpc":"2.0","id":"ID","result":{"content":"a"},"error":null}"#), DONE, r#""a""#),
            (line(r#"{"id":ID,"result":{"content":"a"}}"#), DONE, r#""a""#),
            (line(r#"[{"jsonrpc":"2.0","id":ID,"result":{"content":"a"}}]"#), DONE, r#""a""#),
            (line(r#"{"id":ID,"result":{"structuredContent":[NaN,"NaN",-Infinity]}}"#), DONE, r#"[null,"NaN",null]"#),
            (line(r#"{"id":ID,"result":{"content":"\ud83d\ude00\\ud83d\ud83d"}}"#), DONE, "😀\\\\ud83d\u{fffd}"),
            (line(r#"{"jsonrpc":"2.0","id":ID,"result":null,"error":"no key"}"#), FAILED, "no key"),
            (line(r#"{"jsonrpc":"2.0","id":ID,"result":{},"error":{"message":"both"}}"#), FAILED, "both"),
            (line(r#"{"jsonrpc":"2.0","id":ID,"result":{"content":[],"is_error":true}}"#), FAILED, ""),
            (line(r#"{"jsonrpc":"2.0","id":ID,"error":{"code":"-32001"}}"#), UNKNOWN, ""),
        ],
    );
    assert!(!site.read("received").unwrap().contains("\"error\""), "MELRA answered a line of the log");
}
