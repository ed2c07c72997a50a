//! Tests of a call that waits for an operator's decision in enforced mode.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::*;

fn enforced_fixture(policy: Value) -> Fixture {
    let mut fixture = Fixture::with_policy(policy);
    fixture.set_env("MELRA_MODE", "enforced");
    fixture.set_env("MELRA_HARNESS_TOOLS", "1");
    fixture
}

/// Asks to write the file `a`, and returns the id of the task that awaits approval.
fn ask_to_write(agent: &McpClient) -> String {
    let reply = agent.call("write_file", json!({"path": "a", "content": "x"}));
    assert_contains(as_str(&reply["next"]), "wait: true");
    as_str(&reply["taskId"]).into()
}

/// Calls `tool` with `wait`, and returns the call's id once its progress says that it is waiting.
fn start_waiting(agent: &McpClient, tool: &str, id: &str) -> u64 {
    let arguments = json!({"taskId": id, "wait": true});
    let call = agent.send("tools/call", json!({"name": tool, "arguments": arguments, "_meta": {"progressToken": id}}));
    let is_waiting =
        |message: &Value| message["params"]["message"].to_string().contains(&format!("melra approve {id}"));
    wait_for_value("the call says that it waits", || agent.await_response(Value::Null), is_waiting);
    call
}

fn approve_as_operator(fixture: &Fixture, id: &str) {
    let shown = fixture.run_melra(&["approve", id, "--json"]).expect_json(3);
    fixture.run_melra(&["approve", id, "--yes", "--render", as_str(&shown["renderDigest"])]).expect_json(0);
}

#[test]
fn a_waiting_call_blocks_no_other_and_runs_the_task_once_it_is_approved() {
    for (tool, status) in [("approve", "/status"), ("melra_execute", "/task/status")] {
        let fixture = enforced_fixture(json!({"maxConcurrentTasks": 1}));
        let agent = fixture.serve();
        let id = ask_to_write(&agent);
        assert_eq!(agent.expect_refusal(tool, json!({"taskId": id})), "approval_awaiting_operator");

        let call = start_waiting(&agent, tool, &id);
        assert_eq!(agent.call("list_files", json!({"path": "."}))["status"], "verified_success");
        assert_eq!(fixture.read_file("a"), None);
        approve_as_operator(&fixture, &id);
        assert_eq!(agent.await_reply(call).unwrap().pointer(status).unwrap(), "verified_success");
        assert_eq!(fixture.read_file("a").as_deref(), Some("x"));
    }
}

#[test]
fn a_denial_a_cancel_and_expiry_each_end_the_wait() {
    let mut fixture = enforced_fixture(json!({}));
    let agent = fixture.serve();
    let id = ask_to_write(&agent);
    let call = start_waiting(&agent, "approve", &id);
    fixture.run_melra(&["approve", &id, "--deny", "--note", "use staging"]).expect_json(0);
    let reply = agent.await_reply(call).unwrap();
    assert_eq!((&reply["status"], &reply["denial"]["note"]), (&json!("cancelled"), &json!("use staging")));

    let id = ask_to_write(&agent);
    let call = start_waiting(&agent, "approve", &id);
    agent.call("melra_task_cancel", json!({"taskId": id}));
    assert_eq!(agent.await_reply(call).unwrap()["status"], "cancelled");

    fixture.set_policy(json!({"approvalTtlMs": 500}).to_string());
    let agent = fixture.serve();
    let arguments = json!({"taskId": ask_to_write(&agent), "wait": true});
    assert_eq!(agent.expect_refusal("melra_execute", arguments), "approval_expired");
    assert_eq!(fixture.read_file("a"), None);
}

#[test]
fn a_cancelled_call_leaves_the_task_for_a_later_one() {
    let fixture = enforced_fixture(json!({}));
    let agent = fixture.serve();
    let id = ask_to_write(&agent);
    agent.notify("notifications/cancelled", json!({"requestId": start_waiting(&agent, "approve", &id)}));
    agent.call("list_files", json!({"path": "."}));

    approve_as_operator(&fixture, &id);
    assert_eq!(agent.call("approve", json!({"taskId": id, "wait": true}))["result"]["written"], true);
}

#[test]
fn a_waiting_call_does_not_hold_up_the_exit() {
    let fixture = enforced_fixture(json!({}));
    let agent = fixture.serve();
    let id = ask_to_write(&agent);
    start_waiting(&agent, "approve", &id);
    agent.close();

    let mut agent = fixture.serve();
    let call = start_waiting(&agent, "approve", &id);
    agent.process.signal(Signal::TERM);
    assert_contains(&agent.await_reply(call).unwrap_err(), "shutting_down");
    agent.process.finish();
    assert_eq!(fixture.inspect(&json!({"id": id}))["task"]["status"], "awaiting_approval");
}
