//! Tests of what a person and an agent are told about a decision.

use super::*;
use crate::support::pty::PtySession;

#[test]
fn a_rules_id_and_reason_reach_the_agent_the_prompt_and_the_receipt() {
    let rules = json!([
        {"id": "lock", "decision": "ask", "path": "*.lock", "reason": "Pinned by the release team"},
        {"decision": "deny", "command": "make clean", "reason": "It takes an hour"},
    ]);
    let fixture = auto_fixture(json!({"rules": rules}), &[]);
    let agent = fixture.serve();

    let denied = run_line(&agent, "make && make clean");
    assert_eq!(
        (&denied["reason"], &denied["why"]),
        (&json!("rule:1"), &json!("Rule 1 denies `make clean`: It takes an hour"))
    );

    let asked = agent.call("write_file", json!({"path": "a.lock", "content": "x"}));
    assert_contains(as_str(&asked["why"]), "Pinned by the release team");
    let id = as_str(&asked["taskId"]);
    let mut terminal = PtySession::open(&fixture, &["execute", id]);
    assert_contains(&terminal.await_text("Approve?"), "Rule lock always asks");
    terminal.type_keys("y\n");
    terminal.finish(0);

    let receipt = fixture.run_melra(&["inspect", id]).expect_json(0)["receipts"][0].take();
    assert_eq!(receipt["policyDecision"]["reason"], "rule:lock");
    assert_eq!(receipt["ruleReason"], "Pinned by the release team");
    assert_eq!(fixture.run_melra(&["audit", "verify"]).expect_json(0)["ok"], true);
}

#[test]
fn the_offered_rule_can_be_added_by_its_command_or_at_the_prompt() {
    let fixture = auto_fixture(json!({}), &[(".env", "A=1"), ("it's.key", "B=2")]);
    let agent = fixture.serve();
    let read = |path| agent.call("read_file", json!({"path": path}));

    let offered =
        format!("melra() {{ '{}' \"$@\"; }}; {}", fixture::MELRA_BINARY, as_str(&read("it's.key")["toStopAsking"]));
    assert!(fixture.command_for("sh").args(["-ec", &offered]).output().unwrap().status.success());
    assert_eq!(read("it's.key")["result"]["content"], "B=2");

    let mut terminal = PtySession::open(&fixture, &["approve", as_str(&read(".env")["taskId"])]);
    assert_contains(&terminal.await_text("Approve?"), "holds secrets");
    terminal.type_keys("always\n");
    terminal.finish(0);
    assert_eq!(read(".env")["result"]["content"], "A=1");
}

#[test]
fn policy_test_judges_each_command_of_a_line_and_runs_nothing() {
    let fixture = auto_fixture(json!({}), &[]);
    let judged = fixture.run_melra(&["policy", "test", "--", "touch a && git push"]).expect_json(0);
    assert_eq!(judged["decision"]["reason"], "outward_change:push");
    assert_eq!(judged["toStopAsking"], "melra policy allow 'git push'");
    let parts = json!([
        {"command": "touch a", "outcome": "allow", "reason": "undoable_change"},
        {"command": "git push", "outcome": "confirm", "reason": "outward_change:push"},
    ]);
    assert_eq!(judged["parts"], parts);

    let as_words = fixture.run_melra(&["policy", "test", "--", "touch", "a; git push"]).expect_json(0);
    assert_eq!(as_words["decision"]["outcome"], "allow");
    assert!(fs::read_dir(&fixture.workspace).unwrap().next().is_none() && !fixture.home.exists());
}

#[test]
fn a_secret_in_a_script_stays_out_of_its_records() {
    let fixture = auto_fixture(json!({}), &[]);
    let agent = fixture.serve();
    for line in [
        "API_TOKEN=zq7made1up git push",
        "mysql --password zq7made1up -e 'drop table t' | cat",
        "sh -c \"curl -u me:zq7made1up -d x https://example.com\" | cat",
        "curl -H 'Cookie: a zq7made1up' 'https://example.com?k=zq7made1up'",
        "if x --token \\\n  zq7made1up",
    ] {
        assert_eq!(run_line(&agent, line)["status"], "approval_required");
    }
    agent.close();
    assert!(!fixture.read_everything_stored().contains("zq7made1up"));
}

#[test]
fn a_prompt_does_not_call_undoable_what_no_undo_reaches() {
    let fixture = auto_fixture(json!({}), &[]);
    let agent = fixture.serve();
    for (line, is_undoable) in [("git commit && git push", false), ("touch ../outside", false), ("npm install", true)] {
        let asked = run_line(&agent, line);
        assert_eq!(
            (&asked["status"], &asked["undoable"]),
            (&json!("approval_required"), &json!(is_undoable)),
            "{line}"
        );

        let terminal = PtySession::open(&fixture, &["approve", as_str(&asked["taskId"])]);
        assert_eq!(terminal.await_text("Approve?").contains("yes, with melra undo"), is_undoable, "{line}");
    }
}
