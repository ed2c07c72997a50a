//! Tests that the workflows in `examples/workflows/` do what they say.

use std::fs;

use super::*;
use crate::support::fixture::repository_path;

/// Reads an example's definition.
fn read_example(name: &str) -> String {
    fs::read_to_string(repository_path("examples/workflows").join(name)).unwrap()
}

/// Summarises each event in a reply as its sequence number, its type, and the node and statuses that it names.
fn summarise_events(reply: &Value) -> Vec<String> {
    let line = |event: &Value| {
        let kind = as_str(&event["type"]).replace("workflow.", "");
        let data = &event["data"];
        let parts = [&data["nodeId"], &data["from"], &data["state"]["status"], &data["to"]];
        let parts: String = parts.iter().filter_map(|part| Some(format!(" {}", part.as_str()?))).collect();
        format!("{} {kind}{parts}", event["sequence"])
    };
    reply["events"].as_array().unwrap().iter().map(line).collect()
}

#[test]
fn restart_safe_emits_the_same_events_with_each_wave_in_a_new_process() {
    let fixture = Fixture::new();
    fixture.write_file("flow.json", read_example("restart-safe.json"));
    let workflow = TestRun::from_file(&fixture, "flow.json", &[]);
    assert_eq!(workflow.inspect()["stateVersion"], 2);
    assert_eq!(
        summarise_events(&workflow.run_verb("advance", &[]).expect_json(0)),
        ["3 node_changed inspect pending verified_complete", "4 status_changed planned running"]
    );

    let waiting = workflow.run_verb("advance", &[]).expect_json(3);
    assert_eq!(
        summarise_events(&waiting),
        ["5 node_changed write pending awaiting_approval", "6 status_changed running awaiting_approval"]
    );
    assert_eq!(
        sorted_keys(&waiting["events"][0]),
        "aggregateId data id occurredAt schemaVersion sequence traceId type"
    );
    assert!(waiting["tasks"][0]["contract"].is_object());

    let approval = approval_argument(&waiting["run"], "write");
    assert_starts_with(
        workflow.run_verb("advance", &["--approval", &format!("{approval}0")]).expect_error(),
        "approval_phrase_mismatch",
    );
    assert_eq!(workflow.run_verb("advance", &[]).expect_json(3)["run"], waiting["run"]);
    assert_eq!(fixture.read_file("durable-core-result.txt"), None);

    assert_eq!(
        summarise_events(&workflow.run_verb("advance", &["--approval", &approval]).expect_json(0)),
        ["7 node_changed write awaiting_approval verified_complete", "8 status_changed awaiting_approval running"]
    );

    let last = workflow.run_verb("advance", &[]).expect_json(0);
    assert_eq!(
        summarise_events(&last),
        [
            "9 node_changed checkpoint pending verified_complete",
            "10 status_changed running verified_complete",
            "11 checkpoint_saved"
        ]
    );
    assert_eq!(
        workflow.run_verb("advance", &[]).expect_json(0),
        json!({"run": last["run"], "tasks": [], "events": []})
    );
    assert!(fixture.read_file("durable-core-result.txt").is_some() && workflow.inspect()["stateVersion"] == 11);
}

#[test]
fn the_demo_leaves_a_run_that_carries_on() {
    let fixture = Fixture::new();
    let demo = fixture.run_melra(&["demo"]).expect_json(0);
    assert_eq!((sorted_keys(&demo).as_str(), &demo["workflow"]["stateVersion"]), ("example next workflow", &json!(4)));
    let workflow = TestRun { fixture: &fixture, id: as_str(&demo["workflow"]["id"])[..8].into() };
    assert_eq!(node_statuses(&workflow.run(&[], 3)), "done awaiting_approval pending");
}

/// Approves the release workflow, runs it as far as its question, and answers the question. The last command must exit
/// with `code`, and its reply is returned.
fn run_release(fixture: &Fixture, yaml: &str, more: &[&str], answer: &str, code: i32) -> Value {
    fixture.write_file("release.yaml", yaml);
    let workflow = TestRun::from_file(fixture, "release.yaml", &[&["--param", "version=1.2.0"], more].concat());
    workflow.run_verb("approve", &["--yes", "--with-references"]).expect_json(0);
    let asking = workflow.run(&[], 4);
    assert_eq!(asking["nodes"]["confirm"]["prompt"], "All checks passed. Publish 1.2.0?");
    assert_eq!(asking["nodes"]["checks"]["taskIds"].as_array().unwrap().len(), 50);
    workflow.run_verb("run", &["--input", &format!("confirm={answer}")]).expect_json(code)
}

#[test]
fn the_release_needs_one_approval_even_as_windows_saves_it() {
    let fixture = Fixture::new();
    let yaml = format!("\u{feff}{}", read_example("release.yaml").replace('\n', "\r\n"));
    let run = run_release(&fixture, &yaml, &[], "yes", 0)["run"].take();
    assert_eq!(node_statuses(&run), "done done done done done done done skipped skipped skipped");
    assert_eq!(run["nodes"]["poll"]["iterations"], 3);
    assert_eq!(fixture.read_file("release/live-1.2.0.txt").unwrap(), "release/staged/app-1.2.0.txt");
}

#[test]
fn a_release_that_is_declined_or_never_ready_is_rolled_back_newest_first() {
    for (answer, error, undone) in [
        ("no", "workflow_input_declined:confirm", "unstage clean"),
        ("yes", "workflow_loop_exhausted:poll", "unpublish unstage clean"),
    ] {
        let fixture = Fixture::new();
        let reply = run_release(&fixture, &read_example("release.yaml"), &["--param", "readyAfter=99"], answer, 2);
        assert_eq!(reply["run"]["error"], error);
        let events = summarise_events(&reply);
        let compensated =
            events.iter().filter(|event| event.ends_with("compensated")).filter_map(|event| event.split(' ').nth(2));
        assert_eq!(compensated.collect::<Vec<_>>().join(" "), undone);
        for leftover in ["build", "staged/app-1.2.0.txt", "live-1.2.0.txt"] {
            assert!(!fixture.workspace.join("release").join(leftover).exists(), "{leftover}");
        }
    }
}
