//! Tests that MELRA never silently drops a field that changes a request's meaning.

use super::*;
use crate::support::requests::{merge, terminal_run};

/// A well-formed id that names nothing.
const ARBITRARY_ID: &str = "3f2a9c1e-0000-4000-8000-000000000000";

#[test]
fn a_change_refuses_by_name_each_field_that_it_cannot_honour() {
    let fixture = Fixture::auto_approving_with_harness_tools();
    let agent = fixture.serve();

    let button = json!({"role": "button"});
    let edits = json!([{"old": "a", "new": "b"}]);
    for (kind, operation, field, value) in [
        ("file", json!({"action": "delete", "path": "src", "recursive": true}), "glob", json!("*.tmp")),
        ("file", json!({"action": "write", "path": "a", "content": "x"}), "offset", json!(2)),
        ("file", json!({"action": "write", "path": "a", "content": "x"}), "edits", edits.clone()),
        ("file", json!({"action": "edit", "path": "a", "edits": edits}), "ignoreCase", json!(true)),
        ("file", json!({"action": "edit", "path": "a", "edits": edits}), "encoding", json!("base64")),
        ("file", json!({"action": "move", "path": "a", "destination": "b"}), "content", json!("x")),
        ("file", json!({"action": "mkdir", "path": "a"}), "overwrite", json!(true)),
        ("terminal", json!({"action": "run", "command": "node"}), "input", json!("y")),
        ("terminal", json!({"action": "stop", "jobId": ARBITRARY_ID}), "input", json!("q")),
        ("memory", json!({"action": "clear"}), "tags", json!(["old"])),
        ("memory", json!({"action": "clear"}), "key", json!("k")),
        ("memory", json!({"action": "delete", "id": ARBITRARY_ID}), "query", json!("q")),
        ("browser", json!({"action": "click", "target": button}), "tabIndex", json!(0)),
        ("browser", json!({"action": "type", "target": button, "value": "v"}), "key", json!("Enter")),
        ("browser", json!({"action": "close"}), "target", button.clone()),
        ("computer", json!({"action": "type", "text": "t"}), "x", json!(0.5)),
        ("computer", json!({"action": "click", "x": 0, "y": 0}), "toX", json!(1)),
    ] {
        let sent = task_request(merge(operation, json!({"kind": kind, field: value})));
        let expected = format!("operation.{field}: {kind} ");
        assert_contains(&agent.expect_refusal("melra_plan", sent.clone()), &expected);
        let nodes = json!([{"id": "n", "type": "operation", "request": sent}]);
        let definition = json!({"schemaVersion": "1.1.0", "name": "n", "nodes": nodes});
        assert_contains(&agent.expect_refusal("melra_workflow_plan", json!({"definition": definition})), &expected);
    }
    assert_eq!(fixture.run_melra(&["status"]).expect_json(0)["tasks"], json!({}));
}

#[test]
fn a_harness_tool_honours_an_argument_or_refuses_it() {
    let fixture = Fixture::auto_approving_with_harness_tools();
    let agent = fixture.serve();

    fixture.write_file("f", "keep\n");
    let write_arguments = |more| merge(json!({"path": "f", "content": "new"}), more);
    let edit_arguments = |more| merge(json!({"path": "f", "edits": [{"old": "keep", "new": "gone"}]}), more);
    for (tool, arguments, name) in [
        ("write_file", write_arguments(json!({"mode": "append"})), "mode"),
        ("write_file", write_arguments(json!({"action": "append"})), "action"),
        ("write_file", write_arguments(json!({"createParents": false})), "createParents"),
        ("edit_file", edit_arguments(json!({"dryRun": true})), "dryRun"),
        ("delete_file", json!({"path": "f", "glob": "*.tmp"}), "glob"),
        ("run_command", json!({"command": "ls", "run_in_background": true}), "run_in_background"),
        ("approve", json!({"taskId": ARBITRARY_ID, "approved": false}), "approved"),
    ] {
        assert_starts_with(&agent.expect_refusal(tool, arguments), &format!("invalid_arguments: {name}: "));
    }

    for (more, error) in [
        (json!({"overwrite": false}), "file_destination_exists"),
        (json!({"expectedSha256": "0".repeat(64)}), "file_hash_mismatch"),
    ] {
        assert_starts_with(as_str(&agent.call("write_file", write_arguments(more))["error"]), error);
    }

    assert_eq!(agent.expect_refusal("write_file", json!({"path": "f"})), "invalid_arguments: content: required");
    assert_eq!(fixture.read_file("f").unwrap(), "keep\n");

    let harmless = json!({
        "description": "why", "dryRun": false, "mode": null, "context": "0", "ignoreCase": "false", "encoding": "utf-8",
    });
    assert_eq!(sorted_keys(&agent.call("edit_file", edit_arguments(harmless))), "result status taskId");
    assert_eq!(
        agent.call("write_file", write_arguments(json!({"path": "g", "overwrite": false})))["status"],
        "verified_success"
    );
    assert_eq!((fixture.read_file("f").unwrap(), fixture.read_file("g").unwrap()), ("gone\n".into(), "new".into()));
}

#[test]
fn a_client_may_fill_in_every_default() {
    let fixture = Fixture::auto_approving_with_harness_tools();
    let agent = fixture.serve();

    fixture.write_file("a", "x");
    let defaults = json!({
        "encoding": "utf8", "recursive": false, "overwrite": false, "literal": false, "ignoreCase": false,
        "context": 0, "glob": null, "content": "",
    });
    let deleted = agent.run(&file_request(merge(defaults, json!({"action": "delete", "path": "a"}))));
    assert_eq!((as_str(&deleted["task"]["status"]), deleted["task"].get("warning")), ("verified_success", None));
    let defaults = json!({"kind": "memory", "action": "clear", "confidence": 1, "tags": [], "limit": 20});
    assert_eq!(agent.plan(&task_request(defaults))["policyDecision"]["reason"], "mutation_requires_evidence");
}

#[test]
fn a_read_says_which_fields_it_ignored() {
    let fixture = Fixture::auto_approving_with_harness_tools();
    let agent = fixture.serve();

    let list = file_request(json!({"action": "list", "path": ".", "pattern": "x"}));
    let warning = json!("fields_ignored: file.list made no use of pattern");
    assert_eq!(agent.plan(&list)["warning"], warning);
    assert_eq!(agent.run(&list)["task"]["warning"], warning);
    assert_eq!(fixture.run_request(&list).expect_json(0)["task"]["warning"], warning);

    let nodes = json!([{"id": "n", "type": "operation", "request": list}]);
    let definition = json!({"schemaVersion": "1.1.0", "name": "n", "nodes": nodes});
    assert_contains(
        &agent.expect_refusal("melra_workflow_plan", json!({"definition": definition})),
        "operation.pattern: file list",
    );

    let recalled = agent.call("recall", json!({"query": "q", "tags": ["t"], "since": "today", "description": "d"}));
    assert_eq!(recalled["warning"], "fields_ignored: memory.search made no use of tags, since");
    let wait = task_request(json!({"kind": "browser", "action": "wait", "urlContains": "/done", "value": "Thanks"}));
    assert_contains(as_str(&agent.plan(&wait)["warning"]), "no use of value");
}

#[test]
fn every_field_of_a_kind_is_taken_by_one_of_its_actions() {
    let fixture = Fixture::new();
    let agent = fixture.serve();

    for kind in ["file", "terminal", "browser", "computer", "http", "memory", "mcp", "system"] {
        let described = agent.call("melra_capabilities", json!({"describe": kind}));
        let taken = described["actions"].as_object().unwrap().values().flat_map(|names| names.as_array().unwrap());
        let taken: Value = taken.map(as_str).chain(["kind", "action"]).map(|name| (name, true)).collect();
        assert_eq!(sorted_keys(&taken), sorted_keys(&described["schema"]["properties"]), "{kind}");
    }
}

#[test]
fn a_shells_name_for_the_home_folder_makes_no_folder() {
    let fixture = Fixture::auto_approving_with_harness_tools();
    let agent = fixture.serve();

    fixture.write_file("a", "x");
    for sent in [
        file_request(json!({"action": "write", "path": "~/notes", "content": "x"})),
        file_request(json!({"action": "mkdir", "path": "$HOME/notes", "recursive": true})),
        file_request(json!({"action": "move", "path": "a", "destination": "~"})),
        file_request(json!({"action": "write", "path": "~ana/notes", "content": "x"})),
        file_request(json!({"action": "write", "path": "${workspaceFolder}/notes", "content": "x"})),
        merge(terminal_run("node", &[]), json!({"requiredEvidence": [{"type": "file_absent", "path": "~/a"}]})),
    ] {
        assert_contains(&agent.expect_refusal("melra_plan", sent), "no shell to expand");
    }

    for folder in ["--separate-git-dir=~/notes", "$HOME/notes"] {
        let refused = agent.run(&terminal_run("git", &["init", folder]));
        assert_starts_with(as_str(&refused["task"]["error"]), "terminal_home_not_expanded");
    }

    for path in ["./~/notes", "~$report.docx", "$id/route.tsx"] {
        assert_eq!(agent.call("write_file", json!({"path": path, "content": "x"}))["status"], "verified_success");
    }
}

#[test]
fn numbers_and_booleans_may_be_sent_as_text() {
    let fixture = Fixture::auto_approving_with_harness_tools();
    let agent = fixture.serve();

    write_with_folders(&fixture, "d/f", "1\n2\n3\n");
    let read = agent.call("read_file", json!({"path": "d/f", "offset": "2", "limit": " 1.0 "}));
    assert_eq!(read["result"]["content"], "2\n");
    assert_contains(
        &agent.expect_refusal("read_file", json!({"path": "d/f", "offset": "two"})),
        "offset: expected integer",
    );
    assert_starts_with(
        as_str(&agent.call("delete_file", json!({"path": "d", "recursive": "false"}))["error"]),
        "EISDIR",
    );
    assert_eq!(agent.call("delete_file", json!({"path": "d", "recursive": "True"}))["status"], "verified_success");

    let exit_zero = json!({"requiredEvidence": [{"type": "exit_code", "value": "0"}], "brief": "true"});
    let task = agent.plan(&merge(terminal_run("echo", &["5"]), exit_zero));
    assert_eq!((task.get("request"), &agent.execute(&task)["output"]["args"]), (None, &json!(["5"])));
}

#[test]
fn json_text_inside_a_string_is_measured_before_it_is_built() {
    let fixture = Fixture::new();
    let wide = format!("[{}[]]", "[],".repeat(500_000));
    let refusal = fixture
        .serve()
        .expect_refusal("melra_plan", merge(terminal_run("ls", &[]), json!({"operation": {"args": wide}})));
    assert_starts_with(&refusal, "invalid_arguments: operation.args: the JSON text has over 500000 lists");
}

#[test]
fn a_folders_path_never_becomes_a_file_and_a_glob_narrows_the_search_of_one_file() {
    let fixture = Fixture::auto_approving_with_harness_tools();
    let agent = fixture.serve();

    write_with_folders(&fixture, "d/f", "keep");
    for (tool, arguments) in [
        ("write_file", json!({"path": "new/", "content": "x"})),
        ("move_file", json!({"path": "d/f", "destination": "new/"})),
        ("move_file", json!({"path": "d/f", "destination": "d"})),
    ] {
        assert_contains(as_str(&agent.call(tool, arguments)["error"]), "the file's own name");
    }

    assert_eq!(agent.call("move_file", json!({"path": "d", "destination": "new/"}))["status"], "verified_success");
    for (glob, count) in [("*.md", 0), ("f", 1), ("new/*", 1)] {
        let found = agent.call("search_files", json!({"path": "new/f", "pattern": "keep", "glob": glob}));
        assert_eq!(found["result"]["matches"].as_array().unwrap().len(), count, "{glob}");
    }
}
