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
    let site = Site::new();
    let provider = Provider::start();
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
    let site = Site::new();
    let provider = Provider::start();
    site.melra(&["allow", "http.post"]).json(0);
    let agent = site.serve();
    let first = agent.plan(&post(&provider.url("/")));
    let second = agent.plan(&post(&provider.url("/")));
    provider.on_change(provider::Manner::HangUp);
    assert_eq!(agent.execute(&first)["task"]["status"], "recovery_required");
    let held = agent.execute(&second)["task"].take();
    assert_eq!((text(&held["status"]), provider.count()), ("awaiting_approval", 1));
    assert_starts(text(&held["warning"]), "same_effect_unresolved");
}

#[test]
fn an_allowance_and_the_policy_name_a_command_alike() {
    let listed = ["python3.11", "./gradlew", ".venv/bin/pytest", "Make.exe", "tests/other"];
    for (target, program) in [
        ("python3.11", "python3.11"),
        ("command:MAKE.exe", "make"),
        ("./gradlew", "./gradlew"),
        ("command:gradlew", "./gradlew"),
        ("command:sub/../gradlew", "./gradlew"),
        ("command:.venv/bin/pytest", "./.venv/bin/pytest"),
        (".venv/bin/*", ".venv/bin/pytest"),
        ("*test*", ".venv/bin/pytest"),
    ] {
        let policy = json!({"allowedCommands": listed});
        let by_allowance = Site::with_policy(policy.clone());
        let granted = by_allowance.melra(&["allow", "terminal.run", "--target", target]).json(0);
        assert_eq!(granted.get("warning"), None, "{target}");
        let rule = json!([{"id": "rule", "capability": "terminal.run", "target": target, "effects": ["mutate"]}]);
        let by_rule = Site::with_policy(with(policy.clone(), json!({"autoApprove": rule})));
        let by_grant = Site::with_policy(with(policy, json!({"capabilities": rule})));
        for (site, expected) in
            [(by_allowance, ["allow", "confirm"]), (by_rule, ["allow", "confirm"]), (by_grant, ["confirm", "deny"])]
        {
            let agent = site.serve();
            let outcome = |program| agent.plan(&command(program, &[]))["policyDecision"]["outcome"].take();
            assert_eq!([program, "tests/other"].map(outcome), expected, "{target}");
        }
    }
}

#[test]
fn an_allowance_that_can_never_match_carries_a_warning() {
    let site = Site::with_policy(json!({"deniedTraits": ["package-install"], "allowedDomains": ["example.com"]}));
    for (arguments, expected) in [
        ("terminal.run --target pytest", Some("allowedCommands")),
        ("terminal.run --target ./gradlew", Some("allowedCommands")),
        ("terminal.* --target command:bash", Some("shells")),
        ("terminal.run --target npm_test", Some("after --")),
        ("terminal.run --target npm -- npm test", Some("own name")),
        ("terminal.run --target npm -- install", Some("package-install")),
        ("terminal.run --target git -- status", Some("a read")),
        ("terminal.run --target job:*", Some("command:")),
        ("terminal.stop --target npm", Some("job:")),
        ("file.read", Some("a read")),
        ("file.del*", Some("in full")),
        ("file.* --target ../other/*", Some("inside the workspace")),
        ("file.write --target command:npm", Some("inside the workspace")),
        ("http.post --target example.com/*", Some("a URL")),
        ("http.post --target https://example.com", Some("a URL")),
        ("http.post --target https://example.org/*", Some("allowedDomains")),
        ("memory.put --target notes", Some("<scope>")),
        ("mcp.call --target absent/*", Some("mcpServers")),
        ("terminal.run --target npm", None),
        ("terminal.run --target git -- branch", None),
        ("terminal.* --target job:*", None),
        ("* --target command:npm -- test", None),
        ("file.* --target src/*", None),
        ("http.post --target https://example.com/*", None),
        ("browser.click --target element:*", None),
        ("memory.put --target workspace:*", None),
    ] {
        let words: Vec<_> = arguments.split(' ').map(|word| word.replace('_', " ")).collect();
        let words: Vec<_> = ["allow"].into_iter().chain(words.iter().map(String::as_str)).collect();
        let ran = site.melra(&words);
        assert_eq!(ran.stderr.contains("never match"), expected.is_some(), "{arguments}: {}", ran.stderr);
        if let Some(expected) = expected {
            assert_has(text(&ran.json(0)["warning"]), expected);
        }
    }
}
