//! Tests of what a snapshot around a command covers, and of putting that back.

use std::time::{Duration, Instant};

use super::*;

#[test]
fn whatever_a_command_does_to_files_is_undone_and_redone() {
    let fixture = fixture_with_files();
    let agent = fixture.serve();
    let before = describe_tree(&fixture.workspace);

    for (text, expected) in [
        ("chmod u+w d/empty; rm -rf d", "deleted d/empty, deleted d/fixed, deleted d/link, deleted d/run"),
        ("chmod 640 run; chmod 700 d", "modified d, modified run"),
        ("ln -sf run link; mkdir -p e/f", "added e/f, modified link"),
        ("rm run; mkdir run; echo x > run/a", "modified run, added run/a"),
        ("mv run RUN", "added RUN, deleted run"),
        ("rm private; ln -s run private", "modified private"),
        (r#"echo x > "$(printf -- '-a\n\377 b')""#, "added -a\n\u{fffd} b"),
        ("head -c 2500000 /dev/zero | tr '\\0' a > run", "modified run"),
    ] {
        let mut task = run_expecting_success(&agent, &script(text));
        assert_eq!(changed(&task["result"]), expected);
        let after = describe_tree(&fixture.workspace);
        for expected in [&before, &after, &before] {
            task = run_expecting_success(&agent, &file_undo(&task));
            assert!(describe_tree(&fixture.workspace) == *expected, "{text}");
        }
    }
}

#[test]
fn a_folder_that_became_a_link_is_restored_without_writing_through_it() {
    let fixture = Fixture::new();
    by_hand(&fixture, "mkdir ../outside d e; echo theirs > ../outside/a; echo 1 > d/a; echo 2 > e/a; echo 3 > e/b");
    let outside = describe_tree(&fixture.root.join("outside"));
    let agent = fixture.serve();

    let task = run_expecting_success(&agent, &script("rm -r d; ln -s ../outside d; rm e/b; echo 4 > e/a"));
    by_hand(&fixture, "rm -r e; ln -s ../outside e");
    assert_eq!(undo_expecting_failure(&fixture, &[id_of(&task)]), "undo_conflict:e/a");
    let reply = undo(&fixture, &[id_of(&task), "--skip-conflicts"]);
    assert_eq!(reply["output"]["skipped"], json!(["e/a", "e/b"]));
    assert_eq!(fixture.read_file("d/a").unwrap(), "1\n");
    assert_eq!(describe_tree(&fixture.root.join("outside")), outside);
}

#[test]
fn a_rewrite_that_keeps_the_size_and_the_time_is_seen() {
    let fixture = Fixture::new();
    by_hand(&fixture, "echo 0 > a; touch -r a ../time");
    let agent = fixture.serve();
    for number in 1..=5 {
        let task = run_expecting_success(&agent, &script(&format!("echo {number} 1<> a; touch -r ../time a")));
        assert_eq!(changed(&task["result"]), "modified a");
    }
}

#[test]
fn an_unchanged_file_is_not_read_again_and_only_a_command_scans() {
    let fixture = Fixture::with_policy(json!({"autoApprove": [{"id": "all", "capability": "*"}]}));
    by_hand(&fixture, "mkdir deep; echo x > deep/bystander");
    let calls_on_bystander = |request: &Value| {
        fs::write(fixture.root.join("request.json"), request.to_string()).unwrap();
        let melra = fixture::MELRA_BINARY;
        let trace = by_hand(
            &fixture,
            &format!("strace -f -o ../trace '{melra}' run --request ../request.json >&2; cat ../trace"),
        );
        let calls = trace.lines().filter(|line| line.contains("\"bystander\""));
        calls.map(|line| if line.contains("openat(") { "open" } else { "stat" }).collect::<Vec<_>>()
    };

    assert!(calls_on_bystander(&script("true")).contains(&"open"));
    // A file that changed just before a scan is read once more by the next.
    wait_until("the file is only looked at", || calls_on_bystander(&script("true")) == ["stat", "stat"]);
    for request in [file_write("a", "x"), file_read("a"), terminal_run("ls", &[])] {
        assert_eq!(calls_on_bystander(&request), [""; 0], "{request}");
    }
}

#[test]
fn what_is_not_covered_is_named_and_left_or_moved_back() {
    let fixture = Fixture::with_policy(json!({"undo": {"maxFileBytes": 100, "exclude": ["*.log", "/data/"]}}));
    by_hand(
        &fixture,
        "mkdir -p node_modules/x env data src; touch node_modules/x/a env/pyvenv.cfg data/a a.log src/a; seq 99 > big",
    );
    let agent = fixture.serve();

    let task =
        run_expecting_success(&agent, &script("echo 1 > node_modules/x/a; rm -r env data a.log src/a; seq 99 > large"));
    assert_eq!(changed(&task["result"]), "deleted src/a");
    let not_covered = json!(["a.log", "data", "env", "large", "node_modules"]);
    assert_eq!(task["result"]["notCovered"], not_covered);
    assert_eq!(undo(&fixture, &[id_of(&task)])["receipt"]["notCovered"], not_covered);
    assert_eq!(by_hand(&fixture, "ls . src").replace('\n', " "), ".: big large node_modules src  src: a ");

    let task = run_expecting_success(&agent, &script("echo more >> big"));
    assert_starts_with(&undo_expecting_failure(&fixture, &[id_of(&task)]), "undo_unavailable: the content of big");

    let before = describe_tree(&fixture.workspace);
    let task = run_expecting_success(&agent, &script("mkdir old; mv big node_modules old"));
    assert_eq!(task["result"].get("notCovered"), None);
    undo(&fixture, &[id_of(&task)]);
    assert_eq!(describe_tree(&fixture.workspace), before);
}

#[test]
fn a_cache_that_the_tasks_made_goes_unless_somebody_else_has_written_in_it() {
    let fixture = Fixture::new();
    let agent = fixture.serve();
    let text = "mkdir -p a/__pycache__ b/deep c; touch a/m.py a/__pycache__/m b/CACHEDIR.TAG c/CACHEDIR.TAG";
    run_expecting_success(&agent, &script(text));
    // The file system's clock lags, so the first write may still be dated within the task.
    let write_as_a_person = |path| by_hand(&fixture, &format!("sleep 0.05; touch -d yesterday {path}; sleep 0.05"));
    write_as_a_person("b/deep/mine");
    run_expecting_success(&agent, &script("touch a/__pycache__/n b/n"));
    write_as_a_person("c/mine");

    let result = undo(&fixture, &["--session", "last"])["output"].take();
    assert_eq!((&result["notCovered"], &result["discarded"]), (&json!(["b", "c"]), &json!(["a/__pycache__"])));
    assert_eq!(by_hand(&fixture, "ls"), "b\nc\n");
}

#[test]
fn a_file_that_may_hold_what_is_not_covered_is_not_overwritten() {
    let fixture = Fixture::with_policy(json!({"undo": {"maxFileBytes": 100}}));
    by_hand(&fixture, "seq 99 > big; echo small > small; touch other");
    let task = run_expecting_success(&fixture.serve(), &script("cat big >> small; rm big other"));
    assert_eq!(undo(&fixture, &[id_of(&task)])["output"]["notCovered"], json!(["big", "small"]));
    assert_eq!(by_hand(&fixture, "tail -1 small; ls other"), "99\nother\n");
}

#[test]
fn a_second_undo_does_not_take_the_same_lines_out_again() {
    let fixture = Fixture::new();
    let agent = fixture.serve();
    for request in [script("sed -i 2p a"), file_edit("a", "x\n", "x\nx\n")] {
        fixture.write_file("a", "1\nx\n3\n4\n");
        let task = run_expecting_success(&agent, &request);
        undo(&fixture, &[id_of(&task)]);
        by_hand(&fixture, "echo mine >> a; sed -i 2p a");
        fixture.run_melra(&["undo", "--yes", id_of(&task)]);
        assert_eq!(fixture.read_file("a").unwrap(), "1\nx\nx\n3\n4\nmine\n");
    }
}

#[test]
fn an_undo_that_changes_an_apps_settings_or_a_hook_needs_an_approval_of_its_own() {
    let fixture = Fixture::with_policy(json!({"autoApprove": [{"id": "all", "capability": "*"}]}));
    by_hand(&fixture, "mkdir -p .claude .git/hooks; touch .claude/settings.json .git/hooks/pre-commit a");
    let agent = fixture.serve();
    for (path, status) in [
        ("a", "planned"),
        (".claude/settings.json", "awaiting_approval"),
        (".git/hooks/pre-commit", "awaiting_approval"),
    ] {
        let plan = agent.plan(&file_undo(&run_expecting_success(&agent, &script(&format!("echo x > {path}")))));
        assert_eq!(plan["status"], status, "{plan}");
    }
}

#[test]
fn marking_a_folder_as_a_cache_does_not_put_its_files_beyond_an_undo() {
    let fixture = fixture_with_files();
    let agent = fixture.serve();
    let before = describe_tree(&fixture.workspace);
    run_expecting_success(&agent, &script("touch CACHEDIR.TAG d/CACHEDIR.TAG"));
    run_expecting_success(&agent, &script("rm run d/run"));
    undo(&fixture, &["--session", "last"]);
    assert_eq!(describe_tree(&fixture.workspace), before);
}

#[test]
fn a_long_list_of_changes_is_cut_and_all_of_it_is_undone() {
    let fixture = Fixture::new();
    by_hand(&fixture, "mkdir d; for n in $(seq 300); do echo $n > d/$n; done");
    let before = describe_tree(&fixture.workspace);
    let receipt = fixture.serve().run(&script("rm -r d"))["receipt"].take();
    assert_eq!((receipt["changed"].as_array().unwrap().len(), &receipt["changedCount"]), (50, &json!(300)));
    undo(&fixture, &["--since", "1h"]);
    assert_eq!(describe_tree(&fixture.workspace), before);
}

/// Starts a command that runs `first`, waits until the file `gate` beside the workspace exists, and runs `last`.
fn start_gated(fixture: &Fixture, agent: &McpClient, gate: &str, first: &str, last: &str) -> (Value, u64) {
    let text = format!("{first}; touch {gate}; until [ -e ../{gate} ]; do sleep 0.02; done; rm {gate}; {last}");
    let task = agent.plan(&script(&text));
    let call = agent.start_execute(&task);
    wait_until("the command waits", || fixture.workspace.join(gate).exists());
    (task, call)
}

#[test]
fn undoing_two_commands_that_overlap_gives_the_state_before_both() {
    let fixture = Fixture::new();
    by_hand(&fixture, "echo 0 > a; echo 0 > b");
    let before = describe_tree(&fixture.workspace);
    let agents = [fixture.serve(), fixture.serve()];

    let (_, first) = start_gated(&fixture, &agents[0], "one", "echo 1 > a", "echo 3 > a");
    let (running, second) = start_gated(&fixture, &agents[1], "two", "echo 2 > a", "echo 4 > a; rm b");
    by_hand(&fixture, "touch ../one");
    agents[0].await_reply(first).unwrap();
    assert_contains(
        &undo_expecting_failure(&fixture, &["--since", "1h"]),
        &format!("{} is still running", id_of(&running)),
    );
    by_hand(&fixture, "touch ../two");
    agents[1].await_reply(second).unwrap();

    let alone = fixture.run_melra(&["undo", id_of(&running)]);
    assert_contains(&alone.stderr.split_whitespace().collect::<Vec<_>>().join(" "), "ran at the same time");
    assert_eq!(undo(&fixture, &["--since", "1h"])["output"].get("mayIncludeOthers"), None);
    assert_eq!(describe_tree(&fixture.workspace), before);
}

#[test]
fn an_edit_during_a_command_is_not_the_commands() {
    let fixture = Fixture::new();
    by_hand(&fixture, "echo old > a; echo old > b");
    let agent = fixture.serve();

    let (command, call) = start_gated(&fixture, &agent, "gate", "true", "echo command > b");
    run_expecting_success(&agent, &file_edit("a", "old", "new"));
    by_hand(&fixture, "touch ../gate");
    assert_eq!(changed(&agent.await_reply(call).unwrap()["output"]), "modified b");
    undo(&fixture, &[id_of(&command)]);
    assert_eq!(by_hand(&fixture, "cat a b"), "new\nold\n");
}

#[test]
fn the_next_process_records_a_command_that_a_crash_cut_off() {
    let fixture = Fixture::new();
    by_hand(&fixture, "echo precious > a");
    let victim = fixture.serve();
    let (task, _) = start_gated(&fixture, &victim, "gate", "rm a", "true");
    victim.kill();

    let parked = fixture.serve().await_status(&task, "recovery_required");
    assert_eq!(changed(&parked["result"]), "deleted a, added gate");
    assert_eq!(changed(&fixture.inspect(&task)["receipts"][0]), "deleted a, added gate");
    fixture.write_file("mine", "mine");
    assert_eq!(undo(&fixture, &[id_of(&task)])["output"]["mayIncludeOthers"][0]["reason"], "cut_off");
    assert_eq!(by_hand(&fixture, "cat *"), "precious\nmine");
}

#[test]
fn what_changes_after_a_crashed_commands_time_limit_is_not_the_commands() {
    let fixture = Fixture::new();
    by_hand(&fixture, "echo precious > a");
    let victim = fixture.serve();
    let mut request = script("rm a; touch gate; sleep 60");
    request["operation"]["timeoutMs"] = json!(5000);
    let task = victim.plan(&request);
    victim.start_execute(&task);
    wait_until("the command waits", || fixture.workspace.join("gate").exists());
    victim.kill();

    let killed_at = Instant::now();
    wait_until("its time limit and the time to stop are over", || killed_at.elapsed() > Duration::from_millis(15_100));
    fixture.write_file("mine", "mine");
    undo(&fixture, &[id_of(&task)]);
    assert_eq!(by_hand(&fixture, "ls"), "a\nmine\n");
}

#[test]
fn a_home_inside_the_workspace_is_left_out() {
    let mut fixture = Fixture::new();
    fixture.set_env("MELRA_HOME", fixture.workspace.join(".melra"));
    let task = run_expecting_success(&fixture.serve(), &script("touch a"));
    assert_eq!((changed(&task["result"]).as_str(), task["result"].get("notCovered")), ("added a", None));
}

#[test]
fn a_folder_that_a_command_made_unreadable_is_named_as_not_covered() {
    let fixture =
        Fixture::with_policy(json!({"allowedCommands": ["chmod"], "autoApprove": [{"id": "all", "capability": "*"}]}));
    by_hand(&fixture, "mkdir d; touch d/a");
    let request = terminal_run("chmod", &["300", "d"]);
    fs::write(fixture.root.join("request.json"), request.to_string()).unwrap();
    // Root can read any folder, so it runs MELRA as another user.
    let line = format!(
        r#"cp '{}' ../melra
           if [ "$(id -u)" = 0 ]; then chown -R 65534 ..; as="setpriv --reuid 65534 --regid 65534 --clear-groups"; fi
           $as ../melra run --request ../request.json; chmod 700 d"#,
        fixture::MELRA_BINARY
    );
    let reply: Value = serde_json::from_str(&by_hand(&fixture, &line)).unwrap();
    assert_eq!(reply["receipt"]["notCovered"], json!(["d"]));
}
