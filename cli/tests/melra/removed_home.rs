//! Servers whose home is deleted under them.

use std::fs;

use serde_json::json;

use crate::support::{requests::*, *};

#[test]
fn a_key_reaches_its_provider_once_though_the_home_is_replaced() {
    let site = Site::new();
    let provider = Provider::start();
    let order = with(post(&provider.url("/order")), json!({"idempotencyKey": "order-7"}));
    let old = [site.serve(), site.serve()];
    let tasks = old.each_ref().map(|agent| agent.plan(&order));
    fs::remove_dir_all(&site.home).unwrap();
    let assert_refused = || {
        for (agent, task) in old.iter().zip(&tasks) {
            assert_has(&agent.refusal("melra_execute", approved(task)), "restart melra");
            assert_has(&agent.refusal("melra_plan", order.clone()), "restart melra");
        }
    };
    assert_refused();
    assert!(!site.home.exists());
    assert_eq!(provider.count(), 0);

    let new = site.serve();
    assert_eq!(new.run(&order)["task"]["status"], "verified_success");
    assert_refused();
    for agent in old {
        agent.close();
    }
    assert_eq!(site.run(&order).json(0)["task"]["status"], "verified_success");
    assert_eq!(provider.count(), 1);
}
