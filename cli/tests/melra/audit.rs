//! `melra audit` and `melra prune`

use std::fs;

use melra_core::{
    audit::chain,
    id::CommitId,
    store::{Commit, Scan, Store, Write},
};
use melra_store::LocalStore;
use serde_json::{Value, json};

use crate::support::{process::Process, provider::Manner, requests::*, site::in_repository, *};

fn export(site: &Site) -> String {
    let ran = site.melra(&["audit", "export"]);
    assert_eq!(ran.code, Some(0), "{ran:?}");
    ran.stdout
}

fn kinds(site: &Site) -> String {
    let lines: Vec<Value> = export(site).lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    lines.iter().filter_map(|line| line["type"].as_str()).collect::<Vec<_>>().join(" ")
}

/// `ok`, or the break. The home and its export must agree.
#[track_caller]
fn verdict(site: &Site) -> String {
    let of_export = verdict_of(site.start_with(&["audit", "verify", "--file", "-"], export(site)));
    assert_eq!(home_verdict(site), of_export);
    of_export
}

fn home_verdict(site: &Site) -> String {
    verdict_of(Process::start(&mut site.command(&["audit", "verify"])))
}

fn verdict_of(mut verify: Process) -> String {
    let ran = verify.finish();
    match ran.code {
        Some(0) if ran.json(0)["ok"] == true => "ok".into(),
        _ => format!("{} {}", text(&ran.json(1)["break"]["reason"]), ran.json(1)["break"]["sequence"]),
    }
}

#[track_caller]
fn prune(site: &Site, age: &str) -> (Value, Value) {
    let mut reply = site.melra(&["prune", "--older-than", age]).json(0);
    assert_eq!(verdict(site), "ok");
    (reply["tasks"].take(), reply["runs"].take())
}

fn with_store<T>(site: &Site, work: impl AsyncFnOnce(&LocalStore) -> T) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        let store = LocalStore::open(&site.home, None).unwrap();
        let result = work(&store).await;
        store.close().await;
        result
    })
}

fn stored(site: &Site, prefix: &str) -> Vec<(String, Vec<u8>)> {
    let rows = with_store(site, async |store| store.scan(Scan::first(prefix, 100_000)).await.unwrap());
    rows.into_iter().map(|(key, entry)| (key, entry.value)).collect()
}

fn tamper(site: &Site, write: Write) {
    with_store(site, async |store| {
        store
            .commit(Commit { id: CommitId(store.process().0), expects: Vec::new(), writes: vec![write] })
            .await
            .unwrap()
    });
}

fn keyed(request: Value, key: &str) -> Value {
    with(request, json!({"idempotencyKey": key}))
}

fn op(id: &str, depends_on: &[&str], request: Value) -> Value {
    json!({"id": id, "type": "operation", "dependsOn": depends_on, "request": request})
}

fn plan_run(agent: &Client, nodes: Value) -> Value {
    agent.call("melra_workflow_plan", json!({"definition": {"schemaVersion": "1.1.0", "name": "test", "nodes": nodes}}))
}

fn advance(agent: &Client, run: &Value) -> Value {
    agent.call("melra_workflow_advance", json!({"workflowId": run["id"], "until": "blocked"}))["run"].take()
}

fn approve_run(site: &Site, run: &Value) {
    site.melra(&["workflow", "approve", text(&run["id"]), "--yes"]).json(0);
}

#[test]
fn an_export_verifies_elsewhere_however_it_was_saved_and_by_the_documented_verifier() {
    let site = Site::new();
    let elsewhere = Site::new();
    let agent = site.serve();
    agent.run(&write("café \u{202e}", "a"));
    let kept = site.melra(&["audit", "head"]).json(0);
    assert_eq!(keys(&kept), "link publicKey sequence signature");
    agent.run(&info());
    let allowance = site.melra(&["allow", "terminal.run", "--", "--password", "hunter2"]).json(0);
    site.melra(&["allow", "--revoke", text(&allowance["id"])]).json(0);
    approve_run(&site, &plan_run(&agent, json!([op("a", &[], write("a", "a"))])));
    assert_eq!(kinds(&site), "approval receipt certificate receipt certificate allowance revocation run_approval");
    let whole = export(&site);
    assert!(!whole.contains("hunter2") && !whole.contains('\u{202e}') && whole.contains("café"));

    let page = fs::read_to_string(in_repository("docs/audit.md")).unwrap();
    elsewhere.write("check.js", page.split_once("```js").unwrap().1.split_once("```").unwrap().0);
    let head = format!("{}:{}", kept["sequence"], text(&kept["link"]));
    let verify = ["audit", "verify", "--file", "history", "--head", &head, "--public-key", text(&kept["publicKey"])];
    prune(&site, "0s");
    for (saved, code) in [
        (format!("\u{feff}{}\r\n", whole.replace('\n', "\r\n")), 0),
        (whole.trim_end().into(), 0),
        (export(&site), 0),
        (whole.replace("café", "cafe"), 1),
        (whole.replacen("in_band", "out_of_band", 1), 1),
    ] {
        elsewhere.write("history", saved);
        assert_eq!(elsewhere.melra(&verify).json(code)["ok"], code == 0);
        let theirs = Process::start(elsewhere.program("node").args(["check.js", "history"])).finish();
        assert_eq!(theirs.code, Some(code), "{theirs:?}");
    }
    assert_eq!(home_verdict(&elsewhere), "ok");
    assert_eq!(elsewhere.melra(&["audit", "verify", "--head", &head]).json(1)["break"]["reason"], "cut_off");
    assert_eq!(elsewhere.melra(&["prune", "--older-than", "1d"]).json(0)["tasks"], 0);
    assert_has(elsewhere.melra(&["audit", "verify", "--head", "3"]).error(), "<sequence>:<link>");
    assert!(!elsewhere.home.exists());
}

#[test]
fn a_home_whose_records_were_touched_does_not_verify() {
    let site = Site::new();
    site.run(&info()).json(0);
    let [receipt, certificate, entry] =
        ["receipt/", "certificate/", &chain::key(1)].map(|it| stored(&site, it).remove(0));
    let put = |key: &str, value: &[u8]| Write::Put { key: key.into(), value: value.into() };
    let edited = String::from_utf8_lossy(&receipt.1).replace("system.info", "system.nfo");
    for ((key, value), write, wanted) in [
        (&receipt, put(&receipt.0, edited.as_bytes()), "record_changed 1"),
        (&receipt, put(&receipt.0, b"\xff\n"), "record_changed 1"),
        (&receipt, Write::Delete { key: receipt.0.clone() }, "record_deleted 1"),
        (&certificate, put(&certificate.0, b"{}"), "record_changed 2"),
        (&entry, Write::Delete { key: entry.0.clone() }, "record_missing 1"),
    ] {
        tamper(&site, write);
        assert_eq!(verdict(&site), wanted);
        tamper(&site, put(key, value));
    }
    assert_eq!(verdict(&site), "ok");
    tamper(&site, put("receipt/00000000-0000-0000-0000-000000000001", &receipt.1));
    assert_eq!(home_verdict(&site), "record_unchained 3");
}

#[test]
fn a_prune_leaves_nothing_of_finished_work_but_the_chain() {
    let site = Site::new();
    let agent = site.serve();
    agent.run(&write("a", "a"));
    agent.run(&keyed(command("sh", &[]), "blocked"));
    let denied = agent.plan(&keyed(write("b", "b"), "denied"));
    site.melra(&["approve", text(&denied["id"]), "--deny"]).json(0);
    let ask = json!({"id": "ask", "type": "human_input", "prompt": "why?"});
    let nodes =
        json!([ask, op("a", &["ask"], write("c", "c")), {"id": "mark", "type": "checkpoint", "dependsOn": ["a"]}]);
    for run in [plan_run(&agent, nodes.clone()), plan_run(&agent, nodes.clone())] {
        approve_run(&site, &run);
        site.melra(&["workflow", "run", text(&run["id"])]).json(4);
        site.melra(&["workflow", "advance", text(&run["id"]), "--input", "ask=because"]).json(0);
        assert_eq!(advance(&agent, &run)["status"], "verified_complete");
    }
    let cancelled = advance(&agent, &plan_run(&agent, json!([op("a", &[], keyed(write("d", "d"), "unsent"))])));
    site.melra(&["workflow", "cancel", text(&cancelled["id"])]).json(0);

    assert_eq!(prune(&site, "1h"), (json!(0), json!(0)));
    assert_eq!(prune(&site, "0s"), (json!(6), json!(3)));
    let is_prune = |value: &[u8]| value.starts_with(br#"{"operator":"cli:operator","before""#);
    let mut left = stored(&site, "");
    left.retain(|(key, value)| !key.starts_with("chain") && !is_prune(value) && *value != [0; 8]);
    assert_eq!(left.into_iter().map(|(key, _)| key).collect::<Vec<_>>(), [""; 0]);
    let status = site.melra(&["status"]).json(0);
    assert_eq!([&status["tasks"], &status["workflows"]], [&json!({}); 2]);
    assert_eq!(advance(&agent, &plan_run(&agent, nodes))["status"], "awaiting_input");
    assert_eq!(agent.close(), "");
}

#[test]
fn open_work_grant_usage_and_spent_keys_outlive_a_prune() {
    let grant =
        |id, capability, more| with(json!({"id": id, "capability": capability, "effects": ["read", "mutate"]}), more);
    let grants = [grant("web", "http.*", json!({"maxOperations": 3})), grant("files", "file.*", json!({}))];
    let site = Site::with_policy(json!({"capabilities": grants}));
    let provider = Provider::start();
    let agent = site.serve();
    let pay = keyed(post(&provider.url("/pay")), "pay");
    let in_run = keyed(post(&provider.url("/step")), "step");
    let paid = agent.run(&pay)["task"].take();
    let run_step = || {
        let run = plan_run(&agent, json!([op("a", &[], in_run.clone())]));
        approve_run(&site, &run);
        advance(&agent, &run)
    };
    assert_eq!(run_step()["status"], "verified_complete");
    provider.on_change(Manner::HangUp);
    let parked = agent.run(&post(&provider.url("/lost")))["task"].take();
    let waiting = agent.plan(&write("a", "a"));
    site.write("in", "in");
    let undo = json!({"id": "undo", "type": "compensation", "forNodeId": "a", "request": write("undone", "")});
    let unwinding = plan_run(&agent, json!([op("a", &[], write("b", "b")), op("b", &["a"], read("absent")), undo]));
    let approve_node = |run: &Value, node: &str| {
        site.melra(&["approve", text(&run["nodes"][node]["taskIds"][0]), "--yes"]).json(0);
        advance(&agent, run)
    };
    let unwinding = approve_node(&advance(&agent, &unwinding), "a");
    assert_eq!([&unwinding["status"], &unwinding["nodes"]["undo"]["status"]], ["failed", "awaiting_approval"]);

    assert_eq!(prune(&site, "0s"), (json!(2), json!(1)));
    assert_starts(&agent.refusal("melra_plan", pay), &format!("idempotency_key_spent:{}", text(&paid["id"])));
    assert_eq!(agent.plan(&post(&provider.url("/fourth")))["status"], "policy_blocked");
    assert_eq!(agent.status(&parked)["status"], "recovery_required");
    assert_eq!(agent.execute(&waiting)["task"]["status"], "verified_success");
    assert_eq!(approve_node(&unwinding, "undo")["nodes"]["undo"]["status"], "compensated");
    assert_eq!(prune(&site, "0s"), (json!(5), json!(1)));
    agent.close();

    let mut site = site;
    site.set_policy(json!({"autoApprove": [{"id": "all", "capability": "*"}]}).to_string());
    let agent = site.serve();
    let again = advance(&agent, &plan_run(&agent, json!([op("a", &[], in_run)])));
    assert_has(text(&again["nodes"]["a"]["error"]), "idempotency_key_spent");
    assert_eq!(provider.count(), 3);
}

#[test]
fn prunes_and_verifies_may_overlap_each_other_and_a_busy_server() {
    let site = Site::with_policy(json!({"maxCallsPerMinute": 1_000_000}));
    let agent = site.serve();
    let old = 300;
    let planned: Vec<_> = (0..old).map(|_| agent.begin("melra_plan", info())).collect();
    let executed: Vec<_> = planned.into_iter().map(|call| agent.begin_execute(&agent.reply(call).unwrap())).collect();
    executed.into_iter().for_each(|call| drop(agent.reply(call).unwrap()));
    let mut prunes = [(); 2].map(|()| Process::start(&mut site.command(&["prune", "--older-than", "0s"])));
    while prunes.iter_mut().any(|prune| prune.child.try_wait().unwrap().is_none()) {
        assert_eq!(agent.plan(&info())["status"], "planned");
        assert_eq!(home_verdict(&site), "ok");
    }
    assert_eq!(prunes.iter_mut().map(|prune| prune.finish().json(0)["tasks"].as_u64().unwrap()).sum::<u64>(), old);
    assert_eq!(site.melra(&["audit", "verify"]).json(0)["pruned"], 2 * old);
    assert_eq!(stored(&site, "tally/task/verified_success")[0].1, [0; 8]);
}
