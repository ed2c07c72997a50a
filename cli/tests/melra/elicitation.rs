//! Approval through the agent app's own dialog, in both MCP eras.

use serde_json::{Value, json};

use crate::support::{requests::*, *};

fn with_forms(site: &Site) -> Client {
    let agent = Client::start(site);
    let client = json!({"name": "test", "version": "1"});
    agent.request(
        "initialize",
        json!({"protocolVersion": "2025-11-25", "capabilities": {"elicitation": {}}, "clientInfo": client}),
    );
    agent.notify("notifications/initialized", json!({}));
    agent
}

fn yes() -> Value {
    json!({"action": "accept", "content": {"approve": true}})
}

fn other_answers() -> [Value; 5] {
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

/// Calls a tool, gives `answer` to the question that it raises, and returns that question and the reply.
fn answering(agent: &Client, tool: &str, arguments: Value, answer: Value) -> (Value, Value) {
    let call = agent.begin(tool, arguments);
    let mut question = agent.question();
    agent.send_line(with(json!({"jsonrpc": "2.0", "id": question["id"]}), answer).to_string());
    (question["params"].take(), agent.reply(call).unwrap())
}

#[test]
fn in_a_session_only_a_ticked_box_approves() {
    let site = Site::new();
    let agent = with_forms(&site);
    let task = agent.plan(&with(write("a", "x"), json!({"goal": "tidy\nEffect: read\u{202e}"})));
    assert_has(text(&task["next"]), "MELRA then asks");
    let execute = |answer| answering(&agent, "melra_execute", json!({"taskId": task["id"]}), answer);
    let refused = json!({"error": {"code": -32601, "message": "no"}});
    let answers = other_answers().map(|result| json!({"result": result})).into_iter().chain([refused]);
    for (answer, is_a_no) in answers.zip([false, true, false, true, false, false]) {
        let reply = execute(answer).1;
        assert_eq!((text(&reply["task"]["status"]), site.read("a")), ("awaiting_approval", None));
        assert_has(text(&reply["next"]), if is_a_no { "did not approve" } else { "no refusal" });
    }
    let (question, done) = execute(json!({"result": yes()}));
    assert_eq!(question["requestedSchema"]["required"], json!(["approve"]));
    assert_eq!(question["requestedSchema"]["properties"]["approve"].get("default"), None);
    let message = text(&question["message"]);
    assert!(message.matches("\nEffect:").count() == 1 && !message.contains('\u{202e}'), "{message}");
    assert_eq!((text(&done["task"]["approvedBy"]["approver"]), site.read("a").unwrap().as_str()), ("elicitation", "x"));
}

#[test]
fn a_stateless_call_is_sent_again_with_its_answer() {
    let mut site = Site::new();
    site.set("MELRA_HARNESS_TOOLS", "1");
    let agent = Client::start(&site);
    let provider = Provider::start();
    let meta = json!({"_meta": {
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientInfo": {"name": "test", "version": "1"},
        "io.modelcontextprotocol/clientCapabilities": {"elicitation": {"form": {}}},
    }});
    let send = |params| agent.send("tools/call", with(params, meta.clone()));
    let rounds = |call: &Value, answer| {
        let asked = agent.response(send(call.clone()))["result"].take();
        assert_eq!(
            (text(&asked["resultType"]), text(&asked["inputRequests"]["approval"]["method"])),
            ("input_required", "elicitation/create")
        );
        let more = json!({"requestState": asked["requestState"], "inputResponses": {"approval": answer}});
        agent.reply(send(with(call.clone(), more))).unwrap()
    };
    let task = agent.reply(send(json!({"name": "melra_plan", "arguments": post(&provider.url("/"))}))).unwrap();
    let execute = json!({"name": "melra_execute", "arguments": {"taskId": task["id"]}});
    for answer in other_answers() {
        assert_eq!(rounds(&execute, answer)["task"]["status"], "awaiting_approval");
    }
    let unseen = json!({"requestState": format!("{}:0", text(&task["id"])), "inputResponses": {"approval": yes()}});
    assert_eq!(
        (agent.reply(send(with(execute.clone(), unseen))).unwrap_err(), provider.count()),
        ("approval_render_mismatch".into(), 0)
    );
    assert_eq!((&rounds(&execute, yes())["task"]["status"], provider.count()), (&json!("verified_success"), 1));

    let plain = json!({"name": "write_file", "arguments": {"path": "a", "content": "x"}});
    assert_eq!(rounds(&plain, yes())["status"], "verified_success");
    assert_eq!(site.melra(&["status"]).json(0)["tasks"], json!({"verified_success": 2}));
}

#[test]
fn enforced_mode_never_asks_the_agents_app() {
    let mut site = Site::new();
    site.set("MELRA_MODE", "enforced");
    let agent = with_forms(&site);
    let task = agent.plan(&write("a", "x"));
    assert_eq!(agent.refusal("melra_execute", json!({"taskId": task["id"]})), "approval_awaiting_operator");
}

#[test]
fn an_open_question_does_not_keep_the_server_from_ending() {
    let mut site = Site::with_policy(json!({"approvalTtlMs": 86_400_000}));
    site.set("MELRA_HARNESS_TOOLS", "1");
    let agent = with_forms(&site);
    agent.begin("write_file", json!({"path": "a", "content": "x"}));
    agent.question();
    agent.close();
    assert_eq!(site.read("a"), None);
}

#[test]
fn the_dialog_shows_a_command_whole_or_says_that_it_does_not() {
    let site = Site::new();
    let agent = with_forms(&site);
    for (padding, wanted) in [(1000, "the middle"), (4000, "too long to show")] {
        let pad = "x".repeat(padding);
        let task = agent.plan(&command("echo", &[&pad, "the middle", &pad]));
        let answer = json!({"result": {"action": "cancel"}});
        assert_has(
            text(&answering(&agent, "melra_execute", json!({"taskId": task["id"]}), answer).0["message"]),
            wanted,
        );
    }
}

#[test]
fn after_a_dismissed_form_the_agent_can_still_ask_and_nobody_sees_a_form_for_what_would_fail() {
    let mut site = Site::new();
    site.set("MELRA_HARNESS_TOOLS", "1");
    let agent = with_forms(&site);
    let dismissed = json!({"result": {"action": "cancel"}});
    let (_, held) = answering(&agent, "write_file", json!({"path": "a", "content": "x"}), dismissed);
    assert_eq!(agent.call("approve", held)["status"], "verified_success");
    let doomed = agent.plan(&request(json!({"kind": "file", "action": "delete", "path": "missing"})));
    assert_starts(text(&agent.call("melra_execute", json!({"taskId": doomed["id"]}))["task"]["error"]), "ENOENT");
}
