//! Tests of which files `melra prune` removes from the home's `artifacts` folder.

use std::{fs, os::unix::fs::symlink};

use serde_json::{Value, json};

use crate::support::{requests::*, *};

/// Prunes all finished work, and returns how many tasks, runs, artifacts and bytes of artifacts that took.
#[track_caller]
fn prune(fixture: &Fixture, flags: &[&str]) -> Value {
    let reply = fixture.run_melra(&[&["prune", "--older-than", "0s"], flags].concat()).expect_json(0);
    json!([reply["tasks"], reply["runs"], reply["artifacts"], reply["artifactBytes"]])
}

#[test]
fn artifacts_go_with_their_tasks_unless_a_kept_task_mentions_them() {
    let fixture = Fixture::new();
    let agent = fixture.serve();
    let folder = fixture.home.join("artifacts");
    let finished_task = || as_str(&agent.run(&system_info())["task"]["id"]).to_owned();

    // A prune by an earlier version removed the task and left its file.
    let pruned_earlier = finished_task();
    assert_eq!(prune(&fixture, &[]), json!([1, 0, 0, 0]));

    let finished = finished_task();
    let download = format!("{finished}-invoice.pdf");
    let user = agent.plan(&file_read(folder.join(&download).to_str().unwrap()));
    let unfinished = agent.plan(&system_info());
    let removed = [format!("{pruned_earlier}-screenshot.png"), format!("desktop-{finished}.png")];
    let kept = [
        download.clone(),
        format!("{}-screenshot.png", as_str(&unfinished["id"])),
        format!("{}-of-another-store.png", uuid::Uuid::new_v4()),
        "notes.txt".into(),
    ];
    fs::create_dir(&folder).unwrap();
    for name in removed.iter().chain(&kept) {
        fs::write(folder.join(name), "12345").unwrap();
    }
    fixture.write_file("outside", "mine");
    symlink(&fixture.workspace, folder.join(format!("{finished}-link"))).unwrap();
    let count_existing = |names: &[String]| names.iter().filter(|name| folder.join(name).exists()).count();

    assert_eq!(prune(&fixture, &["--dry-run"]), json!([1, 0, 2, 10]));
    assert_eq!(count_existing(&removed), 2);
    assert_eq!(prune(&fixture, &[]), json!([1, 0, 2, 10]));
    assert_eq!((count_existing(&removed), count_existing(&kept)), (0, 4));

    agent.call("melra_task_cancel", json!({"taskId": user["id"]}));
    assert_eq!(prune(&fixture, &[]), json!([1, 0, 1, 5]));
    assert!(!folder.join(download).exists());
    assert_eq!(fixture.read_file("outside").unwrap(), "mine");
}

#[test]
fn a_dry_run_counts_the_steps_of_the_runs_that_would_go() {
    let fixture = Fixture::new();
    let definition = workflow_definition(json!([operation_node("a", &[], system_info())]));
    fixture.write_file("definition.json", definition.to_string());
    fixture.run_melra(&["workflow", "run", "--definition", "definition.json"]).expect_json(0);

    assert_eq!(prune(&fixture, &["--dry-run"]), json!([1, 1, 0, 0]));
    assert_eq!(prune(&fixture, &[]), json!([1, 1, 0, 0]));
}
