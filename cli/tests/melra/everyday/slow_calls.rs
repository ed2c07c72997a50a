//! Tests of calls that take long: their progress, their output, and stopping them.

use super::*;
use crate::support::requests::{merge, terminal_run};

#[test]
fn a_slow_call_sends_progress_and_its_output_outlives_the_call() {
    let fixture = Fixture::auto_approving_with_harness_tools();
    let agent = fixture.serve();

    let script = "setInterval(() => fs.existsSync('go') && (console.log('plum', 'orchard'), process.exit()), 10)";
    let arguments = json!({"command": "node", "args": ["-e", script], "idempotencyKey": "tests"});
    let call = json!({"name": "run_command", "arguments": arguments, "_meta": {"progressToken": "p"}});
    let call = agent.send("tools/call", call);
    let notice = agent.await_response(Value::Null);
    assert_eq!(
        (as_str(&notice["method"]), as_str(&notice["params"]["progressToken"])),
        ("notifications/progress", "p")
    );

    // Cancelling the MCP call does not cancel its task, because a change that was dispatched must get its receipt.
    agent.notify("notifications/cancelled", json!({"requestId": call}));
    fixture.write_file("go", "");
    let task = fixture.run_melra(&["tasks"]).expect_json(0)["tasks"][0].take();
    agent.await_status(&task, "verified_success");
    agent.close();

    let later = fixture.serve();
    let status_arguments = json!({"taskId": task["id"], "output": true});
    assert_eq!(later.call("melra_task_status", status_arguments.clone())["output"]["stdout"], "plum orchard\n");
    assert_eq!(later.call("run_command", arguments)["result"]["stdout"], "plum orchard\n");
    assert!(!later.status(&task).to_string().contains("plum orchard"));

    let mut fixture = fixture;
    fs::create_dir(fixture.root.join("other")).unwrap();
    fixture.set_env("MELRA_WORKSPACE", fixture.root.join("other"));
    assert_starts_with(
        &fixture.serve().expect_refusal("melra_task_status", status_arguments),
        "task_workspace_mismatch",
    );
}

#[test]
fn a_command_that_is_cut_short_returns_what_it_printed() {
    let fixture = Fixture::auto_approving_with_harness_tools();
    let agent = fixture.serve();

    fixture.write_file("log", "got this far\n");
    let script = "console.log('got this far'); fs.writeFileSync('printed', ''); setInterval(() => {}, 1000)";
    let task = agent.plan(&terminal_run("node", &["-e", script]));
    let call = agent.start_execute(&task);
    wait_until("it has printed", || fixture.read_file("printed").is_some());
    agent.call("melra_task_cancel", json!({"taskId": task["id"]}));
    let cancelled = agent.await_reply(call).unwrap();

    let tail = |overrides| agent.run(&merge(terminal_run("tail", &["-f", "log"]), overrides));
    let timed_out = tail(json!({"operation": {"timeoutMs": 1000}, "budget": {"maxRetries": 0}}));
    let out_of_budget = tail(json!({"budget": {"maxDurationMs": 1000}}));
    for (report, status, error) in [
        (cancelled, "recovery_required", "effect_outcome_unknown:task_cancelled"),
        (timed_out, "failed", "effect_outcome_unknown:terminal_timeout:1000ms"),
        (out_of_budget, "budget_exhausted", "task_budget_exhausted"),
    ] {
        assert_eq!((as_str(&report["task"]["status"]), as_str(&report["task"]["error"])), (status, error));
        assert_eq!(report["output"]["stdout"], "got this far\n");
        let stored = agent.call("melra_task_status", json!({"taskId": report["task"]["id"], "output": true}));
        assert_eq!(stored["output"], report["output"]);
    }
}

#[test]
fn a_timeout_raises_only_a_budget_that_was_not_given() {
    let fixture = Fixture::new();
    let agent = fixture.serve();

    let slow = merge(terminal_run("node", &[]), json!({"operation": {"timeoutMs": 600_000}}));
    for (budget, expected) in
        [(Value::Null, 605_000), (json!({"maxRetries": 0}), 605_000), (json!({"maxDurationMs": 120_000}), 120_000)]
    {
        let task = agent.plan(&merge(slow.clone(), json!({"budget": budget})));
        assert_eq!(task["contract"]["budget"]["maxDurationMs"], expected);
    }
}

/// A request without a budget gets one that fits its command's timeout. The released build gave it the default budget
/// instead, and a task that was stored that way must still count as the same request.
#[test]
fn an_idempotency_key_still_finds_a_task_that_was_stored_with_the_default_budget() {
    const DEFAULT_BUDGET_MS: u64 = 120_000;
    let fixture = Fixture::new();
    let agent = fixture.serve();

    let slow = merge(terminal_run("node", &[]), json!({"operation": {"timeoutMs": 600_000}, "idempotencyKey": "k"}));
    let budget = |ms: u64| merge(slow.clone(), json!({"budget": {"maxDurationMs": ms}}));
    assert_eq!(agent.plan(&budget(DEFAULT_BUDGET_MS))["id"], agent.plan(&slow)["id"]);
    assert_eq!(agent.expect_refusal("melra_plan", budget(300_000)), "idempotency_key_conflict");
}

/// Writes a huge one-line file, and returns a search and an edit of it that each take minutes if nothing stops them.
fn prepare_endless_requests(fixture: &Fixture) -> [Value; 2] {
    // The letters come from a seeded generator, because a regular pattern could be searched quickly.
    let mut state = 1_u32;
    let mut letters = Vec::new();
    for _ in 0..8_000_000 {
        state = state.wrapping_mul(1_103_515_245).wrapping_add(12_345);
        letters.push(b"ab"[(state >> 16) as usize % 2]);
    }
    fixture.write_file("line", letters);

    let swaps = [("a", "c"), ("c", "a")].into_iter().cycle().take(99);
    let edits: Vec<_> = swaps.map(|(old, new)| json!({"old": old, "new": new, "all": true})).collect();
    [
        file_request(json!({"action": "search", "path": "line", "pattern": "[ab]*a[ab]{5000}[^ab]"})),
        file_request(json!({"action": "edit", "path": "line", "edits": edits})),
    ]
}

#[test]
fn a_budget_stops_a_search_within_a_line_and_a_long_edit() {
    let fixture = Fixture::auto_approving_with_harness_tools();
    let agent = fixture.serve();

    for request in prepare_endless_requests(&fixture) {
        let report = agent.run(&merge(request, json!({"budget": {"maxDurationMs": 100}})));
        assert_eq!(report["task"]["status"], "budget_exhausted");
    }
    assert!(!read_bytes(&fixture, "line").contains(&b'c'));
    agent.close();
}

#[test]
fn a_cancel_stops_a_search_and_an_edit_that_is_still_being_worked_out() {
    let fixture = Fixture::auto_approving_with_harness_tools();
    let agent = fixture.serve();

    let [search, edit] = prepare_endless_requests(&fixture);
    let search = agent.plan(&search);
    let call = agent.start_execute(&search);
    agent.await_status(&search, "running");
    agent.call("melra_task_cancel", json!({"taskId": search["id"]}));
    assert_eq!(agent.await_reply(call).unwrap()["task"]["status"], "cancelled");

    let abandoned =
        agent.plan(&file_request(json!({"action": "search", "path": "line", "pattern": "a[ab]{5000}[^ab]"})));
    let call = agent.start_execute(&abandoned);
    agent.await_status(&abandoned, "running");
    agent.notify("notifications/cancelled", json!({"requestId": call}));
    agent.await_status(&abandoned, "cancelled");

    // The edit is planned while the file is small, so that only its execution is slow.
    fixture.write_file("line", "a");
    let edit = agent.plan(&edit);
    prepare_endless_requests(&fixture);
    let call = agent.start_execute(&edit);
    wait_until("the edit holds its path's lock", || fixture.home.join("run/lanes").exists());
    agent.call("melra_task_cancel", json!({"taskId": edit["id"]}));
    assert_eq!(agent.await_reply(call).unwrap_err(), "task_not_executable:cancelled");
    agent.close();
}
