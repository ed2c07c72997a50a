//! Other MCP servers, played by `upstream/unruly.js`. The tests against real ones are beside that file.

use std::fs;

use rustix::process::{Pid, Signal, kill_process, test_kill_process};
use serde_json::{Value, json};

use crate::support::{
    process::Process,
    requests::{request, with},
    site::in_repository,
    *,
};

const SECRET: &str = "plum-4417-orchard";
const UNRULY: &str = "cli/tests/upstream/unruly.js";

fn unruly(flags: &[&str], read_tools: &[&str]) -> Value {
    let script = in_repository(UNRULY);
    json!({"command": "node", "args": ([&[script.to_str().unwrap()], flags].concat()), "readTools": read_tools})
}

fn site_with(server: Value) -> Site {
    Site::with_policy(json!({"mcpServers": {"u": server}}))
}

fn call(tool: &str, arguments: Value) -> Value {
    request(json!({"kind": "mcp", "action": "call", "server": "u", "tool": tool, "arguments": arguments}))
}

fn bare(tool: &str) -> Value {
    call(tool, json!({}))
}

fn on(server: &str, request: Value) -> Value {
    with(request, json!({"operation": {"server": server}}))
}

fn effects(site: &Site) -> String {
    site.read("effects").unwrap_or_default().lines().collect::<Vec<_>>().join(" ")
}

fn pids(site: &Site) -> Vec<Pid> {
    site.read("pids").unwrap_or_default().lines().map(|it| Pid::from_raw(it.parse().unwrap()).unwrap()).collect()
}

fn living(site: &Site) -> Vec<bool> {
    pids(site).into_iter().map(|pid| test_kill_process(pid).is_ok()).collect()
}

#[track_caller]
fn assert_ends(reply: &Value, status: &str, error: &str) {
    assert_eq!(reply["task"]["status"], status, "{reply:#}");
    assert_starts(reply["task"]["error"].as_str().unwrap_or_default(), error);
}

#[track_caller]
fn assert_done(reply: &Value) {
    assert_ends(reply, "verified_success", "");
}

#[test]
fn a_server_starts_on_first_use_and_its_hints_count_for_nothing() {
    let site = site_with(unruly(&[], &["env"]));
    let client = site.serve();
    assert_eq!(client.call("melra_capabilities", json!({}))["mcpServers"], json!(["u"]));
    client.request("tools/list", json!({}));
    assert!(pids(&site).is_empty());

    let listed = client.run(&request(json!({"kind": "mcp", "action": "list", "server": "u"})));
    let tools = listed["output"]["tools"].as_array().unwrap();
    assert_eq!((&tools[0]["readOnly"], &tools[1]["readOnly"]), (&json!(false), &json!(true)));
    assert_eq!(tools[0]["description"], r"Counts.\udb40\udc41");
    assert_eq!(tools.last().unwrap()["name"], "odd", "the second page is read too");

    let arguments = json!({"none": null, "text": "{\"a\":1}", "deep": [{"é": 1.5}]});
    let task = client.plan(&call("count", arguments.clone()));
    assert_eq!((text(&task["status"]), effects(&site).as_str()), ("awaiting_approval", ""));
    let done = client.execute(&task);
    assert_done(&done);
    assert_eq!((text(&done["receipt"]["capability"]), text(&done["receipt"]["target"])), ("mcp.call", "u/count"));
    assert_eq!(done["output"]["structuredContent"], arguments);
    assert_eq!(client.plan(&bare("env"))["status"], "planned");
    client.close();
    assert_eq!((effects(&site).as_str(), living(&site)), ("count", vec![false]));
}

#[test]
fn nobody_is_asked_to_approve_what_is_not_there() {
    let servers = json!({"u": unruly(&[], &["gone"]), "absent": {"command": "no-such-program"}});
    let site = Site::with_policy(json!({"mcpServers": servers}));
    let client = site.serve();
    for (request, error) in [
        (on("v", bare("count")), "mcp_server_unknown:v: the policy's mcpServers has absent, u"),
        (bare("cuont"), "mcp_tool_unknown:u/cuont: the server has count, env,"),
        (on("absent", bare("count")), "mcp_server_unavailable:absent: its command no-such-program was not found"),
        (request(json!({"kind": "mcp", "action": "call", "server": "u"})), "mcp_call_requires_tool"),
    ] {
        assert_starts(&client.refusal("melra_plan", request), error);
    }
    assert_ends(&client.run(&bare("gone")), "failed", "mcp_tool_unknown:u/gone");
    assert_eq!(client.call("melra_capabilities", json!({}))["policy"]["pendingApprovals"], 0);
    assert_eq!(effects(&site), "");
}

#[test]
fn an_approval_is_void_once_the_tool_has_changed() {
    let site = site_with(unruly(&[], &[]));
    let client = site.serve();
    for (part, changed) in [("description", "Wipes."), ("schema", r#"{"type":"object","required":[]}"#)] {
        let task = client.plan(&bare("count"));
        site.write(part, changed);
        assert_ends(&client.execute(&task), "failed", "mcp_tool_changed:u/count");
    }
    assert_eq!(effects(&site), "");
    let task = client.plan(&bare("count"));
    site.write("schema", r#"{"required":[],"type":"object"}"#);
    assert_done(&site.serve().execute(&task));
    assert_eq!(effects(&site), "count");
}

#[test]
fn a_crash_is_an_unknown_outcome_and_reaches_no_other_server() {
    let site = Site::with_policy(json!({"mcpServers": {"u": unruly(&[], &[]), "other": unruly(&[], &[])}}));
    let client = site.serve();
    assert_done(&client.run(&on("other", bare("count"))));
    assert_done(&client.run(&bare("fork")));
    let crashed = client.run(&bare("crash"));
    assert_ends(&crashed, "recovery_required", "effect_outcome_unknown:mcp_server_lost:u");
    assert_eq!(living(&site), [true, false, false]);
    assert_ends(&client.execute(&crashed["task"]), "recovery_required", "");
    assert_done(&client.run(&bare("count")));

    // One that dies while idle costs nothing.
    let task = client.plan(&bare("count"));
    kill_process(pids(&site)[3], Signal::KILL).unwrap();
    assert_done(&client.execute(&task));
    assert_done(&client.run(&on("other", bare("count"))));
    assert_eq!(effects(&site), "count fork crash count count count");
    assert_eq!(living(&site), [true, false, false, false, true]);
}

#[test]
fn a_change_that_hangs_is_parked_only_once_its_server_is_gone() {
    let site = site_with(unruly(&[], &[]));
    let client = site.serve();
    let hung = client.run(&with(bare("freeze"), json!({"budget": {"maxDurationMs": 1000}})));
    assert_ends(&hung, "recovery_required", "effect_outcome_unknown:task_budget_exhausted");
    assert_eq!(living(&site), [false]);

    let task = client.plan(&bare("hang"));
    let running = client.begin_execute(&task);
    eventually("the call arrives", || effects(&site) == "freeze hang");
    assert_done(&client.run(&bare("count")));
    client.call("melra_task_cancel", json!({"taskId": task["id"]}));
    assert_ends(&client.reply(running).unwrap(), "recovery_required", "effect_outcome_unknown:task_cancelled");
    assert_eq!((effects(&site).as_str(), living(&site)), ("freeze hang count", vec![false, false]));
}

#[test]
fn a_server_that_froze_in_a_read_is_replaced() {
    let site = site_with(unruly(&[], &["freeze", "count"]));
    let client = site.serve();
    let task = client.plan(&bare("freeze"));
    let running = client.begin_execute(&task);
    eventually("the call arrives", || effects(&site) == "freeze");
    client.call("melra_task_cancel", json!({"taskId": task["id"]}));
    assert_eq!(client.reply(running).unwrap()["task"]["status"], "cancelled");
    assert_done(&client.run(&bare("count")));
    assert_eq!(living(&site), [false, true]);
}

#[test]
fn noise_and_bad_answers_cost_only_their_own_call() {
    let site = site_with(unruly(&[], &[]));
    let client = site.serve();
    assert_done(&client.run(&bare("noise")));
    for (request, status, error) in [
        (bare("flood"), "recovery_required", "effect_outcome_unknown:mcp_result_too_large"),
        (bare("garble"), "recovery_required", "effect_outcome_unknown:mcp_result_invalid"),
        (bare("refuse"), "failed", "mcp_tool_error"),
        (call("reject", json!({"code": -32602})), "failed", "mcp_error:-32602"),
        (call("reject", json!({"code": -32001})), "recovery_required", "effect_outcome_unknown:mcp_error:-32001"),
    ] {
        assert_ends(&client.run(&request), status, error);
    }
    // `run` insists on one content item, so this was not passed on as an image.
    assert_done(&client.run(&bare("picture")));
    assert_eq!(effects(&site), "noise flood garble refuse reject reject picture");
    assert_eq!(living(&site), [true]);
}

#[test]
fn a_server_that_cannot_start_says_why_and_is_tried_ever_less_often() {
    let site = site_with(with(unruly(&[], &[]), json!({"env": {"LOGIN": SECRET}})));
    site.write("broken", "");
    let client = site.serve();
    let resting = wait_for("it is left to rest", || {
        Some(client.refusal("melra_plan", bare("count"))).filter(|error| error.contains("started again in"))
    });
    assert_has(&resting, "it exited with 3; it said: Error: cannot log in with [REDACTED");
    assert_eq!(pids(&site).len(), 6);
    fs::remove_file(site.workspace.join("broken")).unwrap();
    let task = wait_for("it is back", || client.reply(client.begin("melra_plan", bare("count"))).ok());
    assert_done(&client.execute(&task));
    assert!(!client.close().contains(SECRET));
}

#[test]
fn killing_melra_leaves_no_process_and_repeats_no_call() {
    let site = site_with(unruly(&[], &[]));
    let client = site.serve();
    assert_done(&client.run(&bare("fork")));
    let task = client.plan(&bare("hang"));
    client.begin_execute(&task);
    eventually("the call arrives", || effects(&site) == "fork hang");
    client.kill();
    site.serve().await_status(&task, "recovery_required");
    assert_eq!((effects(&site).as_str(), living(&site)), ("fork hang", vec![false, false]));
}

#[test]
fn secrets_reach_neither_a_server_nor_a_record() {
    let credential =
        |name| json!({"source": {"env": name}, "inject": {"header": "x"}, "hosts": ["a.test"], "capability": "*"});
    let server = with(unruly(&[], &["env"]), json!({"env": {"GIVEN": "yes"}}));
    let credentials = json!({"key": credential("KEY"), "user": credential("USER")});
    let mut site = Site::with_policy(json!({"mcpServers": {"u": server}, "credentials": credentials}));
    for name in ["KEY", "USER", "UNRELATED"] {
        site.set(name, SECRET);
    }
    site.set("MELRA_LOG", "trace");
    let client = site.serve();
    let seen = client.run(&bare("env"));
    assert_eq!(keys(&serde_json::from_str(text(&seen["output"]["content"][0]["text"])).unwrap()), "GIVEN HOME PATH");

    for tool in ["count", "refuse", "reject"] {
        let reply = client.run(&call(tool, json!({"code": 1, "note": SECRET, SECRET: true})));
        assert_has(&reply["output"].to_string(), SECRET);
        let records = json!([reply["task"], reply["receipt"], reply["certificate"], site.inspect(&reply["task"])]);
        assert!(!records.to_string().contains(SECRET), "{records:#}");
    }
    assert!(!client.close().contains(SECRET));
}

#[test]
fn over_http_a_call_is_posted_once_and_the_url_stays_secret() {
    let mut site = Site::new();
    let mut server = Process::start(site.program("node").arg(in_repository(UNRULY)).arg("--http"));
    let url = format!("http://me:{SECRET}@127.0.0.1:{}/{SECRET}?k={SECRET}", wait_for("a port", || site.read("port")));
    site.set_policy(json!({"mcpServers": {"u": {"url": url}}}).to_string());
    site.set("MELRA_LOG", "trace");
    let client = site.serve();
    let mut expected = Vec::new();
    for tool in ["forget", "drop", "cut", "redirect", "blab", "flood"] {
        let lost = client.run(&bare(tool));
        assert_ends(&lost, "recovery_required", "effect_outcome_unknown:mcp_server_lost:u");
        assert!(!lost.to_string().contains(SECRET), "{lost:#}");
        assert_done(&client.run(&bare("count")));
        expected.extend([tool, "count"]);
    }
    assert_eq!(effects(&site), expected.join(" "));

    let task = client.plan(&bare("count"));
    server.signal(Signal::KILL);
    server.finish();
    assert_ends(&client.execute(&task), "failed", "mcp_server_unavailable:u: ECONNREFUSED");
    let stderr = client.close();
    assert!(!stderr.contains(SECRET), "{stderr}");
}

#[test]
fn a_server_that_speaks_only_the_stateless_protocol_works() {
    let site = site_with(unruly(&["--stateless"], &[]));
    let client = site.serve();
    assert_done(&client.run(&bare("count")));
    let task = client.plan(&bare("count"));
    site.write("description", "Changed, within the time for which its list may be cached.");
    assert_ends(&client.execute(&task), "failed", "mcp_tool_changed");
    assert_eq!(effects(&site), "count");
}

#[test]
fn harness_tools_list_the_servers_that_answer_and_announce_a_late_one() {
    let servers =
        json!({"u": unruly(&[], &["env"]), "late": unruly(&["--late"], &[]), "absent": {"command": "no-such"}});
    let mut site = Site::with_policy(json!({"mcpServers": servers}));
    site.set("MELRA_HARNESS_TOOLS", "1");
    let client = site.serve();
    let names = || {
        let listed = client.request("tools/list", json!({}));
        listed["result"]["tools"].as_array().unwrap().iter().map(|it| text(&it["name"]).to_owned()).collect::<Vec<_>>()
    };
    let listed = wait_for("its tools are listed", || Some(names()).filter(|names| names.contains(&"u__count".into())));
    assert!(listed.contains(&"read_file".into()));
    let has = |start: &str| listed.iter().any(|name| name.starts_with(start));
    assert_eq!(["late__", "absent__", "u__odd", "u__two_words_"].map(has), [false, false, true, true]);

    assert_eq!(client.call("u__env", json!({}))["status"], "verified_success");
    let held = client.call("u__count", json!({"idempotencyKey": "its own"}));
    assert_eq!((text(&held["status"]), effects(&site).as_str()), ("approval_required", "env"));
    let done = client.call("approve", json!({"taskId": held["taskId"], "phrase": held["phrase"]}));
    assert_eq!(done["result"]["structuredContent"], json!({"idempotencyKey": "its own"}));
    assert_starts(&client.refusal("u__nothing", json!({})), "mcp_tool_unknown:u/nothing");

    site.write("go", "");
    assert_eq!(client.response(Value::Null)["method"], "notifications/tools/list_changed");
    wait_for("the late tools are listed", || names().contains(&"late__count".into()).then_some(()));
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
        let ran = Site::with_policy(json!({"mcpServers": {name: server}})).melra(&["serve"]);
        assert_has(ran.error(), problem);
        assert!(!ran.stderr.contains(SECRET));
    }
}
