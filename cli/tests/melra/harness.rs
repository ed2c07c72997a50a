//! The plain-named tools, and `brief` replies.

use serde_json::{Value, json};

use crate::support::{requests::*, *};

fn site(policy: Value) -> Site {
    let mut site = Site::with_policy(policy);
    site.set("MELRA_HARNESS_TOOLS", "yes");
    site
}

fn trusting() -> Site {
    site(json!({"autoApprove": [{"id": "all", "capability": "*", "effects": ["mutate", "destructive"]}]}))
}

#[test]
fn they_are_listed_only_when_asked_for_and_the_list_stays_small() {
    let plain = Site::new();
    let harnessed = trusting();
    assert_eq!(plain.serve().request("tools/call", json!({"name": "read_file"}))["error"]["code"], -32602);
    let listed = harnessed.serve().request("tools/list", json!({}))["result"].take();
    assert_eq!(listed["tools"].as_array().unwrap().len(), 28);
    assert!(listed.to_string().len() <= 16_000, "{} bytes", listed.to_string().len());
    let instructions = Client::start(&harnessed).initialize("2025-11-25")["instructions"].take();
    assert!(text(&instructions).len() < 2048);
}

#[test]
fn each_tool_is_an_ordinary_task() {
    let site = trusting();
    let agent = site.serve();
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
            (keys(&reply).as_str(), reply["result"].pointer(path)),
            ("result status taskId", Some(&expected)),
            "{reply}"
        );
        assert_eq!(agent.call("melra_receipt", json!({"taskId": reply["taskId"]}))["certificate"]["goal"], tool);
    }
    let written = agent.call("write_file", json!({"path": "slip", "content": "x"}));
    assert_eq!((&agent.call("undo_change", written)["result"]["undone"], site.read("slip")), (&json!(true), None));
    let failed = agent.call("run_command", json!({"command": "node", "args": ["-e", "process.exit(3)"]}));
    assert_eq!((keys(&failed).as_str(), &failed["result"]["exitCode"]), ("error note result status taskId", &json!(3)));
    assert_eq!(agent.call("run_command", json!({"command": "sh"}))["reason"], "command_not_allowlisted");
    assert_starts(&agent.refusal("read_file", json!({"path": ""})), "invalid_arguments: path:");
}

#[test]
fn a_change_waits_for_its_phrase_and_a_key_makes_it_happen_once() {
    let site = site(json!({}));
    let agent = site.serve();
    let script = "require('fs').appendFileSync('log', 'x')";
    let append = json!({"command": "node", "args": ["-e", script], "idempotencyKey": "k"});
    let held = agent.call("run_command", append.clone());
    assert_eq!(
        (keys(&held).as_str(), text(&held["status"])),
        ("executable expiresAt next phrase status taskId", "approval_required")
    );
    assert_eq!(
        agent.refusal("approve", json!({"taskId": held["taskId"], "phrase": "yes"})),
        "approval_phrase_mismatch"
    );
    assert_eq!(site.read("log"), None);
    assert_eq!(agent.call("approve", held.clone())["status"], "verified_success");
    assert_eq!(agent.call("approve", held.clone())["reason"], "no_approval_pending");
    assert_eq!(
        (&agent.call("run_command", append)["taskId"], site.read("log").unwrap().as_str()),
        (&held["taskId"], "x")
    );
}

#[test]
fn nobody_is_asked_about_a_change_that_cannot_run() {
    let site = site(json!({}));
    site.write("a", "x x");
    let reply = site.serve().call("edit_file", json!({"path": "a", "edits": [{"old": "x", "new": "y"}]}));
    assert_eq!(reply["status"], "failed");
    assert_starts(text(&reply["error"]), "file_edit_ambiguous");
    assert_eq!(site.melra(&["status"]).json(0)["awaitingApproval"], 0);
}

#[test]
fn in_enforced_mode_approve_takes_no_phrase() {
    let site = site(json!({"mode": "enforced"}));
    let agent = site.serve();
    let held = agent.call("write_file", json!({"path": "a", "content": "x"}));
    assert_eq!(held.get("phrase"), None);
    assert_eq!(agent.refusal("approve", held.clone()), "approval_awaiting_operator");
    let shown = site.melra(&["approve", text(&held["taskId"])]).json(3);
    site.melra(&["approve", text(&held["taskId"]), "--yes", "--render", text(&shown["renderDigest"])]).json(0);
    assert_eq!(agent.call("approve", held)["status"], "verified_success");
}

#[test]
fn a_brief_reply_has_what_the_next_call_needs_and_echoes_nothing() {
    let site = Site::new();
    let agent = site.serve();
    let brief = |arguments| with(arguments, json!({"brief": true}));
    let request =
        with(write("a", "echo"), json!({"goal": "echo", "requiredEvidence": [{"type": "file_exists", "path": "b"}]}));
    let task = agent.plan(&brief(request.clone()));
    assert_eq!(keys(&task), "approval id next status undoable");
    let done = agent.call("melra_execute", brief(approved(&task)));
    assert_eq!(
        (keys(&done).as_str(), keys(&done["task"]).as_str()),
        ("failedEvidence next output task", "error id status")
    );
    assert_eq!(agent.plan(&brief(command("sh", &[])))["reason"], "command_not_allowlisted");

    let nodes = json!([
        {"id": "look", "type": "operation", "request": info()},
        {"id": "note", "type": "operation", "dependsOn": ["look"], "request": request},
        {"id": "end", "type": "checkpoint", "dependsOn": ["note"]},
    ]);
    let run = agent
        .call("melra_workflow_plan", json!({"definition": {"schemaVersion": "1.1.0", "name": "echo", "nodes": nodes}}));
    let advanced = agent.call("melra_workflow_advance", brief(json!({"workflowId": run["id"], "until": "blocked"})));
    assert_eq!(
        (keys(&advanced["run"]["nodes"]).as_str(), keys(&advanced["tasks"][0]).as_str()),
        ("look note", "approval id status")
    );
    assert!([task, done, advanced].iter().all(|reply| !reply.to_string().contains("echo")));
}

#[test]
fn a_diff_is_shown_only_to_a_caller_who_could_read_the_file() {
    let grant = |capability, effect, target| json!({"id": capability, "capability": capability, "effects": [effect], "target": target});
    let site = Site::with_policy(
        json!({"capabilities": [grant("file.write", "mutate", "*"), grant("file.read", "read", "open")]}),
    );
    let agent = site.serve();
    for (path, more, shown) in
        [("open", json!({}), true), ("closed", json!({}), false), ("open", json!({"constraints": ["x"]}), false)]
    {
        site.write(path, "what is there\n");
        let task = agent.plan(&with(write(path, "new\n"), more));
        assert_eq!(task.to_string().contains("what is there"), shown, "{task}");
    }
}
