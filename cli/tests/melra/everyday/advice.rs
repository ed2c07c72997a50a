//! What an agent is told to do works when it does that.

use super::*;
use crate::support::requests::{command, with, write};

#[test]
fn a_job_starts_and_stops_with_no_evidence_named() {
    let site = Site::new();
    let agent = site.serve();
    let start =
        json!({"kind": "terminal", "action": "start", "command": "node", "args": ["-e", "setInterval(f => f, 99)"]});
    let started = agent.run(&request(start));
    let stopped =
        agent.run(&request(json!({"kind": "terminal", "action": "stop", "jobId": started["output"]["jobId"]})));
    assert_eq!([&started["task"]["status"], &stopped["task"]["status"]], ["verified_success"; 2]);
}

#[test]
fn the_evidence_that_a_denial_advises_verifies() {
    let site = Site::new();
    let agent = site.serve();
    for operation in
        [json!({"kind": "terminal", "action": "run", "command": "echo"}), json!({"kind": "memory", "action": "clear"})]
    {
        let advice = text(&agent.plan(&request(operation.clone()))["next"]).replace("<the scope>", "workspace");
        let evidence = &advice[advice.find('[').unwrap()..=advice.find(']').unwrap()];
        let advised = with(request(operation), json!({"requiredEvidence": evidence}));
        assert_eq!(agent.run(&advised)["task"]["status"], "verified_success", "{advice}");
    }
}

#[test]
fn a_denials_note_reaches_every_call_that_would_run_the_task() {
    let site = asking();
    let agent = site.serve();
    let held = agent.call("write_file", json!({"path": "a", "content": "x"}));
    let id = text(&held["taskId"]);
    site.melra(&["approve", id, "--deny", "--reason", "wrong_target", "--note", "use staging"]).json(0);
    let refusal = "task_not_executable:cancelled: the person denied it (wrong_target) and wrote: use staging";
    assert_eq!(agent.refusal("melra_execute", json!({"taskId": id})), refusal);
    assert_has(&site.melra(&["execute", id]).stderr, refusal);
    assert_eq!(agent.call("approve", held.clone())["denial"]["note"], "use staging");
}

#[test]
fn the_command_that_an_enforced_task_suggests_reaches_it() {
    let mut site = asking();
    site.set("MELRA_MODE", "enforced");
    let agent = site.serve();
    site.set("MELRA_MODE", "developer");
    for reply in [agent.plan(&write("a", "x")), agent.call("write_file", json!({"path": "a", "content": "x"}))] {
        let suggested: Vec<_> = text(&reply["next"]).split('`').nth(1).unwrap().split(' ').collect();
        assert!(site.melra(&suggested[1..]).json(3)["renderDigest"].is_string());
    }
}

#[test]
fn nobody_is_asked_about_a_file_change_that_is_known_to_fail() {
    let site = asking();
    let agent = site.serve();
    put(&site, "d/f", "x");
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
        assert_has(text(&agent.plan(&file(operation.clone()))["next"]), "do not ask the person");
        assert_starts(text(&site.run(&file(operation)).json(2)["task"]["error"]), error);
    }
    // A task may be planned ahead of the one that clears its way.
    let early = agent.plan(&file(json!({"action": "delete", "path": "later"})));
    site.write("later", "x");
    assert_eq!(site.melra(&["execute", text(&early["id"])]).json(3)["task"]["status"], "awaiting_approval");
    assert_eq!(agent.execute(&early)["task"]["status"], "verified_success");
}

#[test]
fn nobody_is_asked_about_a_request_or_a_command_that_is_known_to_fail() {
    let site = Site::with_policy(json!({"allowedCommands": ["not-installed"]}));
    let provider = Provider::start();
    let bad_header = with(requests::post(&provider.url("/")), json!({"operation": {"headers": {"a b": "c"}}}));
    for (doomed, error) in [(bad_header, "http_header"), (command("not-installed", &[]), "terminal_command_not_found")]
    {
        assert_starts(text(&site.run(&doomed).json(2)["task"]["error"]), error);
    }
    assert_eq!(provider.count(), 0);
}

#[test]
fn nobody_is_asked_while_the_targets_circuit_is_open() {
    let site = Site::with_policy(json!({"circuitBreaker": {"threshold": 1}}));
    let endless = with(command("node", &["-e", "setInterval(f => f, 99)"]), json!({"operation": {"timeoutMs": 100}}));
    assert_eq!(site.serve().run(&endless)["task"]["status"], "recovery_required");
    assert_starts(text(&site.run(&command("node", &["-v"])).json(2)["task"]["error"]), "circuit_open:command:node");
}

#[test]
fn a_command_line_is_told_to_split_its_arguments() {
    let site = asking();
    let agent = site.serve();
    assert_has(text(&agent.plan(&command("git log", &[]))["next"]), "split the line");
    assert_has(text(&agent.call("run_command", json!({"command": "ls -l /tmp"}))["note"]), "split the line");
    let nodes = json!([{"id": "a", "type": "operation", "request": command("git log", &[])}]);
    let definition = json!({"schemaVersion": "1.1.0", "name": "n", "nodes": nodes});
    assert_has(&agent.refusal("melra_workflow_plan", json!({"definition": definition})), "split the line");
}

#[test]
fn the_listed_schema_has_the_value_of_evidence() {
    let site = Site::new();
    let listed = site.serve().request("tools/list", json!({}));
    let evidence = &listed["result"]["tools"][1]["inputSchema"]["properties"]["requiredEvidence"];
    assert_eq!(evidence["items"]["properties"]["value"]["type"], "string");
}

#[test]
fn a_workflow_takes_a_number_from_a_param_passes_on_a_denials_note_and_asks_nothing_in_vain() {
    let site = Site::new();
    let agent = site.serve();
    site.write("log", "1\n2\n");
    let start = |step: Value| {
        let read = file(json!({"action": "read", "path": "log", "offset": "${{ params.line }}"}));
        let nodes = json!([
            {"id": "read", "type": "operation", "request": read},
            {"id": "step", "type": "operation", "dependsOn": ["read"], "request": step},
        ]);
        let definition =
            json!({"schemaVersion": "1.1.0", "name": "n", "params": {"line": {"default": 2}}, "nodes": nodes});
        agent.call("melra_workflow_plan", json!({"definition": definition}))["id"].take()
    };
    let step_after_advance = |id: &Value| {
        agent.call("melra_workflow_advance", json!({"workflowId": id, "until": "blocked"}))["run"]["nodes"]["step"]
            .take()
    };
    let doomed = step_after_advance(&start(file(json!({"action": "delete", "path": "missing"}))));
    assert_starts(text(&doomed["error"]), "ENOENT");

    let run = start(write("copy", "${{ nodes.read.result.content }}"));
    let task = step_after_advance(&run)["taskIds"][0].take();
    assert_eq!(site.melra(&["approve", text(&task)]).json(3)["contract"]["operation"]["content"], "2\n");
    site.melra(&["approve", text(&task), "--deny", "--note", "use staging"]).json(0);
    assert_eq!(step_after_advance(&run)["error"], "approval_denied:other: use staging");
}

#[test]
fn the_command_that_an_enforced_run_suggests_names_its_mode() {
    let mut site = Site::new();
    site.set("MELRA_MODE", "enforced");
    let nodes = json!([{"id": "a", "type": "operation", "request": write("a", "x")}]);
    let definition = json!({"schemaVersion": "1.1.0", "name": "n", "nodes": nodes});
    let run = site.serve().call("melra_workflow_plan", json!({"definition": definition}));
    site.set("MELRA_MODE", "developer");
    assert_has(text(&site.melra(&["workflow", "approve", text(&run["id"])]).json(3)["next"]), "--mode enforced");
}
