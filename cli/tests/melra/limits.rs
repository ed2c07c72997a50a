//! What policy lets through, and how often, when several processes race.

use serde_json::{Value, json};

use crate::support::{provider::Manner, requests::*, *};

/// Makes every call before it waits for any, spread over the agents.
fn race(agents: &[Client], tool: &str, calls: impl Iterator<Item = Value>) -> Vec<Result<Value, String>> {
    let begun: Vec<_> =
        calls.zip(agents.iter().cycle()).map(|(call, agent)| (agent, agent.begin(tool, call))).collect();
    begun.into_iter().map(|(agent, call)| agent.reply(call)).collect()
}

fn granting(limit: Value) -> Site {
    let grant = with(json!({"id": "shop", "capability": "http.post", "effects": ["mutate"]}), limit);
    Site::with_policy(json!({"capabilities": [grant]}))
}

#[test]
fn one_task_executed_by_many_processes_is_sent_once() {
    let site = Site::new();
    let provider = Provider::start();
    let agents = [(); 3].map(|()| site.serve());
    for round in 1..=5 {
        let task = agents[0].plan(&post(&provider.url("/order")));
        let replies = race(&agents, "melra_execute", (0..6).map(|_| approved(&task)));
        replies.iter().filter_map(|it| it.as_ref().err()).for_each(|it| assert_starts(it, "task_not_executable:"));
        assert_eq!((replies.iter().flatten().count(), provider.count()), (1, round));
    }
}

#[test]
fn an_idempotency_key_names_one_task_in_every_process() {
    let site = Site::new();
    let provider = Provider::start();
    let agents = [(); 3].map(|()| site.serve());
    let keyed = |path| with(post(&provider.url(path)), json!({"idempotencyKey": "order-7"}));
    let tasks: Vec<_> =
        race(&agents, "melra_plan", (0..9).map(|_| keyed("/a"))).into_iter().map(Result::unwrap).collect();
    assert!(tasks.iter().all(|task| task["id"] == tasks[0]["id"]));
    assert_eq!(agents[1].refusal("melra_plan", keyed("/b")), "idempotency_key_conflict");

    agents[0].call("melra_task_cancel", json!({"taskId": tasks[0]["id"]}));
    let second = agents[2].run(&keyed("/a"))["task"].take();
    assert_ne!(second["id"], tasks[0]["id"], "a task that sent nothing gives its key back");
    let again = site.run(&keyed("/a")).json(0);
    assert_eq!((&again["task"]["id"], provider.count()), (&second["id"], 1));
}

#[test]
fn racing_processes_cannot_overdraw_a_grant() {
    for (limit, reason) in [
        (json!({"maxOperations": 3}), "capability_usage_exhausted:shop"),
        (json!({"provider": {"name": "shop", "dailyMax": 350}}), "capability_daily_limit_exceeded:shop"),
    ] {
        let site = granting(limit);
        let provider = Provider::start();
        let agents = [(); 3].map(|()| site.serve());
        let spend = json!({"operation": {"spend": {"provider": "shop", "amount": 100, "currency": "EUR"}}});
        let order = with(post(&provider.url("/order")), spend);
        let tasks: Vec<_> = (0..12).map(|_| agents[0].plan(&order)).collect();
        let replies = race(&agents, "melra_execute", tasks.iter().map(approved));
        let denied = replies.iter().flatten().filter(|reply| reply["task"]["policyDecision"]["reason"] == reason);
        assert_eq!((denied.count(), provider.count()), (9, 3), "{reason}");
        agents.into_iter().for_each(Client::kill);
        assert_eq!(site.run(&order).json(4)["task"]["policyDecision"]["reason"], reason, "usage is durable");
    }
}

#[test]
fn a_grant_is_charged_only_if_the_effect_may_have_happened() {
    let site = granting(json!({"maxOperations": 1}));
    let provider = Provider::start();
    let agent = site.serve();
    let refused = agent.run(&post(&format!("http://user:pass@{}/order", provider.address)));
    assert_starts(text(&refused["task"]["error"]), "destination_credentials_not_allowed");
    provider.on_change(Manner::HangUp);
    assert_eq!(agent.run(&post(&provider.url("/order")))["task"]["status"], "recovery_required");
    assert_eq!(
        agent.plan(&post(&provider.url("/next")))["policyDecision"]["reason"],
        "capability_usage_exhausted:shop"
    );
    assert_eq!(agent.plan(&info())["policyDecision"]["reason"], "capability_not_granted:system.info");
    assert_eq!(provider.count(), 1);
}

#[test]
fn calls_over_the_rate_are_refused_and_invalid_ones_count() {
    let site = Site::with_policy(json!({"maxCallsPerMinute": 1}));
    let agent = site.serve();
    assert_starts(&agent.refusal("melra_plan", json!({})), "invalid_arguments");
    let refusal = agent.refusal("melra_plan", info());
    assert_starts(&refusal, "rate_limited: ");
    assert_has(&refusal, "; retry in ");
    assert_eq!(site.melra(&["tasks"]).json(0)["tasks"], json!([]));
}

#[test]
fn pending_approvals_are_capped_across_processes() {
    let site = Site::with_policy(json!({"maxPendingApprovals": 2}));
    let agents = [site.serve(), site.serve()];
    let replies = race(&agents, "melra_plan", (0..8).map(|_| write("a", "a")));
    replies.iter().filter_map(|it| it.as_ref().err()).for_each(|it| assert_starts(it, "too_many_pending_approvals: "));
    let waiting: Vec<_> = replies.into_iter().flatten().collect();
    assert_eq!(waiting.len(), 2);
    assert_eq!(agents[0].call("melra_capabilities", json!({}))["policy"]["pendingApprovals"], 2);
    assert_eq!(agents[0].plan(&info())["status"], "planned");
    agents[1].execute(&waiting[0]);
    assert_eq!(agents[0].plan(&write("b", "b"))["status"], "awaiting_approval");
}

#[test]
fn tasks_over_the_concurrency_limit_queue_and_can_be_withdrawn() {
    let site = Site::with_policy(json!({"maxConcurrentTasks": 2}));
    let provider = Provider::stalling();
    let agent = site.serve();
    let tasks = [(); 5].map(|()| agent.plan(&post(&provider.url("/order"))));
    let calls = tasks.each_ref().map(|task| agent.begin_execute(task));
    provider.await_count(2);
    let queued: Vec<_> = tasks.iter().filter(|task| agent.status(task)["status"] != "running").collect();
    assert_eq!((queued.len(), provider.count()), (3, 2));
    assert_eq!(agent.call("melra_task_cancel", json!({"taskId": queued[0]["id"]}))["status"], "cancelled");
    provider.release();
    let replies = calls.into_iter().flat_map(|call| agent.reply(call));
    assert_eq!(replies.filter(|reply| reply["task"]["status"] == "verified_success").count(), 4);
    assert_eq!(provider.count(), 4);
}

#[test]
fn a_target_that_keeps_failing_is_left_alone() {
    let site = Site::with_policy(json!({"circuitBreaker": {"threshold": 2, "cooldownMs": 600_000}}));
    let agent = site.serve();
    let provider = Provider::start();
    let order = post(&provider.url("/order"));
    // A 4xx is an answer, so only the last two are failures in a row.
    for status in [404, 404, 404, 500, 500] {
        provider.on_change(Manner::Status(status));
        assert_eq!(agent.run(&order)["output"]["status"], status);
    }
    provider.release();
    let refused = agent.run(&order);
    assert_eq!(refused["receipt"]["error"], format!("circuit_open:{}", provider.url("/order")));
    assert_eq!(provider.count(), 5);
    assert_eq!(agent.run(&post(&provider.url("/other")))["task"]["status"], "verified_success");
}

#[test]
fn an_open_circuit_allows_a_trial_after_its_cooldown() {
    let site = Site::with_policy(json!({"circuitBreaker": {"threshold": 1, "cooldownMs": 200}}));
    let agent = site.serve();
    let provider = Provider::start();
    let order = post(&provider.url("/order"));
    provider.on_change(Manner::Status(500));
    agent.run(&order);
    provider.release();
    eventually("the trial succeeds", || agent.run(&order)["task"]["status"] == "verified_success");
    assert_eq!(agent.run(&order)["task"]["status"], "verified_success");
    assert_eq!(provider.count(), 3);
}
