//! Tests of when tasks of unknown outcome are reconciled unasked, and of who has to wait for that.

use std::fs::{self, File};

use melra_core::{
    id::CommitId,
    store::{Commit, Scan, Store, Write},
    task::reconcile_schedule::SCHEDULES,
    time::Timestamp,
};
use serde_json::{Value, json};

use crate::support::{provider::ResponseMode, requests::*, *};

/// More tasks than a server, or `melra recover`, reconciles at once.
const MANY: usize = 40;

/// Starts a mock that applies changes without replying, and cannot say whether it did.
fn unreliable_provider() -> MockProvider {
    let provider = MockProvider::start();
    provider.set_change_mode(ResponseMode::HangUp);
    provider.set_lookup_mode(ResponseMode::Status(500));
    provider
}

fn order(provider: &MockProvider, number: usize) -> Value {
    let url = provider.url(&format!("/order/{number}"));
    merge(http_post(&url), json!({"reconciliation": [created_evidence(&url)]}))
}

/// Leaves `count` tasks of unknown outcome in the schedule, all due in `due_in_ms`, and no process running.
fn park_tasks(fixture: &Fixture, provider: &MockProvider, count: usize, due_in_ms: u64) -> Vec<Value> {
    let agent = fixture.serve();
    let tasks = (0..count).map(|number| agent.run(&order(provider, number))["task"].take()).collect();
    let read_schedule = async |store: &melra_store::LocalStore| store.scan(Scan::first(SCHEDULES, 1000)).await.unwrap();
    wait_until("every task is in the schedule", || fixture.with_store(read_schedule).len() == count);
    agent.close();

    let due_at: Timestamp = melra_actors::now().plus_ms(due_in_ms);
    fixture.with_store(async |store| {
        let mut writes = Vec::new();
        for (key, entry) in read_schedule(store).await {
            let [task, _, schedule] = key.rsplitn(3, '/').collect::<Vec<_>>()[..] else { panic!("{key}") };
            let moved = Write::Put { key: format!("{schedule}/{}/{task}", due_at.sortable()), value: entry.value };
            writes.extend([Write::Delete { key }, moved]);
        }
        store.commit(Commit { id: CommitId(uuid::Uuid::new_v4()), expects: Vec::new(), writes }).await.unwrap();
    });
    provider.take_lookups();
    tasks
}

fn is_recovering_in_background(fixture: &Fixture) -> bool {
    let mut entries = fs::read_dir(fixture.home.join("run")).unwrap().map(Result::unwrap);
    let lock = entries.find(|entry| entry.file_name().to_string_lossy().starts_with("recover-"));
    lock.is_some_and(|lock| File::open(lock.path()).unwrap().try_lock().is_err())
}

fn count_tasks(fixture: &Fixture, status: &str) -> usize {
    let listing = fixture.run_melra(&["tasks", "--status", status, "--limit", "500"]).expect_json(0);
    listing["tasks"].as_array().unwrap().len()
}

#[test]
fn tasks_that_are_not_due_are_asked_about_only_by_their_caller() {
    let fixture = Fixture::new();
    let provider = unreliable_provider();
    let tasks = park_tasks(&fixture, &provider, 3, 600_000);

    fixture.run_request(&system_info()).expect_json(0);
    fixture.serve().close();
    assert!(!is_recovering_in_background(&fixture));
    assert_eq!(provider.take_lookups(), [""; 0]);

    provider.set_lookup_mode(ResponseMode::Normal);
    fixture.run_melra(&["execute", as_str(&tasks[1]["id"])]).expect_json(0);
    assert_eq!(provider.take_lookups(), ["/order/1"]);

    assert_eq!(fixture.run_melra(&["prune", "--older-than", "0s"]).expect_json(0)["tasks"], 2);
    let schedule = fixture.with_store(async |store| store.scan(Scan::first(SCHEDULES, 10)).await.unwrap());
    assert_eq!(schedule.len(), 2, "a pruned task leaves the schedule");
}

#[test]
fn short_commands_wait_for_no_answer_and_still_get_tasks_settled() {
    let fixture = Fixture::new();
    let provider = unreliable_provider();
    park_tasks(&fixture, &provider, MANY, 0);

    provider.set_lookup_mode(ResponseMode::Stall);
    for _ in 0..3 {
        fixture.run_request(&system_info()).expect_json(0);
    }
    provider.await_lookup_count(16);
    fixture.run_request(&system_info()).expect_json(0);
    provider.set_lookup_mode(ResponseMode::Normal);
    wait_until("the background process ends", || !is_recovering_in_background(&fixture));
    assert_eq!((provider.take_lookups().len(), count_tasks(&fixture, "recovery_required")), (16, MANY - 16));

    wait_until("every task is settled", || {
        fixture.run_request(&system_info()).expect_json(0);
        count_tasks(&fixture, "recovery_required") == 0
    });
    wait_until("the background process ends", || !is_recovering_in_background(&fixture));
    assert_eq!((provider.take_lookups().len(), provider.effect_count()), (MANY - 16, MANY));
}

#[test]
fn a_short_command_adopts_a_killed_change_and_leaves_the_question_to_the_background() {
    let fixture = Fixture::new();
    let provider = MockProvider::start_stalling();
    provider.set_lookup_mode(ResponseMode::Stall);
    let agent = fixture.serve();
    let task = agent.plan(&order(&provider, 0));
    agent.start_execute(&task);
    provider.await_effect_count(1);
    agent.kill();

    fixture.run_request(&system_info()).expect_json(0);
    assert_eq!(fixture.inspect(&task)["task"]["status"], "recovery_required");
    provider.set_lookup_mode(ResponseMode::Normal);
    wait_until("the background process ends", || !is_recovering_in_background(&fixture));
    assert_eq!(fixture.inspect(&task)["task"]["status"], "verified_success");
}

#[test]
fn two_servers_ask_about_each_task_once_and_hold_up_no_caller() {
    let fixture = Fixture::new();
    let provider = unreliable_provider();
    park_tasks(&fixture, &provider, MANY, 0);

    provider.set_lookup_mode(ResponseMode::Stall);
    let servers = [fixture.serve(), fixture.serve()];
    provider.await_lookup_count(MANY);

    // One of the servers now has as many unanswered questions as it allows itself.
    let responsive = MockProvider::start();
    responsive.set_change_mode(ResponseMode::HangUp);
    for (number, server) in servers.iter().enumerate() {
        assert_eq!(server.run(&order(&responsive, number))["task"]["status"], "verified_success");
    }

    provider.set_lookup_mode(ResponseMode::Normal);
    wait_until("every task is settled", || count_tasks(&fixture, "recovery_required") == 0);
    assert_eq!(provider.take_lookups().len(), MANY);
}
