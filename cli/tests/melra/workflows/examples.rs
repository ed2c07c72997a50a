//! The example workflows do what they say.

use std::fs;

use super::*;
use crate::support::site::in_repository;

fn example(name: &str) -> String {
    fs::read_to_string(in_repository("examples/workflows").join(name)).unwrap()
}

fn events(reply: &Value) -> Vec<String> {
    let line = |event: &Value| {
        let kind = text(&event["type"]).replace("workflow.", "");
        let data = &event["data"];
        let parts = [&data["nodeId"], &data["from"], &data["state"]["status"], &data["to"]];
        let parts: String = parts.iter().filter_map(|part| Some(format!(" {}", part.as_str()?))).collect();
        format!("{} {kind}{parts}", event["sequence"])
    };
    reply["events"].as_array().unwrap().iter().map(line).collect()
}

#[test]
fn restart_safe_emits_the_same_events_with_each_wave_in_a_new_process() {
    let site = Site::new();
    site.write("flow.json", example("restart-safe.json"));
    let flow = Flow::from_file(&site, "flow.json", &[]);
    assert_eq!(flow.inspect()["stateVersion"], 2);
    assert_eq!(
        events(&flow.melra("advance", &[]).json(0)),
        ["3 node_changed inspect pending verified_complete", "4 status_changed planned running"]
    );
    let waiting = flow.melra("advance", &[]).json(3);
    assert_eq!(
        events(&waiting),
        ["5 node_changed write pending awaiting_approval", "6 status_changed running awaiting_approval"]
    );
    assert_eq!(keys(&waiting["events"][0]), "aggregateId data id occurredAt schemaVersion sequence traceId type");
    assert!(waiting["tasks"][0]["contract"].is_object());

    let approval = phrase(&waiting["run"], "write");
    assert_starts(flow.melra("advance", &["--approval", &format!("{approval}0")]).error(), "approval_phrase_mismatch");
    assert_eq!(flow.melra("advance", &[]).json(3)["run"], waiting["run"]);
    assert_eq!(site.read("durable-core-result.txt"), None);
    assert_eq!(
        events(&flow.melra("advance", &["--approval", &approval]).json(0)),
        ["7 node_changed write awaiting_approval verified_complete", "8 status_changed awaiting_approval running"]
    );
    let last = flow.melra("advance", &[]).json(0);
    assert_eq!(
        events(&last),
        [
            "9 node_changed checkpoint pending verified_complete",
            "10 status_changed running verified_complete",
            "11 checkpoint_saved"
        ]
    );
    assert_eq!(flow.melra("advance", &[]).json(0), json!({"run": last["run"], "tasks": [], "events": []}));
    assert!(site.read("durable-core-result.txt").is_some() && flow.inspect()["stateVersion"] == 11);
}

#[test]
fn the_demo_leaves_a_run_that_carries_on() {
    let site = Site::new();
    let demo = site.melra(&["demo"]).json(0);
    assert_eq!((keys(&demo).as_str(), &demo["workflow"]["stateVersion"]), ("example next workflow", &json!(4)));
    let flow = Flow { site: &site, id: text(&demo["workflow"]["id"])[..8].into() };
    assert_eq!(statuses(&flow.run(&[], 3)), "done awaiting_approval pending");
}

/// Takes the release as far as its question, and answers it.
fn release(site: &Site, yaml: &str, more: &[&str], answer: &str, code: i32) -> Value {
    site.write("release.yaml", yaml);
    let flow = Flow::from_file(site, "release.yaml", &[&["--param", "version=1.2.0"], more].concat());
    flow.melra("approve", &["--yes", "--with-references"]).json(0);
    let asking = flow.run(&[], 4);
    assert_eq!(asking["nodes"]["confirm"]["prompt"], "All checks passed. Publish 1.2.0?");
    assert_eq!(asking["nodes"]["checks"]["taskIds"].as_array().unwrap().len(), 50);
    flow.melra("run", &["--input", &format!("confirm={answer}")]).json(code)
}

#[test]
fn the_release_needs_one_approval_even_as_windows_saves_it() {
    let site = Site::new();
    let yaml = format!("\u{feff}{}", example("release.yaml").replace('\n', "\r\n"));
    let run = release(&site, &yaml, &[], "yes", 0)["run"].take();
    assert_eq!(statuses(&run), "done done done done done done done skipped skipped skipped");
    assert_eq!(run["nodes"]["poll"]["iterations"], 3);
    assert_eq!(site.read("release/live-1.2.0.txt").unwrap(), "release/staged/app-1.2.0.txt");
}

#[test]
fn a_release_that_is_declined_or_never_ready_is_rolled_back_newest_first() {
    for (answer, error, undone) in [
        ("no", "workflow_input_declined:confirm", "unstage clean"),
        ("yes", "workflow_loop_exhausted:poll", "unpublish unstage clean"),
    ] {
        let site = Site::new();
        let reply = release(&site, &example("release.yaml"), &["--param", "readyAfter=99"], answer, 2);
        assert_eq!(reply["run"]["error"], error);
        let events = events(&reply);
        let compensated = events.iter().filter(|it| it.ends_with("compensated")).filter_map(|it| it.split(' ').nth(2));
        assert_eq!(compensated.collect::<Vec<_>>().join(" "), undone);
        for left in ["build", "staged/app-1.2.0.txt", "live-1.2.0.txt"] {
            assert!(!site.workspace.join("release").join(left).exists(), "{left}");
        }
    }
}
