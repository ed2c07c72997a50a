//! Asking the person: at the app's own prompt, or through `melra approve`.

use super::*;

#[test]
fn an_approval_lets_the_same_call_through_once() {
    let fixture = project(&[]);
    let app = App::codex(&fixture);
    let first = app.before_shell(PUSH);
    let id = first.task_to_approve();
    assert_eq!(app.before_shell(PUSH).task_to_approve(), id);
    fixture.run_melra(&["approve", id, "--yes"]).expect_json(0);
    assert_starts_with(fixture.run_melra(&["execute", id]).expect_error(), "task_run_by_app:codex");
    assert_ne!(app.before_shell("git push origin other").task_to_approve(), id);

    // The approval outlasts the session, as it must for an app that is run once for each prompt.
    let later = App { session: "later", ..App::codex(&fixture) };
    let hooks: Vec<_> = (0..6)
        .map(|_| later.new_call("Bash", json!({"command": PUSH})))
        .map(|call| (fixture.start_with_stdin(&["hook", "codex"], later.event("PreToolUse", &call)), call))
        .collect();
    let answers = hooks.into_iter().map(|(mut hook, fields)| (read_answer(&hook.finish()), fields));
    let passed: Vec<_> = answers.filter(|((said, _), _)| *said != Said::Deny).collect();
    let [((Said::Pass, text), fields)] = &passed[..] else { panic!("{passed:#?}") };
    later.after(&Call { fields: fields.clone(), said: Said::Pass, text: text.clone() }, "");

    let record = inspect_last(&fixture);
    assert_starts_with(as_str(&record["task"]["id"]), id);
    assert_eq!(record["task"]["session"], "later");
    assert_eq!(record["receipts"][0]["policyDecision"]["approval"]["approver"], "cli:operator");
    // A model may use an id again.
    assert_eq!(later.send("PreToolUse", fields).0, Said::Deny);
}

#[test]
fn a_rule_that_is_added_meanwhile_decides_about_a_waiting_call() {
    let fixture = project(&[]);
    let app = App::codex(&fixture);
    for (command, decision, expected) in [(PUSH, "allow", Said::Pass), ("npm publish", "deny", Said::Deny)] {
        let first = app.before_shell(command);
        if decision == "deny" {
            fixture.run_melra(&["approve", first.task_to_approve(), "--yes"]).expect_json(0);
        }
        assert_eq!(fixture.run_melra(&["policy", decision, command]).code, Some(0));
        let second = app.before_shell(command);
        assert_eq!((second.said, second.text.contains("melra approve")), (expected, false));
    }
}

#[test]
fn the_apps_prompt_is_credited_only_once_the_call_has_run() {
    let fixture = project(&[]);
    let app = App::claude(&fixture);
    let read = app.before("Read", json!({"file_path": ".env"}));
    assert_eq!(read.said, Said::Ask);
    app.after(&read, "");
    assert_eq!(inspect_last(&fixture)["receipts"][0]["policyDecision"]["approval"]["approver"], "app:claude-code");

    assert_eq!(app.before_shell("rm ../elsewhere").said, Said::Ask);
    app.prompt("no");
    let declined = inspect_last(&fixture);
    assert_eq!(declined["task"]["status"], "cancelled");
    assert_eq!(declined["receipts"][0]["policyDecision"].get("approval"), None);
}

#[test]
fn in_enforced_mode_only_the_operator_approves() {
    let mut fixture = project(&[]);
    fixture.set_env("MELRA_MODE", "enforced");
    let app = App::claude(&fixture);
    let push = app.before_shell(PUSH);
    let id = push.task_to_approve();
    assert_contains(&push.text, &format!("melra approve {id} --mode enforced"));
    assert_eq!(app.before("Read", json!({"file_path": "/etc/hostname"})).said, Said::Deny);

    let shown = fixture.run_melra(&["approve", id]).expect_json(3);
    fixture.run_melra(&["approve", id, "--yes", "--render", as_str(&shown["renderDigest"])]).expect_json(0);
    assert_eq!(app.before_shell(PUSH).said, Said::Pass);
}
