//! Tests of the audit chain, through `melra audit` and `melra prune`.

use std::fs;

use melra_core::{
    audit::chain,
    id::CommitId,
    store::{Commit, Scan, Store, Write},
};
use serde_json::{Value, json};

use crate::support::{fixture::repository_path, process::Process, provider::ResponseMode, requests::*, *};

/// Returns the output of `melra audit export`.
fn export_chain(fixture: &Fixture) -> String {
    let output = fixture.run_melra(&["audit", "export"]);
    assert_eq!(output.code, Some(0), "{output:?}");
    output.stdout
}

/// Returns the type of each entry in the chain, joined by spaces.
fn entry_types(fixture: &Fixture) -> String {
    let lines: Vec<Value> = export_chain(fixture).lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    lines.iter().filter_map(|line| line["type"].as_str()).collect::<Vec<_>>().join(" ")
}

/// Verifies both the home and its export, which must agree, and returns the verdict.
#[track_caller]
fn verify_home_and_export(fixture: &Fixture) -> String {
    let of_export = read_verdict(fixture.start_with_stdin(&["audit", "verify", "--file", "-"], export_chain(fixture)));
    assert_eq!(verify_home(fixture), of_export);
    of_export
}

/// Verifies the chain in the home, and returns the verdict.
fn verify_home(fixture: &Fixture) -> String {
    read_verdict(Process::start(&mut fixture.melra_command(&["audit", "verify"])))
}

/// Waits for `melra audit verify`, and returns `ok` or the reason and sequence number of the break that it found.
fn read_verdict(mut verify: Process) -> String {
    let output = verify.finish();
    match output.code {
        Some(0) if output.expect_json(0)["ok"] == true => "ok".into(),
        _ => format!(
            "{} {}",
            as_str(&output.expect_json(1)["break"]["reason"]),
            output.expect_json(1)["break"]["sequence"]
        ),
    }
}

/// Prunes the work that is older than `age`, and asserts that the chain still verifies. Returns how many tasks and how
/// many runs were pruned.
#[track_caller]
fn prune(fixture: &Fixture, age: &str) -> (Value, Value) {
    let mut reply = fixture.run_melra(&["prune", "--older-than", age]).expect_json(0);
    assert_eq!(verify_home_and_export(fixture), "ok");
    (reply["tasks"].take(), reply["runs"].take())
}

/// Returns the key and the value of each stored record whose key starts with `prefix`.
fn scan_store(fixture: &Fixture, prefix: &str) -> Vec<(String, Vec<u8>)> {
    let rows = fixture.with_store(async |store| store.scan(Scan::first(prefix, 100_000)).await.unwrap());
    rows.into_iter().map(|(key, entry)| (key, entry.value)).collect()
}

/// Commits a write straight to the store, so that the audit chain does not record it.
fn tamper_with_store(fixture: &Fixture, write: Write) {
    fixture.with_store(async |store| {
        let commit = Commit { id: CommitId(store.process().0), expects: Vec::new(), writes: vec![write] };
        store.commit(commit).await.unwrap();
    });
}

/// Adds an idempotency key to a request.
fn with_idempotency_key(request: Value, key: &str) -> Value {
    merge(request, json!({"idempotencyKey": key}))
}

/// Plans a workflow of these nodes, and returns the run.
fn plan_run(agent: &McpClient, nodes: Value) -> Value {
    agent.call("melra_workflow_plan", json!({"definition": workflow_definition(nodes)}))
}

/// Advances a run until it is blocked or has ended, and returns the run.
fn advance_run(agent: &McpClient, run: &Value) -> Value {
    agent.call("melra_workflow_advance", json!({"workflowId": run["id"], "until": "blocked"}))["run"].take()
}

/// Approves a whole run, as an operator would.
fn approve_run(fixture: &Fixture, run: &Value) {
    fixture.run_melra(&["workflow", "approve", as_str(&run["id"]), "--yes"]).expect_json(0);
}

#[test]
fn an_export_verifies_elsewhere_however_it_was_saved_and_by_the_documented_verifier() {
    let fixture = Fixture::new();
    let elsewhere = Fixture::new();
    let agent = fixture.serve();
    agent.run(&file_write("café \u{202e}", "a"));
    let saved_head = fixture.run_melra(&["audit", "head"]).expect_json(0);
    assert_eq!(sorted_keys(&saved_head), "link publicKey sequence signature");
    agent.run(&system_info());
    let allowance = fixture.run_melra(&["allow", "terminal.run", "--", "--password", "hunter2"]).expect_json(0);
    fixture.run_melra(&["allow", "--revoke", as_str(&allowance["id"])]).expect_json(0);
    approve_run(&fixture, &plan_run(&agent, json!([operation_node("a", &[], file_write("a", "a"))])));
    assert_eq!(
        entry_types(&fixture),
        "approval receipt certificate receipt certificate allowance revocation run_approval"
    );

    let exported = export_chain(&fixture);
    assert!(!exported.contains("hunter2") && !exported.contains('\u{202e}') && exported.contains("café"));

    let page = fs::read_to_string(repository_path("docs/audit.md")).unwrap();
    elsewhere.write_file("check.js", page.split_once("```js").unwrap().1.split_once("```").unwrap().0);
    let head = format!("{}:{}", saved_head["sequence"], as_str(&saved_head["link"]));
    let verify =
        ["audit", "verify", "--file", "history", "--head", &head, "--public-key", as_str(&saved_head["publicKey"])];
    prune(&fixture, "0s");
    for (saved, code) in [
        (format!("\u{feff}{}\r\n", exported.replace('\n', "\r\n")), 0),
        (exported.trim_end().into(), 0),
        (export_chain(&fixture), 0),
        (exported.replace("café", "cafe"), 1),
        (exported.replacen("in_band", "out_of_band", 1), 1),
    ] {
        elsewhere.write_file("history", saved);
        assert_eq!(elsewhere.run_melra(&verify).expect_json(code)["ok"], code == 0);
        let documented_verifier = Process::start(elsewhere.command_for("node").args(["check.js", "history"])).finish();
        assert_eq!(documented_verifier.code, Some(code), "{documented_verifier:?}");
    }

    assert_eq!(verify_home(&elsewhere), "ok");
    assert_eq!(elsewhere.run_melra(&["audit", "verify", "--head", &head]).expect_json(1)["break"]["reason"], "cut_off");
    assert_eq!(elsewhere.run_melra(&["prune", "--older-than", "1d"]).expect_json(0)["tasks"], 0);
    assert_contains(elsewhere.run_melra(&["audit", "verify", "--head", "3"]).expect_error(), "<sequence>:<link>");
    assert!(!elsewhere.home.exists());
}

#[test]
fn a_home_whose_records_were_touched_does_not_verify() {
    let fixture = Fixture::new();
    fixture.run_request(&system_info()).expect_json(0);
    let [receipt, certificate, entry] =
        ["receipt/", "certificate/", &chain::key(1)].map(|prefix| scan_store(&fixture, prefix).remove(0));
    let put = |key: &str, value: &[u8]| Write::Put { key: key.into(), value: value.into() };
    let edited = String::from_utf8_lossy(&receipt.1).replace("system.info", "system.nfo");

    for ((key, value), write, expected) in [
        (&receipt, put(&receipt.0, edited.as_bytes()), "record_changed 1"),
        (&receipt, put(&receipt.0, b"\xff\n"), "record_changed 1"),
        (&receipt, Write::Delete { key: receipt.0.clone() }, "record_deleted 1"),
        (&certificate, put(&certificate.0, b"{}"), "record_changed 2"),
        (&entry, Write::Delete { key: entry.0.clone() }, "record_missing 1"),
    ] {
        tamper_with_store(&fixture, write);
        assert_eq!(verify_home_and_export(&fixture), expected);
        tamper_with_store(&fixture, put(key, value));
    }
    assert_eq!(verify_home_and_export(&fixture), "ok");
    tamper_with_store(&fixture, put("receipt/00000000-0000-0000-0000-000000000001", &receipt.1));
    assert_eq!(verify_home(&fixture), "record_unchained 3");
}

#[test]
fn a_prune_leaves_nothing_of_finished_work_but_the_chain() {
    let fixture = Fixture::new();
    let agent = fixture.serve();

    agent.run(&file_write("a", "a"));
    agent.run(&with_idempotency_key(terminal_run("sh", &[]), "blocked"));
    let denied = agent.plan(&with_idempotency_key(file_write("b", "b"), "denied"));
    fixture.run_melra(&["approve", as_str(&denied["id"]), "--deny"]).expect_json(0);

    let ask = json!({"id": "ask", "type": "human_input", "prompt": "why?"});
    let mark = json!({"id": "mark", "type": "checkpoint", "dependsOn": ["a"]});
    let nodes = json!([ask, operation_node("a", &["ask"], file_write("c", "c")), mark]);
    for run in [plan_run(&agent, nodes.clone()), plan_run(&agent, nodes.clone())] {
        approve_run(&fixture, &run);
        fixture.run_melra(&["workflow", "run", as_str(&run["id"])]).expect_json(4);
        fixture.run_melra(&["workflow", "advance", as_str(&run["id"]), "--input", "ask=because"]).expect_json(0);
        assert_eq!(advance_run(&agent, &run)["status"], "verified_complete");
    }

    let cancelled = advance_run(
        &agent,
        &plan_run(&agent, json!([operation_node("a", &[], with_idempotency_key(file_write("d", "d"), "unsent"))])),
    );
    fixture.run_melra(&["workflow", "cancel", as_str(&cancelled["id"])]).expect_json(0);

    assert_eq!(prune(&fixture, "1h"), (json!(0), json!(0)));
    assert_eq!(prune(&fixture, "0s"), (json!(6), json!(3)));
    let is_prune = |value: &[u8]| value.starts_with(br#"{"operator":"cli:operator","before""#);
    let mut remaining = scan_store(&fixture, "");
    remaining.retain(|(key, value)| !key.starts_with("chain") && !is_prune(value) && *value != [0; 8]);
    assert_eq!(remaining.into_iter().map(|(key, _)| key).collect::<Vec<_>>(), [""; 0]);

    let status = fixture.run_melra(&["status"]).expect_json(0);
    assert_eq!([&status["tasks"], &status["workflows"]], [&json!({}); 2]);
    assert_eq!(advance_run(&agent, &plan_run(&agent, nodes))["status"], "awaiting_input");
    assert_eq!(agent.close(), "");
}

#[test]
fn open_work_grant_usage_and_spent_keys_outlive_a_prune() {
    let grant =
        |id, capability, more| merge(json!({"id": id, "capability": capability, "effects": ["read", "mutate"]}), more);
    let grants = [grant("web", "http.*", json!({"maxOperations": 3})), grant("files", "file.*", json!({}))];
    let fixture = Fixture::with_policy(json!({"capabilities": grants}));
    let provider = MockProvider::start();
    let agent = fixture.serve();
    let pay = with_idempotency_key(http_post(&provider.url("/pay")), "pay");
    let in_run = with_idempotency_key(http_post(&provider.url("/step")), "step");
    let paid = agent.run(&pay)["task"].take();
    let run_step = || {
        let run = plan_run(&agent, json!([operation_node("a", &[], in_run.clone())]));
        approve_run(&fixture, &run);
        advance_run(&agent, &run)
    };
    assert_eq!(run_step()["status"], "verified_complete");

    provider.set_change_mode(ResponseMode::HangUp);
    let unresolved = agent.run(&http_post(&provider.url("/lost")))["task"].take();
    let waiting = agent.plan(&file_write("a", "a"));

    fixture.write_file("in", "in");
    let undo = json!({"id": "undo", "type": "compensation", "forNodeId": "a", "request": file_write("undone", "")});
    let unwinding = plan_run(
        &agent,
        json!([operation_node("a", &[], file_write("b", "b")), operation_node("b", &["a"], file_read("absent")), undo]),
    );
    let approve_node = |run: &Value, node: &str| {
        fixture.run_melra(&["approve", as_str(&run["nodes"][node]["taskIds"][0]), "--yes"]).expect_json(0);
        advance_run(&agent, run)
    };
    let unwinding = approve_node(&advance_run(&agent, &unwinding), "a");
    assert_eq!([&unwinding["status"], &unwinding["nodes"]["undo"]["status"]], ["failed", "awaiting_approval"]);

    assert_eq!(prune(&fixture, "0s"), (json!(2), json!(1)));
    assert_starts_with(
        &agent.expect_refusal("melra_plan", pay),
        &format!("idempotency_key_spent:{}", as_str(&paid["id"])),
    );
    assert_eq!(agent.plan(&http_post(&provider.url("/fourth")))["status"], "policy_blocked");
    assert_eq!(agent.status(&unresolved)["status"], "recovery_required");
    assert_eq!(agent.execute(&waiting)["task"]["status"], "verified_success");
    assert_eq!(approve_node(&unwinding, "undo")["nodes"]["undo"]["status"], "compensated");
    assert_eq!(prune(&fixture, "0s"), (json!(5), json!(1)));
    agent.close();

    let mut fixture = fixture;
    fixture.set_policy(json!({"autoApprove": [{"id": "all", "capability": "*"}]}).to_string());
    let agent = fixture.serve();
    let again = advance_run(&agent, &plan_run(&agent, json!([operation_node("a", &[], in_run)])));
    assert_contains(as_str(&again["nodes"]["a"]["error"]), "idempotency_key_spent");
    assert_eq!(provider.effect_count(), 3);
}

#[test]
fn prunes_and_verifies_may_overlap_each_other_and_a_busy_server() {
    let fixture = Fixture::with_policy(json!({"maxCallsPerMinute": 1_000_000}));
    let agent = fixture.serve();

    let old = 300;
    let planned: Vec<_> = (0..old).map(|_| agent.start_call("melra_plan", system_info())).collect();
    let executed: Vec<_> =
        planned.into_iter().map(|call| agent.start_execute(&agent.await_reply(call).unwrap())).collect();
    for call in executed {
        agent.await_reply(call).unwrap();
    }

    let mut prunes = [(); 2].map(|()| Process::start(&mut fixture.melra_command(&["prune", "--older-than", "0s"])));
    while prunes.iter_mut().any(|prune| prune.child.try_wait().unwrap().is_none()) {
        assert_eq!(agent.plan(&system_info())["status"], "planned");
        assert_eq!(verify_home(&fixture), "ok");
    }

    assert_eq!(
        prunes.iter_mut().map(|prune| prune.finish().expect_json(0)["tasks"].as_u64().unwrap()).sum::<u64>(),
        old
    );
    assert_eq!(fixture.run_melra(&["audit", "verify"]).expect_json(0)["pruned"], 2 * old);
    assert_eq!(scan_store(&fixture, "tally/task/verified_success")[0].1, [0; 8]);
}
