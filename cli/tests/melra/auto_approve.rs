//! The policy's `autoApprove` lifts the need to ask, and nothing else.

use serde_json::json;

use crate::support::{provider::Manner, requests::*, *};

#[test]
fn a_rule_covers_only_its_capability_target_arguments_and_effects() {
    let site = Site::with_policy(json!({"autoApprove": [
        {"id": "notes", "capability": "file.*", "target": "notes/*"},
        {"id": "commit", "capability": "terminal.run", "target": "command:git", "argsPrefix": ["commit", "-m"]},
        {"id": "tidy", "capability": "file.delete", "target": "tmp/*", "effects": ["destructive"]},
    ]}));
    let agent = site.serve();
    let delete = |path| request(json!({"kind": "file", "action": "delete", "path": path}));
    let moved = |to| request(json!({"kind": "file", "action": "move", "path": "notes/a", "destination": to}));
    for (request, rule) in [
        (write("notes/a", "a"), Some("notes")),
        (write("notes/../a", "a"), None),
        (moved("notes/b"), Some("notes")),
        (moved("b"), None),
        (delete("notes/a"), None),
        (delete("tmp/a"), Some("tidy")),
        (command("git", &["commit", "-m", "a"]), Some("commit")),
        (command("git", &["commit", "--amend"]), None),
        (command("git", &["commit"]), None),
        (command("node", &["commit", "-m"]), None),
    ] {
        let reason = rule.map_or("explicit_approval_required".into(), |id| format!("standing_approval:{id}"));
        assert_eq!(agent.plan(&request)["policyDecision"]["reason"], reason, "{request}");
    }
    assert_has(&agent.run(&write("notes/a", "a"))["receipt"].to_string(), "standing_approval:notes");
}

#[test]
fn a_rule_lifts_no_denial_and_no_warning() {
    let all = json!({"autoApprove": [{"id": "all", "capability": "*"}]});
    Site::with_policy(with(all.clone(), json!({"mutations": "deny"}))).run(&write("a", "a")).json(4);
    let site = Site::with_policy(all);
    let provider = Provider::start();
    site.run(&command("sh", &[])).json(4);
    site.run(&request(json!({"kind": "terminal", "action": "run", "command": "node"}))).json(4);
    provider.on_change(Manner::HangUp);
    site.run(&post(&provider.url("/"))).json(2);
    assert_starts(text(&site.run(&post(&provider.url("/"))).json(3)["task"]["warning"]), "same_effect_unresolved");
    assert_eq!(provider.count(), 1);
}
