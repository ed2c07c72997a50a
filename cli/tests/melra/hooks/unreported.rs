//! Calls whose end the app never reports.

use super::*;

#[test]
fn an_open_call_is_closed_by_what_the_workspace_shows_and_marked_uncertain() {
    for (event, fields) in
        [("Stop", json!({})), ("SessionEnd", json!({})), ("UserPromptSubmit", json!({"prompt": "a"}))]
    {
        let fixture = project(&[]);
        let app = App::claude(&fixture);
        app.before_shell("rm NOTES.txt");
        by_hand(&fixture, "rm NOTES.txt");
        App::codex(&fixture).tell(event, fields.clone());
        assert_eq!(log_lines(&fixture, &[]), ["rm NOTES.txt: running"]);
        app.tell(event, fields);

        assert_eq!(log_lines(&fixture, &[]), ["rm NOTES.txt: partial, deleted NOTES.txt"]);
        assert_eq!(log(&fixture, &[])[0]["uncertain"], true);
        let prompt = fixture.run_melra(&["undo", "--session", "last"]);
        assert_contains(&prompt.stderr, "uncertain");
        undo(&fixture, &["--session", "last"]);
        assert_eq!(fixture.read_file("NOTES.txt").unwrap(), "mine\n");
    }
}

#[test]
fn a_call_that_was_declined_does_not_own_what_later_calls_changed() {
    let fixture = project(&[]);
    let app = App::claude(&fixture);
    app.prompt("change things");
    app.before_shell("make clean");
    app.before("Edit", app.edit_input("src/app.py"));
    app.use_tool("Edit", app.edit_input("src/app.py"), "echo two > src/app.py");
    app.run("rm NOTES.txt");
    app.tell("Stop", json!({}));

    let expected = [
        "edit src/app.py: verified_success, modified src/app.py",
        "rm NOTES.txt: verified_success, deleted NOTES.txt",
        "edit src/app.py: cancelled",
        "make clean: cancelled",
    ];
    assert_eq!(log_lines(&fixture, &[]), expected);
    let undone = undo(&fixture, &["--turn"]);
    assert_eq!(undone["task"]["result"].get("mayIncludeOthers"), None);
    assert_eq!(
        [fixture.read_file("src/app.py").unwrap(), fixture.read_file("NOTES.txt").unwrap()],
        ["one\n", "mine\n"]
    );
}

#[test]
fn an_undo_closes_the_call_of_an_app_that_was_killed() {
    let fixture = project(&[]);
    let app = App::claude(&fixture);
    app.prompt("edit");
    app.before("Edit", app.edit_input("src/app.py"));
    by_hand(&fixture, "echo two > src/app.py");
    // Recovery must not take the call for a dead process's.
    fixture.run_melra(&["recover"]);
    assert_eq!(log_lines(&fixture, &[]), ["edit src/app.py: running"]);

    assert_eq!(undo(&fixture, &["--turn"])["task"]["result"]["mayIncludeOthers"][0]["reason"], "uncertain");
    assert_eq!(fixture.read_file("src/app.py").unwrap(), "one\n");
}

#[test]
fn a_subagents_call_outlasts_the_main_agents_turn() {
    let fixture = project(&[]);
    let app = App::claude(&fixture);
    let call = requests::merge(app.new_call("Bash", json!({"command": "make"})), json!({"agent_id": "helper"}));
    app.tell("PreToolUse", call);
    app.tell("Stop", json!({}));
    assert_eq!(log_lines(&fixture, &[]), ["make: running"]);
    app.tell("SubagentStop", json!({"agent_id": "helper"}));
    assert_eq!(log_lines(&fixture, &[]), ["make: cancelled"]);
}

#[test]
fn an_outward_call_is_parked_and_its_repeat_asks_whatever_the_rules_allow() {
    let fixture = project(&[json!({"decision": "allow", "command": "git push"})]);
    let app = App::codex(&fixture);
    assert_eq!(app.before_shell(PUSH).said, Said::Pass);
    assert_contains(&app.before_shell(PUSH).text, "is unknown, so this may repeat it");
    app.tell("Stop", json!({}));
    let parked = fixture.run_melra(&["tasks", "--status", "recovery_required"]).expect_json(0)["tasks"].take();
    assert_eq!(parked.as_array().unwrap().len(), 1);
    let claude = App::claude(&fixture);
    let repeat = claude.before_shell(PUSH);
    assert_eq!(repeat.said, Said::Ask);
    claude.after(&repeat, "");

    fixture.run_melra(&["resolve", id_of(&parked[0]), "--outcome", "not-applied"]);
    assert_eq!(claude.before_shell(PUSH).said, Said::Pass);
}

#[test]
fn a_late_report_settles_a_parked_call() {
    let fixture = project(&[json!({"decision": "allow", "command": "git push"})]);
    let app = App::claude(&fixture);
    let push = app.before_shell(PUSH);
    app.tell("Stop", json!({}));
    app.after(&push, "");
    assert_eq!(log_lines(&fixture, &[]), [format!("{PUSH}: verified_success")]);
}

#[test]
fn a_command_that_is_moved_to_the_background_stays_open_until_the_turn_ends() {
    let fixture = project(&[json!({"decision": "allow", "command": "git push"})]);
    let app = App::claude(&fixture);
    let move_to_background = |call: &Call| {
        let response = json!({"tool_response": {"timedOutAfterMs": 1, "backgroundTaskId": "b"}});
        app.tell("PostToolUse", requests::merge(call.fields.clone(), response));
    };
    app.prompt("generate");
    move_to_background(&app.before_shell("./generate"));
    by_hand(&fixture, "echo late > src/app.py");
    app.tell("Stop", json!({}));
    assert_eq!(log_lines(&fixture, &[]), ["./generate: partial, modified src/app.py"]);
    fixture.run_melra(&["undo", "--turn", "--yes"]);
    assert_eq!(fixture.read_file("src/app.py").unwrap(), "one\n");

    move_to_background(&app.before_shell(PUSH));
    assert_eq!(app.before_shell(PUSH).said, Said::Ask);
    let in_background = json!({"command": "git push origin other", "run_in_background": true});
    app.use_tool("Bash", in_background.clone(), "true");
    assert_eq!(app.before("Bash", in_background).said, Said::Ask);
}

#[test]
fn an_earlier_turn_is_not_undone_in_place_of_one_whose_command_ran_on() {
    let fixture = project(&[]);
    let app = App::codex(&fixture);
    app.prompt("one");
    app.run("touch good");
    app.prompt("two");
    let slow = app.before_shell("./generate");
    app.prompt("three");
    by_hand(&fixture, "echo late > src/app.py");
    app.after(&slow, "");

    let output = fixture.run_melra(&["undo", "--turn", "--yes"]);
    assert!(output.code != Some(0) && fixture.read_file("good").is_some(), "{output:#?}");
    assert_contains(&(output.stdout + &output.stderr), "--everything");
}

#[test]
fn a_second_push_without_an_id_does_not_stand_for_the_first() {
    let fixture = project(&[]);
    let app = App::claude(&fixture);
    let call = json!({"tool_name": "Bash", "tool_input": {"command": PUSH}});
    for _ in 0..2 {
        assert_eq!(app.send("PreToolUse", &call).0, Said::Ask);
    }
    let mut lines = log_lines(&fixture, &["--all"]);
    lines.sort();
    assert_eq!(lines, [format!("{PUSH}: recovery_required"), format!("{PUSH}: running")]);
}
