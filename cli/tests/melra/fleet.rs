//! Tests of several machines that each have a home of their own and share one PostgreSQL database.
#![cfg(feature = "postgres")]

#[path = "../../../runtime/store/tests/store/cluster.rs"]
#[expect(dead_code, reason = "the store's tests use the rest")]
mod cluster;

use rustix::process::Signal;
use serde_json::{Value, json};

use self::cluster::{Database, PASSWORD, free_port};
use crate::support::{process::Process, requests::*, *};

/// The payload key that all machines of a fleet share.
const PAYLOAD_KEY: &str = "AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8";

/// Points a fixture at the shared database under this host name. Its connections carry the name too, so that a test can
/// cut them.
fn join_fleet(fixture: &mut Fixture, database: &Database, name: &str) {
    fixture.set_env("MELRA_STORE", format!("{}?application_name={name}", database.url()));
    fixture.set_env("MELRA_HOSTNAME", name);
}

/// Creates the fixture of one machine in the fleet.
fn fleet_machine(database: &Database, name: &str) -> Fixture {
    let mut fixture = Fixture::new();
    join_fleet(&mut fixture, database, name);
    fixture.set_env("MELRA_PAYLOAD_KEY", PAYLOAD_KEY);
    fixture
}

/// Creates the machines `a` and `b`, whose workspaces have the same path.
fn machines_with_same_workspace(database: &Database) -> (Fixture, Fixture) {
    let first = fleet_machine(database, "a");
    let mut second = fleet_machine(database, "b");
    second.set_env("MELRA_WORKSPACE", &first.workspace);
    (first, second)
}

#[test]
fn an_operator_elsewhere_approves_watches_and_resolves() {
    let database = Database::new();
    let provider = MockProvider::start_stalling();

    let worker = fleet_machine(&database, "a");
    let office = fleet_machine(&database, "office");
    let agent = worker.serve();
    let watch = Process::start(&mut office.melra_command(&["watch"]));
    let task = agent.plan(&http_post(&provider.url("/order")));
    office.run_melra(&["approve", id_of(&task), "--yes"]).expect_json(0);
    agent.start_call("melra_execute", json!({"taskId": task["id"]}));
    provider.await_effect_count(1);
    assert_starts_with(
        office.run_melra(&["resolve", id_of(&task), "--outcome", "applied"]).expect_error(),
        "task_not_resolvable",
    );
    agent.kill();

    office.serve().await_status(&task, "recovery_required");
    wait_until("the watch shows the task", || watch.stdout().contains(id_of(&task)));
    let resolved = office.run_melra(&["resolve", id_of(&task), "--outcome", "applied"]).expect_json(0)["task"].take();
    assert_eq!(
        (as_str(&resolved["status"]), as_str(&resolved["host"]), provider.effect_count()),
        ("verified_success", "a", 1)
    );

    let status = office.run_melra(&["status"]).expect_json(0);
    assert_eq!((&status["tasks"], &status["database"]["exists"]), (&json!({"verified_success": 1}), &json!(true)));
    assert!(!status.to_string().contains(PASSWORD));
    assert_eq!(
        worker.run_melra(&["audit", "head"]).expect_json(0),
        office.run_melra(&["audit", "head"]).expect_json(0)
    );
    wait_until("it is old enough to prune", || {
        office.run_melra(&["prune", "--older-than", "1s"]).expect_json(0)["tasks"] == 1
    });
    assert_eq!(worker.run_melra(&["audit", "verify"]).expect_json(0)["ok"], true);
    assert!(!worker.home.join("store").exists());
}

#[test]
fn work_stays_on_its_machine_unless_it_is_a_request() {
    let database = Database::new();
    let provider = MockProvider::start();

    let (machine_a, machine_b) = machines_with_same_workspace(&database);
    let agent_a = machine_a.serve();
    let agent_b = machine_b.serve();
    let task = agent_a.plan(&file_write("note", "x"));
    assert_eq!(
        (agent_b.expect_refusal("melra_execute", execute_arguments(&task)), machine_a.read_file("note")),
        (format!("task_workspace_mismatch: it belongs to the workspace {} on a", machine_a.workspace.display()), None)
    );
    assert_eq!(agent_a.execute(&task)["task"]["status"], "verified_success");
    assert_starts_with(machine_b.run_melra(&["undo", id_of(&task), "--yes"]).expect_error(), "task_workspace_mismatch");

    let nodes = json!([{"id": "look", "type": "operation", "request": system_info()}]);
    let run = agent_a
        .call("melra_workflow_plan", json!({"definition": {"schemaVersion": "1.1.0", "name": "n", "nodes": nodes}}));
    let advance = json!({"workflowId": run["id"], "until": "blocked"});
    assert_starts_with(
        &agent_b.expect_refusal("melra_workflow_advance", advance.clone()),
        "workflow_workspace_mismatch",
    );
    assert_eq!(agent_a.call("melra_workflow_advance", advance)["run"]["status"], "verified_complete");

    let order = merge(http_post(&provider.url("/order")), json!({"idempotencyKey": "once"}));
    let task = agent_a.plan(&order);
    assert_eq!(agent_b.plan(&order)["id"], task["id"]);
    assert_eq!(fleet_machine(&database, "c").serve().execute(&task)["task"]["status"], "verified_success");
    assert_eq!(provider.effect_count(), 1);
}

#[test]
fn standing_approvals_and_workspace_memory_are_each_machines_own() {
    let (machine_a, machine_b) = machines_with_same_workspace(&Database::new());
    machine_a.run_melra(&["allow", "file.write"]).expect_json(0);
    let agent_a = machine_a.serve();
    let agent_b = machine_b.serve();
    assert_eq!(
        [&agent_a, &agent_b].map(|agent| agent.plan(&file_write("n", ""))["status"].take()),
        ["planned", "awaiting_approval"]
    );
    let listed = |fixture: &Fixture| {
        fixture.run_melra(&["allow", "--list"]).expect_json(0)["standingApprovals"].as_array().unwrap().len()
    };
    assert_eq!((listed(&machine_a), listed(&machine_b)), (1, 0));

    for (scope, shared) in [("workspace", false), ("user", true)] {
        let memory = |more| task_request(merge(json!({"kind": "memory", "scope": scope}), more));
        let kept = agent_a.run(&memory(json!({"action": "put", "key": "animal", "value": "quokka"})));
        assert_eq!(kept["task"]["status"], "verified_success");
        let knows =
            |agent: &McpClient| agent.run(&memory(json!({"action": "list"})))["output"].to_string().contains("quokka");
        assert_eq!((knows(&agent_a), knows(&agent_b)), (true, shared), "{scope}");
    }
}

#[test]
fn a_process_that_loses_its_session_brings_back_its_result_and_does_no_more() {
    let database = Database::new();
    let provider = MockProvider::start_stalling();

    let (machine_a, machine_b) = machines_with_same_workspace(&database);
    let agent = machine_a.serve();
    let survivor = machine_b.serve();
    // The provider never creates this path, so only the call's own result can settle the task.
    let check = merge(created_evidence(&provider.url("/never")), json!({"settleMs": 0}));
    let task = agent.plan(&merge(http_post(&provider.url("/order")), json!({"reconciliation": [check]})));
    let next = agent.plan(&http_post(&provider.url("/next")));
    let call = agent.start_execute(&task);
    provider.await_effect_count(1);

    agent.process.signal(Signal::STOP);
    database.cut("a");
    survivor.await_status(&task, "recovery_required");
    assert_eq!(survivor.execute(&task)["task"]["error"], "reconciliation_settling");

    agent.process.signal(Signal::CONT);
    agent.status(&task);
    assert_starts_with(&agent.expect_refusal("melra_execute", execute_arguments(&next)), "shutting_down");
    provider.release();
    assert_eq!(agent.await_reply(call).unwrap()["task"]["status"], "verified_success");
    wait_until("it says why it leaves", || agent.process.stderr().contains("lost its session"));
    assert_eq!((as_str(&survivor.status(&task)["status"]), provider.effect_count()), ("verified_success", 1));
}

#[test]
fn a_lost_session_ends_the_commands_that_were_running() {
    let database = Database::new();
    let mut fixture = fleet_machine(&database, "a");

    fixture.set_policy(json!({"allowedCommands": ["sleep"]}).to_string());
    let agent = fixture.serve();
    let task = agent.plan(&terminal_run("sleep", &["600"]));
    let call = agent.start_execute(&task);
    agent.await_status(&task, "running");
    database.cut("a");
    let status = agent.await_reply(call).unwrap()["task"]["status"].take();
    assert!(status == "recovery_required" || status == "cancelled", "{status}");
    assert_eq!(fixture.inspect(&task)["task"]["status"], status);
}

#[test]
fn without_the_database_or_its_key_nothing_is_dispatched() {
    let database = Database::new();
    let provider = MockProvider::start();

    fleet_machine(&database, "a").run_request(&system_info()).expect_json(0);

    let unreachable_url = format!("postgres://melra:{PASSWORD}@127.0.0.1:{}/x", free_port());
    for (name, value, code) in [
        ("MELRA_STORE", unreachable_url, "store_unavailable"),
        ("MELRA_PAYLOAD_KEY", String::new(), "payload_key_invalid"),
        ("MELRA_PAYLOAD_KEY", PAYLOAD_KEY.replacen('A', "B", 1), "payload_key_mismatch"),
    ] {
        let mut fixture = fleet_machine(&database, "b");
        fixture.set_policy(json!({"autoApprove": [{"id": "all", "capability": "*"}]}).to_string());
        fixture.set_env(name, value);
        for output in [
            fixture.run_request(&http_post(&provider.url("/order"))),
            fixture.run_melra(&["serve"]),
            fixture.run_melra(&["status"]),
        ] {
            assert_starts_with(output.expect_error(), code);
            assert!(!output.stderr.contains(PASSWORD), "{output:?}");
        }
    }
    assert_eq!(provider.effect_count(), 0);
}

#[cfg(target_os = "linux")]
#[test]
fn a_command_finds_neither_the_url_nor_the_key_even_without_a_sandbox() {
    let mut fixture = fleet_machine(&Database::new(), "a");
    let script = fixture.root.join("look");
    fixture.set_policy(json!({"allowedCommands": [script], "sandbox": {"use": "off"}}).to_string());
    let agent = fixture.serve();
    let source = format!("#!/bin/sh\n{{ env; cat /proc/{}/environ; }} >seen; exit 0\n", agent.process.child.id());
    std::fs::write(&script, source).unwrap();
    std::fs::set_permissions(&script, std::os::unix::fs::PermissionsExt::from_mode(0o700)).unwrap();
    assert_eq!(agent.run(&terminal_run(script.to_str().unwrap(), &[]))["task"]["status"], "verified_success");
    let seen = fixture.read_file("seen").unwrap();
    assert!(seen.contains("PATH=") && !seen.contains(PASSWORD) && !seen.contains(PAYLOAD_KEY), "{seen}");
}

/// What `released_database/make.py` left in its database, and what the released melra printed about that.
#[derive(serde::Deserialize)]
struct ReleasedFacts {
    /// The request of the task `done`, which has an idempotency key.
    once: Value,
    done: String,
    planned: String,
    parked: String,
    run: String,
    answers: Vec<(Vec<String>, Value)>,
}

#[test]
fn a_database_of_the_released_version_reads_as_before_and_its_work_carries_on() {
    let facts: ReleasedFacts = serde_json::from_str(include_str!("released_database/facts.json")).unwrap();
    let mut fixture = fleet_machine(&Database::released(), "a");
    fixture.set_env("MELRA_WORKSPACE", "/usr/share");
    for (command, answer) in &facts.answers {
        let arguments: Vec<_> = command.iter().map(String::as_str).collect();
        assert_eq!(&fixture.run_melra(&arguments).expect_json(0), answer, "{command:?}");
    }
    let head = fixture.run_melra(&["audit", "head"]).expect_json(0);

    let agent = fixture.serve();
    assert_eq!(agent.plan(&facts.once)["id"], facts.done);
    let memories = agent.run(&task_request(json!({"kind": "memory", "scope": "user", "action": "list"})));
    assert_contains(&memories["output"].to_string(), "quokka");
    assert_eq!(agent.execute(&json!({"id": facts.planned}))["task"]["status"], "verified_success");
    let resolved = fixture.run_melra(&["resolve", &facts.parked, "--outcome", "applied"]).expect_json(0);
    assert_eq!(resolved["task"]["status"], "verified_success");
    let advanced = fixture.run_melra(&["workflow", "run", &facts.run, "--input", "ask=yes"]).expect_json(0);
    assert_eq!(advanced["run"]["status"], "verified_complete");
    assert_eq!(advanced["tasks"][0]["request"]["goal"], "yes after 0.1.0");

    let kept_head = format!("{}:{}", head["sequence"], as_str(&head["link"]));
    let verify = ["audit", "verify", "--head", &kept_head, "--public-key", as_str(&head["publicKey"])];
    assert_eq!(fixture.run_melra(&verify).expect_json(0)["ok"], true);
}

#[test]
fn a_used_home_moves_over_and_its_machine_carries_on() {
    let database = Database::new();
    let mut fixture = Fixture::new();
    fixture.set_env("MELRA_HOSTNAME", "before-a-rename");
    let agent = fixture.serve();

    let once = merge(file_write("once", "x"), json!({"idempotencyKey": "once"}));
    let done = agent.run(&once)["task"].take();
    let waiting = agent.plan(&file_write("later", "y"));
    fixture.run_melra(&["allow", "file.mkdir"]).expect_json(0);

    fixture.set_env("MELRA_HOSTNAME", "a");
    let copy = |fixture: &Fixture| fixture.run_melra(&["store", "copy", "--to", &database.url()]);
    assert_contains(copy(&fixture).expect_error(), "another melra process");
    agent.close();
    let history = fixture.run_melra(&["audit", "export"]).stdout;
    assert!(!copy(&fixture).expect_json(0).to_string().contains(PASSWORD));
    assert_contains(copy(&fixture).expect_error(), "is not empty");

    let key = std::fs::read_to_string(fixture.home.join("payload.key")).unwrap();
    let mut other = Fixture::new();
    other.set_env("MELRA_WORKSPACE", &fixture.workspace);
    for (fixture, name) in [(&mut fixture, "a"), (&mut other, "b")] {
        join_fleet(fixture, &database, name);
        fixture.set_env("MELRA_PAYLOAD_KEY", &key);
    }
    assert_eq!(other.run_melra(&["audit", "export"]).stdout, history);
    assert_starts_with(
        &other.serve().expect_refusal("melra_execute", execute_arguments(&waiting)),
        "task_workspace_mismatch",
    );
    let agent = fixture.serve();
    assert_eq!(agent.plan(&once)["id"], done["id"]);
    assert_eq!(agent.execute(&waiting)["task"]["status"], "verified_success");
    let folder = agent.run(&task_request(json!({"kind": "file", "action": "mkdir", "path": "new"})));
    assert_starts_with(as_str(&folder["task"]["policyDecision"]["reason"]), "standing_approval:");
    assert_eq!(other.run_melra(&["audit", "verify"]).expect_json(0)["ok"], true);
}
