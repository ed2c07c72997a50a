//! Calls that take long: their progress, their output, and stopping them.

use super::*;
use crate::support::requests::{command, with};

#[test]
fn a_slow_call_sends_progress_and_its_output_outlives_the_call() {
    let site = trusting();
    let agent = site.serve();
    let script = "setInterval(() => fs.existsSync('go') && (console.log('plum', 'orchard'), process.exit()), 10)";
    let arguments = json!({"command": "node", "args": ["-e", script], "idempotencyKey": "tests"});
    let call = json!({"name": "run_command", "arguments": arguments, "_meta": {"progressToken": "p"}});
    let call = agent.send("tools/call", call);
    let notice = agent.response(Value::Null);
    assert_eq!((text(&notice["method"]), text(&notice["params"]["progressToken"])), ("notifications/progress", "p"));
    agent.notify("notifications/cancelled", json!({"requestId": call}));
    site.write("go", "");
    let task = site.melra(&["tasks"]).json(0)["tasks"][0].take();
    agent.await_status(&task, "verified_success");
    agent.close();

    let later = site.serve();
    let wanted = json!({"taskId": task["id"], "output": true});
    assert_eq!(later.call("melra_task_status", wanted.clone())["output"]["stdout"], "plum orchard\n");
    assert_eq!(later.call("run_command", arguments)["result"]["stdout"], "plum orchard\n");
    assert!(!later.status(&task).to_string().contains("plum orchard"));
    let mut site = site;
    fs::create_dir(site.root.join("other")).unwrap();
    site.set("MELRA_WORKSPACE", site.root.join("other"));
    assert_starts(&site.serve().refusal("melra_task_status", wanted), "task_workspace_mismatch");
}

#[test]
fn a_command_that_is_cut_short_returns_what_it_printed() {
    let site = trusting();
    let agent = site.serve();
    site.write("log", "got this far\n");
    let script = "console.log('got this far'); fs.writeFileSync('printed', ''); setInterval(() => {}, 1000)";
    let task = agent.plan(&command("node", &["-e", script]));
    let call = agent.begin_execute(&task);
    eventually("it has printed", || site.read("printed").is_some());
    agent.call("melra_task_cancel", json!({"taskId": task["id"]}));
    let cancelled = agent.reply(call).unwrap();

    let tail = |more| agent.run(&with(command("tail", &["-f", "log"]), more));
    let timed_out = tail(json!({"operation": {"timeoutMs": 1000}, "budget": {"maxRetries": 0}}));
    let out_of_budget = tail(json!({"budget": {"maxDurationMs": 1000}}));
    for (report, status, error) in [
        (cancelled, "recovery_required", "effect_outcome_unknown:task_cancelled"),
        (timed_out, "failed", "effect_outcome_unknown:terminal_timeout:1000ms"),
        (out_of_budget, "budget_exhausted", "task_budget_exhausted"),
    ] {
        assert_eq!((text(&report["task"]["status"]), text(&report["task"]["error"])), (status, error));
        assert_eq!(report["output"]["stdout"], "got this far\n");
        let kept = agent.call("melra_task_status", json!({"taskId": report["task"]["id"], "output": true}));
        assert_eq!(kept["output"], report["output"]);
    }
}

#[test]
fn a_timeout_raises_only_a_budget_that_was_not_given() {
    let site = Site::new();
    let agent = site.serve();
    let slow = with(command("node", &[]), json!({"operation": {"timeoutMs": 600_000}}));
    for (budget, expected) in
        [(Value::Null, 605_000), (json!({"maxRetries": 0}), 605_000), (json!({"maxDurationMs": 120_000}), 120_000)]
    {
        let task = agent.plan(&with(slow.clone(), json!({"budget": budget})));
        assert_eq!(task["contract"]["budget"]["maxDurationMs"], expected);
    }
}

#[test]
fn a_key_still_finds_a_task_that_was_stored_with_the_default_budget() {
    let site = Site::new();
    let agent = site.serve();
    let slow = with(command("node", &[]), json!({"operation": {"timeoutMs": 600_000}, "idempotencyKey": "k"}));
    let budget = |ms: u64| with(slow.clone(), json!({"budget": {"maxDurationMs": ms}}));
    assert_eq!(agent.plan(&budget(120_000))["id"], agent.plan(&slow)["id"]);
    assert_eq!(agent.refusal("melra_plan", budget(300_000)), "idempotency_key_conflict");
}

/// Each of these takes minutes if nothing stops it.
fn endless_requests(site: &Site) -> [Value; 2] {
    let mut state = 1_u32;
    let random_letter = |_| {
        state = state.wrapping_mul(1_103_515_245).wrapping_add(12_345);
        b"ab"[(state >> 16) as usize % 2]
    };
    site.write("line", (0..8_000_000).map(random_letter).collect::<Vec<_>>());
    let swaps = [("a", "c"), ("c", "a")].into_iter().cycle().take(99);
    let edits: Vec<_> = swaps.map(|(old, new)| json!({"old": old, "new": new, "all": true})).collect();
    [
        file(json!({"action": "search", "path": "line", "pattern": "[ab]*a[ab]{5000}[^ab]"})),
        file(json!({"action": "edit", "path": "line", "edits": edits})),
    ]
}

#[test]
fn a_budget_stops_a_search_within_a_line_and_a_long_edit() {
    let site = trusting();
    let agent = site.serve();
    for request in endless_requests(&site) {
        let report = agent.run(&with(request, json!({"budget": {"maxDurationMs": 100}})));
        assert_eq!(report["task"]["status"], "budget_exhausted");
    }
    assert!(!bytes(&site, "line").contains(&b'c'));
    agent.close();
}

#[test]
fn a_cancel_stops_a_search_and_an_edit_that_is_still_being_worked_out() {
    let site = trusting();
    let agent = site.serve();
    let [search, edit] = endless_requests(&site);
    let search = agent.plan(&search);
    let call = agent.begin_execute(&search);
    agent.await_status(&search, "running");
    agent.call("melra_task_cancel", json!({"taskId": search["id"]}));
    assert_eq!(agent.reply(call).unwrap()["task"]["status"], "cancelled");

    let abandoned = agent.plan(&file(json!({"action": "search", "path": "line", "pattern": "a[ab]{5000}[^ab]"})));
    let call = agent.begin_execute(&abandoned);
    agent.await_status(&abandoned, "running");
    agent.notify("notifications/cancelled", json!({"requestId": call}));
    agent.await_status(&abandoned, "cancelled");

    site.write("line", "a");
    let edit = agent.plan(&edit);
    endless_requests(&site);
    let call = agent.begin_execute(&edit);
    eventually("the edit has its turn", || site.home.join("run/lanes").exists());
    agent.call("melra_task_cancel", json!({"taskId": edit["id"]}));
    assert_eq!(agent.reply(call).unwrap_err(), "task_not_executable:cancelled");
    agent.close();
}
