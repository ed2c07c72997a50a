//! Streamable HTTP: sessions, and calls that outlive their connections.

use super::*;
use crate::upstream::{scripted, site_with, stateless_meta, tools};

fn ping(server: &Server, session: &str) -> Reply {
    server.rpc("ping", json!({})).header("mcp-session-id", session).send()
}

#[test]
fn a_session_begins_with_initialize_and_ends_with_delete() {
    let site = Site::new();
    let server = Server::start(&site);
    let session = server.session();
    assert_eq!(session.split('-').map(str::len).collect::<Vec<_>>(), [8, 4, 4, 4, 12]);
    let tools = server.rpc("tools/list", json!({})).header("mcp-session-id", &session).send().json(200);
    assert_eq!(tools["result"], site.serve().request("tools/list", json!({}))["result"]);
    let as_text = server.on(&session, "melra_plan", info().to_string().into());
    assert_eq!(result(&as_text.send()).unwrap()["status"], "planned");
    let garbled = server.on(&session, "", json!({})).body("{").send();
    assert_eq!(garbled.json(400)["error"]["code"], -32700);

    for ask in [server.rpc("tools/list", json!({})), server.ask("GET /mcp"), server.ask("DELETE /mcp")] {
        assert_eq!(ask.send().refusal(), "400 mcp_session_not_found");
    }
    assert!(server.ask("DELETE /mcp").header("mcp-session-id", &session).send().status < 300);
    let ended = json!({"jsonrpc": "2.0", "error": {"code": -32001, "message": "mcp_session_not_found"}, "id": null});
    assert_eq!(ping(&server, &session).json(404), ended);
    assert_eq!(ping(&server, "never-issued").json(404), ended);
    let stateless = server.tool("melra_plan", info()).header("mcp-session-id", &session).send();
    assert_eq!((result(&stateless).is_ok(), stateless.header("mcp-session-id")), (true, ""));
}

#[test]
fn room_is_made_by_ending_the_idle_session_that_was_used_least_recently() {
    let site = Site::new();
    let server = Server::start(&site);
    let [streaming, used, oldest_idle, next_oldest] = [(); 4].map(|()| server.session());
    let stream =
        server.ask("GET /mcp").header("accept", "text/event-stream").header("mcp-session-id", &streaming).open();
    assert_eq!(stream.status, 200);
    (4..256).for_each(|_| drop(server.session()));
    assert_eq!(ping(&server, &used).status, 200);

    server.session();
    let statuses = [&streaming, &used, &oldest_idle, &next_oldest].map(|session| ping(&server, session).status);
    assert_eq!(statuses, [200, 200, 404, 200]);
}

#[test]
fn a_change_gets_its_receipt_whatever_becomes_of_its_connection() {
    let site = Site::new();
    let server = Server::start(&site);
    for way in ["stateless", "session", "deleted session"] {
        let provider = Provider::stalling();
        let session = server.session();
        let task = server.call("melra_plan", post(&provider.url("/pay")));
        let execute = match way {
            "stateless" => server.tool("melra_execute", approved(&task)),
            _ => server.on(&session, "melra_execute", approved(&task)),
        };
        let connection = execute.begin();
        eventually("the request arrives", || !provider.effects().is_empty());
        drop(connection);
        if way == "deleted session" {
            assert!(server.ask("DELETE /mcp").header("mcp-session-id", &session).send().status < 300);
        }
        let path = format!("/api/tasks/{}", id(&task));
        assert_eq!(server.get(&path)["status"], "running", "{way}");
        provider.release();
        eventually("the task is verified", || server.get(&path)["status"] == "verified_success");
        let receipts = server.get(&format!("{path}/receipts"))["receipts"].as_array().unwrap().len();
        assert_eq!((provider.effects().len(), receipts), (1, 1), "{way}");
    }
}

#[test]
fn a_request_id_that_is_in_use_runs_nothing() {
    let site = Site::new();
    let provider = Provider::stalling();
    let server = Server::start(&site);
    let session = server.session();
    let task = server.call("melra_plan", post(&provider.url("/pay")));
    let first = server.on(&session, "melra_execute", approved(&task)).open();
    assert_eq!(server.on(&session, "melra_plan", info()).send().json(400)["error"]["code"], -32600);
    // A client's answers are numbered by the server, so they may share an id with its own open request.
    let answer = server.on(&session, "", json!({})).json(&json!({"jsonrpc": "2.0", "id": 1, "result": {}}));
    assert_eq!(answer.send().status, 202);
    provider.release();
    assert_eq!(result(&first.finish()).unwrap()["task"]["id"], task["id"]);
    assert_eq!(server.get("/api/tasks")["tasks"].as_array().unwrap().len(), 1);
    assert_eq!(ping(&server, &session).status, 200);
}

#[test]
fn a_signal_lets_a_call_in_flight_say_what_became_of_it() {
    let site = Site::new();
    let provider = Provider::stalling();
    let server = Server::start(&site);
    let task = server.call("melra_plan", post(&provider.url("/pay")));
    let call = server.on(&server.session(), "melra_execute", approved(&task)).open();
    eventually("the request arrives", || !provider.effects().is_empty());
    server.stop();
    assert_eq!(result(&call.finish()).unwrap()["task"]["status"], "recovery_required");
    assert_eq!(provider.effects().len(), 1);
}

#[test]
fn a_late_server_is_announced_to_a_listener_and_to_a_session_and_neither_delays_a_signal() {
    let site = site_with(json!({"u": scripted(&["--late"], &[])}), &json!({"list": tools(&["a"])}));
    let server = Server::start(&site);
    let params = json!({"notifications": {"toolsListChanged": true}, "_meta": stateless_meta()});
    let listen = server.rpc("subscriptions/listen", params).header("mcp-protocol-version", "2026-07-28");
    let mut listener = listen.header("mcp-method", "subscriptions/listen").open();
    assert_has(&listener.frame(), "notifications/subscriptions/acknowledged");
    let session = server.session();
    let mut stream =
        server.ask("GET /mcp").header("accept", "text/event-stream").header("mcp-session-id", &session).open();
    let list = server.rpc("tools/list", json!({})).header("mcp-session-id", &session);
    assert!(!list.send().body.contains("u__a"));

    site.write("go", "");
    for events in [&mut listener, &mut stream] {
        eventually("the change is announced", || events.frame().contains("notifications/tools/list_changed"));
    }
    assert_has(&list.send().body, "u__a");
    server.stop();
}

#[test]
fn a_message_past_a_limit_is_refused_under_its_id() {
    let site = Site::new();
    let server = Server::start(&site);
    let session = server.session();
    let wide = format!(r#"{{"a":[{}[]]}}"#, "[],".repeat(500_000));
    for arguments in [wide.clone(), Value::from(wide).to_string()] {
        let params = format!(r#"{{"name":"melra_plan","arguments":{arguments}}}"#);
        let message = format!(r#"{{"jsonrpc":"2.0","method":"tools/call","params":{params},"id":"last"}}"#);
        let refusal = server.on(&session, "", json!({})).body(message).send().json(400);
        assert_eq!(refusal["id"], "last");
        assert_has(text(&refusal["error"]["message"]), "over 500000 lists and objects");
    }
    assert_eq!(ping(&server, &session).status, 200);
}
