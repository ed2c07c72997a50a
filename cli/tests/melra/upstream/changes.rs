//! Tests of `notifications/tools/list_changed`, for an upstream server that starts late or that announces a change
//! itself.

use rustix::process::Signal;

use super::*;

const LIST_CHANGED: &str = "notifications/tools/list_changed";
/// The key in a notification's `_meta` that names its subscription.
const SUBSCRIPTION_ID_KEY: &str = "io.modelcontextprotocol/subscriptionId";

/// Sends `subscriptions/listen`, waits for its acknowledgement, and returns the request's id.
fn subscribe_to_changes(client: &McpClient) -> u64 {
    let wanted = json!({"toolsListChanged": true, "promptsListChanged": true});
    let id = client.send("subscriptions/listen", json!({"notifications": wanted, "_meta": stateless_meta()}));
    let acknowledged = client.await_response(Value::Null);
    assert_eq!(acknowledged["params"]["notifications"], json!({"toolsListChanged": true}), "{acknowledged}");
    id
}

/// Builds a script that lists these tools, and whose tool `grow` announces a change with `params`.
fn announcing_script(names: &[&str], params: &str) -> Value {
    let announcement = format!(r#"{{"jsonrpc":"2.0","method":"{LIST_CHANGED}","params":{params}}}"#);
    let answer = r#"{"jsonrpc":"2.0","id":ID,"result":{"resultType":"complete","content":[]}}"#;
    json!({"list": tool_list(names), "call grow": {"lines": [announcement, answer]}})
}

#[test]
fn a_listener_hears_of_a_late_server_and_its_listen_ends_with_stdin() {
    let fixture =
        fixture_with_servers(json!({"u": scripted_server(&["--late"], &[])}), &json!({"list": tool_list(&["a"])}));
    let mut client = McpClient::start(&fixture);

    let stateless = json!({"_meta": stateless_meta()});
    let cancelled = subscribe_to_changes(&client);
    let id = subscribe_to_changes(&client);
    client.notify("notifications/cancelled", json!({"requestId": cancelled}));
    assert!(!client.request("tools/list", stateless.clone()).to_string().contains("u__a"));

    fixture.write_file("go", "");
    let notification = client.await_response(Value::Null);
    assert_eq!(
        (as_str(&notification["method"]), &notification["params"]["_meta"][SUBSCRIPTION_ID_KEY]),
        (LIST_CHANGED, &json!(id))
    );
    assert_eq!(tool_names(&await_upstream_tools(&client, &stateless)), ["u__a"]);
    client.close_stdin();
    assert_eq!(client.await_response(id)["result"]["resultType"], "complete");
    client.close();
}

#[test]
fn a_servers_own_announcement_reaches_a_session_each_time() {
    let fixture =
        fixture_with_servers(json!({"u": scripted_server(&[], &["grow"])}), &announcing_script(&["grow"], "null"));
    let client = fixture.serve();

    await_upstream_tools(&client, &json!({}));
    for name in ["first", "second"] {
        fixture.write_file("script.json", announcing_script(&["grow", name], "null").to_string());
        client.call("u__grow", json!({}));
        assert_eq!(client.await_response(Value::Null)["method"], LIST_CHANGED);
        assert_eq!(tool_names(&await_upstream_tools(&client, &json!({}))), ["u__grow", &format!("u__{name}")]);
    }
}

#[test]
fn a_stateless_servers_announcement_reaches_a_listener_who_does_not_delay_a_signal() {
    let meta = format!(r#""_meta":{{"{SUBSCRIPTION_ID_KEY}":LISTEN}}"#);
    let script = |names: &[&str]| {
        let mut script = announcing_script(names, &format!("{{{meta}}}"));
        script["initialize"] =
            json!({"lines": [r#"{"jsonrpc":"2.0","id":ID,"error":{"code":-32601,"message":"no"}}"#]});
        script["server/discover"] = json!({"resultType": "complete", "supportedVersions": ["2026-07-28"],
            "capabilities": {"tools": {"listChanged": true}}, "ttlMs": 0, "cacheScope": "private"});
        script["subscriptions/listen"] = json!({"lines": [format!(
            r#"{{"jsonrpc":"2.0","method":"notifications/subscriptions/acknowledged","params":{{{meta},"notifications":{{"toolsListChanged":true}}}}}}"#
        )]});
        script
    };

    let fixture = fixture_with_servers(json!({"u": scripted_server(&[], &["grow"])}), &script(&["grow"]));
    let mut client = McpClient::start(&fixture);
    let stateless = json!({"_meta": stateless_meta()});
    await_upstream_tools(&client, &stateless);
    subscribe_to_changes(&client);
    wait_until("MELRA listens too", || {
        fixture.read_file("received").is_some_and(|received| received.contains("subscriptions/listen"))
    });
    client.request("tools/list", stateless.clone());

    fixture.write_file("script.json", script(&["grow", "new"]).to_string());
    client.request("tools/call", json!({"name": "u__grow", "_meta": stateless_meta()}));
    assert_eq!(client.await_response(Value::Null)["method"], LIST_CHANGED);
    assert_eq!(tool_names(&await_upstream_tools(&client, &stateless)), ["u__grow", "u__new"]);
    client.process.signal(Signal::TERM);
    assert_eq!(client.process.finish().code, Some(0));
}
