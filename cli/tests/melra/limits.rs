//! Tests of what the policy lets through, and how often, when several processes race.

use serde_json::{Value, json};

use crate::support::{provider::ResponseMode, requests::*, *};

/// Spreads the calls over the agents, and starts all of them before it waits for any reply.
fn call_concurrently(
    agents: &[McpClient],
    tool: &str,
    calls: impl Iterator<Item = Value>,
) -> Vec<Result<Value, String>> {
    let mut started = Vec::new();
    for (arguments, agent) in calls.zip(agents.iter().cycle()) {
        started.push((agent, agent.start_call(tool, arguments)));
    }
    started.into_iter().map(|(agent, call)| agent.await_reply(call)).collect()
}

/// Asserts that each refusal among the replies starts with `prefix`.
#[track_caller]
fn assert_refusals_start_with(replies: &[Result<Value, String>], prefix: &str) {
    for refusal in replies.iter().filter_map(|reply| reply.as_ref().err()) {
        assert_starts_with(refusal, prefix);
    }
}

/// Creates a fixture whose only grant is for `http.post`, with the fields of `limit` merged into the grant.
fn fixture_with_grant(limit: Value) -> Fixture {
    let grant = merge(json!({"id": "shop", "capability": "http.post", "effects": ["mutate"]}), limit);
    Fixture::with_policy(json!({"capabilities": [grant]}))
}

#[test]
fn one_task_executed_by_many_processes_is_sent_once() {
    let fixture = Fixture::new();
    let provider = MockProvider::start();
    let agents = [(); 3].map(|()| fixture.serve());

    for round in 1..=5 {
        let task = agents[0].plan(&http_post(&provider.url("/order")));
        let replies = call_concurrently(&agents, "melra_execute", (0..6).map(|_| execute_arguments(&task)));
        assert_refusals_start_with(&replies, "task_not_executable:");
        assert_eq!((replies.iter().flatten().count(), provider.effect_count()), (1, round));
    }
}

#[test]
fn an_idempotency_key_names_one_task_in_every_process() {
    let fixture = Fixture::new();
    let provider = MockProvider::start();
    let agents = [(); 3].map(|()| fixture.serve());

    let keyed = |path| merge(http_post(&provider.url(path)), json!({"idempotencyKey": "order-7"}));
    let tasks: Vec<_> =
        call_concurrently(&agents, "melra_plan", (0..9).map(|_| keyed("/a"))).into_iter().map(Result::unwrap).collect();
    assert!(tasks.iter().all(|task| task["id"] == tasks[0]["id"]));
    assert_eq!(agents[1].expect_refusal("melra_plan", keyed("/b")), "idempotency_key_conflict");

    agents[0].call("melra_task_cancel", json!({"taskId": tasks[0]["id"]}));
    let second = agents[2].run(&keyed("/a"))["task"].take();
    assert_ne!(second["id"], tasks[0]["id"], "a task that sent nothing gives its key back");
    let again = fixture.run_request(&keyed("/a")).expect_json(0);
    assert_eq!((&again["task"]["id"], provider.effect_count()), (&second["id"], 1));
}

#[test]
fn racing_processes_cannot_overdraw_a_grant() {
    for (limit, reason) in [
        (json!({"maxOperations": 3}), "capability_usage_exhausted:shop"),
        (json!({"provider": {"name": "shop", "dailyMax": 350}}), "capability_daily_limit_exceeded:shop"),
    ] {
        let fixture = fixture_with_grant(limit);
        let provider = MockProvider::start();
        let agents = [(); 3].map(|()| fixture.serve());
        let spend = json!({"operation": {"spend": {"provider": "shop", "amount": 100, "currency": "EUR"}}});
        let order = merge(http_post(&provider.url("/order")), spend);
        let tasks: Vec<_> = (0..12).map(|_| agents[0].plan(&order)).collect();

        let replies = call_concurrently(&agents, "melra_execute", tasks.iter().map(execute_arguments));
        let denied = replies.iter().flatten().filter(|reply| reply["task"]["policyDecision"]["reason"] == reason);
        assert_eq!((denied.count(), provider.effect_count()), (9, 3), "{reason}");

        for agent in agents {
            agent.kill();
        }
        assert_eq!(
            fixture.run_request(&order).expect_json(4)["task"]["policyDecision"]["reason"],
            reason,
            "usage is durable"
        );
    }
}

#[test]
fn a_grant_is_charged_only_if_the_effect_may_have_happened() {
    let fixture = fixture_with_grant(json!({"maxOperations": 1}));
    let provider = MockProvider::start();
    let agent = fixture.serve();

    let refused = agent.run(&http_post(&format!("http://user:pass@{}/order", provider.address)));
    assert_starts_with(as_str(&refused["task"]["error"]), "destination_credentials_not_allowed");

    provider.set_change_mode(ResponseMode::HangUp);
    assert_eq!(agent.run(&http_post(&provider.url("/order")))["task"]["status"], "recovery_required");
    assert_eq!(
        agent.plan(&http_post(&provider.url("/next")))["policyDecision"]["reason"],
        "capability_usage_exhausted:shop"
    );
    assert_eq!(agent.plan(&system_info())["policyDecision"]["reason"], "capability_not_granted:system.info");
    assert_eq!(provider.effect_count(), 1);
}

#[test]
fn calls_over_the_rate_are_refused_and_invalid_ones_count() {
    let fixture = Fixture::with_policy(json!({"maxCallsPerMinute": 1}));
    let agent = fixture.serve();

    assert_starts_with(&agent.expect_refusal("melra_plan", json!({})), "invalid_arguments");
    let refusal = agent.expect_refusal("melra_plan", system_info());
    assert_starts_with(&refusal, "rate_limited: ");
    assert_contains(&refusal, "; retry in ");
    assert_eq!(fixture.run_melra(&["tasks"]).expect_json(0)["tasks"], json!([]));
}

#[test]
fn pending_approvals_are_capped_across_processes() {
    let fixture = Fixture::with_policy(json!({"maxPendingApprovals": 2}));
    let agents = [fixture.serve(), fixture.serve()];

    let replies = call_concurrently(&agents, "melra_plan", (0..8).map(|_| file_write("a", "a")));
    assert_refusals_start_with(&replies, "too_many_pending_approvals: ");
    let waiting: Vec<_> = replies.into_iter().flatten().collect();
    assert_eq!(waiting.len(), 2);
    assert_eq!(agents[0].call("melra_capabilities", json!({}))["policy"]["pendingApprovals"], 2);

    assert_eq!(agents[0].plan(&system_info())["status"], "planned");
    agents[1].execute(&waiting[0]);
    assert_eq!(agents[0].plan(&file_write("b", "b"))["status"], "awaiting_approval");
}

#[test]
fn tasks_over_the_concurrency_limit_queue_and_can_be_withdrawn() {
    let fixture = Fixture::with_policy(json!({"maxConcurrentTasks": 2}));
    let provider = MockProvider::start_stalling();
    let agent = fixture.serve();

    let tasks = [(); 5].map(|()| agent.plan(&http_post(&provider.url("/order"))));
    let calls = tasks.each_ref().map(|task| agent.start_execute(task));
    provider.await_effect_count(2);
    let queued: Vec<_> = tasks.iter().filter(|task| agent.status(task)["status"] != "running").collect();
    assert_eq!((queued.len(), provider.effect_count()), (3, 2));

    assert_eq!(agent.call("melra_task_cancel", json!({"taskId": queued[0]["id"]}))["status"], "cancelled");
    provider.release();
    let replies = calls.into_iter().flat_map(|call| agent.await_reply(call));
    assert_eq!(replies.filter(|reply| reply["task"]["status"] == "verified_success").count(), 4);
    assert_eq!(provider.effect_count(), 4);
}

#[test]
fn a_target_that_keeps_failing_is_left_alone() {
    let fixture = Fixture::with_policy(json!({"circuitBreaker": {"threshold": 2, "cooldownMs": 600_000}}));
    let agent = fixture.serve();
    let provider = MockProvider::start();

    let order = http_post(&provider.url("/order"));
    // A 4xx is an answer, so only the last two are failures in a row.
    for status in [404, 404, 404, 500, 500] {
        provider.set_change_mode(ResponseMode::Status(status));
        assert_eq!(agent.run(&order)["output"]["status"], status);
    }

    provider.release();
    let refused = agent.run(&order);
    assert_eq!(refused["receipt"]["error"], format!("circuit_open:{}", provider.url("/order")));
    assert_eq!(provider.effect_count(), 5);
    assert_eq!(agent.run(&http_post(&provider.url("/other")))["task"]["status"], "verified_success");
}

#[test]
fn an_open_circuit_allows_a_trial_after_its_cooldown() {
    let fixture = Fixture::with_policy(json!({"circuitBreaker": {"threshold": 1, "cooldownMs": 200}}));
    let agent = fixture.serve();
    let provider = MockProvider::start();

    let order = http_post(&provider.url("/order"));
    provider.set_change_mode(ResponseMode::Status(500));
    agent.run(&order);
    provider.release();
    wait_until("the trial succeeds", || agent.run(&order)["task"]["status"] == "verified_success");
    assert_eq!(agent.run(&order)["task"]["status"], "verified_success");
    assert_eq!(provider.effect_count(), 3);
}
