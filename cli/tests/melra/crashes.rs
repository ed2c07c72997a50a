//! Tests of changes whose outcome is unknown. MELRA reconciles such a change, and never sends it again.

use serde_json::{Value, json};

use crate::support::{provider::ResponseMode, requests::*, *};

/// Builds a POST to `/order` that is reconciled by asking the provider whether `checked_path` was created.
fn order_with_reconciliation(provider: &MockProvider, checked_path: &str, settle_ms: u64) -> Value {
    let check = merge(created_evidence(&provider.url(checked_path)), json!({"settleMs": settle_ms}));
    merge(http_post(&provider.url("/order")), json!({"reconciliation": [check]}))
}

#[test]
fn a_survivor_reconciles_the_work_of_a_killed_holder_or_guest() {
    for kill_holder in [true, false] {
        let fixture = Fixture::new();
        let provider = MockProvider::start_stalling();
        let holder = fixture.serve();
        let guest = fixture.serve();
        let (victim, survivor) = if kill_holder { (holder, guest) } else { (guest, holder) };

        let orphan = victim.plan(&order_with_reconciliation(&provider, "/order", 0));
        let own = survivor.plan(&http_post(&provider.url("/own")));
        victim.start_execute(&orphan);
        let call = survivor.start_execute(&own);
        provider.await_effect_count(2);
        victim.kill();

        survivor.await_status(&orphan, "verified_success");
        assert_eq!(survivor.status(&own)["status"], "running", "a live process keeps its work");
        provider.release();
        assert_eq!(survivor.await_reply(call).unwrap()["task"]["status"], "verified_success");
        assert_eq!(provider.effect_count(), 2);
    }
}

#[test]
fn with_nothing_to_ask_a_killed_change_waits_for_a_person() {
    let fixture = Fixture::new();
    let provider = MockProvider::start_stalling();
    let agent = fixture.serve();

    let order = http_post(&provider.url("/order"));
    let task = agent.plan(&order);
    agent.start_execute(&task);
    provider.await_effect_count(1);
    agent.kill();
    provider.release();

    for subcommand in ["tasks", "status"] {
        fixture.run_melra(&[subcommand]).expect_json(0);
    }
    assert_eq!(fixture.inspect(&task)["task"]["status"], "running", "looking starts no recovery");

    let agent = fixture.serve();
    let id = as_str(&task["id"]);
    agent.await_status(&task, "recovery_required");
    assert_eq!(agent.execute(&task)["task"]["error"], "reconciliation_not_declared");
    assert_eq!(agent.plan(&order)["warning"], format!("same_effect_unresolved:{id}"));

    let resolved =
        fixture.run_melra(&["resolve", id, "--outcome", "applied", "--note", "seen in the shop"]).expect_json(0);
    assert_eq!(sorted_keys(&resolved), "certificate task");
    assert_eq!(resolved["task"]["status"], "verified_success");
    assert_contains(&resolved["certificate"]["evidence"].to_string(), "operator_resolution");
    assert_starts_with(
        fixture.run_melra(&["resolve", id, "--outcome", "not-applied"]).expect_error(),
        "task_not_resolvable",
    );
    assert_eq!(provider.effect_count(), 1);
}

#[test]
fn reconciliation_settles_only_on_an_answer() {
    let fixture = Fixture::new();
    let agent = fixture.serve();

    for (lookup, checked_path, settle_ms, status, error) in [
        (ResponseMode::Normal, "/order", 0, "verified_success", None),
        (ResponseMode::Normal, "/other", 0, "failed", Some("reconciliation_confirms_effect_not_applied")),
        (ResponseMode::Normal, "/other", 600_000, "recovery_required", Some("reconciliation_settling")),
        (ResponseMode::Status(500), "/order", 0, "recovery_required", Some("reconciliation_inconclusive")),
        (ResponseMode::HangUp, "/order", 0, "recovery_required", Some("reconciliation_inconclusive")),
    ] {
        let provider = MockProvider::start();
        provider.set_change_mode(ResponseMode::HangUp);
        provider.set_lookup_mode(lookup);
        let task = agent.run(&order_with_reconciliation(&provider, checked_path, settle_ms))["task"].take();
        assert_eq!((as_str(&task["status"]), task["error"].as_str()), (status, error));
        if error == Some("reconciliation_inconclusive") {
            provider.set_lookup_mode(ResponseMode::Normal);
            agent.await_status(&task, "verified_success");
        }
        assert_eq!(provider.effect_count(), 1);
        // This provider's port is about to be freed, so the task must stop sending lookups to it.
        if error == Some("reconciliation_settling") {
            fixture.run_melra(&["resolve", as_str(&task["id"]), "--outcome", "not-applied"]).expect_json(0);
        }
    }
}

#[test]
fn silence_leaves_a_change_unresolved_and_a_refusal_fails_it() {
    let fixture = Fixture::new();
    let agent = fixture.serve();

    for (mode, status) in [
        (ResponseMode::HangUp, "recovery_required"),
        (ResponseMode::Status(502), "recovery_required"),
        (ResponseMode::Status(504), "recovery_required"),
        (ResponseMode::Status(409), "failed"),
    ] {
        let provider = MockProvider::start();
        provider.set_change_mode(mode);
        let done = agent.run(&merge(http_post(&provider.url("/order")), json!({"budget": {"maxRetries": 10}})));
        assert_eq!((as_str(&done["task"]["status"]), provider.effect_count()), (status, 1), "{mode:?}");
        assert!(done["next"].is_string());
    }
}

#[test]
fn an_interrupted_read_can_be_executed_again() {
    let fixture = Fixture::new();
    let provider = MockProvider::start();

    provider.set_lookup_mode(ResponseMode::Stall);
    let agent = fixture.serve();
    let task = agent.plan(&task_request(json!({"kind": "http", "action": "request", "url": provider.url("/")})));
    agent.start_execute(&task);
    agent.await_status(&task, "running");
    agent.kill();

    provider.set_lookup_mode(ResponseMode::Status(200));
    let agent = fixture.serve();
    assert_eq!(agent.await_status(&task, "planned")["error"], "interrupted_read_ready_for_retry");
    assert_eq!(agent.execute(&task)["task"]["status"], "verified_success");
}
