//! Tests of the shell, and of what `auto` lets run.

use super::*;

#[test]
fn a_script_runs_unasked_is_logged_and_is_undone() {
    let fixture = auto_fixture(json!({}), &[("src/a.txt", "one\n"), ("old/__pycache__/b.pyc", "")]);
    let agent = fixture.serve();
    let line = "cd src && sed -i s/one/two/ *.txt && cat a.txt | tr a-z A-Z";
    assert_eq!(output_of(&agent, line), "TWO\n");
    assert_eq!(output_of(&agent, "echo 'é $HOME'"), "é $HOME\n");
    assert_eq!(output_of(&agent, "grep -r 'absent$' src"), "");
    assert_eq!(run_line(&agent, "cd absent && grep x y")["status"], "failed");
    assert_eq!(output_of(&agent, "rm -r old/__pycache__"), "");

    let entries = fixture.run_melra(&["log"]).expect_json(0)["entries"].take();
    assert_eq!((&entries[0]["summary"], &entries[0]["changed"][0]["path"]), (&json!(line), &json!("src/a.txt")));
    let receipt = fixture.run_melra(&["inspect", as_str(&entries[0]["taskId"])]).expect_json(0)["receipts"][0].take();
    assert_eq!(
        (&receipt["capability"], &receipt["policyDecision"]["reason"]),
        (&json!("terminal.shell"), &json!("undoable_change"))
    );
    fixture.run_melra(&["undo", "--session", "last", "--yes"]).expect_json(0);
    assert_eq!(fixture.read_file("src/a.txt").unwrap(), "one\n");
}

#[test]
fn a_script_that_reads_cannot_write_through_what_git_is_told_to_run() {
    let fixture = auto_fixture(json!({}), &[("a", "one"), (".gitattributes", "a diff=x filter=x")]);
    let set_up = "git init -q && git add a && echo two >> a && git config diff.x.textconv 'touch ran; cat' && git config filter.x.clean 'touch ran; cat'";
    assert!(fixture.command_for("sh").args(["-ec", set_up]).status().unwrap().success());
    let agent = fixture.serve();
    assert_eq!(decision_on(&agent, script("git diff | tail -1")), "allow read_only_operation");
    assert_eq!(output_of(&agent, "git diff | tail -1"), "+onetwo\n");
    assert_eq!(fixture.read_file("ran"), None);
}

#[test]
fn what_no_snapshot_keeps_is_not_lost_unasked() {
    let large = "x".repeat(2000);
    let files =
        [("data/large.bin", large.as_str()), ("data/small", ""), ("cache/a", ""), ("node_modules/large.js", &large)];
    let fixture = auto_fixture(json!({"undo": {"maxFileBytes": 1000, "exclude": ["cache/"]}}), &files);
    let agent = fixture.serve();
    for (operation, expected) in [
        (script("rm -rf data"), "confirm not_undoable"),
        (script(": > data/large.bin"), "confirm not_undoable"),
        (script("find . -name '*.bin' -delete"), "confirm not_undoable"),
        (script("rm cache/a"), "confirm not_undoable"),
        (file("delete", "data", json!({"recursive": true})), "confirm not_undoable"),
        (file("write", "data/large.bin", json!({"content": ""})), "confirm not_undoable"),
        (script("rm -rf data/small node_modules"), "allow undoable_change"),
    ] {
        assert_eq!(decision_on(&agent, operation.clone()), expected, "{operation}");
    }
}

#[test]
fn without_a_sandbox_or_snapshots_a_command_asks_and_says_which_is_missing() {
    for (policy, reason, word) in [
        (json!({"sandbox": {"use": "off"}}), "sandbox_missing", "sandbox"),
        (json!({"undo": {"commands": false}}), "not_undoable", "snapshot"),
        (json!({"undo": {"maxBytes": 1}}), "not_undoable", "snapshot"),
    ] {
        let fixture = auto_fixture(policy, &[("a", "content")]);
        let agent = fixture.serve();
        assert_eq!(decision_on(&agent, script("rm a")), format!("confirm {reason}"));
        let asked = run_line(&agent, "rm a");
        assert_contains(as_str(&asked["why"]), word);
        assert_eq!(approve(&agent, &asked)["status"], "verified_success");
        assert_eq!(fixture.read_file("a"), None);
    }
}

#[test]
fn a_task_that_was_planned_as_undoable_asks_if_it_no_longer_is() {
    let fixture = auto_fixture(json!({"undo": {"maxFileBytes": 1000}}), &[("a", "")]);
    let agent = fixture.serve();
    let tasks = [script("rm a"), file("delete", "a", json!({}))].map(|operation| agent.plan(&task_request(operation)));
    fixture.write_file("a", "x".repeat(2000));
    for task in &tasks {
        assert_eq!(task["status"], "planned");
        assert_eq!(agent.execute(task)["task"]["status"], "awaiting_approval");
    }
    assert!(fixture.read_file("a").is_some());
}

#[test]
fn an_approved_change_outside_the_workspace_opens_only_its_own_path() {
    let fixture = auto_fixture(json!({}), &[]);
    for folder in ["notes", "other"] {
        fs::create_dir(fixture.root.join(folder)).unwrap();
    }
    let agent = fixture.serve();
    let asked = run_line(&agent, "echo a > ../notes/a; touch \"$(echo .. /other | tr -d ' ')/b\"");
    assert_contains(as_str(&asked["why"]), "outside the workspace");
    approve(&agent, &asked);
    assert_eq!(["notes/a", "other/b"].map(|path| fixture.root.join(path).exists()), [true, false]);
}

#[test]
fn a_confined_job_starts_takes_input_and_stops_unasked() {
    let fixture = auto_fixture(json!({}), &[]);
    let agent = fixture.serve();
    let start = |network| {
        let fields = json!({"action": "start", "interactive": true, "network": network});
        agent.run(&task_request(merge(script("node -e 'process.stdin.pipe(process.stdout)' > typed"), fields)))
    };
    let send =
        |job: &Value| json!({"kind": "terminal", "action": "send", "jobId": job["output"]["jobId"], "input": "hello"});

    let job = start(false);
    assert_eq!(job["task"]["policyDecision"]["reason"], "undoable_change");
    assert_eq!(agent.run(&task_request(send(&job)))["task"]["policyDecision"]["outcome"], "allow");
    wait_until("the job writes its input", || fixture.read_file("typed").as_deref() == Some("hello\n"));
    assert_eq!(
        decision_on(&agent, json!({"kind": "terminal", "action": "stop", "jobId": job["output"]["jobId"]})),
        "allow local_change"
    );

    assert_starts_with(&decision_on(&agent, send(&start(true))), "confirm");
}

#[test]
fn a_workflow_keeps_references_out_of_a_script() {
    let fixture = auto_fixture(json!({}), &[]);
    let node = operation_node("a", &[], task_request(script("echo ${{ params.x }}")));
    let definition = merge(workflow_definition([node]), json!({"params": {"x": {"default": "1"}}}));
    let refusal = fixture.serve().expect_refusal("melra_workflow_plan", json!({"definition": definition}));
    assert_contains(&refusal, "script cannot hold a reference");
}
