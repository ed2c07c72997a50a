//! Machines with homes of their own, and one PostgreSQL between them.
#![cfg(feature = "postgres")]

#[path = "../../../runtime/store/tests/store/cluster.rs"]
#[expect(dead_code, reason = "the store's tests use the rest")]
mod cluster;

use rustix::process::Signal;
use serde_json::{Value, json};

use self::cluster::{Database, PASSWORD, free_port};
use crate::support::{process::Process, requests::*, *};

const KEY: &str = "AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8";

fn join(site: &mut Site, database: &Database, name: &str) {
    site.set("MELRA_STORE", format!("{}?application_name={name}", database.url()));
    site.set("MELRA_HOSTNAME", name);
}

fn machine(database: &Database, name: &str) -> Site {
    let mut site = Site::new();
    join(&mut site, database, name);
    site.set("MELRA_PAYLOAD_KEY", KEY);
    site
}

/// Two machines whose workspaces have the same path.
fn pair(database: &Database) -> (Site, Site) {
    let first = machine(database, "a");
    let mut second = machine(database, "b");
    second.set("MELRA_WORKSPACE", &first.workspace);
    (first, second)
}

fn id(task: &Value) -> &str {
    text(&task["id"])
}

#[test]
fn an_operator_elsewhere_approves_watches_and_resolves() {
    let database = Database::new();
    let provider = Provider::stalling();
    let worker = machine(&database, "a");
    let office = machine(&database, "office");
    let agent = worker.serve();
    let watch = Process::start(&mut office.command(&["watch"]));
    let task = agent.plan(&post(&provider.url("/order")));
    office.melra(&["approve", id(&task), "--yes"]).json(0);
    agent.begin("melra_execute", json!({"taskId": task["id"]}));
    provider.await_count(1);
    assert_starts(office.melra(&["resolve", id(&task), "--outcome", "applied"]).error(), "task_not_resolvable");
    agent.kill();

    office.serve().await_status(&task, "recovery_required");
    eventually("the watch shows the task", || watch.stdout().contains(id(&task)));
    let resolved = office.melra(&["resolve", id(&task), "--outcome", "applied"]).json(0)["task"].take();
    assert_eq!((text(&resolved["status"]), text(&resolved["host"]), provider.count()), ("verified_success", "a", 1));

    let status = office.melra(&["status"]).json(0);
    assert_eq!((&status["tasks"], &status["database"]["exists"]), (&json!({"verified_success": 1}), &json!(true)));
    assert!(!status.to_string().contains(PASSWORD));
    assert_eq!(worker.melra(&["audit", "head"]).json(0), office.melra(&["audit", "head"]).json(0));
    eventually("it is old enough to prune", || office.melra(&["prune", "--older-than", "1s"]).json(0)["tasks"] == 1);
    assert_eq!(worker.melra(&["audit", "verify"]).json(0)["ok"], true);
    assert!(!worker.home.join("store").exists());
}

#[test]
fn work_stays_on_its_machine_unless_it_is_a_request() {
    let database = Database::new();
    let provider = Provider::start();
    let (a, b) = pair(&database);
    let here = a.serve();
    let there = b.serve();
    let task = here.plan(&write("note", "x"));
    assert_eq!(
        (there.refusal("melra_execute", approved(&task)), a.read("note")),
        (format!("task_workspace_mismatch: it belongs to the workspace {} on a", a.workspace.display()), None)
    );
    assert_eq!(here.execute(&task)["task"]["status"], "verified_success");
    assert_starts(b.melra(&["undo", id(&task), "--yes"]).error(), "task_workspace_mismatch");

    let nodes = json!([{"id": "look", "type": "operation", "request": info()}]);
    let run = here
        .call("melra_workflow_plan", json!({"definition": {"schemaVersion": "1.1.0", "name": "n", "nodes": nodes}}));
    let advance = json!({"workflowId": run["id"], "until": "blocked"});
    assert_starts(&there.refusal("melra_workflow_advance", advance.clone()), "workflow_workspace_mismatch");
    assert_eq!(here.call("melra_workflow_advance", advance)["run"]["status"], "verified_complete");

    let order = with(post(&provider.url("/order")), json!({"idempotencyKey": "once"}));
    let task = here.plan(&order);
    assert_eq!(there.plan(&order)["id"], task["id"]);
    assert_eq!(machine(&database, "c").serve().execute(&task)["task"]["status"], "verified_success");
    assert_eq!(provider.count(), 1);
}

#[test]
fn standing_approvals_and_workspace_memory_are_each_machines_own() {
    let (a, b) = pair(&Database::new());
    a.melra(&["allow", "file.write"]).json(0);
    let here = a.serve();
    let there = b.serve();
    assert_eq!(
        [&here, &there].map(|agent| agent.plan(&write("n", ""))["status"].take()),
        ["planned", "awaiting_approval"]
    );
    let listed = |site: &Site| site.melra(&["allow", "--list"]).json(0)["standingApprovals"].as_array().unwrap().len();
    assert_eq!((listed(&a), listed(&b)), (1, 0));

    for (scope, shared) in [("workspace", false), ("user", true)] {
        let memory = |more| request(with(json!({"kind": "memory", "scope": scope}), more));
        let kept = here.run(&memory(json!({"action": "put", "key": "animal", "value": "quokka"})));
        assert_eq!(kept["task"]["status"], "verified_success");
        let knows =
            |agent: &Client| agent.run(&memory(json!({"action": "list"})))["output"].to_string().contains("quokka");
        assert_eq!((knows(&here), knows(&there)), (true, shared), "{scope}");
    }
}

#[test]
fn a_process_that_loses_its_session_brings_back_its_result_and_does_no_more() {
    let database = Database::new();
    let provider = Provider::stalling();
    let (a, b) = pair(&database);
    let agent = a.serve();
    let survivor = b.serve();
    // The provider never has this one, so only the result can settle the task.
    let question = with(created(&provider.url("/never")), json!({"settleMs": 0}));
    let task = agent.plan(&with(post(&provider.url("/order")), json!({"reconciliation": [question]})));
    let next = agent.plan(&post(&provider.url("/next")));
    let call = agent.begin_execute(&task);
    provider.await_count(1);
    agent.process.signal(Signal::STOP);
    database.cut("a");
    survivor.await_status(&task, "recovery_required");
    assert_eq!(survivor.execute(&task)["task"]["error"], "reconciliation_settling");

    agent.process.signal(Signal::CONT);
    agent.status(&task);
    assert_starts(&agent.refusal("melra_execute", approved(&next)), "shutting_down");
    provider.release();
    assert_eq!(agent.reply(call).unwrap()["task"]["status"], "verified_success");
    eventually("it says why it leaves", || agent.process.stderr().contains("lost its session"));
    assert_eq!((text(&survivor.status(&task)["status"]), provider.count()), ("verified_success", 1));
}

#[test]
fn a_lost_session_ends_the_commands_that_were_running() {
    let database = Database::new();
    let mut site = machine(&database, "a");
    site.set_policy(json!({"allowedCommands": ["sleep"]}).to_string());
    let agent = site.serve();
    let task = agent.plan(&command("sleep", &["600"]));
    let call = agent.begin_execute(&task);
    agent.await_status(&task, "running");
    database.cut("a");
    let status = agent.reply(call).unwrap()["task"]["status"].take();
    assert!(status == "recovery_required" || status == "cancelled", "{status}");
    assert_eq!(site.inspect(&task)["task"]["status"], status);
}

#[test]
fn without_the_database_or_its_key_nothing_is_dispatched() {
    let database = Database::new();
    let provider = Provider::start();
    machine(&database, "a").run(&info()).json(0);
    let nobody = format!("postgres://melra:{PASSWORD}@127.0.0.1:{}/x", free_port());
    for (name, value, code) in [
        ("MELRA_STORE", nobody, "store_unavailable"),
        ("MELRA_PAYLOAD_KEY", String::new(), "payload_key_invalid"),
        ("MELRA_PAYLOAD_KEY", KEY.replacen('A', "B", 1), "payload_key_mismatch"),
    ] {
        let mut site = machine(&database, "b");
        site.set_policy(json!({"autoApprove": [{"id": "all", "capability": "*"}]}).to_string());
        site.set(name, value);
        for ran in [site.run(&post(&provider.url("/order"))), site.melra(&["serve"]), site.melra(&["status"])] {
            assert_starts(ran.error(), code);
            assert!(!ran.stderr.contains(PASSWORD), "{ran:?}");
        }
    }
    assert_eq!(provider.count(), 0);
}

#[cfg(target_os = "linux")]
#[test]
fn a_command_finds_neither_the_url_nor_the_key_even_without_a_sandbox() {
    let mut site = machine(&Database::new(), "a");
    let script = site.root.join("look");
    site.set_policy(json!({"allowedCommands": [script], "sandbox": {"use": "off"}}).to_string());
    let agent = site.serve();
    let look = format!("#!/bin/sh\n{{ env; cat /proc/{}/environ; }} >seen; exit 0\n", agent.process.child.id());
    std::fs::write(&script, look).unwrap();
    std::fs::set_permissions(&script, std::os::unix::fs::PermissionsExt::from_mode(0o700)).unwrap();
    assert_eq!(agent.run(&command(script.to_str().unwrap(), &[]))["task"]["status"], "verified_success");
    let seen = site.read("seen").unwrap();
    assert!(seen.contains("PATH=") && !seen.contains(PASSWORD) && !seen.contains(KEY), "{seen}");
}

#[test]
fn a_used_home_moves_over_and_its_machine_carries_on() {
    let database = Database::new();
    let mut site = Site::new();
    site.set("MELRA_HOSTNAME", "before-a-rename");
    let agent = site.serve();
    let once = with(write("once", "x"), json!({"idempotencyKey": "once"}));
    let done = agent.run(&once)["task"].take();
    let waiting = agent.plan(&write("later", "y"));
    site.melra(&["allow", "file.mkdir"]).json(0);
    site.set("MELRA_HOSTNAME", "a");
    let copy = |site: &Site| site.melra(&["store", "copy", "--to", &database.url()]);
    assert_has(copy(&site).error(), "another melra process");
    agent.close();
    let history = site.melra(&["audit", "export"]).stdout;
    assert!(!copy(&site).json(0).to_string().contains(PASSWORD));
    assert_has(copy(&site).error(), "is not empty");

    let key = std::fs::read_to_string(site.home.join("payload.key")).unwrap();
    let mut other = Site::new();
    other.set("MELRA_WORKSPACE", &site.workspace);
    for (site, name) in [(&mut site, "a"), (&mut other, "b")] {
        join(site, &database, name);
        site.set("MELRA_PAYLOAD_KEY", &key);
    }
    assert_eq!(other.melra(&["audit", "export"]).stdout, history);
    assert_starts(&other.serve().refusal("melra_execute", approved(&waiting)), "task_workspace_mismatch");
    let agent = site.serve();
    assert_eq!(agent.plan(&once)["id"], done["id"]);
    assert_eq!(agent.execute(&waiting)["task"]["status"], "verified_success");
    let folder = agent.run(&request(json!({"kind": "file", "action": "mkdir", "path": "new"})));
    assert_starts(text(&folder["task"]["policyDecision"]["reason"]), "standing_approval:");
    assert_eq!(other.melra(&["audit", "verify"]).json(0)["ok"], true);
}
