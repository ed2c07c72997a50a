//! Tests of editing files and undoing the edits, while people, other processes and kills get in between.

use super::*;

#[test]
fn every_change_can_be_undone_and_so_can_its_undo() {
    let fixture = fixture_with_files();
    let agent = fixture.serve();

    let before = describe_tree(&fixture.workspace);
    for change in [
        file_write("run", "new"),
        file_write("d/run", "new"),
        file_write("d/made/too/a", "new"),
        file_edit("fixed", "old", "new"),
        file_edit("link", "old", "new"),
        file_move("run", "made/run"),
        file_move("run", "private"),
        file_move("fixed", "link"),
        file_move("d", "made/d"),
        file_delete("private"),
        file_delete("link"),
        file_delete("d"),
        file_request("mkdir", "d/made/too", json!({"recursive": true})),
    ] {
        let plan = agent.plan(&change);
        assert!(plan["undoable"] == true && plan["preview"] != "", "{plan}");
        let mut task = agent.execute(&plan)["task"].take();
        let after = describe_tree(&fixture.workspace);
        assert_ne!(after, before, "{change}");

        for expected in [&before, &after, &before] {
            task = run_expecting_success(&agent, &file_undo(&task));
            assert_eq!(describe_tree(&fixture.workspace), *expected, "{change}");
            assert_eq!(task["target"], plan["target"]);
            assert_eq!(
                task["kernelChecks"].as_array().unwrap().len(),
                task["result"]["paths"].as_array().unwrap().len()
            );
        }
    }
}

#[test]
fn changes_unwind_one_by_one_from_the_last() {
    let fixture = fixture_with_files();
    let agent = fixture.serve();

    let before = describe_tree(&fixture.workspace);
    let changes =
        [file_move("d", "e/d"), file_edit("e/d/fixed", "old", "1"), file_write("e/d/new/a", "2"), file_delete("e")];
    let tasks = changes.map(|change| run_expecting_success(&agent, &change));
    assert_eq!(run_expecting_failure(&agent, &file_undo(&tasks[1])), "undo_conflict:e/d/fixed");

    agent.close();
    for task in tasks.iter().rev() {
        assert_eq!(fixture.run_melra(&["undo", as_str(&task["id"]), "--yes"]).expect_json(0)["output"]["undone"], true);
    }
    assert_eq!(describe_tree(&fixture.workspace), before);
}

#[test]
fn an_undo_never_goes_over_later_work() {
    type LaterChange = fn(&Fixture);
    let cases: [(Value, LaterChange, &str); 8] = [
        (file_edit("run", "old", "new"), |fixture| fixture.write_file("run", "mine"), "run"),
        (file_write("new", "x"), |fixture| fs::remove_file(fixture.workspace.join("new")).unwrap(), "new"),
        (file_delete("run"), |fixture| fixture.write_file("run", "mine"), "run"),
        (file_move("run", "private"), |fixture| fixture.write_file("run", "mine"), "run"),
        (file_move("run", "private"), |fixture| fixture.write_file("private", "mine"), "private"),
        (file_move("d", "e"), |fixture| fixture.write_file("e/run", "mine"), "e/run"),
        (file_request("mkdir", "new", json!({})), |fixture| fixture.write_file("new/a", "mine"), "new"),
        (
            file_delete("d/run"),
            |fixture| {
                fs::rename(fixture.workspace.join("d"), fixture.workspace.join("e")).unwrap();
                symlink("e", fixture.workspace.join("d")).unwrap();
            },
            "d/run",
        ),
    ];

    for (change, change_later, path) in cases {
        let fixture = fixture_with_files();
        let agent = fixture.serve();
        let task = run_expecting_success(&agent, &change);
        let planned_before = agent.plan(&file_undo(&task));
        change_later(&fixture);
        let after_later_change = describe_tree(&fixture.workspace);

        let conflict = format!("undo_conflict:{path}");
        assert_eq!(agent.execute(&planned_before)["task"]["error"], conflict, "{change}");
        assert_eq!(agent.plan(&file_undo(&task))["warning"], format!("cannot_run_now:{conflict}"));
        assert_eq!(describe_tree(&fixture.workspace), after_later_change, "{change}");
    }
}

#[test]
fn a_folder_that_was_made_stays_if_others_have_moved_in() {
    let fixture = Fixture::new();
    let agent = fixture.serve();

    let task = run_expecting_success(&agent, &file_write("a/b/c", "x"));
    fixture.write_file("a/mine", "mine");
    run_expecting_success(&agent, &file_undo(&task));
    assert!(!fixture.workspace.join("a/b").exists() && fixture.read_file("a/mine").is_some());
}

#[test]
fn a_later_change_of_the_mode_or_of_other_lines_is_kept() {
    let fixture = fixture_with_files();
    let agent = fixture.serve();

    let task = run_expecting_success(&agent, &file_edit("run", "old", "new"));
    fixture.write_file("run", b"\xef\xbb\xbfcaf\xe9\r\nnew\nmine");
    chmod(&fixture, "run", 0o700);
    run_expecting_success(&agent, &file_undo(&task));
    assert_eq!(fs::read(fixture.workspace.join("run")).unwrap(), b"\xef\xbb\xbfcaf\xe9\r\nold\nmine");
    assert_eq!(fs::metadata(fixture.workspace.join("run")).unwrap().mode() & 0o777, 0o700);
}

#[test]
fn an_edit_keeps_what_a_person_saved_since_planning_and_so_does_its_undo() {
    let fixture = Fixture::new();
    let agent = fixture.serve();

    fixture.write_file("a", "one two");
    let plan = agent.plan(&file_edit("a", "one", "1"));
    let hash = agent.run(&file_read("a"))["output"]["sha256"].take();
    let strict = agent.plan(&merge(file_edit("a", "one", "1"), json!({"operation": {"expectedSha256": hash}})));

    fixture.write_file("a", "one two three");
    assert_starts_with(as_str(&agent.execute(&strict)["task"]["error"]), "file_hash_mismatch");
    assert_eq!(agent.execute(&plan)["task"]["kernelChecks"][0]["type"], "file_hash");
    assert_eq!(fixture.read_file("a").unwrap(), "1 two three");
    run_expecting_success(&agent, &file_undo(&plan));
    assert_eq!(fixture.read_file("a").unwrap(), "one two three");
}

#[test]
fn edits_of_one_file_from_several_processes_all_land() {
    let fixture = Fixture::new();
    let agents = [fixture.serve(), fixture.serve(), fixture.serve()];

    let lines = |word: &str| (0..24).map(|n| format!("{word} {n}\n")).collect::<String>();
    fixture.write_file("a", lines("old"));
    symlink("a", fixture.workspace.join("link")).unwrap();

    let mut planned = Vec::new();
    for n in 0..24 {
        let agent = &agents[n % 3];
        let edit = file_edit(["a", "link"][n % 2], &format!("old {n}\n"), &format!("new {n}\n"));
        planned.push((agent, agent.plan(&edit)));
    }

    for reply in execute_concurrently(&planned) {
        let task = &reply["task"];
        assert_eq!(task["status"], "verified_success", "{}", task["error"]);
    }
    assert_eq!(fixture.read_file("a").unwrap(), lines("new"));
}

#[test]
fn a_killed_edit_or_undo_is_settled_by_what_is_on_disk() {
    let fixture = Fixture::new();
    let survivor = fixture.serve();
    let path = fixture.workspace.join("a");
    // The file is large, so that there is time to kill the server between the claim and the outcome.
    let before = format!("{}old", "padding\n".repeat(1 << 15));
    for (undoes, after_it_lands) in [(false, false), (false, true), (true, false), (true, true)] {
        fixture.write_file("a", &before);
        let mut change = file_edit("a", "old", "old and new");
        if undoes {
            change = file_undo(&run_expecting_success(&survivor, &change));
        }

        let victim = fixture.serve();
        let start = fixture.read_file("a");
        let inode = fs::metadata(&path).unwrap().ino();
        let task = victim.plan(&change);
        victim.start_execute(&task);
        wait_until("it is claimed", || survivor.status(&task)["status"] != "awaiting_approval");
        wait_until("it lands", || !after_it_lands || fs::metadata(&path).unwrap().ino() != inode);
        victim.kill();

        let is_final = |task: &Value| ["verified_success", "failed"].contains(&as_str(&task["status"]));
        let settled = wait_for_value("it settles", || survivor.status(&task), is_final);
        if settled["status"] == "failed" {
            assert_starts_with(&run_expecting_failure(&survivor, &file_undo(&task)), "undo_unavailable");
        } else {
            assert!(fixture.read_file("a") == Some(if undoes { before.clone() } else { format!("{before} and new") }));
            run_expecting_success(&survivor, &file_undo(&task));
        }
        assert!(fixture.read_file("a") == start);
    }
}

#[test]
fn the_oldest_undo_snapshots_are_dropped_and_failures_take_no_room() {
    let mut fixture = Fixture::with_policy(json!({"undo": {"maxBytes": 2500}}));
    let agent = fixture.serve();

    let create_and_delete = |path: &str, size| {
        by_hand(&fixture, &format!("head -c {size} /dev/urandom > {path}"));
        run_expecting_success(&agent, &file_delete(path))
    };
    let is_undoable = |task: &Value| agent.plan(&file_undo(task))["undoable"] == true;

    let first = create_and_delete("a", 1000);
    let second = create_and_delete("b", 1000);
    let stale = agent.plan(&file_write("c", "new"));
    by_hand(&fixture, "head -c 1000 /dev/urandom > c");
    assert_eq!(agent.execute(&stale)["task"]["status"], "failed");
    assert_starts_with(
        &run_expecting_failure(&agent, &file_undo(&create_and_delete("large", 2500))),
        "undo_unavailable",
    );

    let third = create_and_delete("c", 1000);
    wait_until("the oldest is dropped", || !is_undoable(&first));
    assert!(is_undoable(&second) && is_undoable(&third));
    agent.close();

    fixture.set_policy(json!({"undo": {"maxAgeDays": 0}}).to_string());
    let agent = fixture.serve();
    assert_starts_with(&run_expecting_failure(&agent, &file_undo(&third)), "undo_unavailable");
    assert_eq!(agent.plan(&file_write("d", "x"))["undoable"], false);
}

#[test]
fn unsafe_local_reaches_outside_and_an_undo_obeys_its_own_process() {
    let mut fixture = Fixture::new();
    let confined = fixture.serve();
    let outside = fixture.root.join("outside/a");
    fixture.set_env("MELRA_UNHINGED", "1");
    let agent = fixture.serve();
    let task = run_expecting_success(&agent, &file_write("../outside/a", "found"));
    assert_eq!(task["result"]["path"], json!(outside));
    let found =
        agent.run(&file_request("search", "..", json!({"pattern": "^found|^[[:word:]-]{43}$"})))["output"].take();
    assert_eq!(found["matches"], json!([{"path": outside, "line": 1, "text": "found"}]), "and not the home's key");
    assert_starts_with(&run_expecting_failure(&agent, &file_read("../home/payload.key")), "path_reserved");
    assert_starts_with(&run_expecting_failure(&agent, &file_write("../.claude.json", "{}")), "path_harness_config");
    assert_starts_with(&run_expecting_failure(&confined, &file_undo(&task)), "path_outside_workspace");

    fs::create_dir(fixture.root.join("other")).unwrap();
    fixture.set_env("MELRA_WORKSPACE", fixture.root.join("other"));
    assert_starts_with(&run_expecting_failure(&fixture.serve(), &file_undo(&task)), "task_workspace_mismatch");
    run_expecting_success(&agent, &file_undo(&task));
    assert!(!fixture.root.join("outside").exists());
}
