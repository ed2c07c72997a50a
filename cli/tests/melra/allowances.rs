//! `melra allow`, and the prompt's offer of it.

use serde_json::{Value, json};

use crate::support::{requests::*, screen::Screen, *};

fn asks(agent: &Client, request: &Value) -> bool {
    agent.plan(request)["status"] == "awaiting_approval"
}

fn listed(site: &Site) -> Vec<Value> {
    site.melra(&["allow", "--list"]).json(0)["standingApprovals"].as_array().unwrap().clone()
}

#[test]
fn an_allowance_covers_its_scope_in_a_running_server_until_it_is_revoked() {
    let site = Site::new();
    let agent = site.serve();
    let earlier = agent.plan(&write("src/early", "x"));
    let id = site.melra(&["allow", "file.*", "--target", "./src/*"]).json(0)["id"].take();
    let delete = request(json!({"kind": "file", "action": "delete", "path": "src/early"}));
    let done = agent.call("melra_execute", json!({"taskId": earlier["id"]}))["receipt"]["policyDecision"].take();
    assert_eq!(
        (text(&done["reason"]), text(&done["approval"]["approver"])),
        (&*format!("standing_approval:{}", text(&id)), "cli:operator")
    );
    assert!(asks(&agent, &write("src/../a", "x")) && asks(&agent, &delete));

    let allowed = agent.plan(&write("src/late", "x"));
    assert_eq!((text(&allowed["status"]), listed(&site).len()), ("planned", 1));
    site.melra(&["allow", "--revoke", &text(&id)[..8]]).json(0);
    assert_eq!(agent.execute(&allowed)["task"]["status"], "awaiting_approval");
    assert_eq!((site.read("src/late"), listed(&site).len()), (None, 0));
    assert_starts(site.melra(&["allow", "--revoke", text(&id)]).error(), "standing_approval_not_found");

    site.melra(&["allow", "file.delete", "--target", "src/*"]).json(0);
    assert!(!asks(&agent, &delete));
}

#[test]
fn an_allowance_is_bound_to_its_workspace_arguments_and_time() {
    let mut site = Site::new();
    let agent = site.serve();
    site.melra(&["allow", "terminal.run", "--target", "command:npm", "--", "run", "--silent"]).json(0);
    let lint = command("npm", &["run", "--silent", "lint"]);
    assert!(!asks(&agent, &lint) && asks(&agent, &command("npm", &["run", "lint"])));
    site.melra(&["allow", "file.write", "--for", "1s"]).json(0);
    eventually("it expires", || asks(&agent, &write("a", "x")));
    std::fs::create_dir(site.root.join("other")).unwrap();
    site.set("MELRA_WORKSPACE", site.root.join("other"));
    assert!(asks(&site.serve(), &lint));
}

#[test]
fn racing_processes_never_draw_more_than_the_most() {
    let (site, provider) = (Site::new(), Provider::start());
    site.melra(&["allow", "http.post", "--max", "5"]).json(0);
    let agents = [site.serve(), site.serve()];
    let planned: Vec<_> =
        (0..16).map(|at| (&agents[at % 2], agents[at % 2].plan(&post(&provider.url(&format!("/{at}")))))).collect();
    let calls: Vec<_> = planned.iter().map(|(agent, task)| (agent, agent.begin_execute(task))).collect();
    let ran = calls.iter().filter(|(agent, call)| agent.reply(*call).unwrap()["task"]["status"] == "verified_success");
    assert_eq!((ran.count(), provider.count(), listed(&site).len()), (5, 5, 0));
}

#[test]
fn a_mistyped_allowance_is_refused() {
    let site = Site::new();
    for (arguments, error) in [
        (&["allow"][..], "required"),
        (&["allow", "files.write"], "file.write"),
        (&["allow", "file.write", "--for", "10"], "like 30m"),
        (&["allow", "file.write", "--for", "0s"], "from 1s"),
        (&["allow", "file.write", "--target", ""], "target"),
        (&["allow", "terminal.run", "--target", "npm"], "command:npm"),
        (&["allow", "file.edit", "--", "x"], "have arguments"),
        (&["allow", "--list", "--max", "1"], "cannot be used"),
    ] {
        assert_has(site.melra(arguments).error(), error);
    }
    assert!(listed(&site).is_empty());
}

#[test]
fn the_prompt_offers_more_of_the_same_and_never_for_a_delete() {
    let site = Site::new();
    let agent = site.serve();
    let task = agent.plan(&write("src/a", "x"));
    let mut screen = Screen::open(&site, &["approve", text(&task["id"])]);
    assert_has(&screen.await_text("[y/N]"), "file.write of src/*");
    screen.press("allow\n");
    screen.finish(0);
    assert!(!asks(&agent, &write("src/b", "x")) && asks(&agent, &write("b", "x")));

    site.write("c", "x");
    let task = agent.plan(&request(json!({"kind": "file", "action": "delete", "path": "c"})));
    let mut screen = Screen::open(&site, &["approve", text(&task["id"])]);
    assert!(!screen.await_text("[y/N]").contains("answer allow"));
    screen.press("allow\n");
    screen.finish(1);
}

#[test]
fn a_change_that_was_allowed_asks_once_its_twin_has_parked() {
    let (site, provider) = (Site::new(), Provider::start());
    site.melra(&["allow", "http.post"]).json(0);
    let agent = site.serve();
    let (first, second) = (agent.plan(&post(&provider.url("/"))), agent.plan(&post(&provider.url("/"))));
    provider.on_change(provider::Manner::HangUp);
    assert_eq!(agent.execute(&first)["task"]["status"], "recovery_required");
    let held = agent.execute(&second)["task"].take();
    assert_eq!((text(&held["status"]), provider.count()), ("awaiting_approval", 1));
    assert_starts(text(&held["warning"]), "same_effect_unresolved");
}
