//! Tests that the advice in a reply works when an agent follows it.

use super::*;
use crate::support::requests::{file_write, merge, terminal_run};

#[test]
fn a_job_starts_and_stops_with_no_evidence_named() {
    let fixture = Fixture::new();
    let agent = fixture.serve();

    let start =
        json!({"kind": "terminal", "action": "start", "command": "node", "args": ["-e", "setInterval(f => f, 99)"]});
    let started = agent.run(&task_request(start));
    let stopped =
        agent.run(&task_request(json!({"kind": "terminal", "action": "stop", "jobId": started["output"]["jobId"]})));
    assert_eq!([&started["task"]["status"], &stopped["task"]["status"]], ["verified_success"; 2]);
}

#[test]
fn the_evidence_that_a_denial_advises_verifies() {
    let fixture = Fixture::new();
    let agent = fixture.serve();

    for operation in
        [json!({"kind": "terminal", "action": "run", "command": "echo"}), json!({"kind": "memory", "action": "clear"})]
    {
        let advice = as_str(&agent.plan(&task_request(operation.clone()))["next"]).replace("<the scope>", "workspace");
        let evidence = &advice[advice.find('[').unwrap()..=advice.find(']').unwrap()];
        let advised = merge(task_request(operation), json!({"requiredEvidence": evidence}));
        assert_eq!(agent.run(&advised)["task"]["status"], "verified_success", "{advice}");
    }
}

#[test]
fn a_denials_note_reaches_every_call_that_would_run_the_task() {
    let fixture = harness_fixture();
    let agent = fixture.serve();

    let pending = agent.call("write_file", json!({"path": "a", "content": "x"}));
    let id = as_str(&pending["taskId"]);
    fixture.run_melra(&["approve", id, "--deny", "--reason", "wrong_target", "--note", "use staging"]).expect_json(0);

    let refusal = "task_not_executable:cancelled: the person denied it (wrong_target) and wrote: use staging";
    assert_eq!(agent.expect_refusal("melra_execute", json!({"taskId": id})), refusal);
    assert_contains(&fixture.run_melra(&["execute", id]).stderr, refusal);
    assert_eq!(agent.call("approve", pending.clone())["denial"]["note"], "use staging");
}

#[test]
fn the_command_that_an_enforced_task_suggests_reaches_it() {
    let mut fixture = harness_fixture();
    fixture.set_env("MELRA_MODE", "enforced");
    let agent = fixture.serve();
    fixture.set_env("MELRA_MODE", "developer");

    for reply in [agent.plan(&file_write("a", "x")), agent.call("write_file", json!({"path": "a", "content": "x"}))] {
        let suggested: Vec<_> = as_str(&reply["next"]).split('`').nth(1).unwrap().split(' ').collect();
        assert!(fixture.run_melra(&suggested[1..]).expect_json(3)["renderDigest"].is_string());
    }
}

#[test]
fn nobody_is_asked_about_a_file_change_that_is_known_to_fail() {
    let fixture = harness_fixture();
    let agent = fixture.serve();

    write_with_folders(&fixture, "d/f", "x");
    for (operation, error) in [
        (json!({"action": "delete", "path": "missing"}), "ENOENT"),
        (json!({"action": "delete", "path": "d"}), "EISDIR"),
        (json!({"action": "move", "path": "missing", "destination": "b"}), "ENOENT"),
        (json!({"action": "move", "path": "d/f", "destination": "d"}), "file_destination_exists"),
        (json!({"action": "mkdir", "path": "d"}), "EEXIST"),
        (json!({"action": "mkdir", "path": "x/y"}), "ENOENT"),
        (json!({"action": "write", "path": "d", "content": "x"}), "EISDIR"),
        (json!({"action": "write", "path": "d/f/g", "content": "x"}), "ENOTDIR"),
    ] {
        assert_contains(as_str(&agent.plan(&file_request(operation.clone()))["next"]), "do not ask the person");
        assert_starts_with(
            as_str(&fixture.run_request(&file_request(operation)).expect_json(2)["task"]["error"]),
            error,
        );
    }

    // A task may be planned ahead of the one that clears its way.
    let early = agent.plan(&file_request(json!({"action": "delete", "path": "later"})));
    fixture.write_file("later", "x");
    assert_eq!(
        fixture.run_melra(&["execute", as_str(&early["id"])]).expect_json(3)["task"]["status"],
        "awaiting_approval"
    );
    assert_eq!(agent.execute(&early)["task"]["status"], "verified_success");
}

#[test]
fn nobody_is_asked_about_a_request_or_a_command_that_is_known_to_fail() {
    let fixture = Fixture::with_policy(json!({"allowedCommands": ["not-installed"]}));
    let provider = MockProvider::start();

    let bad_header = merge(requests::http_post(&provider.url("/")), json!({"operation": {"headers": {"a b": "c"}}}));
    for (failing, error) in
        [(bad_header, "http_header"), (terminal_run("not-installed", &[]), "terminal_command_not_found")]
    {
        assert_starts_with(as_str(&fixture.run_request(&failing).expect_json(2)["task"]["error"]), error);
    }
    assert_eq!(provider.effect_count(), 0);
}

#[test]
fn nobody_is_asked_while_the_targets_circuit_is_open() {
    let fixture = Fixture::with_policy(json!({"circuitBreaker": {"threshold": 1}}));
    let endless =
        merge(terminal_run("node", &["-e", "setInterval(f => f, 99)"]), json!({"operation": {"timeoutMs": 100}}));
    assert_eq!(fixture.serve().run(&endless)["task"]["status"], "recovery_required");
    assert_starts_with(
        as_str(&fixture.run_request(&terminal_run("node", &["-v"])).expect_json(2)["task"]["error"]),
        "circuit_open:command:node",
    );
}

#[test]
fn a_command_line_is_told_to_split_its_arguments() {
    let fixture = harness_fixture();
    let agent = fixture.serve();

    assert_contains(as_str(&agent.plan(&terminal_run("git log", &[]))["next"]), "split the line");
    assert_contains(as_str(&agent.call("run_command", json!({"command": "ls -l /tmp"}))["note"]), "split the line");
    let nodes = json!([{"id": "a", "type": "operation", "request": terminal_run("git log", &[])}]);
    let definition = json!({"schemaVersion": "1.1.0", "name": "n", "nodes": nodes});
    assert_contains(&agent.expect_refusal("melra_workflow_plan", json!({"definition": definition})), "split the line");
}

#[test]
fn the_listed_schema_has_the_value_of_evidence() {
    let fixture = Fixture::new();
    let listed = fixture.serve().request("tools/list", json!({}));
    let evidence = &listed["result"]["tools"][1]["inputSchema"]["properties"]["requiredEvidence"];
    assert_eq!(evidence["items"]["properties"]["value"]["type"], "string");
}

#[test]
fn a_workflow_takes_a_number_from_a_param_passes_on_a_denials_note_and_asks_nothing_in_vain() {
    let fixture = Fixture::new();
    let agent = fixture.serve();

    fixture.write_file("log", "1\n2\n");
    let start = |step: Value| {
        let read = file_request(json!({"action": "read", "path": "log", "offset": "${{ params.line }}"}));
        let nodes = json!([
            {"id": "read", "type": "operation", "request": read},
            {"id": "step", "type": "operation", "dependsOn": ["read"], "request": step},
        ]);
        let definition =
            json!({"schemaVersion": "1.1.0", "name": "n", "params": {"line": {"default": 2}}, "nodes": nodes});
        agent.call("melra_workflow_plan", json!({"definition": definition}))["id"].take()
    };
    let step_after_advance = |id: &Value| {
        let mut reply = agent.call("melra_workflow_advance", json!({"workflowId": id, "until": "blocked"}));
        reply["run"]["nodes"]["step"].take()
    };

    let failing = step_after_advance(&start(file_request(json!({"action": "delete", "path": "missing"}))));
    assert_starts_with(as_str(&failing["error"]), "ENOENT");

    let run = start(file_write("copy", "${{ nodes.read.result.content }}"));
    let task = step_after_advance(&run)["taskIds"][0].take();
    assert_eq!(
        fixture.run_melra(&["approve", as_str(&task)]).expect_json(3)["contract"]["operation"]["content"],
        "2\n"
    );
    fixture.run_melra(&["approve", as_str(&task), "--deny", "--note", "use staging"]).expect_json(0);
    assert_eq!(step_after_advance(&run)["error"], "approval_denied:other: use staging");
}

#[test]
fn the_command_that_an_enforced_run_suggests_names_its_mode() {
    let mut fixture = Fixture::new();
    fixture.set_env("MELRA_MODE", "enforced");

    let nodes = json!([{"id": "a", "type": "operation", "request": file_write("a", "x")}]);
    let definition = json!({"schemaVersion": "1.1.0", "name": "n", "nodes": nodes});
    let run = fixture.serve().call("melra_workflow_plan", json!({"definition": definition}));
    fixture.set_env("MELRA_MODE", "developer");
    assert_contains(
        as_str(&fixture.run_melra(&["workflow", "approve", as_str(&run["id"])]).expect_json(3)["next"]),
        "--mode enforced",
    );
}
