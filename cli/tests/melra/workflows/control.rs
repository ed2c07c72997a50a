//! Pausing, resuming and cancelling from another process, and who may advance a run.

use super::*;

fn two_posts<'a>(site: &'a Site, provider: &Provider) -> Flow<'a> {
    let post = |path| post(&provider.url(path));
    Flow::plan(site, [op("a", &[], post("/a")), op("b", &["a"], post("/b")), undo("a", post("/undo"))])
}

#[test]
fn each_command_exits_as_the_status_says() {
    let site = Site::new();
    let flow = Flow::plan(&site, [op("a", &[], write("a", "a"))]);
    let waiting = flow.run(&[], 3);
    assert_starts(flow.melra("resume", &[]).error(), "workflow_not_paused");
    for (verb, status) in [("pause", "paused"), ("suspend", "suspended")] {
        let halted = flow.melra(verb, &[]).json(0);
        assert_eq!((&halted["status"], &halted), (&json!(status), &flow.melra(verb, &[]).json(0)));
        assert_starts(flow.melra("advance", &[]).error(), &format!("workflow_halted:{status}"));
        let approval = &waiting["nodes"]["a"]["approval"];
        let executed = site.melra(&["execute", text(&approval["taskId"]), "--phrase", text(&approval["phrase"])]);
        assert_starts(executed.error(), "workflow_halted");
        assert_eq!(flow.melra("resume", &[]).json(3)["nodes"], waiting["nodes"]);
    }
    assert_eq!(statuses(&flow.melra("cancel", &[]).json(0)), "cancelled");
    assert_eq!(site.inspect(&json!({"id": waiting["nodes"]["a"]["taskIds"][0]}))["task"]["status"], "cancelled");
    flow.run(&["--approval", &phrase(&waiting, "a")], 2);
    assert_eq!(site.read("a"), None);

    for (request, ends, cancel) in [(info(), 0, 1), (doomed(), 2, 0)] {
        let flow = Flow::plan(&site, [op("a", &[], request)]);
        flow.run(&[], ends);
        assert_starts(flow.melra("pause", &[]).error(), "workflow_not_haltable");
        flow.melra("cancel", &[]).json(cancel);
    }
    assert_eq!(site.melra(&["workflow", "list"]).json(0)["workflows"].as_array().unwrap().len(), 3);
    let unknown = Flow { site: &site, id: "7d1c0f52-8b3e-4a61-9c47-5e2f6a0b9d13".into() };
    for verb in ["advance", "run", "approve", "pause", "suspend", "resume", "cancel", "inspect", "graph"] {
        assert_starts(unknown.melra(verb, &[]).error(), "workflow_not_found");
    }
}

#[test]
fn a_pause_lets_the_step_in_flight_end_and_starts_no_other() {
    let site = trusting(json!({}));
    let provider = Provider::stalling();
    let flow = two_posts(&site, &provider);
    let mut running = flow.start("run", &[]);
    provider.await_count(1);
    assert_starts(flow.melra("advance", &[]).error(), "workflow_lease_held");
    flow.melra("pause", &[]).json(0);
    provider.release();
    let run = running.finish().json(0)["run"].take();
    assert_eq!((text(&run["status"]), statuses(&run).as_str()), ("paused", "done pending pending"));
    flow.melra("resume", &[]).json(0);
    assert_eq!(paths(&provider), ["/a"]);
    flow.run(&[], 0);
    assert_eq!(paths(&provider), ["/a", "/b"]);
}

#[test]
fn a_cancel_stops_the_step_in_flight_and_rolls_nothing_back() {
    let site = trusting(json!({}));
    let provider = Provider::stalling();
    let flow = two_posts(&site, &provider);
    let mut running = flow.start("run", &[]);
    provider.await_count(1);
    flow.melra("cancel", &[]).json(0);
    let run = running.finish().json(2)["run"].take();
    assert_eq!((text(&run["status"]), statuses(&run).as_str()), ("cancelled", "recovery_required cancelled cancelled"));
    assert_eq!(paths(&provider), ["/a"]);
}

#[test]
fn a_halt_gets_in_while_a_run_commits_without_a_break() {
    const LENGTH: usize = 3000;
    let link = |at: usize| node(&format!("n{at}"), "checkpoint", &[&format!("n{}", at - 1)], json!({}));
    let hold = node("hold", "wait", &[], json!({"durationMs": 600_000}));
    let nodes: Vec<_> = [op("n0", &[], write("begun", "a")), hold].into_iter().chain((1..LENGTH).map(link)).collect();
    for (verb, status, code) in [("pause", "paused", 0), ("cancel", "cancelled", 2)] {
        let site = trusting(json!({}));
        let flow = Flow::plan(&site, nodes.clone());
        let mut running = flow.start("run", &[]);
        wait_for("the chain begins", || site.read("begun"));
        assert_eq!(flow.melra(verb, &[]).json(0)["status"], status);
        let run = running.finish().json(code)["run"].take();
        assert_eq!((&run["status"], &run), (&json!(status), &flow.inspect()));
    }
}

#[test]
fn a_run_moves_only_in_its_own_workspace() {
    let mut site = Site::new();
    let id = Flow::plan(&site, [op("a", &[], info())]).id;
    let elsewhere = site.root.join("elsewhere");
    std::fs::create_dir(&elsewhere).unwrap();
    site.set("MELRA_WORKSPACE", elsewhere);
    assert_starts(site.melra(&["workflow", "run", &id]).error(), "workflow_workspace_mismatch");
}
