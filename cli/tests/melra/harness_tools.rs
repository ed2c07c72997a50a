//! Tests of the harness tools, which have plain names such as `read_file`, and of `brief` replies.

use serde_json::{Value, json};

use crate::support::{requests::*, *};

/// Creates a fixture with the harness tools and this policy.
fn harness_fixture(policy: Value) -> Fixture {
    let mut fixture = Fixture::with_policy(policy);
    fixture.set_env("MELRA_HARNESS_TOOLS", "yes");
    fixture
}

/// Creates a fixture with the harness tools, in which a change needs approval only if it carries a warning.
fn auto_approving_fixture() -> Fixture {
    harness_fixture(json!({"autoApprove": [{"id": "all", "capability": "*", "effects": ["mutate", "destructive"]}]}))
}

#[test]
fn harness_tools_are_listed_only_when_asked_for_and_the_list_stays_small() {
    let plain = Fixture::new();
    let harnessed = auto_approving_fixture();
    assert_eq!(plain.serve().request("tools/call", json!({"name": "read_file"}))["error"]["code"], -32602);
    let listed = harnessed.serve().request("tools/list", json!({}))["result"].take();
    assert_eq!(listed["tools"].as_array().unwrap().len(), 28);
    assert!(listed.to_string().len() <= 16_000, "{} bytes", listed.to_string().len());
    let instructions = McpClient::start(&harnessed).initialize("2025-11-25")["instructions"].take();
    assert!(as_str(&instructions).len() < 2048);
}

#[test]
fn each_tool_is_an_ordinary_task() {
    let fixture = auto_approving_fixture();
    let agent = fixture.serve();

    let edits = json!([{"old": "two", "new": "2"}]).to_string();
    for (tool, arguments, path, expected) in [
        ("write_file", json!({"path": "a", "content": "one\ntwo\n", "description": "ignored"}), "/size", json!(8)),
        ("edit_file", json!({"path": "a", "edits": edits}), "/edited", json!(true)),
        ("move_file", json!({"path": "a", "destination": "d/b", "overwrite": null}), "/moved", json!(true)),
        ("read_file", json!({"path": "d/b", "offset": 2, "limit": 1}), "/content", json!("2\n")),
        ("search_files", json!({"pattern": "^on"}), "/matches/0/path", json!("d/b")),
        ("list_files", json!({"path": "d"}), "/entries/0/name", json!("b")),
        ("run_command", json!({"command": "cat", "args": ["b"], "cwd": "d"}), "/stdout", json!("one\n2\n")),
        ("delete_file", json!({"path": "d", "recursive": true}), "/deleted", json!(true)),
        ("remember", json!({"key": "tests", "value": "run cargo nextest"}), "/stored", json!(true)),
        ("recall", json!({"query": "nextest"}), "/memories/0/key", json!("tests")),
    ] {
        let reply = agent.call(tool, arguments);
        assert_eq!(
            (sorted_keys(&reply).as_str(), reply["result"].pointer(path)),
            ("result status taskId", Some(&expected)),
            "{reply}"
        );
        assert_eq!(agent.call("melra_receipt", json!({"taskId": reply["taskId"]}))["certificate"]["goal"], tool);
    }

    let written = agent.call("write_file", json!({"path": "slip", "content": "x"}));
    assert_eq!(
        (&agent.call("undo_change", written)["result"]["undone"], fixture.read_file("slip")),
        (&json!(true), None)
    );
    let failed = agent.call("run_command", json!({"command": "node", "args": ["-e", "process.exit(3)"]}));
    assert_eq!(
        (sorted_keys(&failed).as_str(), &failed["result"]["exitCode"]),
        ("error note result status taskId", &json!(3))
    );
    assert_eq!(agent.call("run_command", json!({"command": "sh"}))["reason"], "command_not_allowlisted");
    assert_starts_with(&agent.expect_refusal("read_file", json!({"path": ""})), "invalid_arguments: path:");
}

#[test]
fn a_change_waits_for_its_phrase_and_a_key_makes_it_happen_once() {
    let fixture = harness_fixture(json!({}));
    let agent = fixture.serve();

    let script = "require('fs').appendFileSync('log', 'x')";
    let append = json!({"command": "node", "args": ["-e", script], "idempotencyKey": "k"});
    let pending = agent.call("run_command", append.clone());
    assert_eq!(
        (sorted_keys(&pending).as_str(), as_str(&pending["status"])),
        ("executable expiresAt next phrase status taskId toStopAsking undoable why", "approval_required")
    );
    assert_eq!(
        agent.expect_refusal("approve", json!({"taskId": pending["taskId"], "phrase": "yes"})),
        "approval_phrase_mismatch"
    );
    assert_eq!(fixture.read_file("log"), None);

    assert_eq!(agent.call("approve", pending.clone())["status"], "verified_success");
    assert_eq!(agent.call("approve", pending.clone())["reason"], "no_approval_pending");
    assert_eq!(
        (&agent.call("run_command", append)["taskId"], fixture.read_file("log").unwrap().as_str()),
        (&pending["taskId"], "x")
    );
}

#[test]
fn nobody_is_asked_about_a_change_that_cannot_run() {
    let fixture = harness_fixture(json!({}));
    fixture.write_file("a", "x x");
    let reply = fixture.serve().call("edit_file", json!({"path": "a", "edits": [{"old": "x", "new": "y"}]}));
    assert_eq!(reply["status"], "failed");
    assert_starts_with(as_str(&reply["error"]), "file_edit_ambiguous");
    assert_eq!(fixture.run_melra(&["status"]).expect_json(0)["awaitingApproval"], 0);
}

#[test]
fn in_enforced_mode_approve_takes_no_phrase() {
    let fixture = harness_fixture(json!({"mode": "enforced"}));
    let agent = fixture.serve();

    let pending = agent.call("write_file", json!({"path": "a", "content": "x"}));
    assert_eq!(pending.get("phrase"), None);
    assert_eq!(agent.expect_refusal("approve", pending.clone()), "approval_awaiting_operator");
    let shown = fixture.run_melra(&["approve", as_str(&pending["taskId"])]).expect_json(3);
    fixture
        .run_melra(&["approve", as_str(&pending["taskId"]), "--yes", "--render", as_str(&shown["renderDigest"])])
        .expect_json(0);
    assert_eq!(agent.call("approve", pending)["status"], "verified_success");
}

#[test]
fn a_brief_reply_has_what_the_next_call_needs_and_echoes_nothing() {
    let fixture = Fixture::new();
    let agent = fixture.serve();

    let brief = |arguments| merge(arguments, json!({"brief": true}));
    let request = merge(
        file_write("a", "echo"),
        json!({"goal": "echo", "requiredEvidence": [{"type": "file_exists", "path": "b"}]}),
    );
    let task = agent.plan(&brief(request.clone()));
    assert_eq!(sorted_keys(&task), "approval id next status undoable");
    let done = agent.call("melra_execute", brief(execute_arguments(&task)));
    assert_eq!(
        (sorted_keys(&done).as_str(), sorted_keys(&done["task"]).as_str()),
        ("failedEvidence next output task", "error id status")
    );
    assert_eq!(agent.plan(&brief(terminal_run("sh", &[])))["reason"], "command_not_allowlisted");

    let nodes = json!([
        {"id": "look", "type": "operation", "request": system_info()},
        {"id": "note", "type": "operation", "dependsOn": ["look"], "request": request},
        {"id": "end", "type": "checkpoint", "dependsOn": ["note"]},
    ]);
    let run = agent
        .call("melra_workflow_plan", json!({"definition": {"schemaVersion": "1.1.0", "name": "echo", "nodes": nodes}}));
    let advanced = agent.call("melra_workflow_advance", brief(json!({"workflowId": run["id"], "until": "blocked"})));
    assert_eq!(
        (sorted_keys(&advanced["run"]["nodes"]).as_str(), sorted_keys(&advanced["tasks"][0]).as_str()),
        ("look note", "approval id status")
    );
    assert!([task, done, advanced].iter().all(|reply| !reply.to_string().contains("echo")));
}

#[test]
fn a_diff_is_shown_only_to_a_caller_who_could_read_the_file() {
    let grant = |capability, effect, target| {
        json!({
            "id": capability, "capability": capability, "effects": [effect], "target": target,
        })
    };
    let fixture = Fixture::with_policy(
        json!({"capabilities": [grant("file.write", "mutate", "*"), grant("file.read", "read", "open")]}),
    );
    let agent = fixture.serve();
    for (path, more, shown) in
        [("open", json!({}), true), ("closed", json!({}), false), ("open", json!({"constraints": ["x"]}), false)]
    {
        fixture.write_file(path, "what is there\n");
        let task = agent.plan(&merge(file_write(path, "new\n"), more));
        assert_eq!(task.to_string().contains("what is there"), shown, "{task}");
    }
}
