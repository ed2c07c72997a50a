//! Tests that the policy's `autoApprove` removes the need for approval, and changes nothing else.

use serde_json::json;

use crate::support::{provider::ResponseMode, requests::*, *};

#[test]
fn a_rule_covers_only_its_capability_target_arguments_and_effects() {
    let fixture = Fixture::with_policy(json!({"autoApprove": [
        {"id": "notes", "capability": "file.*", "target": "notes/*"},
        {"id": "commit", "capability": "terminal.run", "target": "command:git", "argsPrefix": ["commit", "-m"]},
        {"id": "tidy", "capability": "file.delete", "target": "tmp/*", "effects": ["destructive"]},
    ]}));
    let agent = fixture.serve();
    let delete = |path| task_request(json!({"kind": "file", "action": "delete", "path": path}));
    let move_to = |to| task_request(json!({"kind": "file", "action": "move", "path": "notes/a", "destination": to}));

    for (request, rule) in [
        (file_write("notes/a", "a"), Some("notes")),
        (file_write("notes/../a", "a"), None),
        (move_to("notes/b"), Some("notes")),
        (move_to("b"), None),
        (delete("notes/a"), None),
        (delete("tmp/a"), Some("tidy")),
        (terminal_run("git", &["commit", "-m", "a"]), Some("commit")),
        (terminal_run("git", &["commit", "--amend"]), None),
        (terminal_run("git", &["commit"]), None),
        (terminal_run("node", &["commit", "-m"]), None),
    ] {
        let reason = rule.map_or("explicit_approval_required".into(), |id| format!("standing_approval:{id}"));
        assert_eq!(agent.plan(&request)["policyDecision"]["reason"], reason, "{request}");
    }
    assert_contains(&agent.run(&file_write("notes/a", "a"))["receipt"].to_string(), "standing_approval:notes");
}

#[test]
fn a_rule_lifts_no_denial_and_no_warning() {
    let all = json!({"autoApprove": [{"id": "all", "capability": "*"}]});
    Fixture::with_policy(merge(all.clone(), json!({"mutations": "deny"})))
        .run_request(&file_write("a", "a"))
        .expect_json(4);

    let fixture = Fixture::with_policy(all);
    let provider = MockProvider::start();
    fixture.run_request(&terminal_run("sh", &[])).expect_json(4);
    fixture.run_request(&task_request(json!({"kind": "terminal", "action": "run", "command": "node"}))).expect_json(4);
    provider.set_change_mode(ResponseMode::HangUp);
    fixture.run_request(&http_post(&provider.url("/"))).expect_json(2);
    assert_starts_with(
        as_str(&fixture.run_request(&http_post(&provider.url("/"))).expect_json(3)["task"]["warning"]),
        "same_effect_unresolved",
    );
    assert_eq!(provider.effect_count(), 1);
}
