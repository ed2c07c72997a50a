//! Tests that the adapters follow an edit of the policy, and that what they have started survives it.

use super::*;
use crate::upstream::{fixture_with_servers, scripted_server, tool_list};

#[test]
fn commands_follow_an_edit_and_a_background_job_survives_it() {
    let mut fixture = Fixture::with_policy(json!({"allowedCommands": ["sleep"]}));
    fixture.set_env("FLAVOUR", "mint");
    let agent = fixture.serve();
    let started = json!([{"type": "result_equals", "path": "started", "value": true}]);
    let start =
        merge(terminal_run("sleep", &["600"]), json!({"operation": {"action": "start"}, "requiredEvidence": started}));
    let job_id = agent.run(&start)["output"]["jobId"].take();
    let flavour = || agent.run(&terminal_run("printenv", &["FLAVOUR"]))["output"]["stdout"].take();

    edit_policy(&fixture, json!({"allowedCommands": ["printenv"]}));
    assert_eq!(flavour(), "");
    edit_policy(
        &fixture,
        json!({"allowedCommands": ["printenv"], "commandEnv": ["FLAVOUR"], "sandbox": {"use": "off"}}),
    );
    assert_eq!(flavour(), "mint\n");
    assert_eq!(agent.run(&terminal_run("printenv", &[]))["receipt"]["sandbox"], "none");

    let status = agent.run(&task_request(json!({"kind": "terminal", "action": "status", "jobId": job_id})));
    assert_eq!(status["output"]["running"], true, "{status}");
}

#[test]
fn file_limits_and_snapshots_follow_an_edit() {
    let fixture = Fixture::with_policy(json!({"allowedCommands": ["touch"]}));
    fixture.write_file("a", "twelve bytes");
    let agent = fixture.serve();
    assert_eq!(agent.run(&file_read("a"))["task"]["status"], "verified_success");
    assert_eq!(agent.plan(&terminal_run("touch", &["b"]))["undoable"], true);

    edit_policy(&fixture, json!({"allowedCommands": ["touch"], "maxFileBytes": 4, "undo": {"maxBytes": 1}}));
    assert_starts_with(as_str(&agent.run(&file_read("a"))["task"]["error"]), "file_size_limit_exceeded");
    assert_contains(as_str(&agent.plan(&terminal_run("touch", &["b"]))["warning"]), "snapshot_too_large");
}

#[test]
fn a_new_credential_is_sent_and_its_file_is_kept_from_the_agent() {
    let fixture = Fixture::with_policy(json!({}));
    let provider = MockProvider::start();
    fixture.write_file("token", "made-up");
    let agent = fixture.serve();
    let post = || agent.run(&http_post(&provider.url("/a")))["output"].take();
    assert_eq!(post()["credentials"].as_array().map_or(0, Vec::len), 0);
    assert_eq!(agent.run(&file_read("token"))["task"]["status"], "verified_success");

    let source = json!({"file": "workspace/token"});
    let credential =
        json!({"source": source, "inject": {"header": "x-key"}, "hosts": ["127.0.0.1"], "capability": "*"});
    fs::set_permissions(fixture.workspace.join("token"), std::os::unix::fs::PermissionsExt::from_mode(0o600)).unwrap();
    edit_policy(&fixture, json!({"credentials": {"key": credential}}));
    assert_eq!(post()["credentials"], json!(["key"]));
    assert_eq!(agent.run(&file_read("token"))["task"]["status"], "failed");

    edit_policy(&fixture, json!({"allowLocalhost": false}));
    assert_eq!(agent.plan(&http_post(&provider.url("/a")))["status"], "policy_blocked");
    assert_eq!(provider.effect_count(), 2);
}

#[test]
fn upstream_servers_come_and_go_and_an_unchanged_one_keeps_running() {
    let fixture = fixture_with_servers(json!({}), &json!({"list": tool_list(&["look"])}));
    // The launcher notes each start of a server, with its process id.
    let server = |name: &str, read_tools: &[&str]| {
        let script = scripted_server(&[], &[])["args"][0].take();
        let launcher = format!("echo $$ >> {name}.pids; exec node {script}");
        json!({"command": "sh", "args": ["-c", launcher], "readTools": read_tools})
    };
    let agent = fixture.serve();
    let upstream_tools = || {
        let mut tools = agent.request("tools/list", json!({}))["result"]["tools"].as_array().unwrap().clone();
        tools.retain(|tool| as_str(&tool["name"]).contains("__"));
        tools.iter().map(|tool| (tool["name"].clone(), tool["annotations"]["readOnlyHint"].clone())).collect::<Vec<_>>()
    };
    let await_tools = |wanted: &[(&str, bool)]| {
        let wanted: Vec<_> = wanted.iter().map(|(name, only_reads)| (json!(name), json!(only_reads))).collect();
        wait_until("the tools are listed", || upstream_tools() == wanted);
    };
    assert_eq!(upstream_tools(), []);

    edit_policy(&fixture, json!({"mcpServers": {"u": server("u", &[]), "v": server("v", &[])}}));
    capabilities(&agent);
    assert_eq!(agent.await_response(Value::Null)["method"], "notifications/tools/list_changed");
    await_tools(&[("u__look", false), ("v__look", false)]);

    edit_policy(&fixture, json!({"mcpServers": {"u": server("u", &["look"])}}));
    await_tools(&[("u__look", true)]);
    assert_eq!(fixture.read_file("u.pids").unwrap().lines().count(), 1);
    let removed = fixture.read_file("v.pids").unwrap().trim().parse().unwrap();
    let removed = rustix::process::Pid::from_raw(removed).unwrap();
    wait_until("the removed server has ended", || rustix::process::test_kill_process(removed).is_err());
    agent.close();
}
