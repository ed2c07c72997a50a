//! Tests that a command which only reads leaves the home exactly as it was.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    time::SystemTime,
};

use serde_json::json;

use crate::support::{requests::*, *};

/// The time of the last change and the content of each file and folder, by its path.
type Snapshot = BTreeMap<PathBuf, (SystemTime, Vec<u8>)>;

/// Adds all that is under `path`, except the blank lock files and the socket that each process keeps in `run`.
fn add_to_snapshot(home: &Path, path: &Path, snapshot: &mut Snapshot) {
    let metadata = path.metadata().unwrap();
    let content = if metadata.is_file() { fs::read(path).unwrap() } else { Vec::new() };
    if !path.starts_with(home.join("run")) || content.iter().any(|byte| *byte != 0) {
        snapshot.insert(path.into(), (metadata.modified().unwrap(), content));
    }
    if metadata.is_dir() {
        for entry in fs::read_dir(path).unwrap() {
            add_to_snapshot(home, &entry.unwrap().path(), snapshot);
        }
    }
}

fn take_snapshot(home: &Path) -> Snapshot {
    let mut snapshot = Snapshot::new();
    add_to_snapshot(home, home, &mut snapshot);
    snapshot
}

#[test]
fn no_reading_command_changes_a_byte_or_a_time_in_the_home() {
    let fixture = Fixture::new();
    let agent = fixture.serve();
    let done = agent.run(&file_write("a", "a"))["task"].take();
    let waiting = agent.plan(&file_write("b", "b"));
    // Recovery would have work to do, if a command started it.
    let provider = MockProvider::start_stalling();
    agent.start_execute(&agent.plan(&http_post(&provider.url("/order"))));
    provider.await_effect_count(1);
    let definition = workflow_definition(json!([operation_node("a", &[], file_write("c", "c"))]));
    let run = agent.call("melra_workflow_plan", json!({"definition": definition}));
    agent.kill();
    fixture.write_file("request.json", file_write("a", "changed").to_string());

    let [done, waiting, run] = [&done, &waiting, &run].map(|record| as_str(&record["id"]));
    let commands: [(&[&str], i32); 17] = [
        (&["tasks"], 0),
        (&["inspect", done], 0),
        (&["status"], 0),
        (&["doctor"], 0),
        (&["audit", "head"], 0),
        (&["audit", "export"], 0),
        (&["audit", "verify"], 0),
        (&["allow", "--list"], 0),
        (&["clients"], 0),
        (&["approve", waiting, "--json"], 3),
        (&["policy", "test", "--request", "request.json"], 0),
        (&["workflow", "list"], 0),
        (&["workflow", "inspect", run], 0),
        (&["workflow", "graph", run], 0),
        (&["workflow", "approve", run, "--json"], 3),
        (&["prune", "--older-than", "0s", "--dry-run"], 0),
        (&["store", "check"], 0),
    ];
    let before = take_snapshot(&fixture.home);
    for (arguments, code) in commands {
        let output = fixture.run_melra(arguments);
        assert_eq!(output.code, Some(code), "{arguments:?}: {output:?}");
        let after = take_snapshot(&fixture.home);
        let changed: Vec<_> =
            before.keys().chain(after.keys()).filter(|path| before.get(*path) != after.get(*path)).collect();
        assert!(changed.is_empty(), "{arguments:?} changed {changed:?}");
    }
}

#[test]
fn testing_the_policy_creates_no_home() {
    let fixture = Fixture::new();
    let result = fixture.start_with_stdin(&["policy", "test"], file_write("a", "a").to_string()).finish();
    assert!(result.expect_json(0)["challenge"].is_object());
    assert!(!fixture.home.exists());
}
