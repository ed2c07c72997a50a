//! `notifications/tools/list_changed`, from a server that starts late or that announces a change itself.

use rustix::process::Signal;

use super::*;

const CHANGED: &str = "notifications/tools/list_changed";
const SUBSCRIPTION: &str = "io.modelcontextprotocol/subscriptionId";

/// Returns the id of the request, once it is acknowledged.
fn listen(client: &Client) -> u64 {
    let wanted = json!({"toolsListChanged": true, "promptsListChanged": true});
    let id = client.send("subscriptions/listen", json!({"notifications": wanted, "_meta": stateless_meta()}));
    let acknowledged = client.response(Value::Null);
    assert_eq!(acknowledged["params"]["notifications"], json!({"toolsListChanged": true}), "{acknowledged}");
    id
}

/// A script whose tool `grow` announces a change with `params`.
fn announcing(names: &[&str], params: &str) -> Value {
    let announcement = format!(r#"{{"jsonrpc":"2.0","method":"{CHANGED}","params":{params}}}"#);
    let answer = r#"{"jsonrpc":"2.0","id":ID,"result":{"resultType":"complete","content":[]}}"#;
    json!({"list": tools(names), "call grow": {"lines": [announcement, answer]}})
}

#[test]
fn a_listener_hears_of_a_late_server_and_its_listen_ends_with_stdin() {
    let site = site_with(json!({"u": scripted(&["--late"], &[])}), &json!({"list": tools(&["a"])}));
    let mut client = Client::start(&site);
    let stateless = json!({"_meta": stateless_meta()});
    let cancelled = listen(&client);
    let id = listen(&client);
    client.notify("notifications/cancelled", json!({"requestId": cancelled}));
    assert!(!client.request("tools/list", stateless.clone()).to_string().contains("u__a"));

    site.write("go", "");
    let heard = client.response(Value::Null);
    assert_eq!((text(&heard["method"]), &heard["params"]["_meta"][SUBSCRIPTION]), (CHANGED, &json!(id)));
    assert_eq!(names_of(&listed(&client, &stateless)), ["u__a"]);
    client.end_stdin();
    assert_eq!(client.response(id)["result"]["resultType"], "complete");
    client.close();
}

#[test]
fn a_servers_own_announcement_reaches_a_session_each_time() {
    let site = site_with(json!({"u": scripted(&[], &["grow"])}), &announcing(&["grow"], "null"));
    let client = site.serve();
    listed(&client, &json!({}));
    for name in ["first", "second"] {
        site.write("script.json", announcing(&["grow", name], "null").to_string());
        client.call("u__grow", json!({}));
        assert_eq!(client.response(Value::Null)["method"], CHANGED);
        assert_eq!(names_of(&listed(&client, &json!({}))), ["u__grow", &format!("u__{name}")]);
    }
}

#[test]
fn a_stateless_servers_announcement_reaches_a_listener_who_does_not_delay_a_signal() {
    let meta = format!(r#""_meta":{{"{SUBSCRIPTION}":LISTEN}}"#);
    let script = |names: &[&str]| {
        let mut script = announcing(names, &format!("{{{meta}}}"));
        script["initialize"] =
            json!({"lines": [r#"{"jsonrpc":"2.0","id":ID,"error":{"code":-32601,"message":"no"}}"#]});
        script["server/discover"] = json!({"resultType": "complete", "supportedVersions": ["2026-07-28"],
            "capabilities": {"tools": {"listChanged": true}}, "ttlMs": 0, "cacheScope": "private"});
        script["subscriptions/listen"] = json!({"lines": [format!(
            r#"{{"jsonrpc":"2.0","method":"notifications/subscriptions/acknowledged","params":{{{meta},"notifications":{{"toolsListChanged":true}}}}}}"#
        )]});
        script
    };
    let site = site_with(json!({"u": scripted(&[], &["grow"])}), &script(&["grow"]));
    let mut client = Client::start(&site);
    let stateless = json!({"_meta": stateless_meta()});
    listed(&client, &stateless);
    listen(&client);
    eventually("MELRA listens too", || site.read("received").is_some_and(|it| it.contains("subscriptions/listen")));
    client.request("tools/list", stateless.clone());

    site.write("script.json", script(&["grow", "new"]).to_string());
    client.request("tools/call", json!({"name": "u__grow", "_meta": stateless_meta()}));
    assert_eq!(client.response(Value::Null)["method"], CHANGED);
    assert_eq!(names_of(&listed(&client, &stateless)), ["u__grow", "u__new"]);
    client.process.signal(Signal::TERM);
    assert_eq!(client.process.finish().code, Some(0));
}
