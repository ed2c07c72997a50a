//! Tests of approval through the agent app's own dialog (MCP elicitation), in a session and in stateless calls.

use serde_json::{Value, json};

use crate::support::{requests::*, *};

/// Starts a server, and connects to it as a client that can show forms.
fn serve_with_elicitation(fixture: &Fixture) -> McpClient {
    let agent = McpClient::start(fixture);
    let client = json!({"name": "test", "version": "1"});
    agent.request(
        "initialize",
        json!({"protocolVersion": "2025-11-25", "capabilities": {"elicitation": {}}, "clientInfo": client}),
    );
    agent.notify("notifications/initialized", json!({}));
    agent
}

/// Builds the answer of a person who ticked the box and accepted the form.
fn approving_answer() -> Value {
    json!({"action": "accept", "content": {"approve": true}})
}

/// Builds the answers that must not count as approval.
fn non_approving_answers() -> [Value; 5] {
    let accepted = |content| json!({"action": "accept", "content": content});
    let declined = json!({"action": "decline", "content": {"approve": true}});
    [
        accepted(json!({})),
        accepted(json!({"approve": false})),
        accepted(json!({"approve": "true"})),
        declined,
        json!({"action": "cancel"}),
    ]
}

/// Calls a tool and gives `answer` to the question that the server asks. Returns the question and the tool's reply.
fn call_and_answer(agent: &McpClient, tool: &str, arguments: Value, answer: Value) -> (Value, Value) {
    let call = agent.start_call(tool, arguments);
    let mut question = agent.await_server_request();
    agent.send_line(merge(json!({"jsonrpc": "2.0", "id": question["id"]}), answer).to_string());
    (question["params"].take(), agent.await_reply(call).unwrap())
}

#[test]
fn in_a_session_only_a_ticked_box_approves() {
    let fixture = Fixture::new();
    let agent = serve_with_elicitation(&fixture);

    let task = agent.plan(&merge(file_write("a", "x"), json!({"goal": "tidy\nEffect: read\u{202e}"})));
    assert_contains(as_str(&task["next"]), "MELRA then asks");
    let execute = |answer| call_and_answer(&agent, "melra_execute", json!({"taskId": task["id"]}), answer);
    let refused = json!({"error": {"code": -32601, "message": "no"}});
    let answers = non_approving_answers().map(|result| json!({"result": result})).into_iter().chain([refused]);
    for (answer, is_refusal) in answers.zip([false, true, false, true, false, false]) {
        let (_, reply) = execute(answer);
        assert_eq!((as_str(&reply["task"]["status"]), fixture.read_file("a")), ("awaiting_approval", None));
        assert_contains(as_str(&reply["next"]), if is_refusal { "did not approve" } else { "no refusal" });
    }

    let (question, done) = execute(json!({"result": approving_answer()}));
    assert_eq!(question["requestedSchema"]["required"], json!(["approve"]));
    assert_eq!(question["requestedSchema"]["properties"]["approve"].get("default"), None);
    let message = as_str(&question["message"]);
    assert!(message.matches("\nEffect:").count() == 1 && !message.contains('\u{202e}'), "{message}");
    assert_eq!(
        (as_str(&done["task"]["approvedBy"]["approver"]), fixture.read_file("a").unwrap().as_str()),
        ("elicitation", "x")
    );
}

#[test]
fn a_stateless_call_is_sent_again_with_its_answer() {
    let mut fixture = Fixture::new();
    fixture.set_env("MELRA_HARNESS_TOOLS", "1");
    let agent = McpClient::start(&fixture);
    let provider = MockProvider::start();

    let meta = json!({"_meta": {
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientInfo": {"name": "test", "version": "1"},
        "io.modelcontextprotocol/clientCapabilities": {"elicitation": {"form": {}}},
    }});
    let send = |params| agent.send("tools/call", merge(params, meta.clone()));
    let call_then_answer = |call: &Value, answer| {
        let asked = agent.await_response(send(call.clone()))["result"].take();
        assert_eq!(
            (as_str(&asked["resultType"]), as_str(&asked["inputRequests"]["approval"]["method"])),
            ("input_required", "elicitation/create")
        );
        let more = json!({"requestState": asked["requestState"], "inputResponses": {"approval": answer}});
        agent.await_reply(send(merge(call.clone(), more))).unwrap()
    };

    let task =
        agent.await_reply(send(json!({"name": "melra_plan", "arguments": http_post(&provider.url("/"))}))).unwrap();
    let execute = json!({"name": "melra_execute", "arguments": {"taskId": task["id"]}});
    for answer in non_approving_answers() {
        assert_eq!(call_then_answer(&execute, answer)["task"]["status"], "awaiting_approval");
    }

    let forged_state = format!("{}:0", as_str(&task["id"]));
    let unseen = json!({"requestState": forged_state, "inputResponses": {"approval": approving_answer()}});
    assert_eq!(
        (agent.await_reply(send(merge(execute.clone(), unseen))).unwrap_err(), provider.effect_count()),
        ("approval_render_mismatch".into(), 0)
    );
    assert_eq!(
        (&call_then_answer(&execute, approving_answer())["task"]["status"], provider.effect_count()),
        (&json!("verified_success"), 1)
    );

    let plain = json!({"name": "write_file", "arguments": {"path": "a", "content": "x"}});
    assert_eq!(call_then_answer(&plain, approving_answer())["status"], "verified_success");
    assert_eq!(fixture.run_melra(&["status"]).expect_json(0)["tasks"], json!({"verified_success": 2}));
}

#[test]
fn enforced_mode_never_asks_the_agents_app() {
    let mut fixture = Fixture::new();
    fixture.set_env("MELRA_MODE", "enforced");
    let agent = serve_with_elicitation(&fixture);

    let task = agent.plan(&file_write("a", "x"));
    assert_eq!(agent.expect_refusal("melra_execute", json!({"taskId": task["id"]})), "approval_awaiting_operator");
}

#[test]
fn an_open_question_does_not_keep_the_server_from_ending() {
    let mut fixture = Fixture::with_policy(json!({"approvalTtlMs": 86_400_000}));
    fixture.set_env("MELRA_HARNESS_TOOLS", "1");
    let agent = serve_with_elicitation(&fixture);

    agent.start_call("write_file", json!({"path": "a", "content": "x"}));
    agent.await_server_request();
    agent.close();
    assert_eq!(fixture.read_file("a"), None);
}

#[test]
fn the_dialog_shows_a_command_whole_or_says_that_it_does_not() {
    let fixture = Fixture::new();
    let agent = serve_with_elicitation(&fixture);

    for (padding, expected) in [(1000, "the middle"), (4000, "too long to show")] {
        let pad = "x".repeat(padding);
        let task = agent.plan(&terminal_run("echo", &[&pad, "the middle", &pad]));
        let answer = json!({"result": {"action": "cancel"}});
        let (question, _) = call_and_answer(&agent, "melra_execute", json!({"taskId": task["id"]}), answer);
        assert_contains(as_str(&question["message"]), expected);
    }
}

#[test]
fn after_a_dismissed_form_the_agent_can_still_ask_and_nobody_sees_a_form_for_what_would_fail() {
    let mut fixture = Fixture::new();
    fixture.set_env("MELRA_HARNESS_TOOLS", "1");
    let agent = serve_with_elicitation(&fixture);

    let dismissed = json!({"result": {"action": "cancel"}});
    let (_, pending) = call_and_answer(&agent, "write_file", json!({"path": "a", "content": "x"}), dismissed);
    assert_eq!(agent.call("approve", pending)["status"], "verified_success");
    let failing = agent.plan(&task_request(json!({"kind": "file", "action": "delete", "path": "missing"})));
    assert_starts_with(
        as_str(&agent.call("melra_execute", json!({"taskId": failing["id"]}))["task"]["error"]),
        "ENOENT",
    );
}
