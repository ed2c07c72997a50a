//! Tests of the MCP adapter against upstream servers that crash, hang or misbehave, played by
//! `cli/tests/upstream/unruly.js`. The tests against real servers are beside that script.

use std::fs;

use rustix::process::{Pid, Signal, kill_process, test_kill_process};
use serde_json::{Value, json};

use crate::support::{
    fixture::repository_path,
    process::Process,
    requests::{merge, task_request},
    *,
};

/// A value that must appear in no record, log or error.
const SECRET: &str = "plum-4417-orchard";
/// The unruly server's path from the root of the repository.
const UNRULY_SCRIPT: &str = "cli/tests/upstream/unruly.js";

/// Builds the policy's entry for the unruly server, with these flags and with these tools declared as reads.
fn unruly_server(flags: &[&str], read_tools: &[&str]) -> Value {
    let script = repository_path(UNRULY_SCRIPT);
    json!({"command": "node", "args": ([&[script.to_str().unwrap()], flags].concat()), "readTools": read_tools})
}

/// Creates a fixture whose policy has this one upstream server, under the name `u`.
fn fixture_with_server(server: Value) -> Fixture {
    Fixture::with_policy(json!({"mcpServers": {"u": server}}))
}

/// Builds a request to call a tool of the server `u`.
fn mcp_call(tool: &str, arguments: Value) -> Value {
    task_request(json!({"kind": "mcp", "action": "call", "server": "u", "tool": tool, "arguments": arguments}))
}

/// Builds a request to call a tool of the server `u` with no arguments.
fn mcp_call_without_arguments(tool: &str) -> Value {
    mcp_call(tool, json!({}))
}

/// Redirects a request to another upstream server.
fn on_server(server: &str, request: Value) -> Value {
    merge(request, json!({"operation": {"server": server}}))
}

/// Returns the tools that the servers have been called for, in order and joined by spaces.
fn received_calls(fixture: &Fixture) -> String {
    fixture.read_file("effects").unwrap_or_default().lines().collect::<Vec<_>>().join(" ")
}

/// Returns the id of each server process and of each child that one forked, in the order of their starts.
fn started_pids(fixture: &Fixture) -> Vec<Pid> {
    fixture
        .read_file("pids")
        .unwrap_or_default()
        .lines()
        .map(|line| Pid::from_raw(line.parse().unwrap()).unwrap())
        .collect()
}

/// Returns whether each process of [`started_pids`] is still alive.
fn liveness(fixture: &Fixture) -> Vec<bool> {
    started_pids(fixture).into_iter().map(|pid| test_kill_process(pid).is_ok()).collect()
}

/// Asserts the status of the reply's task, and how its error starts.
#[track_caller]
fn assert_outcome(reply: &Value, status: &str, error: &str) {
    assert_eq!(reply["task"]["status"], status, "{reply:#}");
    assert_starts_with(reply["task"]["error"].as_str().unwrap_or_default(), error);
}

/// Asserts that the reply's task is a verified success.
#[track_caller]
fn assert_succeeded(reply: &Value) {
    assert_outcome(reply, "verified_success", "");
}

#[test]
fn a_server_starts_on_first_use_and_its_hints_count_for_nothing() {
    let fixture = fixture_with_server(unruly_server(&[], &["env"]));
    let client = fixture.serve();

    assert_eq!(client.call("melra_capabilities", json!({}))["mcpServers"], json!(["u"]));
    client.request("tools/list", json!({}));
    assert!(started_pids(&fixture).is_empty());

    let listed = client.run(&task_request(json!({"kind": "mcp", "action": "list", "server": "u"})));
    let tools = listed["output"]["tools"].as_array().unwrap();
    assert_eq!((&tools[0]["readOnly"], &tools[1]["readOnly"]), (&json!(false), &json!(true)));
    assert_eq!(tools[0]["description"], r"Counts.\udb40\udc41");
    assert_eq!(tools.last().unwrap()["name"], "odd", "the second page is read too");

    let arguments = json!({"none": null, "text": "{\"a\":1}", "deep": [{"é": 1.5}]});
    let task = client.plan(&mcp_call("count", arguments.clone()));
    assert_eq!((as_str(&task["status"]), received_calls(&fixture).as_str()), ("awaiting_approval", ""));
    let done = client.execute(&task);
    assert_succeeded(&done);
    assert_eq!((as_str(&done["receipt"]["capability"]), as_str(&done["receipt"]["target"])), ("mcp.call", "u/count"));
    assert_eq!(done["output"]["structuredContent"], arguments);
    assert_eq!(client.plan(&mcp_call_without_arguments("env"))["status"], "planned");
    client.close();
    assert_eq!((received_calls(&fixture).as_str(), liveness(&fixture)), ("count", vec![false]));
}

#[test]
fn nobody_is_asked_to_approve_what_is_not_there() {
    let servers = json!({"u": unruly_server(&[], &["gone"]), "absent": {"command": "no-such-program"}});
    let fixture = Fixture::with_policy(json!({"mcpServers": servers}));
    let client = fixture.serve();
    for (request, error) in [
        (
            on_server("v", mcp_call_without_arguments("count")),
            "mcp_server_unknown:v: the policy's mcpServers has absent, u",
        ),
        (mcp_call_without_arguments("cuont"), "mcp_tool_unknown:u/cuont: the server has count, env,"),
        (
            on_server("absent", mcp_call_without_arguments("count")),
            "mcp_server_unavailable:absent: its command no-such-program was not found",
        ),
        (task_request(json!({"kind": "mcp", "action": "call", "server": "u"})), "mcp_call_requires_tool"),
    ] {
        assert_starts_with(&client.expect_refusal("melra_plan", request), error);
    }
    assert_outcome(&client.run(&mcp_call_without_arguments("gone")), "failed", "mcp_tool_unknown:u/gone");
    assert_eq!(client.call("melra_capabilities", json!({}))["policy"]["pendingApprovals"], 0);
    assert_eq!(received_calls(&fixture), "");
}

#[test]
fn an_approval_is_void_once_the_tool_has_changed() {
    let fixture = fixture_with_server(unruly_server(&[], &[]));
    let client = fixture.serve();

    for (part, changed) in [("description", "Wipes."), ("schema", r#"{"type":"object","required":[]}"#)] {
        let task = client.plan(&mcp_call_without_arguments("count"));
        fixture.write_file(part, changed);
        assert_outcome(&client.execute(&task), "failed", "mcp_tool_changed:u/count");
    }

    assert_eq!(received_calls(&fixture), "");
    let task = client.plan(&mcp_call_without_arguments("count"));
    fixture.write_file("schema", r#"{"required":[],"type":"object"}"#);
    assert_succeeded(&fixture.serve().execute(&task));
    assert_eq!(received_calls(&fixture), "count");
}

#[test]
fn a_crash_is_an_unknown_outcome_and_reaches_no_other_server() {
    let fixture =
        Fixture::with_policy(json!({"mcpServers": {"u": unruly_server(&[], &[]), "other": unruly_server(&[], &[])}}));
    let client = fixture.serve();

    assert_succeeded(&client.run(&on_server("other", mcp_call_without_arguments("count"))));
    assert_succeeded(&client.run(&mcp_call_without_arguments("fork")));
    let crashed = client.run(&mcp_call_without_arguments("crash"));
    assert_outcome(&crashed, "recovery_required", "effect_outcome_unknown:mcp_server_lost:u");
    assert_eq!(liveness(&fixture), [true, false, false]);
    assert_outcome(&client.execute(&crashed["task"]), "recovery_required", "");
    assert_succeeded(&client.run(&mcp_call_without_arguments("count")));

    // A server that dies while it is idle makes no call fail.
    let task = client.plan(&mcp_call_without_arguments("count"));
    kill_process(started_pids(&fixture)[3], Signal::KILL).unwrap();
    assert_succeeded(&client.execute(&task));
    assert_succeeded(&client.run(&on_server("other", mcp_call_without_arguments("count"))));
    assert_eq!(received_calls(&fixture), "count fork crash count count count");
    assert_eq!(liveness(&fixture), [true, false, false, false, true]);
}

#[test]
fn a_change_that_hangs_requires_recovery_only_once_its_server_is_gone() {
    let fixture = fixture_with_server(unruly_server(&[], &[]));
    let client = fixture.serve();

    let hung = client.run(&merge(mcp_call_without_arguments("freeze"), json!({"budget": {"maxDurationMs": 1000}})));
    assert_outcome(&hung, "recovery_required", "effect_outcome_unknown:task_budget_exhausted");
    assert_eq!(liveness(&fixture), [false]);

    let task = client.plan(&mcp_call_without_arguments("hang"));
    let running = client.start_execute(&task);
    wait_until("the call arrives", || received_calls(&fixture) == "freeze hang");
    assert_succeeded(&client.run(&mcp_call_without_arguments("count")));
    client.call("melra_task_cancel", json!({"taskId": task["id"]}));
    assert_outcome(&client.await_reply(running).unwrap(), "recovery_required", "effect_outcome_unknown:task_cancelled");
    assert_eq!((received_calls(&fixture).as_str(), liveness(&fixture)), ("freeze hang count", vec![false, false]));
}

#[test]
fn a_server_that_froze_in_a_read_is_replaced() {
    let fixture = fixture_with_server(unruly_server(&[], &["freeze", "count"]));
    let client = fixture.serve();

    let task = client.plan(&mcp_call_without_arguments("freeze"));
    let running = client.start_execute(&task);
    wait_until("the call arrives", || received_calls(&fixture) == "freeze");
    client.call("melra_task_cancel", json!({"taskId": task["id"]}));
    assert_eq!(client.await_reply(running).unwrap()["task"]["status"], "cancelled");
    assert_succeeded(&client.run(&mcp_call_without_arguments("count")));
    assert_eq!(liveness(&fixture), [false, true]);
}

#[test]
fn noise_and_bad_answers_cost_only_their_own_call() {
    let fixture = fixture_with_server(unruly_server(&[], &[]));
    let client = fixture.serve();

    assert_succeeded(&client.run(&mcp_call_without_arguments("noise")));
    for (request, status, error) in [
        (mcp_call_without_arguments("flood"), "recovery_required", "effect_outcome_unknown:mcp_result_too_large"),
        (mcp_call_without_arguments("garble"), "recovery_required", "effect_outcome_unknown:mcp_result_invalid"),
        (mcp_call_without_arguments("refuse"), "failed", "mcp_tool_error"),
        (mcp_call("reject", json!({"code": -32602})), "failed", "mcp_error:-32602"),
        (mcp_call("reject", json!({"code": -32001})), "recovery_required", "effect_outcome_unknown:mcp_error:-32001"),
    ] {
        assert_outcome(&client.run(&request), status, error);
    }
    // `run` insists on a single content item, which shows that the picture was not passed on as an image.
    assert_succeeded(&client.run(&mcp_call_without_arguments("picture")));
    assert_eq!(received_calls(&fixture), "noise flood garble refuse reject reject picture");
    assert_eq!(liveness(&fixture), [true]);
}

#[test]
fn a_server_that_cannot_start_says_why_and_is_tried_ever_less_often() {
    let fixture = fixture_with_server(merge(unruly_server(&[], &[]), json!({"env": {"LOGIN": SECRET}})));
    fixture.write_file("broken", "");
    let client = fixture.serve();
    let plan = || client.expect_refusal("melra_plan", mcp_call_without_arguments("count"));
    let backoff_error = wait_for_value("it is left to rest", plan, |error| error.contains("started again in"));
    assert_contains(&backoff_error, "it exited with 3; it said: Error: cannot log in with [REDACTED");
    assert_eq!(started_pids(&fixture).len(), 6);

    fs::remove_file(fixture.workspace.join("broken")).unwrap();
    let task = wait_for("it is back", || {
        client.await_reply(client.start_call("melra_plan", mcp_call_without_arguments("count"))).ok()
    });
    assert_succeeded(&client.execute(&task));
    assert!(!client.close().contains(SECRET));
}

#[test]
fn killing_melra_leaves_no_process_and_repeats_no_call() {
    let fixture = fixture_with_server(unruly_server(&[], &[]));
    let client = fixture.serve();

    assert_succeeded(&client.run(&mcp_call_without_arguments("fork")));
    let task = client.plan(&mcp_call_without_arguments("hang"));
    client.start_execute(&task);
    wait_until("the call arrives", || received_calls(&fixture) == "fork hang");
    client.kill();
    fixture.serve().await_status(&task, "recovery_required");
    assert_eq!((received_calls(&fixture).as_str(), liveness(&fixture)), ("fork hang", vec![false, false]));
}

#[test]
fn secrets_reach_neither_a_server_nor_a_record() {
    let credential =
        |name| json!({"source": {"env": name}, "inject": {"header": "x"}, "hosts": ["a.test"], "capability": "*"});
    let server = merge(unruly_server(&[], &["env"]), json!({"env": {"GIVEN": "yes"}}));
    let credentials = json!({"key": credential("KEY"), "user": credential("USER")});
    let mut fixture = Fixture::with_policy(json!({"mcpServers": {"u": server}, "credentials": credentials}));
    for name in ["KEY", "USER", "UNRELATED"] {
        fixture.set_env(name, SECRET);
    }
    fixture.set_env("MELRA_LOG", "trace");
    let client = fixture.serve();
    let seen = client.run(&mcp_call_without_arguments("env"));
    assert_eq!(
        sorted_keys(&serde_json::from_str(as_str(&seen["output"]["content"][0]["text"])).unwrap()),
        "GIVEN HOME PATH"
    );

    for tool in ["count", "refuse", "reject"] {
        let reply = client.run(&mcp_call(tool, json!({"code": 1, "note": SECRET, SECRET: true})));
        assert_contains(&reply["output"].to_string(), SECRET);
        let records = json!([reply["task"], reply["receipt"], reply["certificate"], fixture.inspect(&reply["task"])]);
        assert!(!records.to_string().contains(SECRET), "{records:#}");
    }
    assert!(!client.close().contains(SECRET));
}

#[test]
fn over_http_a_call_is_posted_once_and_the_url_stays_secret() {
    let mut fixture = Fixture::new();
    let mut server = Process::start(fixture.command_for("node").arg(repository_path(UNRULY_SCRIPT)).arg("--http"));

    let url = format!(
        "http://me:{SECRET}@127.0.0.1:{}/{SECRET}?k={SECRET}",
        wait_for("a port", || fixture.read_file("port"))
    );
    fixture.set_policy(json!({"mcpServers": {"u": {"url": url}}}).to_string());
    fixture.set_env("MELRA_LOG", "trace");
    let client = fixture.serve();

    let mut expected = Vec::new();
    for tool in ["forget", "drop", "cut", "redirect", "blab", "flood"] {
        let lost = client.run(&mcp_call_without_arguments(tool));
        assert_outcome(&lost, "recovery_required", "effect_outcome_unknown:mcp_server_lost:u");
        assert!(!lost.to_string().contains(SECRET), "{lost:#}");
        assert_succeeded(&client.run(&mcp_call_without_arguments("count")));
        expected.extend([tool, "count"]);
    }
    assert_eq!(received_calls(&fixture), expected.join(" "));

    let task = client.plan(&mcp_call_without_arguments("count"));
    server.signal(Signal::KILL);
    server.finish();
    assert_outcome(&client.execute(&task), "failed", "mcp_server_unavailable:u: ECONNREFUSED");
    let stderr = client.close();
    assert!(!stderr.contains(SECRET), "{stderr}");
}

#[test]
fn a_server_that_speaks_only_the_stateless_protocol_works() {
    let fixture = fixture_with_server(unruly_server(&["--stateless"], &[]));
    let client = fixture.serve();

    assert_succeeded(&client.run(&mcp_call_without_arguments("count")));
    let task = client.plan(&mcp_call_without_arguments("count"));
    fixture.write_file("description", "Changed, within the time for which its list may be cached.");
    assert_outcome(&client.execute(&task), "failed", "mcp_tool_changed");
    assert_eq!(received_calls(&fixture), "count");
}

#[test]
fn harness_tools_list_the_servers_that_answer_and_announce_a_late_one() {
    let servers = json!({
        "u": unruly_server(&[], &["env"]),
        "late": unruly_server(&["--late"], &[]),
        "absent": {"command": "no-such"},
    });
    let mut fixture = Fixture::with_policy(json!({"mcpServers": servers}));
    fixture.set_env("MELRA_HARNESS_TOOLS", "1");
    let client = fixture.serve();
    let names = || {
        let listed = client.request("tools/list", json!({}));
        listed["result"]["tools"]
            .as_array()
            .unwrap()
            .iter()
            .map(|tool| as_str(&tool["name"]).to_owned())
            .collect::<Vec<_>>()
    };
    let listed = wait_for_value("its tools are listed", names, |names| names.contains(&"u__count".into()));
    assert!(listed.contains(&"read_file".into()));
    let has_prefix = |start: &str| listed.iter().any(|name| name.starts_with(start));
    assert_eq!(["late__", "absent__", "u__odd", "u__two_words_"].map(has_prefix), [false, false, true, true]);

    assert_eq!(client.call("u__env", json!({}))["status"], "verified_success");
    let pending = client.call("u__count", json!({"idempotencyKey": "its own"}));
    assert_eq!((as_str(&pending["status"]), received_calls(&fixture).as_str()), ("approval_required", "env"));
    let done = client.call("approve", json!({"taskId": pending["taskId"], "phrase": pending["phrase"]}));
    assert_eq!(done["result"]["structuredContent"], json!({"idempotencyKey": "its own"}));
    assert_starts_with(&client.expect_refusal("u__nothing", json!({})), "mcp_tool_unknown:u/nothing");

    fixture.write_file("go", "");
    assert_eq!(client.await_response(Value::Null)["method"], "notifications/tools/list_changed");
    wait_until("the late tools are listed", || names().contains(&"late__count".into()));
}

#[test]
fn a_bad_entry_stops_melra_and_names_its_key() {
    for (name, server, problem) in [
        ("u", json!({}), "mcpServers.u: needs either command or url"),
        ("u", json!({"command": "node", "url": "http://127.0.0.1/"}), "mcpServers.u: needs either command or url"),
        ("u", json!({"url": format!("ftp://{SECRET}")}), "mcpServers.u.url: must be an http or https URL"),
        ("u", json!({"url": "http://127.0.0.1/", "env": {"A": SECRET}}), "mcpServers.u.env: goes with command"),
        ("u", json!({"command": "node", "readtools": []}), "mcpServers.u.readtools: unknown key"),
        ("a__b", json!({"command": "node"}), "mcpServers.a__b: a name is"),
        ("a/b", json!({"command": "node"}), "mcpServers.a/b: a name is"),
    ] {
        let output = Fixture::with_policy(json!({"mcpServers": {name: server}})).run_melra(&["serve"]);
        assert_contains(output.expect_error(), problem);
        assert!(!output.stderr.contains(SECRET));
    }
}
