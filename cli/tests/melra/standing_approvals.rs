//! Tests of standing approvals, which `melra allow` creates and the approval prompt offers.

use serde_json::{Value, json};

use crate::support::{pty::PtySession, requests::*, *};

/// Plans the request, and returns whether its task awaits approval.
fn needs_approval(agent: &McpClient, request: &Value) -> bool {
    agent.plan(request)["status"] == "awaiting_approval"
}

/// Returns the standing approvals that `melra allow --list` prints.
fn list_standing_approvals(fixture: &Fixture) -> Vec<Value> {
    fixture.run_melra(&["allow", "--list"]).expect_json(0)["standingApprovals"].as_array().unwrap().clone()
}

#[test]
fn an_allowance_covers_its_scope_in_a_running_server_until_it_is_revoked() {
    let fixture = Fixture::new();
    let agent = fixture.serve();

    let earlier = agent.plan(&file_write("src/early", "x"));
    let id = fixture.run_melra(&["allow", "file.*", "--target", "./src/*"]).expect_json(0)["id"].take();
    let delete = task_request(json!({"kind": "file", "action": "delete", "path": "src/early"}));

    let decision = agent.call("melra_execute", json!({"taskId": earlier["id"]}))["receipt"]["policyDecision"].take();
    assert_eq!(
        (as_str(&decision["reason"]), as_str(&decision["approval"]["approver"])),
        (&*format!("standing_approval:{}", as_str(&id)), "cli:operator")
    );
    assert!(needs_approval(&agent, &file_write("src/../a", "x")) && needs_approval(&agent, &delete));

    let allowed = agent.plan(&file_write("src/late", "x"));
    assert_eq!((as_str(&allowed["status"]), list_standing_approvals(&fixture).len()), ("planned", 1));
    fixture.run_melra(&["allow", "--revoke", &as_str(&id)[..8]]).expect_json(0);
    assert_eq!(agent.execute(&allowed)["task"]["status"], "awaiting_approval");
    assert_eq!((fixture.read_file("src/late"), list_standing_approvals(&fixture).len()), (None, 0));
    assert_starts_with(
        fixture.run_melra(&["allow", "--revoke", as_str(&id)]).expect_error(),
        "standing_approval_not_found",
    );

    fixture.run_melra(&["allow", "file.delete", "--target", "src/*"]).expect_json(0);
    assert!(!needs_approval(&agent, &delete));
}

#[test]
fn an_allowance_is_bound_to_its_workspace_arguments_and_time() {
    let mut fixture = Fixture::new();
    let agent = fixture.serve();

    fixture.run_melra(&["allow", "terminal.run", "--target", "command:npm", "--", "run", "--silent"]).expect_json(0);
    let lint = terminal_run("npm", &["run", "--silent", "lint"]);
    assert!(!needs_approval(&agent, &lint) && needs_approval(&agent, &terminal_run("npm", &["run", "lint"])));

    fixture.run_melra(&["allow", "file.write", "--for", "1s"]).expect_json(0);
    wait_until("it expires", || needs_approval(&agent, &file_write("a", "x")));

    std::fs::create_dir(fixture.root.join("other")).unwrap();
    fixture.set_env("MELRA_WORKSPACE", fixture.root.join("other"));
    assert!(needs_approval(&fixture.serve(), &lint));
}

#[test]
fn racing_processes_never_exceed_the_maximum_number_of_uses() {
    let fixture = Fixture::new();
    let provider = MockProvider::start();

    fixture.run_melra(&["allow", "http.post", "--max", "5"]).expect_json(0);
    let agents = [fixture.serve(), fixture.serve()];
    let mut planned = Vec::new();
    for index in 0..16 {
        let agent = &agents[index % 2];
        planned.push((agent, agent.plan(&http_post(&provider.url(&format!("/{index}"))))));
    }

    let replies = execute_concurrently(&planned);
    let successes = replies.iter().filter(|reply| reply["task"]["status"] == "verified_success");
    assert_eq!((successes.count(), provider.effect_count(), list_standing_approvals(&fixture).len()), (5, 5, 0));
}

#[test]
fn a_mistyped_allowance_is_refused() {
    let fixture = Fixture::new();
    for (arguments, error) in [
        (&["allow"][..], "required"),
        (&["allow", "files.write"], "file.write"),
        (&["allow", "file.write", "--for", "10"], "like 30m"),
        (&["allow", "file.write", "--for", "0s"], "from 1s"),
        (&["allow", "file.write", "--target", ""], "target"),
        (&["allow", "file.edit", "--", "x"], "have arguments"),
        (&["allow", "--list", "--max", "1"], "cannot be used"),
    ] {
        assert_contains(fixture.run_melra(arguments).expect_error(), error);
    }
    assert!(list_standing_approvals(&fixture).is_empty());
}

#[test]
fn the_prompt_offers_more_of_the_same_and_never_for_a_delete() {
    let fixture = Fixture::new();
    let agent = fixture.serve();

    let task = agent.plan(&file_write("src/a", "x"));
    let mut terminal = PtySession::open(&fixture, &["approve", as_str(&task["id"])]);
    assert_contains(&terminal.await_text("[y/N]"), "file.write of src/*");
    terminal.type_keys("allow\n");
    terminal.finish(0);
    assert!(!needs_approval(&agent, &file_write("src/b", "x")) && needs_approval(&agent, &file_write("b", "x")));

    fixture.write_file("c", "x");
    let task = agent.plan(&task_request(json!({"kind": "file", "action": "delete", "path": "c"})));
    let mut terminal = PtySession::open(&fixture, &["approve", as_str(&task["id"])]);
    assert!(!terminal.await_text("[y/N]").contains("answer allow"));
    terminal.type_keys("allow\n");
    terminal.finish(1);
}

#[test]
fn an_allowed_change_asks_once_an_identical_one_requires_recovery() {
    let fixture = Fixture::new();
    let provider = MockProvider::start();

    fixture.run_melra(&["allow", "http.post"]).expect_json(0);
    let agent = fixture.serve();
    let first = agent.plan(&http_post(&provider.url("/")));
    let second = agent.plan(&http_post(&provider.url("/")));

    provider.set_change_mode(provider::ResponseMode::HangUp);
    assert_eq!(agent.execute(&first)["task"]["status"], "recovery_required");
    let task = agent.execute(&second)["task"].take();
    assert_eq!((as_str(&task["status"]), provider.effect_count()), ("awaiting_approval", 1));
    assert_starts_with(as_str(&task["warning"]), "same_effect_unresolved");
}

#[test]
fn an_allowance_and_the_policy_name_a_command_alike() {
    let allowed_commands = ["python3.11", "./gradlew", ".venv/bin/pytest", "Make.exe", "tests/other"];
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
        let policy = json!({"allowedCommands": allowed_commands});
        let by_allowance = Fixture::with_policy(policy.clone());
        let granted = by_allowance.run_melra(&["allow", "terminal.run", "--target", target]).expect_json(0);
        assert_eq!(granted.get("warning"), None, "{target}");

        let rule = json!([{"id": "rule", "capability": "terminal.run", "target": target, "effects": ["mutate"]}]);
        let by_rule = Fixture::with_policy(merge(policy.clone(), json!({"autoApprove": rule})));
        let by_grant = Fixture::with_policy(merge(policy, json!({"capabilities": rule})));

        for (fixture, expected) in
            [(by_allowance, ["allow", "confirm"]), (by_rule, ["allow", "confirm"]), (by_grant, ["confirm", "deny"])]
        {
            let agent = fixture.serve();
            let outcome = |program| agent.plan(&terminal_run(program, &[]))["policyDecision"]["outcome"].take();
            assert_eq!([program, "tests/other"].map(outcome), expected, "{target}");
        }
    }
}

#[test]
fn an_allowance_that_can_never_match_carries_a_warning() {
    let fixture = Fixture::with_policy(json!({"deniedTraits": ["package-install"], "allowedDomains": ["example.com"]}));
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
        // An underscore stands for a space inside one argument.
        let words: Vec<_> = arguments.split(' ').map(|word| word.replace('_', " ")).collect();
        let words: Vec<_> = ["allow"].into_iter().chain(words.iter().map(String::as_str)).collect();
        let output = fixture.run_melra(&words);
        assert_eq!(output.stderr.contains("never match"), expected.is_some(), "{arguments}: {}", output.stderr);
        if let Some(expected) = expected {
            assert_contains(as_str(&output.expect_json(0)["warning"]), expected);
        }
    }
}
