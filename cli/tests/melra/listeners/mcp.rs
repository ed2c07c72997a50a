//! Tests of MCP over Streamable HTTP: its sessions, and calls that outlive their connections.

use super::*;
use crate::upstream::{fixture_with_servers, scripted_server, stateless_meta, tool_list};

/// Sends an MCP `ping` in a session.
fn ping(server: &TestServer, session: &str) -> HttpResponse {
    server.rpc_request("ping", json!({})).header("mcp-session-id", session).send()
}

#[test]
fn a_session_begins_with_initialize_and_ends_with_delete() {
    let fixture = Fixture::new();
    let server = TestServer::start(&fixture);

    let session = server.open_session();
    assert_eq!(session.split('-').map(str::len).collect::<Vec<_>>(), [8, 4, 4, 4, 12]);

    let tools = server.rpc_request("tools/list", json!({})).header("mcp-session-id", &session).send().expect_json(200);
    assert_eq!(tools["result"], fixture.serve().request("tools/list", json!({}))["result"]);
    let with_text_arguments = server.session_call(&session, "melra_plan", system_info().to_string().into());
    assert_eq!(tool_result(&with_text_arguments.send()).unwrap()["status"], "planned");
    let garbled = server.session_call(&session, "", json!({})).body("{").send();
    assert_eq!(garbled.expect_json(400)["error"]["code"], -32700);

    for request in
        [server.rpc_request("tools/list", json!({})), server.request("GET /mcp"), server.request("DELETE /mcp")]
    {
        assert_eq!(request.send().status_and_error(), "400 mcp_session_not_found");
    }
    assert!(server.request("DELETE /mcp").header("mcp-session-id", &session).send().status < 300);
    let ended = json!({"jsonrpc": "2.0", "error": {"code": -32001, "message": "mcp_session_not_found"}, "id": null});
    assert_eq!(ping(&server, &session).expect_json(404), ended);
    assert_eq!(ping(&server, "never-issued").expect_json(404), ended);
    let stateless = server.stateless_call("melra_plan", system_info()).header("mcp-session-id", &session).send();
    assert_eq!((tool_result(&stateless).is_ok(), stateless.header("mcp-session-id")), (true, ""));
}

#[test]
fn room_is_made_by_ending_the_idle_session_that_was_used_least_recently() {
    let fixture = Fixture::new();
    let server = TestServer::start(&fixture);

    let [streaming, used, oldest_idle, next_oldest] = [(); 4].map(|()| server.open_session());
    let stream = server
        .request("GET /mcp")
        .header("accept", "text/event-stream")
        .header("mcp-session-id", &streaming)
        .send_streaming();
    assert_eq!(stream.status, 200);
    // These sessions fill the server up to its limit.
    for _ in 4..256 {
        server.open_session();
    }
    assert_eq!(ping(&server, &used).status, 200);

    server.open_session();
    let statuses = [&streaming, &used, &oldest_idle, &next_oldest].map(|session| ping(&server, session).status);
    assert_eq!(statuses, [200, 200, 404, 200]);
}

#[test]
fn a_change_gets_its_receipt_whatever_becomes_of_its_connection() {
    let fixture = Fixture::new();
    let server = TestServer::start(&fixture);

    for connection_kind in ["stateless", "session", "deleted session"] {
        let provider = MockProvider::start_stalling();
        let session = server.open_session();
        let task = server.call("melra_plan", http_post(&provider.url("/pay")));
        let execute = match connection_kind {
            "stateless" => server.stateless_call("melra_execute", execute_arguments(&task)),
            _ => server.session_call(&session, "melra_execute", execute_arguments(&task)),
        };
        let connection = execute.send_without_reading();
        wait_until("the request arrives", || !provider.effects().is_empty());
        drop(connection);
        if connection_kind == "deleted session" {
            assert!(server.request("DELETE /mcp").header("mcp-session-id", &session).send().status < 300);
        }

        let path = format!("/api/tasks/{}", id_of(&task));
        assert_eq!(server.get(&path)["status"], "running", "{connection_kind}");
        provider.release();
        wait_until("the task is verified", || server.get(&path)["status"] == "verified_success");
        let receipts = server.get(&format!("{path}/receipts"))["receipts"].as_array().unwrap().len();
        assert_eq!((provider.effects().len(), receipts), (1, 1), "{connection_kind}");
    }
}

#[test]
fn a_request_id_that_is_in_use_runs_nothing() {
    let fixture = Fixture::new();
    let provider = MockProvider::start_stalling();
    let server = TestServer::start(&fixture);

    let session = server.open_session();
    let task = server.call("melra_plan", http_post(&provider.url("/pay")));
    let first = server.session_call(&session, "melra_execute", execute_arguments(&task)).send_streaming();
    assert_eq!(
        server.session_call(&session, "melra_plan", system_info()).send().expect_json(400)["error"]["code"],
        -32600
    );
    // A client's answers are numbered by the server, so they may share an id with its own open request.
    let answer =
        server.session_call(&session, "", json!({})).json_body(&json!({"jsonrpc": "2.0", "id": 1, "result": {}}));
    assert_eq!(answer.send().status, 202);
    provider.release();
    assert_eq!(tool_result(&first.finish()).unwrap()["task"]["id"], task["id"]);
    assert_eq!(server.get("/api/tasks")["tasks"].as_array().unwrap().len(), 1);
    assert_eq!(ping(&server, &session).status, 200);
}

#[test]
fn a_signal_lets_a_call_in_flight_say_what_became_of_it() {
    let fixture = Fixture::new();
    let provider = MockProvider::start_stalling();
    let server = TestServer::start(&fixture);

    let task = server.call("melra_plan", http_post(&provider.url("/pay")));
    let call = server.session_call(&server.open_session(), "melra_execute", execute_arguments(&task)).send_streaming();
    wait_until("the request arrives", || !provider.effects().is_empty());
    server.stop();
    assert_eq!(tool_result(&call.finish()).unwrap()["task"]["status"], "recovery_required");
    assert_eq!(provider.effects().len(), 1);
}

#[test]
fn a_late_server_is_announced_to_a_listener_and_to_a_session_and_neither_delays_a_signal() {
    let fixture =
        fixture_with_servers(json!({"u": scripted_server(&["--late"], &[])}), &json!({"list": tool_list(&["a"])}));
    let server = TestServer::start(&fixture);

    let params = json!({"notifications": {"toolsListChanged": true}, "_meta": stateless_meta()});
    let listen = server.rpc_request("subscriptions/listen", params).header("mcp-protocol-version", "2026-07-28");
    let mut listener = listen.header("mcp-method", "subscriptions/listen").send_streaming();
    assert_contains(&listener.next_frame(), "notifications/subscriptions/acknowledged");

    let session = server.open_session();
    let mut stream = server
        .request("GET /mcp")
        .header("accept", "text/event-stream")
        .header("mcp-session-id", &session)
        .send_streaming();
    let list = server.rpc_request("tools/list", json!({})).header("mcp-session-id", &session);
    assert!(!list.send().body.contains("u__a"));

    fixture.write_file("go", "");
    for events in [&mut listener, &mut stream] {
        wait_until("the change is announced", || events.next_frame().contains("notifications/tools/list_changed"));
    }
    assert_contains(&list.send().body, "u__a");
    server.stop();
}

#[test]
fn a_message_past_a_limit_is_refused_under_its_id() {
    let fixture = Fixture::new();
    let server = TestServer::start(&fixture);

    let session = server.open_session();
    let wide = format!(r#"{{"a":[{}[]]}}"#, "[],".repeat(500_000));
    for arguments in [wide.clone(), Value::from(wide).to_string()] {
        let params = format!(r#"{{"name":"melra_plan","arguments":{arguments}}}"#);
        let message = format!(r#"{{"jsonrpc":"2.0","method":"tools/call","params":{params},"id":"last"}}"#);
        let refusal = server.session_call(&session, "", json!({})).body(message).send().expect_json(400);
        assert_eq!(refusal["id"], "last");
        assert_contains(as_str(&refusal["error"]["message"]), "over 500000 lists and objects");
    }
    assert_eq!(ping(&server, &session).status, 200);
}
