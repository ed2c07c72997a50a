//! Editing and undoing through the real binary: with people, other processes and kills in between.

use std::{
    fs,
    os::unix::fs::{MetadataExt, PermissionsExt, symlink},
    path::Path,
};

use serde_json::{Value, json};

use crate::support::{requests::*, *};

fn file(action: &str, path: &str, more: Value) -> Value {
    request(with(json!({"kind": "file", "action": action, "path": path}), more))
}

fn edit(path: &str, old: &str, new: &str) -> Value {
    file("edit", path, json!({"edits": [{"old": old, "new": new}]}))
}

fn delete(path: &str) -> Value {
    file("delete", path, json!({"recursive": true}))
}

fn rename(path: &str, destination: &str) -> Value {
    file("move", path, json!({"destination": destination, "overwrite": true}))
}

fn undo(task: &Value) -> Value {
    request(json!({"kind": "file", "action": "undo", "taskId": task["id"]}))
}

#[track_caller]
fn done(agent: &Client, request: &Value) -> Value {
    let task = agent.run(request)["task"].take();
    assert_eq!(task["status"], "verified_success", "{request}: {}", task["error"]);
    task
}

#[track_caller]
fn failure(agent: &Client, request: &Value) -> String {
    let task = agent.run(request)["task"].take();
    assert_eq!(task["status"], "failed", "{request}");
    text(&task["error"]).into()
}

/// Every name below `folder`, with its mode and its bytes or target.
fn tree(folder: &Path) -> Vec<String> {
    let mut entries = Vec::new();
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let stat = path.symlink_metadata().unwrap();
        let link = fs::read_link(&path).ok();
        let bytes = if stat.is_file() { fs::read(&path).unwrap() } else { Vec::new() };
        entries.push(format!("{} {:o} {} {link:?}", path.display(), stat.mode(), bytes.escape_ascii()));
        entries.extend(stat.is_dir().then(|| tree(&path)).into_iter().flatten());
    }
    entries.sort();
    entries
}

fn chmod(site: &Site, path: &str, mode: u32) {
    fs::set_permissions(site.workspace.join(path), fs::Permissions::from_mode(mode)).unwrap();
}

fn furnished() -> Site {
    let site = Site::new();
    fs::create_dir_all(site.workspace.join("d/empty")).unwrap();
    for (path, mode) in [("run", 0o755), ("private", 0o600), ("fixed", 0o444), ("d/run", 0o4750), ("d/fixed", 0o444)] {
        site.write(path, [b"\xef\xbb\xbfcaf\xe9\r\nold\n", path.as_bytes()].concat());
        chmod(&site, path, mode);
    }
    chmod(&site, "d/empty", 0o500);
    symlink("private", site.workspace.join("link")).unwrap();
    symlink("../../nowhere", site.workspace.join("d/link")).unwrap();
    site
}

#[test]
fn every_change_can_be_undone_and_so_can_its_undo() {
    let site = furnished();
    let agent = site.serve();
    let before = tree(&site.workspace);
    for change in [
        write("run", "new"),
        write("d/run", "new"),
        write("d/made/too/a", "new"),
        edit("fixed", "old", "new"),
        edit("link", "old", "new"),
        rename("run", "made/run"),
        rename("run", "private"),
        rename("fixed", "link"),
        rename("d", "made/d"),
        delete("private"),
        delete("link"),
        delete("d"),
        file("mkdir", "d/made/too", json!({"recursive": true})),
    ] {
        let plan = agent.plan(&change);
        assert!(plan["undoable"] == true && plan["preview"] != "", "{plan}");
        let mut task = agent.execute(&plan)["task"].take();
        let after = tree(&site.workspace);
        assert_ne!(after, before, "{change}");
        for expected in [&before, &after, &before] {
            task = done(&agent, &undo(&task));
            assert_eq!(tree(&site.workspace), *expected, "{change}");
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
    let site = furnished();
    let agent = site.serve();
    let before = tree(&site.workspace);
    let changes = [rename("d", "e/d"), edit("e/d/fixed", "old", "1"), write("e/d/new/a", "2"), delete("e")];
    let tasks = changes.map(|change| done(&agent, &change));
    assert_eq!(failure(&agent, &undo(&tasks[1])), "undo_conflict:e/d/fixed");
    agent.close();
    for task in tasks.iter().rev() {
        assert_eq!(site.melra(&["undo", text(&task["id"]), "--yes"]).json(0)["output"]["undone"], true);
    }
    assert_eq!(tree(&site.workspace), before);
}

#[test]
fn an_undo_never_goes_over_later_work() {
    type Later = fn(&Site);
    let cases: [(Value, Later, &str); 9] = [
        (edit("run", "old", "new"), |site| site.write("run", "mine"), "run"),
        (edit("run", "old", "new"), |site| chmod(site, "run", 0o700), "run"),
        (write("new", "x"), |site| fs::remove_file(site.workspace.join("new")).unwrap(), "new"),
        (delete("run"), |site| site.write("run", "mine"), "run"),
        (rename("run", "private"), |site| site.write("run", "mine"), "run"),
        (rename("run", "private"), |site| site.write("private", "mine"), "private"),
        (rename("d", "e"), |site| site.write("e/run", "mine"), "e"),
        (file("mkdir", "new", json!({})), |site| site.write("new/a", "mine"), "new"),
        (
            delete("d/run"),
            |site| {
                fs::rename(site.workspace.join("d"), site.workspace.join("e")).unwrap();
                symlink("e", site.workspace.join("d")).unwrap();
            },
            "d/run",
        ),
    ];
    for (change, later, path) in cases {
        let site = furnished();
        let agent = site.serve();
        let task = done(&agent, &change);
        let planned_before = agent.plan(&undo(&task));
        later(&site);
        let theirs = tree(&site.workspace);
        let conflict = format!("undo_conflict:{path}");
        assert_eq!(agent.execute(&planned_before)["task"]["error"], conflict, "{change}");
        assert_eq!(agent.plan(&undo(&task))["warning"], format!("cannot_run_now:{conflict}"));
        assert_eq!(tree(&site.workspace), theirs, "{change}");
    }
}

#[test]
fn a_folder_that_was_made_stays_if_others_have_moved_in() {
    let site = Site::new();
    let agent = site.serve();
    let task = done(&agent, &write("a/b/c", "x"));
    site.write("a/mine", "mine");
    done(&agent, &undo(&task));
    assert!(!site.workspace.join("a/b").exists() && site.read("a/mine").is_some());
}

#[test]
fn an_undo_that_was_cut_off_between_its_two_steps_can_be_finished() {
    let site = furnished();
    let agent = site.serve();
    let before = tree(&site.workspace);
    let task = done(&agent, &rename("run", "private"));
    fs::rename(site.workspace.join("private"), site.workspace.join("run")).unwrap();
    done(&agent, &undo(&task));
    assert_eq!(tree(&site.workspace), before);
}

#[test]
fn an_edit_keeps_what_a_person_saved_since_planning_and_so_does_its_undo() {
    let site = Site::new();
    let agent = site.serve();
    site.write("a", "one two");
    let plan = agent.plan(&edit("a", "one", "1"));
    let hash = agent.run(&read("a"))["output"]["sha256"].take();
    let strict = agent.plan(&with(edit("a", "one", "1"), json!({"operation": {"expectedSha256": hash}})));
    site.write("a", "one two three");
    assert_starts(text(&agent.execute(&strict)["task"]["error"]), "file_hash_mismatch");
    assert_eq!(agent.execute(&plan)["task"]["kernelChecks"][0]["type"], "file_hash");
    assert_eq!(site.read("a").unwrap(), "1 two three");
    done(&agent, &undo(&plan));
    assert_eq!(site.read("a").unwrap(), "one two three");
}

#[test]
fn edits_of_one_file_from_several_processes_all_land() {
    let site = Site::new();
    let agents = [site.serve(), site.serve(), site.serve()];
    let lines = |word: &str| (0..24).map(|n| format!("{word} {n}\n")).collect::<String>();
    site.write("a", lines("old"));
    symlink("a", site.workspace.join("link")).unwrap();
    let plans = (0..24).map(|n| {
        let agent = &agents[n % 3];
        (agent, agent.plan(&edit(["a", "link"][n % 2], &format!("old {n}\n"), &format!("new {n}\n"))))
    });
    let plans: Vec<_> = plans.collect();
    let calls: Vec<_> = plans.iter().map(|(agent, plan)| (agent, agent.begin_execute(plan))).collect();
    for (agent, call) in calls {
        let task = agent.reply(call).unwrap()["task"].take();
        assert_eq!(task["status"], "verified_success", "{}", task["error"]);
    }
    assert_eq!(site.read("a").unwrap(), lines("new"));
}

#[test]
fn a_killed_edit_or_undo_is_settled_by_what_is_on_disk() {
    let site = Site::new();
    let survivor = site.serve();
    let path = site.workspace.join("a");
    // Large, so that there is time to kill between the claim and the outcome.
    let before = format!("{}old", "padding\n".repeat(1 << 15));
    for (undoes, after_it_lands) in [(false, false), (false, true), (true, false), (true, true)] {
        site.write("a", &before);
        let mut change = edit("a", "old", "old and new");
        if undoes {
            change = undo(&done(&survivor, &change));
        }
        let victim = site.serve();
        let start = site.read("a");
        let inode = fs::metadata(&path).unwrap().ino();
        let task = victim.plan(&change);
        victim.begin_execute(&task);
        eventually("it is claimed", || survivor.status(&task)["status"] != "awaiting_approval");
        eventually("it lands", || !after_it_lands || fs::metadata(&path).unwrap().ino() != inode);
        victim.kill();

        let is_final = |task: &Value| ["verified_success", "failed"].contains(&text(&task["status"]));
        let settled = wait_for("it settles", || Some(survivor.status(&task)).filter(is_final));
        if settled["status"] == "failed" {
            assert_starts(&failure(&survivor, &undo(&task)), "undo_unavailable");
        } else {
            assert!(site.read("a") == Some(if undoes { before.clone() } else { format!("{before} and new") }));
            done(&survivor, &undo(&task));
        }
        assert!(site.read("a") == start);
    }
}

#[test]
fn the_oldest_keepsakes_give_way_and_failures_take_no_room() {
    let mut site = Site::with_policy(json!({"undo": {"maxBytes": 2500}}));
    let agent = site.serve();
    let deleted = |path: &str, size| {
        site.write(path, "x".repeat(size));
        done(&agent, &delete(path))
    };
    let is_undoable = |task: &Value| agent.plan(&undo(task))["undoable"] == true;
    let first = deleted("a", 1000);
    let second = deleted("b", 1000);
    let stale = agent.plan(&write("c", "new"));
    site.write("c", "x".repeat(1000));
    assert_eq!(agent.execute(&stale)["task"]["status"], "failed");
    assert_starts(&failure(&agent, &undo(&deleted("large", 2500))), "undo_unavailable");

    let third = deleted("c", 1000);
    eventually("the oldest is dropped", || !is_undoable(&first));
    assert!(is_undoable(&second) && is_undoable(&third));
    agent.close();

    site.set_policy(json!({"undo": {"maxAgeDays": 0}}).to_string());
    let agent = site.serve();
    assert_starts(&failure(&agent, &undo(&third)), "undo_unavailable");
    assert_eq!(agent.plan(&write("d", "x"))["undoable"], false);
}

#[test]
fn unsafe_local_reaches_outside_and_an_undo_obeys_its_own_process() {
    let mut site = Site::new();
    let confined = site.serve();
    let outside = site.root.join("outside/a");
    site.set("MELRA_UNHINGED", "1");
    let agent = site.serve();
    let task = done(&agent, &write("../outside/a", "found"));
    assert_eq!(task["result"]["path"], json!(outside));
    let found = agent.run(&file("search", "..", json!({"pattern": "^found|^[[:word:]-]{43}$"})))["output"].take();
    assert_eq!(found["matches"], json!([{"path": outside, "line": 1, "text": "found"}]), "and not the home's key");
    assert_starts(&failure(&agent, &read("../home/payload.key")), "path_reserved");
    assert_starts(&failure(&agent, &write("../.claude.json", "{}")), "path_harness_config");
    assert_starts(&failure(&confined, &undo(&task)), "path_outside_workspace");

    fs::create_dir(site.root.join("other")).unwrap();
    site.set("MELRA_WORKSPACE", site.root.join("other"));
    assert_starts(&failure(&site.serve(), &undo(&task)), "task_workspace_mismatch");
    done(&agent, &undo(&task));
    assert!(!site.root.join("outside").exists());
}
