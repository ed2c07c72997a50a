//! Changes of unknown outcome: they are looked for, and never sent again.

use serde_json::{Value, json};

use crate::support::{provider::Manner, requests::*, *};

fn reconciled(provider: &Provider, asked: &str, settle_ms: u64) -> Value {
    let question = with(created(&provider.url(asked)), json!({"settleMs": settle_ms}));
    with(post(&provider.url("/order")), json!({"reconciliation": [question]}))
}

#[test]
fn a_survivor_reconciles_the_work_of_a_killed_holder_or_guest() {
    for kill_holder in [true, false] {
        let site = Site::new();
        let provider = Provider::stalling();
        let holder = site.serve();
        let guest = site.serve();
        let (victim, survivor) = if kill_holder { (holder, guest) } else { (guest, holder) };
        let orphan = victim.plan(&reconciled(&provider, "/order", 0));
        let own = survivor.plan(&post(&provider.url("/own")));
        victim.begin_execute(&orphan);
        let call = survivor.begin_execute(&own);
        provider.await_count(2);
        victim.kill();

        survivor.await_status(&orphan, "verified_success");
        assert_eq!(survivor.status(&own)["status"], "running", "a live process keeps its work");
        provider.release();
        assert_eq!(survivor.reply(call).unwrap()["task"]["status"], "verified_success");
        assert_eq!(provider.count(), 2);
    }
}

#[test]
fn with_nothing_to_ask_a_killed_change_waits_for_a_person() {
    let site = Site::new();
    let provider = Provider::stalling();
    let agent = site.serve();
    let order = post(&provider.url("/order"));
    let task = agent.plan(&order);
    agent.begin_execute(&task);
    provider.await_count(1);
    agent.kill();
    provider.release();
    for looks in ["tasks", "status"] {
        site.melra(&[looks]).json(0);
    }
    assert_eq!(site.inspect(&task)["task"]["status"], "running", "looking starts no recovery");

    let agent = site.serve();
    let id = text(&task["id"]);
    agent.await_status(&task, "recovery_required");
    assert_eq!(agent.execute(&task)["task"]["error"], "reconciliation_not_declared");
    assert_eq!(agent.plan(&order)["warning"], format!("same_effect_unresolved:{id}"));

    let resolved = site.melra(&["resolve", id, "--outcome", "applied", "--note", "seen in the shop"]).json(0);
    assert_eq!(keys(&resolved), "certificate task");
    assert_eq!(resolved["task"]["status"], "verified_success");
    assert_has(&resolved["certificate"]["evidence"].to_string(), "operator_resolution");
    assert_starts(site.melra(&["resolve", id, "--outcome", "not-applied"]).error(), "task_not_resolvable");
    assert_eq!(provider.count(), 1);
}

#[test]
fn reconciliation_settles_only_on_an_answer() {
    let site = Site::new();
    let agent = site.serve();
    for (lookup, asked, settle_ms, status, error) in [
        (Manner::Honest, "/order", 0, "verified_success", None),
        (Manner::Honest, "/other", 0, "failed", Some("reconciliation_confirms_effect_not_applied")),
        (Manner::Honest, "/other", 600_000, "recovery_required", Some("reconciliation_settling")),
        (Manner::Status(500), "/order", 0, "recovery_required", Some("reconciliation_inconclusive")),
        (Manner::HangUp, "/order", 0, "recovery_required", Some("reconciliation_inconclusive")),
    ] {
        let provider = Provider::start();
        provider.on_change(Manner::HangUp);
        provider.on_lookup(lookup);
        let task = agent.run(&reconciled(&provider, asked, settle_ms))["task"].take();
        assert_eq!((text(&task["status"]), task["error"].as_str()), (status, error));
        if error == Some("reconciliation_inconclusive") {
            provider.on_lookup(Manner::Honest);
            agent.await_status(&task, "verified_success");
        }
        assert_eq!(provider.count(), 1);
        // Its provider's port is about to be free, so nothing may go on asking there.
        if error == Some("reconciliation_settling") {
            site.melra(&["resolve", text(&task["id"]), "--outcome", "not-applied"]).json(0);
        }
    }
}

#[test]
fn silence_parks_a_change_and_a_refusal_fails_it() {
    let site = Site::new();
    let agent = site.serve();
    for (manner, status) in [
        (Manner::HangUp, "recovery_required"),
        (Manner::Status(502), "recovery_required"),
        (Manner::Status(504), "recovery_required"),
        (Manner::Status(409), "failed"),
    ] {
        let provider = Provider::start();
        provider.on_change(manner);
        let done = agent.run(&with(post(&provider.url("/order")), json!({"budget": {"maxRetries": 10}})));
        assert_eq!((text(&done["task"]["status"]), provider.count()), (status, 1), "{manner:?}");
        assert!(done["next"].is_string());
    }
}

#[test]
fn an_interrupted_read_can_be_executed_again() {
    let site = Site::new();
    let provider = Provider::start();
    provider.on_lookup(Manner::Stall);
    let agent = site.serve();
    let task = agent.plan(&request(json!({"kind": "http", "action": "request", "url": provider.url("/")})));
    agent.begin_execute(&task);
    agent.await_status(&task, "running");
    agent.kill();
    provider.on_lookup(Manner::Status(200));
    let agent = site.serve();
    assert_eq!(agent.await_status(&task, "planned")["error"], "interrupted_read_ready_for_retry");
    assert_eq!(agent.execute(&task)["task"]["status"], "verified_success");
}
