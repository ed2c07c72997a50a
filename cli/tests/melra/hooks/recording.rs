//! What is recorded of the calls that go ahead, and their undo.

use super::*;
use crate::support::process::Process;

#[test]
fn a_turn_of_edits_and_commands_is_undone_and_the_persons_work_stays() {
    let fixture = project(&[]);
    let app = App::claude(&fixture);
    app.prompt("go on");
    app.run("echo 1 > first");
    app.prompt("\n  go on\nand tidy up");
    // The person saves another file while the app's tool is at work.
    app.use_tool("Edit", app.edit_input("src/app.py"), "echo two > src/app.py; echo more >> NOTES.txt");
    let new_file = json!({"file_path": fixture.workspace.join("a/b/é.txt"), "content": "x"});
    app.use_tool("Write", new_file, "mkdir -p a/b; printf x > a/b/é.txt");
    app.run("rm -r src first");

    let expected = [
        "edit src/app.py: verified_success, modified src/app.py",
        "write a/b/é.txt: verified_success, added a/b/é.txt",
        "rm -r src first: verified_success, deleted first, deleted src/app.py",
    ];
    assert_eq!(log_lines(&fixture, &["--turn"]), expected);
    assert_eq!(log(&fixture, &["--turn"])[0]["turn"], "go on");
    let receipt = &inspect_last(&fixture)["receipts"][0];
    assert_eq!([&receipt["dispatchedBy"], &receipt["executionGuarantee"]], ["app", "not-promised"]);
    assert_eq!(receipt["principal"], "agent:claude-code");

    undo(&fixture, &["--turn"]);
    let files = ["src/app.py", "first", "NOTES.txt"].map(|path| fixture.read_file(path).unwrap());
    assert_eq!(files, ["one\n", "1\n", "mine\nmore\n"]);
    assert!(!fixture.workspace.join("a").exists());
    fixture.run_melra(&["audit", "verify"]).expect_json(0);
}

#[test]
fn a_patch_of_several_files_is_one_task() {
    let fixture = project(&[]);
    let patch = "*** Begin Patch\n*** Update File: src/app.py\n*** Move to: lib/app.py\n@@\n-one\n+two\n\
                 *** Delete File: NOTES.txt\n*** End Patch";
    let effect = "mkdir lib; echo two > lib/app.py; rm src/app.py NOTES.txt";
    App::codex(&fixture).use_tool("apply_patch", json!({"command": patch}), effect);
    let [entry] = &log_lines(&fixture, &[])[..] else { panic!("there is not one entry") };
    assert_contains(entry, ": verified_success, deleted NOTES.txt, added lib/app.py, deleted src/app.py");

    undo(&fixture, &[as_str(&log(&fixture, &[])[0]["taskId"])]);
    assert_eq!(
        [fixture.read_file("src/app.py").unwrap(), fixture.read_file("NOTES.txt").unwrap()],
        ["one\n", "mine\n"]
    );
    assert!(!fixture.workspace.join("lib").exists());
}

#[test]
fn success_is_recorded_only_where_the_app_or_the_workspace_shows_it() {
    let fixture = project(&[]);
    let (claude, codex) = (App::claude(&fixture), App::codex(&fixture));
    codex.run("touch a");
    let unknown = inspect_last(&fixture);
    assert_eq!([&unknown["task"]["status"], &unknown["task"]["error"]], ["partial", "app_outcome_not_given"]);
    assert_eq!(unknown["receipts"][0]["observedEffect"].get("exitCode"), None);

    let failing = claude.before_shell("make");
    claude.tell("PostToolUseFailure", requests::merge(failing.fields, json!({"error": "Exit code 3\nno rule"})));
    let failed = inspect_last(&fixture);
    assert_eq!((&failed["task"]["status"], &failed["task"]["result"]["exitCode"]), (&json!("failed"), &json!(3)));

    claude.use_tool("Edit", claude.edit_input("src/app.py"), "true");
    assert_starts_with(as_str(&inspect_last(&fixture)["task"]["error"]), "evidence_not_met:files_changed");
}

#[test]
fn reads_are_listed_only_on_request_and_what_they_print_is_sealed() {
    let fixture = project(&[]);
    for app in [App::claude(&fixture), App::codex(&fixture)] {
        app.after(&app.before_shell("cat NOTES.txt"), "words of the notes");
    }
    assert_eq!(log_lines(&fixture, &[]), [""; 0]);
    assert_eq!(log_lines(&fixture, &["--all"]), ["cat NOTES.txt: verified_success", "cat NOTES.txt: partial"]);
    let id = as_str(&log(&fixture, &["--all"])[0]["taskId"]).to_owned();
    assert_eq!(fixture.run_melra(&["show", &id, "--json"]).expect_json(0)["stdout"], "words of the notes");
    assert!(!fixture.read_everything_stored().contains("words of the notes"));
}

#[test]
fn a_prompt_is_redacted_and_names_the_turn_of_melras_own_tools_too() {
    let mut fixture = project(&[]);
    fixture.set_env("CLAUDE_CODE_SESSION_ID", "first");
    let token = format!("ghp_{}", "a1B2".repeat(9));
    App::claude(&fixture).prompt(&format!("use {token}\nsecond line"));
    let write = json!({"kind": "file", "action": "write", "path": "new", "content": "x"});
    fixture.run_request(&requests::task_request(write)).expect_json(0);

    assert_starts_with(as_str(&log(&fixture, &["--turn"])[0]["turn"]), "use [REDACTED");
    let stored = fixture.read_everything_stored();
    assert!(!stored.contains(&token) && !stored.contains("second line"));
}

#[test]
fn a_command_that_changes_a_denied_path_unseen_is_no_success() {
    let fixture = project(&[]);
    let effect = "mkdir migrations; touch migrations/1.sql";
    App::claude(&fixture).use_tool("Bash", json!({"command": "python3 generate.py"}), effect);
    let task = &inspect_last(&fixture)["task"];
    assert_eq!(task["status"], "partial");
    assert_contains(as_str(&task["error"]), "migrations/1.sql, which a rule protects");
}

#[test]
fn the_workspace_is_the_repository_where_the_session_began() {
    let mut fixture = project(&[]);
    fixture.set_env("MELRA_WORKSPACE", "");
    write_outside(&fixture, "other/file");
    let mut app = App::claude(&fixture);
    app.folder = fixture.workspace.join("src");
    app.use_tool("Bash", json!({"command": "rm ../NOTES.txt"}), "rm NOTES.txt");
    app.folder = fixture.root.join("other");
    assert_eq!(app.before_shell("rm file").said, Said::Ask);
    assert_eq!(log_lines(&fixture, &[])[0], "cd src && rm ../NOTES.txt: verified_success, deleted NOTES.txt");
}

#[test]
fn a_session_that_begins_in_the_users_home_takes_no_snapshot_of_it() {
    let mut fixture = project(&[]);
    fixture.set_env("MELRA_WORKSPACE", "");
    let app = App { folder: fixture.root.clone(), ..App::claude(&fixture) };
    let command = app.before_shell("make");
    assert_eq!(command.said, Said::Ask);
    assert_contains(&command.text, "snapshot_too_broad");
    app.use_tool("Edit", app.edit_input("workspace/src/app.py"), "echo two > src/app.py");
}

#[test]
fn sixteen_hooks_at_once_make_one_task_for_each_call() {
    let fixture = project(&[]);
    let app = App::claude(&fixture);
    let calls: Vec<_> =
        (0..8).map(|number| app.new_call("Bash", json!({"command": format!("touch {number}")}))).collect();
    for name in ["PreToolUse", "PostToolUse"] {
        let twice = calls.iter().flat_map(|call| [app.event(name, call), app.event(name, call)]);
        let hooks: Vec<Process> = twice.map(|event| fixture.start_with_stdin(&["hook", app.id], event)).collect();
        for mut hook in hooks {
            assert_eq!(read_answer(&hook.finish()), (Said::Pass, String::new()));
        }
        by_hand(&fixture, "touch 0 1 2 3 4 5 6 7");
    }
    let statuses: Vec<_> = log(&fixture, &["--all"]).iter().map(|entry| entry["status"].clone()).collect();
    assert_eq!(statuses, ["verified_success"; 8]);
    undo(&fixture, &["--session", "first"]);
    assert_eq!(fixture.read_file("7"), None);
}

#[test]
fn a_prune_leaves_nothing_of_a_session() {
    let fixture = project(&[]);
    let app = App::claude(&fixture);
    app.prompt("words of a prompt");
    app.run("touch a");
    fixture.run_melra(&["prune", "--older-than", "0s"]).expect_json(0);
    let stored = fixture.read_everything_stored();
    assert!(!stored.contains("turn/") && !stored.contains("idempotency/"));
}

#[test]
fn a_prompt_or_a_call_that_is_announced_again_later_changes_nothing() {
    let fixture = project(&[]);
    let app = App::claude(&fixture);
    let prompt = || app.tell("UserPromptSubmit", json!({"prompt": "tidy", "prompt_id": "p"}));
    prompt();
    app.run("touch a");
    let call = app.before_shell("touch b");
    prompt();
    by_hand(&fixture, "touch b");
    app.after(&call, "");
    app.tell("PreToolUse", call.fields.clone());
    by_hand(&fixture, "echo edited > NOTES.txt");
    app.tell("Stop", json!({}));

    assert_eq!(log(&fixture, &[]).len(), 2);
    undo(&fixture, &["--turn"]);
    assert_eq!(["a", "b", "NOTES.txt"].map(|path| fixture.read_file(path)), [None, None, Some("edited\n".into())]);
}
