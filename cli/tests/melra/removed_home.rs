//! Tests of servers whose home is deleted while they run.

use std::fs;

use serde_json::json;

use crate::support::{requests::*, *};

#[test]
fn a_key_reaches_its_provider_once_though_the_home_is_replaced() {
    let fixture = Fixture::new();
    let provider = MockProvider::start();

    let order = merge(http_post(&provider.url("/order")), json!({"idempotencyKey": "order-7"}));
    let old_agents = [fixture.serve(), fixture.serve()];
    let tasks = old_agents.each_ref().map(|agent| agent.plan(&order));

    fs::remove_dir_all(&fixture.home).unwrap();
    let assert_refused = || {
        for (agent, task) in old_agents.iter().zip(&tasks) {
            assert_contains(&agent.expect_refusal("melra_execute", execute_arguments(task)), "restart melra");
            assert_contains(&agent.expect_refusal("melra_plan", order.clone()), "restart melra");
        }
    };
    assert_refused();
    assert!(!fixture.home.exists());
    assert_eq!(provider.effect_count(), 0);

    let new_agent = fixture.serve();
    assert_eq!(new_agent.run(&order)["task"]["status"], "verified_success");
    assert_refused();
    for agent in old_agents {
        agent.close();
    }
    assert_eq!(fixture.run_request(&order).expect_json(0)["task"]["status"], "verified_success");
    assert_eq!(provider.effect_count(), 1);
}
