//! Tests of sessions, and of selecting tasks by session, time and path.

use super::*;

fn summaries(entries: &[Value]) -> Vec<&str> {
    entries.iter().map(|entry| as_str(&entry["summary"])).collect()
}

#[test]
fn a_session_is_a_connection_or_a_run_unless_the_app_names_it() {
    let mut fixture = Fixture::with_policy(json!({"autoApprove": [{"id": "all", "capability": "*"}]}));
    let agents = [fixture.serve(), fixture.serve()];
    let session_of = |agent: &McpClient| run_expecting_success(agent, &file_write("a", "x"))["session"].take();
    let first = session_of(&agents[0]);
    assert!(first.is_string() && session_of(&agents[0]) == first && session_of(&agents[1]) != first);

    let definition = workflow_definition([operation_node("step", &[], file_write("b", "x"))]);
    let run_step = |agent: &McpClient| {
        let run = agent.call("melra_workflow_plan", json!({"definition": definition}));
        agent.call("melra_workflow_advance", json!({"workflowId": run["id"]}))["tasks"][0].take()
    };
    let step = run_step(&agents[0]);
    assert_eq!(step["session"], step["workflowId"]);

    fixture.set_env("CLAUDE_CODE_SESSION_ID", "chat-1");
    let agent = fixture.serve();
    let task = run_expecting_success(&agent, &file_write("c", "x"));
    assert_eq!([&task["session"], &run_step(&agent)["session"]], ["chat-1", "chat-1"]);
    assert_eq!(summaries(&log(&fixture, &["--session", "chat"])), ["write c", "write b"]);
    assert_eq!(task["request"].get("origin"), None, "the request can be sent again as it is shown");
}

#[test]
fn the_last_session_is_the_latest_that_changed_something_and_stays_so_once_undone() {
    let fixture = Fixture::new();
    run_expecting_success(&fixture.serve(), &file_write("older", "x"));
    let task = run_expecting_success(&fixture.serve(), &script("touch newer"));
    run_expecting_success(&fixture.serve(), &script("mkdir __pycache__"));

    let undone = undo(&fixture, &["--session", "last"]);
    assert_eq!(changed(&undone["output"]), "deleted newer");
    assert_eq!(changed(&undo(&fixture, &["--session", "last"])["output"]), "");
    assert!(fixture.read_file("older").is_some());

    let entry = || log(&fixture, &[id_of(&task)]).remove(0);
    assert_eq!((&entry()["undoneBy"], &entry()["undoable"]), (&undone["task"]["id"], &json!(false)));
    undo(&fixture, &[id_of(&undone["task"])]);
    assert_eq!((entry().get("undoneBy"), &entry()["undoable"]), (None, &json!(true)));
}

#[test]
fn an_agent_undoes_only_its_own_sessions_commands() {
    let fixture = Fixture::new();
    let (owner, other) = (fixture.serve(), fixture.serve());
    let task = run_expecting_success(&owner, &script("touch a"));
    assert_starts_with(&other.expect_refusal("melra_plan", file_undo(&task)), "task_belongs_to_another_session");

    // Undoing the operator's undo would make the command's change again.
    let by_operator = undo(&fixture, &[id_of(&task)]);
    assert_starts_with(
        &owner.expect_refusal("melra_plan", file_undo(&by_operator["task"])),
        "task_belongs_to_another_session",
    );
}

#[test]
fn a_path_narrows_an_undo_and_the_rest_can_follow() {
    let fixture = Fixture::new();
    by_hand(&fixture, "mkdir lib; seq 3 > lib/a; seq 3 > lib/b; seq 9 > c");
    let agent = fixture.serve();
    run_expecting_success(&agent, &script("rm -r lib; sed -i s/1/one/ c"));
    by_hand(&fixture, "sed -i s/9/mine/ c");
    run_expecting_success(&agent, &file_edit("c", "one", "uno"));

    assert_eq!(log(&fixture, &["--path", "lib/a"]).len(), 1);
    assert_eq!(
        changed(&undo(&fixture, &["--session", "last", "--path", "lib/a", "--path", "./c"])["output"]),
        "modified c, added lib/a"
    );
    assert_contains(&undo_expecting_failure(&fixture, &["--session", "last", "--path", "typo"]), "changed that path");
    assert_eq!(changed(&undo(&fixture, &["--session", "last"])["output"]), "added lib/b");
    assert_eq!(by_hand(&fixture, "head -1 c; tail -1 c"), "1\nmine\n");
    assert_starts_with(fixture.run_melra(&["log", "--path", "../x"]).expect_error(), "path_outside_workspace");
}

#[test]
fn everything_also_takes_back_a_jobs_and_a_persons_changes() {
    let fixture = Fixture::new();
    by_hand(&fixture, "echo 1 > a; echo 1 > b");
    let before = describe_tree(&fixture.workspace);
    let agent = fixture.serve();
    let job = merge(script("rm a"), json!({"operation": {"action": "start"}, "requiredEvidence": []}));
    let job = run_expecting_success(&agent, &job);
    wait_until("the job deletes", || fixture.read_file("a").is_none());
    by_hand(&fixture, "echo mine > b");
    run_expecting_success(&agent, &file_write("b", "agent"));

    assert_contains(&undo_expecting_failure(&fixture, &[id_of(&job)]), "--everything");
    let after = describe_tree(&fixture.workspace);
    let undone = undo(&fixture, &["--since", "1h", "--everything"]);
    assert!(undone["output"]["recordedSince"].is_string(), "it says that the snapshots do not reach back an hour");
    assert_eq!(describe_tree(&fixture.workspace), before);
    undo(&fixture, &[id_of(&undone["task"])]);
    assert_eq!(describe_tree(&fixture.workspace), after);
}

#[test]
fn the_log_has_changes_failures_and_denials_and_reads_only_when_asked() {
    let fixture = Fixture::new();
    fs::create_dir(fixture.workspace.join("sub dir")).unwrap();
    let agent = fixture.serve();
    agent.run(&file_write("a", "x"));
    agent.run(&file_read("a"));
    agent.run(&file_read("absent"));
    agent.plan(&terminal_run("curl", &["-H", "Authorization: Bearer abcdefgh12345678"]));
    agent.run(&merge(terminal_run("node", &["-e", "1 + 1"]), json!({"operation": {"cwd": "sub dir"}})));

    let entries = log(&fixture, &[]);
    assert_eq!(summaries(&entries)[..2], ["write a", "read absent"]);
    assert!(entries[2]["status"] == "policy_blocked" && !summaries(&entries)[2].contains("abcdefgh"));
    assert_eq!(summaries(&entries)[3..], ["cd 'sub dir' && node -e '1 + 1'"]);
    assert_eq!(summaries(&log(&fixture, &["--all"]))[..3], ["write a", "read a", "read absent"]);
    assert_eq!(fixture.run_melra(&["log", "-n", "1"]).expect_json(0)["truncated"], true);
}

#[test]
fn a_selection_that_names_nothing_says_so() {
    let fixture = Fixture::new();
    assert_eq!(log(&fixture, &[]), [json!(null); 0]);
    assert!(!fixture.home.join("store").exists());
    for (arguments, error) in [
        (&["undo", "--session", "last"][..], "session_not_found"),
        (&["diff", "--session", "nobody"], "session_not_found"),
        (&["log", "--turn"], "turn_not_found"),
        (&["undo", "--yes"], "the following required arguments"),
        (&["undo", "--turn", "--everything"], "the argument '--turn' cannot be used with '--everything'"),
    ] {
        assert_starts_with(fixture.run_melra(arguments).expect_error(), error);
    }
    assert_starts_with(&undo_expecting_failure(&fixture, &["--since", "1h"]), "undo_unavailable");
}

#[test]
fn a_session_that_only_made_an_environment_is_the_last_and_one_that_made_a_cache_is_not() {
    let fixture = Fixture::new();
    for text in ["touch wanted", "mkdir .venv; touch .venv/pyvenv.cfg", "mkdir __pycache__"] {
        run_expecting_success(&fixture.serve(), &script(text));
    }
    undo(&fixture, &["--session", "last"]);
    assert_eq!(by_hand(&fixture, "LC_ALL=C ls -A"), "__pycache__\nwanted\n");
}

#[test]
fn a_selection_whose_change_is_gone_already_is_undone_without_a_question_or_a_line_in_the_log() {
    let fixture = Fixture::new();
    run_expecting_success(&fixture.serve(), &file_write("a", "x"));
    by_hand(&fixture, "rm a");
    assert_eq!(undo(&fixture, &["--since", "1h"])["output"]["changed"], json!([]));
    assert_eq!(summaries(&log(&fixture, &[])), ["write a"]);

    fixture.write_file("a", "x");
    undo(&fixture, &["--since", "1h"]);
    assert_eq!(fixture.run_melra(&["undo", "--since", "1h"]).expect_json(0)["output"]["changed"], json!([]));
}
